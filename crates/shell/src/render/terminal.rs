//! Emulates a terminal, to get the final state of each line of output.
//!
//! It works on bytes, because the output need not be UTF-8 and a terminal library would take a code page's bytes for
//! control codes.

use std::collections::VecDeque;
use std::io::{self, BufRead, BufReader, Read};
use std::sync::LazyLock;

use bstr::ByteSlice;
use regex::bytes::Regex;

/// The number of lines by which a program can move the cursor up to redraw.
const SCREEN_LINE_COUNT: usize = 100;
const REPEAT_MARKER_BYTES: usize = 32;

/// An escape sequence or a control character. The groups are a cursor command's number and letter. As in a
/// terminal, a control string such as a window title ends at BEL or at any escape.
static CONTROL_PATTERN: LazyLock<Regex> = LazyLock::new(|| {
    let escapes = r"\x1b\[([0-?]*)[ -/]*([@-~])|\x1b[\]PX^_][^\x07\x1b]*|\x1b[ -/]*[0-~]";
    Regex::new(&format!(r"(?-u){escapes}|[\x00-\x08\x0b-\x1f\x7f]")).expect("the pattern is valid")
});

pub(super) struct TerminalLine {
    pub text: Vec<u8>,
    /// The line number in the raw output.
    pub number: u64,
    /// The index among the emitted lines.
    pub sequence_number: u64,
    pub repeat_count: u64,
    pub is_truncated: bool,
}

impl TerminalLine {
    /// Returns an upper bound on the rendered size in bytes. Text in a legacy encoding grows when it is decoded.
    pub fn get_rendered_size(&self) -> usize {
        let growth = if self.text.is_utf8() { 0 } else { 2 * self.text.iter().filter(|byte| !byte.is_ascii()).count() };
        self.text.len() + growth + 1 + if self.repeat_count > 0 { REPEAT_MARKER_BYTES } else { 0 }
    }

    pub fn truncate(&mut self, max_bytes: usize) {
        if self.get_rendered_size() > max_bytes {
            let kept_bytes = max_bytes.saturating_sub(REPEAT_MARKER_BYTES + 8).min(self.text.len());
            let kept_bytes = if self.text.is_utf8() { kept_bytes } else { kept_bytes / 3 };
            truncate_middle(&mut self.text, kept_bytes);
            self.is_truncated = true;
        }
    }
}

/// Calls `on_line` with the final state of each line of `output`. A line of over twice `max_line_bytes` may be truncated
/// in the middle. Returns whether a carriage return overwrote text other than progress.
pub(super) fn for_each_line(
    output: impl Read,
    max_line_bytes: usize,
    on_line: impl FnMut(TerminalLine),
) -> io::Result<bool> {
    let mut screen =
        Screen { terminal: Terminal::default(), lines: VecDeque::new(), line_number: 0, emitted_count: 0, on_line };
    let mut output = BufReader::with_capacity(64 << 10, output);
    let mut partial_line = Vec::new();
    let mut is_truncated = false;
    while let chunk @ [_, ..] = output.fill_buf()? {
        let mut start = 0;
        for end in memchr::memchr_iter(b'\n', chunk) {
            if partial_line.is_empty() {
                screen.push_line(&chunk[start..end], false);
            } else {
                partial_line.extend_from_slice(&chunk[start..end]);
                screen.push_line(&std::mem::take(&mut partial_line), std::mem::take(&mut is_truncated));
            }
            start = end + 1;
        }
        partial_line.extend_from_slice(&chunk[start..]);
        if partial_line.len() > max_line_bytes.saturating_mul(4) {
            truncate_middle(&mut partial_line, max_line_bytes * 2);
            is_truncated = true;
        }
        let len = chunk.len();
        output.consume(len);
    }
    if !partial_line.is_empty() {
        screen.push_line(&partial_line, is_truncated);
    }
    screen.scroll_to_len(0);
    Ok(screen.terminal.has_overwritten_text)
}

/// The last lines of output, which a program can still redraw. A line goes to `on_line` when it scrolls out.
struct Screen<F> {
    terminal: Terminal,
    lines: VecDeque<TerminalLine>,
    line_number: u64,
    emitted_count: u64,
    on_line: F,
}

impl<F: FnMut(TerminalLine)> Screen<F> {
    fn push_line(&mut self, raw: &[u8], is_truncated: bool) {
        self.line_number += 1;
        if let Some(last) = self.lines.back_mut().filter(|last| last.text == raw) {
            last.repeat_count += 1;
            return;
        }
        let (text, cursor_up_count) = self.terminal.draw(raw);
        for _ in 0..cursor_up_count.min(SCREEN_LINE_COUNT) {
            match self.lines.back_mut() {
                Some(last) if last.repeat_count > 0 => last.repeat_count -= 1,
                _ => _ = self.lines.pop_back(),
            }
        }
        match self.lines.back_mut().filter(|last| last.text == text) {
            Some(last) => last.repeat_count += 1,
            None => self.lines.push_back(TerminalLine {
                is_truncated: is_truncated && (text.contains_str("[…]") || text.contains_str("[...]")),
                text,
                number: self.line_number,
                sequence_number: 0,
                repeat_count: 0,
            }),
        }
        self.scroll_to_len(SCREEN_LINE_COUNT);
    }

