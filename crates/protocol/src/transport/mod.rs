//! The transport: a Unix socket or a named pipe that only its own user can connect to.

#[cfg(target_os = "linux")]
mod sandbox;
#[cfg_attr(unix, path = "unix.rs")]
#[cfg_attr(windows, path = "windows.rs")]
mod system;

use std::io;

use interprocess::local_socket::traits::Listener as _;
pub use interprocess::local_socket::{Listener, Stream};
pub(crate) use system::{connect, remove_socket, resolve_socket_path, run_with_io_timeout};
pub use system::{listen, socket_exists};

/// Blocks until a process of the current user connects to `listener`. Other users' connections are closed.
pub fn accept_connection(listener: &Listener) -> io::Result<Stream> {
    loop {
        let stream = listener.accept()?;
        if system::is_peer_current_user(&stream) {
            return Ok(stream);
        }
    }
}

/// Returns whether the peer of `stream` runs in a sandbox that this process is outside of.
#[cfg(target_os = "linux")]
pub(crate) fn is_peer_sandboxed(stream: &Stream) -> bool {
    use interprocess::local_socket::traits::StreamCommon as _;

    let pid = stream.peer_creds().ok().and_then(|peer| peer.pid());
    pid.is_some_and(|pid| sandbox::is_more_restricted(pid.cast_unsigned()))
}

/// Returns false, because only Linux has a documented way to tell.
#[cfg(not(target_os = "linux"))]
pub(crate) fn is_peer_sandboxed(_: &Stream) -> bool {
    false
}
