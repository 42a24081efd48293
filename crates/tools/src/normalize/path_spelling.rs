//! Resolves the alternative spellings of a path argument.

use crate::CallContext;
use crate::paths::path_exists;

/// Returns `argument` if it exists. Otherwise returns the first existing path among its readings without quotes,
/// `$HOME`, shell escapes or Windows separators, and `argument` if there is none.
pub(crate) fn normalize_path_argument(argument: &str, call: &CallContext) -> String {
    let unquoted = argument.trim().trim_matches(['"', '\'', '`']);
    let unquoted = unquoted.strip_prefix("$HOME/").map_or(unquoted.to_owned(), |rest| format!("~/{rest}"));
    let variants = [argument.to_owned(), unquoted.replace(r"\ ", " "), unquoted.replace('\\', "/")];
    variants.into_iter().find(|path| !path.is_empty() && path_exists(path, call)).unwrap_or_else(|| argument.to_owned())
}

/// Splits a `path` that is a glob into its base directory and the glob relative to that directory.
pub(crate) fn split_glob_path(path: &str, call: &CallContext) -> Option<(String, String)> {
    let wildcard_index = path.find(['*', '{'])?;
    if path.contains("://") || path_exists(path, call) {
        return None;
    }
    let (directory, glob) = path.split_at(path[..wildcard_index].rfind('/').map_or(0, |slash_index| slash_index + 1));
    Some((directory.to_owned(), if directory.is_empty() { glob.to_owned() } else { format!("./{glob}") }))
}
