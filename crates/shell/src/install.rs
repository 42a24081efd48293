//! Installs a pinned shell for this user. Its directory is created atomically.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use quiver_http::{DownloadRequest, Verification};
use quiver_os::{CancellationToken, Retention, get_file_name};

const RENAME_TIMEOUT: Duration = Duration::from_secs(10);
/// Each installed shell has a file of this name, which lists the paths that were unpacked, one on each line.
const MANIFEST_NAME: &str = ".quiver-manifest";

/// A pinned upstream release of a shell.
pub struct ShellArchive<'a> {
    /// The name of its directory. It includes the version, so a new pin never overwrites a running shell.
    name: &'a str,
    url: &'a str,
    pub size_bytes: u64,
    sha256: &'a str,
    executable_path: &'a str,
    /// Unpacks the archive into a sibling directory, and returns that directory.
    unpack: fn(&Path, &CancellationToken) -> io::Result<PathBuf>,
}

pub(crate) const GIT_ARCHIVE: ShellArchive = ShellArchive {
    name: "git-2.56.0.2",
    url: "https://github.com/git-for-windows/git/releases/download/v2.56.0.windows.2/PortableGit-2.56.0.2-64-bit.7z.exe",
    size_bytes: 60_027_568,
    sha256: "075e158ef8e1f0ab80b347e245405d3eca735c2dc88fd8e032e137d0ca61f61b",
    executable_path: r"bin\bash.exe",
    unpack: run_self_extractor,
};

pub(crate) const POWERSHELL_ARCHIVE: ShellArchive = ShellArchive {
    name: "pwsh-7.6.6",
    url: "https://github.com/PowerShell/PowerShell/releases/download/v7.6.6/PowerShell-7.6.6-win-x64.zip",
    size_bytes: 106_328_873,
    sha256: "02fe458be20493fbdf43f61ea20610b811ee6c738ab1676c61b9cfcd1a33c860",
    executable_path: "pwsh.exe",
    unpack: extract_zip,
};

impl ShellArchive<'_> {
    /// Installs the shell under `directory` unless it is there, and returns its executable. `on_progress` receives the
    /// downloaded and the total byte count.
    pub fn install(
        &self,
        directory: &Path,
        on_progress: &dyn Fn(u64, u64),
        cancellation: &CancellationToken,
    ) -> io::Result<PathBuf> {
        quiver_os::create_private_directory(directory)?;
        let lock =
            File::options().write(true).create(true).truncate(false).open(self.get_sibling_path(directory, "lock"))?;
        poll_with_cancellation(cancellation, || Ok(quiver_os::try_lock_file(&lock, Duration::ZERO)?.then_some(())))?;
        if let Some(executable) = self.find_installed_executable(directory) {
            return Ok(executable);
        }
        // The lock allows a fixed name, under which the files of a killed process are found again.
        let temp_directory = self.get_sibling_path(directory, "draft");
        remove_directory_if_exists(&temp_directory)?;
        let result = self
            .download_and_unpack(&temp_directory, on_progress, cancellation)
            .and_then(|unpacked_directory| replace_installation(&unpacked_directory, &directory.join(self.name)));
        _ = remove_directory_if_exists(&temp_directory);
        result.map(|()| directory.join(self.name).join(self.executable_path))
    }

    pub(crate) fn find_installed_executable(&self, directory: &Path) -> Option<PathBuf> {
        Some(directory.join(self.name).join(self.executable_path)).filter(|executable| executable.is_file())
    }

    fn get_sibling_path(&self, directory: &Path, extension: &str) -> PathBuf {
        directory.join(format!("{}.{extension}", self.name))
    }

    fn download_and_unpack(
        &self,
        temp_directory: &Path,
        on_progress: &dyn Fn(u64, u64),
        cancellation: &CancellationToken,
    ) -> io::Result<PathBuf> {
        let download = DownloadRequest {
            url: self.url,
            max_bytes: self.size_bytes,
            verification: Verification::Sha256(self.sha256),
            get_variable: &|name| std::env::var(name).ok(),
            on_progress: &|bytes, _| on_progress(bytes, self.size_bytes),
            is_cancelled: &|| cancellation.check().is_err(),
        };
        let file = temp_directory.join(self.url.rsplit('/').next().unwrap_or(self.name));
        quiver_http::download_file(&download, &file).map_err(io::Error::other)?;
        let unpacked_directory = (self.unpack)(&file, cancellation)?;
        if !unpacked_directory.join(self.executable_path).is_file() {
            return Err(io::Error::other(format!("the archive contains no {}", self.executable_path)));
        }
        let mut manifest = String::new();
        append_paths(&unpacked_directory, Path::new(""), &mut manifest)?;
        fs::write(unpacked_directory.join(MANIFEST_NAME), manifest)?;
        Ok(unpacked_directory)
    }
}

