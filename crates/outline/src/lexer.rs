//! Finds the brackets and line ends outside comments and literals, far faster than a parser can.

use std::sync::LazyLock;

use memchr::memmem;

use crate::candidates::{find_line_end, is_identifier_byte};
use crate::language::Syntax;

/// A `/` starts a JavaScript regex only if the regex ends within this distance, which bounds the lookahead.
const MAX_REGEX_BYTES: usize = 1000;
/// The limit that C++ sets on the delimiter of a raw string.
const MAX_RAW_DELIMITER_BYTES: usize = 16;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum TokenKind {
    OpenBrace,
    CloseBrace,
    /// A parenthesis or a square bracket.
    OpenBracket,
    CloseBracket,
    Newline,
    /// A preprocessor directive with its continuation lines.
    Directive,
}

/// An iterator over the kind and the offset of each token.
pub(crate) struct Lexer<'a> {
    syntax: Syntax,
    text: &'a [u8],
    offset: usize,
    /// The offset after the last byte that is neither whitespace nor in a comment or a directive.
    code_end: usize,
    /// The number of open braces in each open `${` substitution of a JavaScript template, innermost last.
    substitution_depths: Vec<usize>,
}

impl Iterator for Lexer<'_> {
    type Item = (TokenKind, usize);

    fn next(&mut self) -> Option<(TokenKind, usize)> {
        loop {
            let start = self.offset + find_delimiter(self.text.get(self.offset..)?)?;
            let code_length = self.text[self.offset..start].trim_ascii_end().len();
            if code_length > 0 {
                self.code_end = self.offset + code_length;
            }
            self.offset = start + 1;
            if let Some(kind) = self.scan_token(start)
                && self.substitution_depths.is_empty()
            {
                return Some((kind, start));
            }
        }
    }
}

impl<'a> Lexer<'a> {
    /// Creates a lexer that starts at `offset`, which must be outside any comment or literal.
    pub fn new(syntax: Syntax, text: &'a [u8], offset: usize) -> Self {
        Lexer { syntax, text, offset, code_end: 0, substitution_depths: Vec::new() }
    }

    /// Returns the last byte of code so far, or a newline if there is none.
    pub fn get_previous_code_byte(&self) -> u8 {
        self.text[..self.code_end].last().copied().unwrap_or(b'\n')
    }

    /// Advances past the token, comment or literal at `start`, and returns its kind if it is a token.
    fn scan_token(&mut self, start: usize) -> Option<TokenKind> {
        let mut kind = None;
        let is_python = self.syntax == Syntax::Python;
        match &self.text[start..] {
            [b'\n', ..] => return Some(TokenKind::Newline),
            [b'#', ..] if is_python => return self.skip_to(self.find_newline(start)),
            [b'/', b'/', ..] if !is_python => return self.skip_to(self.find_newline(start)),
            [b'/', b'*', ..] if !is_python => return self.skip_to(self.find_block_comment_end(start)),
            [b'#', ..] if self.syntax.has_directives() => {
                self.offset = self.find_directive_end(start);
                return Some(TokenKind::Directive);
            }
            [b'\\', b'\r', b'\n', ..] => self.offset += 2,
            [b'\\', ..] => self.offset += 1,
            [b'(' | b'[', ..] => kind = Some(TokenKind::OpenBracket),
            [b')' | b']', ..] => kind = Some(TokenKind::CloseBracket),
            [b'{', ..] => {
                if let Some(depth) = self.substitution_depths.last_mut() {
                    *depth += 1;
                }
                kind = Some(TokenKind::OpenBrace);
            }
            [b'}', ..] => match self.substitution_depths.pop() {
                None => kind = Some(TokenKind::CloseBrace),
                Some(0) => self.skip_template_text(),
                Some(depth) => self.substitution_depths.push(depth - 1),
            },
            [b'`', ..] if self.syntax == Syntax::JavaScript => self.skip_template_text(),
            _ => self.offset = self.find_literal_end(start).unwrap_or(self.offset),
        }
        self.code_end = self.offset.min(self.text.len());
        kind
    }

    fn skip_to(&mut self, offset: usize) -> Option<TokenKind> {
        self.offset = offset;
        None
    }

    fn find_newline(&self, start: usize) -> usize {
        memchr::memchr(b'\n', &self.text[start..]).map_or(self.text.len(), |distance| start + distance)
    }

    fn find_directive_end(&self, start: usize) -> usize {
        let mut end = self.find_newline(start);
        while end < self.text.len() && (self.text[..end].ends_with(b"\\") || self.text[..end].ends_with(b"\\\r")) {
            end = self.find_newline(find_line_end(self.text, end));
        }
        end
    }

    fn find_block_comment_end(&self, start: usize) -> usize {
        if self.syntax != Syntax::Rust {
            return start + measure_block_comment(&self.text[start..]);
        }
        let mut depth = 0;
        let mut offset = start;
        loop {
            match &self.text[offset..] {
                [] => return offset,
                [b'*', b'/', ..] if depth == 1 => return offset + 2,
                [b'*', b'/', ..] => depth -= 1,
                [b'/', b'*', ..] => depth += 1,
                _ => {
                    offset += 1;
                    continue;
                }
            }
            offset += 2;
        }
    }

