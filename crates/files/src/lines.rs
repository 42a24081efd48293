//! Reads a range of lines from a file of any size, in bounded memory.

mod prefix;

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};

use bstr::ByteVec;
use quiver_os::CancellationToken;
use quiver_text::{ChunkReader, ContentClass, Encoding, EncodingInfo, ReadOptions, UTF_8};
use rayon::prelude::*;

/// The lines of a larger file are counted in parallel partitions of this size, and reading starts at the partition that
/// contains the first requested line.
const PARTITION_BYTES: u64 = 8 << 20;
/// A larger file is read only as far as the requested lines, unless they are counted from its end.
const MAX_COUNTED_BYTES: u64 = 1 << 30;

/// The range of lines to read.
#[derive(Clone, Copy, Debug)]
pub struct LineWindow {
    /// The first line, counted from 1, or from the end if negative.
    pub offset: i64,
    pub limit: u64,
    /// A longer line is truncated.
    pub max_line_bytes: usize,
    /// The caller uses at most about this much text, so the lines after it need not be available.
    pub max_bytes: usize,
}

pub struct Excerpt {
    /// The lines, which are read lazily.
    pub lines: Box<dyn Iterator<Item = io::Result<ExcerptLine>> + Send>,
    pub first_line: u64,
    pub total_lines: u64,
    /// If this is false, the file continues after `total_lines`, and the rest was not read.
    pub is_total_exact: bool,
}

pub struct ExcerptLine {
    /// The text, without its line terminator.
    pub text: String,
    pub is_truncated: bool,
    /// Whether `text` has U+FFFD in place of bytes that are invalid UTF-8.
    pub has_invalid_utf8: bool,
}

impl ExcerptLine {
    /// Creates a complete line from generated `text`.
    pub fn new(text: String) -> ExcerptLine {
        ExcerptLine { text, is_truncated: false, has_invalid_utf8: false }
    }
}

impl LineWindow {
    pub(crate) fn get_first_line(&self, total_lines: u64) -> u64 {
        if self.offset < 0 {
            total_lines.saturating_sub(self.offset.unsigned_abs()) + 1
        } else {
            self.offset.max(1) as u64
        }
    }
}

impl Excerpt {
    /// Returns the lines of `text` that `window` selects.
    pub fn from_text(text: String, window: LineWindow) -> Excerpt {
        let total_lines = text.lines().count() as u64;
        read_excerpt(io::Cursor::new(text), 1, total_lines, window, &CancellationToken::default())
            .expect("memory is always readable")
    }
}

/// Returns the lines of `file` that `window` selects. A binary file has no lines unless `encoding` is given. `len` is
/// the file's size, or zero if that is unknown. The encoding of a very large file is detected from the part that is read.
pub fn read_lines(
    mut file: File,
    len: u64,
    encoding: Option<&'static Encoding>,
    window: LineWindow,
    cancellation: &CancellationToken,
) -> io::Result<(Excerpt, EncodingInfo)> {
    let file_len = len;
    let is_whole_file = window.limit == u64::MAX && window.max_bytes == usize::MAX;
    let mut len = file_len;
    if file_len > MAX_COUNTED_BYTES && window.offset >= 0 && !is_whole_file {
        len = prefix::find_window_end(&file, encoding, window, cancellation)?.min(file_len);
    }
    let is_total_exact = len == file_len;
    let readable_len = if is_total_exact { u64::MAX } else { len };
    let options = ReadOptions { encoding, len: Some(len).filter(|&len| len > 0), read_binary: encoding.is_some() };
    let mut partitions = Vec::new();
    if len > PARTITION_BYTES {
        partitions = count_partitions(&file, len, options, cancellation).unwrap_or_default();
    }
    if partitions.is_empty() {
        file.rewind()?;
        let mut source = file.by_ref().take(readable_len);
        partitions.push(quiver_text::read_text(&mut source, options, &mut Vec::new(), |chunks| {
            count_lines(chunks, cancellation)
        })?);
    }
    let encoding_info = partitions[0].1;
    if encoding_info.content_class != ContentClass::Text && encoding.is_none() {
        return Ok((Excerpt::from_text(String::new(), window), encoding_info));
    }

    let newline_count: u64 = partitions.iter().map(|(count, _)| count.newline_count).sum();
    let (last_count, _) = partitions[partitions.len() - 1];
    let total_lines = newline_count + u64::from(last_count.has_unterminated_line);
    let first_line = window.get_first_line(total_lines);
    let mut start_offset = 0;
    let mut start_line = 1;
    // Reading may start in the middle of a line, provided that this line is skipped.
    for (count, _) in &partitions[..partitions.len() - 1] {
        if start_line + count.newline_count >= first_line {
            break;
        }
        start_offset += PARTITION_BYTES;
        start_line += count.newline_count;
    }
    let start_offset = file.seek(SeekFrom::Start(start_offset.max(encoding_info.bom_len as u64)))?;
    let reader = BufReader::with_capacity(
        len.clamp(512, 64 << 10) as usize,
        quiver_text::create_decoding_reader(file.take(readable_len - start_offset), encoding_info.encoding),
    );
    let excerpt = read_excerpt(reader, start_line, total_lines, window, cancellation)?;
    Ok((Excerpt { is_total_exact, ..excerpt }, encoding_info))
}

