//! The data of a workspace that its lock protects: the tree, the segments and the git statuses.

use std::fs::Metadata;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use quiver_content_index::MAX_FILE_BYTES;
use quiver_git::Repositories;
use quiver_index_store::DocumentId;
use quiver_os::{FileFingerprint, FileStat};
use quiver_protocol::GitStatus;
use quiver_tree::{EntryId, EntryMetadata, WatchedTree};
use rayon::prelude::*;

use crate::file_list_cache::FileListCache;
use crate::store::SegmentStore;

/// A write to a mapped page that is already dirty changes no timestamp, and pages stay dirty for 30 seconds. A file
/// that was younger than this when it was read is therefore read once more.
pub(crate) const PROVISIONAL_AGE: Duration = Duration::from_secs(60);

pub(crate) struct WorkspaceState {
    /// The tag of each file in this tree is its [`DocumentId`].
    pub watched_tree: WatchedTree<FileState>,
    pub store: SegmentStore,
    /// Whether a document has been added or a segment released since the manifest was written.
    pub is_manifest_outdated: bool,
    /// The number of times that files came to need indexing without a change to the tree.
    invalidation_count: u64,
    repositories: Repositories,
    git_version: u64,
    /// The version of the tree when every git status was last known.
    pub git_status_version: Option<u64>,
    /// The file list of the last search.
    pub file_list_cache: Option<FileListCache>,
}

/// The data that a workspace keeps about each file. A change to the file resets all of it.
#[derive(Clone, Copy, Default)]
pub(crate) struct FileState {
    pub fingerprint: FileFingerprint,
    pub modified: i64,
    pub size: u32,
    inode: u32,
    /// The time of the last change of any kind, in seconds since 1970.
    changed_seconds: u32,
    pub git_status: GitStatus,
    pub indexing_state: IndexingState,
    /// Whether the file was younger than [`PROVISIONAL_AGE`] when it was read for its document.
    pub is_provisional: bool,
}

/// The files whose current documents are in one segment.
#[derive(Clone, Copy, Default)]
pub(crate) struct SegmentUsage {
    pub file_count: usize,
    pub byte_count: u64,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum IndexingState {
    #[default]
    Idle,
    /// The file is ignored, and a search has had to read it.
    Requested,
    /// A file that is still in this state when its segment is done has not changed since before it was read.
    Reading,
    Unreadable,
}

impl FileState {
    pub fn is_indexable(&self) -> bool {
        self.size <= MAX_FILE_BYTES && self.indexing_state != IndexingState::Unreadable
    }

    /// Returns whether the file's document is provisional, and one that is made at `now` would not be.
    pub fn needs_recheck(&self, now: SystemTime) -> bool {
        self.is_provisional
            && now > UNIX_EPOCH + Duration::from_secs(u64::from(self.changed_seconds) + 1) + PROVISIONAL_AGE
    }

    pub fn needs_git_status(&self) -> bool {
        self.git_status == GitStatus::Unknown && self.indexing_state != IndexingState::Unreadable
    }

    /// Returns whether the git status may be computed under the workspace's lock, which can mean hashing the file.
    pub fn is_quick_to_hash(&self) -> bool {
        const MAX_HASHED_FILE_BYTES: u32 = 4 << 20;
        self.size <= MAX_HASHED_FILE_BYTES
    }
}

impl EntryMetadata for FileState {
    fn new(metadata: &Metadata) -> Self {
        let stat = FileStat::from_metadata(metadata);
        // Reading a cloud placeholder would download it.
        let is_placeholder = quiver_os::is_cloud_placeholder(metadata);
        FileState {
            fingerprint: stat.compute_fingerprint(),
            modified: stat.modified,
            size: stat.size.try_into().unwrap_or(u32::MAX),
            inode: stat.inode as u32,
            changed_seconds: (stat.changed / 1_000_000_000) as u32,
            git_status: GitStatus::Unknown,
            is_provisional: false,
            indexing_state: if is_placeholder { IndexingState::Unreadable } else { IndexingState::Idle },
        }
    }

    fn is_same_version(&self, other: &Self) -> bool {
        self.fingerprint == other.fingerprint
    }

