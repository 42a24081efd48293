//! Firecrawl's search API, which also works without a key.

use super::prelude::*;

pub(super) const PROVIDER: Provider = Provider {
    base_url_variables: &["FIRECRAWL_BASE_URL", "FIRECRAWL_API_URL"],
    ..Provider::new("firecrawl", AccessKind::KeyOptional, &["FIRECRAWL_API_KEY"], search)
};

fn search(context: &ProviderContext<'_>) -> ProviderResult {
    let bounds = [("min", context.query.after), ("max", context.query.before)].into_iter();
    let bounds: String =
        bounds.filter_map(|(end, date)| Some(format!(",cd_{end}:{}", date?.strftime("%m/%d/%Y")))).collect();
    let period = context
        .recency
        .map(|recency| format!("qdr:{}", recency.as_letter()))
        .or(context.query.has_date_range().then(|| format!("cdr:1{bounds}")));
    let body = json!({
        "query": context.format_query(Dialect::WITHOUT_DATES),
        "limit": context.result_count,
        "sources": [{ "type": "web" }],
        "tbs": period,
    });
    let is_v1 =
        context.route.base_url.as_ref().is_some_and(|base| base.expose().trim_end_matches('/').ends_with("/v1"));
    let url = context.build_url("https://api.firecrawl.dev", if is_v1 { "/search" } else { "/v2/search" });
    let reply = context.fetch_json(&add_headers(
        build_json_request(url, body),
        context.route.key.as_ref().map(|_| context.build_bearer_header()),
    ))?;
    match [&reply["data"]["web"], &reply["data"], &reply["results"]].into_iter().find(|list| list.is_array()) {
        _ if reply["success"] == false => Err(ProviderError::from_json(None, &reply)),
        Some(list) => parse_results(list, &["description"], &[]),
        None if reply["success"] == true => Ok(ProviderResponse::default()),
        None => Err(ProviderError::from_unknown_format()),
    }
}
