//! The `ops_replace` tool.

mod ambiguity;
mod arguments;
mod reply;
mod report;
mod resolve;
mod selection;
mod transaction;
mod undo;

use std::path::PathBuf;

use quiver_files::{FileChange, Journal, Replacement, ReplacementPlan, WriteAccess};
use quiver_search::{CaseMode, PatternOptions};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use self::reply::{ChangeOutcome, ReplyBody};
pub(crate) use self::report::to_tool_error;
pub use self::undo::list_undo_records;
use crate::arguments::{StringList, parse_encoding};
use crate::grep::pattern;
use crate::notes::format_count;
use crate::{AccessMode, CallContext, Tool, ToolError, ToolReply, ToolState, globs, paths};

const DEFAULT_MAX_REPLACEMENTS: u64 = 1000;
/// The limit on the reply to an applied change. A dry run is for review, so it gets the whole reply limit.
const APPLIED_DIFF_MAX_BYTES: usize = 3000;

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ReplaceTool {
    /// Rust regex
    pub pattern: Option<String>,
    /// May use $1, ${name}, $$
    pub replacement: Option<String>,
    /// File or directory
    pub path: Option<String>,
    #[schemars(with = "Option<String>")]
    pub include: Option<StringList>,
    #[schemars(with = "Option<String>")]
    pub exclude: Option<StringList>,
    pub literal: Option<bool>,
    #[serde(default)]
    pub ignore_case: bool,
    #[serde(default)]
    pub multiline: bool,
    /// Default 1000
    pub max_replacements: Option<u64>,
    #[serde(default)]
    pub dry_run: bool,
    pub encoding: Option<String>,
    /// An earlier change's id
    pub undo: Option<String>,
}

#[derive(Default, Serialize, JsonSchema)]
pub struct ReplaceOutput {
    files: Vec<FileCount>,
    pub total: u64,
    diff: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub undo: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    notes: Vec<String>,
}

#[derive(Serialize, JsonSchema)]
struct FileCount {
    path: String,
    count: u64,
}

impl Tool for ReplaceTool {
    const NAME: &str = "ops_replace";
    const DESCRIPTION: &str = "Replace a pattern in a file or across a tree, all or nothing, keeping encodings and line \
        ends. Needs pattern, replacement and path, or just undo. With path conflict://N or conflict://* and no pattern, resolves to \
        @ours, @theirs, @base, @both or the text given.";
    const MIN_MODE: AccessMode = AccessMode::WorkspaceWrite;

    type Output = ReplaceOutput;

    fn run(mut self, tool_state: &ToolState, call: &CallContext) -> Result<ToolReply<ReplaceOutput>, ToolError> {
        self.check_undo_arguments()?;
        self.split_glob_path(call)?;
        let mut max_bytes = call.config.search.reply_max_bytes.get();
        if !self.dry_run {
            max_bytes = max_bytes.min(APPLIED_DIFF_MAX_BYTES);
        }
        self.run_with_output_limit(max_bytes, tool_state, call)
    }
}

impl ReplaceTool {
    fn is_literal(&self) -> bool {
        self.literal == Some(true)
    }

    fn check_empty_alternatives(&self, pattern: &str) -> Result<(), ToolError> {
        if !self.is_literal()
            && let Some(problem) = pattern::describe_empty_alternative(pattern)
        {
            let advice = "To replace the text as it is, set literal: true (-F). For an optional part, write (a)?";
            return Err(ToolError::invalid_argument("pattern", format_args!("it {problem}. {advice}")));
        }
        if self.literal.is_none() && ambiguity::has_closure_argument(pattern) {
            return Err(ToolError::invalid_argument(
                "pattern",
                "in a regex, (|x| …) has an empty alternative and is not a closure. Set literal: true (-F) for the \
                 text, or literal: false (--regex) for the regex",
            ));
        }
        Ok(())
    }

