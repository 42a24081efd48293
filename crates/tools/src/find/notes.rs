//! Notes about the staleness and the coverage of a whole-disk search.

use std::path::Path;
use std::time::Duration;

use quiver_name_index::{NumericField, QueryNode, SortKey};
use quiver_protocol::NameSearchResponse;
use quiver_search::{CandidateSource, NameSearch};
use quiver_tree::{Coverage, MountKind, PathSample};

use crate::notes::format_path_sample;

/// Returns a note for each reason why `response` may lack matches.
pub(super) fn build_notes(
    response: &NameSearchResponse,
    source: CandidateSource,
    search: &NameSearch<'_>,
) -> Vec<String> {
    let query = &search.query.query;
    let warnings = &response.coverage_warnings;
    let is_empty = response.hits.as_ref().is_ok_and(|hits| hits.total_count == 0);
    let mut notes = Vec::new();
    notes.extend(response.partial_entry_count.map(|entry_count| match source {
        CandidateSource::Index => format!(
            "The index is still being built, and has {entry_count} entries so far. Search again shortly, or give a path"
        ),
        CandidateSource::Scan => format!("The walk ran out of time after {entry_count} entries. Give a narrower path"),
    }));
    if let Some(staleness) = &response.staleness {
        let uses_metadata =
            matches!(search.query.sort.key, SortKey::Size | SortKey::Modified) || has_metadata_filter(search);
        let missing = [
            staleness.name_age.map(|age| format!("files made in the last {}", format_age(age))),
            uses_metadata.then(|| format!("edits made in the last {}", format_age(staleness.metadata_age))),
        ];
        let missing: Vec<String> = missing.into_iter().flatten().collect();
        if !missing.is_empty() {
            notes.push(format!("Some directories are not watched, and their index can lack {}", missing.join(" and ")));
        }
    }
    if warnings.unavailable.count > 0 {
        notes.push(format!("Missing or not responding: {}", format_path_sample(&warnings.unavailable)));
    }
    // Every machine has system directories that a user may not list.
    if warnings.unreadable.count > 0 && (is_empty || search.scope.is_some()) {
        notes.push(format!("Could not read {}", format_path_sample(&warnings.unreadable)));
    }
    if is_empty {
        notes.extend(query.hints.iter().cloned());
        notes.extend(describe_uncovered_paths(search));
    }
    notes
}

/// Returns whether the total of `response` counts every match, including files that were just created or edited.
pub(super) fn is_total_exact(response: &NameSearchResponse, search: &NameSearch<'_>) -> bool {
    response.partial_entry_count.is_none()
        && response
            .staleness
            .as_ref()
            .is_none_or(|staleness| staleness.name_age.is_none() && !has_metadata_filter(search))
}

fn has_metadata_filter(search: &NameSearch<'_>) -> bool {
    let root_node = &search.query.query.root_node;
    root_node.contains_node(&|node| matches!(node, QueryNode::Numeric(NumericField::Size | NumericField::Modified, _)))
}

/// Returns a note that lists the paths in the scope of `search` that the index does not cover.
fn describe_uncovered_paths(search: &NameSearch<'_>) -> Option<String> {
    let coverage = Coverage::new(search.config, &quiver_tree::list_mounts()).ok()?;
    let is_in_scope = |point: &Path| match search.scope {
        Some(scope) => point.starts_with(scope) && point != scope,
        None => search.config.roots.is_empty() || coverage.roots.iter().any(|root| point.starts_with(root)),
    };
    let mut parts = Vec::new();
    if search.scope.is_none() && !search.config.roots.is_empty() {
        parts.extend(format_paths(&coverage.roots).map(|roots| format!("anything outside {roots}")));
    }
    let remote_mounts = coverage.skipped_mounts.iter().filter(|mount| {
        mount.kind == MountKind::Remote && !coverage.contains_path(&mount.point) && is_in_scope(&mount.point)
    });
    if let Some(mounts) = format_paths(remote_mounts.map(|mount| &mount.point)) {
        parts.push(format!("the network, cloud or protected directories {mounts}"));
    }
    if !search.config.exclude.is_empty() {
        parts.push("what `[find] exclude` names".to_owned());
    }
    (!parts.is_empty()).then(|| format!("Not searched: {} (give a directory as path)", parts.join("; ")))
}

/// Returns the first few of `paths` and the number of the others, or `None` if `paths` is empty.
fn format_paths(paths: impl IntoIterator<Item: AsRef<Path>>) -> Option<String> {
    let mut sample = PathSample::default();
    for path in paths {
        sample.add(path.as_ref().as_os_str().as_encoded_bytes());
    }
    (sample.count > 0).then(|| format_path_sample(&sample))
}

fn format_age(age: Duration) -> String {
    match age.as_secs() + 1 {
        seconds @ ..120 => format!("{seconds} s"),
        seconds @ ..7200 => format!("{} min", seconds.div_ceil(60)),
        seconds => format!("{} h", seconds.div_ceil(3600)),
    }
}
