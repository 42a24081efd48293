//! Distinguishes a regex from source code that was pasted as the pattern.

use std::convert::Infallible;

use regex_syntax::ast::parse::Parser;
use regex_syntax::ast::{self, Ast, ClassSetItem, GroupKind, LiteralKind};

/// Returns whether `pattern` has regex operators, yet nothing that only the author of a regex would write.
///
/// `a |= b`, `f(x)` and `java.util.*;` may be pasted. `\bname\b`, `f\(x\)` and `get_(.*)` are regexes, even where a
/// script happens to contain that very text.
pub(super) fn is_likely_literal_code(pattern: &str, replacement: &str) -> bool {
    let Ok(tree) = Parser::new().parse(pattern) else { return false };
    let is_plain = |node: &Ast| matches!(node, Ast::Literal(literal) if literal.kind == LiteralKind::Verbatim);
    match &tree {
        Ast::Concat(concat) if concat.asts.iter().all(is_plain) => return false,
        node if is_plain(node) => return false,
        // A bar with spaces around it is an operator of some language, whatever the operands contain.
        Ast::Alternation(_) if pattern.contains(" | ") || pattern.contains(" |= ") => return true,
        _ => {}
    }
    let collect_evidence = |node: &Ast| {
        let Ok(evidence) = ast::visit(node, RegexEvidence { pattern_len: pattern.len(), ..RegexEvidence::default() });
        evidence
    };
    let evidence = collect_evidence(&tree);
    let references_group = evidence.has_capture && (replacement.contains("$1") || replacement.contains("${1}"));
    let has_regex_idiom = match &tree {
        // Each alternative matches by itself, so a regex inside pasted code says nothing about the others.
        Ast::Alternation(alternation) => alternation.asts.iter().all(|node| collect_evidence(node).has_regex_idiom),
        _ => evidence.has_regex_idiom,
    };
    !has_regex_idiom && !references_group
}

/// Returns whether `pattern` has a group such as `(|x| x + 1)`. As a regex it is optional, so the rest matches alone.
pub(super) fn has_closure_argument(pattern: &str) -> bool {
    let Ok(tree) = Parser::new().parse(pattern) else { return false };
    let Ok(evidence) = ast::visit(&tree, RegexEvidence::default());
    evidence.has_closure_argument
}

fn is_closure(node: &Ast) -> bool {
    let Ast::Alternation(alternation) = node else { return false };
    let [Ast::Empty(_), _, Ast::Concat(body), ..] = &alternation.asts[..] else { return false };
    matches!(body.asts.first(), Some(Ast::Literal(literal)) if literal.c == ' ')
}

#[derive(Default)]
struct RegexEvidence {
    pattern_len: usize,
    has_regex_idiom: bool,
    has_capture: bool,
    has_closure_argument: bool,
}

impl ast::Visitor for RegexEvidence {
    type Output = Self;
    type Err = Infallible;

    fn visit_pre(&mut self, node: &Ast) -> Result<(), Infallible> {
        self.has_capture |= matches!(node, Ast::Group(group) if group.is_capturing());
        self.has_closure_argument |= is_closure(node);
        self.has_regex_idiom |= match node {
            Ast::ClassPerl(_) | Ast::ClassUnicode(_) | Ast::Flags(_) => true,
            Ast::Literal(literal) => literal.kind == LiteralKind::Meta && literal.c != '\\',
            Ast::Assertion(assertion) => match assertion.kind {
                ast::AssertionKind::StartLine => assertion.span.start.offset == 0,
                ast::AssertionKind::EndLine => assertion.span.end.offset == self.pattern_len,
                _ => true,
            },
            Ast::ClassBracketed(class) => class.negated,
            Ast::Group(group) => {
                let is_wildcard = matches!(&*group.ast, Ast::Repetition(repeat) if matches!(*repeat.ast, Ast::Dot(_)));
                is_wildcard || !matches!(group.kind, GroupKind::CaptureIndex(_))
            }
            _ => false,
        };
        Ok(())
    }

    fn visit_class_set_item_pre(&mut self, item: &ClassSetItem) -> Result<(), Infallible> {
        self.has_regex_idiom |= match item {
            ClassSetItem::Range(range) => matches!((range.start.c, range.end.c), ('a', 'z') | ('A', 'Z') | ('0', '9')),
            ClassSetItem::Perl(_) | ClassSetItem::Unicode(_) | ClassSetItem::Ascii(_) => true,
            _ => false,
        };
        Ok(())
    }

    fn finish(self) -> Result<Self, Infallible> {
        Ok(self)
    }
}
