//! Queries all scraped engines concurrently and merges their results.

use std::sync::OnceLock;
use std::time::{Duration, Instant};

use super::prelude::*;

pub(super) const PROVIDER: Provider = Provider::new("public", AccessKind::Aggregate, &[], search);

/// The time that the other engines get after the first one has returned results.
const GRACE_PERIOD: Duration = Duration::from_secs(2);

fn search(context: &ProviderContext<'_>) -> ProviderResult {
    let first_result_at: OnceLock<Instant> = OnceLock::new();
    let is_cancelled =
        || (context.is_cancelled)() || first_result_at.get().is_some_and(|time| time.elapsed() > GRACE_PERIOD);
    let search_engine = |route: &crate::Route| {
        let results = (route.provider.search)(&ProviderContext { route, is_cancelled: &is_cancelled, ..*context })?;
        if !results.sources.is_empty() {
            first_result_at.get_or_init(Instant::now);
        }
        Ok(results)
    };
    let engine_results: Vec<ProviderResult> = std::thread::scope(|scope| {
        let threads: Vec<_> =
            context.route.member_routes.iter().map(|route| scope.spawn(move || search_engine(route))).collect();
        threads
            .into_iter()
            .map(|thread| thread.join().unwrap_or_else(|_| Err(ProviderError::from_unknown_format())))
            .collect()
    });
    if engine_results.iter().all(Result::is_err)
        && let Some(Err(first_error)) = engine_results.first()
    {
        let outcomes = context
            .route
            .member_routes
            .iter()
            .zip(&engine_results)
            .filter_map(|(route, result)| Some(format!("{} {}", route.id(), result.as_ref().err()?.outcome)));
        return Err(ProviderError::new(first_error.outcome, outcomes.collect::<Vec<_>>().join(", ")));
    }

    // Sort by the number of engines that returned the page, then by rank.
    let mut ranked: Vec<(usize, Source)> =
        engine_results.into_iter().flatten().flat_map(|results| results.sources.into_iter().enumerate()).collect();
    let keys: Vec<_> = ranked.iter().map(|(_, source)| source.get_deduplication_key()).collect();
    ranked.sort_by_cached_key(|(rank, source)| {
        (std::cmp::Reverse(keys.iter().filter(|&key| *key == source.get_deduplication_key()).count()), *rank)
    });
    Ok(ranked.into_iter().map(|(_, source)| source).collect())
}