    /// Emits the oldest lines until at most `max_line_count` remain.
    fn scroll_to_len(&mut self, max_line_count: usize) {
        while self.lines.len() > max_line_count
            && let Some(mut line) = self.lines.pop_front()
        {
            // A short run is smaller than its repeat marker, so it is emitted in full.
            let repeated_bytes = line.repeat_count * (line.text.len() as u64 + 1);
            if repeated_bytes < REPEAT_MARKER_BYTES as u64 || line.repeat_count == 1 {
                for _ in 0..std::mem::take(&mut line.repeat_count) {
                    self.emit_line(TerminalLine { text: line.text.clone(), ..line });
                    line.number += 1;
                }
            }
            self.emit_line(line);
        }
    }

    fn emit_line(&mut self, line: TerminalLine) {
        (self.on_line)(TerminalLine { sequence_number: self.emitted_count, ..line });
        self.emitted_count += 1;
    }
}

/// Returns the last state of one line, without escape sequences and control characters.
pub(crate) fn strip_controls(raw: &[u8]) -> Vec<u8> {
    Terminal::default().draw(raw).0
}

/// The state that lasts from one line to the next.
#[derive(Default)]
struct Terminal {
    /// Whether the previous line was UTF-16, whose NULs are halves of characters and not separators.
    is_utf16: bool,
    has_overwritten_text: bool,
}

impl Terminal {
    /// Returns a line's last state, and how many lines above it were drawn over.
    fn draw(&mut self, raw: &[u8]) -> (Vec<u8>, usize) {
        let raw = raw.strip_suffix(b"\r").unwrap_or(raw);
        // UTF-16 loses its NULs below, after which its byte order mark would select the wrong decoder.
        let after_bom = raw.strip_prefix(b"\xFF\xFE").or(raw.strip_prefix(b"\xFE\xFF"));
        self.is_utf16 = after_bom.is_some() || raw.ends_with(b"\0\r\0") || self.is_utf16 && raw.contains(&0);
        let raw = after_bom.unwrap_or(raw);
        if !raw.iter().any(|&byte| byte.is_ascii_control() && byte != b'\t') {
            return (raw.to_vec(), 0);
        }
        let mut text = Vec::new();
        let mut cursor_up_count = 0usize;
        let mut copied_end = 0;
        let mut is_at_start = false;
        for control in CONTROL_PATTERN.captures_iter(raw) {
            let sequence = control.get_match();
            self.write_text(&mut text, &raw[copied_end..sequence.start()], &mut is_at_start);
            copied_end = sequence.end();
            let count = || control[1].to_str().ok().and_then(|count| count.parse().ok()).unwrap_or(1);
            match control.get(2).map_or(sequence.as_bytes(), |letter| letter.as_bytes()) {
                b"\r" => is_at_start = true,
                b"\0" if !self.is_utf16 => self.write_text(&mut text, br"\0", &mut is_at_start),
                b"G" if count() <= 1 => is_at_start = true,
                b"K" if is_at_start || count() == 2 => text.clear(),
                b"A" | b"F" => {
                    cursor_up_count = cursor_up_count.saturating_add(count());
                    is_at_start = true;
                }
                b"B" | b"E" => cursor_up_count = cursor_up_count.saturating_sub(count()),
                b"\x08" => text.truncate(text.char_indices().next_back().map_or(0, |(start, ..)| start)),
                _ => {}
            }
        }
        self.write_text(&mut text, &raw[copied_end..], &mut is_at_start);
        (text, cursor_up_count)
    }

    fn write_text(&mut self, text: &mut Vec<u8>, bytes: &[u8], is_at_start: &mut bool) {
        if !bytes.is_empty() && std::mem::take(is_at_start) {
            self.has_overwritten_text = self.has_overwritten_text || !is_progress_update(text, bytes);
            text.clear();
        }
        text.extend_from_slice(bytes);
    }
}

/// Returns whether `old` is blank, or a percentage with the same words as `new`.
fn is_progress_update(old: &[u8], new: &[u8]) -> bool {
    let is_letter = |byte: &&u8| byte.is_ascii_alphabetic() || !byte.is_ascii();
    old.trim_ascii().is_empty() || old.contains(&b'%') && old.iter().filter(is_letter).eq(new.iter().filter(is_letter))
}

/// Replaces the middle of `text` with an ellipsis, so that about `kept_bytes` remain.
fn truncate_middle(text: &mut Vec<u8>, kept_bytes: usize) {
    // A line that is still being read may end inside a character.
    let is_utf8 = str::from_utf8(text).err().is_none_or(|error| error.error_len().is_none());
    let find_boundary = |offset: usize| {
        if is_utf8 {
            (offset..text.len()).find(|&index| text[index] & 0xC0 != 0x80).unwrap_or(text.len())
        } else {
            // Half of a two-byte character would corrupt the rest of the line, and the encoding guess for all lines.
            offset - text[..offset].iter().rev().take_while(|byte| !byte.is_ascii()).count() % 2
        }
    };
    let start = find_boundary(kept_bytes / 2);
    let end = find_boundary(text.len() - kept_bytes / 2);
    let marker = if is_utf8 { "[…]" } else { "[...]" };
    text.splice(start..end.max(start), marker.bytes());
}
