//! The lock that a client holds while it scans, so that the daemon pauses indexing.

use std::fs::File;

use crate::endpoint::Endpoint;

/// A shared file lock that a client holds while it scans. It is also released when the process exits.
pub struct ScanLockGuard(#[expect(dead_code, reason = "closing the file releases the lock")] File);

impl ScanLockGuard {
    pub(crate) fn acquire(endpoint: &Endpoint) -> Option<ScanLockGuard> {
        let file = open_scan_lock_file(endpoint)?;
        file.try_lock_shared().ok()?;
        Some(ScanLockGuard(file))
    }
}

/// Returns whether any client of `endpoint` holds a [`ScanLockGuard`].
pub fn is_scan_running(endpoint: &Endpoint) -> bool {
    open_scan_lock_file(endpoint).is_some_and(|file| file.try_lock().is_err())
}

fn open_scan_lock_file(endpoint: &Endpoint) -> Option<File> {
    let path = endpoint.get_verified_run_directory()?.join("scanning");
    File::options().read(true).append(true).create(true).open(path).ok()
}
