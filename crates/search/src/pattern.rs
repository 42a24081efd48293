//! Compiles a pattern to a matcher for text and to a query plan for the content index.

use std::cell::OnceCell;
use std::sync::OnceLock;

use bstr::ByteSlice;
use grep_regex::{ErrorKind, RegexMatcher, RegexMatcherBuilder};
use memchr::memmem::Finder;
use quiver_content_index::{MatchScope, QueryPlan};
use regex_syntax::ast::{self, Ast, ClassPerlKind, ClassSetItem, Flag};
use regex_syntax::hir::translate::TranslatorBuilder;
use regex_syntax::hir::{Class, Hir, HirKind};

use crate::{SearchError, SyntaxError};

const MAX_PATTERN_BYTES: usize = 256 << 10;
/// The maximum size of each thread's lazy DFA cache.
const MAX_CACHE_BYTES: usize = 64 << 20;
/// The maximum number of bytes and class ranges after expanding repetitions. It predicts the compiled size cheaply.
const MAX_WEIGHT: u64 = 1_000_000;
/// The slowest regex engine stores the offsets of every capture group for every state, at about 32 bytes each.
const MAX_WEIGHT_TIMES_GROUPS: u64 = 10_000_000;
const MAX_NESTING: u32 = 250;
/// A named class such as `\w` or `\pL` expands to kilobytes of ranges before its weight can be estimated.
const MAX_NAMED_CLASSES: usize = 10_000;
/// Case folding visits each character of a class, which takes milliseconds for a wide class.
const MAX_WIDE_FOLDED_CLASSES: usize = 200;

#[derive(Clone, Copy, Debug, Default)]
pub struct PatternOptions {
    pub case: CaseMode,
    pub literal: bool,
    pub word: bool,
    pub whole_line: bool,
    pub multiline: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum CaseMode {
    #[default]
    Sensitive,
    Insensitive,
    /// Case is ignored unless the pattern contains an uppercase letter.
    Smart,
}

pub struct Pattern {
    builder: RegexMatcherBuilder,
    patterns: Vec<String>,
    /// Unicode's `\w` takes milliseconds to compile, more than most searches take to run. So a pattern that has such a
    /// class is first compiled for ASCII text only, and for Unicode when other text is searched.
    prefers_ascii_matcher: bool,
    /// A literal that every match contains. The ASCII matcher suffices if the lines that contain it are ASCII.
    required_literal: Finder<'static>,
    ascii_matcher: OnceLock<Option<RegexMatcher>>,
    unicode_matcher: OnceLock<Result<RegexMatcher, grep_regex::Error>>,
    /// Whether the pattern has a literal or a whole class outside ASCII.
    pub(crate) has_non_ascii_text: bool,
    pub(crate) plan: QueryPlan,
    pub(crate) match_scope: MatchScope,
}

impl Pattern {
    /// Parses `patterns` as `rg --crlf` does. The result matches wherever any of them matches.
    pub fn new(patterns: &[impl AsRef<str>], options: PatternOptions) -> Result<Pattern, SearchError> {
        if patterns.iter().map(|pattern| pattern.as_ref().len()).sum::<usize>() > MAX_PATTERN_BYTES {
            return Err(SearchError::PatternTooLarge);
        }
        // The matcher does not expose the result of smart case, so the plan covers both possibilities.
        let case_flags: &[bool] = match options.case {
            CaseMode::Sensitive => &[false],
            CaseMode::Insensitive => &[true],
            CaseMode::Smart => &[false, true],
        };
        let regexes = parse_patterns(patterns, options.literal, case_flags)?;
        let group_count: usize = regexes.iter().map(|regex| regex.properties().explicit_captures_len()).sum();
        let weight = regexes.iter().map(estimate_weight).fold(0, u64::saturating_add) / case_flags.len() as u64;
        if weight > MAX_WEIGHT || weight * (group_count / case_flags.len()) as u64 > MAX_WEIGHT_TIMES_GROUPS {
            return Err(SearchError::PatternTooLarge);
        }

        let patterns: Vec<String> = patterns.iter().map(|pattern| pattern.as_ref().to_owned()).collect();
        // These escapes can denote a non-ASCII character that folds to an ASCII one, as the Kelvin sign does to `k`.
        let is_ascii = |pattern: &String| {
            pattern.is_ascii() && ![r"\x", r"\u", r"\U"].iter().any(|escape| pattern.contains(escape))
        };
        let prefers_ascii_matcher = regexes.iter().any(needs_unicode) && patterns.iter().all(is_ascii);
        let match_scope = if options.multiline { MatchScope::File } else { MatchScope::Line };
        let required_literal = match &regexes[..] {
            [regex] if !options.multiline => find_longest_literal(regex),
            _ => b"",
        };
        Ok(Pattern {
            prefers_ascii_matcher,
            required_literal: Finder::new(required_literal).into_owned(),
            ascii_matcher: OnceLock::new(),
            unicode_matcher: OnceLock::new(),
            builder: create_matcher_builder(options),
            has_non_ascii_text: regexes.iter().any(has_non_ascii_text) || !patterns.iter().all(|text| text.is_ascii()),
            patterns,
            plan: QueryPlan::any_of(regexes.iter().map(QueryPlan::new)),
            match_scope,
        })
    }

