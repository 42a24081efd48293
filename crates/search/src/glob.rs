//! Lists the files whose paths match globs.

use std::collections::{BTreeMap, HashSet};
use std::path::Path;

use bstr::BString;
use quiver_os::CancellationToken;
use quiver_protocol::GlobPageRequest;
use quiver_tree::{DirectoryId, FileFilter, FileOrder, RankedFile, Ranking, Selection, SkippedPaths};

use crate::{CandidateFinder, CandidateSource, PathErrorReason, ReturnedPaths, Root, Scope, SearchError};

pub struct GlobQuery<'a> {
    pub root: &'a Root,
    /// The directory to list, absolute or relative to `root`.
    pub path: &'a Path,
    /// The globs to match. A glob that starts with `!` excludes.
    pub patterns: &'a [String],
    pub include_ignored: bool,
    pub order: FileOrder,
}

#[derive(Debug)]
pub struct GlobResult {
    /// The display prefix of the paths under [`GlobQuery::path`].
    pub directory_prefix: BString,
    pub paths: Vec<BString>,
    /// With [`FileOrder::Modified`], the number of ignored files, which are at the end of `paths`. Otherwise it is 0.
    pub trailing_ignored_count: usize,
    /// The number of matching files, excluding those that earlier pages returned.
    pub total_count: u64,
    pub skipped_paths: SkippedPaths,
    pub source: CandidateSource,
}

/// A directory to walk, with the globs that apply in it.
struct WalkRoot {
    scope: Scope,
    filter: FileFilter,
}

impl CandidateFinder {
    /// Returns the first `limit` matches of `query` that are not in `returned_paths`.
    pub fn list_glob_matches(
        &self,
        query: &GlobQuery<'_>,
        limit: usize,
        returned_paths: &ReturnedPaths,
        cancellation: &CancellationToken,
    ) -> Result<GlobResult, SearchError> {
        let query_scope = Scope::new(query.root, query.path)?;
        if query_scope.is_file {
            return Err(SearchError::Path {
                path: query.path.display().to_string(),
                reason: PathErrorReason::NotDirectory,
            });
        }
        let walk_roots = resolve_walk_roots(query, &query_scope)?;
        // If one walk root contains another, only their complete listings show how many files they share.
        let has_nested_roots = walk_roots
            .array_windows()
            .any(|[outer, inner]| inner.scope.display_prefix.starts_with(&outer.scope.display_prefix));
        let mut result = GlobResult {
            directory_prefix: query_scope.display_prefix,
            paths: Vec::new(),
            trailing_ignored_count: 0,
            total_count: 0,
            skipped_paths: SkippedPaths::default(),
            source: CandidateSource::Index,
        };
        let mut files: Vec<RankedFile> = Vec::new();
        for walk_root in &walk_roots {
            let prefix = &walk_root.scope.display_prefix[..];
            let create_request = || GlobPageRequest {
                order: query.order,
                limit: if has_nested_roots { usize::MAX } else { limit },
                returned_paths: returned_paths
                    .paths()
                    .filter_map(|path| path.strip_prefix(prefix))
                    .map(BString::from)
                    .collect(),
            };
            let ranking = match self.query_ranking(&walk_root.scope, &walk_root.filter, create_request()) {
                Some(ranking) => ranking,
                None => {
                    result.source = CandidateSource::Scan;
                    scan_ranking(walk_root, &create_request(), cancellation)?
                }
            };
            files.extend(result.merge_ranking(prefix, ranking));
        }
        if walk_roots.len() > 1 {
            files.sort_by(|left, right| {
                left.sort_key
                    .cmp(&right.sort_key)
                    .then_with(|| quiver_tree::compare_tree_paths(&left.path, &right.path))
            });
        }
        if has_nested_roots {
            let mut seen_paths = HashSet::new();
            files.retain(|file| seen_paths.insert(file.path.clone()));
            result.total_count = files.len() as u64;
        }
        files.truncate(limit);
        result.trailing_ignored_count = files.iter().filter(|file| matches!(file.sort_key, (true, _))).count();
        result.paths = files.into_iter().map(|file| file.path).collect();
        Ok(result)
    }
}

