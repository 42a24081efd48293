//! One indexed tree, and the queries that it answers.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};
use quiver_content_index::DocumentKind;
use quiver_index_store::{DocumentId, IndexLocation};
use quiver_protocol::{
    Candidates, ContentQuery, DeclineReason, GlobPageRequest, IndexPhase, QueryScope, WorkspaceStatus,
};
use quiver_tree::{DirectoryId, EntryKind, FileFilter, NodeId, Ranking, SyncScope, Watcher};

use crate::context::ServiceContext;
use crate::scheduler::IndexScheduler;
use crate::segment_pool::SegmentPool;
use crate::selection::select_candidates;
use crate::throttle::IndexingThrottle;
use crate::workspace_state::WorkspaceState;

/// A tree with this many entries takes about 300 MB. A larger directory is not a project, and is scanned.
pub(crate) const MAX_ENTRIES: usize = 4_000_000;
/// Git statuses that a query has not computed in this time are left to the client, which needs only those of matches.
const GIT_STATUS_TIMEOUT: Duration = Duration::from_millis(100);

type StateGuard<'a> = MappedMutexGuard<'a, WorkspaceState>;

pub(crate) struct Workspace {
    pub root: PathBuf,
    pub context: Arc<ServiceContext>,
    pub index_location: IndexLocation,
    pub segment_pool: Arc<SegmentPool>,
    pub watcher: Arc<dyn Watcher>,
    pub phase: Mutex<IndexPhase>,
    /// This is `None` until the first crawl is done. The lock is never held while files are being indexed.
    pub state: Mutex<Option<WorkspaceState>>,
    /// The thread that is indexing holds this lock.
    pub scheduler: Mutex<IndexScheduler>,
    pub read_bytes: AtomicU64,
    pub pending_bytes: AtomicU64,
    /// The number of content queries so far.
    query_count: Arc<AtomicU64>,
    /// Whether a thread of [`Workspace::try_sync_until`] is running.
    is_syncing: AtomicBool,
    closed: AtomicBool,
}

impl Workspace {
    pub fn new(root: &Path, context: Arc<ServiceContext>) -> Workspace {
        let index_location = IndexLocation::new(&context.endpoint, root);
        Workspace {
            root: root.to_owned(),
            segment_pool: context.get_segment_pool(&index_location.directory),
            index_location,
            watcher: <dyn Watcher>::new_native(root, &context.watch_quota),
            context,
            phase: Mutex::default(),
            state: Mutex::default(),
            scheduler: Mutex::default(),
            read_bytes: AtomicU64::new(0),
            pending_bytes: AtomicU64::new(0),
            query_count: Arc::default(),
            is_syncing: AtomicBool::new(false),
            closed: AtomicBool::new(false),
        }
    }

    pub fn close(&self) {
        if !self.closed.swap(true, Ordering::Relaxed) {
            tracing::info!(root = ?self.root, "workspace closed");
        }
    }

    pub fn is_closed(&self) -> bool {
        self.closed.load(Ordering::Relaxed)
    }

    pub fn create_throttle(&self) -> IndexingThrottle {
        IndexingThrottle::new(&self.context.endpoint, self.query_count.clone())
    }

