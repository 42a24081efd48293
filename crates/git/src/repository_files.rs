//! Reads a repository's metadata files, and records their `stat` data to detect changes.

use std::{
    fs,
    path::{Path, PathBuf},
};

use bstr::ByteSlice;
use gix_index::{entry::Stat, fs::Metadata};

/// The files that a repository was loaded from, including those that did not exist.
#[derive(Default)]
pub struct FileDependencies(Vec<(PathBuf, Option<Stat>)>);

impl FileDependencies {
    /// Records the state of `path` and returns it. Call it before reading, so that a concurrent write is detected.
    pub fn track_path(&mut self, path: PathBuf) -> PathBuf {
        if !self.0.iter().any(|(known, _)| *known == path) {
            self.0.push((path.clone(), stat_path(&path)));
            // Dotfiles are often symlinks into a checkout, and an edit changes only the target.
            if path.is_symlink()
                && let Ok(target) = path.canonicalize()
            {
                self.track_path(target);
            }
        }
        path
    }

    pub fn read_tracked(&mut self, path: PathBuf) -> Option<Vec<u8>> {
        read_regular_file(&self.track_path(path))
    }

    pub fn has_changed(&self) -> bool {
        self.0.iter().any(|(path, before)| stat_path(path) != *before)
    }
}

fn stat_path(path: &Path) -> Option<Stat> {
    let metadata = Metadata::from_path_no_follow(path).ok()?;
    // A directory's times are ignored, because those of `.git` change with every lock file.
    if metadata.is_dir() { Some(Stat::default()) } else { Stat::from_fs(&metadata).ok() }
}

/// Returns the contents of `path` if it is a regular file. Opening a FIFO would block forever.
pub fn read_regular_file(path: &Path) -> Option<Vec<u8>> {
    path.is_file().then(|| fs::read(path).ok())?
}

/// Returns the contents of a `.gitignore` or `.gitattributes` in the work tree. As in git, a symlink is not followed.
pub fn read_rule_file(path: &Path) -> Option<Vec<u8>> {
    /// Git ignores a larger rule file too.
    const MAX_RULE_FILE_BYTES: u64 = 100 << 20;
    let metadata = path.symlink_metadata().ok()?;
    (metadata.is_file() && metadata.len() < MAX_RULE_FILE_BYTES).then(|| fs::read(path).ok())?
}

/// The directories that hold a repository's state. They differ in a linked worktree.
#[derive(Clone)]
pub struct GitDirectories {
    /// Holds HEAD and the index.
    pub git_directory: PathBuf,
    /// Holds objects, branches and config.
    pub common_directory: PathBuf,
}

impl GitDirectories {
    pub fn discover(root: &Path, dependencies: &mut FileDependencies) -> Option<Self> {
        let dot_git = root.join(".git");
        let git_directory = match dependencies.read_tracked(dot_git.clone()) {
            Some(link) => resolve_git_link(root, link.strip_prefix(b"gitdir: ")?)?,
            None => dot_git,
        };
        let common_directory = match read_regular_file(&git_directory.join("commondir")) {
            Some(link) => resolve_git_link(&git_directory, &link)?,
            None => git_directory.clone(),
        };
        Some(Self { git_directory, common_directory })
    }

    /// Returns the same layout under `path`, which is absolute or relative to the common directory.
    pub fn relocate(&self, path: &Path) -> Self {
        let common_directory = self.common_directory.join(path);
        let git_directory = match self.git_directory.file_name() {
            Some(name) if self.git_directory != self.common_directory => common_directory.join("worktrees").join(name),
            _ => common_directory.clone(),
        };
        Self { git_directory, common_directory }
    }
}

/// Resolves `link` against `base`. The result is canonical, because `includeIf "gitdir:"` matches on the text, and a
/// verbatim Windows path keeps its `..`.
fn resolve_git_link(base: &Path, link: &[u8]) -> Option<PathBuf> {
    let path = base.join(link.trim_ascii_end().to_path().ok()?);
    Some(path.canonicalize().unwrap_or(path))
}
