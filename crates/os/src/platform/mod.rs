//! The implementations for Unix and for Windows.

#[cfg_attr(unix, path = "unix.rs")]
#[cfg_attr(windows, path = "windows.rs")]
mod system;

pub use system::detach_process;
#[cfg(unix)]
pub use system::require_current_user_ownership;
pub use system::{create_private_directory, is_socket};
pub(crate) use system::{hide_window, spawn_detached};
