//! Finds the files that a search must read.

use std::path::{Path, PathBuf};
use std::{fs, io};

use quiver_content_index::{FileSpan, MatchScope, QueryPlan};
use quiver_index_store::StoredIndex;
use quiver_os::{CancellationToken, DirectoryHandle, FileFingerprint};
use quiver_protocol::{
    Candidate, Candidates, Client, ContentQuery, GitStatus, GlobPageRequest, QueryScope, ScanLockGuard, ScanReason,
};
use quiver_tree::{DirectoryId, FileFilter, Ranking, SkippedPaths, UnlistedDirectory};

use crate::{BinaryMode, GrepQuery, Root, Scope, SearchError};

/// Finds files through the service. Without an answer it walks, and narrows the files with a stored index if it can.
pub struct CandidateFinder {
    pub(crate) client: Option<Client>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CandidateSource {
    Index,
    Scan,
}

/// The files that may match, scope by scope and in path order.
pub struct CandidateFiles<'g> {
    scopes: Vec<(&'g Scope, Candidates)>,
    pub skipped_paths: SkippedPaths,
    pub source: CandidateSource,
    /// This is true if the service may have omitted some candidates.
    pub(crate) is_partial: bool,
    /// The scopes in which the index may have ruled files out.
    pub(crate) indexed_scopes: Vec<&'g Scope>,
    scan_lock: Option<ScanLockGuard>,
}

#[derive(Clone, Copy)]
pub struct CandidateFile<'f> {
    scope: &'f Scope,
    candidates: &'f Candidates,
    candidate: &'f Candidate,
}

impl CandidateFinder {
    /// Creates a finder. Without `client`, every search scans.
    pub fn new(client: Option<Client>) -> CandidateFinder {
        CandidateFinder { client }
    }

    /// Requests background indexing of the project that contains `root`, if there is one.
    pub fn start_background_indexing(&self, root: &Root) {
        if let Some((client, workspace)) = self.client.as_ref().zip(root.find_workspace()) {
            client.start_indexing(Some(workspace));
        }
    }

