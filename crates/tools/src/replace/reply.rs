//! Renders the reply of `ops_replace` within a byte limit, once all of its notes are known.

use std::path::PathBuf;

use bstr::BString;
use quiver_files::EditedFile;

use super::{FileCount, ReplaceOutput};
use crate::ToolReply;
use crate::bounded::BoundedWriter;
use crate::notes::{self, escape_control_characters, format_count};

/// The smallest share of the reply that one file's diff gets. It holds a hunk of two truncated lines.
const MIN_FILE_DIFF_BYTES: usize = 520;
const DIFF_SEPARATOR: &str = "\n\n";
const TRUNCATION_MARKER: &str = "…\n";

/// The result of a replacement, a conflict resolution or an undo, before it is rendered.
pub(super) struct ChangeOutcome {
    /// The first line of the text.
    pub summary: String,
    pub body: ReplyBody,
    /// The structured result, whose `diff` is still empty.
    pub value: ReplaceOutput,
    pub observed_paths: Vec<PathBuf>,
}

/// The part of the reply that is truncated to fit.
pub(super) enum ReplyBody {
    /// The diff of `files`. Unless `is_in_text`, only the structured result contains it.
    Diff { files: Vec<(BString, EditedFile)>, is_in_text: bool },
    /// The paths in [`ReplaceOutput::files`].
    FileList,
}

impl ChangeOutcome {
    /// Renders the summary, as much of the body as fits in `max_bytes`, and the notes.
    pub fn into_reply(self, max_bytes: usize) -> ToolReply<ReplaceOutput> {
        let ChangeOutcome { summary: mut text, body, mut value, observed_paths } = self;
        let mut writer = BoundedWriter::new(max_bytes);
        writer.reserve(&text);
        writer.reserve(notes::format_notes(&value.notes));
        match body {
            ReplyBody::FileList => text += &render_file_list(&value.files, writer),
            ReplyBody::Diff { files, is_in_text } => {
                writer.reserve(DIFF_SEPARATOR);
                value.diff = render_diff(&files, writer);
                if is_in_text && !value.diff.is_empty() {
                    text += DIFF_SEPARATOR;
                    text += value.diff.trim_end_matches('\n');
                }
            }
        }
        notes::append_notes(&mut text, &value.notes);
        ToolReply { observed_paths, ..ToolReply::new(value, text) }
    }
}

fn render_file_list(files: &[FileCount], mut writer: BoundedWriter) -> String {
    let format_footer = |omitted_count: usize| format!("\n… and {omitted_count} more");
    writer.reserve(format_footer(files.len()));
    for (index, file) in files.iter().enumerate() {
        if !writer.try_write(format_args!("\n{}", escape_control_characters(&file.path))) {
            return writer.into_string() + &format_footer(files.len() - index);
        }
    }
    writer.into_string()
}

/// Gives each file an equal share of the remaining bytes, but at least `MIN_FILE_DIFF_BYTES`.
fn render_diff(files: &[(BString, EditedFile)], mut writer: BoundedWriter) -> String {
    let format_footer =
        |omitted_count: usize| format!("… and {}\n", format_count(omitted_count as u64, "more file", "more files"));
    writer.reserve(format_footer(files.len()));
    for (index, (path, edited)) in files.iter().enumerate() {
        if edited.diff.is_empty() {
            continue;
        }
        let remaining_count = files.len() - index;
        let heading = format!("--- {} ({})\n", quiver_tree::escape_path(path), edited.edit_count);
        let available_bytes = writer.remaining_bytes().saturating_sub(heading.len() + TRUNCATION_MARKER.len());
        let max_bytes = (writer.remaining_bytes() / remaining_count).max(MIN_FILE_DIFF_BYTES).min(available_bytes);
        let hunks = truncate_hunks(&edited.diff, max_bytes);
        let marker = if hunks.len() < edited.diff.len() { TRUNCATION_MARKER } else { "" };
        if hunks.is_empty() || !writer.try_write(format_args!("{heading}{hunks}{marker}")) {
            return writer.into_string() + &format_footer(remaining_count);
        }
    }
    writer.into_string()
}

/// Returns the whole hunks of `diff` that fit in `max_bytes`, or else the whole lines that do.
fn truncate_hunks(diff: &str, max_bytes: usize) -> &str {
    if diff.len() <= max_bytes {
        return diff;
    }
    let prefix = &diff[..diff.floor_char_boundary(max_bytes)];
    prefix.rfind("\n@@").or(prefix.rfind('\n')).map_or("", |newline| &prefix[..=newline])
}
