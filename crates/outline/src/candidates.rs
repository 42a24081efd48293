//! Finds the lines that may define a name, from the tokens around each occurrence.
//!
//! Each rule accepts at least what the language's tag queries match, so a new query pattern may need a wider rule.

use std::ops::Range;

use bstr::ByteSlice;

use crate::Language;
use crate::language::Syntax;

/// A longer line is accepted unexamined, because each name on a line costs time proportional to the line's length.
const MAX_EXAMINED_LINE_BYTES: usize = 1000;
/// The maximum distance from Rust's `impl` keyword to the line of the implementing type.
const MAX_IMPL_HEADER_BYTES: usize = 1000;

/// Selects the definitions that an outline must contain.
#[derive(Clone, Copy)]
pub struct NameFilter<'a> {
    /// Receives whole lines, and returns an offset in the first line that may contain a selected name.
    pub find_occurrence: &'a dyn Fn(&[u8]) -> Option<usize>,
    /// Returns whether a name is selected.
    pub is_match: &'a dyn Fn(&[u8]) -> bool,
}

/// The byte ranges of the lines that may define a selected name, in ascending order.
pub(crate) struct CandidateLines(Vec<Range<usize>>);

impl CandidateLines {
    pub fn find(syntax: Syntax, text: &[u8], filter: NameFilter<'_>) -> CandidateLines {
        let mut lines = Vec::new();
        let mut offset = 0;
        while offset < text.len()
            && let Some(distance) = (filter.find_occurrence)(&text[offset..])
        {
            let line_start = memchr::memrchr(b'\n', &text[..offset + distance]).map_or(0, |newline| newline + 1);
            offset = find_line_end(text, offset + distance);
            if may_define_name(syntax, text, line_start..offset, filter.is_match) {
                lines.push(line_start..offset);
            }
        }
        CandidateLines(lines)
    }

    /// Returns the end offset of the last line, or `None` if there are no lines.
    pub fn get_end_offset(&self) -> Option<usize> {
        self.0.last().map(|line| line.end)
    }

    pub fn overlaps(&self, range: &Range<usize>) -> bool {
        let index = self.0.partition_point(|line| line.end <= range.start);
        self.0.get(index).is_some_and(|line| line.start < range.end)
    }
}

/// Returns the offset after the line terminator that follows `offset`, or the length of `text`.
pub(crate) fn find_line_end(text: &[u8], offset: usize) -> usize {
    memchr::memchr(b'\n', &text[offset..]).map_or(text.len(), |distance| offset + distance + 1)
}

impl Language {
    /// Returns false if `line` does not define a name that `is_match` accepts, so that its file need not be read.
    ///
    /// Only C is judged by a single line. `may_be_cpp` is for a `.h` file, whose language only its whole text shows.
    pub fn may_define_name(&self, line: &[u8], may_be_cpp: bool, is_match: &dyn Fn(&[u8]) -> bool) -> bool {
        let syntax = if may_be_cpp { Syntax::Cpp } else { Syntax::C };
        !self.is_c() || line.contains(&b'\r') || may_define_name(syntax, line, 0..line.len(), is_match)
    }
}

fn may_define_name(syntax: Syntax, text: &[u8], line_range: Range<usize>, is_match: &dyn Fn(&[u8]) -> bool) -> bool {
    let line = &text[line_range.clone()];
    if line.len() > MAX_EXAMINED_LINE_BYTES || may_contain_compound_name(syntax, &text[..line_range.start], line) {
        return true;
    }
    let mut end = 0;
    for token in line.chunk_by(|left, right| is_identifier_byte(*left) == is_identifier_byte(*right)) {
        let start = end;
        end += token.len();
        if !is_identifier_byte(token[0]) {
            continue;
        }
        // The token may include a byte order mark or non-ASCII whitespace, and so be longer than the name.
        if !token.is_ascii() {
            return true;
        }
        if !is_match(token) {
            continue;
        }
        let occurrence = Occurrence {
            before: text[..line_range.start + start].trim_ascii_end(),
            after: text[line_range.start + end..].trim_ascii_start(),
            line_before: &line[..start],
            line,
        };
        if occurrence.may_be_definition(syntax) {
            return true;
        }
    }
    false
}

