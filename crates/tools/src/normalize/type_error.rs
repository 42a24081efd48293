//! Describes an argument of the wrong type in the terms of the JSON schema, and not in those of Rust.

use serde_json::Value;
use serde_path_to_error::Segment;

use super::Arguments;
use crate::ToolError;

/// Returns the error for the value in `arguments` at which deserialization failed.
pub(super) fn create_type_error(
    error: &serde_path_to_error::Error<serde_json::Error>,
    arguments: &Value,
    schema: &Arguments,
) -> ToolError {
    let root_schema = Value::Object(schema.clone());
    let mut schema = &root_schema;
    let mut value = arguments;
    for segment in error.path() {
        (schema, value) = match segment {
            Segment::Map { key } => (&schema["properties"][key], &value[key]),
            Segment::Seq { index } => (&schema["items"], &value[index]),
            Segment::Enum { .. } | Segment::Unknown => break,
        };
    }
    let path = error.path().to_string();
    match describe_expected_value(schema, value) {
        Some(expected) => ToolError::invalid_argument(&path, format_args!("expected {expected}, not {value}")),
        None => ToolError::invalid_argument(&path, error.inner()),
    }
}

/// Describes what `schema` accepts in place of the rejected `value`.
fn describe_expected_value(schema: &Value, value: &Value) -> Option<String> {
    if let Some(variants) = schema["enum"].as_array() {
        return Some(format!("one of {}", format_names(variants)));
    }
    let description = match schema["type"].as_str()? {
        // The schemas have no bounds, but only an unsigned type rejects a negative integer.
        "integer" if value.as_i64().is_some_and(i64::is_negative) => "a whole number, 0 or more",
        "integer" => "a whole number",
        "number" => "a number",
        "boolean" => "true or false",
        "string" => "a string",
        "object" if !value.is_object() => {
            return Some(format!("an object with {}", format_names(schema["required"].as_array()?)));
        }
        _ => return None,
    };
    Some(description.to_owned())
}

fn format_names(names: &[Value]) -> String {
    names.iter().filter_map(Value::as_str).map(|name| format!("`{name}`")).collect::<Vec<_>>().join(", ")
}
