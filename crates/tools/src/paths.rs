//! Resolves a path argument, and suggests corrections for one that does not exist.

use std::path::Path;
use std::time::Duration;

use quiver_search::{GlobQuery, ReturnedPaths, Scope, SearchError};
use quiver_tree::{FileOrder, format_path};
use strsim::normalized_damerau_levenshtein as get_similarity;

use crate::error::convert_search_error;
use crate::notes::escape_control_characters;
use crate::{CallContext, ToolError, ToolState};

/// The time limit of a search for a suggestion.
pub(crate) const SUGGESTION_TIMEOUT: Duration = Duration::from_millis(500);
const MAX_SUGGESTIONS: usize = 3;
/// The number of paths that each source of candidates contributes at most.
const MAX_CANDIDATES: usize = 5000;
const MIN_NAME_SIMILARITY: f64 = 0.5;

/// Returns whether `path` names a directory entry, which may be a broken link.
pub(crate) fn path_exists(path: &str, call: &CallContext) -> bool {
    call.root.to_absolute_path(Path::new(path)).symlink_metadata().is_ok()
}

/// Returns the search scope for the normalized argument `path`. If it does not exist, the error suggests a correction.
pub(crate) fn resolve_scope(path: &str, tool_state: &ToolState, call: &CallContext) -> Result<Scope, ToolError> {
    Scope::new(&call.root, Path::new(path)).map_err(|error| {
        if matches!(error, SearchError::Path { .. })
            && !path_exists(path, call)
            && let Some(suggestion) = suggest_path(path, tool_state, call)
        {
            return ToolError::invalid_argument("path", format_args!("{error}. {suggestion}"));
        }
        convert_search_error(error, call)
    })
}

/// Returns a sentence that suggests a correction for `path`, which does not exist.
pub(crate) fn suggest_path(path: &str, tool_state: &ToolState, call: &CallContext) -> Option<String> {
    let parts: Vec<&str> = path.split([' ', ',']).filter(|part| !part.is_empty()).take(100).collect();
    if parts.len() > 1 && parts.iter().all(|part| path_exists(part, call)) {
        return Some("Give several paths as a list".into());
    }
    if path.contains('*') {
        return Some("To find the files that match a glob, use glob".into());
    }
    let similar_paths = find_similar_paths(path, tool_state, call);
    (!similar_paths.is_empty()).then(|| format!("Nearest: {}", similar_paths.join(", ")))
}

/// Returns the existing paths that are most similar to `missing_path`, best first.
fn find_similar_paths(missing_path: &str, tool_state: &ToolState, call: &CallContext) -> Vec<String> {
    let absolute_path = call.root.to_absolute_path(Path::new(missing_path));
    let name = get_lowercase_name(&absolute_path);
    let display_path = call.root.format_display_path(&absolute_path);
    if name.len() > 255 || display_path.len() > 4096 {
        return Vec::new();
    }

    // The siblings cover a typo in the name, and the paths with the same stem cover a wrong directory.
    let siblings = absolute_path.ancestors().skip(1).find_map(|directory| directory.read_dir().ok());
    let siblings = siblings.into_iter().flatten().flatten().take(MAX_CANDIDATES);
    let mut candidates: Vec<String> = siblings.map(|entry| call.root.format_display_path(&entry.path())).collect();
    candidates.extend(list_paths_with_same_stem(&name, tool_state, call));

    let mut scored_paths = Vec::new();
    for path in candidates {
        let name_similarity = get_similarity(&get_lowercase_name(Path::new(&path)), &name);
        if name_similarity >= MIN_NAME_SIMILARITY {
            scored_paths.push((2.0 * name_similarity + get_similarity(&path, &display_path), path));
        }
    }
    scored_paths.sort_by(|left, right| right.0.total_cmp(&left.0).then_with(|| left.1.cmp(&right.1)));
    scored_paths.dedup();
    scored_paths.iter().take(MAX_SUGGESTIONS).map(|(_, path)| escape_control_characters(path).into_owned()).collect()
}

/// Lists the workspace's files that match the stem of the lowercase `name`, and its directories with that name.
fn list_paths_with_same_stem(name: &str, tool_state: &ToolState, call: &CallContext) -> Vec<String> {
    if call.root.find_workspace().is_none() {
        return Vec::new();
    }
    let stem = to_case_insensitive_glob(name.split('.').find(|part| !part.is_empty()).unwrap_or_default());
    let patterns = [format!("*{stem}*"), format!("**/{stem}/*")];
    let query = GlobQuery {
        root: &call.root,
        path: Path::new(""),
        patterns: &patterns,
        include_ignored: false,
        order: FileOrder::Path,
    };
    let cancellation = call.cancellation.with_timeout(SUGGESTION_TIMEOUT);
    let result =
        tool_state.candidate_finder.list_glob_matches(&query, MAX_CANDIDATES, &ReturnedPaths::default(), &cancellation);
    let mut paths = Vec::new();
    for path in result.into_iter().flat_map(|result| result.paths) {
        let path = format_path(&path).into_owned();
        if let Some((directory, _)) = path.rsplit_once('/')
            && get_lowercase_name(Path::new(directory)) == name
        {
            paths.push(directory.to_owned());
        }
        paths.push(path);
    }
    paths
}

fn get_lowercase_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().to_lowercase()
}

/// Returns a glob for the first 40 characters of `name` that ignores ASCII case and has `?` for punctuation.
pub(crate) fn to_case_insensitive_glob(name: &str) -> String {
    let mut glob = String::new();
    for character in name.chars().take(40) {
        if character.is_ascii_alphabetic() {
            glob.extend(['[', character.to_ascii_lowercase(), character.to_ascii_uppercase(), ']']);
        } else if character.is_ascii_punctuation() || character.is_control() {
            glob.push('?');
        } else {
            glob.push(character);
        }
    }
    glob
}
