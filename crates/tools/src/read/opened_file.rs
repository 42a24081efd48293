//! An opened entry of a read, and the formats of its heading, rows and continuation.

use std::fmt::{self, Display};
use std::path::PathBuf;

use quiver_files::{Excerpt, ExcerptLine};
use quiver_outline::Definition;
use quiver_text::UTF_8;

use super::ReadRequest;
use super::page_map::{PageMap, PagedFormat};
use crate::notes::escape_control_characters;

const TRUNCATION_MARKER: &str = "… (line truncated)";

/// A file, directory or URL whose selected lines can be read from `excerpt`.
pub struct OpenedFile {
    pub display_path: String,
    pub excerpt: Excerpt,
    pub notes: Vec<String>,
    /// The path of the file if `excerpt` has its source lines, so that an edit can be based on them.
    pub(super) absolute_path: Option<PathBuf>,
    /// The name of the text encoding, or of the format if the content is not text.
    pub(super) encoding: &'static str,
    /// Whether `encoding` is the detector's guess: not from a BOM, from the request or from valid UTF-8.
    pub(super) is_encoding_guessed: bool,
    pub(super) content_kind: ContentKind,
}

/// The meaning of the lines of an [`OpenedFile`].
pub(super) enum ContentKind {
    Lines,
    Hex,
    /// One line for each of these definitions.
    Outline(Vec<Definition>),
    Directory,
    /// The results for this symbol, in rows that include their own line numbers.
    Symbol(String),
    /// The pages of a PDF, or the cells of a notebook.
    Paged(PageMap),
    /// No lines. A note describes the file.
    Binary,
}

impl OpenedFile {
    /// Creates a file with no notes and no `absolute_path`.
    pub(super) fn new(
        display_path: String,
        excerpt: Excerpt,
        encoding: &'static str,
        content_kind: ContentKind,
    ) -> Self {
        OpenedFile {
            display_path,
            excerpt,
            notes: Vec::new(),
            absolute_path: None,
            encoding,
            is_encoding_guessed: false,
            content_kind,
        }
    }

    /// Returns the number of lines that `request` selects.
    pub fn count_selected_lines(&self, request: &ReadRequest) -> u64 {
        let available_count = (self.excerpt.total_lines + 1).saturating_sub(self.excerpt.first_line);
        available_count.min(request.limit.unwrap_or(u64::MAX))
    }

    /// Returns the heading for the first `line_count` lines of the excerpt.
    pub fn format_heading(&self, line_count: u64) -> String {
        let Excerpt { first_line, total_lines, .. } = self.excerpt;
        let unit = match self.content_kind {
            ContentKind::Hex | ContentKind::Symbol(_) => "row",
            ContentKind::Outline(_) => "definition",
            ContentKind::Directory => "name",
            _ => "line",
        };
        let range = match line_count {
            0 if !self.excerpt.is_total_exact => format!("0 {unit}s of an unknown total"),
            _ if !self.excerpt.is_total_exact => {
                format!("{unit}s {first_line}-{} of an unknown total", first_line + line_count - 1)
            }
            0 if total_lines == 0 => "empty".to_owned(),
            0 => format!("0 of {total_lines} {unit}s"),
            1 if total_lines == 1 => format!("1 {unit}"),
            _ if line_count == total_lines => format!("{total_lines} {unit}s"),
            _ => format!("{unit}s {first_line}-{} of {total_lines}", first_line + line_count - 1),
        };
        let description = match &self.content_kind {
            ContentKind::Lines if self.encoding == UTF_8.name() => range,
            ContentKind::Lines if self.is_encoding_guessed => format!("{range}, guessed {}", self.encoding),
            ContentKind::Lines | ContentKind::Hex => format!("{range}, {}", self.encoding),
            ContentKind::Outline(_) => format!("outline, {range}"),
            ContentKind::Directory => format!("directory, {range}"),
            ContentKind::Symbol(name) if line_count == total_lines => {
                format!("symbol {}", escape_control_characters(name))
            }
            ContentKind::Symbol(name) => format!("symbol {}, {range}", escape_control_characters(name)),
            ContentKind::Paged(pages) => pages.format_heading(first_line, line_count),
            ContentKind::Binary => self.encoding.to_owned(),
        };
        format!("=== {} ({description}) ===", escape_control_characters(&self.display_path))
    }

