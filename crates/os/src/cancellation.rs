//! Cancellation and deadlines.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

/// Work that polls its token stops within this time after its deadline.
const GRACE_PERIOD: Duration = Duration::from_secs(1);

/// A cancellation flag, shared by its clones, and a deadline.
#[derive(Clone, Debug, Default)]
pub struct CancellationToken {
    cancelled: Arc<AtomicBool>,
    deadline: Option<Arc<Instant>>,
    /// The hard deadlines of the tokens derived from this one. An entry expires when its token is dropped.
    hard_deadlines: Arc<Mutex<Vec<Weak<Instant>>>>,
}

impl CancellationToken {
    /// Cancels this token, its clones and the tokens derived from them.
    pub fn cancel(&self) {
        self.cancelled.store(true, Ordering::Relaxed);
    }

    /// Returns a token that shares this one's flag, and whose deadline is `timeout` from now.
    pub fn with_timeout(&self, timeout: Duration) -> CancellationToken {
        CancellationToken { deadline: Instant::now().checked_add(timeout).map(Arc::new), ..self.clone() }
    }

    /// Works like [`Self::with_timeout`], and also registers the deadline for [`Self::is_past_hard_deadline`], so that
    /// the caller can abandon work that overruns it.
    pub fn with_hard_timeout(&self, timeout: Duration) -> CancellationToken {
        let cancellation = self.with_timeout(timeout);
        self.hard_deadlines.lock().extend(cancellation.deadline.as_ref().map(Arc::downgrade));
        cancellation
    }

    /// Returns whether a live token is more than `GRACE_PERIOD` past its hard deadline. That happens because a regex
    /// search cannot be interrupted within a line.
    pub fn is_past_hard_deadline(&self) -> bool {
        self.hard_deadlines.lock().iter().filter_map(Weak::upgrade).any(|deadline| deadline.elapsed() > GRACE_PERIOD)
    }

    /// Fails if the token has been cancelled or its deadline has passed.
    pub fn check(&self) -> Result<(), Interruption> {
        if self.cancelled.load(Ordering::Relaxed) {
            return Err(Interruption::Cancelled);
        }
        if self.deadline.as_deref().is_some_and(|&deadline| Instant::now() >= deadline) {
            return Err(Interruption::TimedOut);
        }
        Ok(())
    }
}

/// The reason that [`CancellationToken::check`] gives for stopping.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Interruption {
    #[error("cancelled")]
    Cancelled,
    #[error("timed out")]
    TimedOut,
}
