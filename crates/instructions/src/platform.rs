//! Decides whether other users can control a directory's instruction files.

#[cfg_attr(unix, path = "platform/unix.rs")]
#[cfg_attr(windows, path = "platform/windows.rs")]
mod implementation;

pub(crate) use implementation::{check_ownership, is_shared_directory};
