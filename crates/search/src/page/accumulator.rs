//! Merges the per-file results of a page search, in candidate order.

use std::collections::HashSet;
use std::ops::ControlFlow;
use std::sync::Arc;

use bstr::BString;

use super::searcher::{FileSearchResult, PageSearcher};
use super::{FileMatches, FileRank, LimitUnit, PageResult, PageUsage, get_display_path};
use crate::{CandidateFile, SearchOutcome};

pub(super) struct PageAccumulator<'a> {
    searcher: &'a PageSearcher<'a>,
    result: PageResult,
    ranked_files: Vec<(FileRank, FileMatches)>,
    usage: PageUsage,
    /// The files that are dirty in git. They are collected only for the first page, whose ranking later pages reuse.
    dirty_paths: Option<HashSet<BString>>,
    remaining_file_count: usize,
    may_stop_early: bool,
}

impl<'a> PageAccumulator<'a> {
    /// Creates an accumulator that adds the results of `files`, which are in rank order, to `result`.
    pub fn new(searcher: &'a PageSearcher<'a>, files: &[CandidateFile<'_>], result: PageResult) -> Self {
        let is_dirty = |file: &&CandidateFile<'_>| searcher.get_known_rank(file) == Some(FileRank::Dirty);
        let dirty_paths =
            searcher.cursor.is_first_page().then(|| files.iter().take_while(is_dirty).map(get_display_path).collect());
        // A file of unknown git status may rank before any other, so the search must reach it.
        let may_stop_early =
            !searcher.request.exact_total && files.iter().all(|file| searcher.get_known_rank(file).is_some());
        PageAccumulator {
            searcher,
            result,
            ranked_files: Vec::new(),
            usage: PageUsage::default(),
            dirty_paths,
            remaining_file_count: files.len(),
            may_stop_early,
        }
    }

    /// Adds the result of the next file, and breaks if the remaining files need not be searched.
    pub fn add_file(&mut self, file_result: FileSearchResult<'_>) -> ControlFlow<()> {
        let FileSearchResult { file, outcome, rank, status_code, collector } = file_result;
        let request = self.searcher.request;
        self.remaining_file_count -= 1;
        self.result.omitted_files.record_outcome(&outcome, file.get_display_path_parts());
        let SearchOutcome::Text(match_count @ 1.., fingerprint, _) = outcome else { return ControlFlow::Continue(()) };

        self.result.total_lines += match_count;
        self.result.total_files += 1;
        if rank == FileRank::Dirty
            && let Some(dirty_paths) = &mut self.dirty_paths
        {
            dirty_paths.insert(get_display_path(&file));
        }
        if !self.usage.is_page_full(request, rank) {
            let matches = FileMatches {
                path: get_display_path(&file),
                absolute_path: file.get_absolute_path(),
                status_code,
                fingerprint,
                is_encoding_guessed: outcome.is_encoding_guessed(),
                match_count,
                skipped_line_count: collector.skip_count,
                rows: collector.rows,
            };
            self.ranked_files.push((rank, matches));
        }
        self.usage.result_counts[rank as usize] += match request.unit {
            LimitUnit::Lines => match_count.saturating_sub(collector.skip_count),
            LimitUnit::Files => 1,
        };
        self.usage.byte_counts[rank as usize] += collector.byte_count;
        self.searcher.update_full_ranks(&self.usage);

        let has_next_page = self.usage.result_counts.iter().sum::<u64>() > request.limit as u64;
        if self.may_stop_early && has_next_page && self.remaining_file_count > 0 {
            self.result.is_total_exact = false;
            return ControlFlow::Break(());
        }
        ControlFlow::Continue(())
    }

    pub fn into_result(mut self) -> PageResult {
        self.ranked_files.sort_by_key(|&(rank, _)| rank);
        self.result.files = self.ranked_files.into_iter().map(|(_, file)| file).collect();
        if let Some(dirty_paths) = self.dirty_paths {
            self.result.dirty_paths = Arc::new(dirty_paths);
        }
        self.result
    }
}
