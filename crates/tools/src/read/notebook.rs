//! Renders a Jupyter notebook as its cells, with the line numbers of the JSON that holds them.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::io::Read;
use std::ops::RangeInclusive;
use std::path::Path;

use bstr::ByteSlice;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::ReadError;
use super::page_map::{PagedFormat, PagedText};
use crate::notes::{escape_control_characters, format_size};

const MAX_FILE_BYTES: u64 = 256 << 20;
/// A long output keeps this many lines at each end.
const OUTPUT_END_LINES: usize = 5;
const MAX_OUTPUT_LINE_BYTES: usize = 200;
/// A cell with more outputs keeps this many: the first ones and the last, which may be an error.
const MAX_OUTPUTS: usize = 8;
const RAW_LINES_NOTE: &str = "Line numbers are those of the file's JSON, where text is escaped. \
                              For those lines, or a whole output, give a range or view: text";

/// The reason why a notebook is read as text instead. The message completes a sentence whose subject is the file.
#[derive(Debug, thiserror::Error)]
pub enum NotebookError {
    #[error("it is not a valid notebook of format 4: {0}")]
    Invalid(#[from] serde_json::Error),
    #[error("it is not a valid notebook, which must be UTF-8")]
    NotUtf8,
    #[error("it is over the limit of {} MiB for a notebook", MAX_FILE_BYTES >> 20)]
    TooLarge,
}

#[derive(Deserialize)]
struct Notebook<'a> {
    #[serde(borrow)]
    cells: Vec<&'a RawValue>,
}

#[derive(Deserialize)]
struct Cell<'a> {
    cell_type: String,
    #[serde(borrow)]
    source: &'a RawValue,
    #[serde(borrow)]
    outputs: Option<Vec<&'a RawValue>>,
    #[serde(borrow)]
    attachments: Option<BTreeMap<String, &'a RawValue>>,
}

#[derive(Deserialize)]
struct Output<'a> {
    output_type: String,
    /// The name of a stream.
    name: Option<String>,
    #[serde(borrow)]
    text: Option<&'a RawValue>,
    /// The alternative representations of a result, by MIME type.
    #[serde(borrow, default)]
    data: BTreeMap<String, &'a RawValue>,
    #[serde(default)]
    ename: String,
    #[serde(default)]
    evalue: String,
    #[serde(default)]
    traceback: Vec<String>,
}

pub(super) fn is_notebook(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("ipynb"))
}

/// Renders the range `cells` of the notebook in `file`, whose size is `len`.
pub(super) fn render_cells(file: impl Read, len: u64, cells: RangeInclusive<u32>) -> Result<PagedText, ReadError> {
    if len > MAX_FILE_BYTES {
        return Err(NotebookError::TooLarge.into());
    }
    let mut bytes = Vec::with_capacity(len as usize);
    file.take(MAX_FILE_BYTES).read_to_end(&mut bytes)?;
    let json = str::from_utf8(&bytes).map_err(|_| NotebookError::NotUtf8)?.trim_start_matches('\u{feff}');
    let notebook: Notebook<'_> = serde_json::from_str(json).map_err(NotebookError::from)?;
    let mut paged_text = PagedText::new(PagedFormat::Notebook, cells.clone(), notebook.cells.len() as u32)?;
    let mut renderer = CellRenderer { json, offset: 0, line_number: 1 };
    for (cell, number) in notebook.cells.iter().zip(1..).filter(|(_, number)| cells.contains(number)) {
        paged_text.push_page(&renderer.render_cell(cell, number).map_err(NotebookError::from)?);
    }
    paged_text.notes.push(RAW_LINES_NOTE.to_owned());
    Ok(paged_text)
}

/// Renders values that are slices of `json`.
struct CellRenderer<'a> {
    json: &'a str,
    /// The offset and line of the last located value. Values are located nearly in order, so counting is linear.
    offset: usize,
    line_number: usize,
}