    /// Locks the state, or returns the reason why there is none.
    pub fn lock_state(&self) -> Result<StateGuard<'_>, DeclineReason> {
        let state = MutexGuard::try_map(self.state.lock(), Option::as_mut).ok();
        state.ok_or_else(|| self.get_unready_reason())
    }

    /// Applies every change that finished before this call, and returns whether that ended by `deadline`.
    ///
    /// The work runs on its own thread, which a hung mount may block. Until it ends, later calls fail immediately.
    pub fn try_sync_until(self: &Arc<Self>, deadline: Instant) -> bool {
        if self.is_syncing.swap(true, Ordering::Relaxed) {
            return false;
        }
        let (sender, receiver) = mpsc::channel();
        let workspace = self.clone();
        let spawn_result = thread::Builder::new().spawn(move || {
            if let Ok(mut state) = workspace.lock_state() {
                state.watched_tree.sync_with_barrier(SyncScope { path: b"", include_ignored: true });
            }
            workspace.is_syncing.store(false, Ordering::Relaxed);
            _ = sender.send(());
        });
        let result = receiver.recv_timeout(deadline.saturating_duration_since(Instant::now()));
        // A sync that panicked may have left the tree inconsistent. The next query reopens the workspace.
        if spawn_result.is_err() || result == Err(mpsc::RecvTimeoutError::Disconnected) {
            self.close();
        }
        result.is_ok()
    }

    pub fn find_candidates(&self, scope: &QueryScope, content: &ContentQuery) -> Result<Candidates, DeclineReason> {
        self.query_count.fetch_add(1, Ordering::Relaxed);
        let phase = *self.phase.lock();
        if phase != IndexPhase::Ready {
            return Err(self.get_unready_reason());
        }
        let (mut state, filter, node) = self.sync_query_scope(scope)?;
        state.drop_corrupt_segments();
        if content.include_git_status {
            state.invalidate_stale_git_statuses();
        }
        let (mut candidates, entry_ids) =
            state.read_verified_segments(|state| select_candidates(state, &filter, node, content));
        if content.plan.is_some() && matches!(node, NodeId::Directory(_)) {
            state.request_ignored_files(&entry_ids);
        }
        if content.include_git_status {
            state.compute_git_statuses(&entry_ids, Instant::now() + GIT_STATUS_TIMEOUT);
            let tree = state.watched_tree.tree_mut();
            for (file, id) in candidates.files.iter_mut().zip(entry_ids) {
                file.git_status = tree.get_metadata(id).git_status;
            }
        }
        Ok(candidates)
    }

    pub fn rank_files(&self, scope: &QueryScope, page: &GlobPageRequest) -> Result<Ranking, DeclineReason> {
        let (mut state, filter, NodeId::Directory(directory)) = self.sync_query_scope(scope)? else {
            return Err(DeclineReason::NotDirectory);
        };
        let tree = &*state.watched_tree.tree_mut();
        let get_modified = |id| (!tree.get_entry(id).is_hard_linked()).then(|| tree.get_metadata(id).modified);
        Ok(quiver_tree::rank_files(
            tree,
            directory,
            &filter,
            page.order,
            page.limit,
            &page.returned_paths,
            get_modified,
        ))
    }

    /// Returns the status. Its file and byte counts are zero if the state is still locked at `deadline`.
    pub fn get_status(&self, deadline: Instant) -> WorkspaceStatus {
        let mut status = WorkspaceStatus {
            root: self.root.to_string_lossy().into_owned(),
            state: *self.phase.lock(),
            watches: self.watcher.get_watch_count() as u64,
            read_bytes: self.read_bytes.load(Ordering::Relaxed),
            pending_bytes: self.pending_bytes.load(Ordering::Relaxed),
            ..WorkspaceStatus::default()
        };
        let Some(mut guard) = self.state.try_lock_until(deadline) else { return status };
        let Some(state) = guard.as_mut() else { return status };
        state.drop_corrupt_segments();
        let tree = state.watched_tree.tree_mut();
        for document_id in tree.iter_files().filter_map(|id| DocumentId::from_tag(tree.get_entry(id).tag())) {
            let document =
                state.store.get_segment_file(document_id).get_documents()[document_id.document_index as usize];
            status.files += 1;
            if document.kind() != DocumentKind::Binary {
                status.text_bytes += u64::from(document.size);
            }
        }
        status.index_bytes = state.store.iter().map(|(_, file)| file.segment.byte_count()).sum();
        status
    }

    fn get_unready_reason(&self) -> DeclineReason {
        match *self.phase.lock() {
            IndexPhase::TooLarge => DeclineReason::TooLarge { max_entry_count: MAX_ENTRIES },
            _ if self.is_closed() => DeclineReason::Closed,
            _ => DeclineReason::NotReady,
        }
    }

    /// Applies every change to `scope` that finished before this call, and returns the state, its filter and its node.
    fn sync_query_scope(&self, scope: &QueryScope) -> Result<(StateGuard<'_>, FileFilter, NodeId), DeclineReason> {
        let filter = FileFilter::new(&scope.selection).map_err(|_| DeclineReason::InvalidSelection)?;
        let path =
            quiver_tree::to_tree_path(&self.root, &scope.path.to_path_buf()).ok_or(DeclineReason::PathNotIndexed)?;
        let mut state = self.lock_state()?;
        state.watched_tree.sync_with_barrier(SyncScope { path: &path, include_ignored: filter.can_enter_ignored() });
        let tree = state.watched_tree.tree_mut();
        let node = tree.lookup_path(DirectoryId::ROOT, &path).ok_or(DeclineReason::PathNotIndexed)?;
        if matches!(node, NodeId::Entry(id) if tree.get_entry(id).kind != EntryKind::File) {
            return Err(DeclineReason::PathNotIndexed);
        }
        Ok((state, filter, node))
    }
}
