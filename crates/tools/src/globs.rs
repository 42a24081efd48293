//! Suggests corrections for a glob that matches no file.

use std::path::Path;

use quiver_search::{GlobQuery, ReturnedPaths};
use quiver_tree::{FileOrder, Selection, SelectionError, check_glob, escape_path, split_glob_base};

use crate::arguments::StringList;
use crate::notes::escape_control_characters;
use crate::paths::{SUGGESTION_TIMEOUT, to_case_insensitive_glob};
use crate::{CallContext, ToolState, normalize};

/// Returns a note if the globs of `selection` may be the reason that nothing matched under `path`. `include` is the
/// argument from which `selection` was built.
pub(crate) fn describe_unmatched_include(
    selection: &Selection,
    include: Option<&StringList>,
    path: &Path,
    tool_state: &ToolState,
    call: &CallContext,
) -> Option<String> {
    if selection.include.is_empty() && selection.exclude.is_empty() {
        return None;
    }
    if let Some(note) = describe_linked_include(&selection.include, path, call) {
        return Some(note);
    }
    let cancellation = call.cancellation.with_timeout(SUGGESTION_TIMEOUT);
    let query = GlobQuery {
        root: &call.root,
        path,
        patterns: &[],
        include_ignored: selection.include_ignored,
        order: FileOrder::Path,
    };
    let has_match = |patterns: &[String]| {
        let query = GlobQuery { patterns, ..query };
        let result = tool_state.candidate_finder.list_glob_matches(&query, 1, &ReturnedPaths::default(), &cancellation);
        Some(result.ok()?.total_count > 0)
    };
    let mut patterns = selection.include.clone();
    patterns.extend(selection.exclude.iter().map(|glob| format!("!{glob}")));
    if has_match(&patterns)? {
        return None;
    }
    if !selection.exclude.is_empty() && has_match(&selection.include)? {
        return Some("Nothing was searched: `exclude` or a ! glob leaves out every file".to_owned());
    }
    if selection.include.is_empty() {
        return None;
    }
    Some(match suggest_glob(&GlobQuery { patterns: &include?.0, ..query }, tool_state, call) {
        Some(suggestion) => format!("No file matches `include`. {suggestion}"),
        None => "No file matches `include`".to_owned(),
    })
}

/// Returns a note if a glob of `include` leads through a symbolic link under `path`, which no walk follows.
pub fn describe_linked_include(include: &[String], path: &Path, call: &CallContext) -> Option<String> {
    let directory = call.root.to_absolute_path(path);
    for glob in include {
        let (base, _) = split_glob_base(glob);
        for base in [path.join(base.trim_start_matches('/')), base.into()] {
            let base = call.root.to_absolute_path(&base);
            let mut ancestors = base.ancestors().take_while(|ancestor| *ancestor != directory);
            if base.starts_with(&directory)
                && let Some(link) = ancestors.find(|ancestor| ancestor.is_symlink())
            {
                let link = escape_path(&call.root.to_display_path(link));
                return Some(format!("`include` does not follow the symbolic link {link}. Give it as `path`"));
            }
        }
    }
    None
}

/// Returns a sentence that suggests a correction for the first inclusive pattern of `query`, which matches nothing.
pub(crate) fn suggest_glob(query: &GlobQuery<'_>, tool_state: &ToolState, call: &CallContext) -> Option<String> {
    let pattern =
        query.patterns.iter().find(|pattern| !pattern.starts_with('!')).filter(|pattern| pattern.len() < 200)?;
    if has_regex_syntax(pattern) {
        return Some("A glob is no regex: it has *, **, ? and {a,b}".into());
    }
    let cancellation = call.cancellation.with_timeout(SUGGESTION_TIMEOUT);
    let find_first_match = |patterns: &[String]| {
        let query = GlobQuery { patterns, order: FileOrder::Modified, ..*query };
        let result = tool_state.candidate_finder.list_glob_matches(&query, 1, &ReturnedPaths::default(), &cancellation);
        result.ok()?.paths.pop()
    };
    let expand_glob =
        |glob: &String| normalize::expand_glob_variants(query.root, query.path, std::slice::from_ref(glob));
    let corrections = list_corrections(pattern);
    if let Some(correction) = corrections.iter().find(|glob| find_first_match(&expand_glob(glob)).is_some()) {
        return Some(format!("Try `{}`", escape_control_characters(correction)));
    }
    let mut near_globs: Vec<String> = expand_glob(pattern);
    near_globs.retain(|glob| !glob.starts_with('!'));
    near_globs = near_globs.iter().map(|glob| normalize::ignore_glob_case(glob)).collect();
    let mut nearest_path = find_first_match(&near_globs);
    if nearest_path.is_none() && is_literal_name(pattern) {
        nearest_path = find_first_match(&[format!("*{}*", to_case_insensitive_glob(pattern))]);
    }
    if let Some(path) = nearest_path {
        return Some(format!("Nearest: {}", escape_path(&path)));
    }
    let Err(SelectionError::InvalidGlob { reason, .. }) = check_glob(pattern) else { return None };
    Some(format!("Its brackets were matched as text, since they are not a valid class: {reason}"))
}

fn has_regex_syntax(pattern: &str) -> bool {
    pattern.starts_with('^')
        || pattern.ends_with('$')
        || pattern.contains(r"\.")
        || pattern.contains('|') && pattern.contains('(')
}

fn is_literal_name(pattern: &str) -> bool {
    !pattern.contains(['*', '?', '[', '{', '/'])
}

/// Returns `pattern` read as a directory, as a path at any depth, as an extension and as a substring, where each applies.
fn list_corrections(pattern: &str) -> Vec<String> {
    let mut corrections = Vec::new();
    let is_directory =
        is_literal_name(pattern) || pattern.rsplit_once('/').is_some_and(|(_, name)| !name.contains('.'));
    if is_directory && !pattern.ends_with("**") {
        corrections.push(format!("{}/**", pattern.trim_end_matches('*').trim_end_matches('/')));
    }
    if pattern.contains('/') && !pattern.starts_with(['*', '/', '~', '.']) {
        corrections.push(format!("**/{pattern}"));
    }
    if is_literal_name(pattern) {
        corrections.push(format!("*.{}", pattern.trim_start_matches('.')));
        corrections.push(format!("*{pattern}*"));
    }
    corrections
}
