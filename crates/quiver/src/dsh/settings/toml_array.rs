//! Changes the entries of a TOML array of strings, and keeps its layout and every comment in it.

use std::collections::{HashMap, HashSet};

use anyhow::{Context, Result};
use toml_edit::{Array, RawString, Value};

const DEFAULT_LINE_START: &str = "\n    ";

/// One entry of the original array, with the whitespace and comments that belong to it.
struct ArrayEntry<'a> {
    value: &'a Value,
    /// The comment lines above the entry, and its indentation.
    leading: &'a str,
    /// The rest of the entry's line, without the comma and the line end.
    trailing: &'a str,
}

/// Returns an array of `entries` that is formatted like `original`.
///
/// An entry that `original` has keeps its quoting and its comments. The comments of a removed entry stay in the array,
/// on lines of their own.
pub fn replace_entries(original: Option<&Array>, entries: &[String]) -> Result<Array> {
    let empty = Array::new();
    let original = original.unwrap_or(&empty);
    let gaps = collect_gaps(original);
    let rows: Vec<ArrayEntry<'_>> = original
        .iter()
        .enumerate()
        .map(|(index, value)| ArrayEntry {
            value,
            leading: split_gap(&gaps[index]).1,
            trailing: split_gap(&gaps[index + 1]).0,
        })
        .collect();
    let row_indexes: HashMap<&str, usize> =
        rows.iter().enumerate().filter_map(|(index, row)| Some((row.value.as_str()?, index))).collect();
    let entry_rows: Vec<Option<usize>> = entries.iter().map(|entry| row_indexes.get(entry.as_str()).copied()).collect();
    let values = entries.iter().zip(&entry_rows).map(|(entry, index)| match index {
        Some(index) => rows[*index].value.clone().decorated("", ""),
        None => Value::from(entry),
    });
    if !gaps.iter().any(|gap| gap.contains('\n')) {
        let mut array = Array::from_iter(values);
        array.fmt();
        return Ok(array);
    }

    let line_start = rows.iter().find_map(|row| Some(&row.leading[row.leading.rfind('\n')?..]));
    let line_start = line_start.unwrap_or(DEFAULT_LINE_START);
    let kept: HashSet<usize> = entry_rows.iter().flatten().copied().collect();
    let mut removed = (0..rows.len()).filter(|index| !kept.contains(index)).peekable();
    let mut text = format!("[{}", split_gap(&gaps[0]).0);
    for (value, row_index) in values.zip(&entry_rows) {
        while let Some(index) = removed.next_if(|&index| Some(index) < *row_index) {
            push_comments(&mut text, &rows[index], line_start);
        }
        let row = row_index.map(|index| &rows[index]);
        let leading = row.map_or("", |row| row.leading);
        text.push_str(if leading.starts_with('\n') { leading } else { line_start });
        text.push_str(&format!("{value},{}", row.map_or("", |row| row.trailing)));
    }
    for index in removed {
        push_comments(&mut text, &rows[index], line_start);
    }
    let closing = split_gap(&gaps[rows.len()]).1;
    text.push_str(if closing.starts_with('\n') { closing } else { "\n" });
    text.push(']');
    let value: Value = text.parse()?;
    value.as_array().cloned().context("the edited list is not a TOML array")
}

/// Returns the text before each entry and after the last one, without the commas.
fn collect_gaps(array: &Array) -> Vec<String> {
    let get_text = |raw: Option<&RawString>| raw.and_then(RawString::as_str).unwrap_or_default().to_owned();
    let mut gaps = Vec::new();
    let mut suffix = String::new();
    for value in array {
        gaps.push(suffix + &get_text(value.decor().prefix()));
        suffix = get_text(value.decor().suffix());
    }
    gaps.push(suffix + &get_text(Some(array.trailing())));
    gaps
}

/// Splits `gap` before its first line end. Without one, all of it is in the second part.
fn split_gap(gap: &str) -> (&str, &str) {
    gap.split_at(gap.find('\n').unwrap_or(0))
}

/// Appends the comments of the removed `row` to `text`.
fn push_comments(text: &mut String, row: &ArrayEntry<'_>, line_start: &str) {
    text.push_str(row.leading.trim_end());
    if row.trailing.contains('#') {
        text.push_str(line_start);
        text.push_str(row.trailing.trim_start());
    }
}
