//! Z.AI's search, an MCP server.

use super::prelude::*;
use crate::exchange::{ACCEPT_EVENT_STREAM_HEADER, parse_json};

pub(super) const PROVIDER: Provider = Provider::new("zai", AccessKind::ModelKey, &["ZAI_API_KEY"], search);

fn search(context: &ProviderContext<'_>) -> ProviderResult {
    let url = context.build_url("https://api.z.ai", "/api/mcp/web_search_prime/mcp");
    let build_request =
        |body: Value| add_headers(build_json_request(url.clone(), body), [context.build_bearer_header()]);
    let client = json!({ "name": "quiver", "version": env!("CARGO_PKG_VERSION") });
    let initialize_params = json!({ "protocolVersion": "2025-03-26", "capabilities": {}, "clientInfo": client });
    let initialize_response = context.send_checked(&add_headers(
        build_request(json!({ "jsonrpc": "2.0", "id": 1, "method": "initialize", "params": initialize_params })),
        [ACCEPT_EVENT_STREAM_HEADER],
    ))?;
    if let Some(error) =
        parse_json(&initialize_response).ok().filter(|reply| reply["success"] == false || reply.get("error").is_some())
    {
        return Err(ProviderError::from_json(None, &error));
    }
    let build_request = |body| {
        add_headers(
            build_request(body),
            initialize_response.head.get_header("mcp-session-id").map(|id| ("mcp-session-id", id)),
        )
    };
    context.send_checked(&add_headers(
        build_request(json!({ "jsonrpc": "2.0", "method": "notifications/initialized" })),
        [ACCEPT_EVENT_STREAM_HEADER],
    ))?;

    let recency = context.recency.map(|recency| ["oneDay", "oneWeek", "oneMonth", "oneYear"][recency as usize]);
    let query = context.format_query(Dialect { supports_or: false, ..Dialect::WITHOUT_DATES });
    let result = context.call_mcp_tool(
        build_request,
        "web_search_prime",
        json!({ "search_query": query, "search_recency_filter": recency }),
    )?;
    // The JSON is often encoded twice.
    let decode = |value: Value| value.as_str().and_then(|json| serde_json::from_str(json).ok()).unwrap_or(value);
    let results = decode(decode(result["content"][0]["text"].clone()));
    let list =
        [&results["search_result"], &results["results"]].into_iter().find(|list| list.is_array()).unwrap_or(&results);
    parse_results(list, &["content"], &["publish_date"])
}
