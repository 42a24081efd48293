//! Finds the conflict blocks in a file's text.

use std::collections::HashSet;
use std::ops::Range;

use bstr::ByteSlice;

/// One conflict in a file. All byte ranges cover whole lines.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ConflictBlock {
    /// The range of the block, including its markers.
    pub byte_range: Range<usize>,
    /// The numbers of its first and last lines.
    pub line_range: [u64; 2],
    /// The labels of our side and their side.
    pub labels: [String; 2],
    /// This is `None` if the separator line is ambiguous.
    pub sides: Option<ConflictSides>,
}

/// The byte ranges of the sides of a [`ConflictBlock`], without markers.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ConflictSides {
    pub ours: Range<usize>,
    pub base: Option<Range<usize>>,
    pub theirs: Range<usize>,
}

/// Returns the conflict blocks in `text` whose markers are `marker_size` long. `text` and the two merged `versions`
/// must have LF line endings. `versions` distinguishes a marker from content that resembles one, such as a Markdown
/// underline or an example in a manual.
pub fn find_conflict_blocks(text: &[u8], marker_size: usize, versions: [&[u8]; 2]) -> Vec<ConflictBlock> {
    let markers = find_markers(text, marker_size, versions);
    let last_git_end = markers.iter().rposition(|marker| marker.sign == b'>' && !marker.is_in_version);
    let mut blocks = Vec::new();
    let mut open = OpenMarkers { text, versions, starts: Vec::new(), bases: Vec::new(), separators: Vec::new() };
    for (index, marker) in markers.iter().enumerate() {
        match marker.sign {
            b'<' => open.starts.push(marker),
            b'|' => open.bases.push(marker),
            b'=' if marker.label.is_empty() => open.separators.push(marker),
            b'>' => {
                // Git gives all its end markers one label, so they are either all in a version or all in neither.
                let is_content = marker.is_in_version && last_git_end.is_some_and(|last| index < last);
                if !open.remove_example(marker) && !is_content {
                    blocks.extend(open.close_block(marker));
                }
            }
            _ => {}
        }
    }
    blocks
}

/// A line that has the form of a conflict marker.
struct Marker {
    sign: u8,
    label: String,
    byte_range: Range<usize>,
    line_number: u64,
    /// Whether a merged version has this line, so that it may be content.
    is_in_version: bool,
}

fn find_markers(text: &[u8], marker_size: usize, versions: [&[u8]; 2]) -> Vec<Marker> {
    let version_lines = versions.into_iter().flat_map(|version| version.lines_with_terminator());
    let version_markers: HashSet<&[u8]> =
        version_lines.filter(|line| parse_marker(line, marker_size).is_some()).map(<[u8]>::trim_ascii_end).collect();
    let mut markers = Vec::new();
    let mut end = 0;
    for (line, line_number) in text.lines_with_terminator().zip(1..) {
        let byte_range = end..end + line.len();
        end = byte_range.end;
        if let Some((sign, label)) = parse_marker(line, marker_size) {
            let is_in_version = version_markers.contains(line.trim_ascii_end());
            markers.push(Marker { sign, label, byte_range, line_number, is_in_version });
        }
    }
    markers
}

/// The markers since the end of the last block, in order.
struct OpenMarkers<'a> {
    text: &'a [u8],
    versions: [&'a [u8]; 2],
    starts: Vec<&'a Marker>,
    bases: Vec<&'a Marker>,
    separators: Vec<&'a Marker>,
}

impl<'a> OpenMarkers<'a> {
    /// Removes the markers of the innermost block that ends at `end`, and returns true, if a version has that block.
    fn remove_example(&mut self, end: &Marker) -> bool {
        let Some(&start) = self.get_separated_starts().last() else { return false };
        let block = self.text[start.byte_range.start..end.byte_range.end].trim_end_with(|c| c == '\n');
        let is_example =
            start.is_in_version && end.is_in_version && self.versions.iter().any(|version| version.contains_str(block));
        if is_example {
            self.starts.truncate(count_markers_before(&self.starts, start));
            self.bases.truncate(count_markers_before(&self.bases, start));
            self.separators.truncate(count_markers_before(&self.separators, start));
        }
        is_example
    }

