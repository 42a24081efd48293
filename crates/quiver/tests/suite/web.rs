//! Tests the provider chain, with one loopback server in place of every provider.

use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use quiver_http::testing::{MockResponse, MockServer};
use quiver_http::{Request, Url};
use serde_json::{Value, json};

use crate::repo::{CommandOutput, Engine, Repo, ToolResponse, wait_until};

const API_KEY: &str = "s3cret-0123456789";
const KEYLESS_PROVIDERS: &str = "exa tavily firecrawl parallel duckduckgo startpage ecosia google mojeek";

struct WebFixture {
    repo: Repo,
    server: MockServer,
    key_variables: Vec<&'static str>,
}

impl WebFixture {
    /// Creates a fixture with `settings` in `[web]` and the key in each of `variables`. searxng gets a base URL only if
    /// `settings` names it.
    fn new(
        settings: &str,
        variables: &[&'static str],
        reply: impl Fn(&str, &Request) -> MockResponse + Send + Sync + 'static,
    ) -> WebFixture {
        let server = MockServer::start(move |request| reply(&get_provider_id(request), request));
        let web = WebFixture { repo: Repo::new(&[]), server, key_variables: variables.to_vec() };
        // The ids come from the binary, so that a new provider cannot keep its real base URL.
        let findings = web.run_quiver(&["doctor", "--json"]).parse_json()["findings"].take();
        let ids =
            findings.as_array().unwrap().iter().filter_map(|finding| finding["topic"].as_str()?.strip_prefix("web: "));
        let ids = ids.filter(|&id| id != "searxng" || settings.contains(id));
        let base_urls: String = ids.map(|id| format!("baseUrls.{id} = '{}/{id}'\n", web.server.get_url())).collect();
        assert!(base_urls.contains("duckduckgo"));
        web.repo.write_config(format!("[web]\n{settings}\n{base_urls}"));
        web
    }

    /// Creates a chain of brave, which responds with `reply`, and a working searxng.
    fn with_brave_reply(reply: impl Fn(&Request) -> MockResponse + Send + Sync + 'static) -> WebFixture {
        let reply = move |id: &str, request: &Request| {
            if id == "brave" { reply(request) } else { create_single_result_reply() }
        };
        WebFixture::new("order = ['brave', 'searxng']", &["BRAVE_API_KEY"], reply)
    }

    fn create_command(&self, arguments: &[&str]) -> Command {
        let mut command = self.repo.create_quiver_command(arguments);
        for (name, _) in std::env::vars_os() {
            let upper = name.to_string_lossy().to_uppercase();
            if ["_KEY", "_TOKEN", "_PROXY", "_BASE_URL", "SEARXNG_"].iter().any(|part| upper.contains(part)) {
                command.env_remove(name);
            }
        }
        command.envs(self.key_variables.iter().map(|name| (name, API_KEY)));
        command
    }

    fn run_quiver(&self, arguments: &[&str]) -> CommandOutput {
        CommandOutput::from_command(&mut self.create_command(arguments))
    }

    fn start_engine(&self) -> Engine {
        Engine::start(&mut self.create_command(&["mcp", "--structured", "--no-index"]))
    }

    /// Returns the provider id of each request so far, separated by spaces.
    fn get_requested_providers(&self) -> String {
        self.server.get_requests().iter().map(get_provider_id).collect::<Vec<_>>().join(" ")
    }
}

fn get_provider_id(request: &Request) -> String {
    request.get_target().split(['/', '?']).nth(1).unwrap().to_owned()
}

fn get_query_parameter(request: &Request, name: &str) -> String {
    Url::parse(&request.url).unwrap().query_pairs().find(|(parameter_name, _)| parameter_name == name).unwrap().1.into()
}

/// Returns a response with `results` that is valid for brave, kagi, searxng and tavily.
fn create_results_reply(results: Value) -> MockResponse {
    MockResponse::new(
        200,
        json!({"results": results, "web": {"results": results}, "data": {"search": results}}).to_string(),
    )
}

fn create_single_result_reply() -> MockResponse {
    create_results_reply(json!([{"url": "https://a.org/", "title": "A"}]))
}

fn call_web_search(engine: &mut Engine, query: &str) -> ToolResponse {
    engine.call_tool("web_search", json!({ "query": query }))
}

fn send_search_request(engine: &mut Engine, id: u64) {
    let params = json!({"name": "web_search", "arguments": {"query": format!("query {id}")}});
    engine.send_message(json!({"id": id, "method": "tools/call", "params": params}));
}

#[track_caller]
fn format_attempts(response: &ToolResponse) -> String {
    let attempts = response.structured_content["attempts"].as_array().unwrap_or_else(|| panic!("{}", response.text));
    let descriptions =
        attempts.iter().map(|attempt| format!("{} {}", attempt["provider"], attempt["outcome"]).replace('"', ""));
    descriptions.collect::<Vec<_>>().join(", ")
}

#[test]
fn default_chain_uses_search_keys_and_ignores_model_keys() {
    let model_key_variables = ["ANTHROPIC_API_KEY", "OPENAI_API_KEY", "GEMINI_API_KEY", "XAI_API_KEY", "ZAI_API_KEY"];
    for (settings, variables, expected) in [
        ("", &[][..], KEYLESS_PROVIDERS.to_owned()),
        ("", &model_key_variables, KEYLESS_PROVIDERS.to_owned()),
        ("", &["MOONSHOT_API_KEY"], KEYLESS_PROVIDERS.to_owned()),
        (
            "",
            &["BRAVE_API_KEY", "KAGI_API_KEY", "DEEPSEEK_API_KEY"],
            format!("kagi brave {KEYLESS_PROVIDERS} deepseek"),
        ),
        ("", &["TAVILY_API_KEY"], KEYLESS_PROVIDERS.replace("exa tavily", "tavily exa")),
        ("", &["ANTHROPIC_SEARCH_API_KEY"], format!("anthropic {KEYLESS_PROVIDERS}")),
        ("exclude = ['Exa', 'brave']", &["BRAVE_API_KEY"], KEYLESS_PROVIDERS.replace("exa ", "")),
        (
            "order = ['xai', 'kagi', 'searxng', 'xai', 'exa']\nexclude = ['exa']",
            &model_key_variables,
            "xai searxng".to_owned(),
        ),
    ] {
        let web = WebFixture::new(settings, variables, |_, _| MockResponse::new(500, ""));
        let output = web.run_quiver(&["web", "x"]);
        // Startpage needs an extra request for its form.
        let requested_providers = web.get_requested_providers().replace("startpage startpage", "startpage");
        assert_eq!((output.exit_code, requested_providers), (2, expected.clone()), "{variables:?}: {}", output.stderr);
        for id in expected.split(' ') {
            assert!(output.stderr.contains(&format!("{id} failed")), "{}", output.stderr);
        }
    }
}

#[test]
fn explicit_provider_runs_alone_and_must_be_in_the_configured_order() {
    let web = WebFixture::new("", &["ANTHROPIC_API_KEY"], |_, _| MockResponse::new(500, ""));
    web.run_quiver(&["web", "-p", "anthropic", "x"]);
    assert!(web.run_quiver(&["web", "-p", "kagi", "x"]).stderr.contains("kagi has no key: set KAGI_API_KEY"));
    assert_eq!(web.get_requested_providers(), "anthropic");
    assert_eq!(web.server.get_requests()[0].get_header("x-api-key"), Some(API_KEY));

    let web = WebFixture::with_brave_reply(|_| create_single_result_reply());
    assert!(web.run_quiver(&["web", "-p", "exa", "x"]).stderr.contains("exa is not in the configured order"));
    assert!(web.run_quiver(&["web", "-p", "bravo", "x"]).stderr.contains("Did you mean `brave`?"));
    assert!(web.run_quiver(&["web", " "]).stderr.contains("it is empty"));
    assert!(web.run_quiver(&["web", &"x".repeat(2001)]).stderr.contains("over 2000 characters"));
    assert_eq!(web.get_requested_providers(), "");
}

#[test]
fn hanging_provider_is_hedged_by_a_free_one_and_enters_cooldown() {
    let reply = |id: &str, _: &Request| if id == "kagi" { MockResponse::Hang } else { create_single_result_reply() };
    let web = WebFixture::new("order = ['kagi', 'brave', 'searxng']", &["KAGI_API_KEY", "BRAVE_API_KEY"], reply);
    let mut engine = web.start_engine();
    assert_eq!(format_attempts(&call_web_search(&mut engine, "one")), "kagi timed-out, searxng answered");
    assert!(call_web_search(&mut engine, "two").text.contains("In cooldown: kagi (timed-out, for "));
    assert_eq!(web.get_requested_providers(), "kagi searxng brave");
}

#[test]
fn paid_providers_never_run_concurrently_even_at_the_deadline() {
    let reply = |id: &str, _: &Request| if id == "kagi" { MockResponse::Hang } else { create_single_result_reply() };
    let web = WebFixture::new("order = ['kagi', 'brave']\ntimeoutMs = 3500", &["KAGI_API_KEY", "BRAVE_API_KEY"], reply);
    let mut engine = web.start_engine();
    let response = call_web_search(&mut engine, "one");
    assert!(
        response.expect_error().contains("kagi timed-out. `[web] timeoutMs` left no time to ask brave"),
        "{response:?}"
    );
    assert_eq!(web.get_requested_providers(), "kagi");
    assert_eq!(format_attempts(&call_web_search(&mut engine, "two")), "brave answered");
}

#[test]
fn fallback_provider_interrupted_by_the_deadline_gets_no_cooldown() {
    let reply = |_: &str, request: &Request| {
        if request.url.contains("q=two") { create_single_result_reply() } else { MockResponse::Hang }
    };
    let web = WebFixture::new("order = ['brave', 'searxng']\ntimeoutMs = 3500", &["BRAVE_API_KEY"], reply);
    let mut engine = web.start_engine();
    assert!(call_web_search(&mut engine, "one").expect_error().contains("brave timed-out; searxng timed-out"));
    assert_eq!(format_attempts(&call_web_search(&mut engine, "two")), "searxng answered");
}

#[test]
fn only_retry_after_is_enforced_when_all_providers_are_in_cooldown() {
    let web = WebFixture::new("order = ['brave', 'searxng']", &["BRAVE_API_KEY"], |id, _| match id {
        "brave" => MockResponse::new(429, "").with_header("retry-after", "900"),
        _ => MockResponse::new(500, ""),
    });
    let mut engine = web.start_engine();
    assert!(
        call_web_search(&mut engine, "one")
            .expect_error()
            .contains("brave rate-limited (HTTP 429); searxng failed (HTTP 500)")
    );
    assert!(call_web_search(&mut engine, "two").expect_error().contains("In cooldown: brave (rate-limited, for "));
    assert_eq!(web.get_requested_providers(), "brave searxng searxng");
}

#[test]
fn brave_request_is_retried_after_a_rate_limit() {
    let count = AtomicUsize::new(0);
    let rate_limit_body = r#"{"error": {"code": "RATE_LIMITED", "detail": "Over the quota; add credit"}}"#;
    let web = WebFixture::with_brave_reply(move |_| {
        if count.fetch_add(1, SeqCst) == 0 {
            MockResponse::new(429, rate_limit_body)
        } else {
            create_single_result_reply()
        }
    });
    assert_eq!(format_attempts(&call_web_search(&mut web.start_engine(), "x lang:zh")), "brave answered");
    assert_eq!(web.get_requested_providers(), "brave brave");
    assert_eq!(get_query_parameter(&web.server.get_requests()[1], "search_lang"), "zh-hans");
}

#[test]
fn concurrent_queries_to_one_provider_are_serialized() {
    let in_flight_count = AtomicUsize::new(0);
    let web = WebFixture::new("order = ['brave']", &["BRAVE_API_KEY"], move |_, _| {
        let is_alone = in_flight_count.fetch_add(1, SeqCst) == 0;
        std::thread::sleep(Duration::from_millis(100));
        in_flight_count.fetch_sub(1, SeqCst);
        if is_alone { create_single_result_reply() } else { MockResponse::new(500, "") }
    });
    let mut engine = web.start_engine();
    for id in 70..73 {
        send_search_request(&mut engine, id);
    }
    for _ in 70..73 {
        assert_eq!(engine.receive_message()["result"]["structuredContent"]["provider"], "brave");
    }
}

#[test]
fn only_nonempty_results_are_cached_and_keyed_by_all_arguments() {
    let reply = |_: &str, request: &Request| {
        if request.url.contains("q=none") { create_results_reply(json!([])) } else { create_single_result_reply() }
    };
    let web = WebFixture::new("order = ['searxng']", &[], reply);
    let mut engine = web.start_engine();
    assert_eq!(call_web_search(&mut engine, "x").text, call_web_search(&mut engine, "x").text);
    assert_eq!(web.server.get_requests().len(), 1);
    engine.call_tool("web_search", json!({"query": "x", "recency": "day"}));
    engine.call_tool("web_search", json!({"query": "x", "limit": 3}));
    for _ in 0..2 {
        assert_eq!(call_web_search(&mut engine, "none").text, "No results from searxng");
    }
    assert_eq!(web.server.get_requests().len(), 5);
    assert_eq!(web.run_quiver(&["web", "none"]).exit_code, 1);
}

#[test]
fn cancelled_search_causes_no_fallback_and_no_cooldown() {
    let web = WebFixture::with_brave_reply(|request| {
        if request.url.contains("q=query") { MockResponse::Hang } else { create_single_result_reply() }
    });
    let mut engine = web.start_engine();
    send_search_request(&mut engine, 77);
    wait_until(|| web.get_requested_providers() == "brave");
    engine.send_message(json!({"method": "notifications/cancelled", "params": {"requestId": 77}}));
    // This control search hangs too, and is not cancelled. It starts later, so by the time it has fallen back to
    // searxng, the first search would have done so. It has its own process, and so its own cooldowns.
    assert!(web.run_quiver(&["web", "query control"]).stdout.starts_with("1 result from searxng"));
    assert_eq!(format_attempts(&call_web_search(&mut engine, "next")), "brave answered");
    assert_eq!(web.get_requested_providers(), "brave brave searxng brave");
}

#[test]
fn invalid_response_is_reported_and_the_next_provider_is_used() {
    type ReplyCase = (fn() -> MockResponse, &'static str);
    let cases: [ReplyCase; 8] = [
        (|| MockResponse::InfiniteBody, "failed (the response is larger than"),
        (|| MockResponse::new(200, vec![b' '; 5 << 20]), "failed (the response is larger than"),
        (|| MockResponse::new(200, "{\"web\": "), "layout-changed"),
        (|| MockResponse::Raw(b"nonsense\r\n\r\n".into()), "failed (the response from 127.0.0.1"),
        (|| create_results_reply(json!([{"url": "javascript:void(0)"}, {"url": "file:///a"}])), "empty"),
        (|| MockResponse::new(402, ""), "out-of-credit"),
        (|| MockResponse::new(401, json!({"message": &API_KEY[..9]}).to_string()), "unauthorised (HTTP 401)"),
        (
            || MockResponse::new(500, json!({"message": format!("bad {API_KEY}")}).to_string()),
            "failed (HTTP 500: bad [key])",
        ),
    ];
    for (reply, expected) in cases {
        let output = WebFixture::with_brave_reply(move |_| reply()).run_quiver(&["web", "x"]);
        assert!(
            output.stdout.starts_with("1 result from searxng") && output.stdout.contains(&format!("brave {expected}")),
            "{output:?}"
        );
        assert!(!format!("{output:?}").contains("s3cret"), "{output:?}");
    }
}

#[test]
fn api_key_is_not_sent_on_a_cross_origin_redirect() {
    let other = MockServer::start(|_| create_single_result_reply());
    let location = other.get_url();
    let web = WebFixture::with_brave_reply(move |_| MockResponse::new(307, "").with_header("location", &location));
    assert_eq!(format_attempts(&call_web_search(&mut web.start_engine(), "x")), "brave failed, searxng answered");
    assert_eq!(other.count_connections(), 0);
}

#[test]
fn a_config_error_quotes_no_key() {
    let web = WebFixture::new("", &[], |_, _| create_single_result_reply());
    for line in
        ["keys = 'K'", "keys.brave = ['K']", "keys.brave = K", "keys.brave = 'K", "keys.K = 'brave'", "order = 'K'"]
    {
        web.repo.write_config(format!("[web]\n{}\n", line.replace('K', API_KEY)));
        let output = web.run_quiver(&["doctor"]);
        assert!(output.exit_code != 0 && format!("{output:?}").contains("config.toml"), "{line}: {output:?}");
        assert!(!format!("{output:?}").contains("s3cret"), "{line}: {output:?}");
    }
}

#[test]
fn doctor_reports_key_sources_without_sending_requests() {
    let variables = ["BRAVE_API_KEY", "XAI_API_KEY"];
    let web = WebFixture::new(&format!("keys.kagi = '{API_KEY}'"), &variables, |_, _| create_single_result_reply());
    let stdout = web.run_quiver(&["doctor"]).stdout;
    for line in [
        "web: tries kagi, brave, exa,",
        "ok      web: kagi: key from the config\n",
        "ok      web: brave: key from BRAVE_API_KEY in the environment\n",
        "off     web: xai: key from XAI_API_KEY in the environment; used only when named\n",
        "off     web: jina: has no key: set JINA_API_KEY\n",
    ] {
        assert!(stdout.contains(line) && !stdout.contains(API_KEY), "{stdout}");
    }
    assert_eq!(web.get_requested_providers(), "");
    let output =
        WebFixture::new("order = ['kagi']", &variables, |_, _| create_single_result_reply()).run_quiver(&["doctor"]);
    assert_eq!(output.exit_code, 1);
    assert!(output.stdout.contains("XAI_API_KEY in the environment; not in `[web] order`\n"), "{output:?}");
}

#[test]
fn query_is_sent_verbatim_and_results_are_filtered_before_truncation() {
    let web = WebFixture::with_brave_reply(|_| {
        create_results_reply(json!([{"url": "https://b.org/"}, {"url": "https://a.org/"}]))
    });
    for query in ["git push --force", "gcc -O2 warning", "error: url: invalid", "a | b", "std::vec"] {
        web.run_quiver(&["web", query]);
        assert_eq!(get_query_parameter(&web.server.get_requests().pop().unwrap(), "q"), query);
    }
    assert_eq!(
        web.run_quiver(&["web", "-n1", "--", "x", "-site:b.org"]).stdout,
        "1 result from brave\n\n[1] https://a.org/\n"
    );
    assert!(web.run_quiver(&["web", "x site:c.org"]).stdout.contains("No result met site:c.org"));
}

#[test]
fn bot_challenge_forbidden_and_empty_responses_trigger_fallback() {
    for status in [200, 202] {
        let order = "order = ['duckduckgo', 'searxng', 'zai', 'tavily']";
        let web = WebFixture::new(order, &["ZAI_API_KEY"], move |id, _| match id {
            "duckduckgo" => MockResponse::new(status, "<div class='anomaly-modal'></div>"),
            "searxng" => MockResponse::new(403, "<h1>Forbidden</h1>"),
            "zai" => MockResponse::new(200, json!({"result": {"content": [{"text": "\"[]\""}]}}).to_string()),
            _ => create_single_result_reply(),
        });
        let response = call_web_search(&mut web.start_engine(), "x");
        assert_eq!(format_attempts(&response), "duckduckgo blocked, searxng blocked, zai empty, tavily answered");
        assert!(response.text.contains("add `json` to `search.formats`"));
    }
}

#[test]
fn gemini_redirect_links_are_resolved_before_filtering() {
    let web = WebFixture::new("order = ['gemini']", &["GEMINI_API_KEY"], |_, request| {
        if let Some((_, host)) = request.url.split_once("/link/") {
            return MockResponse::new(302, "").with_header("location", format!("https://{host}/"));
        }
        let link = |host| Url::parse(&request.url).unwrap().join(&format!("/link/{host}")).unwrap().to_string();
        let chunks = ["b.org", "a.org"].map(|host| json!({"web": {"uri": link(host), "title": "T"}}));
        MockResponse::new(200, json!({"candidates": [{"groundingMetadata": {"groundingChunks": chunks}}]}).to_string())
    });
    assert_eq!(web.run_quiver(&["web", "x site:a.org"]).stdout, "1 result from gemini\n\n[1] T\nhttps://a.org/\n");
}

#[test]
fn documented_example_matches_output() {
    let web = WebFixture::new("order = ['brave', 'searxng']\nkeys.brave = 'stale'", &[], |id, _| match id {
        "brave" => MockResponse::new(401, ""),
        _ => create_results_reply(json!([{"url": "https://a.org/"}, {
            "url": "https://docs.rs/tokio/latest/tokio/macro.select.html",
            "title": "select in tokio",
            "content": "Waits on several branches, and cancels the rest.",
            "publishedDate": "2026-03-01T00:00:00",
        }])),
    });
    crate::docs::assert_examples_match(&web.repo, "web_search", include_str!("../../../../docs/web.md"));
}

#[test]
fn repeated_rate_limits_are_not_reported_as_a_timeout() {
    let web = WebFixture::with_brave_reply(|_| MockResponse::new(429, "").with_header("retry-after", "2"));
    assert_eq!(format_attempts(&call_web_search(&mut web.start_engine(), "x")), "brave rate-limited, searxng answered");
}

#[test]
fn general_base_url_receives_only_the_general_key() {
    for (settings, variable, is_sent) in [
        ("", "ANTHROPIC_API_KEY", true),
        ("", "ANTHROPIC_SEARCH_API_KEY", false),
        ("keys.anthropic = 'configured'", "ANTHROPIC_API_KEY", false),
    ] {
        let web = WebFixture::new("", &[variable], |_, _| MockResponse::new(500, ""));
        web.repo.write_config(format!("[web]\norder = ['anthropic']\n{settings}"));
        let mut command = web.create_command(&["web", "x"]);
        // The proxy keeps the request on loopback even if the base URL is disregarded.
        let output = CommandOutput::from_command(
            command.env("ANTHROPIC_BASE_URL", web.server.get_url()).env("ALL_PROXY", web.server.get_url()),
        );
        assert_eq!(web.server.get_requests().len(), usize::from(is_sent), "{variable}: {output:?}");
        assert_eq!(output.stderr.contains("set `[web] baseUrls.anthropic`"), !is_sent, "{output:?}");
    }
}
