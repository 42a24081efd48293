//! Runs programs and polls conditions, with a timeout and cancellation.

use std::process::{Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use quiver_os::{CancellationToken, CaptureLimits, CapturedOutput};

use crate::Error;

/// Runs `command` and returns its exit code and standard output. It is killed on `timeout` or cancellation.
pub(crate) fn run_with_timeout(
    command: &mut Command,
    timeout: Duration,
    cancellation: &CancellationToken,
) -> Result<(i32, String), Error> {
    let limits = CaptureLimits { timeout, max_bytes: u64::MAX, should_stop: &|| cancellation.check().is_err() };
    match quiver_os::capture_output(command.stdin(Stdio::null()), limits) {
        Ok(CapturedOutput { status, stdout }) => {
            Ok((status.code().unwrap_or(-1), String::from_utf8_lossy(&stdout).into_owned()))
        }
        Err(quiver_os::CaptureError::Io(error)) => Err(create_spawn_error(command, error)),
        Err(quiver_os::CaptureError::OutputTooLarge) => unreachable!("there is no limit"),
        Err(quiver_os::CaptureError::TimedOut) => Err(Error::TimedOut(timeout)),
        Err(quiver_os::CaptureError::Cancelled) => Err(Error::Cancelled),
    }
}

/// Calls `poll` until it returns a value. The interval starts at 1 ms, because most waits are short.
pub(crate) fn poll_until<T>(
    timeout: Duration,
    cancellation: &CancellationToken,
    mut poll: impl FnMut() -> Option<T>,
) -> Result<T, Error> {
    let started_at = Instant::now();
    loop {
        match poll() {
            Some(value) => return Ok(value),
            None if cancellation.check().is_err() => return Err(Error::Cancelled),
            None if started_at.elapsed() >= timeout => return Err(Error::TimedOut(timeout)),
            None => {
                thread::sleep((started_at.elapsed() / 8).clamp(Duration::from_millis(1), Duration::from_millis(100)))
            }
        }
    }
}

pub(crate) fn create_spawn_error(command: &Command, error: std::io::Error) -> Error {
    Error::SpawnFailed { program: command.get_program().into(), error }
}
