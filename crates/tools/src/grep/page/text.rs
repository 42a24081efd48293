//! Renders a page as text, and ends the page where its limit or its byte budget is reached.

use std::fmt::{self, Display, Write};
use std::ops::Range;

use quiver_outline::Outline;
use quiver_search::{CursorState, FileMatches, PageRequest, PageResult, ResultRow};
use rayon::prelude::*;

use super::GrepPage;
use crate::bounded::BoundedWriter;
use crate::cursor::generate_cursor_token;
use crate::grep::OutputMode;
use crate::notes::{self, format_count};

/// The length of the shortest prefix that a row is rendered with.
pub(in crate::grep) const MIN_ROW_OVERHEAD_BYTES: usize = "\nLine 1: ".len();
/// A larger file gets no group labels, because parsing takes about a millisecond per 10 KB.
const MAX_OUTLINE_FILE_BYTES: u64 = 256 << 10;
const MAX_LABEL_NAME_BYTES: usize = 60;

impl GrepPage {
    /// Renders the results that fit `request`, and drops the others. The first result is kept whatever its size.
    ///
    /// If results remain, `create_cursor` receives the state for the next page and returns its cursor.
    pub(in crate::grep) fn render_text(
        &mut self,
        request: PageRequest,
        create_cursor: impl FnOnce(CursorState) -> Option<String>,
    ) -> String {
        let page_number = self.get_page_number();
        // No header is longer than one whose counts exceed the total.
        let count_bound = self.count_total_results() + 1;
        let mut writer = BoundedWriter::new(request.max_bytes);
        writer.reserve(self.format_header(count_bound, page_number + count_bound));
        writer.reserve(notes::format_notes(&self.notes));
        writer.reserve(self.format_footer(Some(&generate_cursor_token())));

        let mut body = BodyWriter {
            writer,
            output_mode: self.output_mode,
            has_context: self.before_context + self.after_context > 0,
            after_context: self.after_context,
            result_count: 0,
            limit: request.limit,
        };
        body.write_files(&mut self.result.files);

        self.cursor = self.get_next_cursor_state().and_then(create_cursor);
        let page_count = page_number + self.count_remaining_results().div_ceil(request.limit as u64);
        format!(
            "{}{}{}{}",
            self.format_header(self.count_page_results(), page_count),
            body.writer.into_string(),
            notes::format_notes(&self.notes),
            self.format_footer(self.cursor.as_deref())
        )
    }

    fn get_page_number(&self) -> u64 {
        self.previous_state.returned_paths.page_count() as u64 + 1
    }

    /// Formats the header of a page that has `result_count` results and is one of `page_count` pages.
    fn format_header(&self, result_count: u64, page_count: u64) -> String {
        let PageResult { total_lines, total_files, is_total_exact, .. } = self.result;
        let page_number = self.get_page_number();
        if result_count == 0 {
            return if page_number == 1 { "No matches found" } else { "No more matches in this result" }.into();
        }
        let qualifier = if is_total_exact { "" } else { "at least " };
        let mut header = String::from("Found ");
        if result_count != self.count_total_results() || !is_total_exact {
            _ = write!(header, "{result_count} of {qualifier}");
        }
        if !self.output_mode.has_lines() {
            _ = write!(header, "{} with {qualifier}", format_count(total_files, "file", "files"));
        }
        header += &format_count(total_lines, "match", "matches");
        if page_number > 1 {
            _ = write!(header, " (page {page_number} of {qualifier}{page_count})");
        }
        header
    }

    fn format_footer(&self, cursor: Option<&str>) -> String {
        let mut sentences = Vec::new();
        sentences.extend(self.saved_path.as_ref().map(|path| format!("Full grep result stored at: {path}.")));
        sentences.extend(cursor.map(notes::format_cursor_hint));
        if sentences.is_empty() { String::new() } else { format!("\n\n({})", sentences.join(" ")) }
    }
}

/// Writes results in order until one exceeds the limit or the byte budget.
struct BodyWriter {
    writer: BoundedWriter,
    output_mode: OutputMode,
    has_context: bool,
    after_context: u64,
    result_count: usize,
    /// The maximum `result_count`. It is lowered to end the page early.
    limit: usize,
}