/// Returns whether `line`, which follows `preceding_text`, may contain a name that is not a single identifier.
fn may_contain_compound_name(syntax: Syntax, preceding_text: &[u8], line: &[u8]) -> bool {
    let contains_any = |tokens: &[&str]| tokens.iter().any(|token| line.contains_str(token));
    match syntax {
        Syntax::Markdown => true,
        Syntax::C | Syntax::Go | Syntax::Java | Syntax::Python => false,
        Syntax::Cpp => {
            let has_qualified_type = contains_any(&["class", "struct", "union", "enum"]) && contains_any(&["<", "::"]);
            has_qualified_type || contains_any(&["operator", "~", "namespace"])
        }
        Syntax::CSharp => contains_any(&["operator", "namespace", "@"]),
        Syntax::JavaScript => {
            let has_quoted_or_computed_key = line.iter().enumerate().any(|(index, byte)| {
                b"\"']".contains(byte) && starts_with_any(line[index + 1..].trim_ascii_start(), b"(:<")
            });
            has_quoted_or_computed_key || contains_any(&["#", "namespace"])
        }
        Syntax::Rust => {
            let recent_text = &preceding_text[preceding_text.len().saturating_sub(MAX_IMPL_HEADER_BYTES)..];
            let header_start = memchr::memrchr2(b'{', b'}', recent_text).unwrap_or(0);
            contains_any(&["impl", "r#"]) || recent_text[header_start..].contains_str("impl")
        }
    }
}

/// Returns whether `line` is an indented statement or declaration without braces, or a part of one.
fn is_c_statement(line: &[u8]) -> bool {
    let is_statement = match line.trim_ascii_end().last() {
        Some(b';') => true,
        // A function's header may be indented too, and its parameters may continue: `  int size(int a,`.
        Some(b',') => !is_function_header(line),
        _ => false,
    };
    is_statement
        && line[0].is_ascii_whitespace()
        && !["typedef", "define", "{", "}"].iter().any(|token| line.contains_str(token))
}

/// Returns whether `line` starts with a return type, a name and an opening parenthesis.
fn is_function_header(line: &[u8]) -> bool {
    let Some((prefix, _)) = line.trim_ascii_start().split_once_str("(") else { return false };
    prefix.contains(&b' ') && !prefix.contains(&b'=') && !prefix.starts_with(b"return ")
}

/// The text around an identifier.
struct Occurrence<'a> {
    /// All text up to the end of the previous token, which may be on an earlier line.
    before: &'a [u8],
    /// All text from the start of the next token.
    after: &'a [u8],
    /// The part of `line` before the identifier.
    line_before: &'a [u8],
    line: &'a [u8],
}

