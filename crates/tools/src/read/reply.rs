//! Loads the files of a read, divides the reply's byte limit among them, and renders the reply.

use std::fmt::{self, Display, Write};

use quiver_files::ExcerptLine;

use super::opened_file::ContentKind;
use super::{FileOutput, OpenedFile, ReadError, ReadOutput, ReadRequest, ReadTool, outline};
use crate::bounded::{BoundedWriter, measure_bytes};
use crate::notes::escape_control_characters;
use crate::{CallContext, ToolReply, ToolState};

const MAX_LINE_BYTES: usize = 2000;
/// A line that is read alone keeps this many bytes even if that exceeds the reply's limit.
const MIN_SINGLE_LINE_BYTES: usize = 80;
const REMAINDER_OUTLINE_HEADING: &str = "--- outline of the rest ---\n";
const SHORTENED_SIGNATURES_NOTE: &str = "Signatures are shortened at … to fit. For whole ones, set offset and limit";

impl ReadTool {
    /// Reads every file and returns a reply of at most `max_bytes`, with a continuation for the lines that do not fit.
    pub fn run_with_output_limit(
        &self,
        max_bytes: usize,
        tool_state: &ToolState,
        call: &CallContext,
    ) -> ToolReply<ReadOutput> {
        // A line that is requested alone may fill the reply.
        let is_single_line = matches!(&self.files[..], [request] if request.limit == Some(1));
        let is_unlimited = max_bytes == usize::MAX;
        let max_line_bytes = if is_single_line || is_unlimited { max_bytes } else { MAX_LINE_BYTES.min(max_bytes / 2) };
        let load = |request| {
            let opened = ReadRequest::open(request, tool_state, call, max_line_bytes, max_bytes);
            let loaded = opened.and_then(|opened| LoadedFile::new(request, opened, max_bytes));
            loaded.map_err(|error| FailedFile { request, error })
        };
        let mut files: Vec<LoadResult<'_>> = self.files.iter().map(load).collect();
        if is_single_line {
            truncate_single_line(&mut files, max_bytes);
        }
        let row_budget = compute_row_budget(&files, max_bytes);
        allocate_row_budget(files.iter_mut().flatten().collect(), row_budget);
        render_reply(files)
    }
}

type LoadResult<'r> = Result<LoadedFile<'r>, FailedFile<'r>>;

struct FailedFile<'r> {
    request: &'r ReadRequest,
    error: ReadError,
}

/// One file of a reply.
struct LoadedFile<'r> {
    request: &'r ReadRequest,
    opened: OpenedFile,
    /// At least as many lines as would fit if this were the only file.
    lines: Vec<ExcerptLine>,
    /// The number of `lines` that the reply includes.
    kept_count: usize,
    /// The rendering of the kept lines.
    rows: String,
    /// The outline of the lines that are not kept.
    remainder_outline: Option<String>,
}

