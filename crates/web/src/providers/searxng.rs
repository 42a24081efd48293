//! A self-hosted SearXNG or searx instance.

use quiver_http::{RedirectPolicy, Secret};

use super::prelude::*;
use crate::exchange::{parse_json, require_success};
use crate::{AttemptOutcome, VariableLookup};

pub(super) const PROVIDER: Provider = Provider {
    base_url_variables: &["SEARXNG_ENDPOINT"],
    ..Provider::new("searxng", AccessKind::SelfHosted, &["SEARXNG_TOKEN"], search)
};

pub(super) const LOGIN_VARIABLES: [&str; 2] = ["SEARXNG_BASIC_USERNAME", "SEARXNG_BASIC_PASSWORD"];

/// Returns the Basic login in [`LOGIN_VARIABLES`] and its source, if `provider` is SearXNG.
pub(crate) fn find_basic_login(provider: &Provider, variables: VariableLookup<'_>) -> Option<(Secret, &'static str)> {
    if provider.id != PROVIDER.id {
        return None;
    }
    let (username, _) = variables(LOGIN_VARIABLES[0])?;
    let (password, source) = variables(LOGIN_VARIABLES[1])?;
    Some((Secret::encode_basic_login(username.expose(), &password), source))
}

fn search(context: &ProviderContext<'_>) -> ProviderResult {
    // `!!g` would redirect the query to an outside site.
    let words = context
        .format_query(Dialect::SCRAPED_ENGINE)
        .split_inclusive(char::is_whitespace)
        .map(|word| word.strip_prefix("!!").map_or(word, |rest| rest.trim_start_matches('!')))
        .collect::<String>();
    let language = context.query.language_tag.as_deref().map(|tag| match tag.split_once('-') {
        Some((primary, country)) if country.len() == 2 => format!("{primary}-{}", country.to_uppercase()),
        // SearXNG rejects a script subtag, as in `zh-hans`.
        Some((primary, _)) => primary.to_owned(),
        None => tag.to_owned(),
    });
    let parameters = [
        ("q", &*words),
        ("format", "json"),
        ("pageno", "1"),
        ("time_range", context.recency.map_or("", |recency| recency.as_str())),
        ("language", &to_string_or_empty(language)),
    ];
    let login = context.route.key.clone().map(|key| {
        if key.expose().starts_with("Basic ") { ("authorization", key) } else { context.build_bearer_header() }
    });
    let response = context.send_with_retries(
        &add_headers(build_get_request(context.build_url("", "/search"), &parameters), login),
        RedirectPolicy::SameOrigin,
    )?;
    if response.head.status == 403 && parse_json(&response).is_err() {
        return Err(ProviderError::new(AttemptOutcome::Blocked, "add `json` to `search.formats` in its settings.yml"));
    }
    let reply = parse_json(&require_success(response)?)?;
    let answers: Vec<String> = iter_json_array(&reply["answers"])
        .take(3)
        .map(|answer| get_json_text(answer.get("answer").unwrap_or(answer)))
        .collect();
    let results = parse_results(&reply["results"], &["content"], &["publishedDate"])?.with_answer(&answers.join("\n"));
    let failed_engines: Vec<String> = iter_json_array(&reply["unresponsive_engines"]).map(get_json_text).collect();
    if results.sources.is_empty() && results.answer.is_none() && !failed_engines.is_empty() {
        return Err(ProviderError::new(
            AttemptOutcome::Failed,
            format!("the upstream engines failed: {}", failed_engines.join(", ")),
        )
        .into_query_specific());
    }
    Ok(results)
}
