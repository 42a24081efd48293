//! Computes the `git status` code of one file, without running a program or writing to disk.
//!
//! [`Repositories`] maps a file to its `DirectoryContext`, which holds the ignore rules and attributes that apply and
//! the enclosing `Repository`. That loads the index and the staged changes once, and returns a [`StatusCode`].
//! The crate also lists each [`UnmergedFile`], in whose text [`find_conflict_blocks`] finds the conflicts.
//!
//! It differs from git where git would run a program or read other files:
//!
//! - A file that passes through a clean filter other than LFS, through `ident` or through `working-tree-encoding` is
//!   modified once its mtime changes, unless its bytes are the stored ones.
//! - A rename with edits is `A` when many files are staged, and so is a rename to a file added with `--intent-to-add`.
//! - `refs/replace` applies only to the commit of HEAD, and not to trees or blobs.
//! - A `.gitignore` or `.gitattributes` counts only if it is on disk.

mod base;
mod config;
mod content;
mod directory;
mod discovery;
mod head;
mod markers;
mod objects;
mod reftable;
mod remotes;
mod renames;
mod repository;
mod repository_files;
mod staged;
#[cfg(test)]
mod tests;
mod unmerged;

use std::{
    collections::HashMap,
    ffi::OsString,
    fmt,
    hash::{BuildHasher, RandomState},
    path::{Path, PathBuf},
    sync::{Arc, OnceLock},
};

pub use base::{BaseRegion, find_base_regions};
pub use discovery::{detect_work_tree_root, find_common_directory, find_work_tree_root, is_work_tree_root};
pub use markers::{ConflictBlock, ConflictSides, find_conflict_blocks};
use parking_lot::{Mutex, RwLock};
pub use remotes::Remote;
pub use unmerged::{ConflictStage, UnmergedFile};

use crate::{
    config::UserConfigPaths,
    directory::{DirectoryContext, WorkTree},
    repository_files::FileDependencies,
};

/// A cache of repositories, each of which is loaded on first use.
///
/// Replace the whole value when a `.git`, `.gitignore` or `.gitattributes` entry in the tree changes.
#[derive(Default)]
pub struct Repositories {
    /// The map is sharded so that threads in different directories use different locks.
    directories: [RwLock<HashMap<OsString, Arc<DirectoryContext>>>; 32],
    shard_hasher: RandomState,
    work_trees: Mutex<Vec<Arc<WorkTree>>>,
    preloaded_directories: Mutex<Vec<PathBuf>>,
    /// The entries that decided whether each `.git` directory is a repository.
    discovery_dependencies: Mutex<FileDependencies>,
    user_config_paths: OnceLock<Arc<UserConfigPaths>>,
}

impl Repositories {
    /// Returns the status of the regular file `file`, an absolute canonical path, in its nearest enclosing repository.
    ///
    /// Returns `None` if it is clean, ignored, inside `.git` or in no repository, or if the repository is unreadable.
    /// A file that git lists twice, as deleted from the index and as untracked, is `??`.
    pub fn get_status(&self, file: &Path) -> Option<StatusCode> {
        let directory = self.get_directory_context(file.parent()?);
        directory.get_repository()?.get_status(&directory, file)
    }

    /// Returns whether `file` is in a readable repository whose index lacks it. An ignored file counts as untracked.
    pub fn is_untracked(&self, file: &Path) -> bool {
        let Some((parent, name)) = file.parent().zip(file.file_name()) else { return false };
        let directory = self.get_directory_context(parent);
        let Some(repository) = directory.get_repository() else { return false };
        !repository.is_tracked(directory.get_git_path(name, &repository.config).as_ref())
    }

    /// Loads the repository that contains `directory`, so that a later query does not have to.
    pub fn preload(&self, directory: &Path) {
        let directory: PathBuf = directory.components().collect();
        self.get_directory_context(&directory).get_repository();
        let mut preloaded = self.preloaded_directories.lock();
        if !preloaded.contains(&directory) {
            preloaded.push(directory);
        }
    }

    /// Drops the repositories whose index, HEAD, config or rules changed, at about a dozen `stat` calls each, and
    /// detects a `git init` in a preloaded directory. Returns true if any earlier result may be out of date.
    pub fn refresh(&mut self) -> bool {
        if self.discovery_dependencies.get_mut().has_changed()
            || self
                .preloaded_directories
                .lock()
                .iter()
                .any(|path| self.get_directory_context(path).is_work_tree_root() != is_work_tree_root(path))
        {
            self.work_trees.get_mut().clear();
            *self.discovery_dependencies.get_mut() = FileDependencies::default();
            for shard in &mut self.directories {
                shard.get_mut().clear();
            }
            return true;
        }
        let stale: Vec<_> = self.work_trees.get_mut().extract_if(.., |tree| tree.is_stale()).collect();
        if stale.is_empty() {
            return false;
        }
        for shard in &mut self.directories {
            shard.get_mut().retain(|_, directory| !stale.iter().any(|tree| directory.is_in_work_tree(tree)));
        }
        true
    }

    fn get_directory_context(&self, path: &Path) -> Arc<DirectoryContext> {
        let key = path.as_os_str();
        let shard = &self.directories[self.shard_hasher.hash_one(key) as usize % self.directories.len()];
        if let Some(directory) = shard.read().get(key) {
            return directory.clone();
        }
        let track_path = |entry: &Path| _ = self.discovery_dependencies.lock().track_path(entry.to_owned());
        let directory = if detect_work_tree_root(path, track_path) {
            DirectoryContext::from_work_tree(self.get_or_create_work_tree(path))
        } else {
            path.parent()
                .and_then(|parent| DirectoryContext::from_parent(self.get_directory_context(parent), path))
                .unwrap_or_default()
        };
        shard.write().entry(key.to_owned()).or_insert(Arc::new(directory)).clone()
    }

    fn get_or_create_work_tree(&self, root: &Path) -> Arc<WorkTree> {
        let mut trees = self.work_trees.lock();
        if let Some(tree) = trees.iter().find(|tree| tree.root.as_os_str() == root.as_os_str()) {
            return tree.clone();
        }
        let user_paths =
            self.user_config_paths.get_or_init(|| Arc::new(UserConfigPaths::locate(&|name| std::env::var_os(name))));
        let tree = Arc::new(WorkTree::new(root, user_paths.clone()));
        trees.push(tree.clone());
        tree
    }
}

/// A porcelain v1 status: the index against HEAD, then the file against the index. It displays trimmed, as `M` or `??`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct StatusCode(pub [u8; 2]);

impl fmt::Display for StatusCode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(String::from_utf8_lossy(&self.0).trim())
    }
}
