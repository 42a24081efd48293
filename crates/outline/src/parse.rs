//! Parses source text with tree-sitter and runs the tag query, within a size limit and a timeout.

use std::collections::BTreeMap;
use std::ops::{ControlFlow, Range};
use std::time::{Duration, Instant};

use tree_sitter::{ParseOptions, Parser, Point, Query, QueryCursor, QueryCursorOptions, StreamingIterator, Tree};

use crate::candidates::CandidateLines;
use crate::macros::mask_macros;
use crate::ranges::select_ranges;
use crate::tags::{Tag, assign_parents, extend_to_section_ends};
use crate::{Language, NameFilter, Outline};

const MAX_SOURCE_BYTES: usize = 4 << 20;
const MAX_MEAN_LINE_BYTES: usize = 500;
/// Text up to this size is parsed however long its lines are.
const MAX_MINIFIED_BYTES: usize = 20_000;
const PARSE_TIMEOUT: Duration = Duration::from_secs(5);

/// The reason why a file has no outline. The message completes a sentence whose subject is the file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ParseSkipReason {
    #[error("it is over the limit of {} MiB", MAX_SOURCE_BYTES >> 20)]
    TooLarge,
    #[error("it is minified: its lines average over {MAX_MEAN_LINE_BYTES} bytes")]
    Minified,
    #[error("its lines end in CR alone")]
    CarriageReturnLineEnds,
    #[error("parsing it takes over {} s", PARSE_TIMEOUT.as_secs())]
    TimedOut,
}

impl ParseSkipReason {
    /// Returns one phrase that lists every reason.
    pub fn describe_limits() -> String {
        format!(
            "over {} MiB, minified, with CR line ends, or taking over {} s",
            MAX_SOURCE_BYTES >> 20,
            PARSE_TIMEOUT.as_secs()
        )
    }
}

impl Language {
    /// The size of the largest text that [`parse_outline`](Self::parse_outline) accepts.
    pub const MAX_SOURCE_BYTES: u64 = MAX_SOURCE_BYTES as u64;

    /// Returns the definitions in `text`. With `name_filter`, only the selected definitions and their ancestors are
    /// certain to be present, and `has_errors` describes only the parsed part.
    pub fn parse_outline(
        &'static self,
        text: &str,
        name_filter: Option<NameFilter<'_>>,
    ) -> Result<Outline, ParseSkipReason> {
        if text.len() > MAX_SOURCE_BYTES {
            return Err(ParseSkipReason::TooLarge);
        }
        // The grammars end a line only at LF, so the first comment would hide every definition after it.
        if !text.trim_end().contains('\n') && text.trim_end().contains('\r') {
            return Err(ParseSkipReason::CarriageReturnLineEnds);
        }
        if !self.is_markdown() && is_minified(text) {
            return Err(ParseSkipReason::Minified);
        }
        let language = self.refine_by_content(text);
        let candidates = name_filter.map(|filter| CandidateLines::find(language.syntax, text.as_bytes(), filter));
        if candidates.as_ref().is_some_and(|candidates| candidates.get_end_offset().is_none()) {
            return Ok(Outline::default());
        }
        let query = language.get_query();
        let deadline = Instant::now() + PARSE_TIMEOUT;
        let tree = language.parse_tree(text, candidates.as_ref(), deadline).ok_or(ParseSkipReason::TimedOut)?;
        let tags = collect_tags(query, &tree, text, deadline).take_while(|_| check_deadline(deadline).is_continue());
        let mut located: Vec<_> = tags.filter_map(|tag| tag.build_definition(text)).collect();
        if language.is_markdown() {
            extend_to_section_ends(&mut located, text);
        }
        if check_deadline(deadline).is_break() {
            return Err(ParseSkipReason::TimedOut);
        }
        Ok(Outline { definitions: assign_parents(located), has_errors: tree.root_node().has_error() })
    }

    /// Returns the syntax tree of the part of `text` that `candidates` need, or `None` if `deadline` passes first.
    fn parse_tree(&self, text: &str, candidates: Option<&CandidateLines>, deadline: Instant) -> Option<Tree> {
        let ranges = select_ranges(self.syntax, text.as_bytes(), candidates);
        let bytes = if self.is_c() { mask_macros(text.as_bytes(), &ranges.complete) } else { text.as_bytes().into() };
        let mut parser = Parser::new();
        parser.set_language(&(self.grammar)()).expect("the grammar's ABI version is supported");
        let mut parse = |ranges: &[Range<usize>]| {
            parser.set_included_ranges(&locate_ranges(text, ranges)).expect("the ranges are sorted and disjoint");
            parser.parse_with_options(
                &mut |offset: usize, _| bytes.get(offset..).unwrap_or_default(),
                None,
                Some(ParseOptions::new().progress_callback(&mut |_| check_deadline(deadline))),
            )
        };
        let tree = parse(&ranges.reduced)?;
        // The lexer may have misread the text, and the recovery from a real error depends on the skipped text.
        if tree.root_node().has_error() && ranges.reduced != ranges.complete {
            return parse(&ranges.complete);
        }
        Some(tree)
    }
}

fn is_minified(text: &str) -> bool {
    text.len() > MAX_MINIFIED_BYTES && text.len() / (count_newlines(text) + 1) > MAX_MEAN_LINE_BYTES
}

fn count_newlines(text: &str) -> usize {
    memchr::memchr_iter(b'\n', text.as_bytes()).count()
}

fn check_deadline(deadline: Instant) -> ControlFlow<()> {
    if Instant::now() < deadline { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
}

/// Returns one tag for each name, in source order. Where several patterns match a name, the earliest pattern wins.
fn collect_tags<'a>(query: &'a Query, tree: &'a Tree, text: &str, deadline: Instant) -> impl Iterator<Item = Tag<'a>> {
    let mut tags_by_offset = BTreeMap::new();
    let mut cursor = QueryCursor::new();
    let mut on_progress = |_: &_| check_deadline(deadline);
    let options = QueryCursorOptions::new().progress_callback(&mut on_progress);
    let mut matches = cursor.matches_with_options(query, tree.root_node(), text.as_bytes(), options);
    while let Some(query_match) = matches.next() {
        let Some(tag) = Tag::from_match(query, query_match) else { continue };
        let existing = tags_by_offset.entry(tag.name.start_byte()).or_insert(tag);
        if tag.pattern_index < existing.pattern_index {
            *existing = tag;
        }
    }
    tags_by_offset.into_values()
}

/// Returns `ranges`, which are in ascending order, with their rows and columns in `text`.
fn locate_ranges(text: &str, ranges: &[Range<usize>]) -> Vec<tree_sitter::Range> {
    // Offsets only increase, so each newline is counted once.
    let mut previous_offset = 0;
    let mut row = 0;
    let mut advance_to = |offset: usize| {
        row += count_newlines(&text[previous_offset..offset]);
        previous_offset = offset;
        Point { row, column: offset - text[..offset].rfind('\n').map_or(0, |newline| newline + 1) }
    };
    let locate_range = |range: &Range<usize>| tree_sitter::Range {
        start_byte: range.start,
        end_byte: range.end,
        start_point: advance_to(range.start),
        end_point: advance_to(range.end),
    };
    ranges.iter().map(locate_range).collect()
}
