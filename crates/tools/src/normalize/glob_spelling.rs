//! Resolves the alternative spellings of a glob argument. A search uses every possible reading of an ambiguous one.

use std::path::{Path, PathBuf};

use quiver_search::Root;
use quiver_tree::{FileFilter, Selection, check_glob, escape_glob};

use super::glob_syntax::{add_unicode_forms, is_name_with_groups, merge_group_readings, trim_alternatives};
use crate::StringList;

/// Builds the selection for `include` and `exclude` under `path`. An `include` glob that starts with `!` excludes,
/// and one that names a directory includes its contents.
pub(crate) fn build_selection(
    root: &Root,
    path: &Path,
    include: Option<&StringList>,
    exclude: Option<&StringList>,
) -> Selection {
    let expand_list = |usage, list: Option<&StringList>| {
        GlobExpander { root, path, usage }.expand_globs(list.map_or(&[], |list| &list.0))
    };
    let (negated, include): (Vec<String>, Vec<String>) =
        expand_list(GlobUsage::Include, include).into_iter().partition(|glob| glob.starts_with('!'));
    let exclude = expand_list(GlobUsage::Filter, exclude).into_iter().chain(negated);
    let exclude = exclude.map(|glob| glob.trim_start_matches('!').to_owned()).collect();
    Selection { include, exclude, ..Selection::default() }
}

/// Returns every reading of the patterns `globs` of a listing of `path`.
pub(crate) fn expand_glob_variants(root: &Root, path: &Path, globs: &[String]) -> Vec<String> {
    GlobExpander { root, path, usage: GlobUsage::Listing }.expand_globs(globs)
}

/// Returns every reading of `globs`, which are values of ripgrep's `-g`. Each keeps its position, and a leading `!`
/// negates all of its readings.
pub fn expand_override_globs(root: &Root, globs: &[String]) -> Vec<String> {
    let expander = GlobExpander { root, path: Path::new(""), usage: GlobUsage::Filter };
    let mut readings = Vec::new();
    for glob in globs {
        let (negation, pattern) = glob.split_at(usize::from(glob.starts_with('!')));
        let mut variants = expander.expand_globs(&[pattern.to_owned()]);
        for variant in &mut variants {
            if !variant.starts_with('!') {
                variant.insert_str(0, negation);
            }
        }
        // The last glob that matches decides, and within one list an exclusion takes precedence.
        variants.sort_by_key(|variant| variant.starts_with('!'));
        readings.extend(variants);
    }
    readings
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum GlobUsage {
    /// The walk starts at the glob's literal directory prefix.
    Listing,
    /// The glob filters a walk, and selects the contents of a directory that it names.
    Include,
    /// The glob filters a walk.
    Filter,
}

/// Expands globs that are relative to `path` or to `root`.
struct GlobExpander<'a> {
    root: &'a Root,
    path: &'a Path,
    usage: GlobUsage,
}

impl GlobExpander<'_> {
    fn expand_globs(&self, globs: &[String]) -> Vec<String> {
        // The search reports the error.
        if FileFilter::check_size_limits(globs.iter().map(String::as_str)).is_err() {
            return globs.to_vec();
        }
        globs.iter().flat_map(|glob| self.expand_glob(glob)).collect()
    }

    /// Returns the readings of `glob`: `*.c,*.h` as a list, `src\*.c` as a Windows path, and so on.
    fn expand_glob(&self, glob: &str) -> Vec<String> {
        let mut spellings = split_list(glob).unwrap_or_default();
        spellings.extend(convert_windows_separators(glob));
        spellings.extend(escape_byte_escapes(glob));
        spellings.push(glob.to_owned());
        let trimmed_spellings: Vec<String> = spellings.iter().filter_map(|glob| trim_alternatives(glob)).collect();
        let mut readings = Vec::new();
        for spelling in spellings.iter().chain(&trimmed_spellings) {
            let (negation, spelling) = spelling.split_at(usize::from(spelling.starts_with('!')));
            let spelling = self.to_relative_glob(spelling);
            if self.usage == GlobUsage::Include && negation.is_empty() && self.is_directory(&spelling) {
                readings.extend(self.expand_names(&format!("{}/**", spelling.trim_end_matches('/'))));
            }
            readings.extend(self.expand_names(&spelling).iter().map(|reading| format!("{negation}{reading}")));
        }
        if let Some(literal) = escape_existing_path(self.root, self.path, &self.to_relative_glob(glob)) {
            readings.retain(|reading| !reading.starts_with('!') && check_glob(reading).is_ok());
            readings.push(literal);
        }
        readings.dedup();
        readings
    }

    /// Returns the globs that match the names in `glob` as they can be spelled on disk.
    fn expand_names(&self, glob: &str) -> Vec<String> {
        let (directory, remainder) = self.split_existing_directory(glob);
        let directory = escape_glob(directory);
        let mut merged = merge_group_readings(remainder);
        if check_glob(&merged).is_err() {
            merged = remainder.to_owned();
        }
        let reading = format!("{directory}{merged}");
        let unicode_reading = if self.usage == GlobUsage::Listing {
            // Opening the directory resolves its spelling, and alternatives would make the walk start above it.
            add_unicode_forms(&merged).map(|merged| directory + &merged)
        } else {
            add_unicode_forms(&reading)
        };
        [reading].into_iter().chain(unicode_reading).collect()
    }

    /// Splits `glob` after its longest prefix that is the literal path of a directory, such as `app/[id]/`.
    fn split_existing_directory<'g>(&self, glob: &'g str) -> (&'g str, &'g str) {
        let mut length = 0;
        for component in glob.split_inclusive('/') {
            let end = length + component.len();
            if !component.ends_with('/') || !is_name_with_groups(component) || !self.is_directory(&glob[..end]) {
                break;
            }
            length = end;
        }
        glob.split_at(length)
    }

    fn is_directory(&self, text: &str) -> bool {
        list_literal_paths(self.root, self.path, text).any(|path| path.is_dir())
    }

    /// Makes `glob` relative to the root if it is an absolute glob under it.
    fn to_relative_glob(&self, glob: &str) -> String {
        let root = self.root.path().to_string_lossy().replace('\\', "/");
        match glob.strip_prefix(root.trim_end_matches('/')) {
            Some(rest) if rest.starts_with('/') => format!(".{rest}"),
            _ => glob.to_owned(),
        }
    }
}

