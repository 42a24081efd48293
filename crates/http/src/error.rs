//! Transport errors.

use std::io::{self, ErrorKind};
use std::time::Duration;

/// The reason that a request got no response. A message names at most the host, because the rest may be secret.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot reach {host} ({reason}); check the network and the proxy variables")]
    Unreachable { host: String, reason: String },
    #[error("{host} did not finish answering within {timeout:?}")]
    Timeout { host: String, timeout: Duration },
    #[error("no secure connection to {host} ({reason}); check the system's certificates and clock")]
    Tls { host: String, reason: String },
    #[error("the response is larger than {limit} bytes")]
    TooLarge { limit: u64 },
    #[error("the request was cancelled")]
    Cancelled,
    #[error("the response from {host} was truncated or malformed")]
    MalformedResponse { host: String },
    #[error("the server redirected more than {} times", crate::MAX_REDIRECTS)]
    TooManyRedirects,
    #[error("{0} is not valid for an HTTP request")]
    InvalidRequest(String),
    /// A local I/O error, such as one from the writer of the body.
    #[error(transparent)]
    Io(io::Error),
}

impl Error {
    /// Converts `error` without its message, because ureq's messages can quote a URL or a proxy's response.
    pub(crate) fn from_ureq(error: ureq::Error, host: &str, timeout: Duration) -> Error {
        let host = host.to_owned();
        match error {
            ureq::Error::Timeout(_) => Error::Timeout { host, timeout },
            ureq::Error::HostNotFound => Error::Unreachable { host, reason: "the host name was not found".into() },
            ureq::Error::ConnectionFailed => Error::Unreachable { host, reason: "no connection".into() },
            ureq::Error::ConnectProxyFailed(_) => Error::Unreachable { host, reason: "the proxy refused".into() },
            ureq::Error::Tls(reason) => Error::Tls { host, reason: reason.into() },
            ureq::Error::Rustls(reason) => Error::Tls { host, reason: reason.to_string() },
            ureq::Error::Http(_) | ureq::Error::BadUri(_) => Error::InvalidRequest("the URL".into()),
            ureq::Error::Io(error) => {
                if let Some(reason) = error.get_ref().and_then(|inner| inner.downcast_ref::<rustls::Error>()) {
                    return Error::Tls { host, reason: reason.to_string() };
                }
                match error.kind() {
                    ErrorKind::TimedOut => Error::Timeout { host, timeout },
                    ErrorKind::UnexpectedEof | ErrorKind::InvalidData | ErrorKind::InvalidInput => {
                        Error::MalformedResponse { host }
                    }
                    kind if error.raw_os_error().is_some() => Error::Unreachable { host, reason: kind.to_string() },
                    // The standard library has no `ErrorKind` for a failed DNS lookup.
                    _ => Error::Unreachable { host, reason: "the name lookup or the connection failed".into() },
                }
            }
            _ => Error::MalformedResponse { host },
        }
    }
}
