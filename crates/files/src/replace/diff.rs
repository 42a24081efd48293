//! Formats edits as a diff. Their ranges are known, so no diff algorithm is needed.

use std::fmt::Write;

use bstr::ByteSlice;

use super::{Edit, EditPiece};

/// A longer line is shown from a little before its first difference.
const MAX_LINE_BYTES: usize = 240;

/// Returns the hunks of a unified diff without context for the ascending `edits` of `text`.
pub(super) fn format_hunks(text: &[u8], edits: &[Edit<'_>]) -> String {
    let find_line_end = |from: usize| text[from..].find_byte(b'\n').map_or(text.len(), |index| from + index + 1);
    let mut diff = String::new();
    let mut edits = edits.iter().peekable();
    let mut counted_end = 0;
    let mut line_number = 1;
    let mut line_shift = 0;
    while let Some(first) = edits.peek() {
        let start = text[..first.range.start].rfind_byte(b'\n').map_or(0, |index| index + 1);
        let mut new = Vec::new();
        let mut copied_end = start;
        let mut end = find_line_end(first.range.start);
        while let Some(edit) = edits.next_if(|edit| edit.range.start < end || end == text.len()) {
            new.extend_from_slice(&text[copied_end..edit.range.start]);
            for piece in &edit.pieces {
                new.extend_from_slice(match piece {
                    EditPiece::Inserted(new) => new.as_bytes(),
                    EditPiece::Copied(range) => &text[range.clone()],
                });
            }
            copied_end = edit.range.end;
            if copied_end >= end {
                // An edit that replaces whole lines with whole lines does not affect the next line.
                let ends_at_line_boundary =
                    text[..copied_end].ends_with(b"\n") && (new.is_empty() || new.ends_with(b"\n"));
                end = if ends_at_line_boundary { copied_end } else { find_line_end(copied_end) };
            }
        }
        new.extend_from_slice(&text[copied_end..end]);
        line_number += memchr::memchr_iter(b'\n', &text[counted_end..start]).count() as i64;
        counted_end = start;
        let old = &text[start..end];
        if old == new {
            continue;
        }
        let [old_line_count, new_line_count] = [old, &new].map(|side| side.lines().count() as i64);
        let format_span = |first: i64, count: i64| {
            if count == 1 { first.to_string() } else { format!("{},{count}", first - i64::from(count == 0)) }
        };
        _ = writeln!(
            diff,
            "@@ -{} +{} @@",
            format_span(line_number, old_line_count),
            format_span(line_number + line_shift, new_line_count)
        );
        line_shift += new_line_count - old_line_count;
        let common_prefix_len = old.iter().zip(&new).take_while(|(a, b)| a == b).count();
        for (sign, side) in [('-', old), ('+', &new[..])] {
            for (line, index) in side.lines().zip(0..) {
                _ = writeln!(diff, "{sign}{}", truncate_line(line, if index == 0 { common_prefix_len } else { 0 }));
            }
        }
    }
    diff
}

/// Returns at most `MAX_LINE_BYTES` of `line`, of which a quarter precedes the offset `focus`.
fn truncate_line(line: &[u8], focus: usize) -> String {
    quiver_search::format_match_window(line, focus..focus + MAX_LINE_BYTES / 2, MAX_LINE_BYTES)
}
