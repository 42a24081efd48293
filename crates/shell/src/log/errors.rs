//! Collects the error lines of the output that a log drops, as it streams and in bounded memory.

use std::collections::HashMap;
use std::ops::Range;
use std::path::Path;
use std::{fs, mem};

use memchr::{memchr, memrchr};
use serde::{Deserialize, Serialize};

use crate::render::{CONTEXT_LINE_COUNT, ERROR_KEYWORD, ERROR_PATTERN, MAX_LINE_BYTES, strip_controls};

/// A longer line is scanned in pieces.
pub(super) const MAX_PARTIAL_LINE_BYTES: usize = 64 << 10;
/// The overlap between those pieces, which is longer than any error keyword.
const OVERLAP_BYTES: usize = 64;
/// The limit on the collected text. Past half of it, errors that differ only in their digits count as one, so that a
/// flood of timestamped lines leaves capacity for other errors.
const MAX_TEXT_BYTES: usize = 512 << 10;
/// What an entry costs besides its text.
const ENTRY_BYTES: usize = 32;

/// The distinct errors of an output, in order.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct ErrorLines {
    entries: Vec<Entry>,
    /// Whether a distinct error may be missing because of `MAX_TEXT_BYTES`.
    is_incomplete: bool,
}

#[derive(Serialize, Deserialize)]
struct Entry {
    /// The error line and its context lines, each with its newline.
    text: Vec<u8>,
    /// The offsets in the output of the first and the latest occurrence of the error line.
    occurrences: [Range<u64>; 2],
}

impl ErrorLines {
    /// Reads what [`Collector::serialize_if_changed`] returned. A missing file means no errors.
    pub fn load(path: &Path) -> ErrorLines {
        fs::read(path).ok().and_then(|bytes| postcard::from_bytes(&bytes).ok()).unwrap_or_default()
    }

    /// Returns the text that replaces the dropped byte range `gap`: its length and its errors.
    pub fn describe_gap(&self, gap: Range<u64>) -> Vec<u8> {
        if gap.is_empty() {
            return Vec::new();
        }
        let is_in_gap = |line: &Range<u64>| line.start < gap.end && line.end > gap.start;
        let entries = self.entries.iter().filter(|entry| entry.occurrences.iter().any(is_in_gap));
        let errors: Vec<u8> = entries.flat_map(|entry| &entry.text).copied().collect();
        let mut text = format!("\n[{} bytes of output were not kept]\n", gap.end - gap.start).into_bytes();
        if !errors.is_empty() {
            text.extend(b"[The distinct error lines among them:]\n");
            text.extend(errors);
            text.extend(b"\n[End of those error lines]\n");
        }
        if self.is_incomplete {
            text.extend(
                format!("[Error lines exceeded {} KiB, so some were not kept]\n", MAX_TEXT_BYTES >> 11).bytes(),
            );
        }
        text
    }
}

/// Builds [`ErrorLines`] from consecutive chunks of output.
#[derive(Default)]
pub(super) struct Collector {
    error_lines: ErrorLines,
    /// Maps an error's identity to its index in `error_lines`.
    entry_indexes: HashMap<Vec<u8>, usize>,
    text_bytes: usize,
    /// The last line of the previous chunk, if it has no newline yet.
    partial_line: Vec<u8>,
    /// The error that is still collecting its context lines, and its range in the output.
    open_lines: Vec<Vec<u8>>,
    open_range: Range<u64>,
    is_changed: bool,
}

impl Collector {
    pub fn error_lines(&self) -> &ErrorLines {
        &self.error_lines
    }

    /// Returns the serialized errors if they have changed since the last call.
    pub fn serialize_if_changed(&mut self) -> Option<Vec<u8>> {
        if !mem::take(&mut self.is_changed) {
            return None;
        }
        postcard::to_vec(&self.error_lines).ok()
    }

