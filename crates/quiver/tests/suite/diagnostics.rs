//! `--debug`, the service's log, and the failures that `status` and `doctor` show.

use std::fs;
use std::io::Write;

use quiver_protocol::{Endpoint, LogFile};
use serde_json::{Value, json};

use crate::repo::{CommandOutput, Engine, Repo};

fn get_endpoint(repo: &Repo) -> Endpoint {
    Endpoint::new(&repo.base_directory.join("quiver"))
}

fn read_log(repo: &Repo) -> String {
    fs::read_to_string(repo.get_status()["logFile"].as_str().unwrap()).unwrap()
}

fn find_diagnostic(repo: &Repo, topic: &str) -> Option<Value> {
    let report = repo.run_quiver(&["doctor", "--json"]).parse_json();
    report["findings"].as_array().unwrap().iter().find(|finding| finding["topic"] == topic).cloned()
}

#[track_caller]
fn assert_contains(text: &str, expected: &str) {
    assert!(text.contains(expected), "expected {expected:?} in:\n{text}");
}

#[test]
fn debug_prints_why_each_kind_of_search_scans() {
    let repo = Repo::new(&[("a", "needle\n")]);
    repo.configure_find(&[&repo.root], "");
    for command in [["grep", "needle"], ["glob", "a"], ["find", "a"]] {
        let quiet = repo.run_quiver(&[&command[..], &["--no-index"]].concat());
        assert!(!quiet.stderr.contains("DEBUG"), "{quiet:?}");
        for arguments in [[&["--debug"], &command[..], &["--no-index"]], [&command[..], &["--no-index"], &["--debug"]]]
        {
            let output = repo.run_quiver(&arguments.concat());
            assert_contains(&output.stderr, "reason=Disabled");
            assert_eq!(output.stdout, quiet.stdout);
        }
    }
    assert_contains(&repo.run_quiver(&["--debug", "grep", "needle"]).stderr, "reason=NoService");
    repo.build_index();
    assert_contains(&repo.run_quiver(&["--debug", "grep", "needle"]).stderr, "using the index");
}

#[test]
fn decline_appears_in_debug_output_log_status_and_doctor() {
    const EXPECTED: &str = "the client and the service differ";
    let repo = Repo::create_indexed(&[("a", "needle\n"), ("../other/git/ignore", "b\n")]);
    assert_eq!(repo.get_status()["lastScan"], Value::Null);
    let mut command = repo.create_quiver_command(&["grep", "--debug", "needle"]);
    let output = CommandOutput::from_command(command.env("XDG_CONFIG_HOME", repo.base_directory.join("other")));
    assert_contains(&output.stderr, "reason=Declined(EnvironmentMismatch)");
    assert_contains(&read_log(&repo), "reason=EnvironmentMismatch");
    assert_contains(&repo.run_quiver(&["status"]).stdout, EXPECTED);
    assert_eq!(repo.get_status()["lastScan"]["path"], json!(repo.root));
    assert_contains(&find_diagnostic(&repo, "last scan").unwrap().to_string(), EXPECTED);
}

#[test]
fn log_records_start_build_and_stop() {
    let repo = Repo::create_indexed(&[("a", "needle\n")]);
    repo.run_quiver(&["stop"]);
    let log = read_log(&repo);
    for expected in ["service started", "content index built", "file_count=1", "service stopped reason=Requested"] {
        assert_contains(&log, expected);
    }
    assert_contains(&repo.run_quiver(&["status"]).stdout, get_endpoint(&repo).get_log_path().to_str().unwrap());
}

#[test]
fn index_error_is_a_problem_until_a_build_succeeds() {
    let repo = Repo::new(&[("a", "needle\n"), ("../quiver/index", "not a directory")]);
    assert_eq!(repo.run_quiver(&["index"]).exit_code, 2);
    assert_contains(&repo.run_quiver(&["status"]).stdout, "Last index error");
    assert_contains(&read_log(&repo), "cannot write to");
    assert_eq!(find_diagnostic(&repo, "last index error").unwrap()["level"], "problem");

    fs::remove_file(repo.base_directory.join("quiver/index")).unwrap();
    repo.build_index();
    assert_eq!(find_diagnostic(&repo, "last index error"), None);
}

