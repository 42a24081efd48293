//! Restores the originals of a change or an undo whose process was killed.
//!
//! A file is restored only if it has both the digest and the fingerprint in the record, which proves that it is the
//! very file that quiver wrote. Each recovery is itself recorded, so that it can be undone.

use std::path::{Path, PathBuf};
use std::{fmt, fs, io};

use super::record::{IdentityFingerprint, RecordFile, RecordOrigin, compute_digest};
use super::replacer::check_replaceable;
use super::store::{ID_PREFIX, RecordState};
use super::target::{PreservedVersion, TargetFile, read_content};
use super::undo::{FileVersion, read_version};
use super::{FileChange, Journal, join_paths, run_with_termination_deferred};
use crate::Error;
use crate::access::AccessChecker;

/// The outcome of recovering one interrupted change. It displays as a note for the user.
#[derive(Default)]
pub struct Recovery {
    pub id: String,
    pub restored_paths: Vec<PathBuf>,
    /// These files still hold the change, because they are outside the root or the caller may not write them.
    pub remaining_paths: Vec<PathBuf>,
    /// These files differ from their originals, and nothing proves that quiver was the last to write them.
    pub unproven_paths: Vec<PathBuf>,
    /// The id that undoes the recovery, if it restored any file.
    undo_id: Option<String>,
    /// This is true once the record is no longer pending.
    pub is_finished: bool,
    /// This is true for a version 1 record, in which no file can be proven.
    pub lacks_fingerprints: bool,
    preserved_versions: Vec<PreservedVersion>,
    error: Option<Error>,
    description: String,
}

impl Recovery {
    /// Returns whether the recovery changed anything or failed.
    pub fn should_report(&self) -> bool {
        self.is_finished || self.undo_id.is_some() || self.error.is_some() || !self.preserved_versions.is_empty()
    }
}

impl fmt::Display for Recovery {
    fn fmt(&self, output: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(output, "The earlier change {} to {} was interrupted", self.id, self.description)?;
        match (&self.error, &self.undo_id) {
            (Some(error), _) => write!(output, ", and cannot be rolled back: {error}")?,
            (None, Some(undo_id)) => {
                let count = self.restored_paths.len();
                write!(output, ". {count} file(s) have been rolled back; undo=\"{undo_id}\" reverses that")?;
            }
            (None, None) => write!(output, ". No file was rolled back")?,
        }
        if !self.unproven_paths.is_empty() {
            let paths = join_paths(&self.unproven_paths);
            write!(
                output,
                ". {} file(s) that may have been edited since are left: {paths}",
                self.unproven_paths.len()
            )?;
            if self.is_finished {
                write!(output, ". If they hold just that change, undo=\"{}\" restores them", self.id)?;
            }
        }
        if !self.remaining_paths.is_empty() {
            write!(output, ". {} file(s) outside this workspace still hold it", self.remaining_paths.len())?;
        }
        for version in &self.preserved_versions {
            write!(output, ". {version}")?;
        }
        Ok(())
    }
}

