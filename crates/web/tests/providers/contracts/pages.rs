//! Scraped engines.

use quiver_web::AttemptOutcome::*;

use super::{ProviderContract, TestRoute};

const BROWSER_HEADERS: &str = "user-agent: Mozilla/5.0 (X11; Linux x86_64; rv:140.0) Gecko/20100101 Firefox/140.0\n\
    accept: text/html,application/xhtml+xml\naccept-language: $LANG\nreferer: $HOME/";

/// The first result is an advertisement.
const DUCKDUCKGO_HTML: &str = "<div class=result><a class=result__a href='https://duckduckgo.com/y.js?ad=1'>Buy</a></div>\
    <div class=result><a class=result__a href='/l/?uddg=javascript%3Avoid(0)'>B</a></div>\
    <div class=result><a class=result__a href='/l/?uddg=https%3A%2F%2Fa.org%2F&amp;rut=1'>A</a>\
    <div class=result__extras__url><span>&nbsp; 2024-05-06T00:00:00.0000000</span></div>\
    <a class=result__snippet>A<b>bout</b> a</a></div>";

pub const CONTRACTS: &[ProviderContract] = &[
    ProviderContract {
        route: TestRoute("duckduckgo"),
        request_line: "POST /html/",
        headers: BROWSER_HEADERS,
        plain_fields: r#"{"q":"$QUERY","kl":"us-en","b":"","df":""}"#,
        directive_fields: r#"{"q":"$SITED filetype:pdf","kl":"de-de","df":"w"}"#,
        date_range_fields: r#"{"q":"rust"}"#,
        success_body: DUCKDUCKGO_HTML,
        expected_result: "A | About a | 2024-05-06",
        empty_body: "<div class=no-results></div>",
        error_case: (202, "<form id=challenge-form></form>", Blocked),
    },
    ProviderContract {
        route: TestRoute("startpage"),
        request_line: "GET /sp/search",
        headers: BROWSER_HEADERS,
        plain_fields: r#"{"query":"$QUERY"}"#,
        directive_fields: r#"{"query":"$SITED filetype:pdf","with_date":"w"}"#,
        date_range_fields: "{}",
        success_body: "<div class=result><a class=result-link href='ftp://b.org/'><h2><style>p{}</style>A</h2></a><p class=description>About a</div><div class=result><a class=result-link href='https://a.org/'><h2><style>p{}</style>A</h2></a><p class=description>About a</div>",
        expected_result: "A | About a",
        empty_body: "<div class=no-results></div>",
        error_case: (200, "<script id=anubis_challenge></script>", Blocked),
    },
    ProviderContract {
        route: TestRoute("ecosia"),
        request_line: "GET /search",
        headers: BROWSER_HEADERS,
        plain_fields: r#"{"q":"$QUERY"}"#,
        directive_fields: r#"{"q":"$SITED filetype:pdf"}"#,
        date_range_fields: "{}",
        success_body: "<article data-test-id=organic-result><a href='ftp://b.org/'><h2 data-test-id=result-title>A</h2></a><p data-test-id=web-result-description>About a</article><article data-test-id=organic-result><a href='https://a.org/'><h2 data-test-id=result-title>A</h2></a><p data-test-id=web-result-description>About a</article>",
        expected_result: "A | About a",
        empty_body: "<div data-test-id=web-no-results></div>",
        error_case: (200, "<p>Confirm you’re not a robot", Blocked),
    },
    ProviderContract {
        route: TestRoute("google"),
        request_line: "GET /search",
        headers: BROWSER_HEADERS,
        plain_fields: r#"{"q":"$QUERY","num":"$COUNT","hl":"en","gl":"us","udm":"14","pws":"0"}"#,
        directive_fields: r#"{"q":"$SITED filetype:pdf","hl":"de","tbs":"qdr:w"}"#,
        date_range_fields: "{}",
        success_body: "<div class=MjjYud><a href='/url?q=ftp://b.org/'><h3>A</h3></a><p class=VwiC3b>About a Read more</div><div class=MjjYud><a href='/url?q=https://a.org/'><h3>A</h3></a><p class=VwiC3b>About a Read more</div>",
        expected_result: "A | About a",
        empty_body: "<p>Your search did not match any documents",
        error_case: (200, "<a href='/httpservice/retry/enablejs'>here</a>", Blocked),
    },
    ProviderContract {
        route: TestRoute("mojeek"),
        request_line: "GET /search",
        headers: BROWSER_HEADERS,
        plain_fields: r#"{"q":"$QUERY","t":"$COUNT","arc":"none","lang":"en","lb":"en"}"#,
        directive_fields: r#"{"q":"$SITED pdf","lb":"de","since":"week"}"#,
        date_range_fields: r#"{"q":"rust"}"#,
        success_body: "<ul class=results-standard><li><h2><a class=title href='ftp://b.org/'>A</a></h2><p class=s>About a<li><h2><a class=title href='https://a.org/'>A</a></h2><p class=s>About a</ul>",
        expected_result: "A | About a",
        empty_body: "<p>No pages found",
        error_case: (200, "<altcha-widget></altcha-widget>", Blocked),
    },
    ProviderContract {
        route: TestRoute("public"),
        request_line: "",
        headers: "",
        plain_fields: "",
        directive_fields: "",
        date_range_fields: "",
        success_body: DUCKDUCKGO_HTML,
        expected_result: "A | About a | 2024-05-06",
        empty_body: "<div class=no-results></div>",
        error_case: (403, "", Blocked),
    },
];
