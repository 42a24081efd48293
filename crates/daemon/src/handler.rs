//! Dispatches each request to a workspace or to the disk index.

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use quiver_protocol::messages::{Request, Response, WirePath};
use quiver_protocol::{DeclineReason, NameSearchRequest, QueryScope, ServiceStatus};
use quiver_tree::DiskIndexConfig;

use crate::context::ServiceContext;
use crate::disk_index::DiskIndex;
use crate::error::IndexError;
use crate::maintenance_thread::spawn_maintenance_thread;
use crate::registry::{INDEX_IDLE_TIMEOUT, WorkspaceRegistry};
use crate::workspace::Workspace;
use crate::{disk_maintenance, maintenance, name_search};

/// A status request waits this long for the locks of all workspaces. It is half of the client's timeout.
const STATUS_LOCK_TIMEOUT: Duration = Duration::from_secs(1);

/// A function that returns the current settings of the disk index, or `None` if the config file is invalid.
pub(crate) type DiskConfigLoader = dyn Fn() -> Option<DiskIndexConfig> + Send + Sync;

pub(crate) struct RequestHandler {
    context: Arc<ServiceContext>,
    workspaces: Arc<WorkspaceRegistry>,
    /// The disk index and the time of its last use. It is opened by the first request for it.
    disk_index: Mutex<Option<(Arc<DiskIndex>, Instant)>>,
    /// This is held instead of `disk_index` while the index is being opened, which may block on a hung mount.
    disk_open_lock: Mutex<()>,
    load_disk_config: Box<DiskConfigLoader>,
}

impl RequestHandler {
    pub fn new(context: ServiceContext, load_disk_config: Box<DiskConfigLoader>) -> RequestHandler {
        let context = Arc::new(context);
        let workspaces = Arc::new(WorkspaceRegistry::new(context.clone()));
        RequestHandler {
            context,
            workspaces,
            disk_index: Mutex::default(),
            disk_open_lock: Mutex::default(),
            load_disk_config,
        }
    }

    /// Returns the response to `request`, or `None` if the service must stop.
    pub fn handle_request(&self, request: Request) -> Option<Response> {
        Some(match request {
            Request::Stop => return None,
            Request::Status => Response::Status(self.get_status()),
            Request::StartIndexing(Some(root)) => {
                self.workspaces.open_workspace(&root.to_path_buf());
                Response::Done
            }
            Request::StartIndexing(None) => match self.ensure_disk_index() {
                Ok(_) => Response::Done,
                Err(_) => decline_request(None, DeclineReason::InvalidConfig),
            },
            Request::IndexAndWait(root) => match self.index_and_wait(root) {
                Ok(()) => Response::Done,
                Err(error) => Response::Failed(error.to_string()),
            },
            Request::SearchNames(search) => {
                let scope = search.scope.as_ref().map(WirePath::to_path_buf);
                let result = self.search_names(&search, scope.as_deref());
                result.unwrap_or_else(|reason| decline_request(scope.as_deref(), reason))
            }
            Request::Candidates(scope, content) => self.query_workspace(&scope, |workspace| {
                workspace.find_candidates(&scope, &content).map(Response::Candidates)
            }),
            Request::Rank(scope, page) => {
                self.query_workspace(&scope, |workspace| workspace.rank_files(&scope, &page).map(Response::Ranking))
            }
        })
    }

    pub fn close_idle_indexes(&self) {
        self.workspaces.close_idle_workspaces();
        let idle_index = self.disk_index.lock().take_if(|(_, used_at)| used_at.elapsed() > INDEX_IDLE_TIMEOUT);
        if let Some((index, _)) = idle_index {
            index.close();
        }
    }

    pub fn close_workspaces(&self) {
        for workspace in self.workspaces.list_workspaces() {
            workspace.close();
        }
    }

    /// Returns the time of the last request for any open index.
    pub fn get_last_use(&self) -> Option<Instant> {
        let disk_used_at = self.disk_index.lock().as_ref().map(|&(_, used_at)| used_at);
        disk_used_at.max(self.workspaces.get_last_use())
    }