impl Journal<'_> {
    /// Rolls back the files under `root` of each interrupted change that has a file under `root` or `inspected_path`.
    /// The caller holds the write lock on `root`.
    pub fn recover_interrupted_changes(&self, root: &Path, inspected_path: &Path) -> Vec<Recovery> {
        let mut recoveries = Vec::new();
        for id in self.list_ids(RecordState::Pending) {
            // Locking another project's record would make that project's own recovery skip it.
            let is_relevant = self.find_record(&id).is_some_and(|record| {
                record.paths().any(|path| path.starts_with(root) || path.starts_with(inspected_path))
            });
            if is_relevant {
                recoveries.extend(self.recover_record(&id, root));
            }
        }
        recoveries
    }

    /// Rolls back the files under `root` of the change `id`, if it was interrupted.
    pub fn recover_record(&self, id: &str, root: &Path) -> Option<Recovery> {
        let record_file = self.claim_interrupted_record(id)?;
        let first_path = record_file.record.paths().next()?.display();
        let description = match record_file.record.files.len() {
            1 => first_path.to_string(),
            file_count => format!("{first_path} and {} more", file_count - 1),
        };
        let lacks_fingerprints = !record_file.record.requires_fingerprints();
        let mut recovery = Recovery { id: id.to_owned(), description, lacks_fingerprints, ..Recovery::default() };
        let describe_success = |&(): &()| format!("Only the earlier change {id} was rolled back");
        let restore = || self.restore_proven_files(&record_file, root, &mut recovery);
        recovery.error = run_with_termination_deferred(restore, describe_success).err();
        Some(recovery)
    }

    fn restore_proven_files(
        &self,
        record_file: &RecordFile,
        root: &Path,
        recovery: &mut Recovery,
    ) -> Result<(), Error> {
        let fingerprints = record_file.read_fingerprints().map_err(|error| self.to_record_error(error))?;
        let has_started = fingerprints.is_some() || recovery.lacks_fingerprints;
        let mut changes = Vec::new();
        let mut has_unvisited_files = false;
        let checker = AccessChecker::new(&self.access);
        for (index, path) in record_file.record.paths().enumerate() {
            let fingerprint = fingerprints.as_ref().map(|fingerprints| fingerprints[index]);
            if !path.starts_with(root) || checker.check_file(path).is_err() {
                has_unvisited_files = true;
                if IdentityFingerprint::from_path(path).is_ok_and(|current| Some(current) == fingerprint) {
                    recovery.remaining_paths.push(path.to_owned());
                }
                continue;
            }
            let was_unreplaced = Self::clean_up_temp_file(&checker, record_file, index, fingerprint, recovery)
                .map_err(|error| Error::from_path(path, error))?;
            if was_unreplaced || !has_started {
                continue;
            }
            match read_version(record_file, index)? {
                FileVersion::Before => {}
                FileVersion::After(change, current)
                    if Some(current) == fingerprint && check_replaceable(&checker, path).is_ok() =>
                {
                    changes.push(change);
                }
                FileVersion::After(..) | FileVersion::Other => recovery.unproven_paths.push(path.to_owned()),
            }
        }
        if !changes.is_empty() {
            recovery.undo_id = Some(self.apply_recovery(&checker, &recovery.id, &Vec::from_iter(&changes))?);
            recovery.restored_paths = changes.into_iter().map(|change| change.path).collect();
        }
        if has_unvisited_files {
            return Ok(());
        }
        if recovery.unproven_paths.is_empty() {
            let record_path = self.get_record_path(&recovery.id, RecordState::Pending);
            fs::remove_file(record_path).map_err(|error| self.to_record_error(error))?;
        } else {
            if !recovery.lacks_fingerprints {
                record_file.append_unproven_marker().map_err(|error| self.to_record_error(error))?;
            }
            // The originals of those files may exist nowhere else.
            self.move_record(&recovery.id, RecordState::Pending, RecordState::Completed)?;
        }
        recovery.is_finished = true;
        Ok(())
    }

    /// Removes the temporary file of the entry at `index`, or keeps it under another name if it holds another
    /// program's data. Returns whether it proves that the file does not hold quiver's new content.
    fn clean_up_temp_file(
        checker: &AccessChecker<'_>,
        record_file: &RecordFile,
        index: usize,
        fingerprint: Option<IdentityFingerprint>,
        recovery: &mut Recovery,
    ) -> io::Result<bool> {
        let entry = &record_file.record.files[index];
        let open = || {
            let target = TargetFile::open(checker, &recovery.id, entry.path())?;
            io::Result::Ok((target.temp_path.symlink_metadata()?, target))
        };
        let (metadata, target) = match open() {
            Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => {
                return Ok(false);
            }
            result => result?,
        };
        // No file is exchanged before the fingerprints are recorded.
        let Some(fingerprint) = fingerprint else { return target.remove_temp_file().map(|()| true) };
        let (content, _) = read_content(&quiver_os::open_file(&target.temp_path)?.0)?;
        // A restoration that was interrupted leaves a prefix of the original.
        if compute_digest(&content) == entry.after || record_file.read_original(index)?.starts_with(&content) {
            target.remove_temp_file()?;
        } else {
            recovery.preserved_versions.push(target.preserve_temp_file()?);
        }
        Ok(IdentityFingerprint::from_metadata(&metadata) == fingerprint)
    }

    /// Restores files under the pending record `id`, and returns the id that undoes that.
    fn apply_recovery(
        &self,
        checker: &AccessChecker<'_>,
        id: &str,
        inverse_changes: &[&FileChange],
    ) -> Result<String, Error> {
        // An undo skips the files that already hold their originals, so this record is valid from the start.
        let undo_id = quiver_os::generate_id(ID_PREFIX);
        let record_file =
            self.create_record(&undo_id, RecordState::Completed, inverse_changes, RecordOrigin::Recovery)?;
        let restore = || {
            self.sync_record(&record_file)?;
            self.restore_originals(checker, id, inverse_changes).map_err(|(error, rollback)| rollback.into_error(error))
        };
        restore().inspect_err(|_| _ = fs::remove_file(self.get_record_path(&undo_id, RecordState::Completed)))?;
        Ok(undo_id)
    }
}
