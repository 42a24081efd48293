//! Finds the definitions of a symbol in a file or under a directory.

mod fallback;
mod occurrences;

use std::collections::HashSet;
use std::fmt::Write;
use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use quiver_outline::{Definition, NameFilter, split_qualified_name};
use quiver_search::{OutlineError, ParsedFile, PatternOptions, parse_file_filtered};
use quiver_text::Encoding;
use rayon::prelude::*;

use self::occurrences::FileOccurrences;
use super::ReadError;
use crate::notes::escape_control_characters;
use crate::{CallContext, ToolError, ToolState};

/// A name that occurs in more files than this needs a narrower path.
const MAX_PARSED_FILES: usize = 200;
/// Parsing this many files is faster than a second search for the owner's name.
const MAX_FILES_WITHOUT_OWNER_FILTER: usize = 2;
/// With at most this many files, every occurrence is parsed, even if it does not look like a definition.
const MAX_EXHAUSTIVE_FILES: usize = 20;
const MAX_UNPARSED_CANDIDATES: usize = 5;
const MAX_PARSE_FAILURE_NOTES: usize = 3;

/// A search for definitions in `path`, which is a file or a directory.
pub(super) struct SymbolSearch<'a> {
    pub path: &'a Path,
    pub encoding: Option<&'static Encoding>,
    pub tool_state: &'a ToolState,
    pub call: &'a CallContext,
}

pub(super) struct SymbolResult {
    pub text: String,
    pub notes: Vec<String>,
    /// The path of the file, if `text` has the source lines of exactly one.
    pub absolute_path: Option<PathBuf>,
}

/// The occurrences in C files that are parsed. Most occurrences only declare or call the name.
#[derive(Clone, Copy, PartialEq, Eq)]
enum ParseMode {
    LikelyDefinitions,
    AllOccurrences,
}

/// The candidate files that were parsed, and notes about those that were not.
struct ParsedCandidates<'f> {
    files: Vec<(&'f FileOccurrences, ParsedFile)>,
    notes: Vec<String>,
}

/// A definition of the symbol, with the file and the source text that contain it.
struct DefinitionMatch<'f> {
    file: &'f FileOccurrences,
    source: &'f str,
    definition: &'f Definition,
}

