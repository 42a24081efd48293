//! Runs one `ops_replace` call under the write lock, after recovering any interrupted change.

use std::path::{Path, PathBuf};
use std::time::Duration;

use quiver_files::{Journal, Recovery};

use super::{ChangeOutcome, ReplaceOutput, ReplaceTool, get_write_access, to_tool_error, undo};
use crate::{AccessMode, CallContext, ToolError, ToolReply, ToolState, resource};

impl ReplaceTool {
    /// Runs the call, and renders its reply within `max_bytes`.
    pub fn run_with_output_limit(
        &self,
        max_bytes: usize,
        tool_state: &ToolState,
        call: &CallContext,
    ) -> Result<ToolReply<ReplaceOutput>, ToolError> {
        let mut tool = self.clone();
        tool.normalize_path(call)?;
        let is_cancelled = || call.cancellation.check().is_err();
        let journal = open_journal(tool_state, call, &is_cancelled);
        let mut recoveries = Vec::new();
        let result = if self.dry_run {
            tool.plan_and_apply(&journal, tool_state, call)
        } else {
            tool.run_exclusively(&journal, &mut recoveries, tool_state, call)
        };
        let recovery_notes = recoveries.iter().filter(|recovery| recovery.should_report()).map(Recovery::to_string);
        let mut outcome = match result {
            Ok(outcome) => outcome,
            Err(error) => {
                let mut message = error.to_string();
                message.extend(recovery_notes.map(|note| format!("\n(Note: {note}.)")));
                return Err(ToolError::new(message));
            }
        };
        outcome.value.notes.splice(..0, recovery_notes);
        Ok(outcome.into_reply(max_bytes))
    }

    /// Holds the write lock from before the files are read until they are written, so that concurrent calls each
    /// build on the result of the one before.
    fn run_exclusively(
        &self,
        journal: &Journal<'_>,
        recoveries: &mut Vec<Recovery>,
        tool_state: &ToolState,
        call: &CallContext,
    ) -> Result<ChangeOutcome, ToolError> {
        let root = call.root.path();
        let target_path = self.find_target_path(journal, call).unwrap_or_else(|| root.to_owned());
        let timeout = Duration::from_millis(call.config.search.timeout_ms.get());
        let _lock = journal.lock_paths(&[root, &target_path], timeout).map_err(|error| to_tool_error(error, call))?;
        if let Some(id) = self.undo.as_deref().map(str::trim) {
            return undo::undo_change(id, journal, recoveries, call);
        }
        *recoveries = journal.recover_interrupted_changes(root, &target_path);
        for recovery in recoveries.iter() {
            if let Some(path) =
                recovery.remaining_paths.iter().find(|path| !path.starts_with(root) && path.starts_with(&target_path))
            {
                return Err(ToolError::new(format_args!(
                    "Nothing was changed: {} holds part of an interrupted change. First roll that back with undo=\"{}\"",
                    path.display(),
                    recovery.id
                )));
            }
        }
        self.plan_and_apply(journal, tool_state, call)
    }

    /// Returns the resolved path under which this call writes, if that may be outside the root.
    fn find_target_path(&self, journal: &Journal<'_>, call: &CallContext) -> Option<PathBuf> {
        if call.mode != AccessMode::FullAccess {
            return None;
        }
        let Some(id) = &self.undo else {
            let path = self.path.as_deref()?;
            if resource::parse_scheme(path).is_some() {
                return quiver_git::find_work_tree_root(call.root.path()).map(Path::to_owned);
            }
            return quiver_os::canonicalize_path(&call.root.to_absolute_path(path.as_ref())).ok();
        };
        let record = journal.find_record(id.trim())?;
        let mut ancestors = record.paths().next()?.ancestors();
        ancestors.find(|ancestor| record.paths().all(|path| path.starts_with(ancestor))).map(Path::to_owned)
    }

    fn plan_and_apply(
        &self,
        journal: &Journal<'_>,
        tool_state: &ToolState,
        call: &CallContext,
    ) -> Result<ChangeOutcome, ToolError> {
        if self.path.as_deref().and_then(resource::parse_scheme).is_some() {
            return self.resolve_conflicts(journal, tool_state, call);
        }
        let (plan, hints) = self.build_plan(tool_state, call)?;
        let mut outcome = self.apply_plan(plan, journal, call)?;
        outcome.value.notes.extend(hints);
        Ok(outcome)
    }
}

pub(super) fn open_journal<'a>(
    tool_state: &ToolState,
    call: &CallContext,
    is_cancelled: &'a (dyn Fn() -> bool + Sync),
) -> Journal<'a> {
    Journal { directory: tool_state.state_directory.join("undo"), access: get_write_access(call), is_cancelled }
}
