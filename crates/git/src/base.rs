//! Finds the lines of the merge base that a conflict block replaced, for blocks in which git wrote no base.

use std::iter;
use std::ops::Range;

use bstr::ByteSlice;
use gix_imara_diff::{Algorithm, Diff, InternedInput};

use crate::ConflictBlock;

/// The part of the merge base that corresponds to one [`ConflictBlock`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BaseRegion {
    /// A range of whole lines of the base.
    pub byte_range: Range<usize>,
    /// Whether the range corresponds to the block alone. Otherwise it also covers changed lines next to the block,
    /// such as those that git moved out of the block because both sides have them.
    pub is_exact: bool,
}

/// Returns the region of `base` for each of `blocks`, which are all the blocks of `text`. Both texts must have LF line
/// endings.
///
/// The texts are compared with each block as one line that matches nothing. The hunk that has that line is its region.
pub fn find_base_regions(text: &[u8], blocks: &[ConflictBlock], base: &[u8]) -> Vec<BaseRegion> {
    let mut lines = Vec::new();
    let mut block_indexes = Vec::with_capacity(blocks.len());
    let mut end = 0;
    for block in blocks {
        lines.extend(text[end..block.byte_range.start].lines().map(Some));
        block_indexes.push(lines.len() as u32);
        lines.push(None);
        end = block.byte_range.end;
    }
    lines.extend(text[end..].lines().map(Some));

    let mut input = InternedInput::default();
    input.update_before(base.lines().map(Some));
    input.update_after(lines.into_iter());
    let mut diff = Diff::compute(Algorithm::Myers, &input);
    diff.postprocess_no_heuristic(&input);

    let line_ends = base.lines_with_terminator().scan(0, |end, line| {
        *end += line.len();
        Some(*end)
    });
    let line_starts: Vec<usize> = iter::once(0).chain(line_ends).collect();
    let mut regions = Vec::with_capacity(blocks.len());
    for hunk in diff.hunks() {
        while block_indexes.get(regions.len()).is_some_and(|index| hunk.after.contains(index)) {
            regions.push(BaseRegion {
                byte_range: line_starts[hunk.before.start as usize]..line_starts[hunk.before.end as usize],
                is_exact: hunk.after.len() == 1 || hunk.before.is_empty(),
            });
        }
    }
    regions
}
