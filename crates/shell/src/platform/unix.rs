//! A command's processes on Unix: the members of its session, and the descendants that left it with `setsid`.

#[cfg_attr(target_os = "macos", path = "unix/macos.rs")]
#[cfg_attr(not(target_os = "macos"), path = "unix/linux.rs")]
mod process_table;
#[path = "unix/reaper.rs"]
mod reaper;
#[path = "unix/spawn.rs"]
mod spawn;

use std::fs::File;
use std::io::{self, PipeWriter};
use std::os::fd::AsFd;
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitStatus};
use std::thread;
use std::time::{Duration, Instant};

use quiver_os::COMMAND_MARKER_VARIABLE;
use reaper::notify_reaper;
pub use reaper::run_reaper;
use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use spawn::{Child, spawn_session};

use crate::Process;

/// The delay between SIGTERM and SIGKILL, which lets git remove its lock file.
const GRACE_PERIOD: Duration = Duration::from_millis(500);
/// Process ids cannot cycle through their whole range in this time, so a newer process has a later id.
const MAX_RECENT_AGE: Duration = Duration::from_millis(100);

/// A command's session. It is terminated on drop, unless it has been released.
pub(crate) struct ProcessGroup {
    leader: Pid,
    /// The value of `COMMAND_MARKER_VARIABLE`, which identifies the descendants outside the session.
    environment_marker: String,
    started_at: Instant,
    is_released: bool,
}

impl ProcessGroup {
    /// Starts `command` in a new session, with no input and with both output streams on `output`.
    pub fn spawn(mut command: Command, output: PipeWriter) -> io::Result<(Child, ProcessGroup)> {
        let input = File::open("/dev/null")?;
        let environment_marker = quiver_os::generate_hex_id();
        command.env(COMMAND_MARKER_VARIABLE, &environment_marker);
        // The reaper receives the marker before the spawn, so it can find the command at any moment.
        notify_reaper(&format!("{environment_marker} 0\n"));
        let started_at = Instant::now();
        let child = spawn_session(&command, command.get_program(), [input.as_fd(), output.as_fd(), output.as_fd()])
            .inspect_err(|_| notify_reaper(&format!("{environment_marker}\n")))?;
        notify_reaper(&format!("{environment_marker} {}\n", child.pid.as_raw_pid()));
        let group = ProcessGroup { leader: child.pid, environment_marker, started_at, is_released: false };
        Ok((child, group))
    }

    /// Returns false if no descendant of the exited leader is running. After a short command, this inspects only the
    /// process ids allocated since its start; after a long one it returns true, and a full scan decides.
    pub fn may_have_descendants(&self) -> bool {
        let leader = self.leader.as_raw_pid();
        // Neither this process's own threads nor anything else in its session can descend from the command.
        let own_session = get_session_id(0);
        let is_descendant = |pid| match get_session_id(pid) {
            None => false,
            session if session == own_session => false,
            session => session == Some(leader) || has_marker(pid, &self.environment_marker),
        };
        self.started_at.elapsed() > MAX_RECENT_AGE || process_table::has_pid_after(leader, is_descendant)
    }

    /// Returns whether a member of the session is running.
    pub fn is_alive(&self) -> bool {
        // A member may fork and exit between the listing and its inspection. The second scan finds its child.
        (0..2).any(|_| !find_processes(Some(self.leader), None).is_empty())
    }

    /// Terminates the session and, if `includes_detached`, the descendants that left it.
    pub fn terminate(&self, includes_detached: bool) {
        terminate_processes(Some(self.leader), includes_detached.then_some(&self.environment_marker));
    }

    /// Returns the command's running processes, inside the session or not.
    pub fn list_survivors(&self) -> Vec<Process> {
        let describe = |pid| Process::new(pid, &process_table::read_arguments(pid).unwrap_or_default());
        find_processes(Some(self.leader), Some(&self.environment_marker)).into_iter().map(describe).collect()
    }

    pub fn release(&mut self) {
        self.is_released = true;
    }
}

impl Drop for ProcessGroup {
    fn drop(&mut self) {
        if !self.is_released {
            self.terminate(true);
        }
        notify_reaper(&format!("{}\n", self.environment_marker));
    }
}

/// Sends SIGTERM once to each process that [`find_processes`] returns, and SIGKILL after `GRACE_PERIOD`. Gives up on
/// a process that survives that, such as another user's.
fn terminate_processes(session: Option<Pid>, marker: Option<&str>) {
    let started_at = Instant::now();
    let mut is_first_scan = true;
    let mut empty_scan_count = 0;
    while started_at.elapsed() < GRACE_PERIOD * 4 && empty_scan_count < 2 {
        let pids = find_processes(session, marker);
        if pids.is_empty() {
            empty_scan_count += 1;
            continue;
        }
        empty_scan_count = 0;
        let is_overdue = started_at.elapsed() > GRACE_PERIOD;
        // Signalling a group is atomic, so it also reaches a process that keeps forking.
        if is_overdue && let Some(session) = session {
            _ = kill_process_group(session, Signal::KILL);
        }
        // Processes that a SIGTERM handler starts may run until the grace period ends.
        for pid in pids.into_iter().filter_map(Pid::from_raw) {
            if is_overdue {
                _ = kill_process(pid, Signal::KILL);
            } else if is_first_scan {
                _ = kill_process(pid, Signal::TERM);
            }
        }
        is_first_scan = false;
        thread::sleep(Duration::from_millis(5));
    }
}

/// Returns the running processes that are in `session` or carry `marker`, the session's leader first.
fn find_processes(session: Option<Pid>, marker: Option<&str>) -> Vec<i32> {
    let session = session.map(Pid::as_raw_pid);
    let mut pids = process_table::list_pids();
    pids.retain(|&pid| {
        let is_member = session.is_some() && get_session_id(pid) == session;
        pid > 0 && (is_member || marker.is_some_and(|marker| has_marker(pid, marker))) && process_table::is_running(pid)
    });
    // If a child were signalled before bash, bash could go on to its next command.
    pids.sort_by_key(|&pid| (Some(pid) != session, pid));
    pids
}

fn has_marker(pid: i32, marker: &str) -> bool {
    let expected = format!("{COMMAND_MARKER_VARIABLE}={marker}");
    process_table::read_environment(pid)
        .is_some_and(|variables| variables.split(|&byte| byte == 0).any(|variable| variable == expected.as_bytes()))
}

/// Returns the session id of `pid`. Unlike rustix's `getsid`, this accepts session 0, which kernel threads and some
/// containers have.
#[allow(unsafe_code)]
fn get_session_id(pid: i32) -> Option<i32> {
    // SAFETY: `getsid` has no preconditions.
    let session = unsafe { libc::getsid(pid) };
    (session >= 0).then_some(session)
}

pub(crate) fn get_signal_name(status: ExitStatus) -> Option<String> {
    let number = status.signal()?;
    let names = [
        (Signal::HUP, "HUP"),
        (Signal::INT, "INT"),
        (Signal::QUIT, "QUIT"),
        (Signal::ILL, "ILL"),
        (Signal::ABORT, "ABRT"),
        (Signal::BUS, "BUS"),
        (Signal::FPE, "FPE"),
        (Signal::KILL, "KILL"),
        (Signal::SEGV, "SEGV"),
        (Signal::PIPE, "PIPE"),
        (Signal::TERM, "TERM"),
    ];
    Some(
        names
            .iter()
            .find(|(signal, _)| signal.as_raw() == number)
            .map_or(number.to_string(), |(_, name)| format!("SIG{name}")),
    )
}
