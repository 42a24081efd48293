//! A mock Everything index: fixed entries, and the subset of the query language that the bridge generates.

use regex::RegexBuilder;

/// 2026-03-01T09:30:00Z as a FILETIME.
const FILE_TIME: u64 = 134_168_310_000_000_000;

/// A path, which ends in `\` for a directory, with its size and date.
pub type Entry = (&'static str, u64, u64);

const ENTRIES: [Entry; 9] = [
    (r"C:\", 0, FILE_TIME),
    (r"C:\repo\", 77, FILE_TIME),
    (r"C:\repo\enable.c", 30, FILE_TIME),
    (r"C:\repo\docs\", 0, FILE_TIME),
    (r"C:\repo\docs\Annual Report.txt", 20, FILE_TIME),
    (r"C:\repo2\enable.c", 10, FILE_TIME),
    (r"C:\报告 a+b&c.md", 5_000_000_000, FILE_TIME),
    (r"C:\-exit", 1, FILE_TIME),
    (r"C:\undated", 2, u64::MAX),
];

pub fn search_entries(
    text: &str,
    is_case_sensitive: bool,
    is_whole_word: bool,
    sort: &str,
    is_ascending: bool,
) -> Vec<Entry> {
    let matches_query = |entry: &Entry| {
        split_outside_quotes(text, ' ').iter().all(|alternatives| {
            split_outside_quotes(alternatives, '|')
                .iter()
                .any(|term| matches_term(term, entry.0, is_case_sensitive, is_whole_word))
        })
    };
    let mut entries: Vec<Entry> = ENTRIES.into_iter().filter(matches_query).collect();
    match sort {
        "name" => entries.sort_by_key(|entry| split_path(entry.0).1.to_lowercase()),
        "extension" => entries.sort_by_key(|entry| entry.0.rsplit_once('.').map(|(_, extension)| extension)),
        "size" => entries.sort_by_key(|entry| entry.1),
        _ => panic!("cannot sort by {sort}"),
    }
    if !is_ascending {
        entries.reverse();
    }
    entries
}

/// Splits `path` into its parent and its name.
pub fn split_path(path: &str) -> (&str, &str) {
    let path = path.trim_end_matches('\\');
    path.rsplit_once('\\').unwrap_or(("", path))
}

fn split_outside_quotes(text: &str, separator: char) -> Vec<&str> {
    let mut is_quoted = false;
    text.split(|c| {
        is_quoted ^= c == '"';
        c == separator && !is_quoted
    })
    .collect()
}

fn matches_term(mut term: &str, path: &str, mut is_case_sensitive: bool, mut is_whole_word: bool) -> bool {
    let mut is_regex = false;
    let mut is_path = false;
    while let Some((modifier, rest)) = term.split_once(':') {
        match modifier {
            "file" | "folder" if path.ends_with('\\') != (modifier == "folder") => return false,
            "file" | "folder" | "diacritics" => {}
            "nocase" => is_case_sensitive = false,
            "noww" => is_whole_word = false,
            "path" => is_path = true,
            "regex" => is_regex = true,
            _ => break,
        }
        term = rest;
    }
    let text = term.replace('"', "");
    let subject = if is_path || text.contains('\\') { path.trim_end_matches('\\') } else { split_path(path).1 };
    let boundary = if is_whole_word { r"\b" } else { "" };
    let pattern = if is_regex { text } else { format!("{boundary}{}{boundary}", regex::escape(&text)) };
    RegexBuilder::new(&pattern).case_insensitive(!is_case_sensitive).build().unwrap().is_match(subject)
}
