//! Starts Everything, and enables its HTTP server.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;
use std::{fs, io, thread};

use quiver_os::{CancellationToken, join_env_path};

use crate::ini::Ini;
use crate::{Error, Settings, http, platform, process};

pub(crate) fn launch_everything(everything: &Path) -> Result<(), Error> {
    let mut command = Command::new(everything);
    command.arg("-startup").stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    // Everything outlives this process, and its working directory must not block the deletion of a project.
    command.current_dir(everything.parent().unwrap_or(everything));
    let mut child =
        quiver_os::spawn_detached(&mut command).map_err(|error| process::create_spawn_error(&command, error))?;
    thread::spawn(move || child.wait());
    Ok(())
}

/// Restarts Everything with its HTTP server on `port`. Returns false without a restart if that is already configured.
pub(crate) fn restart_with_http(
    everything: &Path,
    port: u16,
    settings: &Settings,
    timeout: Duration,
    cancellation: &CancellationToken,
) -> Result<bool, Error> {
    let (path, ini) = load_settings_file(everything)?;
    if ini.get("http_server_enabled") == "1" {
        return match ini.get("http_server_port") {
            configured_port if configured_port == port.to_string() => Ok(false),
            configured_port => Err(Error::Setup(format!(
                "the HTTP server is already enabled. Set `[find] httpPort` to its port, {configured_port}"
            ))),
        };
    }
    if [settings.http_username.as_str(), settings.http_password.expose()].iter().any(|text| text.contains(['\r', '\n']))
    {
        return Err(Error::Setup("`[find] httpUsername` and `httpPassword` must each be one line".into()));
    }
    // Everything saves its settings on exit, so they are read again afterwards. These steps cannot be cancelled,
    // because that would leave Everything stopped.
    let uncancellable = CancellationToken::default();
    process::run_with_timeout(Command::new(everything).arg("-exit"), timeout, &uncancellable)?;
    process::poll_until(timeout, &uncancellable, || platform::find_running_instance().is_none().then_some(()))?;
    let write_result = read_ini(&path).and_then(|mut ini| {
        ini.enable_http_server(port, &settings.http_username, settings.http_password.expose());
        write_ini(&path, &ini)
    });
    launch_everything(everything)?;
    write_result.map_err(|error| create_file_error(&path, error))?;
    process::poll_until(timeout, cancellation, || http::is_listening(port).then_some(true))
}

/// Returns the path and contents of the active Everything.ini. The file next to `everything` holds the policy, and
/// its `app_data` key says whether the other settings are in the user's profile.
fn load_settings_file(everything: &Path) -> Result<(PathBuf, Ini), Error> {
    let program_ini_path = everything.with_file_name("Everything.ini");
    let policy = read_ini(&program_ini_path).map_err(|error| create_file_error(&program_ini_path, error))?;
    if policy.get("allow_http_server") == "0" {
        return Err(Error::Setup(format!("{} forbids the HTTP server", program_ini_path.display())));
    }
    if policy.get("app_data") == "1"
        && let Some(path) = join_env_path("APPDATA", r"Everything\Everything.ini")
    {
        let ini = read_ini(&path).map_err(|error| create_file_error(&path, error))?;
        return Ok((path, ini));
    }
    Ok((program_ini_path, policy))
}

fn read_ini(path: &Path) -> io::Result<Ini> {
    match fs::read_to_string(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Ini::new("")),
        text => text.map(|text| Ini::new(&text)),
    }
}

fn write_ini(path: &Path, ini: &Ini) -> io::Result<()> {
    let directory = path.parent().unwrap_or(path);
    fs::create_dir_all(directory)?;
    let mut temp_file = tempfile::NamedTempFile::new_in(directory)?;
    temp_file.write_all(ini.to_text().as_bytes())?;
    quiver_os::rename_temp_file(temp_file.into_temp_path(), path)
}

fn create_file_error(path: &Path, error: io::Error) -> Error {
    Error::Setup(format!("{}: {error}", path.display()))
}
