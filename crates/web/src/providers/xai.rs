//! xAI's Responses API, with its web search tool.

use super::prelude::*;

pub(super) const PROVIDER: Provider = Provider {
    base_url_variables: &["XAI_BASE_URL"],
    ..Provider::new("xai", AccessKind::ModelKey, &["XAI_API_KEY"], search)
};

fn search(context: &ProviderContext<'_>) -> ProviderResult {
    // xAI accepts only one of the two lists, with at most five hosts.
    let [allowed, excluded] = [false, true]
        .map(|is_negated| Some(context.query.get_hosts(is_negated)).filter(|hosts| (1..=5).contains(&hosts.len())));
    let excluded = if allowed.is_some() { None } else { excluded };
    let filters = json!({ "allowed_domains": allowed, "excluded_domains": excluded });
    let dialect = if context.query.get_hosts(false).len() > 5 { Dialect::FULL } else { Dialect::WITHOUT_SITES };
    let body = json!({
        "model": context.route.model,
        "input": [{ "role": "system", "content": super::SYSTEM_PROMPT }, { "role": "user", "content": context.format_query(dialect) }],
        "reasoning": { "effort": "low" },
        "tools": [{ "type": "web_search", "filters": filters }],
    });
    super::codex::parse_response(&context.send_checked(&add_headers(
        build_json_request(context.build_url("https://api.x.ai", "/v1/responses"), body),
        [context.build_bearer_header()],
    ))?)
}
