//! The `glob` tool.

use std::collections::HashMap;
use std::fmt;
use std::path::Path;

use bstr::{BString, ByteSlice};
use quiver_os::CancellationToken;
use quiver_search::{CursorState, GlobResult, ReturnedPaths};
use quiver_tree::{FileOrder, format_path};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::arguments::{StringList, resolve_page_size};
use crate::bounded::BoundedWriter;
use crate::cursor::{QueryId, generate_cursor_token};
use crate::error::convert_search_error;
use crate::notes::{self, SkipHints, escape_control_characters};
use crate::result_source::ResultSource;
use crate::{CallContext, Tool, ToolError, ToolReply, ToolState, globs, normalize, paths};

const SKIP_HINTS: SkipHints =
    SkipHints { linked: "links are not listed, but a linked directory can be the path", ..notes::SKIP_HINTS };

#[derive(Clone, Deserialize, JsonSchema, Hash)]
pub struct GlobTool {
    /// e.g. src/**/*.ts; with no slash, any depth; ! excludes
    pub pattern: StringList,
    /// Directory; default: the workspace
    pub path: Option<String>,
    #[serde(default)]
    pub sort: GlobSort,
    /// false: skip git-ignored files
    pub ignored: Option<bool>,
    /// Default 100
    pub limit: Option<usize>,
    pub cursor: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum GlobSort {
    #[default]
    #[serde(alias = "mtime")]
    Modified,
    #[serde(alias = "name")]
    Path,
}

#[derive(Serialize, JsonSchema)]
pub struct GlobOutput {
    root: String,
    paths: Vec<String>,
    total: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    cursor: Option<String>,
    source: ResultSource,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
}

impl Tool for GlobTool {
    const NAME: &str = "glob";
    const DESCRIPTION: &str = "List files by path glob, hidden and ignored ones too. Newest first, ignored files last.";

    type Output = GlobOutput;

    fn run(self, tool_state: &ToolState, call: &CallContext) -> Result<ToolReply<GlobOutput>, ToolError> {
        let config = &call.config.search;
        let query_id = QueryId::new(call, (Self::NAME, GlobTool { limit: None, cursor: None, ..self.clone() }));
        let returned_paths = tool_state.cursors.resolve_cursor(self.cursor.as_deref(), query_id)?.returned_paths;
        let (mut result, page_kind) = self.list_page(&returned_paths, tool_state, call)?;

        let mut output = GlobOutput::new(&result, &SKIP_HINTS);
        output.total += returned_paths.paths().count() as u64;
        if result.total_count == 0 && self.cursor.is_none() {
            output.notes.extend(self.suggest_pattern(tool_state, call));
        }
        let candidate_count = output.paths.len();
        let mut text = output.render_paths(page_kind, config.reply_max_bytes.get());
        let is_truncated = output.paths.len() < candidate_count;
        // Unignored files remain if the byte budget ended the page before the first ignored file.
        let page_kind = if is_truncated && page_kind == PageKind::Unignored { PageKind::Ranked } else { page_kind };

        result.paths.truncate(output.paths.len());
        if result.total_count > result.paths.len() as u64 {
            let state =
                CursorState { returned_paths: returned_paths.with_page(result.paths), ..CursorState::default() };
            output.cursor = Some(tool_state.cursors.create_cursor(query_id, state));
        }
        notes::append_notes(&mut text, &output.notes);
        if (1..output.total).contains(&(output.paths.len() as u64)) {
            text += &output.format_footer(page_kind, output.cursor.as_deref());
        }
        Ok(ToolReply::new(output, text))
    }
}

/// Describes how the paths of a page were chosen.
#[derive(Clone, Copy, PartialEq, Eq)]
enum PageKind {
    /// The page has the first paths in the requested order.
    Ranked,
    /// The page has all files that are not ignored, and no others.
    Unignored,
    /// The page has paths from `sampled_count` of the `entry_count` top-level entries.
    Sampled { sampled_count: usize, entry_count: usize },
}

impl GlobTool {
    /// Returns the first `limit` matches that are not in `returned_paths`.
    pub fn list_paths(
        &self,
        tool_state: &ToolState,
        call: &CallContext,
        limit: usize,
        returned_paths: &ReturnedPaths,
        cancellation: &CancellationToken,
    ) -> Result<GlobResult, ToolError> {
        if self.pattern.0.is_empty() {
            return Err(ToolError::invalid_argument("pattern", "it is empty. To list every file, use *"));
        }
        let path = self.normalize_path(call);
        paths::resolve_scope(&path, tool_state, call)?;
        let patterns = normalize::expand_glob_variants(&call.root, path.as_ref(), &self.pattern.0);
        tool_state
            .candidate_finder
            .list_glob_matches(&self.build_query(&path, &patterns, call), limit, returned_paths, cancellation)
            .map_err(|error| convert_search_error(error, call))
    }

    /// Returns a sentence that suggests a correction for `pattern`, which matches no file.
    pub fn suggest_pattern(&self, tool_state: &ToolState, call: &CallContext) -> Option<String> {
        globs::suggest_glob(&self.build_query(&self.normalize_path(call), &self.pattern.0, call), tool_state, call)
    }

