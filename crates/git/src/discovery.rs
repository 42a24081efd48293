//! Decides which directories are the top of a git work tree.

use std::path::{Path, PathBuf};

use crate::repository_files::{FileDependencies, GitDirectories};

/// Returns the nearest of `directory` and its ancestors that is the top of a work tree.
pub fn find_work_tree_root(directory: &Path) -> Option<&Path> {
    directory.ancestors().find(|directory| is_work_tree_root(directory))
}

/// Returns the git directory that `root` shares with the other worktrees of its repository, or `None` if `root` is not
/// the top of a work tree.
pub fn find_common_directory(root: &Path) -> Option<PathBuf> {
    if !is_work_tree_root(root) {
        return None;
    }
    Some(GitDirectories::discover(root, &mut FileDependencies::default())?.common_directory)
}

/// Returns whether `directory` has a `.git` file, or a `.git` directory with `objects` or `HEAD`.
///
/// As in git, an empty `.git` directory is not a repository. Unlike in git, a damaged or unreadable one is, so that the
/// files that it ignores stay hidden.
pub fn is_work_tree_root(directory: &Path) -> bool {
    detect_work_tree_root(directory, |_| {})
}

/// Returns [`is_work_tree_root`], and passes each entry inside `.git` to `track_path` before testing it. A caller that
/// caches the result must check those entries again, because `git init` fills a directory that already exists.
pub fn detect_work_tree_root(directory: &Path, mut track_path: impl FnMut(&Path)) -> bool {
    let dot_git = directory.join(".git");
    let Ok(metadata) = dot_git.metadata() else { return false };
    if !metadata.is_dir() {
        return true;
    }
    // `objects` is first because `HEAD` changes with every checkout.
    for name in ["objects", "HEAD"] {
        let entry = dot_git.join(name);
        track_path(&entry);
        if entry.try_exists().unwrap_or(true) {
            return true;
        }
    }
    false
}
