use std::sync::{Condvar, Mutex};
use std::time::Duration;

use quiver_github::{Client, Document, Error, Remote, Settings};
use quiver_http::Request;
use quiver_http::testing::{MockResponse, MockServer};
use serde_json::{Value, json};

const TIMESTAMP: &str = "2026-03-01T09:30:00Z";
const EDIT_PATCH: &str =
    "diff --git a/a b.rs b/a b.rs\n--- a/a b.rs\t\n+++ b/a b.rs\t\n@@ -1 +1,2 @@\n--- old\n+++ new\n+more\n";
const RENAME_PATCH: &str =
    "diff --git a/x \"b/\\303\\251\"\nsimilarity index 100%\nrename from x\nrename to \"\\303\\251\"\n";

fn fetch_with_token(client: &Client, server: &MockServer, token: &str, url: &str) -> Result<Document, Error> {
    let get_variable = |name: &str| Some(if name == "GITHUB_ENTERPRISE_TOKEN" { token } else { "" }.into());
    let settings = Settings {
        api_url: Some(&server.get_url().into()),
        get_variable: &get_variable,
        list_remotes: &|| {
            vec![Remote { name: "origin".into(), url: "git@github.com:o/r.git".into(), gh_resolved: None }]
        },
        cancellation: &quiver_os::CancellationToken::default(),
    };
    client.fetch(url, &settings)
}

fn fetch_document(server: &MockServer, url: &str) -> Result<Document, Error> {
    fetch_with_token(&Client::default(), server, "secret", url)
}

fn create_json_reply(body: Value) -> MockResponse {
    MockResponse::new(200, body.to_string())
}

fn get_endpoint_path(request: &Request) -> String {
    request.get_target().replace("/repos/o/r/", "").replace("?per_page=100", "")
}

fn create_item(number: u64, extra_fields: Value) -> Value {
    let mut item = json!({"number": number, "title": "Retry", "state": "closed", "user": {"login": "ann"}, "body": null, "labels": [], "updated_at": TIMESTAMP, "html_url": "https://github.com/o/r/pull/7"});
    item.as_object_mut().unwrap().extend(extra_fields.as_object().unwrap().clone());
    item
}

#[test]
fn a_pull_request_is_fetched_concurrently() {
    let count = Mutex::new(0);
    let changed = Condvar::new();
    let server = MockServer::start(move |request| {
        // No response is sent until four requests are waiting.
        *count.lock().unwrap() += 1;
        changed.notify_all();
        assert!(
            !changed
                .wait_timeout_while(count.lock().unwrap(), Duration::from_secs(20), |count| *count < 4)
                .unwrap()
                .1
                .timed_out()
        );
        create_json_reply(match &*get_endpoint_path(request) {
            "pulls/7" => create_item(
                7,
                json!({"merged_at": TIMESTAMP, "body": "Why\r\nnot", "head": {"ref": "fix", "sha": "abc"}, "base": {"ref": "main", "sha": "def"}}),
            ),
            "pulls/7/reviews" => {
                json!([{"id": 1, "user": {"login": "bo"}, "body": "", "state": "CHANGES_REQUESTED", "submitted_at": TIMESTAMP}, {"id": 2, "body": "", "state": "COMMENTED"}])
            }
            "pulls/7/comments" => {
                json!([{"id": 3, "user": {"login": "bo"}, "body": "Typo", "path": "a.rs", "line": null, "original_line": 4, "created_at": TIMESTAMP}])
            }
            "issues/7/comments" => json!([{"id": 4, "user": null, "body": "Thanks", "created_at": TIMESTAMP}]),
            "commits/abc/check-runs" => {
                json!({"total_count": 1, "check_runs": [{"name": "test", "status": "completed", "conclusion": "failure"}]})
            }
            "commits/abc/status" => {
                json!({"state": "pending", "statuses": [{"context": "deploy", "state": "pending", "target_url": null}]})
            }
            other => panic!("{other}"),
        })
    });
    let expected = format!(
        "# Retry (#7)\n\nState: merged\nAuthor: @ann\nUpdated: {TIMESTAMP}\nBranches: fix into main\nURL: https://github.com/o/r/pull/7\n\nWhy\nnot\n\n\
         ## Checks (2)\n- test: failure\n- deploy: pending\n\n## Reviews (1)\n\n### @bo changes requested, {TIMESTAMP}\n\n\
         ## Inline comments (1)\n\n### @bo on a.rs:4 (outdated), {TIMESTAMP}\n\nTypo\n\n## Comments (1)\n\n### @ghost, {TIMESTAMP}\n\nThanks\n"
    );
    assert_eq!(fetch_document(&server, "pr://7").unwrap().text, expected);
    assert!(!fetch_document(&server, "pr://7?comments=0").unwrap().text.contains("###"));
}