impl SymbolSearch<'_> {
    /// Returns the source of each definition of `symbol`, or the lines that contain it if no definition is recognized.
    ///
    /// Several definitions that would take over three quarters of `max_bytes` are listed instead.
    pub fn find_definitions(&self, symbol: &str, max_bytes: usize) -> Result<SymbolResult, ReadError> {
        let symbol = symbol.trim().trim_end_matches("()");
        if symbol.is_empty() || symbol.contains(['\n', '\r']) {
            return Err(ReadError::InvalidSymbol);
        }
        // A symbol with a space is a Markdown heading, not a qualified name.
        let name = if symbol.contains(' ') { symbol } else { split_qualified_name(symbol).1 };
        let (mut files, mut notes) = self.find_word(name)?;
        if name != symbol {
            self.retain_files_with_owner(&mut files, symbol)?;
        }
        let mut parsed = self.parse_candidates(&files, symbol, name);
        notes.append(&mut parsed.notes);
        let matches = parsed.collect_matches(symbol);
        if matches.is_empty() {
            return Ok(self.render_plain_matches(symbol, name, &files, notes));
        }
        if name == symbol {
            notes.extend(parsed.describe_unparsed_definitions(name));
        }
        let Some(text) = self.render_sources(&matches, max_bytes - max_bytes / 4) else {
            let count = matches.len();
            notes.push(format!(
                "Its {count} definitions do not fit, so they are listed. Read one by its file and lines"
            ));
            return Ok(SymbolResult {
                text: matches.iter().map(format_list_row).collect(),
                notes,
                absolute_path: None,
            });
        };
        let guessed_match = matches.iter().find(|item| item.file.is_encoding_guessed && !text.is_ascii());
        notes.extend(guessed_match.map(|item| crate::notes::describe_guessed_text(&item.file.display_path)));
        let first_path = &matches[0].file.absolute_path;
        let is_single_file = matches.iter().all(|item| item.file.absolute_path == *first_path);
        Ok(SymbolResult { text, notes, absolute_path: is_single_file.then(|| first_path.clone()) })
    }

    fn find_word(&self, word: &str) -> Result<(Vec<FileOccurrences>, Vec<String>), ToolError> {
        self.find_occurrences(word, PatternOptions { literal: true, word: true, ..PatternOptions::default() })
    }

    /// Keeps only the `files` that also contain the owner in the qualified `symbol`, unless none does.
    ///
    /// For `Type.new`, many files contain `new` but few of them contain `Type`.
    fn retain_files_with_owner(&self, files: &mut Vec<FileOccurrences>, symbol: &str) -> Result<(), ToolError> {
        let Some(owner) = split_qualified_name(symbol).0.pop() else { return Ok(()) };
        if files.len() <= MAX_FILES_WITHOUT_OWNER_FILTER {
            return Ok(());
        }
        let (owner_files, _) = self.find_word(owner)?;
        let owner_paths: HashSet<&Path> = owner_files.iter().map(|file| &*file.absolute_path).collect();
        let has_owner = |file: &FileOccurrences| owner_paths.contains(&*file.absolute_path);
        if files.iter().any(has_owner) {
            files.retain(has_owner);
        }
        Ok(())
    }

    /// Parses the source files among `files`, those with likely definitions first.
    ///
    /// With many files, only likely definitions are parsed in C, unless that finds no definition of `symbol`.
    fn parse_candidates<'f>(&self, files: &'f [FileOccurrences], symbol: &str, name: &str) -> ParsedCandidates<'f> {
        let mut sources: Vec<&FileOccurrences> = files.iter().filter(|file| file.language.is_some()).collect();
        sources.sort_by_key(|file| file.likely_definition_lines.is_empty());
        if sources.len() > MAX_EXHAUSTIVE_FILES && sources.iter().any(|file| file.is_c()) {
            let parsed = self.parse_files(sources.clone(), name, ParseMode::LikelyDefinitions);
            if parsed.collect_matches(symbol).iter().any(|item| !item.definition.is_declaration_or_impl()) {
                return parsed;
            }
        }
        self.parse_files(sources, name, ParseMode::AllOccurrences)
    }

    fn parse_files<'f>(
        &self,
        mut files: Vec<&'f FileOccurrences>,
        name: &str,
        mode: ParseMode,
    ) -> ParsedCandidates<'f> {
        if mode == ParseMode::LikelyDefinitions {
            files.retain(|file| !file.is_c() || !file.likely_definition_lines.is_empty());
        }
        let mut notes = Vec::new();
        if files.len() > MAX_PARSED_FILES {
            let count = files.len();
            notes.push(format!("Only {MAX_PARSED_FILES} of {count} files that mention it were parsed. Narrow path"));
            files.truncate(MAX_PARSED_FILES);
        }
        let cancellation = self.call.create_timeout_token();
        let encoding = self.encoding;
        let parse = |file: &&FileOccurrences| -> Result<ParsedFile, OutlineError> {
            cancellation.check().map_err(std::io::Error::other)?;
            let find_occurrence = |text: &[u8]| find_name(file, text, name, mode);
            let is_match = |candidate: &[u8]| candidate == name.as_bytes();
            let name_filter = NameFilter { find_occurrence: &find_occurrence, is_match: &is_match };
            parse_file_filtered(&file.absolute_path, encoding, Some(name_filter))
        };
        let results: Vec<_> = files.par_iter().map(parse).collect();
        let mut parsed_files = Vec::new();
        let mut failures = Vec::new();
        for (file, result) in files.into_iter().zip(results) {
            match result {
                Ok(parsed) => parsed_files.push((file, parsed)),
                Err(error) => failures.push(describe_parse_failure(file, &error)),
            }
        }
        notes.extend(failures.into_iter().take(MAX_PARSE_FAILURE_NOTES));
        ParsedCandidates { files: parsed_files, notes }
    }

    /// Renders the numbered source lines of `matches`, or returns `None` if there are several and they exceed `max_bytes`.
    fn render_sources(&self, matches: &[DefinitionMatch<'_>], max_bytes: usize) -> Option<String> {
        // If `path` is a file, the reply's heading already names it.
        let is_file = self.call.root.to_absolute_path(self.path).is_file();
        let mut text = String::new();
        for DefinitionMatch { file, source, definition } in matches {
            let prefix =
                if is_file { String::new() } else { format!("{}:", escape_control_characters(&file.display_path)) };
            _ = writeln!(text, "--- {prefix}{} ({}) ---", definition.format_line_range(), definition.kind);
            let lines = source.lines().skip(definition.first_line as usize - 1);
            for (line_number, line) in (definition.first_line..=definition.last_line).zip(lines) {
                _ = writeln!(text, "{line_number}\t{line}");
            }
            if matches.len() > 1 && text.len() > max_bytes {
                return None;
            }
        }
        Some(text)
    }
}

