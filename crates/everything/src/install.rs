//! Installs es.exe and Everything. A download is kept or run only if it has a pinned hash or voidtools' signature.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use quiver_http::{
    DownloadError, DownloadRequest, Verification, Verifier, VerifierError, compute_sha256, download_file,
    throttle_progress,
};
use quiver_os::{CancellationToken, join_env_path};

use crate::settings::find_executable;
use crate::{Error, Settings, platform, process};

const DOWNLOAD_ORIGIN: &str = "https://www.voidtools.com";
/// The file beside es.exe that holds its SHA-256, as proof that quiver installed it.
const RECEIPT_NAME: &str = "es.exe.quiver-sha256";
const MAX_DOWNLOAD_BYTES: u64 = 64 << 20;
/// This leaves time for the user to respond to the elevation prompt.
const INSTALL_TIMEOUT: Duration = Duration::from_secs(240);

const ES_ARCHIVE: Artifact = Artifact {
    prefix: "ES-",
    suffix: ".x64.zip",
    pinned_version: "1.1.0.37",
    sha256: "7a57670d9152068d05876c58858c82fe6d3915a9df2c819f4de8801e2929d3a7",
};
const EVERYTHING_INSTALLER: Artifact = Artifact {
    prefix: "Everything-",
    suffix: ".x64-Setup.exe",
    pinned_version: "1.4.1.1032",
    sha256: "c42efad041d4c0bb4d4ac97ae7cbe89f153ec1fe078772392e749c7f5d5282d3",
};

/// A file on voidtools' site, whose name is `prefix`, a version and `suffix`.
struct Artifact<'a> {
    prefix: &'a str,
    suffix: &'a str,
    pinned_version: &'a str,
    sha256: &'a str,
}

#[derive(Debug, thiserror::Error)]
#[error("the file is signed by {0}, not by voidtools")]
struct WrongSignerError(String);

/// Puts es.exe into the install directory. It replaces only an es.exe that quiver installed.
pub(crate) fn install_es(settings: &Settings, cancellation: &CancellationToken) -> Result<(), Error> {
    let target = settings.get_es_install_path();
    if target.symlink_metadata().is_ok() && !is_installed_file(&target) {
        let target = target.display();
        return Err(create_setup_error(format_args!(
            "{target} is outdated, and quiver did not install it. Update it, or change `[find] installDir`"
        )));
    }
    let directory = create_temp_directory(settings)?;
    let archive = directory.path().join("es.zip");
    let temp_file = directory.path().join("es.exe");
    let verifier = |archive: &Path| -> Result<(), VerifierError> {
        extract_es(archive, &temp_file)?;
        verify_signature(&temp_file)
    };
    ES_ARCHIVE.download_verified(DOWNLOAD_ORIGIN, &archive, &verifier, &report_progress, cancellation)?;
    extract_es(&archive, &temp_file)
        .and_then(|()| install_with_receipt(&temp_file, &target))
        .map_err(create_setup_error)
}

fn install_with_receipt(source: &Path, target: &Path) -> io::Result<()> {
    fs::write(target.with_file_name(RECEIPT_NAME), compute_sha256(File::open(source)?)?)?;
    fs::rename(source, target)
}

/// Returns whether `path` is the receipt of an installation, or the es.exe whose hash that receipt holds.
pub fn is_installed_file(path: &Path) -> bool {
    let Ok(expected_hash) = fs::read_to_string(path.with_file_name(RECEIPT_NAME)) else { return false };
    match quiver_os::get_file_name(path) {
        RECEIPT_NAME => true,
        "es.exe" => File::open(path).and_then(compute_sha256).is_ok_and(|hash| hash == expected_hash),
        _ => false,
    }
}

