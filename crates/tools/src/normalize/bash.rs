//! Normalizes the arguments of `ops_bash`.

use super::names::take_argument;
use super::values::{is_blank, parse_embedded_json};
use super::{ArgumentRules, Arguments};
use crate::ToolError;
use crate::bash::quote_words;

pub(crate) const RULES: ArgumentRules = ArgumentRules {
    aliases: &[
        ("command", &["cmd", "script"]),
        ("background", &["run_in_background", "is_background"]),
        ("workdir", &["cwd", "dir", "directory", "working_directory"]),
    ],
    hidden_arguments: &["timeout", "timeout_seconds", "max_output_tokens", "yield_time_ms"],
    rewrite: normalize_arguments,
    ..ArgumentRules::DEFAULT
};

fn normalize_arguments(mut arguments: Arguments) -> Result<Arguments, ToolError> {
    // These ask for approval to run outside a sandbox, and every command runs outside one.
    take_argument(&mut arguments, &["with_escalated_permissions", "dangerously_disable_sandbox", "prefix_rule"]);
    if let Some(sandbox) = take_argument(&mut arguments, &["sandbox_permissions"])
        && !is_blank(&sandbox)
        && !["use_default", "require_escalated", "danger-full-access"].iter().any(|&name| sandbox == name)
    {
        let problem = format_args!("{sandbox} cannot be enforced, because commands run without a sandbox. Omit it");
        return Err(ToolError::invalid_argument("sandbox_permissions", problem));
    }
    for (_, command) in arguments.iter_mut().filter(|(name, _)| ["command", "cmd"].contains(&name.as_str())) {
        // The test command `[ "$x" ]` is also valid JSON.
        let is_command_line = command.as_str().is_some_and(|text| !text.starts_with("[\""));
        if !is_command_line
            && let Ok(words) = serde_json::from_value::<Vec<String>>(parse_embedded_json(command.clone()))
        {
            *command = build_command_line(&words)?.into();
        }
    }
    Ok(arguments)
}

/// Converts `words`, a program and its arguments as Codex sends them, to a bash command line.
fn build_command_line(words: &[String]) -> Result<String, ToolError> {
    // A quoted `&&` would pass the second command's operands to the first command, which may be `rm`.
    let operator = words.iter().find(|word| word.trim_start_matches(['1', '2']).starts_with(['&', '|', ';', '<', '>']));
    match (words, operator) {
        ([line], _) => Ok(line.clone()),
        ([shell, flag, line], _) if shell == "bash" && ["-c", "-lc"].contains(&flag.as_str()) => Ok(line.clone()),
        (_, Some(operator)) => Err(ToolError::invalid_argument(
            "command",
            format_args!("a list of words cannot hold `{operator}`. Give one string"),
        )),
        _ => quote_words(words),
    }
}
