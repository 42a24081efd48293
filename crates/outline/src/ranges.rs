//! Selects the byte ranges of a file that the parser reads.

use std::cmp::Reverse;
use std::ops::Range;

use crate::blocks::find_skippable_ranges;
use crate::candidates::CandidateLines;
use crate::indentation::find_skippable_definitions;
use crate::items::split_top_level_items;
use crate::language::Syntax;

/// tree-sitter searches its included ranges linearly for each token, so only this many gaps are kept.
const MAX_GAP_COUNT: usize = 256;

/// Two selections of whole lines, each in ascending order.
pub(crate) struct SelectedRanges {
    /// The whole text or, in C, the top-level items that contain a candidate.
    pub complete: Vec<Range<usize>>,
    /// `complete` without the blocks and items that contain no candidate.
    pub reduced: Vec<Range<usize>>,
}

/// Returns the ranges of `text` that determine the definitions on `candidates`, or on every line if that is `None`.
pub(crate) fn select_ranges(syntax: Syntax, text: &[u8], candidates: Option<&CandidateLines>) -> SelectedRanges {
    let whole_text = 0..text.len();
    let mut complete = vec![whole_text];
    let Some(candidates) = candidates else { return SelectedRanges { reduced: complete.clone(), complete } };
    if syntax == Syntax::C {
        complete = split_top_level_items(text, candidates.get_end_offset().unwrap_or(0));
        complete.retain(|item| candidates.overlaps(item));
    }
    let mut reduced = Vec::new();
    for range in &complete {
        let gaps = match syntax {
            Syntax::Markdown => Vec::new(),
            Syntax::Python => find_skippable_definitions(text, candidates),
            _ => find_skippable_ranges(syntax, text, range.clone(), candidates),
        };
        let mut start = range.start;
        for gap in gaps {
            reduced.push(start..gap.start);
            start = gap.end;
        }
        reduced.push(start..range.end);
    }
    SelectedRanges { complete: merge_ranges(complete), reduced: merge_ranges(reduced) }
}

/// Joins adjacent `ranges`, and those around the smallest gaps until at most [`MAX_GAP_COUNT`] gaps remain.
fn merge_ranges(mut ranges: Vec<Range<usize>>) -> Vec<Range<usize>> {
    ranges.retain(|range| !range.is_empty());
    let mut gap_lengths: Vec<usize> = ranges.array_windows().map(|[left, right]| right.start - left.end).collect();
    gap_lengths.sort_unstable_by_key(|length| Reverse(*length));
    let max_joined_length = gap_lengths.get(MAX_GAP_COUNT).copied().unwrap_or(0);
    let mut merged: Vec<Range<usize>> = Vec::new();
    for range in ranges {
        match merged.last_mut() {
            Some(previous) if range.start - previous.end <= max_joined_length => previous.end = range.end,
            _ => merged.push(range),
        }
    }
    merged
}
