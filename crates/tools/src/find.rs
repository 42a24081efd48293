//! The `everything_search` tool.

pub mod everything;
mod notes;
mod sort;

use std::fmt::{self, Display, Write};
use std::path::Path;
use std::time::Duration;

use quiver_everything::Hit;
use quiver_name_index::{NameHit, NameQuery, NameSearchError, ParseOptions};
use quiver_search::{NameSearch, Scope};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::bounded::BoundedWriter;
use crate::error::convert_search_error;
use crate::notes::escape_control_characters;
use crate::{CallContext, Tool, ToolError, ToolReply, ToolState};

const MAX_RESULTS: usize = 1000;

#[derive(Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct FindTool {
    pub query: String,
    /// Only under this directory
    pub path: Option<String>,
    /// Default 100
    pub max_results: Option<i64>,
    pub offset: Option<i64>,
    /// name, path, size, extension, date-modified|created|accessed; may end in -ascending|-descending
    pub sort: Option<String>,
    /// query is a regex for the full path
    #[serde(default)]
    pub regex: bool,
    #[serde(default)]
    pub match_case: bool,
    #[serde(default)]
    pub whole_word: bool,
    #[serde(default)]
    pub folders_only: bool,
    #[serde(default)]
    pub files_only: bool,
    #[serde(default)]
    pub date_created: bool,
    #[serde(default)]
    pub count_only: bool,
    pub exact_total: Option<bool>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct FindOutput {
    query: String,
    pub total: u64,
    total_exact: bool,
    truncated: bool,
    channel: Channel,
    #[serde(skip_serializing_if = "Option::is_none")]
    count_only: Option<bool>,
    results: Vec<ResultRow>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    notes: Vec<String>,
}

/// The backend that answered.
#[derive(Clone, Copy, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Channel {
    Index,
    Http,
    Es,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ResultRow {
    path: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    size: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    date_modified: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    date_created: Option<String>,
}

/// The result of a search from any backend.
pub struct FindResult {
    pub hits: Vec<Hit>,
    pub total: u64,
    pub notes: Vec<String>,
    is_exact: bool,
    channel: Channel,
}

impl Tool for FindTool {
    const NAME: &str = "everything_search";
    const DESCRIPTION: &str = "Find files and directories anywhere on this machine by name, instantly. Everything syntax: \
        words (AND), a|b, !a, <group>, \"a phrase\", *.ext, ext:a;b, size:>1mb, dm:today, dm:>2026-03, path:, \
        regex:, parent:, empty:, dupe:.";

    type Output = FindOutput;

    fn run(self, tool_state: &ToolState, call: &CallContext) -> Result<ToolReply<FindOutput>, ToolError> {
        if self.max_results.is_some_and(|limit| limit < 0) {
            return Err(ToolError::invalid_argument(
                "maxResults",
                format_args!("the value must be from 1 to {MAX_RESULTS}"),
            ));
        }
        if self.offset.is_some_and(|offset| offset < 0) {
            return Err(ToolError::invalid_argument(
                "offset",
                "the value must be 0 or more. For the last results, reverse `sort`",
            ));
        }
        let limit = match self.max_results {
            None | Some(0) => call.config.find.max_results.get(),
            Some(limit) => limit as usize,
        };
        let mut output = self.build_output(self.search_names(tool_state, call, limit.min(MAX_RESULTS))?);
        let text = output.truncate_and_render(self.get_offset(), call.config.search.reply_max_bytes.get());
        Ok(ToolReply::new(output, text))
    }
}

impl FindTool {
    /// Returns at most `limit` hits, from Everything if it is configured and reachable and otherwise from the index.
    pub fn search_names(
        &self,
        tool_state: &ToolState,
        call: &CallContext,
        limit: usize,
    ) -> Result<FindResult, ToolError> {
        if self.query.trim().is_empty() {
            return Err(ToolError::invalid_argument("query", "the query is empty. To list everything, use *"));
        }
        let limit = if self.count_only { 0 } else { limit };
        let mut notes = Vec::new();
        let mut result = match everything::try_search(self, tool_state, call, limit, &mut notes)? {
            Some(result) => result,
            None => self.search_index(tool_state, call, limit, notes)?,
        };
        result.notes.extend(self.describe_unused_arguments(result.channel));
        Ok(result)
    }

