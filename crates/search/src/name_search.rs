//! Searches the whole disk by name: in the service's index, or else in a scan.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use bstr::ByteSlice;
use quiver_name_index::{CompactMetadata, DuplicateKey, NameIndex, NameQuery, NumericField, QueryNode, SortKey};
use quiver_os::CancellationToken;
use quiver_protocol::{Client, NameSearchRequest, NameSearchResponse, ScanReason};
use quiver_tree::{Coverage, CoverageWarnings, CrawlThreadPool, DiskIndexConfig, EntryMetadata, Volume};
use rayon::prelude::*;

use crate::candidates::log_scan;
use crate::{CandidateFinder, CandidateSource, SearchError};

pub struct NameSearch<'a> {
    pub query: &'a NameQuery,
    /// The canonical path of the directory to search.
    pub scope: Option<&'a Path>,
    pub config: &'a DiskIndexConfig,
    /// The maximum time to wait for an index or a scan. After it, the answer comes from the part that is done.
    pub timeout: Duration,
}

impl CandidateFinder {
    /// Runs `search` in the index or in a scan. Each returned hit exists, and its metadata has just been read.
    pub fn search_names(
        &self,
        search: &NameSearch<'_>,
        cancellation: &CancellationToken,
    ) -> Result<(NameSearchResponse, CandidateSource), SearchError> {
        /// Without a limit, files that change continuously would keep a page stale forever.
        const MAX_ATTEMPTS: usize = 4;
        let mut stale_paths = Vec::new();
        let mut attempt_count = 0;
        let reason = loop {
            let mut response = match self.query_name_index(search, &stale_paths) {
                Ok(response) => response,
                Err(reason) => break reason,
            };
            attempt_count += 1;
            stale_paths = revalidate_hits(&mut response);
            cancellation.check()?;
            if stale_paths.is_empty() || attempt_count == MAX_ATTEMPTS || response.partial_entry_count.is_some() {
                tracing::debug!(attempt_count, "using the index");
                return Ok((response, CandidateSource::Index));
            }
        };
        log_scan(search.scope, reason);
        self.record_scan(search.scope, reason);
        let _scan_lock = self.client.as_ref().and_then(Client::acquire_scan_lock);
        let mut response = scan_names(search, cancellation)?;
        revalidate_hits(&mut response);
        Ok((response, CandidateSource::Scan))
    }

    fn query_name_index(
        &self,
        search: &NameSearch<'_>,
        stale_paths: &[PathBuf],
    ) -> Result<NameSearchResponse, ScanReason> {
        let client = self.client.as_ref().ok_or(ScanReason::Disabled)?;
        let request = NameSearchRequest::new(search.query, search.scope, stale_paths, search.timeout)
            .map_err(|error| ScanReason::UnreadablePath(error.kind()))?;
        let response = client.search_names(request)?;
        // The service may run in a stricter sandbox than this process.
        for directory in &response.coverage_warnings.unreadable.examples {
            if directory.to_path_lossy().read_dir().is_ok_and(|mut entries| entries.all(|entry| entry.is_ok())) {
                return Err(ScanReason::UnlistedDirectory);
            }
        }
        Ok(response)
    }
}

