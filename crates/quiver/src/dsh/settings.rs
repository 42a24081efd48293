//! Handles the requests of DSH's settings page.

mod config_file;
mod preview;
mod repair;
mod toml_array;

pub use config_file::{describe_invalid_config, set_coverage};
pub use preview::preview_instructions;
use quiver_tools::doctor::ProviderStatus;
use quiver_tools::{CallContext, Config};
pub use repair::repair_settings;
use serde_json::{Value, json};

use crate::{UserPaths, diagnostics};

/// Returns the effective settings without secrets, the diagnostics, and the status of the providers and the disk index.
/// An open disk index whose settings are outdated is rebuilt.
pub fn build_overview(user_paths: &UserPaths, file_config: &Config, call: &CallContext) -> Value {
    // The service reopens its disk index if the settings have changed, so that the status describes the current ones.
    if !get_disk_status(user_paths).is_null() {
        user_paths.create_client().start_indexing(None);
    }
    let values = diagnostics::get_redacted_settings(call);
    let mut findings = diagnostics::collect_diagnostics(user_paths, file_config, call);
    let providers: Vec<_> = findings.iter().filter_map(ProviderStatus::from_diagnostic).collect();
    findings.retain(|finding| ProviderStatus::from_diagnostic(finding).is_none());
    json!({
        "values": values,
        "providers": providers,
        "disk": get_disk_status(user_paths),
        "findings": findings,
        "configFile": user_paths.config_path,
    })
}

/// Returns the state of the whole-disk index, or null if there is none.
pub fn get_disk_status(user_paths: &UserPaths) -> Value {
    json!(user_paths.create_client().get_status().and_then(|status| status.disk))
}
