use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, io};

use interprocess::ConnectWaitMode;
use interprocess::local_socket::traits::Stream as _;
use interprocess::local_socket::{ConnectOptions, GenericFilePath, Listener, ListenerOptions, Stream, ToFsName};
use rustix::process::geteuid;

use crate::naming::hash_path;

/// Returns `preferred_path`, or a path in `/tmp` if it is too long for a socket address.
pub(crate) fn resolve_socket_path(preferred_path: PathBuf) -> PathBuf {
    const MAX_SOCKET_PATH_BYTES: usize = 100;
    if preferred_path.as_os_str().len() <= MAX_SOCKET_PATH_BYTES {
        return preferred_path;
    }
    // `TMPDIR` is not used, because it can differ between the clients of one user and can also be too long.
    format!("/tmp/quiver-{}/{}.sock", geteuid().as_raw(), hash_path(&preferred_path)).into()
}

pub fn socket_exists(path: &Path) -> bool {
    path.exists()
}

pub(crate) fn remove_socket(path: &Path) {
    if path.symlink_metadata().is_ok_and(|metadata| quiver_os::is_socket(&metadata)) {
        _ = fs::remove_file(path);
    }
}

/// Listens at `path`. The caller must hold the service's lock, so that an existing socket is known to be stale.
pub fn listen(path: &Path) -> io::Result<Listener> {
    quiver_os::create_private_directory(path.parent().unwrap_or(path))?;
    remove_socket(path);
    ListenerOptions::new().name(path.to_fs_name::<GenericFilePath>()?).reclaim_name(false).create_sync()
}

pub(crate) fn connect(path: &Path) -> io::Result<Stream> {
    let directory = path.parent().unwrap_or(path);
    let metadata = match directory.symlink_metadata() {
        Ok(metadata) => metadata,
        // A sandbox that denies connecting does so for any path. The empty address belongs to no socket.
        Err(error) => {
            let denial = UnixStream::connect("").err().filter(|error| error.kind() == io::ErrorKind::PermissionDenied);
            return Err(denial.unwrap_or(error));
        }
    };
    // In another user's directory the path could link to another socket of this user, which passes the peer check.
    quiver_os::require_current_user_ownership(&metadata)?;
    // The backlog of a suspended service eventually fills, and a connect without a timeout would then block forever.
    let options = ConnectOptions::new().wait_mode(ConnectWaitMode::Timeout(Duration::from_secs(2)));
    let stream = options.name(path.to_fs_name::<GenericFilePath>()?).connect_sync()?;
    is_peer_current_user(&stream).then_some(stream).ok_or_else(|| io::ErrorKind::PermissionDenied.into())
}

/// Runs `operation`, in which a read or write of `stream` fails once it has waited for `timeout`.
pub(crate) fn run_with_io_timeout<T>(timeout: Option<Duration>, stream: &Stream, operation: impl FnOnce() -> T) -> T {
    _ = stream.set_recv_timeout(timeout).and_then(|()| stream.set_send_timeout(timeout));
    operation()
}

pub(super) fn is_peer_current_user(stream: &Stream) -> bool {
    get_peer_user_id(stream) == Some(geteuid().as_raw())
}

#[cfg(not(target_os = "linux"))]
fn get_peer_user_id(stream: &Stream) -> Option<u32> {
    interprocess::local_socket::traits::StreamCommon::peer_creds(stream).ok()?.euid()
}

/// Returns the peer's effective user id. `interprocess` and `rustix` reject a peer outside of this process's pid
/// namespace, whose pid is 0, and so one on the other side of a sandbox.
#[cfg(target_os = "linux")]
#[allow(unsafe_code)]
fn get_peer_user_id(stream: &Stream) -> Option<u32> {
    use std::os::fd::{AsFd, AsRawFd};

    let Stream::UdSocket(socket) = stream;
    let mut peer = libc::ucred { pid: 0, uid: u32::MAX, gid: u32::MAX };
    let mut len = size_of_val(&peer) as libc::socklen_t;
    let descriptor = socket.as_fd().as_raw_fd();
    // SAFETY: the descriptor is open, and `peer` is valid for writes of `len` bytes.
    let result =
        unsafe { libc::getsockopt(descriptor, libc::SOL_SOCKET, libc::SO_PEERCRED, (&raw mut peer).cast(), &mut len) };
    (result == 0).then_some(peer.uid)
}
