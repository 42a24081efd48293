//! Runs a search and streams its results to standard output.

use std::cell::RefCell;
use std::io::{self, Stdout, Write};
use std::ops::ControlFlow;

use anstream::{AutoStream, ColorChoice};
use anyhow::Result;
use quiver_search::{
    CandidateFile, GrepQuery, LineSink, OmittedFiles, SearchOptions, SearchOutcome, Searcher, search_parallel_streaming,
};
use quiver_tools::{CallContext, ToolState, notes};
use quiver_tree::{SkippedPaths, format_path};

use super::{GrepArgs, SearchStatus, to_cli_error};
use crate::cli::printer::{MAX_BUFFERED_BYTES, OutputStyle, Printer, ReportKind};
use crate::cli::{SKIP_HINTS, print_warning};

/// Passes output on before its batch is complete. It breaks if no further output is needed.
type SendPart<'s> = &'s dyn Fn(BatchResult) -> ControlFlow<()>;

impl GrepArgs {
    /// Prints the results of `query` in path order, and returns what [`Self::report_summary`] needs.
    pub(super) fn print_results(
        &self,
        query: &GrepQuery,
        tool_state: &ToolState,
        call: &CallContext,
    ) -> Result<SearchSummary> {
        let style = self.get_output_style(query.options);
        let finder = &tool_state.candidate_finder;
        let candidates = finder.find_all_candidates(query, &call.cancellation).map_err(to_cli_error)?;
        let mut writer = ResultWriter::new(style, candidates.skipped_paths.clone());
        if self.should_read_stdin() {
            let writer = RefCell::new(&mut writer);
            let send_part = |part| writer.borrow_mut().write_batch(part);
            let mut searcher = Searcher::new(query, &call.cancellation);
            let mut batch = BatchResult::default();
            batch.search_file(style, [b"<stdin>", b""], true, &send_part, |sink| {
                searcher.search_stream(io::stdin().lock(), sink)
            });
            _ = send_part(batch);
        }
        let search_batch = |searcher: &mut Searcher<'_>, files: &[CandidateFile<'_>], send_part: SendPart<'_>| {
            let mut batch = BatchResult::default();
            for file in files {
                batch.search_file(style, file.get_display_path_parts(), file.is_explicit(), send_part, |sink| {
                    searcher.search_file(file, sink)
                });
                if batch.text.len() >= MAX_BUFFERED_BYTES && send_part(std::mem::take(&mut batch)).is_break() {
                    break;
                }
            }
            batch
        };
        let mut search_result = Ok(());
        if !writer.is_finished() {
            // Cancelling interrupts the threads that are inside large files.
            let consume = |batch| writer.write_batch(batch).map_break(|()| call.cancellation.cancel());
            let get_byte_count = |batch: &BatchResult| batch.text.len();
            let files = candidates.to_vec();
            search_result =
                search_parallel_streaming(query, &files, &call.cancellation, search_batch, get_byte_count, consume);
        }
        if !writer.is_finished() {
            search_result?;
            let guessed_path = finder.find_guessed_path(query, &candidates, &call.cancellation)?;
            writer.summary.omitted_files.add_guessed_path(guessed_path);
        }
        Ok(writer.into_summary()?)
    }

    /// Prints the errors and notes of `summary` to standard error. `--quiet` suppresses only the notes.
    pub(super) fn report_summary(&self, summary: SearchSummary, query: &GrepQuery) -> SearchStatus {
        let mut omitted_files = summary.omitted_files;
        let has_error = !summary.read_errors.is_empty() || omitted_files.skipped_paths.unreadable.count > 0;
        if self.quiet || summary.is_stdout_closed {
            let unreadable = omitted_files.skipped_paths.unreadable;
            omitted_files = OmittedFiles::new(SkippedPaths { unreadable, ..SkippedPaths::default() });
        } else if self.definitions && summary.has_plain_match {
            print_warning(notes::describe_plain_matches(query));
        }
        let mut notes = notes::describe_omitted_files(&omitted_files, !summary.has_match, &SKIP_HINTS);
        if omitted_files.guessed_path.is_none() && !summary.is_stdout_closed {
            notes.extend(summary.guessed_text_path.as_deref().map(notes::describe_guessed_text));
        }
        for message in notes.into_iter().chain(summary.read_errors) {
            print_warning(message);
        }
        SearchStatus { has_match: summary.has_match, has_error }
    }

    fn get_output_style(&self, options: SearchOptions) -> OutputStyle {
        let report_kind = self.get_report_kind();
        let use_color = match self.color {
            clap::ColorChoice::Auto => AutoStream::choice(&io::stdout()) != ColorChoice::Never,
            choice => choice == clap::ColorChoice::Always,
        };
        let show_separators = options.before_context + options.after_context > 0
            && matches!(report_kind, ReportKind::Lines | ReportKind::Matches);
        OutputStyle {
            report_kind,
            use_color,
            show_separators,
            show_paths: !self.no_filename,
            show_line_numbers: !self.no_line_number,
            use_null_terminator: self.null,
        }
    }

    fn get_report_kind(&self) -> ReportKind {
        // An inverted search selects lines that contain no match.
        let only_matching = self.only_matching && !self.invert_match;
        if self.quiet {
            ReportKind::Quiet
        } else if self.files_with_matches {
            ReportKind::Paths
        } else if self.count && only_matching {
            ReportKind::MatchCounts
        } else if self.count && self.multiline && !self.invert_match {
            ReportKind::MultilineCounts
        } else if self.count {
            ReportKind::LineCounts
        } else if only_matching {
            ReportKind::Matches
        } else {
            ReportKind::Lines
        }
    }
}

