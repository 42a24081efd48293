//! The settings, and the discovery of es.exe and Everything.exe.

use std::path::PathBuf;
use std::time::Duration;

use quiver_http::Secret;
use quiver_os::join_env_path;

use crate::{platform, wsl};

/// This is the default port of dsh-everything, so that a server that it enabled is found.
const DEFAULT_PORT: u16 = 5151;

/// The locations of Everything and the setup actions that are allowed. The default allows none.
#[derive(Clone, Default, PartialEq)]
pub struct Settings {
    /// Whether the caller has no fallback. A failed channel is then retried without a cooldown.
    pub is_required: bool,
    pub es_path: Option<PathBuf>,
    pub everything_path: Option<PathBuf>,
    /// The directory into which quiver installs es.exe.
    pub install_dir: PathBuf,
    pub auto_start: bool,
    pub auto_install: bool,
    pub http_auto_enable: bool,
    /// The port of the HTTP server. Zero disables the HTTP channel.
    pub http_port: Option<u16>,
    pub http_username: String,
    pub http_password: Secret,
    pub timeout: Duration,
}

impl Settings {
    /// Returns whether a search is worth trying. It opens no socket or file, because every indexed search calls it.
    pub fn may_be_reachable(&self) -> bool {
        self.is_required || self.has_explicit_location() || wsl::is_wsl() || platform::find_running_instance().is_some()
    }

    /// Returns whether the user configured a port or the path of es.exe.
    pub fn has_explicit_location(&self) -> bool {
        self.http_port.is_some_and(|port| port != 0) || self.es_path.is_some()
    }

    pub(crate) fn get_http_port(&self) -> Option<u16> {
        let get_default_port =
            || (wsl::is_wsl() || platform::find_running_instance().is_some()).then_some(DEFAULT_PORT);
        self.http_port.or_else(get_default_port).filter(|&port| port != 0)
    }

    pub(crate) fn get_es_install_path(&self) -> PathBuf {
        self.install_dir.join("es.exe")
    }

    pub(crate) fn find_es(&self) -> Option<PathBuf> {
        // WSL escapes the quotes in a Windows program's arguments, and es.exe would search for the backslashes.
        if wsl::is_wsl() {
            return None;
        }
        self.es_path.clone().or_else(|| {
            let dsh_directory = join_env_path("LOCALAPPDATA", r"dsh-everything\bin");
            let everything_directory = self.find_everything().and_then(|program| Some(program.parent()?.to_owned()));
            find_executable(
                "es.exe",
                [self.install_dir.clone()].into_iter().chain(dsh_directory).chain(everything_directory),
            )
        })
    }

    pub(crate) fn find_everything(&self) -> Option<PathBuf> {
        let parents = ["ProgramFiles", "ProgramFiles(x86)", "LOCALAPPDATA"];
        let directories = parents.into_iter().filter_map(|parent| join_env_path(parent, "Everything"));
        self.everything_path.clone().or_else(|| find_executable("Everything.exe", directories))
    }
}

/// Searches for `name` in `directories`, and on Windows also in `PATH`.
pub(crate) fn find_executable(name: &str, directories: impl IntoIterator<Item = PathBuf>) -> Option<PathBuf> {
    let path = if cfg!(windows) { quiver_os::get_path_directories() } else { Vec::new() };
    quiver_os::find_executable(name, directories.into_iter().chain(path))
}
