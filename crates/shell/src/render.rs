//! Renders a command's output as text within a byte limit.

mod incomplete;
mod terminal;
#[cfg(test)]
mod tests;

use std::collections::{HashSet, VecDeque};
use std::fmt::Write;
use std::io::{self, Read};
use std::sync::LazyLock;

use bstr::ByteSlice;
pub(crate) use incomplete::{MAX_SUFFIX_BYTES, measure_incomplete_suffix};
use regex::bytes::Regex;
use terminal::TerminalLine;
pub(crate) use terminal::strip_controls;

/// If the output exceeds its limit, a longer line is truncated in the middle.
pub(crate) const MAX_LINE_BYTES: usize = 1000;
/// The number of lines kept after an error, which may give its location or an assertion's operands.
pub(crate) const CONTEXT_LINE_COUNT: usize = 3;
/// The maximum size of the `[… line N:]` marker that follows a gap.
const MARKER_BYTES: usize = 24;

pub(crate) static ERROR_PATTERN: LazyLock<Regex> = LazyLock::new(|| {
    let starts = r"^\W*(?i:error|fatal|panic|fail|not ok|traceback|npm err|caused by)|^E[ :]";
    let anywhere = r"\b(?i:error)(?:\[\w+\]| \w+\d)?:|\b(?:ERROR|FATAL|FAIL|FAILED)\b|(?:Error|Exception)(?::|$)";
    let phrases = "panicked at|undefined reference|Segmentation fault|command not found|Permission denied|错误|失败";
    // Lines are matched before they are decoded, so these are the last two phrases in GBK.
    let gbk = r"\xB4\xED\xCE\xF3|\xCA\xA7\xB0\xDC";
    Regex::new(&format!("(?-u:{starts}|{anywhere}|{gbk})|{phrases}")).expect("the pattern is valid")
});

/// Matches in every line that [`ERROR_PATTERN`] matches, given its usual capitalization and a preceding newline. It
/// consists of at most 32 literals with rare prefixes, which SIMD finds at several gigabytes a second.
pub(crate) static ERROR_KEYWORD: LazyLock<Regex> = LazyLock::new(|| {
    let words = "rror|RROR|atal|ATAL|anic|ANIC|fail|Fail|FAIL|ot ok|OT OK|aceb|ACEB|npm e|npm E|aused|AUSED";
    let phrases = r"xcep|ndefined r|gmentation f|mmand not|mission d|错误|失败|\nE |\nE:|mE |mE:";
    Regex::new(&format!(r"{words}|{phrases}|(?-u:\xB4\xED\xCE\xF3|\xCA\xA7\xB0\xDC)")).expect("the pattern is valid")
});

pub struct RenderedOutput {
    pub text: String,
    /// Whether output was omitted to fit `max_bytes`.
    pub is_truncated: bool,
    /// Whether a carriage return overwrote text other than a progress percentage, as in a file with CR line ends.
    pub has_overwritten_text: bool,
}

/// Renders all of `output` if that fits in `max_bytes`, and otherwise its first lines, each distinct error and its last
/// lines.
pub fn render_output(output: impl Read, max_bytes: usize) -> io::Result<RenderedOutput> {
    render_continuation(output, max_bytes, Vec::new)
}

/// Works like [`render_output`] for a later part of an output. If `output` is not UTF-8, its code page is guessed from
/// it and from the earlier lines that `read_earlier_output` returns, since a few bytes alone are often misdetected.
pub fn render_continuation(
    output: impl Read,
    max_bytes: usize,
    read_earlier_output: impl FnOnce() -> Vec<u8>,
) -> io::Result<RenderedOutput> {
    let mut summarizer = OutputSummarizer { max_bytes, ..OutputSummarizer::default() };
    let has_overwritten_text =
        terminal::for_each_line(output, max_bytes.max(MAX_LINE_BYTES), |line| summarizer.push_line(line))?;
    Ok(RenderedOutput { has_overwritten_text, ..summarizer.finish(read_earlier_output) })
}

