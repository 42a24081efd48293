//! Ecosia's results page.

use super::prelude::*;
use crate::page::{self, HtmlPage};

pub(super) const PROVIDER: Provider = Provider::new("ecosia", AccessKind::Scraped, &[], search);

fn search(context: &ProviderContext<'_>) -> ProviderResult {
    let page = HtmlPage::fetch(
        context,
        build_get_request(
            context.build_url("https://www.ecosia.org", "/search"),
            &[("q", &context.format_query(Dialect::SCRAPED_ENGINE))],
        ),
    )?;
    let parse_row = |row| {
        let title = page::select_first(row, "[data-test-id=result-title]")?;
        let link =
            title.ancestors().filter_map(scraper::ElementRef::wrap).find(|ancestor| ancestor.attr("href").is_some())?;
        let snippets = ["web-result-description", "result-description"]
            .map(|id| page::select_text(row, &format!("[data-test-id={id}]")));
        Source::new(
            &page.resolve_link(link, &[], "ecosia.org")?,
            &page::get_element_text(title),
            snippets.iter().find(|text| !text.is_empty()).map_or("", |text| text),
            "",
        )
    };
    let blocked_markers = ["Ecosia Firewall", "_cf_chl_opt", "/cdn-cgi/challenge-platform/", "not a robot"];
    page.classify_results(
        page.select_all("article[data-test-id=organic-result]").into_iter().filter_map(parse_row),
        &blocked_markers,
        &["web-no-results"],
    )
}
