//! Recognizes the directories that are world-writable by default by their paths. Access control lists are not read.

use std::fs::Metadata;
use std::path::Path;

use crate::SkipReason;

/// Fails if `directory` is a drive's root or is inside a shared directory.
pub(crate) fn check_ownership(directory: &Path, _: [&Metadata; 2]) -> Result<(), SkipReason> {
    if directory.ancestors().any(is_shared_directory) || directory.parent().is_none() {
        return Err(SkipReason::WorldWritableDirectory);
    }
    Ok(())
}

/// Returns whether `directory` is `%PUBLIC%` or `%ProgramData%`.
pub(crate) fn is_shared_directory(directory: &Path) -> bool {
    ["PUBLIC", "ProgramData"].into_iter().filter_map(std::env::var_os).any(|shared| directory == Path::new(&shared))
}
