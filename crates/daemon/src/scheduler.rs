//! Decides which files of a workspace to index, when, and in which order.

use std::cell::LazyCell;
use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use quiver_index_store::DocumentId;
use quiver_os::FileFingerprint;
use quiver_tree::{DirectoryId, EntryId};

use crate::segment_file::SegmentFile;
use crate::workspace_state::{IndexingState, WorkspaceState};

/// The maximum amount of text in one segment. An indexing thread holds the grams of this much in memory.
pub(crate) const SEGMENT_BYTES: u64 = 48 << 20;
/// Segments below both of these limits are merged when there are more than `MAX_SMALL_SEGMENTS` of them.
pub(crate) const SMALL_SEGMENT_BYTES: u64 = SEGMENT_BYTES / 12;
pub(crate) const SMALL_SEGMENT_FILES: usize = DocumentId::MAX_DOCUMENTS_PER_SEGMENT / 12;
const MAX_SMALL_SEGMENTS: usize = 8;
/// The maximum delay before a small batch is indexed. Until then, each query reads its files, which takes microseconds.
const BATCH_DELAY: Duration = Duration::from_secs(20);
const SMALL_BATCH_FILES: usize = 64;
const SMALL_BATCH_BYTES: u64 = 1 << 20;

#[derive(Default)]
pub(crate) struct IndexScheduler {
    /// The [`WorkspaceState::get_indexing_version`] when there was last nothing to index.
    pub indexed_version: Option<u64>,
    waiting_since: Option<Instant>,
    /// The time of the last build, if it failed.
    pub failed_at: Option<Instant>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum IndexMode {
    Immediate,
    /// This skips the files that are being written to, and delays small batches.
    Background,
}

/// A file to be indexed.
pub(crate) struct IndexTask {
    pub path: Vec<u8>,
    pub fingerprint: FileFingerprint,
    pub size: u32,
}

/// The work of one update.
#[derive(Default)]
pub(crate) struct IndexPlan {
    pub project_tasks: Vec<IndexTask>,
    pub ignored_tasks: Vec<IndexTask>,
    /// The segments that are being compacted, all of whose files have tasks.
    pub obsolete_segments: Vec<Arc<SegmentFile>>,
}

impl IndexScheduler {
    pub fn has_failed_recently(&self) -> bool {
        self.failed_at.is_some_and(|time| time.elapsed() < BATCH_DELAY)
    }

    /// Returns the files to index now, if there are any, and sets their state to [`IndexingState::Reading`].
    ///
    /// `read_shared_usage` returns, for each segment name, the bytes that other worktrees use of it.
    pub fn plan_build(
        &mut self,
        state: &mut WorkspaceState,
        mode: IndexMode,
        read_shared_usage: impl FnOnce() -> HashMap<String, u64>,
    ) -> Option<IndexPlan> {
        state.drop_corrupt_segments();
        let version = Some(state.get_indexing_version());
        if mode == IndexMode::Background && self.indexed_version == version {
            return None;
        }

        let needs_compaction = find_segments_to_compact(state, read_shared_usage);
        let files = list_outdated_files(state, mode, &needs_compaction);
        if files.is_empty() {
            self.indexed_version = version;
            self.waiting_since = None;
            return None;
        }
        self.indexed_version = None;
        let tree = state.watched_tree.tree_mut();
        let delay = self.waiting_since.get_or_insert_with(Instant::now).elapsed();
        let is_small_batch = files.len() <= SMALL_BATCH_FILES
            && files.iter().map(|&id| u64::from(tree.get_metadata(id).size)).sum::<u64>() <= SMALL_BATCH_BYTES;
        if mode == IndexMode::Background && is_small_batch && delay < BATCH_DELAY {
            return None;
        }
        self.waiting_since = None;
        let mut plan = IndexPlan::default();
        for id in files {
            let path = tree.get_entry_path(DirectoryId::ROOT, id);
            let tasks = if tree.is_ignored(id) { &mut plan.ignored_tasks } else { &mut plan.project_tasks };
            let file = tree.get_metadata_mut(id);
            file.indexing_state = IndexingState::Reading;
            tasks.push(IndexTask { path, fingerprint: file.fingerprint, size: file.size });
        }
        let obsolete_segments = state.store.iter().filter(|&(slot, _)| needs_compaction[slot]);
        plan.obsolete_segments = obsolete_segments.map(|(_, file)| file.clone()).collect();
        Some(plan)
    }
}

/// Returns for each slot whether its segment is one of too many small ones, or is less than half used by all worktrees.
fn find_segments_to_compact(
    state: &mut WorkspaceState,
    read_shared_usage: impl FnOnce() -> HashMap<String, u64>,
) -> Vec<bool> {
    let usage = state.release_unused_segments();
    let is_small =
        |slot: usize| usage[slot].byte_count < SMALL_SEGMENT_BYTES && usage[slot].file_count < SMALL_SEGMENT_FILES;
    let should_merge = state.store.iter().filter(|&(slot, _)| is_small(slot)).count() > MAX_SMALL_SEGMENTS;
    let shared_usage = LazyCell::new(read_shared_usage);
    let mut needs_compaction = vec![false; usage.len()];
    for (slot, file) in state.store.iter() {
        let is_sparse = |shared_bytes: u64| (usage[slot].byte_count + shared_bytes) * 2 < file.document_bytes;
        needs_compaction[slot] = should_merge && is_small(slot)
            || is_sparse(0) && is_sparse(shared_usage.get(file.get_name()).copied().unwrap_or(0));
    }
    needs_compaction
}

/// Returns the files that are not indexed, whose segment `needs_compaction`, or whose provisional document is due. An
/// ignored file is indexed only after a search has included it.
fn list_outdated_files(state: &mut WorkspaceState, mode: IndexMode, needs_compaction: &[bool]) -> Vec<EntryId> {
    let tree = state.watched_tree.tree_mut();
    let now = SystemTime::now();
    let is_outdated = |&id: &EntryId| {
        let file = tree.get_metadata(id);
        match DocumentId::from_tag(tree.get_entry(id).tag()) {
            Some(document_id) => {
                needs_compaction[document_id.slot] || mode == IndexMode::Background && file.needs_recheck(now)
            }
            // No build is running, so a file is in `Reading` only if its build failed.
            None if tree.is_ignored(id) => {
                matches!(file.indexing_state, IndexingState::Requested | IndexingState::Reading)
            }
            // The `.git` file differs in every worktree, and would cost each a segment of its own.
            None => file.is_indexable() && tree.get_name(tree.get_entry(id)) != b".git",
        }
    };
    tree.iter_files().filter(is_outdated).collect()
}

pub(crate) fn sum_task_bytes(tasks: &[IndexTask]) -> u64 {
    tasks.iter().map(|task| u64::from(task.size)).sum()
}
