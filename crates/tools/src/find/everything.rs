//! Decides whether voidtools Everything handles a search instead of the index, and sends it the request.

use std::time::Duration;

use quiver_everything::{Channel, Error, SearchRequest, SearchResponse, Settings, is_windows_path, wsl};

use super::{FindResult, FindTool, resolve_directory_scope, sort};
use crate::config::Backend;
use crate::doctor::{Diagnostic, DiagnosticLevel};
use crate::{CallContext, Message, ToolError, ToolState};

const EXCLUDE_CONFLICT: &str =
    "Everything cannot apply `[find] exclude`. Remove it, or set `[find] backend` to `auto` or `index`";

/// Searches with Everything, or returns `None` if the index must be used.
///
/// The reason for a fallback is added to `notes` if the user can fix it.
pub(super) fn try_search(
    find: &FindTool,
    tool_state: &ToolState,
    call: &CallContext,
    limit: usize,
    notes: &mut Vec<String>,
) -> Result<Option<FindResult>, ToolError> {
    let Some(settings) = build_settings(tool_state, call) else { return Ok(None) };
    if !call.config.find.exclude.is_empty() {
        return Err(ToolError::new(EXCLUDE_CONFLICT));
    }
    if find.query.contains(['\0', '\r', '\n']) {
        return fall_back_to_index(
            &settings,
            ToolError::invalid_argument("query", "Everything takes one line, with no NUL character"),
        );
    }
    let scope = find.path.as_deref().map(|path| resolve_windows_directory(path, call)).transpose()?;
    if scope.as_ref().is_some_and(|scope| !is_windows_path(scope)) {
        let message = "Everything sees only Windows's drives and shares. Set `[find] backend` to `auto`";
        return fall_back_to_index(&settings, ToolError::invalid_argument("path", message));
    }
    let order = find.sort.as_deref().map(sort::parse_sort_order).transpose()?;
    let search = SearchRequest {
        query: find.query.trim(),
        scope: scope.as_deref(),
        is_regex: find.regex,
        is_case_sensitive: find.match_case,
        is_whole_word: find.whole_word,
        is_directory: find.get_directory_filter(),
        sort_key: order.map(|order| order.name),
        is_descending: order.is_some_and(|order| order.descending),
        offset: find.get_offset(),
        limit,
        includes_creation_time: find.date_created,
        allows_inexact_total: find.exact_total == Some(false),
    };
    match tool_state.everything.search(&settings, &search, &call.cancellation) {
        Ok(response) => Ok(Some(to_find_result(response, &search))),
        Err(error @ Error::Cancelled) => Err(ToolError::new(error)),
        Err(error) if settings.is_required => Err(ToolError::new(error)),
        Err(error) => {
            notes.extend(error.to_fallback_note().map(|note| format!("The index answered, because {note}")));
            Ok(None)
        }
    }
}

