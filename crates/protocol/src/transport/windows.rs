#![allow(unsafe_code)]

use std::os::windows::fs::OpenOptionsExt;
use std::os::windows::io::{AsHandle, AsRawHandle, FromRawHandle, HandleOrNull, OwnedHandle};
use std::path::{Path, PathBuf};
use std::sync::mpsc;
use std::time::{Duration, Instant};
use std::{fs, io, ptr, thread};

use interprocess::local_socket::traits::StreamCommon as _;
use interprocess::local_socket::{GenericFilePath, Listener, ListenerOptions, Stream, ToFsName};
use interprocess::os::windows::local_socket::ListenerOptionsExt;
use interprocess::os::windows::named_pipe::local_socket::Stream as Pipe;
use interprocess::os::windows::security_descriptor::SecurityDescriptor;
use widestring::U16CString;
use windows_sys::Win32::Foundation::ERROR_PIPE_BUSY;
use windows_sys::Win32::Security::{GetLengthSid, GetTokenInformation, TOKEN_QUERY, TOKEN_USER, TokenUser};
use windows_sys::Win32::System::IO::CancelIoEx;
use windows_sys::Win32::System::Threading::{OpenProcess, OpenProcessToken, PROCESS_QUERY_LIMITED_INFORMATION};

use crate::naming::hash_path;

pub(crate) fn resolve_socket_path(preferred_path: PathBuf) -> PathBuf {
    format!(r"\\.\pipe\quiver-{}", hash_path(&preferred_path)).into()
}

/// Returns true, because a pipe exists as long as its listener does.
pub fn socket_exists(_: &Path) -> bool {
    true
}

pub(crate) fn remove_socket(_: &Path) {}

pub fn listen(path: &Path) -> io::Result<Listener> {
    // The DACL names the user's SID, because the owner of an elevated process is the Administrators group.
    let user =
        get_user_sid(std::process::id()).ok_or_else(|| io::Error::other("cannot get the SID of the current user"))?;
    let user_only = SecurityDescriptor::deserialize(&U16CString::from_str_truncate(format!("D:P(A;;GA;;;{user})")))?;
    ListenerOptions::new().name(path.to_fs_name::<GenericFilePath>()?).security_descriptor(user_only).create_sync()
}

pub(crate) fn connect(path: &Path) -> io::Result<Stream> {
    let stream = Stream::from(Pipe::try_from(open_pipe(path)?)?);
    // Anyone may create a pipe of this name while the service is not running.
    is_peer_current_user(&stream).then_some(stream).ok_or_else(|| io::ErrorKind::PermissionDenied.into())
}

/// Opens the pipe at `path`. `interprocess` would let the server impersonate this user, and block on a busy pipe.
fn open_pipe(path: &Path) -> io::Result<OwnedHandle> {
    const FILE_FLAG_OVERLAPPED: u32 = 0x4000_0000;
    const SECURITY_IDENTIFICATION: u32 = 0x1_0000;
    const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);
    let started_at = Instant::now();
    let mut options = fs::File::options();
    options.read(true).write(true).custom_flags(FILE_FLAG_OVERLAPPED).security_qos_flags(SECURITY_IDENTIFICATION);
    while started_at.elapsed() < CONNECT_TIMEOUT {
        match options.open(path) {
            Err(error) if error.raw_os_error() == Some(ERROR_PIPE_BUSY as i32) => {
                thread::sleep(Duration::from_millis(1))
            }
            pipe => return pipe.map(OwnedHandle::from),
        }
    }
    Err(io::ErrorKind::TimedOut.into())
}

/// Runs `operation`, in which a read or write of `stream` fails after `timeout`. A pipe has no timeouts of its own.
pub(crate) fn run_with_io_timeout<T>(timeout: Option<Duration>, stream: &Stream, operation: impl FnOnce() -> T) -> T {
    let Some(mut interval) = timeout else { return operation() };
    let Stream::NamedPipe(pipe) = stream;
    thread::scope(|scope| {
        let (_sender, receiver) = mpsc::channel::<()>();
        scope.spawn(move || {
            while receiver.recv_timeout(interval) == Err(mpsc::RecvTimeoutError::Timeout) {
                // SAFETY: the pipe is open. A cancelled operation fails with an error of the kind `TimedOut`.
                unsafe { CancelIoEx(pipe.inner().as_handle().as_raw_handle(), ptr::null()) };
                interval = Duration::from_millis(100);
            }
        });
        operation()
    })
}

pub(super) fn is_peer_current_user(stream: &Stream) -> bool {
    let peer = stream.peer_creds().ok().and_then(|peer| peer.pid()).and_then(get_user_sid);
    peer.is_some() && peer == get_user_sid(std::process::id())
}

/// Returns the SID of the user that process `pid` runs as.
fn get_user_sid(pid: u32) -> Option<String> {
    // The buffer holds a `TOKEN_USER` and the longest SID, and is aligned for pointers.
    let mut user = [0usize; 32];
    let mut token = ptr::null_mut();
    let mut len = 0;
    // SAFETY: each handle is owned once it is known to be valid, `user` is of the size given, and the SID lies in it.
    unsafe {
        let process = HandleOrNull::from_raw_handle(OpenProcess(PROCESS_QUERY_LIMITED_INFORMATION, 0, pid));
        let process = OwnedHandle::try_from(process).ok()?;
        let is_open = OpenProcessToken(process.as_raw_handle(), TOKEN_QUERY, &mut token) != 0;
        let token = is_open.then(|| OwnedHandle::from_raw_handle(token))?;
        let size = size_of_val(&user) as u32;
        if GetTokenInformation(token.as_raw_handle(), TokenUser, user.as_mut_ptr().cast(), size, &mut len) == 0 {
            return None;
        }
        let sid = (*user.as_ptr().cast::<TOKEN_USER>()).User.Sid;
        format_sid(std::slice::from_raw_parts(sid.cast::<u8>(), GetLengthSid(sid) as usize))
    }
}

/// Formats `sid`, which holds a revision, a count, a 6-byte big-endian authority and 4-byte little-endian parts.
fn format_sid(sid: &[u8]) -> Option<String> {
    let ([revision, _, authority @ ..], parts) = sid.split_first_chunk::<8>()?;
    let authority = authority.iter().fold(0, |value, &byte| value << 8 | u64::from(byte));
    let parts = parts.as_chunks().0.iter().map(|&part| u32::from_le_bytes(part));
    Some(parts.fold(format!("S-{revision}-{authority}"), |text, part| format!("{text}-{part}")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sid_is_formatted_as_sddl() {
        let administrators = [1, 2, 0, 0, 0, 0, 0, 5, 32, 0, 0, 0, 32, 2, 0, 0];
        assert_eq!(format_sid(&administrators).unwrap(), "S-1-5-32-544");
    }

    #[test]
    fn connect_times_out_if_the_service_does_not_accept() {
        let directory = tempfile::tempdir().unwrap();
        let path = resolve_socket_path(directory.path().to_owned());
        let _listener = listen(&path).unwrap();
        let _first = connect(&path).unwrap();
        assert_eq!(connect(&path).unwrap_err().kind(), io::ErrorKind::TimedOut);
    }
}
