//! Mojeek's results page.

use super::prelude::*;
use crate::page::{self, HtmlPage};

pub(super) const PROVIDER: Provider = Provider::new("mojeek", AccessKind::Scraped, &[], search);

fn search(context: &ProviderContext<'_>) -> ProviderResult {
    let parameters = [
        (
            "q",
            &*context.format_query(Dialect {
                fields: &[DirectiveField::Site],
                is_site_host_only: true,
                ..Dialect::PLAIN
            }),
        ),
        ("t", &context.result_count.to_string()),
        ("arc", "none"),
        ("lang", "en"),
        ("lb", context.query.get_primary_language().unwrap_or("en")),
        ("since", context.recency.map_or("", |recency| recency.as_str())),
    ];
    let page = HtmlPage::fetch(
        context,
        build_get_request(context.build_url("https://www.mojeek.com", "/search"), &parameters),
    )?;
    let parse_row = |row| {
        let link = page::select_first(row, "h2 a.title")?;
        Source::new(
            &page.resolve_link(link, &[], "mojeek.com")?,
            &page::get_element_text(link),
            &page::select_text(row, "p.s"),
            "",
        )
    };
    let blocked_markers = ["altcha-widget", "captcha-wrap", "sending automated queries"];
    let rows = page.select_all("ul.results-standard > li");
    // Rows that cannot be parsed indicate a changed layout, not an empty result.
    let empty_markers: &[&str] = if rows.is_empty() { &["No pages found", "results-standard"] } else { &[] };
    page.classify_results(rows.into_iter().filter_map(parse_row), &blocked_markers, empty_markers)
}
