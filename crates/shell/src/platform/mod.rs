//! Process groups: sessions on Unix, and job objects on Windows.

#[cfg_attr(unix, path = "unix.rs")]
#[cfg_attr(windows, path = "windows.rs")]
mod system;

pub use system::run_reaper;
pub(crate) use system::{ProcessGroup, get_signal_name};