impl Occurrence<'_> {
    fn may_be_definition(&self, syntax: Syntax) -> bool {
        if syntax != Syntax::Python && self.is_in_comment() {
            return false;
        }
        let is_next_to_comment = self.before.ends_with(b"*/") || starts_with_any(self.after, b"/\\");
        match syntax {
            Syntax::Markdown | Syntax::CSharp => true,
            Syntax::C if is_c_statement(self.line) => self.may_be_indented_c_declaration(),
            Syntax::C => !self.is_operand() && (is_next_to_comment || self.may_be_c_definition()),
            Syntax::Cpp => !self.is_operand(),
            _ if is_next_to_comment => true,
            Syntax::Rust => {
                self.follows_any_word("const enum fn mod mut ref static struct trait type union")
                    || self.before.ends_with(b"macro_rules!")
            }
            Syntax::Python => {
                let is_top_level = self.line_before.is_empty() || self.line_before.contains(&b';');
                self.follows_any_word("class def") || self.before.ends_with(b"\\") || is_top_level
            }
            Syntax::Go => {
                // A member of a group or an interface starts its line, and a method's name follows its receiver.
                let starts_member = self.starts_line() || ends_with_any(self.before, b"){;");
                let is_listed = ends_with_any(self.before, b"(,") && !self.is_in_parentheses();
                self.follows_any_word("func type")
                    || starts_member
                    || is_listed
                    || self.line.contains_str("const")
                    || self.line.contains_str("type")
            }
            Syntax::Java => {
                self.follows_any_word("class enum interface record")
                    || self.after.starts_with(b"(") && !self.is_operand()
            }
            Syntax::JavaScript => self.may_be_javascript_definition(),
        }
    }

    /// Returns whether the identifier may be a prototype's name, or a typedef's name on a continuation line.
    fn may_be_indented_c_declaration(&self) -> bool {
        let is_type_byte = |byte: &u8| is_identifier_byte(*byte) || *byte == b'*';
        let follows_type = self.before.last().is_some_and(is_type_byte)
            && self.line_before.iter().all(|byte| is_type_byte(byte) || byte.is_ascii_whitespace())
            && !self.follows_any_word("do else return");
        let is_typedef_name = self.starts_line() && (self.after.starts_with(b";") || self.before.ends_with(b"}"));
        follows_type && self.after.starts_with(b"(")
            || is_typedef_name && !self.after.starts_with(b"(")
            || self.line_before.trim_ascii() == b"(*"
    }

    fn may_be_c_definition(&self) -> bool {
        if self.follows_any_word("define") || self.after.starts_with(b"(") {
            return true;
        }
        if self.follows_any_word("enum struct union") {
            return starts_with_any(self.after, b"{:_") || self.after.is_empty();
        }
        // A macro that heads a function is named by its first argument: `SYSCALL_DEFINE1(name, int, fd)`.
        if let Some(prefix) = self.before.strip_suffix(b"(") {
            let is_macro = prefix
                .trim_ascii_end()
                .last()
                .is_none_or(|byte| byte.is_ascii_uppercase() || byte.is_ascii_digit() || *byte == b'_');
            if is_macro && (!self.line.trim_ascii_end().ends_with(b";") || self.line.contains(&b'{')) {
                return true;
            }
        }
        let is_function_pointer = self.after.strip_prefix(b")").is_some_and(|rest| {
            ends_with_any(self.before, b"*") && rest.trim_ascii_start().first().is_none_or(|byte| *byte == b'(')
        });
        let is_unindented = !self.line[0].is_ascii_whitespace();
        let may_be_in_typedef = is_unindented || self.starts_line() || self.line_before.contains(&b'}');
        is_function_pointer
            || self.after.is_empty()
            || self.line.contains_str("typedef")
            || may_be_in_typedef && !self.is_in_parentheses()
    }

    fn may_be_javascript_definition(&self) -> bool {
        let is_assigned = self.after.starts_with(b"=") && !self.after.starts_with(b"==");
        if is_assigned || self.follows_any_word("class const enum function interface let module type") {
            return true;
        }
        let is_declarator = self.before.ends_with(b",") && self.line.contains_str("export");
        is_declarator || starts_with_any(self.after, b"(<?:!") && !self.is_operand()
    }

    /// Returns whether the previous token on the line shows that the identifier is part of an expression.
    fn is_operand(&self) -> bool {
        let prefix = self.line_before.trim_ascii_end();
        let is_argument = prefix.ends_with(b"(") && self.after.starts_with(b"(") && !self.line.contains_str("typedef");
        ends_with_any(prefix, b"=.!?|+-")
            || prefix.ends_with(b"->")
            || is_argument
            || !prefix.is_empty() && self.follows_any_word("return")
    }

    fn is_in_comment(&self) -> bool {
        let prefix = self.line_before.trim_ascii_start();
        // With one space of indentation, `* name(` is not a JavaScript generator or a pointer declarator.
        let continues_block_comment = self.line_before.starts_with(b" * ") || self.line_before.starts_with(b" *\t");
        let is_in_block_comment = continues_block_comment || prefix.starts_with(b"/*");
        prefix.starts_with(b"//") || is_in_block_comment && !prefix.contains_str("*/")
    }

    fn is_in_parentheses(&self) -> bool {
        let count = |byte| memchr::memchr_iter(byte, self.line_before).count();
        count(b'(') > count(b')')
    }

    fn starts_line(&self) -> bool {
        self.line_before.trim_ascii().is_empty()
    }

    /// Returns whether the previous token is one of the space-separated `words`.
    fn follows_any_word(&self, words: &str) -> bool {
        let previous_word = self.before.rsplit(|byte| !is_identifier_byte(*byte)).next().unwrap_or_default();
        words.split(' ').any(|word| word.as_bytes() == previous_word)
    }
}

pub(crate) fn is_identifier_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'$' | 0x80..)
}

fn starts_with_any(text: &[u8], bytes: &[u8]) -> bool {
    text.first().is_some_and(|byte| bytes.contains(byte))
}

fn ends_with_any(text: &[u8], bytes: &[u8]) -> bool {
    text.last().is_some_and(|byte| bytes.contains(byte))
}