#[derive(Default)]
struct OutputSummarizer {
    max_bytes: usize,
    head: Vec<TerminalLine>,
    head_bytes: usize,
    /// Each error in the middle, with the lines after it.
    errors: Vec<Vec<TerminalLine>>,
    error_bytes: usize,
    /// The error that is still collecting its lines.
    current_error: Vec<TerminalLine>,
    seen_errors: HashSet<Vec<u8>>,
    omitted_error_count: u64,
    tail: VecDeque<TerminalLine>,
    tail_bytes: usize,
    is_truncated: bool,
}

impl OutputSummarizer {
    fn push_line(&mut self, line: TerminalLine) {
        self.is_truncated |= line.is_truncated;
        self.tail_bytes += line.get_rendered_size();
        self.tail.push_back(line);
        while self.tail_bytes > self.max_bytes && self.tail.len() > 1 {
            self.evict_oldest_line();
        }
    }

    /// Moves the first line of `tail` to `head` or to the current error, or drops it.
    fn evict_oldest_line(&mut self) {
        let Some(mut line) = self.tail.pop_front() else { return };
        self.tail_bytes -= line.get_rendered_size();
        self.is_truncated = true;
        line.truncate(MAX_LINE_BYTES.min(self.max_bytes / 8));
        if self.head_bytes.saturating_add(line.get_rendered_size()) <= self.max_bytes / 6 {
            self.head_bytes += line.get_rendered_size();
            self.head.push(line);
            return;
        }
        self.head_bytes = usize::MAX;
        let is_error = ERROR_PATTERN.is_match(&line.text);
        if is_error || self.current_error.len() > CONTEXT_LINE_COUNT || line.text.is_empty() {
            self.finish_current_error();
        }
        if is_error || !self.current_error.is_empty() {
            self.current_error.push(line);
        }
    }

    /// Records `current_error` unless it is a duplicate. The line after an error is part of its identity only if it is
    /// indented, as a location is.
    fn finish_current_error(&mut self) {
        let error = std::mem::take(&mut self.current_error);
        let Some(first) = error.first() else { return };
        let location = error.get(1).filter(|line| line.text.starts_with(b" ")).map_or(&[][..], |line| &line.text);
        let identity = [&first.text[..], location].concat();
        if self.seen_errors.contains(&identity) {
            return;
        }
        if self.error_bytes + first.get_rendered_size() + MARKER_BYTES > self.max_bytes / 3 * 2 {
            self.omitted_error_count += 1;
            return;
        }
        self.error_bytes += first.get_rendered_size() + MARKER_BYTES;
        self.seen_errors.insert(identity);
        self.errors.push(error);
    }

    /// Returns the size of the errors if each keeps at most `line_count` lines.
    fn measure_errors(&self, line_count: usize) -> usize {
        let errors = self.errors.iter().chain([&self.current_error]);
        errors.map(|error| MARKER_BYTES + measure_lines(&error[..error.len().min(line_count)])).sum()
    }

    /// Returns how many lines each error keeps. Errors may take two thirds of `max_bytes`, and their context lines are
    /// dropped before any error is.
    fn get_lines_per_error(&self) -> usize {
        let max_error_bytes = self.max_bytes / 3 * 2;
        (1..=CONTEXT_LINE_COUNT + 1).rfind(|&count| self.measure_errors(count) <= max_error_bytes).unwrap_or(1)
    }

    /// Returns the size of the head, the errors and the tail with their markers.
    fn measure_total(&self) -> usize {
        measure_lines(&self.head) + self.measure_errors(self.get_lines_per_error()) + self.tail_bytes + 3 * MARKER_BYTES
    }

    /// Truncates and evicts lines until the result fits in `max_bytes`.
    fn shrink_to_limit(&mut self) {
        let is_single_line = self.tail.len() == 1 && self.head.is_empty();
        let max_line_bytes = if is_single_line { self.max_bytes } else { MAX_LINE_BYTES.min(self.max_bytes / 8) };
        for line in &mut self.tail {
            line.truncate(max_line_bytes);
        }
        self.tail_bytes = measure_lines(self.tail.make_contiguous());
        self.is_truncated = true;
        while self.tail.len() > 1 && self.measure_total() > self.max_bytes {
            for _ in 0..(self.tail.len() / 64).max(1) {
                self.evict_oldest_line();
            }
        }
        self.finish_current_error();
        let line_count = self.get_lines_per_error();
        for error in &mut self.errors {
            error.truncate(line_count);
        }
    }

