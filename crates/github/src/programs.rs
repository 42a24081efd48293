//! Asks the user's `gh` for a stored token, and the user's `ssh` for the host behind an alias.

use std::env;
use std::process::{Command, Stdio};
use std::time::Duration;

use quiver_http::Secret;
use quiver_os::{CaptureLimits, CapturedOutput};

use crate::{Settings, TOKEN_VARIABLES};

const TIMEOUT: Duration = Duration::from_secs(5);
const MAX_OUTPUT_BYTES: u64 = 64 << 10;

/// Returns the output of `gh auth token` for `host`, or `None` if `gh` is missing or fails.
pub fn get_stored_token(host: &str, settings: &Settings) -> Option<Secret> {
    run_program("gh", &["auth", "token", "--hostname", host], settings).map(Secret::from)
}

/// Returns the `HostName` that the ssh configuration gives to `alias`. `ssh -G` prints it without connecting.
pub fn resolve_ssh_alias(alias: &str, settings: &Settings) -> Option<String> {
    let output = run_program("ssh", &["-G", alias], settings)?;
    output.lines().find_map(|line| line.strip_prefix("hostname ")).map(|host| host.trim().to_owned())
}

/// Returns the standard output of the program `name`, or `None` if it is missing or fails.
fn run_program(name: &str, arguments: &[&str], settings: &Settings) -> Option<String> {
    let path = (settings.get_variable)("PATH").map(|path| path.expose().into()).or_else(|| env::var_os("PATH"))?;
    let program = quiver_os::find_executable(&format!("{name}{}", env::consts::EXE_SUFFIX), env::split_paths(&path))?;
    let mut command = Command::new(program);
    command.args(arguments).stdin(Stdio::null());
    command.env("GH_PROMPT_DISABLED", "1").env("GH_NO_UPDATE_NOTIFIER", "1");
    // `gh` would print the value of one of these variables for any host, which would look like a stored login.
    for name in TOKEN_VARIABLES {
        command.env_remove(name);
    }
    let limits = CaptureLimits {
        timeout: TIMEOUT,
        max_bytes: MAX_OUTPUT_BYTES,
        should_stop: &|| settings.cancellation.check().is_err(),
    };
    let CapturedOutput { status, stdout } = quiver_os::capture_output(&mut command, limits).ok()?;
    if !status.success() {
        return None;
    }
    String::from_utf8(stdout).ok()
}
