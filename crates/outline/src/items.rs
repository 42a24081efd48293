//! Splits a C file into top-level items without parsing it, so that the parser can skip irrelevant items.

use std::ops::Range;

use crate::lexer::{build_byte_set, measure_block_comment};

/// The bytes that can end a line, change the brace depth, or start or end a comment or a literal.
static IS_DELIMITER: [bool; 256] = build_byte_set(b"\n\"'/\\{}");

/// Returns ranges of whole lines that cover `text` at least up to `end_offset`. Each can be parsed alone and includes
/// the comment above its code.
///
/// If braces do not balance, as between the branches of some `#if`s, the rest of `text` is one item.
pub(crate) fn split_top_level_items(text: &[u8], end_offset: usize) -> Vec<Range<usize>> {
    let mut items: Vec<Range<usize>> = Vec::new();
    // The closure returns whether the items reach `end_offset`.
    let mut split_at = |end: usize| {
        let item_start = items.last().map_or(0, |item| item.end);
        if end > item_start {
            items.push(item_start..end);
        }
        end >= end_offset
    };
    let mut brace_depth = 0usize;
    // The end of the last line of code, if that line could end an item.
    let mut candidate_end = Some(0);
    let mut offset = 0;
    while offset < text.len() {
        let line = LogicalLine::scan_at(text, offset);
        match (line.first_byte, candidate_end) {
            (Some(b'#'), Some(end)) => {
                split_at(end);
                if split_at(line.end_offset) {
                    return items;
                }
                candidate_end = Some(line.end_offset);
            }
            // A typedef's name may follow its `}`, and a body may follow K&R parameter declarations, so only a blank
            // line ends an item with certainty.
            (None, Some(end)) if is_item_separator(&text[offset..], line.end_offset - offset) => {
                if split_at(end) {
                    return items;
                }
            }
            (Some(b'#') | None, _) => {}
            (Some(_), _) => {
                brace_depth = brace_depth.saturating_add_signed(line.brace_delta);
                let can_end_item = brace_depth == 0 && matches!(line.last_byte, b';' | b'}');
                candidate_end = can_end_item.then_some(line.end_offset);
            }
        }
        offset = line.end_offset;
    }
    split_at(text.len());
    items
}

/// Returns whether the first `line_length` bytes of `text` are the last blank line before something other than a body.
fn is_item_separator(text: &[u8], line_length: usize) -> bool {
    let (line, rest) = text.split_at(line_length);
    let next_byte = rest.iter().find(|byte| !b" \t\r".contains(byte));
    line.trim_ascii().is_empty() && !matches!(next_byte, Some(b'{' | b'\n'))
}

/// A summary of the code on one line and on the lines that a backslash or a block comment joins to it.
#[derive(Default)]
struct LogicalLine {
    first_byte: Option<u8>,
    last_byte: u8,
    /// The number of opening braces minus the number of closing braces.
    brace_delta: isize,
    end_offset: usize,
}

impl LogicalLine {
    fn scan_at(text: &[u8], mut offset: usize) -> LogicalLine {
        let mut line = LogicalLine::default();
        let mut open_quote = None;
        while let Some(rest @ [_, ..]) = text.get(offset..) {
            offset += match (rest, open_quote) {
                ([b'\n', ..], _) => break,
                ([b'\\', b'\r', b'\n', ..], _) => 3,
                ([b'\\', ..], _) => 2,
                ([byte, ..], Some(quote)) if *byte == quote => {
                    open_quote = None;
                    1
                }
                ([b'/', b'*', ..], None) => measure_block_comment(rest),
                ([b'/', b'/', ..], None) => memchr::memchr(b'\n', rest).unwrap_or(rest.len()),
                ([byte, ..], None) if !IS_DELIMITER[usize::from(*byte)] => {
                    let length = rest.iter().position(|byte| IS_DELIMITER[usize::from(*byte)]).unwrap_or(rest.len());
                    if let code @ [first_byte, ..] = rest[..length].trim_ascii() {
                        line.first_byte.get_or_insert(*first_byte);
                        line.last_byte = code[code.len() - 1];
                    }
                    length
                }
                ([byte, ..], None) => {
                    line.first_byte.get_or_insert(*byte);
                    line.last_byte = *byte;
                    line.brace_delta += isize::from(*byte == b'{') - isize::from(*byte == b'}');
                    open_quote = matches!(byte, b'"' | b'\'').then_some(*byte);
                    1
                }
                _ => 1,
            };
        }
        LogicalLine { end_offset: text.len().min(offset + 1), ..line }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn items_split_only_at_unambiguous_boundaries() {
        let items = [
            "#if A\n",
            "/* One. */\n#define ONE { \\\n 1\n",
            "\n/*\nint old() {\n}\n\n*/\nint f() {\n#if B\n\tg('{', \"\\\"{\");\n\n#endif\n}\n",
            "\ntypedef struct {\n\tint a; // }\n\n}\nnode;\n",
            "\nint old(a)\nint a;\n\n\n{\n}\n",
            "#endif\n",
            "\nint g() {{\n}\n\nint h() {}",
        ];
        for line_terminator in ["\n", "\r\n"] {
            let items = items.map(|item| item.replace('\n', line_terminator));
            let text = items.concat();
            let actual: Vec<&str> =
                super::split_top_level_items(text.as_bytes(), text.len()).into_iter().map(|item| &text[item]).collect();
            assert_eq!(actual, items);
        }
    }
}
