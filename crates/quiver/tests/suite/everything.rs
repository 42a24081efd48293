//! Tests the choice between Everything and the index. Each test sets its own port, so none queries a real Everything.

use quiver_http::testing::{MockResponse, MockServer};
use serde_json::{Value, json};

use crate::repo::Repo;

const TOOL: &str = "everything_search";

#[test]
fn running_everything_server_is_used_unless_backend_is_index() {
    let server = start_mock_everything_server();
    let repo = create_disk_repo(&server, "");
    let response = repo.call_tool(TOOL, json!({ "query": "report", "maxResults": 1, "sort": "size" }));
    assert_eq!(
        (&response.structured_content["channel"], &response.structured_content["truncated"]),
        (&json!("http"), &json!(true))
    );
    assert!(response.text.contains("1 of 7 result(s)") && response.text.contains(r"D:\a\report.pdf  [2.0 KB, 2026-0"));
    assert!(server.get_requests()[0].get_target().contains("sort=size&ascending=0"));
    assert_eq!(get_everything_diagnostic(&repo)["level"], "ok");

    // HTTP has no creation dates, and there is no es.exe.
    #[cfg(unix)]
    assert_eq!(
        repo.call_tool(TOOL, json!({ "query": "report", "dateCreated": true })).structured_content["channel"],
        "index"
    );

    let unused_server = start_mock_everything_server();
    let response = create_disk_repo(&unused_server, "backend = 'index'").call_tool(TOOL, json!({ "query": "report" }));
    assert_eq!((&response.structured_content["channel"], unused_server.count_connections()), (&json!("index"), 0));
}

#[test]
fn everything_is_never_queried_when_exclude_is_set() {
    let server = start_mock_everything_server();
    let response = create_disk_repo(&server, "exclude = ['*.pdf']").call_tool(TOOL, json!({ "query": "report" }));
    assert_eq!(response.structured_content["channel"], "index", "{}", response.text);

    let repo = create_disk_repo(
        &server,
        "exclude = ['*.pdf']\nbackend = 'everything'\nautoStart = false\nautoInstall = false",
    );
    assert!(repo.call_tool(TOOL, json!({ "query": "report" })).expect_error().contains("`[find] exclude`"));
    assert_eq!(get_everything_diagnostic(&repo)["level"], "problem");
    assert_eq!(server.count_connections(), 0);
}

#[test]
fn authentication_failure_is_reported_without_the_password() {
    let server = MockServer::start(|_| MockResponse::new(401, ""));
    let login = "httpPassword = 'hunter2'\nesPath = '/none/es.exe'\nautoStart = false\nautoInstall = false";
    let response = create_disk_repo(&server, login).call_tool(TOOL, json!({ "query": "report" }));
    assert!(response.text.contains("refused the login") && response.text.contains("report.txt"), "{}", response.text);

    let repo = create_disk_repo(&server, &format!("{login}\nbackend = 'everything'"));
    assert!(repo.call_tool(TOOL, json!({ "query": "report" })).expect_error().contains("httpPassword"));
    assert_eq!(get_everything_diagnostic(&repo)["level"], "problem");
    assert!(!repo.run_quiver(&["doctor"]).stdout.contains("hunter2"));
}

#[test]
fn relative_es_path_is_rejected() {
    let output =
        create_disk_repo(&start_mock_everything_server(), "esPath = 'bin/es.exe'").run_quiver(&["find", "report"]);
    assert!(output.stderr.contains("`find.esPath`: it must be an absolute path"), "{output:?}");
}

#[cfg(target_os = "linux")]
#[test]
fn wsl_translates_windows_paths_and_uses_the_index_for_linux_directories() {
    let server = start_mock_everything_server();
    let repo = create_disk_repo(&server, "");
    let find = |arguments: &[&str]| {
        crate::repo::CommandOutput::from_command(repo.create_quiver_command(arguments).env("WSL_DISTRO_NAME", "test"))
    };
    let output = find(&["find", "report"]);
    assert_eq!(output.stdout, "/mnt/d/a/report.pdf\n");
    assert!(output.stderr.contains("only Windows's drives"));
    assert!(find(&["find", "report", "--path", "."]).stdout.ends_with("/project/report.txt\n"));
}

fn start_mock_everything_server() -> MockServer {
    let row = json!({
        "type": "file", "name": "report.pdf", "path": r"D:\a", "size": "2048", "date_modified": "134168310000000000"
    });
    MockServer::start(move |_| MockResponse::new(200, json!({ "totalResults": 7, "results": [row] }).to_string()))
}

fn create_disk_repo(server: &MockServer, settings: &str) -> Repo {
    let url = server.get_url();
    Repo::create_disk(&[("report.txt", "")], &format!("httpPort = {}\n{settings}", url.rsplit_once(':').unwrap().1))
}

fn get_everything_diagnostic(repo: &Repo) -> Value {
    let report = repo.run_quiver(&["doctor", "--json"]).parse_json();
    report["findings"].as_array().unwrap().iter().find(|finding| finding["topic"] == "everything").unwrap().clone()
}
