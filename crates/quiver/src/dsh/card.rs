//! Builds search cards, in the shape that DSH's GUI displays, from the value of a tool's reply.

use quiver_tools::find::FindTool;
use quiver_tools::glob::GlobTool;
use quiver_tools::grep::GrepTool;
use quiver_tools::{Tool, ToolReply};
use serde_json::{Value, json};

/// Returns the card for a reply of `tool_name`, if that tool has one. Its JSON has at most `max_bytes` bytes, unless
/// an empty card is longer.
///
/// A card has no member for notes or counts. DSH shows the reply's text below a truncated card and instead of a missing
/// one, so a complete result that has either gets no card. `omits_counts` is true if the text lists files without counts.
pub fn build_card(tool_name: &str, reply: &ToolReply<Value>, omits_counts: bool, max_bytes: usize) -> Option<Value> {
    let card = build_search_card(tool_name, reply, max_bytes)?;
    let has_notes = reply.value["notes"].as_array().is_some_and(|notes| !notes.is_empty());
    let has_counts = reply.value["files"].is_array() && !omits_counts;
    (card["truncated"] == true || !(has_notes || has_counts)).then_some(card)
}

fn build_search_card(tool_name: &str, reply: &ToolReply<Value>, max_bytes: usize) -> Option<Value> {
    let value = &reply.value;
    let total = value["total"].as_u64()?;
    match tool_name {
        GrepTool::NAME => match value["matches"].as_array() {
            Some(matches) => Some(build_matches_card(matches, total, max_bytes)),
            None => {
                let paths = value["files"].as_array()?.iter().map(|file| &file["path"]);
                Some(build_paths_card(paths, reply.total_file_count?, max_bytes))
            }
        },
        GlobTool::NAME => Some(build_paths_card(value["paths"].as_array()?.iter(), total, max_bytes)),
        FindTool::NAME if value["countOnly"] != true => {
            let paths = value["results"].as_array()?.iter().map(|row| &row["path"]);
            Some(build_paths_card(paths, total, max_bytes))
        }
        _ => None,
    }
}

fn build_matches_card(matches: &[Value], total: u64, max_bytes: usize) -> Value {
    let mut card = json!({ "shape": "matches", "files": [], "truncated": false, "total": total });
    let mut size_bytes = card.to_string().len();
    let mut files = Vec::new();
    let mut line_count = 0;
    for file_matches in matches.chunk_by(|left, right| left["path"] == right["path"]) {
        let mut file = json!({ "path": file_matches[0]["path"], "matches": [] });
        size_bytes += get_item_size(&file);
        let lines = file_matches.iter().map(|row| json!({ "lineNumber": row["lineNumber"], "line": row["line"] }));
        let lines = take_fitting_items(lines, &mut size_bytes, max_bytes);
        if lines.is_empty() {
            break;
        }
        line_count += lines.len() as u64;
        file["matches"] = lines.into();
        files.push(file);
    }
    card["truncated"] = (line_count < total).into();
    card["files"] = files.into();
    card
}

fn build_paths_card<'a>(paths: impl Iterator<Item = &'a Value>, total: u64, max_bytes: usize) -> Value {
    let mut card = json!({ "shape": "paths", "paths": [], "truncated": false, "total": total });
    let paths = take_fitting_items(paths.cloned(), &mut card.to_string().len(), max_bytes);
    card["truncated"] = ((paths.len() as u64) < total).into();
    card["paths"] = paths.into();
    card
}

/// Adds the size of each item to `size_bytes`, and returns the items before the first that exceeds `max_bytes`.
fn take_fitting_items(items: impl Iterator<Item = Value>, size_bytes: &mut usize, max_bytes: usize) -> Vec<Value> {
    let mut fitting_items = Vec::new();
    for item in items {
        *size_bytes += get_item_size(&item);
        if *size_bytes > max_bytes {
            break;
        }
        fitting_items.push(item);
    }
    fitting_items
}

/// Returns the number of bytes that `item` and its comma take in a JSON array.
fn get_item_size(item: &Value) -> usize {
    item.to_string().len() + 1
}
