//! The checks of this machine that `quiver doctor` and the settings page show.

use std::io;
use std::process::{Command, Stdio};

use quiver_protocol::Incident;
use quiver_tools::doctor::{self, Diagnostic, DiagnosticLevel, format_quiver_command};
use quiver_tools::{CallContext, Config, Message, instructions};
use serde_json::Value;

use crate::UserPaths;
use crate::incidents::{Incidents, format_incident};

/// Below this limit, a few large projects exhaust the half that quiver may use.
const MIN_RECOMMENDED_WATCHES: u64 = 65_536;
/// An older index error or panic is still shown, but no longer as a problem.
const MAX_PROBLEM_AGE_SECONDS: u64 = 24 * 60 * 60;

/// Runs every check. `file_config` is the config file as it was read for `call`.
pub fn collect_diagnostics(paths: &UserPaths, file_config: &Config, call: &CallContext) -> Vec<Diagnostic> {
    let mut diagnostics = vec![check_service(paths)];
    diagnostics.extend(check_incidents(paths));
    diagnostics.extend(check_watch_limit());
    diagnostics.push(check_git());
    diagnostics.extend(doctor::run_checks(&paths.create_tool_state(None), call));
    let text = format!("{}; those not listed have their defaults", paths.config_path.display());
    let message = Message::new("config:path", text).with_path(&paths.config_path);
    diagnostics.push(Diagnostic::new("settings", DiagnosticLevel::Ok, message));
    if let Err(error) = instructions::resolve_settings(call) {
        diagnostics.push(Diagnostic::new("instructions", DiagnosticLevel::Problem, error));
    }
    diagnostics.extend(check_settings(paths, file_config, call));
    if let Err(error) = call.config.find.check_roots_exist(&[]) {
        diagnostics.retain(|diagnostic| diagnostic.topic != "find.roots");
        diagnostics.push(Diagnostic::new("find.roots", DiagnosticLevel::Problem, error));
    }
    diagnostics
}

/// Returns `error` as a message that has the code of its cause, and the whole chain of contexts as its text.
pub fn describe_error(error: &anyhow::Error) -> Message {
    let text = format!("{error:#}");
    match (error.downcast_ref::<Message>(), error.downcast_ref::<io::Error>()) {
        (Some(message), _) => message.clone().with_text(text),
        (None, Some(cause)) => Message::from(cause).with_text(text),
        (None, None) => Message::new("request:failed", text),
    }
}

fn check_service(paths: &UserPaths) -> Diagnostic {
    let cache = paths.cache_directory.display();
    let run_directory = paths.cache_directory.join("run");
    let write_error =
        quiver_os::create_private_directory(&run_directory).and_then(|()| tempfile::tempfile_in(&run_directory)).err();
    // A client in a sandbox needs no write access to use a service that runs outside.
    let is_read_only = write_error.as_ref().is_some_and(|error| error.kind() == io::ErrorKind::ReadOnlyFilesystem);
    match (paths.create_client().try_get_status(), write_error) {
        (Ok(Some(status)), error) if error.is_none() || is_read_only => {
            let project_count = status.workspaces.len();
            let text = format!("process {}, with {project_count} project(s), in {cache}", status.pid);
            let message =
                Message::new("service:running", text).with_parameter(status.pid).with_parameter(project_count);
            Diagnostic::new("service", DiagnosticLevel::Ok, message.with_path(&paths.cache_directory))
        }
        (Err(error), _) if run_directory.is_dir() || error.cause.kind() == io::ErrorKind::PermissionDenied => {
            let text = format!("unreachable: {}. grep uses the stored index, if there is one", error.cause);
            let message = Message::from_cause("service:unreachable", text, Message::from(&error.cause));
            Diagnostic::new("service", DiagnosticLevel::Problem, message.with_path(&error.socket_path))
        }
        (_, Some(error)) => {
            let text =
                format!("cannot write to {cache}, so no index is built: {error}. Set QUIVER_HOME to another directory");
            let message = Message::from_cause("service:cache-unwritable", text, Message::from(&error));
            Diagnostic::new("service", DiagnosticLevel::Problem, message.with_path(&paths.cache_directory))
        }
        (_, None) => Diagnostic {
            remedy: Some(format_quiver_command("index")),
            ..Diagnostic::new(
                "service",
                DiagnosticLevel::Off,
                Message::new("service:stopped", "not running; the first search starts it"),
            )
        },
    }
}

/// Reports the reason for the last scan, and the last index error and panic.
fn check_incidents(paths: &UserPaths) -> Vec<Diagnostic> {
    let endpoint = paths.get_endpoint();
    let incidents = Incidents::load(&endpoint);
    let mut diagnostics = Vec::new();
    if let Some(incident) = &incidents.last_scan {
        diagnostics.push(Diagnostic::new(
            "last scan",
            DiagnosticLevel::Ok,
            describe_incident(incident, format_incident(incident)),
        ));
    }
    for (topic, incident) in [("last index error", incidents.last_index_error), ("last panic", incidents.last_panic)] {
        let Some(incident) = incident else { continue };
        let level =
            if incident.age_seconds < MAX_PROBLEM_AGE_SECONDS { DiagnosticLevel::Problem } else { DiagnosticLevel::Ok };
        let text = format!("{}. See {}", format_incident(&incident), endpoint.get_log_path().display());
        diagnostics.push(Diagnostic::new(topic, level, describe_incident(&incident, text)));
    }
    diagnostics
}

