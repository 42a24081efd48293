//! Plans the replacement of a pattern in some files. Nothing here writes.

mod diff;
mod skip;
mod template;
mod text;

use std::ops::ControlFlow;
use std::path::Path;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use bstr::{BString, ByteSlice};
use grep_matcher::{Captures, Matcher};
use parking_lot::Mutex;
use quiver_os::CancellationToken;
use quiver_search::{
    CandidateFile, CandidateFinder, CaseMode, GrepQuery, MatchCertainty, OmittedFiles, Pattern, PatternOptions, Scope,
    SearchOptions, SearchOutcome, Searcher, search_parallel_ordered,
};
use quiver_text::Encoding;
use quiver_tree::{PathSample, Selection};
use regex_syntax::hir::Look;
pub use skip::is_hidden_below;
use skip::{SkipReason, SkipRules};
use template::Template;
pub(crate) use text::MAX_FILE_BYTES;
pub use text::{Edit, EditPiece, EditedFile, TextFile};

use crate::{Error, FileError, Journal};

/// The limit on the [`EditPiece`]s of one file, each of which takes up to 250 bytes to plan.
pub(crate) const MAX_PIECES: usize = 1_000_000;

/// A compiled pattern and replacement, with the files to apply them to.
pub struct Replacement {
    grep: GrepQuery,
    template: Template,
    encoding: Option<&'static Encoding>,
    /// Whether the pattern sees each CRLF as `\n`. This is true unless the pattern contains a carriage return.
    normalizes_crlf: bool,
    is_multiline: bool,
    /// Whether the pattern has `\A` or `\z`, and so may match where there is no line.
    has_text_anchor: bool,
    pattern: String,
    ignores_case: bool,
    skip_rules: SkipRules,
}

/// The edits that a [`Replacement`] would make, and the files that it would skip.
#[derive(Default)]
pub struct ReplacementPlan {
    /// The edited files with their display paths, in path order. This is incomplete if `match_count` is over the limit.
    pub files: Vec<(BString, EditedFile)>,
    pub match_count: u64,
    pub file_count: u64,
    pub omitted_files: OmittedFiles,
    /// Files that match but are skipped, because they are in a git directory.
    pub git_matches: PathSample,
    /// Files that match but are skipped, because they are hidden and git does not track them.
    pub untracked_hidden_matches: PathSample,
    /// Whether some match differs from the pattern's own text.
    pub has_nonverbatim_match: bool,
}

/// The limits and the counters that the threads of one plan share.
struct PlanBudget<'s> {
    max_replacements: u64,
    match_count: AtomicU64,
    used_bytes: AtomicU64,
    has_nonverbatim_match: AtomicBool,
    guessed_files: Mutex<OmittedFiles>,
    cancellation: &'s CancellationToken,
}

impl PlanBudget<'_> {
    fn reserve_bytes(&self, bytes: u64) -> Result<(), Error> {
        if self.used_bytes.fetch_add(bytes, Ordering::Relaxed) + bytes <= Journal::MAX_CHANGE_BYTES {
            return Ok(());
        }
        Err(Error::ChangeTooLarge)
    }
}

/// The matches in one file.
struct MatchEdits<'t> {
    /// The first edits, as many as the budget allows.
    edits: Vec<Edit<'t>>,
    match_count: u64,
    has_nonverbatim_match: bool,
}

enum FilePlan {
    NoMatch,
    Edited(Box<EditedFile>),
    /// The plan is over `max_replacements`, so the matches were only counted.
    CountOnly,
    Skipped(SkipReason),
    /// The file is binary or unreadable.
    Omitted(SearchOutcome),
    Failed(Error),
}

impl Replacement {
    /// Compiles `pattern` and `replacement`. A pattern that matches a line terminator turns on `syntax.multiline`.
    pub fn new(
        pattern: &str,
        replacement: &str,
        mut syntax: PatternOptions,
        scope: Scope,
        selection: Selection,
        encoding: Option<&'static Encoding>,
    ) -> Result<Replacement, Error> {
        let normalizes_crlf = !has_carriage_return(pattern, syntax.literal);
        let compile = |syntax: PatternOptions| {
            let mut compiled = Pattern::new(&[pattern], syntax)?;
            // In grep's CRLF mode, `\r$` never matches in a CRLF. The first compilation has already reported any error
            // at its offset in the original pattern.
            if !normalizes_crlf && syntax.multiline && !syntax.literal {
                compiled = Pattern::new(&[format!("(?-R){pattern}")], syntax)?;
            }
            compiled.get_matcher().map(drop).and(Ok(compiled))
        };
        let compiled = match compile(syntax) {
            Err(quiver_search::SearchError::LineTerminator) => {
                syntax = PatternOptions { multiline: true, ..syntax };
                compile(syntax)?
            }
            compiled => compiled?,
        };
        let template = if syntax.literal {
            Template::from_literal(replacement)
        } else {
            Template::new(replacement, compiled.get_matcher()?)?
        };
        let options = SearchOptions { encoding, max_count: Some(1), ..SearchOptions::default() };
        let skip_rules = SkipRules::new(scope.path());
        let grep = GrepQuery { pattern: compiled, scopes: vec![scope], selection, options, definition_pattern: None };
        Ok(Replacement {
            grep,
            template,
            encoding,
            normalizes_crlf,
            is_multiline: syntax.multiline,
            has_text_anchor: syntax.multiline && !syntax.literal && has_text_anchor(pattern),
            pattern: pattern.to_owned(),
            ignores_case: syntax.case != CaseMode::Sensitive,
            skip_rules,
        })
    }

