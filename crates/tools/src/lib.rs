//! Implements every tool once, for any host.
//!
//! A [`Tool`] has typed arguments, a typed value and a text rendering. [`TOOL_REGISTRY`] lists the tools with their
//! schemas, for adapters that use JSON. [`ToolState`] holds the state that persists between calls, [`CallContext`]
//! identifies the caller and its access mode, and the result is a [`ToolReply`] or a [`ToolError`].

mod arguments;
pub mod bash;
pub mod bounded;
mod config;
mod conflicts;
mod cursor;
pub mod doctor;
mod error;
pub mod find;
pub mod glob;
mod globs;
pub mod grep;
pub mod instructions;
pub mod job;
mod message;
mod normalize;
pub mod notes;
mod paths;
pub mod read;
mod registry;
pub mod replace;
pub mod resource;
mod result_source;
pub mod routing;
mod saved_results;
mod schema;
pub mod shells;
pub mod web;

use std::collections::HashMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

pub use arguments::{StringList, find_closest_name, format_name_suggestion, parse_encoding};
pub use config::{Config, SearchConfig};
pub use conflicts::is_conflict_state_file;
pub use error::ToolError;
pub use globs::describe_linked_include;
pub use grep::pattern::describe_empty_alternative;
pub use message::Message;
pub use normalize::expand_override_globs;
pub use quiver_http::Secret;
use quiver_os::CancellationToken;
use quiver_search::{CandidateFinder, Root};
pub use registry::{TOOL_REGISTRY, Tool, ToolDescriptor, ToolReply};
pub use saved_results::is_saved_file;
use serde::{Deserialize, Serialize};

/// The state that all tool calls of one process share.
pub struct ToolState {
    pub candidate_finder: CandidateFinder,
    /// The user's private directory for undo records, jobs, saved results and conflict state.
    state_directory: PathBuf,
    cursors: cursor::CursorStore,
    conflicts: conflicts::ConflictManager,
    everything: quiver_everything::Bridge,
    github: quiver_github::Client,
    web: quiver_web::Searcher,
}

impl ToolState {
    pub fn new(candidate_finder: CandidateFinder, state_directory: PathBuf) -> ToolState {
        ToolState {
            candidate_finder,
            conflicts: conflicts::ConflictManager::new(state_directory.join("conflicts")),
            state_directory,
            cursors: Default::default(),
            everything: Default::default(),
            github: Default::default(),
            web: Default::default(),
        }
    }

    pub fn get_job_store(&self) -> quiver_shell::JobStore {
        quiver_shell::JobStore { directory: self.state_directory.join("jobs") }
    }
}

/// The context of one call. No tool argument can set any part of it.
#[derive(Clone)]
pub struct CallContext {
    pub root: Root,
    pub mode: AccessMode,
    pub session: String,
    pub config: Arc<Config>,
    pub cancellation: CancellationToken,
    pub host: HostContext,
}

/// The inputs that a host application adds to a call.
#[derive(Clone, Default)]
pub struct HostContext {
    /// The host's display name, which is reported as the source of `credentials`.
    pub name: &'static str,
    /// The URL schemes that the host resolves itself.
    pub schemes: Vec<String>,
    /// The resources that the host resolved for this call, by URL.
    pub resources: HashMap<String, resource::HostResource>,
    /// Keys and tokens by variable name. They take precedence over the environment of this process.
    pub credentials: HashMap<String, Secret>,
    pub log_position: Option<LogPosition>,
    /// The default directory of the user's global instruction files.
    pub global_instructions_directory: Option<PathBuf>,
}

/// A position in a job's log, for a host that buffers the output and therefore reads without consuming it.
#[derive(Clone, Copy)]
pub struct LogPosition {
    /// The number of bytes that the model has received, if the host knows it.
    pub start_offset: Option<u64>,
    /// The number of bytes that the host has. The call waits until the log is longer.
    pub known_bytes: u64,
}

impl CallContext {
    /// Returns a token that stops a search on cancellation, or after `[search] timeoutMs` from now.
    fn create_timeout_token(&self) -> CancellationToken {
        self.cancellation.with_hard_timeout(Duration::from_millis(self.config.search.timeout_ms.get()))
    }

    /// Returns the nonblank value of the variable `name` and its source, which is the host or the environment.
    fn get_variable(&self, name: &str) -> Option<(Secret, &'static str)> {
        let host_value = self.host.credentials.get(name).map(|value| (value.clone(), self.host.name));
        let (value, source) = host_value.or_else(|| Some((std::env::var(name).ok()?.into(), "the environment")))?;
        Some((value.trim_to_nonempty()?, source))
    }
}

/// The permissions of a caller. Each mode includes the previous one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum AccessMode {
    ReadOnly,
    WorkspaceWrite,
    FullAccess,
}

/// Returns a hash of `value` that is stable only within this process.
fn compute_hash(value: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::new().hash_one(value)
}
