//! Truncates a long line to the part around a match.

use std::ops::Range;

use bstr::ByteSlice;

/// The maximum length of a UTF-8 sequence.
const MAX_CHARACTER_BYTES: usize = 4;

/// Returns at most `max_bytes` of `line`, centered on `match_range`, with `…` at each truncated end.
///
/// The window starts at the match if the match is longer than `max_bytes`. No UTF-8 sequence is split, and invalid
/// bytes become U+FFFD.
pub fn format_match_window(line: &[u8], match_range: Range<usize>, max_bytes: usize) -> String {
    if line.len() <= max_bytes {
        return line.to_str_lossy().into_owned();
    }
    let margin = max_bytes.saturating_sub(match_range.len()) / 2;
    let start = match_range.start.saturating_sub(margin).min(line.len() - max_bytes);
    let end = start + max_bytes;

    let is_boundary = |&offset: &usize| line.get(offset).is_none_or(|byte| byte & 0xC0 != 0x80);
    let end = (0..=end).rev().take(MAX_CHARACTER_BYTES).find(is_boundary).unwrap_or(end);
    let start = (start..=end).take(MAX_CHARACTER_BYTES).find(is_boundary).unwrap_or(start.min(end));
    let prefix = if start > 0 { "…" } else { "" };
    let suffix = if end < line.len() { "…" } else { "" };
    format!("{prefix}{}{suffix}", line[start..end].to_str_lossy())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn window_is_centered_clamped_and_aligned_to_characters() {
        for (line, match_range, max_bytes, expected) in [
            ("abcde", 2..3, 5, "abcde"),
            ("abcde", 2..3, 3, "…bcd…"),
            ("abcde", 0..1, 3, "abc…"),
            ("abcde", 4..5, 3, "…cde"),
            ("abcdef", 1..5, 2, "…bc…"),
            ("一二x三四", 6..7, 9, "…二x三…"),
        ] {
            assert_eq!(format_match_window(line.as_bytes(), match_range, max_bytes), expected);
        }
    }
}
