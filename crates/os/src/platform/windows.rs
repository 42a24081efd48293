#![allow(unsafe_code)]

use std::io;
use std::os::windows::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command};

use windows_sys::Win32::Foundation::{HANDLE_FLAG_INHERIT, SetHandleInformation};
use windows_sys::Win32::System::Console::{GetStdHandle, STD_ERROR_HANDLE, STD_INPUT_HANDLE, STD_OUTPUT_HANDLE};
use windows_sys::Win32::System::Threading::{
    CREATE_BREAKAWAY_FROM_JOB, CREATE_NEW_PROCESS_GROUP, CREATE_NO_WINDOW, DETACHED_PROCESS,
};

/// Starts `command` with no console, and outside the host's job object if that is allowed, so that it outlives the
/// host.
pub(crate) fn spawn_detached(command: &mut Command) -> io::Result<Child> {
    // A child inherits every inheritable handle, and would block the reader of this process's output until it exits.
    for stream in [STD_INPUT_HANDLE, STD_OUTPUT_HANDLE, STD_ERROR_HANDLE] {
        // SAFETY: neither call takes a pointer, and an invalid handle only makes the second fail.
        unsafe { SetHandleInformation(GetStdHandle(stream), HANDLE_FLAG_INHERIT, 0) };
    }
    let flags = DETACHED_PROCESS | CREATE_NEW_PROCESS_GROUP;
    // A job may forbid its processes to leave it.
    command.creation_flags(flags | CREATE_BREAKAWAY_FROM_JOB).spawn().or_else(|_| command.creation_flags(flags).spawn())
}

pub(crate) fn hide_window(command: &mut Command) {
    command.creation_flags(CREATE_NO_WINDOW);
}

/// Returns false: the service listens on a named pipe, which is in no directory.
pub fn is_socket(_: &std::fs::Metadata) -> bool {
    false
}

/// Creates `path` and its parents. A directory in the user's profile inherits an ACL that excludes other users.
pub fn create_private_directory(path: &Path) -> io::Result<()> {
    std::fs::create_dir_all(path)
}

/// Leaves the current directory, which cannot be deleted while it is a process's current one.
///
/// # Safety
///
/// There is no requirement on Windows. The function is `unsafe` to match its Unix signature.
pub unsafe fn detach_process() {
    _ = std::env::set_current_dir(std::env::temp_dir());
}