    /// Advances to the end of a JavaScript template or into its next substitution.
    fn skip_template_text(&mut self) {
        while let Some(rest @ [byte, ..]) = self.text.get(self.offset..) {
            self.offset += if *byte == b'\\' { 2 } else { 1 };
            if rest.starts_with(b"${") {
                self.offset += 1;
                self.substitution_depths.push(0);
                return;
            }
            if *byte == b'`' {
                return;
            }
        }
    }

    /// Returns the end of the string, character or regex literal at `start`, or `None` if there is no such literal.
    fn find_literal_end(&self, start: usize) -> Option<usize> {
        let (before, rest) = self.text.split_at(start);
        let length = match (self.syntax, rest) {
            (Syntax::JavaScript, [b'/', ..]) if self.is_operand_expected() => measure_regex(rest)?,
            (Syntax::Go, [b'`', ..]) => measure_raw_string(rest, 1, b"`"),
            (Syntax::Rust, [b'"', ..]) => {
                let hash_count = before.iter().rev().take_while(|byte| **byte == b'#').count();
                if before[..start - hash_count].ends_with(b"r") {
                    measure_raw_string(rest, 1, &[b"\"", &before[start - hash_count..]].concat())
                } else {
                    measure_string(rest, 1, true)?
                }
            }
            // This is a lifetime or a label.
            (Syntax::Rust, [b'\'', first, second, ..]) if is_identifier_byte(*first) && first.is_ascii() => {
                if *second == b'\'' { 3 } else { 1 }
            }
            (Syntax::Cpp, [b'"', ..]) if before.ends_with(b"R") => {
                let open_index = rest.iter().take(MAX_RAW_DELIMITER_BYTES + 2).position(|byte| *byte == b'(')?;
                measure_raw_string(rest, open_index, &[b")", &rest[1..open_index], b"\""].concat())
            }
            (Syntax::CSharp, [b'"', ..]) if before.ends_with(b"@") || before.ends_with(b"@$") => {
                let mut length = 0;
                while rest.get(length) == Some(&b'"') {
                    length += measure_raw_string(&rest[length..], 1, b"\"");
                }
                length
            }
            (Syntax::CSharp, [b'"', b'"', b'"', ..]) => {
                let quote_count = rest.iter().take_while(|byte| **byte == b'"').count();
                measure_raw_string(rest, quote_count, &rest[..quote_count])
            }
            (Syntax::Java | Syntax::Python, [b'"', b'"', b'"', ..] | [b'\'', b'\'', b'\'', ..]) => {
                measure_string(rest, 3, true)?
            }
            (_, [b'"' | b'\'', ..]) => measure_string(rest, 1, false)?,
            _ => return None,
        };
        Some(start + length)
    }

    fn is_operand_expected(&self) -> bool {
        b"\n(,=:[!&|?{;+>".contains(&self.get_previous_code_byte()) || self.text[..self.code_end].ends_with(b"return")
    }
}

/// Returns the offset of the first byte in `text` that can start a token, a comment or a literal.
fn find_delimiter(text: &[u8]) -> Option<usize> {
    static IS_DELIMITER: [bool; 256] = build_byte_set(b"\n\"#'()/[\\]`{}");
    text.iter().position(|byte| IS_DELIMITER[usize::from(*byte)])
}

/// Returns a table that says for each byte value whether `bytes` contains it.
pub(crate) const fn build_byte_set(mut bytes: &[u8]) -> [bool; 256] {
    let mut set = [false; 256];
    while let [byte, rest @ ..] = bytes {
        set[*byte as usize] = true;
        bytes = rest;
    }
    set
}

/// Returns the length of the `/*` comment that starts `text`.
pub(crate) fn measure_block_comment(text: &[u8]) -> usize {
    static TERMINATOR: LazyLock<memmem::Finder<'_>> = LazyLock::new(|| memmem::Finder::new("*/"));
    TERMINATOR.find(&text[2..]).map_or(text.len(), |distance| distance + 4)
}

/// Returns the length of the string that starts `text` with `quote_count` quotes, or `None` if it is unterminated.
fn measure_string(text: &[u8], quote_count: usize, is_multiline: bool) -> Option<usize> {
    let mut length = quote_count;
    loop {
        length += memchr::memchr3(text[0], b'\\', b'\n', text.get(length..)?)?;
        match &text[length..] {
            [b'\\', b'\r', b'\n', ..] => length += 3,
            [b'\\', ..] => length += 2,
            [b'\n', ..] if !is_multiline => return None,
            rest if rest.starts_with(&text[..quote_count]) => return Some(length + quote_count),
            _ => length += 1,
        }
    }
}

/// Returns the length of the string that starts `text`, has no escapes after `opener_length`, and ends in `terminator`.
fn measure_raw_string(text: &[u8], opener_length: usize, terminator: &[u8]) -> usize {
    memmem::find(&text[opener_length..], terminator)
        .map_or(text.len(), |distance| opener_length + distance + terminator.len())
}

/// Returns the length of the JavaScript regex that starts `text`, or `None` if it does not end on its line.
fn measure_regex(text: &[u8]) -> Option<usize> {
    let mut is_in_class = false;
    let mut length = 1;
    while length < MAX_REGEX_BYTES {
        match text.get(length)? {
            b'\n' => break,
            b'/' if !is_in_class => return Some(length + 1),
            b'\\' => length += 1,
            b'[' => is_in_class = true,
            b']' => is_in_class = false,
            _ => {}
        }
        length += 1;
    }
    None
}
