//! Starts the process of the service.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};
use std::{io, thread};

use parking_lot::Mutex;

use crate::endpoint::Endpoint;

const MIN_SPAWN_INTERVAL: Duration = Duration::from_millis(500);
/// A service that holds its lock this long after it was spawned is also listening.
const LISTEN_TIMEOUT: Duration = Duration::from_secs(1);
/// A spawn takes milliseconds, unless a virus scanner delays it.
const SPAWN_WAIT_TIMEOUT: Duration = Duration::from_secs(3);

/// This is held while any client in this process spawns a service.
static SPAWN_LOCK: Mutex<()> = Mutex::new(());

#[derive(Default)]
pub(crate) struct ServiceSpawner {
    /// The program that runs the service when given the arguments `service ROOT`.
    executable: Option<PathBuf>,
    workspace_spawned_at: Mutex<Option<Instant>>,
    disk_spawned_at: Mutex<Option<Instant>>,
    /// The time at which a spawned service last exited with an error.
    failed_at: Arc<Mutex<Option<Instant>>>,
}

impl ServiceSpawner {
    pub fn new(executable: Option<PathBuf>) -> ServiceSpawner {
        ServiceSpawner { executable, ..ServiceSpawner::default() }
    }

    pub fn can_spawn(&self) -> bool {
        self.executable.is_some()
    }

    /// Returns whether a spawned service has exited with an error after `time`.
    pub fn has_failed_since(&self, time: Instant) -> bool {
        self.failed_at.lock().is_some_and(|failed_at| failed_at > time)
    }

    /// Spawns a service that indexes `root`, or the whole disk if it is `None`, at most once per `MIN_SPAWN_INTERVAL`.
    pub fn spawn_service(&self, endpoint: &Endpoint, root: Option<&Path>) -> io::Result<()> {
        let Some(executable) = &self.executable else { return Ok(()) };
        let mut spawned_at = if root.is_some() { &self.workspace_spawned_at } else { &self.disk_spawned_at }.lock();
        if spawned_at.is_some_and(|time| time.elapsed() < MIN_SPAWN_INTERVAL) {
            return Ok(());
        }
        let _spawn_guard = SPAWN_LOCK.lock();
        // This comes first, so that every call reports a read-only cache, and none waits for a service in vain.
        endpoint.create_run_files()?;
        *spawned_at = Some(Instant::now());
        record_spawn_time(endpoint);
        let mut command = Command::new(quiver_os::get_stable_executable(executable, endpoint.cache_directory())?);
        command.arg("service").args(root).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
        let mut child = quiver_os::spawn_detached(&mut command)?;
        tracing::debug!(pid = child.id(), log = ?endpoint.get_log_path(), "spawned the service");
        let failed_at = self.failed_at.clone();
        let wait_for_exit = move || {
            if child.wait().is_ok_and(|status| status.code().is_some_and(|code| code != 0)) {
                *failed_at.lock() = Some(Instant::now());
            }
        };
        thread::Builder::new().spawn(wait_for_exit).map(drop)
    }
}

/// Returns whether a service holds the lock of `endpoint`, and was spawned over `LISTEN_TIMEOUT` ago.
pub(crate) fn has_service_finished_starting(endpoint: &Endpoint) -> bool {
    let Ok((lock, metadata)) = quiver_os::open_file(&endpoint.get_lock_file_path()) else { return false };
    metadata.modified().is_ok_and(|time| time.elapsed().is_ok_and(|age| age > LISTEN_TIMEOUT))
        && matches!(lock.try_lock_shared(), Err(std::fs::TryLockError::WouldBlock))
        && endpoint.is_lock_file_current(&lock)
}

/// Stores the current time as the mtime of the lock file, which may be that of a killed service, unless it is locked.
fn record_spawn_time(endpoint: &Endpoint) {
    if cfg!(unix)
        && let Ok(lock) = File::open(endpoint.get_lock_file_path())
        && lock.try_lock_shared().is_ok()
    {
        _ = lock.set_modified(SystemTime::now());
    }
}

/// Waits for a spawn in progress and blocks any later one. Call it before exiting with threads still running.
///
/// On Windows, an interrupted spawn leaves a partial copy of the executable, or a process that stays suspended.
pub fn wait_for_pending_spawn() {
    std::mem::forget(SPAWN_LOCK.try_lock_for(SPAWN_WAIT_TIMEOUT));
}
