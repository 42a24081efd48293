//! Turns blocks of text into one list of blocks for each gram.
//!
//! Blocks are taken in groups of 64. A table has one word for each gram, in which a block sets its own bit, so that a
//! repeated gram costs no more than a store and the words need no transposition.

use std::hint::black_box;

use crate::gram::{self, BIGRAM_COUNT, BLOOM_ROW_COUNT, NON_ASCII_ROW, SUFFIX_COUNT, TRIGRAM_COUNT};
use crate::postings::{self, MAX_ENCODED_BYTES};
use crate::trigram_table::TrigramTable;
use crate::window_filter::{BATCH_LEN, LANES, WindowFilter};

pub(crate) struct GramInverter {
    block_count: usize,
    window_filter: Box<WindowFilter>,
    batch: Box<GramBatch>,
    /// The blocks of the current group that hold each quadgram hash.
    bloom_words: Box<[u64; BLOOM_ROW_COUNT]>,
    non_ascii_word: u64,
    /// The `bloom_words` of each finished group.
    bloom_groups: Vec<[u64; BLOOM_ROW_COUNT]>,
    /// The blocks of the current group that hold each trigram.
    trigram_words: TrigramTable<u64>,
    /// The ids of the words in `trigram_words` that are not zero, a few of them twice.
    group_trigrams: Vec<u32>,
    lists: TrigramTable<ListState>,
    /// The encoded words of all finished groups, and for each its trigram id, shifted left by 8, and its length.
    encoded_words: Vec<u8>,
    encoded_word_keys: Vec<u32>,
}

/// The scratch space for the grams of one batch of windows.
#[derive(Clone, Copy, bytemuck::Zeroable)]
struct GramBatch {
    bloom_rows: [u16; BATCH_LEN],
    trigram_ids: [u32; BATCH_LEN],
    old_trigram_words: [u64; BATCH_LEN],
    new_trigram_ids: [u32; BATCH_LEN],
}

#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
struct ListState {
    byte_count: u32,
    word_count: u32,
}

/// The sections of a segment that [`crate::layout`] describes.
#[derive(Default)]
pub(crate) struct GramSections {
    pub bloom_rows: Vec<u64>,
    pub bigram_starts: Vec<u32>,
    pub suffixes: Vec<u8>,
    pub list_starts: Vec<u32>,
    pub lists: Vec<u8>,
}

impl Default for GramInverter {
    fn default() -> GramInverter {
        GramInverter {
            block_count: 0,
            window_filter: bytemuck::zeroed_box(),
            batch: bytemuck::zeroed_box(),
            bloom_words: bytemuck::zeroed_box(),
            non_ascii_word: 0,
            bloom_groups: Vec::new(),
            trigram_words: TrigramTable::default(),
            group_trigrams: Vec::new(),
            lists: TrigramTable::default(),
            encoded_words: Vec::new(),
            encoded_word_keys: Vec::new(),
        }
    }
}

impl GramInverter {
    pub fn add_block(&mut self, block: &[u8]) {
        let block_bit = 1 << (self.block_count % 64);
        if !block.is_ascii() {
            self.non_ascii_word |= block_bit;
        }
        self.window_filter.start_block();
        for start in (0..block.len()).step_by(BATCH_LEN) {
            self.add_batch(&block[start..], block_bit);
        }
        self.block_count += 1;
        if self.block_count.is_multiple_of(64) {
            self.finish_group();
        }
    }

    /// Writes the lists of all blocks to `sections`, and empties the inverter.
    pub fn finish(&mut self, sections: &mut GramSections) {
        if !self.block_count.is_multiple_of(64) {
            self.finish_group();
        }
        sections.bloom_rows.clear();
        for row in 0..BLOOM_ROW_COUNT {
            sections.bloom_rows.extend(self.bloom_groups.iter().map(|group| group[row]));
        }
        self.write_trigram_directory(sections);
        sections.lists.clear();
        sections.lists.resize(self.encoded_words.len(), 0);
        let lists = &mut *self.lists;
        let mut encoded_words = &self.encoded_words[..];
        for &key in &self.encoded_word_keys {
            let len = key as u8;
            let word;
            (word, encoded_words) = encoded_words.split_at(len.into());
            let offset = &mut lists[(key >> 8) as usize].byte_count;
            sections.lists[*offset as usize..][..word.len()].copy_from_slice(word);
            *offset += u32::from(len);
        }
        self.lists.fill(ListState { byte_count: 0, word_count: 0 });
        self.block_count = 0;
        self.bloom_groups.clear();
        self.encoded_words.clear();
        self.encoded_word_keys.clear();
    }

