//! Selects the files and spans of a workspace that may match a query.

use quiver_index_store::IndexHits;
use quiver_protocol::{Candidates, ContentQuery, GitStatus};
use quiver_tree::{Entry, EntryId, FileFilter, NodeId, PathSample, Tree};

use crate::file_list_cache::FileListCache;
use crate::store::SegmentStore;
use crate::workspace_state::{FileState, WorkspaceState};

/// Returns the files under `node` that pass `filter` and may match `content`, and the entry id of each.
pub(crate) fn select_candidates(
    state: &mut WorkspaceState,
    filter: &FileFilter,
    node: NodeId,
    content: &ContentQuery,
) -> (Candidates, Vec<EntryId>) {
    let tree = &*state.watched_tree.tree_mut();
    let hits = find_hits(&state.store, content);
    let may_match = |entry: &Entry| hits.may_match(entry.tag());
    let mut collector = CandidateCollector {
        tree,
        hits: &hits,
        is_explicit_file: matches!(node, NodeId::Entry(_)),
        include_git_status: content.include_git_status,
        remaining_clean_files: content.max_clean_files.unwrap_or(usize::MAX),
        candidates: Candidates::default(),
        entry_ids: Vec::new(),
        binary_paths: PathSample::default(),
    };
    let walk_summary = match node {
        NodeId::Entry(id) => {
            if may_match(tree.get_entry(id)) {
                collector.add_file(id, b"");
            }
            Default::default()
        }
        NodeId::Directory(directory) if filter.has_patterns() => {
            filter.walk_tree(tree, directory, b"", may_match, |file| collector.add_file(file.id, file.directory_path))
        }
        NodeId::Directory(directory) => {
            let file_list = FileListCache::reuse_or_build(tree, directory, filter, state.file_list_cache.take());
            for (id, directory_path) in file_list.filter_by_tag(|tag| hits.may_match(tag)) {
                collector.add_file(id, directory_path);
            }
            state.file_list_cache.insert(file_list).walk_summary.clone()
        }
    };
    let mut candidates = collector.candidates;
    candidates.is_partial = collector.remaining_clean_files == 0;
    candidates.walk_summary = walk_summary;
    candidates.walk_summary.skipped_paths.binary = collector.binary_paths;
    (candidates, collector.entry_ids)
}

fn find_hits<'s>(store: &'s SegmentStore, content: &ContentQuery) -> IndexHits<'s> {
    let mut by_slot: Vec<_> = store.slots.iter().map(|_| None).collect();
    if let Some((plan, match_scope)) = &content.plan {
        for (_, file) in store.iter() {
            file.segment.prefetch_rows(plan);
        }
        for (slot, file) in store.iter() {
            by_slot[slot] = file.segment.find_hits(plan, *match_scope).ok();
        }
    }
    IndexHits::new(by_slot)
}

struct CandidateCollector<'a> {
    tree: &'a Tree<FileState>,
    hits: &'a IndexHits<'a>,
    /// This is true if the scope is one file, which then has an empty path and is searched even if it is binary.
    is_explicit_file: bool,
    include_git_status: bool,
    remaining_clean_files: usize,
    candidates: Candidates,
    entry_ids: Vec<EntryId>,
    binary_paths: PathSample,
}

impl CandidateCollector<'_> {
    /// Adds the file `id` in `directory_path`, unless it is binary or exceeds the limit of clean files.
    #[inline]
    fn add_file(&mut self, id: EntryId, directory_path: &[u8]) {
        let metadata = self.tree.get_metadata(id);
        if !self.include_git_status || metadata.git_status == GitStatus::Clean {
            if self.remaining_clean_files == 0 {
                return;
            }
            self.remaining_clean_files -= 1;
        }
        let entry = self.tree.get_entry(id);
        let path_parts = [directory_path, if self.is_explicit_file { b"" } else { self.tree.get_name(entry) }];
        if !self.is_explicit_file && self.hits.is_binary(entry.tag()) {
            return self.binary_paths.add(&path_parts.concat());
        }
        self.entry_ids.push(id);
        let append_spans = |spans: &mut _| self.hits.append_spans(entry.tag(), spans);
        self.candidates.push(path_parts, metadata.fingerprint, GitStatus::Unknown, append_spans);
    }
}