/// The paths that the installer created in a directory of shells.
pub struct InstalledShells {
    paths: HashSet<PathBuf>,
    temporary_directories: Vec<PathBuf>,
}

impl InstalledShells {
    /// Reads the manifest of each shell in `directory`. A shell without a manifest has no owned file.
    pub fn read(directory: &Path) -> InstalledShells {
        let mut shells = InstalledShells { paths: HashSet::new(), temporary_directories: Vec::new() };
        for entry in fs::read_dir(directory).into_iter().flatten().flatten() {
            shells.add_manifest(&entry.path());
        }
        for archive in [GIT_ARCHIVE, POWERSHELL_ARCHIVE] {
            let lock = archive.get_sibling_path(directory, "lock");
            if quiver_os::is_empty_file(&lock) {
                shells.paths.insert(lock);
                shells.temporary_directories.push(archive.get_sibling_path(directory, "draft"));
            }
        }
        shells
    }

    /// Returns whether the installer created `path`.
    pub fn contains(&self, path: &Path) -> bool {
        self.paths.contains(path) || self.temporary_directories.iter().any(|directory| path.starts_with(directory))
    }

    fn add_manifest(&mut self, shell_directory: &Path) {
        let Ok(manifest) = fs::read_to_string(shell_directory.join(MANIFEST_NAME)) else { return };
        self.paths.extend(manifest.lines().chain([MANIFEST_NAME]).map(|path| shell_directory.join(path)));
        self.paths.insert(shell_directory.to_owned());
    }
}

/// Appends a line to `manifest` for each entry under the directory `relative_path` of `root`.
fn append_paths(root: &Path, relative_path: &Path, manifest: &mut String) -> io::Result<()> {
    for entry in fs::read_dir(root.join(relative_path))? {
        let entry = entry?;
        let path = relative_path.join(entry.file_name());
        manifest.push_str(&path.to_string_lossy());
        manifest.push('\n');
        if entry.file_type()?.is_dir() {
            append_paths(root, &path, manifest)?;
        }
    }
    Ok(())
}

fn extract_zip(file: &Path, _: &CancellationToken) -> io::Result<PathBuf> {
    let unpacked_directory = file.with_file_name("tree");
    zip::ZipArchive::new(io::BufReader::new(File::open(file)?))?.extract(&unpacked_directory)?;
    Ok(unpacked_directory)
}

/// Runs Git's self-extracting archive, including its post-install step. It uses the default destination, because the
/// option that sets one differs between releases.
fn run_self_extractor(file: &Path, cancellation: &CancellationToken) -> io::Result<PathBuf> {
    let mut child =
        Command::new(file).arg("-y").stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
    let status = poll_with_cancellation(cancellation, || child.try_wait())
        .inspect_err(|_| _ = child.kill().and_then(|()| child.wait()))?;
    if !status.success() {
        return Err(io::Error::other(format!("the self-extracting archive {} failed ({status})", file.display())));
    }
    Ok(file.with_file_name("PortableGit"))
}