/// Counts the lines of each partition of `file` in parallel. Returns `None` unless all of them are UTF-8 text.
fn count_partitions(
    file: &File,
    len: u64,
    options: ReadOptions,
    cancellation: &CancellationToken,
) -> Option<Vec<(LineCount, EncodingInfo)>> {
    let count_partition = |index: u64| {
        let start = index * PARTITION_BYTES;
        let options = ReadOptions { len: Some(PARTITION_BYTES.min(len - start)), ..options };
        let mut reader = PartitionReader { file, start, position: 0 };
        let (count, info) =
            quiver_text::read_text(&mut reader, options, &mut Vec::new(), |chunks| count_lines(chunks, cancellation))
                .ok()?;
        // Only in UTF-8 is every line feed byte a line terminator. A file whose partitions are all UTF-8 is UTF-8.
        (info.encoding == UTF_8 && info.content_class == ContentClass::Text).then_some((count, info))
    };
    (0..len.div_ceil(PARTITION_BYTES)).into_par_iter().map(count_partition).collect()
}

#[derive(Clone, Copy, Default)]
struct LineCount {
    newline_count: u64,
    /// Whether text follows the last newline.
    has_unterminated_line: bool,
}

fn count_lines(chunks: &mut ChunkReader<'_>, cancellation: &CancellationToken) -> io::Result<LineCount> {
    let mut count = LineCount::default();
    while let bytes @ [.., last] = chunks.fill_buf()? {
        count.newline_count += memchr::memchr_iter(b'\n', bytes).count() as u64;
        count.has_unterminated_line = *last != b'\n';
        let len = bytes.len();
        chunks.consume(len);
        cancellation.check().map_err(io::Error::other)?;
    }
    Ok(count)
}

/// Returns the lines that `window` selects from `text`, whose position is inside line number `current_line`.
fn read_excerpt(
    mut text: impl BufRead + Send + 'static,
    current_line: u64,
    total_lines: u64,
    window: LineWindow,
    cancellation: &CancellationToken,
) -> io::Result<Excerpt> {
    let first_line = window.get_first_line(total_lines);
    if first_line <= total_lines {
        for line_number in current_line..first_line {
            text.skip_until(b'\n')?;
            if line_number % 65_536 == 0 {
                cancellation.check().map_err(io::Error::other)?;
            }
        }
    }
    let read_line = move |_| {
        // The two extra bytes hold the CRLF of a line that is exactly at the limit.
        let max_read_bytes = (window.max_line_bytes as u64).saturating_add(2);
        let mut raw = Vec::new();
        if text.by_ref().take(max_read_bytes).read_until(b'\n', &mut raw)? as u64 == max_read_bytes
            && !raw.ends_with(b"\n")
        {
            text.skip_until(b'\n')?;
        }
        if raw.pop_if(|last| *last == b'\n').is_some() {
            raw.pop_if(|last| *last == b'\r');
        }
        let utf8_error = str::from_utf8(&raw).err();
        let mut text = raw.into_string_lossy();
        let is_truncated = text.len() > window.max_line_bytes;
        if is_truncated {
            text.truncate(text.floor_char_boundary(window.max_line_bytes.saturating_sub(2)));
        }
        let has_invalid_utf8 = utf8_error.is_some_and(|error| error.valid_up_to() < text.len());
        Ok(ExcerptLine { text, is_truncated, has_invalid_utf8 })
    };
    let line_numbers = (first_line..=total_lines).take(window.limit.try_into().unwrap_or(usize::MAX));
    Ok(Excerpt { lines: Box::new(line_numbers.map(read_line)), first_line, total_lines, is_total_exact: true })
}

/// Reads one partition of a file that other threads are reading too.
struct PartitionReader<'f> {
    file: &'f File,
    start: u64,
    position: u64,
}

impl Read for PartitionReader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let remaining_bytes = buffer.len().min((PARTITION_BYTES - self.position) as usize);
        quiver_os::read_at(self.file, &mut buffer[..remaining_bytes], self.start + self.position)
            .inspect(|&read| self.position += read as u64)
    }
}

impl Seek for PartitionReader<'_> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let SeekFrom::Start(position) = to else { return Err(io::ErrorKind::Unsupported.into()) };
        self.position = position;
        Ok(position)
    }
}
