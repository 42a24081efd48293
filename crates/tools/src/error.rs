//! Defines the error of a tool call, and converts search errors to it.

use std::fmt;

use quiver_search::{PatternHints, SearchError};
use quiver_tree::SelectionError;

use crate::{CallContext, format_name_suggestion};

/// A message for the caller that names the invalid argument and how to correct it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct ToolError(String);

impl ToolError {
    /// A longer message, such as one that quotes a large argument, is truncated in the middle.
    const MAX_MESSAGE_BYTES: usize = 2000;

    pub fn new(message: impl fmt::Display) -> ToolError {
        let mut message = message.to_string();
        if message.len() > Self::MAX_MESSAGE_BYTES {
            let head_end = message.floor_char_boundary(Self::MAX_MESSAGE_BYTES / 2);
            let tail_start = message.ceil_char_boundary(message.len() - Self::MAX_MESSAGE_BYTES / 2);
            message.replace_range(head_end..tail_start, " … ");
        }
        ToolError(message)
    }

    pub(crate) fn missing_argument(name: &str) -> ToolError {
        ToolError::new(format_args!("the argument `{name}` is required"))
    }

    pub fn invalid_argument(name: &str, problem: impl fmt::Display) -> ToolError {
        ToolError::new(format_args!("invalid `{name}`: {problem}"))
    }
}

/// Converts `error` to a message that names the tool argument which caused it.
pub(crate) fn convert_search_error(error: SearchError, call: &CallContext) -> ToolError {
    const PATTERN_HINTS: PatternHints = PatternHints {
        literal: "set literal: true",
        multiline: "set multiline: true",
        look_around: r"Use \b, or match the text around it too, which a replacement can keep as $1",
    };
    if let Some(message) = error.describe_pattern_error(&PATTERN_HINTS) {
        return ToolError::invalid_argument("pattern", message);
    }
    match error {
        SearchError::OverlappingScopes { .. } => {
            ToolError::invalid_argument("path", format_args!("{error}. Give the outer one alone"))
        }
        SearchError::Path { .. } => {
            let root = call.root.path().display();
            ToolError::invalid_argument(
                "path",
                format_args!("{error}. Give one that exists, absolute or relative to {root}"),
            )
        }
        SearchError::Selection(SelectionError::UnknownType { ref name, ref known_types }) => {
            let suggestion = format_name_suggestion(name, known_types.iter().map(String::as_str));
            ToolError::invalid_argument("type", format_args!("{error}.{suggestion} For an extension, use include"))
        }
        SearchError::TimedOut => {
            let timeout = call.config.search.timeout_ms;
            ToolError::new(format_args!("the search timed out after {timeout} ms. Narrow it with `path`"))
        }
        _ => ToolError::new(error),
    }
}
