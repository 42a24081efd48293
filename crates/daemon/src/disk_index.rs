//! The name index of the whole disk: its roots, and the updates that keep them current.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};
use std::thread;
use std::time::{Duration, Instant, SystemTime};

use parking_lot::{Mutex, RwLock};
use quiver_name_index::CompactMetadata;
use quiver_os::{Retention, get_file_name, prune_directory};
use quiver_protocol::{DeclineReason, DiskStatus, IndexPhase, is_index_entry, is_name_index_name};
use quiver_tree::{Coverage, CrawlThreadPool, DirectoryId, DiskIndexConfig, Mount, UpdateBatch, Volume};

use crate::context::ServiceContext;
use crate::error::IndexError;
use crate::registry::WorkspaceRegistry;
use crate::root_index::{RootIndex, SaveState};
use crate::workspace::Workspace;

/// A query waits this long for updates, and then answers from the index as it is.
const UPDATE_TIMEOUT: Duration = Duration::from_secs(3);

pub(crate) struct DiskIndex {
    pub config: DiskIndexConfig,
    pub context: Arc<ServiceContext>,
    workspaces: Arc<WorkspaceRegistry>,
    layout: RwLock<MountLayout>,
    /// The position up to which the edits of each workspace root have been applied. The lock is held while events are
    /// applied, so that a query waits for those that another thread has dequeued.
    edit_cursors: Mutex<HashMap<PathBuf, EditCursor>>,
    /// These threads run the updates that a query waits for.
    crawl_pool: CrawlThreadPool,
    /// A token for each update that exceeded `UPDATE_TIMEOUT`. It is alive while the update runs.
    overdue_updates: Mutex<Vec<Weak<()>>>,
    closed: AtomicBool,
}

struct MountLayout {
    mounts: Option<Vec<Mount>>,
    coverage: Arc<Coverage>,
    root_indexes: Vec<Arc<RootIndex>>,
}

struct EditCursor {
    /// This distinguishes a reopened workspace, whose edit count restarts.
    workspace_address: usize,
    edit_count: u64,
}

impl DiskIndex {
    pub fn open(
        config: DiskIndexConfig,
        context: Arc<ServiceContext>,
        workspaces: Arc<WorkspaceRegistry>,
    ) -> Result<DiskIndex, IndexError> {
        let coverage = Coverage::new(&config, &[]).map_err(|error| IndexError::InvalidExclusion(error.into()))?;
        let index = DiskIndex {
            config,
            context,
            workspaces,
            layout: RwLock::new(MountLayout { mounts: None, coverage: Arc::new(coverage), root_indexes: Vec::new() }),
            edit_cursors: Mutex::default(),
            crawl_pool: CrawlThreadPool::new(|| ()),
            overdue_updates: Mutex::default(),
            closed: AtomicBool::new(false),
        };
        index.sync_mounts();
        index.delete_obsolete_indexes();
        Ok(index)
    }

    pub fn close(&self) {
        self.closed.store(true, Ordering::Relaxed);
        for root_index in self.get_root_indexes(None) {
            root_index.index.volume.release_watches();
        }
    }

    pub fn is_closed(&self) -> bool {
        self.closed.load(Ordering::Relaxed)
    }

    pub fn covers_path(&self, path: &Path) -> bool {
        self.layout.read().coverage.contains_path(path)
    }

    /// Blocks until every root has been scanned once since the index was opened, and an attempt to store it has ended.
    pub fn wait_until_ready(&self) -> Result<(), DeclineReason> {
        let is_ready = || {
            self.get_status().state == IndexPhase::Ready
                && self.get_root_indexes(None).iter().all(|root| *root.save_state.lock() != SaveState::NotAttempted)
        };
        while !self.is_closed() && !is_ready() {
            thread::sleep(Duration::from_millis(5));
        }
        if self.is_closed() { Err(DeclineReason::Closed) } else { Ok(()) }
    }

