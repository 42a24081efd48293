//! Brave's search API.

use super::prelude::*;
use crate::page::strip_markup;
use crate::query::{Query, get_current_date};

pub(super) const PROVIDER: Provider =
    Provider { is_throttled: true, ..Provider::new("brave", AccessKind::KeyRequired, &["BRAVE_API_KEY"], search) };

/// The values of `search_lang` that are plain language codes. Brave rejects a request with an unlisted value.
const LANGUAGE_CODES: &str = "ar bg bn ca cs da de el en es et eu fi fr gl gu he hi hr hu is it kn ko lt lv ml mr ms nb \
    nl pa pl ro ru sk sl sr sv ta te th tr uk vi";

fn search(context: &ProviderContext<'_>) -> ProviderResult {
    let query = context.query;
    let words = context.format_query(Dialect::WITHOUT_DATES);
    if words.chars().count() > 400 || words.split_whitespace().count() > 50 {
        return Err(ProviderError::new(
            crate::AttemptOutcome::Failed,
            "the query exceeds Brave's limit of 400 characters or 50 words",
        )
        .into_query_specific());
    }
    let format_date_range = || {
        format!(
            "{}to{}",
            query.after.unwrap_or(jiff::civil::date(1970, 1, 1)),
            query.before.unwrap_or_else(get_current_date)
        )
    };
    let freshness = context
        .recency
        .map(|recency| format!("p{}", recency.as_letter()))
        .or(query.has_date_range().then(format_date_range));
    let parameters = [
        ("q", &*words),
        ("count", &context.result_count.to_string()),
        ("extra_snippets", "true"),
        ("text_decorations", "false"),
        ("safesearch", "moderate"),
        ("freshness", &to_string_or_empty(freshness)),
        ("search_lang", select_language(query)),
    ];
    let request =
        build_get_request(context.build_url("https://api.search.brave.com", "/res/v1/web/search"), &parameters);
    let reply = context.fetch_json(&add_headers(
        request,
        [("x-subscription-token", context.get_key()), ("accept", "application/json".into())],
    ))?;
    if reply["type"] != "search" && reply.get("web").or(reply.get("query")).is_none() {
        return Err(ProviderError::from_unknown_format());
    }
    let parse_source = |item: &Value| {
        let [title, snippet, extra_snippets] =
            ["title", "description", "extra_snippets"].map(|key| strip_markup(&get_json_text(&item[key])));
        Source::new(
            &get_json_text(&item["url"]),
            &title,
            &format!("{snippet} {extra_snippets}"),
            item["page_age"].as_str().or(item["age"].as_str()).unwrap_or_default(),
        )
    };
    Ok(iter_json_array(&reply["web"]["results"]).filter_map(parse_source).collect())
}

/// Returns Brave's code for the language of `query`, or an empty string if it has none.
fn select_language(query: &Query) -> &str {
    let tag = query.language_tag.as_deref().unwrap_or_default();
    match (query.get_primary_language().unwrap_or_default(), tag) {
        (_, "zh-tw" | "zh-hk" | "zh-hant") => "zh-hant",
        (_, "pt-pt" | "en-gb") => tag,
        ("zh", _) => "zh-hans",
        ("pt", _) => "pt-br",
        ("ja", _) => "jp",
        ("no" | "nn", _) => "nb",
        (language, _) => LANGUAGE_CODES.split_whitespace().find(|&code| code == language).unwrap_or_default(),
    }
}
