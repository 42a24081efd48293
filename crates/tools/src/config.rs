//! Parses the settings in `config.toml`, and applies a host's overrides to them.

mod deserializer;
mod tables;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use serde_path_to_error::Segment;

use self::deserializer::{RedactingDeserializer, TypeError};
pub(crate) use self::tables::Backend;
pub use self::tables::{FindConfig, OpsConfig, SearchConfig};
use crate::normalize::is_blank;
use crate::{Message, find_closest_name};

/// These keys of the replaced plugins configure external programs that quiver does not run.
const OBSOLETE_KEYS: [&str; 5] =
    ["rawOutputMaxBytes", "graceMs", "stderrMaxBytes", "allowSystemShellFallback", "serverName"];

/// The settings in effect. Serializing them gives null for each one that holds a [`Secret`](crate::Secret).
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Config {
    pub search: SearchConfig,
    pub find: FindConfig,
    pub ops: OpsConfig,
    pub web: quiver_web::Settings,
    pub instructions: quiver_instructions::Settings,
    #[serde(skip)]
    raw_tables: RawTables,
}

/// The tables as the user gave them, with all layers merged. They hold secrets, so this type cannot be printed.
#[derive(Clone, Default)]
struct RawTables(Map<String, Value>);

impl Config {
    /// Parses the config file's `tables`. Returns the settings, and a notice for each key that has no effect.
    pub fn from_file_tables(tables: &Map<String, Value>) -> Result<(Config, Vec<String>), Message> {
        let (config, notices) = Config::default().with_overrides(tables)?;
        config.search.get_encoding_hint()?;
        config.find.check_coverage()?;
        Ok((config, notices))
    }

    /// Applies a host's `tables` to these settings. Returns the result, and a notice for each key that has no effect.
    pub fn with_host_overrides(&self, tables: &Map<String, Value>) -> Result<(Config, Vec<String>), Message> {
        if tables.get("search").is_some_and(|search| !is_blank(&search["legacyEncoding"])) {
            let text = "`search.legacyEncoding` applies to the whole process. Set it in config.toml";
            return Err(Message::new("setting:file-only", text).with_parameter("search.legacyEncoding"));
        }
        let is_set = |key: &&str| tables.get("find").is_some_and(|find| !find[key].is_null());
        match ["roots", "exclude", "maxWatches"].into_iter().find(is_set) {
            Some(key) => {
                let text = format!("`find.{key}` belongs to the shared service. Set it in config.toml");
                Err(Message::new("setting:file-only", text).with_parameter(format!("find.{key}")))
            }
            None => self.with_overrides(tables),
        }
    }

    /// Returns whether `table.key` was given another value here than in `other`. It works for secrets too.
    pub fn has_different_raw_value(&self, other: &Config, table: &str, key: &str) -> bool {
        self.raw_tables.get_value(table, key) != other.raw_tables.get_value(table, key)
    }

    fn with_overrides(&self, tables: &Map<String, Value>) -> Result<(Config, Vec<String>), Message> {
        let mut raw_tables = self.raw_tables.clone();
        let notices = raw_tables.merge_layer(tables)?;
        let mut config: Config =
            serde_path_to_error::deserialize(RedactingDeserializer(&Value::Object(raw_tables.0.clone())))
                .map_err(create_invalid_value_error)?;
        config.find.check_executable_paths()?;
        let instructions_layer = tables.get("instructions").unwrap_or(&Value::Null);
        config.instructions.normalize_and_validate(instructions_layer)?;
        if let Some((key, id)) = config.web.find_unknown_provider() {
            return Err(create_unknown_provider_error(key, id, &raw_tables));
        }
        // Normalization clears `scanProject` or `scanParents` when the other is set, and the next layer must see that.
        raw_tables.0.insert("instructions".into(), serde_json::json!(config.instructions));
        config.raw_tables = raw_tables;
        Ok((config, notices))
    }
}

impl RawTables {
    fn get_value(&self, table: &str, key: &str) -> Option<&Value> {
        self.0.get(table)?.get(key).filter(|value| !value.is_null())
    }

