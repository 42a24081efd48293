//! Parallel's search API, or without a key its MCP server.

use super::prelude::*;

pub(super) const PROVIDER: Provider = Provider::new("parallel", AccessKind::KeyOptional, &["PARALLEL_API_KEY"], search);

fn search(context: &ProviderContext<'_>) -> ProviderResult {
    let reply = if context.route.key.is_some() { search_with_key(context) } else { search_without_key(context) }?;
    parse_results(&reply["results"], &["excerpts"], &["publish_date"])
}

fn search_with_key(context: &ProviderContext<'_>) -> Result<Value, ProviderError> {
    let query = context.format_query(Dialect { supports_or: true, ..Dialect::PLAIN });
    // Parallel requires a leading period on a top-level domain, as in `.gov`.
    let format_domain = |host: &str| if host.contains('.') { host.to_owned() } else { format!(".{host}") };
    let list_domains = |is_negated| Vec::from_iter(context.query.get_hosts(is_negated).into_iter().map(format_domain));
    let policy = json!({
        "include_domains": list_domains(false),
        "exclude_domains": list_domains(true),
        "after_date": context.get_start_date().map(|date| date.to_string()),
    });
    let settings = json!({
        "max_results": context.result_count,
        "excerpt_settings": { "max_chars_per_result": 1000 },
        "source_policy": policy,
    });
    let body = json!({ "search_queries": [query], "objective": query, "mode": "fast", "advanced_settings": settings });
    context.fetch_json(&add_headers(
        build_json_request(context.build_url("https://api.parallel.ai", "/v1/search"), body),
        [("x-api-key", context.get_key())],
    ))
}

fn search_without_key(context: &ProviderContext<'_>) -> Result<Value, ProviderError> {
    let url = context.build_url("https://mcp.parallel.ai", "/mcp");
    let query = context.format_query(Dialect::WITHOUT_DATES);
    let mut result = context.call_mcp_tool(
        |body| build_json_request(url.clone(), body),
        "web_search",
        json!({ "objective": query, "search_queries": [query] }),
    )?;
    let structured = result.get_mut("structuredContent").map(Value::take).filter(Value::is_object);
    structured
        .or_else(|| serde_json::from_str(result["content"][0]["text"].as_str()?).ok())
        .ok_or_else(ProviderError::from_unknown_format)
}