    pub fn get_status(&self) -> DiskStatus {
        let roots = self.get_root_indexes(None);
        let volumes = || roots.iter().map(|root| &root.index.volume);
        let scan_times: Option<Vec<SystemTime>> =
            roots.iter().map(|root| Some(root.get_scan_times()?.metadata_read_at)).collect();
        DiskStatus {
            roots: volumes().map(|volume| volume.root().to_string_lossy().into_owned()).collect(),
            state: match scan_times {
                None => IndexPhase::Crawling,
                Some(_) if volumes().all(|volume| volume.is_watcher_synced()) => IndexPhase::Ready,
                Some(_) => IndexPhase::Indexing,
            },
            entries: volumes().map(|volume| volume.read_tree().entry_count() as u64).sum(),
            bytes: volumes().map(|volume| volume.read_tree().get_memory_usage() as u64).sum(),
            watches: volumes().map(|volume| volume.get_watch_count() as u64).sum(),
            age_seconds: scan_times.and_then(|times| Some(times.into_iter().min()?.elapsed().ok()?.as_secs())),
        }
    }

    /// Returns the indexes of the roots that overlap `scope`, or of all roots if it is `None`.
    pub fn get_root_indexes(&self, scope: Option<&Path>) -> Vec<Arc<RootIndex>> {
        self.layout.read().root_indexes.iter().filter(|index| overlaps_scope(index.root(), scope)).cloned().collect()
    }

    /// Applies the batch that `create_batch` returns for each of `roots`. Returns whether these updates and all earlier
    /// ones are done.
    pub fn apply_updates(
        &self,
        roots: &[Arc<RootIndex>],
        create_batch: impl Fn(&Volume<CompactMetadata>) -> UpdateBatch,
    ) -> bool {
        let deadline = Some(Instant::now() + UPDATE_TIMEOUT);
        for RootIndex { index, .. } in roots.iter().map(Arc::as_ref) {
            let token = Arc::new(());
            let weak_token = Arc::downgrade(&token);
            // The update owns this closure, and so keeps the token alive until it ends.
            let is_cancelled = move || {
                let _token = &token;
                false
            };
            if !index.volume.apply_updates(&self.crawl_pool, create_batch(&index.volume), is_cancelled, deadline) {
                self.overdue_updates.lock().push(weak_token);
            }
        }
        let mut overdue_updates = self.overdue_updates.lock();
        overdue_updates.retain(|token| token.strong_count() > 0);
        overdue_updates.is_empty()
    }

    /// Applies the queued watcher events of `roots`.
    pub fn apply_pending_events(&self, roots: &[Arc<RootIndex>]) {
        let _cursors = self.edit_cursors.lock();
        self.apply_updates(roots, Volume::drain_events);
    }

    /// Applies the queued watcher events of `roots`, and the edits that the workspaces in `scope` have seen, since
    /// their trees are exact. Returns whether all updates are done.
    pub fn sync_scope(&self, roots: &[Arc<RootIndex>], scope: Option<&Path>) -> bool {
        let mut cursors = self.edit_cursors.lock();
        let mut is_current = self.apply_updates(roots, Volume::drain_events);
        let is_fully_watched = |root: &Arc<RootIndex>| {
            cfg!(target_os = "linux") && root.index.volume.get_coverage_warnings(scope).unwatched_count == 0
        };
        if roots.iter().all(is_fully_watched) {
            return is_current;
        }
        let workspaces = self.workspaces.list_workspaces();
        cursors.retain(|root, _| workspaces.iter().any(|workspace| workspace.root == *root));
        for workspace in workspaces.iter().filter(|workspace| overlaps_scope(&workspace.root, scope)) {
            let contains_root = roots.iter().any(|root| root.root().starts_with(&workspace.root));
            if !contains_root && !self.covers_path(&workspace.root) {
                continue;
            }
            let Some(directories) = list_changed_directories(workspace, &mut cursors) else {
                is_current = false;
                continue;
            };
            if !directories.is_empty() {
                let roots = self.get_root_indexes(Some(&workspace.root));
                is_current &= self.apply_updates(&roots, |volume| volume.invalidate_listings(&directories));
            }
        }
        is_current
    }