/// Installs Everything with winget, or else with its verified installer.
pub(crate) fn install_everything(settings: &Settings, cancellation: &CancellationToken) -> Result<(), Error> {
    if let Some(winget) = find_executable("winget.exe", None) {
        let mut command = Command::new(winget);
        command.args(["install", "--id", "voidtools.Everything", "-e", "--source", "winget", "--silent"]);
        command.args(["--accept-package-agreements", "--accept-source-agreements"]);
        report_progress("installing Everything by winget");
        match process::run_with_timeout(&mut command, INSTALL_TIMEOUT, cancellation) {
            Err(Error::Cancelled) => return Err(Error::Cancelled),
            _ if settings.find_everything().is_some() => return Ok(()),
            _ => {}
        }
    }
    let directory = create_temp_directory(settings)?;
    let installer = directory.path().join("Everything-Setup.exe");
    EVERYTHING_INSTALLER.download_verified(
        DOWNLOAD_ORIGIN,
        &installer,
        &verify_signature,
        &report_progress,
        cancellation,
    )?;
    // Only the shell can request elevation. The path is passed in a variable so that it is not parsed as code.
    let powershell = join_env_path("SystemRoot", r"System32\WindowsPowerShell\v1.0\powershell.exe");
    let mut command = Command::new(powershell.ok_or_else(|| create_setup_error("SystemRoot is not set"))?);
    let script = "(Start-Process $env:QUIVER_SETUP -ArgumentList /S -Verb RunAs -PassThru).WaitForExit()";
    command.args(["-NoProfile", "-NonInteractive", "-Command", script]).env("QUIVER_SETUP", &installer);
    // PowerShell 7's module path would make Windows PowerShell load incompatible modules.
    command.env_remove("PSModulePath");
    process::run_with_timeout(&mut command, INSTALL_TIMEOUT, cancellation).map_err(|error| match error {
        Error::TimedOut(_) => {
            create_setup_error(format_args!("the installer did not finish within {INSTALL_TIMEOUT:?}"))
        }
        error => error,
    })?;
    let consent_message =
        "the installer needs an administrator's consent. Install Everything yourself, or set `[find] everythingPath`";
    settings.find_everything().map(drop).ok_or_else(|| create_setup_error(consent_message))
}

impl Artifact<'_> {
    /// Downloads the newest version to `destination` if `verifier` accepts it, and otherwise the pinned version.
    fn download_verified(
        &self,
        origin: &str,
        destination: &Path,
        verifier: Verifier<'_>,
        report: &dyn Fn(&str),
        cancellation: &CancellationToken,
    ) -> Result<(), Error> {
        let download = |name: &str, verification, destination: &Path| {
            let url = &format!("{origin}/{name}");
            let get_variable = &|name: &str| std::env::var(name).ok();
            let on_progress = &throttle_progress(|percent| {
                if name.ends_with(self.suffix) {
                    report(&format!("downloading {name}, {percent}%"));
                }
            });
            download_file(
                &DownloadRequest {
                    url,
                    max_bytes: MAX_DOWNLOAD_BYTES,
                    verification,
                    get_variable,
                    on_progress,
                    is_cancelled: &|| cancellation.check().is_err(),
                },
                destination,
            )
        };
        let format_file_name = |version: &str| format!("{}{version}{}", self.prefix, self.suffix);
        let page = destination.with_extension("html");
        let page = download("downloads/", Verification::Custom(&|_| Ok(())), &page)
            .ok()
            .and_then(|()| std::fs::read(page).ok());
        let page = String::from_utf8_lossy(page.as_deref().unwrap_or_default());
        if self.find_newer_version(&page).is_some_and(|version| {
            download(&format_file_name(version), Verification::Custom(verifier), destination).is_ok()
        }) {
            return Ok(());
        }
        download(&format_file_name(self.pinned_version), Verification::Sha256(self.sha256), destination).map_err(
            |error| match error {
                DownloadError::Cancelled => Error::Cancelled,
                error => {
                    create_setup_error(format_args!("{origin}/{}: {error}", format_file_name(self.pinned_version)))
                }
            },
        )
    }

    /// Returns the highest version in `page` that is above the pinned one. It skips alphas, which have a letter.
    fn find_newer_version<'p>(&self, page: &'p str) -> Option<&'p str> {
        let parse_version =
            |version: &str| version.split('.').map(|part| part.parse().ok()).collect::<Option<Vec<u32>>>();
        let versions = page.split(self.prefix).skip(1).filter_map(|rest| Some(rest.split_once(self.suffix)?.0));
        versions
            .filter(|version| parse_version(version) > parse_version(self.pinned_version))
            .max_by_key(|version| parse_version(version))
    }
}

/// Writes `progress` as a whole line, because standard error is a terminal for the CLI and a log for an MCP client.
fn report_progress(progress: &str) {
    _ = writeln!(io::stderr(), "quiver: {progress}");
}

fn verify_signature(program: &Path) -> Result<(), VerifierError> {
    match platform::get_signer_name(program)? {
        signer if ["voidtools", "voidtools PTY LTD"].iter().any(|name| signer.eq_ignore_ascii_case(name)) => Ok(()),
        signer => Err(WrongSignerError(signer).into()),
    }
}

