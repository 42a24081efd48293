//! Evaluates a [`Predicate`] on one block of entries.

use std::ops::Range;

use bstr::ByteSlice;
use quiver_os::FileStat;
use quiver_tree::{DirectoryId, ENTRIES_PER_BLOCK, EntryId, Tree};

use crate::fold::FoldOptions;
use crate::matcher::TextMatcher;
use crate::metadata::to_unix_seconds;
use crate::needle::Needle;
use crate::predicate::Predicate;
use crate::summary::{
    BLOCKS_PER_GROUP, EntryMask, TreeSummary, fold_names, iter_block_masks, iter_entry_ids, iter_group_blocks,
};
use crate::{CompactMetadata, NumericField, SortKey};

/// One tree of a search, with its current summary.
#[derive(Clone, Copy)]
pub(crate) struct TreeEvaluator<'a> {
    pub tree: &'a Tree<CompactMetadata>,
    pub summary: &'a TreeSummary,
}

/// The buffers that one thread reuses between blocks.
#[derive(Default)]
pub(crate) struct ScratchBuffers {
    /// The block whose names are in `folded_names`.
    folded_block: Option<usize>,
    folded_names: Vec<u8>,
    /// The directory whose path is the first `directory_path_length` bytes of `path`.
    path_directory: Option<DirectoryId>,
    directory_path_length: usize,
    path: Vec<u8>,
    folded_text: Vec<u8>,
}