    /// Overwrites these tables' keys with those of `layer`, and returns a notice for each obsolete key.
    fn merge_layer(&mut self, layer: &Map<String, Value>) -> Result<Vec<String>, Message> {
        let Ok(Value::Object(defaults)) = serde_json::to_value(Config::default()) else {
            unreachable!("a config is a table")
        };
        let mut notices = Vec::new();
        for (table, keys) in layer.iter().filter(|(_, keys)| !keys.is_null()) {
            let (Some(table_defaults), Some(keys)) = (defaults.get(table), keys.as_object()) else {
                return Err(create_unknown_setting_error(table, &defaults));
            };
            let merged = self.0.entry(table).or_insert(Map::new().into());
            for (key, value) in keys.iter().filter(|(_, value)| !value.is_null() && *value != "") {
                if table_defaults.get(key).is_some() {
                    match (&mut merged[key], value) {
                        (Value::Object(members), Value::Object(overrides)) => members.extend(overrides.clone()),
                        (setting, _) => *setting = value.clone(),
                    }
                } else if OBSOLETE_KEYS.contains(&key.as_str()) {
                    notices.push(format!("`{table}.{key}` has no effect in quiver"));
                } else {
                    return Err(create_unknown_setting_error(&format!("{table}.{key}"), &defaults));
                }
            }
        }
        Ok(notices)
    }
}

/// Returns an error that names the setting and its expected type, but not its value.
fn create_invalid_value_error(error: serde_path_to_error::Error<TypeError>) -> Message {
    let mut path = String::new();
    for (depth, segment) in error.path().iter().enumerate() {
        match segment {
            Segment::Seq { .. } => {}
            // The user chose any key below a setting, so it may be a secret unless it is a provider's id.
            Segment::Map { key } if depth < 2 || quiver_web::list_provider_ids().any(|id| id == key) => {
                if depth > 0 {
                    path.push('.');
                }
            }
            _ => break,
        }
        path.push_str(&segment.to_string());
    }
    let problem = match error.inner() {
        TypeError::UnknownName(names) => Message::new("value:unknown-name", error.inner()).with_parameter(names),
        other => Message::new("value:wrong-type", other),
    };
    problem.into_invalid_setting(&path, None)
}

/// Returns the error for the provider `id` in `web.{key}`. It does not quote `id`, which may be a misplaced secret.
fn create_unknown_provider_error(key: &str, id: &str, raw_tables: &RawTables) -> Message {
    let entries = raw_tables.get_value("web", key).and_then(Value::as_array);
    let entry_index = entries.and_then(|entries| entries.iter().position(|entry| entry == id));
    let text = crate::web::describe_unknown_provider(id);
    let problem = match find_closest_name(id, quiver_web::list_provider_ids()) {
        Some(closest_id) => Message::new("provider:misspelt", text).with_parameter(closest_id),
        None => Message::new("provider:unknown", text),
    };
    problem.into_invalid_setting(&format!("web.{key}"), entry_index)
}

/// Returns the error for `path`, which is not a setting in `defaults`, or is a table with a value of another type.
fn create_unknown_setting_error(path: &str, defaults: &Map<String, Value>) -> Message {
    if defaults.contains_key(path) {
        return Message::new("value:not-a-table", "it must be a table").into_invalid_setting(path, None);
    }
    let mut known_paths = Vec::new();
    for (table, settings) in defaults {
        known_paths.extend(settings.as_object().into_iter().flat_map(Map::keys).map(|key| format!("{table}.{key}")));
        known_paths.push(table.clone());
    }
    // Only the last components are compared, so that a correct key in the wrong table is found too.
    let closest_name =
        find_closest_name(get_last_component(path), known_paths.iter().map(|path| get_last_component(path)));
    let table = path.split('.').next().unwrap_or_default();
    let candidates = known_paths.iter().filter(|path| Some(get_last_component(path)) == closest_name);
    let text = format!("unknown setting `{path}`");
    match candidates.min_by_key(|path| !path.starts_with(table)) {
        Some(closest_path) => Message::new("setting:misspelt", format!("{text}. Did you mean `{closest_path}`?"))
            .with_parameter(path)
            .with_parameter(closest_path),
        None => Message::new("setting:unknown", text).with_parameter(path),
    }
}

fn get_last_component(path: &str) -> &str {
    path.rsplit('.').next().unwrap_or_default()
}
