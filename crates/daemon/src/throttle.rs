//! Pauses indexing while a client scans.
//!
//! Thread priority is not enough. Linux shares the processor between sessions and cgroups first, and the service has a
//! session of its own, so at any nice value a build takes half of the CPU time from a concurrent scan.
//!
//! A job yields to one search only. A client that searches again gains more from the index than from a faster scan.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use quiver_protocol::{Endpoint, is_scan_running};

const POLL_INTERVAL: Duration = Duration::from_millis(4);
/// This limits the pauses of one job, so that scans of other directories cannot prevent the index from being built.
const MAX_TOTAL_PAUSE: Duration = Duration::from_secs(3);

/// The pause state of one indexing job, which its threads share.
pub(crate) struct IndexingThrottle {
    endpoint: Endpoint,
    /// The number of queries for the index that the job builds.
    query_count: Arc<AtomicU64>,
    state: Mutex<ThrottleState>,
}

struct ThrottleState {
    next_poll_at: Instant,
    remaining_pause: Duration,
    /// The query count when the job first paused.
    paused_query_count: Option<u64>,
}

impl IndexingThrottle {
    pub fn new(endpoint: &Endpoint, query_count: Arc<AtomicU64>) -> IndexingThrottle {
        let state =
            ThrottleState { next_poll_at: Instant::now(), remaining_pause: MAX_TOTAL_PAUSE, paused_query_count: None };
        IndexingThrottle { endpoint: endpoint.clone(), query_count, state: Mutex::new(state) }
    }

    /// Blocks while a client holds the scan lock. It polls at most once per `POLL_INTERVAL`, so each file may call it.
    pub fn wait_for_scans(&self) {
        let mut state = self.state.lock();
        if Instant::now() < state.next_poll_at {
            return;
        }
        while !state.remaining_pause.is_zero() && is_scan_running(&self.endpoint) {
            let query_count = self.query_count.load(Ordering::Relaxed);
            if *state.paused_query_count.get_or_insert(query_count) != query_count {
                state.remaining_pause = Duration::ZERO;
                break;
            }
            thread::sleep(POLL_INTERVAL);
            state.remaining_pause = state.remaining_pause.saturating_sub(POLL_INTERVAL);
        }
        state.next_poll_at = Instant::now() + POLL_INTERVAL;
    }
}
