//! Per-block summaries of a tree's entries, which let a query skip most blocks.
//!
//! A query processes one block at a time, with one bit of an [`EntryMask`] for each entry. A block's n-gram signature
//! excludes it from most text searches, its extension table answers `*.ext`, and its bounds exclude it from most sorted
//! pages. They cost 5 bytes per entry.

use std::ops::Range;

use quiver_tree::{DirectoryId, ENTRIES_PER_BLOCK, EntryId, EntryKind, Tree};
use rayon::prelude::*;

use crate::extensions::ExtensionTable;
use crate::fold::FoldOptions;
use crate::{CompactMetadata, SortKey};

pub(crate) type EntryMask = u128;
const _: () = assert!(EntryMask::BITS as usize == ENTRIES_PER_BLOCK);

const TRIGRAM_BITS: usize = 2048;
/// Each letter is a class of its own, and the other bytes share the remaining classes.
const BYTE_CLASS_COUNT: usize = 32;
/// A signature has hashed trigrams, and then one bit for each pair of byte classes.
const SIGNATURE_BITS: usize = TRIGRAM_BITS + BYTE_CLASS_COUNT * BYTE_CLASS_COUNT;
/// A search tests at most this many trigrams, and as many bigrams.
const MAX_TESTED_NGRAMS: usize = 24;
/// The number of blocks whose signatures are bit-sliced together, with one bit of each block in every word.
pub(crate) const BLOCKS_PER_GROUP: usize = u64::BITS as usize;

/// The block summaries, n-gram signatures and directory order of one tree.
#[derive(Default)]
pub(crate) struct TreeSummary {
    pub blocks: Vec<BlockSummary>,
    /// Each group of blocks has one word for each signature bit.
    signatures: Vec<[u64; SIGNATURE_BITS]>,
    /// Each directory's position in path order, indexed by its id.
    pub directory_ranks: Vec<u32>,
    /// The edit count of the tree that this summary reflects.
    edit_count: Option<u64>,
    /// The directory version of the tree that `directory_ranks` reflects.
    directory_version: Option<u64>,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct BlockSummary {
    pub live_mask: EntryMask,
    pub directory_mask: EntryMask,
    /// The minimum and maximum known value for each of [`BOUNDED_KEYS`].
    bounds: [[u64; 2]; BOUNDED_KEYS.len()],
    pub extensions: ExtensionTable,
    pub is_ascii: bool,
    revision: Option<u32>,
}

const BOUNDED_KEYS: [SortKey; 4] = [SortKey::Name, SortKey::Size, SortKey::Modified, SortKey::Created];

impl BlockSummary {
    /// Returns an inclusive lower and upper bound on the known values of `key` in this block.
    #[inline]
    pub fn get_bounds(&self, key: SortKey) -> [u64; 2] {
        BOUNDED_KEYS.iter().position(|&bounded| bounded == key).map_or([0, u64::MAX], |index| self.bounds[index])
    }
}

impl TreeSummary {
    pub fn is_current(&self, tree: &Tree<CompactMetadata>) -> bool {
        self.edit_count == Some(tree.edit_count())
    }

