//! Synthetic's search API.

use super::prelude::*;

pub(super) const PROVIDER: Provider =
    Provider::new("synthetic", AccessKind::KeyRequired, &["SYNTHETIC_API_KEY"], search);

fn search(context: &ProviderContext<'_>) -> ProviderResult {
    let body = json!({ "query": context.format_query(Dialect { fields: &[DirectiveField::Site], ..Dialect::PLAIN }) });
    let reply = context.fetch_json(&add_headers(
        build_json_request(context.build_url("https://api.synthetic.new", "/v2/search"), body),
        [context.build_bearer_header()],
    ))?;
    parse_results(&reply["results"], &["text"], &["published"])
}
