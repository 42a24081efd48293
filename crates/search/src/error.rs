//! The errors of a search.

use std::io;
use std::path::Path;

use quiver_os::Interruption;
use quiver_tree::SelectionError;
use regex_syntax::{ast, hir};

#[derive(Debug, thiserror::Error)]
pub enum SearchError {
    #[error(transparent)]
    Syntax(#[from] SyntaxError),
    #[error("the pattern contains a line terminator, but lines are matched one at a time")]
    LineTerminator,
    #[error(
        "the pattern is too large to compile. Use smaller repeat counts, ASCII classes such as [a-z] or fewer alternatives"
    )]
    PatternTooLarge,
    #[error("{path}: {reason}")]
    Path { path: String, reason: PathErrorReason },
    #[error("{inner} overlaps {outer}, which contains it")]
    OverlappingScopes { outer: String, inner: String },
    #[error(transparent)]
    Selection(#[from] SelectionError),
    #[error("timed out")]
    TimedOut,
    #[error("cancelled")]
    Cancelled,
}

/// The reason that a path cannot be searched.
#[derive(Debug, thiserror::Error)]
pub enum PathErrorReason {
    #[error("no such file or directory")]
    NotFound,
    #[error("not a directory")]
    NotDirectory,
    #[error("not a regular file or directory")]
    SpecialFile,
    #[error(transparent)]
    Unreadable(io::Error),
}

/// The reason that a pattern is not a valid regex. A `column` counts characters from 1.
#[derive(Debug, thiserror::Error)]
pub enum SyntaxError {
    #[error("{kind}, at character {column}")]
    Parse { kind: ast::ErrorKind, column: usize },
    #[error("{kind}, at character {column}")]
    Translate { kind: hir::ErrorKind, column: usize },
    #[error(transparent)]
    Compile(grep_regex::Error),
}

/// The remedies for an invalid pattern, in terms of one interface's arguments.
pub struct PatternHints {
    /// Says how to match the pattern as literal text, such as `use -F`.
    pub literal: &'static str,
    /// Says how to enable multiline matching, such as `use -U`.
    pub multiline: &'static str,
    /// Names the alternative to look-around, as a full sentence.
    pub look_around: &'static str,
}

impl SearchError {
    /// Returns the message followed by the remedy from `hints`, or `None` if the error is not about the pattern.
    pub fn describe_pattern_error(&self, hints: &PatternHints) -> Option<String> {
        match self {
            SearchError::Syntax(SyntaxError::Parse { kind: ast::ErrorKind::UnsupportedLookAround, .. }) => {
                Some(format!("{self}. {}", hints.look_around))
            }
            SearchError::Syntax(_) => Some(format!("{self}. To match the text as it is, {}", hints.literal)),
            SearchError::LineTerminator => Some(format!("{self}. To match across lines, {}", hints.multiline)),
            SearchError::PatternTooLarge => Some(self.to_string()),
            _ => None,
        }
    }

    pub(crate) fn from_path_error(path: &Path, error: io::Error) -> SearchError {
        let reason = match error.kind() {
            io::ErrorKind::NotFound => PathErrorReason::NotFound,
            _ => PathErrorReason::Unreadable(error),
        };
        SearchError::Path { path: path.display().to_string(), reason }
    }
}

impl From<Interruption> for SearchError {
    fn from(interruption: Interruption) -> SearchError {
        match interruption {
            Interruption::Cancelled => SearchError::Cancelled,
            Interruption::TimedOut => SearchError::TimedOut,
        }
    }
}
