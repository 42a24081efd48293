//! Line-based heuristics that predict whether a line defines a name, so that most files need not be parsed.

use std::ops::Range;

use bstr::ByteSlice;

use crate::Language;

/// The keywords that directly precede the name in a definition.
const DEFINITION_KEYWORDS: &str =
    "class const def enum fn func function interface mod namespace record static struct trait type union using";

const MACRO_NAME_CHARACTERS: &str = "ABCDEFGHIJKLMNOPQRSTUVWXYZ_0123456789";

impl Language {
    /// Returns whether the identifier at `name_range` in `line` is written the way definitions usually are.
    ///
    /// In C there are almost no false negatives.
    pub fn is_likely_definition(&self, line: &[u8], name_range: Range<usize>) -> bool {
        let context = NameContext {
            before: line[..name_range.start].trim_ascii(),
            after: line[name_range.end..].trim_ascii(),
            is_indented: is_indented(line),
        };
        if self.is_c()
            && let Some(directive) = context.before.strip_prefix(b"#")
        {
            return directive.trim_ascii() == b"define";
        }
        if context.is_in_comment() {
            return false;
        }
        if !self.is_c() {
            return context.follows_definition_keyword() || context.is_function_definition();
        }
        context.is_function_definition()
            || context.is_unusual_c_function()
            || context.is_c_function_macro_argument()
            || context.is_c_type_definition()
            || context.is_c_typedef_name()
    }
}

/// The text around an identifier on its line, trimmed of whitespace.
struct NameContext<'a> {
    before: &'a [u8],
    after: &'a [u8],
    is_indented: bool,
}

impl NameContext<'_> {
    fn is_in_comment(&self) -> bool {
        let continues_block_comment = self.is_indented && self.before.starts_with(b"*");
        let follows_opener = self.before.contains_str("/*") || self.before.contains_str("//");
        continues_block_comment || follows_opener && !self.before.contains_str("*/")
    }

    /// Returns whether the name is part of an expression, such as an argument, an operand or a call statement.
    fn is_in_expression(&self) -> bool {
        let starts_call_statement = self.is_indented && self.before.is_empty() && !self.after.contains(&b'{');
        self.is_in_parentheses()
            || self.before.find_byteset(b"=.\"?").is_some()
            || self.before.ends_with(b"->")
            || self.before == b"return"
            || self.before.starts_with(b"return ")
            || starts_call_statement
    }

    /// Returns whether a parameter list follows the name and the line is neither a call nor a prototype.
    fn is_function_definition(&self) -> bool {
        let is_prototype = self.after.ends_with(b";") && !self.after.contains(&b'{');
        self.after.starts_with(b"(") && !is_prototype && !self.is_in_expression()
    }

    /// Returns whether the name is a function whose parameters are on the next line or that returns a function pointer.
    fn is_unusual_c_function(&self) -> bool {
        let has_parameters_on_next_line = self.after.is_empty() && !self.is_in_expression();
        let returns_function_pointer = self.before.ends_with(b"(*") && self.after.starts_with(b"(");
        !self.is_indented && (has_parameters_on_next_line || returns_function_pointer)
    }

    /// Returns whether the name is the first argument of a function-defining macro: `SYSCALL_DEFINE1(name, int, fd)`.
    fn is_c_function_macro_argument(&self) -> bool {
        let Some(macro_name) = self.before.strip_suffix(b"(") else { return false };
        !self.is_indented && !self.after.ends_with(b";") && macro_name.find_not_byteset(MACRO_NAME_CHARACTERS).is_none()
    }

    /// Returns true for `struct name {`, and false for `struct name *next(void)`, which only uses the type.
    fn is_c_type_definition(&self) -> bool {
        self.follows_definition_keyword()
            && (self.is_followed_by_any(b"{:/")
                || self.after.starts_with(b"final")
                || self.get_previous_word() == b"using")
    }

    fn is_c_typedef_name(&self) -> bool {
        let may_be_in_typedef = self.before.starts_with(b"typedef")
            || self.before.starts_with(b"}")
            || self.before.is_empty() && !self.is_indented;
        let ends_declarator = self.is_followed_by_any(b";,[") && !self.is_in_parentheses()
            || self.after.starts_with(b")(")
            || self.after.starts_with(b"__attribute");
        may_be_in_typedef && ends_declarator
    }

    fn follows_definition_keyword(&self) -> bool {
        let previous_word = self.get_previous_word();
        DEFINITION_KEYWORDS.split(' ').any(|keyword| keyword.as_bytes() == previous_word)
    }

    fn get_previous_word(&self) -> &[u8] {
        self.before.rsplit(u8::is_ascii_whitespace).next().unwrap_or_default()
    }

    /// Returns whether the name is followed by one of `bytes` or by the end of the line.
    fn is_followed_by_any(&self, bytes: &[u8]) -> bool {
        self.after.first().is_none_or(|byte| bytes.contains(byte))
    }

    fn is_in_parentheses(&self) -> bool {
        memchr::memchr_iter(b'(', self.before).count() != memchr::memchr_iter(b')', self.before).count()
    }
}

fn is_indented(line: &[u8]) -> bool {
    line.first().is_some_and(u8::is_ascii_whitespace)
}
