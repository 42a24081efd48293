//! One page of a grep result.

mod output;
mod text;

use quiver_search::{CursorState, FileMatches, GrepQuery, PageResult, PartialFile};
use quiver_tree::{escape_path, format_path};

pub use self::output::GrepOutput;
pub(super) use self::text::MIN_ROW_OVERHEAD_BYTES;
use super::OutputMode;
use crate::notes::{self, SkipHints};

/// The results that a search collected for a page. Rendering it as text drops the results that do not fit.
pub struct GrepPage {
    result: PageResult,
    output_mode: OutputMode,
    before_context: u64,
    after_context: u64,
    has_definition_pattern: bool,
    previous_state: CursorState,
    pub(super) notes: Vec<String>,
    pub(super) cursor: Option<String>,
    pub(super) saved_path: Option<String>,
}

impl GrepPage {
    /// Creates the page for the `result` of `query` that follows `previous_state`. Its notes use `hints`.
    pub fn new(
        mut result: PageResult,
        query: &GrepQuery,
        output_mode: OutputMode,
        previous_state: &CursorState,
        hints: &SkipHints,
    ) -> GrepPage {
        let mut notes = notes::describe_omitted_files(&result.omitted_files, result.total_lines == 0, hints);
        notes.extend(describe_restarted_file(&result, previous_state));
        let mut rows = result.files.iter().flat_map(|file| &file.rows);
        if output_mode == OutputMode::Definitions && rows.any(|row| row.is_match && row.definition.is_none()) {
            notes.push(notes::describe_plain_matches(query));
        }

        let before_context = query.options.before_context as u64;
        if output_mode.has_lines() {
            notes.extend(describe_guessed_rows(&result));
            result.files.retain_mut(|file| {
                let Some(first_match) = file.rows.iter().find(|row| row.is_match) else { return false };
                // Earlier rows are the trailing context of a match on the previous page.
                let first_line = first_match.line_number.saturating_sub(before_context);
                file.rows.retain(|row| row.line_number >= first_line);
                true
            });
        }
        GrepPage {
            result,
            output_mode,
            before_context,
            after_context: query.options.after_context as u64,
            has_definition_pattern: query.definition_pattern.is_some(),
            previous_state: previous_state.clone(),
            notes,
            cursor: None,
            saved_path: None,
        }
    }

    /// Returns whether no page of the result has a match.
    pub(super) fn is_empty(&self) -> bool {
        self.result.total_lines == 0
    }

    /// Returns whether a note already says that an encoding was guessed.
    pub(super) fn has_guessed_encoding(&self) -> bool {
        self.result.omitted_files.guessed_path.is_some()
    }

    /// Returns the number of matching files on all pages.
    pub(super) fn get_total_file_count(&self) -> u64 {
        self.result.total_files
    }

    /// Returns the state from which the next page continues, or `None` if this is the last page.
    pub(super) fn get_next_cursor_state(&self) -> Option<CursorState> {
        if self.count_remaining_results() == 0 {
            return None;
        }
        let mut complete_files = &self.result.files[..];
        let mut partial_file = None;
        if self.output_mode.has_lines()
            && let Some((last_file, earlier_files)) = complete_files.split_last()
        {
            let returned_line_count = last_file.skipped_line_count + count_matching_rows(last_file);
            if returned_line_count < last_file.match_count {
                let path = last_file.path.clone();
                partial_file = Some(PartialFile { path, fingerprint: last_file.fingerprint, returned_line_count });
                complete_files = earlier_files;
            }
        }
        let line_count: u64 = complete_files.iter().map(|file| file.match_count).sum();
        let paths = complete_files.iter().map(|file| file.path.clone());
        Some(CursorState {
            dirty_paths: Some(self.result.dirty_paths.clone()),
            returned_paths: self.previous_state.returned_paths.with_page(paths),
            returned_line_count: self.previous_state.returned_line_count + line_count,
            partial_file,
            has_definition_pattern: self.has_definition_pattern,
        })
    }

    /// Returns the number of results, which are matching lines or files, on this page.
    fn count_page_results(&self) -> u64 {
        let files = &self.result.files;
        if self.output_mode.has_lines() { files.iter().map(count_matching_rows).sum() } else { files.len() as u64 }
    }

    /// Returns the number of results on all pages.
    fn count_total_results(&self) -> u64 {
        if self.output_mode.has_lines() { self.result.total_lines } else { self.result.total_files }
    }

    /// Returns the number of results after this page.
    fn count_remaining_results(&self) -> u64 {
        let page_count = self.count_page_results();
        if page_count == 0 {
            return 0;
        }
        let previous_count = if self.output_mode.has_lines() {
            let skipped_line_count: u64 = self.result.files.iter().map(|file| file.skipped_line_count).sum();
            self.previous_state.returned_line_count + skipped_line_count
        } else {
            self.previous_state.returned_paths.paths().count() as u64
        };
        self.count_total_results().saturating_sub(previous_count + page_count)
    }
}

/// Returns a note if the file in which the previous page ended has changed and therefore starts again.
fn describe_restarted_file(result: &PageResult, previous_state: &CursorState) -> Option<String> {
    let path = &previous_state.partial_file.as_ref()?.path;
    let is_restarted = result.files.iter().any(|file| file.path == *path && file.skipped_line_count == 0);
    is_restarted
        .then(|| format!("{} changed since the last page, so it starts again from its first match", escape_path(path)))
}

/// Returns a note if a row of `result` has text outside ASCII in a guessed encoding, unless a note on guesses exists.
fn describe_guessed_rows(result: &PageResult) -> Option<String> {
    if result.omitted_files.guessed_path.is_some() {
        return None;
    }
    let has_non_ascii_row = |file: &FileMatches| file.rows.iter().any(|row| !row.text.is_ascii());
    let file = result.files.iter().find(|file| file.is_encoding_guessed && has_non_ascii_row(file))?;
    Some(notes::describe_guessed_text(&format_path(&file.path)))
}

fn count_matching_rows(file: &FileMatches) -> u64 {
    file.rows.iter().filter(|row| row.is_match).count() as u64
}