/// Renames `unpacked_directory` to `target`. An existing `target` lacks its executable: the files in its manifest are
/// deleted, and the rest is renamed to a backup.
fn replace_installation(unpacked_directory: &Path, target: &Path) -> io::Result<()> {
    let directory = target.parent().unwrap_or(target);
    let shells = InstalledShells::read(directory);
    let retention = Retention { max_count: 0, ..Retention::UNLIMITED };
    quiver_os::prune_directory(
        directory,
        retention,
        |path| path.starts_with(target) && shells.contains(path),
        |_| false,
    );
    if target.symlink_metadata().is_ok() {
        let backup_name = format!("{}.old-{}", get_file_name(target), quiver_os::generate_hex_id());
        fs::rename(target, directory.join(backup_name))?;
    }
    // Windows cannot rename a directory while a virus scanner has a file in it open.
    let started_at = Instant::now();
    poll_with_cancellation(&CancellationToken::default(), || match fs::rename(unpacked_directory, target) {
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied && started_at.elapsed() < RENAME_TIMEOUT => {
            Ok(None)
        }
        result => result.map(Some),
    })
}

fn remove_directory_if_exists(directory: &Path) -> io::Result<()> {
    if directory.exists() { fs::remove_dir_all(directory) } else { Ok(()) }
}

/// Calls `attempt` until it returns a value or an error, or `cancellation` stops the wait.
fn poll_with_cancellation<T>(
    cancellation: &CancellationToken,
    mut attempt: impl FnMut() -> io::Result<Option<T>>,
) -> io::Result<T> {
    let value = quiver_os::poll_until_ready(Duration::MAX, || match attempt()? {
        None => cancellation.check().map(|()| None).map_err(io::Error::other),
        value => Ok(value),
    })?;
    Ok(value.expect("the timeout never expires"))
}

#[cfg(test)]
mod tests {
    use std::io::Write;
    use std::thread;

    use quiver_http::testing::{MockResponse, MockServer};

    use super::*;

    struct MockRelease {
        server: MockServer,
        url: String,
        size_bytes: u64,
        sha256: String,
        temp_directory: tempfile::TempDir,
    }

    impl MockRelease {
        fn from_body(body: Vec<u8>) -> MockRelease {
            let size_bytes = body.len() as u64;
            let sha256 = quiver_http::compute_sha256(&*body).unwrap();
            let server = MockServer::start(move |_| MockResponse::new(200, body.clone()));
            MockRelease {
                url: server.get_url() + "/shell",
                server,
                size_bytes,
                sha256,
                temp_directory: tempfile::tempdir().unwrap(),
            }
        }

        fn from_zip_entry(name: &str) -> MockRelease {
            let mut zip = zip::ZipWriter::new(io::Cursor::new(Vec::new()));
            zip.start_file(name, zip::write::SimpleFileOptions::default()).unwrap();
            zip.write_all(b"a shell").unwrap();
            MockRelease::from_body(zip.finish().unwrap().into_inner())
        }

        fn get_archive(&self) -> ShellArchive<'_> {
            ShellArchive {
                name: "sh-1.0",
                url: &self.url,
                size_bytes: self.size_bytes,
                sha256: &self.sha256,
                ..POWERSHELL_ARCHIVE
            }
        }

        fn install_archive(&self, archive: ShellArchive) -> io::Result<PathBuf> {
            archive.install(&self.temp_directory.path().join("shells"), &|_, _| {}, &CancellationToken::default())
        }

