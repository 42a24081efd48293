//! Finds the functions and classes that the parser can skip in Python, using only a lexer.

use std::ops::Range;

use crate::candidates::CandidateLines;
use crate::language::Syntax;
use crate::lexer::{Lexer, TokenKind};

/// A logical line that is not blank.
struct Line<'a> {
    start: usize,
    indentation: usize,
    /// The text of the line without its indentation.
    content: &'a [u8],
}

impl Line<'_> {
    fn is_comment(&self) -> bool {
        self.content.starts_with(b"#")
    }

    fn is_definition(&self) -> bool {
        ["def ", "class ", "async def "].iter().any(|keyword| self.content.starts_with(keyword.as_bytes()))
    }
}

/// Returns the ranges of the functions and classes in `text` that contain no candidate, in ascending order.
///
/// The first and last statements of a block are kept, because they determine its extent and that of its comments.
pub(crate) fn find_skippable_definitions(text: &[u8], candidates: &CandidateLines) -> Vec<Range<usize>> {
    let lines = split_logical_lines(text);
    let mut ranges = Vec::new();
    let mut previous_indentation = 0;
    let mut index = 0;
    while let Some(line) = lines.get(index) {
        let is_first_decorator_or_header = line.is_definition() || line.content.starts_with(b"@");
        let mut next_index = index + 1;
        if is_first_decorator_or_header {
            let is_header = |line: &Line<'_>| !line.is_comment() && !line.content.starts_with(b"@");
            next_index += lines[index..].iter().take_while(|line| !is_header(line)).count();
            if previous_indentation >= line.indentation
                && let Some(end_index) = find_next_sibling(&lines, next_index, line.indentation)
            {
                let range = line.start..lines.get(end_index).map_or(text.len(), |next| next.start);
                if !candidates.overlaps(&range) {
                    ranges.push(range);
                    next_index = end_index;
                }
            }
        }
        if !line.is_comment() {
            previous_indentation = line.indentation;
        }
        index = next_index;
    }
    ranges
}

/// Returns the index after the body that starts at `body_index`, unless that body ends a block within the module.
///
/// `indentation` is that of the body's header.
fn find_next_sibling(lines: &[Line<'_>], body_index: usize, indentation: usize) -> Option<usize> {
    let mut end_index = body_index;
    for (index, line) in lines.iter().enumerate().skip(body_index) {
        if line.indentation > indentation {
            end_index = index + 1;
        } else if !line.is_comment() {
            return (line.indentation == indentation).then_some(end_index);
        }
    }
    (indentation == 0).then_some(end_index)
}

fn split_logical_lines(text: &[u8]) -> Vec<Line<'_>> {
    let mut lines = Vec::new();
    let mut start = 0;
    let mut bracket_depth = 0usize;
    for (kind, offset) in Lexer::new(Syntax::Python, text, 0).chain([(TokenKind::Newline, text.len())]) {
        match kind {
            TokenKind::OpenBrace | TokenKind::OpenBracket => bracket_depth += 1,
            TokenKind::CloseBrace | TokenKind::CloseBracket => bracket_depth = bracket_depth.saturating_sub(1),
            TokenKind::Newline if bracket_depth == 0 => {
                let content = text[start..offset].trim_ascii_start();
                if !content.is_empty() {
                    lines.push(Line { start, indentation: offset - start - content.len(), content });
                }
                start = offset + 1;
            }
            TokenKind::Newline | TokenKind::Directive => {}
        }
    }
    if bracket_depth == 0 { lines } else { Vec::new() }
}
