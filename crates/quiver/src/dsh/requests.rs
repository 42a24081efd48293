//! The `quiver/` requests and notifications of the DSH plugin.

use std::fs;
use std::path::Path;
use std::time::Duration;

use quiver_search::Root;
use quiver_shell::Shell;
use quiver_tools::shells;
use rmcp::model::{CustomNotification, CustomRequest, ErrorCode};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer};
use serde_json::{Value, json};
use tokio::task::spawn_blocking;

use super::settings;
use crate::diagnostics;
use crate::mcp::{McpServer, to_invalid_params_error};

/// The time for which the config file must stay unchanged before a reload applies it.
const CONFIG_DEBOUNCE_DELAY: Duration = Duration::from_millis(50);

/// Dispatches `request` by its method, and returns the result.
pub async fn handle_request(
    server: &McpServer,
    request: CustomRequest,
    context: &RequestContext<RoleServer>,
) -> Result<Value, ErrorData> {
    let params = request.params.unwrap_or_default();
    let user_paths = server.user_paths.clone();
    match request.method.as_str() {
        "quiver/pwsh" => {
            let locate_shell = if params["install"] == true { shells::require_shell } else { shells::find_shell };
            let call = server.build_request(context).await.map_err(to_invalid_params_error)?.call;
            let result = server
                .run_blocking(context, call, move |tool_state, call| locate_shell(Shell::PowerShell, tool_state, call));
            let path = result.await.map_err(|error| ErrorData::internal_error(error.to_string(), None))?;
            Ok(json!({ "path": path.as_deref().map(Path::to_string_lossy) }))
        }
        "quiver/disk" => {
            let task = spawn_blocking(move || settings::get_disk_status(&user_paths));
            Ok(json!({ "disk": task.await.map_err(to_invalid_params_error)? }))
        }
        "quiver/settings" => get_settings_overview(server, context).await,
        "quiver/index" => {
            user_paths.create_client().start_indexing(None);
            get_settings_overview(server, context).await
        }
        "quiver/coverage" => {
            let task = spawn_blocking(move || settings::set_coverage(&user_paths, &params));
            task.await.map_err(to_invalid_params_error)?.map_err(to_coded_error)?;
            reload_config(server).await.map_err(to_coded_error)?;
            get_settings_overview(server, context).await
        }
        "quiver/reload" => {
            let config_error = reload_config(server).await.err().map(|error| settings::describe_invalid_config(&error));
            let call = server.build_request(context).await.map_err(to_invalid_params_error)?.call;
            Ok(json!({ "values": diagnostics::get_redacted_settings(&call), "configError": config_error }))
        }
        "quiver/preview" => {
            let call = server.build_request(context).await.map_err(to_invalid_params_error)?.call;
            let task =
                spawn_blocking(move || settings::preview_instructions(params["path"].as_str().unwrap_or("."), &call));
            task.await.map_err(to_invalid_params_error)?.map_err(to_coded_error)
        }
        "quiver/repair" => {
            let call = server.build_request(context).await.map_err(to_invalid_params_error)?.call;
            Ok(json!(settings::repair_settings(&call.config, &params["settings"])))
        }
        _ => Err(ErrorData::new(ErrorCode::METHOD_NOT_FOUND, request.method, None)),
    }
}

/// Converts `error` to a JSON-RPC error whose `data` is the translatable message.
fn to_coded_error(error: anyhow::Error) -> ErrorData {
    ErrorData { data: Some(json!(diagnostics::describe_error(&error))), ..to_invalid_params_error(error) }
}

/// Returns the root that `notification` asks the server to index, if it is such a notification.
pub fn get_prewarm_root(notification: CustomNotification) -> Option<Root> {
    if notification.method != "notifications/quiver/warm" {
        return None;
    }
    Root::new(Path::new(notification.params?["root"].as_str()?)).ok()
}

/// Reads the config file again. If it is invalid or is being written, the previous config stays in effect.
async fn reload_config(server: &McpServer) -> anyhow::Result<()> {
    // An editor truncates the file before it writes, and an empty config would lift every restriction.
    let get_version =
        || fs::metadata(&server.user_paths.config_path).ok().map(|metadata| (metadata.len(), metadata.modified().ok()));
    let version = get_version();
    tokio::time::sleep(CONFIG_DEBOUNCE_DELAY).await;
    let load_result = server.user_paths.load_config();
    if get_version() != version {
        return Ok(());
    }
    let (config, _) = load_result?;
    server.config.set_file_config(config);
    Ok(())
}

async fn get_settings_overview(server: &McpServer, context: &RequestContext<RoleServer>) -> Result<Value, ErrorData> {
    let call = server.build_request(context).await.map_err(to_invalid_params_error)?.call;
    let user_paths = server.user_paths.clone();
    let file_config = server.config.get_file_config();
    spawn_blocking(move || settings::build_overview(&user_paths, &file_config, &call))
        .await
        .map_err(to_invalid_params_error)
}
