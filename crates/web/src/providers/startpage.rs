//! Startpage's results page.

use super::prelude::*;
use crate::exchange::build_form_request;
use crate::page::{self, HtmlPage};

pub(super) const PROVIDER: Provider = Provider::new("startpage", AccessKind::Scraped, &[], search);

const BLOCKED_PAGE_MARKERS: [&str; 6] =
    ["/sp/captcha", "/errors/", "/captcha/", "src-pages-captcha", "anubis_challenge", "/error-pages/blocked"];

fn search(context: &ProviderContext<'_>) -> ProviderResult {
    let url = |path| context.build_url("https://www.startpage.com", path);
    let home_page = HtmlPage::fetch(context, build_get_request(url("/"), &[]))?;
    let words = context.format_query(Dialect::SCRAPED_ENGINE);
    let inputs = home_page.select_all(r#"form[action$="/sp/search"] input[type=hidden]"#);
    let mut fields: Vec<(&str, &str)> =
        inputs.iter().filter_map(|input| input.attr("name").zip(input.attr("value"))).collect();
    let has_token = fields.iter().any(|&(name, _)| name == "sc");
    if !has_token
        && let Err(error) = home_page.classify_results([], &BLOCKED_PAGE_MARKERS, &[])
        && error.outcome == crate::AttemptOutcome::Blocked
    {
        return Err(error);
    }
    fields.retain(|&(name, _)| has_token && name != "query" && name != "with_date");
    fields.extend(
        [("query", &*words)].into_iter().chain(context.recency.map(|recency| ("with_date", recency.as_letter()))),
    );
    let page = HtmlPage::fetch(
        context,
        if has_token {
            build_form_request(url("/sp/search"), &fields)
        } else {
            build_get_request(url("/sp/search"), &fields)
        },
    )?;

    let parse_row = |row| {
        let url = page.resolve_link(page::select_first(row, "a.result-link")?, &[], "startpage.com")?;
        Source::new(&url, &page::select_text(row, "h2, h3"), &page::select_text(row, "p.description"), "")
    };
    let data = page
        .select_all("script")
        .into_iter()
        .find_map(|script| parse_embedded_json(&script.text().collect::<String>()));
    let sections =
        iter_json_array(data.as_ref().map_or(&Value::Null, |data| &data["render"]["presenter"]["regions"]["mainline"]));
    let embedded_results = sections
        .filter(|section| section["display_type"] == "web-google")
        .flat_map(|section| iter_json_array(&section["results"]));
    let embedded_results = embedded_results.filter_map(|item| {
        Source::new(
            &get_json_text(&item["clickUrl"]),
            &page::strip_markup(&get_json_text(&item["title"])),
            &page::strip_markup(&get_json_text(&item["description"])),
            "",
        )
    });
    page.classify_results(
        page.select_all("div.result").into_iter().filter_map(parse_row).chain(embedded_results),
        &BLOCKED_PAGE_MARKERS,
        &["no-results", "no results for this search"],
    )
}

/// Returns the JSON in `script` from which newer pages render their results. Those pages have no result rows.
fn parse_embedded_json(script: &str) -> Option<Value> {
    serde_json::Deserializer::from_str(script.split_once("UIStartpage.AppSerpWeb,")?.1).into_iter().next()?.ok()
}
