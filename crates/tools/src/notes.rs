//! One-line notes that explain why a result is empty or partial, and the formatters that replies share.

use std::borrow::Cow;
use std::fmt::{self, Display, Write};

use quiver_search::{GrepQuery, OmittedFiles};
use quiver_tree::{PathSample, SkippedPaths, escape_path};

/// The hints that tell the user of one interface how to include each kind of skipped path.
pub struct SkipHints {
    pub ignored: &'static str,
    pub hidden: &'static str,
    pub linked: &'static str,
    pub binary: &'static str,
}

/// The hints in terms of the tools' arguments.
pub(crate) const SKIP_HINTS: SkipHints = SkipHints {
    ignored: "set ignored: true",
    hidden: "set hidden: true",
    linked: "give one as path",
    binary: "give one as path",
};

/// Returns every note on `omitted_files`. Paths that filters skipped are listed only if the result `is_empty`.
pub fn describe_omitted_files(omitted_files: &OmittedFiles, is_empty: bool, hints: &SkipHints) -> Vec<String> {
    let mut notes = describe_skipped_paths(&omitted_files.skipped_paths, is_empty, hints);
    notes.extend(describe_binary_matches(&omitted_files.binary_matches, hints));
    for (path, kind) in &omitted_files.unsupported_files {
        let advice = kind.get_advice().map(|advice| format!(". {advice}")).unwrap_or_default();
        notes.push(format!("{} is {kind}, so only its raw bytes were searched{advice}", escape_path(path)));
    }
    notes.extend(omitted_files.guessed_path.as_ref().map(|path| describe_guessed_encoding(path)));
    notes
}

/// Returns the note for a search for text outside ASCII that covered `path`, whose encoding is a guess.
pub(crate) fn describe_guessed_encoding(path: &[u8]) -> String {
    format!(
        "Files in a guessed encoding were searched, such as {}. A wrong guess hides matches. To be sure, set encoding, \
         e.g. gbk",
        escape_path(path)
    )
}

/// Returns the note for a reply that shows text outside ASCII from `path`, whose encoding is a guess.
pub fn describe_guessed_text(path: &str) -> String {
    format!(
        "The encoding of {} is a guess, so text outside ASCII may be wrong. To be sure, set encoding, e.g. gbk",
        escape_control_characters(path)
    )
}

/// Returns a note for unreadable paths and, if the result `is_empty`, a note for the paths that filters skipped.
pub fn describe_skipped_paths(skipped_paths: &SkippedPaths, is_empty: bool, hints: &SkipHints) -> Vec<String> {
    let kinds = [
        ("ignored", &skipped_paths.ignored, hints.ignored),
        ("hidden", &skipped_paths.hidden, hints.hidden),
        ("linked", &skipped_paths.symlinks, hints.linked),
        ("binary", &skipped_paths.binary, hints.binary),
    ];
    let parts: Vec<String> = (kinds.iter().filter(|(_, sample, _)| is_empty && sample.count > 0))
        .map(|(kind, sample, hint)| format!("{kind} {} ({hint})", format_path_sample(sample)))
        .collect();
    let filtered = (!parts.is_empty()).then(|| format!("Not searched: {}", parts.join("; ")));
    let causes = "no permission, an unreadable ignore file, or a line, an ignore file or a depth of directories past quiver's limit";
    let unreadable = (skipped_paths.unreadable.count > 0)
        .then(|| format!("Could not read {} ({causes})", format_path_sample(&skipped_paths.unreadable)));
    filtered.into_iter().chain(unreadable).collect()
}

/// Returns a note that lists the binary `files` with matches, if there are any.
pub fn describe_binary_matches(files: &PathSample, hints: &SkipHints) -> Option<String> {
    let subject = if files.count == 1 { "Binary file matches" } else { "Binary files match" };
    (files.count > 0).then(|| format!("{subject}: {} ({})", format_path_sample(files), hints.binary))
}

/// Appends `notes` to `text` as [`format_notes`] renders them.
pub(crate) fn append_notes(text: &mut String, notes: &[String]) {
    _ = write!(text, "{}", format_notes(notes));
}

/// Renders `notes` as a blank line followed by one line for each note, or as nothing if `notes` is empty.
pub(crate) fn format_notes(notes: &[String]) -> impl Display {
    fmt::from_fn(move |formatter| {
        if !notes.is_empty() {
            formatter.write_char('\n')?;
        }
        for note in notes {
            write!(formatter, "\n(Note: {note}.)")?;
        }
        Ok(())
    })
}

/// Escapes the control characters in `path`, so that a file name cannot imitate a line of the reply.
pub(crate) fn escape_control_characters(path: &str) -> Cow<'_, str> {
    if !path.contains(char::is_control) {
        return path.into();
    }
    escape_path(path.as_bytes()).into()
}

/// Lists the first paths of `sample`, followed by the number of the others.
pub(crate) fn format_path_sample(sample: &PathSample) -> String {
    const MAX_SAMPLE_BYTES: usize = 80;
    let mut names = Vec::new();
    let mut bytes = 0;
    for path in &sample.examples {
        bytes += path.len();
        if bytes > MAX_SAMPLE_BYTES && !names.is_empty() {
            break;
        }
        names.push(if path.is_empty() { ".".into() } else { escape_path(path) });
    }
    match sample.count - names.len() as u64 {
        0 => names.join(", "),
        omitted_count => format!("{} and {omitted_count} more", names.join(", ")),
    }
}

pub(crate) fn format_cursor_hint(cursor: &str) -> String {
    format!("Continue with cursor=\"{cursor}\" for the next page.")
}

/// Formats `count` followed by the matching noun form.
pub(crate) fn format_count(count: u64, singular: &str, plural: &str) -> String {
    format!("{count} {}", if count == 1 { singular } else { plural })
}

/// Formats `bytes` in powers of 1024, with the units that `size:` queries use: `2.0 KB` is 2,048 bytes.
pub fn format_size(bytes: u64) -> String {
    let in_units = |power| bytes as f64 / 1024f64.powi(power);
    match bytes.checked_ilog(1024) {
        None | Some(0) => format!("{bytes} B"),
        Some(1) => format!("{:.1} KB", in_units(1)),
        Some(2) => format!("{:.1} MB", in_units(2)),
        _ => format!("{:.2} GB", in_units(3)),
    }
}

/// Returns the note for a definition search whose result includes lines that were not recognized as definitions.
pub fn describe_plain_matches(query: &GrepQuery) -> String {
    if query.definition_pattern.is_none() {
        return "No definition of such a name was recognised, so these are the plain matches".into();
    }
    let limits = quiver_outline::ParseSkipReason::describe_limits();
    format!("Lines without a kind are plain matches, in a file that was not parsed ({limits})")
}