    /// Searches the files and plans their edits. Beyond `max_replacements` matches, it only counts.
    pub fn build_plan(
        &self,
        candidate_finder: &CandidateFinder,
        max_replacements: u64,
        cancellation: &CancellationToken,
    ) -> Result<ReplacementPlan, Error> {
        let candidates = candidate_finder.find_all_candidates(&self.grep, cancellation)?;
        let budget = PlanBudget {
            max_replacements,
            match_count: AtomicU64::new(0),
            used_bytes: AtomicU64::new(0),
            has_nonverbatim_match: AtomicBool::new(false),
            guessed_files: Mutex::default(),
            cancellation,
        };
        let mut plan = ReplacementPlan {
            omitted_files: OmittedFiles::new(candidates.skipped_paths.clone()),
            ..ReplacementPlan::default()
        };
        let mut errors = Vec::new();
        let plan_batch = |searcher: &mut Searcher<'_>, batch: &[CandidateFile<'_>]| -> Vec<(BString, FilePlan)> {
            let plan_candidate = |file: &CandidateFile<'_>| {
                (file.get_display_path_parts().concat().into(), self.plan_file(searcher, file, &budget))
            };
            batch.iter().map(plan_candidate).filter(|(_, file_plan)| !matches!(file_plan, FilePlan::NoMatch)).collect()
        };
        search_parallel_ordered(&self.grep, &candidates.to_vec(), cancellation, plan_batch, |batch| {
            for (path, file_plan) in batch {
                plan.file_count += u64::from(matches!(file_plan, FilePlan::Edited(_) | FilePlan::CountOnly));
                match file_plan {
                    FilePlan::Edited(edited) => plan.files.push((path, *edited)),
                    FilePlan::Skipped(SkipReason::GitDirectory) => plan.git_matches.add(&path),
                    FilePlan::Skipped(SkipReason::UntrackedHidden) => plan.untracked_hidden_matches.add(&path),
                    FilePlan::Omitted(outcome) => plan.omitted_files.record_outcome(&outcome, [b"", &path]),
                    FilePlan::Failed(error) => errors.push(error),
                    FilePlan::NoMatch | FilePlan::CountOnly => {}
                }
            }
            ControlFlow::Continue(())
        })?;
        plan.match_count = budget.match_count.into_inner();
        plan.has_nonverbatim_match = budget.has_nonverbatim_match.into_inner();
        let mut guessed_files = budget.guessed_files.into_inner();
        guessed_files.add_guessed_path(candidate_finder.find_guessed_path(&self.grep, &candidates, cancellation)?);
        plan.omitted_files.merge(&guessed_files);
        if errors.is_empty() || plan.match_count > max_replacements {
            return Ok(plan);
        }
        let mut all_file_errors = Vec::new();
        for error in errors {
            let Error::Files(file_errors) = error else { return Err(error) };
            all_file_errors.extend(file_errors);
        }
        Err(Error::Files(all_file_errors))
    }

    fn plan_file(&self, searcher: &mut Searcher<'_>, file: &CandidateFile<'_>, budget: &PlanBudget<'_>) -> FilePlan {
        // The searcher rejects a file much faster, but it neither normalizes CRLF nor applies `encoding` as `TextFile`
        // does.
        if self.encoding.is_none()
            && (!self.is_multiline || file.is_explicit() || self.grep.depends_on_encoding_guess())
        {
            let outcome = searcher.search_file(file, None);
            if let SearchOutcome::Text(.., MatchCertainty::GuessedEncoding) = outcome {
                budget.guessed_files.lock().record_outcome(&outcome, file.get_display_path_parts());
            }
            match outcome {
                SearchOutcome::UnsupportedFormat(kind) => {
                    return FilePlan::Failed(Error::from_path(
                        &file.get_absolute_path(),
                        FileError::UnsupportedFormat(kind),
                    ));
                }
                _ if self.is_multiline => {}
                SearchOutcome::Text(0, ..) if !file.is_explicit() => return FilePlan::NoMatch,
                SearchOutcome::Text(..) => {}
                outcome if !file.is_explicit() => return FilePlan::Omitted(outcome),
                // Opening a named file gives the error that says why it cannot be changed.
                _ => {}
            }
        }
        let path = file.get_absolute_path();
        let text = match TextFile::open(&path, self.encoding, file.is_explicit()) {
            Ok(Some(text)) => text,
            Ok(None) if file.is_explicit() => {
                return FilePlan::Failed(Error::from_path(&path, FileError::Binary));
            }
            Ok(None) => return FilePlan::Omitted(SearchOutcome::SkippedBinary),
            Err(error) if file.is_explicit() || error.kind() == std::io::ErrorKind::FileTooLarge => {
                return match self.skip_rules.find_reason(&path) {
                    Some(reason) => FilePlan::Skipped(reason),
                    None => FilePlan::Failed(Error::from_path(&path, error)),
                };
            }
            Err(error) => return FilePlan::Omitted(SearchOutcome::Unreadable(error)),
        };
        self.plan_edits(&text, &path, budget).unwrap_or_else(FilePlan::Failed)
    }

    fn plan_edits(&self, text: &TextFile, path: &Path, budget: &PlanBudget<'_>) -> Result<FilePlan, Error> {
        let mapped = text.decode_with_offsets(self.normalizes_crlf)?;
        let MatchEdits { edits, match_count, has_nonverbatim_match } = self.find_matches(&mapped.text, path, budget)?;
        if match_count == 0 {
            return Ok(FilePlan::NoMatch);
        }
        if let Some(reason) = self.skip_rules.find_reason(path) {
            return Ok(FilePlan::Skipped(reason));
        }
        // The counts of a plan that is over its limit are still reported, so this comes first.
        if has_nonverbatim_match {
            budget.has_nonverbatim_match.store(true, Ordering::Relaxed);
        }
        if budget.match_count.fetch_add(match_count, Ordering::Relaxed) + match_count > budget.max_replacements {
            return Ok(FilePlan::CountOnly);
        }
        // Once the budget is spent, no more files are built only to be thrown away.
        budget.reserve_bytes(0)?;
        let edited = text.apply_matches(&mapped, &edits, self.normalizes_crlf, &self.pattern)?;
        budget.reserve_bytes(edited.change.get_total_bytes())?;
        Ok(FilePlan::Edited(edited.into()))
    }

    fn find_matches(&self, text: &[u8], path: &Path, budget: &PlanBudget<'_>) -> Result<MatchEdits<'_>, Error> {
        let matcher = self.grep.pattern.get_matcher()?;
        let to_error = |error| Error::from_path(path, error);
        let part_count = self.template.get_part_count().max(1);
        let mut edits = Vec::new();
        let mut match_count = 0;
        let mut has_nonverbatim_match = false;
        let mut captures = matcher.new_captures().map_err(to_error)?;
        let result = matcher.captures_iter(text, &mut captures, |captures| {
            let get_group = |number| captures.get(number).map(|group| group.start()..group.end());
            let match_range = get_group(0).expect("a match is its own first group");
            // An empty match is invalid after the last line terminator and inside a character.
            let is_invalid_position = match text.get(match_range.start) {
                None => !self.has_text_anchor && text.last().is_none_or(|&last| last == b'\n'),
                Some(_) => is_inside_character(text, match_range.start),
            };
            if !(match_range.is_empty() && is_invalid_position) {
                match_count += 1;
                has_nonverbatim_match = has_nonverbatim_match || !self.is_verbatim(&text[match_range.clone()]);
                if match_count <= budget.max_replacements {
                    edits.push(Edit { pieces: self.template.expand(get_group), range: match_range });
                }
            }
            // Each match can take a search to the end of the text.
            edits.len() * part_count <= MAX_PIECES && budget.cancellation.check().is_ok()
        });
        result.map_err(to_error)?;
        budget.cancellation.check()?;
        if edits.len() * part_count > MAX_PIECES {
            return Err(Error::from_path(path, FileError::TooManyPieces { match_count, part_count }));
        }
        Ok(MatchEdits { edits, match_count, has_nonverbatim_match })
    }

    fn is_verbatim(&self, matched: &[u8]) -> bool {
        let pattern = self.pattern.as_bytes();
        matched == pattern || self.ignores_case && matched.to_lowercase() == pattern.to_lowercase()
    }
}

/// Returns whether `pattern` contains a carriage return, or a regex escape for one.
fn has_carriage_return(pattern: &str, is_literal: bool) -> bool {
    const ESCAPES: [&str; 6] = [r"\r", r"\x0d", r"\x{d}", r"\x{0d}", r"\u000d", r"\u{d}"];
    let normalized = pattern.replace(r"\\", "").to_lowercase();
    pattern.contains('\r') || !is_literal && ESCAPES.iter().any(|escape| normalized.contains(escape))
}

fn has_text_anchor(pattern: &str) -> bool {
    let regex = regex_syntax::ParserBuilder::new().utf8(false).multi_line(true).build().parse(pattern);
    regex.is_ok_and(|regex| regex.properties().look_set().iter().any(|look| matches!(look, Look::Start | Look::End)))
}

/// Returns whether `offset` is inside a UTF-8 character of `text`. A stray continuation byte is part of no character.
fn is_inside_character(text: &[u8], offset: usize) -> bool {
    let covers_offset =
        |start: usize| text[start..].char_indices().next().is_some_and(|(_, end, _)| start + end > offset);
    (offset.saturating_sub(3)..offset).any(covers_offset)
}
