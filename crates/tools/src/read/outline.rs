//! Renders outlines, and shortens their signatures when they exceed a byte limit.

use std::cmp::Reverse;
use std::ops::Range;
use std::path::Path;

use quiver_outline::{Definition, Outline};
use quiver_search::{OutlineError, parse_file};
use quiver_text::Encoding;

/// The reason why a file is read as text instead. The message completes a sentence whose subject is the file.
#[derive(Debug, thiserror::Error)]
pub(super) enum NoOutlineReason {
    #[error(transparent)]
    NotParsed(#[from] OutlineError),
    #[error("no definition in it was recognised")]
    NoDefinitions,
}

/// Parses the file at `path` and returns the definitions that an outline lists.
pub(super) fn load_outline(path: &Path, encoding: Option<&'static Encoding>) -> Result<Outline, NoOutlineReason> {
    let mut outline = parse_file(path, encoding)?.outline;
    outline.definitions.retain(Definition::is_listed_in_outline);
    if outline.definitions.is_empty() {
        return Err(NoOutlineReason::NoDefinitions);
    }
    Ok(outline)
}

pub(super) fn format_row(definition: &Definition) -> String {
    format!("{definition}\n")
}

/// Renders those of `definitions` whose names are on `lines` in at most `max_bytes`, or returns `None` if none fits.
///
/// To fit, signatures are shortened first. Then the most deeply nested definitions are dropped, the last ones first.
pub(super) fn render_range_outline(definitions: &[Definition], lines: Range<u64>, max_bytes: usize) -> Option<String> {
    const TRUNCATION_NOTICE: &str = "… (for all, set view: outline)\n";
    let is_included =
        |definition: &&Definition| definition.is_listed_in_outline() && lines.contains(&definition.name_line);
    let mut definitions: Vec<Definition> = definitions.iter().filter(is_included).cloned().collect();
    let mut total_bytes = shorten_signatures(&mut definitions, max_bytes);
    let mut rows: Vec<String> = definitions.iter().map(format_row).collect();
    if total_bytes > max_bytes {
        let mut by_depth: Vec<usize> = (0..rows.len()).collect();
        by_depth.sort_by_key(|&index| definitions[index].depth);
        while total_bytes + TRUNCATION_NOTICE.len() > max_bytes {
            total_bytes -= std::mem::take(&mut rows[by_depth.pop()?]).len();
        }
        rows.push(TRUNCATION_NOTICE.to_owned());
    }
    (total_bytes > 0).then(|| rows.concat())
}

/// Shortens signatures, the longest first, until the rows of `definitions` fit in `max_bytes` or none can be shortened.
///
/// Returns the resulting size of the rows. Omitted text is always replaced by `…`, and names are never omitted.
pub(super) fn shorten_signatures(definitions: &mut [Definition], max_bytes: usize) -> usize {
    let mut total_bytes: usize = definitions.iter().map(|definition| format_row(definition).len()).sum();
    let mut longest_first: Vec<_> = definitions.iter_mut().filter(|definition| definition.kind != "heading").collect();
    longest_first.sort_by_key(|definition| Reverse(definition.signature.len()));
    // The least informative parts are elided first.
    for elide in [elide_value, elide_parameters, elide_all] {
        for Definition { name, signature, .. } in &mut longest_first {
            if total_bytes <= max_bytes {
                return total_bytes;
            }
            let Some(name_end) = find_name_end(signature, name) else { continue };
            let suffix = &signature[name_end..];
            if let Some(short_suffix) = elide(suffix)
                && short_suffix.len() < suffix.len()
            {
                total_bytes -= suffix.len() - short_suffix.len();
                signature.replace_range(name_end.., &short_suffix);
            }
        }
    }
    total_bytes
}

/// Returns the offset after `name` in `signature`. It prefers a whole word that is followed by a parameter list.
fn find_name_end(signature: &str, name: &str) -> Option<usize> {
    let is_word_character = |c: char| c.is_alphanumeric() || c == '_';
    let mut ends = signature.match_indices(name).filter_map(|(start, _)| {
        let end = start + name.len();
        let is_whole_word =
            !signature[..start].ends_with(is_word_character) && !signature[end..].starts_with(is_word_character);
        is_whole_word.then_some(end)
    });
    ends.clone().find(|&end| signature[end..].starts_with('(')).or_else(|| ends.next())
}

/// Elides a value that is not a function, or a property's accessors, from the `suffix` that follows a name.
fn elide_value(suffix: &str) -> Option<String> {
    let delimiters = [(" = ", " = …"), (" { ", " { … }")];
    let (end, ellipsis) =
        delimiters.iter().filter_map(|(start, ellipsis)| Some((suffix.find(start)?, ellipsis))).min()?;
    let is_function = suffix[..end].contains('(') || suffix.ends_with("=>") || suffix.contains("function");
    (!is_function).then(|| format!("{}{ellipsis}", &suffix[..end]))
}

/// Elides the first parenthesized list from the `suffix` that follows a name, and keeps the return type.
fn elide_parameters(suffix: &str) -> Option<String> {
    let (before, list) = suffix.split_once('(')?;
    let mut depth = 1;
    let end = list.find(|c: char| {
        depth += i32::from(c == '(') - i32::from(c == ')');
        depth == 0
    })?;
    let after = &list[end + 1..];
    // A parenthesis in a string literal ends the list too early, and leaves the remainder unbalanced.
    let is_balanced = after.matches('(').count() == after.matches(')').count();
    is_balanced.then(|| format!("{before}(…){after}"))
}

/// Elides the whole `suffix` that follows a name, unless it is only an elided parameter list.
fn elide_all(suffix: &str) -> Option<String> {
    (suffix != "(…)").then(|| " …".to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns the forms that `signature` takes as the byte limit decreases.
    fn list_shortened_forms(name: &str, signature: &str) -> Vec<String> {
        let definition = Definition {
            name: name.to_owned(),
            kind: "function".to_owned(),
            signature: signature.to_owned(),
            name_line: 1,
            first_line: 1,
            last_line: 1,
            parent: None,
            depth: 0,
        };
        let mut forms = Vec::new();
        for max_bytes in (0..=format_row(&definition).len()).rev() {
            let mut definitions = [definition.clone()];
            let total_bytes = shorten_signatures(&mut definitions, max_bytes);
            assert_eq!(total_bytes, format_row(&definitions[0]).len());
            forms.push(definitions[0].signature.clone());
        }
        forms.dedup();
        forms
    }

    #[test]
    fn shortened_signature_marks_every_omission() {
        let cases: [(&str, &[&str]); 8] = [
            ("into_path", &["fn into_path(self)", "fn into_path(…)"]),
            ("go", &["def go(self, count)", "def go(…)"]),
            ("run", &["public final void run()"]),
            ("f", &["pub(crate) fn f(a: (u8, u8)) -> u8", "pub(crate) fn f(…) -> u8", "pub(crate) fn f …"]),
            ("a", &["func (a *A) a(count int)", "func (a *A) a(…)"]),
            ("LIMIT", &["const LIMIT: usize = 1_000_000", "const LIMIT: usize = …", "const LIMIT …"]),
            ("Size", &["public int Size { get; set; }", "public int Size { … }", "public int Size …"]),
            ("join", &["def join(separator=')', end='')", "def join …"]),
        ];
        for (name, expected) in cases {
            assert_eq!(list_shortened_forms(name, expected[0]), expected);
        }
    }
}
