//! A client for voidtools Everything.
//!
//! A [`Bridge`] sends a [`SearchRequest`] to Everything's HTTP server or to es.exe, as [`Settings`] allow, and returns
//! a [`SearchResponse`]. Both channels receive the same search text, and their rows become the same [`Hit`].

mod bridge;
mod es;
mod http;
mod ini;
mod install;
mod platform;
mod process;
mod search;
mod settings;
mod start;
pub mod wsl;

use std::path::PathBuf;
use std::time::Duration;

pub use bridge::Bridge;
pub use install::is_installed_file;
pub use search::{Channel, Hit, SearchRequest, SearchResponse, is_windows_path};
pub use settings::Settings;

/// An error from searching, starting or installing Everything.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("nothing listens on port {0}. Turn on Everything's HTTP server, or correct `[find] httpPort`")]
    Unreachable(u16),
    #[error("Everything's HTTP server refused the login. Check `[find] httpUsername` and `httpPassword`")]
    AuthenticationFailed,
    #[error("the server on port {0} does not answer as Everything does. Check `[find] httpPort`")]
    UnexpectedResponse(u16),
    #[error("Everything is not running. Start it")]
    NotRunning,
    #[error("there is no way to reach Everything. Set `[find] httpPort` or `esPath`")]
    NoChannel,
    #[error("`dateCreated`, and sorts other than name, path, size and date-modified, need es.exe. Set `[find] esPath`")]
    EsRequired,
    #[error("{} is too old. Replace it with ES 1.1.0.37 or later", .0.display())]
    EsOutdated(PathBuf),
    #[error("cannot run {}: {error}", program.display())]
    SpawnFailed { program: PathBuf, error: std::io::Error },
    #[error("{} exited with code {exit_code}", program.display())]
    EsFailed { program: PathBuf, exit_code: i32 },
    #[error("the output of {} is not in es.exe's format", .0.display())]
    UnexpectedOutput(PathBuf),
    #[error("Everything did not answer within {} ms. Narrow the search, or raise `[find] timeoutMs`", .0.as_millis())]
    TimedOut(Duration),
    #[error("the search was cancelled")]
    Cancelled,
    #[error("cannot set up Everything: {0}")]
    Setup(String),
}