/// Returns a message with `text`, whose parameters are the age in minutes and the path of `incident`.
fn describe_incident(incident: &Incident, text: String) -> Message {
    let code = if incident.path.is_some() { "incident:at-path" } else { "incident:without-path" };
    Message::new(code, text).with_parameter(incident.age_seconds / 60).with_parameter(&incident.path)
}

/// Checks the inotify watch limit. Returns `None` on other systems than Linux.
fn check_watch_limit() -> Option<Diagnostic> {
    let limit: u64 = std::fs::read_to_string("/proc/sys/fs/inotify/max_user_watches").ok()?.trim().parse().ok()?;
    let text = format!("the limit is {limit}, of which quiver takes half at most");
    if limit >= MIN_RECOMMENDED_WATCHES {
        return Some(Diagnostic::new(
            "watches",
            DiagnosticLevel::Ok,
            Message::new("watches:sufficient", text).with_parameter(limit),
        ));
    }
    let remedy =
        "echo fs.inotify.max_user_watches=524288 | sudo tee /etc/sysctl.d/60-inotify.conf && sudo sysctl --system";
    let message = Message::new("watches:low", text + ". Searches of large projects are slower").with_parameter(limit);
    Some(Diagnostic { remedy: Some(remedy.into()), ..Diagnostic::new("watches", DiagnosticLevel::Problem, message) })
}

/// Checks for git, which only commands need, since quiver reads repositories itself.
fn check_git() -> Diagnostic {
    let name = format!("git{}", std::env::consts::EXE_SUFFIX);
    let executable = quiver_os::find_executable(&name, quiver_os::get_path_directories());
    match executable.map(|executable| Command::new(executable).arg("--version").stdin(Stdio::null()).output()) {
        Some(Ok(output)) if output.status.success() => {
            let text = String::from_utf8_lossy(&output.stdout);
            let version = text.trim().trim_start_matches("git version ");
            Diagnostic::new("git", DiagnosticLevel::Ok, Message::new("git:found", text.trim()).with_parameter(version))
        }
        _ => Diagnostic::new(
            "git",
            DiagnosticLevel::Off,
            Message::new("git:missing", "not on PATH. Only the agent's own commands need it"),
        ),
    }
}

/// Returns the effective settings of `call`, with null for each one whose type holds a secret.
pub fn get_redacted_settings(call: &CallContext) -> Value {
    let mut values = serde_json::to_value(&*call.config).unwrap_or_default();
    if let Ok(rules) = instructions::resolve_settings(call) {
        values["instructions"] = serde_json::to_value(rules).unwrap_or_default();
    }
    values
}

/// Reports the value and source of each setting that differs from its default.
fn check_settings(paths: &UserPaths, file_config: &Config, call: &CallContext) -> Vec<Diagnostic> {
    let to_json = |config: &Config| serde_json::to_value(config).unwrap_or_default();
    let default_config = Config::default();
    let effective_values = to_json(&call.config);
    let default_values = to_json(&default_config);
    let redacted_values = get_redacted_settings(call);
    let file_values = to_json(file_config);
    let default_rules = default_config
        .instructions
        .resolve(Some(&paths.cache_directory))
        .ok()
        .and_then(|rules| serde_json::to_value(rules).ok())
        .unwrap_or_default();

    let file = paths.config_path.display();
    let mut diagnostics = Vec::new();
    for (table, keys) in effective_values.as_object().into_iter().flatten() {
        for (key, value) in keys.as_object().into_iter().flatten() {
            let display_value = &redacted_values[table][key];
            let is_inherited = table == "instructions"
                && key != "dshHome"
                && !display_value.is_null()
                && *display_value != default_rules[key];
            // A secret serializes as null, so only the raw tables can tell whether it is set.
            let differs = |config: &Config, values: &Value| match value {
                Value::Null => call.config.has_different_raw_value(config, table, key),
                _ => *value != values[table][key],
            };
            let source = if differs(file_config, &file_values) {
                "DSH".to_owned()
            } else if differs(&default_config, &default_values) {
                file.to_string()
            } else if is_inherited {
                "dsh-instruction-scan.json".into()
            } else {
                continue;
            };
            let message = match display_value {
                Value::Null => Message::new("setting:secret", format!("set, from {source}")).with_parameter(source),
                _ => Message::new("setting:value", format!("{display_value}, from {source}"))
                    .with_parameter(source)
                    .with_parameter(display_value.to_string()),
            };
            diagnostics.push(Diagnostic::new(format!("{table}.{key}"), DiagnosticLevel::Ok, message));
        }
    }
    diagnostics
}
