//! Evaluates a query plan on a segment.

use std::borrow::Cow;
use std::fs::File;
use std::io;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::layout::{Block, Document};
use crate::plan::{LineGrams, TrigramSet};
use crate::storage::{SegmentStorage, create_corruption_error};
use crate::{QueryPlan, bits, postings};

/// Searching one block takes about as long as decoding this many bytes of posting lists.
const LIST_BYTES_PER_BLOCK: usize = 1500;
/// Decoding stops once it has cost this many bytes for each candidate block, beyond what the excluded blocks have saved.
const MAX_WASTED_BYTES_PER_BLOCK: usize = 30;

/// The grams of some files.
pub struct Segment(SegmentStorage);

/// How far apart the parts of one match can lie.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum MatchScope {
    Line,
    File,
}

/// The documents and blocks of one segment that may match. Binary documents have no grams, so they are always hits.
pub struct SegmentHits<'s> {
    document_bitmap: Vec<u64>,
    /// This is empty if no document is a hit.
    documents: Cow<'s, [Document]>,
    /// The blocks that may match and all blocks, or `None` if whole files must be searched.
    blocks: Option<(Vec<u64>, Cow<'s, [Block]>)>,
}

/// A run of whole lines in a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileSpan {
    pub start: u32,
    pub end: u32,
    pub lines_before: u32,
}

impl SegmentHits<'_> {
    /// Returns the documents that may match as a bitmap, lowest bit first.
    pub fn document_bitmap(&self) -> &[u64] {
        &self.document_bitmap
    }

    /// Returns the document at `document_index` if it may match.
    #[inline]
    pub fn get_document(&self, document_index: u32) -> Option<&Document> {
        let document = self.documents.get(document_index as usize)?;
        bits::get_bit(&self.document_bitmap, document_index as usize).then_some(document)
    }

    /// Appends to `spans` the ranges of a document that may match, or nothing if the whole file must be searched.
    pub fn append_spans(&self, document_index: u32, spans: &mut Vec<FileSpan>) {
        /// Adjacent blocks are merged up to this size, which fits in the CPU cache.
        const MAX_SPAN_BYTES: u32 = 64 << 10;

        let Some(((block_bitmap, blocks), document)) = self.blocks.as_ref().zip(self.get_document(document_index))
        else {
            return;
        };
        let next_document = self.documents.get(document_index as usize + 1);
        let first_span = spans.len();
        for index in document.first_block()..next_document.map_or(blocks.len(), Document::first_block) {
            if !bits::get_bit(block_bitmap, index) {
                continue;
            }
            let Block { start, end, lines_before, .. } = blocks[index];
            match spans[first_span..].last_mut() {
                Some(last) if last.end == start && end - last.start <= MAX_SPAN_BYTES => last.end = end,
                _ => spans.push(FileSpan { start, end, lines_before }),
            }
        }
    }
}

impl Segment {
    /// Maps a `file` that a [`crate::SegmentBuilder`] wrote and verifies all of it, which suits many queries.
    pub fn map(file: &File) -> io::Result<Segment> {
        SegmentStorage::map(file).map(Segment)
    }

    /// Opens `file` for a single query, which reads and verifies only the pages that it needs.
    pub fn open_unmapped(file: File) -> io::Result<Segment> {
        SegmentStorage::open_unmapped(file).map(Segment)
    }

