//! `quiver undo`.

use std::io::{self, Write};

use anyhow::Result;
use clap::Args;
use quiver_tools::replace;
use serde_json::json;

use super::replace::run_and_report;
use super::{ExitStatus, FormatArgs, IndexingArgs, create_tool_context, print_json, print_warning};
use crate::UserPaths;

#[derive(Args)]
pub struct UndoArgs {
    /// The change [default: the latest under this directory]
    id: Option<String>,
    /// List the changes under this directory that can be undone
    #[arg(long, conflicts_with = "id")]
    list: bool,
    #[command(flatten)]
    format: FormatArgs,
}

impl UndoArgs {
    pub fn run(self, user_paths: &UserPaths) -> Result<ExitStatus> {
        let (tool_state, call) = create_tool_context(user_paths, &IndexingArgs { no_index: true })?;
        if self.list {
            let history = replace::list_undo_records(&tool_state, &call);
            let entries = history.iter().map(|(id, record)| {
                (id, record.paths().map(|path| call.root.format_display_path(path)).collect::<Vec<_>>())
            });
            if self.format.json {
                print_json(&entries.map(|(id, paths)| json!({ "undo": id, "files": paths })).collect::<Vec<_>>())?;
            } else {
                for (id, paths) in entries {
                    writeln!(
                        io::stdout(),
                        "{id}  {} file(s): {}",
                        paths.len(),
                        paths[..paths.len().min(3)].join(", ")
                    )?;
                }
            }
            return Ok((!history.is_empty()).into());
        }
        // Undoing a recovery would bring half of a change back, and undoing an unproven change could revert another
        // program's edits, so each takes its id.
        let find_latest_id = || {
            let mut history = replace::list_undo_records(&tool_state, &call).into_iter();
            history.find(|(_, record)| !record.is_recovery && !record.is_unproven).map(|(id, _)| id)
        };
        let Some(id) = self.id.or_else(find_latest_id) else {
            print_warning("there is no change to undo under this directory");
            return Ok(ExitStatus::NoResults);
        };
        let undo = replace::ReplaceTool { undo: Some(id), ..Default::default() };
        run_and_report(&undo, &tool_state, &call, &self.format)?;
        Ok(ExitStatus::Success)
    }
}
