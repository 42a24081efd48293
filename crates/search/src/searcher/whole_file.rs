//! Searches all of one file, whose encoding and content class are certain only after its last byte.

use std::cell::Cell;
use std::io::{self, Read, Seek};
use std::path::Path;

use bstr::ByteSlice;
use quiver_os::FileStat;
use quiver_text::{BinaryKind, ContentClass, EncodingInfo, ReadOptions};

use super::Searcher;
use super::file_search::{CancellableReader, FlushPolicy};
use crate::guessed_encodings::is_guess;
use crate::{BinaryMode, CandidateFile, LineSink, SearchOutcome};

/// Lines of a larger file are flushed before it has been classified, because reading to its end takes noticeable time.
const MAX_PRECLASSIFIED_BYTES: u64 = 16 << 20;

/// As in ripgrep, a named file is text unless this many bytes at its start are binary.
pub(super) const BINARY_PREFIX_BYTES: usize = 64 << 10;

impl Searcher<'_> {
    pub(super) fn search_whole_file(
        &mut self,
        source: impl Read + Seek,
        stat: FileStat,
        file: &CandidateFile<'_>,
        mut sink: Option<&mut (dyn LineSink + '_)>,
    ) -> io::Result<SearchOutcome> {
        let source = &mut CancellableReader { reader: source, cancellation: self.cancellation };
        let options = self.query.options;
        let is_explicit = file.is_explicit();
        let is_large = stat.size > MAX_PRECLASSIFIED_BYTES;
        let force_text = options.binary_mode == BinaryMode::All
            || is_explicit && (options.binary_mode == BinaryMode::Explicit || sink.is_none());
        // Kernel pseudo-files report a size of zero although they have content.
        let len = (stat.size > 0).then_some(stat.size);
        let read_options = ReadOptions { encoding: options.encoding, len, read_binary: force_text || is_explicit };
        let mut flush_policy = FlushPolicy::Never;
        if is_large && sink.as_ref().is_some_and(|sink| sink.is_streaming()) {
            let allows_nul = force_text || is_explicit && self.starts_with_text(source)?;
            flush_policy = FlushPolicy::WhileUtf8 { allows_nul };
        }
        let mut pass = self.run_pass(source, read_options, flush_policy, sink.as_deref_mut())?;

        let content_class = quiver_text::refine_content_class(source, pass.encoding_info.content_class)?;
        let is_text =
            force_text || content_class == ContentClass::Text || is_explicit && self.starts_with_text(source)?;
        let certainty = self.query.get_match_certainty(is_guess(pass.encoding_info));
        if is_text && pass.is_sink_full {
            source.rewind()?;
            let read_options = ReadOptions { encoding: Some(pass.encoding_info.encoding), ..read_options };
            pass = self.run_pass(source, read_options, FlushPolicy::WhenFull, sink.as_deref_mut())?;
        }
        if is_explicit && content_class == ContentClass::Binary && pass.match_count == 0 {
            let path = file.get_display_path_parts().concat();
            if let Some(kind) = identify_format(source, &path.to_path_lossy())? {
                return Ok(SearchOutcome::UnsupportedFormat(kind));
            }
        }
        if is_text {
            return Ok(SearchOutcome::Text(pass.match_count, stat.compute_fingerprint(), certainty));
        }
        if let Some(sink) = sink {
            sink.reset();
        }
        Ok(match content_class {
            ContentClass::Binary if !is_explicit => SearchOutcome::SkippedBinary,
            _ if pass.match_count > 0 || pass.is_sink_full => SearchOutcome::BinaryMatch,
            _ => SearchOutcome::from_match_count(0, stat.compute_fingerprint()),
        })
    }

    /// Searches and classifies `source`, which must be positioned at its start.
    fn run_pass(
        &mut self,
        source: &mut (impl Read + Seek),
        read_options: ReadOptions,
        initial_flush_policy: FlushPolicy,
        sink: Option<&mut (dyn LineSink + '_)>,
    ) -> io::Result<PassResult> {
        let flush_policy = Cell::new(initial_flush_policy);
        let (mut file_search, buffer) = self.start_file_search(sink, &flush_policy);
        let ((), encoding_info) = quiver_text::read_text(source, read_options, buffer, |chunks| {
            flush_policy.set(initial_flush_policy);
            file_search.search_chunks(chunks)
        })?;
        let adapter = file_search.sink_adapter;
        Ok(PassResult { encoding_info, match_count: adapter.match_count, is_sink_full: adapter.is_sink_full })
    }

    /// Returns whether the first [`BINARY_PREFIX_BYTES`] of `source` are text apart from a few NULs, and rewinds it.
    pub(super) fn starts_with_text(&self, source: &mut (impl Read + Seek)) -> io::Result<bool> {
        let mut prefix = Vec::new();
        source.rewind()?;
        source.by_ref().take(BINARY_PREFIX_BYTES as u64).read_to_end(&mut prefix)?;
        source.rewind()?;
        let prefix = &mut io::Cursor::new(prefix);
        let options = ReadOptions { encoding: self.query.options.encoding, ..ReadOptions::default() };
        let ((), encoding_info) = quiver_text::read_text(prefix, options, &mut Vec::new(), |_| Ok(()))?;
        Ok(quiver_text::refine_content_class(prefix, encoding_info.content_class)? != ContentClass::Binary)
    }
}

struct PassResult {
    encoding_info: EncodingInfo,
    /// This is only a lower bound if `is_sink_full`.
    match_count: u64,
    is_sink_full: bool,
}

/// Identifies the binary format of `source`, and rewinds it.
pub(super) fn identify_format(source: &mut (impl Read + Seek), path: &Path) -> io::Result<Option<BinaryKind>> {
    Ok(BinaryKind::from_header(&quiver_text::read_header(source)?, path))
}