impl CellRenderer<'_> {
    fn render_cell(&mut self, raw_cell: &RawValue, number: u32) -> serde_json::Result<String> {
        let cell: Cell<'_> = serde_json::from_str(raw_cell.get())?;
        let cell_type = escape_control_characters(&cell.cell_type);
        let mut text = format!("--- Cell {number}: {cell_type}, {} ---\n", self.format_line_range(raw_cell));
        let mut is_at_line_start = true;
        for part in split_multiline_string(cell.source)? {
            let line_number = self.locate_value(part);
            for piece in serde_json::from_str::<String>(part.get())?.split_inclusive('\n') {
                if is_at_line_start {
                    _ = write!(text, "{line_number}\t");
                }
                text.push_str(piece);
                is_at_line_start = piece.ends_with('\n');
            }
        }
        if !is_at_line_start {
            text.push('\n');
        }
        for (name, attachment) in cell.attachments.unwrap_or_default() {
            _ = writeln!(
                text,
                "[attachment {}, {}]",
                escape_control_characters(&name),
                self.format_line_range(attachment)
            );
        }
        let outputs = cell.outputs.unwrap_or_default();
        for (index, output) in outputs.iter().enumerate() {
            if index < MAX_OUTPUTS - 1 || index == outputs.len() - 1 {
                text.push_str(&self.render_output(output)?);
            } else if index == MAX_OUTPUTS - 1 {
                _ = writeln!(text, "[… {} more output(s)]", outputs.len() - MAX_OUTPUTS);
            }
        }
        Ok(text)
    }

    fn render_output(&mut self, raw_output: &RawValue) -> serde_json::Result<String> {
        let output: Output<'_> = serde_json::from_str(raw_output.get())?;
        let mut labels = vec![output.name.unwrap_or_else(|| "output".to_owned())];
        // Plain text is preferred, then Markdown. Other representations are only named.
        let shown_type = ["text/plain", "text/markdown"].into_iter().find(|&name| output.data.contains_key(name));
        for (mime_type, value) in output.data.iter().filter(|(name, _)| Some(name.as_str()) != shown_type) {
            let is_base64 = mime_type.starts_with("image/") && !mime_type.ends_with("+xml");
            let size_bytes = if is_base64 { value.get().len() / 4 * 3 } else { value.get().len() };
            labels.push(format!("{mime_type} {}", format_size(size_bytes as u64)));
        }
        let mut body = String::new();
        if let Some(value) = output.text.or(shown_type.map(|name| output.data[name])) {
            for part in split_multiline_string(value)? {
                body.push_str(&serde_json::from_str::<String>(part.get())?);
            }
        }
        if output.output_type == "error" {
            labels[0] = "error".to_owned();
            let summary = format!("{}: {}", output.ename, output.evalue);
            body = if output.traceback.is_empty() { summary } else { output.traceback.join("\n") };
        }
        let labels = labels.join(", ");
        let line_range = self.format_line_range(raw_output);
        Ok(format!("[{}, {line_range}]\n{}", escape_control_characters(&labels), shorten_output(&body)))
    }

    fn format_line_range(&mut self, value: &RawValue) -> String {
        let first_line = self.locate_value(value);
        match count_newlines(value.get()) {
            0 => format!("line {first_line}"),
            newline_count => format!("lines {first_line}-{}", first_line + newline_count),
        }
    }

    /// Returns the number of the line on which `value` starts.
    fn locate_value(&mut self, value: &RawValue) -> usize {
        let offset = value.get().as_ptr().addr() - self.json.as_ptr().addr();
        if offset >= self.offset {
            self.line_number += count_newlines(&self.json[self.offset..offset]);
        } else {
            self.line_number -= count_newlines(&self.json[offset..self.offset]);
        }
        self.offset = offset;
        self.line_number
    }
}

fn count_newlines(text: &str) -> usize {
    text.as_bytes().find_iter("\n").count()
}

/// Returns the parts of nbformat's multiline string, which is either one string or an array of them.
fn split_multiline_string(value: &RawValue) -> serde_json::Result<Vec<&RawValue>> {
    if value.get().starts_with('[') { serde_json::from_str(value.get()) } else { Ok(vec![value]) }
}

/// Returns the first and last lines of `output`, indented, truncated and without terminal escapes.
fn shorten_output(output: &str) -> String {
    let line_count = output.trim_end().lines().count();
    let omitted_count = line_count.saturating_sub(2 * OUTPUT_END_LINES);
    let mut text = String::new();
    for (index, line) in output.trim_end().lines().enumerate() {
        if omitted_count > 1 && (OUTPUT_END_LINES..OUTPUT_END_LINES + omitted_count).contains(&index) {
            if index == OUTPUT_END_LINES {
                _ = writeln!(text, "  … ({omitted_count} lines omitted)");
            }
            continue;
        }
        // A progress bar overwrites its line after each CR.
        let line = line.trim_end().rsplit('\r').next().unwrap_or_default();
        let line = anstream::adapter::strip_str(line).to_string();
        let kept_len = line.floor_char_boundary(MAX_OUTPUT_LINE_BYTES);
        _ = writeln!(text, "  {}{}", &line[..kept_len], if kept_len < line.len() { "…" } else { "" });
    }
    text
}