    /// Adds the grams that start in the first [`BATCH_LEN`] bytes of `text`, which is the rest of a block.
    fn add_batch(&mut self, text: &[u8], block_bit: u64) {
        let windows = self.window_filter.find_new_windows(text).as_flattened();
        let GramBatch { bloom_rows, trigram_ids, old_trigram_words, new_trigram_ids } = &mut *self.batch;
        let bloom_rows = &mut bloom_rows[..windows.len()];
        let trigram_ids = &mut trigram_ids[..windows.len()];
        for ((&window, row), id) in windows.iter().zip(&mut *bloom_rows).zip(&mut *trigram_ids) {
            *row = gram::hash_quadgram(window);
            *id = gram::compute_trigram_id(window);
        }
        let trigram_words = &mut *self.trigram_words;
        for (&id, word) in trigram_ids.iter().zip(&mut *old_trigram_words) {
            *word = trigram_words[id as usize % TRIGRAM_COUNT];
        }
        let bloom_words = &mut *self.bloom_words;
        for &rows in bloom_rows.as_chunks::<LANES>().0 {
            let words: [u64; LANES] = std::array::from_fn(|lane| bloom_words[usize::from(rows[lane])]);
            for lane in 0..LANES {
                bloom_words[usize::from(rows[lane])] = words[lane] | block_bit;
            }
        }
        let mut new_count = 0;
        for (&ids, &words) in trigram_ids.as_chunks::<LANES>().0.iter().zip(old_trigram_words.as_chunks::<LANES>().0) {
            for lane in 0..LANES {
                trigram_words[ids[lane] as usize % TRIGRAM_COUNT] = words[lane] | block_bit;
                new_trigram_ids[new_count % BATCH_LEN] = ids[lane];
                new_count += usize::from(words[lane] == 0);
            }
        }
        self.group_trigrams.extend_from_slice(&new_trigram_ids[..new_count]);
    }

    fn finish_group(&mut self) {
        let group_index = self.bloom_groups.len() as u32;
        let colliding_word = std::mem::take(&mut self.bloom_words[usize::from(NON_ASCII_ROW)]);
        self.bloom_words[usize::from(gram::to_bloom_row(NON_ASCII_ROW))] |= colliding_word;
        self.bloom_words[usize::from(NON_ASCII_ROW)] = std::mem::take(&mut self.non_ascii_word);
        self.bloom_groups.push(*self.bloom_words);
        self.bloom_words.fill(0);

        let trigram_words = &mut *self.trigram_words;
        let lists = &mut *self.lists;
        for trigram_ids in self.group_trigrams.chunks(64) {
            // These loads miss the cache, and overlap only if no store is between them.
            for &trigram_id in trigram_ids {
                black_box((trigram_words[trigram_id as usize], lists[trigram_id as usize].word_count));
            }
            let mut output = [0; 64 * MAX_ENCODED_BYTES];
            let mut end = 0;
            for &trigram_id in trigram_ids {
                let list = &mut lists[trigram_id as usize];
                let ListState { byte_count, word_count } = *list;
                let word = std::mem::take(&mut trigram_words[trigram_id as usize]);
                if word == 0 {
                    continue;
                }
                let word_output = output[end..].first_chunk_mut().expect("space was reserved for each word");
                let len = postings::encode_word(word, group_index - word_count, word_output);
                *list = ListState { byte_count: byte_count + len as u32, word_count: group_index + 1 };
                self.encoded_word_keys.push(trigram_id << 8 | len as u32);
                end += len;
            }
            self.encoded_words.extend_from_slice(&output[..end]);
        }
        self.group_trigrams.clear();
    }

    /// Writes the sections that locate each list, and replaces each list's `byte_count` with its start.
    fn write_trigram_directory(&mut self, sections: &mut GramSections) {
        sections.bigram_starts.clear();
        sections.suffixes.clear();
        sections.list_starts.clear();
        let mut offset = 0;
        for bigram in 0..BIGRAM_COUNT {
            sections.bigram_starts.push(sections.suffixes.len() as u32);
            for (suffix, list) in self.lists[bigram * SUFFIX_COUNT..][..SUFFIX_COUNT].iter_mut().enumerate() {
                if list.byte_count > 0 {
                    sections.suffixes.push(suffix as u8);
                    sections.list_starts.push(offset);
                    offset += std::mem::replace(&mut list.byte_count, offset);
                }
            }
        }
        sections.bigram_starts.push(sections.suffixes.len() as u32);
        sections.list_starts.push(offset);
    }
}
