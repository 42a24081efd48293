//! Searches one file for the lines that define a name.

use std::io;

use grep_matcher::{LineMatchKind, Matcher};
use grep_regex::RegexMatcher;
use quiver_content_index::MatchScope;
use quiver_os::FileFingerprint;
use quiver_outline::{Definition, Language, NameFilter};

use super::Searcher;
use crate::sink::{LineSink, MatchRanges, SinkLine};
use crate::{CandidateFile, OutlineError, Pattern, SearchOptions, SearchOutcome, parse_file_filtered};

impl Searcher<'_> {
    /// Reports the lines of `file` that define a name which `name_pattern` matches.
    pub(super) fn search_definitions(
        &mut self,
        file: &CandidateFile<'_>,
        name_pattern: &Pattern,
        sink: Option<&mut (dyn LineSink + '_)>,
    ) -> io::Result<SearchOutcome> {
        let path = file.get_absolute_path();
        let Some(language) = Language::from_path(&path) else {
            return Ok(SearchOutcome::from_match_count(0, FileFingerprint::default()));
        };
        let name_matcher = name_pattern.get_matcher().map_err(io::Error::other)?;
        let is_match = |name: &[u8]| name_matcher.is_match(name).unwrap_or(true);
        let may_be_cpp = path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("h"));
        // With `max_count`, the prefilter would see only the first lines that mention the name.
        let may_define = self.query.options.max_count.is_some();
        let mut prefilter = DefinitionPrefilter { language, may_be_cpp, is_match: &is_match, may_define };
        let (fingerprint, certainty) = match self.open_and_search(file, Some(&mut prefilter))? {
            SearchOutcome::Text(1.., fingerprint, certainty) if prefilter.may_define => (fingerprint, certainty),
            SearchOutcome::Text(_, fingerprint, certainty) => {
                return Ok(SearchOutcome::Text(0, fingerprint, certainty));
            }
            outcome => return Ok(outcome),
        };
        let options = self.query.options;
        let find_occurrence = |text: &[u8]| self.find_candidate_line(text);
        let name_filter = NameFilter { find_occurrence: &find_occurrence, is_match: &is_match };
        let parsed_file = match parse_file_filtered(&path, options.encoding, Some(name_filter)) {
            Ok(parsed_file) => parsed_file,
            Err(OutlineError::Unreadable(error)) => return Err(error),
            // Without an outline, any matching line may be the definition.
            Err(_) => return self.open_and_search(file, sink),
        };
        let mut definitions = parsed_file.find_matching_definitions(name_matcher);
        definitions.truncate(options.max_count.map_or(usize::MAX, |max_count| max_count as usize));
        if let Some(sink) = sink {
            report_definitions(&parsed_file.text, &definitions, name_matcher, options, sink)?;
        }
        Ok(SearchOutcome::Text(definitions.len() as u64, fingerprint, certainty))
    }

    /// Returns an offset in the first line of `text` that may match the query's line pattern.
    fn find_candidate_line(&self, text: &[u8]) -> Option<usize> {
        // A multiline match could extend over the lines that contain a name, so every line is a candidate.
        if self.query.pattern.match_scope == MatchScope::File {
            return Some(0);
        }
        match self.matchers.get_unicode_matcher().find_candidate_line(text) {
            Ok(Some(LineMatchKind::Confirmed(offset) | LineMatchKind::Candidate(offset))) => Some(offset),
            Ok(None) => None,
            Err(_) => Some(0),
        }
    }
}

/// Sends the name line of each of `definitions`, which are in line order, to `sink` with its context from `text`.
fn report_definitions(
    text: &str,
    definitions: &[&Definition],
    name_matcher: &RegexMatcher,
    options: SearchOptions,
    sink: &mut dyn LineSink,
) -> io::Result<()> {
    let Some(first_definition) = definitions.first() else { return Ok(()) };
    let skipped_count = (first_definition.name_line as usize - 1).saturating_sub(options.before_context);
    let start = memchr::memchr_iter(b'\n', text.as_bytes()).take(skipped_count).last().map_or(0, |newline| newline + 1);
    for (line_text, number) in text[start..].lines().zip(skipped_count as u64 + 1..) {
        let next_index =
            definitions.partition_point(|definition| definition.name_line + (options.after_context as u64) < number);
        let Some(next_definition) = definitions.get(next_index) else { break };
        if next_definition.name_line > number + options.before_context as u64 {
            continue;
        }
        let definition_index = definitions.binary_search_by_key(&number, |definition| definition.name_line).ok();
        let line = SinkLine {
            number,
            text: line_text.as_bytes(),
            is_match: definition_index.is_some(),
            definition: definition_index.map(|index| definitions[index]),
            matches: MatchRanges::Lazy(name_matcher),
        };
        if !sink.write_line(&line) {
            if !sink.is_streaming() {
                break;
            }
            sink.flush()?;
        }
    }
    Ok(())
}

/// Detects whether any matching line may be a definition, so that other files need not be parsed.
struct DefinitionPrefilter<'a> {
    language: &'static Language,
    may_be_cpp: bool,
    is_match: &'a dyn Fn(&[u8]) -> bool,
    may_define: bool,
}

impl LineSink for DefinitionPrefilter<'_> {
    fn reset(&mut self) {}

    fn write_line(&mut self, line: &SinkLine<'_>) -> bool {
        self.may_define |= line.is_match && self.language.may_define_name(line.text, self.may_be_cpp, self.is_match);
        !self.may_define
    }
}
