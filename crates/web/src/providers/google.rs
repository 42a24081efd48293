//! Google's results page.

use scraper::ElementRef;

use super::prelude::*;
use crate::page::{self, HtmlPage};

pub(super) const PROVIDER: Provider = Provider::new("google", AccessKind::Scraped, &[], search);

fn search(context: &ProviderContext<'_>) -> ProviderResult {
    let parameters = [
        ("q", &*context.format_query(Dialect::SCRAPED_ENGINE)),
        ("num", &context.result_count.to_string()),
        ("hl", context.query.get_primary_language().unwrap_or("en")),
        ("gl", "us"),
        ("udm", "14"),
        ("pws", "0"),
        ("tbs", &to_string_or_empty(context.recency.map(|recency| format!("qdr:{}", recency.as_letter())))),
    ];
    let page = HtmlPage::fetch(
        context,
        build_get_request(context.build_url("https://www.google.com", "/search"), &parameters),
    )?;
    let parse_row = |title: ElementRef<'_>| {
        let ancestors = || title.ancestors().filter_map(ElementRef::wrap);
        let url = page.resolve_link(
            ancestors().find(|ancestor| ancestor.attr("href").is_some())?,
            &["q", "url"],
            "google.com",
        )?;
        let block = ancestors()
            .find(|ancestor| ancestor.value().classes().any(|class| ["tF2Cxc", "MjjYud", "Gx5Zad"].contains(&class)));
        let snippet = block
            .map(|block| page::select_text(block, r#".VwiC3b, .IsZvec, .BNeawe.s3v9rd, [data-sncf="1"]"#))
            .unwrap_or_default();
        Source::new(&url, &page::get_element_text(title), snippet.trim_end().trim_end_matches("Read more"), "")
    };
    let blocked_markers = ["/sorry/", "unusual traffic", "g-recaptcha", "/httpservice/retry/enablejs"];
    page.classify_results(
        page.select_all("a h3").into_iter().filter_map(parse_row),
        &blocked_markers,
        &["did not match any documents"],
    )
}
