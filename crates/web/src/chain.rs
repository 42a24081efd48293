//! The entry point of a search: the response cache, and the filtering of the first provider's results.

use std::collections::VecDeque;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use quiver_os::CancellationToken;

use crate::attempt::{Attempt, SharedState};
use crate::hedge::{self, ChainResult};
use crate::{AttemptOutcome, Query, Recency, Route, Source, filter};

const CACHE_TTL: Duration = Duration::from_secs(5 * 60);
const MAX_CACHE_ENTRIES: usize = 64;
const MAX_ANSWER_CHARACTERS: usize = 6000;

/// Runs searches, and keeps connections, provider health and recent responses between them.
#[derive(Default)]
pub struct Searcher {
    shared: Arc<SharedState>,
    /// The newest entry comes first.
    cache: Mutex<VecDeque<CacheEntry>>,
}

struct CacheEntry {
    key: u64,
    created_at: Instant,
    response: SearchResponse,
}

/// The parameters of one search.
pub struct SearchRequest {
    pub query: Query,
    pub recency: Option<Recency>,
    /// The maximum number of sources to return.
    pub limit: usize,
    /// The routes to try, in order of preference.
    pub chain: Vec<Route>,
    /// The time limit for all attempts together.
    pub timeout: Duration,
}

/// The results of a search, with the outcome of each attempt.
#[derive(Clone, Default)]
pub struct SearchResponse {
    /// The provider that returned results, or else the first that returned none. It is `None` if every attempt failed.
    pub provider: Option<&'static str>,
    pub answer: Option<String>,
    pub sources: Vec<Source>,
    pub attempts: Vec<Attempt>,
    pub notes: Vec<String>,
}

impl Searcher {
    /// Tries the routes of `request` until one returns results. Only a response with results is cached.
    pub fn search(&self, request: &SearchRequest, cancellation: &CancellationToken) -> SearchResponse {
        let key = request.compute_cache_key();
        if let Some(entry) =
            self.cache.lock().iter().find(|entry| entry.key == key && entry.created_at.elapsed() < CACHE_TTL)
        {
            return entry.response.clone();
        }
        let ChainResult { success, attempts, mut notes } = hedge::run_chain(&self.shared, request, cancellation);
        let Some((route, mut results)) = success else {
            let first_empty = attempts.iter().find(|attempt| attempt.outcome == AttemptOutcome::Empty);
            let provider = first_empty.map(|attempt| attempt.provider);
            return SearchResponse { provider, attempts, notes, ..SearchResponse::default() };
        };
        notes.extend(filter::apply_directives(&request.query, request.recency, &mut results.sources));
        results.sources.truncate(request.limit);
        let answer = results
            .answer
            .map(|text| route.create_redactor().redact_message(&text).chars().take(MAX_ANSWER_CHARACTERS).collect());
        let response = SearchResponse { provider: Some(route.id()), answer, sources: results.sources, attempts, notes };
        let mut cache = self.cache.lock();
        cache.push_front(CacheEntry { key, created_at: Instant::now(), response: response.clone() });
        cache.truncate(MAX_CACHE_ENTRIES);
        response
    }
}

impl SearchRequest {
    fn compute_cache_key(&self) -> u64 {
        let fingerprints: Vec<u64> = self.chain.iter().map(Route::compute_fingerprint).collect();
        let mut hasher = DefaultHasher::new();
        (&self.query, self.recency, self.limit, fingerprints).hash(&mut hasher);
        hasher.finish()
    }
}
