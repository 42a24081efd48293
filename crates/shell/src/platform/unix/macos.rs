//! Reads macOS's process table through libproc and `sysctl`.

#![allow(unsafe_code)]

use std::ptr;

use libc::c_int;

/// The kernel's `PID_MAX`, at which process ids wrap around.
const MAX_PID: i32 = 99_999;

/// Returns the id of every process.
pub(super) fn list_pids() -> Vec<i32> {
    let mut capacity = 2048;
    loop {
        let mut pids = vec![0; capacity];
        // SAFETY: the second argument is the size of `pids` in bytes.
        let count = unsafe { libc::proc_listallpids(pids.as_mut_ptr().cast(), size_of_val(&pids[..]) as c_int) };
        let count = usize::try_from(count).unwrap_or(0);
        if count < capacity {
            pids.truncate(count);
            return pids;
        }
        capacity *= 4;
    }
}

/// Returns whether `is_candidate` holds for a process id that may have been allocated shortly after `first_pid`.
pub(super) fn has_pid_after(first_pid: i32, is_candidate: impl Fn(i32) -> bool) -> bool {
    // Far more ids than the system allocates in `MAX_RECENT_AGE`.
    const MAX_DISTANCE: i32 = 5000;
    list_pids().into_iter().any(|pid| (pid - first_pid).rem_euclid(MAX_PID) < MAX_DISTANCE && is_candidate(pid))
}

/// Returns false for a zombie, for which `getpgid` fails on macOS.
pub(super) fn is_running(pid: i32) -> bool {
    // SAFETY: `getpgid` has no preconditions.
    unsafe { libc::getpgid(pid) >= 0 }
}

/// Returns NUL-separated strings that include the process's variables.
pub(super) fn read_environment(pid: i32) -> Option<Vec<u8>> {
    read_process_strings(pid).map(|(_, strings)| strings)
}

/// Returns the process's NUL-separated arguments.
pub(super) fn read_arguments(pid: i32) -> Option<Vec<u8>> {
    let (argument_count, strings) = read_process_strings(pid)?;
    let arguments = strings.split(|&byte| byte == 0).skip(1).skip_while(|padding| padding.is_empty());
    Some(bstr::join("\0", arguments.take(argument_count)))
}

/// Returns `argc`, and the executable's path, padding, the arguments and the variables, separated by NULs.
fn read_process_strings(pid: i32) -> Option<(usize, Vec<u8>)> {
    // `ARG_MAX` of current releases. The kernel rejects a larger buffer.
    const BUFFER_BYTES: usize = 1 << 20;
    let mut name = [libc::CTL_KERN, libc::KERN_PROCARGS2, pid];
    let mut buffer = Vec::<u8>::with_capacity(BUFFER_BYTES);
    let mut len = BUFFER_BYTES;
    // SAFETY: `name` has three elements and `buffer` has capacity for `len` bytes. On success, the kernel has
    // initialized the number of bytes that it stores in `len`.
    unsafe {
        if libc::sysctl(name.as_mut_ptr(), 3, buffer.as_mut_ptr().cast(), &raw mut len, ptr::null_mut(), 0) != 0 {
            return None;
        }
        buffer.set_len(len);
    }
    let (argument_count, strings) = buffer.split_first_chunk()?;
    Some((u32::from_ne_bytes(*argument_count) as usize, strings.to_vec()))
}
