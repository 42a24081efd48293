//! Runs a child process with limits on its time and its output.

use std::io::{self, Read};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use crate::platform::hide_window;

const POLL_INTERVAL: Duration = Duration::from_millis(10);

/// Runs `command` within `limits`, and returns its standard output. Its standard error is discarded. The process has
/// exited when this returns.
pub fn capture_output(command: &mut Command, limits: CaptureLimits<'_>) -> Result<CapturedOutput, CaptureError> {
    hide_window(command.stdout(Stdio::piped()).stderr(Stdio::null()));
    let mut child = command.spawn().map_err(CaptureError::Io)?;
    let captured = collect_output(&mut child, limits);
    _ = child.kill();
    _ = child.wait();
    captured
}

#[derive(Clone, Copy)]
pub struct CaptureLimits<'a> {
    pub timeout: Duration,
    pub max_bytes: u64,
    /// Returns true to cancel the process. It is polled every `POLL_INTERVAL`.
    pub should_stop: &'a dyn Fn() -> bool,
}

#[derive(Debug)]
pub struct CapturedOutput {
    pub status: ExitStatus,
    pub stdout: Vec<u8>,
}

#[derive(Debug)]
pub enum CaptureError {
    /// The process could not be started or waited for, or its output could not be read.
    Io(io::Error),
    OutputTooLarge,
    TimedOut,
    Cancelled,
}

fn collect_output(child: &mut Child, limits: CaptureLimits<'_>) -> Result<CapturedOutput, CaptureError> {
    let started_at = Instant::now();
    let check_limits = || {
        if (limits.should_stop)() {
            return Err(CaptureError::Cancelled);
        }
        if started_at.elapsed() > limits.timeout { Err(CaptureError::TimedOut) } else { Ok(()) }
    };
    // A read cannot be interrupted, so another thread does it.
    let mut pipe = child.stdout.take().expect("stdout is piped").take(limits.max_bytes.saturating_add(1));
    let (sender, receiver) = mpsc::channel();
    let read_stdout = move || {
        let mut stdout = Vec::new();
        _ = sender.send(pipe.read_to_end(&mut stdout).map(|_| stdout));
    };
    thread::Builder::new().spawn(read_stdout).map_err(CaptureError::Io)?;
    let stdout = loop {
        match receiver.recv_timeout(POLL_INTERVAL) {
            Ok(stdout) => break stdout.map_err(CaptureError::Io)?,
            Err(RecvTimeoutError::Timeout) => check_limits()?,
            Err(error) => return Err(CaptureError::Io(io::Error::other(error))),
        }
    };
    if stdout.len() as u64 > limits.max_bytes {
        return Err(CaptureError::OutputTooLarge);
    }
    // A process usually closes its output by exiting, so the first delays are short.
    let closed_at = Instant::now();
    loop {
        if let Some(status) = child.try_wait().map_err(CaptureError::Io)? {
            return Ok(CapturedOutput { status, stdout });
        }
        check_limits()?;
        thread::sleep(closed_at.elapsed().min(POLL_INTERVAL));
    }
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    const DEFAULT_LIMITS: CaptureLimits =
        CaptureLimits { timeout: Duration::MAX, max_bytes: 3, should_stop: &|| false };

    fn run_script(script: &str, limits: CaptureLimits<'_>) -> Result<CapturedOutput, CaptureError> {
        capture_output(Command::new("sh").args(["-c", script]), limits)
    }

    #[test]
    fn capture_returns_status_and_enforces_output_limit() {
        let CapturedOutput { status, stdout } = run_script("printf abc; exit 8", DEFAULT_LIMITS).unwrap();
        assert_eq!((status.code(), &stdout[..]), (Some(8), &b"abc"[..]));
        assert!(matches!(run_script("printf abcd; exec sleep 600", DEFAULT_LIMITS), Err(CaptureError::OutputTooLarge)));
    }

    #[test]
    fn hung_process_is_killed_with_stdout_open_or_closed() {
        for script in ["exec sleep 600", "exec sleep 600 >&-"] {
            assert!(matches!(
                run_script(script, CaptureLimits { timeout: POLL_INTERVAL, ..DEFAULT_LIMITS }),
                Err(CaptureError::TimedOut)
            ));
            assert!(matches!(
                run_script(script, CaptureLimits { should_stop: &|| true, ..DEFAULT_LIMITS }),
                Err(CaptureError::Cancelled)
            ));
        }
    }
}
