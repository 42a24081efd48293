//! Normalizes the arguments of `ops_replace`. No argument is dropped, and contradictory arguments are rejected.

use serde_json::Value;

use super::names::{CASE_SENSITIVE_FLAGS, create_duplicate_error, get_regex_flags, take_unique_argument};
use super::values::parse_boolean;
use super::{ArgumentRules, Arguments};
use crate::ToolError;

pub(crate) const RULES: ArgumentRules = ArgumentRules {
    aliases: &[
        ("replacement", &["new_string", "new_str", "new_text", "replace", "replace_with"]),
        ("dryRun", &["preview"]),
    ],
    empty_allowed_arguments: &["replacement"],
    rewrite: normalize_arguments,
    ..ArgumentRules::DEFAULT
};

/// Rewrites the argument names of other edit tools to those of the schema.
fn normalize_arguments(mut arguments: Arguments) -> Result<Arguments, ToolError> {
    if ["path", "paths", "files"].iter().any(|&name| arguments.get(name).and_then(|paths| paths.get(1)).is_some()) {
        return Err(ToolError::invalid_argument(
            "path",
            "give one file or directory. For several files, list them in `include`, as ./a.js and ./b.js",
        ));
    }
    if let Some(is_case_sensitive) = take_flag(&mut arguments, CASE_SENSITIVE_FLAGS)? {
        merge_flag(&mut arguments, "ignoreCase", !is_case_sensitive)?;
    }
    let regex_flags = get_regex_flags(&arguments);
    if let Some(is_regex) = take_flag(&mut arguments, regex_flags)? {
        merge_flag(&mut arguments, "literal", !is_regex)?;
    }

    let replace_all = take_flag(&mut arguments, &["replace_all"])?;
    let old_text = take_unique_argument(&mut arguments, &["old_string", "old_str", "old_text"])?;
    // An edit tool's text must be the only match, unless the call says otherwise.
    if replace_all == Some(false) {
        merge_argument(&mut arguments, "maxReplacements", 1.into())?;
    } else if replace_all.is_none() && old_text.is_some() {
        set_default(&mut arguments, "maxReplacements", 1.into())?;
    }
    // These names do not say whether the text is a regex, and a regex would change more.
    let search_text = take_unique_argument(&mut arguments, &["find", "search", "query"])?;
    for text in old_text.into_iter().chain(search_text) {
        merge_argument(&mut arguments, "pattern", text)?;
        set_default(&mut arguments, "literal", true.into())?;
    }
    Ok(arguments)
}

fn take_flag(arguments: &mut Arguments, names: &[&str]) -> Result<Option<bool>, ToolError> {
    let parse_flag =
        |value| parse_boolean(&value).ok_or_else(|| ToolError::invalid_argument(names[0], "expected true or false"));
    take_unique_argument(arguments, names)?.map(parse_flag).transpose()
}

/// Sets the flag `name` to `value`. Fails if `arguments` has the opposite value.
fn merge_flag(arguments: &mut Arguments, name: &str, value: bool) -> Result<(), ToolError> {
    if take_flag(arguments, &[name])? == Some(!value) {
        return Err(create_duplicate_error(name));
    }
    arguments.insert(name.to_owned(), value.into());
    Ok(())
}

/// Sets the argument `name` to `value`. Fails if `arguments` has another value.
fn merge_argument(arguments: &mut Arguments, name: &str, value: Value) -> Result<(), ToolError> {
    if take_unique_argument(arguments, &[name])?.is_some_and(|other| other != value) {
        return Err(create_duplicate_error(name));
    }
    arguments.insert(name.to_owned(), value);
    Ok(())
}

fn set_default(arguments: &mut Arguments, name: &str, default: Value) -> Result<(), ToolError> {
    let value = take_unique_argument(arguments, &[name])?.unwrap_or(default);
    arguments.insert(name.to_owned(), value);
    Ok(())
}
