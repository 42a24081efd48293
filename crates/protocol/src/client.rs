//! The client of the service. A failed query returns a [`ScanReason`], and the caller then scans.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{fs, io, thread};

use parking_lot::Mutex;
use quiver_tree::Ranking;

use crate::endpoint::Endpoint;
use crate::incident::IncidentKind;
use crate::messages::{
    self, Candidates, ContentQuery, GlobPageRequest, NameSearchRequest, NameSearchResponse, QueryScope, Request,
    Response, ServiceStatus, WirePath,
};
use crate::scan_lock::ScanLockGuard;
use crate::scan_reason::ScanReason;
use crate::spawner::{self, ServiceSpawner};
use crate::transport::{self, Stream};

/// A service that takes longer than this is hung, or no faster than a scan.
const QUERY_TIMEOUT: Duration = Duration::from_secs(2);
/// After a timeout, the client sends no query for this long.
const TIMEOUT_BACKOFF: Duration = Duration::from_secs(10);
/// A service that is exiting can look like one that denies connections, but not for this long.
const DENIAL_TIMEOUT: Duration = Duration::from_millis(100);
const START_TIMEOUT: Duration = Duration::from_secs(10);
const STOP_TIMEOUT: Duration = Duration::from_secs(10);
/// An exit that takes longer than this is held up by a thread that is blocked in the kernel, and can write nothing.
const EXIT_TIMEOUT: Duration = Duration::from_secs(2);
const POLL_INTERVAL: Duration = Duration::from_millis(2);

pub struct Client {
    endpoint: Endpoint,
    spawner: ServiceSpawner,
    idle_connections: Mutex<Vec<Stream>>,
    timed_out_at: Mutex<Option<Instant>>,
}

/// The failure of [`Client::index_and_wait`].
#[derive(Debug, thiserror::Error)]
pub enum IndexRequestError {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("the service did not start; see {}", log_path.display())]
    NotStarted { log_path: PathBuf },
    #[error(transparent)]
    Unreachable(#[from] UnreachableError),
    #[error("{0}")]
    Failed(String),
}

/// A service may be running, but this process cannot connect to it or gets no response.
#[derive(Debug, thiserror::Error)]
#[error("the service is unreachable at {}: {cause}", socket_path.display())]
pub struct UnreachableError {
    pub socket_path: PathBuf,
    pub cause: io::Error,
}

impl Client {
    /// Creates a client of `endpoint`. Without `executable`, it uses a running service but starts none.
    pub fn new(endpoint: Endpoint, executable: Option<PathBuf>) -> Client {
        Client {
            endpoint,
            spawner: ServiceSpawner::new(executable),
            idle_connections: Mutex::default(),
            timed_out_at: Mutex::default(),
        }
    }

    pub fn endpoint(&self) -> &Endpoint {
        &self.endpoint
    }

    /// Returns the files in `scope` that may match `content`. `while_waiting` may be called while the service works.
    pub fn query_candidates(
        &self,
        scope: QueryScope,
        content: ContentQuery,
        while_waiting: &dyn Fn(),
    ) -> Result<Candidates, ScanReason> {
        let root = scope.workspace_root.clone();
        match self.send_workspace_query(&Request::Candidates(scope, content), root, while_waiting)? {
            Response::Candidates(candidates) => Ok(candidates),
            _ => Err(ScanReason::UnexpectedResponse),
        }
    }

    /// Returns `page` of the files in `scope`.
    pub fn query_ranking(&self, scope: QueryScope, page: GlobPageRequest) -> Result<Ranking, ScanReason> {
        let root = scope.workspace_root.clone();
        match self.send_workspace_query(&Request::Rank(scope, page), root, &|| ())? {
            Response::Ranking(ranking) => Ok(ranking),
            _ => Err(ScanReason::UnexpectedResponse),
        }
    }

    /// Searches the name index. A search without a scope waits for a service to start, since a scan would be no faster.
    pub fn search_names(&self, search: NameSearchRequest) -> Result<NameSearchResponse, ScanReason> {
        let has_scope = search.scope.is_some();
        let timeout = Some(search.timeout.saturating_mul(2).saturating_add(START_TIMEOUT));
        let request = Request::SearchNames(search);
        let mut result = self.send_query(&request, timeout, &|| ());
        if result.as_ref().is_err_and(|reason| reason.is_service_absent()) {
            if has_scope {
                self.spawn_service_or_log(None);
            } else if self.ensure_running(None).is_ok() {
                result = self.send_query(&request, timeout, &|| ());
            }
        }
        match result? {
            Response::NameSearch(response) => Ok(response),
            _ => Err(ScanReason::UnexpectedResponse),
        }
    }

    /// Stores `reason` as that of the last scan, which was of `path`, for `quiver status` and `quiver doctor`.
    pub fn record_scan(&self, path: Option<&Path>, reason: ScanReason) {
        IncidentKind::Scan.record(&self.endpoint, path, &reason);
    }

