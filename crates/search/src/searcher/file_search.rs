//! Runs ripgrep's engine over one file's text.

use std::cell::Cell;
use std::io::{self, Read, Seek, SeekFrom};

use bstr::ByteSlice;
use grep_matcher::{LineTerminator, Matcher};
use grep_regex::RegexMatcher;
use grep_searcher::{SearcherBuilder, SinkContext, SinkMatch};
use quiver_content_index::MatchScope;
use quiver_os::CancellationToken;
use quiver_text::{ChunkReader, Encoding};

use super::Searcher;
use crate::pattern::ThreadMatchers;
use crate::sink::{LineSink, MatchRanges, SinkLine};

/// The limit on multiline matches on adjacent lines, whose ranges are all held in memory at once.
const MAX_ADJACENT_MATCHES: usize = 4_000_000;

impl Searcher<'_> {
    /// Starts the search of one file, and also returns the reusable read buffer. `flush_policy` applies to a streaming
    /// `sink`.
    pub(super) fn start_file_search<'p, 's>(
        &'p mut self,
        sink: Option<&'p mut (dyn LineSink + 's)>,
        flush_policy: &'p Cell<FlushPolicy>,
    ) -> (FileSearch<'p, 's>, &'p mut Vec<u8>) {
        let options = self.query.options;
        let reports_lines = sink.is_some();
        let engine = self.engines[usize::from(reports_lines)].get_or_insert_with(|| {
            SearcherBuilder::new()
                .line_terminator(LineTerminator::crlf())
                .bom_sniffing(false)
                .heap_limit(Some(ChunkReader::MAX_CHUNK_BYTES))
                .multi_line(self.query.pattern.match_scope == MatchScope::File)
                .invert_match(options.invert_match)
                .max_matches(options.max_count)
                .line_number(reports_lines)
                .before_context(if reports_lines { options.before_context } else { 0 })
                .after_context(if reports_lines { options.after_context } else { 0 })
                .build()
        });
        let matcher = self.matchers.select_matcher(b"");
        let is_multiline = engine.multi_line_with_matcher(matcher);
        let sink_adapter = SinkAdapter {
            matcher,
            is_multiline,
            sink,
            is_sink_active: true,
            flush_policy,
            is_sink_full: false,
            lines_before: 0,
            match_count: 0,
            max_count: u64::MAX,
        };
        (FileSearch { engine, matchers: &self.matchers, sink_adapter }, &mut self.buffer)
    }
}

/// Selects when a streaming sink is flushed. A flushed line cannot be retracted if the file is binary or not UTF-8.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum FlushPolicy {
    /// The file has not been classified, so the search stops when the sink is full.
    Never,
    /// This becomes `Never` at the first byte that is not UTF-8, and at the first NUL unless `allows_nul`.
    WhileUtf8 {
        allows_nul: bool,
    },
    WhenFull,
    EachLine,
}

/// Updates `flush_policy` for the next `text` of a file, which may start or end inside a character.
fn update_flush_policy(flush_policy: &Cell<FlushPolicy>, text: &[u8]) {
    let FlushPolicy::WhileUtf8 { allows_nul } = flush_policy.get() else { return };
    let text = &text[text.iter().take(3).take_while(|&&byte| byte & 0xC0 == 0x80).count()..];
    let is_invalid =
        str::from_utf8(&text[Encoding::utf8_valid_up_to(text)..]).is_err_and(|error| error.error_len().is_some());
    if is_invalid || !allows_nul && memchr::memchr(0, text).is_some() {
        flush_policy.set(FlushPolicy::Never);
    }
}

/// The state of the search of one file.
pub(super) struct FileSearch<'p, 's> {
    engine: &'p mut grep_searcher::Searcher,
    matchers: &'p ThreadMatchers<'p>,
    pub sink_adapter: SinkAdapter<'p, 's>,
}

impl FileSearch<'_, '_> {
    /// Searches the whole file from `chunks`, and discards any earlier results.
    pub fn search_chunks(&mut self, chunks: &mut ChunkReader<'_>) -> io::Result<()> {
        self.sink_adapter.reset();
        let flush_policy = self.sink_adapter.flush_policy;
        if self.is_multiline() {
            return self.search_lines(chunks.read_remaining()?).map(drop);
        }
        if self.has_context() {
            return self.search_with_context(InspectingReader { reader: chunks, flush_policy });
        }
        loop {
            let is_last = chunks.is_next_chunk_last();
            let Some(chunk) = chunks.next_chunk()? else { break };
            if !self.search_lines(chunk)? || is_last {
                break;
            }
            self.count_lines(chunk);
        }
        Ok(())
    }

    pub fn is_multiline(&self) -> bool {
        self.sink_adapter.is_multiline
    }

    pub fn has_context(&self) -> bool {
        self.engine.before_context() + self.engine.after_context() > 0
    }

    /// Searches all of `reader` in one run of the engine, because context can span chunks.
    pub fn search_with_context(&mut self, reader: impl Read) -> io::Result<()> {
        self.sink_adapter.matcher = self.matchers.get_unicode_matcher();
        self.engine.search_reader(self.sink_adapter.matcher, reader, &mut self.sink_adapter)
    }

    /// Advances the line numbers past `lines`, which have been searched.
    pub fn count_lines(&mut self, lines: &[u8]) {
        if self.engine.line_number() {
            self.sink_adapter.lines_before += memchr::memchr_iter(b'\n', lines).count() as u64;
        }
    }

