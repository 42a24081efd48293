//! Perplexity's Search API.

use super::prelude::*;

pub(super) const PROVIDER: Provider =
    Provider::new("perplexity", AccessKind::KeyRequired, &["PERPLEXITY_API_KEY"], search);

fn search(context: &ProviderContext<'_>) -> ProviderResult {
    let query = context.query;
    // The filter is either an allowlist or a denylist.
    let mut domains: Vec<String> = query.get_hosts(false).into_iter().map(str::to_owned).collect();
    if domains.is_empty() {
        domains.extend(query.get_hosts(true).iter().map(|host| format!("-{host}")));
    }
    domains.truncate(20);
    let format_us_date = |date: jiff::civil::Date| date.strftime("%-m/%-d/%Y").to_string();
    let body = json!({
        "query": context.format_query(Dialect { supports_dates: false, ..Dialect::WITHOUT_SITES }),
        "max_results": context.result_count,
        "search_domain_filter": domains,
        "search_recency_filter": context.recency,
        "search_after_date_filter": query.after.map(format_us_date),
        "search_before_date_filter": query.before.map(format_us_date),
        "search_language_filter": Vec::from_iter(query.get_primary_language()),
    });
    let reply = context.fetch_json(&add_headers(
        build_json_request(context.build_url("https://api.perplexity.ai", "/search"), body),
        [context.build_bearer_header()],
    ))?;
    parse_results(&reply["results"], &["snippet"], &["date", "last_updated"])
}