    /// Pauses the service's indexing until the guard is dropped.
    pub fn acquire_scan_lock(&self) -> Option<ScanLockGuard> {
        ScanLockGuard::acquire(&self.endpoint)
    }

    /// Requests background indexing of `root`, or of the whole disk if it is `None`, and spawns a service if necessary.
    /// Returns whether a running service responded.
    pub fn start_indexing(&self, root: Option<&Path>) -> bool {
        match self.send_query_with_backoff(&Request::StartIndexing(root.map(WirePath::new)), &|| ()) {
            Ok(_) | Err(ScanReason::Declined(_)) => true,
            Err(reason) if reason.is_service_absent() => {
                self.spawn_service_or_log(root);
                false
            }
            Err(_) => false,
        }
    }

    /// Indexes `root`, or the whole disk if it is `None`, and blocks until that is done.
    pub fn index_and_wait(&self, root: Option<&Path>) -> Result<(), IndexRequestError> {
        self.stop_sandboxed_service();
        self.ensure_running(root)?;
        match self.send_request(&Request::IndexAndWait(root.map(WirePath::new)), None, &|| ())? {
            Response::Failed(message) => Err(IndexRequestError::Failed(message)),
            _ => Ok(()),
        }
    }

    /// Returns the status of the service, or `None` if none responds.
    pub fn get_status(&self) -> Option<ServiceStatus> {
        self.try_get_status().ok()?
    }

    /// Returns the status of the service, or `None` if none is running.
    pub fn try_get_status(&self) -> Result<Option<ServiceStatus>, UnreachableError> {
        match self.send_request(&Request::Status, Some(QUERY_TIMEOUT), &|| ()) {
            Ok(Response::Status(status)) => Ok(Some(status)),
            Ok(_) => Err(self.create_unreachable_error(io::Error::other(ScanReason::UnexpectedResponse))),
            Err(error) if ScanReason::from_transport_error(&error).is_service_absent() => Ok(None),
            Err(error) => Err(self.create_unreachable_error(error)),
        }
    }

    /// Stops the service and blocks until it has exited. Returns whether it was running.
    pub fn stop_service(&self) -> io::Result<bool> {
        let Ok(lock) = fs::File::open(self.endpoint.get_lock_file_path()) else { return Ok(false) };
        let started_at = Instant::now();
        let mut was_running = false;
        let mut has_connected = false;
        // The lock is tested instead of the socket, because a service that is starting holds it before it listens.
        while lock.try_lock().is_err() {
            if started_at.elapsed() > EXIT_TIMEOUT && !self.endpoint.is_lock_file_current(&lock) {
                return Ok(true);
            }
            if started_at.elapsed() > STOP_TIMEOUT {
                let message = format!("the service did not stop within {STOP_TIMEOUT:?}");
                return Err(io::Error::new(io::ErrorKind::TimedOut, message));
            }
            was_running = true;
            match self.send_request(&Request::Stop, Some(QUERY_TIMEOUT), &|| ()) {
                Err(error) if ScanReason::from_transport_error(&error).is_connection_denied() => {
                    if !has_connected && started_at.elapsed() > DENIAL_TIMEOUT {
                        return Err(io::Error::other(self.create_unreachable_error(error)));
                    }
                }
                Err(error) if ScanReason::from_transport_error(&error) == ScanReason::NoService => {}
                _ => has_connected = true,
            }
            thread::sleep(POLL_INTERVAL);
        }
        match self.endpoint.delete_service_files(&lock) {
            // The files of a killed service are harmless, and this process cannot have started another.
            Err(error) if error.kind() == io::ErrorKind::ReadOnlyFilesystem => Ok(was_running),
            result => result.map(|()| was_running),
        }
    }

    /// Stops the service if it was started in a sandbox that this process is outside of, and returns whether it did.
    ///
    /// Such a service sees other files than this process, or fewer, and holds the lock that a better one needs.
    fn stop_sandboxed_service(&self) -> bool {
        if !self.spawner.can_spawn() {
            return false;
        }
        let is_sandboxed = self.idle_connections.lock().last().map(transport::is_peer_sandboxed);
        if !is_sandboxed.unwrap_or_else(|| self.connect().is_ok_and(|stream| transport::is_peer_sandboxed(&stream))) {
            return false;
        }
        tracing::debug!("stopping the service, which runs in a sandbox");
        self.stop_service().is_ok()
    }

    fn ensure_running(&self, root: Option<&Path>) -> Result<(), IndexRequestError> {
        let started_at = Instant::now();
        let mut denied_at = None;
        loop {
            match self.try_get_status() {
                Ok(Some(_)) => return Ok(()),
                Ok(None) => self.spawner.spawn_service(&self.endpoint, root)?,
                Err(error) if ScanReason::from_transport_error(&error.cause).is_connection_denied() => {
                    if denied_at.get_or_insert_with(Instant::now).elapsed() > DENIAL_TIMEOUT {
                        return Err(error.into());
                    }
                }
                Err(error) if started_at.elapsed() > START_TIMEOUT => return Err(error.into()),
                Err(_) => {}
            }
            if started_at.elapsed() > START_TIMEOUT
                || !self.spawner.can_spawn()
                || self.spawner.has_failed_since(started_at)
            {
                return Err(IndexRequestError::NotStarted { log_path: self.endpoint.get_log_path() });
            }
            thread::sleep(POLL_INTERVAL);
        }
    }

