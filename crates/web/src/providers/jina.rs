//! Jina's search API.

use quiver_http::RedirectPolicy;

use super::prelude::*;
use crate::exchange::{parse_json, require_success};

pub(super) const PROVIDER: Provider = Provider::new("jina", AccessKind::KeyRequired, &["JINA_API_KEY"], search);

const NO_RESULTS_STATUS: u32 = 42206;

fn search(context: &ProviderContext<'_>) -> ProviderResult {
    let site = Some(context.query.get_hosts(false)).filter(|hosts| hosts.len() == 1).map(|hosts| ("x-site", hosts[0]));
    let dialect = Dialect {
        supports_dates: false,
        supports_or: false,
        ..if site.is_some() { Dialect::WITHOUT_SITES } else { Dialect::FULL }
    };
    let request = build_get_request(
        context.build_url("https://s.jina.ai", "/"),
        &[("q", &context.format_query(dialect)), ("count", &context.result_count.to_string())],
    );
    let headers = [("accept", "application/json"), ("x-respond-with", "no-content"), ("x-retain-images", "none")];
    let response = context.send_with_retries(
        &add_headers(add_headers(request, headers.into_iter().chain(site)), [context.build_bearer_header()]),
        RedirectPolicy::SameOrigin,
    )?;
    if parse_json(&response).is_ok_and(|reply| reply["status"] == NO_RESULTS_STATUS) {
        return Ok(ProviderResponse::default());
    }
    match parse_json(&require_success(response)?)? {
        reply if reply.get("code").is_some_and(|code| code != 200) => Err(ProviderError::from_json(None, &reply)),
        reply => parse_results(reply.get("data").unwrap_or(&reply), &["description", "content"], &["date"]),
    }
}
