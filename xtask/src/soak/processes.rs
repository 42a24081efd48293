//! Finds and signals the processes that run the soak test's copy of quiver.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{fs, thread};

use anyhow::{Result, bail, ensure};
use rustix::process::{Pid, Signal, kill_process};

pub struct ProcessMonitor {
    binary: PathBuf,
}

impl ProcessMonitor {
    pub fn from_binary(binary: &Path) -> ProcessMonitor {
        ProcessMonitor { binary: binary.to_owned() }
    }

    /// Returns the pids of the processes that run `subcommand`.
    pub fn find_by_subcommand(&self, subcommand: &str) -> Vec<u32> {
        self.list_pids().filter(|&pid| read_command_line(pid).split(' ').nth(1) == Some(subcommand)).collect()
    }

    pub fn get_single_service_pid(&self) -> Result<u32> {
        match self.find_by_subcommand("service")[..] {
            [service] => Ok(service),
            ref services => bail!("expected one service, found {services:?}"),
        }
    }

    pub fn verify_none_running(&self) -> Result<()> {
        retry_until_ok(|| {
            let remaining: Vec<String> =
                self.list_pids().map(|pid| format!("{pid} ({})", read_command_line(pid))).collect();
            ensure!(remaining.is_empty(), "these processes are still running: {}", remaining.join(", "));
            Ok(())
        })
    }

    pub fn kill_all(&self) {
        for pid in self.list_pids() {
            send_signal(pid, Signal::KILL);
        }
    }

    fn list_pids(&self) -> impl Iterator<Item = u32> {
        let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
        let matching_entries =
            entries.filter(|entry| entry.path().join("exe").read_link().is_ok_and(|exe| exe == self.binary));
        matching_entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok())
    }
}

/// Sends `signal` to `pid`, ignoring a process that has already exited.
pub fn send_signal(pid: u32, signal: Signal) {
    if let Some(process) = Pid::from_raw(pid.cast_signed()) {
        _ = kill_process(process, signal);
    }
}

/// Calls `attempt` until it succeeds, or returns its last error after 15 seconds.
pub fn retry_until_ok<T>(mut attempt: impl FnMut() -> Result<T>) -> Result<T> {
    const RETRY_TIMEOUT: Duration = Duration::from_secs(15);
    let started_at = Instant::now();
    loop {
        match attempt() {
            Err(_) if started_at.elapsed() < RETRY_TIMEOUT => thread::sleep(Duration::from_millis(50)),
            result => return result,
        }
    }
}

fn read_command_line(pid: u32) -> String {
    let line = fs::read_to_string(format!("/proc/{pid}/cmdline")).unwrap_or_default();
    // The program's own path may have spaces.
    let arguments = line.split_terminator('\0').skip(1);
    ["quiver"].into_iter().chain(arguments).collect::<Vec<_>>().join(" ")
}
