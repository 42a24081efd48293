//! The format of a segment file.
//!
//! A segment is the [`SegmentHeader`], the sections of [`SegmentLayout`], each padded to 8 bytes, and a checksum for
//! each page of all that. Segments are local caches, so they use native byte order.

use std::marker::PhantomData;
use std::ops::Range;

use bytemuck::{Pod, Zeroable};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::gram::{BIGRAM_COUNT, BLOOM_ROW_COUNT};

pub(crate) const MAGIC: [u8; 8] = *b"quivgrm2";
pub(crate) const SECTION_ALIGNMENT: usize = 8;
/// Each page has its own checksum, so that a process that makes one query verifies only what it reads.
pub(crate) const PAGE_BYTES: usize = 4 << 10;

pub(crate) fn compute_page_checksum(page_index: usize, page: &[u8]) -> [u8; 8] {
    xxh3_64_with_seed(page, page_index as u64).to_ne_bytes()
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct SegmentHeader {
    pub magic: [u8; 8],
    pub document_count: u32,
    pub block_count: u32,
    pub trigram_count: u32,
    pub list_byte_count: u32,
}

/// The position of an array of `T` in the file.
#[derive(Clone, Copy)]
pub(crate) struct Section<T> {
    offset: usize,
    pub len: usize,
    element_type: PhantomData<T>,
}

impl<T> Section<T> {
    /// Returns the section of `len` elements at `offset`, and advances `offset` to the next section.
    fn allocate(offset: &mut usize, len: usize) -> Section<T> {
        let section = Section { offset: *offset, len, element_type: PhantomData };
        *offset = (*offset + len * size_of::<T>()).next_multiple_of(SECTION_ALIGNMENT);
        section
    }

    /// Returns the bytes of the file that hold `elements`, or `None` if those are not in the section.
    #[inline]
    pub fn to_byte_range(&self, elements: Range<usize>) -> Option<Range<usize>> {
        (elements.start <= elements.end && elements.end <= self.len)
            .then(|| self.offset + elements.start * size_of::<T>()..self.offset + elements.end * size_of::<T>())
    }
}

/// The sections of a segment, in order.
pub(crate) struct SegmentLayout {
    pub documents: Section<Document>,
    /// A bitmap of the binary documents.
    pub binary_bitmap: Section<u64>,
    pub blocks: Section<Block>,
    /// For each bit of the Bloom filter, a bitmap of the blocks that set it.
    pub bloom_rows: Section<u64>,
    /// For each bigram, the index in `suffixes` of its first trigram. A last element ends the last range.
    pub bigram_starts: Section<u32>,
    /// The suffix of each trigram that occurs.
    pub suffixes: Section<u8>,
    /// For each element of `suffixes`, the offset of its list in `lists`. A last element ends the last list.
    pub list_starts: Section<u32>,
    /// The [posting lists](crate::postings).
    pub lists: Section<u8>,
    /// The offset of the page checksums.
    pub body_len: usize,
}

impl SegmentLayout {
    pub fn new(header: &SegmentHeader) -> SegmentLayout {
        let document_count = header.document_count as usize;
        let block_count = header.block_count as usize;
        let trigram_count = header.trigram_count as usize;
        let mut offset = size_of::<SegmentHeader>();
        SegmentLayout {
            documents: Section::allocate(&mut offset, document_count),
            binary_bitmap: Section::allocate(&mut offset, document_count.div_ceil(64)),
            blocks: Section::allocate(&mut offset, block_count),
            bloom_rows: Section::allocate(&mut offset, BLOOM_ROW_COUNT * block_count.div_ceil(64)),
            bigram_starts: Section::allocate(&mut offset, BIGRAM_COUNT + 1),
            suffixes: Section::allocate(&mut offset, trigram_count),
            list_starts: Section::allocate(&mut offset, trigram_count + 1),
            lists: Section::allocate(&mut offset, header.list_byte_count as usize),
            body_len: offset,
        }
    }

    /// Returns the bytes of the file that hold the checksums of `pages`.
    pub fn get_checksum_range(&self, pages: Range<usize>) -> Range<usize> {
        self.body_len + pages.start * size_of::<u64>()..self.body_len + pages.end * size_of::<u64>()
    }

    pub fn get_file_len(&self) -> usize {
        self.get_checksum_range(0..self.body_len.div_ceil(PAGE_BYTES)).end
    }
}

/// The indexed content of a file. Every file with the same bytes can share it.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Document {
    /// The [`FileContent::key`](crate::FileContent::key).
    pub key: u64,
    pub size: u32,
    /// The index of the first block, shifted left by 2, and the [`DocumentKind`].
    first_block_and_kind: u32,
}

impl Document {
    pub(crate) fn new(key: u64, size: u32, first_block: usize, kind: DocumentKind) -> Document {
        Document { key, size, first_block_and_kind: (first_block as u32) << 2 | kind as u32 }
    }

    #[inline]
    pub fn kind(&self) -> DocumentKind {
        match self.first_block_and_kind & 3 {
            0 => DocumentKind::BlockAddressable,
            1 => DocumentKind::WholeFile,
            _ => DocumentKind::Binary,
        }
    }

    #[inline]
    pub(crate) fn first_block(&self) -> usize {
        (self.first_block_and_kind >> 2) as usize
    }
}

/// How a file's blocks relate to its bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DocumentKind {
    /// Each block is a range of the file, and can be searched alone.
    BlockAddressable,
    /// The text was decoded or contains a NUL, so any hit requires reading the whole file.
    WholeFile,
    /// A binary file, with no blocks.
    Binary,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Block {
    pub document_index: u32,
    pub start: u32,
    pub end: u32,
    pub lines_before: u32,
}
