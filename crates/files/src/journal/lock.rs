//! Serialization of the writers of one directory tree, across threads and processes.
//!
//! A writer publishes the paths that it may change in a slot file, `write-N.lock`, and holds a shared lock on that file
//! while it plans and commits. It does so only if no locked slot names an ancestor or a descendant of those paths.
//! `write.lock` makes the test and the publication atomic. Writers of unrelated trees therefore never wait for each
//! other, and the operating system frees the slot of a process that is killed.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::Path;
use std::time::Duration;

use quiver_os::{Interruption, try_lock_file};

use super::Journal;
use crate::Error;

const REGISTRY_NAME: &str = "write.lock";
/// A slot file is this text followed by its paths, each ended by a NUL.
pub(super) const CONTENT_PREFIX: &str = "quiver write lock\n";

/// Excludes other writers from some trees until it is dropped.
pub struct WriteLock {
    _slot: LockedFile,
}

/// Unlocks explicitly, because a child process shares the descriptor between its `fork` and its `exec`.
struct LockedFile(File);

impl Drop for LockedFile {
    fn drop(&mut self) {
        _ = self.0.unlock();
    }
}

impl Journal<'_> {
    /// Waits for at most `timeout` until no other writer holds a tree that overlaps one of the resolved `paths`.
    pub fn lock_paths(&self, paths: &[&Path], timeout: Duration) -> Result<WriteLock, Error> {
        quiver_os::create_private_directory(&self.directory).map_err(|error| self.to_record_error(error))?;
        let lock = quiver_os::poll_until_ready(timeout, || {
            let lock = try_lock_paths(&self.directory, paths).map_err(|error| self.to_record_error(error))?;
            if lock.is_none() && (self.is_cancelled)() {
                return Err(Error::from(Interruption::Cancelled));
            }
            Ok(lock)
        })?;
        lock.ok_or(Error::LockTimeout(timeout))
    }
}

fn try_lock_paths(directory: &Path, paths: &[&Path]) -> io::Result<Option<WriteLock>> {
    let registry = LockedFile(open_lock_file(&directory.join(REGISTRY_NAME))?);
    if !try_lock_file(&registry.0, Duration::ZERO)? {
        return Ok(None);
    }
    let mut free_slot = None;
    for index in 0.. {
        let slot_path = directory.join(format!("write-{index}.lock"));
        if free_slot.is_some() && !slot_path.exists() {
            break;
        }
        let mut slot = LockedFile(open_lock_file(&slot_path)?);
        if try_lock_file(&slot.0, Duration::ZERO)? {
            free_slot.get_or_insert(slot_path);
        } else if has_overlap(&mut slot.0, paths)? {
            return Ok(None);
        }
    }
    let mut slot = open_lock_file(&free_slot.expect("the loop ends only with a free slot"))?;
    let mut content = CONTENT_PREFIX.to_owned();
    for path in paths {
        content.push_str(&path.to_string_lossy());
        content.push('\0');
    }
    slot.write_all(content.as_bytes())?;
    slot.set_len(content.len() as u64)?;
    // On Windows, an exclusive lock would keep other writers from reading the paths.
    slot.lock_shared()?;
    Ok(Some(WriteLock { _slot: LockedFile(slot) }))
}

fn has_overlap(slot: &mut File, paths: &[&Path]) -> io::Result<bool> {
    let mut content = String::new();
    slot.read_to_string(&mut content)?;
    let mut locked_paths = content.trim_start_matches(CONTENT_PREFIX).split_terminator('\0').map(Path::new);
    Ok(locked_paths.any(|locked_path| {
        paths.iter().any(|path| {
            let path = path.to_string_lossy();
            locked_path.starts_with(&*path) || Path::new(&*path).starts_with(locked_path)
        })
    }))
}

fn open_lock_file(path: &Path) -> io::Result<File> {
    quiver_os::get_private_open_options().read(true).write(true).create(true).truncate(false).open(path)
}

pub(super) fn is_lock_file_name(name: &str) -> bool {
    let index = name.strip_prefix("write-").and_then(|rest| rest.strip_suffix(".lock"));
    name == REGISTRY_NAME || index.is_some_and(|index| index.parse::<u32>().is_ok())
}
