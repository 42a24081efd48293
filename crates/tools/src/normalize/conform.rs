//! Makes arguments conform to a schema: resolves aliases, drops placeholders and coerces values.

use serde_json::Value;

use super::names::{create_duplicate_error, is_spelling_of};
use super::values::{is_blank, parse_boolean, parse_integer};
use super::{ArgumentRules, Arguments};
use crate::{ToolError, format_name_suggestion};

/// Pairs each argument that several tools share with the names that other tools have for it. Spellings that differ only
/// in case, `_` or `-` need no entry.
const SHARED_ALIASES: &[(&str, &[&str])] = &[
    (
        "path",
        &["file_path", "file", "filename", "paths", "files", "target_file", "dir", "directory", "folder", "dir_path"],
    ),
    ("pattern", &["query", "regex", "search", "glob_pattern"]),
    ("include", &["glob", "includes", "include_pattern", "file_pattern"]),
    ("exclude", &["excludes", "exclude_pattern"]),
    ("ignoreCase", &["case_insensitive", "-i"]),
    ("literal", &["fixed_strings", "-F"]),
    ("limit", &["head_limit", "max_results", "max_matches", "max_lines", "num_lines"]),
];

/// Returns `arguments` under the property names of `schema`. Fails for an unknown, contradictory or missing argument.
pub(super) fn conform_object(
    arguments: Arguments,
    schema: &Arguments,
    rules: &ArgumentRules,
) -> Result<Arguments, ToolError> {
    let Some(Value::Object(properties)) = schema.get("properties") else { return Ok(arguments) };
    let required_names: Vec<&str> =
        schema.get("required").and_then(Value::as_array).into_iter().flatten().filter_map(Value::as_str).collect();
    let mut normalized = Arguments::new();
    for (spelling, value) in arguments {
        let Some(name) = resolve_argument_name(&spelling, properties, rules) else {
            if is_blank(&value) {
                continue;
            }
            return Err(create_unknown_argument_error(&spelling, properties, rules));
        };
        let allows_empty = required_names.contains(&name) || rules.empty_allowed_arguments.contains(&name);
        if value.is_null() || is_blank(&value) && !allows_empty {
            continue;
        }
        let value = coerce_value(value, &properties[name], rules)?;
        if normalized.get(name).is_some_and(|previous| *previous != value) {
            return Err(create_duplicate_error(name));
        }
        normalized.insert(name.to_owned(), value);
    }
    match required_names.iter().find(|&&name| !normalized.contains_key(name)) {
        Some(name) => Err(ToolError::missing_argument(name)),
        None => Ok(normalized),
    }
}

/// Returns the key of `properties` that `spelling` names: exactly, else in another spelling, else by an alias.
fn resolve_argument_name<'a>(spelling: &str, properties: &'a Arguments, rules: &ArgumentRules) -> Option<&'a str> {
    if let Some((name, _)) = properties.get_key_value(spelling) {
        return Some(name);
    }
    if let Some(name) = properties.keys().find(|name| is_spelling_of(spelling, name)) {
        return Some(name);
    }
    for &(name, aliases) in rules.aliases.iter().chain(SHARED_ALIASES) {
        if properties.contains_key(name) && aliases.iter().any(|alias| is_spelling_of(spelling, alias)) {
            return Some(name);
        }
    }
    None
}

fn create_unknown_argument_error(spelling: &str, properties: &Arguments, rules: &ArgumentRules) -> ToolError {
    let names: Vec<&str> =
        properties.keys().map(String::as_str).filter(|name| !rules.hidden_arguments.contains(name)).collect();
    let suggestion = format_name_suggestion(spelling, names.iter().copied());
    let name_list = names.join(", ");
    ToolError::new(format_args!("unknown argument `{spelling}`.{suggestion} The arguments are: {name_list}"))
}

/// Converts `value` to the type in `schema` if its meaning is unambiguous, such as `"10"` for 10.
fn coerce_value(value: Value, schema: &Value, rules: &ArgumentRules) -> Result<Value, ToolError> {
    Ok(match (schema["type"].as_str(), value) {
        (Some("integer"), value) => parse_integer(&value).map_or(value, Value::from),
        (Some("boolean"), value) => parse_boolean(&value).map_or(value, Value::from),
        (Some("string"), Value::Number(number)) => number.to_string().into(),
        (Some("string"), Value::Array(mut items)) if items.len() == 1 => items.remove(0),
        (Some("string"), Value::String(text)) if schema["enum"].is_array() => text.trim().to_lowercase().into(),
        (Some("object"), Value::Object(members)) => {
            conform_object(members, schema.as_object().expect("a schema with a type is an object"), rules)?.into()
        }
        (Some("array"), value) => {
            let items = if let Value::Array(items) = value { items } else { vec![value] };
            items.into_iter().map(|item| coerce_value(item, &schema["items"], rules)).collect::<Result<_, _>>()?
        }
        (_, value) => value,
    })
}
