//! The watchers and mount tables of each operating system.

#[cfg(any(test, not(target_os = "linux")))]
pub(crate) mod cookie;
#[cfg(windows)]
mod drives;
#[cfg(target_os = "linux")]
mod inotify;
#[cfg(target_os = "linux")]
mod mounts;
#[cfg(target_os = "macos")]
mod volumes;

use std::io;

#[cfg(not(target_os = "linux"))]
pub(crate) use cookie::{
    create_watcher, get_watch_limit, list_mounts_below, list_mounts_below as list_mount_points_below,
};
#[cfg(windows)]
pub(crate) use drives::list_mounts;
#[cfg(target_os = "linux")]
pub(crate) use inotify::{create_watcher, get_watch_limit};
#[cfg(target_os = "linux")]
pub(crate) use mounts::{list_mount_points_below, list_mounts, list_mounts_below};
#[cfg(target_os = "macos")]
pub(crate) use volumes::{disable_dataless_materialization, list_mounts};

/// Returns whether `error` means that [`disable_dataless_materialization`] prevented a download.
pub(crate) fn is_dataless_error(error: &io::Error) -> bool {
    cfg!(target_os = "macos") && error.kind() == io::ErrorKind::Deadlock
}

/// Does nothing, because only macOS downloads a directory in order to list it.
#[cfg(not(target_os = "macos"))]
pub(crate) fn disable_dataless_materialization() {}