    /// Adds and removes roots to match the mount table, and rescans each mount point that has changed.
    pub fn sync_mounts(&self) {
        let mounts = quiver_tree::list_mounts();
        if self.layout.read().mounts.as_ref() == Some(&mounts) {
            return;
        }
        let Ok(coverage) = Coverage::new(&self.config, &mounts).map(Arc::new) else { return };
        let mut layout = self.layout.write();
        let old_mounts = layout.mounts.as_deref().unwrap_or_default();
        let added = mounts.iter().filter(|mount| !old_mounts.contains(mount));
        let removed = old_mounts.iter().filter(|mount| !mounts.contains(mount));
        let changed_points: Vec<PathBuf> = added.chain(removed).map(|mount| mount.point.clone()).collect();
        let mut retained_indexes = Vec::new();
        let mut root_indexes = Vec::new();
        for root in &coverage.roots {
            if let Some(root_index) = layout.root_indexes.iter().find(|index| index.root() == root) {
                root_index.index.volume.set_coverage(coverage.clone());
                retained_indexes.push(root_index.clone());
                root_indexes.push(root_index.clone());
            } else {
                root_indexes.push(Arc::new(RootIndex::load(root, &self.config, coverage.clone(), &self.context)));
            }
        }
        *layout = MountLayout { mounts: Some(mounts), coverage, root_indexes };
        drop(layout);
        self.apply_updates(&retained_indexes, |volume| volume.invalidate_paths(&changed_points, true));
    }

    /// Deletes the stored trees of roots and exclusions that are no longer configured.
    fn delete_obsolete_indexes(&self) {
        let Ok(index_root) = self.context.endpoint.ensure_index_root() else { return };
        let roots = self.get_root_indexes(None);
        let is_protected = |directory: &Path| {
            !is_name_index_name(get_file_name(directory))
                || roots.iter().any(|root| root.tree_path.starts_with(directory) && root.tree_path.exists())
        };
        prune_directory(&index_root, Retention { max_count: 0, ..Retention::UNLIMITED }, is_index_entry, is_protected);
    }
}

fn overlaps_scope(root: &Path, scope: Option<&Path>) -> bool {
    scope.is_none_or(|scope| root.starts_with(scope) || scope.starts_with(root))
}

/// Returns the directories of `workspace` that have changed since its entry in `cursors`, and advances that entry.
/// Returns `None` if `workspace` does not respond within `UPDATE_TIMEOUT`.
fn list_changed_directories(
    workspace: &Arc<Workspace>,
    cursors: &mut HashMap<PathBuf, EditCursor>,
) -> Option<Vec<PathBuf>> {
    let deadline = Instant::now() + UPDATE_TIMEOUT;
    if !workspace.try_sync_until(deadline) {
        return None;
    }
    let mut guard = workspace.state.try_lock_until(deadline)?;
    let Some(state) = guard.as_mut() else { return Some(Vec::new()) };
    let tree = &*state.watched_tree.tree_mut();
    let workspace_address = Arc::as_ptr(workspace) as usize;
    let cursor = EditCursor { workspace_address, edit_count: tree.edit_count() };
    let old_edit_count = match cursors.insert(workspace.root.clone(), cursor) {
        Some(old_cursor) if old_cursor.workspace_address == workspace_address => Some(old_cursor.edit_count),
        _ => None,
    };
    let get_path = |id| quiver_tree::join_tree_path(&workspace.root, &tree.get_directory_path(DirectoryId::ROOT, id));
    Some(tree.iter_changed_directories(old_edit_count).map(get_path).collect())
}
