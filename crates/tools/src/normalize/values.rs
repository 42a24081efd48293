//! Parses values that have the wrong JSON type but an unambiguous meaning.

use serde_json::Value;

/// Returns whether `value` is null, `""` or `[]`, which models send as placeholders for omitted arguments.
pub(crate) fn is_blank(value: &Value) -> bool {
    value.is_null() || value == "" || value.as_array().is_some_and(Vec::is_empty)
}

/// Parses a boolean, `0`, `1`, or a string that holds one of those, `yes` or `no`.
pub(super) fn parse_boolean(value: &Value) -> Option<bool> {
    let text = value.as_str().map_or_else(|| value.to_string(), |text| text.trim().to_lowercase());
    match text.as_str() {
        "true" | "yes" | "1" => Some(true),
        "false" | "no" | "0" => Some(false),
        _ => None,
    }
}

/// Parses a finite number, or a string that holds one.
pub(super) fn parse_number(value: &Value) -> Option<f64> {
    value.as_f64().or_else(|| value.as_str()?.trim().parse().ok()).filter(|number| number.is_finite())
}

/// Works like [`parse_number`], but truncates a fraction and saturates at the bounds of `i64`.
pub(super) fn parse_integer(value: &Value) -> Option<i64> {
    value.as_i64().or_else(|| parse_number(value).map(|number| number as i64))
}

/// Parses a list or an object that a client sent as JSON text. Any other `value` is returned unchanged.
pub(crate) fn parse_embedded_json(value: Value) -> Value {
    // `[1]` and `{}` are valid JSON, but they are globs.
    match value.as_str().and_then(|text| serde_json::from_str(text).ok()) {
        Some(Value::Array(items)) if items.iter().all(|item| item.is_string() || item.is_object()) => items.into(),
        Some(Value::Object(members)) if !members.is_empty() => members.into(),
        _ => value,
    }
}
