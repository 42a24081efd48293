//! Tavily's search API, which also has a keyless mode.

use super::prelude::*;

pub(super) const PROVIDER: Provider = Provider::new("tavily", AccessKind::KeyOptional, &["TAVILY_API_KEY"], search);

fn search(context: &ProviderContext<'_>) -> ProviderResult {
    let body = json!({
        "query": context.format_query(Dialect::PLAIN),
        "search_depth": "basic",
        "include_answer": "advanced",
        "include_raw_content": false,
        "max_results": context.result_count,
        "include_domains": context.query.get_hosts(false),
        "exclude_domains": context.query.get_hosts(true),
        "start_date": context.query.after.map(|date| date.to_string()),
        "end_date": context.query.before.map(|date| date.to_string()),
        "time_range": context.recency,
    });
    let access_header = if context.route.key.is_some() {
        context.build_bearer_header()
    } else {
        ("x-tavily-access-mode", "keyless".into())
    };
    let reply = context.fetch_json(&add_headers(
        build_json_request(context.build_url("https://api.tavily.com", "/search"), body),
        [access_header],
    ))?;
    let results = parse_results(&reply["results"], &["content"], &["published_date"])?;
    Ok(if results.sources.is_empty() { results } else { results.with_answer(&get_json_text(&reply["answer"])) })
}
