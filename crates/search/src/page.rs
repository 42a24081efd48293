//! Collects the rows for one page of a search, and counts the remaining matches.
//!
//! This module does not decide where a page ends; the renderer does. It only stops collecting rows once a lower bound
//! on their rendered size exceeds the page.

mod accumulator;
mod rows;
mod searcher;

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;

use bstr::BString;
use quiver_git::StatusCode;
use quiver_os::{CancellationToken, FileFingerprint};
use quiver_outline::Definition;

use self::accumulator::PageAccumulator;
use self::searcher::PageSearcher;
use crate::{
    CandidateFile, CandidateFiles, CandidateFinder, CandidateSource, CursorState, GrepQuery, OmittedFiles, SearchError,
    search_parallel_ordered,
};

#[derive(Clone, Copy, Debug)]
pub struct PageRequest {
    pub unit: LimitUnit,
    pub limit: usize,
    /// The size of the rendered page. Collection stops once the rows are certain to exceed it.
    pub max_bytes: usize,
    /// The minimum number of bytes that the renderer adds to the text of each row. An overestimate shortens pages.
    pub min_row_overhead_bytes: usize,
    /// If false, the search may stop once the page is full, and the totals are then lower bounds.
    pub exact_total: bool,
    /// A longer line is truncated to a window around its first match.
    pub max_line_bytes: usize,
    /// Whether files that are dirty in git come first.
    pub rank_by_git_status: bool,
}

/// Selects what [`PageRequest::limit`] counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LimitUnit {
    Lines,
    Files,
}

#[derive(Debug)]
pub struct PageResult {
    /// The matching files in rank order. They contain at least enough results to fill the page.
    pub files: Vec<FileMatches>,
    /// The number of matching lines, including those of earlier pages.
    pub total_lines: u64,
    /// The number of matching files, including those of earlier pages.
    pub total_files: u64,
    pub is_total_exact: bool,
    pub dirty_paths: Arc<HashSet<BString>>,
    pub omitted_files: OmittedFiles,
    pub source: CandidateSource,
}

#[derive(Debug)]
pub struct FileMatches {
    pub path: BString,
    pub absolute_path: PathBuf,
    pub status_code: Option<StatusCode>,
    pub fingerprint: FileFingerprint,
    pub is_encoding_guessed: bool,
    pub match_count: u64,
    /// The number of matching lines before `rows`, which earlier pages returned.
    pub skipped_line_count: u64,
    pub rows: Vec<ResultRow>,
}

/// A matching line or a context line.
#[derive(Debug)]
pub struct ResultRow {
    pub line_number: u64,
    pub is_match: bool,
    pub text: String,
    pub definition: Option<Box<Definition>>,
}

/// The primary sort key of a file. Files of equal rank are in path order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum FileRank {
    /// The previous page ended inside this file.
    Partial,
    Dirty,
    Clean,
}

impl FileRank {
    const ALL: [FileRank; 3] = [FileRank::Partial, FileRank::Dirty, FileRank::Clean];
}

/// The number of results, and a lower bound on the rendered bytes, for the files of each rank.
#[derive(Default)]
struct PageUsage {
    result_counts: [u64; FileRank::ALL.len()],
    byte_counts: [usize; FileRank::ALL.len()],
}

impl PageUsage {
    /// Returns whether the files of `rank` and of earlier ranks already fill the page.
    fn is_page_full(&self, request: PageRequest, rank: FileRank) -> bool {
        self.result_counts[..=rank as usize].iter().sum::<u64>() >= request.limit as u64
            || self.byte_counts[..=rank as usize].iter().sum::<usize>() > request.max_bytes
    }
}

/// Returns the page of `query` that follows `cursor`.
pub(crate) fn search_page(
    finder: &CandidateFinder,
    query: &GrepQuery,
    request: PageRequest,
    cursor: &CursorState,
    cancellation: &CancellationToken,
) -> Result<PageResult, SearchError> {
    // A common word has tens of thousands of candidates, and the first few fill a page.
    let may_stop_early = !request.exact_total && cursor.is_first_page();
    let mut max_clean_files = may_stop_early.then(|| request.limit.saturating_mul(4).max(200));
    loop {
        let candidates = finder.find_candidates(query, request.rank_by_git_status, max_clean_files, cancellation)?;
        let mut result = search_candidates(&candidates, query, request, cursor, cancellation)?;
        let needs_more_candidates = result.is_total_exact && candidates.is_partial;
        if !needs_more_candidates {
            result.omitted_files.add_guessed_path(finder.find_guessed_path(query, &candidates, cancellation)?);
            return Ok(result);
        }
        max_clean_files = max_clean_files.map(|file_count| file_count.saturating_mul(16));
    }
}

fn search_candidates(
    candidates: &CandidateFiles<'_>,
    query: &GrepQuery,
    request: PageRequest,
    cursor: &CursorState,
    cancellation: &CancellationToken,
) -> Result<PageResult, SearchError> {
    let returned_paths: HashSet<&BString> = cursor.returned_paths.paths().collect();
    let mut files = candidates.to_vec();
    if !returned_paths.is_empty() {
        files.retain(|file| !returned_paths.contains(&get_display_path(file)));
    }
    let page_searcher = PageSearcher::new(request, cursor);
    let get_sort_key = |file: &CandidateFile<'_>| page_searcher.get_known_rank(file).unwrap_or(FileRank::Clean);
    if !files.is_sorted_by_key(get_sort_key) {
        files.sort_by_cached_key(get_sort_key);
    }

    let initial_result = PageResult {
        files: Vec::new(),
        total_lines: cursor.returned_line_count,
        total_files: returned_paths.len() as u64,
        is_total_exact: true,
        dirty_paths: cursor.dirty_paths.clone().unwrap_or_default(),
        omitted_files: OmittedFiles::new(candidates.skipped_paths.clone()),
        source: candidates.source,
    };
    let mut accumulator = PageAccumulator::new(&page_searcher, &files, initial_result);
    search_parallel_ordered(
        query,
        &files,
        cancellation,
        |searcher, batch| page_searcher.search_batch(searcher, batch),
        |batch| batch.into_iter().try_for_each(|file_result| accumulator.add_file(file_result)),
    )?;
    Ok(accumulator.into_result())
}

fn get_display_path(file: &CandidateFile<'_>) -> BString {
    file.get_display_path_parts().concat().into()
}
