//! Index errors and panics, and their reporting to the log and to `quiver status`.

use std::path::{Path, PathBuf};
use std::{io, panic};

use quiver_protocol::{DeclineReason, Endpoint, IncidentKind};

/// The failure to build or store an index.
#[derive(Debug, thiserror::Error)]
pub(crate) enum IndexError {
    #[error(transparent)]
    Declined(#[from] DeclineReason),
    #[error("cannot write to {}: {source}", directory.display())]
    Write { directory: PathBuf, source: io::Error },
    #[error("the indexes in use leave too little of the limit of {max_bytes} bytes")]
    QuotaExceeded { max_bytes: u64 },
    #[error("cannot spawn a thread: {0}")]
    Spawn(io::Error),
    #[error(transparent)]
    InvalidExclusion(Box<dyn std::error::Error + Send + Sync>),
}

impl IndexError {
    /// Logs this error of the index of `root`, and stores it as the last one.
    pub fn report(&self, endpoint: &Endpoint, root: Option<&Path>) {
        tracing::error!(root = root.map(tracing::field::debug), error = %self, "indexing failed");
        IncidentKind::IndexError.record(endpoint, root, self);
    }
}

/// Makes each later panic of this process appear in the log and in the `quiver status` of `endpoint`.
///
/// A formatted panic message can quote a pattern or file content, so only a literal message is included.
pub fn install_panic_hook(endpoint: Endpoint) {
    let previous_hook = panic::take_hook();
    panic::set_hook(Box::new(move |info| {
        let location = info.location().map(ToString::to_string).unwrap_or_default();
        let message = match info.payload().downcast_ref::<&'static str>() {
            Some(literal) => format!("panicked at {location}: {literal}"),
            None => format!("panicked at {location}"),
        };
        // The incident is stored first, since it does not depend on the logger.
        IncidentKind::Panic.record(&endpoint, None, &message);
        tracing::error!("{message}");
        previous_hook(info);
    }));
}