    /// Returns the plan, and notes about why the pattern may have matched nothing.
    fn build_plan(
        &self,
        tool_state: &ToolState,
        call: &CallContext,
    ) -> Result<(ReplacementPlan, Vec<String>), ToolError> {
        let pattern = self.pattern.as_deref().ok_or_else(|| ToolError::missing_argument("pattern"))?;
        let replacement = self.replacement.as_deref().ok_or_else(|| ToolError::missing_argument("replacement"))?;
        // A blank path would resolve to the whole root.
        let Some(path) = self.path.as_deref().filter(|path| !path.trim().is_empty()) else {
            return Err(ToolError::new(format_args!(
                "{}. For the whole workspace, give \".\"",
                ToolError::missing_argument("path")
            )));
        };
        self.check_empty_alternatives(pattern)?;
        let scope = paths::resolve_scope(path, tool_state, call)?;
        let path = PathBuf::from(path);
        get_write_access(call)
            .check_path(scope.path())
            .map_err(|reason| ToolError::invalid_argument("path", reason))?;

        let selection = self.build_selection(&path, tool_state, call)?;
        let case = if self.ignore_case { CaseMode::Insensitive } else { CaseMode::Sensitive };
        let encoding = self.encoding.as_deref().map(parse_encoding).transpose()?;
        let build_plan = |literal, max_count| {
            let syntax = PatternOptions { case, literal, multiline: self.multiline, ..PatternOptions::default() };
            Replacement::new(pattern, replacement, syntax, scope.clone(), selection.clone(), encoding)
                .and_then(|replacement| {
                    replacement.build_plan(&tool_state.candidate_finder, max_count, &call.create_timeout_token())
                })
                .map_err(|error| to_tool_error(error, call))
        };
        let max_count = self.max_replacements.unwrap_or(DEFAULT_MAX_REPLACEMENTS);
        let plan = build_plan(self.is_literal(), max_count)?;
        // If every match is the pattern's own text, there is nothing to choose between.
        let may_differ = self.literal.is_none() && (plan.has_nonverbatim_match || plan.match_count == 0);
        let may_be_literal = may_differ && ambiguity::is_likely_literal_code(pattern, replacement);
        let verbatim_count = if may_be_literal { build_plan(true, 0)?.match_count } else { 0 };
        report::check_counts(&plan, verbatim_count, max_count)?;

        let mut notes = Vec::new();
        if verbatim_count > 0 {
            let count = format_count(verbatim_count, "time", "times");
            notes.push(format!("`pattern` occurs {count} as plain text. To replace that, set literal: true"));
        } else if plan.match_count == 0 {
            if !self.is_literal() {
                notes.extend(pattern::get_pattern_hint(pattern).map(str::to_owned));
            }
            notes.extend(globs::describe_unmatched_include(&selection, self.include.as_ref(), &path, tool_state, call));
        } else {
            notes.extend(globs::describe_linked_include(&selection.include, &path, call));
        }
        Ok((plan, notes))
    }

    /// Commits `plan`. A dry run only checks that it could be committed.
    fn apply_plan(
        &self,
        mut plan: ReplacementPlan,
        journal: &Journal<'_>,
        call: &CallContext,
    ) -> Result<ChangeOutcome, ToolError> {
        let hidden_note = self.remove_hidden_diffs(&mut plan, call);
        let changes: Vec<&FileChange> = plan
            .files
            .iter()
            .map(|(_, edited)| &edited.change)
            .filter(|change| change.before != change.after)
            .collect();
        let mut undo = None;
        let mut observed_paths = Vec::new();
        if self.dry_run || changes.is_empty() {
            journal.check_changes(&changes).map_err(|error| to_tool_error(error, call))?;
        } else {
            undo = Some(journal.commit_changes(&changes).map_err(|error| to_tool_error(error, call))?);
            observed_paths.extend(changes.iter().map(|change| change.path.clone()));
        }

        let (singular, plural) = if self.pattern.is_some() { ("match", "matches") } else { ("conflict", "conflicts") };
        let counts = report::format_plan_counts(&plan, singular, plural);
        let summary = match &undo {
            Some(id) => format!("Replaced {counts}. To take it back, give undo=\"{id}\"."),
            None if plan.match_count == 0 => "No matches found".to_owned(),
            None if changes.is_empty() => format!("Nothing to change: the {counts} would stay the same."),
            None => format!("Dry run: would replace {counts}."),
        };
        let mut notes = self.build_notes(&plan);
        notes.extend(hidden_note);
        let files = plan.files.iter().map(|(path, edited)| FileCount {
            path: quiver_tree::format_path(path).into_owned(),
            count: edited.edit_count,
        });
        // A caller that resolves one conflict has just read it.
        let is_in_text = self.pattern.is_some() || plan.match_count != 1 || undo.is_none();
        let value = ReplaceOutput { files: files.collect(), total: plan.match_count, diff: String::new(), undo, notes };
        Ok(ChangeOutcome { summary, body: ReplyBody::Diff { files: plan.files, is_in_text }, value, observed_paths })
    }
}

fn get_write_access(call: &CallContext) -> WriteAccess {
    if call.mode == AccessMode::FullAccess {
        WriteAccess::Unrestricted
    } else {
        WriteAccess::WithinRoot(call.root.path().to_owned())
    }
}
