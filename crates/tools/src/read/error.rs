//! The errors of one entry of a read. They do not fail the other entries.

use std::io;

use super::notebook::NotebookError;
use super::page_map::PagedFormat;
use crate::ToolError;

/// The reason why one path could not be read. Callers print the path before the message.
#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    #[error("no such file{}", .suggestion.as_ref().map(|text| format!(". {text}")).unwrap_or_default())]
    NotFound { suggestion: Option<String> },
    #[error("`limit` must be at least 1")]
    ZeroLimit,
    #[error("`path` ends in a line number. Leave that out, or `offset` and `symbol`")]
    ConflictingLineSuffix,
    #[error("`{argument}` does not apply to {subject}. Leave it out")]
    InapplicableArgument { argument: &'static str, subject: &'static str },
    #[error("`symbol` gives a definition's text. Leave out `view` and `pages`, or `symbol`")]
    SymbolWithViewOrPages,
    #[error("`symbol` must be one name, such as parse or Parser.next")]
    InvalidSymbol,
    #[error("`pages` must be a number or a range, such as 3, 1-5 or 7-")]
    InvalidPages,
    #[error("`pages` starts at {first_page}, but the {} has only {page_count} {}(s)", .format.get_name(), .format.get_unit())]
    PageOutOfRange { first_page: u32, page_count: u32, format: PagedFormat },
    #[error("`encoding` reads a PDF's raw bytes, which have no `pages`. Leave one out")]
    PagesWithEncoding,
    #[error("`pages` is for a PDF or a notebook, and this file is not one. Use offset and limit")]
    PagesWithoutPdf,
    #[error("`pages` cannot select cells, since {0}")]
    Notebook(#[from] NotebookError),
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error(transparent)]
    Tool(#[from] ToolError),
}