/// Checks the connection with one count query, without starting or installing anything.
pub fn check_availability(tool_state: &ToolState, call: &CallContext) -> Diagnostic {
    let create_diagnostic = |level, message| Diagnostic::new("everything", level, message);
    let Some(settings) = build_settings(tool_state, call) else {
        return create_diagnostic(
            DiagnosticLevel::Off,
            Message::new("everything:unused", "not in use; everything_search answers from quiver's own index"),
        );
    };
    if !call.config.find.exclude.is_empty() {
        return create_diagnostic(
            DiagnosticLevel::Problem,
            Message::new("everything:exclude-conflict", EXCLUDE_CONFLICT),
        );
    }
    let can_auto_start = settings.auto_start && cfg!(windows);
    let probe = Settings {
        timeout: settings.timeout.min(Duration::from_secs(2)),
        auto_start: false,
        auto_install: false,
        http_auto_enable: false,
        ..settings
    };
    let search = SearchRequest { query: "root:", ..SearchRequest::default() };
    match quiver_everything::Bridge::default().search(&probe, &search, &call.cancellation) {
        Ok(SearchResponse { notes, .. }) if !notes.is_empty() => {
            create_diagnostic(DiagnosticLevel::Problem, Message::new("everything:degraded", notes.join(". ")))
        }
        Ok(SearchResponse { channel: Channel::Http, .. }) => {
            create_diagnostic(DiagnosticLevel::Ok, Message::new("everything:http", "answers by HTTP"))
        }
        Ok(SearchResponse { channel: Channel::Es, .. }) => {
            create_diagnostic(DiagnosticLevel::Ok, Message::new("everything:es", "answers by es.exe"))
        }
        Err(error) if error.is_unavailable() && can_auto_start => {
            let text = format!("{error}, or let a search set it up");
            create_diagnostic(
                DiagnosticLevel::Off,
                Message::from_cause("everything:auto-start", text, Message::from(&error)),
            )
        }
        Err(error) if error.is_unavailable() && !probe.is_required => {
            let text = format!("{error}. Until then quiver's own index answers");
            create_diagnostic(
                DiagnosticLevel::Off,
                Message::from_cause("everything:fallback", text, Message::from(&error)),
            )
        }
        Err(error) => create_diagnostic(DiagnosticLevel::Problem, Message::from(&error)),
    }
}

/// Returns the connection settings, or `None` if Everything must not be queried.
fn build_settings(tool_state: &ToolState, call: &CallContext) -> Option<Settings> {
    let config = &call.config.find;
    let is_required = config.backend == Backend::Everything;
    let settings = Settings {
        is_required,
        es_path: config.es_path.clone(),
        everything_path: config.everything_path.clone(),
        install_dir: config.install_dir.clone().unwrap_or_else(|| tool_state.state_directory.join("everything")),
        auto_start: is_required && config.auto_start,
        auto_install: is_required && config.auto_install,
        http_auto_enable: is_required && config.http_auto_enable,
        http_port: config.http_port,
        http_username: config.http_username.clone(),
        http_password: config.http_password.clone(),
        timeout: Duration::from_millis(config.timeout_ms.get()),
    };
    // Everything does not apply `roots` or `exclude`, so it would reveal paths that the user hid from the model.
    let is_unrestricted = config.exclude.is_empty() && (settings.has_explicit_location() || config.roots.is_empty());
    let is_enabled = is_required || config.backend == Backend::Auto && is_unrestricted;
    (is_enabled && settings.may_be_reachable()).then_some(settings)
}

/// Returns `None` to select the index, or `error` if `settings` require Everything.
fn fall_back_to_index(settings: &Settings, error: ToolError) -> Result<Option<FindResult>, ToolError> {
    if settings.is_required { Err(error) } else { Ok(None) }
}

fn resolve_windows_directory(path: &str, call: &CallContext) -> Result<String, ToolError> {
    // Other systems cannot check a Windows path, and checking an offline share blocks for a long time.
    if is_windows_path(path) && (!cfg!(windows) || path.starts_with(r"\\")) {
        return Ok(path.to_owned());
    }
    let path = resolve_directory_scope(path, call)?.path().to_string_lossy().into_owned();
    Ok(wsl::to_windows_path(&path).unwrap_or(path))
}

fn to_find_result(response: SearchResponse, search: &SearchRequest) -> FindResult {
    let SearchResponse { hits, total_count, is_total_exact, channel, mut notes } = response;
    if wsl::is_wsl() && search.scope.is_none() {
        notes.push("Everything sees only Windows's drives. For WSL's own files, give a directory as path".into());
    }
    if total_count == 0 && search.scope.is_some() {
        notes.push(
            "Everything may not index this directory, if it is on a share or a removable drive. glob walks any".into(),
        );
    }
    if total_count == 0 && search.query.contains('/') {
        notes.push(r"Everything's paths have \ between their names".into());
    }
    let channel = if channel == Channel::Http { super::Channel::Http } else { super::Channel::Es };
    FindResult { hits, total: total_count, notes, is_exact: is_total_exact, channel }
}
