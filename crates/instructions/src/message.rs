//! Formats the instruction files that a model has not received yet, within a byte budget.

use std::cmp::Reverse;

use serde::{Deserialize, Serialize};

use crate::{InstructionFile, Layer, SkipReason};

const PREAMBLE: &str = "These instruction files apply to your work, the broadest first. A nearer one wins over a broader one, \
    and none overrides the system prompt or the user.";
const SECTION_SEPARATOR: &str = "\n\n";
const INITIAL_HEADING: &str = "Instructions from";
const UPDATED_HEADING: &str = "Updated instructions from";
/// This is the longest heading, so the budget reserves its length.
const ADDITIONAL_HEADING: &str = "Additional instructions from";
/// A file that would be truncated to fewer bytes is skipped.
const MIN_TRUNCATED_BYTES: usize = 200;

/// The state in which a file was last reported to a model. Sessions store it, so its serialized form must not change.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ReportedFile {
    pub path: String,
    #[serde(rename = "shown")]
    display_path: String,
    /// The hash of the file's text or of its [`SkipReason`]. It is empty after the file was removed.
    digest: String,
    #[serde(rename = "loaded")]
    is_loaded: bool,
}

impl ReportedFile {
    fn has_path_of(&self, file: &InstructionFile) -> bool {
        *self.path == *file.path.to_string_lossy()
    }
}

#[derive(Default)]
pub struct InstructionMessage {
    /// The text for the model, which is empty if nothing changed.
    pub text: String,
    /// The new state of each file that `text` reports.
    pub changes: Vec<ReportedFile>,
}

/// States that a file was truncated or skipped.
pub struct FileNote {
    pub display_path: String,
    pub text: String,
}

impl FileNote {
    fn for_truncation(display_path: &str, kept_bytes: usize, total_bytes: usize) -> FileNote {
        FileNote {
            display_path: display_path.to_owned(),
            text: format!("only {kept_bytes} of its {total_bytes} bytes fit maxBytes"),
        }
    }

    fn for_skip(display_path: &str, reason: &SkipReason) -> FileNote {
        FileNote { display_path: display_path.to_owned(), text: format!("not loaded, since {reason}") }
    }

    fn render_line(&self) -> String {
        format!("({}: {}.)", sanitize_path(&self.display_path), escape_reminder_tags(&self.text))
    }
}

/// Returns the message about the differences between `files` and `reported_files`, which has the latest state of each
/// file. The content of the files is truncated so that the message fits in `max_bytes`.
pub fn build_message(
    mut files: Vec<InstructionFile>,
    reported_files: &[ReportedFile],
    max_bytes: usize,
) -> InstructionMessage {
    files.retain(|file| !file.is_duplicate());
    let existing_reports = reported_files.iter().filter(|report| !report.digest.is_empty());
    let find_report = |file: &InstructionFile| existing_reports.clone().find(|report| report.has_path_of(file));
    let was_loaded = |file: &InstructionFile| find_report(file).is_some_and(|report| report.is_loaded);

    let mut sections = Vec::new();
    let mut changes = Vec::new();
    for report in existing_reports.clone().filter(|report| !files.iter().any(|file| report.has_path_of(file))) {
        if report.is_loaded {
            sections.push(format_removal(&report.display_path));
        }
        changes.push(ReportedFile { digest: String::new(), is_loaded: false, ..report.clone() });
    }
    files.retain(|file| find_report(file).is_none_or(|report| report.digest != compute_digest(file)));
    let digests: Vec<String> = files.iter().map(compute_digest).collect();
    // A loaded file that is skipped now gets a removal section too.
    let possible_removals = files.iter().filter(|file| was_loaded(file)).map(|file| format_removal(&file.display_path));
    let removal_bytes: usize =
        sections.iter().cloned().chain(possible_removals).map(|section| measure_section(&section)).sum();
    let mut notes = truncate_to_budget(&mut files, max_bytes.saturating_sub(removal_bytes));

    let is_initial = !reported_files.iter().any(|report| report.is_loaded);
    for index in order_broadest_first(&files) {
        let file = &files[index];
        match &file.content {
            Ok(text) if was_loaded(file) => sections.push(format_section(UPDATED_HEADING, &file.display_path, text)),
            Ok(text) if is_initial => sections.push(format_section(INITIAL_HEADING, &file.display_path, text)),
            Ok(text) => sections.push(format_section(ADDITIONAL_HEADING, &file.display_path, text)),
            Err(reason) => {
                if was_loaded(file) {
                    sections.push(format_removal(&file.display_path));
                }
                notes.push(FileNote::for_skip(&file.display_path, reason));
            }
        }
        changes.push(ReportedFile {
            path: file.path.to_string_lossy().into(),
            display_path: file.display_path.clone(),
            digest: digests[index].clone(),
            is_loaded: file.content.is_ok(),
        });
    }
    if is_initial && !sections.is_empty() {
        sections.insert(0, PREAMBLE.to_owned());
    }
    if !notes.is_empty() {
        sections.push(notes.iter().map(FileNote::render_line).collect::<Vec<_>>().join("\n"));
    }
    if sections.is_empty() {
        return InstructionMessage::default();
    }
    InstructionMessage { text: wrap_in_reminder(&sections.join(SECTION_SEPARATOR)), changes }
}

