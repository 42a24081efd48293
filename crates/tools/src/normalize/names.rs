//! Finds, removes and renames arguments under any spelling of their names.

use serde_json::Value;

use super::Arguments;
use super::values::{is_blank, parse_boolean};
use crate::ToolError;

/// Returns whether `spelling` equals `name` apart from case, `_` and `-`. A short option such as `-C` keeps its case.
pub(super) fn is_spelling_of(spelling: &str, name: &str) -> bool {
    match name.strip_prefix('-') {
        Some(option) => spelling.trim_start_matches('-') == option,
        None => fold_name(spelling).eq(fold_name(name)),
    }
}

fn fold_name(name: &str) -> impl Iterator<Item = u8> {
    name.bytes().filter(|byte| !b"_-".contains(byte)).map(|byte| byte.to_ascii_lowercase())
}

fn is_spelling_of_any(spelling: &str, names: &[&str]) -> bool {
    names.iter().any(|name| is_spelling_of(spelling, name))
}

/// Removes every spelling of `names` from `arguments`, and returns the first value that is not null.
pub(super) fn take_argument(arguments: &mut Arguments, names: &[&str]) -> Option<Value> {
    let mut first_value = None;
    arguments.retain(|spelling, value| {
        let is_match = is_spelling_of_any(spelling, names);
        if is_match && !value.is_null() {
            first_value.get_or_insert(value.take());
        }
        !is_match
    });
    first_value
}

/// Removes every spelling of `names` from `arguments`, and returns their value, ignoring blank ones.
///
/// Two different values are an error, which names the first of `names`.
pub(super) fn take_unique_argument(arguments: &mut Arguments, names: &[&str]) -> Result<Option<Value>, ToolError> {
    arguments.retain(|spelling, value| !(is_blank(value) && is_spelling_of_any(spelling, names)));
    let mut values =
        arguments.iter().filter(|(spelling, _)| is_spelling_of_any(spelling, names)).map(|(_, value)| value);
    if values.next().is_some_and(|first| values.any(|other| other != first)) {
        return Err(create_duplicate_error(names[0]));
    }
    Ok(take_argument(arguments, names))
}

/// Removes the flags `names`, whose behavior is always enabled here. Fails with `reason` if one of them is false.
pub(super) fn take_always_true_flag(arguments: &mut Arguments, names: &[&str], reason: &str) -> Result<(), ToolError> {
    for name in names {
        if take_argument(arguments, &[name]).is_some_and(|value| parse_boolean(&value) == Some(false)) {
            return Err(ToolError::invalid_argument(name, reason));
        }
    }
    Ok(())
}

/// Replaces each flag in `inverse_names` by the flag `name` with the negated value.
pub(super) fn invert_flag(arguments: &mut Arguments, inverse_names: &[&str], name: &str) {
    for inverse_name in inverse_names {
        let Some(value) = take_argument(arguments, &[inverse_name]).filter(|value| !is_blank(value)) else { continue };
        // If `name` is present too, this becomes another spelling of it, and `conform_object` rejects a contradiction.
        let mut spelling = name.to_owned();
        while arguments.get(&spelling).is_some_and(|value| !is_blank(value)) {
            spelling.push('_');
        }
        arguments.insert(spelling, parse_boolean(&value).map_or(value, |flag| (!flag).into()));
    }
}

/// These flags of other tools are the negation of `ignoreCase`.
pub(super) const CASE_SENSITIVE_FLAGS: &[&str] = &["case_sensitive", "match_case"];

/// Returns the flags of other tools that are the negation of `literal`.
pub(super) fn get_regex_flags(arguments: &Arguments) -> &'static [&'static str] {
    // Without `pattern`, a string under the name `regex` is the pattern.
    if arguments.get("regex").is_some_and(Value::is_boolean) || arguments.contains_key("pattern") {
        &["is_regex", "is_regexp", "use_regex", "regex"]
    } else {
        &["is_regex", "is_regexp", "use_regex"]
    }
}

pub(super) fn create_duplicate_error(name: &str) -> ToolError {
    ToolError::invalid_argument(name, "it is given twice, under two of its names, with different values")
}