    /// Returns the block that ends at `end` and removes all markers, or returns `None` if there is no such block.
    fn close_block(&mut self, end: &Marker) -> Option<ConflictBlock> {
        let start = self.select_start(end)?;
        let sides = self.split_sides(start, end);
        self.starts.clear();
        self.bases.clear();
        self.separators.clear();
        Some(ConflictBlock {
            byte_range: start.byte_range.start..end.byte_range.end,
            line_range: [start.line_number, end.line_number],
            labels: [start.label.clone(), end.label.clone()],
            sides,
        })
    }

    /// Returns the start marker that git wrote for `end`. The others are content, inside the block or before it.
    fn select_start(&self, end: &Marker) -> Option<&'a Marker> {
        const MAX_CANDIDATE_STARTS: usize = 8;
        let starts = self.get_separated_starts();
        if let Some(start) = starts.iter().rfind(|start| !start.is_in_version) {
            return Some(start);
        }
        if starts.len() > 1 {
            for &start in starts.iter().rev().take(MAX_CANDIDATE_STARTS) {
                if self.split_sides(start, end).is_some_and(|sides| self.has_same_context(start, &sides, end, 1)) {
                    return Some(start);
                }
            }
        }
        starts.last().copied()
    }

    /// Returns the start markers that a separator follows.
    fn get_separated_starts(&self) -> &[&'a Marker] {
        let count = self.separators.last().map_or(0, |separator| count_markers_before(&self.starts, separator));
        &self.starts[..count]
    }

    fn split_sides(&self, start: &Marker, end: &Marker) -> Option<ConflictSides> {
        /// This bounds the work on a block with more ambiguous markers than any real merge has.
        const MAX_CANDIDATE_SPLITS: usize = 256;
        let bases = &self.bases[count_markers_before(&self.bases, start)..];
        let separators = &self.separators[count_markers_before(&self.separators, start)..];
        let candidates = separators.iter().flat_map(|separator| {
            let bases = bases[..count_markers_before(bases, separator)].iter().map(Some);
            bases.chain([None]).map(move |base| ConflictSides {
                ours: start.byte_range.end..base.unwrap_or(separator).byte_range.start,
                base: base.map(|base| base.byte_range.end..separator.byte_range.start),
                theirs: separator.byte_range.end..end.byte_range.start,
            })
        });
        let candidates: Vec<ConflictSides> = candidates.take(MAX_CANDIDATE_SPLITS).collect();
        // An unambiguous block needs no search of the versions, which would be quadratic over a file's blocks.
        if separators.len() == 1 && matches!(bases, [] | [Marker { is_in_version: false, .. }]) {
            return candidates.first().cloned();
        }
        // Git adds a line terminator to a side that lacks one, and leaves a BOM inside the block.
        let is_from = |side: &Range<usize>, version: &[u8]| {
            let side = self.text[side.clone()].trim_end_with(|c| c == '\n');
            version.contains_str(side.strip_prefix("\u{feff}".as_bytes()).unwrap_or(side))
        };
        let mut matching_candidates: Vec<&ConflictSides> = candidates
            .iter()
            .filter(|sides| is_from(&sides.ours, self.versions[0]) && is_from(&sides.theirs, self.versions[1]))
            .collect();
        // If no candidate matches, the block was edited after the merge.
        let fallback = matching_candidates.first().copied().or(candidates.first());
        // A part of a side also occurs in its version. Only the whole side has the block's neighboring lines there.
        for line_count in [1, 2, 3] {
            if matching_candidates.len() > 1 {
                matching_candidates.retain(|sides| self.has_same_context(start, sides, end, line_count));
            }
        }
        match matching_candidates[..] {
            [sides] => Some(sides.clone()),
            _ if separators.len() == 1 && bases.len() == 1 => fallback.cloned(),
            _ => None,
        }
    }

    /// Returns whether each version has its side between the `line_count` lines before `start` and those after `end`.
    fn has_same_context(&self, start: &Marker, sides: &ConflictSides, end: &Marker, line_count: usize) -> bool {
        let before = &self.text[..start.byte_range.start];
        let after = &self.text[end.byte_range.end..];
        occurs_between(self.versions[0], before, &self.text[sides.ours.clone()], after, line_count)
            && occurs_between(self.versions[1], before, &self.text[sides.theirs.clone()], after, line_count)
    }
}