    /// Returns a note for each argument that another one makes inapplicable.
    fn describe_unused_arguments(&self, channel: Channel) -> Vec<String> {
        let mut notes = Vec::new();
        if self.count_only && (self.sort.is_some() || self.get_offset() > 0 || self.date_created) {
            notes.push("`sort`, `offset` and `dateCreated` do not apply to a count".to_owned());
        }
        if self.folders_only && self.files_only {
            notes.push("`foldersOnly` overrides `filesOnly`".to_owned());
        }
        let has_pattern = self.regex || self.query.contains(['*', '?']) || self.query.contains("regex:");
        if self.whole_word && has_pattern && matches!(channel, Channel::Index) {
            notes.push(r"`wholeWord` does not apply to wildcards or a regex. In a regex, use \b".to_owned());
        }
        notes
    }

    fn search_index(
        &self,
        tool_state: &ToolState,
        call: &CallContext,
        limit: usize,
        mut notes: Vec<String>,
    ) -> Result<FindResult, ToolError> {
        let options = ParseOptions {
            regex: self.regex,
            match_case: self.match_case,
            whole_word: self.whole_word,
            directory_filter: self.get_directory_filter(),
            home_directory: std::env::home_dir()
                .filter(|_| self.query.contains('~'))
                .and_then(|home| quiver_os::canonicalize_path(&home).ok()),
            ..ParseOptions::default()
        };
        let query = quiver_name_index::parse_query(self.query.trim(), &options).map_err(|mut error| {
            error.column += self.query.chars().take_while(|c| c.is_whitespace()).count();
            ToolError::invalid_argument("query", error)
        })?;
        let sort = self
            .sort
            .as_deref()
            .map(|sort| sort::parse_sort_order(sort)?.to_index_sort())
            .transpose()?
            .unwrap_or_default();
        let name_query = NameQuery { query, sort, offset: self.get_offset(), limit };
        let scope = self.path.as_deref().map(|path| resolve_directory_scope(path, call)).transpose()?;

        let config = &call.config.find;
        let name_search = NameSearch {
            query: &name_query,
            scope: scope.as_ref().map(Scope::path),
            config: &config.to_disk_index_config(),
            timeout: Duration::from_millis(config.timeout_ms.get()),
        };
        let (response, source) = tool_state
            .candidate_finder
            .search_names(&name_search, &call.cancellation)
            .map_err(|error| convert_search_error(error, call))?;
        notes.extend(notes::build_notes(&response, source, &name_search));
        let is_exact = notes::is_total_exact(&response, &name_search);
        let hits = response.hits.map_err(|error| match error {
            NameSearchError::InvalidRegex(error) => ToolError::invalid_argument("query", error),
            NameSearchError::Cancelled => ToolError::new(format_args!(
                "the search timed out after {} ms. Narrow it with `path`",
                config.timeout_ms
            )),
        })?;
        Ok(FindResult {
            hits: hits.page.into_iter().map(convert_hit).collect(),
            total: hits.total_count,
            notes,
            is_exact,
            channel: Channel::Index,
        })
    }

    /// Converts `result` to the tool's structured output.
    pub fn build_output(&self, result: FindResult) -> FindOutput {
        FindOutput {
            query: self.query.trim().to_owned(),
            total: result.total,
            total_exact: result.is_exact,
            truncated: !self.count_only && result.total > self.get_offset().saturating_add(result.hits.len()) as u64,
            channel: result.channel,
            count_only: self.count_only.then_some(true),
            results: result.hits.iter().map(|hit| ResultRow::new(hit, self.date_created)).collect(),
            notes: result.notes,
        }
    }

