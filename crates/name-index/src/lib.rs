//! The Everything query language, and its evaluation over file trees.
//!
//! [`parse_query`] turns query text into a [`Query`]. A [`NameIndex`] is a [`quiver_tree::Volume`] of names and
//! [`CompactMetadata`] with a summary of each block of entries. [`search_indexes`] runs a [`NameQuery`] over several
//! indexes and returns [`NameHits`]. The daemon's index and a single call's crawl are both a `NameIndex`, so they give
//! the same results.

mod compile;
mod evaluate;
mod extensions;
mod fold;
mod matcher;
mod metadata;
mod needle;
mod parse;
mod predicate;
mod query;
mod search;
mod sort;
mod summary;

pub use matcher::RegexError;
pub use metadata::CompactMetadata;
pub use parse::{ParseOptions, SyntaxError, parse_query};
pub use query::{DuplicateKey, NumericField, Query, QueryNode, TextPattern, TextSyntax};
pub use search::{NameHit, NameHits, NameIndex, NameQuery, NameSearchError, search_indexes};
pub use sort::{SortKey, SortSpec};
