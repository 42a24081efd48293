//! Runs the builds of a workspace, commits their documents to its state, and stores its manifest.

use std::sync::OnceLock;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use quiver_index_store::DocumentId;
use quiver_protocol::{IncidentKind, IndexPhase};
use quiver_tree::{DirectoryId, NodeId};

use crate::context::{MAX_TOTAL_BYTES, Priority, create_thread_pool};
use crate::error::IndexError;
use crate::index_build::{Build, IndexOutcome};
use crate::scheduler::{IndexMode, IndexPlan, IndexScheduler, IndexTask, sum_task_bytes};
use crate::throttle::IndexingThrottle;
use crate::workspace::Workspace;
use crate::workspace_state::{IndexingState, WorkspaceState};
use crate::{persistence, platform};

/// The maximum wait for the build of another worktree, which may be blocked on a hung mount.
const BUILD_LOCK_TIMEOUT: Duration = Duration::from_secs(60);
/// Ignored files leave this much of the limit on all indexes to the files of projects.
const PROJECT_RESERVED_BYTES: u64 = MAX_TOTAL_BYTES / 4;

/// Indexes the files that `scheduler` selects in `mode`, and reports the result to the log.
///
/// Exceeding the limit on all indexes is reported but is not an error, since the remaining files stay candidates.
pub(crate) fn update_index(
    workspace: &Workspace,
    scheduler: &mut IndexScheduler,
    mode: IndexMode,
    throttle: &IndexingThrottle,
) -> Result<(), IndexError> {
    if mode == IndexMode::Background && scheduler.has_failed_recently() {
        return Ok(());
    }
    let read_shared_usage = || workspace.segment_pool.read_used_bytes(Some(&workspace.index_location.manifest_path));
    let plan = scheduler.plan_build(&mut *workspace.lock_state()?, mode, read_shared_usage);
    let has_tasks = plan.is_some();
    let build_result = plan.map_or(Ok(()), |plan| run_builds(workspace, plan, mode, throttle));
    let save_result = persistence::save_manifest_if_outdated(workspace);
    let result = build_result.and(save_result);
    scheduler.failed_at = result.is_err().then(Instant::now);
    let endpoint = &workspace.context.endpoint;
    match result {
        Ok(()) if has_tasks || mode == IndexMode::Immediate => {
            IncidentKind::IndexError.clear(endpoint, &workspace.root)
        }
        Ok(()) => return Ok(()),
        Err(error) => {
            error.report(endpoint, Some(&workspace.root));
            if !matches!(error, IndexError::QuotaExceeded { .. }) {
                return Err(error);
            }
        }
    }
    *workspace.phase.lock() = IndexPhase::Ready;
    Ok(())
}

/// Indexes the project's files of `plan` and then its ignored files, and commits each part when it is done.
fn run_builds(
    workspace: &Workspace,
    plan: IndexPlan,
    mode: IndexMode,
    throttle: &IndexingThrottle,
) -> Result<(), IndexError> {
    let to_write_error = |source| IndexError::Write { directory: workspace.index_location.directory.clone(), source };
    workspace.context.endpoint.ensure_index_root().map_err(to_write_error)?;
    let started_at = Instant::now();
    let file_count = plan.project_tasks.len() + plan.ignored_tasks.len();
    let byte_count = sum_task_bytes(&plan.project_tasks) + sum_task_bytes(&plan.ignored_tasks);
    let is_awaited = mode == IndexMode::Immediate || !plan.ignored_tasks.is_empty();
    let thread_pool = create_thread_pool(if is_awaited { Priority::Normal } else { Priority::Low })?;
    workspace.pending_bytes.store(byte_count, Ordering::Relaxed);
    let _build_guard = workspace.segment_pool.build_lock.try_lock_for(BUILD_LOCK_TIMEOUT);
    let parts = [(&plan.project_tasks, 0), (&plan.ignored_tasks, PROJECT_RESERVED_BYTES)];
    let result = parts.into_iter().filter(|(tasks, _)| !tasks.is_empty()).try_for_each(|(tasks, reserved_bytes)| {
        let obsolete_segments = &plan.obsolete_segments;
        let build = Build { workspace, mode, throttle, documents: OnceLock::new(), obsolete_segments, reserved_bytes };
        let build_result = thread_pool.install(|| build.run(tasks));
        commit_outcomes(&mut *workspace.lock_state()?, tasks, build_result.outcomes);
        build_result.error.map_or(Ok(()), Err)
    });
    workspace.pending_bytes.store(0, Ordering::Relaxed);
    platform::release_free_memory();
    if result.is_ok() {
        tracing::info!(root = ?workspace.root, file_count, byte_count, elapsed = ?started_at.elapsed(), "content index built");
    }
    result
}

/// Tags each file of `tasks` that has not changed since it was selected with the document in its outcome.
fn commit_outcomes(state: &mut WorkspaceState, tasks: &[IndexTask], outcomes: Vec<(usize, IndexOutcome)>) {
    let tree = state.watched_tree.tree_mut();
    let mut deferred_files = Vec::new();
    for (task_index, outcome) in outcomes {
        let Some(NodeId::Entry(id)) = tree.lookup_path(DirectoryId::ROOT, &tasks[task_index].path) else { continue };
        let file = tree.get_metadata_mut(id);
        if std::mem::take(&mut file.indexing_state) != IndexingState::Reading {
            continue;
        }
        match outcome {
            IndexOutcome::Indexed { segment, document_index, is_provisional } => {
                file.is_provisional = is_provisional;
                tree.set_tag(id, DocumentId { slot: state.store.insert(&segment), document_index }.to_tag());
                state.is_manifest_outdated = true;
            }
            IndexOutcome::Deferred => deferred_files.push(id),
            IndexOutcome::Unreadable => {
                file.indexing_state = IndexingState::Unreadable;
                tree.set_tag(id, 0);
            }
        }
    }
    // A hard link or an unwatched directory may raise no event, and the old fingerprint would then never match.
    state.watched_tree.recheck_files(&deferred_files);
    state.release_unused_segments();
}