    /// Searches `lines`, a run of whole lines from the file, and returns whether to continue.
    pub fn search_lines(&mut self, lines: &[u8]) -> io::Result<bool> {
        update_flush_policy(self.sink_adapter.flush_policy, lines);
        // The engine restarts its match count on every call, so the adapter enforces the per-file limit.
        self.sink_adapter.max_count = self.engine.max_matches().unwrap_or(u64::MAX);
        self.sink_adapter.matcher = self.matchers.select_matcher(lines);
        self.engine.search_slice(self.sink_adapter.matcher, lines, &mut self.sink_adapter)?;
        Ok(self.sink_adapter.should_continue())
    }
}

/// Counts the engine's matching lines, and forwards each line to a [`LineSink`].
pub(super) struct SinkAdapter<'p, 's> {
    matcher: &'p RegexMatcher,
    /// Whether a match can span lines.
    is_multiline: bool,
    sink: Option<&'p mut (dyn LineSink + 's)>,
    is_sink_active: bool,
    flush_policy: &'p Cell<FlushPolicy>,
    /// Whether the search stopped at a full sink that could not be flushed, so that it must be repeated.
    pub is_sink_full: bool,
    pub lines_before: u64,
    pub match_count: u64,
    max_count: u64,
}

impl SinkAdapter<'_, '_> {
    pub fn reset(&mut self) {
        self.is_sink_active = true;
        self.is_sink_full = false;
        self.lines_before = 0;
        self.match_count = 0;
        if let Some(sink) = &mut self.sink {
            sink.reset();
        }
    }

    pub fn flush_sink(&mut self) -> io::Result<()> {
        self.sink.as_mut().map_or(Ok(()), |sink| sink.flush())
    }

    fn should_continue(&self) -> bool {
        self.match_count < self.max_count && !self.is_sink_full
    }

    fn report_line(
        &mut self,
        number: Option<u64>,
        line: &[u8],
        is_match: bool,
        matches: MatchRanges<'_>,
    ) -> io::Result<()> {
        if self.is_sink_active
            && let Some(sink) = &mut self.sink
            && let Some(number) = number
        {
            let text = line.strip_suffix(b"\n").map_or(line, |line| line.strip_suffix(b"\r").unwrap_or(line));
            self.is_sink_active = sink.write_line(&SinkLine {
                number: self.lines_before + number,
                text,
                is_match,
                definition: None,
                matches,
            });
            let flush_policy = self.flush_policy.get();
            if (!self.is_sink_active || flush_policy == FlushPolicy::EachLine) && sink.is_streaming() {
                self.is_sink_full = flush_policy == FlushPolicy::Never;
                if !self.is_sink_full {
                    self.is_sink_active = true;
                    return sink.flush();
                }
            }
        }
        Ok(())
    }
}

impl grep_searcher::Sink for SinkAdapter<'_, '_> {
    type Error = io::Error;

    fn matched(&mut self, _: &grep_searcher::Searcher, sink_match: &SinkMatch<'_>) -> io::Result<bool> {
        if !self.is_multiline {
            self.match_count += 1;
            self.report_line(sink_match.line_number(), sink_match.bytes(), true, MatchRanges::Lazy(self.matcher))?;
            return Ok(self.should_continue());
        }
        let mut matches = Vec::new();
        if self.sink.is_some() && self.is_sink_active {
            _ = self.matcher.find_iter(sink_match.bytes(), |range| {
                matches.push(range.start()..range.end());
                matches.len() <= MAX_ADJACENT_MATCHES
            });
        }
        if matches.len() > MAX_ADJACENT_MATCHES {
            return Err(io::Error::other(format!(
                "the file has over {MAX_ADJACENT_MATCHES} multiline matches on adjacent lines"
            )));
        }
        let mut start = 0;
        for (line, line_index) in sink_match.bytes().lines_with_terminator().zip(0..) {
            self.match_count += 1;
            self.report_line(
                sink_match.line_number().map(|first_line| first_line + line_index),
                line,
                true,
                MatchRanges::Multiline(&matches, start..start + line.len()),
            )?;
            start += line.len();
        }
        Ok(!self.is_sink_full)
    }

    fn context(&mut self, _: &grep_searcher::Searcher, context: &SinkContext<'_>) -> io::Result<bool> {
        self.report_line(context.line_number(), context.bytes(), false, MatchRanges::Lazy(self.matcher))?;
        Ok(!self.is_sink_full)
    }
}

/// A reader that updates `flush_policy` for the text that passes through it.
struct InspectingReader<'s, R> {
    reader: R,
    flush_policy: &'s Cell<FlushPolicy>,
}

impl<R: Read> Read for InspectingReader<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.reader.read(buffer).inspect(|&len| update_flush_policy(self.flush_policy, &buffer[..len]))
    }
}

/// A reader that fails once the search is cancelled or has timed out.
pub(super) struct CancellableReader<'s, R> {
    pub reader: R,
    pub cancellation: &'s CancellationToken,
}

impl<R: Read> Read for CancellableReader<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.cancellation.check().map_err(io::Error::other)?;
        self.reader.read(buffer)
    }
}

impl<R: Seek> Seek for CancellableReader<'_, R> {
    fn seek(&mut self, position: SeekFrom) -> io::Result<u64> {
        self.reader.seek(position)
    }
}