    /// Scans `chunk`, which starts at `offset` in the output. Only lines with an error keyword are inspected one by one.
    pub fn scan(&mut self, chunk: &[u8], offset: u64) {
        if self.text_bytes >= MAX_TEXT_BYTES {
            return;
        }
        let mut position = 0;
        if let Some(newline) = memchr(b'\n', chunk) {
            let mut line = mem::take(&mut self.partial_line);
            line.extend(&chunk[..newline]);
            self.inspect_line(&line, offset + newline as u64);
            position = newline + 1;
        }
        let lines_end = memrchr(b'\n', chunk).map_or(0, |newline| newline + 1);
        let mut previous_line = &chunk[..0];
        while position < lines_end {
            if self.open_lines.is_empty() {
                // The search includes the preceding newline, which some keywords start with.
                let Some(keyword) = ERROR_KEYWORD.find_at(&chunk[..lines_end], position - 1) else { break };
                position = memrchr(b'\n', &chunk[..keyword.end()]).map_or(0, |newline| newline + 1);
            }
            let end = position + memchr(b'\n', &chunk[position..]).expect("`lines_end` follows a newline");
            let line = &chunk[position..end];
            if line == previous_line && !line.is_empty() && self.open_lines.len() == 1 {
                self.open_range.end = offset + end as u64;
            } else {
                self.inspect_line(line, offset + end as u64);
            }
            previous_line = line;
            position = end + 1;
        }
        self.partial_line.extend(&chunk[lines_end..]);
        if self.partial_line.len() > MAX_PARTIAL_LINE_BYTES {
            let mut line = mem::take(&mut self.partial_line);
            self.inspect_line(&line, offset + chunk.len() as u64);
            line.drain(..line.len() - OVERLAP_BYTES);
            self.partial_line = line;
        }
        // A run of one error line never closes by itself, and its start may be about to leave the log's tail.
        if offset.saturating_sub(self.open_range.start) > 4 * MAX_PARTIAL_LINE_BYTES as u64 {
            self.close_error();
        }
    }

    /// Opens an error at `raw`, or adds it to the open error's context. `end` is the offset of its end.
    fn inspect_line(&mut self, raw: &[u8], end: u64) {
        if self.open_lines.is_empty() && raw.len() > MAX_LINE_BYTES && !ERROR_KEYWORD.is_match(raw) && raw[0] != b'E' {
            return;
        }
        let mut line = strip_controls(raw);
        let error_start = ERROR_PATTERN.find(&line).map(|error| error.start());
        if error_start.is_some() || line.is_empty() || self.open_lines.len() > CONTEXT_LINE_COUNT {
            self.close_error();
        }
        if error_start.is_some() {
            self.open_range = end - raw.len() as u64..end;
        } else if self.open_lines.is_empty() {
            return;
        }
        if line.len() > MAX_LINE_BYTES {
            let find_boundary =
                |offset: usize| (offset..line.len()).find(|&offset| line[offset] & 0xC0 != 0x80).unwrap_or(line.len());
            let start = find_boundary(error_start.unwrap_or(0).saturating_sub(MAX_LINE_BYTES / 4));
            line = line[start..find_boundary(start + MAX_LINE_BYTES)].to_vec();
        }
        line.push(b'\n');
        self.open_lines.push(line);
    }

    /// Records the open error. As in a reply, the next line is part of its identity only if it is indented.
    fn close_error(&mut self) {
        let lines = mem::take(&mut self.open_lines);
        if lines.is_empty() {
            return;
        }
        let has_location = lines.get(1).is_some_and(|line| line.starts_with(b" "));
        let mut identity = lines[..1 + usize::from(has_location)].concat();
        if self.error_lines.is_incomplete {
            identity.retain(|byte| !byte.is_ascii_digit());
        }
        self.is_changed = true;
        if let Some(&index) = self.entry_indexes.get(&identity) {
            self.error_lines.entries[index].occurrences[1] = self.open_range.clone();
        } else if self.text_bytes < MAX_TEXT_BYTES {
            let text = lines.concat();
            self.text_bytes += text.len() + ENTRY_BYTES;
            self.error_lines.is_incomplete = self.text_bytes > MAX_TEXT_BYTES / 2;
            self.entry_indexes.insert(identity, self.error_lines.entries.len());
            let occurrences = [self.open_range.clone(), self.open_range.clone()];
            self.error_lines.entries.push(Entry { text, occurrences });
        }
    }
}
