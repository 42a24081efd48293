//! Tests one name or path against a [`TextPattern`].

use std::sync::OnceLock;

use bstr::ByteSlice;
use memchr::memmem::Finder;
use regex::bytes::{Regex, RegexBuilder};
use regex_syntax::hir::{Hir, HirKind, Look};
use serde::{Deserialize, Serialize};

use crate::fold::FoldOptions;
use crate::{TextPattern, TextSyntax};

const MAX_COMPILED_BYTES: usize = 10 << 20;

/// The reason why a regex in a query cannot be used.
#[derive(Debug, Serialize, Deserialize, thiserror::Error)]
pub enum RegexError {
    #[error("the regex is invalid: {0}")]
    Syntax(String),
    #[error("the regex is too large to compile. Use smaller repeat counts or fewer groups")]
    TooLarge,
}

/// A compiled [`TextPattern`].
#[derive(Clone)]
pub(crate) struct TextMatcher {
    fold_options: FoldOptions,
    strategy: MatchStrategy,
    /// Fully folded substrings that every match contains. A NUL stands for the start or the end of the subject.
    pub needles: Vec<Vec<u8>>,
    /// Whether every subject that contains the single needle is a match.
    pub is_needle_sufficient: bool,
}

#[derive(Clone)]
enum MatchStrategy {
    Literal {
        finder: Box<Finder<'static>>,
        at_start: bool,
        at_end: bool,
        word_boundaries: [bool; 2],
    },
    /// Literals that are separated by `*`, and together span the subject.
    Segments {
        prefix: String,
        infixes: Vec<Finder<'static>>,
        suffix: String,
    },
    /// The Unicode regex is compiled for the first non-ASCII name, because that takes longer than most searches.
    Regex {
        ascii: Option<Regex>,
        builder: Box<RegexBuilder>,
        unicode: OnceLock<Option<Regex>>,
    },
}

impl TextMatcher {
    pub fn new(text: &TextPattern) -> Result<TextMatcher, RegexError> {
        let fold_options = FoldOptions { preserve_case: text.match_case, preserve_diacritics: text.match_diacritics };
        let TextPattern { mut at_start, mut at_end, whole_word, .. } = *text;
        let mut literal = &text.pattern[..];
        match text.syntax {
            TextSyntax::Literal => {}
            TextSyntax::Wildcards if !literal.trim_matches('*').contains(['*', '?']) => {
                (at_start, at_end) = (!literal.starts_with('*'), !literal.ends_with('*'));
                literal = literal.trim_matches('*');
            }
            TextSyntax::Wildcards if !literal.contains('?') => {
                return Ok(TextMatcher::from_segments(literal, fold_options));
            }
            TextSyntax::Wildcards => {
                let escaped = regex_syntax::escape(&fold_options.fold_text(literal));
                let regex = format!("(?s)^{}$", escaped.replace(r"\*", ".*").replace(r"\?", "."));
                return TextMatcher::from_regex(&regex, fold_options, false);
            }
            // A regex ignores case by itself, and folding its text would turn `\W` into `\w`.
            TextSyntax::Regex => {
                let fold_options = FoldOptions { preserve_case: true, ..fold_options };
                return TextMatcher::from_regex(&fold_options.fold_text(literal), fold_options, !text.match_case);
            }
        }
        let whole_word = whole_word && text.syntax == TextSyntax::Literal;
        let anchor = |is_anchored| if is_anchored { "\0" } else { "" };
        let needle = [anchor(at_start), &FoldOptions::default().fold_text(literal), anchor(at_end)].concat();
        let literal = fold_options.fold_text(literal);
        let finder = Finder::new(&literal).into_owned().into();
        // A non-alphanumeric end, such as the dot of `.txt`, is a word boundary whatever its neighbor is.
        let ends_in_word = [literal.starts_with(char::is_alphanumeric), literal.ends_with(char::is_alphanumeric)];
        Ok(TextMatcher {
            fold_options,
            strategy: MatchStrategy::Literal {
                finder,
                at_start,
                at_end,
                word_boundaries: ends_in_word.map(|in_word| whole_word && in_word),
            },
            is_needle_sufficient: fold_options == FoldOptions::default() && !whole_word,
            needles: [needle.into_bytes()].into_iter().filter(|needle| !needle.is_empty()).collect(),
        })
    }

    /// Validates the regex in `text` without the cost of compiling it.
    pub fn check_syntax(text: &TextPattern) -> Result<(), RegexError> {
        parse_regex(&text.pattern).map(drop)
    }

    /// Returns the needle of a literal that also matches every extension of a subject that it matches.
    pub fn get_prefix_closed_needle(&self) -> Option<&[u8]> {
        match (&self.strategy, &self.needles[..]) {
            // With diacritics, a component of the literal may be missing from the needle.
            (MatchStrategy::Literal { at_end: false, word_boundaries: [_, false], .. }, [needle])
                if !self.fold_options.preserve_diacritics =>
            {
                Some(needle)
            }
            _ => None,
        }
    }

