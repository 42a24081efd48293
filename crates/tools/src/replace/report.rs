//! The notes and the error messages of `ops_replace`.

use std::fmt::Write;
use std::path::PathBuf;

use quiver_files::{Error, FileError, ReplacementPlan, is_hidden_below};
use quiver_tree::{PathSample, SkippedPaths};

use super::ReplaceTool;
use crate::error::convert_search_error;
use crate::notes::{self, SkipHints, escape_control_characters, format_count};
use crate::{CallContext, ToolError, resource};

const SKIP_HINTS: SkipHints = SkipHints {
    ignored: "give one as path",
    hidden: "",
    linked: "give one as path",
    binary: "binary files are never changed",
};

/// Returns a phrase such as `3 matches in 2 files`, with the noun `singular` or `plural`.
pub(super) fn format_plan_counts(plan: &ReplacementPlan, singular: &str, plural: &str) -> String {
    format!(
        "{} in {}",
        format_count(plan.match_count, singular, plural),
        format_count(plan.file_count, "file", "files")
    )
}

/// Refuses a plan whose pattern also occurs `verbatim_count` times as plain text, or that is over `max_count`.
pub(super) fn check_counts(plan: &ReplacementPlan, verbatim_count: u64, max_count: u64) -> Result<(), ToolError> {
    let counts = format_plan_counts(plan, "match", "matches");
    if verbatim_count > 0 && plan.match_count > 0 {
        return Err(ToolError::new(format_args!(
            "Nothing was changed: `pattern` occurs {} as plain text, but as a regex it has {counts}, including other \
             text. Set literal: true (-F) for the text, or literal: false (--regex) for the regex",
            format_count(verbatim_count, "time", "times")
        )));
    }
    if plan.match_count > max_count {
        return Err(ToolError::new(format_args!(
            "Nothing was changed: {counts} are over `maxReplacements` ({max_count}). Raise it, or narrow the pattern or path"
        )));
    }
    Ok(())
}

impl ReplaceTool {
    /// Clears the diff of each hidden file that `path` does not name, and returns a note that lists those files.
    pub(super) fn remove_hidden_diffs(&self, plan: &mut ReplacementPlan, call: &CallContext) -> Option<String> {
        let path = self.path.as_deref().unwrap_or_default();
        let named_path = match resource::parse_scheme(path) {
            // A conflict's number names its file.
            Some(_) if !path.contains('*') => return None,
            Some(_) => quiver_git::find_work_tree_root(call.root.path()).unwrap_or(call.root.path()).to_owned(),
            None => quiver_os::canonicalize_path(&call.root.to_absolute_path(path.as_ref())).unwrap_or_default(),
        };
        let mut hidden_files = PathSample::default();
        for (display_path, edited) in &mut plan.files {
            if !edited.diff.is_empty() && is_hidden_below(&named_path, &edited.change.path) {
                edited.diff.clear();
                hidden_files.add(display_path);
            }
        }
        (hidden_files.count > 0)
            .then(|| format!("The diff omits hidden files: {}", notes::format_path_sample(&hidden_files)))
    }

    /// Returns the notes about skipped files, and about escapes that `replacement` does not expand.
    pub(super) fn build_notes(&self, plan: &ReplacementPlan) -> Vec<String> {
        let mut notes = Vec::new();
        // Ignored directories are always reported, because they may contain the pattern even if other files matched.
        for (reason, paths) in [
            ("ignored", &plan.omitted_files.skipped_paths.ignored),
            ("hidden and untracked", &plan.untracked_hidden_matches),
            ("part of a git directory", &plan.git_matches),
        ] {
            if paths.count > 0 {
                let paths = notes::format_path_sample(paths);
                notes.push(format!("Left alone, as {reason}: {paths} ({})", SKIP_HINTS.ignored));
            }
        }
        let other_paths = SkippedPaths { ignored: Default::default(), ..plan.omitted_files.skipped_paths.clone() };
        notes.extend(notes::describe_skipped_paths(&other_paths, plan.match_count == 0, &SKIP_HINTS));
        notes.extend(notes::describe_binary_matches(&plan.omitted_files.binary_matches, &SKIP_HINTS));
        notes.extend(plan.omitted_files.guessed_path.as_ref().map(|path| notes::describe_guessed_encoding(path)));
        if self.is_literal() || plan.match_count == 0 {
            return notes;
        }
        // sed and JavaScript expand these escapes.
        let replacement = self.replacement.as_deref().unwrap_or_default();
        if replacement.contains(r"\1") || replacement.contains(r"\n") {
            notes.push("A backslash in the replacement is written as it is. A group is $1".to_owned());
        }
        if replacement.contains("$&") {
            notes.push("$& is written as it is. The whole match is $0".to_owned());
        }
        notes
    }
}

/// Converts `error` to a reply that says whether anything was changed.
pub(crate) fn to_tool_error(error: Error, call: &CallContext) -> ToolError {
    match error {
        Error::Interrupted(interruption) => convert_search_error(interruption.into(), call),
        Error::Search(error) => convert_search_error(error, call),
        Error::UnknownGroup(_) => ToolError::invalid_argument("replacement", error),
        Error::Unfinished { .. } => ToolError::new(error),
        Error::Files(files) => ToolError::new(format_file_errors(&files, call)),
        Error::ChangeTooLarge
        | Error::LockTimeout(_)
        | Error::UnknownUndoId
        | Error::ReadRecord { .. }
        | Error::WriteRecord { .. } => ToolError::new(format_args!("Nothing was changed: {error}")),
    }
}

fn format_file_errors(files: &[(PathBuf, FileError)], call: &CallContext) -> String {
    const MAX_LISTED_FILES: usize = 8;
    let mut message = "Nothing was changed.".to_owned();
    for (path, error) in files.iter().take(MAX_LISTED_FILES) {
        _ = write!(message, "\n{}: {error}", escape_control_characters(&call.root.format_display_path(path)));
    }
    if files.len() > MAX_LISTED_FILES {
        _ = write!(message, "\n… and {} more", files.len() - MAX_LISTED_FILES);
    }
    message
}