/// No request makes the service panic, so a child process of this test runs the service's hook and panics itself.
#[test]
fn panic_appears_in_status_and_doctor_without_its_arguments() {
    const HOME_VARIABLE: &str = "QUIVER_TEST_PANIC_HOME";
    if let Ok(home) = std::env::var(HOME_VARIABLE) {
        quiver_daemon::install_panic_hook(Endpoint::new(home.as_ref()));
        panic!("cannot parse {}", "marker".to_uppercase());
    }
    let repo = Repo::create_indexed(&[]);
    repo.run_quiver(&["stop"]);
    let mut child = repo.create_command(std::env::current_exe().unwrap());
    child.args(["--exact", std::thread::current().name().unwrap()]);
    assert!(!child.env(HOME_VARIABLE, repo.base_directory.join("quiver")).output().unwrap().status.success());

    let status = repo.run_quiver(&["status"]).stdout;
    assert_contains(&status, "Last panic");
    assert_contains(&status, "diagnostics.rs:");
    assert!(!status.contains("MARKER"), "{status}");
    assert_eq!(find_diagnostic(&repo, "last panic").unwrap()["level"], "problem");
}

#[test]
fn log_is_bounded_private_and_deleted_by_uninstall() {
    let repo = Repo::new(&[("a", "needle\n")]);
    repo.run_quiver(&["grep", "needle"]);
    repo.build_index();
    repo.run_quiver(&["stop"]);
    let mut log = LogFile::new(get_endpoint(&repo));
    for line_number in 0..3000 {
        log.write_all(format!("{line_number:>999}\n").as_bytes()).unwrap();
    }
    assert!(read_log(&repo).ends_with(" 2999\n"));
    let mut total_bytes = 0;
    for entry in fs::read_dir(repo.base_directory.join("quiver/run")).unwrap() {
        let metadata = entry.unwrap().metadata().unwrap();
        total_bytes += metadata.len();
        #[cfg(unix)]
        assert!(metadata.len() == 0 || std::os::unix::fs::MetadataExt::mode(&metadata) & 0o777 == 0o600);
    }
    assert!((512 << 10..=1 << 20).contains(&total_bytes), "{total_bytes}");
    let output = repo.run_quiver(&["uninstall", "--yes"]);
    assert!(!repo.base_directory.join("quiver").exists(), "{output:?}");
}

#[test]
fn logs_hold_no_content_pattern_command_or_secret() {
    let repo = Repo::new(&[("a", "MARKER_CONTENT\n")]);
    // This server closes each connection, and `order` excludes every other provider.
    let server = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let address = server.local_addr().unwrap();
    std::thread::spawn(move || while server.accept().is_ok() {});
    repo.write_config(format!(
        "[find]\nroots = {}\n[web]\norder = ['searxng']\nkeys.brave = 'MARKER_KEY'\n\
         baseUrls.searxng = 'http://me:MARKER_PASSWORD@{address}'\n",
        json!([repo.root])
    ));
    let stderr_path = repo.base_directory.join("stderr");
    let mut command = repo.create_quiver_command(&["mcp", "--debug", "--mode", "full-access"]);
    let mut engine = Engine::start(command.stderr(fs::File::create(&stderr_path).unwrap()));
    let calls = [
        ("grep", json!({ "pattern": "MARKER_[A-Z]+", "include": "{a,MARKER_GLOB}" })),
        ("grep", json!({ "pattern": "MARKER_INVALID(" })),
        ("glob", json!({ "pattern": "*MARKER_GLOB*" })),
        ("ops_read", json!({ "path": "a" })),
        ("ops_replace", json!({ "pattern": "MARKER_CONTENT", "replacement": "MARKER_CONTENT!", "path": "a" })),
        ("ops_bash", json!({ "command": "echo MARKER_COMMAND" })),
        ("web_search", json!({ "query": "MARKER_QUERY" })),
    ];
    let mut debug_output = String::new();
    // The first round starts the service, and the second uses its indexes.
    for _ in 0..2 {
        for (tool, arguments) in &calls {
            engine.call_tool(tool, arguments.clone());
        }
        let find_output = repo.run_quiver(&["--debug", "find", "MARKER_NAME"]).stderr;
        debug_output.extend(find_output.lines().filter(|line| !line.starts_with("quiver: ")));
        repo.build_index();
    }
    let mut command = repo.create_quiver_command(&["grep", "-g", "{a,MARKER_GLOB}", "MARKER_CONTENT"]);
    assert!(command.env("XDG_CONFIG_HOME", repo.base_directory.join("other")).output().unwrap().status.success());
    drop(engine);
    debug_output += &fs::read_to_string(stderr_path).unwrap();
    assert_contains(&debug_output, "using the index");
    let log = read_log(&repo);
    assert_contains(&log, "declined a query");
    for text in [debug_output, log, repo.get_status().to_string()] {
        assert!(!text.contains("MARKER"), "{text}");
    }
}
