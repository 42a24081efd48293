//! `quiver mcp`: serves the tools over the Model Context Protocol.

mod config_cache;
mod roots;
mod stdio;

use std::fmt::Display;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail};
use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use quiver_os::CancellationToken;
use quiver_search::Root;
use quiver_tools::{
    AccessMode, CallContext, TOOL_REGISTRY, ToolDescriptor, ToolError, ToolState, format_name_suggestion, job, routing,
};
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, CustomNotification, CustomRequest,
    CustomResult, ErrorCode, Implementation, JsonObject, ListToolsResult, PaginatedRequestParams, ServerCapabilities,
    ServerConfig, Tool, ToolAnnotations,
};
use rmcp::service::{NotificationContext, RequestContext};
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use tokio::sync::Mutex;

use self::config_cache::ConfigCache;
use crate::cli::print_warning;
use crate::{UserPaths, dsh};

const DEADLINE_POLL_INTERVAL: Duration = Duration::from_millis(250);

#[derive(Args)]
pub struct McpArgs {
    /// Where relative paths start [default: the client's first root, else the working directory]
    #[arg(long, value_name = "DIR")]
    root: Option<PathBuf>,
    /// What the tools may do [default: workspace-write, or read-only if the default root is the home directory or /]
    #[arg(long, value_parser = PossibleValuesParser::new(["read-only", "workspace-write", "full-access"])
        .try_map(|mode| serde_json::from_value::<AccessMode>(mode.into())))]
    mode: Option<AccessMode>,
    /// The session that jobs belong to. Give the same one to reclaim them [default: a new one]
    #[arg(long, value_name = "ID")]
    session: Option<String>,
    /// Offer only these tools
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    tools: Vec<String>,
    /// Add output schemas and structured results, for programs
    #[arg(long)]
    structured: bool,
    /// Serve a host of many sessions: each call brings its root, mode, session and config in `_meta`
    #[arg(long)]
    host: bool,
    /// Scan, without starting or using the service
    #[arg(long)]
    no_index: bool,
}

/// Serves MCP on standard input and output until the client disconnects.
pub fn run_server(user_paths: &UserPaths, mut options: McpArgs) -> Result<()> {
    check_tool_names(&options.tools)?;
    let (config, notices) = user_paths.load_config()?;
    for notice in &notices {
        print_warning(notice);
    }
    let tool_state = Arc::new(user_paths.create_tool_state((!options.no_index).then(|| user_paths.create_client())));
    let session = options.session.get_or_insert_with(|| format!("mcp-{:016x}", fastrand::u64(..)));
    if options.mode == Some(AccessMode::FullAccess) {
        job::spawn_heartbeat_thread(tool_state.get_job_store(), session.clone(), &config);
    }
    // Some releases of Cursor do not expand this variable in the user-level mcp.json.
    options.root.take_if(|root| root.as_os_str() == "${workspaceFolder}");
    let root = options.root.as_deref().map(Root::new).transpose()?;
    if let Some(root) = &root {
        tool_state.candidate_finder.start_background_indexing(root);
    }
    let server = McpServer {
        tool_state,
        user_paths: user_paths.clone(),
        config: ConfigCache::new(config),
        notices,
        root: Mutex::new(root),
        options,
    };

    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build()?;
    let result =
        runtime.block_on(async { anyhow::Ok(server.serve(stdio::StdioTransport::open()?).await?.waiting().await?) });
    // Running calls are already cancelled and no client can receive their results, so the runtime does not wait for them.
    quiver_os::wait_for_termination_guards();
    runtime.shutdown_background();
    quiver_protocol::wait_for_pending_spawn();
    result.map(drop)
}

/// Fails if one of `names` is not a tool.
fn check_tool_names(names: &[String]) -> Result<()> {
    for name in names {
        if !TOOL_REGISTRY.iter().any(|tool| tool.name == name) {
            let suggestion = format_name_suggestion(name, TOOL_REGISTRY.iter().map(|tool| tool.name));
            bail!("unknown tool `{name}` in --tools.{suggestion}");
        }
    }
    Ok(())
}

