//! The outcome of rolling back a failed change.

use std::fmt;
use std::path::PathBuf;

use super::join_paths;
use super::target::PreservedVersion;
use crate::Error;

/// What a rollback could not restore. It displays as sentences for the user.
#[derive(Debug, Default)]
pub struct Rollback {
    /// Another program rewrote these files after they were replaced, so they were left as they are.
    pub(super) edited_paths: Vec<PathBuf>,
    pub(super) preserved_versions: Vec<PreservedVersion>,
    pub(super) error: Option<Error>,
}

impl Rollback {
    /// Returns `cause` if the rollback was complete, and otherwise an [`Error::Unfinished`].
    pub(super) fn into_error(self, cause: Error) -> Error {
        if self.error.is_none() && self.edited_paths.is_empty() && self.preserved_versions.is_empty() {
            return cause;
        }
        Error::Unfinished { cause: Box::new(cause), rollback: Box::new(self) }
    }
}

impl fmt::Display for Rollback {
    fn fmt(&self, output: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.error {
            Some(error) => write!(output, "The rollback failed too: {error}. The next replace or undo tries again")?,
            None => write!(output, "The change was rolled back")?,
        }
        if !self.edited_paths.is_empty() {
            write!(output, ", except in files that were edited meanwhile: {}", join_paths(&self.edited_paths))?;
        }
        for version in &self.preserved_versions {
            write!(output, ". {version}")?;
        }
        Ok(())
    }
}
