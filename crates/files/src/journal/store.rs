//! The directory of undo records: their names, their states and their retention.

use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::Duration;

use quiver_os::{Retention, get_file_name};

use super::record::{RecordFile, RecordOrigin, UndoRecord};
use super::{FileChange, Journal, lock};
use crate::{Error, platform};

pub(super) const ID_PREFIX: char = 'u';

const DAY: Duration = Duration::from_hours(24);
const COMPLETED_RETENTION: Retention =
    Retention { max_age: DAY.saturating_mul(14), max_bytes: 1 << 30, max_count: 1000 };
const PENDING_RETENTION: Retention = Retention { max_age: DAY.saturating_mul(84), ..Retention::UNLIMITED };
/// Pruning opens every record, which takes longer than a small change. This file's mtime is that of the last pass.
const PRUNE_MARKER: &str = "prune.lock";
const PRUNE_INTERVAL: Duration = Duration::from_mins(1);
/// A record of this size triggers pruning however recent the last pass was.
const LARGE_RECORD_BYTES: u64 = 1 << 20;
/// The longest wait for a shared lock on a record to be released. Its holder needs it for one system call.
const SHARED_LOCK_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, PartialEq)]
pub(super) enum RecordState {
    Pending,
    Completed,
}

impl RecordState {
    fn get_suffix(self) -> &'static str {
        match self {
            RecordState::Pending => ".pending",
            RecordState::Completed => ".undo",
        }
    }

    /// Returns the id in `path`, if it is named as a record in this state.
    fn parse_id(self, path: &Path) -> Option<&str> {
        get_file_name(path).strip_suffix(self.get_suffix()).filter(|id| quiver_os::is_id(id, ID_PREFIX))
    }

    fn is_record(self, path: &Path) -> bool {
        // A process can be killed between creating a pending record and writing its header.
        self.parse_id(path).is_some()
            && (has_prefix(path, &UndoRecord::HEADER_PREFIXES)
                || self == RecordState::Pending && quiver_os::is_empty_file(path))
    }
}

/// Returns whether quiver created `path`, a file in the journal's directory, judging by its name and its first bytes.
pub fn is_journal_file(path: &Path) -> bool {
    let name = get_file_name(path);
    if name == PRUNE_MARKER || lock::is_lock_file_name(name) {
        return quiver_os::is_empty_file(path) || has_prefix(path, &[lock::CONTENT_PREFIX]);
    }
    RecordState::Pending.is_record(path) || RecordState::Completed.is_record(path)
}

fn has_prefix(path: &Path, prefixes: &[&str]) -> bool {
    let mut start = Vec::with_capacity(32);
    let read = quiver_os::open_file(path).and_then(|(file, _)| file.take(32).read_to_end(&mut start));
    read.is_ok() && prefixes.iter().any(|prefix| start.starts_with(prefix.as_bytes()))
}

