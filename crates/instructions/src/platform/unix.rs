//! Checks owners and mode bits.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use crate::SkipReason;

const WORLD_WRITABLE: u32 = 0o002;
const STICKY: u32 = 0o1000;

/// Fails unless root or the current user owns each of `files`, and `directory` is not world-writable.
pub(crate) fn check_ownership(directory: &Path, files: [&Metadata; 2]) -> Result<(), SkipReason> {
    if files.iter().any(|file| ![0, rustix::process::geteuid().as_raw()].contains(&file.uid())) {
        return Err(SkipReason::ForeignOwner);
    }
    if !directory.metadata().is_ok_and(|metadata| metadata.mode() & WORLD_WRITABLE == 0) {
        return Err(SkipReason::WorldWritableDirectory);
    }
    Ok(())
}

/// Returns whether `directory` is world-writable and sticky. Some mounts make every directory world-writable.
pub(crate) fn is_shared_directory(directory: &Path) -> bool {
    directory.metadata().is_ok_and(|metadata| metadata.mode() & (WORLD_WRITABLE | STICKY) == WORLD_WRITABLE | STICKY)
}
