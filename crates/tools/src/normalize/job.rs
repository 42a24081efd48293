//! Normalizes the arguments of `ops_job`.

use super::names::take_argument;
use super::values::is_blank;
use super::{ArgumentRules, Arguments};
use crate::ToolError;

pub(crate) const RULES: ArgumentRules = ArgumentRules {
    aliases: &[("jobId", &["id", "job", "task_id", "bash_id", "shell_id"]), ("waitMs", &["timeout_ms"])],
    hidden_arguments: &["timeout"],
    rewrite: normalize_arguments,
    ..ArgumentRules::DEFAULT
};

/// Supplies a missing `action`: `list` if there is no other argument, and otherwise `output`.
fn normalize_arguments(mut arguments: Arguments) -> Result<Arguments, ToolError> {
    let action = take_argument(&mut arguments, &["action"]).filter(|action| !is_blank(action));
    let action = action.unwrap_or_else(|| if arguments.values().all(is_blank) { "list" } else { "output" }.into());
    arguments.insert("action".into(), action);
    Ok(arguments)
}
