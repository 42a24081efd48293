//! DuckDuckGo's HTML page.

use super::prelude::*;
use crate::exchange::build_form_request;
use crate::page::{self, HtmlPage};

pub(super) const PROVIDER: Provider = Provider::new("duckduckgo", AccessKind::Scraped, &[], search);

fn search(context: &ProviderContext<'_>) -> ProviderResult {
    let fields = [
        ("q", &*context.format_query(Dialect { supports_dates: false, ..Dialect::SCRAPED_ENGINE })),
        ("kl", &get_region_code(context.query.language_tag.as_deref().unwrap_or_default())),
        ("b", ""),
        ("df", context.recency.map_or("", |recency| recency.as_letter())),
    ];
    let page = HtmlPage::fetch(
        context,
        build_form_request(context.build_url("https://html.duckduckgo.com", "/html/"), &fields),
    )?;
    let resolve_target = |link| page.resolve_link(link, &["uddg"], "duckduckgo.com");
    let parse_row = |row| {
        let link = page::select_first(row, "a.result__a")?;
        let date = page::select_all(row, ".result__extras__url span")
            .into_iter()
            .map(page::get_element_text)
            .next_back()
            .unwrap_or_default();
        Source::new(
            &resolve_target(link)?,
            &page::get_element_text(link),
            &page::select_text(row, ".result__snippet"),
            &date,
        )
    };
    let mut sources: Vec<Source> =
        page.select_all("div.result:not(.result--ad)").into_iter().filter_map(parse_row).collect();
    // DuckDuckGo serves its lite layout to some clients.
    let mut lite_elements = page.select_all("a.result-link, td.result-snippet").into_iter().peekable();
    while let Some(link) = lite_elements.next() {
        let snippet =
            lite_elements.next_if(|next| next.attr("href").is_none()).map(page::get_element_text).unwrap_or_default();
        sources.extend(
            resolve_target(link).and_then(|url| Source::new(&url, &page::get_element_text(link), &snippet, "")),
        );
    }
    page.classify_results(sources, &["anomaly-modal", "anomaly.js", "challenge-form"], &["no-results", "No results."])
}

/// Converts `language_tag` to DuckDuckGo's region code, which has the country before the language.
fn get_region_code(language_tag: &str) -> String {
    let special_cases = [
        ("en-gb", "uk-en"),
        ("ja ja-jp", "jp-jp"),
        ("ko ko-kr", "kr-kr"),
        ("zh zh-hans", "cn-zh"),
        ("zh-tw zh-hant", "tw-tzh"),
        ("zh-hk", "hk-tzh"),
        ("es-us", "ue-es"),
        ("es-419", "xl-es"),
        ("ca ca-es", "ct-ca"),
    ];
    match (
        special_cases.iter().find(|(tags, _)| tags.split(' ').any(|tag| tag == language_tag)),
        language_tag.split_once('-'),
    ) {
        (Some(&(_, region)), _) => region.to_owned(),
        (_, Some((language, country))) => format!("{country}-{language}"),
        _ if ["de", "es", "fr", "it", "nl", "pl", "pt", "ru", "tr"].contains(&language_tag) => {
            format!("{language_tag}-{language_tag}")
        }
        _ => "us-en".to_owned(),
    }
}
