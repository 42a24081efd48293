//! Lists the instruction files that a directory would load.

use std::path::Path;

use quiver_tools::instructions::{self, InstructionsTool};
use quiver_tools::{CallContext, Message};
use serde_json::{Value, json};

/// Returns `{files}`, in which each file has its `displayPath` and a `status` message: its source, or why it is skipped.
pub fn preview_instructions(directory: &str, call: &CallContext) -> anyhow::Result<Value> {
    let path = call.root.to_absolute_path(Path::new(directory));
    if let Err(error) = path.metadata() {
        let text = format!("cannot open {}: {error}", path.display());
        return Err(Message::from_cause("file:open-failed", text, Message::from(&error)).with_path(&path).into());
    }
    // The tool would report invalid settings without their message code.
    instructions::resolve_settings(call)?;
    let output = InstructionsTool { path: Some(directory.to_owned()) }.run_with_output_limit(usize::MAX, call)?.value;
    let mut files = Vec::new();
    for file in output.files {
        let code = match file.source {
            "cwd" => "loaded:cwd",
            "project" => "loaded:project",
            "global" => "loaded:global",
            _ => "loaded:parents",
        };
        let status = Message::new(code, format!("{} · {} B", file.source, file.bytes)).with_parameter(file.bytes);
        files.push(json!({ "displayPath": file.display_path, "status": status }));
    }
    for file in output.skipped_files {
        files.push(json!({ "displayPath": file.display_path, "status": file.reason_message }));
    }
    Ok(json!({ "files": files }))
}
