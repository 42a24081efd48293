//! Deletion of quiver's own files from a directory that may also hold a user's.
//!
//! The caller supplies the ownership test, `is_owned`. It receives the path of each regular file, directory and socket
//! in the directory, and recursively of those in each subdirectory that it accepts. A symbolic link is never tested,
//! followed or deleted. A subdirectory is deleted only when it is empty after its owned files are gone.

use std::cmp::Reverse;
use std::fs::{self, DirEntry};
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use crate::platform;

/// The limits on the owned entries of one directory.
#[derive(Clone, Copy, Debug)]
pub struct Retention {
    pub max_age: Duration,
    pub max_bytes: u64,
    pub max_count: usize,
}

impl Retention {
    pub const UNLIMITED: Retention = Retention { max_age: Duration::MAX, max_bytes: u64::MAX, max_count: usize::MAX };
}

/// Deletes the owned entries of `directory` that exceed `retention`, least recently modified first, and returns the
/// size in bytes of those that remain.
///
/// An entry for which `is_protected` is true is kept, and counts toward `max_bytes` and `max_count` before any other.
/// An entry that cannot be deleted is left for the next call.
pub fn prune_directory(
    directory: &Path,
    retention: Retention,
    is_owned: impl Fn(&Path) -> bool,
    is_protected: impl Fn(&Path) -> bool,
) -> u64 {
    let entries = Inventory::scan(directory, is_owned).owned;
    let (protected, mut candidates): (Vec<_>, Vec<_>) =
        entries.into_iter().partition(|entry| is_protected(&entry.path));
    candidates.sort_by_key(|entry| Reverse(entry.modified));

    let mut total_bytes: u64 = protected.iter().map(|entry| entry.byte_count).sum();
    let mut remaining_bytes = total_bytes;
    for (index, entry) in candidates.iter().enumerate() {
        total_bytes += entry.byte_count;
        let is_expired = entry.modified.elapsed().is_ok_and(|age| age > retention.max_age);
        let is_excess = total_bytes > retention.max_bytes || protected.len() + index >= retention.max_count;
        let is_deleted = (is_expired || is_excess) && entry.delete().is_ok();
        if !is_deleted {
            remaining_bytes += entry.byte_count;
        }
    }
    remaining_bytes
}

/// The contents of a directory, divided by an ownership test.
#[derive(Debug, Default)]
pub struct Inventory {
    pub owned: Vec<OwnedEntry>,
    /// The paths that failed the test, including those inside owned subdirectories.
    pub foreign: Vec<PathBuf>,
}

impl Inventory {
    /// Lists `directory`. The inventory is empty if `directory` cannot be read.
    pub fn scan(directory: &Path, is_owned: impl Fn(&Path) -> bool) -> Inventory {
        let mut inventory = Inventory::default();
        inventory.owned = scan_children(directory, &is_owned, &mut inventory.foreign);
        inventory
    }
}

/// A file that quiver created, or a directory that it created with the owned entries in it.
#[derive(Debug)]
pub struct OwnedEntry {
    pub path: PathBuf,
    /// The total size of the owned files.
    pub byte_count: u64,
    modified: SystemTime,
    /// This is `None` for a file.
    children: Option<Vec<OwnedEntry>>,
}

impl OwnedEntry {
    /// Deletes the owned files, and each directory that this empties. An error names the path that failed.
    pub fn delete(&self) -> io::Result<()> {
        let result = match &self.children {
            None => fs::remove_file(&self.path),
            Some(children) => {
                for child in children {
                    child.delete()?;
                }
                fs::remove_dir(&self.path)
            }
        };
        match result {
            Err(error) if !matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::DirectoryNotEmpty) => {
                Err(io::Error::new(error.kind(), format!("cannot delete {}: {error}", self.path.display())))
            }
            _ => Ok(()),
        }
    }
}

fn scan_children(directory: &Path, is_owned: &dyn Fn(&Path) -> bool, foreign: &mut Vec<PathBuf>) -> Vec<OwnedEntry> {
    let mut owned = Vec::new();
    for entry in fs::read_dir(directory).into_iter().flatten().flatten() {
        match scan_entry(&entry, is_owned, foreign) {
            Some(entry) => owned.push(entry),
            None => foreign.push(entry.path()),
        }
    }
    owned
}

fn scan_entry(entry: &DirEntry, is_owned: &dyn Fn(&Path) -> bool, foreign: &mut Vec<PathBuf>) -> Option<OwnedEntry> {
    let path = entry.path();
    // This does not follow a link. The type is tested first because `is_owned` would block on opening a FIFO.
    let metadata = entry.metadata().ok()?;
    let has_supported_type = metadata.is_file() || metadata.is_dir() || platform::is_socket(&metadata);
    if !has_supported_type || !is_owned(&path) {
        return None;
    }
    let modified = metadata.modified().ok()?;
    if !metadata.is_dir() {
        return Some(OwnedEntry { path, byte_count: metadata.len(), modified, children: None });
    }
    let children = scan_children(&path, is_owned, foreign);
    let byte_count = children.iter().map(|child| child.byte_count).sum();
    Some(OwnedEntry { path, byte_count, modified, children: Some(children) })
}

/// Returns the last component of `path`, or an empty string if there is none or it is not UTF-8.
pub fn get_file_name(path: &Path) -> &str {
    path.file_name().and_then(|name| name.to_str()).unwrap_or_default()
}

/// Returns whether `path` is a regular file of length zero, as every lock file is. A link is not followed.
pub fn is_empty_file(path: &Path) -> bool {
    path.symlink_metadata().is_ok_and(|metadata| metadata.is_file() && metadata.len() == 0)
}
