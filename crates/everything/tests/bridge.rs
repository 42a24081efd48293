//! Tests the bridge against a loopback server and a mock es.exe. No test uses the default `http_port`.

#[path = "mock/index.rs"]
mod index;

use std::collections::HashMap;
use std::fs;
use std::time::Duration;

use quiver_everything::{Bridge, Channel, Error, Hit, SearchRequest, SearchResponse, Settings};
use quiver_http::testing::{MockResponse, MockServer};
use quiver_http::{Request, Url};
use quiver_os::CancellationToken;
use serde_json::json;
use tempfile::TempDir;

#[test]
fn http_and_es_return_identical_results() {
    let installation = MockInstallation::new();
    let server = MockServer::start(handle_everything_request);
    let first = r"C:\repo\enable.c";
    let second = r"C:\repo2\enable.c";
    let report = r"C:\repo\docs\Annual Report.txt";
    let cases: &[(SearchRequest, u64, &[&str])] = &[
        (
            SearchRequest {
                scope: Some(r"c:\REPO"),
                is_case_sensitive: true,
                is_whole_word: true,
                ..create_request("enable")
            },
            1,
            &[first],
        ),
        (SearchRequest { scope: Some("C:/repo/"), ..create_request("repo") }, 1, &[report]),
        (SearchRequest { scope: Some(r"C:\repo2"), ..create_request("| docs|enable") }, 1, &[second]),
        (SearchRequest { is_directory: Some(true), ..create_request("docs|enable") }, 1, &[r"C:\repo\docs"]),
        (
            SearchRequest { is_directory: Some(false), is_regex: true, ..create_request(r#"2\\en|l R|"|\""#) },
            2,
            &[report, second],
        ),
        (
            SearchRequest { sort_key: Some("size"), is_descending: true, ..create_request("enable") },
            2,
            &[first, second],
        ),
        (SearchRequest { sort_key: Some("size"), limit: 1, ..create_request("enable") }, 2, &[second]),
        (SearchRequest { offset: 1, ..create_request("enable") }, 2, &[second]),
        (SearchRequest { offset: 9, ..create_request("enable") }, 2, &[]),
        (SearchRequest { limit: 0, ..create_request("enable") }, 2, &[]),
        (SearchRequest { is_case_sensitive: true, ..create_request("annual") }, 0, &[]),
        (SearchRequest { is_whole_word: true, ..create_request("enab") }, 0, &[]),
        (create_request("\"annual report\""), 1, &[report]),
        (create_request("报告 a+b&c"), 1, &[r"C:\报告 a+b&c.md"]),
        (create_request("-exit"), 1, &[r"C:\-exit"]),
        (create_request("C:"), 1, &[r"C:\"]),
        (create_request("undated"), 1, &[r"C:\undated"]),
    ];
    for (search, total, paths) in cases {
        let http = run_search(&installation.create_http_settings(&server), search).unwrap();
        let es = run_search(&installation.create_es_settings(), search).unwrap();
        assert_eq!((http.channel, es.channel), (Channel::Http, Channel::Es));
        assert_eq!((http.total_count, &http.hits), (es.total_count, &es.hits), "{}", search.query);
        let response: Vec<&str> = http.hits.iter().map(|hit| hit.path.to_str().unwrap()).collect();
        assert_eq!((http.total_count, &*response), (*total, *paths), "{}", search.query);
    }
    assert_eq!(installation.read_file("log"), "");
}

#[test]
fn unknown_size_and_date_are_none() {
    let installation = MockInstallation::new();
    let server = MockServer::start(handle_everything_request);
    let hit = |path: &str, size, modified| Hit { path: path.into(), size, modified, created: None };
    let response = run_search(&installation.create_http_settings(&server), &create_request("undated|docs")).unwrap();
    assert_eq!(response.hits, [hit(r"C:\repo\docs", None, Some(1_772_357_400)), hit(r"C:\undated", Some(2), None)]);
}

#[test]
fn es_handles_requests_unsupported_by_http() {
    let installation = MockInstallation::new();
    let server = MockServer::start(handle_everything_request);
    let both =
        Settings { es_path: installation.create_es_settings().es_path, ..installation.create_http_settings(&server) };
    let created =
        run_search(&both, &SearchRequest { includes_creation_time: true, ..create_request("annual") }).unwrap();
    assert_eq!(created.hits[0].created, Some(1_772_357_400));
    let inexact = run_search(
        &both,
        &SearchRequest { sort_key: Some("extension"), limit: 1, allows_inexact_total: true, ..create_request("e") },
    )
    .unwrap();
    assert_eq!((inexact.channel, inexact.total_count, inexact.is_total_exact), (Channel::Es, 1, false));
    assert_eq!(server.count_connections(), 0);
}

#[test]
fn rejected_login_falls_back_to_es_and_is_not_retried() {
    let installation = MockInstallation::new();
    let server = MockServer::start(|request| match request.get_header("authorization") {
        Some("Basic bWU6c2VjcmV0") => handle_everything_request(request),
        _ => MockResponse::new(401, ""),
    });
    let login = |password: &str| Settings {
        http_username: "me".into(),
        http_password: password.into(),
        es_path: installation.create_es_settings().es_path,
        ..installation.create_http_settings(&server)
    };
    let bridge = Bridge::default();
    let search_with_password =
        |password| bridge.search(&login(password), &create_request("enable"), &CancellationToken::default()).unwrap();
    assert_eq!(search_with_password("wrong").notes, [Error::AuthenticationFailed.to_string()]);
    assert_eq!((search_with_password("wrong").channel, server.get_requests().len()), (Channel::Es, 1));
    assert_eq!(search_with_password("secret").channel, Channel::Http);
}

#[test]
fn each_failure_has_distinct_error() {
    let installation = MockInstallation::new();
    let other_server = MockServer::start(|_| MockResponse::new(200, "<html>"));
    let expect_error = |settings: &Settings| run_search(settings, &create_request("a")).unwrap_err();
    let with_short_timeout = |settings| Settings { timeout: Duration::from_millis(50), ..settings };
    assert!(matches!(expect_error(&Settings { es_path: None, ..installation.create_es_settings() }), Error::NoChannel));
    assert!(matches!(expect_error(&installation.create_http_settings(&other_server)), Error::UnexpectedResponse(_)));
    assert!(matches!(
        expect_error(&with_short_timeout(
            installation.create_http_settings(&MockServer::start(|_| MockResponse::Hang))
        )),
        Error::TimedOut(_)
    ));
    installation.write_file("hang", "");
    assert!(matches!(expect_error(&with_short_timeout(installation.create_es_settings())), Error::TimedOut(_)));
    let cancellation = CancellationToken::default();
    cancellation.cancel();
    assert!(matches!(
        Bridge::default().search(&installation.create_es_settings(), &create_request("a"), &cancellation),
        Err(Error::Cancelled)
    ));
    installation.write_file("stopped", "");
    assert!(matches!(expect_error(&installation.create_es_settings()), Error::NotRunning));
    installation.write_file("outdated", "");
    // An es.exe that the user configured is never replaced.
    assert!(matches!(
        expect_error(&Settings { auto_install: true, is_required: true, ..installation.create_es_settings() }),
        Error::EsOutdated(_)
    ));
    assert_eq!(installation.read_file("log"), "");
}

#[test]
fn auto_start_launches_everything() {
    let installation = MockInstallation::new();
    installation.write_file("stopped", "");
    let response = run_search(
        &Settings { is_required: true, auto_start: true, ..installation.create_es_settings() },
        &create_request("enable"),
    )
    .unwrap();
    assert_eq!(response.total_count, 2);
    assert!(response.notes[0].starts_with("Started Everything"));
}

#[test]
fn enabling_http_binds_loopback_and_preserves_login() {
    let installation = MockInstallation::new();
    // The client end of a connection reserves a port on which nothing listens.
    let server = MockServer::start(handle_everything_request);
    let connection = std::net::TcpStream::connect(("127.0.0.1", get_port(&server))).unwrap();
    let port = connection.local_addr().unwrap().port();
    let settings = Settings {
        http_port: Some(port),
        http_auto_enable: true,
        auto_start: true,
        is_required: true,
        ..installation.create_es_settings()
    };
    let enable = |ini: &str| {
        installation.write_file("Everything.ini", ini);
        // The mock serves no HTTP, so the wait for the server is cancelled once the mock has restarted.
        let cancellation = CancellationToken::default();
        let response = std::thread::scope(|scope| {
            let search = scope.spawn(|| Bridge::default().search(&settings, &create_request("a"), &cancellation));
            while !search.is_finished() && !installation.read_file("log").ends_with("-startup") {
                std::thread::sleep(Duration::from_millis(5));
            }
            cancellation.cancel();
            search.join().unwrap()
        });
        (response, installation.read_file("Everything.ini"))
    };
    for (ini, note) in [
        ("[Everything]\r\nallow_http_server=0\r\n", "forbids"),
        ("[Everything]\r\nhttp_server_enabled=1\r\nhttp_server_port=8080\r\n", "8080"),
    ] {
        let (response, new_ini) = enable(ini);
        assert!(response.unwrap().notes[0].contains(note));
        assert_eq!((&*new_ini, &*installation.read_file("log")), (ini, ""));
    }
    let preserved_lines = "http_server_password=theirs\r\n[Other]\r\nhttp_server_port=1\r\n";
    let (_, new_ini) = enable(&format!("[Everything]\r\nhttp_server_bindings=0.0.0.0\r\n{preserved_lines}"));
    let server = format!("http_server_allow_file_download=0\r\nhttp_server_port={port}\r\nhttp_server_enabled=1");
    assert_eq!(new_ini, format!("[Everything]\r\n{server}\r\nhttp_server_bindings=127.0.0.1\r\n{preserved_lines}"));
    assert_eq!(installation.read_file("log"), "-exit-startup");
}

fn create_request(query: &str) -> SearchRequest<'_> {
    SearchRequest { query, limit: 100, ..SearchRequest::default() }
}

fn run_search(settings: &Settings, search: &SearchRequest) -> Result<SearchResponse, Error> {
    Bridge::default().search(settings, search, &CancellationToken::default())
}

fn get_port(server: &MockServer) -> u16 {
    Url::parse(&server.get_url()).unwrap().port().unwrap()
}

fn handle_everything_request(request: &Request) -> MockResponse {
    let url = Url::parse(&request.url).unwrap();
    let parameters: HashMap<String, String> = url.query_pairs().into_owned().collect();
    let is_on = |key: &str| parameters[key] == "1";
    let parse_number = |key: &str| parameters[key].parse().unwrap();
    assert!(["json", "path_column", "size_column", "date_modified_column"].into_iter().all(is_on));
    let response = index::search_entries(
        &parameters["search"],
        is_on("case"),
        is_on("wholeword"),
        &parameters["sort"],
        is_on("ascending"),
    );
    let format_row = |&(path, size, date): &index::Entry| {
        let kind = if path.ends_with('\\') { "folder" } else { "file" };
        let (parent, name) = index::split_path(path);
        json!({ "type": kind, "name": name, "path": parent, "size": size.to_string(), "date_modified": date.to_string() })
    };
    let rows: Vec<_> =
        response.iter().skip(parse_number("offset")).take(parse_number("count")).map(format_row).collect();
    MockResponse::new(200, json!({ "totalResults": response.len(), "results": rows }).to_string())
}

/// A directory that holds the mock program and its state files.
struct MockInstallation(TempDir);

impl MockInstallation {
    fn new() -> MockInstallation {
        let directory = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        // A copy could not be run while another test's child still held it open for writing.
        fs::hard_link(env!("CARGO_BIN_EXE_everything-mock"), directory.path().join("mock.exe")).unwrap();
        MockInstallation(directory)
    }

    fn create_es_settings(&self) -> Settings {
        let program = Some(self.0.path().join("mock.exe"));
        Settings {
            es_path: program.clone(),
            everything_path: program,
            install_dir: self.0.path().join("install"),
            http_port: Some(0),
            timeout: Duration::from_secs(60),
            ..Settings::default()
        }
    }

    fn create_http_settings(&self, server: &MockServer) -> Settings {
        Settings { es_path: None, http_port: Some(get_port(server)), ..self.create_es_settings() }
    }

    fn write_file(&self, name: &str, text: &str) {
        fs::write(self.0.path().join(name), text).unwrap();
    }

    fn read_file(&self, name: &str) -> String {
        fs::read_to_string(self.0.path().join(name)).unwrap_or_default()
    }
}
