//! Normalizes arguments as models write them to the form that a tool's schema describes.
//!
//! Each tool has a submodule with its [`ArgumentRules`]. [`parse_arguments`] applies those rules, resolves aliases and
//! coerces values. The spellings of paths and globs depend on the filesystem, so the tools resolve them as they run.

pub(crate) mod bash;
mod conform;
pub(crate) mod find;
pub(crate) mod glob;
mod glob_spelling;
mod glob_syntax;
pub(crate) mod grep;
pub(crate) mod instructions;
pub(crate) mod job;
mod line_suffix;
mod names;
mod path_spelling;
pub(crate) mod read;
pub(crate) mod replace;
pub(crate) mod timeout;
mod type_error;
mod values;
pub(crate) mod web;

pub use glob_spelling::expand_override_globs;
pub(crate) use glob_spelling::{
    build_selection, convert_windows_separators, escape_byte_escapes, escape_existing_path, expand_glob_variants,
    split_list,
};
pub(crate) use glob_syntax::{add_unicode_forms, ignore_glob_case, list_group_readings, trim_alternatives};
pub(crate) use path_spelling::{normalize_path_argument, split_glob_path};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};
pub(crate) use values::{is_blank, parse_embedded_json};

use self::names::take_argument;
use crate::ToolError;

/// The normalization rules that are specific to one tool.
pub(crate) struct ArgumentRules {
    /// Pairs an argument's name with the names that other tools have for it.
    aliases: &'static [(&'static str, &'static [&'static str])],
    /// Lists the arguments that are accepted, but omitted from the published schema to keep it small.
    pub hidden_arguments: &'static [&'static str],
    /// Lists the optional arguments for which an empty string is a value, and not a placeholder.
    empty_allowed_arguments: &'static [&'static str],
    /// Restructures the arguments before aliases are resolved and values are coerced.
    rewrite: fn(Arguments) -> Result<Arguments, ToolError>,
}

impl ArgumentRules {
    const DEFAULT: ArgumentRules =
        ArgumentRules { aliases: &[], hidden_arguments: &[], empty_allowed_arguments: &[], rewrite: Ok };
}

/// The arguments of a call, by name.
type Arguments = Map<String, Value>;

/// These arguments address the person who watches or approves a call, and have no effect on it.
const IGNORED_ARGUMENTS: &[&str] = &["description", "explanation", "justification"];

/// Normalizes `arguments` by `rules` and `schema`, and deserializes the result.
pub(crate) fn parse_arguments<T: DeserializeOwned>(
    mut arguments: Arguments,
    schema: &Arguments,
    rules: &ArgumentRules,
) -> Result<T, ToolError> {
    take_argument(&mut arguments, IGNORED_ARGUMENTS);
    arguments.retain(|_, value| !value.is_null());
    let arguments = Value::Object(conform::conform_object((rules.rewrite)(arguments)?, schema, rules)?);
    serde_path_to_error::deserialize(&arguments)
        .map_err(|error| type_error::create_type_error(&error, &arguments, schema))
}