fn scan_names(search: &NameSearch<'_>, cancellation: &CancellationToken) -> Result<NameSearchResponse, SearchError> {
    let mounts = quiver_tree::list_mounts();
    let create_coverage =
        |roots| Coverage::new(&DiskIndexConfig { roots, ..search.config.clone() }, &mounts).map(Arc::new);
    // `dupe:` compares the entries in scope with those under every root.
    let has_dupe = search.query.query.root_node.contains_node(&|node| matches!(node, QueryNode::Duplicate(_)));
    let mut coverages = Vec::new();
    if search.scope.is_none() || has_dupe {
        coverages.push(create_coverage(search.config.roots.clone())?);
    }
    if let Some(scope) = search.scope.filter(|scope| !coverages.iter().any(|coverage| coverage.contains_path(scope))) {
        coverages.insert(0, create_coverage(vec![scope.to_owned()])?);
    }
    let deadline = Instant::now() + search.timeout;
    let scan_cancellation = cancellation.clone();
    let is_cancelled = move || scan_cancellation.check().is_err() || Instant::now() > deadline;
    let pool = CrawlThreadPool::new(|| ());
    let mut coverage_warnings = CoverageWarnings::default();
    let mut is_complete = true;
    let mut indexes: Vec<NameIndex> = Vec::new();
    for (position, coverage) in coverages.iter().enumerate() {
        // A root under the scope has already been scanned.
        let is_new = |root: &&PathBuf| !coverages[..position].iter().any(|earlier| earlier.contains_path(root));
        for root in coverage.roots.iter().filter(is_new) {
            let volume = Volume::new_transient(root, coverage.clone(), needs_metadata(search.query));
            is_complete &= volume.rescan(&pool, is_cancelled.clone());
            coverage_warnings.merge(&volume.get_coverage_warnings(None));
            indexes.push(NameIndex::new(volume));
        }
    }
    let entry_count = indexes.iter().map(|index| index.volume.read_tree().entry_count() as u64).sum();
    let search_cancellation = cancellation.with_timeout(search.timeout.max(Duration::from_secs(1)));
    let scope = if has_dupe { search.scope } else { None };
    let hits = quiver_name_index::search_indexes(&Vec::from_iter(&indexes), scope, search.query, &|| {
        search_cancellation.check().is_err()
    });
    cancellation.check()?;
    Ok(NameSearchResponse {
        hits,
        partial_entry_count: (!is_complete).then_some(entry_count),
        staleness: None,
        coverage_warnings,
    })
}

fn needs_metadata(query: &NameQuery) -> bool {
    let is_stored =
        |field: &NumericField| matches!(field, NumericField::Size | NumericField::Modified | NumericField::Created);
    matches!(query.sort.key, SortKey::Size | SortKey::Modified | SortKey::Created)
        || query.query.root_node.contains_node(&|node| match node {
            QueryNode::Numeric(field, _) | QueryNode::Duplicate(DuplicateKey::Numeric(field)) => is_stored(field),
            node => matches!(node, QueryNode::Attributes(_) | QueryNode::Duplicate(DuplicateKey::Attributes)),
        })
}

/// Rereads the metadata of each hit, removes deleted files, and returns the paths that differed from the index.
fn revalidate_hits(response: &mut NameSearchResponse) -> Vec<PathBuf> {
    const MIN_STATS_PER_THREAD: usize = 32;
    let Ok(hits) = response.hits.as_mut() else { return Vec::new() };
    let stat = |hit: &quiver_name_index::NameHit| {
        hit.path().symlink_metadata().map(|metadata| CompactMetadata::new(&metadata))
    };
    // Even an empty parallel iterator starts the thread pool.
    let stat_results: Vec<_> = if hits.page.len() < 2 * MIN_STATS_PER_THREAD {
        hits.page.iter().map(stat).collect()
    } else {
        hits.page.par_iter().with_min_len(MIN_STATS_PER_THREAD).map(stat).collect()
    };
    let mut stat_results = stat_results.into_iter();
    let mut stale_paths = Vec::new();
    let initial_count = hits.page.len();
    hits.page.retain_mut(|hit| match stat_results.next().expect("each hit has a result") {
        Ok(metadata) if std::mem::replace(&mut hit.metadata, metadata).is_query_equivalent(&metadata) => true,
        // A directory with read but no search permission can be listed, but `stat` fails on its entries.
        Err(error) if error.kind() == std::io::ErrorKind::PermissionDenied => true,
        result => {
            stale_paths.push(hit.path());
            result.is_ok()
        }
    });
    hits.total_count -= (initial_count - hits.page.len()) as u64;
    stale_paths
}
