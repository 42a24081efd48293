//! Content search (grep), path search (glob) and name search.
//!
//! A [`GrepRequest`] compiles to a [`GrepQuery`]. A [`CandidateFinder`] lists the query's [`CandidateFiles`], from the
//! daemon's index or from a scan. A [`Searcher`] reads one file and passes its lines to a [`LineSink`], and
//! [`search_parallel_ordered`] runs one searcher per thread. [`CompiledGrep::search_page`] combines these steps for one
//! page of results. [`CandidateFinder::list_glob_matches`] lists files without reading them, and [`NameSearch`] is the
//! result of a whole-disk name search.

mod candidates;
mod cursor;
mod definitions;
mod error;
mod glob;
mod guessed_encodings;
mod name_search;
mod outcome;
mod page;
mod parallel;
mod path_lookup;
mod pattern;
mod request;
mod scope;
mod searcher;
mod sink;
mod window;

pub use candidates::{CandidateFile, CandidateFiles, CandidateFinder, CandidateSource};
pub use cursor::{CursorState, PartialFile, ReturnedPaths};
pub use definitions::{OutlineError, ParsedFile, parse_file, parse_file_filtered};
pub use error::{PathErrorReason, PatternHints, SearchError, SyntaxError};
pub use glob::{GlobQuery, GlobResult};
pub use name_search::NameSearch;
pub use outcome::{MatchCertainty, OmittedFiles, SearchOutcome};
pub use page::{FileMatches, LimitUnit, PageRequest, PageResult, ResultRow};
pub use parallel::{search_parallel_ordered, search_parallel_streaming};
pub use path_lookup::NO_BREAK_SPACES;
pub use pattern::{CaseMode, Pattern, PatternOptions};
use quiver_text::Encoding;
use quiver_tree::Selection;
pub use request::{CompiledGrep, DefinitionMode, GrepRequest, OverlapPolicy};
pub use scope::{Root, Scope};
pub use searcher::Searcher;
pub use sink::{LineSink, SinkLine};
pub use window::format_match_window;

/// A compiled search of file contents.
pub struct GrepQuery {
    pub pattern: Pattern,
    pub scopes: Vec<Scope>,
    pub selection: Selection,
    pub options: SearchOptions,
    /// If present, a line matches only if it defines a name that this pattern matches.
    pub definition_pattern: Option<Pattern>,
}

/// Controls how each file is read and which of its lines are reported.
#[derive(Clone, Copy, Debug, Default)]
pub struct SearchOptions {
    pub before_context: usize,
    pub after_context: usize,
    pub invert_match: bool,
    /// The maximum number of matching lines per file.
    pub max_count: Option<u64>,
    pub encoding: Option<&'static Encoding>,
    pub binary_mode: BinaryMode,
}

/// Selects the binary files that are searched as text.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum BinaryMode {
    /// A file that is itself a scope is searched as text if the binary data starts late, or if only counts are needed.
    #[default]
    None,
    /// Only a file that is itself a scope is searched as text.
    Explicit,
    All,
}
