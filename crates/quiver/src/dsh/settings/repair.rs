//! Makes a host's stored settings usable when some of their values are invalid.

use std::collections::BTreeMap;

use quiver_tools::{Config, Message};
use serde::Serialize;
use serde_json::{Map, Value, json};

/// The result of [`repair_settings`].
#[derive(Default, Serialize)]
pub struct RepairedSettings {
    /// Tables that the engine accepts.
    settings: Map<String, Value>,
    /// The error message for each invalid `table.key` or `table`. The empty path stands for all of the settings.
    invalid: BTreeMap<String, Message>,
}

/// Keeps every valid value of `stored`, which is layered over `base`, and reports the others.
///
/// It fails closed: an invalid value that could have forbidden something is replaced by the most restrictive one. An
/// unknown key may be a misspelling of any key, so it restricts its whole table.
pub fn repair_settings(base: &Config, stored: &Value) -> RepairedSettings {
    let mut repaired = RepairedSettings::default();
    let defaults = serde_json::to_value(Config::default()).unwrap_or_default();
    let mut restricted_paths = Vec::new();
    if !stored.is_object() {
        repaired.invalid.insert(
            String::new(),
            Message::new("store:not-a-table", "`settings` must be a table").with_parameter("settings"),
        );
        restricted_paths.push(String::new());
    }
    for (table, keys) in stored.as_object().into_iter().flatten() {
        let Some(keys) = keys.as_object() else {
            if !repaired.try_insert(base, table, keys.clone(), table) {
                restricted_paths.push(table.clone());
            }
            continue;
        };
        for (key, value) in keys {
            let path = format!("{table}.{key}");
            let mut candidate = repaired.settings.get(table).and_then(Value::as_object).cloned().unwrap_or_default();
            candidate.insert(key.clone(), value.clone());
            if !repaired.try_insert(base, table, candidate.into(), &path) {
                restricted_paths.push(if defaults[table].get(key).is_some() { path } else { table.clone() });
            }
        }
    }
    for (table, key, value) in list_restrictive_values() {
        let path = format!("{table}.{key}");
        if restricted_paths.iter().any(|restricted| ["", table, &path].contains(&restricted.as_str())) {
            repaired.settings.entry(table).or_insert(Value::Null)[key] = value;
        }
    }
    repaired
}

impl RepairedSettings {
    /// Sets `table` to `keys` and returns true if the engine accepts that. Otherwise records the error under `path`.
    fn try_insert(&mut self, base: &Config, table: &str, keys: Value, path: &str) -> bool {
        let tables = Map::from_iter([(table.to_owned(), keys)]);
        match base.with_host_overrides(&tables) {
            Ok(_) => {
                self.settings.extend(tables);
                true
            }
            Err(error) => {
                self.invalid.insert(path.to_owned(), error);
                false
            }
        }
    }
}

/// Returns the table, key and most restrictive value of each setting that can forbid something.
///
/// `[web]` has no such value. The host refuses to search while `invalid` names that table.
fn list_restrictive_values() -> [(&'static str, &'static str, Value); 10] {
    [
        ("ops", "enableShellTools", json!(false)),
        ("ops", "publishBashTool", json!(false)),
        ("ops", "shellPolicy", json!("deny-host-shell")),
        ("ops", "autoInstall", json!(false)),
        ("instructions", "scanCwd", json!(false)),
        ("instructions", "scanProject", json!(false)),
        ("instructions", "scanParents", json!(false)),
        ("instructions", "scanGlobal", json!(false)),
        ("instructions", "instructionFileCandidates", json!([])),
        ("instructions", "localInstructionFileCandidates", json!([])),
    ]
}