    fn inode(&self) -> u32 {
        self.inode
    }
}

impl WorkspaceState {
    /// Creates a state in which no file is indexed.
    pub fn new(watched_tree: WatchedTree<FileState>) -> WorkspaceState {
        WorkspaceState {
            watched_tree,
            store: SegmentStore::default(),
            // Writing the manifest also records that the index is in use, which retention reads.
            is_manifest_outdated: true,
            invalidation_count: 0,
            repositories: Repositories::default(),
            git_version: u64::MAX,
            git_status_version: None,
            file_list_cache: None,
        }
    }

    /// Calls `read` until no segment file was modified during the call, and returns its last result.
    ///
    /// A write changes a file's fingerprint before its bytes, so only a check afterwards validates what was read.
    pub fn read_verified_segments<T>(&mut self, mut read: impl FnMut(&mut WorkspaceState) -> T) -> T {
        loop {
            let result = read(self);
            if !self.drop_corrupt_segments() {
                return result;
            }
        }
    }

    /// Releases the segments whose files were modified, and returns whether there were any.
    ///
    /// Call it before reading any segment, because reading a truncated mapping raises SIGBUS.
    pub fn drop_corrupt_segments(&mut self) -> bool {
        let corrupt_slots: Vec<usize> =
            self.store.iter().filter(|(_, file)| !file.is_unmodified()).map(|(slot, _)| slot).collect();
        if corrupt_slots.is_empty() {
            return false;
        }
        let tree = self.watched_tree.tree_mut();
        tracing::warn!(root = ?tree.root(), count = corrupt_slots.len(), "dropped modified or deleted segments");
        let is_orphaned = |&id: &EntryId| {
            DocumentId::from_tag(tree.get_entry(id).tag()).is_some_and(|id| corrupt_slots.contains(&id.slot))
        };
        for id in tree.iter_files().filter(is_orphaned).collect::<Vec<_>>() {
            tree.set_tag(id, 0);
        }
        for slot in corrupt_slots {
            self.store.slots[slot] = None;
        }
        self.is_manifest_outdated = true;
        self.invalidation_count += 1;
        true
    }

    /// Returns a counter that increases whenever a file may have come to need indexing.
    pub fn get_indexing_version(&mut self) -> u64 {
        self.watched_tree.tree_mut().version() + self.invalidation_count
    }

    /// Requests documents for those of `files`, which a search is about to read, that are ignored and not indexed.
    pub fn request_ignored_files(&mut self, files: &[EntryId]) {
        let tree = self.watched_tree.tree_mut();
        for &id in files {
            if tree.get_entry(id).tag() == 0 && tree.is_ignored(id) && tree.get_metadata(id).is_indexable() {
                let state = &mut tree.get_metadata_mut(id).indexing_state;
                if *state == IndexingState::Idle {
                    *state = IndexingState::Requested;
                    self.invalidation_count += 1;
                }
            }
        }
    }

    /// Returns the usage of each slot of the store.
    pub fn compute_segment_usage(&mut self) -> Vec<SegmentUsage> {
        let tree = self.watched_tree.tree_mut();
        let mut usage = vec![SegmentUsage::default(); self.store.slots.len()];
        for id in tree.iter_files() {
            if let Some(DocumentId { slot, .. }) = DocumentId::from_tag(tree.get_entry(id).tag()) {
                usage[slot].file_count += 1;
                usage[slot].byte_count += u64::from(tree.get_metadata(id).size);
            }
        }
        usage
    }

    /// Empties the slots that no tag names, and returns the usage of each slot.
    pub fn release_unused_segments(&mut self) -> Vec<SegmentUsage> {
        let usage = self.compute_segment_usage();
        for (file, usage) in self.store.slots.iter_mut().zip(&usage) {
            self.is_manifest_outdated |= usage.file_count == 0 && file.take().is_some();
        }
        usage
    }

    /// Resets every git status if git's index, HEAD or rules have changed. A change to a file resets its own status.
    pub fn invalidate_stale_git_statuses(&mut self) {
        let tree = self.watched_tree.tree_mut();
        if std::mem::replace(&mut self.git_version, tree.git_version()) != tree.git_version() {
            self.repositories = Repositories::default();
        } else if !self.repositories.refresh() {
            return;
        }
        self.repositories.preload(tree.root());
        self.git_status_version = None;
        for id in tree.iter_files().collect::<Vec<_>>() {
            tree.get_metadata_mut(id).git_status = GitStatus::Unknown;
        }
    }