/// Returns the paths that `text` can denote literally: under `path`, and under `root`.
fn list_literal_paths(root: &Root, path: &Path, text: &str) -> impl Iterator<Item = PathBuf> {
    [path.join(text.trim_start_matches('/')), text.into()].into_iter().map(|path| root.to_absolute_path(&path))
}

/// Returns `glob` with all of it escaped, if it is the path of a file and as a glob may not match that file.
pub(crate) fn escape_existing_path(root: &Root, path: &Path, glob: &str) -> Option<String> {
    let has_syntax = glob.contains(['[', ']', '{', '}', '!']) || cfg!(unix) && glob.contains('\\');
    (has_syntax && list_literal_paths(root, path, glob).any(|path| path.is_file())).then(|| escape_glob(glob))
}

/// Returns `glob` with the backslash of each `\xE9` escaped, if it has any. Replies show a byte that is not UTF-8 so.
pub(crate) fn escape_byte_escapes(glob: &str) -> Option<String> {
    let starts_with_hex_byte =
        |text: &str| text.bytes().take(2).filter(|byte| matches!(byte, b'0'..=b'9' | b'A'..=b'F')).count() == 2;
    let has_byte_escape = glob.split(r"\x").skip(1).any(starts_with_hex_byte) && !glob.contains(r"\\");
    has_byte_escape.then(|| glob.replace(r"\x", r"\\x"))
}

/// Returns the globs of a list such as `*.c,*.h`, `*.c *.h` or `*.{ts,tsx},*.js`, if `glob` can be one.
pub(crate) fn split_list(glob: &str) -> Option<Vec<String>> {
    let parts = split_outside_groups(glob, &[',', ';', '|', ' ']);
    if parts.len() > 1 && parts.iter().all(|part| part.contains("*.")) {
        return Some(parts);
    }
    Some(split_outside_groups(glob, &[','])).filter(|parts| parts.len() > 1)
}

/// Splits at each separator that is neither escaped nor inside brackets, and drops blank parts.
fn split_outside_groups(glob: &str, separators: &[char]) -> Vec<String> {
    let mut depth = 0usize;
    let mut is_escaped = false;
    let is_separator = |character: char| {
        if std::mem::take(&mut is_escaped) {
            return false;
        }
        match character {
            '\\' => is_escaped = true,
            '{' | '[' | '(' => depth += 1,
            '}' | ']' | ')' => depth = depth.saturating_sub(1),
            _ => {}
        }
        depth == 0 && separators.contains(&character)
    };
    glob.split(is_separator).map(str::trim).filter(|part| !part.is_empty()).map(str::to_owned).collect()
}

/// Returns `glob` with `/` for each backslash, if it can be a Windows path.
pub(crate) fn convert_windows_separators(glob: &str) -> Option<String> {
    let is_windows = glob.contains('\\') && !glob.contains(['/', '[', ']', '$']) && !glob.contains(r"\{");
    is_windows.then(|| glob.replace('\\', "/"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn override_globs_keep_their_order_and_negation() {
        let directory = tempfile::tempdir().unwrap();
        let globs = ["*.c", "![user-id]", "!a,b"].map(String::from);
        let readings = expand_override_globs(&Root::new(directory.path()).unwrap(), &globs);
        assert_eq!(readings, ["*.c", r"!\[user-id\]", "!a", "!b", "!a,b"]);
    }
}
