//! The child process. It reads the PDF from stdin and writes one JSON `Result<ExtractedText, ExtractionError>` to stdout.

use std::io::{self, Read, Write};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::{Duration, Instant};
use std::{env, process, thread};

use hayro_interpret::hayro_syntax::object::dict::keys::CONTENTS;
use hayro_interpret::hayro_syntax::page::Page;
use hayro_interpret::hayro_syntax::{DecryptionError, LoadPdfError, Pdf};

use crate::layout::DocumentCache;
use crate::{
    ExtractedText, ExtractionError, MAX_MEMORY_BYTES, PageText, REQUEST_VARIABLE, WORKER_TIMEOUT, WorkerRequest, layout,
};

const POLL_INTERVAL: Duration = Duration::from_millis(10);
const DAMAGED_PAGE_TEXT: &str = "(This page is damaged, and cannot be read.)";

/// Handles the request of the [`extract_text`](crate::extract_text) call that spawned this process, and exits.
pub fn run_worker() -> io::Result<()> {
    let request = env::var(REQUEST_VARIABLE).ok().and_then(|request| serde_json::from_str(&request).ok());
    let request: WorkerRequest =
        request.ok_or_else(|| io::Error::other("this command is internal. Use `quiver read`"))?;
    #[cfg(unix)]
    disable_core_dumps();
    thread::Builder::new().spawn(run_watchdog)?;
    let mut bytes = Vec::new();
    io::stdin().read_to_end(&mut bytes)?;
    respond_and_exit(extract_pages(bytes, &request))
}

fn extract_pages(bytes: Vec<u8>, request: &WorkerRequest) -> Result<ExtractedText, ExtractionError> {
    let pdf = Pdf::new(bytes).map_err(|error| match error {
        LoadPdfError::Decryption(DecryptionError::InvalidEncryption) | LoadPdfError::Invalid => {
            ExtractionError::Damaged
        }
        LoadPdfError::Decryption(_) => ExtractionError::Encrypted,
    })?;
    let all_pages = pdf.pages();
    let cache = DocumentCache::default();
    let mut pages = Vec::new();
    let mut text_bytes = 0;
    for (page, _) in all_pages.iter().zip(1..).filter(|(_, number)| request.pages.contains(number)) {
        let page = try_extract_page_text(page, &cache)
            .unwrap_or_else(|| PageText { text: DAMAGED_PAGE_TEXT.into(), ..PageText::default() });
        text_bytes += page.text.len();
        pages.push(page);
        if text_bytes > request.max_bytes {
            break;
        }
    }
    if pages.iter().filter(|page| page.text == DAMAGED_PAGE_TEXT).count() == all_pages.len() {
        return Err(ExtractionError::Damaged);
    }
    Ok(ExtractedText { page_count: all_pages.len() as u32, pages })
}

/// Returns `None` for a damaged page, so that it is not reported as scanned and does not fail the other pages.
fn try_extract_page_text<'a>(page: &Page<'a>, cache: &DocumentCache<'a>) -> Option<PageText> {
    let is_stream_missing = || page.raw().contains_key(CONTENTS) && page.page_stream().is_none();
    catch_unwind(AssertUnwindSafe(|| (!is_stream_missing()).then(|| layout::extract_page_text(page, cache)))).ok()?
}

/// Exits the process when it exceeds the memory limit or the timeout.
///
/// This is a thread because macOS ignores the memory rlimit, and an rlimit could not report why the process ended. It
/// enforces the timeout too, because the parent may have been killed.
fn run_watchdog() {
    let started_at = Instant::now();
    while started_at.elapsed() < WORKER_TIMEOUT {
        if memory_stats::memory_stats().is_some_and(|usage| usage.physical_mem > MAX_MEMORY_BYTES) {
            respond_and_exit(Err(ExtractionError::MemoryLimitExceeded));
        }
        thread::sleep(POLL_INTERVAL);
    }
    respond_and_exit(Err(ExtractionError::TimedOut))
}

/// Writes `response` and exits while holding the stdout lock, so that only one thread responds.
fn respond_and_exit(response: Result<ExtractedText, ExtractionError>) -> ! {
    let mut stdout = io::stdout().lock();
    let is_written = serde_json::to_writer(&mut stdout, &response).is_ok() && stdout.flush().is_ok();
    process::exit(i32::from(!is_written))
}

/// Prevents a stack overflow from leaving a core file in the user's project.
#[cfg(unix)]
fn disable_core_dumps() {
    use rustix::process::{Resource, Rlimit, setrlimit};
    _ = setrlimit(Resource::Core, Rlimit { current: Some(0), maximum: Some(0) });
}
