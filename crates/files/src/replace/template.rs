//! Parses and expands the capture group references in a replacement.

use std::ops::Range;

use grep_matcher::Matcher;
use grep_regex::RegexMatcher;

use super::text::EditPiece;
use crate::Error;

pub struct Template(Vec<TemplatePart>);

enum TemplatePart {
    Literal(String),
    CaptureGroup(usize),
}

impl Template {
    pub fn from_literal(text: &str) -> Template {
        Template(vec![TemplatePart::Literal(text.to_owned())])
    }

    /// Parses `text` against the groups of `matcher`. Unlike in the regex crate, `$1a` is group 1 followed by `a`.
    pub fn new(mut text: &str, matcher: &RegexMatcher) -> Result<Template, Error> {
        let mut parts = Vec::new();
        // This is computed once, so that each unclosed `${` does not search to the end of `text`.
        let after_last_brace = text.rsplit('}').next().unwrap_or_default().len();
        while let Some((before, after)) = text.split_once('$') {
            parts.push(TemplatePart::Literal(before.to_owned()));
            let split_while =
                |is_part: fn(char) -> bool| after.split_at(after.find(|c| !is_part(c)).unwrap_or(after.len()));
            let name;
            (name, text) = match after.chars().next() {
                Some('$') => ("", &after[1..]),
                Some('{') if after.len() <= after_last_brace => ("", after),
                Some('{') => after[1..].split_once('}').filter(|(name, _)| !name.is_empty()).unwrap_or(("", after)),
                Some('0'..='9') => split_while(|c| c.is_ascii_digit()),
                _ => split_while(|c| c.is_ascii_alphanumeric() || c == '_'),
            };
            let number = name.parse().ok().filter(|&number| number < matcher.capture_count());
            parts.push(match number.or_else(|| matcher.capture_index(name)) {
                _ if name.is_empty() => TemplatePart::Literal("$".into()),
                Some(number) => TemplatePart::CaptureGroup(number),
                None => {
                    return Err(Error::UnknownGroup(name.to_owned()));
                }
            });
        }
        parts.push(TemplatePart::Literal(text.to_owned()));
        parts.retain(|part| !matches!(part, TemplatePart::Literal(text) if text.is_empty()));
        Ok(Template(parts))
    }

    pub(super) fn get_part_count(&self) -> usize {
        self.0.len()
    }

    pub(super) fn expand(&self, get_group: impl Fn(usize) -> Option<Range<usize>>) -> Vec<EditPiece<'_>> {
        let expand_part = |part| match part {
            &TemplatePart::CaptureGroup(number) => get_group(number).map(EditPiece::Copied),
            TemplatePart::Literal(text) => Some(EditPiece::Inserted(text)),
        };
        self.0.iter().filter_map(expand_part).collect()
    }
}
