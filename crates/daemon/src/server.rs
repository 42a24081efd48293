//! The lifetime of the service: its lock, its connections and its exit.

use std::fs::File;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::{Duration, Instant};
use std::{io, thread};

use quiver_protocol::messages::{self, Request, WirePath};
use quiver_protocol::transport::{self, Listener, Stream};
use quiver_protocol::{Client, Endpoint, INDEX_FORMAT_VERSION, IncidentKind, PROTOCOL_VERSION};

use crate::context::ServiceContext;
use crate::handler::{DiskConfigLoader, RequestHandler};
use crate::takeover;

/// The service exits after this long without a connected client or a query.
const SERVICE_IDLE_TIMEOUT: Duration = Duration::from_secs(30 * 60);
const IDLE_CHECK_INTERVAL: Duration = Duration::from_secs(1);
const ACCEPT_RETRY_DELAY: Duration = Duration::from_millis(50);
const MAX_LOCK_ATTEMPTS: usize = 100;
const LOCK_RETRY_DELAY: Duration = Duration::from_millis(10);

#[derive(Clone, Copy, Debug)]
enum StopReason {
    Requested,
    Panic,
    Idle,
    RunFilesDeleted,
}

struct Server {
    handler: RequestHandler,
    connection_count: AtomicUsize,
    stop_sender: Sender<StopReason>,
}

/// Runs the service until it is stopped or idle. The process must exit afterwards, which releases the service's lock.
///
/// The service first indexes `root`, or the whole disk if it is `None`. If another service holds the lock, this passes
/// `root` to it and returns.
pub fn run_service(
    endpoint: &Endpoint,
    root: Option<&Path>,
    load_disk_config: Box<DiskConfigLoader>,
) -> io::Result<()> {
    let Some(lock) = acquire_service_lock(endpoint, root)? else { return Ok(()) };
    let result = serve_clients(endpoint, &lock, root, load_disk_config);
    match &result {
        Ok(reason) => tracing::info!(?reason, "service stopped"),
        Err(error) => {
            tracing::error!(%error, "cannot start the service");
            IncidentKind::IndexError.record(endpoint, root, &format_args!("cannot start the service: {error}"));
        }
    }
    // On Unix, a thread that is blocked on a hung mount can outlive the exit and keep the lock and the socket open.
    if cfg!(unix) && result.is_ok() {
        _ = endpoint.delete_service_files(&lock);
    }
    // `quiver uninstall` deletes files as soon as the lock is free, and a background thread may still be writing one.
    std::mem::forget(lock);
    result.map(drop)
}

fn serve_clients(
    endpoint: &Endpoint,
    lock: &File,
    root: Option<&Path>,
    load_disk_config: Box<DiskConfigLoader>,
) -> io::Result<StopReason> {
    let listener = transport::listen(&endpoint.get_socket_path())?;
    tracing::info!(
        pid = std::process::id(),
        version = env!("CARGO_PKG_VERSION"),
        protocol = PROTOCOL_VERSION,
        index_format = INDEX_FORMAT_VERSION,
        "service started"
    );
    let (stop_sender, stop_receiver) = mpsc::channel();
    let handler = RequestHandler::new(ServiceContext::new(endpoint.clone()), load_disk_config);
    let server = Arc::new(Server { handler, connection_count: AtomicUsize::new(0), stop_sender });
    // Opening an index may block on a hung mount, and this thread must stay free to stop the service.
    let first_request = Request::StartIndexing(root.map(WirePath::new));
    let opening_server = server.clone();
    thread::spawn(move || opening_server.handler.handle_request(first_request));

    let takeover_endpoint = endpoint.clone();
    thread::spawn(move || {
        takeover::stop_other_releases(&takeover_endpoint);
        takeover::delete_expired_diagnostics(&takeover_endpoint);
    });
    let accepting_server = server.clone();
    thread::spawn(move || accepting_server.accept_connections(&listener));

    let reason = server.wait_for_stop(&stop_receiver, lock, endpoint);
    server.handler.close_workspaces();
    Ok(reason)
}

impl Server {
    fn accept_connections(self: Arc<Self>, listener: &Listener) {
        loop {
            match transport::accept_connection(listener) {
                Ok(stream) => {
                    let server = self.clone();
                    _ = thread::Builder::new().spawn(move || server.handle_connection(stream));
                }
                Err(_) => thread::sleep(ACCEPT_RETRY_DELAY),
            }
        }
    }

    fn handle_connection(&self, mut stream: Stream) {
        self.connection_count.fetch_add(1, Ordering::Relaxed);
        if let Some(reason) = self.answer_requests(&mut stream) {
            _ = self.stop_sender.send(reason);
        }
        self.connection_count.fetch_sub(1, Ordering::Relaxed);
    }

    /// Answers the requests on `stream` until it closes, or until there is a reason to stop the service.
    fn answer_requests(&self, stream: &mut Stream) -> Option<StopReason> {
        loop {
            let request = messages::receive_message(stream).ok()?;
            match catch_unwind(AssertUnwindSafe(|| self.handler.handle_request(request))) {
                Ok(Some(response)) => messages::send_message(stream, &response).ok()?,
                Ok(None) => return Some(StopReason::Requested),
                // A panic can leave a tree inconsistent. Exiting is safe, since clients scan and start a new service.
                Err(_) => return Some(StopReason::Panic),
            }
        }
    }

    /// Closes idle indexes periodically, and returns when the service must exit.
    fn wait_for_stop(&self, stop_receiver: &Receiver<StopReason>, lock: &File, endpoint: &Endpoint) -> StopReason {
        let mut active_at = Instant::now();
        loop {
            if let Ok(reason) = stop_receiver.recv_timeout(IDLE_CHECK_INTERVAL) {
                return reason;
            }
            self.handler.close_idle_indexes();
            if self.connection_count.load(Ordering::Relaxed) > 0 {
                active_at = Instant::now();
            } else if let Some(used_at) = self.handler.get_last_use() {
                active_at = active_at.max(used_at);
            }
            // Without these files no client can find this service, and the next client starts another.
            if !endpoint.is_lock_file_current(lock) || !transport::socket_exists(&endpoint.get_socket_path()) {
                return StopReason::RunFilesDeleted;
            }
            if active_at.elapsed() > SERVICE_IDLE_TIMEOUT {
                return StopReason::Idle;
            }
        }
    }
}

/// Returns the locked file, or `None` if another service holds the lock, in which case that one is asked to index
/// `root`.
fn acquire_service_lock(endpoint: &Endpoint, root: Option<&Path>) -> io::Result<Option<File>> {
    let client = Client::new(endpoint.clone(), None);
    // The holder may not be listening yet, or may be exiting.
    for _ in 0..MAX_LOCK_ATTEMPTS {
        // The file is closed between attempts, because Windows may delay its deletion by `quiver stop` until then.
        let lock = File::open(endpoint.get_lock_file_path())?;
        if lock.try_lock().is_ok() {
            return Ok(endpoint.is_lock_file_current(&lock).then_some(lock));
        }
        drop(lock);
        if client.start_indexing(root) {
            break;
        }
        thread::sleep(LOCK_RETRY_DELAY);
    }
    Ok(None)
}
