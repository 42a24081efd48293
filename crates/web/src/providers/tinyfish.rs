//! TinyFish's search API.

use super::prelude::*;

pub(super) const PROVIDER: Provider = Provider::new("tinyfish", AccessKind::KeyRequired, &["TINYFISH_API_KEY"], search);

const PAGE_SIZE: usize = 10;

fn search(context: &ProviderContext<'_>) -> ProviderResult {
    let query = context.query;
    let fetch_page = |page_number: &str| {
        let parameters = [
            ("query", &*context.format_query(Dialect { fields: &[DirectiveField::FileType], ..Dialect::PLAIN })),
            ("page", page_number),
            ("recency_minutes", &to_string_or_empty(context.recency.map(|recency| recency.to_days() * 1440))),
            ("after_date", &to_string_or_empty(query.after)),
            ("before_date", &to_string_or_empty(query.before)),
            ("include_domains", &query.get_hosts(false).join(",")),
            ("exclude_domains", &query.get_hosts(true).join(",")),
            ("language", query.get_primary_language().unwrap_or_default()),
        ];
        let reply = context.fetch_json(&add_headers(
            build_get_request(context.build_url("https://api.search.tinyfish.ai", "/"), &parameters),
            [("x-api-key", context.get_key())],
        ))?;
        parse_results(&reply["results"], &["snippet"], &["date"])
    };
    let mut sources = fetch_page("0")?.sources;
    if sources.len() >= PAGE_SIZE && sources.len() < context.result_count {
        sources.extend(fetch_page("1").unwrap_or_default().sources);
    }
    Ok(sources.into_iter().collect())
}
