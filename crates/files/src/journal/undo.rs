//! Restores the originals of a completed change.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use quiver_os::FileStat;

use super::record::{IdentityFingerprint, RecordFile, compute_digest};
use super::replacer::AtomicReplacer;
use super::store::RecordState;
use super::target::read_content;
use super::{FileChange, Journal, Rollback, check_all_replaceable, run_with_termination_deferred};
use crate::access::AccessChecker;
use crate::{Error, FileError};

/// Which version of a recorded change a file holds now.
pub(super) enum FileVersion {
    Before,
    /// The change restores the original, and the fingerprint is that of the file as it is.
    After(FileChange, IdentityFingerprint),
    /// The file has been edited, moved or removed.
    Other,
}

impl Journal<'_> {
    /// Restores all the files of the change `id` or none, and deletes its record. Returns the paths that it restored.
    pub fn undo_change(&self, id: &str) -> Result<Vec<PathBuf>, Error> {
        let record_file = self.claim_completed_record(id)?;
        let mut changes = Vec::new();
        let mut fingerprints = vec![IdentityFingerprint::default(); record_file.record.files.len()];
        let mut file_errors = Vec::new();
        let checker = AccessChecker::new(&self.access);
        for (index, path) in record_file.record.paths().enumerate() {
            checker.check_file(path).map_err(|error| Error::from_path(path, error))?;
            match read_version(&record_file, index)? {
                FileVersion::Before => {}
                FileVersion::After(change, fingerprint) => {
                    changes.push(change);
                    fingerprints[index] = fingerprint;
                }
                FileVersion::Other => file_errors.push((path.to_owned(), FileError::EditedSinceChange)),
            }
        }
        if !file_errors.is_empty() {
            return Err(Error::Files(file_errors));
        }
        let inverse_changes = Vec::from_iter(&changes);
        check_all_replaceable(&checker, &inverse_changes)?;

        let restore = || {
            record_file.append_fingerprints(&fingerprints).map_err(|error| self.to_record_error(error))?;
            self.move_record(id, RecordState::Completed, RecordState::Pending)?;
            if let Err((error, rollback)) = self.restore_originals(&checker, id, &inverse_changes) {
                if rollback.error.is_none() {
                    _ = self.move_record(id, RecordState::Pending, RecordState::Completed);
                }
                return Err(rollback.into_error(error));
            }
            _ = fs::remove_file(self.get_record_path(id, RecordState::Pending));
            Ok(())
        };
        run_with_termination_deferred(restore, |()| format!("The change {id} was undone"))?;
        Ok(changes.into_iter().map(|change| change.path).collect())
    }

    /// Applies `inverse_changes` under the pending record `id`, or rolls them back and returns the cause.
    pub(super) fn restore_originals(
        &self,
        checker: &AccessChecker<'_>,
        id: &str,
        inverse_changes: &[&FileChange],
    ) -> Result<(), (Error, Box<Rollback>)> {
        let replacer = AtomicReplacer::new(self, checker, id, inverse_changes);
        match replacer.write_temp_files().and_then(|_| replacer.replace_files()) {
            Ok(()) => Ok(()),
            Err(error) => Err((error, Box::new(replacer.roll_back()))),
        }
    }

    /// Opens the completed record `id` for appending, and locks it.
    fn claim_completed_record(&self, id: &str) -> Result<RecordFile, Error> {
        let path = self.get_record_path(id, RecordState::Completed);
        self.open_record(id, RecordState::Completed).ok_or(Error::UnknownUndoId)?;
        let open = || {
            let file = File::options().read(true).write(true).open(&path)?;
            file.lock()?;
            // Another undo may have finished while this one waited for the lock.
            path.metadata()?;
            RecordFile::read(file)
        };
        open().map_err(|error| match error.kind() {
            io::ErrorKind::NotFound => Error::UnknownUndoId,
            _ => Error::ReadRecord { path, error },
        })
    }
}

/// Compares the file of the entry at `index` with the digests in its record. Fails if the record is damaged.
pub(super) fn read_version(record_file: &RecordFile, index: usize) -> Result<FileVersion, Error> {
    let entry = &record_file.record.files[index];
    let path = entry.path();
    let Ok((content, metadata)) = read_unmoved_file(path) else { return Ok(FileVersion::Other) };
    let digest = compute_digest(&content);
    if digest == entry.before {
        return Ok(FileVersion::Before);
    }
    if digest != entry.after {
        return Ok(FileVersion::Other);
    }
    let original = record_file.read_original(index).map_err(|error| Error::from_path(path, error))?;
    let change = FileChange {
        path: path.to_owned(),
        before: content,
        after: original,
        fingerprint: FileStat::from_metadata(&metadata).compute_fingerprint(),
    };
    Ok(FileVersion::After(change, IdentityFingerprint::from_metadata(&metadata)))
}

/// Reads `path`, unless a link now leads it elsewhere.
fn read_unmoved_file(path: &Path) -> io::Result<(Vec<u8>, fs::Metadata)> {
    if quiver_os::canonicalize_path(path)? != path {
        return Err(io::ErrorKind::NotFound.into());
    }
    read_content(&quiver_os::open_file(path)?.0)
}