    /// Sends `request`. If no service is reachable and there is a `workspace_root`, spawns one for later queries.
    fn send_workspace_query(
        &self,
        request: &Request,
        workspace_root: Option<WirePath>,
        while_waiting: &dyn Fn(),
    ) -> Result<Response, ScanReason> {
        let result = self.send_query_with_backoff(request, while_waiting);
        match (&result, workspace_root) {
            (Err(reason), Some(root)) if reason.is_service_absent() => {
                self.spawn_service_or_log(Some(&root.to_path_buf()));
            }
            (Err(ScanReason::NoService), None) => return Err(ScanReason::NoProject),
            _ => {}
        }
        result
    }

    fn send_query_with_backoff(&self, request: &Request, while_waiting: &dyn Fn()) -> Result<Response, ScanReason> {
        if self.timed_out_at.lock().is_some_and(|time| time.elapsed() < TIMEOUT_BACKOFF) {
            return Err(ScanReason::TimeoutBackoff);
        }
        let result = self.send_query(request, Some(QUERY_TIMEOUT), while_waiting);
        if let Err(ScanReason::Timeout) = result {
            *self.timed_out_at.lock() = Some(Instant::now());
        }
        result
    }

    fn send_query(
        &self,
        request: &Request,
        timeout: Option<Duration>,
        while_waiting: &dyn Fn(),
    ) -> Result<Response, ScanReason> {
        let result = match self.send_request(request, timeout, while_waiting) {
            Ok(Response::Declined(reason)) => Err(ScanReason::Declined(reason)),
            Ok(response) => Ok(response),
            Err(error) => Err(ScanReason::from_transport_error(&error)),
        };
        if may_result_from_sandbox(&result) && self.stop_sandboxed_service() {
            return Err(ScanReason::NoService);
        }
        result
    }

    fn send_request(
        &self,
        request: &Request,
        timeout: Option<Duration>,
        while_waiting: &dyn Fn(),
    ) -> io::Result<Response> {
        let exchange_messages = |stream: Stream| -> io::Result<Response> {
            let response = transport::run_with_io_timeout(timeout, &stream, || {
                messages::send_message(&mut &stream, request)?;
                while_waiting();
                messages::receive_message(&mut &stream)
            })?;
            self.idle_connections.lock().push(stream);
            Ok(response)
        };
        let idle_connection = self.idle_connections.lock().pop();
        if let Some(stream) = idle_connection {
            match exchange_messages(stream) {
                // The idle connection may be to a service that has since been replaced.
                Err(error) if ScanReason::from_transport_error(&error) != ScanReason::Timeout => {}
                result => return result,
            }
        }
        exchange_messages(self.connect()?)
    }

    /// Connects to the service. The error is `AddrNotAvailable` if it runs, but its socket is not at the usual path.
    fn connect(&self) -> io::Result<Stream> {
        let result = transport::connect(&self.endpoint.get_socket_path());
        // A sandbox cannot hide a named pipe.
        if cfg!(unix)
            && result.as_ref().is_err_and(|error| ScanReason::from_transport_error(error) == ScanReason::NoService)
            && spawner::has_service_finished_starting(&self.endpoint)
        {
            return Err(io::Error::new(io::ErrorKind::AddrNotAvailable, ScanReason::SocketHidden));
        }
        result
    }

    fn spawn_service_or_log(&self, root: Option<&Path>) {
        if let Err(error) = self.spawner.spawn_service(&self.endpoint, root) {
            tracing::warn!(%error, "cannot start the service");
            IncidentKind::IndexError.record(&self.endpoint, root, &format_args!("cannot start the service: {error}"));
        }
    }

    fn create_unreachable_error(&self, error: io::Error) -> UnreachableError {
        let cause = match ScanReason::from_transport_error(&error) {
            ScanReason::Timeout => io::Error::new(io::ErrorKind::TimedOut, ScanReason::Timeout),
            _ => error,
        };
        UnreachableError { socket_path: self.endpoint.get_socket_path(), cause }
    }
}

/// Returns whether `result` leaves files to the client that a service outside of a sandbox might have indexed.
fn may_result_from_sandbox(result: &Result<Response, ScanReason>) -> bool {
    match result {
        Ok(Response::Candidates(candidates)) => !candidates.walk_summary.unlisted_directories.is_empty(),
        Ok(Response::Ranking(ranking)) => !ranking.walk_summary.unlisted_directories.is_empty(),
        Err(ScanReason::Declined(_)) => true,
        _ => false,
    }
}
