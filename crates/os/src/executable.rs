//! Lookup of executables.

use std::env;
use std::path::PathBuf;

/// Returns the executable `name` in the first of `directories` that has one. A Windows app alias, such as `winget`,
/// counts as one.
///
/// A relative directory is skipped, because it could resolve to an executable in an untrusted repository.
pub fn find_executable(name: &str, directories: impl IntoIterator<Item = PathBuf>) -> Option<PathBuf> {
    directories
        .into_iter()
        .filter(|directory| directory.is_absolute())
        .filter_map(|directory| which::which_in(directory.join(name), None::<&str>, &directory).ok())
        // On Windows, `which` also accepts a dangling symbolic link.
        .find(|path| !path.is_symlink() || path.is_file())
}

/// Returns the directories of `PATH`, for [`find_executable`].
pub fn get_path_directories() -> Vec<PathBuf> {
    env::var_os("PATH").map(|path| env::split_paths(&path).collect()).unwrap_or_default()
}

/// Joins `relative_path` to the directory in the environment variable `variable`, if that is set.
pub fn join_env_path(variable: &str, relative_path: &str) -> Option<PathBuf> {
    env::var_os(variable).map(|directory| PathBuf::from(directory).join(relative_path))
}

#[cfg(all(test, unix))]
mod tests {
    use std::fs::{self, Permissions};
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    #[test]
    fn find_executable_skips_relative_directories_and_non_executables() {
        let [non_executable, executable] = [0o644, 0o755].map(|mode| {
            let directory = tempfile::tempdir().unwrap();
            fs::write(directory.path().join("tool"), "").unwrap();
            fs::set_permissions(directory.path().join("tool"), Permissions::from_mode(mode)).unwrap();
            directory
        });
        let to_root: PathBuf = env::current_dir().unwrap().iter().skip(1).map(|_| "..").collect();
        let relative = to_root.join(executable.path().strip_prefix("/").unwrap());
        assert!(relative.join("tool").is_file());
        let directories = [relative, non_executable.path().to_owned(), executable.path().to_owned()];
        assert_eq!(find_executable("tool", directories), Some(executable.path().join("tool")));
    }
}
