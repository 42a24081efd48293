//! Anthropic's web search tool.

use super::prelude::*;

pub(super) const PROVIDER: Provider = Provider {
    base_url_variables: &["ANTHROPIC_SEARCH_BASE_URL", "ANTHROPIC_BASE_URL"],
    ..Provider::new(
        "anthropic",
        AccessKind::ModelKey,
        &["ANTHROPIC_SEARCH_API_KEY", "ANTHROPIC_API_KEY"],
        search_anthropic,
    )
};

fn search_anthropic(context: &ProviderContext<'_>) -> ProviderResult {
    let allowed = context.query.get_hosts(false);
    let blocked = allowed.is_empty().then(|| context.query.get_hosts(true));
    let tool = json!({ "allowed_domains": allowed, "blocked_domains": blocked });
    search_with_messages_api(
        context,
        context.build_url("https://api.anthropic.com", "/v1/messages"),
        Dialect::WITHOUT_SITES,
        tool,
    )
}

/// Asks the model at `url` to search. `tool` holds the options of the web search tool.
pub(super) fn search_with_messages_api(
    context: &ProviderContext<'_>,
    url: String,
    dialect: Dialect,
    mut tool: Value,
) -> ProviderResult {
    tool["type"] = "web_search_20250305".into();
    tool["name"] = "web_search".into();
    tool["max_uses"] = 5.into();
    let body = json!({
        "model": context.route.model,
        "max_tokens": 4096,
        "system": super::SYSTEM_PROMPT,
        "messages": [{ "role": "user", "content": context.format_query(dialect) }],
        "tools": [tool],
    });
    let reply = context.fetch_json(&add_headers(
        build_json_request(url, body),
        [("x-api-key", context.get_key()), ("anthropic-version", "2023-06-01".into())],
    ))?;
    let blocks = reply["content"].as_array().ok_or_else(ProviderError::from_unknown_format)?;
    let is_result = |block: &&Value| block["type"] == "web_search_tool_result";
    let iter_search_results = || blocks.iter().filter(is_result).map(|block| &block["content"]);
    let citations = blocks.iter().flat_map(|block| iter_json_array(&block["citations"]));
    let results: ProviderResponse = citations
        .chain(iter_search_results().flat_map(iter_json_array))
        .filter_map(|item| Source::from_json(item, &["cited_text"], &["page_age"]))
        .collect();
    match iter_search_results().find(|content| content.get("error_code").is_some()) {
        Some(error) if results.sources.is_empty() => Err(ProviderError::from_json(None, error)),
        _ if results.sources.is_empty() => Ok(results),
        // The text before the last search result only announces the search.
        _ => Ok(results.with_answer(
            &blocks
                .rsplit(|block| is_result(&block))
                .next()
                .into_iter()
                .flatten()
                .map(|block| get_json_text(&block["text"]))
                .collect::<String>(),
        )),
    }
}
