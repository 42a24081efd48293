//! Tests of provider-specific behavior.

use std::sync::atomic::{AtomicBool, Ordering};

use super::*;

#[test]
fn provider_specific_responses_are_classified() {
    let feed =
        r#"{"output":[{"action":{"sources":[{"type":"api"}]}},{"type":"message","content":[{"text":"Sunny."}]}]}"#;
    let embedded_json = r#"<script>h(UIStartpage.AppSerpWeb, {"render":{"presenter":{"regions":{"mainline":
        [{"display_type":"web-google","results":[{"clickUrl":"https://a.org/"}]}]}}}})</script>"#;
    for (id, status, body, expected) in [
        ("duckduckgo", 200, "<div class=anomaly-modal></div>", AttemptOutcome::Blocked),
        ("duckduckgo", 200, "<a class=result-link href='https://a.org/'>anomaly.js</a>", AttemptOutcome::Answered),
        ("google", 200, "<a href='https://a.org/'><h3>g-recaptcha</h3></a>", AttemptOutcome::Answered),
        ("google", 200, "<a href='/goto?url=CAES'><h3>A</h3></a>", AttemptOutcome::LayoutChanged),
        ("google", 429, "", AttemptOutcome::Blocked),
        ("mojeek", 200, "<ul class=results-standard><li><h4>A</h4></ul>", AttemptOutcome::LayoutChanged),
        ("startpage", 200, embedded_json, AttemptOutcome::Answered),
        ("jina", 422, r#"{"code":422,"status":42206}"#, AttemptOutcome::Empty),
        ("zai", 200, r#"{"success":false,"code":1001,"msg":"Authorization is missing"}"#, AttemptOutcome::Unauthorized),
        ("gemini", 200, r#"{"promptFeedback":{"blockReason":"SAFETY"}}"#, AttemptOutcome::Failed),
        ("codex", 200, feed, AttemptOutcome::Answered),
        ("codex", 429, r#"{"error":{"code":"insufficient_quota"}}"#, AttemptOutcome::OutOfCredit),
        ("brave", 429, r#"{"error":{"code":"QUOTA_LIMITED"}}"#, AttemptOutcome::OutOfCredit),
    ] {
        assert_eq!(get_first_outcome(&TestRoute(id).search_with_response(status, body)), expected, "{id}: {body}");
    }
}

#[test]
fn queries_are_translated_to_provider_parameters() {
    let six_sites = "x (site:a.org OR site:b.org OR site:c.org OR site:d.org OR site:e.org OR site:f.org)";
    for (id, query, pointer, expected) in [
        ("brave", "x lang:zh", "/search_lang", "zh-hans"),
        ("brave", "x lang:zh-tw", "/search_lang", "zh-hant"),
        ("duckduckgo", "x lang:de-ch", "/kl", "ch-de"),
        ("duckduckgo", "x lang:en-gb", "/kl", "uk-en"),
        ("searxng", "!!g a\t!!ddg !wp b", "/q", "g a\tddg !wp b"),
        ("searxng", "x lang:pt-br", "/language", "pt-BR"),
        ("searxng", "x lang:zh-hans", "/language", "zh"),
        ("perplexity", "x -site:b.org", "/search_domain_filter/0", "-b.org"),
        ("anthropic", "x -site:b.org", "/tools/0/blocked_domains/0", "b.org"),
        ("xai", "x -site:b.org", "/tools/0/filters/excluded_domains/0", "b.org"),
        ("xai", six_sites, "/input/1/content", six_sites),
    ] {
        assert_eq!(
            TestRoute(id).capture_request_fields(query).pointer(pointer),
            Some(&json!(expected)),
            "{id}: {query}"
        );
    }
}

#[test]
fn base_url_may_contain_partial_or_full_path() {
    for (id, base, path) in [
        ("codex", "/proxy/v1/", "/proxy/v1/responses"),
        ("firecrawl", "/v1", "/v1/search"),
        ("firecrawl", "/v2", "/v2/search"),
        ("kimi", "/proxy/find", "/proxy/find"),
    ] {
        let server = start_mock_server(200, "{}");
        TestRoute(id).search(&(server.get_url() + base), "rust", None);
        assert_eq!(server.get_requests()[0].get_target(), path);
    }
}

#[test]
fn error_detail_omits_base_url_password() {
    let server = start_mock_server(500, "");
    let response = TestRoute("firecrawl").search(&server.get_url().replace("//", "//me:hunter2@"), "rust", None);
    assert_eq!(get_first_outcome(&response), AttemptOutcome::Failed);
    assert!(!response.attempts[0].detail.contains("hunter2"));
}

#[test]
fn brave_retries_after_per_second_rate_limit() {
    let is_first = AtomicBool::new(true);
    let server = MockServer::start(move |_| {
        if is_first.swap(false, Ordering::Relaxed) {
            MockResponse::new(429, r#"{"error":{"code":"RATE_LIMITED","meta":{"quota_limit":2000}}}"#)
        } else {
            MockResponse::new(200, r#"{"web":{"results":[{"url":"https://a.org/"}]}}"#)
        }
    });
    assert_eq!(get_source_urls(&TestRoute("brave").search(&server.get_url(), "rust", None)), ["https://a.org/"]);
    assert_eq!(
        get_first_outcome(&TestRoute("brave").search(&server.get_url(), &"a ".repeat(51), None)),
        AttemptOutcome::Failed
    );
    assert_eq!(server.get_requests().len(), 2);
}

#[test]
fn searxng_without_json_format_returns_configuration_hint() {
    let response = TestRoute("searxng").search_with_response(403, "<h1>Forbidden</h1>");
    assert!(response.attempts[0].detail.contains("add `json` to `search.formats`"));
}

#[test]
fn kimi_does_not_use_moonshot_model_key() {
    let build_with_variable = |variable_name: &str| {
        Settings::default()
            .build_chain(Some("kimi"), &|name| (name == variable_name).then(|| (API_KEY.into(), "a test")))
    };
    assert!(build_with_variable("MOONSHOT_API_KEY").is_err() && build_with_variable("KIMI_SEARCH_API_KEY").is_ok());
}

#[test]
fn gemini_redirects_are_resolved_without_key_before_filtering() {
    let server = MockServer::start(|request| match request.get_target().strip_prefix("/to/") {
        Some(host) => MockResponse::new(302, "").with_header("location", format!("https://{host}/")),
        None => {
            let link =
                |host| json!({ "web": { "uri": format!("http://{}/to/{host}", request.get_header("host").unwrap()) } });
            let grounding = json!({ "groundingChunks": [link("b.invalid"), link("a.invalid")] });
            MockResponse::new(200, json!({ "candidates": [{ "groundingMetadata": grounding }] }).to_string())
        }
    });
    assert_eq!(
        get_source_urls(&TestRoute("gemini").search(&server.get_url(), "x site:a.invalid", None)),
        ["https://a.invalid/"]
    );
    assert!(
        server.get_requests()[1..]
            .iter()
            .all(|head| head.method == "HEAD" && head.get_header("x-goog-api-key").is_none())
    );
}

#[test]
fn zai_opens_a_session_and_decodes_twice() {
    let text = json!(json!([{ "link": "https://a.org/" }]).to_string()).to_string();
    let reply = json!({ "result": { "content": [{ "text": text }] } }).to_string();
    let server = MockServer::start(move |_| MockResponse::new(200, reply.clone()).with_header("mcp-session-id", "s"));
    assert_eq!(get_source_urls(&TestRoute("zai").search(&server.get_url(), "rust", None)), ["https://a.org/"]);
    let messages: Value = server
        .get_requests()
        .iter()
        .map(|request| json!([parse_request_fields(request)["method"], request.get_header("mcp-session-id")]))
        .collect();
    assert_eq!(messages, json!([["initialize", null], ["notifications/initialized", "s"], ["tools/call", "s"]]));
}

#[test]
fn startpage_posts_its_token_back() {
    let server = start_mock_server(200, "<form action='/sp/search'><input type=hidden name=sc value=t></form>");
    TestRoute("startpage").search(&server.get_url(), "rust", Some(Recency::Day));
    let post = &server.get_requests()[1];
    assert_eq!(format!("{} {}", post.method, post.get_target()), "POST /sp/search");
    assert_eq!(parse_request_fields(post), json!({ "sc": "t", "query": "rust", "with_date": "d" }));
}

#[test]
fn public_queries_every_engine_and_ranks_by_engine_count() {
    let server = start_mock_server(
        200,
        "<a class=result-link href='https://one.org/'>1</a><a class=result-link href='https://both.org/x'>2</a>\
         <a href='http://www.both.org/x/'><h3>2</h3></a>",
    );
    assert_eq!(
        get_source_urls(&TestRoute("public").search(&server.get_url(), "rust", None)),
        ["http://www.both.org/x/", "https://one.org/"]
    );
    // Startpage needs an extra request for its token.
    assert_eq!(server.get_requests().len(), 6);
}

#[test]
fn parallel_receives_a_top_level_domain_with_its_period() {
    let fields = TestRoute("parallel").capture_request_fields("tax site:.gov site:a.org -site:.mil");
    assert_eq!(
        fields["advanced_settings"]["source_policy"],
        json!({ "include_domains": [".gov", "a.org"], "exclude_domains": [".mil"] })
    );
}

#[test]
fn brave_receives_only_languages_that_it_accepts() {
    for (tag, expected) in
        [("id", None), ("fa", None), ("no", Some("nb")), ("pt-ao", Some("pt-br")), ("de-at", Some("de"))]
    {
        let fields = TestRoute("brave").capture_request_fields(&format!("rust lang:{tag}"));
        assert_eq!(fields["search_lang"].as_str(), expected, "{tag}");
    }
}

#[test]
fn deepseek_search_api_takes_a_query_of_at_most_128_characters() {
    let server = start_mock_server(200, r#"{"results":[{"url":"https://a.org/","title":"A","snippet":"About a"}]}"#);
    let endpoint = format!("{}/v1/tools/search", server.get_url());
    assert_eq!(get_source_urls(&TestRoute("deepseek").search(&endpoint, &"字".repeat(128), None)), ["https://a.org/"]);
    let response = TestRoute("deepseek").search(&endpoint, &"字".repeat(129), None);
    assert!(response.attempts[0].detail.contains("128 characters"));
    let requests = server.get_requests();
    assert_eq!(requests.len(), 1);
    assert_eq!(requests[0].get_target(), "/v1/tools/search");
    assert_eq!(requests[0].get_header("authorization"), Some(&*format!("Bearer {API_KEY}")));
    assert_eq!(parse_request_fields(&requests[0]), json!({ "query": "字".repeat(128), "count": 5 }));
}

#[test]
fn query_of_a_base_url_is_sent_and_only_its_credentials_are_redacted() {
    let result =
        json!({ "url": "https://stackoverflow.com/", "title": "2025-04-01-preview opensesameplease a81Bc7d2e9f04a" });
    let server = start_mock_server(200, &json!({ "results": [result] }).to_string());
    let query = "engines=stackoverflow&v=2025-04-01-preview&token=opensesameplease&x=a81Bc7d2e9f04a";
    let response = TestRoute("searxng").search(&format!("{}/?{query}", server.get_url()), "rust", None);
    assert_eq!(get_source_urls(&response), ["https://stackoverflow.com/"]);
    assert_eq!(response.sources[0].title, "2025-04-01-preview [key] [key]");
    assert_eq!(server.get_requests()[0].get_target(), format!("/search?{query}&q=rust&format=json&pageno=1"));
}
