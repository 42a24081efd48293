//! The client side of the daemon: its messages, its endpoint and its transport.
//!
//! A [`Client`] asks the daemon at an [`Endpoint`] for the [`Candidates`] of a search. The response holds names and
//! byte ranges, never content. A client that gets none has a [`ScanReason`], and scans. The last failure of each kind
//! is stored as an [`Incident`], which outlives the process that failed.

mod client;
mod endpoint;
mod incident;
mod log_file;
pub mod messages;
mod naming;
mod ownership;
mod scan_lock;
mod scan_reason;
mod spawner;
pub mod transport;

pub use client::{Client, IndexRequestError, UnreachableError};
pub use endpoint::Endpoint;
pub use incident::{Incident, IncidentKind};
pub use log_file::LogFile;
pub use messages::{
    Candidate, Candidates, ContentQuery, DiskStatus, GitStatus, GlobPageRequest, IndexPhase, IndexStaleness,
    NameSearchRequest, NameSearchResponse, QueryScope, ServiceStatus, WorkspaceStatus,
};
pub use naming::{INDEX_FORMAT_VERSION, PROTOCOL_VERSION, format_manifest_name};
pub use ownership::{is_diagnostic_file, is_index_entry, is_manifest_file, is_name_index_name, is_run_file};
pub use scan_lock::{ScanLockGuard, is_scan_running};
pub use scan_reason::{DeclineReason, ScanReason};
pub use spawner::wait_for_pending_spawn;
