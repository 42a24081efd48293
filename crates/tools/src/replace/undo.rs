//! The `undo` form of `ops_replace`.

use std::path::{Path, PathBuf};

use quiver_files::{Error, Journal, Recovery, UndoRecord};

use super::transaction::open_journal;
use super::{ChangeOutcome, FileCount, ReplaceOutput, ReplyBody, to_tool_error};
use crate::notes::format_count;
use crate::{CallContext, ToolError, ToolState};

/// Undoes the change `id`, whether it completed or was interrupted, and adds what it recovers to `recoveries`.
pub(super) fn undo_change(
    id: &str,
    journal: &Journal<'_>,
    recoveries: &mut Vec<Recovery>,
    call: &CallContext,
) -> Result<ChangeOutcome, ToolError> {
    // The caller has named this change, so its rollback is not limited to the root.
    if let Some(recovery) = journal.recover_record(id, Path::new("")) {
        if !recovery.is_finished {
            return Err(ToolError::invalid_argument("undo", recovery));
        }
        // A version 1 record proves nothing. It is now a completed one, and is undone by content like any other.
        if !recovery.lacks_fingerprints || recovery.unproven_paths.is_empty() {
            let outcome = build_outcome(recovery.restored_paths.clone(), call);
            recoveries.push(recovery);
            return Ok(outcome);
        }
    }
    recoveries.extend(journal.recover_interrupted_changes(call.root.path(), call.root.path()));
    let restored_paths = journal.undo_change(id).map_err(|error| match error {
        Error::UnknownUndoId | Error::ReadRecord { .. } => ToolError::invalid_argument("undo", error),
        error => to_tool_error(error, call),
    })?;
    Ok(build_outcome(restored_paths, call))
}

fn build_outcome(restored_paths: Vec<PathBuf>, call: &CallContext) -> ChangeOutcome {
    let to_file_count = |path: &PathBuf| FileCount { path: call.root.format_display_path(path), count: 1 };
    let total = restored_paths.len() as u64;
    ChangeOutcome {
        summary: format!("Restored {}.", format_count(total, "file", "files")),
        body: ReplyBody::FileList,
        value: ReplaceOutput { total, files: restored_paths.iter().map(to_file_count).collect(), ..Default::default() },
        observed_paths: restored_paths,
    }
}

/// Returns the changes under the root that can be undone, the newest first.
pub fn list_undo_records(tool_state: &ToolState, call: &CallContext) -> Vec<(String, UndoRecord)> {
    let mut records = open_journal(tool_state, call, &|| false).list_records();
    records.retain(|(_, record)| record.paths().any(|path| path.starts_with(call.root.path())));
    records
}
