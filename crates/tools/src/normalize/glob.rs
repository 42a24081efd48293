//! Normalizes the arguments of `glob`.

use super::names::{invert_flag, take_always_true_flag};
use super::{ArgumentRules, Arguments};
use crate::ToolError;

pub(crate) const RULES: ArgumentRules = ArgumentRules {
    aliases: &[("pattern", &["patterns", "glob", "include"]), ("path", &["cwd", "root", "target_directory"])],
    rewrite: normalize_arguments,
    ..ArgumentRules::DEFAULT
};

fn normalize_arguments(mut arguments: Arguments) -> Result<Arguments, ToolError> {
    invert_flag(&mut arguments, &["respect_git_ignore"], "ignored");
    take_always_true_flag(
        &mut arguments,
        &["hidden"],
        "hidden files are always listed. To omit them, add the pattern !.*",
    )?;
    if arguments.keys().eq(["path"]) {
        arguments.insert("pattern".into(), "*".into());
    }
    Ok(arguments)
}
