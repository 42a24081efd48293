//! DSH's two uses of the `instructions` tool: updating a model, and listing the files for a person.

use std::num::NonZero;
use std::sync::Arc;

use quiver_tools::{CallContext, ToolError, ToolReply, instructions};
use rmcp::model::JsonObject;
use serde_json::{Value, json};

use super::InstructionState;

/// Returns the message about the instruction files that differ from `state`. Fails if `arguments` has a value.
pub fn build_update(
    state: &InstructionState,
    arguments: &JsonObject,
    call: &CallContext,
) -> Result<ToolReply<Value>, ToolError> {
    if let Some((name, _)) = arguments.iter().find(|(_, value)| !value.is_null() && *value != "") {
        return Err(ToolError::invalid_argument(name, "a session's instructions are those of its root. Leave it out"));
    }
    let reply = instructions::build_update(&state.reported_files, &state.touched_paths, call)?;
    let mut value = json!({ "files": [] });
    if !reply.value.is_empty() {
        value["changes"] = json!(reply.value);
    }
    Ok(ToolReply::new(value, reply.text))
}

/// Returns `call` without a reply budget if it has `dshHome`, which DSH sends only for a program or a person.
pub fn lift_reply_limit(call: &CallContext) -> CallContext {
    let mut call = call.clone();
    if call.host.global_instructions_directory.is_some() {
        Arc::make_mut(&mut call.config).search.reply_max_bytes = NonZero::<usize>::MAX;
    }
    call
}
