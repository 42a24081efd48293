//! Collects the rows of one file for a page.

use bstr::ByteSlice;

use super::{PageRequest, ResultRow};
use crate::{LineSink, SinkLine, format_match_window};

/// The minimum size of the window into a truncated line, unless `max_line_bytes` is smaller.
const MIN_WINDOW_BYTES: usize = 200;

/// Skips the first `skip_count` matching lines of a file, and keeps up to one page of the rest with their context.
pub(super) struct RowCollector {
    request: PageRequest,
    pub skip_count: u64,
    match_count: u64,
    pub rows: Vec<ResultRow>,
    /// A lower bound on the rendered size of `rows`. It excludes the context before the first match and after the
    /// last, which the renderer may drop.
    pub byte_count: usize,
}

impl RowCollector {
    pub fn new(request: PageRequest, skip_count: u64) -> RowCollector {
        RowCollector { request, skip_count, match_count: 0, rows: Vec::new(), byte_count: 0 }
    }

    /// Adds the size of the last row, which is a match, and of the context between it and the previous match.
    fn count_last_match(&mut self) {
        let last_index = self.rows.len() - 1;
        let previous_match = self.rows[..last_index].iter().rposition(|row| row.is_match);
        for row in &self.rows[previous_match.map_or(last_index, |index| index + 1)..] {
            self.byte_count += row.text.len() + self.request.min_row_overhead_bytes;
        }
    }
}

impl LineSink for RowCollector {
    fn reset(&mut self) {
        self.match_count = 0;
        self.byte_count = 0;
        self.rows.clear();
    }

    fn write_line(&mut self, line: &SinkLine<'_>) -> bool {
        if line.is_match {
            self.match_count += 1;
            if self.match_count <= self.skip_count {
                self.rows.clear();
                return true;
            }
            if self.match_count - self.skip_count > self.request.limit as u64
                || self.byte_count > self.request.max_bytes
            {
                return false;
            }
        }
        self.rows.push(ResultRow {
            line_number: line.number,
            is_match: line.is_match,
            definition: line.definition.cloned().map(Box::new),
            text: format_row_text(line, self.request.max_line_bytes),
        });
        if line.is_match {
            self.count_last_match();
        }
        true
    }
}

/// Returns the text of `line` with each NUL replaced. A line over `max_line_bytes` is truncated to a quarter of that
/// size around its first match.
fn format_row_text(line: &SinkLine<'_>, max_line_bytes: usize) -> String {
    if line.text.len() <= max_line_bytes {
        return line.text.to_str_lossy().replace('\0', "\u{fffd}");
    }
    let mut first_match = 0..0;
    line.for_each_match(|match_range| {
        first_match = match_range;
        false
    });
    let window_bytes = (max_line_bytes / 4).max(max_line_bytes.min(MIN_WINDOW_BYTES));
    format_match_window(line.text, first_match, window_bytes).replace('\0', "\u{fffd}") + " (line truncated)"
}