pub struct McpServer {
    options: McpArgs,
    tool_state: Arc<ToolState>,
    pub user_paths: UserPaths,
    pub config: ConfigCache,
    /// The notices about the config file.
    notices: Vec<String>,
    /// The default root. Without `--root`, it is `None` until the client has been asked for its roots.
    root: Mutex<Option<Root>>,
}

/// The state that the server derives from a request's `_meta` and its own options.
pub struct Request {
    pub call: CallContext,
    /// The notices about the config overrides in the request.
    notices: Vec<String>,
    instruction_state: Option<dsh::InstructionState>,
}

/// Cancels a call when its request ends, however that happens.
struct CancelOnDrop(CancellationToken);

impl Drop for CancelOnDrop {
    fn drop(&mut self) {
        self.0.cancel();
    }
}

impl McpServer {
    /// Resolves the root, mode, session and config of a request. Its `_meta` is read only under `--host`.
    pub async fn build_request(&self, context: &RequestContext<RoleServer>) -> Result<Request, ToolError> {
        let mut meta =
            if self.options.host { dsh::RequestMeta::parse(&context.meta)? } else { dsh::RequestMeta::default() };
        let root = match &meta.root {
            Some(root) => Root::new(root)
                .map_err(|error| ToolError::new(format_args!("the session's directory is unusable: {error}")))?,
            None => self.get_default_root(&context.peer).await?,
        };
        let layered = self.config.apply_layers(meta.config.take().into_iter().chain(meta.settings.take()).collect())?;
        let mode = match meta.mode.or(self.options.mode) {
            Some(mode) => mode,
            None if self.options.root.is_none() && root.is_home_or_ancestor() => AccessMode::ReadOnly,
            None => AccessMode::WorkspaceWrite,
        };
        let session = meta.session.take().or_else(|| self.options.session.clone()).unwrap_or_default();
        let instruction_state = meta.instruction_state.take();
        let call = CallContext {
            root,
            mode,
            session,
            config: layered.config,
            cancellation: CancellationToken::default(),
            host: meta.into_host_context(),
        };
        Ok(Request { call, notices: layered.notices, instruction_state })
    }

    fn iter_selected_tools(&self) -> impl Iterator<Item = &'static ToolDescriptor> {
        TOOL_REGISTRY
            .iter()
            .filter(|tool| self.options.tools.is_empty() || self.options.tools.iter().any(|name| name == tool.name))
    }

    fn build_tool_definition(&self, descriptor: &ToolDescriptor) -> Tool {
        let is_read_only = descriptor.min_mode == AccessMode::ReadOnly;
        let hints = ToolAnnotations::new().read_only(is_read_only).destructive(!is_read_only);
        let mut tool =
            Tool::new(descriptor.name, descriptor.description, descriptor.input_schema.clone()).with_annotations(hints);
        tool.output_schema = self.options.structured.then(|| Arc::new((descriptor.output_schema)()));
        tool.meta = self.options.host.then(|| dsh::build_tool_meta(descriptor));
        tool
    }

    async fn run_tool(
        &self,
        tool: &'static ToolDescriptor,
        arguments: JsonObject,
        context: &RequestContext<RoleServer>,
    ) -> Result<CallToolResult, ToolError> {
        let Request { call, instruction_state, .. } = self.build_request(context).await?;
        let is_host = self.options.host;
        let work = move |tool_state: &ToolState, call: &CallContext| {
            if is_host {
                let (reply, meta) = dsh::call_tool(tool, arguments, instruction_state, tool_state, call)?;
                Ok((reply, Some(meta)))
            } else {
                Ok((tool.call(arguments, tool_state, call)?, None))
            }
        };
        let (reply, meta) = self.run_blocking(context, call, work).await?;
        let mut result = CallToolResult::success(vec![ContentBlock::text(reply.text)]);
        result.structured_content = self.options.structured.then_some(reply.value);
        result.meta = meta;
        Ok(result)
    }

    /// Runs `work` on a blocking thread. Returns early if the request is cancelled or a search passes its hard deadline.
    pub async fn run_blocking<T: Send + 'static>(
        &self,
        context: &RequestContext<RoleServer>,
        call: CallContext,
        work: impl FnOnce(&ToolState, &CallContext) -> Result<T, ToolError> + Send + 'static,
    ) -> Result<T, ToolError> {
        let tool_state = self.tool_state.clone();
        let cancellation = call.cancellation.clone();
        let _cancel_guard = CancelOnDrop(cancellation.clone());
        let timeout_ms = call.config.search.timeout_ms;
        let mut task = tokio::task::spawn_blocking(move || work(&tool_state, &call));
        while !cancellation.is_past_hard_deadline() {
            match context.ct.run_until_cancelled(tokio::time::timeout(DEADLINE_POLL_INTERVAL, &mut task)).await {
                Some(Ok(Ok(result))) => return result,
                Some(Ok(Err(_))) => return Err(ToolError::new("quiver hit an internal error in this call")),
                Some(Err(_)) => {}
                None => return Err(ToolError::new("cancelled")),
            }
        }
        Err(ToolError::new(format_args!(
            "the search timed out after {timeout_ms} ms within one file. Simplify `pattern`, or narrow `path`"
        )))
    }
}

