//! The request and response types that both channels share.

use std::path::PathBuf;

use serde_json::Value;

use crate::wsl;

/// The parameters of one search.
#[derive(Clone, Copy, Default)]
pub struct SearchRequest<'a> {
    pub query: &'a str,
    /// The directory to search under, which must satisfy [`is_windows_path`].
    pub scope: Option<&'a str>,
    pub is_regex: bool,
    pub is_case_sensitive: bool,
    pub is_whole_word: bool,
    /// `Some(true)` selects only directories, and `Some(false)` only files.
    pub is_directory: Option<bool>,
    /// One of es.exe's sort keys, such as `date-modified`. The default is `name`.
    pub sort_key: Option<&'a str>,
    pub is_descending: bool,
    pub offset: usize,
    /// The maximum number of hits. Zero requests only the total.
    pub limit: usize,
    pub includes_creation_time: bool,
    /// Whether a lower bound is acceptable for the total, which avoids a second run of es.exe.
    pub allows_inexact_total: bool,
}

/// One page of hits, and the total number of matches.
#[derive(Debug)]
pub struct SearchResponse {
    pub hits: Vec<Hit>,
    pub total_count: u64,
    pub is_total_exact: bool,
    pub channel: Channel,
    pub notes: Vec<String>,
}

/// A way to query Everything.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Channel {
    Http,
    Es,
}

/// A matching file or directory. Its times are seconds since the Unix epoch.
#[derive(Debug, PartialEq, Eq)]
pub struct Hit {
    pub path: PathBuf,
    pub size: Option<u64>,
    pub modified: Option<i64>,
    pub created: Option<i64>,
}

impl SearchRequest<'_> {
    /// Returns the text to send. Everything's regex mode would disable the other terms, so a regex is sent as a term.
    /// `|` binds tighter than a space, so leading terms restrict the whole query without brackets, which an unclosed
    /// quote in the query could consume.
    pub(crate) fn format_search_text(&self) -> String {
        let kind = self.is_directory.map(|directories| if directories { "folder:" } else { "file:" }.to_owned());
        let scope = self.scope.map(|scope| {
            format!(r#"nocase:noww:diacritics:path:"{}\""#, scope.replace('/', r"\").trim_end_matches('\\'))
        });
        let query = if self.is_regex {
            format!(r#"path:regex:"{}""#, escape_quotes(self.query))
        } else {
            self.query.trim_start_matches(|c: char| c == '|' || c.is_whitespace()).to_owned()
        };
        [kind, scope, Some(query)].into_iter().flatten().collect::<Vec<_>>().join(" ")
    }

    pub(crate) fn get_sort_key(&self) -> &str {
        self.sort_key.unwrap_or("name")
    }

    /// Returns the offset and the count, clamped to the range that Everything can parse.
    pub(crate) fn format_offset_and_count(&self) -> [String; 2] {
        [self.offset, self.limit.max(1)].map(|number| number.min(i32::MAX as usize).to_string())
    }

    pub(crate) fn is_supported_by_http(&self) -> bool {
        self.limit == 0
            || !self.includes_creation_time && matches!(self.get_sort_key(), "name" | "path" | "size" | "date-modified")
    }
}

/// Replaces each quote in `regex` with `\x22`, because a literal quote would end the term.
fn escape_quotes(regex: &str) -> String {
    let mut is_escaped = false;
    let mut escaped = String::new();
    for c in regex.chars() {
        match c {
            '"' => escaped.push_str(if is_escaped { "x22" } else { r"\x22" }),
            _ => escaped.push(c),
        }
        is_escaped = c == '\\' && !is_escaped;
    }
    escaped
}

/// Returns whether `path` is a drive or UNC path without `"`, `*` or `?`, which Everything would interpret.
pub fn is_windows_path(path: &str) -> bool {
    let has_drive =
        matches!(path.as_bytes(), [drive, b':'] | [drive, b':', b'\\' | b'/', ..] if drive.is_ascii_alphabetic());
    (has_drive || path.starts_with(r"\\")) && !path.contains(['"', '*', '?'])
}

impl Hit {
    /// Parses the columns of `row`. Both channels use the same names; HTTP sends strings and es.exe sends numbers.
    pub(crate) fn new(path: &str, is_directory: bool, row: &Value) -> Hit {
        const SECONDS_FROM_1601_TO_1970: i64 = 11_644_473_600;
        let parse_number = |column: &str| {
            let number = row[column].as_u64().or_else(|| row[column].as_str()?.parse().ok());
            number.filter(|&number| number != u64::MAX)
        };
        let parse_time = |column| {
            let ticks = parse_number(column).filter(|&ticks| ticks != 0)?;
            Some((ticks / 10_000_000) as i64 - SECONDS_FROM_1601_TO_1970)
        };
        // `C:` alone would be that drive's current directory.
        let path = path.trim_end_matches('\\');
        let path = if path.ends_with(':') { format!(r"{path}\") } else { path.to_owned() };
        Hit {
            path: wsl::from_windows_path(&path).unwrap_or(path).into(),
            size: if is_directory { None } else { parse_number("size") },
            modified: parse_time("date_modified"),
            created: parse_time("date_created"),
        }
    }
}