/// Writes batches to standard output, and merges their summaries.
struct ResultWriter {
    stdout: AutoStream<Stdout>,
    /// Every group of lines starts with a separator, which the very first group must not have.
    skip_bytes: usize,
    is_quiet: bool,
    write_result: io::Result<()>,
    summary: SearchSummary,
}

impl ResultWriter {
    fn new(style: OutputStyle, skipped_paths: SkippedPaths) -> ResultWriter {
        // The stream only enables escape codes in a Windows console. Without `use_color` the text contains none.
        let color_choice = if style.use_color { ColorChoice::Always } else { ColorChoice::AlwaysAnsi };
        ResultWriter {
            stdout: AutoStream::new(io::stdout(), color_choice),
            skip_bytes: style.get_context_separator().len(),
            is_quiet: style.report_kind == ReportKind::Quiet,
            write_result: Ok(()),
            summary: SearchSummary { omitted_files: OmittedFiles::new(skipped_paths), ..SearchSummary::default() },
        }
    }

    /// Returns whether further results would be useless.
    fn is_finished(&self) -> bool {
        self.write_result.is_err() || self.is_quiet && self.summary.has_match
    }

    fn write_batch(&mut self, batch: BatchResult) -> ControlFlow<()> {
        if self.is_finished() {
            return ControlFlow::Break(());
        }
        if !batch.text.is_empty() {
            self.summary.has_match = true;
            self.write_result = self.stdout.write_all(&batch.text[std::mem::take(&mut self.skip_bytes)..]);
        }
        self.summary.merge(batch.summary);
        if self.is_finished() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }

    /// Returns the summary, or the write error. A pipe that its reader has closed, as `head` does, is not an error.
    fn into_summary(mut self) -> io::Result<SearchSummary> {
        match self.write_result.and_then(|()| self.stdout.flush()) {
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => self.summary.is_stdout_closed = true,
            result => result?,
        }
        Ok(self.summary)
    }
}

/// The facts about a set of searched files that determine the notes and the exit status.
#[derive(Default)]
pub(super) struct SearchSummary {
    pub has_match: bool,
    has_plain_match: bool,
    is_stdout_closed: bool,
    omitted_files: OmittedFiles,
    /// The first file in a guessed encoding from which text outside ASCII was printed.
    guessed_text_path: Option<String>,
    /// The messages for the operands that could not be read.
    read_errors: Vec<String>,
}

impl SearchSummary {
    fn merge(&mut self, other: SearchSummary) {
        self.has_match |= other.has_match;
        self.has_plain_match |= other.has_plain_match;
        self.omitted_files.merge(&other.omitted_files);
        self.guessed_text_path = self.guessed_text_path.take().or(other.guessed_text_path);
        self.read_errors.extend(other.read_errors);
    }
}

/// The output and the summary of one batch of files.
#[derive(Default)]
struct BatchResult {
    text: Vec<u8>,
    summary: SearchSummary,
}

impl BatchResult {
    /// Calls `search` with a printer for the file at `path_parts`, and records the outcome.
    fn search_file(
        &mut self,
        style: OutputStyle,
        path_parts: [&[u8]; 2],
        is_explicit: bool,
        send_part: SendPart<'_>,
        search: impl FnOnce(Option<&mut dyn LineSink>) -> SearchOutcome,
    ) {
        let flush_output = |text: &mut Vec<u8>| {
            let text = std::mem::replace(text, Vec::with_capacity(text.capacity()));
            match send_part(BatchResult { text, summary: SearchSummary::default() }) {
                ControlFlow::Continue(()) => Ok(()),
                ControlFlow::Break(()) => Err(io::ErrorKind::BrokenPipe.into()),
            }
        };
        let summary = &mut self.summary;
        let mut printer = Printer::new(style, path_parts, &mut self.text, &flush_output);
        let mut outcome = search(printer.as_sink());
        match &outcome {
            SearchOutcome::Text(line_count, ..) => {
                summary.has_match |= *line_count > 0;
                summary.has_plain_match |= printer.has_plain_match;
                if printer.has_non_ascii_line && outcome.is_encoding_guessed() {
                    summary.guessed_text_path.get_or_insert_with(|| format_path(&path_parts.concat()).into_owned());
                }
                printer.finish(*line_count);
            }
            SearchOutcome::Unreadable(error) if is_explicit => {
                return summary.read_errors.push(format!("{}: {error}", format_path(&path_parts.concat())));
            }
            SearchOutcome::BinaryMatch => summary.has_match |= is_explicit,
            SearchOutcome::SkippedBinary if printer.has_flushed_lines() => outcome = SearchOutcome::BinaryMatch,
            _ => {}
        }
        summary.omitted_files.record_outcome(&outcome, path_parts);
    }
}