    /// Computes the unknown git statuses of `files`. Those that are not reached by `deadline` stay unknown.
    pub fn compute_git_statuses(&mut self, files: &[EntryId], deadline: Instant) {
        const FILES_PER_THREAD: usize = 256;
        let thread_pool = self.watched_tree.thread_pool().clone();
        let tree = self.watched_tree.tree_mut();
        let repositories = &self.repositories;
        let is_computed =
            |&id: &EntryId| tree.get_metadata(id).needs_git_status() && tree.get_metadata(id).is_quick_to_hash();
        let unknown_files: Vec<EntryId> = files.iter().copied().filter(is_computed).collect();
        let compute_status = |&id: &EntryId| {
            if Instant::now() >= deadline {
                return GitStatus::Unknown;
            }
            repositories.get_status(&tree.get_absolute_path(id)).into()
        };
        let statuses: Vec<GitStatus> = if unknown_files.len() < 2 * FILES_PER_THREAD {
            unknown_files.iter().map(compute_status).collect()
        } else {
            thread_pool
                .install(|| unknown_files.par_iter().with_min_len(FILES_PER_THREAD).map(compute_status).collect())
        };
        for (id, status) in unknown_files.into_iter().zip(statuses) {
            tree.get_metadata_mut(id).git_status = status;
        }
    }
}

#[cfg(all(test, unix))]
mod tests {
    use std::fs;

    use quiver_content_index::{FileContent, SegmentBuilder};
    use quiver_tree::{WatchQuota, Watcher};

    use super::*;
    use crate::segment_file::SegmentFile;

    #[test]
    fn git_status_of_a_large_file_is_not_computed_under_the_lock() {
        let root = tempfile::tempdir().unwrap();
        fs::File::create(root.path().join("large")).unwrap().set_len(5 << 20).unwrap();
        fs::write(root.path().join("small"), "").unwrap();
        let watcher = <dyn Watcher>::new_native(root.path(), &WatchQuota::from_system_limit());
        let watched_tree = WatchedTree::new(root.path(), watcher, &|_| false).unwrap();
        let mut state = WorkspaceState::new(watched_tree);
        let files: Vec<EntryId> = state.watched_tree.tree_mut().iter_files().collect();
        state.compute_git_statuses(&files, Instant::now() + std::time::Duration::from_secs(60));
        let tree = state.watched_tree.tree_mut();
        let is_unknown = |&id: &EntryId| tree.get_metadata(id).git_status == GitStatus::Unknown;
        assert_eq!(Vec::from_iter(files.iter().map(is_unknown)), [true, false]);
    }

    #[test]
    fn read_is_repeated_if_a_segment_is_overwritten_during_it() {
        let root = tempfile::tempdir().unwrap();
        let index_directory = tempfile::tempdir().unwrap();
        let mut builder = SegmentBuilder::default();
        builder.add_file(&FileContent::read(&mut &b"needle\n"[..], 7, &mut Vec::new()).unwrap()).unwrap();
        let mut store = SegmentStore::default();
        store.insert(&SegmentFile::write(&mut builder, index_directory.path()).unwrap().into());
        let segment_path = index_directory.path().read_dir().unwrap().next().unwrap().unwrap().path();
        let watcher = <dyn Watcher>::new_native(root.path(), &WatchQuota::from_system_limit());
        let mut state = WorkspaceState::new(WatchedTree::new(root.path(), watcher, &|_| false).unwrap());
        state.store = store;

        let mut segment_counts = Vec::new();
        let result = state.read_verified_segments(|state| {
            if segment_counts.is_empty() {
                fs::write(&segment_path, vec![0; segment_path.metadata().unwrap().len() as usize]).unwrap();
            }
            segment_counts.push(state.store.iter().count());
            state.store.iter().count()
        });
        assert_eq!(segment_counts, [1, 0]);
        assert_eq!(result, 0);
    }
}
