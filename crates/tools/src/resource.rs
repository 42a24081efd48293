//! Resolves URLs to resources that are read and searched like files.

use std::path::PathBuf;

use quiver_search::Scope;

use crate::error::convert_search_error;
use crate::{CallContext, ToolError, ToolState, paths};

pub(crate) const CREDENTIAL_VARIABLES: &[&str] = quiver_github::TOKEN_VARIABLES;

/// The content that a URL resolves to.
pub struct Resource {
    pub url: String,
    pub body: ResourceBody,
    pub notes: Vec<String>,
}

pub enum ResourceBody {
    Text(String),
    File(PathBuf),
}

/// The result for a URL that the host resolved itself. `error` takes precedence, then `source_path`, then `content`.
#[derive(Clone, Debug)]
pub struct HostResource {
    pub content: String,
    pub source_path: Option<PathBuf>,
    pub notes: Vec<String>,
    pub error: Option<String>,
}

/// Returns the lowercase scheme of `path` if it is a URL. A single letter is a Windows drive, and not a scheme.
pub fn parse_scheme(path: &str) -> Option<String> {
    let (scheme, _) = path.trim().split_once("://")?;
    let is_scheme =
        scheme.len() > 1 && scheme.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+.-".contains(&byte));
    is_scheme.then(|| scheme.to_ascii_lowercase())
}

/// Returns the search scopes for `path`, which may be a URL, and the notes about them.
pub fn resolve_scopes(
    path: &str,
    tool_state: &ToolState,
    call: &CallContext,
) -> Result<(Vec<Scope>, Vec<String>), ToolError> {
    let (resources, mut notes) = match parse_scheme(path).as_deref() {
        None => return Ok((vec![paths::resolve_scope(path, tool_state, call)?], Vec::new())),
        Some("conflict") if !call.host.resources.contains_key(path) => {
            tool_state.conflicts.list_searchable_resources(path, call).map_err(ToolError::new)
        }
        Some(_) => resolve_url(path, tool_state, call).map(|resource| (vec![resource], Vec::new())),
    }
    .map_err(|error| ToolError::invalid_argument("path", error))?;
    let mut scopes = Vec::new();
    for resource in resources {
        notes.extend(resource.notes);
        scopes.push(match resource.body {
            ResourceBody::Text(text) => Scope::from_text(&resource.url, text),
            ResourceBody::File(path) => {
                let scope = Scope::new(&call.root, &path).map_err(|error| convert_search_error(error, call))?;
                scope.with_display_prefix(resource.url.as_ref())
            }
        });
    }
    Ok((scopes, notes))
}

/// Returns the resource that `url` names. The error is one line, and the caller adds the URL or the argument's name.
pub(crate) fn resolve_url(url: &str, tool_state: &ToolState, call: &CallContext) -> Result<Resource, ToolError> {
    if let Some(resource) = call.host.resources.get(url).cloned() {
        if let Some(message) = resource.error {
            return Err(ToolError::new(message));
        }
        let body = resource.source_path.map_or(ResourceBody::Text(resource.content), ResourceBody::File);
        return Ok(Resource { url: url.trim().to_owned(), body, notes: resource.notes });
    }
    let url = url.trim();
    match parse_scheme(url).unwrap_or_default().as_str() {
        "conflict" => tool_state.conflicts.read_resource(url, call).map_err(ToolError::new),
        "pr" | "issue" => fetch_github_resource(url, tool_state, call),
        scheme => {
            let host_schemes: String = call.host.schemes.iter().map(|scheme| format!(", {scheme}://")).collect();
            let hint = if scheme == "file" { ". Give a file by its path" } else { "" };
            Err(ToolError::new(format_args!(
                "the scheme {scheme}:// is unknown. The known ones are conflict://, pr://, issue://{host_schemes}{hint}"
            )))
        }
    }
}

fn fetch_github_resource(url: &str, tool_state: &ToolState, call: &CallContext) -> Result<Resource, ToolError> {
    let cancellation = call.create_timeout_token();
    let list_remotes = || {
        let root = quiver_git::find_work_tree_root(call.root.path());
        root.map(|root| quiver_git::Repositories::default().list_remotes(root)).unwrap_or_default()
    };
    let settings = quiver_github::Settings {
        api_url: call.config.search.github_api_url.as_ref(),
        get_variable: &|name| call.get_variable(name).map(|(value, _)| value),
        list_remotes: &list_remotes,
        cancellation: &cancellation,
    };
    match tool_state.github.fetch(url, &settings) {
        Ok(quiver_github::Document { text, notes }) => {
            Ok(Resource { url: url.to_owned(), body: ResourceBody::Text(text), notes })
        }
        Err(_) if matches!(cancellation.check(), Err(quiver_os::Interruption::TimedOut)) => {
            let timeout_ms = call.config.search.timeout_ms;
            Err(ToolError::new(format_args!("GitHub did not answer in {timeout_ms} ms ([search] timeoutMs)")))
        }
        Err(error) => Err(ToolError::new(error)),
    }
}
