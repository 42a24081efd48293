//! Converts a page to the structured output of `grep`.

use std::collections::BTreeMap;

use quiver_search::{FileMatches, PageResult, ResultRow};
use quiver_tree::format_path;
use schemars::JsonSchema;
use serde::Serialize;

use super::GrepPage;
use crate::result_source::ResultSource;

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct GrepOutput {
    #[serde(skip_serializing_if = "Option::is_none")]
    matches: Option<Vec<LineMatch>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    files: Option<Vec<FileCount>>,
    pub total: u64,
    total_exact: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    cursor: Option<String>,
    git: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    saved_to: Option<String>,
    source: ResultSource,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    notes: Vec<String>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct LineMatch {
    path: String,
    line_number: u64,
    line: String,
    /// Of a definition.
    #[serde(skip_serializing_if = "Option::is_none")]
    kind: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    first_line: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    last_line: Option<u64>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    before: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    after: Vec<String>,
}

#[derive(Serialize, JsonSchema)]
struct FileCount {
    path: String,
    count: u64,
}

impl GrepPage {
    pub fn into_output(self) -> GrepOutput {
        let PageResult { files, total_lines, is_total_exact, source, .. } = self.result;
        let mut output = GrepOutput {
            matches: None,
            files: None,
            total: total_lines,
            total_exact: is_total_exact,
            cursor: self.cursor,
            git: files
                .iter()
                .filter_map(|file| Some((format_path(&file.path).into_owned(), file.status_code?.to_string())))
                .collect(),
            saved_to: self.saved_path,
            source: source.into(),
            notes: self.notes,
        };
        if self.output_mode.has_lines() {
            output.matches =
                Some(files.into_iter().flat_map(|file| to_line_matches(file, self.after_context)).collect());
        } else {
            let to_file_count =
                |file: &FileMatches| FileCount { path: format_path(&file.path).into_owned(), count: file.match_count };
            output.files = Some(files.iter().map(to_file_count).collect());
        }
        output
    }
}

/// Groups the rows of `file` by match. A context line belongs to the previous match if it is within `after_context`
/// lines of it, and otherwise to the next match.
fn to_line_matches(file: FileMatches, after_context: u64) -> Vec<LineMatch> {
    let mut matches: Vec<LineMatch> = Vec::new();
    let mut before = Vec::new();
    for ResultRow { line_number, is_match, text, definition } in file.rows {
        if is_match {
            matches.push(LineMatch {
                path: format_path(&file.path).into_owned(),
                line_number,
                line: text,
                first_line: definition.as_ref().map(|definition| definition.first_line),
                last_line: definition.as_ref().map(|definition| definition.last_line),
                kind: definition.map(|definition| definition.kind),
                before: std::mem::take(&mut before),
                after: Vec::new(),
            });
        } else if let Some(previous_match) = matches.last_mut()
            && line_number <= previous_match.line_number + after_context
        {
            previous_match.after.push(text);
        } else {
            before.push(text);
        }
    }
    matches
}