fn extract_es(archive: &Path, destination: &Path) -> io::Result<()> {
    let mut archive = zip::ZipArchive::new(File::open(archive)?)?;
    io::copy(&mut archive.by_name("es.exe")?.take(MAX_DOWNLOAD_BYTES), &mut File::create(destination)?).map(drop)
}

fn create_temp_directory(settings: &Settings) -> Result<tempfile::TempDir, Error> {
    let directory = &settings.install_dir;
    let temp_directory = std::fs::create_dir_all(directory).and_then(|()| tempfile::tempdir_in(directory));
    temp_directory.map_err(|error| {
        create_setup_error(format_args!("{}: {error}. Check `[find] installDir`", directory.display()))
    })
}

fn create_setup_error(problem: impl ToString) -> Error {
    Error::Setup(problem.to_string())
}

#[cfg(test)]
mod tests {
    use quiver_http::testing::{MockResponse, MockServer};

    use super::*;

    #[test]
    fn latest_version_requires_signature_and_pinned_version_requires_hash() {
        let page = "ES-1.1.0.9.x64.zip ES-1.1.0.100.x64.zip ES-1.1.0.38.x64.zip ES-2.0.1a.x64.zip ES-3.0.x86.zip";
        let origin = MockServer::start(move |request| match &*request.get_target() {
            "/downloads/" => MockResponse::new(200, page),
            name => MockResponse::new(200, name),
        });
        let progress_lines = std::cell::RefCell::new(Vec::new());
        let report = |line: &str| progress_lines.borrow_mut().push(line.to_owned());
        let fetch = |artifact: &Artifact, verifier: Verifier<'_>| {
            let directory = tempfile::tempdir().unwrap();
            let destination = directory.path().join("es.zip");
            let result = artifact.download_verified(
                &origin.get_url(),
                &destination,
                verifier,
                &report,
                &CancellationToken::default(),
            );
            assert_eq!(result.is_ok(), destination.exists());
            result.map(|()| std::fs::read_to_string(destination).unwrap()).unwrap_or_else(|error| error.to_string())
        };
        let pinned = "/ES-1.1.0.37.x64.zip";
        assert_eq!(fetch(&ES_ARCHIVE, &|_| Ok(())), "/ES-1.1.0.100.x64.zip");
        assert_eq!(progress_lines.borrow().last().unwrap(), "downloading ES-1.1.0.100.x64.zip, 100%");
        assert_eq!(
            fetch(&Artifact { sha256: &compute_sha256(pinned.as_bytes()).unwrap(), ..ES_ARCHIVE }, &verify_signature),
            pinned
        );
        assert!(fetch(&ES_ARCHIVE, &verify_signature).contains("not the pinned"));
    }

    #[test]
    fn user_installed_es_is_not_replaced() {
        let directory = tempfile::tempdir().unwrap();
        let settings = Settings { install_dir: directory.path().into(), ..Settings::default() };
        let download = directory.path().join("download");
        fs::write(&download, "installed by quiver").unwrap();
        install_with_receipt(&download, &settings.get_es_install_path()).unwrap();
        assert!(is_installed_file(&settings.get_es_install_path()));

        fs::write(settings.get_es_install_path(), "installed by the user").unwrap();
        let cancellation = CancellationToken::default();
        cancellation.cancel();
        let error = install_es(&settings, &cancellation).unwrap_err().to_string();
        assert!(error.contains("quiver did not install it"), "{error}");
    }

    #[test]
    fn only_es_is_extracted_from_archive() {
        let directory = tempfile::tempdir().unwrap();
        let archive = directory.path().join("es.zip");
        let destination = directory.path().join("out");
        let mut writer = zip::ZipWriter::new(File::create(&archive).unwrap());
        for name in ["readme.txt", "es.exe"] {
            let options = zip::write::SimpleFileOptions::default().compression_method(zip::CompressionMethod::Deflated);
            writer.start_file(name, options).unwrap();
            writer.write_all(name.as_bytes()).unwrap();
        }
        writer.finish().unwrap();
        extract_es(&archive, &destination).unwrap();
        assert_eq!(
            (std::fs::read_to_string(destination).unwrap(), directory.path().read_dir().unwrap().count()),
            ("es.exe".into(), 2)
        );
    }
}
