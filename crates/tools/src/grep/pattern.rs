//! Detects patterns that are pasted source code, or are in the regex dialect of grep or JavaScript.

use regex_syntax::ast::parse::Parser;
use regex_syntax::ast::{Ast, ErrorKind, RepetitionKind, RepetitionRange};

/// Returns `pattern` with its unbalanced brackets escaped, or `None` if it has none or would still be invalid.
pub(super) fn escape_unbalanced_brackets(pattern: &str) -> Option<String> {
    const MAX_ESCAPED_BRACKETS: usize = 16;
    let mut escaped = pattern.to_owned();
    for _ in 0..=MAX_ESCAPED_BRACKETS {
        let Err(error) = Parser::new().parse(&escaped) else { return (escaped != pattern).then_some(escaped) };
        let (max_offset, bracket) = match (error.kind(), error.span().start.offset) {
            (ErrorKind::GroupUnclosed, offset) => (offset, '('),
            (ErrorKind::GroupUnopened, offset) => (offset, ')'),
            (ErrorKind::ClassUnclosed, offset) => (offset, '['),
            (ErrorKind::RepetitionCountUnclosed, offset) => (offset, '{'),
            (ErrorKind::RepetitionCountDecimalEmpty, offset) => (offset.saturating_sub(1), '{'),
            (ErrorKind::RepetitionMissing, offset) if escaped[offset..].starts_with('{') => (offset, '{'),
            _ => return None,
        };
        let offset = escaped.as_bytes().get(..=max_offset)?.iter().rposition(|&byte| char::from(byte) == bracket)?;
        escaped.insert(offset, '\\');
    }
    None
}

/// Returns what is wrong with `pattern` if it has an unintended empty alternative, as the pasted code `a || b` does.
///
/// A group with one empty alternative at either end, such as `(a|)`, is a way to write an optional part.
pub fn describe_empty_alternative(pattern: &str) -> Option<&'static str> {
    let tree = Parser::new().parse(pattern).ok()?;
    let has_empty_at_top = matches!(&tree, Ast::Alternation(alternation) if alternation.asts.iter().any(is_empty));
    if !has_empty_at_top && !has_inner_empty_alternative(&tree) {
        return None;
    }
    Some(if can_match_everywhere(&tree) {
        "has an empty alternative, so it matches every line"
    } else {
        "has an empty alternative, since || is not text in a regex"
    })
}

fn is_empty(node: &Ast) -> bool {
    match node {
        Ast::Empty(_) | Ast::Flags(_) => true,
        Ast::Concat(concat) => concat.asts.iter().all(is_empty),
        Ast::Group(group) => is_empty(&group.ast),
        _ => false,
    }
}

/// Returns whether an alternative other than the first or last is empty. The parser's nesting limit bounds the recursion.
fn has_inner_empty_alternative(node: &Ast) -> bool {
    match node {
        Ast::Alternation(alternation) => {
            matches!(&alternation.asts[..], [_, inner @ .., _] if inner.iter().any(is_empty))
                || alternation.asts.iter().any(has_inner_empty_alternative)
        }
        Ast::Concat(concat) => concat.asts.iter().any(has_inner_empty_alternative),
        Ast::Group(group) => has_inner_empty_alternative(&group.ast),
        Ast::Repetition(repetition) => has_inner_empty_alternative(&repetition.ast),
        _ => false,
    }
}

fn can_match_everywhere(node: &Ast) -> bool {
    match node {
        Ast::Alternation(alternation) => alternation.asts.iter().any(can_match_everywhere),
        Ast::Concat(concat) => concat.asts.iter().all(can_match_everywhere),
        Ast::Group(group) => can_match_everywhere(&group.ast),
        Ast::Repetition(repetition) => match repetition.op.kind {
            RepetitionKind::ZeroOrOne
            | RepetitionKind::ZeroOrMore
            | RepetitionKind::Range(
                RepetitionRange::Exactly(0) | RepetitionRange::AtLeast(0) | RepetitionRange::Bounded(0, _),
            ) => true,
            _ => can_match_everywhere(&repetition.ast),
        },
        _ => is_empty(node),
    }
}

/// Returns a hint on a likely syntax mistake in `pattern`, for a search that matched nothing.
pub(crate) fn get_pattern_hint(pattern: &str) -> Option<&'static str> {
    let contains_any = |substrings: &[&str]| substrings.iter().any(|text| pattern.contains(text));
    let is_word = |byte: u8| byte.is_ascii_alphanumeric() || byte == b'_';
    let is_code = |pair: &[u8]| {
        is_word(pair[0]) && b"([".contains(&pair[1]) || pair[0] == b'$' && (is_word(pair[1]) || pair[1] == b'{')
    };
    let has_slash_delimiters =
        pattern.len() > 3 && pattern.starts_with('/') && ["/i", "/g", "/gi"].iter().any(|end| pattern.ends_with(end));
    let hints = [
        (contains_any(&["\u{8}"]), r"The pattern contains a backspace. In JSON, a word boundary is \\b"),
        (contains_any(&[r"\|"]) && !contains_any(&[r"\|\|"]), r"\| matches a bar. For alternatives, write a|b"),
        (
            has_slash_delimiters,
            "Slashes around a pattern are matched too. Leave them out, and for /i set ignoreCase: true",
        ),
        (
            pattern.as_bytes().windows(2).any(is_code)
                && !contains_any(&["|", ".*", r"\b", r"\s", r"\w", r"\d", r"\.", "(?"]),
            "( [ and $ are regex syntax. To match the text as it is, set literal: true",
        ),
    ];
    hints.into_iter().find(|&(applies, _)| applies).map(|(_, hint)| hint)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_unbalanced_brackets_are_escaped() {
        for (pattern, expected) in [
            ("foo(", Some(r"foo\(")),
            ("名(|bar(", Some(r"名\(|bar\(")),
            ("(a|b)(c", Some(r"(a|b)\(c")),
            ("a))", Some(r"a\)\)")),
            ("list[", Some(r"list\[")),
            ("import { 名 } from", Some(r"import \{ 名 } from")),
            ("{{name}}", Some(r"\{\{name}}")),
            ("impl .* {", Some(r"impl .* \{")),
            ("a{2}(b)", None),
            ("(?<=a)b(", None),
            ("*.ts", None),
        ] {
            assert_eq!(escape_unbalanced_brackets(pattern).as_deref(), expected, "{pattern}");
        }
    }
}