    /// Returns the paths for the page that follows `returned_paths`, before the byte budget is applied.
    fn list_page(
        &self,
        returned_paths: &ReturnedPaths,
        tool_state: &ToolState,
        call: &CallContext,
    ) -> Result<(GlobResult, PageKind), ToolError> {
        let config = &call.config.search;
        let limit = resolve_page_size(self.limit, config.glob_max_results.get())?;
        let is_sampling = config.sample_over_cap_glob_results;
        let list_limit = if is_sampling { usize::MAX } else { limit };
        let mut result = self.list_paths(tool_state, call, list_limit, returned_paths, &call.create_timeout_token())?;
        if result.total_count <= limit as u64 {
            return Ok((result, PageKind::Ranked));
        }
        if is_sampling {
            let (paths, entry_count) = sample_paths(&result.paths, &result.directory_prefix, limit);
            result.paths = paths;
            return Ok((result, PageKind::Sampled { sampled_count: entry_count.min(limit), entry_count }));
        }
        // Ignored files that overflow the page are usually dependencies or build output, and an arbitrary part of them
        // is of little use. So they start on the second page, unless an argument asks for them or for a page size.
        let has_default_arguments = self.ignored.is_none() && self.limit.is_none() && self.cursor.is_none();
        if has_default_arguments && (1..result.paths.len()).contains(&result.trailing_ignored_count) {
            result.paths.truncate(result.paths.len() - result.trailing_ignored_count);
            result.trailing_ignored_count = 0;
            return Ok((result, PageKind::Unignored));
        }
        Ok((result, PageKind::Ranked))
    }

    fn normalize_path(&self, call: &CallContext) -> String {
        normalize::normalize_path_argument(self.path.as_deref().unwrap_or_default(), call)
    }

    fn build_query<'a>(
        &self,
        path: &'a str,
        patterns: &'a [String],
        call: &'a CallContext,
    ) -> quiver_search::GlobQuery<'a> {
        quiver_search::GlobQuery {
            root: &call.root,
            path: Path::new(path),
            patterns,
            include_ignored: self.ignored != Some(false),
            order: if self.sort == GlobSort::Path { FileOrder::Path } else { FileOrder::Modified },
        }
    }
}

impl GlobOutput {
    /// Converts `result`, with notes that use `hints`.
    pub fn new(result: &GlobResult, hints: &SkipHints) -> GlobOutput {
        let prefix = format_path(&result.directory_prefix);
        let root = match &*prefix {
            "" => ".",
            "/" => "/",
            prefix => prefix.strip_suffix('/').unwrap_or(prefix),
        };
        GlobOutput {
            root: root.to_owned(),
            paths: result.paths.iter().map(|path| format_path(path).into_owned()).collect(),
            total: result.total_count,
            cursor: None,
            source: result.source.into(),
            notes: notes::describe_skipped_paths(&result.skipped_paths, result.total_count == 0, hints),
        }
    }

    /// Renders the paths that fit in `max_bytes` together with the notes and the footer, and drops the other paths.
    fn render_paths(&mut self, page_kind: PageKind, max_bytes: usize) -> String {
        if self.paths.is_empty() {
            return if self.total == 0 { "No files found" } else { "No more files in this result" }.to_owned();
        }
        let mut writer = BoundedWriter::new(max_bytes);
        writer.reserve(notes::format_notes(&self.notes));
        writer.reserve(self.format_footer(page_kind, Some(&generate_cursor_token())));
        let lines = self.paths.iter().enumerate().map(|(index, path)| {
            let separator = if index == 0 { "" } else { "\n" };
            fmt::from_fn(move |formatter| write!(formatter, "{separator}{}", escape_control_characters(path)))
        });
        let path_count = writer.write_page(lines);
        self.paths.truncate(path_count);
        writer.into_string()
    }

    fn format_footer(&self, page_kind: PageKind, cursor: Option<&str>) -> String {
        let detail = match page_kind {
            PageKind::Ranked => String::new(),
            PageKind::Unignored => "; the rest are git-ignored".to_owned(),
            PageKind::Sampled { sampled_count, entry_count } => {
                format!(", sampled across {sampled_count} of {entry_count} top-level entries")
            }
        };
        let continuation = cursor.map_or_else(|| "This is the last page.".into(), notes::format_cursor_hint);
        format!("\n\n(Showing {} of {} paths{detail}. {continuation})", self.paths.len(), self.total)
    }
}

/// Takes `limit` of `paths` round-robin from the top-level entries under `directory_prefix`, so that one large directory
/// cannot fill the page. Returns them grouped by entry, and the number of entries.
fn sample_paths(paths: &[BString], directory_prefix: &[u8], limit: usize) -> (Vec<BString>, usize) {
    let mut entries: HashMap<&[u8], (usize, usize)> = HashMap::new();
    let mut samples: Vec<(usize, usize, &BString)> = Vec::new();
    for path in paths {
        let entry_name = path.strip_prefix(directory_prefix).unwrap_or(path).split_str("/").next().unwrap_or_default();
        let next_entry_index = entries.len();
        let (entry_index, round) = entries.entry(entry_name).or_insert((next_entry_index, 0));
        samples.push((*round, *entry_index, path));
        *round += 1;
    }
    samples.sort_unstable();
    samples.truncate(limit);
    samples.sort_by_key(|&(_, entry_index, _)| entry_index);
    (samples.into_iter().map(|(_, _, path)| path.clone()).collect(), entries.len())
}
