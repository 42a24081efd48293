//! Argument types and validation that several tools share.

use std::borrow::Cow;

use quiver_text::Encoding;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::Deserialize;
use serde_json::Value;

use crate::ToolError;
use crate::normalize::parse_embedded_json;

/// An argument that is one string or a list of strings. Empty strings are dropped.
#[derive(Clone, Debug, Default, Hash)]
pub struct StringList(pub Vec<String>);

impl<'de> Deserialize<'de> for StringList {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let strings = match parse_embedded_json(Value::deserialize(deserializer)?) {
            Value::String(string) => vec![string],
            list => serde_json::from_value(list)
                .map_err(|_| serde::de::Error::custom("expected a string or a list of strings"))?,
        };
        Ok(StringList(strings.into_iter().filter(|string| !string.is_empty()).collect()))
    }
}

impl JsonSchema for StringList {
    fn schema_name() -> Cow<'static, str> {
        "Strings".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({ "oneOf": [{ "type": "string" }, { "type": "array", "items": { "type": "string" } }] })
    }
}

/// Returns `limit`, capped at the maximum page size, or `default_size` if there is no `limit`.
pub(crate) fn resolve_page_size(limit: Option<usize>, default_size: usize) -> Result<usize, ToolError> {
    const MAX_PAGE_SIZE: usize = 1000;
    match limit {
        Some(0) => Err(ToolError::invalid_argument("limit", format_args!("it must be from 1 to {MAX_PAGE_SIZE}"))),
        limit => Ok(limit.map_or(default_size, |limit| limit.min(MAX_PAGE_SIZE))),
    }
}

/// Returns the encoding that the WHATWG `label` names.
pub fn parse_encoding(label: &str) -> Result<&'static Encoding, ToolError> {
    Encoding::for_label_no_replacement(label.as_bytes()).ok_or_else(|| {
        let examples = "utf-8, utf-16le, gbk, big5, shift_jis, euc-kr or windows-1252";
        ToolError::invalid_argument(
            "encoding",
            format_args!("`{label}` is unknown. Use a WHATWG label such as {examples}"),
        )
    })
}

/// Returns the name in `known_names` of which `name` is most likely a misspelling, ignoring case, `_` and `-`.
///
/// The edit distance must be at most a third of the length of `name`, or 1 for a short `name`.
pub fn find_closest_name<'a>(name: &str, known_names: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let fold_name = |name: &str| {
        name.chars().take(64).filter(|character| !"_-".contains(*character)).collect::<String>().to_lowercase()
    };
    let folded_name = fold_name(name);
    let max_distance = (folded_name.chars().count() / 3).max(1);
    let distances = known_names.into_iter().map(|known| (strsim::osa_distance(&folded_name, &fold_name(known)), known));
    let (distance, closest_name) = distances.min_by_key(|&(distance, _)| distance)?;
    (distance <= max_distance).then_some(closest_name)
}

/// Returns a space and a question that suggests the [closest name](find_closest_name), or an empty string.
pub fn format_name_suggestion<'a>(name: &str, known_names: impl IntoIterator<Item = &'a str>) -> String {
    find_closest_name(name, known_names).map(|closest| format!(" Did you mean `{closest}`?")).unwrap_or_default()
}
