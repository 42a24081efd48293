//! The process that runs one job.

use std::fs::File;
use std::io::{self, Write};
use std::time::{Duration, Instant, SystemTime};

use super::{JobSpec, write_json_atomically};
use crate::{OutputLog, RunningCommand};

const POLL_INTERVAL: Duration = Duration::from_millis(100);
/// A job that has no `job.json` after this long lost its starting process, and is terminated.
const RECORD_TIMEOUT: Duration = Duration::from_secs(11);

/// Runs the job that standard input specifies. Writes an empty line to standard output once the command is running, or
/// else the error. The caller must have called [`quiver_os::detach_process`].
pub fn run_supervisor() -> io::Result<()> {
    let spec: JobSpec = serde_json::from_reader(io::stdin().lock())?;
    let result = start_command(&spec);
    // If the starting process has exited, the job is never recorded, and `RECORD_TIMEOUT` terminates it.
    _ = writeln!(io::stdout(), "{}", result.as_ref().err().map(io::Error::to_string).unwrap_or_default());
    let (_alive_lock, command) = result?;

    let mut monitor = JobMonitor::new(&spec);
    let mut polled_at = Instant::now();
    let (outcome, mut log) = command.wait(|log| {
        if polled_at.elapsed() < POLL_INTERVAL {
            return false;
        }
        polled_at = Instant::now();
        log.flush_tail();
        monitor.should_terminate()
    });
    log.flush_tail();
    write_json_atomically(&spec.directory.join("end.json"), &outcome)
}

/// Starts the command, and returns it with the locked `alive` file.
fn start_command(spec: &JobSpec) -> io::Result<(File, RunningCommand)> {
    let alive_lock = File::create(spec.directory.join("alive"))?;
    let log_path = spec.directory.join("output.log");
    let log_file = File::create(&log_path)?;
    alive_lock.lock()?;
    let mut log = OutputLog::new(move || Ok((log_file, log_path)));
    log.spill_to_file();
    Ok((alive_lock, crate::spawn_script(&spec.script, log)?))
}

/// Polls a job's directory for a reason to terminate the job.
struct JobMonitor<'a> {
    spec: &'a JobSpec,
    started_at: Instant,
    heartbeat_mtime: Option<SystemTime>,
    /// When `heartbeat_mtime` last changed. The mtime cannot give the age, because system time advances during suspend.
    heartbeat_at: Instant,
}

impl JobMonitor<'_> {
    fn new(spec: &JobSpec) -> JobMonitor<'_> {
        JobMonitor { spec, started_at: Instant::now(), heartbeat_mtime: None, heartbeat_at: Instant::now() }
    }

    /// Returns whether to terminate the job, and creates `abandoned` if its heartbeat has timed out.
    fn should_terminate(&mut self) -> bool {
        let directory = &self.spec.directory;
        let mtime = directory.join("seen").metadata().and_then(|metadata| metadata.modified()).ok();
        if mtime != self.heartbeat_mtime {
            self.heartbeat_mtime = mtime;
            self.heartbeat_at = Instant::now();
        }
        if self.heartbeat_at.elapsed() > self.spec.heartbeat_timeout {
            _ = File::create(directory.join("abandoned"));
            return true;
        }
        let is_unrecorded = self.started_at.elapsed() > RECORD_TIMEOUT && !directory.join("job.json").exists();
        is_unrecorded || mtime.is_none() || directory.join("kill").exists()
    }
}
