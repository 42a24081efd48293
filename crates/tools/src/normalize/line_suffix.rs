//! Converts a line suffix of an `ops_read` path, such as `a.rs:10-20`, to `offset` and `limit`.

use super::normalize_path_argument;
use crate::read::ReadRequest;
use crate::{CallContext, paths};

/// The number of context lines before a single named line, as in a compiler's or grep's location.
const LINES_BEFORE: u64 = 10;
/// The number of context lines after a single named line.
const LINES_AFTER: u64 = 30;

/// The lines that the end of a path names.
#[derive(Clone, Copy)]
enum LineSuffix {
    /// The suffix of `a.rs:10-20` or `a.rs#L10-L20`.
    Range { first: u64, count: u64 },
    /// The suffix of `a.rs:10` or `a.rs:10:5`.
    Line(u64),
}

impl ReadRequest {
    /// Turns a line suffix of `path` into `offset` and `limit`, unless a file has that exact name. A suffix that
    /// contradicts `offset` or `symbol` stays, and [`ReadRequest::open`] refuses it.
    pub fn normalize_path_and_range(&self, call: &CallContext) -> ReadRequest {
        let request = ReadRequest { path: normalize_path_argument(&self.path, call), ..self.clone() };
        let Some((path, suffix)) = split_line_suffix(&request.path, call) else { return request };
        let (LineSuffix::Range { first, .. } | LineSuffix::Line(first)) = suffix;
        if self.symbol.is_some() || self.offset.is_some_and(|offset| offset != first as i64) {
            return request;
        }
        let (offset, limit) = match suffix {
            LineSuffix::Range { count, .. } => (first, Some(count.min(self.limit.unwrap_or(u64::MAX)))),
            LineSuffix::Line(_) if self.offset.is_some() || self.limit.is_some() => (first, self.limit),
            LineSuffix::Line(line) => {
                let offset = line.saturating_sub(LINES_BEFORE).max(1);
                (offset, Some(line + LINES_AFTER - offset + 1))
            }
        };
        ReadRequest { path, offset: Some(offset as i64), limit, ..request }
    }

    pub(crate) fn has_line_suffix(&self, call: &CallContext) -> bool {
        split_line_suffix(&self.path, call).is_some()
    }
}

/// Splits `argument` into an existing path and its line suffix, unless `argument` itself exists.
fn split_line_suffix(argument: &str, call: &CallContext) -> Option<(String, LineSuffix)> {
    for (index, _) in argument.rmatch_indices([':', '#']).take(3) {
        let Some(suffix) = parse_line_suffix(&argument[index + 1..]) else { continue };
        let path = normalize_path_argument(&argument[..index], call);
        if index > 0 && paths::path_exists(&path, call) && !paths::path_exists(argument, call) {
            return Some((path, suffix));
        }
    }
    None
}

fn parse_line_suffix(suffix: &str) -> Option<LineSuffix> {
    let parse_line = |text: &str| text.trim_start_matches('L').parse::<u32>().ok().map(|line| u64::from(line.max(1)));
    let Some((first, last)) = suffix.split_once('-') else {
        return parse_line(suffix.split(':').next()?).map(LineSuffix::Line);
    };
    let first = parse_line(first)?;
    Some(LineSuffix::Range { first, count: parse_line(last)?.checked_sub(first)? + 1 })
}
