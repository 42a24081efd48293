//! Normalizes the arguments of `grep`.

use super::names::{CASE_SENSITIVE_FLAGS, get_regex_flags, invert_flag, take_always_true_flag, take_argument};
use super::values::parse_integer;
use super::{ArgumentRules, Arguments};
use crate::ToolError;

pub(crate) const RULES: ArgumentRules = ArgumentRules {
    aliases: &[
        ("output", &["output_mode", "mode"]),
        ("context", &["-C", "context_lines"]),
        ("before", &["-B", "before_context"]),
        ("after", &["-A", "after_context"]),
        ("word", &["-w", "whole_word"]),
        ("multiline", &["-U"]),
        ("type", &["types", "file_type"]),
        ("hidden", &["include_hidden"]),
        ("ignored", &["no_ignore", "include_ignored"]),
    ],
    hidden_arguments: &["before", "after", "word"],
    rewrite: normalize_arguments,
    ..ArgumentRules::DEFAULT
};

fn normalize_arguments(mut arguments: Arguments) -> Result<Arguments, ToolError> {
    invert_flag(&mut arguments, CASE_SENSITIVE_FLAGS, "ignoreCase");
    let regex_flags = get_regex_flags(&arguments);
    invert_flag(&mut arguments, regex_flags, "literal");
    // Lines are always numbered, which changes no result.
    take_argument(&mut arguments, &["-n", "line_numbers"]);
    take_always_true_flag(
        &mut arguments,
        &["-r", "recursive"],
        "subdirectories are always searched. Use a glob such as ./*",
    )?;
    if take_argument(&mut arguments, &["offset"]).is_some_and(|offset| parse_integer(&offset) != Some(0)) {
        return Err(ToolError::new(
            "there is no `offset`. For the next page, give the last reply's `cursor`, or raise `limit`",
        ));
    }
    // In Claude Code's grep, `head_limit: 0` means no limit.
    if let Some(limit) = arguments.get_mut("head_limit").filter(|limit| parse_integer(limit) == Some(0)) {
        *limit = i64::MAX.into();
    }
    Ok(arguments)
}