    fn get_directory_filter(&self) -> Option<bool> {
        (self.folders_only || self.files_only).then_some(self.folders_only)
    }

    fn get_offset(&self) -> usize {
        self.offset.unwrap_or(0).try_into().unwrap_or(0)
    }
}

impl FindOutput {
    /// Drops the results that do not fit in `max_bytes`, keeping at least one, and returns the text of the reply.
    fn truncate_and_render(&mut self, offset: usize, max_bytes: usize) -> String {
        let mut writer = BoundedWriter::new(max_bytes);
        writer.reserve(self.format_header(offset, true));
        let kept_count = writer.write_page(self.results.iter().map(|row| fmt::from_fn(move |f| write!(f, "\n{row}"))));
        self.truncated |= kept_count < self.results.len();
        self.results.truncate(kept_count);
        self.format_header(offset, self.truncated) + &writer.into_string()
    }

    /// Returns the summary line and the notes. With `is_truncated`, the summary includes the offset of the next page.
    fn format_header(&self, offset: usize, is_truncated: bool) -> String {
        let total = format!("{}{}", if self.total_exact { "" } else { "≥" }, self.total);
        let result_count = self.results.len();
        let mut text = format!("Everything \"{}\": ", escape_control_characters(&self.query));
        _ = match result_count {
            _ if self.count_only.is_some() => write!(text, "{total} match(es) (count only)."),
            0 if self.total > 0 => write!(text, "none of the {total} result(s) is at offset {offset}."),
            0 if !self.total_exact => write!(text, "no matches so far."),
            0 => write!(text, "no matches."),
            _ if is_truncated => {
                let next_offset = offset + result_count;
                write!(
                    text,
                    "{result_count} of {total} result(s) [for more, refine the query or set offset={next_offset}]:"
                )
            }
            _ => write!(text, "{result_count} of {total} result(s):"),
        };
        for note in &self.notes {
            _ = write!(text, "\n  note: {note}.");
        }
        text
    }
}

impl ResultRow {
    /// Converts `hit`, with dates in local time. The creation date is kept only with `includes_created`.
    pub fn new(hit: &Hit, includes_created: bool) -> ResultRow {
        let zone = jiff::tz::TimeZone::system();
        let format_local_time = |seconds: i64| {
            Some(jiff::Timestamp::from_second(seconds).ok()?.to_zoned_datetime(zone.clone()).datetime().to_string())
        };
        ResultRow {
            path: quiver_tree::format_path(hit.path.as_os_str().as_encoded_bytes()).into_owned(),
            size: hit.size,
            date_modified: hit.modified.and_then(format_local_time),
            date_created: hit.created.filter(|_| includes_created).and_then(format_local_time),
        }
    }
}

impl Display for ResultRow {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let created = self.date_created.as_ref().map(|date| format!("created {date}"));
        let details: Vec<String> = [self.size.map(crate::notes::format_size), self.date_modified.clone(), created]
            .into_iter()
            .flatten()
            .collect();
        f.write_str(&escape_control_characters(&self.path))?;
        if details.is_empty() { Ok(()) } else { write!(f, "  [{}]", details.join(", ")) }
    }
}

fn convert_hit(hit: NameHit) -> Hit {
    let path = hit.path();
    Hit {
        size: hit.metadata.get_size(|| path.clone()),
        modified: hit.metadata.modified(),
        created: hit.metadata.created(),
        path,
    }
}

fn resolve_directory_scope(path: &str, call: &CallContext) -> Result<Scope, ToolError> {
    let scope = Scope::new(&call.root, Path::new(path)).map_err(|error| convert_search_error(error, call))?;
    match scope.path().read_dir() {
        Ok(_) => Ok(scope),
        Err(_) if scope.path().is_file() => {
            Err(ToolError::invalid_argument("path", format_args!("{path} is a file. Give a directory")))
        }
        Err(error) => Err(ToolError::invalid_argument("path", format_args!("{path}: {error}"))),
    }
}