    /// Recomputes the summaries of the blocks of `tree` that have changed.
    pub fn refresh(&mut self, tree: &Tree<CompactMetadata>) {
        let revisions = tree.block_revisions();
        self.blocks.resize(revisions.len(), BlockSummary::default());
        self.signatures.resize(revisions.len().div_ceil(BLOCKS_PER_GROUP), [0; SIGNATURE_BITS]);
        let is_stale = |(block, &revision): (&BlockSummary, &u32)| block.revision != Some(revision);
        let groups = self
            .blocks
            .chunks_mut(BLOCKS_PER_GROUP)
            .zip(&mut self.signatures)
            .zip(revisions.chunks(BLOCKS_PER_GROUP))
            .enumerate();
        let stale_groups: Vec<_> =
            groups.filter(|(_, ((blocks, _), revisions))| blocks.iter().zip(*revisions).any(is_stale)).collect();
        stale_groups.into_par_iter().with_min_len(8).for_each(|(group, ((blocks, signatures), revisions))| {
            let mut names = Vec::new();
            for (index, (block, revision)) in blocks.iter_mut().zip(revisions).enumerate() {
                if is_stale((block, revision)) {
                    *block = BlockSummary {
                        revision: Some(*revision),
                        ..summarize_block(tree, group * BLOCKS_PER_GROUP + index)
                    };
                    fold_names(tree, group * BLOCKS_PER_GROUP + index, block.is_ascii, &mut names);
                    block.extensions = ExtensionTable::new(&names[1..]);
                    for word in signatures.iter_mut() {
                        *word &= !(1 << index);
                    }
                    for bit in hash_trigrams(&names) {
                        signatures[bit] |= 1 << index;
                    }
                    for bit in hash_bigrams(&names) {
                        signatures[bit] |= 1 << index;
                    }
                }
            }
        });
        if self.directory_version != Some(tree.directory_version()) {
            let mut ranks = vec![0; tree.directory_id_count()];
            let mut next_rank = 0;
            self.walk_directories(tree, DirectoryId::ROOT, |directory, _| {
                ranks[directory.index()] = next_rank;
                next_rank += 1;
                true
            });
            self.directory_ranks = ranks;
        }
        self.edit_count = Some(tree.edit_count());
        self.directory_version = Some(tree.directory_version());
    }

    /// Returns a bitset of the blocks that may contain all of `needles`.
    pub fn find_candidate_blocks(&self, needles: &[Vec<u8>]) -> Vec<u64> {
        let trigrams = needles.iter().flat_map(|needle| hash_trigrams(needle)).take(MAX_TESTED_NGRAMS);
        let bigrams = needles.iter().flat_map(|needle| hash_bigrams(needle)).take(MAX_TESTED_NGRAMS);
        let bits: Vec<usize> = trigrams.chain(bigrams).collect();
        let find_in_group = |(group, words): (usize, &[u64; SIGNATURE_BITS])| {
            bits.iter().fold(self.get_existing_blocks(group), |all, &bit| all & words[bit])
        };
        self.signatures.iter().enumerate().map(find_in_group).collect()
    }

    /// Returns a bitset of the blocks of `group` that exist. Signatures keep the bits of blocks that a tree has lost.
    pub fn get_existing_blocks(&self, group: usize) -> u64 {
        u64::MAX >> ((group + 1) * BLOCKS_PER_GROUP).saturating_sub(self.blocks.len())
    }