    /// Compiles `pattern`, which has at least one `*` and no other wildcard.
    fn from_segments(pattern: &str, fold_options: FoldOptions) -> TextMatcher {
        let needles = format!("\0{}\0", FoldOptions::default().fold_text(pattern));
        let needles = needles.split('*').filter(|needle| needle.bytes().any(|byte| byte != 0));
        let pattern = fold_options.fold_text(pattern);
        let mut segments = pattern.split('*');
        let prefix = segments.next().unwrap_or_default().to_owned();
        let suffix = segments.next_back().unwrap_or_default().to_owned();
        let infixes = segments.filter(|infix| !infix.is_empty()).map(|infix| Finder::new(infix).into_owned()).collect();
        TextMatcher {
            fold_options,
            strategy: MatchStrategy::Segments { prefix, infixes, suffix },
            needles: needles.map(Vec::from).collect(),
            is_needle_sufficient: false,
        }
    }

    fn from_regex(pattern: &str, fold_options: FoldOptions, ignore_case: bool) -> Result<TextMatcher, RegexError> {
        let mut needles = vec![Vec::new()];
        let regex = parse_regex(pattern)?;
        collect_needles(&regex, &mut needles);
        let fold = |needle: &Vec<u8>| Some(FoldOptions::default().fold_text(needle.to_str().ok()?).into_bytes());
        let needles = needles.iter().filter_map(fold).filter(|needle| needle.iter().any(|&byte| byte != 0)).collect();
        let mut builder = Box::new(RegexBuilder::new(pattern));
        // Matching may store every group's offsets for every state, so more groups allow fewer states.
        let group_count = regex.properties().explicit_captures_len();
        builder.case_insensitive(ignore_case).size_limit(MAX_COMPILED_BYTES / group_count.div_ceil(10).max(1));
        // An escape could name a non-ASCII character that case-folds to ASCII.
        // A repeat count could exceed the size limit.
        let is_simple = pattern.is_ascii() && !["\\x", "\\u", "\\U", "{"].iter().any(|part| pattern.contains(part));
        let ascii = (is_simple && pattern.len() < 100).then(|| builder.clone().unicode(false).build().ok()).flatten();
        let unicode = OnceLock::new();
        if ascii.is_none() && unicode.get_or_init(|| builder.build().ok()).is_none() {
            return Err(RegexError::TooLarge);
        }
        Ok(TextMatcher {
            fold_options,
            strategy: MatchStrategy::Regex { ascii, builder, unicode },
            needles,
            is_needle_sufficient: false,
        })
    }

    /// Returns whether `subject` matches. `scratch` is a reusable buffer for the folded subject.
    pub fn is_match(&self, subject: &[u8], scratch: &mut Vec<u8>) -> bool {
        scratch.clear();
        self.fold_options.append_folded(subject, scratch);
        match &self.strategy {
            MatchStrategy::Segments { prefix, infixes, suffix } => {
                let middle =
                    scratch.strip_prefix(prefix.as_bytes()).and_then(|rest| rest.strip_suffix(suffix.as_bytes()));
                let skip_infix = |offset: usize, infix: &Finder<'_>| {
                    Some(offset + infix.find(&middle?[offset..])? + infix.needle().len())
                };
                middle.is_some() && infixes.iter().try_fold(0, skip_infix).is_some()
            }
            MatchStrategy::Regex { ascii, builder, unicode } => {
                let regex = match ascii {
                    Some(regex) if scratch.is_ascii() => Some(regex),
                    _ => unicode.get_or_init(|| builder.build().ok()).as_ref().or(ascii.as_ref()),
                };
                regex.is_some_and(|regex| regex.is_match(scratch))
            }
            &MatchStrategy::Literal { ref finder, at_start, at_end, word_boundaries } => {
                let is_valid_end = |neighbor: Option<char>, is_anchored: bool, needs_word_boundary: bool| {
                    neighbor.is_none_or(|c| !(is_anchored || needs_word_boundary && c.is_alphanumeric()))
                };
                // Occurrences can overlap, and a later one may satisfy the anchors where the first does not.
                let find_next = |&offset: &usize| Some(offset + 1 + finder.find(scratch.get(offset + 1..)?)?);
                std::iter::successors(finder.find(scratch), find_next).any(|offset| {
                    is_valid_end(scratch[..offset].chars().next_back(), at_start, word_boundaries[0])
                        && is_valid_end(
                            scratch[offset + finder.needle().len()..].chars().next(),
                            at_end,
                            word_boundaries[1],
                        )
                })
            }
        }
    }
}

fn parse_regex(pattern: &str) -> Result<Hir, RegexError> {
    regex_syntax::ParserBuilder::new().utf8(false).build().parse(pattern).map_err(|error| {
        let reason = match &error {
            regex_syntax::Error::Parse(error) => error.kind().to_string(),
            regex_syntax::Error::Translate(error) => error.kind().to_string(),
            _ => error.to_string(),
        };
        RegexError::Syntax(reason)
    })
}

/// Appends the required literals of `regex` to the last needle, and starts a new needle after each non-literal.
fn collect_needles(regex: &Hir, needles: &mut Vec<Vec<u8>>) {
    let current = needles.last_mut().expect("there is always a current needle");
    match regex.kind() {
        HirKind::Literal(literal) => current.extend_from_slice(&literal.0),
        HirKind::Look(Look::Start | Look::End) if current.last() != Some(&0) => current.push(0),
        HirKind::Capture(group) => collect_needles(&group.sub, needles),
        HirKind::Concat(parts) => {
            for part in parts {
                collect_needles(part, needles);
            }
        }
        _ => needles.push(Vec::new()),
    }
}
