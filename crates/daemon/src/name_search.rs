//! Answers a name query from the disk index, and reports how stale the answer may be.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant, SystemTime};

use quiver_name_index::{NameHits, NameIndex, NameSearchError};
use quiver_protocol::messages::WirePath;
use quiver_protocol::{DeclineReason, IndexStaleness, NameSearchRequest, NameSearchResponse};
use quiver_tree::CoverageWarnings;

use crate::disk_index::DiskIndex;
use crate::root_index::{RootIndex, ScanTimes};

const POLL_INTERVAL: Duration = Duration::from_millis(2);
/// The maximum number of passes over the directories that concurrent crawls have yet to list.
const MAX_PENDING_PASSES: usize = 4;
const MIN_SEARCH_TIMEOUT: Duration = Duration::from_secs(1);

/// Updates the part of `index` that overlaps `scope`, and runs `request` on it.
pub(crate) fn search_names(
    index: &DiskIndex,
    request: &NameSearchRequest,
    scope: Option<&Path>,
) -> Result<NameSearchResponse, DeclineReason> {
    index.sync_mounts();
    ScopedSearch { index, request, scope, roots: index.get_root_indexes(scope) }.run()
}

struct ScopedSearch<'a> {
    index: &'a DiskIndex,
    request: &'a NameSearchRequest,
    scope: Option<&'a Path>,
    /// The indexes that overlap `scope`.
    roots: Vec<Arc<RootIndex>>,
}

impl ScopedSearch<'_> {
    fn run(&self) -> Result<NameSearchResponse, DeclineReason> {
        let is_complete = self.wait_for_first_scan()?;
        let stale_paths: Vec<PathBuf> = self.request.stale_paths.iter().map(WirePath::to_path_buf).collect();
        let mut is_current = self.index.sync_scope(&self.roots, self.scope);
        if !stale_paths.is_empty() {
            is_current &= self.index.apply_updates(&self.roots, |volume| volume.invalidate_paths(&stale_paths, false));
        }
        // A scan that ends during the search makes the index look current, so its state is read beforehand.
        let initial_warnings = self.collect_coverage_warnings();
        let metadata_age = self.get_max_age(|times| times.metadata_read_at);
        let name_age = self.get_max_age(|times| times.names_read_at);
        // A file is seldom deleted alone, so later pages may hold deleted files too.
        let has_deleted_path = stale_paths.iter().any(|path| path.symlink_metadata().is_err());
        let mut is_rechecked = (self.scope.is_some() || has_deleted_path) && self.recheck_unwatched_directories();
        if self.scope.is_some_and(|scope| !self.roots.iter().any(|root| root.index.volume.is_listed(scope))) {
            return Err(DeclineReason::PathNotIndexed);
        }

        let mut hits = self.find_hits();
        let is_empty = hits.as_ref().is_ok_and(|hits| hits.total_count == 0);
        let has_coverage_gaps = initial_warnings.unwatched_count + initial_warnings.unavailable.count > 0;
        if is_empty && is_complete && !is_rechecked && has_coverage_gaps {
            is_rechecked = self.recheck_unwatched_directories();
            hits = self.find_hits();
        }

        let coverage_warnings = self.collect_coverage_warnings();
        let has_unwatched = initial_warnings.unwatched_count + coverage_warnings.unwatched_count > 0;
        let is_stale = is_complete && (has_unwatched || !is_current);
        let name_age = (!is_rechecked || !is_current).then_some(name_age);
        let staleness = is_stale.then_some(IndexStaleness { name_age, metadata_age });
        let partial_entry_count = (!is_complete).then(|| self.index.get_status().entries);
        Ok(NameSearchResponse { hits, partial_entry_count, staleness, coverage_warnings })
    }

    /// Waits up to the request's timeout for every root to be scanned, and returns whether they are. A search with a
    /// scope is declined instead, since the client can scan the scope sooner.
    fn wait_for_first_scan(&self) -> Result<bool, DeclineReason> {
        let is_complete = || self.roots.iter().all(|root| root.get_scan_times().is_some());
        match self.scope {
            Some(scope) if !self.index.covers_path(scope) => return Err(DeclineReason::PathNotIndexed),
            Some(_) if !is_complete() => return Err(DeclineReason::NotReady),
            _ => {}
        }
        let started_at = Instant::now();
        while !is_complete() && started_at.elapsed() < self.request.timeout && !self.index.is_closed() {
            thread::sleep(POLL_INTERVAL);
        }
        Ok(is_complete())
    }

    /// Returns whether the recheck finished in time.
    fn recheck_unwatched_directories(&self) -> bool {
        let mut is_done = self.index.apply_updates(&self.roots, |volume| volume.invalidate_unwatched(self.scope));
        for _ in 0..MAX_PENDING_PASSES {
            if !is_done || self.roots.iter().all(|root| root.index.volume.invalidate_pending(self.scope).is_empty()) {
                return is_done;
            }
            is_done = self.index.apply_updates(&self.roots, |volume| volume.invalidate_pending(self.scope));
        }
        false
    }

    fn find_hits(&self) -> Result<NameHits, NameSearchError> {
        // `dupe:` compares the entries in the scope with those of every root.
        let all_roots = self.index.get_root_indexes(None);
        let indexes: Vec<&NameIndex> = all_roots.iter().map(|root| &root.index).collect();
        let deadline = Instant::now() + self.request.timeout.max(MIN_SEARCH_TIMEOUT);
        quiver_name_index::search_indexes(&indexes, self.scope, &self.request.query, &|| Instant::now() > deadline)
    }

    fn collect_coverage_warnings(&self) -> CoverageWarnings {
        let mut warnings = CoverageWarnings::default();
        for root in &self.roots {
            warnings.merge(&root.index.volume.get_coverage_warnings(self.scope));
        }
        warnings
    }

    /// Returns the age of the oldest time that `get_time` selects from any root.
    fn get_max_age(&self, get_time: impl Fn(ScanTimes) -> SystemTime) -> Duration {
        let oldest_time = self.roots.iter().filter_map(|root| root.get_scan_times()).map(get_time).min();
        oldest_time.and_then(|time| time.elapsed().ok()).unwrap_or_default()
    }
}