impl TreeEvaluator<'_> {
    /// Returns, for each group, a bitset of the blocks that can satisfy `predicate`.
    pub fn find_candidate_blocks(&self, predicate: &Predicate) -> Vec<u64> {
        let groups = 0..self.summary.blocks.len().div_ceil(BLOCKS_PER_GROUP);
        groups.map(|group| predicate.get_candidate_blocks(group) & self.summary.get_existing_blocks(group)).collect()
    }

    /// Calls `visit` with each of the `candidates` of `group` that has entries satisfying `predicate`, and their mask.
    pub fn evaluate_group(
        &self,
        predicate: &Predicate,
        group: usize,
        candidates: u64,
        scratch: &mut ScratchBuffers,
        mut visit: impl FnMut(usize, EntryMask),
    ) {
        const CACHE_LINE_BYTES: usize = 64;
        /// The processor prefetches the rest of a block while it is being searched.
        const PREFETCH_LINE_COUNT: usize = 4;
        let blocks = iter_group_blocks(group, candidates);
        if predicate.needs_block_names() {
            // Prefetch the names. The blocks are scattered, so this overlaps cache misses that would be serial.
            let mut block_names = [&[][..]; BLOCKS_PER_GROUP];
            for (names, block) in block_names.iter_mut().zip(blocks.clone()) {
                *names = self.tree.get_block_names(block);
            }
            let bytes =
                block_names.iter().flat_map(|names| names.iter().step_by(CACHE_LINE_BYTES).take(PREFETCH_LINE_COUNT));
            std::hint::black_box(bytes.fold(0, |combined, byte| combined | byte));
        }
        for block in blocks {
            let matched = self.evaluate_block(predicate, block, self.summary.blocks[block].live_mask, scratch);
            if matched != 0 {
                visit(block, matched);
            }
        }
    }

    /// Returns the entries of `block` that are in `mask` and satisfy `predicate`.
    fn evaluate_block(
        &self,
        predicate: &Predicate,
        block: usize,
        mask: EntryMask,
        scratch: &mut ScratchBuffers,
    ) -> EntryMask {
        let tree = self.tree;
        match predicate {
            _ if mask == 0 => 0,
            Predicate::All(predicates) => {
                predicates.iter().fold(mask, |mask, predicate| self.evaluate_block(predicate, block, mask, scratch))
            }
            Predicate::Any(predicates) => predicates.iter().fold(0, |matched, predicate| {
                matched | self.evaluate_block(predicate, block, mask & !matched, scratch)
            }),
            Predicate::Not(predicate) => mask & !self.evaluate_block(predicate, block, mask, scratch),
            Predicate::Directory => mask & self.summary.blocks[block].directory_mask,
            Predicate::EntrySet(set) => mask & set[block],
            Predicate::Needle(_, blocks) if blocks[block / BLOCKS_PER_GROUP] >> (block % BLOCKS_PER_GROUP) & 1 == 0 => {
                0
            }
            Predicate::Needle(needle, _) => mask & self.find_names(needle, block, scratch),
            Predicate::Name(matcher) => filter_mask(block, mask, |id| {
                matcher.is_match(tree.get_name(tree.get_entry(id)), &mut scratch.folded_text)
            }),
            Predicate::Path(matcher) => filter_mask(block, mask, |id| self.is_path_match(matcher, id, b"", scratch)),
            Predicate::Numeric(field, None) => {
                filter_mask(block, mask, |id| self.get_numeric_value(*field, id).is_none())
            }
            Predicate::Numeric(field, Some(range)) if !self.may_overlap_range(block, *field, range) => 0,
            Predicate::Numeric(field, Some(range)) => filter_mask(block, mask, |id| {
                self.get_numeric_value(*field, id).is_some_and(|value| range.contains(&value))
            }),
            Predicate::Attributes(bits) => filter_mask(block, mask, |id| self.get_attributes(id) & bits == *bits),
        }
    }

    /// Returns the entries of `block` whose folded names contain `needle`.
    fn find_names(&self, needle: &Needle, block: usize, scratch: &mut ScratchBuffers) -> EntryMask {
        let summary = &self.summary.blocks[block];
        if let Some(mask) = needle.extension.and_then(|key| summary.extensions.get_mask(key)) {
            return mask;
        }
        if summary.is_ascii {
            return needle.find_names(self.tree.get_block_names(block));
        }
        if scratch.folded_block.replace(block) != Some(block) {
            fold_names(self.tree, block, false, &mut scratch.folded_names);
        }
        needle.find_names(&scratch.folded_names[1..])
    }

    /// Returns whether `matcher` matches the absolute path of entry `id` followed by `suffix`.
    pub fn is_path_match(
        &self,
        matcher: &TextMatcher,
        id: EntryId,
        suffix: &[u8],
        scratch: &mut ScratchBuffers,
    ) -> bool {
        let entry = self.tree.get_entry(id);
        if scratch.path_directory.replace(entry.parent()) != Some(entry.parent()) {
            scratch.path = self.get_directory_path(entry.parent());
            scratch.directory_path_length = scratch.path.len();
        }
        scratch.path.truncate(scratch.directory_path_length);
        scratch.path.extend_from_slice(self.tree.get_name(entry));
        scratch.path.extend_from_slice(suffix);
        matcher.is_match(&scratch.path, &mut scratch.folded_text)
    }

    /// Returns false if the bounds of `block` show that no value of `field` is in `range`.
    #[inline]
    fn may_overlap_range(&self, block: usize, field: NumericField, range: &Range<i64>) -> bool {
        let key = match field {
            NumericField::Size => SortKey::Size,
            NumericField::Modified => SortKey::Modified,
            NumericField::Created => SortKey::Created,
            // No bounds are stored for this key, so they are 0 and the maximum.
            _ => SortKey::Path,
        };
        let [min, max] = self.summary.blocks[block].get_bounds(key).map(|bound| bound.min(i64::MAX as u64) as i64);
        max >= range.start && min < range.end
    }

    /// Returns the value of `field` for entry `id`, or `None` if it is unknown or does not apply.
    #[inline]
    pub fn get_numeric_value(&self, field: NumericField, id: EntryId) -> Option<i64> {
        let tree = self.tree;
        let read_metadata = || tree.get_absolute_path(id).symlink_metadata().ok();
        let children = || {
            tree.get_entry(id)
                .directory_id()
                .filter(|&directory| tree.is_listed(directory))
                .map(|id| tree.get_child_range(id))
        };
        let count_subdirectories = |children| {
            iter_block_masks(children)
                .map(|(block, mask)| i64::from((mask & self.summary.blocks[block].directory_mask).count_ones()))
                .sum()
        };
        match field {
            NumericField::Size => tree.get_metadata(id).get_size(|| tree.get_absolute_path(id)).map(|size| size as i64),
            NumericField::Modified => tree.get_metadata(id).modified(),
            NumericField::Created => tree.get_metadata(id).created(),
            // Reading a file raises no event that the index watches, so these two are read on demand.
            NumericField::Accessed => read_metadata()?.accessed().ok().map(to_unix_seconds),
            NumericField::Changed => Some(FileStat::from_metadata(&read_metadata()?).changed / 1_000_000_000),
            NumericField::NameLength => {
                let mut composed = Vec::new();
                match tree.get_name(tree.get_entry(id)) {
                    name if name.is_ascii() => return Some(name.len() as i64),
                    name => FoldOptions { preserve_case: true, preserve_diacritics: true }
                        .append_folded(name, &mut composed),
                }
                Some(composed.chars().count() as i64)
            }
            NumericField::ChildCount => Some(children()?.len() as i64),
            NumericField::ChildDirectoryCount => children().map(count_subdirectories),
            NumericField::ChildFileCount => {
                children().map(|children| children.len() as i64 - count_subdirectories(children))
            }
            NumericField::Depth => unreachable!("depth is compiled to a set"),
        }
    }

    /// Returns the absolute path of `directory`, with `/` separators and a trailing `/`.
    pub fn get_directory_path(&self, directory: DirectoryId) -> Vec<u8> {
        let root = self.tree.root().as_os_str().as_encoded_bytes();
        let mut path: Vec<u8> =
            root.iter().map(|&byte| if std::path::is_separator(byte.into()) { b'/' } else { byte }).collect();
        if !path.ends_with(b"/") {
            path.push(b'/');
        }
        path.extend(self.tree.get_directory_path(DirectoryId::ROOT, directory));
        path
    }

    pub fn get_attributes(&self, id: EntryId) -> u16 {
        let is_dotted = self.tree.get_name(self.tree.get_entry(id)).starts_with(b".") && !cfg!(windows);
        match self.tree.get_metadata(id).attributes() | if is_dotted { CompactMetadata::HIDDEN } else { 0 } {
            0 => CompactMetadata::NORMAL,
            attributes => attributes,
        }
    }
}

/// Returns the number of threads that evaluate the blocks in the bitset `candidates` fastest.
pub(crate) fn count_useful_threads(candidates: &[u64]) -> usize {
    /// Waking a thread takes as long as searching this many blocks.
    const BLOCKS_PER_THREAD: usize = 300;
    match candidates.iter().map(|bits| bits.count_ones() as usize).sum::<usize>() / BLOCKS_PER_THREAD {
        0 | 1 => 1,
        useful_count => rayon::current_num_threads().min(useful_count),
    }
}

#[inline]
pub(crate) fn filter_mask(block: usize, mask: EntryMask, mut predicate: impl FnMut(EntryId) -> bool) -> EntryMask {
    iter_entry_ids(block, mask)
        .fold(0, |kept, id| kept | EntryMask::from(predicate(id)) << (id.index() % ENTRIES_PER_BLOCK))
}