/// Returns how many of the ordered `markers` precede `marker`.
fn count_markers_before(markers: &[&Marker], marker: &Marker) -> usize {
    markers.partition_point(|other| other.line_number < marker.line_number)
}

/// Returns whether `version` has `side` between the last `line_count` lines of `before` and the first of `after`. If
/// either has fewer lines, the match must be at that end of `version`.
fn occurs_between(version: &[u8], before: &[u8], side: &[u8], after: &[u8], line_count: usize) -> bool {
    const BOM: &[u8] = "\u{feff}".as_bytes();
    let prefix: Vec<&[u8]> = before.lines().rev().take(line_count).collect();
    let suffix: Vec<&[u8]> = after.lines().take(line_count).collect();
    let side = side.strip_prefix(BOM).unwrap_or(side);
    // A NUL, which no text file has, stands for each end of the file.
    let start: &[&[u8]] = if prefix.len() < line_count { &[b"\0"] } else { &[] };
    let end: &[&[u8]] = if suffix.len() < line_count { &[b"\0"] } else { &[] };
    let lines =
        start.iter().chain(prefix.iter().rev()).copied().chain(side.lines()).chain(suffix).chain(end.iter().copied());
    let needle = [b"\n", &*bstr::join("\n", lines), b"\n"].concat();
    let terminator: &[u8] = if version.is_empty() || version.ends_with(b"\n") { b"" } else { b"\n" };
    [b"\n\0\n", version, terminator, b"\0\n"].concat().contains_str(needle)
}

/// Returns the marker character and the label, if `line` is a conflict marker of `size` characters.
fn parse_marker(line: &[u8], size: usize) -> Option<(u8, String)> {
    let sign = *line.first().filter(|sign| b"<|=>".contains(sign))?;
    let (run, rest) = line.split_at_checked(size)?;
    let is_marker = run.iter().all(|&byte| byte == sign) && rest.first().is_none_or(|next| b" \n".contains(next));
    is_marker.then(|| (sign, rest.trim().to_str_lossy().chars().take(80).collect()))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Asserts that a block of `ours` and `theirs` between `before` and a last line is found with exactly those sides.
    fn assert_sides_are_found(before: &str, ours: &str, theirs: &str) {
        let text = format!("{before}<<<<<<< HEAD\n{ours}=======\n{theirs}>>>>>>> topic\nlast\n");
        let versions = [ours, theirs].map(|side| format!("{before}{side}last\n"));
        let blocks = find_conflict_blocks(text.as_bytes(), 7, versions.each_ref().map(String::as_bytes));
        let [ConflictBlock { byte_range, sides: Some(sides), .. }] = &blocks[..] else { panic!("{text}{blocks:?}") };
        assert_eq!(*byte_range, before.len()..text.len() - "last\n".len(), "{text}");
        assert_eq!([&text[sides.ours.clone()], &text[sides.theirs.clone()]], [ours, theirs], "{text}");
    }

    #[test]
    fn start_marker_in_content_does_not_start_block() {
        for line in ["<<<<<<< example\n", "<<<<<<< HEAD\n"] {
            assert_sides_are_found("first\n", &format!("a\n{line}b\n"), "c\n");
            assert_sides_are_found("first\n", "a\n", &format!("b\n{line}c\n"));
            assert_sides_are_found(&format!("first\n{line}"), "a\n", "b\n");
        }
    }

    #[test]
    fn end_marker_in_content_does_not_end_block() {
        assert_sides_are_found("first\n", "a\n", "b\n>>>>>>> example\nc\n");
        assert_sides_are_found("<<<<<<< HEAD\nx\n=======\ny\n", ">>>>>>> old\n", ">>>>>>> new\n");
    }

    #[test]
    fn unchanged_text_has_no_blocks() {
        let text = b"<<<<<<< a\n=======\n<<<<<<< b\n>>>>>>> c\n";
        assert_eq!(find_conflict_blocks(text, 7, [text, b""]), []);
    }

    #[test]
    fn base_marker_in_content_does_not_start_base() {
        assert_sides_are_found("first\n", "a\n||||||| example\nb\n", "c\n");
    }
}
