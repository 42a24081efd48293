//! Normalizes the arguments of `ops_read`.

use serde_json::Value;

use super::names::{create_duplicate_error, take_unique_argument};
use super::values::{is_blank, parse_embedded_json, parse_integer};
use super::{ArgumentRules, Arguments};
use crate::ToolError;
use crate::read::MAX_FILES;

pub(crate) const RULES: ArgumentRules = ArgumentRules { rewrite: normalize_arguments, ..ArgumentRules::DEFAULT };

const PATH_ARGUMENT_NAMES: [&str; 2] = ["path", "file_path"];

/// Builds `files` from one file's top-level arguments or from a list of paths and objects. An argument next to `files`
/// is the default for each file.
fn normalize_arguments(mut arguments: Arguments) -> Result<Arguments, ToolError> {
    arguments.retain(|_, value| !is_blank(value));
    let files = match take_unique_argument(&mut arguments, &["files", "paths", "file_paths"])? {
        None => take_unique_argument(&mut arguments, &PATH_ARGUMENT_NAMES)?,
        files => files,
    };
    let files = match files.map(parse_embedded_json) {
        // The caller passed the whole `next` object of an earlier reply as `files`.
        Some(Value::Object(mut continuation)) if continuation.contains_key("files") => {
            let files = continuation.remove("files").unwrap_or_default();
            arguments.extend(continuation);
            files
        }
        Some(files) => files,
        None if arguments.is_empty() => return Ok(arguments),
        None => Arguments::new().into(),
    };
    let defaults = normalize_line_range(arguments)?;
    let files = if let Value::Array(files) = files { files } else { vec![files] };
    let files = files.into_iter().take(MAX_FILES + 1).map(|file| normalize_file(file, &defaults));
    let files = files.collect::<Result<Vec<Value>, ToolError>>()?;
    for name in PATH_ARGUMENT_NAMES {
        if let Some(path) = defaults.get(name)
            && !files.iter().any(|file| file[name] == *path)
        {
            return Err(ToolError::invalid_argument(
                "path",
                format_args!("{path} is not in `files`. Add it to that list"),
            ));
        }
    }
    Ok(Arguments::from_iter([("files".into(), files.into())]))
}

/// Converts `file`, a path or an object, to an object whose members override `defaults`.
fn normalize_file(file: Value, defaults: &Arguments) -> Result<Value, ToolError> {
    let mut members = defaults.clone();
    match parse_embedded_json(file) {
        Value::String(path) => _ = members.insert("path".into(), path.into()),
        Value::Object(mut overrides) => {
            overrides.retain(|_, value| !is_blank(value));
            members.extend(normalize_line_range(overrides)?);
        }
        other => return Ok(other),
    }
    Ok(members.into())
}

/// Converts `start_line` and `end_line`, or a range such as `[10, 20]` or `"10-20"`, to `offset` and `limit`.
fn normalize_line_range(mut file: Arguments) -> Result<Arguments, ToolError> {
    const USAGE: &str = "`offset` (the first line) and `limit` (the line count)";
    let mut first_line =
        take_unique_argument(&mut file, &["offset", "start_line", "start", "from", "line_start", "line"])?;
    let mut last_line = take_unique_argument(&mut file, &["end_line", "end", "to", "line_end"])?;
    if let Some(range) = take_unique_argument(&mut file, &["view_range", "line_range", "range", "lines"])? {
        if first_line.is_some() || last_line.is_some() {
            return Err(ToolError::new(format_args!("the line range is given twice. Give only {USAGE}")));
        }
        let text = range.to_string().replace(['"', '[', ']', ' '], "");
        let Some((start, end)) = text.split_once([',', ':']).or_else(|| text.split_once('-')) else {
            return Err(ToolError::new(format_args!("{range} is not a line range; give {USAGE}")));
        };
        first_line = Some(start.into());
        last_line = (!end.is_empty()).then(|| end.into());
    }
    // In the tools that take a last line, -1 means the end of the file.
    if let Some(last_line) = last_line.filter(|line| parse_integer(line) != Some(-1)) {
        let start = first_line.clone().unwrap_or(1.into());
        let line_count = match (parse_integer(&start), parse_integer(&last_line)) {
            (Some(first), Some(last)) if (0..=last).contains(&first) => last - first.max(1) + 1,
            _ => {
                return Err(ToolError::new(format_args!(
                    "the line range from {start} to {last_line} is invalid. Give {USAGE}"
                )));
            }
        };
        // `limit` is a maximum, so a larger one agrees with the range.
        if file.insert("limit".into(), line_count.into()).is_some_and(|limit| parse_integer(&limit) < Some(line_count))
        {
            return Err(create_duplicate_error("limit"));
        }
    }
    file.extend(first_line.map(|line| ("offset".into(), line)));
    Ok(file)
}
