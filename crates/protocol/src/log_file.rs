//! The service's log file.

use std::fs;
use std::io::{self, Write};

use crate::endpoint::Endpoint;
use crate::ownership::DIAGNOSTIC_HEADER;

/// A log that would exceed this size replaces the previous one, so the two files hold at most twice as much.
const MAX_LOG_BYTES: usize = 512 << 10;

/// A writer that appends to the bounded, private log of an endpoint.
///
/// Each write opens the file, so that the user can delete it at any time. Events are rare enough for that.
pub struct LogFile {
    endpoint: Endpoint,
}

impl LogFile {
    pub fn new(endpoint: Endpoint) -> LogFile {
        LogFile { endpoint }
    }
}

impl Write for LogFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.endpoint.get_verified_run_directory().ok_or(io::ErrorKind::NotFound)?;
        let bytes = &bytes[..bytes.len().min(MAX_LOG_BYTES - DIAGNOSTIC_HEADER.len())];
        let path = self.endpoint.get_log_path();
        if path.metadata().is_ok_and(|metadata| metadata.len() + bytes.len() as u64 > MAX_LOG_BYTES as u64) {
            fs::rename(&path, path.with_extension("old.log"))?;
        }
        let mut file = quiver_os::get_private_open_options().read(true).append(true).create(true).open(&path)?;
        if file.metadata()?.len() == 0 {
            file.write_all(DIAGNOSTIC_HEADER)?;
        }
        file.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
