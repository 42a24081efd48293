//! Compares the sandbox of a Linux process with that of this one.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};

/// The signs of a sandbox that `/proc` shows to any process of the same user.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Restrictions {
    /// An unprivileged process must set this flag to use seccomp or Landlock, and bubblewrap always sets it.
    has_no_new_privileges: bool,
    /// Whether the mount namespace differs from that of process 1.
    has_private_mounts: bool,
}

/// Returns whether process `pid` has every restriction of this process, and another. This is never true in both
/// directions, and is false if either process cannot be inspected.
pub(super) fn is_more_restricted(pid: u32) -> bool {
    let (Some(own), Some(other)) = (read_restrictions("self"), read_restrictions(&pid.to_string())) else {
        return false;
    };
    other != own
        && other.has_no_new_privileges >= own.has_no_new_privileges
        && other.has_private_mounts >= own.has_private_mounts
}

fn read_restrictions(process: &str) -> Option<Restrictions> {
    let status = fs::read_to_string(format!("/proc/{process}/status")).ok()?;
    // Only root can read the namespace link of process 1, but no two namespaces have a mount id in common.
    let mount_id = read_first_mount_id(process)?;
    Some(Restrictions {
        has_no_new_privileges: status.lines().any(|line| line == "NoNewPrivs:\t1"),
        has_private_mounts: read_first_mount_id("1").is_some_and(|initial_id| initial_id != mount_id),
    })
}

fn read_first_mount_id(process: &str) -> Option<Vec<u8>> {
    let mount_table = File::open(format!("/proc/{process}/mountinfo")).ok()?;
    // The kernel formats only as many lines as are read.
    BufReader::with_capacity(16, mount_table).split(b' ').next()?.ok()
}
