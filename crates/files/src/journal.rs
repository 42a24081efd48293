//! Atomic changes to sets of files, and their undo records.
//!
//! The originals are synced to a record before any file is replaced. The record is `ID.pending` until the last
//! replacement is durable, and then `ID.undo`. An undo makes it pending again until every original is back. Its process
//! holds an exclusive lock on a pending record, so one without that lock was interrupted, and
//! [`Journal::recover_interrupted_changes`] restores its originals. That rolls an interrupted change back, and
//! completes an interrupted undo.

mod lock;
mod parallel;
mod record;
mod recovery;
mod replacer;
mod rollback;
mod store;
mod target;
mod undo;

use std::fs;
use std::path::{Path, PathBuf};

pub use lock::WriteLock;
use quiver_os::{FileFingerprint, Interruption, TerminationGuard};
pub use record::UndoRecord;
use record::{RecordFile, RecordOrigin};
pub use recovery::Recovery;
use replacer::AtomicReplacer;
pub use rollback::Rollback;
use store::RecordState;
pub use store::is_journal_file;

use crate::access::AccessChecker;
use crate::{Error, WriteAccess, platform};

/// A file's whole content, before and after.
pub struct FileChange {
    /// The absolute path, with its links resolved.
    pub path: PathBuf,
    pub before: Vec<u8>,
    pub after: Vec<u8>,
    /// The version that `before` was read from.
    pub(crate) fingerprint: FileFingerprint,
}

impl FileChange {
    pub(crate) fn get_total_bytes(&self) -> u64 {
        (self.before.len() + self.after.len()) as u64
    }
}

/// One user's undo records, with the rights of one caller.
pub struct Journal<'a> {
    pub directory: PathBuf,
    pub access: WriteAccess,
    /// Returns true to cancel the change, which is then rolled back. It is polled before each step. It is a closure and
    /// not a token so that tests can inject a fault at a given step.
    pub is_cancelled: &'a (dyn Fn() -> bool + Sync),
}

impl Journal<'_> {
    /// Both versions of every file are held in memory.
    pub(crate) const MAX_CHANGE_BYTES: u64 = 1 << 30;

    /// Fails with the list of the files in `changes` that cannot be replaced, if there are any.
    pub fn check_changes(&self, changes: &[&FileChange]) -> Result<(), Error> {
        check_all_replaceable(&AccessChecker::new(&self.access), changes)
    }

    /// Applies all of `changes` or none, and returns the id that undoes them.
    pub fn commit_changes(&self, changes: &[&FileChange]) -> Result<String, Error> {
        let checker = AccessChecker::new(&self.access);
        check_all_replaceable(&checker, changes)?;
        let describe_success = |id: &String| format!("The change was made. Its undo id is {id}");
        let id = run_with_termination_deferred(|| self.apply_changes(&checker, changes), describe_success)?;
        self.prune_records(&id);
        Ok(id)
    }

    fn apply_changes(&self, checker: &AccessChecker<'_>, changes: &[&FileChange]) -> Result<String, Error> {
        let id = quiver_os::generate_id(store::ID_PREFIX);
        let record_file = self.create_record(&id, RecordState::Pending, changes, RecordOrigin::Change)?;
        let replacer = AtomicReplacer::new(self, checker, &id, changes);
        let apply = || {
            // These syncs share the disk's commits with those of the temporary files.
            let (synced, fingerprints) =
                parallel::join(|| self.sync_record(&record_file), || replacer.write_temp_files());
            synced?;
            record_file.append_fingerprints(&fingerprints?).map_err(|error| self.to_record_error(error))?;
            replacer.replace_files()?;
            self.move_record(&id, RecordState::Pending, RecordState::Completed)
        };
        let Err(error) = apply() else { return Ok(id) };

        let rollback = replacer.roll_back();
        if rollback.error.is_none() && rollback.edited_paths.is_empty() {
            _ = fs::remove_file(self.get_record_path(&id, RecordState::Pending));
        } else if rollback.error.is_none() {
            // The originals of the edited files may exist nowhere else.
            _ = self.move_record(&id, RecordState::Pending, RecordState::Completed);
        }
        Err(rollback.into_error(error))
    }

    fn sync_record(&self, record_file: &RecordFile) -> Result<(), Error> {
        let synced = record_file.sync().and_then(|()| platform::sync_directory(&self.directory));
        synced.map_err(|error| self.to_record_error(error))
    }

    fn to_record_error(&self, error: std::io::Error) -> Error {
        Error::WriteRecord { directory: self.directory.clone(), error }
    }
}

fn check_all_replaceable(checker: &AccessChecker<'_>, changes: &[&FileChange]) -> Result<(), Error> {
    let mut file_errors = Vec::new();
    for change in changes {
        if let Err(error) = replacer::check_replaceable(checker, &change.path) {
            file_errors.push((change.path.clone(), error));
        }
    }
    if file_errors.is_empty() { Ok(()) } else { Err(Error::Files(file_errors)) }
}

/// Runs `operation` to its end even if a termination signal arrives, and then reports its outcome and terminates.
fn run_with_termination_deferred<T>(
    operation: impl FnOnce() -> Result<T, Error>,
    describe_success: impl FnOnce(&T) -> String,
) -> Result<T, Error> {
    let guard = TerminationGuard::acquire();
    let result = if quiver_os::is_termination_requested() { Err(Interruption::Cancelled.into()) } else { operation() };
    guard.release(|| match &result {
        Ok(value) => describe_success(value),
        Err(error @ Error::Unfinished { .. }) => error.to_string(),
        Err(_) => "Nothing was changed".to_owned(),
    });
    result
}

/// Joins the first ten of `paths`.
fn join_paths(paths: &[impl AsRef<Path>]) -> String {
    paths.iter().take(10).map(|path| path.as_ref().to_string_lossy()).collect::<Vec<_>>().join(", ")
}
