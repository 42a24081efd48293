//! Extracts the definitions in a source file.
//!
//! A [`Language`] is a tree-sitter grammar and its tag queries. [`Language::parse_outline`] parses source text into an
//! [`Outline`]: every recognized [`Definition`] in source order, each with the index of its parent. With a
//! [`NameFilter`], it finds the lines that may define those names and parses little more than those lines.

mod blocks;
mod candidates;
mod heuristics;
mod indentation;
mod items;
mod language;
mod lexer;
mod macros;
mod parse;
mod ranges;
mod signature;
mod tags;

use std::fmt;

pub use candidates::NameFilter;
pub use language::Language;
pub use parse::ParseSkipReason;

/// The definitions of one file, in source order.
#[derive(Debug, Default)]
pub struct Outline {
    pub definitions: Vec<Definition>,
    /// Whether the text has syntax errors, in which case definitions may be missing.
    pub has_errors: bool,
}

/// A named item in a source file. Line numbers start at 1.
#[derive(Clone, Debug)]
pub struct Definition {
    pub name: String,
    pub kind: String,
    /// The declaration without its body, on one line.
    pub signature: String,
    /// The line that contains the name.
    pub name_line: u64,
    /// The first line, including the doc comment and attributes.
    pub first_line: u64,
    pub last_line: u64,
    /// The index of the enclosing definition in [`Outline::definitions`].
    pub parent: Option<usize>,
    pub depth: usize,
}

impl Outline {
    /// Returns the definitions of `symbol`, which has the form `name`, `Type.name` or `Type::name`.
    pub fn find_definitions<'o>(&'o self, symbol: &'o str) -> impl Iterator<Item = &'o Definition> {
        let (owners, name) = split_qualified_name(symbol);
        self.definitions.iter().filter(move |definition| {
            definition.name == symbol
                || definition.name == name && owners.last().is_none_or(|owner| self.is_member_of(definition, owner))
        })
    }

    /// Returns the innermost definition that contains `line`, excluding any whose name is on `line`.
    pub fn find_enclosing(&self, line: u64) -> Option<&Definition> {
        let started_count = self.definitions.partition_point(|definition| definition.first_line <= line);
        let mut candidates = self.iter_with_ancestors(self.definitions[..started_count].last()?);
        candidates.find(|definition| definition.last_line >= line && definition.name_line != line)
    }

    /// Returns whether `owner` names an ancestor of `definition` or, as in Go and C++, precedes its name in the signature.
    fn is_member_of(&self, definition: &Definition, owner: &str) -> bool {
        let qualifier = definition.signature.rsplit_once(&format!("{}(", definition.name)).unwrap_or_default().0;
        let ancestor_names = self.iter_with_ancestors(definition).skip(1).map(|ancestor| &*ancestor.name);
        let mut words =
            ancestor_names.chain([qualifier]).flat_map(|text| text.split(|c: char| !c.is_alphanumeric() && c != '_'));
        words.any(|word| word == owner)
    }

    /// Returns `definition` followed by its ancestors, innermost first.
    fn iter_with_ancestors<'o>(&'o self, definition: &'o Definition) -> impl Iterator<Item = &'o Definition> {
        std::iter::successors(Some(definition), |child| child.parent.map(|index| &self.definitions[index]))
    }
}

/// Splits `symbol` at `.` and `::` into its qualifiers and its last name.
pub fn split_qualified_name(symbol: &str) -> (Vec<&str>, &str) {
    let mut names: Vec<&str> = symbol.split(['.', ':']).filter(|name| !name.is_empty()).collect();
    let last = names.pop().unwrap_or(symbol);
    (names, last)
}

impl Definition {
    /// Returns whether this only declares or extends an item that is defined elsewhere.
    pub fn is_declaration_or_impl(&self) -> bool {
        ["declaration", "impl"].contains(&&*self.kind)
    }

    /// Returns false for `#define` constants, which can be looked up by name but would dominate the outline of a
    /// header.
    pub fn is_listed_in_outline(&self) -> bool {
        self.kind != "define"
    }

    /// Returns the `[kind, lines]` label that follows the matching line in search results.
    pub fn format_label(&self) -> String {
        format!("[{}, {}]", self.kind, self.format_line_range())
    }

    /// Returns `first-last`, or a single number for a one-line definition.
    pub fn format_line_range(&self) -> String {
        if self.first_line == self.last_line {
            self.first_line.to_string()
        } else {
            format!("{}-{}", self.first_line, self.last_line)
        }
    }
}

/// Formats the definition as one row of an outline.
impl fmt::Display for Definition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:indent$}{} {}", "", self.format_line_range(), self.signature, indent = self.depth.min(12))
    }
}
