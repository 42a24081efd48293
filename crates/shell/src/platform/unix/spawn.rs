//! Starts a program as the leader of a new session.
//!
//! `Command` can do so only through `pre_exec`, which forks, and a fork of the engine costs half as much as bash's
//! own startup. `posix_spawn` does not copy the address space.

#![allow(unsafe_code)]

use std::collections::BTreeMap;
use std::ffi::{CString, OsStr, OsString};
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitStatus};
use std::{env, io, ptr};

use libc::{c_char, c_int, c_short};
use rustix::process::{Pid, WaitOptions};

/// `POSIX_SPAWN_SETSID`, which the `libc` crate does not define for macOS.
#[cfg(target_os = "macos")]
const SETSID_FLAG: c_short = 0x400;
#[cfg(not(target_os = "macos"))]
const SETSID_FLAG: c_short = libc::POSIX_SPAWN_SETSID;

/// A child process that has not been waited for.
pub(crate) struct Child {
    pub(super) pid: Pid,
}

impl Child {
    /// Blocks until the process exits.
    pub fn wait(&mut self) -> io::Result<ExitStatus> {
        let status = rustix::io::retry_on_intr(|| rustix::process::waitpid(Some(self.pid), WaitOptions::empty()))?;
        let (_, status) = status.ok_or(io::ErrorKind::NotFound)?;
        Ok(ExitStatus::from_raw(status.as_raw()))
    }
}

/// Starts the program of `command` with its arguments, variables and working directory, and `name` as `argv[0]`.
/// `streams` become its standard input, output and error.
pub(super) fn spawn_session(command: &Command, name: &OsStr, streams: [BorrowedFd<'_>; 3]) -> io::Result<Child> {
    let program = CString::new(command.get_program().as_bytes())?;
    let directory = CString::new(command.get_current_dir().map_or(OsStr::new("."), AsRef::as_ref).as_bytes())?;
    let arguments = [name].into_iter().chain(command.get_args()).map(|argument| CString::new(argument.as_bytes()));
    let arguments = arguments.collect::<Result<Vec<_>, _>>()?;
    let variables = build_environment(command)?;
    let argv = collect_pointers(&arguments);
    let envp = collect_pointers(&variables);

    let mut actions = MaybeUninit::uninit();
    let mut attributes = MaybeUninit::uninit();
    let mut signals = MaybeUninit::uninit();
    let actions = actions.as_mut_ptr();
    let attributes = attributes.as_mut_ptr();
    let signals = signals.as_mut_ptr();
    let mut pid = 0;
    // SAFETY: `actions`, `attributes` and `signals` are initialized before any other use and never move. The first two
    // are destroyed once. The strings and the null-terminated `argv` and `envp` outlive the call.
    unsafe {
        check_status(libc::posix_spawn_file_actions_init(actions))?;
        let result = check_status(libc::posix_spawnattr_init(attributes)).and_then(|()| {
            let mut spawn = || {
                for (target, stream) in (0..).zip(streams) {
                    check_status(libc::posix_spawn_file_actions_adddup2(actions, stream.as_raw_fd(), target))?;
                }
                check_status(libc::posix_spawn_file_actions_addchdir_np(actions, directory.as_ptr()))?;
                libc::sigemptyset(signals);
                check_status(libc::posix_spawnattr_setsigmask(attributes, signals))?;
                // Rust ignores SIGPIPE, and a child would inherit that.
                libc::sigaddset(signals, libc::SIGPIPE);
                check_status(libc::posix_spawnattr_setsigdefault(attributes, signals))?;
                let flags = SETSID_FLAG | (libc::POSIX_SPAWN_SETSIGMASK | libc::POSIX_SPAWN_SETSIGDEF) as c_short;
                check_status(libc::posix_spawnattr_setflags(attributes, flags))?;
                let program = program.as_ptr();
                check_status(libc::posix_spawn(
                    &raw mut pid,
                    program,
                    actions,
                    attributes,
                    argv.as_ptr(),
                    envp.as_ptr(),
                ))
            };
            let result = spawn();
            libc::posix_spawnattr_destroy(attributes);
            result
        });
        libc::posix_spawn_file_actions_destroy(actions);
        result?;
    }
    Ok(Child { pid: Pid::from_raw(pid).expect("posix_spawn returns a positive process id") })
}

/// Returns this process's variables with the changes of `command`, as `NAME=value` strings.
fn build_environment(command: &Command) -> io::Result<Vec<CString>> {
    let mut variables: BTreeMap<OsString, OsString> = env::vars_os().collect();
    for (name, value) in command.get_envs() {
        match value {
            Some(value) => variables.insert(name.to_owned(), value.to_owned()),
            None => variables.remove(name),
        };
    }
    variables
        .iter()
        .map(|(name, value)| Ok(CString::new([name.as_bytes(), b"=", value.as_bytes()].concat())?))
        .collect()
}

fn collect_pointers(strings: &[CString]) -> Vec<*mut c_char> {
    strings.iter().map(|string| string.as_ptr().cast_mut()).chain([ptr::null_mut()]).collect()
}

fn check_status(status: c_int) -> io::Result<()> {
    if status == 0 { Ok(()) } else { Err(io::Error::from_raw_os_error(status)) }
}
