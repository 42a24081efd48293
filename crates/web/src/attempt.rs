//! One attempt on one route: its thread, its timeouts, and the recording of its outcome.

use std::sync::{Arc, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use quiver_os::CancellationToken;

use crate::error::ProviderError;
use crate::exchange::{ProviderContext, ProviderResult};
use crate::health::HealthTracker;
use crate::source::truncate_to_single_line;
use crate::{AttemptOutcome, Route, SearchRequest, filter};

const SEARCH_TIMEOUTS: Timeouts =
    Timeouts { hedge_delay: Duration::from_millis(2500), attempt_timeout: Duration::from_secs(8) };
/// A model searches and then writes an answer, so it is slow even when it is healthy.
const MODEL_TIMEOUTS: Timeouts =
    Timeouts { hedge_delay: Duration::from_secs(12), attempt_timeout: Duration::from_secs(20) };
const MAX_RESULTS: usize = 20;
const MAX_DETAIL_CHARACTERS: usize = 160;

/// The report of a finished attempt.
#[derive(Clone)]
pub struct Attempt {
    pub provider: &'static str,
    pub outcome: AttemptOutcome,
    /// One line about the failure, without credentials. It may be empty.
    pub detail: String,
}

/// The state that the attempts of all searches share.
#[derive(Default)]
pub(crate) struct SharedState {
    pub client: quiver_http::Client,
    pub health: HealthTracker,
}

/// An attempt whose outcome is not recorded yet. It must end with `succeed`, `fail` or `abandon`.
pub(crate) struct RunningAttempt {
    pub route: Route,
    shared: Arc<SharedState>,
    /// The time at which the first request may be sent. Pacing can put it in the future.
    start_at: Instant,
    /// Stops the attempt's thread.
    cancellation: CancellationToken,
}

struct Timeouts {
    /// The time after which another attempt may start concurrently.
    hedge_delay: Duration,
    /// The time after which the attempt fails, if there is another route to try.
    attempt_timeout: Duration,
}

impl RunningAttempt {
    /// Reserves a start time on `route`.
    pub fn new(shared: &Arc<SharedState>, route: Route) -> RunningAttempt {
        let start_at = shared.health.begin_attempt(&route);
        RunningAttempt { route, shared: shared.clone(), start_at, cancellation: CancellationToken::default() }
    }

    /// Runs `request` on a new thread until `deadline`, and sends the provider's id and result to `sender`.
    pub fn spawn(
        &self,
        request: &SearchRequest,
        deadline: Instant,
        sender: mpsc::Sender<(&'static str, ProviderResult)>,
    ) {
        let query = request.query.clone();
        let recency = if query.has_date_range() { None } else { request.recency };
        let is_filtered = filter::may_drop_results(&query) || recency.is_some();
        let result_count = if is_filtered { MAX_RESULTS } else { request.limit.min(MAX_RESULTS) };
        let route = self.route.clone();
        let shared = self.shared.clone();
        let cancellation = self.cancellation.clone();
        let start_at = self.start_at;
        // If no thread can be created, the attempt is reported as timed out.
        _ = thread::Builder::new().spawn(move || {
            let context = ProviderContext {
                route: &route,
                query: &query,
                recency,
                result_count,
                client: &shared.client,
                health: &shared.health,
                deadline,
                is_cancelled: &|| cancellation.check().is_err(),
            };
            let result = context.wait_until(start_at).and_then(|()| (route.provider.search)(&context));
            _ = sender.send((route.id(), result));
        });
    }

    /// Returns the deadline that applies if there is another route to try.
    pub fn get_fallback_deadline(&self) -> Instant {
        self.start_at + self.get_timeouts().attempt_timeout
    }

    /// Returns whether the attempt has run for longer than its hedge delay.
    pub fn is_slow(&self) -> bool {
        self.start_at + self.get_timeouts().hedge_delay <= Instant::now()
    }

    /// Ends the attempt with `outcome`, which is `Answered` or `Empty`.
    pub fn succeed(self, outcome: AttemptOutcome) -> Attempt {
        self.end(None, &outcome);
        Attempt { provider: self.route.id(), outcome, detail: String::new() }
    }

    /// Ends the attempt with `error`. A timeout is reported as a rate limit if the route has returned HTTP 429 since
    /// `search_started_at`, because the time was then spent waiting to retry.
    pub fn fail(self, mut error: ProviderError, search_started_at: Instant) -> Attempt {
        if error.outcome == AttemptOutcome::TimedOut
            && self.shared.health.is_rate_limited_since(&self.route, search_started_at)
        {
            error.outcome = AttemptOutcome::RateLimited;
            error.detail = "HTTP 429".into();
        }
        self.end(Some(&error), &error.outcome);
        let detail = self.route.create_redactor().redact_message(&error.detail);
        let detail = truncate_to_single_line(&detail, MAX_DETAIL_CHARACTERS).unwrap_or_default();
        Attempt { provider: self.route.id(), outcome: error.outcome, detail }
    }

    /// Ends the attempt without a report or a cooldown.
    pub fn abandon(self) {
        self.end(None, &"abandoned");
    }

    fn end(&self, error: Option<&ProviderError>, outcome: &dyn std::fmt::Display) {
        self.cancellation.cancel();
        self.shared.health.end_attempt(&self.route, error);
        // The error's detail is not logged, because a provider may quote the query in it.
        tracing::debug!(provider = self.route.id(), %outcome, elapsed = ?self.start_at.elapsed(), "web attempt ended");
    }

    fn get_timeouts(&self) -> Timeouts {
        if self.route.model.is_empty() { SEARCH_TIMEOUTS } else { MODEL_TIMEOUTS }
    }
}
