//! The `conflict://` form of `ops_replace`.

use std::path::Path;

use quiver_files::Journal;
use quiver_tree::FileFilter;

use super::{ChangeOutcome, ReplaceTool};
use crate::conflicts::ResolveRequest;
use crate::{CallContext, ToolError, ToolState, parse_encoding, resource};

impl ReplaceTool {
    /// Resolves the conflicts that the URL in `path` selects.
    pub(super) fn resolve_conflicts(
        &self,
        journal: &Journal<'_>,
        tool_state: &ToolState,
        call: &CallContext,
    ) -> Result<ChangeOutcome, ToolError> {
        let url = self.path.as_deref().unwrap_or_default();
        if resource::parse_scheme(url).is_some_and(|scheme| scheme != "conflict") {
            return Err(ToolError::invalid_argument("path", "the only URL that can be changed is conflict://"));
        }
        let (None, Some(replacement)) = (&self.pattern, self.replacement.as_deref()) else {
            return Err(ToolError::new(
                "to resolve a conflict, give no `pattern`, and as `replacement` @ours, @theirs, @base, @both or the text",
            ));
        };
        for (name, is_set) in [("ignoreCase", self.ignore_case), ("multiline", self.multiline)] {
            if is_set {
                return Err(ToolError::invalid_argument(
                    name,
                    "it applies to `pattern`, which conflict:// does not take",
                ));
            }
        }
        let selection = self.build_selection(Path::new("."), tool_state, call)?;
        let request = ResolveRequest {
            url,
            replacement,
            filter: FileFilter::new(&selection).map_err(ToolError::new)?,
            literal: self.literal,
            max_replacements: self.max_replacements,
            encoding: self.encoding.as_deref().map(parse_encoding).transpose()?,
        };
        let resolution = tool_state.conflicts.plan_resolution(&request, call)?;
        let mut outcome = self.apply_plan(resolution.plan, journal, call)?;
        if outcome.value.undo.is_some()
            && let Some(file) = &resolution.partial_file
        {
            tool_state.conflicts.refresh_locations(file, call);
        }
        outcome.value.notes.extend(resolution.notes);
        Ok(outcome)
    }
}
