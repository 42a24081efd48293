//! Replaces a set of files without losing a concurrent writer's data.
//!
//! A comparison before a rename leaves a window in which another program can write to the old file. Where the
//! filesystem can, the two files are therefore exchanged, and the displaced one is compared again. If it was written
//! to, it is exchanged back. The displaced files are deleted last, so a rollback normally writes nothing.

use std::collections::BTreeSet;
use std::fs::File;
use std::io;
use std::path::Path;

use parking_lot::Mutex;
use quiver_os::{FileStat, Interruption};

use super::parallel::try_for_each_index;
use super::record::IdentityFingerprint;
use super::target::{TargetFile, open_without_writers, read_content};
use super::{FileChange, Journal, Rollback};
use crate::access::AccessChecker;
use crate::platform::{self, ReplaceMethod};
use crate::{Error, FileError};

/// The disk serves the syncs that are waiting together in one commit.
const SYNC_THREAD_COUNT: usize = 24;
/// A write to a file that has been unchanged for this long changes its mtime, however coarse the filesystem's clock.
const MIN_STABLE_AGE_SECONDS: u64 = 60;

pub(super) struct AtomicReplacer<'a> {
    journal: &'a Journal<'a>,
    checker: &'a AccessChecker<'a>,
    id: &'a str,
    changes: &'a [&'a FileChange],
    states: Vec<Mutex<FileState>>,
    rollback: Mutex<Rollback>,
}

#[derive(Clone, Copy)]
enum FileState {
    /// The path is untouched. The temporary file, if there is one, is quiver's.
    Original,
    /// The path has the new content, and the temporary path has the original, which had this fingerprint.
    Exchanged(IdentityFingerprint),
    /// The path has the new content, and there is no temporary file.
    Replaced,
    /// A rollback has dealt with the path. Any temporary file that it left holds another program's data.
    Finished,
}

