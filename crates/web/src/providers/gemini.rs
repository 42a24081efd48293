//! Gemini, grounded in Google Search.

use std::time::{Duration, Instant};

use quiver_http::{Method, RedirectPolicy, Request, Url};

use super::prelude::*;
use crate::exchange::parse_events;

pub(super) const PROVIDER: Provider = Provider {
    base_url_variables: &["GOOGLE_GEMINI_BASE_URL"],
    ..Provider::new("gemini", AccessKind::ModelKey, &["GEMINI_API_KEY"], search)
};

/// Each citation may need a thread and a request to resolve its redirect.
const MAX_CITATIONS: usize = 30;

fn search(context: &ProviderContext<'_>) -> ProviderResult {
    let body = json!({
        "contents": [{ "role": "user", "parts": [{ "text": context.format_query(Dialect::FULL) }] }],
        "tools": [{ "googleSearch": {} }],
        "systemInstruction": { "parts": [{ "text": super::SYSTEM_PROMPT }] },
    });
    let url = context.build_url(
        "https://generativelanguage.googleapis.com",
        &format!("/v1beta/models/{}:streamGenerateContent", context.route.model),
    );
    let events = parse_events(&context.send_checked(&add_headers(
        build_json_request(append_query(url.clone(), "alt=sse"), body),
        [("x-goog-api-key", context.get_key())],
    ))?);
    if let Some(error) = events.iter().find(|event| event.get("error").is_some()) {
        return Err(ProviderError::from_json(None, error));
    }
    if let Some(reason) = events.iter().find_map(|event| event["promptFeedback"]["blockReason"].as_str()) {
        return Err(ProviderError::new(
            crate::AttemptOutcome::Failed,
            format!("the model blocked the query: {reason}"),
        )
        .into_query_specific());
    }
    let candidates: Vec<&Value> = events.iter().filter_map(|event| event.get("candidates")?.get(0)).collect();
    if candidates.is_empty() {
        return Err(ProviderError::from_unknown_format());
    }
    let parts = candidates.iter().flat_map(|candidate| iter_json_array(&candidate["content"]["parts"]));
    let answer: String =
        parts.filter(|part| part["thought"] != true).map(|part| get_json_text(&part["text"])).collect();

    let citations = collect_citations(&candidates);
    let redirect_context =
        ProviderContext { deadline: context.deadline.min(Instant::now() + Duration::from_secs(4)), ..*context };
    let results: ProviderResponse = std::thread::scope(|scope| {
        let threads: Vec<_> =
            citations.iter().map(|[uri, ..]| scope.spawn(|| resolve_redirect(&redirect_context, uri, &url))).collect();
        let resolved = threads.into_iter().map(|thread| thread.join().ok().flatten()).zip(&citations);
        resolved
            .filter_map(|(target_url, [uri, title, snippet])| {
                Source::new(target_url.as_ref().unwrap_or(uri), title, snippet, "")
            })
            .collect()
    });
    // Without sources, the answer is ungrounded.
    Ok(if results.sources.is_empty() { results } else { results.with_answer(&answer) })
}

/// Returns the URI, title and supported text of each source that `candidates` cite, up to [`MAX_CITATIONS`].
fn collect_citations(candidates: &[&Value]) -> Vec<[String; 3]> {
    let mut citations = Vec::new();
    for grounding in candidates.iter().map(|candidate| &candidate["groundingMetadata"]) {
        for (chunk_index, chunk) in
            iter_json_array(&grounding["groundingChunks"]).enumerate().take(MAX_CITATIONS - citations.len())
        {
            let mut supports = iter_json_array(&grounding["groundingSupports"]);
            let support = supports
                .find(|support| iter_json_array(&support["groundingChunkIndices"]).any(|index| *index == chunk_index));
            citations.push(
                [
                    &chunk["web"]["uri"],
                    &chunk["web"]["title"],
                    support.map_or(&Value::Null, |support| &support["segment"]["text"]),
                ]
                .map(get_json_text),
            );
        }
    }
    citations
}

/// Returns the target of `uri` if it is one of Google's redirects. No request is sent to any other host.
fn resolve_redirect(context: &ProviderContext<'_>, uri: &str, api_url: &str) -> Option<String> {
    let link = Url::parse(uri).ok()?;
    let api_url = Url::parse(api_url).ok()?;
    let is_google_redirect = link.host_str() == Some("vertexaisearch.cloud.google.com")
        && !quiver_http::is_loopback(&api_url)
        || link.origin() == api_url.origin();
    if !is_google_redirect {
        return None;
    }
    let head = context
        .send_with_retries(&Request { method: Method::HEAD, ..Request::get(uri) }, RedirectPolicy::None)
        .ok()?
        .head;
    head.get_header("location").filter(|location| location.starts_with("http")).map(str::to_owned)
}