    /// Calls `visit` with `root` and each directory below it, in path order, and with its depth from `root`.
    ///
    /// When `visit` returns false, the subdirectories of that directory are skipped.
    pub fn walk_directories(
        &self,
        tree: &Tree<CompactMetadata>,
        root: DirectoryId,
        mut visit: impl FnMut(DirectoryId, u32) -> bool,
    ) {
        let mut stack = vec![(root, 0)];
        while let Some((directory, depth)) = stack.pop() {
            if visit(directory, depth) {
                let first_pushed = stack.len();
                for (block, mask) in iter_block_masks(tree.get_child_range(directory)) {
                    let subdirectories = iter_entry_ids(block, mask & self.blocks[block].directory_mask)
                        .filter_map(|id| tree.get_entry(id).directory_id());
                    stack.extend(subdirectories.map(|subdirectory| (subdirectory, depth + 1)));
                }
                stack[first_pushed..].reverse();
            }
        }
    }
}

fn summarize_block(tree: &Tree<CompactMetadata>, block_index: usize) -> BlockSummary {
    let is_ascii = tree.get_block_names(block_index).is_ascii();
    let mut block = BlockSummary { is_ascii, bounds: [[u64::MAX, 0]; BOUNDED_KEYS.len()], ..BlockSummary::default() };
    for (index, entry) in
        tree.get_block_entries(block_index).iter().enumerate().filter(|(_, entry)| entry.kind != EntryKind::Deleted)
    {
        block.live_mask |= 1 << index;
        block.directory_mask |= EntryMask::from(entry.kind == EntryKind::Directory) << index;
        for (key, [min, max]) in BOUNDED_KEYS.iter().zip(&mut block.bounds) {
            if let Some(value) = key.get_stored_value(tree, EntryId::new(block_index, index)) {
                *min = value.min(*min);
                *max = value.max(*max);
            }
        }
    }
    block
}

/// Sets `output` to the folded names of `block`, with a NUL before and after each.
pub(crate) fn fold_names(tree: &Tree<CompactMetadata>, block: usize, is_ascii: bool, output: &mut Vec<u8>) {
    output.clear();
    output.push(0);
    let names = tree.get_block_names(block);
    if is_ascii {
        return output.extend(names.iter().map(u8::to_ascii_lowercase));
    }
    for name in names.split_inclusive(|&byte| byte == 0) {
        FoldOptions::default().append_folded(name, output);
    }
}

fn hash_trigrams(text: &[u8]) -> impl Iterator<Item = usize> {
    let hash = |trigram: &[u8]| u32::from_le_bytes([trigram[0], trigram[1], trigram[2], 0]).wrapping_mul(0x9E37_79B1);
    text.windows(3).map(move |trigram| (hash(trigram) >> (32 - TRIGRAM_BITS.ilog2())) as usize)
}

fn hash_bigrams(text: &[u8]) -> impl Iterator<Item = usize> {
    static BYTE_CLASSES: [u8; 256] = {
        let mut classes = [0; 256];
        let mut byte = 0;
        while byte < classes.len() {
            classes[byte] = match byte as u8 {
                letter @ b'a'..=b'z' => letter - b'a',
                0 => 26,
                b'.' => 27,
                other => 28 + other % 4,
            };
            byte += 1;
        }
        classes
    };
    let get_class = |byte: u8| usize::from(BYTE_CLASSES[usize::from(byte)]);
    text.windows(2).map(move |pair| TRIGRAM_BITS + get_class(pair[0]) * BYTE_CLASS_COUNT + get_class(pair[1]))
}

/// Returns the ids of the entries of `block` that are in `mask`.
#[inline]
pub(crate) fn iter_entry_ids(block: usize, mask: EntryMask) -> impl Iterator<Item = EntryId> {
    let remaining_masks = std::iter::successors(Some(mask), |mask| Some(mask & mask.wrapping_sub(1)));
    remaining_masks.take_while(|&mask| mask != 0).map(move |mask| EntryId::new(block, mask.trailing_zeros() as usize))
}

/// Returns the blocks of `group` that are in the bitset `bits`.
#[inline]
pub(crate) fn iter_group_blocks(group: usize, bits: u64) -> impl Iterator<Item = usize> + Clone {
    let remaining_bits = std::iter::successors(Some(bits), |bits| Some(bits & bits.wrapping_sub(1)));
    remaining_bits
        .take_while(|&bits| bits != 0)
        .map(move |bits| group * BLOCKS_PER_GROUP + bits.trailing_zeros() as usize)
}

/// Returns each block that overlaps `entries`, with the mask of the overlap.
pub(crate) fn iter_block_masks(entries: Range<u32>) -> impl Iterator<Item = (usize, EntryMask)> {
    let start = entries.start as usize;
    let end = entries.end as usize;
    let mask_from = |index: usize, block: usize| {
        EntryMask::MAX.checked_shl(index.saturating_sub(block * ENTRIES_PER_BLOCK) as u32).unwrap_or(0)
    };
    (start / ENTRIES_PER_BLOCK..end.div_ceil(ENTRIES_PER_BLOCK))
        .map(move |block| (block, mask_from(start, block) & !mask_from(end, block)))
}