impl GlobResult {
    /// Adds the counts of `ranking`, and returns its files with `prefix` prepended to their paths.
    fn merge_ranking(&mut self, prefix: &[u8], ranking: Ranking) -> impl Iterator<Item = RankedFile> {
        let mut skipped_paths = ranking.walk_summary.skipped_paths;
        for directory in &ranking.walk_summary.unlisted_directories {
            skipped_paths.unreadable.add(&directory.path);
        }
        self.skipped_paths.merge(prefix, &skipped_paths);
        self.total_count += ranking.total_count;
        ranking.top_files.into_iter().map(move |file| RankedFile { path: [prefix, &file.path].concat().into(), ..file })
    }
}

fn scan_ranking(
    walk_root: &WalkRoot,
    request: &GlobPageRequest,
    cancellation: &CancellationToken,
) -> Result<Ranking, SearchError> {
    let WalkRoot { scope, filter } = walk_root;
    let tree = quiver_tree::scan_tree(&scope.path, b"", filter, &|| cancellation.check().is_err());
    cancellation.check()?;
    Ok(quiver_tree::rank_files(
        &tree,
        DirectoryId::ROOT,
        filter,
        request.order,
        request.limit,
        &request.returned_paths,
        |_| None,
    ))
}

/// Returns the directories to walk for `query`, sorted by the bytes of their display paths.
fn resolve_walk_roots(query: &GlobQuery<'_>, query_scope: &Scope) -> Result<Vec<WalkRoot>, SearchError> {
    FileFilter::check_size_limits(query.patterns.iter().map(String::as_str))?;
    let exclude: Vec<&str> = query.patterns.iter().filter_map(|pattern| pattern.strip_prefix('!')).collect();
    let mut include: Vec<&str> =
        query.patterns.iter().map(String::as_str).filter(|pattern| !pattern.starts_with('!')).collect();
    if include.is_empty() {
        include.push("*");
    }

    let mut globs_by_directory: BTreeMap<BString, (Scope, Vec<String>)> = BTreeMap::new();
    for pattern in include {
        for (scope, glob) in resolve_pattern_bases(query, query_scope, pattern) {
            let (_, globs) = globs_by_directory.entry(scope.display_prefix.clone()).or_insert((scope, Vec::new()));
            globs.push(glob);
        }
    }

    // The exclusions are compiled once for each directory.
    FileFilter::check_size_limits(globs_by_directory.keys().flat_map(|_| exclude.iter().copied()))?;
    let mut walk_roots = Vec::new();
    for (scope, include) in globs_by_directory.into_values() {
        let selection = Selection {
            include,
            exclude: exclude.iter().map(|&pattern| pattern.to_owned()).collect(),
            include_hidden: true,
            include_ignored: query.include_ignored,
            skip_vcs: true,
            ..Selection::default()
        };
        let relative_prefix = scope.display_prefix.strip_prefix(&query_scope.display_prefix[..]).unwrap_or_default();
        let filter = FileFilter::new(&Selection {
            base: String::from_utf8_lossy(relative_prefix).into_owned(),
            ..query_scope.anchor_selection(&selection)
        })?;
        if !filter.is_base_excluded() {
            walk_roots.push(WalkRoot { scope, filter });
        }
    }
    Ok(walk_roots)
}

/// Returns each directory that the literal prefix of `pattern` can denote, with the rest of the pattern. If there is
/// none, returns `query_scope` with the whole pattern.
///
/// The prefix is resolved against `query.path`, and also against the root, as DSH's built-in glob does.
fn resolve_pattern_bases(query: &GlobQuery<'_>, query_scope: &Scope, pattern: &str) -> Vec<(Scope, String)> {
    let (base, relative_glob) = quiver_tree::split_glob_base(pattern);
    let mut scopes = Vec::new();
    if !base.is_empty() {
        let resolve_directory = |path: &Path| Scope::new(query.root, path).ok().filter(|scope| !scope.is_file);
        scopes.extend(resolve_directory(&query.path.join(base.trim_start_matches('/'))));
        let is_absolute = Path::new(&base).is_absolute() && base != "/";
        if let Some(scope) = resolve_directory(Path::new(&base))
            && (is_absolute || scope.display_prefix.starts_with(&query_scope.display_prefix))
        {
            scopes.push(scope);
        }
        scopes.dedup_by(|left, right| left.display_prefix == right.display_prefix);
    }
    if scopes.is_empty() {
        return vec![(query_scope.clone(), pattern.to_owned())];
    }
    scopes.into_iter().map(|scope| (scope, relative_glob.to_string())).collect()
}
