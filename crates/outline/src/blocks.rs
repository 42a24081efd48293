//! Finds the blocks and items that the parser can skip in a language with braces, using only a lexer.

use std::ops::Range;

use crate::candidates::{CandidateLines, find_line_end};
use crate::language::Syntax;
use crate::lexer::{Lexer, TokenKind};

/// The file, or a block whose closing brace has not been reached.
struct Scope {
    /// The start of the line after the opening brace, if that brace ends its line.
    interior_start: Option<usize>,
    /// The start of the current item, or `None` for the first item of a block. That item is kept because it can change
    /// how the next one parses, as the constants of a Java enum do.
    item_start: Option<usize>,
    /// The number of open parentheses and square brackets.
    bracket_depth: usize,
}

/// Returns the ranges of whole lines within `range` that contain no candidate and whose removal leaves valid syntax.
///
/// They are the interiors of blocks and, except in C, the items between blank lines. Directives are never removed.
pub(crate) fn find_skippable_ranges(
    syntax: Syntax,
    text: &[u8],
    range: Range<usize>,
    candidates: &CandidateLines,
) -> Vec<Range<usize>> {
    let text = &text[..range.end];
    let mut skipped = SkippedRanges { ranges: Vec::new(), candidates, directive_end: 0 };
    let mut scope = Scope { interior_start: None, item_start: Some(range.start), bracket_depth: 0 };
    let mut outer_scopes = Vec::new();
    let mut lexer = Lexer::new(syntax, text, range.start);
    while let Some((kind, offset)) = lexer.next() {
        match kind {
            TokenKind::OpenBracket => scope.bracket_depth += 1,
            TokenKind::CloseBracket => scope.bracket_depth = scope.bracket_depth.saturating_sub(1),
            TokenKind::Directive => skipped.directive_end = offset + 1,
            TokenKind::OpenBrace => {
                let interior_start = find_blank_line_end(text, offset + 1);
                let inner_scope = Scope { interior_start, item_start: None, bracket_depth: 0 };
                outer_scopes.push(std::mem::replace(&mut scope, inner_scope));
            }
            TokenKind::CloseBrace => {
                let Some(outer_scope) = outer_scopes.pop() else { return Vec::new() };
                let indentation = text[..offset].iter().rev().take_while(|byte| b" \t".contains(byte)).count();
                if let Some(start) = scope.interior_start
                    && text[..offset - indentation].ends_with(b"\n")
                {
                    skipped.try_add(start..offset - indentation);
                }
                scope = outer_scope;
            }
            // A file-scoped namespace contains all the items that follow it.
            TokenKind::Newline if syntax == Syntax::CSharp && outer_scopes.is_empty() => {}
            TokenKind::Newline if syntax != Syntax::C && scope.bracket_depth == 0 => {
                let Some(end) = find_item_end(text, offset, lexer.get_previous_code_byte()) else { continue };
                if let Some(start) = scope.item_start.replace(end) {
                    skipped.try_add(start..end);
                }
                let is_past_candidates = candidates.get_end_offset().is_none_or(|last_end| last_end <= end);
                if is_past_candidates && outer_scopes.is_empty() && !syntax.has_directives() {
                    skipped.try_add(end..text.len());
                    break;
                }
            }
            TokenKind::Newline => {}
        }
    }
    if outer_scopes.is_empty() { skipped.ranges } else { Vec::new() }
}

/// Returns the start of the line after the newline at `offset` if that line is blank and `last_byte` ends an item.
fn find_item_end(text: &[u8], offset: usize, last_byte: u8) -> Option<usize> {
    let ends_item = matches!(last_byte, b';' | b'}') && find_blank_line_end(text, offset + 1).is_some();
    ends_item.then_some(offset + 1)
}

/// Returns the end of the line that contains `offset`, if only whitespace precedes that end.
fn find_blank_line_end(text: &[u8], offset: usize) -> Option<usize> {
    let next_byte = text[offset..].iter().find(|byte| !b" \t\r".contains(byte))?;
    (*next_byte == b'\n').then(|| find_line_end(text, offset))
}

/// Disjoint ranges in ascending order.
struct SkippedRanges<'a> {
    ranges: Vec<Range<usize>>,
    candidates: &'a CandidateLines,
    /// The offset after the `#` of the latest preprocessor directive.
    directive_end: usize,
}

impl SkippedRanges<'_> {
    /// Adds `range` in place of the ranges that it contains, unless it contains a candidate or a directive.
    fn try_add(&mut self, range: Range<usize>) {
        if range.is_empty() || self.directive_end > range.start || self.candidates.overlaps(&range) {
            return;
        }
        self.ranges.truncate(self.ranges.partition_point(|earlier| earlier.start < range.start));
        self.ranges.push(range);
    }
}
