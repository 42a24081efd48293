//! Replaces the services of other releases after an upgrade.

use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use quiver_os::{Retention, prune_directory};
use quiver_protocol::{Client, Endpoint, is_diagnostic_file};

const DISPLACEMENT_COOLDOWN: Duration = Duration::from_secs(24 * 60 * 60);
const MAX_DIAGNOSTIC_AGE: Duration = Duration::from_secs(30 * 24 * 60 * 60);

/// Stops the services of other releases than that of `endpoint`, since they hold watches that this one needs.
///
/// A release that was stopped in this way and started again within `DISPLACEMENT_COOLDOWN` is still in use. It stops no
/// other, or the two would restart each other indefinitely.
pub(crate) fn stop_other_releases(endpoint: &Endpoint) {
    let displaced_at = get_marker_path(endpoint).metadata().and_then(|metadata| metadata.modified());
    if displaced_at.is_ok_and(|time| time.elapsed().is_ok_and(|age| age < DISPLACEMENT_COOLDOWN)) {
        return;
    }
    for other in endpoint.list_release_endpoints() {
        if other != *endpoint && Client::new(other.clone(), None).stop_service().unwrap_or(false) {
            tracing::info!(lock = ?other.get_lock_file_path(), "stopped the service of another release");
            _ = fs::write(get_marker_path(&other), "\n");
        }
    }
}

/// Deletes the logs and incidents, of any release, that are older than `MAX_DIAGNOSTIC_AGE`.
pub(crate) fn delete_expired_diagnostics(endpoint: &Endpoint) {
    if let Some(directory) = endpoint.get_verified_run_directory() {
        let retention = Retention { max_age: MAX_DIAGNOSTIC_AGE, ..Retention::UNLIMITED };
        prune_directory(&directory, retention, is_diagnostic_file, |_| false);
    }
}

fn get_marker_path(endpoint: &Endpoint) -> PathBuf {
    endpoint.get_lock_file_path().with_extension("displaced")
}
