//! The background thread of a workspace: the first crawl, indexing, git statuses and the periodic sweep.
//!
//! Correct results need none of it. A file that is not indexed is a candidate for every search, so indexing only has to
//! keep such files few.

use std::path::PathBuf;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::MappedMutexGuard;
use quiver_git::Repositories;
use quiver_protocol::{DeclineReason, IndexPhase};
use quiver_tree::{EntryId, SyncScope, WatchedTree};

use crate::context::{Priority, create_thread_pool};
use crate::error::IndexError;
use crate::indexing::update_index;
use crate::persistence;
use crate::scheduler::IndexMode;
use crate::throttle::IndexingThrottle;
use crate::workspace::{MAX_ENTRIES, Workspace};
use crate::workspace_state::WorkspaceState;

/// Events accumulate for this long, so that a burst is applied in few steps without overflowing the queue.
const DEBOUNCE_DELAY: Duration = Duration::from_millis(20);
const TICK_INTERVAL: Duration = Duration::from_secs(1);
/// The interval between sweeps is at least this long, and long enough to keep them under 0.3% of a core.
const MIN_SWEEP_INTERVAL: Duration = Duration::from_secs(60);
const SWEEP_INTERVAL_TO_WORK_RATIO: u32 = 400;

/// Indexes everything that was written to `workspace` before this call.
pub(crate) fn index_immediately(workspace: &Workspace) -> Result<(), IndexError> {
    let requested_at = Instant::now();
    let mut scheduler = workspace.scheduler.lock();
    let throttle = workspace.create_throttle();
    ensure_crawled(workspace, &throttle)?;
    // The last of those writes must be older than a tick of the filesystem's clock.
    thread::sleep((DEBOUNCE_DELAY + DEBOUNCE_DELAY / 4).saturating_sub(requested_at.elapsed()));
    workspace.lock_state()?.watched_tree.sync_with_barrier(SyncScope { path: b"", include_ignored: false });
    update_index(workspace, &mut scheduler, IndexMode::Immediate, &throttle)
}

/// Maintains `workspace` until it is closed or its root is deleted. `update_index` reports its own errors, and a later
/// tick retries.
pub(crate) fn run_maintenance_loop(workspace: &Arc<Workspace>) {
    _ = index_immediately(workspace);
    _ = precompute_git_statuses(workspace);
    let mut ticked_at = Instant::now();
    let mut sweep_at = ticked_at + MIN_SWEEP_INTERVAL;
    while !workspace.is_closed() && workspace.root.is_dir() {
        if *workspace.phase.lock() == IndexPhase::TooLarge {
            thread::sleep(TICK_INTERVAL);
            continue;
        }
        if workspace.watcher.wait_for_events(TICK_INTERVAL) {
            thread::sleep(DEBOUNCE_DELAY);
            if let Ok(mut state) = workspace.lock_state() {
                state.watched_tree.apply_pending_events();
            }
        }
        if ticked_at.elapsed() < TICK_INTERVAL {
            continue;
        }
        // Returning closes the workspace. The next query reopens it, and that crawl finds it too large.
        if workspace.lock_state().is_ok_and(|mut state| state.watched_tree.tree_mut().entry_count() > MAX_ENTRIES) {
            return;
        }
        let mut scheduler = workspace.scheduler.lock();
        if Instant::now() >= sweep_at {
            let started_at = Instant::now();
            sweep_tree(workspace);
            sweep_at = Instant::now() + MIN_SWEEP_INTERVAL.max(started_at.elapsed() * SWEEP_INTERVAL_TO_WORK_RATIO);
            scheduler.indexed_version = None;
        }
        _ = update_index(workspace, &mut scheduler, IndexMode::Background, &workspace.create_throttle());
        _ = precompute_git_statuses(workspace);
        ticked_at = Instant::now();
    }
}

/// Rechecks every directory for changes that raised no event, and releases the lock between steps.
fn sweep_tree(workspace: &Workspace) {
    let mut next_position = Some(0);
    while let Some(position) = next_position {
        let Ok(mut state) = workspace.lock_state() else { return };
        next_position = state.watched_tree.sweep_directories(position);
    }
}