impl ServerHandler for McpServer {
    fn get_info(&self) -> ServerConfig {
        let mode = self.options.mode.unwrap_or(AccessMode::WorkspaceWrite);
        let config = self.config.get_file_config();
        let is_available = |name: &str| {
            self.iter_selected_tools()
                .any(|tool| tool.name == name && tool.min_mode <= mode && (tool.is_enabled)(&config))
        };
        let mut info = ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("quiver", env!("CARGO_PKG_VERSION")));
        info.instructions = Some(routing::build_prompt(&config, is_available)).filter(|prompt| !prompt.is_empty());
        info
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        context: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let Request { call, notices, .. } = self.build_request(&context).await.map_err(to_invalid_params_error)?;
        // A host has sessions in every mode, and filters the tools for each session itself.
        let tools = self
            .iter_selected_tools()
            .filter(|tool| (self.options.host || tool.min_mode <= call.mode) && (tool.is_enabled)(&call.config));
        let mut listing = ListToolsResult::with_all_items(tools.map(|tool| self.build_tool_definition(tool)).collect());
        listing.meta =
            self.options.host.then(|| dsh::build_listing_meta(&call.config, &[&self.notices[..], &notices].concat()));
        Ok(listing)
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let Some(tool) = self.iter_selected_tools().find(|tool| tool.name == request.name) else {
            let tool_names = self.iter_selected_tools().map(|tool| tool.name).collect::<Vec<_>>().join(", ");
            let error = ToolError::new(format_args!("unknown tool `{}`. The tools are: {tool_names}", request.name));
            return Err(to_invalid_params_error(error));
        };
        let result = self.run_tool(tool, request.arguments.unwrap_or_default(), &context).await;
        Ok(result.unwrap_or_else(|error| CallToolResult::error(vec![ContentBlock::text(error.to_string())])).into())
    }

    async fn on_custom_request(
        &self,
        request: CustomRequest,
        context: RequestContext<RoleServer>,
    ) -> Result<CustomResult, ErrorData> {
        if !self.options.host {
            return Err(ErrorData::new(ErrorCode::METHOD_NOT_FOUND, request.method, None));
        }
        dsh::handle_request(self, request, &context).await.map(CustomResult)
    }

    async fn on_initialized(&self, context: NotificationContext<RoleServer>) {
        if !self.options.host {
            _ = self.get_default_root(&context.peer).await;
        }
    }

    async fn on_roots_list_changed(&self, context: NotificationContext<RoleServer>) {
        if self.options.root.is_none() {
            self.root.lock().await.take();
            self.on_initialized(context).await;
        }
    }

    async fn on_custom_notification(&self, notification: CustomNotification, _: NotificationContext<RoleServer>) {
        if self.options.host
            && let Some(root) = dsh::get_prewarm_root(notification)
        {
            self.prewarm_index(root);
        }
    }
}

pub fn to_invalid_params_error(error: impl Display) -> ErrorData {
    ErrorData::invalid_params(format!("{error:#}"), None)
}
