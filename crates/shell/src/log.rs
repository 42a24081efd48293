//! A command's output, of which the start, the error lines and the end are kept however long it is.
//!
//! The start goes to the log file. Past that, the latest megabyte is held in memory and periodically written to a
//! second file, `NAME.tail`: the total byte count as 8 little-endian bytes, and then that megabyte.
//! The error lines in between go to a third file, `NAME.errors`, if there are any.

mod errors;

use std::collections::VecDeque;
use std::fs::{self, File};
use std::io::{self, Cursor, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use errors::{Collector, ErrorLines, MAX_PARTIAL_LINE_BYTES};

use crate::render::{MAX_SUFFIX_BYTES, measure_incomplete_suffix};

const MAX_HEAD_BYTES: u64 = 64 << 20;
const MAX_TAIL_BYTES: usize = 1 << 20;
/// Nearly every command prints less than this, and never needs a file.
const SPILL_THRESHOLD_BYTES: usize = 256 << 10;

type LogFileFactory = Box<dyn FnOnce() -> io::Result<(File, PathBuf)> + Send>;

/// A command's output, held in memory until it needs a file.
pub struct OutputLog {
    create_file: Option<LogFileFactory>,
    file: Option<(File, PathBuf)>,
    /// The bytes that follow those in the file, or the last `MAX_TAIL_BYTES` of them.
    tail: VecDeque<u8>,
    /// The number of bytes in the file.
    stored_bytes: u64,
    total_bytes: u64,
    /// The value of `total_bytes` when the tail file was last written.
    flushed_bytes: u64,
    is_file_full: bool,
    /// Scans the output that may be dropped.
    collector: Collector,
}

impl OutputLog {
    /// Creates an empty log. `create_file` is called only if the output needs a file.
    pub fn new(create_file: impl FnOnce() -> io::Result<(File, PathBuf)> + Send + 'static) -> OutputLog {
        OutputLog {
            create_file: Some(Box::new(create_file)),
            file: None,
            tail: VecDeque::new(),
            stored_bytes: 0,
            total_bytes: 0,
            flushed_bytes: 0,
            is_file_full: false,
            collector: Collector::default(),
        }
    }

    pub fn total_bytes(&self) -> u64 {
        self.total_bytes
    }

    /// Returns whether part of the middle has been dropped.
    pub fn is_truncated(&self) -> bool {
        self.get_dropped_bytes() > 0
    }

    fn get_dropped_bytes(&self) -> u64 {
        self.total_bytes - self.stored_bytes - self.tail.len() as u64
    }

    fn describe_gap(&self) -> Vec<u8> {
        self.collector.error_lines().describe_gap(self.stored_bytes..self.stored_bytes + self.get_dropped_bytes())
    }

    /// Moves the output into a file unless it is in one, and returns its path, or `None` if it cannot be created.
    pub fn spill_to_file(&mut self) -> Option<&Path> {
        if let Some(create_file) = self.create_file.take() {
            self.file = create_file().ok();
            let buffered_bytes = Vec::from(std::mem::take(&mut self.tail));
            self.store_bytes(&buffered_bytes);
        }
        self.path()
    }

    /// Returns the path of the log file, if the output is in one.
    pub fn path(&self) -> Option<&Path> {
        self.file.as_ref().map(|(_, path)| path.as_path())
    }

    pub(crate) fn append(&mut self, bytes: &[u8]) {
        if self.tail.len() + bytes.len() > SPILL_THRESHOLD_BYTES {
            self.spill_to_file();
        }
        self.total_bytes += bytes.len() as u64;
        self.store_bytes(bytes);
    }

    /// Stores `chunk`, which must end at the offset `self.total_bytes`.
    fn store_bytes(&mut self, chunk: &[u8]) {
        let mut bytes = chunk;
        if !self.is_file_full
            && let Some((file, _)) = &mut self.file
        {
            let head_len = bytes.len().min((MAX_HEAD_BYTES - self.stored_bytes) as usize);
            // On a full disk the command continues, and its tail is still kept in memory.
            let written = if file.write_all(&bytes[..head_len]).is_ok() { head_len } else { 0 };
            self.stored_bytes += written as u64;
            self.is_file_full = written < bytes.len();
            bytes = &bytes[written..];
        }
        // The scan starts early enough to see the whole of the line that crosses the end of the head.
        let is_unstored = self.is_file_full || self.file.is_none() && self.create_file.is_none();
        if is_unstored || self.total_bytes + MAX_PARTIAL_LINE_BYTES as u64 > MAX_HEAD_BYTES {
            self.collector.scan(chunk, self.total_bytes - chunk.len() as u64);
        }
        self.tail.drain(..(self.tail.len() + bytes.len()).saturating_sub(MAX_TAIL_BYTES).min(self.tail.len()));
        self.tail.extend(bytes);
    }

    /// Writes the tail and the error lines to their files, where other processes can read them.
    pub(crate) fn flush_tail(&mut self) {
        if !self.is_file_full || self.flushed_bytes >= self.total_bytes {
            return;
        }
        let Some((_, path)) = &self.file else { return };
        let replace_file = |extension, bytes: Vec<u8>| {
            _ = quiver_os::write_atomically(&path.with_extension(extension), "draft", |file| file.write_all(&bytes));
        };
        // The error lines go first, so that a reader of the tail finds every error line that precedes it.
        if let Some(bytes) = self.collector.serialize_if_changed() {
            replace_file("errors", bytes);
        }
        let (front, back) = self.tail.as_slices();
        replace_file("tail", [&self.total_bytes.to_le_bytes(), front, back].concat());
        self.flushed_bytes = self.total_bytes;
    }

    /// Appends the description of the dropped range and the tail to a full log file.
    pub(crate) fn finish(&mut self) {
        let gap = self.describe_gap();
        if self.is_file_full
            && let Some((file, _)) = &mut self.file
        {
            _ = file.write_all(&gap).and_then(|()| file.write_all(self.tail.make_contiguous()));
        }
    }

    /// Returns a reader of all the output that is kept.
    pub fn open_reader(&self) -> io::Result<impl Read + use<>> {
        let head = self.file.as_ref().map(|(_, path)| File::open(path)).transpose()?;
        let head: Box<dyn Read> = head.map_or(Box::new(io::empty()), |file| Box::new(file.take(self.stored_bytes)));
        Ok(head.chain(Cursor::new(self.describe_gap())).chain(self.tail.clone()))
    }
}

/// Returns the output that another process has logged at `path` from byte `offset` on, and the offset of its end. If
/// `is_growing`, it stops before a trailing character or escape sequence that is still incomplete.
pub(crate) fn read_from_offset(path: &Path, offset: u64, is_growing: bool) -> io::Result<(impl Read + use<>, u64)> {
    let tail_file = fs::read(path.with_extension("tail")).unwrap_or_default();
    let mut file = File::open(path)?;
    let file_len = file.metadata()?.len().min(MAX_HEAD_BYTES);
    let (total_bytes, tail) = tail_file
        .split_first_chunk()
        .map_or((file_len, &[][..]), |(total_bytes, tail)| (u64::from_le_bytes(*total_bytes), tail));
    let tail_start = total_bytes.saturating_sub(tail.len() as u64);
    let head_end = file_len.min(tail_start);
    let offset = offset.min(total_bytes);

    // The end of the head is read into memory, because an incomplete suffix may start there.
    let buffer_start = head_end.saturating_sub(MAX_SUFFIX_BYTES as u64).max(offset.min(head_end));
    let mut buffer = Vec::new();
    file.seek(SeekFrom::Start(buffer_start))?;
    (&file).take(head_end - buffer_start).read_to_end(&mut buffer)?;
    let gap = offset.max(head_end)..tail_start;
    if !gap.is_empty() {
        buffer.extend(ErrorLines::load(&path.with_extension("errors")).describe_gap(gap));
    }
    buffer.extend(&tail[offset.saturating_sub(tail_start) as usize..]);
    let incomplete_len = if is_growing { measure_incomplete_suffix(&buffer) } else { 0 };
    buffer.truncate(buffer.len() - incomplete_len);

    file.seek(SeekFrom::Start(offset.min(buffer_start)))?;
    Ok((file.take(buffer_start.saturating_sub(offset)).chain(Cursor::new(buffer)), total_bytes - incomplete_len as u64))
}

#[cfg(test)]
mod tests;
