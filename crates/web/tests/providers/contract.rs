//! Tests that run against every provider contract.

use std::collections::{BTreeMap, BTreeSet};

use jiff::ToSpan;

use super::*;
use crate::contracts::{ProviderContract, iter_contracts};

const PLAIN_QUERY: &str = "git push --force -O2 a | b std::vec error: url: invalid";
const DIRECTIVE_QUERY: &str = "rust site:a.org -site:b.org filetype:pdf lang:de";
const DATE_RANGE_QUERY: &str = "rust after:2024-01-02 before:2025-03-04";
const SYSTEM_PROMPT: &str =
    "Search the web for the user's query. Answer in a few sentences from what you find, and cite it.";

#[test]
fn every_provider_has_a_contract() {
    assert_eq!(
        iter_contracts().map(|contract| contract.route.get_provider_id()).collect::<BTreeSet<_>>(),
        quiver_web::list_provider_ids().collect()
    );
}

#[test]
fn each_provider_sends_expected_request() {
    // `public` sends its engines' requests.
    for contract in iter_contracts().filter(|contract| contract.route.0 != "public") {
        let week = Some(Recency::Week);
        for (query, recency, result_count, overrides) in [
            (PLAIN_QUERY, None, 5, "{}"),
            (DIRECTIVE_QUERY, week, 20, contract.directive_fields),
            (DATE_RANGE_QUERY, week, 20, contract.date_range_fields),
        ] {
            let server = start_mock_server(200, contract.empty_body);
            let case = format!("{}: {query}", contract.route.0);
            contract.route.search(&server.get_url(), query, recency);
            let request = server.get_requests().pop().expect(&case);
            let target = request.get_target();
            let path = if request.body.is_empty() { target.split('?').next().unwrap() } else { &target };
            assert_eq!(format!("{} {path}", request.method), contract.request_line, "{case}");

            let mut expected = expand_template(contract.plain_fields, query, result_count);
            merge_json(&mut expected, expand_template(overrides, query, result_count));
            assert_eq!(parse_request_fields(&request), expected, "{case}");

            let mut expected = contract
                .headers
                .replace("$KEY", API_KEY)
                .replace("$HOME", &server.get_url())
                .replace("$LANG", if query == DIRECTIVE_QUERY { "de" } else { "en" });
            if contract.route.0 == "jina" && query == DIRECTIVE_QUERY {
                expected += "\nx-site: a.org";
            }
            let expected: BTreeMap<_, _> = expected.lines().map(|line| line.split_once(": ").unwrap()).collect();
            let is_default_header = |name: &str, value: &str| {
                ["host", "content-length", "content-type", "accept-encoding"].contains(&name)
                    || value == "*/*"
                    || value.starts_with("quiver/")
            };
            let sent_headers = request.headers.iter().map(|(name, value)| (name.as_str(), value.expose()));
            assert_eq!(
                sent_headers.filter(|(name, value)| !is_default_header(name, value)).collect::<BTreeMap<_, _>>(),
                expected,
                "{case}"
            );
        }
    }
}

#[test]
fn each_provider_parses_result_and_drops_non_http_link() {
    for ProviderContract { route, success_body, expected_result, .. } in iter_contracts() {
        let response = route.search_with_response(200, success_body);
        assert_eq!(
            (get_first_outcome(&response), get_source_urls(&response)),
            (AttemptOutcome::Answered, vec!["https://a.org/"]),
            "{}",
            route.0
        );
        let source = response.sources[0].clone();
        let parts =
            [Some(source.title), source.snippet, source.published.map(|date| date.to_string()), response.answer];
        assert_eq!(parts.into_iter().flatten().collect::<Vec<_>>().join(" | "), *expected_result, "{}", route.0);
    }
}

#[test]
fn each_provider_distinguishes_empty_result_error_and_unknown_format() {
    for ProviderContract { route, empty_body, error_case: (status, error, expected), .. } in iter_contracts() {
        assert_eq!(
            get_first_outcome(&route.search_with_response(200, empty_body)),
            AttemptOutcome::Empty,
            "{}",
            route.0
        );
        assert_eq!(get_first_outcome(&route.search_with_response(*status, error)), *expected, "{}", route.0);
        assert_eq!(get_first_outcome(&route.search_with_response(503, "down")), AttemptOutcome::Failed, "{}", route.0);
        for malformed_body in ["<main><p>New look</p></main>", r#"{"hits":[1]}"#, r#"{"results":[{"#, "", "7"] {
            assert_eq!(
                get_first_outcome(&route.search_with_response(200, malformed_body)),
                AttemptOutcome::LayoutChanged,
                "{}: {malformed_body}",
                route.0
            );
        }
    }
}

#[test]
fn error_detail_never_contains_key() {
    for ProviderContract { route, .. } in iter_contracts().filter(|contract| contract.headers.contains("$KEY")) {
        // The second case puts the key at the offset where the detail is truncated.
        for (status, padding) in [(200, 0), (400, 140), (401, 0), (402, 0), (500, 0)] {
            let error = json!({ "error": { "message": format!("{} {API_KEY}", "x".repeat(padding)) } });
            let detail = &route.search_with_response(status, &error.to_string()).attempts[0].detail;
            assert!(!detail.is_empty() && !detail.contains(&API_KEY[..6]), "{} {status}: {detail}", route.0);
        }
    }
}

#[test]
fn no_provider_follows_cross_origin_redirect() {
    let other = start_mock_server(200, "{}");
    let location = other.get_url();
    let server = MockServer::start(move |_| MockResponse::new(307, "").with_header("location", &location));
    for ProviderContract { route, .. } in iter_contracts() {
        assert!(route.search(&server.get_url(), "rust", None).provider.is_none(), "{}", route.0);
    }
    assert_eq!(other.count_connections(), 0);
}

fn expand_template(template: &str, query: &str, result_count: usize) -> Value {
    let week_ago = jiff::Timestamp::now().to_zoned_datetime(jiff::tz::TimeZone::UTC).date() - 7.days();
    let values = [
        ("$QUERY", query),
        ("$COUNT", &result_count.to_string()),
        ("$WEEK_AGO", &week_ago.to_string()),
        ("$PROMPT", SYSTEM_PROMPT),
        ("$SITED", "rust site:a.org -site:b.org"),
    ];
    let text = values.iter().fold(template.to_owned(), |text, (name, value)| text.replace(name, value));
    serde_json::from_str(&text).expect(template)
}

fn merge_json(base: &mut Value, overrides: Value) {
    match (base, overrides) {
        (base @ Value::Object(_), Value::Object(overrides)) => {
            for (name, value) in overrides {
                merge_json(&mut base[name], value);
            }
        }
        (Value::Array(base), Value::Array(overrides)) => {
            for (base, value) in base.iter_mut().zip(overrides) {
                merge_json(base, value);
            }
        }
        (base, overrides) => *base = overrides,
    }
}
