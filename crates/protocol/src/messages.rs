//! The messages between client and service. Each is a postcard value with a 4-byte length prefix.
//!
//! Any change here requires a new [`PROTOCOL_VERSION`](crate::PROTOCOL_VERSION). [`Request::Stop`] must stay the first
//! variant, because `quiver stop` sends it to the services of other releases.

use std::io::{self, Read, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::time::Duration;

use bstr::{BString, ByteSlice};
use quiver_content_index::{FileSpan, MatchScope, QueryPlan};
use quiver_git::StatusCode;
use quiver_name_index::{NameHits, NameQuery, NameSearchError};
use quiver_os::FileFingerprint;
use quiver_tree::{CoverageWarnings, EnvironmentFingerprint, FileOrder, Ranking, Selection, WalkSummary};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::scan_reason::DeclineReason;

/// This exceeds the total size of the paths in the largest workspace.
const MAX_MESSAGE_BYTES: u32 = 1 << 30;

#[derive(Debug, Serialize, Deserialize)]
pub enum Request {
    Stop,
    Status,
    /// Starts indexing this root, or the whole disk if it is `None`.
    StartIndexing(Option<WirePath>),
    /// Acts as `StartIndexing`, but responds only when indexing is done.
    IndexAndWait(Option<WirePath>),
    Candidates(QueryScope, ContentQuery),
    Rank(QueryScope, GlobPageRequest),
    SearchNames(NameSearchRequest),
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Response {
    Done,
    /// The client must scan, for this reason.
    Declined(DeclineReason),
    /// [`Request::IndexAndWait`] failed, with this message for the user.
    Failed(String),
    Status(ServiceStatus),
    Candidates(Candidates),
    Ranking(Ranking),
    NameSearch(NameSearchResponse),
}

/// A path that need not be UTF-8.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct WirePath(BString);

impl WirePath {
    pub fn new(path: &Path) -> WirePath {
        WirePath(path.as_os_str().as_encoded_bytes().into())
    }

    pub fn to_path_buf(&self) -> PathBuf {
        self.0.to_path_lossy().into_owned()
    }
}

/// The set of files that a query applies to.
#[derive(Debug, Serialize, Deserialize)]
pub struct QueryScope {
    pub path: WirePath,
    pub environment: EnvironmentFingerprint,
    pub workspace_root: Option<WirePath>,
    pub selection: Selection,
}

impl QueryScope {
    /// Creates the scope of `path`, which must be canonical. If no workspace contains it, the service opens one at
    /// `workspace_root`.
    pub fn new(path: &Path, workspace_root: Option<&Path>, selection: &Selection) -> io::Result<QueryScope> {
        let environment = EnvironmentFingerprint::from_path(path)?;
        let workspace_root = workspace_root.map(WirePath::new);
        Ok(QueryScope { path: WirePath::new(path), environment, workspace_root, selection: selection.clone() })
    }
}

/// The content that a search requires of a file.
#[derive(Debug, Serialize, Deserialize)]
pub struct ContentQuery {
    /// This is `None` if the search decodes files differently from the index. Every file is then a candidate.
    pub plan: Option<(QueryPlan, MatchScope)>,
    pub include_git_status: bool,
    /// This limits the candidates that are clean in git, to the number that a first page usually needs.
    pub max_clean_files: Option<usize>,
}

/// A request for one page of a file list.
#[derive(Debug, Serialize, Deserialize)]
pub struct GlobPageRequest {
    pub order: FileOrder,
    pub limit: usize,
    pub returned_paths: Vec<BString>,
}

/// The files that may match, in path order. They are stored in three flat lists, as there can be 100,000.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Candidates {
    pub files: Vec<Candidate>,
    paths: BString,
    spans: Vec<FileSpan>,
    pub walk_summary: WalkSummary,
    /// This is true if [`ContentQuery::max_clean_files`] may have excluded some files.
    pub is_partial: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Candidate {
    path_range: Range<u32>,
    span_range: Range<u32>,
    /// The version of the file that the spans belong to.
    pub fingerprint: FileFingerprint,
    pub git_status: GitStatus,
}

/// The git status of a file, if it has been computed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum GitStatus {
    #[default]
    Unknown,
    Clean,
    Dirty(StatusCode),
}

impl From<Option<StatusCode>> for GitStatus {
    fn from(code: Option<StatusCode>) -> GitStatus {
        code.map_or(GitStatus::Clean, GitStatus::Dirty)
    }
}

impl Candidates {
    /// Adds the file whose path is the concatenation of `path_parts`. If `append_spans` appends nothing, the whole file
    /// must be searched.
    pub fn push(
        &mut self,
        path_parts: [&[u8]; 2],
        fingerprint: FileFingerprint,
        git_status: GitStatus,
        append_spans: impl FnOnce(&mut Vec<FileSpan>),
    ) {
        let path_start = self.paths.len() as u32;
        for part in path_parts {
            self.paths.extend_from_slice(part);
        }
        let span_start = self.spans.len() as u32;
        append_spans(&mut self.spans);
        let path_range = path_start..self.paths.len() as u32;
        let span_range = span_start..self.spans.len() as u32;
        self.files.push(Candidate { path_range, span_range, fingerprint, git_status });
    }

    /// Returns the path of `file` relative to the scope. It is empty if the scope is the file itself.
    pub fn get_path(&self, file: &Candidate) -> &[u8] {
        &self.paths[file.path_range.start as usize..file.path_range.end as usize]
    }

    pub fn get_spans(&self, file: &Candidate) -> &[FileSpan] {
        &self.spans[file.span_range.start as usize..file.span_range.end as usize]
    }

    /// Restores path order after files were added out of it.
    pub fn sort_by_path(&mut self) {
        let mut files = std::mem::take(&mut self.files);
        files.sort_by(|a, b| quiver_tree::compare_tree_paths(self.get_path(a), self.get_path(b)));
        self.files = files;
    }
}

/// A search of the whole disk's names.
#[derive(Debug, Serialize, Deserialize)]
pub struct NameSearchRequest {
    pub query: NameQuery,
    pub scope: Option<WirePath>,
    pub environment: Option<EnvironmentFingerprint>,
    /// The paths whose metadata differed from that in the previous response.
    pub stale_paths: Vec<WirePath>,
    /// The maximum time to wait for the first build.
    pub timeout: Duration,
}

impl NameSearchRequest {
    /// Creates a request for `query` in `scope`, which must be canonical.
    pub fn new(
        query: &NameQuery,
        scope: Option<&Path>,
        stale_paths: &[PathBuf],
        timeout: Duration,
    ) -> io::Result<NameSearchRequest> {
        let stale_paths = stale_paths.iter().map(|path| WirePath::new(path)).collect();
        Ok(NameSearchRequest {
            query: query.clone(),
            scope: scope.map(WirePath::new),
            environment: NameSearchRequest::compute_environment_fingerprint(scope)?,
            stale_paths,
            timeout,
        })
    }

    /// Returns the fingerprint of the mounts in `scope`. Without a scope it is `None` on Windows, which has no single
    /// root and no mount namespaces.
    pub fn compute_environment_fingerprint(scope: Option<&Path>) -> io::Result<Option<EnvironmentFingerprint>> {
        scope.or(cfg!(unix).then_some(Path::new("/"))).map(EnvironmentFingerprint::from_mounts).transpose()
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct NameSearchResponse {
    pub hits: Result<NameHits, NameSearchError>,
    /// This is the number of entries so far, if the index is incomplete.
    pub partial_entry_count: Option<u64>,
    /// This is present if part of the scope is not watched.
    pub staleness: Option<IndexStaleness>,
    pub coverage_warnings: CoverageWarnings,
}

/// The age of the index of the unwatched directories.
#[derive(Debug, Serialize, Deserialize)]
pub struct IndexStaleness {
    /// This is `None` if they have just been rechecked.
    pub name_age: Option<Duration>,
    pub metadata_age: Duration,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ServiceStatus {
    pub pid: u32,
    pub workspaces: Vec<WorkspaceStatus>,
    pub disk: Option<DiskStatus>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct DiskStatus {
    pub roots: Vec<String>,
    /// This is `indexing` while a stored index is being updated.
    pub state: IndexPhase,
    pub entries: u64,
    pub bytes: u64,
    pub watches: u64,
    /// The time since the last complete scan began.
    pub age_seconds: Option<u64>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct WorkspaceStatus {
    pub root: String,
    pub state: IndexPhase,
    /// The number of files in the content index.
    pub files: u64,
    pub text_bytes: u64,
    pub index_bytes: u64,
    pub watches: u64,
    /// The number of bytes read for indexing since the service started.
    pub read_bytes: u64,
    /// The number of bytes that the current build has yet to read.
    pub pending_bytes: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum IndexPhase {
    #[default]
    Crawling,
    Indexing,
    Ready,
    TooLarge,
}

pub fn send_message(stream: &mut impl Write, message: &impl Serialize) -> io::Result<()> {
    let mut bytes = vec![0; 4];
    postcard::to_extend(message, &mut bytes).map_err(io::Error::other)?;
    let len = u32::try_from(bytes.len() - 4).map_err(io::Error::other)?;
    bytes[..4].copy_from_slice(&len.to_le_bytes());
    stream.write_all(&bytes)
}

pub fn receive_message<T: DeserializeOwned>(stream: &mut impl Read) -> io::Result<T> {
    let mut len = [0; 4];
    stream.read_exact(&mut len)?;
    let len = u32::from_le_bytes(len);
    if len > MAX_MESSAGE_BYTES {
        return Err(io::ErrorKind::InvalidData.into());
    }
    let mut bytes = vec![0; len as usize];
    stream.read_exact(&mut bytes)?;
    postcard::from_bytes(&bytes).map_err(io::Error::other)
}