    /// Compiles the matcher that a search starts with. Compilation is deferred to this call so that it can overlap
    /// with the daemon's evaluation of the plan.
    pub(crate) fn compile(&self) -> Result<(), SearchError> {
        if self.get_ascii_matcher().is_some() { Ok(()) } else { self.get_matcher().map(drop) }
    }

    /// Returns the Unicode matcher, which is valid for any text, and compiles it on first use.
    pub fn get_matcher(&self) -> Result<&RegexMatcher, SearchError> {
        self.unicode_matcher.get_or_init(|| self.builder.build_many(&self.patterns)).as_ref().map_err(|error| {
            match error.kind() {
                ErrorKind::NotAllowed(_) => SearchError::LineTerminator,
                _ => SyntaxError::Compile(error.clone()).into(),
            }
        })
    }

    pub(crate) fn create_thread_matchers(&self) -> ThreadMatchers<'_> {
        ThreadMatchers {
            pattern: self,
            ascii_matcher: self.get_ascii_matcher().cloned(),
            unicode_matcher: OnceCell::new(),
        }
    }

    fn get_ascii_matcher(&self) -> Option<&RegexMatcher> {
        let compile = || self.builder.clone().unicode(false).build_many(&self.patterns).ok();
        self.ascii_matcher.get_or_init(|| self.prefers_ascii_matcher.then(compile).flatten()).as_ref()
    }
}

/// One thread's copies of a pattern's matchers. A shared matcher would need a lock for its cache.
pub(crate) struct ThreadMatchers<'p> {
    pattern: &'p Pattern,
    ascii_matcher: Option<RegexMatcher>,
    unicode_matcher: OnceCell<RegexMatcher>,
}

impl ThreadMatchers<'_> {
    /// Returns the ASCII matcher if it gives the correct result for `text`, and otherwise the Unicode matcher.
    pub fn select_matcher(&self, text: &[u8]) -> &RegexMatcher {
        let may_match = |line: &[u8]| self.pattern.required_literal.find(line).is_some();
        if let Some(ascii_matcher) = &self.ascii_matcher
            && (text.is_ascii() || !text.lines().any(|line| !line.is_ascii() && may_match(line)))
        {
            return ascii_matcher;
        }
        self.get_unicode_matcher()
    }

    pub fn get_unicode_matcher(&self) -> &RegexMatcher {
        self.unicode_matcher
            .get_or_init(|| self.pattern.get_matcher().expect("the pattern has compiled, at least for ASCII").clone())
    }
}

/// Parses each pattern once for each value of `case_flags`, where true means case-insensitive.
fn parse_patterns(
    patterns: &[impl AsRef<str>],
    is_literal: bool,
    case_flags: &[bool],
) -> Result<Vec<Hir>, SearchError> {
    let mut regexes = Vec::new();
    let mut class_counter =
        ClassCounter { is_case_insensitive: case_flags.contains(&true), named_count: 0, wide_count: 0 };
    for pattern in patterns.iter().map(AsRef::as_ref) {
        let pattern = if is_literal { &regex_syntax::escape(pattern) } else { pattern };
        let syntax_tree =
            ast::parse::ParserBuilder::new().nest_limit(MAX_NESTING).build().parse(pattern).map_err(|error| {
                SyntaxError::Parse { kind: error.kind().clone(), column: error.span().start.column }
            })?;
        ast::visit(&syntax_tree, &mut class_counter)?;
        for &ignore_case in case_flags {
            let mut translator =
                TranslatorBuilder::new().utf8(false).multi_line(true).crlf(true).case_insensitive(ignore_case).build();
            let regex = translator.translate(pattern, &syntax_tree).map_err(|error| SyntaxError::Translate {
                kind: error.kind().clone(),
                column: error.span().start.column,
            })?;
            regexes.push(regex);
        }
    }
    Ok(regexes)
}

