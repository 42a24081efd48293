//! Splits a stream into chunks at line ends.

use std::io::{self, BufRead, Read};

use crate::statistics::ByteStatistics;
use crate::{ContentClass, ReadOptions};

/// Small enough that a chunk is still in the cache when it is searched.
const READ_BUFFER_BYTES: usize = 64 << 10;

/// Reads a file's text in chunks of whole lines.
pub struct ChunkReader<'a> {
    source: &'a mut dyn Read,
    options: ReadOptions,
    buffer: &'a mut Vec<u8>,
    /// `buffer[start..end]` has been read but not returned, and `buffer[analyzed_end..end]` is not yet in `statistics`.
    start: usize,
    analyzed_end: usize,
    end: usize,
    total_bytes_read: u64,
    is_eof: bool,
    statistics: ByteStatistics,
}

impl<'a> ChunkReader<'a> {
    /// The size limit for one line, and for the result of [`ChunkReader::read_remaining`].
    pub const MAX_CHUNK_BYTES: usize = 256 << 20;

    pub(crate) fn new(source: &'a mut dyn Read, options: ReadOptions, buffer: &'a mut Vec<u8>) -> Self {
        let statistics = ByteStatistics::default();
        ChunkReader {
            source,
            options,
            buffer,
            start: 0,
            analyzed_end: 0,
            end: 0,
            total_bytes_read: 0,
            is_eof: false,
            statistics,
        }
    }

    /// Returns the next whole lines. Only the last chunk can lack a line terminator.
    pub fn next_chunk(&mut self) -> io::Result<Option<&[u8]>> {
        let mut searched_len = 0;
        let len = loop {
            let pending = &self.buffer[self.start..self.end];
            if self.is_eof {
                break pending.len();
            }
            if let Some(offset) = memchr::memrchr(b'\n', &pending[searched_len..]) {
                break searched_len + offset + 1;
            }
            searched_len = pending.len();
            self.read_more()?;
        };
        Ok(Some(self.take_bytes(len)).filter(|chunk| !chunk.is_empty()))
    }

    /// Returns whether the next chunk is known to be the last, which is the case for a small file.
    pub fn is_next_chunk_last(&self) -> bool {
        self.is_eof
    }

    /// Returns all remaining text as one chunk.
    pub fn read_remaining(&mut self) -> io::Result<&[u8]> {
        while !self.is_eof {
            self.read_more()?;
        }
        Ok(self.take_bytes(self.end - self.start))
    }

    /// Returns enough leading bytes to detect a BOM, without consuming them.
    pub(crate) fn peek_prefix(&mut self) -> io::Result<&[u8]> {
        while self.end < 3 && !self.is_eof {
            self.read_more()?;
        }
        Ok(&self.buffer[..self.end])
    }

    /// Analyzes the unconsumed bytes, because a NUL or a legacy character among them changes the detection result.
    pub(crate) fn finish(mut self) -> io::Result<ByteStatistics> {
        while !self.is_eof {
            self.start = self.start.max(self.analyzed_end);
            self.read_more()?;
        }
        Ok(self.statistics)
    }

    fn take_bytes(&mut self, len: usize) -> &[u8] {
        self.start += len;
        &self.buffer[self.start - len..self.start]
    }

    fn read_more(&mut self) -> io::Result<()> {
        let consumed_len = self.start.min(self.analyzed_end);
        if consumed_len > 0 {
            self.buffer.copy_within(consumed_len..self.end, 0);
            self.start -= consumed_len;
            self.analyzed_end -= consumed_len;
            self.end -= consumed_len;
        }
        let unread_bytes = self.options.len.map_or(u64::MAX, |len| len - self.total_bytes_read);
        let required_len = self.end + unread_bytes.min(READ_BUFFER_BYTES as u64) as usize;
        if self.buffer.len() < required_len {
            if self.end > ChunkReader::MAX_CHUNK_BYTES {
                return Err(io::Error::new(
                    io::ErrorKind::FileTooLarge,
                    "a line, or text that must be read at once, is over 256 MiB",
                ));
            }
            self.buffer.try_reserve(required_len - self.buffer.len())?;
            self.buffer.resize(required_len, 0);
        }
        let count = match self.source.read(&mut self.buffer[self.end..required_len]) {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => return Ok(()),
            result => result?,
        };
        self.end += count;
        self.total_bytes_read += count as u64;
        self.is_eof = count == 0 || count as u64 == unread_bytes;
        self.analyzed_end += self.statistics.analyze_bytes(&self.buffer[self.analyzed_end..self.end], self.is_eof);
        if !self.options.read_binary && self.statistics.classify_content() == ContentClass::Binary {
            self.start = self.end;
            self.is_eof = true;
        }
        Ok(())
    }
}

/// This is for callers that do not need whole lines, and avoids buffering the longest line.
impl BufRead for ChunkReader<'_> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        while self.start == self.end && !self.is_eof {
            self.read_more()?;
        }
        Ok(&self.buffer[self.start..self.end])
    }

    fn consume(&mut self, len: usize) {
        self.start += len;
    }
}

impl Read for ChunkReader<'_> {
    fn read(&mut self, destination: &mut [u8]) -> io::Result<usize> {
        self.fill_buf()?.read(destination).inspect(|&len| self.consume(len))
    }
}
