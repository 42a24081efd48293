//! Stores the state between the pages of a result under a short cursor token.

use std::collections::VecDeque;
use std::hash::Hash;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use quiver_search::CursorState;

use crate::{CallContext, ToolError};

const CURSOR_TTL: Duration = Duration::from_secs(60 * 60);
const MAX_CURSORS: usize = 256;
/// The limit on the git-dirty paths of all cursors together. The oldest cursors are evicted beyond it.
const MAX_TOTAL_PATHS: usize = 1_000_000;

#[derive(Default)]
pub(crate) struct CursorStore(Mutex<VecDeque<CursorEntry>>);

struct CursorEntry {
    token: String,
    query_id: QueryId,
    created_at: Instant,
    state: CursorState,
}

/// A hash of the arguments that determine a result, and of the root and the session of the call.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct QueryId(u64);

impl QueryId {
    pub fn new(call: &CallContext, arguments: impl Hash) -> QueryId {
        QueryId(crate::compute_hash((call.root.path(), &call.session, arguments)))
    }
}

/// Returns a new cursor token. It is random, so that a cursor from before a restart cannot denote a newer one.
pub(crate) fn generate_cursor_token() -> String {
    quiver_os::generate_id('c')
}

impl CursorStore {
    /// Stores `state` and returns its token. The oldest cursors are evicted if they have expired or exceed a limit.
    pub fn create_cursor(&self, query_id: QueryId, state: CursorState) -> String {
        let token = generate_cursor_token();
        let mut entries = self.0.lock();
        entries.push_back(CursorEntry { token: token.clone(), query_id, created_at: Instant::now(), state });
        let count_dirty_paths = |entry: &CursorEntry| entry.state.dirty_paths.as_ref().map_or(0, |paths| paths.len());
        while entries.len() > MAX_CURSORS
            || entries.len() > 1 && entries.iter().map(count_dirty_paths).sum::<usize>() > MAX_TOTAL_PATHS
            || entries[0].created_at.elapsed() > CURSOR_TTL
        {
            entries.pop_front();
        }
        token
    }

    /// Returns the state of `cursor`, or that of a first page if it is `None`. A cursor can be used more than once.
    pub fn resolve_cursor(&self, cursor: Option<&str>, query_id: QueryId) -> Result<CursorState, ToolError> {
        let Some(cursor) = cursor else { return Ok(CursorState::default()) };
        let token = cursor.trim();
        let entries = self.0.lock();
        let problem = match entries.iter().find(|entry| entry.token == token && entry.created_at.elapsed() < CURSOR_TTL)
        {
            Some(entry) if entry.query_id == query_id => return Ok(entry.state.clone()),
            Some(_) => {
                "belongs to a different search. Repeat that search's other arguments unchanged, or leave `cursor` out"
            }
            None => "is unknown or has expired. Search again without `cursor`",
        };
        Err(ToolError::invalid_argument("cursor", format_args!("{token:?} {problem}")))
    }
}
