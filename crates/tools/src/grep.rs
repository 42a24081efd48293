//! The `grep` tool.

mod hints;
mod page;
pub(crate) mod pattern;
mod request;

pub use page::{GrepOutput, GrepPage};
use quiver_search::{CursorState, LimitUnit, PageRequest};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::arguments::{StringList, resolve_page_size};
use crate::bounded::measure_bytes;
use crate::cursor::QueryId;
use crate::error::convert_search_error;
use crate::notes::{SKIP_HINTS, format_notes};
use crate::{CallContext, Tool, ToolError, ToolReply, ToolState, normalize, resource, saved_results};

/// The size limit of a result for `save`, which is built in memory.
const MAX_SAVED_BYTES: usize = 64 << 20;

#[derive(Clone, Deserialize, JsonSchema, Hash)]
#[serde(rename_all = "camelCase")]
pub struct GrepTool {
    /// Rust regex
    pattern: String,
    /// File, directory, conflict://, pr://N/diff or issue://N
    #[schemars(with = "Option<String>")]
    path: Option<StringList>,
    /// Glob, e.g. *.{ts,tsx}
    #[schemars(with = "Option<String>")]
    include: Option<StringList>,
    /// Glob
    #[schemars(with = "Option<String>")]
    exclude: Option<StringList>,
    /// e.g. rust, py
    #[serde(rename = "type")]
    #[schemars(with = "Option<String>")]
    types: Option<StringList>,
    #[serde(default)]
    ignore_case: bool,
    #[serde(default)]
    literal: bool,
    #[serde(default)]
    multiline: bool,
    /// Lines around each match
    #[serde(default)]
    context: usize,
    before: Option<usize>,
    after: Option<usize>,
    #[serde(default)]
    word: bool,
    /// Also hidden files
    #[serde(default)]
    hidden: bool,
    /// Also git-ignored files
    ignored: Option<bool>,
    #[serde(default)]
    output: OutputMode,
    /// Default 50
    limit: Option<usize>,
    cursor: Option<String>,
    /// false: stop counting once the page is full
    exact_total: Option<bool>,
    /// Write all results to a file
    #[serde(default)]
    save: bool,
    encoding: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum OutputMode {
    #[default]
    Content,
    #[serde(alias = "files_with_matches")]
    Files,
    Count,
    Definitions,
}

impl OutputMode {
    pub(crate) fn has_lines(self) -> bool {
        matches!(self, OutputMode::Content | OutputMode::Definitions)
    }

    /// Returns a request for every result, with no line truncated.
    pub fn to_unlimited_request(self, rank_by_git_status: bool) -> PageRequest {
        let unit = if self.has_lines() { LimitUnit::Lines } else { LimitUnit::Files };
        PageRequest {
            unit,
            limit: usize::MAX,
            max_bytes: usize::MAX,
            min_row_overhead_bytes: page::MIN_ROW_OVERHEAD_BYTES,
            exact_total: true,
            max_line_bytes: usize::MAX,
            rank_by_git_status,
        }
    }
}

impl Tool for GrepTool {
    const NAME: &str = "grep";
    const DESCRIPTION: &str = "Search file contents by regex; indexed, never stale. Gives a page of matching lines, \
        git-modified files first, and the total. For more, repeat the call with its cursor.";

    type Output = GrepOutput;

    fn list_credential_variables() -> Vec<&'static str> {
        resource::CREDENTIAL_VARIABLES.into()
    }

    fn run(mut self, tool_state: &ToolState, call: &CallContext) -> Result<ToolReply<GrepOutput>, ToolError> {
        self.normalize_paths(call);
        let bracket_note = self.escape_unbalanced_brackets();
        let query_id = self.compute_query_id(call);
        let cursor_state = tool_state.cursors.resolve_cursor(self.cursor.as_deref(), query_id)?;
        let (mut grep, mut argument_notes) = self.compile_search(tool_state, call)?;
        argument_notes.extend(bracket_note);
        argument_notes.extend(self.describe_suspicious_arguments());

        let cancellation = call.create_timeout_token();
        let mut search_page = |request: PageRequest, cursor_state: &CursorState| {
            let result = grep
                .search_page(&tool_state.candidate_finder, request, cursor_state, &cancellation)
                .map_err(|error| convert_search_error(error, call))?;
            Ok::<_, ToolError>(GrepPage::new(result, grep.query(), self.output, cursor_state, &SKIP_HINTS))
        };
        let request = self.build_page_request(&argument_notes, call)?;
        let mut page = search_page(request, &cursor_state)?;
        if self.save {
            let save_request = self.build_save_request(call);
            let full_page = search_page(save_request, &CursorState::default())?;
            page.saved_path = Some(save_page(full_page, save_request, tool_state)?);
        }
        if page.is_empty() {
            page.notes.extend(self.describe_empty_result(&page, grep.query(), tool_state, call));
        } else {
            page.notes.extend(self.describe_linked_include(grep.query(), call));
        }
        page.notes.extend(argument_notes);

        let text = page.render_text(request, |state| Some(tool_state.cursors.create_cursor(query_id, state)));
        let total_file_count = Some(page.get_total_file_count());
        Ok(ToolReply { total_file_count, ..ToolReply::new(page.into_output(), text) })
    }
}

