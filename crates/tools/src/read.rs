//! The `ops_read` tool.

mod error;
mod notebook;
mod open;
mod opened_file;
mod outline;
mod page_map;
mod pdf;
mod reply;
mod symbol;

pub use error::ReadError;
pub use opened_file::OpenedFile;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{CallContext, Tool, ToolError, ToolReply, ToolState};

pub(crate) const MAX_FILES: usize = 32;

#[derive(Deserialize, Serialize, JsonSchema)]
pub struct ReadTool {
    pub files: Vec<ReadRequest>,
}

#[derive(Clone, Default, Deserialize, Serialize, JsonSchema)]
pub struct ReadRequest {
    pub path: String,
    /// First line; -N: the last N
    #[serde(skip_serializing_if = "Option::is_none")]
    pub offset: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub limit: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub encoding: Option<String>,
    /// PDF pages or notebook cells, e.g. 3-5
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pages: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub view: Option<ReadView>,
    /// Read one definition: name or Type.method. path may be a directory
    #[serde(skip_serializing_if = "Option::is_none")]
    pub symbol: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum ReadView {
    // This is the same as no view. It is accepted, but not advertised.
    #[schemars(skip)]
    Auto,
    Text,
    Hex,
    Outline,
}

#[derive(Serialize, JsonSchema)]
pub struct ReadOutput {
    files: Vec<FileOutput>,
    #[serde(skip_serializing_if = "Option::is_none")]
    next: Option<ReadTool>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    notes: Vec<String>,
}

#[derive(Default, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct FileOutput {
    path: String,
    text: String,
    encoding: String,
    first_line: u64,
    // This is absent if the file is too large to count.
    #[serde(skip_serializing_if = "Option::is_none")]
    total_lines: Option<u64>,
    /// The outline of the lines that did not fit.
    #[serde(skip_serializing_if = "Option::is_none")]
    outline: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<String>,
}

impl Tool for ReadTool {
    const NAME: &str = "ops_read";
    const DESCRIPTION: &str = "Read up to 32 files or line ranges in one call: any text encoding, PDF, notebook, hex, a directory's \
        entries, and conflict://, conflict://N, pr://N, pr://N/diff/all, issue://N.";

    type Output = ReadOutput;

    fn list_credential_variables() -> Vec<&'static str> {
        crate::resource::CREDENTIAL_VARIABLES.into()
    }

    fn run(mut self, tool_state: &ToolState, call: &CallContext) -> Result<ToolReply<ReadOutput>, ToolError> {
        if !(1..=MAX_FILES).contains(&self.files.len()) {
            return Err(ToolError::invalid_argument("files", format_args!("give from 1 to {MAX_FILES}")));
        }
        self.files = self.files.iter().map(|request| request.normalize_path_and_range(call)).collect();
        Ok(self.run_with_output_limit(call.config.search.reply_max_bytes.get(), tool_state, call))
    }
}

impl ReadOutput {
    /// Returns whether any file could not be read.
    pub fn has_errors(&self) -> bool {
        self.files.iter().any(|file| file.error.is_some())
    }
}
