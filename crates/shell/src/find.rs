//! Finds the installed shells.

use std::path::{Path, PathBuf};
use std::{env, fmt};

use quiver_os::{find_executable, get_path_directories, join_env_path};

use crate::install::{GIT_ARCHIVE, POWERSHELL_ARCHIVE, ShellArchive};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Shell {
    Bash,
    PowerShell,
}

impl Shell {
    pub const ALL: [Shell; 2] = [Shell::Bash, Shell::PowerShell];

    /// Returns the system's executable for this shell, or else the one that quiver installed under `directory`.
    pub fn find_executable(self, directory: &Path) -> Option<PathBuf> {
        let find_installed = || self.get_archive()?.find_installed_executable(directory);
        match self {
            Shell::Bash => find_bash().or_else(find_installed),
            Shell::PowerShell => find_powershell().or_else(find_installed),
        }
    }

    /// Returns the pinned release on Windows. Other platforms install shells with their package managers.
    pub fn get_archive(self) -> Option<ShellArchive<'static>> {
        cfg!(windows).then_some(if self == Shell::Bash { GIT_ARCHIVE } else { POWERSHELL_ARCHIVE })
    }
}

impl fmt::Display for Shell {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(if *self == Shell::Bash { "bash" } else { "PowerShell 7" })
    }
}

/// Returns the first bash on `PATH`, or else in a default installation directory.
fn find_bash() -> Option<PathBuf> {
    if !cfg!(windows) {
        let default_directories = ["/bin", "/usr/bin", "/usr/local/bin", "/opt/homebrew/bin"].map(PathBuf::from);
        return find_executable("bash", get_path_directories().into_iter().chain(default_directories));
    }
    let default_directories = [
        ("ProgramFiles", r"Git\bin"),
        ("LOCALAPPDATA", r"Programs\Git\bin"),
        ("USERPROFILE", r"scoop\apps\git\current\bin"),
        ("SystemDrive", r"\msys64\usr\bin"),
    ];
    find_windows_bash(
        &get_path_directories(),
        default_directories.into_iter().filter_map(|(variable, relative_path)| join_env_path(variable, relative_path)),
    )
}

fn find_windows_bash(
    path_directories: &[PathBuf],
    default_directories: impl Iterator<Item = PathBuf>,
) -> Option<PathBuf> {
    // Git's installer puts only `cmd` on PATH. Its `bin\bash.exe` sets up the rest of the Unix tools.
    let git_bin_directories = path_directories
        .iter()
        .filter(|directory| directory.join("git.exe").is_file())
        .filter_map(|directory| Some(directory.parent()?.join("bin")));
    let directories = git_bin_directories
        .chain(path_directories.iter().filter(|directory| !is_wsl_launcher(directory)).cloned())
        .chain(default_directories);
    find_executable("bash.exe", directories)
}

/// Returns PowerShell 7. Windows's built-in `powershell.exe` is an older version, and is never returned.
fn find_powershell() -> Option<PathBuf> {
    let directories = get_path_directories().into_iter().chain(join_env_path("ProgramFiles", r"PowerShell\7"));
    find_executable(&format!("pwsh{}", env::consts::EXE_SUFFIX), directories)
}

/// Returns whether `directory` holds WSL's `bash.exe`, which starts Linux, where the command's paths differ.
fn is_wsl_launcher(directory: &Path) -> bool {
    directory.file_name().is_some_and(|name| {
        ["System32", "Sysnative", "WindowsApps"].iter().any(|launcher| name.eq_ignore_ascii_case(launcher))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn windows_lookup_prefers_git_bash_and_skips_wsl_launcher() {
        let temp_directory = tempfile::tempdir().unwrap();
        let resolve_path = |path: &str| temp_directory.path().join(path);
        for file in
            ["system32/bash.exe", "WindowsApps/bash.exe", "other/bash.exe", "Git/cmd/git.exe", "Git/bin/bash.exe"]
        {
            std::fs::create_dir_all(resolve_path(file).parent().unwrap()).unwrap();
            std::fs::write(resolve_path(file), "").unwrap();
            #[cfg(unix)]
            std::fs::set_permissions(resolve_path(file), std::os::unix::fs::PermissionsExt::from_mode(0o755)).unwrap();
        }
        let path = ["system32/", "WindowsApps", "other", "Git/cmd"].map(resolve_path);
        assert_eq!(find_windows_bash(&path, [].into_iter()), Some(resolve_path("Git/bin/bash.exe")));
        assert_eq!(
            find_windows_bash(&path[..2], [resolve_path("Git/bin")].into_iter()),
            Some(resolve_path("Git/bin/bash.exe"))
        );
        assert_eq!(find_windows_bash(&path[..2], [].into_iter()), None);
    }
}