impl Journal<'_> {
    /// Returns the changes that can be undone with their ids, the newest first. Interrupted changes are included.
    pub fn list_records(&self) -> Vec<(String, UndoRecord)> {
        let mut records = Vec::new();
        for state in [RecordState::Pending, RecordState::Completed] {
            for id in self.list_ids(state) {
                let Some(file) = self.open_record(&id, state) else { continue };
                // The owner of a pending record may have finished between the open and the lock test.
                if state == RecordState::Pending && (has_owner(&file) || !self.get_record_path(&id, state).exists()) {
                    continue;
                }
                if let Ok(record_file) = RecordFile::read(file) {
                    records.push((id, record_file.into_record()));
                }
            }
        }
        records.sort_by_key(|(_, record)| std::cmp::Reverse(record.time));
        records
    }

    /// Returns the header of the record `id` in either state.
    pub fn find_record(&self, id: &str) -> Option<UndoRecord> {
        let file =
            self.open_record(id, RecordState::Completed).or_else(|| self.open_record(id, RecordState::Pending))?;
        Some(RecordFile::read(file).ok()?.record)
    }

    pub(super) fn list_ids(&self, state: RecordState) -> Vec<String> {
        let entries = fs::read_dir(&self.directory).into_iter().flatten().flatten();
        entries.filter_map(|entry| state.parse_id(Path::new(&entry.file_name())).map(str::to_owned)).collect()
    }

    pub(super) fn get_record_path(&self, id: &str, state: RecordState) -> PathBuf {
        self.directory.join(format!("{id}{}", state.get_suffix()))
    }

    /// Opens a record for reading. `id` may be any text that a user gave.
    pub(super) fn open_record(&self, id: &str, state: RecordState) -> Option<File> {
        if !quiver_os::is_id(id, ID_PREFIX) {
            return None;
        }
        Some(quiver_os::open_file(&self.get_record_path(id, state)).ok()?.0)
    }

    /// Opens and locks the pending record `id`, unless a live process owns it.
    pub(super) fn claim_interrupted_record(&self, id: &str) -> Option<RecordFile> {
        self.open_record(id, RecordState::Pending)?;
        let file = File::options().read(true).write(true).open(self.get_record_path(id, RecordState::Pending)).ok()?;
        if !try_lock_unowned(&file) {
            return None;
        }
        // Its owner may have finished between the open and the lock.
        if !self.get_record_path(id, RecordState::Pending).exists() {
            return None;
        }
        RecordFile::read(file).ok()
    }

    /// Writes a locked record of `changes`, without syncing it.
    pub(super) fn create_record(
        &self,
        id: &str,
        state: RecordState,
        changes: &[&FileChange],
        origin: RecordOrigin,
    ) -> Result<RecordFile, Error> {
        quiver_os::create_private_directory(&self.directory)
            .and_then(|()| RecordFile::create(&self.get_record_path(id, state), changes, origin))
            .map_err(|error| self.to_record_error(error))
    }

    /// Changes the state of a record durably. After an error it is still in the state `from`.
    pub(super) fn move_record(&self, id: &str, from: RecordState, to: RecordState) -> Result<(), Error> {
        let source = self.get_record_path(id, from);
        let destination = self.get_record_path(id, to);
        fs::rename(&source, &destination).map_err(|error| self.to_record_error(error))?;
        platform::sync_directory(&self.directory).map_err(|error| {
            _ = fs::rename(&destination, &source);
            self.to_record_error(error)
        })
    }

    /// Deletes the records that exceed their retention, other than `newest_id`.
    pub(super) fn prune_records(&self, newest_id: &str) {
        let newest_path = self.get_record_path(newest_id, RecordState::Completed);
        let marker_path = self.directory.join(PRUNE_MARKER);
        let last_pass = marker_path.metadata().and_then(|metadata| metadata.modified());
        let is_recent = last_pass.is_ok_and(|time| time.elapsed().is_ok_and(|age| age < PRUNE_INTERVAL));
        if is_recent && newest_path.metadata().is_ok_and(|metadata| metadata.len() < LARGE_RECORD_BYTES) {
            return;
        }
        let marker = File::options().write(true).create(true).truncate(false).open(marker_path);
        _ = marker.and_then(|marker| marker.set_modified(std::time::SystemTime::now()));
        for (state, retention) in
            [(RecordState::Completed, COMPLETED_RETENTION), (RecordState::Pending, PENDING_RETENTION)]
        {
            quiver_os::prune_directory(
                &self.directory,
                retention,
                |path| state.is_record(path),
                |path| path == newest_path,
            );
        }
    }
}

/// Returns whether a live process owns the record `file`, which it does by holding an exclusive lock.
///
/// The test takes a shared lock, so that no other process mistakes this one for an owner.
fn has_owner(file: &File) -> bool {
    let is_locked = file.try_lock_shared().is_err();
    if !is_locked {
        _ = file.unlock();
    }
    is_locked
}

/// Locks the record `file` exclusively, unless it has an owner. Waits for the shared locks of [`has_owner`].
fn try_lock_unowned(file: &File) -> bool {
    let result = quiver_os::poll_until_ready(SHARED_LOCK_TIMEOUT, || match file.try_lock() {
        Ok(()) => Ok(Some(())),
        Err(error) if has_owner(file) => Err(error),
        Err(_) => Ok(None),
    });
    matches!(result, Ok(Some(())))
}
