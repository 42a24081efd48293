//! Searches input that cannot be rewound and may never end, such as a pipe.

use std::cell::Cell;
use std::io::{self, BufRead, BufReader, Cursor, Read};
use std::path::Path;

use quiver_os::FileFingerprint;
use quiver_text::{BinaryKind, ChunkReader, Encoding, ReadOptions, UTF_8};

use super::Searcher;
use super::file_search::FlushPolicy;
use super::whole_file::{BINARY_PREFIX_BYTES, identify_format};
use crate::{BinaryMode, LineSink, SearchOutcome};

/// The encoding is guessed again for each block that is not UTF-8, until the sample has this size.
const MAX_SAMPLE_BYTES: usize = 8 << 10;

impl Searcher<'_> {
    /// Searches `source` as a named file, and flushes `sink` before each read that may block.
    pub fn search_stream(&mut self, source: impl Read, sink: Option<&mut (dyn LineSink + '_)>) -> SearchOutcome {
        self.try_search_stream(source, sink).unwrap_or_else(SearchOutcome::Unreadable)
    }

    fn try_search_stream(
        &mut self,
        source: impl Read,
        sink: Option<&mut (dyn LineSink + '_)>,
    ) -> io::Result<SearchOutcome> {
        let options = self.query.options;
        let mut reader = BlockReader::new(source, options.encoding)?;
        reader.read_raw_block()?;
        // A block ends after an LF byte, which in UTF-16LE is the first half of a code unit.
        let available = &mut Cursor::new([&reader.block, reader.source.buffer()].concat());
        let is_binary = !self.starts_with_text(available)?;
        let binary_kind = if is_binary { identify_format(available, Path::new(""))? } else { None };
        reader.guesses_encoding &= !is_binary;
        reader.decode_block()?;

        let withholds_lines = is_binary && options.binary_mode == BinaryMode::None && sink.is_some();
        let match_count = self.search_blocks(&mut reader, if withholds_lines { None } else { sink })?;
        let certainty = self.query.get_match_certainty(reader.guessed_encoding != UTF_8);
        Ok(match binary_kind {
            Some(kind) if match_count == 0 => SearchOutcome::UnsupportedFormat(kind),
            _ if withholds_lines && match_count > 0 => SearchOutcome::BinaryMatch,
            _ => SearchOutcome::Text(match_count, FileFingerprint::default(), certainty),
        })
    }

    /// Searches from the current block of `reader` on, and returns the number of matching lines.
    fn search_blocks(
        &mut self,
        reader: &mut BlockReader<'_>,
        sink: Option<&mut (dyn LineSink + '_)>,
    ) -> io::Result<u64> {
        let flush_policy = Cell::new(FlushPolicy::WhenFull);
        let (mut file_search, _) = self.start_file_search(sink, &flush_policy);
        if file_search.is_multiline() {
            let mut text = Vec::new();
            reader.take(ChunkReader::MAX_CHUNK_BYTES as u64 + 1).read_to_end(&mut text)?;
            check_chunk_size(&text)?;
            file_search.search_lines(&text)?;
        } else if file_search.has_context() {
            flush_policy.set(FlushPolicy::EachLine);
            file_search.search_with_context(reader)?;
        } else {
            while !reader.block.is_empty() && file_search.search_lines(&reader.block)? {
                file_search.count_lines(&reader.block);
                file_search.sink_adapter.flush_sink()?;
                reader.read_block()?;
            }
        }
        Ok(file_search.sink_adapter.match_count)
    }
}

/// Reads and decodes the whole lines that are available, without waiting for more.
struct BlockReader<'r> {
    source: BufReader<Box<dyn Read + 'r>>,
    /// The current lines. This is empty only at the end of the input.
    block: Vec<u8>,
    /// The number of bytes of `block` that [`Read`] has returned.
    read_offset: usize,
    guesses_encoding: bool,
    /// The first blocks that are not UTF-8.
    sample: Vec<u8>,
    guessed_encoding: &'static Encoding,
}

impl<'r> BlockReader<'r> {
    fn new(mut source: impl Read + 'r, forced_encoding: Option<&'static Encoding>) -> io::Result<Self> {
        let mut prefix = Vec::new();
        source.by_ref().take(1).read_to_end(&mut prefix)?;
        // No BOM starts with ASCII, and the first line may be shorter than a BOM.
        if !prefix.is_ascii() {
            source.by_ref().take(2).read_to_end(&mut prefix)?;
        }
        // The little-endian BOM of UTF-32 starts with that of UTF-16.
        if prefix == b"\xff\xfe\0" {
            source.by_ref().take(1).read_to_end(&mut prefix)?;
        }
        let is_utf32 = BinaryKind::from_header(&prefix, Path::new("")) == Some(BinaryKind::Utf32);
        let bom = if is_utf32 { None } else { Encoding::for_bom(&prefix) };
        let encoding = bom.map(|(encoding, _)| encoding).or(forced_encoding);
        let source = Cursor::new(prefix.split_off(bom.map_or(0, |(_, bom_len)| bom_len))).chain(source);
        let source: Box<dyn Read + 'r> = match encoding {
            Some(encoding) if encoding != UTF_8 => Box::new(quiver_text::create_decoding_reader(source, encoding)),
            _ => Box::new(source),
        };
        Ok(BlockReader {
            source: BufReader::with_capacity(BINARY_PREFIX_BYTES, source),
            block: Vec::new(),
            read_offset: 0,
            guesses_encoding: encoding.is_none(),
            sample: Vec::new(),
            guessed_encoding: UTF_8,
        })
    }

    fn read_block(&mut self) -> io::Result<()> {
        self.read_raw_block()?;
        self.decode_block()
    }

    fn read_raw_block(&mut self) -> io::Result<()> {
        self.block.clear();
        self.read_offset = 0;
        loop {
            let available = self.source.fill_buf()?;
            let line_end = memchr::memrchr(b'\n', available);
            let len = line_end.map_or(available.len(), |offset| offset + 1);
            self.block.extend_from_slice(&available[..len]);
            self.source.consume(len);
            if line_end.is_some() || len == 0 {
                return Ok(());
            }
            check_chunk_size(&self.block)?;
        }
    }

    /// Converts `block` to UTF-8. Later input cannot be consulted, so a block that is valid UTF-8 is left as it is.
    fn decode_block(&mut self) -> io::Result<()> {
        if !self.guesses_encoding || Encoding::utf8_valid_up_to(&self.block) == self.block.len() {
            return Ok(());
        }
        if self.sample.len() < MAX_SAMPLE_BYTES {
            self.sample.extend_from_slice(&self.block);
            let sample = &mut Cursor::new(&self.sample);
            let ((), encoding_info) =
                quiver_text::read_text(sample, ReadOptions::default(), &mut Vec::new(), |_| Ok(()))?;
            self.guessed_encoding = encoding_info.encoding;
        }
        if self.guessed_encoding != UTF_8 {
            self.block = self.guessed_encoding.decode_without_bom_handling(&self.block).0.into_owned().into_bytes();
        }
        Ok(())
    }
}

impl Read for BlockReader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.read_offset == self.block.len() && !self.block.is_empty() {
            self.read_block()?;
        }
        (&self.block[self.read_offset..]).read(buffer).inspect(|len| self.read_offset += len)
    }
}

fn check_chunk_size(text: &[u8]) -> io::Result<()> {
    if text.len() <= ChunkReader::MAX_CHUNK_BYTES {
        return Ok(());
    }
    let max_mib = ChunkReader::MAX_CHUNK_BYTES >> 20;
    let message = format!("a line, or the input of a multiline search, is over {max_mib} MiB");
    Err(io::Error::new(io::ErrorKind::FileTooLarge, message))
}
