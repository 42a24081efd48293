//! The operating system services that several crates need. This crate depends on no other crate of quiver.
//!
//! - Files: [`open_file`], [`FileStat`], [`write_atomically`] and [`create_private_directory`].
//! - Locks: [`try_lock_file`] and [`poll_until_ready`].
//! - Retention: [`prune_directory`] deletes the files that quiver created and that exceed a [`Retention`].
//! - Processes: [`find_executable`], [`capture_output`], [`spawn_detached`] and [`get_stable_executable`].
//! - Interruption: [`CancellationToken`] stops work, and [`TerminationGuard`] defers termination signals.
//! - Random identifiers: [`generate_id`] and [`generate_hex_id`].

mod atomic_write;
mod cancellation;
mod capture;
mod executable;
mod file;
mod id;
mod lock;
mod own_executable;
mod platform;
mod retention;
mod signals;

use std::io;
use std::process::{Child, Command};

pub use atomic_write::{rename_temp_file, write_atomically};
pub use cancellation::{CancellationToken, Interruption};
pub use capture::{CaptureError, CaptureLimits, CapturedOutput, capture_output};
pub use executable::{find_executable, get_path_directories, join_env_path};
pub use file::{
    DirectoryHandle, FileFingerprint, FileIdentity, FileStat, LISTING_HAS_METADATA, canonicalize_path, get_attributes,
    is_cloud_placeholder, is_hidden, is_local_filesystem, open_file, read_at, require_regular_file,
};
pub use id::{generate_hex_id, generate_id, is_hex, is_id};
pub use lock::{poll_until_ready, try_lock_file};
pub use own_executable::{
    EXECUTABLE_COPY_DIRECTORY, get_current_executable, get_stable_executable, is_executable_copy,
};
pub use platform::detach_process;
#[cfg(unix)]
pub use platform::require_current_user_ownership;
pub use platform::{create_private_directory, is_socket};
pub use retention::{Inventory, OwnedEntry, Retention, get_file_name, is_empty_file, prune_directory};
pub use signals::{TerminationGuard, is_termination_requested, wait_for_termination_guards};

/// The variable that identifies the descendants of a command that quiver runs. Each inherits it, even one that leaves
/// the process group, and is terminated with that command.
pub const COMMAND_MARKER_VARIABLE: &str = "QUIVER_COMMAND";

/// Starts `command` so that it is terminated neither with this process nor with a quiver command that this process
/// descends from.
pub fn spawn_detached(command: &mut Command) -> io::Result<Child> {
    platform::spawn_detached(command.env_remove(COMMAND_MARKER_VARIABLE))
}

/// Returns options that create a file for this user alone. On Windows, it inherits that from the user's profile.
pub fn get_private_open_options() -> std::fs::OpenOptions {
    #[cfg_attr(windows, expect(unused_mut))]
    let mut options = std::fs::OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options
}
