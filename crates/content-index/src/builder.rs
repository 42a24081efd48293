//! Writes a segment.

use std::io::{self, Cursor, Write};
use std::path::Path;

use bytemuck::{bytes_of, cast_slice};
use quiver_text::{ChunkReader, ContentClass, Encoding, ReadOptions};

use crate::inverter::{GramInverter, GramSections};
use crate::layout::{
    Block, Document, DocumentKind, MAGIC, PAGE_BYTES, SECTION_ALIGNMENT, SegmentHeader, compute_page_checksum,
};
use crate::{FileContent, bits};

/// The target block size. A candidate block costs one `pread`, which is no cheaper for a much smaller block, and
/// smaller blocks repeat more grams.
const BLOCK_BYTES: usize = 4 << 10;

/// Collects files for one segment.
#[derive(Default)]
pub struct SegmentBuilder {
    documents: Vec<Document>,
    blocks: Vec<Block>,
    text_byte_count: u64,
    inverter: GramInverter,
    sections: GramSections,
    buffer: Vec<u8>,
}

impl SegmentBuilder {
    /// Adds the document of `content`, and returns its index in the segment.
    pub fn add_file(&mut self, content: &FileContent<'_>) -> io::Result<u32> {
        let options = ReadOptions { len: Some(content.size.into()), ..ReadOptions::default() };
        let (info, alternatives) = quiver_text::read_with_alternatives(
            &mut Cursor::new(content.bytes),
            options,
            &mut self.buffer,
            |_| Ok(()),
        )?;
        let kind = match quiver_text::refine_content_class(&mut Cursor::new(content.bytes), info.content_class)? {
            ContentClass::Text if info.is_utf8_without_bom() => DocumentKind::BlockAddressable,
            ContentClass::Text | ContentClass::TextWithNul => DocumentKind::WholeFile,
            ContentClass::Binary => DocumentKind::Binary,
        };
        self.documents.push(Document::new(content.key, content.size, self.blocks.len(), kind));
        if kind != DocumentKind::Binary {
            self.text_byte_count += u64::from(content.size);
        }
        if kind == DocumentKind::BlockAddressable {
            self.add_lines(content.bytes);
        } else if kind == DocumentKind::WholeFile {
            // Blocks cannot be removed, so after an error the document stays, under a key that no file has.
            let result = self.add_decoded_text(content.bytes, info.encoding, &alternatives);
            result.inspect_err(|_| self.documents.last_mut().expect("a document was just added").key = 0)?;
        }
        Ok(self.documents.len() as u32 - 1)
    }

    pub fn document_count(&self) -> usize {
        self.documents.len()
    }

    /// Returns the total size of the files that have been added, without the binary ones.
    pub fn text_byte_count(&self) -> u64 {
        self.text_byte_count
    }

    /// Writes the segment to `path` atomically, and empties the builder. The file is not synced, because the checksums
    /// detect corruption after a crash.
    pub fn write_segment(&mut self, path: &Path) -> io::Result<()> {
        self.inverter.finish(&mut self.sections);
        let result = self.write_segment_file(path);
        self.documents.clear();
        self.blocks.clear();
        self.text_byte_count = 0;
        result
    }

    fn write_segment_file(&self, path: &Path) -> io::Result<()> {
        let GramSections { bloom_rows, bigram_starts, suffixes, list_starts, lists } = &self.sections;
        let header = SegmentHeader {
            magic: MAGIC,
            document_count: self.documents.len() as u32,
            block_count: self.blocks.len() as u32,
            trigram_count: suffixes.len() as u32,
            list_byte_count: lists.len() as u32,
        };
        let mut binary_bitmap = vec![0u64; self.documents.len().div_ceil(64)];
        for (index, document) in self.documents.iter().enumerate() {
            if document.kind() == DocumentKind::Binary {
                bits::set_bit(&mut binary_bitmap, index);
            }
        }
        let sections: [&[u8]; _] = [
            bytes_of(&header),
            cast_slice(&self.documents),
            cast_slice(&binary_bitmap),
            cast_slice(&self.blocks),
            cast_slice(bloom_rows),
            cast_slice(bigram_starts),
            suffixes,
            cast_slice(list_starts),
            lists,
        ];
        let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?;
        let mut checksums = PageChecksums::default();
        for section in sections {
            let padding = &[0; SECTION_ALIGNMENT][..section.len().wrapping_neg() % SECTION_ALIGNMENT];
            for bytes in [section, padding] {
                checksums.update(bytes);
                file.write_all(bytes)?;
            }
        }
        file.write_all(checksums.finish().as_flattened())?;
        quiver_os::rename_temp_file(file.into_temp_path(), path)
    }

    /// Adds the text of `bytes` in `encoding`. A client in another locale may guess one of `alternatives`, and its
    /// matches must be candidates too. A decoded file is searched whole, so the positions of blocks do not matter.
    fn add_decoded_text(
        &mut self,
        bytes: &[u8],
        encoding: &'static Encoding,
        alternatives: &[&'static Encoding],
    ) -> io::Result<()> {
        let mut buffer = Vec::new();
        for (index, &encoding) in std::iter::once(&encoding).chain(alternatives).enumerate() {
            let options = ReadOptions { encoding: Some(encoding), ..ReadOptions::default() };
            let add_chunks = |chunks: &mut ChunkReader<'_>| {
                while let Some(chunk) = chunks.next_chunk()? {
                    let lines = chunk.split_inclusive(|&byte| byte == b'\n');
                    let new_lines: Vec<&[u8]> = lines.filter(|line| index == 0 || !line.is_ascii()).collect();
                    self.add_lines(&new_lines.concat());
                }
                Ok(())
            };
            quiver_text::read_text(&mut Cursor::new(bytes), options, &mut buffer, add_chunks)?;
        }
        Ok(())
    }

    /// Adds `lines` to the last document.
    fn add_lines(&mut self, mut lines: &[u8]) {
        let document_index = self.documents.len() as u32 - 1;
        let mut start = 0;
        let mut lines_before = 0;
        while !lines.is_empty() {
            // Blocks have nearly equal sizes, so that no file ends in a tiny block with its own Bloom filter.
            let target_len = lines.len() / ((lines.len() + BLOCK_BYTES / 2) / BLOCK_BYTES).max(1);
            let len = memchr::memchr(b'\n', &lines[target_len - 1..]).map_or(lines.len(), |offset| target_len + offset);
            let block;
            (block, lines) = lines.split_at(len);

            self.inverter.add_block(block);
            let end = start + len as u32;
            self.blocks.push(Block { document_index, start, end, lines_before });
            start = end;
            lines_before += memchr::memchr_iter(b'\n', block).count() as u32;
        }
    }
}

/// Computes the checksum of each page of a stream.
#[derive(Default)]
struct PageChecksums {
    checksums: Vec<[u8; 8]>,
    page: Vec<u8>,
}

impl PageChecksums {
    fn update(&mut self, mut bytes: &[u8]) {
        while !bytes.is_empty() {
            let head;
            (head, bytes) = bytes.split_at(bytes.len().min(PAGE_BYTES - self.page.len()));
            self.page.extend_from_slice(head);
            if self.page.len() == PAGE_BYTES {
                self.finish_page();
            }
        }
    }

    fn finish(mut self) -> Vec<[u8; 8]> {
        if !self.page.is_empty() {
            self.finish_page();
        }
        self.checksums
    }

    fn finish_page(&mut self) {
        self.checksums.push(compute_page_checksum(self.checksums.len(), &self.page));
        self.page.clear();
    }
}
