//! Decides which matching files a replacement across a directory must not change.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use parking_lot::Mutex;
use quiver_git::Repositories;

use crate::access::find_git_directory;

/// Why a file that matches is not changed.
#[derive(Clone, Copy)]
pub(super) enum SkipReason {
    GitDirectory,
    /// Such a file often holds secrets, and git has no copy of it.
    UntrackedHidden,
}

/// The rules for the files below one `path` argument. A file that `path` names is never skipped.
pub(super) struct SkipRules {
    scope_path: PathBuf,
    repositories: Repositories,
    /// Whether each directory seen so far is in a git directory under `scope_path`.
    git_directory_cache: Mutex<HashMap<PathBuf, bool>>,
}

impl SkipRules {
    pub(super) fn new(scope_path: &Path) -> SkipRules {
        SkipRules {
            scope_path: scope_path.to_owned(),
            repositories: Repositories::default(),
            git_directory_cache: Mutex::default(),
        }
    }

    /// Returns why the file `path` is skipped. This inspects the ancestors of each directory once, and loads the git
    /// index only for a hidden file.
    pub(super) fn find_reason(&self, path: &Path) -> Option<SkipReason> {
        if path.parent().is_some_and(|directory| self.is_in_git_directory(directory)) {
            return Some(SkipReason::GitDirectory);
        }
        if is_hidden_below(&self.scope_path, path) && self.repositories.is_untracked(path) {
            return Some(SkipReason::UntrackedHidden);
        }
        None
    }

    fn is_in_git_directory(&self, directory: &Path) -> bool {
        *self.git_directory_cache.lock().entry(directory.to_owned()).or_insert_with(|| {
            find_git_directory(directory).is_some_and(|git_directory| git_directory.starts_with(&self.scope_path))
        })
    }
}

/// Returns whether a component of `path` after `base` starts with a dot.
pub fn is_hidden_below(base: &Path, path: &Path) -> bool {
    let relative_path = path.strip_prefix(base).unwrap_or(path);
    relative_path.iter().any(|name| name.as_encoded_bytes().starts_with(b"."))
}