    /// Returns the longest heading that any number of the lines selected by `request` can have.
    pub(super) fn format_longest_heading(&self, request: &ReadRequest) -> String {
        // No lines and all lines have their own formats. Between them, the heading grows with the line count.
        let selected_count = self.count_selected_lines(request);
        let headings = [0, selected_count.saturating_sub(1), selected_count].map(|count| self.format_heading(count));
        headings.into_iter().max_by_key(String::len).unwrap_or_default()
    }

    /// Renders `line`, whose number is `line_number`, with its line terminator.
    pub fn format_row(&self, line_number: u64, line: &ExcerptLine) -> impl Display {
        let marker = if line.is_truncated { TRUNCATION_MARKER } else { "" };
        fmt::from_fn(move |formatter| match self.content_kind {
            ContentKind::Lines => writeln!(formatter, "{line_number}\t{}{marker}", line.text),
            _ => writeln!(formatter, "{}{marker}", line.text),
        })
    }

    /// Returns a note if `line`, whose number is `line_number`, is a sign that the file's text is not shown as saved.
    pub fn describe_misread_line(&self, line_number: u64, line: &ExcerptLine) -> Option<String> {
        if !matches!(self.content_kind, ContentKind::Lines) {
            return None;
        }
        let is_utf8 = self.encoding == UTF_8.name();
        if line.has_invalid_utf8 || !is_utf8 && line.text.contains(char::REPLACEMENT_CHARACTER) {
            return Some(format!(
                "Bytes that are invalid in {} are shown as \u{fffd}, first on line {line_number}. \
                 Set another encoding, or view: hex",
                self.encoding
            ));
        }
        if is_utf8 && line.text.contains("\x1b$B") {
            return Some(format!("Line {line_number} has an ISO-2022-JP escape. Set encoding: iso-2022-jp"));
        }
        if !line.text.contains('\r') {
            return None;
        }
        if self.excerpt.total_lines == 1 && self.excerpt.is_total_exact {
            return Some("Its lines end in CR alone, so they count as one".to_owned());
        }
        Some(format!("A CR without LF does not count as a line end. The first is on line {line_number}"))
    }

    /// Returns whether this is an outline that has text outside ASCII.
    pub(super) fn has_non_ascii_signature(&self) -> bool {
        let ContentKind::Outline(definitions) = &self.content_kind else { return false };
        definitions.iter().any(|definition| !definition.signature.is_ascii())
    }

    pub(super) fn is_notebook(&self) -> bool {
        matches!(&self.content_kind, ContentKind::Paged(page_map) if page_map.format == PagedFormat::Notebook)
    }

    /// Returns the request for the part of `request` that follows its first `kept_count` lines, if there is one.
    ///
    /// `has_more_lines` is ignored for paged content, whose later pages may not have been extracted.
    pub(super) fn get_continuation_request(
        &self,
        request: &ReadRequest,
        kept_count: u64,
        has_more_lines: bool,
    ) -> Option<ReadRequest> {
        let next_line = self.excerpt.first_line + kept_count;
        let limit = request.limit.map(|limit| limit - kept_count);
        match &self.content_kind {
            ContentKind::Paged(page_map) if limit != Some(0) => {
                let (pages, offset) = page_map.get_continuation(next_line)?;
                Some(ReadRequest { pages: Some(pages), offset, limit, ..request.clone() })
            }
            _ => has_more_lines.then(|| ReadRequest { offset: Some(next_line as i64), limit, ..request.clone() }),
        }
    }

    /// Returns a request whose JSON is at least as long as that of any continuation of `request`.
    pub(super) fn get_longest_continuation(&self, request: &ReadRequest) -> ReadRequest {
        let pages = match &self.content_kind {
            ContentKind::Paged(page_map) => Some(page_map.format_longest_continuation_range()),
            _ => None,
        };
        let end_line = self.excerpt.first_line + self.count_selected_lines(request);
        ReadRequest { offset: Some(end_line as i64), pages, ..request.clone() }
    }
}
