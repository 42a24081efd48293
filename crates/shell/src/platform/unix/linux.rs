//! Reads Linux's process table from `/proc`.

use std::time::Duration;
use std::{fs, thread};

use bstr::ByteSlice;

/// Returns the id of every process.
pub(super) fn list_pids() -> Vec<i32> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect()
}

/// Returns whether `is_candidate` holds for a process or thread id allocated after `first_pid`, or true if that is
/// unknown. Ids are allocated in ascending order, so this visits only those.
pub(super) fn has_pid_after(first_pid: i32, is_candidate: impl Fn(i32) -> bool) -> bool {
    const MAX_ROUND_COUNT: usize = 4;
    let mut checked_pid = first_pid;
    // A process may fork and exit during a round, so the check ends only with a round that sees no new id.
    for _ in 0..MAX_ROUND_COUNT {
        let Some(last_pid) = read_last_pid() else { return true };
        if last_pid == checked_pid {
            return false;
        }
        if last_pid < checked_pid || (checked_pid + 1..=last_pid).any(&is_candidate) {
            return true;
        }
        checked_pid = last_pid;
    }
    true
}

fn read_last_pid() -> Option<i32> {
    fs::read_to_string("/proc/sys/kernel/ns_last_pid").ok()?.trim().parse().ok()
}

/// Returns false for a zombie, which in a container without an init process may never be reaped.
pub(super) fn is_running(pid: i32) -> bool {
    let Ok(stat) = fs::read(format!("/proc/{pid}/stat")) else { return false };
    let Some((_, fields)) = stat.rsplit_once_str(") ") else { return false };
    // A process whose main thread has exited also has state `Z`.
    let thread_count = fields.split_str(" ").nth(17);
    !fields.starts_with(b"Z") || thread_count.is_some_and(|count| count != b"1" && count != b"0")
}

/// Returns the process's NUL-separated variables.
pub(super) fn read_environment(pid: i32) -> Option<Vec<u8>> {
    read_process_strings(pid, "environ")
}

/// Returns the process's NUL-separated arguments.
pub(super) fn read_arguments(pid: i32) -> Option<Vec<u8>> {
    read_process_strings(pid, "cmdline")
}

/// Reads `environ` or `cmdline`. Both are empty during an `exec`, so an empty result is read again after that.
fn read_process_strings(pid: i32, name: &str) -> Option<Vec<u8>> {
    const MAX_RETRY_COUNT: usize = 100;
    let read_file = |name: &str| fs::read(format!("/proc/{pid}/{name}")).ok();
    let strings = read_file(name)?;
    // Zombies and kernel threads have no executable, and never have strings.
    let has_executable = || fs::read_link(format!("/proc/{pid}/exe")).is_ok();
    if !strings.is_empty() {
        return Some(strings);
    }
    for _ in 0..MAX_RETRY_COUNT {
        if !has_executable() || !read_file("cmdline")?.is_empty() {
            break;
        }
        thread::sleep(Duration::from_millis(1));
    }
    read_file(name)
}
