//! Extracts a PDF's text in a child process, which isolates crashes, infinite loops and decompression bombs.
//!
//! [`extract_text`] spawns the child and waits for it. The child calls [`run_worker`], which responds with an
//! [`ExtractedText`] or an [`ExtractionError`].

mod bidi;
mod form;
mod glyph_text;
mod layout;
mod line;
mod worker;

use std::fs::File;
use std::io;
use std::ops::RangeInclusive;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use quiver_os::{CaptureError, CaptureLimits};
use serde::{Deserialize, Serialize};
pub use worker::run_worker;

const WORKER_TIMEOUT: Duration = Duration::from_secs(60);
const MAX_MEMORY_BYTES: usize = 1 << 30;
const MAX_RESPONSE_BYTES: u64 = 64 << 20;
const REQUEST_VARIABLE: &str = "QUIVER_PDF_REQUEST";

/// Extracts `pages` (numbered from 1) of the PDF at `path` by running `program pdf-worker`.
///
/// Extraction stops after the page that takes the text past `max_bytes`, and is cancelled when `should_stop` returns
/// true.
pub fn extract_text(
    program: &Path,
    path: &Path,
    pages: RangeInclusive<u32>,
    max_bytes: usize,
    should_stop: &dyn Fn() -> bool,
) -> io::Result<ExtractedText> {
    let file = File::open(path)?;
    if file.metadata()?.len() > MAX_MEMORY_BYTES as u64 {
        return Err(io::Error::other(ExtractionError::FileTooLarge));
    }
    let mut command = Command::new(program);
    command.arg("pdf-worker").env(REQUEST_VARIABLE, serde_json::to_string(&WorkerRequest { pages, max_bytes })?);
    let limits = CaptureLimits { timeout: WORKER_TIMEOUT, max_bytes: MAX_RESPONSE_BYTES, should_stop };
    let response = match quiver_os::capture_output(command.stdin(file), limits) {
        // A child that crashed leaves an incomplete response.
        Ok(output) => serde_json::from_slice(&output.stdout).unwrap_or(Err(ExtractionError::Damaged)),
        Err(CaptureError::OutputTooLarge) => Err(ExtractionError::OutputTooLarge),
        Err(CaptureError::TimedOut) => Err(ExtractionError::TimedOut),
        Err(CaptureError::Cancelled) => Err(ExtractionError::Cancelled),
        Err(CaptureError::Io(error)) => {
            let program = program.display();
            return Err(io::Error::other(format!("cannot start {program} to read the PDF: {error}. Restart quiver")));
        }
    };
    response.map_err(io::Error::other)
}

/// The text of the requested pages.
#[derive(Debug, Deserialize, Serialize)]
pub struct ExtractedText {
    /// The number of pages in the whole file.
    pub page_count: u32,
    pub pages: Vec<PageText>,
}

/// The text of one page, in drawing order.
#[derive(Debug, Default, Deserialize, Serialize)]
pub struct PageText {
    pub text: String,
    /// Whether the page draws an image or a path. A page with neither cannot be a scan.
    pub has_graphics: bool,
    /// Whether most glyphs map to no character. `text` then has only the words that are readable.
    pub has_unreadable_font: bool,
}

/// The reason why no text was extracted from a PDF.
#[derive(Debug, Deserialize, Serialize, thiserror::Error)]
pub enum ExtractionError {
    #[error("the PDF is encrypted, and needs a password. Make a decrypted copy, e.g. with qpdf --decrypt")]
    Encrypted,
    #[error("the PDF is damaged, and cannot be read. Get another copy")]
    Damaged,
    #[error("the PDF is over the limit of {} GiB. Split it, e.g. with qpdf --split-pages", MAX_MEMORY_BYTES >> 30)]
    FileTooLarge,
    #[error("the PDF needs over {} GiB of memory, and may be damaged. Try other pages", MAX_MEMORY_BYTES >> 30)]
    MemoryLimitExceeded,
    #[error("the PDF took over {} s, and may be damaged. Try fewer pages", WORKER_TIMEOUT.as_secs())]
    TimedOut,
    #[error("these pages hold over {} MiB of text. Try fewer pages", MAX_RESPONSE_BYTES >> 20)]
    OutputTooLarge,
    #[error("the call was cancelled or timed out before the PDF was read. Try fewer pages")]
    Cancelled,
}

#[derive(Deserialize, Serialize)]
struct WorkerRequest {
    pages: RangeInclusive<u32>,
    max_bytes: usize,
}
