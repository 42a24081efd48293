//! The cooldown and request pacing of each route, kept between searches.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::error::ProviderError;
use crate::{AttemptOutcome, Route};

/// The free plans allow one request per second.
const MIN_REQUEST_INTERVAL: Duration = Duration::from_millis(1050);

/// Tracks health by route fingerprint, so that a new key or base URL starts with no history.
#[derive(Default)]
pub(crate) struct HealthTracker(Mutex<HashMap<u64, RouteHealth>>);

#[derive(Default)]
struct RouteHealth {
    cooldown: Option<Cooldown>,
    in_flight_count: usize,
    last_started_at: Option<Instant>,
    /// The time of the last HTTP 429 that was retried.
    rate_limited_at: Option<Instant>,
}

/// A period after a failure in which a route is skipped.
#[derive(Clone, Copy)]
pub(crate) struct Cooldown {
    pub expires_at: Instant,
    pub cause: AttemptOutcome,
    /// Whether the provider set the duration. Such a cooldown applies even if no other route is available.
    pub is_retry_after: bool,
}

impl HealthTracker {
    pub fn get_cooldown(&self, route: &Route) -> Option<Cooldown> {
        self.0
            .lock()
            .get(&route.compute_fingerprint())?
            .cooldown
            .filter(|cooldown| cooldown.expires_at > Instant::now())
    }

    /// Reserves and returns the start time of an attempt. Each call must be followed by [`Self::end_attempt`].
    pub fn begin_attempt(&self, route: &Route) -> Instant {
        let mut records = self.0.lock();
        let record = records.entry(route.compute_fingerprint()).or_default();
        let is_paced = route.provider.is_throttled && record.in_flight_count > 0
            || record.rate_limited_at.is_some_and(|limited_at| limited_at.elapsed().as_secs() < 600);
        record.in_flight_count += 1;
        record.reserve_start_time(is_paced)
    }

    /// Records a rate limit on `route`, and reserves and returns the start time of the retry.
    pub fn record_rate_limit(&self, route: &Route) -> Instant {
        let mut records = self.0.lock();
        let record = records.entry(route.compute_fingerprint()).or_default();
        record.rate_limited_at = Some(Instant::now());
        record.reserve_start_time(true)
    }

    /// Returns whether [`Self::record_rate_limit`] has been called for `route` at or after `time`.
    pub fn is_rate_limited_since(&self, route: &Route, time: Instant) -> bool {
        self.0
            .lock()
            .get(&route.compute_fingerprint())
            .and_then(|record| record.rate_limited_at)
            .is_some_and(|limited_at| limited_at >= time)
    }

    /// Ends an attempt on `route`, and starts a cooldown if `error` is not specific to the query.
    pub fn end_attempt(&self, route: &Route, error: Option<&ProviderError>) {
        let cooldown = error.filter(|error| !error.is_query_specific).map(|error| {
            let default_duration = Duration::from_secs(match error.outcome {
                AttemptOutcome::Unauthorized | AttemptOutcome::OutOfCredit => 1800,
                AttemptOutcome::Blocked | AttemptOutcome::LayoutChanged => 600,
                _ => 60,
            });
            let duration =
                error.retry_after.map_or(default_duration, |delay| delay.min(Duration::from_secs(24 * 60 * 60)));
            Cooldown {
                expires_at: Instant::now() + duration,
                cause: error.outcome,
                is_retry_after: error.retry_after.is_some(),
            }
        });
        let mut records = self.0.lock();
        let record = records.entry(route.compute_fingerprint()).or_default();
        record.in_flight_count -= 1;
        record.cooldown = cooldown.or(record.cooldown.filter(|cooldown| cooldown.is_retry_after));
    }
}

impl RouteHealth {
    fn reserve_start_time(&mut self, is_paced: bool) -> Instant {
        let now = Instant::now();
        let start_at = match self.last_started_at {
            Some(previous) if is_paced => now.max(previous + MIN_REQUEST_INTERVAL),
            _ => now,
        };
        self.last_started_at = Some(start_at);
        start_at
    }
}
