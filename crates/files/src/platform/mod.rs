//! What differs between operating systems when a file is replaced.

#[cfg_attr(unix, path = "unix.rs")]
#[cfg_attr(windows, path = "windows/mod.rs")]
mod system;

use std::ffi::OsStr;
use std::path::Path;

pub(crate) use system::*;

/// How a temporary file took the place of another file.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum ReplaceMethod {
    /// The other file is now at the temporary path.
    Exchange,
    /// The other file is gone.
    Rename,
}

/// Returns the name of `path` in the open directory that it is passed with.
fn get_entry_name(path: &Path) -> &OsStr {
    path.file_name().unwrap_or_default()
}