impl BodyWriter {
    /// Writes `files`, and removes the files and rows that do not fit.
    fn write_files(&mut self, files: &mut Vec<FileMatches>) {
        let needs_outlines = self.has_context && self.output_mode.has_lines();
        // Files are parsed in parallel but in small chunks, because the page may end long before `files` does.
        let chunk_size = if needs_outlines { 4 * rayon::current_num_threads() } else { usize::MAX };
        let mut file_count = 0;
        'page: for chunk in files.chunks_mut(chunk_size) {
            if self.result_count >= self.limit {
                break;
            }
            let outlines: Vec<_> =
                if needs_outlines { chunk.par_iter().map(parse_outline).collect() } else { Vec::new() };
            for (index, file) in chunk.iter_mut().enumerate() {
                let is_written = if self.output_mode.has_lines() {
                    self.write_matches(file, outlines.get(index).and_then(Option::as_ref))
                } else {
                    self.write_file_entry(file)
                };
                if !is_written {
                    break 'page;
                }
                file_count += 1;
            }
        }
        files.truncate(file_count);
    }

    /// Writes one result and returns true, or ends the page and returns false.
    fn write_result(&mut self, text: impl Display) -> bool {
        if self.result_count < self.limit && self.writer.try_write_keeping_first(text) {
            self.result_count += 1;
            return true;
        }
        self.limit = self.result_count;
        false
    }

    fn write_file_entry(&mut self, file: &FileMatches) -> bool {
        let separator = if self.result_count == 0 { "\n\n" } else { "\n" };
        let heading = format_file_heading(file);
        if self.output_mode == OutputMode::Count {
            return self.write_result(format_args!("{separator}{heading}: {}", file.match_count));
        }
        self.write_result(format_args!("{separator}{heading}"))
    }

    /// Writes the matches of `file` that fit, with their context, and removes its other rows. Returns whether any fit.
    fn write_matches(&mut self, file: &mut FileMatches, outline: Option<&Outline>) -> bool {
        let mut start = 0;
        while let Some(offset) = file.rows[start..].iter().position(|row| row.is_match) {
            let match_index = start + offset;
            let last_line = file.rows[match_index].line_number + self.after_context;
            let is_trailing_context = |row: &&ResultRow| !row.is_match && row.line_number <= last_line;
            let mut end = match_index + 1 + file.rows[match_index + 1..].iter().take_while(is_trailing_context).count();
            if self.result_count == 0 {
                end = self.shrink_first_context(file, match_index, end, outline);
            }
            if !self.write_result(format_rows(file, start..end, outline, self.has_context)) {
                break;
            }
            start = end;
        }
        file.rows.truncate(start);
        start > 0
    }

    /// Removes context from the first match of the page, farthest row first, until `file.rows[..end]` fits. Returns the
    /// new `end`. If any row is removed, the page ends after this match.
    fn shrink_first_context(
        &mut self,
        file: &mut FileMatches,
        mut match_index: usize,
        mut end: usize,
        outline: Option<&Outline>,
    ) -> usize {
        while end > 1 && !self.writer.can_fit(format_rows(file, 0..end, outline, self.has_context)) {
            let trailing_count = end - 1 - match_index;
            if match_index >= trailing_count {
                file.rows.remove(0);
                match_index -= 1;
            }
            end -= 1;
            self.limit = 1;
        }
        end
    }
}

/// Renders the rows of `file` in `range`, after the file's heading if the range starts at its first row.
///
/// Each group of adjacent lines starts with a label for the definition in `outline` that encloses its first match.
/// Without one, `--` separates the groups if `has_context` is set.
fn format_rows(file: &FileMatches, range: Range<usize>, outline: Option<&Outline>, has_context: bool) -> impl Display {
    fmt::from_fn(move |formatter| {
        if range.start == 0 {
            write!(formatter, "\n\n{}", format_file_heading(file))?;
        }
        for index in range.clone() {
            let row = &file.rows[index];
            let follows_gap = index > 0 && file.rows[index - 1].line_number + 1 < row.line_number;
            if index == 0 || follows_gap {
                let find_first_match = || file.rows[index..].iter().find(|row| row.is_match);
                if let Some(definition) =
                    outline.and_then(|outline| outline.find_enclosing(find_first_match()?.line_number))
                {
                    let name = &definition.name[..definition.name.floor_char_boundary(MAX_LABEL_NAME_BYTES)];
                    write!(formatter, "\n-- in {} {name} ({})", definition.kind, definition.format_line_range())?;
                } else if follows_gap && has_context {
                    formatter.write_str("\n--")?;
                }
            }
            write!(formatter, "\nLine {}{} {}", row.line_number, if row.is_match { ':' } else { '-' }, row.text)?;
            if let Some(definition) = &row.definition {
                write!(formatter, "  {}", definition.format_label())?;
            }
        }
        Ok(())
    })
}

fn format_file_heading(file: &FileMatches) -> String {
    let mut heading = quiver_tree::escape_path(&file.path);
    if let Some(status_code) = file.status_code {
        _ = write!(heading, " [{status_code} in git]");
    }
    heading
}

fn parse_outline(file: &FileMatches) -> Option<Outline> {
    if file.absolute_path.metadata().ok()?.len() > MAX_OUTLINE_FILE_BYTES {
        return None;
    }
    Some(quiver_search::parse_file(&file.absolute_path, None).ok()?.outline)
}
