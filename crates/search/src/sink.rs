//! The interface through which a search reports lines.

use std::io;
use std::ops::Range;

use grep_matcher::Matcher;
use grep_regex::RegexMatcher;
use quiver_outline::Definition;

/// Receives the lines of one file.
pub trait LineSink {
    /// Discards the lines received so far, because the file is being reread in another encoding or is binary.
    fn reset(&mut self);

    /// Receives `line` and returns whether to send further lines. Matching lines are counted in either case.
    fn write_line(&mut self, line: &SinkLine<'_>) -> bool;

    /// Returns whether the sink takes every line in bounded memory. If so, false from [`Self::write_line`] means that
    /// its buffer is full. The searcher then calls [`Self::flush`], or rereads the file once it has been classified.
    fn is_streaming(&self) -> bool {
        false
    }

    /// Makes the lines received so far final. After a later [`Self::reset`], the sink must skip their line numbers.
    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub struct SinkLine<'a> {
    pub number: u64,
    /// The content of the line, without its terminator.
    pub text: &'a [u8],
    /// Whether the line matches. Any other line is context.
    pub is_match: bool,
    /// The definition on this line, in a search for definitions.
    pub definition: Option<&'a Definition>,
    pub(crate) matches: MatchRanges<'a>,
}

pub(crate) enum MatchRanges<'a> {
    /// The ranges are computed on demand, because few sinks need them.
    Lazy(&'a RegexMatcher),
    /// The ranges of the matches in a block of lines, and the range of this line in that block.
    Multiline(&'a [Range<usize>], Range<usize>),
}

impl SinkLine<'_> {
    /// Returns the number of matches that start on this line, or `None` if matches cannot span lines.
    pub fn count_multiline_matches(&self) -> Option<usize> {
        let MatchRanges::Multiline(ranges, line_range) = &self.matches else { return None };
        let count_before = |offset: usize| ranges.partition_point(|range| range.start < offset);
        Some(count_before(line_range.end) - count_before(line_range.start))
    }

    /// Calls `visit` with the range of each match in `text` until it returns false.
    pub fn for_each_match(&self, mut visit: impl FnMut(Range<usize>) -> bool) {
        match self.matches {
            MatchRanges::Lazy(matcher) => _ = matcher.find_iter(self.text, |range| visit(range.start()..range.end())),
            MatchRanges::Multiline(ranges, Range { start: line_start, .. }) => {
                let line_end = line_start + self.text.len();
                for range in &ranges[ranges.partition_point(|range| range.end <= line_start)..] {
                    if range.start >= line_end
                        || !visit(range.start.saturating_sub(line_start)..range.end.min(line_end) - line_start)
                    {
                        break;
                    }
                }
            }
        }
    }
}