impl<'a> AtomicReplacer<'a> {
    pub fn new(
        journal: &'a Journal<'a>,
        checker: &'a AccessChecker<'a>,
        id: &'a str,
        changes: &'a [&'a FileChange],
    ) -> AtomicReplacer<'a> {
        let states = changes.iter().map(|_| Mutex::new(FileState::Original)).collect();
        AtomicReplacer { journal, checker, id, changes, states, rollback: Mutex::default() }
    }

    /// Syncs every new file beside its original, so that a full disk stops the change while nothing has changed.
    /// Returns their fingerprints. After an error here or in `replace_files`, the caller must call `roll_back`.
    pub fn write_temp_files(&self) -> Result<Vec<IdentityFingerprint>, Error> {
        let fingerprints = Mutex::new(vec![IdentityFingerprint::default(); self.changes.len()]);
        self.for_each_target(SYNC_THREAD_COUNT, |index, target| {
            target.write_temp_file(&self.changes[index].after)?;
            let fingerprint = IdentityFingerprint::from_path(&target.temp_path)?;
            fingerprints.lock()[index] = fingerprint;
            Ok(())
        })?;
        Ok(fingerprints.into_inner())
    }

    /// Moves every temporary file into place, and returns when that is durable.
    pub fn replace_files(&self) -> Result<(), Error> {
        let thread_count = self.changes.len().div_ceil(16).min(4);
        self.for_each_target(thread_count, |index, target| self.replace_file(index, target))?;
        self.sync_directories()?;
        // A writer that had resolved the path before the exchange has had the time of the syncs to open the file.
        try_for_each_index(self.changes.len(), thread_count, |index| {
            self.run_on_target(index, |target| self.remove_displaced_file(index, target))
        })
    }

    /// Restores every file that was replaced, and removes the temporary files.
    pub fn roll_back(self) -> Rollback {
        let has_replaced_files = self.states.iter().any(|state| !matches!(*state.lock(), FileState::Original));
        let restored = try_for_each_index(self.changes.len(), SYNC_THREAD_COUNT, |index| {
            let is_untouched = matches!(*self.states[index].lock(), FileState::Original);
            // One failure must not stop the restoration of the other files.
            if let Err(error) = self.run_on_target(index, |target| self.restore_file(index, target))
                && !is_untouched
            {
                self.rollback.lock().error.get_or_insert(error);
            }
            Ok(())
        });
        let synced = if has_replaced_files { restored.and_then(|()| self.sync_directories()) } else { restored };
        let mut rollback = self.rollback.into_inner();
        rollback.error = rollback.error.or(synced.err());
        rollback.edited_paths.sort();
        rollback
    }

    fn for_each_target(
        &self,
        max_threads: usize,
        step: impl Fn(usize, &TargetFile<'_>) -> io::Result<()> + Sync,
    ) -> Result<(), Error> {
        try_for_each_index(self.changes.len(), max_threads, |index| {
            if (self.journal.is_cancelled)() || quiver_os::is_termination_requested() {
                return Err(Interruption::Cancelled.into());
            }
            self.run_on_target(index, |target| step(index, target))
        })
    }

    fn run_on_target(&self, index: usize, step: impl FnOnce(&TargetFile<'_>) -> io::Result<()>) -> Result<(), Error> {
        let path = &self.changes[index].path;
        let target = TargetFile::open(self.checker, self.id, path);
        target.and_then(|target| step(&target)).map_err(|error| Error::from_path(path, error))
    }

    fn sync_directories(&self) -> Result<(), Error> {
        let directories: BTreeSet<&Path> = self.changes.iter().filter_map(|change| change.path.parent()).collect();
        let directories = Vec::from_iter(directories);
        try_for_each_index(directories.len(), SYNC_THREAD_COUNT, |index| {
            platform::sync_directory(directories[index]).map_err(|error| Error::from_path(directories[index], error))
        })
    }

    fn replace_file(&self, index: usize, target: &TargetFile<'_>) -> io::Result<()> {
        let change = self.changes[index];
        let original = open_without_writers(target.path)?;
        let metadata = target.path.symlink_metadata()?;
        let stat = FileStat::from_metadata(&metadata);
        if stat.compute_fingerprint() != change.fingerprint
            || !is_old_or_content_equal(&original, &stat, &change.before)?
        {
            return Err(create_concurrent_write_error());
        }
        if target.swap_in_temp_file(original)? == ReplaceMethod::Rename {
            *self.states[index].lock() = FileState::Replaced;
            return Ok(());
        }
        let fingerprint = IdentityFingerprint::from_metadata(&metadata);
        *self.states[index].lock() = FileState::Exchanged(fingerprint);
        self.verify_displaced_file(index, target, fingerprint)
    }

    fn remove_displaced_file(&self, index: usize, target: &TargetFile<'_>) -> io::Result<()> {
        let FileState::Exchanged(fingerprint) = *self.states[index].lock() else { return Ok(()) };
        self.verify_displaced_file(index, target, fingerprint)?;
        target.remove_temp_file()?;
        *self.states[index].lock() = FileState::Replaced;
        Ok(())
    }

    /// Fails if another program has written to the displaced file or may still do so. That file is then restored at
    /// once, before the same program can write to the new one too.
    fn verify_displaced_file(
        &self,
        index: usize,
        target: &TargetFile<'_>,
        fingerprint: IdentityFingerprint,
    ) -> io::Result<()> {
        if is_displaced_file_intact(target, fingerprint, &self.changes[index].before) {
            return Ok(());
        }
        if let Err(error) = self.restore_file(index, target) {
            self.rollback.lock().error.get_or_insert(Error::from_path(target.path, error));
        }
        Err(create_concurrent_write_error())
    }

    /// Puts the original back. Bytes that another program has appended to the new file are appended to it in turn.
    fn restore_file(&self, index: usize, target: &TargetFile<'_>) -> io::Result<()> {
        let change = self.changes[index];
        let state = *self.states[index].lock();
        match state {
            FileState::Original => return target.remove_temp_file(),
            FileState::Finished => return Ok(()),
            FileState::Replaced if target.path.is_file() => target.write_temp_file(&change.before)?,
            FileState::Replaced | FileState::Exchanged(_) => {}
        }
        let current = open_without_writers(target.path).and_then(|file| Ok((read_content(&file)?.0, file)));
        let is_temp_file_expendable = match current {
            Ok((content, file)) if content.starts_with(&change.after) => {
                let method = target.swap_in_temp_file(file)?;
                *self.states[index].lock() = FileState::Finished;
                copy_appended_bytes(target, method, content, &change.after)?
            }
            _ => {
                self.rollback.lock().edited_paths.push(change.path.clone());
                *self.states[index].lock() = FileState::Finished;
                match state {
                    FileState::Exchanged(fingerprint) => is_displaced_file_intact(target, fingerprint, &change.before),
                    _ => true,
                }
            }
        };
        if is_temp_file_expendable {
            return target.remove_temp_file();
        }
        let version = target.preserve_temp_file()?;
        self.rollback.lock().preserved_versions.push(version);
        Ok(())
    }
}

/// Appends to the restored file what follows `written` in the file that it displaced. `last_content` is what that
/// file held just before. Returns false if the displaced file holds other data, or may yet be written to.
fn copy_appended_bytes(
    target: &TargetFile<'_>,
    method: ReplaceMethod,
    last_content: Vec<u8>,
    written: &[u8],
) -> io::Result<bool> {
    let content = match method {
        ReplaceMethod::Rename => last_content,
        ReplaceMethod::Exchange => match open_without_writers(&target.temp_path).and_then(|file| read_content(&file)) {
            Ok((content, _)) => content,
            Err(_) => return Ok(false),
        },
    };
    match content.strip_prefix(written) {
        None => Ok(false),
        Some([]) => Ok(true),
        Some(appended) if method == ReplaceMethod::Exchange => Ok(target.append(appended).is_ok()),
        Some(appended) => target.append(appended).map(|()| true),
    }
}

fn is_displaced_file_intact(target: &TargetFile<'_>, fingerprint: IdentityFingerprint, original: &[u8]) -> bool {
    let Ok(Some(file)) = platform::try_open_without_writers(&target.temp_path) else { return false };
    let Ok(metadata) = target.temp_path.symlink_metadata() else { return false };
    // The exchange has set the ctime, so the age is that of the content.
    let stat = FileStat::from_metadata(&metadata);
    let stat = FileStat { changed: stat.modified, ..stat };
    IdentityFingerprint::from_metadata(&metadata) == fingerprint
        && is_old_or_content_equal(&file, &stat, original).unwrap_or(false)
}

/// Compares the content of a recently changed file, since a second write within one clock tick keeps its times.
fn is_old_or_content_equal(file: &File, stat: &FileStat, expected: &[u8]) -> io::Result<bool> {
    Ok(stat.get_age().as_secs() > MIN_STABLE_AGE_SECONDS || read_content(file)?.0 == expected)
}

fn create_concurrent_write_error() -> io::Error {
    io::Error::other(FileError::ConcurrentWrite)
}

/// Fails if `path` is known in advance not to be replaceable.
pub(super) fn check_replaceable(checker: &AccessChecker<'_>, path: &Path) -> Result<(), FileError> {
    checker.check_file(path)?;
    let (file, metadata) = quiver_os::open_file(path)?;
    if platform::get_link_count(&file, &metadata)? > 1 {
        return Err(FileError::HardLinked);
    }
    // A rename needs no permission on the file itself, so its permissions have to be enforced here.
    if metadata.permissions().readonly() || !platform::is_writable(path) {
        return Err(FileError::ReadOnly);
    }
    Ok(())
}