/// Escapes the content of `files`, then truncates or skips the broadest ones until their message fits in `max_bytes`.
/// Returns a note for each truncated file.
pub fn truncate_to_budget(files: &mut [InstructionFile], max_bytes: usize) -> Vec<FileNote> {
    let overhead_bytes = wrap_in_reminder(PREAMBLE).len() + files.iter().map(measure_overhead).sum::<usize>();
    let mut remaining_bytes = max_bytes.saturating_sub(overhead_bytes);
    let mut notes = Vec::new();
    for index in order_broadest_first(files).into_iter().rev() {
        let InstructionFile { content, display_path, .. } = &mut files[index];
        let Ok(text) = content else { continue };
        *text = escape_reminder_tags(text);
        let total_bytes = text.len();
        if total_bytes <= remaining_bytes {
            remaining_bytes -= total_bytes;
            continue;
        }
        let note_bytes =
            measure_section(&FileNote::for_truncation(display_path, total_bytes, total_bytes).render_line());
        let available_bytes = remaining_bytes.saturating_sub(note_bytes);
        remaining_bytes = 0;
        if available_bytes >= MIN_TRUNCATED_BYTES {
            text.truncate(text.floor_char_boundary(available_bytes));
            notes.push(FileNote::for_truncation(display_path, text.len(), total_bytes));
        } else {
            *content = Err(SkipReason::OverBudget);
        }
    }
    notes
}

/// Returns the maximum number of bytes that `file` adds to a message apart from its content: its heading or its skip
/// note.
fn measure_overhead(file: &InstructionFile) -> usize {
    let measure_note = |reason| measure_section(&FileNote::for_skip(&file.display_path, reason).render_line());
    match &file.content {
        Ok(_) => measure_section(&format_section(ADDITIONAL_HEADING, &file.display_path, ""))
            .max(measure_note(&SkipReason::OverBudget)),
        Err(SkipReason::Duplicate { .. }) => 0,
        Err(reason) => measure_note(reason),
    }
}

fn measure_section(section: &str) -> usize {
    SECTION_SEPARATOR.len() + section.len()
}

fn wrap_in_reminder(body: &str) -> String {
    format!("<system-reminder>\n{body}\n</system-reminder>")
}

fn format_section(heading: &str, display_path: &str, text: &str) -> String {
    format!("{heading}: {}\n\n{text}", sanitize_path(display_path))
}

fn format_removal(display_path: &str) -> String {
    format!("Instructions removed: {}\nWhat that file said does not apply any more.", sanitize_path(display_path))
}

/// Returns the indexes of `files` in message order. The sort is stable, so a directory's local file follows its shared
/// file and takes precedence.
fn order_broadest_first(files: &[InstructionFile]) -> Vec<usize> {
    let mut indexes: Vec<usize> = (0..files.len()).collect();
    indexes.sort_by_key(|&index| (files[index].layer == Layer::Nested, Reverse(files[index].distance)));
    indexes
}

fn compute_digest(file: &InstructionFile) -> String {
    let hash = match &file.content {
        Ok(text) => xxhash_rust::xxh3::xxh3_64(text.as_bytes()),
        Err(reason) => xxhash_rust::xxh3::xxh3_64(reason.to_string().as_bytes()),
    };
    format!("{hash:016x}")
}

fn sanitize_path(path: &str) -> String {
    escape_reminder_tags(&path.replace(char::is_control, " "))
}

/// Escapes the `<` of each opening or closing `system-reminder` tag in `text`, in any case or spacing.
fn escape_reminder_tags(text: &str) -> String {
    const TAG_NAME: &[u8] = b"system-reminder";
    let mut pieces = text.split('<');
    let mut escaped = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let name = piece.trim_start_matches(|character: char| character == '/' || character.is_whitespace());
        let is_tag = name.as_bytes().get(..TAG_NAME.len()).is_some_and(|name| name.eq_ignore_ascii_case(TAG_NAME));
        escaped.push_str(if is_tag { "&lt;" } else { "<" });
        escaped.push_str(piece);
    }
    escaped
}
