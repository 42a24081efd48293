//! Enforces which paths a caller may write.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use cap_std::ambient_authority;
use cap_std::fs::Dir;
use parking_lot::Mutex;

use crate::{FileError, platform};

/// The paths that a caller may write.
#[derive(Clone, Debug)]
pub enum WriteAccess {
    Unrestricted,
    /// Paths inside this resolved directory, except git directories and `.git` files, whose hooks and config run
    /// programs outside any sandbox.
    WithinRoot(PathBuf),
}

/// Why a [`WriteAccess`] forbids a path. Each message follows that path, or the name of its argument.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum AccessError {
    #[error("it is outside the workspace, which takes full access")]
    OutsideRoot,
    #[error("it is inside .git, which takes full access")]
    InsideDotGit,
    #[error("it is inside a git directory, which takes full access")]
    InsideGitDirectory,
}

impl WriteAccess {
    /// Fails if the file or directory `path` may not be written. `path` must have its links resolved.
    pub fn check_path(&self, path: &Path) -> Result<(), AccessError> {
        self.check_components(path)?;
        if matches!(self, WriteAccess::WithinRoot(_)) && find_git_directory(path).is_some() {
            return Err(AccessError::InsideGitDirectory);
        }
        Ok(())
    }

    /// Applies the rules that need no system call.
    fn check_components(&self, path: &Path) -> Result<(), AccessError> {
        let WriteAccess::WithinRoot(root) = self else { return Ok(()) };
        if !path.starts_with(root) {
            return Err(AccessError::OutsideRoot);
        }
        if path.iter().any(is_dot_git) {
            return Err(AccessError::InsideDotGit);
        }
        Ok(())
    }
}

/// Enforces a [`WriteAccess`] for the files of one change, and inspects the ancestors of each directory only once.
///
/// It keeps only the root open, because a change can have more directories than a process may have descriptors.
pub(crate) struct AccessChecker<'a> {
    access: &'a WriteAccess,
    root_handle: OnceLock<Dir>,
    /// The file id that each allowed directory had when it was checked.
    allowed_directories: Mutex<HashMap<PathBuf, (u64, u64)>>,
}

impl AccessChecker<'_> {
    pub fn new(access: &WriteAccess) -> AccessChecker<'_> {
        AccessChecker { access, root_handle: OnceLock::new(), allowed_directories: Mutex::default() }
    }

    /// Fails if the file `path` may not be written. The write itself must use [`Self::open_parent_directory`].
    pub fn check_file(&self, path: &Path) -> Result<(), AccessError> {
        self.access.check_components(path)?;
        let (WriteAccess::WithinRoot(_), Some(directory)) = (self.access, path.parent()) else { return Ok(()) };
        if self.allowed_directories.lock().contains_key(directory) {
            return Ok(());
        }
        self.check_directory(directory)
    }

    /// Opens the directory that contains the file `path`, if that file may be written.
    ///
    /// A link that has replaced a directory since the check cannot lead out of the root. If it leads to another
    /// directory inside the root, the identity differs and the check is repeated.
    pub fn open_parent_directory(&self, path: &Path) -> io::Result<Dir> {
        let to_io_error = |error| io::Error::other(FileError::Access(error));
        self.access.check_components(path).map_err(to_io_error)?;
        let directory = path.parent().ok_or(io::ErrorKind::InvalidInput)?;
        let WriteAccess::WithinRoot(root) = self.access else {
            return Dir::open_ambient_dir(directory, ambient_authority());
        };
        let handle = self.open_under_root(root, directory)?.into_std_file();
        let identity = platform::get_file_id(&handle)?;
        let is_allowed = || self.allowed_directories.lock().get(directory) == Some(&identity);
        if !is_allowed() {
            self.check_directory(directory).map_err(to_io_error)?;
            // The check went by path, so it may have inspected another directory than the open one.
            if !is_allowed() {
                return Err(io::Error::other(FileError::ConcurrentWrite));
            }
        }
        Ok(Dir::from_std_file(handle))
    }

    fn open_under_root(&self, root: &Path, directory: &Path) -> io::Result<Dir> {
        let root_handle = match self.root_handle.get() {
            Some(handle) => handle,
            None => {
                let handle = Dir::open_ambient_dir(root, ambient_authority())?;
                self.root_handle.get_or_init(|| handle)
            }
        };
        if directory == root {
            return root_handle.try_clone();
        }
        root_handle.open_dir(directory.strip_prefix(root).map_err(io::Error::other)?)
    }

    fn check_directory(&self, directory: &Path) -> Result<(), AccessError> {
        let handle = Dir::open_ambient_dir(directory, ambient_authority());
        let file_id = handle.and_then(|handle| platform::get_file_id(&handle.into_std_file()));
        if find_git_directory(directory).is_some() {
            return Err(AccessError::InsideGitDirectory);
        }
        if let Ok(file_id) = file_id {
            self.allowed_directories.lock().insert(directory.to_owned(), file_id);
        }
        Ok(())
    }
}

/// Returns whether `name` is `.git`. Windows ignores a name's case and its trailing dots and spaces.
fn is_dot_git(name: &OsStr) -> bool {
    name.to_string_lossy().trim_end_matches(['.', ' ']).eq_ignore_ascii_case(".git")
}

/// Returns the git directory that is or contains `path`, whatever its name, at one `stat` for each ancestor.
///
/// A work tree that is checked out inside a bare repository is not part of that repository's git directory.
pub(crate) fn find_git_directory(path: &Path) -> Option<&Path> {
    let git_directory = path.ancestors().find(|directory| is_git_directory(directory))?;
    let mut inner_paths = path.ancestors().take_while(|&inner| inner != git_directory);
    if inner_paths.any(quiver_git::is_work_tree_root) { None } else { Some(git_directory) }
}

/// Tests the layout alone. `HEAD` is not parsed, so a damaged repository or one in a newer format is protected too.
fn is_git_directory(directory: &Path) -> bool {
    let has_head = directory.join("HEAD").symlink_metadata().is_ok_and(|metadata| !metadata.is_dir());
    // A linked work tree's git directory names the one that has the objects and refs in `commondir`.
    has_head
        && (directory.join("objects").is_dir() && directory.join("refs").is_dir()
            || directory.join("commondir").is_file())
}
