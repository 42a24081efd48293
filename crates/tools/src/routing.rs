//! Builds the prompt that tells a model which tool to use for which task.

use serde::Serialize;

use crate::Config;

/// A sentence of the prompt, which applies only if all of `required_tools` are available.
#[derive(Serialize)]
pub struct RoutingHint {
    #[serde(rename = "needs")]
    required_tools: &'static [&'static str],
    text: String,
}

/// Pairs the required tools with each built-in hint. The hints total less than 600 bytes.
const ROUTING_HINTS: [(&[&str], &str); 9] = [
    (&[], "Prefer these tools to shell commands."),
    (&["grep"], "grep: file contents (indexed, instant)."),
    (&["glob"], "glob: files by path."),
    (&["everything_search"], "everything_search: files anywhere on this machine."),
    (&["ops_read"], "ops_read: several files, ranges or PDFs at once."),
    (&["ops_replace"], "ops_replace: renames, bulk edits, merge conflicts."),
    (&[], "If a call fails, mend its arguments rather than use a shell."),
    (&["ops_bash"], "Run other commands with ops_bash, and mend a bash error in bash."),
    (&["ops_bash", "pwsh"], "Use pwsh (PowerShell 7) only for native Windows work: cmdlets, the registry, services."),
];

/// Returns the built-in hints and `[ops] extraGuidance`, or nothing if `[ops] promptPolicy` is false.
pub fn list_routing_hints(config: &Config) -> Vec<RoutingHint> {
    if !config.ops.prompt_policy {
        return Vec::new();
    }
    let mut hints =
        Vec::from(ROUTING_HINTS.map(|(required_tools, text)| RoutingHint { required_tools, text: text.to_owned() }));
    let extra_guidance = config.ops.extra_guidance.trim();
    if !extra_guidance.is_empty() {
        hints.push(RoutingHint { required_tools: &[], text: extra_guidance.to_owned() });
    }
    hints
}

/// Joins the hints whose required tools all satisfy `is_available`.
pub fn build_prompt(config: &Config, is_available: impl Fn(&str) -> bool) -> String {
    let mut hints = list_routing_hints(config);
    hints.retain(|hint| hint.required_tools.iter().all(|tool| is_available(tool)));
    hints.into_iter().map(|hint| hint.text).collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn full_prompt_is_under_600_bytes() {
        let prompt = build_prompt(&Config::default(), |_| true);
        assert!(prompt.len() < 600 && prompt.contains("pwsh"), "{prompt}");
        assert!(!build_prompt(&Config::default(), |tool| tool != "ops_bash").contains("pwsh"));
    }
}
