//! DeepSeek's search API, or a model turn through its Anthropic-compatible API.

use quiver_http::{Secret, Url};

use super::prelude::*;

pub(super) const PROVIDER: Provider = Provider {
    base_url_variables: &["DEEPSEEK_SEARCH_BASE_URL"],
    ..Provider::new("deepseek", AccessKind::FallbackKey, &["DEEPSEEK_API_KEY"], search)
};

const SEARCH_API_URL: &str = "https://api.deepseek.com/v1/tools/search";
/// The search API rejects a longer query.
const MAX_QUERY_CHARACTERS: usize = 128;

fn search(context: &ProviderContext<'_>) -> ProviderResult {
    let dialect = Dialect { fields: &[DirectiveField::Site], ..Dialect::FULL };
    let query = context.format_query(dialect);
    let fits_search_api = query.chars().count() <= MAX_QUERY_CHARACTERS;
    let needs_model = !fits_search_api || context.route.model != PROVIDER.get_default_model();
    let Some(url) = select_search_api_url(context.route.base_url.as_ref().map(Secret::expose), needs_model) else {
        let url = context.build_url("https://api.deepseek.com/anthropic/v1", "/messages");
        return super::anthropic::search_with_messages_api(context, url, Dialect::FULL, json!({}));
    };
    if !fits_search_api {
        let detail = format!("the query exceeds DeepSeek's limit of {MAX_QUERY_CHARACTERS} characters");
        return Err(ProviderError::new(crate::AttemptOutcome::Failed, detail).into_query_specific());
    }
    let request = build_json_request(url.to_owned(), json!({ "query": query, "count": context.result_count }));
    let reply = context.fetch_json(&add_headers(request, [context.build_bearer_header()]))?;
    parse_results(&reply["results"], &["snippet", "summary"], &["date"])
}

/// Returns the URL of the search API, or `None` for a model turn.
///
/// As in DSH, `base_url` names the Anthropic-compatible API, unless it is the search endpoint itself.
fn select_search_api_url(base_url: Option<&str>, needs_model: bool) -> Option<&str> {
    match base_url {
        Some(url) => Url::parse(url).ok()?.path().ends_with("/tools/search").then_some(url),
        None => (!needs_model).then_some(SEARCH_API_URL),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn search_api_is_the_default_unless_a_model_is_needed() {
        assert_eq!(select_search_api_url(None, false), Some(SEARCH_API_URL));
        assert_eq!(select_search_api_url(None, true), None);
        assert_eq!(select_search_api_url(Some("https://gateway.invalid/anthropic/v1"), false), None);
    }
}
