//! Exa's API, or without a key its MCP server.

use super::prelude::*;

pub(super) const PROVIDER: Provider = Provider::new("exa", AccessKind::KeyOptional, &["EXA_API_KEY"], search);

fn search(context: &ProviderContext<'_>) -> ProviderResult {
    if context.route.key.is_none() {
        return search_without_key(context);
    }
    let query = context.format_query(Dialect::PLAIN);
    let format_midnight = |date| format!("{date}T00:00:00.000Z");
    let body = json!({
        "query": query,
        "type": "auto",
        "numResults": context.result_count,
        "contents": { "summary": { "query": query } },
        "includeDomains": context.query.get_hosts(false),
        "excludeDomains": context.query.get_hosts(true),
        "startPublishedDate": context.get_start_date().map(format_midnight),
        "endPublishedDate": context.query.before.map(format_midnight),
    });
    let reply = context.fetch_json(&add_headers(
        build_json_request(context.build_url("https://api.exa.ai", "/search"), body),
        [("x-api-key", context.get_key())],
    ))?;
    parse_results(&reply["results"], &["summary", "text", "highlights"], &["publishedDate"])
}

fn search_without_key(context: &ProviderContext<'_>) -> ProviderResult {
    let url = append_query(context.build_url("https://mcp.exa.ai", "/mcp"), "tools=web_search_exa");
    let query = context.format_query(Dialect { fields: &[DirectiveField::Site], ..Dialect::FULL });
    let result = context.call_mcp_tool(
        |body| build_json_request(url.clone(), body),
        "web_search_exa",
        json!({ "query": query, "objective": query, "numResults": context.result_count }),
    )?;
    let text = iter_json_array(&result["content"])
        .map(|block| get_json_text(&block["text"]))
        .collect::<Vec<_>>()
        .join("\n---\n");
    let parse_source = |record: &str| {
        let get_field = |name| {
            record
                .lines()
                .find_map(|line| line.strip_prefix(name))
                .map(str::trim)
                .filter(|&value| value != "N/A")
                .unwrap_or_default()
        };
        let snippet =
            ["\nHighlights:", "\nText:"].iter().find_map(|name| record.split_once(name)).unwrap_or_default().1;
        Source::new(get_field("URL:"), get_field("Title:"), snippet, get_field("Published:"))
    };
    let results: ProviderResponse = text.split("\n---\n").filter_map(parse_source).collect();
    let is_empty = text.trim().is_empty() || text.to_lowercase().starts_with("no ");
    if results.sources.is_empty() && !is_empty { Err(ProviderError::from_unknown_format()) } else { Ok(results) }
}