fn ensure_crawled(workspace: &Workspace, throttle: &IndexingThrottle) -> Result<(), IndexError> {
    if *workspace.phase.lock() == IndexPhase::Crawling {
        let pool = create_thread_pool(Priority::Normal).inspect_err(|_| workspace.close())?;
        match pool.install(|| crawl_workspace(workspace, throttle)) {
            Some((state, phase)) => {
                *workspace.state.lock() = Some(state);
                *workspace.phase.lock() = phase;
            }
            None if workspace.is_closed() => {}
            None => {
                tracing::warn!(root = ?workspace.root, max_entry_count = MAX_ENTRIES, "workspace is too large");
                *workspace.phase.lock() = IndexPhase::TooLarge;
            }
        }
    }
    Ok(workspace.lock_state().map(drop)?)
}

/// Crawls the root and loads the stored index, and returns the state and the next phase. Returns `None` if `workspace`
/// is too large or has been closed.
fn crawl_workspace(workspace: &Workspace, throttle: &IndexingThrottle) -> Option<(WorkspaceState, IndexPhase)> {
    let started_at = Instant::now();
    let is_cancelled = |entry_count| {
        throttle.wait_for_scans();
        entry_count > MAX_ENTRIES || workspace.is_closed()
    };
    let mut state = WorkspaceState::new(WatchedTree::new(&workspace.root, workspace.watcher.clone(), &is_cancelled)?);
    let has_documents = persistence::load_manifest(workspace)
        .is_some_and(|(manifest, store)| persistence::restore_tags(&mut state, &manifest, store));
    let entry_count = state.watched_tree.tree_mut().entry_count();
    tracing::info!(
        root = ?workspace.root,
        entry_count,
        watch_count = workspace.watcher.get_watch_count(),
        segment_count = state.store.iter().count(),
        elapsed = ?started_at.elapsed(),
        "workspace opened"
    );
    Some((state, if has_documents { IndexPhase::Ready } else { IndexPhase::Indexing }))
}

/// Computes git statuses before a query needs them, in steps between which a query can take the lock.
fn precompute_git_statuses(workspace: &Workspace) -> Result<(), DeclineReason> {
    const STEP_TIMEOUT: Duration = Duration::from_millis(10);
    const FILES_PER_STEP: usize = 500;

    let mut state = workspace.lock_state()?;
    state.invalidate_stale_git_statuses();
    let version = state.watched_tree.tree_mut().version();
    if state.git_status_version == Some(version) {
        return Ok(());
    }
    let tree = state.watched_tree.tree_mut();
    let needs_status = |&id: &EntryId| tree.get_metadata(id).needs_git_status() && !tree.is_ignored(id);
    let pending_files: Vec<EntryId> = tree.iter_files().filter(needs_status).collect();
    for files in pending_files.chunks(FILES_PER_STEP) {
        state.compute_git_statuses(files, Instant::now() + STEP_TIMEOUT);
        MappedMutexGuard::unlock_fair(state);
        state = workspace.lock_state()?;
        if state.watched_tree.tree_mut().version() != version {
            return Ok(());
        }
    }
    state.git_status_version = Some(version);
    let tree = state.watched_tree.tree_mut();
    let large_files = pending_files.into_iter().filter(|&id| !tree.get_metadata(id).is_quick_to_hash());
    let large_files: Vec<(EntryId, PathBuf)> = large_files.map(|id| (id, tree.get_absolute_path(id))).collect();
    drop(state);
    compute_large_file_statuses(workspace, &large_files, version)
}

/// Computes the git statuses of `files` without the lock, and stores them if the tree still has `version` and git's
/// state is unchanged. Otherwise every search with a match in one of them would have to load git's index.
fn compute_large_file_statuses(
    workspace: &Workspace,
    files: &[(EntryId, PathBuf)],
    version: u64,
) -> Result<(), DeclineReason> {
    let repositories = Repositories::default();
    for (id, path) in files {
        let status = repositories.get_status(path).into();
        let mut state = workspace.lock_state()?;
        state.invalidate_stale_git_statuses();
        if state.git_status_version != Some(version) || state.watched_tree.tree_mut().version() != version {
            break;
        }
        state.watched_tree.tree_mut().get_metadata_mut(*id).git_status = status;
    }
    Ok(())
}
