//! Searches and ranks the files of a page on the worker threads.

use std::sync::atomic::{AtomicBool, Ordering};

use quiver_git::{Repositories, StatusCode};
use quiver_protocol::GitStatus;
use quiver_tree::FileFilter;

use super::rows::RowCollector;
use super::{FileRank, LimitUnit, PageRequest, PageUsage, get_display_path};
use crate::{CandidateFile, CursorState, LineSink, SearchOutcome, Searcher};

/// Counts the matches of every file, and collects its rows only while the file can still be on the page.
pub(super) struct PageSearcher<'a> {
    pub request: PageRequest,
    pub cursor: &'a CursorState,
    /// Provides the git status of the files for which the daemon gave none.
    repositories: Repositories,
    /// For each rank, whether the accumulated files leave no space for another file of that rank.
    is_rank_full: [AtomicBool; FileRank::ALL.len()],
}

pub(super) struct FileSearchResult<'f> {
    pub file: CandidateFile<'f>,
    pub outcome: SearchOutcome,
    pub rank: FileRank,
    pub status_code: Option<StatusCode>,
    pub collector: RowCollector,
}

impl<'a> PageSearcher<'a> {
    pub fn new(request: PageRequest, cursor: &'a CursorState) -> Self {
        PageSearcher { request, cursor, repositories: Repositories::default(), is_rank_full: Default::default() }
    }

    /// Returns the rank of `file`, or `None` if it depends on a git status that has not been read.
    pub fn get_known_rank(&self, file: &CandidateFile<'_>) -> Option<FileRank> {
        let Some(dirty_paths) = &self.cursor.dirty_paths else {
            return match file.git_status() {
                GitStatus::Unknown if self.request.rank_by_git_status => None,
                GitStatus::Dirty(_) => Some(FileRank::Dirty),
                _ => Some(FileRank::Clean),
            };
        };
        let path = get_display_path(file);
        if self.cursor.partial_file.as_ref().is_some_and(|partial_file| partial_file.path == path) {
            return Some(FileRank::Partial);
        }
        Some(if dirty_paths.contains(&path) { FileRank::Dirty } else { FileRank::Clean })
    }

    /// Tells the worker threads which ranks are full according to `usage`.
    pub fn update_full_ranks(&self, usage: &PageUsage) {
        for (rank, is_full) in FileRank::ALL.into_iter().zip(&self.is_rank_full) {
            if !is_full.load(Ordering::Relaxed) && usage.is_page_full(self.request, rank) {
                is_full.store(true, Ordering::Relaxed);
            }
        }
    }

    pub fn search_batch<'f>(
        &self,
        searcher: &mut Searcher<'_>,
        batch: &[CandidateFile<'f>],
    ) -> Vec<FileSearchResult<'f>> {
        let mut batch_usage = PageUsage::default();
        let mut results = Vec::with_capacity(batch.len());
        for &file in batch {
            let result = self.search_file(searcher, file, &batch_usage);
            if let SearchOutcome::Text(1.., ..) = result.outcome {
                batch_usage.byte_counts[result.rank as usize] += result.collector.byte_count;
            }
            results.push(result);
        }
        results
    }

    /// Searches `file`. `batch_usage` covers the earlier files of its batch, which `is_rank_full` does not include yet.
    fn search_file<'f>(
        &self,
        searcher: &mut Searcher<'_>,
        file: CandidateFile<'f>,
        batch_usage: &PageUsage,
    ) -> FileSearchResult<'f> {
        let has_space = |rank: FileRank| {
            !self.is_rank_full[rank as usize].load(Ordering::Relaxed) && !batch_usage.is_page_full(self.request, rank)
        };
        let known_rank = self.get_known_rank(&file);
        let mut rank = known_rank.unwrap_or(FileRank::Clean);
        let partial_file = if rank == FileRank::Partial { self.cursor.partial_file.as_ref() } else { None };
        let skip_count = partial_file.map_or(0, |partial_file| partial_file.returned_line_count);

        let is_collected = has_space(rank);
        let mut collector = RowCollector::new(self.request, skip_count);
        let mut outcome = if is_collected {
            self.collect_rows(searcher, &file, &mut collector)
        } else {
            searcher.search_file(&file, None)
        };
        let mut status_code = None;
        if let SearchOutcome::Text(1.., fingerprint, _) = outcome {
            let needs_status = self.request.rank_by_git_status && (is_collected || known_rank.is_none());
            status_code = match file.git_status() {
                GitStatus::Unknown if needs_status => self.read_status_code(&file),
                GitStatus::Dirty(status_code) => Some(status_code),
                _ => None,
            };
            if known_rank.is_none() && status_code.is_some() {
                rank = FileRank::Dirty;
            }
            let is_promoted = !is_collected && has_space(rank);
            let is_modified = partial_file.is_some_and(|partial_file| partial_file.fingerprint != fingerprint);
            if is_promoted || is_modified {
                collector = RowCollector::new(self.request, 0);
                outcome = self.collect_rows(searcher, &file, &mut collector);
            }
        }
        FileSearchResult { file, outcome, rank, status_code, collector }
    }

    fn collect_rows(
        &self,
        searcher: &mut Searcher<'_>,
        file: &CandidateFile<'_>,
        collector: &mut RowCollector,
    ) -> SearchOutcome {
        let sink: Option<&mut dyn LineSink> = match self.request.unit {
            LimitUnit::Lines => Some(collector),
            LimitUnit::Files => None,
        };
        searcher.search_file(file, sink)
    }

    fn read_status_code(&self, file: &CandidateFile<'_>) -> Option<StatusCode> {
        let path = file.get_absolute_path();
        if FileFilter::is_too_deep(path.parent()?) {
            return None;
        }
        self.repositories.get_status(&path)
    }
}
