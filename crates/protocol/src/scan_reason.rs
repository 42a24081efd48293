//! The reasons why a search scans instead of using an index. None holds a pattern or file content.

use std::io;

use serde::{Deserialize, Serialize};

/// The reason why a client scans.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ScanReason {
    #[error("the index is disabled by --no-index")]
    Disabled,
    #[error("the text is in memory, not in a file")]
    InMemoryText,
    #[error("the service was not running")]
    NoService,
    #[error("the path is in no project; `quiver index` indexes it on request")]
    NoProject,
    #[error("the connection to the service failed: {0}")]
    Unreachable(io::ErrorKind),
    #[error("the socket of the running service is hidden from this process")]
    SocketHidden,
    #[error("the service did not respond within the timeout")]
    Timeout,
    #[error("the service timed out on a recent query")]
    TimeoutBackoff,
    #[error("the service sent a response of the wrong type")]
    UnexpectedResponse,
    #[error("the metadata of the path cannot be read: {0}")]
    UnreadablePath(io::ErrorKind),
    #[error("a directory is not in the index, because it is ignored or the service cannot read it")]
    UnlistedDirectory,
    #[error("the service declined: {0}")]
    Declined(DeclineReason),
}

impl ScanReason {
    /// Classifies `error`, which a connection or a request to the service returned.
    pub(crate) fn from_transport_error(error: &io::Error) -> ScanReason {
        match error.kind() {
            io::ErrorKind::TimedOut | io::ErrorKind::WouldBlock => ScanReason::Timeout,
            io::ErrorKind::NotFound | io::ErrorKind::ConnectionRefused => ScanReason::NoService,
            io::ErrorKind::AddrNotAvailable => ScanReason::SocketHidden,
            kind => ScanReason::Unreachable(kind),
        }
    }

    /// Returns whether no service listens, or the service exited during the request. Only then can a new one help.
    pub(crate) fn is_service_absent(self) -> bool {
        use io::ErrorKind::{BrokenPipe, ConnectionAborted, ConnectionReset, NotConnected, UnexpectedEof};
        matches!(
            self,
            ScanReason::NoService
                | ScanReason::Unreachable(
                    BrokenPipe | ConnectionAborted | ConnectionReset | NotConnected | UnexpectedEof
                )
        )
    }

    /// Returns whether this process is kept from connecting, as in a sandbox, so that waiting does not help.
    pub(crate) fn is_connection_denied(self) -> bool {
        matches!(self, ScanReason::SocketHidden | ScanReason::Unreachable(_)) && !self.is_service_absent()
    }
}

/// The reason why the service does not answer a query from an index.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
pub enum DeclineReason {
    #[error("the index is not ready")]
    NotReady,
    #[error("the workspace holds more than {max_entry_count} files and directories")]
    TooLarge { max_entry_count: usize },
    #[error("the index was closed")]
    Closed,
    #[error("the client and the service differ in the inode, the mounts or the global ignore file of the path")]
    EnvironmentMismatch,
    #[error("the path is in no workspace; `quiver index` creates one")]
    NoWorkspace,
    #[error("the index does not contain the path")]
    PathNotIndexed,
    #[error("the path is not a directory")]
    NotDirectory,
    #[error("a glob or a file type of the query is invalid")]
    InvalidSelection,
    #[error("the config file is invalid")]
    InvalidConfig,
}
