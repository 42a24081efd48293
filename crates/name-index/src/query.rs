//! The syntax tree of a query. Dates and sizes are resolved to numbers, so a query means the same in any process.

use std::ops::Range;

use serde::{Deserialize, Serialize};

/// A parsed query.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Query {
    pub root_node: QueryNode,
    /// The limit set by `count:`.
    pub max_results: Option<u64>,
    /// Explanations of likely mistakes in this query, to be shown if it matches nothing.
    pub hints: Vec<String>,
}

/// A condition on a file or directory.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum QueryNode {
    All(Vec<QueryNode>),
    Any(Vec<QueryNode>),
    Not(Box<QueryNode>),
    Text(TextPattern),
    Directory,
    /// Matches entries whose field is in the range or, with no range, whose field is unknown.
    Numeric(NumericField, Option<Range<i64>>),
    /// Matches entries that have all of these [attribute bits](crate::CompactMetadata::attributes).
    Attributes(u16),
    /// Matches directories with a direct child that matches the node.
    Child(Box<QueryNode>),
    /// Matches entries whose parent directory's path matches the pattern.
    Parent(TextPattern),
    /// Matches entries that have the same key as another entry.
    Duplicate(DuplicateKey),
}

/// A pattern for a name, or for an absolute path with `/` separators.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct TextPattern {
    pub pattern: String,
    pub syntax: TextSyntax,
    pub match_path: bool,
    pub match_case: bool,
    pub match_diacritics: bool,
    pub at_start: bool,
    pub at_end: bool,
    pub whole_word: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum TextSyntax {
    #[default]
    Literal,
    Wildcards,
    Regex,
}

/// A numeric property of an entry. Dates are Unix timestamps in seconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum NumericField {
    Size,
    Modified,
    Created,
    Accessed,
    Changed,
    Depth,
    NameLength,
    ChildCount,
    ChildFileCount,
    ChildDirectoryCount,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum DuplicateKey {
    Name,
    Stem,
    Attributes,
    Numeric(NumericField),
}

impl QueryNode {
    pub(crate) const MATCH_ALL: QueryNode = QueryNode::All(Vec::new());

    pub(crate) fn match_files() -> QueryNode {
        QueryNode::Not(QueryNode::Directory.into())
    }

    /// Returns whether `predicate` is true of this node or of any descendant.
    pub fn contains_node(&self, predicate: &impl Fn(&QueryNode) -> bool) -> bool {
        predicate(self)
            || match self {
                QueryNode::All(nodes) | QueryNode::Any(nodes) => nodes.iter().any(|node| node.contains_node(predicate)),
                QueryNode::Not(node) | QueryNode::Child(node) => node.contains_node(predicate),
                _ => false,
            }
    }
}