#[test]
fn lists_are_filtered_across_pages() {
    let server = MockServer::start(|request| match &*get_endpoint_path(request) {
        "/page2" => create_json_reply(json!([create_item(1, json!({"pull_request": {"merged_at": TIMESTAMP}}))])),
        _ => create_json_reply(json!([
            create_item(3, json!({})),
            create_item(2, json!({"pull_request": {"merged_at": null}}))
        ]))
        .with_header("link", r#"</last>; rel="last", </page2>; rel="next""#),
    });
    let text = fetch_document(&server, "pr://o/r?state=merged&author=ann&label=C#").unwrap().text;
    assert_eq!(text, format!("# Pull requests of o/r (merged): 1\npr://o/r/1 [merged] Retry (@ann, {TIMESTAMP})\n"));
    assert_eq!(
        get_endpoint_path(&server.get_requests()[0]),
        "issues?state=closed&creator=ann&labels=C%23&per_page=100"
    );
    assert!(fetch_document(&server, "issue://?state=all").unwrap().text.contains(": 1\nissue://o/r/3 "));
}

#[test]
fn a_diff_is_downloaded_once_for_each_token() {
    let server = MockServer::start(|request| match request.get_header("if-none-match") {
        Some("\"1\"") => MockResponse::new(304, ""),
        _ => MockResponse::new(200, [EDIT_PATCH, RENAME_PATCH].concat()).with_header("etag", "\"1\""),
    });
    let client = Client::default();
    let fetch_text = |token, url| fetch_with_token(&client, &server, token, url).map(|document| document.text);
    let list = "1. a b.rs (modified, +2 -1)\n2. é (renamed, +0 -0)\n\n";
    assert!(fetch_text("a", "pr://7/diff").unwrap().ends_with(&[list, EDIT_PATCH, RENAME_PATCH].concat()));
    assert_eq!(fetch_text("a", "pr://7/diff/all").unwrap(), [EDIT_PATCH, RENAME_PATCH].concat());
    assert_eq!(fetch_text("b", "pr://7/diff/2").unwrap(), RENAME_PATCH);
    assert!(fetch_text("", "pr://7/diff/3").unwrap_err().to_string().contains("no file 3"));
    let revalidated: Vec<bool> =
        server.get_requests().iter().map(|request| request.get_header("if-none-match").is_some()).collect();
    assert_eq!(revalidated, [false, true, false, false]);
}

#[test]
fn oversized_diff_is_rebuilt_from_file_list() {
    let server = MockServer::start(|request| match &*get_endpoint_path(request) {
        _ if request.get_header("accept") == Some("application/vnd.github.diff") => {
            MockResponse::new(406, r#"{"errors":[{"code":"too_large"}]}"#)
        }
        "pulls/7" => create_json_reply(create_item(7, json!({"changed_files": 3001}))),
        _ => create_json_reply(
            json!([{"filename": "a", "status": "added", "additions": 1, "deletions": 0, "patch": "@@ -0,0 +1 @@\n+x"}]),
        ),
    });
    let document = fetch_document(&server, "pr://7/diff/all").unwrap();
    assert_eq!(document.text, "diff --git a/a b/a\n--- /dev/null\n+++ b/a\n@@ -0,0 +1 @@\n+x\n");
    assert!(document.notes[1].contains("1 of the 3001 files"));
}

#[test]
fn cross_origin_links_and_redirects_are_not_followed() {
    let other = MockServer::start(|_| create_json_reply(json!([])));
    let other_url = other.get_url();
    let server = MockServer::start(move |request| match &*get_endpoint_path(request) {
        "pulls/7" => MockResponse::new(301, "").with_header("location", &other_url),
        _ => create_json_reply(json!([])).with_header("link", format!(r#"<{other_url}>; rel="next""#)),
    });
    for url in ["pr://7/diff", "pr://"] {
        assert!(fetch_document(&server, url).unwrap_err().to_string().contains("another server"));
    }
    assert_eq!(other.count_connections(), 0);
}

#[test]
fn each_error_has_distinct_message() {
    let server = MockServer::start(|request| match &*get_endpoint_path(request) {
        "issues/1" => MockResponse::new(403, "")
            .with_header("x-ratelimit-remaining", "0")
            .with_header("x-ratelimit-reset", "1772357400"),
        "issues/2" => MockResponse::new(429, "").with_header("retry-after", "30"),
        "issues/3" => MockResponse::new(200, "<html>"),
        other => MockResponse::new(other[7..].parse().unwrap_or(500), r#"{"message": "No secret"}"#),
    });
    for (url, expected) in [
        ("issue://1", TIMESTAMP),
        ("issue://2", "in 30 seconds"),
        ("issue://3", "not what GitHub's API sends"),
        ("issue://401", "rejected the token from GITHUB_ENTERPRISE_TOKEN"),
        ("issue://403", "403: No [token]"),
        ("issue://404", "cannot find issue://404 in o/r"),
        ("issue://7/diff", "diff of an issue"),
        ("issue://?state=merged", "the states are"),
        ("pr://7/diff/0", "number from 1"),
        ("pr://o/../7", "invalid host, owner or repository"),
    ] {
        let error = fetch_document(&server, url).unwrap_err().to_string();
        assert!(error.contains(expected), "{url}: {error}");
    }
}