    fn get_status(&self) -> ServiceStatus {
        let deadline = Instant::now() + STATUS_LOCK_TIMEOUT;
        let workspaces =
            self.workspaces.list_workspaces().iter().map(|workspace| workspace.get_status(deadline)).collect();
        let disk_index = self.disk_index.lock().as_ref().map(|(index, _)| index.clone());
        ServiceStatus { pid: std::process::id(), workspaces, disk: disk_index.map(|index| index.get_status()) }
    }

    fn index_and_wait(&self, root: Option<WirePath>) -> Result<(), IndexError> {
        match root {
            Some(root) => maintenance::index_immediately(&self.workspaces.open_workspace(&root.to_path_buf())),
            None => Ok(self.ensure_disk_index()?.wait_until_ready()?),
        }
    }

    fn query_workspace(
        &self,
        scope: &QueryScope,
        query: impl FnOnce(&Workspace) -> Result<Response, DeclineReason>,
    ) -> Response {
        let result = self.workspaces.resolve_workspace(scope).and_then(|workspace| query(&workspace));
        result.unwrap_or_else(|reason| decline_request(Some(&scope.path.to_path_buf()), reason))
    }

    fn search_names(&self, search: &NameSearchRequest, scope: Option<&Path>) -> Result<Response, DeclineReason> {
        if NameSearchRequest::compute_environment_fingerprint(scope).ok() != Some(search.environment) {
            return Err(DeclineReason::EnvironmentMismatch);
        }
        let index = self.ensure_disk_index().map_err(|_| DeclineReason::InvalidConfig)?;
        name_search::search_names(&index, search, scope).map(Response::NameSearch)
    }

    /// Returns the disk index, which is reopened if it was closed or its settings have changed. This fails only if the
    /// settings are invalid.
    fn ensure_disk_index(&self) -> Result<Arc<DiskIndex>, IndexError> {
        let config = (self.load_disk_config)().ok_or(DeclineReason::InvalidConfig)?;
        let _open_guard = self.disk_open_lock.lock();
        let obsolete_index = self.disk_index.lock().take_if(|(index, _)| index.config != config || index.is_closed());
        if let Some((index, _)) = obsolete_index {
            index.close();
        }
        if let Some((index, used_at)) = self.disk_index.lock().as_mut() {
            *used_at = Instant::now();
            return Ok(index.clone());
        }
        let index = Arc::new(DiskIndex::open(config, self.context.clone(), self.workspaces.clone())?);
        if let Err(error) = spawn_maintenance_thread(&index, disk_maintenance::run_maintenance_loop, DiskIndex::close) {
            error.report(&self.context.endpoint, None);
        }
        *self.disk_index.lock() = Some((index.clone(), Instant::now()));
        Ok(index)
    }
}

fn decline_request(path: Option<&Path>, reason: DeclineReason) -> Response {
    tracing::info!(path = path.map(tracing::field::debug), ?reason, "declined a query: {reason}");
    Response::Declined(reason)
}

#[cfg(test)]
mod tests {
    use quiver_protocol::Endpoint;

    use super::*;

    /// A thread that is blocked on a hung mount holds the state lock of its workspace, as this test does.
    #[test]
    fn blocked_workspace_does_not_block_status_or_other_workspaces() {
        let [cache, blocked_root, other_root] = [(); 3].map(|()| tempfile::tempdir().unwrap());
        let context = ServiceContext::new(Endpoint::new(&cache.path().join("quiver")));
        let handler = RequestHandler::new(context, Box::new(|| None));
        let blocked = handler.workspaces.open_workspace(blocked_root.path());
        let _state_guard = blocked.state.lock();

        std::fs::write(other_root.path().join("a"), "").unwrap();
        handler.index_and_wait(Some(WirePath::new(other_root.path()))).unwrap();
        assert_eq!(handler.get_status().workspaces.len(), 2);
        assert!(!blocked.try_sync_until(Instant::now()));
        assert!(!blocked.try_sync_until(Instant::now() + Duration::from_secs(3600)));
        handler.close_idle_indexes();
        handler.close_workspaces();
    }
}