    pub fn find_all_candidates<'g>(
        &self,
        grep: &'g GrepQuery,
        cancellation: &CancellationToken,
    ) -> Result<CandidateFiles<'g>, SearchError> {
        self.find_candidates(grep, false, None, cancellation)
    }

    /// Returns the files that may match `grep`. The service may omit those after `max_clean_files` that are clean in
    /// git.
    pub(crate) fn find_candidates<'g>(
        &self,
        grep: &'g GrepQuery,
        include_git_status: bool,
        max_clean_files: Option<usize>,
        cancellation: &CancellationToken,
    ) -> Result<CandidateFiles<'g>, SearchError> {
        let mut files = CandidateFiles {
            scopes: Vec::new(),
            skipped_paths: SkippedPaths::default(),
            source: CandidateSource::Index,
            is_partial: false,
            indexed_scopes: Vec::new(),
            scan_lock: None,
        };
        let mut has_walked = false;
        for scope in &grep.scopes {
            let filter = FileFilter::new(&scope.anchor_selection(&grep.selection))?;
            let response = self.query_index(grep, scope, &filter, include_git_status, max_clean_files);
            let scan_reason = response.as_ref().err().copied();
            // One record for each search is enough, and a search can name thousands of files.
            if let Some(reason) = scan_reason
                && !std::mem::replace(&mut has_walked, true)
            {
                self.record_scan(Some(&scope.path), reason);
                files.scan_lock = self.client.as_ref().and_then(Client::acquire_scan_lock);
            }
            let mut candidates = response.unwrap_or_else(|_| create_unindexed_candidates(scope));
            grep.pattern.compile()?;
            if candidates.is_partial
                && (grep.scopes.len() > 1 || !candidates.walk_summary.unlisted_directories.is_empty())
            {
                // The files of other scopes or directories would be ordered after files that the service omitted.
                return self.find_candidates(grep, include_git_status, None, cancellation);
            }
            files.is_partial |= candidates.is_partial;
            scan_unlisted_directories(&mut candidates, scope, &filter, cancellation)?;
            if let Some(reason) = scan_reason
                && !self.narrow_with_stored_index(&mut candidates, grep, scope, cancellation)
            {
                log_scan(Some(&scope.path), reason);
                files.source = CandidateSource::Scan;
            } else {
                let candidate_count = candidates.files.len();
                let message = if scan_reason.is_some() { "using the stored index" } else { "using the index" };
                let reason = scan_reason.map(tracing::field::debug);
                tracing::debug!(path = ?scope.path, candidate_count, reason, "{message}");
                files.indexed_scopes.push(scope);
            }
            files.skipped_paths.merge(&scope.display_prefix, &candidates.walk_summary.skipped_paths);
            files.scopes.push((scope, candidates));
        }
        grep.pattern.compile().map(|()| files)
    }

    /// Returns `page` of the files in `scope` from the index, or reports why the caller must scan and returns `None`.
    pub(crate) fn query_ranking(&self, scope: &Scope, filter: &FileFilter, page: GlobPageRequest) -> Option<Ranking> {
        match self.request_ranking(scope, filter, page) {
            Ok(ranking) => {
                tracing::debug!(path = ?scope.path, file_count = ranking.total_count, "using the index");
                Some(ranking)
            }
            Err(reason) => {
                log_scan(Some(&scope.path), reason);
                self.record_scan(Some(&scope.path), reason);
                None
            }
        }
    }

    /// Stores `reason` for `quiver status`, unless it says nothing about the index.
    pub(crate) fn record_scan(&self, path: Option<&Path>, reason: ScanReason) {
        if let Some(client) = &self.client
            && reason != ScanReason::InMemoryText
        {
            client.record_scan(path, reason);
        }
    }

    fn request_ranking(
        &self,
        scope: &Scope,
        filter: &FileFilter,
        page: GlobPageRequest,
    ) -> Result<Ranking, ScanReason> {
        let client = self.client.as_ref().ok_or(ScanReason::Disabled)?;
        let ranking = client.query_ranking(create_query_scope(scope, filter)?, page)?;
        let is_readable = |directory: &UnlistedDirectory| {
            fs::read_dir(quiver_tree::join_tree_path(&scope.path, &directory.path)).is_ok()
        };
        if ranking.walk_summary.unlisted_directories.iter().any(is_readable) {
            return Err(ScanReason::UnlistedDirectory);
        }
        Ok(ranking)
    }

    fn query_index(
        &self,
        grep: &GrepQuery,
        scope: &Scope,
        filter: &FileFilter,
        include_git_status: bool,
        max_clean_files: Option<usize>,
    ) -> Result<Candidates, ScanReason> {
        if scope.text.is_some() {
            return Err(ScanReason::InMemoryText);
        }
        let client = self.client.as_ref().ok_or(ScanReason::Disabled)?;
        let content = ContentQuery { plan: get_index_plan(grep), include_git_status, max_clean_files };
        client.query_candidates(create_query_scope(scope, filter)?, content, &|| _ = grep.pattern.compile())
    }

    /// Removes the files that a stored index rules out from `candidates`, which a walk of `scope` found. Returns whether
    /// such an index holds any of them.
    fn narrow_with_stored_index(
        &self,
        candidates: &mut Candidates,
        grep: &GrepQuery,
        scope: &Scope,
        cancellation: &CancellationToken,
    ) -> bool {
        if !scope.is_file
            && let Some(client) = &self.client
            && let Some((plan, match_scope)) = get_index_plan(grep)
            && plan != QueryPlan::MatchAll
            && let Some(index) = StoredIndex::open(client.endpoint(), &scope.path)
        {
            return index.narrow_candidates(candidates, &plan, match_scope, cancellation);
        }
        false
    }
}

/// Returns the condition that the index can test for `grep`, or `None` if `grep` decodes files differently.
fn get_index_plan(grep: &GrepQuery) -> Option<(QueryPlan, MatchScope)> {
    let options = grep.options;
    let plan = if options.invert_match { QueryPlan::MatchAll } else { grep.pattern.plan.clone() };
    let decodes_like_index = options.encoding.is_none() && options.binary_mode != BinaryMode::All;
    decodes_like_index.then_some((plan, grep.pattern.match_scope))
}

pub(crate) fn log_scan(path: Option<&Path>, reason: ScanReason) {
    tracing::debug!(path = path.map(tracing::field::debug), ?reason, "scanning: {reason}");
}

fn create_query_scope(scope: &Scope, filter: &FileFilter) -> Result<QueryScope, ScanReason> {
    QueryScope::new(&scope.path, scope.workspace.as_deref(), filter.selection())
        .map_err(|error| ScanReason::UnreadablePath(error.kind()))
}

