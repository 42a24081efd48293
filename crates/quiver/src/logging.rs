//! Sends `tracing` events to standard error for `--debug`, or to the service's log file.
//!
//! Only quiver's own targets are enabled, because the events of a library such as rmcp hold whole requests. No event of
//! quiver may hold file content, a pattern, a command or a secret. Without a subscriber, an event costs one atomic
//! load.

use std::io;
use std::sync::Mutex;

use quiver_protocol::{Endpoint, LogFile};
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::MakeWriter;
use tracing_subscriber::prelude::*;

/// The name of every crate in the workspace starts with this.
const TARGET_PREFIX: &str = "quiver";

pub fn log_to_stderr() {
    install_subscriber(io::stderr, Level::DEBUG);
}

/// Logs the events and panics of this process, which must be the service of `endpoint`, to its log file.
pub fn log_to_service_file(endpoint: &Endpoint, is_debug: bool) {
    let max_level = if is_debug { Level::DEBUG } else { Level::INFO };
    install_subscriber(Mutex::new(LogFile::new(endpoint.clone())), max_level);
    quiver_daemon::install_panic_hook(endpoint.clone());
}

fn install_subscriber(writer: impl for<'a> MakeWriter<'a> + Send + Sync + 'static, max_level: Level) {
    // Reporting a failed write would panic if standard error is a closed pipe.
    let layer = tracing_subscriber::fmt::layer().with_writer(writer).log_internal_errors(false);
    tracing_subscriber::registry().with(layer).with(Targets::new().with_target(TARGET_PREFIX, max_level)).init();
}