fn create_matcher_builder(options: PatternOptions) -> RegexMatcherBuilder {
    let mut builder = RegexMatcherBuilder::new();
    builder
        .multi_line(true)
        .crlf(true)
        .case_insensitive(options.case == CaseMode::Insensitive)
        .case_smart(options.case == CaseMode::Smart)
        .fixed_strings(options.literal)
        .word(options.word)
        .whole_line(options.whole_line)
        // The builder wraps each pattern in a group, and the groups in an alternation.
        .nest_limit(MAX_NESTING + 2)
        .size_limit(usize::MAX)
        .dfa_size_limit(MAX_CACHE_BYTES);
    if options.multiline {
        builder.line_terminator(None);
    }
    builder
}

/// Counts the character classes that are expensive to expand, before translation expands them.
struct ClassCounter {
    /// Whether any part of a pattern is case-insensitive.
    is_case_insensitive: bool,
    named_count: usize,
    wide_count: usize,
}

impl ast::Visitor for &mut ClassCounter {
    type Output = ();
    type Err = SearchError;

    fn visit_pre(&mut self, node: &Ast) -> Result<(), SearchError> {
        let flags = match node {
            Ast::Flags(set) => Some(&set.flags),
            Ast::Group(group) => group.flags(),
            _ => None,
        };
        self.is_case_insensitive |= flags.is_some_and(|flags| flags.flag_state(Flag::CaseInsensitive) == Some(true));
        self.named_count += usize::from(matches!(node, Ast::ClassPerl(_) | Ast::ClassUnicode(_)));
        self.wide_count += usize::from(matches!(node, Ast::ClassUnicode(_)));
        Ok(())
    }

    fn visit_class_set_item_pre(&mut self, item: &ClassSetItem) -> Result<(), SearchError> {
        self.named_count += usize::from(matches!(item, ClassSetItem::Perl(_) | ClassSetItem::Unicode(_)));
        self.wide_count += usize::from(match item {
            ClassSetItem::Range(range) => u32::from(range.end.c) - u32::from(range.start.c) > 1000,
            ClassSetItem::Perl(class) => class.negated || class.kind == ClassPerlKind::Word,
            ClassSetItem::Ascii(class) => class.negated,
            ClassSetItem::Bracketed(class) => class.negated,
            ClassSetItem::Unicode(_) => true,
            _ => false,
        });
        Ok(())
    }

    fn finish(self) -> Result<(), SearchError> {
        let exceeds_limit = self.named_count > MAX_NAMED_CLASSES
            || self.is_case_insensitive && self.wide_count > MAX_WIDE_FOLDED_CLASSES;
        if exceeds_limit { Err(SearchError::PatternTooLarge) } else { Ok(()) }
    }
}

/// Estimates the compiled size of `regex`, in the unit of [`MAX_WEIGHT`].
fn estimate_weight(regex: &Hir) -> u64 {
    match regex.kind() {
        HirKind::Literal(literal) => literal.0.len() as u64,
        HirKind::Class(Class::Unicode(class)) => {
            class.ranges().len() as u64 + if needs_unicode(regex) { 16 } else { 0 }
        }
        HirKind::Repetition(repetition) => {
            estimate_weight(&repetition.sub).saturating_mul(repetition.max.unwrap_or(repetition.min).max(1).into())
        }
        kind => kind.subs().iter().map(estimate_weight).fold(1, u64::saturating_add),
    }
}

fn needs_unicode(regex: &Hir) -> bool {
    match regex.kind() {
        HirKind::Class(class @ Class::Unicode(_)) => class.maximum_len() > Some(1),
        HirKind::Look(_) => regex.properties().look_set().contains_word_unicode(),
        kind => kind.subs().iter().any(needs_unicode),
    }
}

fn has_non_ascii_text(regex: &Hir) -> bool {
    match regex.kind() {
        HirKind::Literal(literal) => !literal.0.is_ascii(),
        HirKind::Class(class) => class.minimum_len() > Some(1),
        kind => kind.subs().iter().any(has_non_ascii_text),
    }
}

/// Returns the longest literal that every match of `regex` contains, which may be empty.
fn find_longest_literal(regex: &Hir) -> &[u8] {
    match regex.kind() {
        HirKind::Literal(literal) => &literal.0,
        HirKind::Capture(group) => find_longest_literal(&group.sub),
        HirKind::Concat(parts) => {
            parts.iter().map(find_longest_literal).max_by_key(|literal| literal.len()).unwrap_or_default()
        }
        _ => b"",
    }
}
