//! Parses source files, and compiles the patterns of a search for definitions.

use std::io::{self, Read};
use std::path::Path;

use grep_matcher::Matcher;
use grep_regex::RegexMatcher;
use quiver_outline::{Definition, Language, NameFilter, Outline, ParseSkipReason};
use quiver_text::Encoding;

use crate::{Pattern, PatternOptions, SearchError};

/// A source file's text and its outline.
pub struct ParsedFile {
    pub text: String,
    pub outline: Outline,
}

/// The reason that a file has no outline. Callers put the file's path or a reference to it before the message.
#[derive(Debug, thiserror::Error)]
pub enum OutlineError {
    #[error("its language is not one of {}", Language::list_names().collect::<Vec<_>>().join(", "))]
    UnsupportedLanguage,
    #[error("{0}")]
    Skipped(ParseSkipReason),
    #[error(transparent)]
    Unreadable(#[from] io::Error),
}

/// Reads and parses the file at `path`. Without `encoding`, the encoding is detected.
pub fn parse_file(path: &Path, encoding: Option<&'static Encoding>) -> Result<ParsedFile, OutlineError> {
    parse_file_filtered(path, encoding, None)
}

/// Works like [`parse_file`], but the outline may omit the definitions that `name_filter` does not select.
pub fn parse_file_filtered(
    path: &Path,
    encoding: Option<&'static Encoding>,
    name_filter: Option<NameFilter<'_>>,
) -> Result<ParsedFile, OutlineError> {
    let language = Language::from_path(path).ok_or(OutlineError::UnsupportedLanguage)?;
    let (file, metadata) = quiver_os::open_file(path)?;
    if metadata.len() > Language::MAX_SOURCE_BYTES {
        return Err(OutlineError::Skipped(ParseSkipReason::TooLarge));
    }
    let mut bytes = Vec::with_capacity(metadata.len() as usize + 1);
    file.take(Language::MAX_SOURCE_BYTES).read_to_end(&mut bytes)?;
    let text =
        encoding.map_or_else(|| quiver_text::decode_bytes(&bytes), |encoding| encoding.decode(&bytes).0.into_owned());
    Ok(ParsedFile { outline: language.parse_outline(&text, name_filter).map_err(OutlineError::Skipped)?, text })
}

impl ParsedFile {
    /// Returns the definitions whose names `name_matcher` matches, in line order and at most one per line.
    pub(crate) fn find_matching_definitions(&self, name_matcher: &RegexMatcher) -> Vec<&Definition> {
        let has_matching_name =
            |definition: &&Definition| name_matcher.is_match(definition.name.as_bytes()).unwrap_or(false);
        let mut definitions: Vec<&Definition> = self.outline.definitions.iter().filter(has_matching_name).collect();
        definitions.sort_by_key(|definition| definition.name_line);
        definitions.dedup_by_key(|definition| definition.name_line);
        definitions
    }
}

impl Pattern {
    /// Compiles `patterns`, which match names, to the `pattern` and `definition_pattern` of a [`crate::GrepQuery`].
    pub(crate) fn for_definitions(
        patterns: &[impl AsRef<str>],
        options: PatternOptions,
    ) -> Result<(Pattern, Pattern), SearchError> {
        let name_pattern = Pattern::new(patterns, options)?;
        let to_line_pattern =
            |pattern: &str| if options.literal { pattern.to_owned() } else { remove_anchors(pattern) };
        let line_patterns: Vec<String> = patterns.iter().map(|pattern| to_line_pattern(pattern.as_ref())).collect();
        let word = options.word || options.whole_line;
        Ok((Pattern::new(&line_patterns, PatternOptions { word, whole_line: false, ..options })?, name_pattern))
    }
}

/// Removes the start and end anchors from `pattern`. They refer to a name, which can be anywhere on its line.
fn remove_anchors(pattern: &str) -> String {
    use regex_syntax::hir::{Hir, HirKind, Look, Repetition};
    fn strip_anchors(regex: Hir) -> Hir {
        match regex.into_kind() {
            HirKind::Look(Look::Start | Look::End | Look::StartLF | Look::EndLF | Look::StartCRLF | Look::EndCRLF)
            | HirKind::Empty => Hir::empty(),
            HirKind::Look(look) => Hir::look(look),
            HirKind::Literal(literal) => Hir::literal(literal.0),
            HirKind::Class(class) => Hir::class(class),
            HirKind::Repetition(repetition) => {
                Hir::repetition(Repetition { sub: strip_anchors(*repetition.sub).into(), ..repetition })
            }
            HirKind::Capture(group) => strip_anchors(*group.sub),
            HirKind::Concat(parts) => Hir::concat(parts.into_iter().map(strip_anchors).collect()),
            HirKind::Alternation(parts) => Hir::alternation(parts.into_iter().map(strip_anchors).collect()),
        }
    }
    let anchored_regex =
        regex_syntax::parse(pattern).ok().filter(|regex| regex.properties().look_set().contains_anchor());
    anchored_regex.map_or_else(|| pattern.to_owned(), |regex| strip_anchors(regex).to_string())
}
