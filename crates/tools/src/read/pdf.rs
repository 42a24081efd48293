//! Converts the pages of a PDF to lines.

use std::fmt::Write;
use std::path::Path;

use super::ReadError;
use super::page_map::{PagedFormat, PagedText, parse_pages};
use crate::CallContext;

/// Returns whether the file at `path`, which starts with `header`, is a PDF.
///
/// PDF readers allow bytes before the signature. That needs the extension here, because source code may quote it.
pub(super) fn is_pdf(header: &[u8], path: &Path) -> bool {
    let has_pdf_extension = || path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("pdf"));
    header.starts_with(b"%PDF-") || has_pdf_extension() && header.windows(5).take(1024).any(|bytes| bytes == b"%PDF-")
}

/// Extracts the range `pages`, or all pages. Extraction may stop after the page that takes the text past `max_bytes`.
pub(super) fn extract_text(
    path: &Path,
    pages: Option<&str>,
    max_bytes: usize,
    call: &CallContext,
) -> Result<PagedText, ReadError> {
    let requested_pages = parse_pages(pages)?;
    let program = quiver_os::get_current_executable()?;
    let cancellation = call.create_timeout_token();
    let quiver_pdf::ExtractedText { page_count, pages } =
        quiver_pdf::extract_text(&program, path, requested_pages.clone(), max_bytes, &|| {
            cancellation.check().is_err()
        })?;
    let mut paged_text = PagedText::new(PagedFormat::Pdf, requested_pages.clone(), page_count)?;
    let mut unreadable_pages = Vec::new();
    let mut scanned_pages = Vec::new();
    let mut empty_pages = Vec::new();
    for (page, page_number) in pages.iter().zip(requested_pages) {
        let mut text = format!("--- Page {page_number} ---\n");
        for line in page.text.lines() {
            _ = writeln!(text, "{}", line.trim_end());
        }
        paged_text.push_page(&text);
        if page.has_unreadable_font {
            unreadable_pages.push(page_number.to_string());
        } else if page.text.is_empty() {
            let page_numbers = if page.has_graphics { &mut scanned_pages } else { &mut empty_pages };
            page_numbers.push(page_number.to_string());
        }
    }
    let notes = &mut paged_text.notes;
    if !pages.is_empty() && scanned_pages.len() == pages.len() {
        notes.push("These pages have no text. The PDF is probably scanned, and needs OCR".to_owned());
    } else {
        notes.extend(describe_pages("No text", &scanned_pages, "may be scanned"));
    }
    notes.extend(describe_pages("No text", &empty_pages, "draw nothing, and are blank or damaged"));
    let cause = "need OCR because their font is unreadable";
    notes.extend(describe_pages("Most text is missing", &unreadable_pages, cause));
    Ok(paged_text)
}

fn describe_pages(problem: &str, page_numbers: &[String], cause: &str) -> Option<String> {
    let count = page_numbers.len();
    (count > 0)
        .then(|| format!("{problem} on {count} page(s), which {cause}: {}", page_numbers[..count.min(10)].join(", ")))
}
