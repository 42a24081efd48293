//! Kagi's search API.

use super::prelude::*;

pub(super) const PROVIDER: Provider = Provider::new("kagi", AccessKind::KeyRequired, &["KAGI_API_KEY"], search);

fn search(context: &ProviderContext<'_>) -> ProviderResult {
    let filters = json!({
        "after": context.get_start_date().map(|date| date.to_string()),
        "before": context.query.before.map(|date| date.to_string()),
    });
    let body = json!({
        "query": context.format_query(Dialect::WITHOUT_DATES),
        "workflow": "search",
        "limit": context.result_count,
        "filters": filters,
    });
    let reply = context.fetch_json(&add_headers(
        build_json_request(context.build_url("https://kagi.com", "/api/v1/search"), body),
        [context.build_bearer_header()],
    ))?;
    if ["error", "errors"].iter().any(|&key| iter_json_array(&reply[key]).len() > 0) {
        return Err(ProviderError::from_json(None, &reply));
    }
    let data = reply.get("data").filter(|data| data.is_object()).ok_or_else(ProviderError::from_unknown_format)?;
    let items = ["search", "news", "video", "infobox"].into_iter().flat_map(|kind| iter_json_array(&data[kind]));
    let results: ProviderResponse = items.filter_map(|item| Source::from_json(item, &["snippet"], &["time"])).collect();
    Ok(results.with_answer(&get_json_text(&data["direct_answer"][0]["snippet"])))
}
