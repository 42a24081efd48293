//! Tests the requests and the response parsing of each provider against a loopback server.

mod contract;
mod contracts;
mod quirks;

use std::time::Duration;

use quiver_http::Request;
use quiver_http::testing::{MockResponse, MockServer};
use quiver_os::CancellationToken;
use quiver_web::{AttemptOutcome, Query, Recency, SearchRequest, SearchResponse, Searcher, Settings};
use serde_json::{Map, Value, json};

const API_KEY: &str = "sk-secret-0123456789";

/// A provider's id, or `id-keyless`.
#[derive(Clone, Copy)]
struct TestRoute(&'static str);

impl TestRoute {
    fn get_provider_id(self) -> &'static str {
        self.0.trim_end_matches("-keyless")
    }

    /// Searches with `base` as the base URL of every provider, so that no request leaves loopback.
    fn search(self, base: &str, query: &str, recency: Option<Recency>) -> SearchResponse {
        let mut settings = json!({});
        settings["baseUrls"] =
            quiver_web::list_provider_ids().map(|id| (id.to_owned(), json!(base))).collect::<Map<_, _>>().into();
        if self.0 == self.get_provider_id() {
            settings["keys"] = json!({ self.0: API_KEY });
        }
        let chain = serde_json::from_value::<Settings>(settings)
            .unwrap()
            .build_chain(Some(self.get_provider_id()), &|_| None)
            .unwrap();
        let request = SearchRequest {
            query: Query::parse(query).unwrap(),
            recency,
            limit: 5,
            chain,
            timeout: Duration::from_secs(20),
        };
        Searcher::default().search(&request, &CancellationToken::default())
    }

    fn search_with_response(self, status: u16, body: &str) -> SearchResponse {
        self.search(&start_mock_server(status, body).get_url(), "rust", None)
    }

    /// Returns the fields of the last request that is sent for `query`.
    fn capture_request_fields(self, query: &str) -> Value {
        let server = start_mock_server(200, "{}");
        self.search(&server.get_url(), query, None);
        parse_request_fields(server.get_requests().last().unwrap())
    }
}

fn start_mock_server(status: u16, body: &str) -> MockServer {
    let body = body.to_owned();
    MockServer::start(move |_| MockResponse::new(status, body.clone()))
}

/// Returns the query parameters, form fields or JSON body of `request`.
fn parse_request_fields(request: &Request) -> Value {
    let parse_pairs = |text: &[u8]| url::form_urlencoded::parse(text).into_owned().collect::<Value>();
    match request.get_header("content-type") {
        Some("application/json") => serde_json::from_slice(&request.body).unwrap(),
        Some("application/x-www-form-urlencoded") => parse_pairs(&request.body),
        _ => parse_pairs(request.get_target().split_once('?').unwrap_or_default().1.as_bytes()),
    }
}

fn get_first_outcome(response: &SearchResponse) -> AttemptOutcome {
    response.attempts[0].outcome
}

fn get_source_urls(response: &SearchResponse) -> Vec<&str> {
    response.sources.iter().map(|source| source.url.as_str()).collect()
}
