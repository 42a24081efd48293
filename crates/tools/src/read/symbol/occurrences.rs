//! Finds the lines that contain a name, which determine the files to parse.

use std::ops::ControlFlow;
use std::path::PathBuf;

use quiver_outline::Language;
use quiver_search::{
    CandidateFile, GrepQuery, LineSink, OmittedFiles, Pattern, PatternOptions, Scope, SearchError, SearchOptions,
    Searcher, SinkLine, format_match_window, search_parallel_ordered,
};
use quiver_tree::Selection;

use super::SymbolSearch;
use crate::ToolError;
use crate::error::convert_search_error;
use crate::notes::{self, SKIP_HINTS};

pub(super) const MAX_OCCURRENCES: usize = 20;
const MAX_SNIPPET_BYTES: usize = 200;

/// The lines of one file that contain a name.
#[derive(Default)]
pub(super) struct FileOccurrences {
    pub display_path: String,
    pub absolute_path: PathBuf,
    pub language: Option<&'static Language>,
    pub is_encoding_guessed: bool,
    /// The number and a snippet of the first [`MAX_OCCURRENCES`] lines, and of every likely definition.
    pub lines: Vec<(u64, String)>,
    /// The numbers of the lines that look like definitions, in ascending order.
    pub likely_definition_lines: Vec<u64>,
}

impl FileOccurrences {
    pub fn is_c(&self) -> bool {
        self.language.is_some_and(Language::is_c)
    }
}

impl LineSink for FileOccurrences {
    fn reset(&mut self) {
        self.lines.clear();
        self.likely_definition_lines.clear();
    }

    fn write_line(&mut self, line: &SinkLine<'_>) -> bool {
        let mut name_range = 0..0;
        let mut is_likely = false;
        line.for_each_match(|range| {
            is_likely = self.language.is_some_and(|language| language.is_likely_definition(line.text, range.clone()));
            name_range = range;
            !is_likely
        });
        self.likely_definition_lines.extend(is_likely.then_some(line.number));
        if self.lines.len() < MAX_OCCURRENCES || is_likely {
            let snippet = format_match_window(line.text, name_range, MAX_SNIPPET_BYTES);
            self.lines.push((line.number, snippet.trim().to_owned()));
        }
        true
    }
}

impl SymbolSearch<'_> {
    /// Returns the files that match `pattern` in path order, and notes about the paths that were not searched.
    pub(super) fn find_occurrences(
        &self,
        pattern: &str,
        options: PatternOptions,
    ) -> Result<(Vec<FileOccurrences>, Vec<String>), ToolError> {
        self.search_files(pattern, options).map_err(|error| convert_search_error(error, self.call))
    }

    fn search_files(
        &self,
        pattern: &str,
        options: PatternOptions,
    ) -> Result<(Vec<FileOccurrences>, Vec<String>), SearchError> {
        let query = GrepQuery {
            pattern: Pattern::new(&[pattern], options)?,
            scopes: vec![Scope::new(&self.call.root, self.path)?],
            selection: Selection::default(),
            options: SearchOptions { encoding: self.encoding, ..SearchOptions::default() },
            definition_pattern: None,
        };
        let cancellation = self.call.create_timeout_token();
        let candidates = self.tool_state.candidate_finder.find_all_candidates(&query, &cancellation)?;
        let search_batch = |searcher: &mut Searcher<'_>, batch: &[CandidateFile<'_>]| {
            let mut omitted_files = OmittedFiles::default();
            let files: Vec<_> =
                batch.iter().filter_map(|file| search_file(searcher, file, &mut omitted_files)).collect();
            (files, omitted_files)
        };
        let mut files = Vec::new();
        let mut omitted_files = OmittedFiles::new(candidates.skipped_paths.clone());
        search_parallel_ordered(
            &query,
            &candidates.to_vec(),
            &cancellation,
            search_batch,
            |(batch_files, batch_omitted)| {
                files.extend(batch_files);
                omitted_files.merge(&batch_omitted);
                ControlFlow::Continue(())
            },
        )?;
        let hints = notes::SkipHints {
            ignored: "give one as path",
            hidden: "give one as path",
            binary: "use grep with one as path",
            ..SKIP_HINTS
        };
        let notes = notes::describe_omitted_files(&omitted_files, files.is_empty(), &hints);
        Ok((files, notes))
    }
}

/// Returns the occurrences in `file`, or `None` if it has none. A binary or unreadable file goes to `omitted_files`.
fn search_file(
    searcher: &mut Searcher<'_>,
    file: &CandidateFile<'_>,
    omitted_files: &mut OmittedFiles,
) -> Option<FileOccurrences> {
    let absolute_path = file.get_absolute_path();
    let mut occurrences = FileOccurrences {
        display_path: quiver_tree::format_path(&file.get_display_path_parts().concat()).into_owned(),
        language: Language::from_path(&absolute_path),
        absolute_path,
        ..FileOccurrences::default()
    };
    let outcome = searcher.search_file(file, Some(&mut occurrences));
    occurrences.is_encoding_guessed = outcome.is_encoding_guessed();
    omitted_files.record_outcome(&outcome, file.get_display_path_parts());
    (!occurrences.lines.is_empty()).then_some(occurrences)
}
