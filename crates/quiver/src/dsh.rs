//! The extensions of MCP that `quiver mcp --host` offers to the DeepSeek Harness (DSH) plugin.

mod card;
mod instructions;
mod meta;
mod requests;
mod settings;

pub use meta::{RequestMeta, build_listing_meta, build_tool_meta};
use quiver_tools::instructions::InstructionsTool;
use quiver_tools::{CallContext, Tool, ToolDescriptor, ToolError, ToolReply, ToolState};
pub use requests::{get_prewarm_root, handle_request};
use rmcp::model::{JsonObject, MetaObject};
use serde_json::Value;

pub use self::meta::InstructionState;

/// Calls `tool` for DSH, and returns its reply with the `_meta` of the result.
pub fn call_tool(
    tool: &ToolDescriptor,
    arguments: JsonObject,
    instruction_state: Option<InstructionState>,
    tool_state: &ToolState,
    call: &CallContext,
) -> Result<(ToolReply<Value>, MetaObject), ToolError> {
    let omits_counts = arguments.get("output").is_some_and(|output| output == "files");
    let reply = match (tool.name, instruction_state) {
        (InstructionsTool::NAME, Some(state)) => instructions::build_update(&state, &arguments, call)?,
        (InstructionsTool::NAME, None) => tool.call(arguments, tool_state, &instructions::lift_reply_limit(call))?,
        _ => tool.call(arguments, tool_state, call)?,
    };
    let card = card::build_card(tool.name, &reply, omits_counts, call.config.search.search_meta_max_bytes.get());
    let meta = meta::build_result_meta(card, &reply.observed_paths);
    Ok((reply, meta))
}
