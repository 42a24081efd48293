//! The result of a symbol search that finds no definition: plain matches and similar names.

use std::cmp::Reverse;

use quiver_search::{CaseMode, OutlineError, PatternOptions, parse_file};

use super::occurrences::{FileOccurrences, MAX_OCCURRENCES};
use super::{SymbolResult, SymbolSearch, describe_parse_failure};
use crate::notes::{escape_control_characters, format_count};

const MAX_SUGGESTIONS: usize = 5;
const MIN_SIMILARITY_PERCENT: u32 = 50;
/// The halves of a shorter name would match too many lines.
const MIN_SPLIT_NAME_BYTES: usize = 6;
const MAX_SCANNED_LINES: usize = 50_000;
const MAX_LENGTH_DIFFERENCE: usize = 4;

impl SymbolSearch<'_> {
    /// Renders the lines of `files` that contain `name`, because the parser may have missed the definition of `symbol`.
    ///
    /// The result extends `notes` with similar names, in case `name` is misspelled.
    pub(super) fn render_plain_matches(
        &self,
        symbol: &str,
        name: &str,
        files: &[FileOccurrences],
        mut notes: Vec<String>,
    ) -> SymbolResult {
        let mut lines: Vec<_> = files.iter().flat_map(|file| file.lines.iter().map(move |line| (file, line))).collect();
        lines.sort_by_key(|(file, (line_number, _))| file.likely_definition_lines.binary_search(line_number).is_err());
        let rows = lines.iter().take(MAX_OCCURRENCES).map(|(file, (line_number, line))| {
            format!("{}:{line_number}: {line}\n", escape_control_characters(&file.display_path))
        });
        if files.is_empty() {
            notes.push(format!("The word `{name}` is not in the text that was searched"));
        } else {
            let file_count = format_count(files.len() as u64, "file", "files");
            notes.push(format!(
                "No definition of `{symbol}` was recognised. These are plain matches, from {file_count}"
            ));
        }
        if let Some(file) = files.iter().find(|file| file.language.is_none()) {
            notes.push(describe_parse_failure(file, &OutlineError::UnsupportedLanguage));
        }
        let suggestions = self.suggest_similar_names(name, files.is_empty());
        if !suggestions.is_empty() {
            notes.push(format!("The nearest names are {}", suggestions.join(", ")));
        }
        SymbolResult { text: rows.collect(), notes, absolute_path: None }
    }

    /// Returns the names most similar to `name`: a file's definitions or, if `name` does not occur, a directory's words.
    fn suggest_similar_names(&self, name: &str, is_absent: bool) -> Vec<String> {
        let mut names: Vec<String> = match parse_file(&self.call.root.to_absolute_path(self.path), self.encoding) {
            Ok(file) => file.outline.definitions.into_iter().map(|definition| definition.name).collect(),
            Err(_) if is_absent && name.len() >= MIN_SPLIT_NAME_BYTES => self.find_words_near_halves(name),
            Err(_) => Vec::new(),
        };
        names.sort();
        names.dedup();
        names.retain(|candidate| candidate != name && compute_similarity(candidate, name) >= MIN_SIMILARITY_PERCENT);
        names.sort_by_cached_key(|candidate| Reverse(compute_similarity(candidate, name)));
        names.truncate(MAX_SUGGESTIONS);
        names
    }

    /// Returns the words of about the length of `name` on the lines that contain either half of `name`.
    fn find_words_near_halves(&self, name: &str) -> Vec<String> {
        let (prefix, suffix) = name.split_at(name.floor_char_boundary(name.len() / 2));
        let pattern = format!("{}|{}", regex_syntax::escape(prefix), regex_syntax::escape(suffix));
        let options = PatternOptions { case: CaseMode::Insensitive, ..PatternOptions::default() };
        let Ok((files, _)) = self.find_occurrences(&pattern, options) else { return Vec::new() };
        let lines = files.iter().flat_map(|file| &file.lines).take(MAX_SCANNED_LINES);
        let words = lines.flat_map(|(_, line)| line.split(|c: char| !c.is_alphanumeric() && c != '_'));
        words.filter(|word| word.len().abs_diff(name.len()) <= MAX_LENGTH_DIFFERENCE).map(str::to_owned).collect()
    }
}

/// Returns the case-insensitive similarity of two names, as a percentage.
fn compute_similarity(left: &str, right: &str) -> u32 {
    (strsim::normalized_damerau_levenshtein(&left.to_lowercase(), &right.to_lowercase()) * 100.0) as u32
}
