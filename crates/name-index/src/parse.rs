//! A recursive-descent parser for the operators of a query: `!`, `|`, spaces and `< >`.

mod dates;
mod functions;
mod macros;
mod numbers;
mod term;

use std::cell::OnceCell;
use std::path::PathBuf;

use jiff::ZonedDateTime;

use self::term::Modifiers;
use crate::{Query, QueryNode};

const MAX_CHARACTERS: usize = 4096;
const MAX_NESTING: usize = 32;
/// The term limit applies after macro expansion; `video:` expands to about 60 terms.
const MAX_TERMS: usize = 1000;
/// Regexes are limited because a few characters can compile to megabytes.
const MAX_REGEXES: usize = 32;

/// Options that apply to the whole query.
#[derive(Clone, Debug, Default)]
pub struct ParseOptions {
    /// Whether the query is a single regex for the absolute path.
    pub regex: bool,
    pub match_case: bool,
    pub whole_word: bool,
    /// `true` for directories only, `false` for files only.
    pub directory_filter: Option<bool>,
    /// The expansion of `~/`.
    pub home_directory: Option<PathBuf>,
    /// The current time and time zone. If empty, the system's is read when a date needs it.
    pub now: OnceCell<ZonedDateTime>,
}

/// An error in the text of a query.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("at column {column}: {message}")]
pub struct SyntaxError {
    /// The position in characters, starting at 1.
    pub column: usize,
    pub message: String,
}

/// Parses `text` as an Everything query.
pub fn parse_query(text: &str, options: &ParseOptions) -> Result<Query, SyntaxError> {
    let chars: Vec<char> = text.chars().take(MAX_CHARACTERS + 1).collect();
    let mut parser = Parser {
        chars,
        position: 0,
        depth: 0,
        term_count: 0,
        regex_count: 0,
        options,
        max_results: None,
        hints: Vec::new(),
    };
    if parser.chars.len() > MAX_CHARACTERS {
        return Err(create_syntax_error(MAX_CHARACTERS, format!("a query can be {MAX_CHARACTERS} characters at most")));
    }
    // Matching uses NUL as the delimiter of names.
    if let Some(position) = parser.chars.iter().position(|&c| c == '\0') {
        return Err(create_syntax_error(position, "no name can hold a NUL character. Remove it"));
    }
    let modifiers = Modifiers::from_options(options);
    let node =
        if options.regex { parser.parse_regex_query(text, modifiers) } else { parser.parse_conjunction(modifiers) };
    // An error at the end of the text is reported at the last character.
    let node = node.map_err(|error| SyntaxError { column: error.column.min(parser.chars.len()), ..error })?;
    if !options.regex && parser.peek().is_some() {
        return Err(create_syntax_error(parser.position, "this `>` closes no group. Put it in quotes to match it"));
    }
    Ok(Query {
        root_node: term::apply_kind_filter(node, options.directory_filter),
        max_results: parser.max_results,
        hints: parser.hints,
    })
}

struct Parser<'o> {
    chars: Vec<char>,
    position: usize,
    depth: usize,
    term_count: usize,
    regex_count: usize,
    options: &'o ParseOptions,
    max_results: Option<u64>,
    hints: Vec<String>,
}

type ParseResult<T = QueryNode> = Result<T, SyntaxError>;

impl Parser<'_> {
    fn parse_conjunction(&mut self, modifiers: Modifiers) -> ParseResult {
        let mut nodes = Vec::new();
        while self.peek_token().is_some_and(|next| next != '>') {
            nodes.push(self.parse_disjunction(modifiers)?);
        }
        Ok(if nodes.len() == 1 { nodes.remove(0) } else { QueryNode::All(nodes) })
    }

    fn parse_disjunction(&mut self, modifiers: Modifiers) -> ParseResult {
        let mut nodes = vec![self.parse_negation(modifiers)?];
        while self.peek_token() == Some('|') {
            self.position += 1;
            nodes.push(self.parse_negation(modifiers)?);
        }
        Ok(if nodes.len() == 1 { nodes.remove(0) } else { QueryNode::Any(nodes) })
    }

    fn parse_negation(&mut self, modifiers: Modifiers) -> ParseResult {
        let mut is_negated = false;
        while self.peek_token() == Some('!') {
            self.position += 1;
            is_negated = !is_negated;
        }
        if matches!(self.peek(), None | Some('|' | '>')) {
            return Err(create_syntax_error(
                self.position,
                "a term is missing here. Put `|`, `!`, `<` or `>` in quotes to match it",
            ));
        }
        let node = self.parse_term(modifiers)?;
        Ok(if is_negated { QueryNode::Not(node.into()) } else { node })
    }

    /// Parses a `< >` group. The current character must be `<`.
    fn parse_group(&mut self, modifiers: Modifiers) -> ParseResult {
        let open_position = self.position;
        let node = self.parse_nested(|parser| {
            parser.position += 1;
            parser.parse_conjunction(modifiers)
        })?;
        if self.peek().is_none() {
            return Err(create_syntax_error(
                open_position,
                "this `<` is never closed. Add a `>`, or put it in quotes to match it",
            ));
        }
        self.position += 1;
        Ok(node)
    }

    /// Calls `parse` one level deeper. All recursion uses this function, which bounds the stack depth.
    fn parse_nested(&mut self, parse: impl FnOnce(&mut Self) -> ParseResult) -> ParseResult {
        if self.depth == MAX_NESTING {
            return Err(create_syntax_error(self.position, format!("groups can nest {MAX_NESTING} deep at most")));
        }
        self.depth += 1;
        let node = parse(self);
        self.depth -= 1;
        node
    }

    /// Consumes the text up to the next space or operator, and returns it with quotes and character macros resolved.
    fn parse_word(&mut self) -> String {
        let mut word = String::new();
        let mut is_quoted = false;
        while let Some(c) = self.peek().filter(|&c| is_quoted || !is_word_terminator(c)) {
            // The `lt:` of `default:` is not a macro.
            let is_mid_word = c != '#' && self.chars[..self.position].last().is_some_and(char::is_ascii_alphabetic);
            if !is_quoted
                && !is_mid_word
                && let Some((expansion, macro_length)) = macros::parse_character_macro(&self.chars[self.position..])
            {
                word.push(expansion);
                self.position += macro_length;
                continue;
            }
            self.position += 1;
            if c == '"' { is_quoted = !is_quoted } else { word.push(c) }
        }
        word
    }

    fn peek(&self) -> Option<char> {
        self.chars.get(self.position).copied()
    }

    /// Skips whitespace and returns the next character without consuming it.
    fn peek_token(&mut self) -> Option<char> {
        while self.peek().is_some_and(char::is_whitespace) {
            self.position += 1;
        }
        self.peek()
    }

    fn add_hint(&mut self, hint: impl Into<String>) {
        let hint = hint.into();
        if self.hints.len() < 4 && !self.hints.contains(&hint) {
            self.hints.push(hint);
        }
    }

    fn increment_term_count(&mut self) -> ParseResult<()> {
        self.term_count += 1;
        if self.term_count > MAX_TERMS {
            return Err(create_syntax_error(
                self.position,
                format!("a query can hold {MAX_TERMS} terms and extensions at most"),
            ));
        }
        Ok(())
    }
}

fn is_word_terminator(c: char) -> bool {
    c.is_whitespace() || "|<>".contains(c)
}

fn create_syntax_error(position: usize, message: impl Into<String>) -> SyntaxError {
    SyntaxError { column: position + 1, message: message.into() }
}