        fn list_entry_names(&self) -> Vec<std::ffi::OsString> {
            let entries = self.temp_directory.path().join("shells").read_dir().unwrap();
            let mut names: Vec<_> = entries.map(|entry| entry.unwrap().file_name()).collect();
            names.sort();
            names
        }
    }

    #[test]
    fn concurrent_installs_download_once() {
        let release = MockRelease::from_zip_entry("pwsh.exe");
        let install =
            || assert_eq!(fs::read(release.install_archive(release.get_archive()).unwrap()).unwrap(), b"a shell");
        thread::scope(|scope| {
            for _ in 0..4 {
                scope.spawn(install);
            }
        });
        assert_eq!(release.server.get_requests().len(), 1);
        assert_eq!(release.list_entry_names(), ["sh-1.0", "sh-1.0.lock"]);
    }

    #[test]
    fn incomplete_installation_is_replaced() {
        let release = MockRelease::from_zip_entry("pwsh.exe");
        let executable = release.install_archive(release.get_archive()).unwrap();
        fs::rename(&executable, executable.with_file_name("rest")).unwrap();
        fs::create_dir_all(release.temp_directory.path().join("shells/sh-1.0.draft/tree/rest")).unwrap();
        assert!(release.install_archive(release.get_archive()).unwrap().is_file());
        assert!(!executable.with_file_name("rest").exists());
        let backup = release.temp_directory.path().join("shells").join(&release.list_entry_names()[2]);
        assert_eq!(fs::read(backup.join("rest")).unwrap(), b"a shell");
    }

    #[test]
    fn only_unpacked_files_are_owned() {
        let release = MockRelease::from_zip_entry("pwsh.exe");
        let executable = release.install_archive(release.get_archive()).unwrap();
        let profile = executable.with_file_name("profile.ps1");
        fs::write(&profile, "text").unwrap();
        let shells = InstalledShells::read(&release.temp_directory.path().join("shells"));
        assert!(shells.contains(&executable) && !shells.contains(&profile));
    }

    #[test]
    fn invalid_archive_installs_nothing() {
        let good = MockRelease::from_zip_entry("pwsh.exe");
        let empty = MockRelease::from_zip_entry("other");
        let damaged = MockRelease::from_body(vec![0; 99]);
        for (release, archive, reason) in [
            (&good, ShellArchive { sha256: POWERSHELL_ARCHIVE.sha256, ..good.get_archive() }, "not the pinned"),
            (&empty, empty.get_archive(), "contains no pwsh.exe"),
            (&damaged, damaged.get_archive(), "archive"),
        ] {
            let error = release.install_archive(archive).unwrap_err().to_string();
            assert!(error.contains(reason), "{error}");
            assert_eq!(release.list_entry_names(), ["sh-1.0.lock"]);
        }
    }

    #[test]
    fn install_lock_wait_can_be_cancelled() {
        let release = MockRelease::from_zip_entry("pwsh.exe");
        let directory = release.temp_directory.path().join("shells");
        quiver_os::create_private_directory(&directory).unwrap();
        let lock = File::create(directory.join("sh-1.0.lock")).unwrap();
        lock.lock().unwrap();
        let cancellation = CancellationToken::default();
        cancellation.cancel();
        let error = release.get_archive().install(&directory, &|_, _| {}, &cancellation).unwrap_err();
        assert_eq!(error.to_string(), "cancelled");
    }

    #[cfg(unix)]
    #[test]
    fn self_extractor_failure_fails_install() {
        fn unpack(file: &Path, cancellation: &CancellationToken) -> io::Result<PathBuf> {
            fs::set_permissions(file, std::os::unix::fs::PermissionsExt::from_mode(0o700))?;
            run_self_extractor(file, cancellation)
        }
        for code in [0, 1] {
            let script = r#"test "$1" = -y && cd "${0%/*}" && mkdir PortableGit && : >PortableGit/bash"#;
            let release = MockRelease::from_body(format!("#!/bin/sh\n{script}\nexit {code}").into());
            let installed =
                release.install_archive(ShellArchive { executable_path: "bash", unpack, ..release.get_archive() });
            assert_eq!(
                (installed.is_ok_and(|bash| bash.is_file()), release.list_entry_names().len()),
                (code == 0, 2 - code)
            );
        }
    }
}
