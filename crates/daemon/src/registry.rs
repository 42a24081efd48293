//! The set of open workspaces, and the choice of one for a query.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use quiver_index_store::IndexLocation;
use quiver_protocol::messages::WirePath;
use quiver_protocol::{DeclineReason, IndexPhase, QueryScope};
use quiver_tree::EnvironmentFingerprint;

use crate::context::ServiceContext;
use crate::maintenance::run_maintenance_loop;
use crate::maintenance_thread::spawn_maintenance_thread;
use crate::workspace::Workspace;

/// An index that receives no request for this long is closed, which releases its watches.
pub(crate) const INDEX_IDLE_TIMEOUT: Duration = Duration::from_secs(4 * 60 * 60);
/// Each workspace takes an inotify instance, of which a user has 128 by default.
const MAX_WORKSPACES: usize = 24;

pub(crate) struct WorkspaceRegistry {
    context: Arc<ServiceContext>,
    /// Each workspace and the time of its last use, with the most recently used last. Every query needs this lock, so
    /// no filesystem call is made under it.
    entries: Mutex<Vec<(Arc<Workspace>, Instant)>>,
}

impl WorkspaceRegistry {
    pub fn new(context: Arc<ServiceContext>) -> WorkspaceRegistry {
        WorkspaceRegistry { context, entries: Mutex::default() }
    }

    pub fn list_workspaces(&self) -> Vec<Arc<Workspace>> {
        self.entries.lock().iter().map(|(workspace, _)| workspace.clone()).collect()
    }

    pub fn get_last_use(&self) -> Option<Instant> {
        self.entries.lock().last().map(|&(_, used_at)| used_at)
    }

    /// Returns the workspace that contains `scope`, and opens it if necessary.
    ///
    /// A repository is a workspace of its own. Any other directory shares that of an ancestor, if one is open or
    /// stored.
    pub fn resolve_workspace(&self, scope: &QueryScope) -> Result<Arc<Workspace>, DeclineReason> {
        let path = scope.path.to_path_buf();
        if EnvironmentFingerprint::from_path(&path).ok() != Some(scope.environment) {
            return Err(DeclineReason::EnvironmentMismatch);
        }
        let root = match scope.workspace_root.as_ref().map(WirePath::to_path_buf) {
            Some(root) if quiver_git::is_work_tree_root(&root) => root,
            default_root => self.find_indexed_ancestor(&path).or(default_root).ok_or(DeclineReason::NoWorkspace)?,
        };
        Ok(self.open_workspace(&root))
    }

    /// Returns the workspace at `root`. Opening one more than `MAX_WORKSPACES` closes the least recently used.
    pub fn open_workspace(&self, root: &Path) -> Arc<Workspace> {
        if let Some(workspace) = mark_used(&mut self.entries.lock(), root) {
            return workspace;
        }
        let workspace = Arc::new(Workspace::new(root, self.context.clone()));
        let mut entries = self.entries.lock();
        if let Some(concurrently_opened) = mark_used(&mut entries, root) {
            return concurrently_opened;
        }
        let replaced = entries.iter().position(|(other, _)| other.root == root);
        entries.push((workspace.clone(), Instant::now()));
        let removed = replaced.or((entries.len() > MAX_WORKSPACES).then_some(0)).map(|index| entries.remove(index));
        drop(entries);
        if let Some((removed, _)) = removed {
            removed.close();
        }
        if let Err(error) = spawn_maintenance_thread(&workspace, run_maintenance_loop, Workspace::close) {
            error.report(&self.context.endpoint, Some(root));
        }
        workspace
    }

    /// Closes each workspace that is idle, and removes the closed ones.
    pub fn close_idle_workspaces(&self) {
        let is_obsolete = |(workspace, used_at): &mut (Arc<Workspace>, Instant)| {
            used_at.elapsed() > INDEX_IDLE_TIMEOUT || workspace.is_closed()
        };
        let removed: Vec<_> = self.entries.lock().extract_if(.., is_obsolete).collect();
        for (workspace, _) in removed {
            workspace.close();
        }
    }

    fn find_indexed_ancestor(&self, path: &Path) -> Option<PathBuf> {
        let workspaces = self.list_workspaces();
        let is_indexed = |directory: &&Path| {
            let is_usable = |workspace: &Arc<Workspace>| {
                workspace.root == *directory && *workspace.phase.lock() != IndexPhase::TooLarge
            };
            workspaces.iter().any(is_usable)
                || IndexLocation::new(&self.context.endpoint, directory).manifest_path.is_file()
        };
        path.ancestors().find(is_indexed).map(Path::to_owned)
    }
}

/// Returns the workspace of `entries` that is open at `root`, and makes it the most recently used.
fn mark_used(entries: &mut Vec<(Arc<Workspace>, Instant)>, root: &Path) -> Option<Arc<Workspace>> {
    let position = entries.iter().position(|(workspace, _)| workspace.root == root && !workspace.is_closed())?;
    let (workspace, _) = entries.remove(position);
    entries.push((workspace.clone(), Instant::now()));
    Some(workspace)
}