    pub fn read_documents(&self) -> io::Result<Cow<'_, [Document]>> {
        self.0.read_section(self.0.layout.documents)
    }

    pub fn document_count(&self) -> usize {
        self.0.layout.documents.len
    }

    /// Returns the size of the segment file.
    pub fn byte_count(&self) -> u64 {
        self.0.layout.get_file_len() as u64
    }

    /// Prefetches the first rows that `plan` reads. Each row costs a cache miss and a TLB miss, and these loads overlap
    /// because nothing depends on their results.
    pub fn prefetch_rows(&self, plan: &QueryPlan) {
        const MAX_PREFETCH_ROWS: usize = 8;
        match plan {
            QueryPlan::And(plans) => self.prefetch_rows(&plans[0]),
            QueryPlan::Or(plans) => {
                for plan in plans.iter().take(MAX_PREFETCH_ROWS) {
                    self.prefetch_rows(plan);
                }
            }
            QueryPlan::Grams(grams) if self.0.is_mapped() => {
                for row in grams.bloom_rows.iter().take(MAX_PREFETCH_ROWS).flat_map(|&row| self.read_bloom_row(row)) {
                    std::hint::black_box(row.first().copied());
                }
            }
            QueryPlan::Grams(_) | QueryPlan::MatchAll => {}
        }
    }

    pub fn find_hits(&self, plan: &QueryPlan, scope: MatchScope) -> io::Result<SegmentHits<'_>> {
        let mut blocks = None;
        let mut document_bitmap = vec![u64::MAX; self.document_count().div_ceil(64)];
        if scope == MatchScope::File {
            plan.filter_bitmap(&mut document_bitmap, &mut |grams, document_bitmap| {
                let (hits, _) = self.find_blocks(&QueryPlan::Grams(grams.clone()))?;
                Ok(bits::intersect_bitmaps(document_bitmap, &hits))
            })?;
        } else if *plan != QueryPlan::MatchAll {
            (document_bitmap, blocks) = self.find_blocks(plan)?;
        }
        let has_hits = document_bitmap.iter().any(|&word| word != 0);
        let documents = if has_hits { self.read_documents()? } else { Cow::default() };
        Ok(SegmentHits { document_bitmap, documents, blocks })
    }

    /// Returns the bitmap of the documents that may match `plan` on one line, and their blocks if there are any.
    #[expect(clippy::type_complexity)]
    fn find_blocks(&self, plan: &QueryPlan) -> io::Result<(Vec<u64>, Option<(Vec<u64>, Cow<'_, [Block]>)>)> {
        let layout = &self.0.layout;
        let mut document_bitmap = self.0.read_section(layout.binary_bitmap)?.into_owned();
        let mut block_bitmap = vec![u64::MAX; layout.blocks.len.div_ceil(64)];
        if !plan.filter_bitmap(&mut block_bitmap, &mut |grams, bitmap| self.filter_by_grams(grams, bitmap))? {
            return Ok((document_bitmap, None));
        }
        let blocks = self.0.read_section(layout.blocks)?;
        for block in bits::iter_set_bits(&block_bitmap).map_while(|index| blocks.get(index)) {
            bits::set_bit(&mut document_bitmap, block.document_index as usize);
        }
        Ok((document_bitmap, Some((block_bitmap, blocks))))
    }

    /// Clears the blocks of `bitmap` that lack one of `grams`, and returns whether any remain.
    fn filter_by_grams(&self, grams: &LineGrams, bitmap: &mut [u64]) -> io::Result<bool> {
        for &row in &grams.bloom_rows {
            if !bits::intersect_bitmaps(bitmap, &self.read_bloom_row(row)?) {
                return Ok(false);
            }
        }
        let mut list_sets = Vec::with_capacity(grams.trigram_sets.len());
        for &set in &grams.trigram_sets {
            let list_starts = self.find_lists(set)?;
            let byte_count = list_starts[list_starts.len() - 1].saturating_sub(list_starts[0]) as usize;
            if byte_count == 0 {
                return Ok(false);
            }
            list_sets.push((byte_count, list_starts));
        }
        // The shortest lists exclude the most blocks.
        list_sets.sort_unstable_by_key(|&(byte_count, _)| byte_count);
        let mut union = vec![0; bitmap.len()];
        let initial_count = bits::count_set_bits(bitmap);
        let mut decoded_bytes = 0;
        for (byte_count, list_starts) in list_sets {
            let remaining_count = bits::count_set_bits(bitmap);
            let saved_bytes = (initial_count - remaining_count) * LIST_BYTES_PER_BLOCK;
            if byte_count > remaining_count * LIST_BYTES_PER_BLOCK
                || decoded_bytes > saved_bytes + initial_count * MAX_WASTED_BYTES_PER_BLOCK
            {
                break;
            }
            decoded_bytes += byte_count;
            union.fill(0);
            self.decode_lists(&list_starts, &mut union)?;
            if !bits::intersect_bitmaps(bitmap, &union) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    #[inline]
    fn read_bloom_row(&self, row: u16) -> io::Result<Cow<'_, [u64]>> {
        let word_count = self.0.layout.blocks.len.div_ceil(64);
        let start = usize::from(row) * word_count;
        self.0.read_elements(self.0.layout.bloom_rows, start..start + word_count)
    }

    /// Returns the start of the posting list of each trigram of `set` that occurs, and then the end of the last.
    fn find_lists(&self, set: TrigramSet) -> io::Result<Cow<'_, [u32]>> {
        let layout = &self.0.layout;
        let bigram = usize::from(set.bigram);
        let trigrams = to_range(&self.0.read_elements(layout.bigram_starts, bigram..bigram + 2)?);
        let suffixes = self.0.read_elements(layout.suffixes, trigrams.clone())?;
        let start = trigrams.start + suffixes.partition_point(|&suffix| suffix < set.first_suffix);
        let end = trigrams.start + suffixes.partition_point(|&suffix| suffix <= set.last_suffix);
        self.0.read_elements(layout.list_starts, start..end.max(start) + 1)
    }

    /// Sets in `bitmap` the blocks of the adjacent lists that `list_starts` delimits.
    fn decode_lists(&self, list_starts: &[u32], bitmap: &mut [u64]) -> io::Result<()> {
        let range = to_range(list_starts);
        let lists = self.0.read_elements(self.0.layout.lists, range.clone())?;
        for bounds in list_starts.array_windows() {
            let [start, end] = bounds.map(|offset| (offset as usize).wrapping_sub(range.start));
            let list = lists.get(start..end).ok_or_else(create_corruption_error)?;
            postings::decode_list(list, bitmap).ok_or_else(create_corruption_error)?;
        }
        Ok(())
    }
}

/// Returns the range from the first to the last of `offsets`.
fn to_range(offsets: &[u32]) -> Range<usize> {
    offsets[0] as usize..offsets[offsets.len() - 1] as usize
}
