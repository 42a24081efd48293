//! The last scan, index error and panic, each in a small file of the `run` directory.
//!
//! They are files because the service cannot report them all: it exits after a panic, and never sees a failed
//! connection.

use std::io::{self, Write};
use std::path::Path;
use std::{fmt, fs};

use serde::Serialize;

use crate::endpoint::Endpoint;
use crate::ownership::DIAGNOSTIC_HEADER;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IncidentKind {
    Scan,
    IndexError,
    Panic,
}

/// The last event of one [`IncidentKind`].
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Incident {
    /// The path that was searched or indexed, if there is one.
    pub path: Option<String>,
    pub message: String,
    pub age_seconds: u64,
}

impl IncidentKind {
    /// Replaces the stored incident of this kind. A failure is ignored, and a missing `run` directory is not created.
    pub fn record(self, endpoint: &Endpoint, path: Option<&Path>, message: &dyn fmt::Display) {
        _ = self.write_file(endpoint, path, message);
    }

    /// Returns the stored incident of this kind, or `None` if there is none or its file is incomplete.
    pub fn load(self, endpoint: &Endpoint) -> Option<Incident> {
        let file_path = endpoint.get_verified_run_file(self.get_extension())?;
        let bytes = fs::read(&file_path).ok()?;
        let (path, message) = postcard::from_bytes(bytes.strip_prefix(DIAGNOSTIC_HEADER)?).ok()?;
        let age = file_path.metadata().ok()?.modified().ok()?.elapsed().unwrap_or_default();
        Some(Incident { path, message, age_seconds: age.as_secs() })
    }

    /// Deletes the stored incident of this kind if it is about `path`.
    pub fn clear(self, endpoint: &Endpoint, path: &Path) {
        if self.load(endpoint).is_some_and(|incident| incident.path.as_deref() == Some(&*path.to_string_lossy())) {
            _ = fs::remove_file(endpoint.get_run_file(self.get_extension()));
        }
    }

    fn write_file(self, endpoint: &Endpoint, path: Option<&Path>, message: &dyn fmt::Display) -> io::Result<()> {
        let file_path = endpoint.get_verified_run_file(self.get_extension()).ok_or(io::ErrorKind::NotFound)?;
        let mut bytes = DIAGNOSTIC_HEADER.to_vec();
        let fields = (path.map(|path| path.to_string_lossy().into_owned()), message.to_string());
        postcard::to_extend(&fields, &mut bytes).map_err(io::Error::other)?;
        // One write replaces the record. Truncating first would make ext4 flush the file on close, during a search.
        let mut file =
            quiver_os::get_private_open_options().write(true).create(true).truncate(false).open(file_path)?;
        file.try_lock()?;
        file.write_all(&bytes)?;
        file.set_len(bytes.len() as u64)
    }

    fn get_extension(self) -> &'static str {
        match self {
            IncidentKind::Scan => "last-scan",
            IncidentKind::IndexError => "last-error",
            IncidentKind::Panic => "last-panic",
        }
    }
}
