//! Writes one file's results as ripgrep does.

use std::io;
use std::ops::Range;

use quiver_search::{LineSink, SinkLine};

/// The amount of output for one file, or for one batch of files, at which it is flushed.
pub const MAX_BUFFERED_BYTES: usize = 1 << 20;

const PATH_COLOR: &[u8] = b"\x1b[35m";
const LINE_NUMBER_COLOR: &[u8] = b"\x1b[32m";
const MATCH_COLOR: &[u8] = b"\x1b[1;31m";
const RESET_COLOR: &[u8] = b"\x1b[0m";

#[derive(Clone, Copy)]
pub struct OutputStyle {
    pub report_kind: ReportKind,
    pub use_color: bool,
    pub show_paths: bool,
    pub show_line_numbers: bool,
    /// Whether `--` separates lines that are not adjacent.
    pub show_separators: bool,
    pub use_null_terminator: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ReportKind {
    Lines,
    Matches,
    LineCounts,
    /// A match that spans lines counts once.
    MultilineCounts,
    MatchCounts,
    Paths,
    Quiet,
}

impl OutputStyle {
    /// Returns the prefix of every group of lines. Files are printed independently, so the caller removes the first one.
    pub fn get_context_separator(self) -> &'static [u8] {
        if self.show_separators { b"--\n" } else { b"" }
    }
}

/// Appends the results of one file to a buffer.
pub struct Printer<'a> {
    style: OutputStyle,
    path_parts: [&'a [u8]; 2],
    output: &'a mut Vec<u8>,
    /// Writes `output`, and empties it.
    flush_output: &'a dyn Fn(&mut Vec<u8>) -> io::Result<()>,
    start_offset: usize,
    last_line: Option<u64>,
    last_flushed_line: Option<u64>,
    match_count: u64,
    /// Whether a matching line without a definition label was printed.
    pub has_plain_match: bool,
    /// Whether a whole line with text outside ASCII was printed.
    pub has_non_ascii_line: bool,
}

impl<'a> Printer<'a> {
    pub fn new(
        style: OutputStyle,
        path_parts: [&'a [u8]; 2],
        output: &'a mut Vec<u8>,
        flush_output: &'a dyn Fn(&mut Vec<u8>) -> io::Result<()>,
    ) -> Self {
        Printer {
            style,
            path_parts,
            start_offset: output.len(),
            output,
            flush_output,
            last_line: None,
            last_flushed_line: None,
            match_count: 0,
            has_plain_match: false,
            has_non_ascii_line: false,
        }
    }

    /// Returns the printer as a sink, or `None` if the report needs only the number of matching lines.
    pub fn as_sink(&mut self) -> Option<&mut dyn LineSink> {
        (!matches!(self.style.report_kind, ReportKind::LineCounts | ReportKind::Paths | ReportKind::Quiet))
            .then_some(self)
    }

    /// Returns whether lines of this file have been written irrevocably.
    pub fn has_flushed_lines(&self) -> bool {
        self.last_flushed_line.is_some()
    }

    /// Writes the path or the count for a file with `line_count` matching lines, if the report has one.
    pub fn finish(mut self, line_count: u64) {
        if line_count == 0 {
            return;
        }
        match self.style.report_kind {
            ReportKind::Paths => self.write_path(b'\n'),
            ReportKind::LineCounts | ReportKind::MultilineCounts | ReportKind::MatchCounts => {
                if self.style.show_paths {
                    self.write_path(b':');
                }
                let count =
                    if self.style.report_kind == ReportKind::LineCounts { line_count } else { self.match_count };
                self.output.extend(itoa::Buffer::new().format(count).bytes().chain(*b"\n"));
            }
            ReportKind::Lines | ReportKind::Matches | ReportKind::Quiet => {}
        }
    }

    fn write_path(&mut self, terminator: u8) {
        self.write_colored(PATH_COLOR, &self.path_parts.clone());
        self.output.push(if self.style.use_null_terminator { 0 } else { terminator });
    }

    fn write_line_prefix(&mut self, line: &SinkLine<'_>) {
        let separator = if line.is_match { b':' } else { b'-' };
        if self.style.show_paths {
            self.write_path(separator);
        }
        if self.style.show_line_numbers {
            self.write_colored(LINE_NUMBER_COLOR, &[itoa::Buffer::new().format(line.number).as_bytes()]);
            self.output.push(separator);
        }
    }

    fn write_colored(&mut self, color: &[u8], parts: &[&[u8]]) {
        if self.style.use_color {
            self.output.extend_from_slice(color);
        }
        for part in parts {
            self.output.extend_from_slice(part);
        }
        if self.style.use_color {
            self.output.extend_from_slice(RESET_COLOR);
        }
    }

    fn for_each_match(&mut self, line: &SinkLine<'_>, mut visit: impl FnMut(&mut Self, Range<usize>)) {
        line.for_each_match(|match_range| {
            visit(self, match_range);
            true
        });
    }
}

impl LineSink for Printer<'_> {
    fn reset(&mut self) {
        self.output.truncate(self.start_offset);
        self.last_line = self.last_flushed_line;
        self.match_count = 0;
    }

    fn is_streaming(&self) -> bool {
        true
    }

    fn flush(&mut self) -> io::Result<()> {
        if self.output.len() == self.start_offset {
            return Ok(());
        }
        self.start_offset = 0;
        self.last_flushed_line = self.last_line;
        (self.flush_output)(self.output)
    }

    fn write_line(&mut self, line: &SinkLine<'_>) -> bool {
        if Some(line.number) <= self.last_flushed_line {
            return true;
        }
        if self.last_line.replace(line.number) != Some(line.number - 1) {
            self.output.extend_from_slice(self.style.get_context_separator());
        }
        match self.style.report_kind {
            ReportKind::MultilineCounts if line.is_match => {
                self.match_count += line.count_multiline_matches().unwrap_or(1) as u64
            }
            ReportKind::MultilineCounts => {}
            ReportKind::MatchCounts => {
                self.for_each_match(line, |printer, _| printer.match_count += u64::from(line.is_match))
            }
            ReportKind::Matches if line.is_match => self.for_each_match(line, |printer, match_range| {
                printer.write_line_prefix(line);
                printer.write_colored(MATCH_COLOR, &[&line.text[match_range]]);
                printer.output.push(b'\n');
            }),
            _ => {
                self.write_line_prefix(line);
                self.has_non_ascii_line = self.has_non_ascii_line || !line.text.is_ascii();
                let mut written_bytes = 0;
                if self.style.use_color {
                    self.for_each_match(line, |printer, match_range| {
                        printer.output.extend_from_slice(&line.text[written_bytes..match_range.start]);
                        written_bytes = match_range.end;
                        printer.write_colored(MATCH_COLOR, &[&line.text[match_range]]);
                    });
                }
                self.output.extend_from_slice(&line.text[written_bytes..]);
                match line.definition {
                    Some(definition) => self.output.extend(format!("  {}", definition.format_label()).bytes()),
                    None => self.has_plain_match |= line.is_match,
                }
                self.output.push(b'\n');
            }
        }
        self.output.len() - self.start_offset < MAX_BUFFERED_BYTES
    }
}
