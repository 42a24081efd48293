//! Kimi Code's search API, which does not accept Moonshot's model key.

use super::prelude::*;

pub(super) const PROVIDER: Provider = Provider {
    base_url_variables: &["MOONSHOT_SEARCH_BASE_URL", "KIMI_SEARCH_BASE_URL"],
    ..Provider::new("kimi", AccessKind::KeyRequired, &["MOONSHOT_SEARCH_API_KEY", "KIMI_SEARCH_API_KEY"], search)
};

fn search(context: &ProviderContext<'_>) -> ProviderResult {
    let query = context.format_query(Dialect { supports_or: false, ..Dialect::WITHOUT_DATES });
    let body = json!({
        "text_query": query,
        "limit": context.result_count,
        "enable_page_crawling": false,
        "timeout_seconds": 30,
    });
    // Kimi's variables hold the full endpoint URL.
    let base = context.route.base_url.as_ref().map(|base| base.expose().to_owned());
    let endpoint_url = base.filter(|base| quiver_http::Url::parse(base).is_ok_and(|url| url.path() != "/"));
    let url = endpoint_url.unwrap_or_else(|| context.build_url("https://api.kimi.com", "/coding/v1/search"));
    let reply = context.fetch_json(&add_headers(build_json_request(url, body), [context.build_bearer_header()]))?;
    parse_results(&reply["search_results"], &["snippet", "content"], &["date"])
}
