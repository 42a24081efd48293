//! Opening files, and reading their metadata in the same form on every platform.

mod fingerprint;
#[cfg_attr(unix, path = "file/unix.rs")]
#[cfg_attr(windows, path = "file/windows.rs")]
mod system;

use std::fs::{File, Metadata};
use std::io;
use std::path::{Path, PathBuf};

pub use fingerprint::{FileFingerprint, FileStat};
use serde::{Deserialize, Serialize};
pub use system::{
    DirectoryHandle, LISTING_HAS_METADATA, get_attributes, is_cloud_placeholder, is_hidden, is_local_filesystem,
    read_at,
};

/// Identifies a file or directory on this machine, independently of its content.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct FileIdentity(pub(crate) u64, pub(crate) u64);

/// Opens a regular file for reading. Anything else is an error, and does not block even if it is a FIFO.
pub fn open_file(path: &Path) -> io::Result<(File, Metadata)> {
    require_regular_file(system::open_for_reading(path)?)
}

/// Returns `file` and its metadata. Fails unless it is a regular file.
pub fn require_regular_file(file: File) -> io::Result<(File, Metadata)> {
    let metadata = file.metadata()?;
    if !metadata.is_file() {
        return Err(io::Error::new(io::ErrorKind::InvalidInput, "not a regular file"));
    }
    Ok((file, metadata))
}

/// Returns `path` with every link resolved, without Windows's `\\?\` prefix where that is optional.
pub fn canonicalize_path(path: &Path) -> std::io::Result<PathBuf> {
    dunce::canonicalize(path)
}