impl ParsedCandidates<'_> {
    /// Returns the definitions of `symbol`. Declarations and `impl` blocks are included only if there is nothing else.
    fn collect_matches<'a>(&'a self, symbol: &'a str) -> Vec<DefinitionMatch<'a>> {
        let mut matches = Vec::new();
        for (file, parsed) in &self.files {
            for definition in parsed.outline.find_definitions(symbol) {
                matches.push(DefinitionMatch { file, source: &parsed.text, definition });
            }
        }
        if matches.iter().any(|item| !item.definition.is_declaration_or_impl()) {
            matches.retain(|item| !item.definition.is_declaration_or_impl());
        }
        // `typedef struct node { … } node;` defines the name twice.
        matches.dedup_by_key(|item| (&item.file.absolute_path, item.definition.first_line, item.definition.last_line));
        matches
    }

    /// Returns a note with the likely definitions of `name` that the parser missed in files with syntax errors.
    fn describe_unparsed_definitions(&self, name: &str) -> Option<String> {
        let locations = self.files.iter().filter(|(_, parsed)| parsed.outline.has_errors).flat_map(|(file, parsed)| {
            let is_parsed = |line: u64| parsed.outline.find_definitions(name).any(|item| item.name_line == line);
            let missed_lines = file.likely_definition_lines.iter().filter(move |&&line| !is_parsed(line));
            missed_lines.map(|line| format!("{}:{line}", escape_control_characters(&file.display_path)))
        });
        let locations: Vec<String> = locations.take(MAX_UNPARSED_CANDIDATES).collect();
        (!locations.is_empty())
            .then(|| format!("It may also be defined at {}, which did not parse", locations.join(", ")))
    }
}

/// Returns the offset in `text`, a part of `file`, of the first occurrence of `name` that `mode` selects.
fn find_name(file: &FileOccurrences, text: &[u8], name: &str, mode: ParseMode) -> Option<usize> {
    let language = file.language?;
    if mode == ParseMode::AllOccurrences || !language.is_c() {
        return text.find(name);
    }
    let mut line_start = 0;
    while let Some(distance) = text[line_start..].find(name) {
        let offset = line_start + distance;
        line_start = text[..offset].rfind_byte(b'\n').map_or(0, |newline| newline + 1);
        let line = text[line_start..].lines_with_terminator().next()?;
        if line.find_iter(name).any(|start| language.is_likely_definition(line, start..start + name.len())) {
            return Some(offset);
        }
        line_start += line.len();
    }
    None
}

fn format_list_row(item: &DefinitionMatch<'_>) -> String {
    let path = escape_control_characters(&item.file.display_path);
    format!("{path}:{} {}\n", item.definition.format_line_range(), item.definition.signature)
}

fn describe_parse_failure(file: &FileOccurrences, error: &OutlineError) -> String {
    format!("{} was not parsed, since {error}", escape_control_characters(&file.display_path))
}
