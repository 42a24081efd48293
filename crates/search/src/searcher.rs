//! Searches one file.

mod definitions;
mod file_search;
mod stream;
mod whole_file;

use std::cell::Cell;
use std::fs::File;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io;
use std::path::PathBuf;

use quiver_content_index::FileSpan;
use quiver_os::{CancellationToken, DirectoryHandle, FileFingerprint, FileStat};

use self::file_search::FlushPolicy;
use crate::pattern::ThreadMatchers;
use crate::sink::LineSink;
use crate::{CandidateFile, GrepQuery, SearchOutcome};

/// Searches files one at a time. Each thread has its own, which reuses its matchers and buffer.
pub struct Searcher<'g> {
    query: &'g GrepQuery,
    cancellation: &'g CancellationToken,
    matchers: ThreadMatchers<'g>,
    /// The engine that only counts and the engine that reports lines. Each is created on first use.
    engines: [Option<grep_searcher::Searcher>; 2],
    buffer: Vec<u8>,
    directory_handle: Option<(PathBuf, DirectoryHandle)>,
}

impl<'g> Searcher<'g> {
    pub fn new(query: &'g GrepQuery, cancellation: &'g CancellationToken) -> Self {
        Searcher {
            query,
            cancellation,
            matchers: query.pattern.create_thread_matchers(),
            engines: [None, None],
            buffer: Vec::new(),
            directory_handle: None,
        }
    }

    /// Searches `file` and reports its lines to `sink`. Without a sink it only counts, which avoids numbering lines.
    pub fn search_file(&mut self, file: &CandidateFile<'_>, sink: Option<&mut (dyn LineSink + '_)>) -> SearchOutcome {
        let result = match &self.query.definition_pattern {
            Some(name_pattern) => self.search_definitions(file, name_pattern, sink),
            None => self.open_and_search(file, sink),
        };
        match result {
            Ok(outcome) => outcome,
            // The file was deleted after it was listed.
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                SearchOutcome::from_match_count(0, FileFingerprint::default())
            }
            Err(error) => SearchOutcome::Unreadable(error),
        }
    }

    fn open_and_search(
        &mut self,
        file: &CandidateFile<'_>,
        sink: Option<&mut (dyn LineSink + '_)>,
    ) -> io::Result<SearchOutcome> {
        if let Some(text) = file.in_memory_text() {
            // A cursor compares fingerprints to detect a change between pages, so the fingerprint hashes the text.
            let stat =
                FileStat { inode: BuildHasherDefault::<DefaultHasher>::new().hash_one(text), ..FileStat::default() };
            return self.search_whole_file(io::Cursor::new(text), stat, file, sink);
        }
        let handle = file.open(&mut self.directory_handle)?;
        let indexed_spans = file.get_spans();
        // The daemon has just validated the spans. A later write can make a count outdated, as it could after any
        // search, so counting needs no `stat`. Reported lines do need one, or their numbers could be wrong.
        if sink.is_none()
            && let Some((spans, fingerprint)) = indexed_spans
        {
            return Ok(SearchOutcome::from_match_count(self.search_spans(&handle, spans, None)?, fingerprint));
        }
        let (handle, metadata) = quiver_os::require_regular_file(handle)?;
        let stat = FileStat::from_metadata(&metadata);
        let needs_context = self.query.options.before_context + self.query.options.after_context > 0;
        if !needs_context
            && let Some((spans, fingerprint)) = indexed_spans
            && fingerprint == stat.compute_fingerprint()
        {
            return Ok(SearchOutcome::from_match_count(self.search_spans(&handle, spans, sink)?, fingerprint));
        }
        self.search_whole_file(handle, stat, file, sink)
    }

    /// Searches only `spans` of `file`, and returns the number of matching lines.
    fn search_spans(
        &mut self,
        file: &File,
        spans: &[FileSpan],
        sink: Option<&mut (dyn LineSink + '_)>,
    ) -> io::Result<u64> {
        let flush_policy = Cell::new(FlushPolicy::WhenFull);
        let (mut file_search, buffer) = self.start_file_search(sink, &flush_policy);
        for &FileSpan { start, end, lines_before } in spans {
            let span_length = (end - start) as usize;
            buffer.resize(buffer.len().max(span_length), 0);
            // A short read means that the file is being truncated, and its remaining bytes are a valid result.
            let read_length = quiver_os::read_at(file, &mut buffer[..span_length], start.into())?;
            file_search.sink_adapter.lines_before = lines_before.into();
            if !file_search.search_lines(&buffer[..read_length])? {
                break;
            }
        }
        Ok(file_search.sink_adapter.match_count)
    }
}
