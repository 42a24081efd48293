//! The `_meta` objects that the plugin and the server exchange. `plugin/src/protocol.ts` declares the same shapes.

use std::collections::HashMap;
use std::path::PathBuf;

use quiver_tools::bash::BashTool;
use quiver_tools::glob::GlobTool;
use quiver_tools::grep::GrepTool;
use quiver_tools::instructions::ReportedFile;
use quiver_tools::job::JobTool;
use quiver_tools::replace::ReplaceTool;
use quiver_tools::resource::HostResource;
use quiver_tools::{AccessMode, Config, HostContext, LogPosition, Secret, Tool, ToolDescriptor, ToolError, routing};
use rmcp::model::{JsonObject, MetaObject};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

/// The `_meta` of a request.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct RequestMeta {
    pub root: Option<PathBuf>,
    pub mode: Option<AccessMode>,
    pub session: Option<String>,
    /// The config tables from the plugin's entry in the DSH profile.
    pub config: Option<JsonObject>,
    /// The config tables from the settings page. They override `config`.
    pub settings: Option<JsonObject>,
    #[serde(rename = "told")]
    pub instruction_state: Option<InstructionState>,
    schemes: Vec<String>,
    resources: HashMap<String, ResourceMeta>,
    credentials: HashMap<String, Secret>,
    follow: Option<FollowMeta>,
    dsh_home: Option<PathBuf>,
}

/// The instruction files that a model has received, and the files that it has read or changed.
#[derive(Deserialize)]
pub struct InstructionState {
    #[serde(rename = "seen")]
    pub(super) reported_files: Vec<ReportedFile>,
    #[serde(rename = "touched")]
    pub(super) touched_paths: Vec<PathBuf>,
}

/// The wire form of [`HostResource`].
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ResourceMeta {
    content: String,
    source_path: Option<PathBuf>,
    notes: Vec<String>,
    error: Option<String>,
}

/// The wire form of [`LogPosition`].
#[derive(Deserialize)]
struct FollowMeta {
    from: Option<u64>,
    known: u64,
}

impl RequestMeta {
    pub fn parse(meta: &impl Serialize) -> Result<RequestMeta, ToolError> {
        serde_json::to_value(meta)
            .and_then(serde_json::from_value)
            .map_err(|error| ToolError::invalid_argument("_meta", error))
    }

    pub fn into_host_context(self) -> HostContext {
        let mut resources = HashMap::new();
        for (url, ResourceMeta { content, source_path, notes, error }) in self.resources {
            resources.insert(url, HostResource { content, source_path, notes, error });
        }
        HostContext {
            name: "DSH",
            schemes: self.schemes,
            resources,
            credentials: self.credentials,
            log_position: self
                .follow
                .map(|follow| LogPosition { start_offset: follow.from, known_bytes: follow.known }),
            global_instructions_directory: self.dsh_home,
        }
    }
}

/// Returns the `_meta` of `tool` in a `tools/list` result.
pub fn build_tool_meta(tool: &ToolDescriptor) -> MetaObject {
    // An agent that DSH denies the stock peer is not offered `tool` either.
    let stock_peer = match tool.name {
        ReplaceTool::NAME => "edit",
        BashTool::NAME | JobTool::NAME if cfg!(windows) => "pwsh",
        BashTool::NAME | JobTool::NAME => "bash",
        _ => "grep",
    };
    to_meta_object(json!({
        "replacesStock": matches!(tool.name, GrepTool::NAME | GlobTool::NAME),
        "stockPeer": stock_peer,
        "credentials": tool.credential_variables,
        "minMode": tool.min_mode,
    }))
}

/// Returns the `_meta` of a `tools/list` result.
pub fn build_listing_meta(config: &Config, notices: &[String]) -> MetaObject {
    to_meta_object(json!({
        "notices": notices,
        "policy": {
            "routing": routing::list_routing_hints(config),
            "denied": config.ops.get_denied_tools(),
            "timeoutMs": config.ops.tool_call_timeout_ms,
        },
    }))
}

/// Returns the `_meta` of a `tools/call` result.
pub(super) fn build_result_meta(card: Option<Value>, observed_paths: &[PathBuf]) -> MetaObject {
    let mut meta = JsonObject::new();
    if let Some(card) = card {
        meta.insert("card".into(), card);
    }
    let observed_paths: Vec<&str> = observed_paths.iter().filter_map(|path| path.to_str()).collect();
    if !observed_paths.is_empty() {
        meta.insert("observed".into(), observed_paths.into());
    }
    MetaObject(meta)
}

fn to_meta_object(object: Value) -> MetaObject {
    let Value::Object(members) = object else { unreachable!("callers pass an object literal") };
    MetaObject(members)
}
