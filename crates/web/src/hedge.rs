//! Schedules the attempts of one search.
//!
//! Routes are tried in order. When every running attempt is slow, another starts concurrently (a hedged request).
//! Two paid routes never run at the same time.

use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use quiver_os::CancellationToken;

use crate::attempt::{Attempt, RunningAttempt, SharedState};
use crate::error::ProviderError;
use crate::exchange::ProviderResult;
use crate::health::HealthTracker;
use crate::source::ProviderResponse;
use crate::{AttemptOutcome, Route, SearchRequest};

const POLL_INTERVAL: Duration = Duration::from_millis(20);

/// The outcome of running a chain.
#[derive(Default)]
pub(crate) struct ChainResult {
    /// The first route that returned results, and those results.
    pub success: Option<(Route, ProviderResponse)>,
    /// The reported attempts, in chain order.
    pub attempts: Vec<Attempt>,
    pub notes: Vec<String>,
}

/// Tries the routes of `request` until one returns results, all fail, the timeout expires or `cancellation` is set.
pub(crate) fn run_chain(
    shared: &Arc<SharedState>,
    request: &SearchRequest,
    cancellation: &CancellationToken,
) -> ChainResult {
    let mut result = ChainResult::default();
    let pending = list_available_routes(&shared.health, &request.chain, &mut result.notes);
    let first_provider = pending.first().map(Route::id);
    let started_at = Instant::now();
    let deadline = started_at + request.timeout;
    let mut scheduler =
        Scheduler { shared, request, started_at, deadline, first_provider, pending, running: Vec::new(), result };
    let (sender, receiver) = mpsc::channel();
    while scheduler.result.success.is_none() && cancellation.check().is_ok() && Instant::now() < deadline {
        scheduler.start_next_attempt(&sender);
        if scheduler.running.is_empty() {
            break;
        }
        match receiver.recv_timeout(POLL_INTERVAL) {
            // The search's deadline caused this error, and `finish` decides whether the provider gets a cooldown.
            Ok((_, Err(_))) if Instant::now() >= deadline => break,
            Ok((provider_id, result)) => scheduler.record_result(provider_id, result),
            Err(_) => {}
        }
    }
    scheduler.finish(cancellation.check().is_err())
}

struct Scheduler<'a> {
    shared: &'a Arc<SharedState>,
    request: &'a SearchRequest,
    started_at: Instant,
    deadline: Instant,
    first_provider: Option<&'static str>,
    /// The routes that have not been started, in chain order.
    pending: Vec<Route>,
    running: Vec<RunningAttempt>,
    result: ChainResult,
}

impl Scheduler<'_> {
    /// Starts the next route, if one may start now.
    fn start_next_attempt(&mut self, sender: &mpsc::Sender<(&'static str, ProviderResult)>) {
        let Some(index) = self.select_next_route() else { return };
        let attempt = RunningAttempt::new(self.shared, self.pending.remove(index));
        // The last route has no fallback, so it gets all the remaining time.
        let deadline =
            if self.pending.is_empty() { self.deadline } else { self.deadline.min(attempt.get_fallback_deadline()) };
        attempt.spawn(self.request, deadline, sender.clone());
        self.running.push(attempt);
    }

    /// Returns the index in `pending` of the route to start now. A hedged request prefers a free route.
    fn select_next_route(&self) -> Option<usize> {
        if self.pending.is_empty() || !self.running.iter().all(RunningAttempt::is_slow) {
            return None;
        }
        if self.running.is_empty() {
            return Some(0);
        }
        if let Some(index) = self.pending.iter().position(|route| !route.is_paid()) {
            return Some(index);
        }
        let is_paid_route_running = self.running.iter().any(|attempt| attempt.route.is_paid());
        if is_paid_route_running { None } else { Some(0) }
    }

    fn record_result(&mut self, provider_id: &str, result: ProviderResult) {
        let Some(index) = self.running.iter().position(|attempt| attempt.route.id() == provider_id) else { return };
        let attempt = self.running.remove(index);
        let report = match result {
            Ok(results) if results.sources.is_empty() && results.answer.is_none() => {
                attempt.succeed(AttemptOutcome::Empty)
            }
            Ok(results) => {
                self.result.success = Some((attempt.route.clone(), results));
                attempt.succeed(AttemptOutcome::Answered)
            }
            Err(error) => attempt.fail(error, self.started_at),
        };
        self.result.attempts.push(report);
    }

    /// Ends the attempts that are still running. If `is_cancelled`, none of them is reported or gets a cooldown.
    fn finish(self, is_cancelled: bool) -> ChainResult {
        let mut result = self.result;
        for attempt in self.running {
            let is_slow = attempt.is_slow();
            if is_cancelled || result.success.is_some() && !is_slow {
                attempt.abandon();
                continue;
            }
            // A fallback provider that reached the search's deadline before its hedge delay gets no cooldown.
            let is_query_specific = !is_slow && Some(attempt.route.id()) != self.first_provider;
            let error = ProviderError { is_query_specific, ..ProviderError::new(AttemptOutcome::TimedOut, "") };
            result.attempts.push(attempt.fail(error, self.started_at));
        }
        if result.success.is_none() && !self.pending.is_empty() {
            let ids: Vec<&str> = self.pending.iter().map(Route::id).collect();
            result.notes.push(format!("`[web] timeoutMs` left no time to ask {}", ids.join(", ")));
        }
        result
            .attempts
            .sort_by_key(|attempt| self.request.chain.iter().position(|route| route.id() == attempt.provider));
        result
    }
}

/// Returns the distinct routes of `chain` that are not in cooldown, and adds the others to `notes`.
/// If every route is in cooldown, only the cooldowns that a provider requested are enforced.
fn list_available_routes(health: &HealthTracker, chain: &[Route], notes: &mut Vec<String>) -> Vec<Route> {
    let cooldowns: Vec<_> = chain.iter().map(|route| health.get_cooldown(route)).collect();
    let are_all_in_cooldown = cooldowns.iter().all(Option::is_some);
    let mut available: Vec<Route> = Vec::new();
    let mut skipped = Vec::new();
    for (route, cooldown) in chain.iter().zip(cooldowns) {
        if let Some(cooldown) = cooldown
            && (cooldown.is_retry_after || !are_all_in_cooldown)
        {
            let remaining_seconds = cooldown.expires_at.saturating_duration_since(Instant::now()).as_secs() + 1;
            skipped.push(format!("{} ({}, for {remaining_seconds} s)", route.id(), cooldown.cause));
        } else if !available.iter().any(|other| other.id() == route.id()) {
            available.push(route.clone());
        }
    }
    if !skipped.is_empty() {
        notes.push(format!("In cooldown: {}", skipped.join(", ")));
    }
    available
}