impl GrepTool {
    /// Normalizes the spelling of each path, and moves the wildcard part of a single path to `include`.
    fn normalize_paths(&mut self, call: &CallContext) {
        let Some(StringList(paths)) = &mut self.path else { return };
        for path in paths.iter_mut() {
            *path = normalize::normalize_path_argument(path, call);
        }
        if self.include.is_none()
            && let [path] = &mut paths[..]
            && let Some((directory, glob)) = normalize::split_glob_path(path, call)
        {
            *path = directory;
            self.include = Some(StringList(vec![glob]));
        }
    }

    /// Escapes the unbalanced brackets of a regex `pattern`, and returns a note if there were any.
    fn escape_unbalanced_brackets(&mut self) -> Option<String> {
        if self.literal {
            return None;
        }
        self.pattern = pattern::escape_unbalanced_brackets(&self.pattern)?;
        Some("Brackets without a partner were matched as text".into())
    }

    /// Returns the id of the arguments that must stay the same from page to page.
    fn compute_query_id(&self, call: &CallContext) -> QueryId {
        let arguments = GrepTool { limit: None, cursor: None, exact_total: None, save: false, ..self.clone() };
        QueryId::new(call, (Self::NAME, arguments))
    }

    /// Returns the request for the reply's page. One line may take half of the space that `notes` leave.
    fn build_page_request(&self, notes: &[String], call: &CallContext) -> Result<PageRequest, ToolError> {
        let config = &call.config.search;
        let max_bytes = config.reply_max_bytes.get();
        let body_bytes = max_bytes.saturating_sub(measure_bytes(format_notes(notes)));
        Ok(PageRequest {
            limit: resolve_page_size(self.limit, config.grep_max_matches.get())?,
            max_bytes,
            max_line_bytes: config.grep_max_line_bytes.get().min(body_bytes / 2).max(1),
            exact_total: self.exact_total != Some(false),
            ..self.output.to_unlimited_request(config.grep_git_rank)
        })
    }

    fn build_save_request(&self, call: &CallContext) -> PageRequest {
        let config = &call.config.search;
        PageRequest {
            max_bytes: MAX_SAVED_BYTES,
            max_line_bytes: config.grep_max_line_bytes.get(),
            ..self.output.to_unlimited_request(config.grep_git_rank)
        }
    }

    /// Returns the entries of `path`, or one empty path, which denotes the root.
    fn get_paths(&self) -> Vec<&str> {
        match &self.path {
            Some(StringList(paths)) if !paths.is_empty() => paths.iter().map(String::as_str).collect(),
            _ => vec![""],
        }
    }

    fn get_before_context(&self) -> usize {
        self.before.unwrap_or(self.context)
    }

    fn get_after_context(&self) -> usize {
        self.after.unwrap_or(self.context)
    }
}

/// Writes `page` to a file and returns the file's path. It fails unless the whole result fits `request`.
fn save_page(mut page: GrepPage, request: PageRequest, tool_state: &ToolState) -> Result<String, ToolError> {
    let text = page.render_text(request, |_| None);
    if page.get_next_cursor_state().is_some() {
        let max_mib = request.max_bytes >> 20;
        let problem = format!("the result is over {max_mib} MiB. Narrow the search, or use output: files");
        return Err(ToolError::invalid_argument("save", problem));
    }
    let path = saved_results::save_result(&tool_state.state_directory, "grep", &text)
        .map_err(|error| ToolError::invalid_argument("save", format_args!("cannot write the file: {error}")))?;
    Ok(path.to_string_lossy().into_owned())
}
