//! Refuses combinations of `ops_replace` arguments that contradict each other.

use super::ReplaceTool;
use crate::ToolError;

impl ReplaceTool {
    /// Refuses `undo` with any other argument. An empty string and `false` are placeholders that request nothing.
    pub(super) fn check_undo_arguments(&self) -> Result<(), ToolError> {
        // There is no `..`, so a new field does not compile until it is listed here.
        let ReplaceTool {
            undo,
            pattern,
            replacement,
            path,
            include,
            exclude,
            literal,
            ignore_case,
            multiline,
            max_replacements,
            dry_run,
            encoding,
        } = self;
        let arguments = [
            ("pattern", pattern.is_some()),
            ("replacement", replacement.as_ref().is_some_and(|text| !text.is_empty())),
            ("path", path.is_some()),
            ("include", include.is_some()),
            ("exclude", exclude.is_some()),
            ("literal", *literal == Some(true)),
            ("ignoreCase", *ignore_case),
            ("multiline", *multiline),
            ("maxReplacements", max_replacements.is_some()),
            ("dryRun", *dry_run),
            ("encoding", encoding.is_some()),
        ];
        let names: Vec<&str> = arguments.iter().filter(|(_, is_given)| *is_given).map(|(name, _)| *name).collect();
        if undo.is_none() || names.is_empty() {
            return Ok(());
        }
        let problem = "it restores a whole change and takes no other argument";
        Err(ToolError::invalid_argument("undo", format_args!("{problem}. Remove `{}`", names.join("`, `"))))
    }
}