/// Returns the candidates of `scope` without an index: the file itself, or one unlisted directory.
fn create_unindexed_candidates(scope: &Scope) -> Candidates {
    let mut candidates = Candidates::default();
    if scope.is_file {
        let git_status = if scope.text.is_some() { GitStatus::Clean } else { GitStatus::Unknown };
        candidates.push([b"", b""], FileFingerprint::default(), git_status, |_| {});
    } else {
        candidates.walk_summary.unlisted_directories.push(UnlistedDirectory { path: "".into() });
    }
    candidates
}

/// Adds to `candidates` the files of the directories that the service has not listed or could not read.
fn scan_unlisted_directories(
    candidates: &mut Candidates,
    scope: &Scope,
    filter: &FileFilter,
    cancellation: &CancellationToken,
) -> Result<(), SearchError> {
    let indexed_count = candidates.files.len();
    for UnlistedDirectory { path } in std::mem::take(&mut candidates.walk_summary.unlisted_directories) {
        let directory = quiver_tree::join_tree_path(&scope.path, &path);
        if path.is_empty() {
            fs::read_dir(&directory).map_err(|error| SearchError::from_path_error(&directory, error))?;
        } else {
            log_scan(Some(&directory), ScanReason::UnlistedDirectory);
        }
        let tree = quiver_tree::scan_tree(&directory, &path, filter, &|| cancellation.check().is_err());
        cancellation.check()?;
        let add_file = |file: quiver_tree::SelectedFile<'_>| {
            candidates.push([file.directory_path, file.name], FileFingerprint::default(), GitStatus::Unknown, |_| {});
        };
        let summary = filter.walk_tree(&tree, DirectoryId::ROOT, &path, |_| true, add_file);
        candidates.walk_summary.skipped_paths.merge(b"", &summary.skipped_paths);
        for unreadable in &summary.unlisted_directories {
            candidates.walk_summary.skipped_paths.unreadable.add(&unreadable.path);
        }
    }
    if indexed_count > 0 && candidates.files.len() > indexed_count {
        candidates.sort_by_path();
    }
    Ok(())
}

impl CandidateFiles<'_> {
    pub fn to_vec(&self) -> Vec<CandidateFile<'_>> {
        let files = self.scopes.iter().map(|(scope, candidates)| {
            candidates.files.iter().map(move |candidate| CandidateFile { scope, candidates, candidate })
        });
        files.flatten().collect()
    }
}

impl<'f> CandidateFile<'f> {
    /// Returns the display path as a prefix and a relative path.
    pub fn get_display_path_parts(&self) -> [&'f [u8]; 2] {
        [&self.scope.display_prefix, self.candidates.get_path(self.candidate)]
    }

    pub fn get_absolute_path(&self) -> PathBuf {
        quiver_tree::join_tree_path(&self.scope.path, self.candidates.get_path(self.candidate))
    }

    /// Returns whether the caller named this file, and not a directory above it.
    pub fn is_explicit(&self) -> bool {
        self.scope.is_file
    }

    /// Opens the file. `cached_scope` keeps the directory of the previous file's scope open.
    pub(crate) fn open(&self, cached_scope: &mut Option<(PathBuf, DirectoryHandle)>) -> io::Result<fs::File> {
        if self.scope.is_file {
            return Ok(quiver_os::open_file(&self.scope.path)?.0);
        }
        let (_, handle) = match cached_scope {
            Some(cached) if cached.0.as_os_str() == self.scope.path.as_os_str() => cached,
            _ => cached_scope.insert((self.scope.path.clone(), DirectoryHandle::new(&self.scope.path)?)),
        };
        handle.open_file(self.candidates.get_path(self.candidate))
    }

    pub(crate) fn in_memory_text(&self) -> Option<&'f str> {
        self.scope.text.as_deref()
    }

    pub(crate) fn git_status(&self) -> GitStatus {
        self.candidate.git_status
    }

    /// Returns the spans that can match and the fingerprint of their file, or `None` if the whole file must be
    /// searched.
    pub(crate) fn get_spans(&self) -> Option<(&'f [FileSpan], FileFingerprint)> {
        self.has_spans().then(|| (self.candidates.get_spans(self.candidate), self.candidate.fingerprint))
    }

    pub(crate) fn has_spans(&self) -> bool {
        !self.candidates.get_spans(self.candidate).is_empty()
    }
}