/// Returns the bytes of `max_bytes` that are left for rows after every heading, note, error and the continuation.
fn compute_row_budget(files: &[LoadResult<'_>], max_bytes: usize) -> usize {
    let mut writer = BoundedWriter::new(max_bytes);
    let mut continuations = Vec::new();
    for file in files {
        match file {
            Ok(file) => {
                writer.reserve(format_args!("{}\n", file.opened.format_longest_heading(file.request)));
                for note in file.collect_longest_notes() {
                    writer.reserve(format_note(&note));
                }
                continuations.push(file.opened.get_longest_continuation(file.request));
            }
            Err(failed) => writer.reserve(failed),
        }
    }
    writer.reserve(format_continuation(&continuations));
    writer.remaining_bytes()
}

/// Truncates the only line of the only file in `files` so that the reply is within `max_bytes`.
fn truncate_single_line(files: &mut [LoadResult<'_>], max_bytes: usize) {
    // The first truncation adds a marker and a note, and the second makes space for them.
    for _ in 0..2 {
        let row_budget = compute_row_budget(files, max_bytes);
        let [Ok(file)] = files else { return };
        let excess_bytes = file.measure_rows().saturating_sub(row_budget);
        let [line] = &mut file.lines[..] else { return };
        let length = line.text.len().saturating_sub(excess_bytes).max(MIN_SINGLE_LINE_BYTES);
        if length < line.text.len() {
            line.text.truncate(line.text.floor_char_boundary(length));
            line.is_truncated = true;
        }
    }
}

/// Divides `remaining_bytes` among `files`, smallest first, giving each at most an equal share of what is left.
///
/// At least one line is always kept, so that a continuation makes progress.
fn allocate_row_budget(mut files: Vec<&mut LoadedFile<'_>>, mut remaining_bytes: usize) {
    let mut order: Vec<usize> = (0..files.len()).collect();
    order.sort_by_cached_key(|&index| files[index].measure_rows());
    for (allocated_count, index) in order.into_iter().enumerate() {
        let equal_share = remaining_bytes / (files.len() - allocated_count);
        remaining_bytes -= files[index].keep_fitting_rows(equal_share);
    }
    if files.iter().all(|file| file.kept_count == 0)
        && let Some(file) = files.iter_mut().find(|file| !file.lines.is_empty())
    {
        let row = file.format_row(0).to_string();
        file.rows = row;
        file.kept_count = 1;
    }
    for file in files {
        file.remainder_outline = file.replace_last_rows_with_outline();
    }
}

fn render_reply(files: Vec<LoadResult<'_>>) -> ToolReply<ReadOutput> {
    let mut text = String::new();
    let mut output = ReadOutput { files: Vec::new(), next: None, notes: Vec::new() };
    let mut continuations = Vec::new();
    let mut observed_paths = Vec::new();
    for file in files {
        let mut file = match file {
            Ok(file) => file,
            Err(failed) => {
                _ = write!(text, "{failed}");
                let error = Some(failed.error.to_string());
                output.files.push(FileOutput {
                    path: failed.request.path.clone(),
                    total_lines: Some(0),
                    error,
                    ..FileOutput::default()
                });
                continue;
            }
        };
        let kept_count = file.kept_count as u64;
        _ = write!(text, "{}\n{}", file.opened.format_heading(kept_count), file.rows);
        if let Some(outline) = &file.remainder_outline {
            _ = write!(text, "{REMAINDER_OUTLINE_HEADING}{outline}");
        }
        for note in file.collect_notes() {
            _ = write!(text, "{}", format_note(&note));
            output.notes.push(format!("{}: {note}", escape_control_characters(&file.opened.display_path)));
        }
        let has_uncounted_lines = !file.opened.excerpt.is_total_exact && file.request.limit != Some(kept_count);
        let has_more_lines = file.kept_count < file.lines.len() || has_uncounted_lines;
        continuations.extend(file.opened.get_continuation_request(file.request, kept_count, has_more_lines));
        if kept_count > 0 || file.opened.excerpt.total_lines == 0 {
            observed_paths.extend(file.opened.absolute_path.take());
        }
        output.files.push(file.into_output());
    }
    text.pop();
    if !continuations.is_empty() {
        text.push_str(&format_continuation(&continuations));
        output.next = Some(ReadTool { files: continuations });
    }
    ToolReply { observed_paths, ..ToolReply::new(output, text) }
}

impl<'r> LoadedFile<'r> {
    /// Reads lines from `opened` until they exceed `max_bytes`.
    fn new(request: &'r ReadRequest, mut opened: OpenedFile, max_bytes: usize) -> Result<LoadedFile<'r>, ReadError> {
        // An outline is loaded whole, because shortening its signatures may make it fit.
        let is_outline = matches!(opened.content_kind, ContentKind::Outline(_));
        let mut lines = Vec::new();
        let mut loaded_bytes = 0;
        while (is_outline || loaded_bytes <= max_bytes)
            && let Some(line) = opened.excerpt.lines.next()
        {
            let line = line?;
            loaded_bytes += line.text.len() + 1;
            lines.push(line);
        }
        Ok(LoadedFile { request, opened, lines, kept_count: 0, rows: String::new(), remainder_outline: None })
    }

    /// Renders `self.lines[index]`, with its line terminator.
    fn format_row(&self, index: usize) -> impl Display {
        self.opened.format_row(self.opened.excerpt.first_line + index as u64, &self.lines[index])
    }

    fn measure_rows(&self) -> usize {
        (0..self.lines.len()).map(|index| measure_bytes(self.format_row(index))).sum()
    }

    /// Keeps the first lines whose rows fit in `max_bytes`, and returns the number of bytes used.
    fn keep_fitting_rows(&mut self, max_bytes: usize) -> usize {
        let mut writer = BoundedWriter::new(max_bytes);
        self.shorten_outline_to_fit(&mut writer);
        self.kept_count = (0..self.lines.len()).take_while(|&index| writer.try_write(self.format_row(index))).count();
        let used_bytes = max_bytes - writer.remaining_bytes();
        self.rows = writer.into_string();
        used_bytes
    }

    /// Shortens the signatures of an outline that is too large for `writer`, if that makes all of it fit.
    ///
    /// An outline that needs a continuation anyway keeps its whole signatures.
    fn shorten_outline_to_fit(&mut self, writer: &mut BoundedWriter) {
        let ContentKind::Outline(definitions) = &self.opened.content_kind else { return };
        if self.measure_rows() <= writer.remaining_bytes() {
            return;
        }
        let mut definitions = definitions[self.opened.excerpt.first_line as usize - 1..][..self.lines.len()].to_vec();
        let note = format_note(SHORTENED_SIGNATURES_NOTE);
        let max_bytes = writer.remaining_bytes().saturating_sub(measure_bytes(&note));
        if outline::shorten_signatures(&mut definitions, max_bytes) > max_bytes {
            return;
        }
        writer.reserve(note);
        self.opened.notes.push(SHORTENED_SIGNATURES_NOTE.to_owned());
        for (line, definition) in self.lines.iter_mut().zip(definitions) {
            *line = ExcerptLine::new(definition.to_string());
        }
    }

    /// If only part of a source file fits, drops up to a quarter of its rows and returns an outline of the rest.
    ///
    /// A request with an `offset` gets no outline, because its caller has seen one or already knows the location.
    fn replace_last_rows_with_outline(&mut self) -> Option<String> {
        let is_source_text = matches!(self.opened.content_kind, ContentKind::Lines);
        if self.kept_count == self.lines.len() || self.request.offset.is_some() || !is_source_text {
            return None;
        }
        let encoding = self.request.parse_forced_encoding().ok()?;
        let definitions =
            quiver_search::parse_file(self.opened.absolute_path.as_ref()?, encoding).ok()?.outline.definitions;
        let end_line = self.request.limit.unwrap_or(u64::MAX).saturating_add(1);
        let max_outline_bytes = (self.rows.len() / 4).checked_sub(REMAINDER_OUTLINE_HEADING.len())?;
        let mut kept_count = self.kept_count;
        let mut freed_bytes = 0;
        // Each dropped line can add a definition to the outline, which then needs more bytes.
        loop {
            let lines = kept_count as u64 + 1..end_line;
            let outline = outline::render_range_outline(&definitions, lines, max_outline_bytes)?;
            let required_bytes = REMAINDER_OUTLINE_HEADING.len() + outline.len();
            if required_bytes <= freed_bytes {
                self.kept_count = kept_count;
                self.rows.truncate(self.rows.len() - freed_bytes);
                return Some(outline);
            }
            while freed_bytes < required_bytes {
                if kept_count <= 1 {
                    return None;
                }
                kept_count -= 1;
                freed_bytes += measure_bytes(self.format_row(kept_count));
            }
        }
    }

    /// Returns the notes for the kept lines.
    fn collect_notes(&self) -> Vec<String> {
        self.collect_notes_for(&self.lines[..self.kept_count])
    }

    /// Returns the notes for all loaded lines, which include the notes for any prefix of them.
    fn collect_longest_notes(&self) -> Vec<String> {
        self.collect_notes_for(&self.lines)
    }

    fn collect_notes_for(&self, lines: &[ExcerptLine]) -> Vec<String> {
        let mut notes = self.opened.notes.clone();
        if let Some(index) = lines.iter().position(|line| line.is_truncated) {
            let line_number = self.opened.excerpt.first_line + index as u64;
            notes.push(match self.request.limit {
                _ if self.opened.is_notebook() => {
                    "Long lines are cut. For more of one, give its number as offset, with limit 1 and no pages"
                        .to_owned()
                }
                Some(1) => format!("For the rest of line {line_number}, use grep or view: hex"),
                _ => format!("Long lines are cut. For more of one, read it alone: offset {line_number}, limit 1"),
            });
        }
        let mut numbered_lines = lines.iter().zip(self.opened.excerpt.first_line..);
        notes.extend(
            numbered_lines.find_map(|(line, line_number)| self.opened.describe_misread_line(line_number, line)),
        );
        notes
    }

    fn into_output(self) -> FileOutput {
        let kept_lines: Vec<&str> = self.lines[..self.kept_count].iter().map(|line| &*line.text).collect();
        FileOutput {
            path: self.opened.display_path,
            text: kept_lines.join("\n"),
            encoding: self.opened.encoding.to_owned(),
            first_line: self.opened.excerpt.first_line,
            total_lines: self.opened.excerpt.is_total_exact.then_some(self.opened.excerpt.total_lines),
            outline: self.remainder_outline,
            error: None,
        }
    }
}

impl Display for FailedFile<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(formatter, "=== {} ===\nError: {}", escape_control_characters(&self.request.path), self.error)
    }
}

fn format_note(note: &str) -> impl Display {
    fmt::from_fn(move |formatter| writeln!(formatter, "(Note: {note}.)"))
}

fn format_continuation(requests: &[ReadRequest]) -> String {
    format!("\n\n(Partial. Continue with files={})", serde_json::json!(requests))
}