    fn finish(mut self, read_earlier_output: impl FnOnce() -> Vec<u8>) -> RenderedOutput {
        if self.is_truncated || self.tail_bytes > self.max_bytes {
            self.shrink_to_limit();
        }
        let lines: Vec<TerminalLine> =
            self.head.into_iter().chain(self.errors.into_iter().flatten()).chain(self.tail).collect();
        let decoded_text = decode_invalid_lines(&lines, read_earlier_output);
        let mut decoded_lines = decoded_text.split('\n');
        let mut text = String::new();
        let mut next_sequence_number = 0;
        for line in &lines {
            if line.sequence_number != next_sequence_number {
                _ = writeln!(text, "[… line {}:]", line.number);
            }
            next_sequence_number = line.sequence_number + 1;
            _ = writeln!(text, "{}", line.text.to_str().unwrap_or_else(|_| decoded_lines.next().unwrap_or_default()));
            if line.repeat_count > 0 {
                _ = writeln!(text, "[repeated {} more times]", line.repeat_count);
            }
        }
        if self.omitted_error_count > 0 {
            _ = writeln!(text, "[{} more error lines are not shown]", self.omitted_error_count);
        }
        text.pop();
        // C1 controls are removed after decoding, because their bytes are parts of characters in a code page.
        text.retain(|c| c.is_ascii() || !c.is_control());
        // A limit of a few hundred bytes is too small for the markers.
        text.drain(..text.ceil_char_boundary(text.len().saturating_sub(self.max_bytes)));
        RenderedOutput { text, is_truncated: self.is_truncated, has_overwritten_text: false }
    }
}

fn measure_lines(lines: &[TerminalLine]) -> usize {
    lines.iter().map(TerminalLine::get_rendered_size).sum()
}

/// Decodes the lines that are not valid UTF-8, and joins them with newlines. One program may print a code page and
/// another UTF-8, so these lines share one guess of their own.
fn decode_invalid_lines(lines: &[TerminalLine], read_earlier_output: impl FnOnce() -> Vec<u8>) -> String {
    let invalid_lines: Vec<&[u8]> = lines.iter().map(|line| &line.text[..]).filter(|text| !text.is_utf8()).collect();
    if invalid_lines.is_empty() {
        return String::new();
    }
    let earlier_output = read_earlier_output();
    // Binary output would distort the guess.
    let is_legacy_text = |line: &&[u8]| !line.is_utf8() && !is_truncated_utf8(line) && !line.contains(&0);
    let mut sample_lines: Vec<&[u8]> = earlier_output.lines().filter(is_legacy_text).collect();
    let earlier_line_count = sample_lines.len();
    sample_lines.extend(invalid_lines);
    let joined = bstr::join("\n", &sample_lines);
    if sample_lines.into_iter().all(is_truncated_utf8) {
        return String::from_utf8_lossy(&joined).into_owned();
    }
    // A byte order mark that followed a control sequence would make every one of these lines decode as UTF-16.
    let mut bytes = &joined[..];
    while let [0xFF, 0xFE, rest @ ..] | [0xFE, 0xFF, rest @ ..] = bytes {
        bytes = rest;
    }
    let decoded = quiver_text::decode_bytes(bytes);
    decoded.splitn(earlier_line_count + 1, '\n').last().unwrap_or_default().to_owned()
}

/// Returns whether `text` is UTF-8 that ends inside a character, as after `cut -c` or `head -c`.
fn is_truncated_utf8(text: &[u8]) -> bool {
    let Err(error) = str::from_utf8(text) else { return false };
    let (valid, rest) = text.split_at(error.valid_up_to());
    // One byte after an ASCII letter is more likely the last letter of a Latin-1 word, such as `caf\xE9`, unless it is
    // one of UTF-8's most frequent lead bytes.
    let is_latin1_word = valid.is_ascii()
        && valid.last().is_some_and(u8::is_ascii_alphabetic)
        && matches!(rest, [byte] if ![0xC2, 0xC3, 0xE2].contains(byte));
    error.error_len().is_none() && !is_latin1_word
}
