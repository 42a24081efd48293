//! Maps the generated lines of a PDF or a notebook to its pages or cells.

use std::ops::RangeInclusive;

use super::ReadError;

/// A file format whose parts the `pages` argument selects.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum PagedFormat {
    Pdf,
    Notebook,
}

impl PagedFormat {
    pub(super) fn get_name(self) -> &'static str {
        match self {
            PagedFormat::Pdf => "PDF",
            PagedFormat::Notebook => "notebook",
        }
    }

    pub(super) fn get_unit(self) -> &'static str {
        match self {
            PagedFormat::Pdf => "page",
            PagedFormat::Notebook => "cell",
        }
    }
}

/// The text of some pages, with a separator line before each page.
pub(super) struct PagedText {
    pub text: String,
    pub page_map: PageMap,
    pub notes: Vec<String>,
}

/// Maps the lines of a [`PagedText`] to page numbers.
pub(super) struct PageMap {
    pub format: PagedFormat,
    /// The first line of each extracted page, followed by the line after the last page.
    start_lines: Vec<u64>,
    requested_pages: RangeInclusive<u32>,
    page_count: u32,
}

impl PagedText {
    /// Creates an empty text. Fails if `requested_pages` starts after the last of the file's `page_count` pages.
    pub fn new(format: PagedFormat, requested_pages: RangeInclusive<u32>, page_count: u32) -> Result<Self, ReadError> {
        let first_page = *requested_pages.start();
        if first_page > page_count.max(1) {
            return Err(ReadError::PageOutOfRange { first_page, page_count, format });
        }
        let requested_pages = first_page..=page_count.min(*requested_pages.end());
        let page_map = PageMap { format, start_lines: vec![1], requested_pages, page_count };
        Ok(PagedText { text: String::new(), page_map, notes: Vec::new() })
    }

    /// Appends the next page, whose `text` must end in a line terminator.
    pub fn push_page(&mut self, text: &str) {
        let start_lines = &mut self.page_map.start_lines;
        start_lines.push(start_lines[start_lines.len() - 1] + text.lines().count() as u64);
        self.text.push_str(text);
    }
}

impl PageMap {
    /// Describes the pages of the `count` lines that start at `first_line`.
    pub fn format_heading(&self, first_line: u64, count: u64) -> String {
        let name = self.format.get_name();
        let unit = self.format.get_unit();
        match (self.locate_line(first_line).0, self.locate_line((first_line + count).saturating_sub(1)).0) {
            _ if count == 0 => format!("{name}, {} {unit}s", self.page_count),
            (first, last) if first == last => format!("{name}, {unit} {first} of {}", self.page_count),
            (first, last) => format!("{name}, {unit}s {first}-{last} of {}", self.page_count),
        }
    }

    /// Returns the `pages` and `offset` arguments that continue at `line`.
    pub fn get_continuation(&self, line: u64) -> Option<(String, Option<i64>)> {
        let (page, line_index) = self.locate_line(line);
        let offset = (line_index > 0).then_some(line_index as i64 + 1);
        self.requested_pages.contains(&page).then(|| (format!("{page}-{}", self.requested_pages.end()), offset))
    }

    /// Returns a `pages` value that is at least as long as any from [`get_continuation`](Self::get_continuation).
    pub fn format_longest_continuation_range(&self) -> String {
        format!("{0}-{0}", self.requested_pages.end())
    }

    /// Returns the page that contains `line`, and the number of that page's lines before it.
    fn locate_line(&self, line: u64) -> (u32, u64) {
        let page_index = self.start_lines.partition_point(|&start| start <= line).max(1) - 1;
        (self.requested_pages.start() + page_index as u32, line.saturating_sub(self.start_lines[page_index]))
    }
}

/// Parses the `pages` argument. Without one, all pages are selected.
pub(super) fn parse_pages(pages: Option<&str>) -> Result<RangeInclusive<u32>, ReadError> {
    pages.map_or(Some(1..=u32::MAX), parse_page_range).ok_or(ReadError::InvalidPages)
}

fn parse_page_range(text: &str) -> Option<RangeInclusive<u32>> {
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    let last = if last.trim().is_empty() { u32::MAX } else { last.trim().parse().ok()? };
    Some(first.trim().parse().ok()?..=last).filter(|range| *range.start() > 0 && !range.is_empty())
}
