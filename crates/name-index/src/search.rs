//! Runs a query over several trees and merges their results.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use bstr::{BString, ByteSlice};
use parking_lot::{RwLock, RwLockReadGuard, RwLockWriteGuard};
use quiver_tree::{DirectoryId, NodeId, Tree, Volume};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::compile::CompileContext;
use crate::evaluate::{ScratchBuffers, TreeEvaluator, count_useful_threads};
use crate::predicate::Predicate;
use crate::sort::{RankedEntry, TopK};
use crate::summary::TreeSummary;
use crate::{CompactMetadata, Query, RegexError, SortSpec};

/// A volume and the summary that makes it searchable.
pub struct NameIndex {
    pub volume: Arc<Volume<CompactMetadata>>,
    summary: RwLock<TreeSummary>,
}

/// A query with the order and the page of results to return.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct NameQuery {
    pub query: Query,
    pub sort: SortSpec,
    pub offset: usize,
    pub limit: usize,
}

/// One page of results, and the number of matches on all pages.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct NameHits {
    pub page: Vec<NameHit>,
    pub total_count: u64,
}

/// A matching file or directory.
#[derive(Debug, Serialize, Deserialize)]
pub struct NameHit {
    /// The absolute path, with `/` separators.
    path: BString,
    pub metadata: CompactMetadata,
    pub(crate) sort_value: u64,
}

#[derive(Debug, Serialize, Deserialize, thiserror::Error)]
pub enum NameSearchError {
    #[error(transparent)]
    InvalidRegex(#[from] RegexError),
    #[error("the name search was cancelled")]
    Cancelled,
}

impl NameHit {
    /// Returns the absolute path, with the platform's separators.
    pub fn path(&self) -> PathBuf {
        match std::path::MAIN_SEPARATOR_STR {
            "/" => self.path.to_path_lossy().into_owned(),
            separator => self.path.replace("/", separator).to_path_lossy().into_owned(),
        }
    }

    pub(crate) fn split_directory_and_name(&self) -> (&[u8], &[u8]) {
        self.path.rsplit_once_str("/").unwrap_or((b"", &self.path))
    }
}

impl NameIndex {
    pub fn new(volume: Arc<Volume<CompactMetadata>>) -> NameIndex {
        NameIndex { volume, summary: RwLock::default() }
    }

    /// Updates the summary now, so that the next search does not have to.
    pub fn refresh_summary(&self) {
        drop(self.lock_for_search());
    }

    fn lock_for_search(&self) -> (RwLockReadGuard<'_, Tree<CompactMetadata>>, RwLockReadGuard<'_, TreeSummary>) {
        // The tree cannot change while its read lock is held, so neither can the summary once it is current.
        let tree = self.volume.read_tree();
        let summary = self.summary.read();
        if summary.is_current(&tree) {
            return (tree, summary);
        }
        drop(summary);
        let mut summary = self.summary.write();
        summary.refresh(&tree);
        (tree, RwLockWriteGuard::downgrade(summary))
    }
}

/// Runs `request` on the entries of `indexes` that are below `scope`, and polls `should_stop` for cancellation.
pub fn search_indexes(
    indexes: &[&NameIndex],
    scope: Option<&Path>,
    request: &NameQuery,
    should_stop: &(dyn Fn() -> bool + Sync),
) -> Result<NameHits, NameSearchError> {
    let guards: Vec<_> = indexes.iter().map(|index| index.lock_for_search()).collect();
    let evaluators: Vec<_> = guards.iter().map(|(tree, summary)| TreeEvaluator { tree, summary }).collect();
    let context = CompileContext { evaluators: &evaluators, should_stop };
    let max_results = request.query.max_results.map_or(usize::MAX, |count| count.try_into().unwrap_or(usize::MAX));
    let page_end = if request.limit == 0 { 0 } else { request.offset.saturating_add(request.limit).min(max_results) };
    let mut hits = NameHits::default();
    for evaluator in &evaluators {
        let Some(scope_predicate) = compile_scope(evaluator, scope) else { continue };
        let query_predicate = evaluator.compile_node(&request.query.root_node, &context)?;
        let predicate = Predicate::all_of(vec![scope_predicate, query_predicate]);
        let (match_count, top_entries) = scan_blocks(evaluator, &predicate, request.sort, page_end, should_stop);
        hits.total_count += match_count;
        append_hits(evaluator, top_entries, &mut hits.page);
    }
    if should_stop() {
        return Err(NameSearchError::Cancelled);
    }
    if evaluators.len() > 1 {
        hits.page.sort_by(|a, b| request.sort.compare_hits(a, b));
    }
    hits.page.truncate(page_end);
    hits.page.drain(..request.offset.min(hits.page.len()));
    hits.total_count = hits.total_count.min(max_results as u64);
    Ok(hits)
}

/// Returns a predicate for the entries below `scope`, or `None` if the tree has no such directory.
fn compile_scope(evaluator: &TreeEvaluator<'_>, scope: Option<&Path>) -> Option<Predicate> {
    let tree = evaluator.tree;
    let Some(scope) = scope.filter(|scope| !tree.root().starts_with(scope)) else {
        return Some(Predicate::All(Vec::new()));
    };
    let path = quiver_tree::to_tree_path(tree.root(), scope)?;
    let NodeId::Directory(directory) = tree.lookup_path(DirectoryId::ROOT, &path)? else { return None };
    Some(Predicate::EntrySet(evaluator.collect_descendants(directory)))
}

/// Appends `top_entries` to `hits` in sort order, building a directory's path once for consecutive entries.
fn append_hits(evaluator: &TreeEvaluator<'_>, top_entries: TopK<'_>, hits: &mut Vec<NameHit>) {
    let mut directory = None;
    let mut directory_path = Vec::new();
    for RankedEntry { sort_value, id } in top_entries.into_sorted_entries() {
        let entry = evaluator.tree.get_entry(id);
        if directory.replace(entry.parent()) != Some(entry.parent()) {
            directory_path = evaluator.get_directory_path(entry.parent());
        }
        let path = [&directory_path, evaluator.tree.get_name(entry)].concat().into();
        hits.push(NameHit { path, metadata: *evaluator.tree.get_metadata(id), sort_value });
    }
}

/// Returns the number of entries that satisfy `predicate`, and the first `limit` of them in `sort` order.
fn scan_blocks<'p>(
    evaluator: &'p TreeEvaluator<'p>,
    predicate: &Predicate,
    sort: SortSpec,
    limit: usize,
    should_stop: &(dyn Fn() -> bool + Sync),
) -> (u64, TopK<'p>) {
    let candidates = evaluator.find_candidate_blocks(predicate);
    // Each thread has its own `TopK`, and claims the next unprocessed group.
    let next_group = AtomicUsize::new(0);
    let run_thread = |_| {
        let mut match_count = 0;
        let mut top_entries = TopK::new(evaluator, sort, limit);
        let mut scratch = ScratchBuffers::default();
        let claimed = std::iter::repeat_with(|| next_group.fetch_add(1, Ordering::Relaxed));
        for group in claimed.take_while(|&group| group < candidates.len()).filter(|&group| candidates[group] != 0) {
            if should_stop() {
                break;
            }
            evaluator.evaluate_group(predicate, group, candidates[group], &mut scratch, |block, matched| {
                match_count += u64::from(matched.count_ones());
                top_entries.add_block(block, matched);
            });
        }
        (match_count, top_entries)
    };
    let results = (0..count_useful_threads(&candidates)).into_par_iter().map(run_thread);
    results.reduce_with(|a, b| (a.0 + b.0, a.1.merge(b.1))).expect("there is at least one thread")
}
