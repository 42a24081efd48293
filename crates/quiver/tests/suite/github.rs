//! Tests `pr://` and `issue://` against a loopback server.

use quiver_http::testing::{MockResponse, MockServer};
use serde_json::json;

use crate::repo::{Engine, Repo};

const PATCH: &str = "diff --git a/a.rs b/a.rs\n--- a/a.rs\n+++ b/a.rs\n@@ -1 +1 @@\n-hay\n+needle\n";

const TOKEN_VARIABLES: [&str; 4] = ["GH_TOKEN", "GITHUB_TOKEN", "GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN"];

fn create_repo_and_server() -> (Repo, MockServer) {
    let server = MockServer::start(|request| match request.get_header("if-none-match") {
        Some(_) => MockResponse::new(304, ""),
        None => MockResponse::new(200, PATCH).with_header("etag", "\"1\""),
    });
    let repo = Repo::new(&[]);
    repo.run_git("init -q");
    repo.write_config(format!("[search]\ngithubApiUrl = \"{}\"\n", server.get_url()));
    (repo, server)
}

/// Starts an engine that has no token, proxy or `gh` except those in `variables`.
fn start_engine(repo: &Repo, variables: &[(&str, &str)]) -> Engine {
    let mut command = repo.create_quiver_command(&["mcp"]);
    for name in
        TOKEN_VARIABLES.into_iter().chain(["GH_HOST", "GH_REPO", "HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY"])
    {
        command.env_remove(name).env_remove(name.to_lowercase());
    }
    Engine::start(command.env("PATH", "").envs(variables.iter().copied()))
}

#[test]
fn the_diff_of_the_remote_is_searched_and_then_read_without_a_second_download() {
    let (repo, server) = create_repo_and_server();
    let mut engine = start_engine(&repo, &[("GH_ENTERPRISE_TOKEN", "first"), ("GITHUB_ENTERPRISE_TOKEN", "second")]);
    let grep = json!({"pattern": "needle", "path": "pr://7/diff"});
    assert!(engine.call_tool("grep", grep.clone()).expect_error().contains("not in a git repository with a remote"));
    repo.run_git("remote add origin git@github.com:o/r.git");
    assert_eq!(engine.call_tool("grep", grep).text, "Found 1 match\n\npr://7/diff\nLine 9: +needle");
    assert!(engine.call_tool("ops_read", json!({"files": [{"path": "pr://7/diff/1"}]})).text.contains("+needle"));
    let requests = server.get_requests();
    assert_eq!(requests[0].get_target(), "/repos/o/r/pulls/7");
    assert_eq!(requests[0].get_header("authorization"), Some("Bearer first"));
    assert_eq!(requests[1].get_header("if-none-match"), Some("\"1\""));
}

#[cfg(unix)]
#[test]
fn gh_token_is_used_only_for_its_hosts_and_gh_requires_an_absolute_path() {
    let (repo, server) = create_repo_and_server();
    let host = server.get_url().replace("http://", "");
    repo.write_file(
        "bin/gh",
        format!("#!/bin/sh\n[ \"$*\" = 'auth token --hostname {host}' ] && echo stored || echo $GH_TOKEN$GH_ENTERPRISE_TOKEN\n"),
    );
    assert!(repo.create_command("chmod").args(["+x", "bin/gh"]).status().unwrap().success());
    let grep = |path: &str, variable: &str, url: &str| {
        start_engine(&repo, &[("PATH", path), (variable, "any")])
            .call_tool("grep", json!({"pattern": "needle", "path": url}))
    };
    let bin_directory = repo.get_path("bin").display().to_string();
    grep(&bin_directory, "GH_TOKEN", "pr://o/r/7/diff");
    grep("bin", "GH_TOKEN", "pr://o/r/7/diff");
    let requests = server.get_requests();
    assert_eq!([0, 1].map(|index| requests[index].get_header("authorization")), [Some("Bearer stored"), None]);

    let unknown_server = MockServer::start(|_| MockResponse::Hang);
    let url = unknown_server.get_url().replace("http", "pr") + "/o/r/7";
    assert!(grep(&bin_directory, "GH_ENTERPRISE_TOKEN", &url).expect_error().contains("no request was sent"));
    assert_eq!(unknown_server.count_connections(), 0);
}

#[test]
fn enterprise_server_never_receives_the_token_of_github_com() {
    let (repo, server) = create_repo_and_server();
    let variables = TOKEN_VARIABLES.map(|name| (name, name));
    for count in [4, 3, 2] {
        start_engine(&repo, &variables[..count]).call_tool("ops_read", json!({ "path": "pr://o/r/7/diff" }));
    }
    let requests = server.get_requests();
    let headers: Vec<_> = requests.iter().map(|request| request.get_header("authorization")).collect();
    assert_eq!(headers, [Some("Bearer GH_ENTERPRISE_TOKEN"), Some("Bearer GH_ENTERPRISE_TOKEN"), None]);
}

/// Reads the diff of pull request 7, and returns the repository that was requested, or the error.
fn get_requested_repository(engine: &mut Engine, server: &MockServer) -> String {
    let request_count = server.get_requests().len();
    let response = engine.call_tool("ops_read", json!({ "path": "pr://7/diff/all" }));
    match server.get_requests().get(request_count) {
        Some(request) => request.get_target().replace("/repos/", "").replace("/pulls/7", ""),
        None => response.text,
    }
}

#[test]
fn remote_is_selected_as_gh_selects_it() {
    let (repo, server) = create_repo_and_server();
    let mut engine = start_engine(&repo, &[]);
    for (git_arguments, expected) in [
        ("remote add zeta https://github.com/zeta/r", "zeta/r"),
        ("remote add origin git@github.com:me/fork.git", "me/fork"),
        ("remote set-url --add origin git@github.com:me/mirror.git", "me/fork"),
        ("remote add upstream https://other.invalid/org/base", "me/fork"),
        ("remote add github https://github.com/hub/r", "hub/r"),
        ("remote set-url upstream gh:org/base", "hub/r"),
        ("config --global url.https://github.com/.insteadOf gh:", "org/base"),
        ("config url.https://github.com/longer/.insteadOf gh:org/", "longer/base"),
        ("config remote.origin.gh-resolved base", "me/fork"),
        ("config remote.origin.gh-resolved parent/r", "parent/r"),
    ] {
        repo.run_git(git_arguments);
        assert_eq!(get_requested_repository(&mut engine, &server), expected, "{git_arguments}");
    }
}

#[cfg(unix)]
#[test]
fn ssh_alias_is_resolved_and_an_unknown_host_gets_no_request() {
    let (repo, server) = create_repo_and_server();
    let script =
        "#!/bin/sh\n[ \"$*\" = '-G Work_1' ] && echo 'hostname ssh.github.com' || echo hostname other.invalid\n";
    repo.write_file("bin/ssh", script);
    assert!(repo.create_command("chmod").args(["+x", "bin/ssh"]).status().unwrap().success());
    let mut engine = start_engine(&repo, &[("PATH", &repo.get_path("bin").display().to_string())]);
    repo.run_git("remote add origin git@Work_1:org/base.git");
    assert_eq!(get_requested_repository(&mut engine, &server), "org/base");
    repo.run_git("remote set-url origin git@home:org/base.git");
    let error = get_requested_repository(&mut engine, &server);
    assert!(
        error.contains("other.invalid is not a known GitHub host") && error.contains("pr://OWNER/REPO/1"),
        "{error}"
    );
}

/// Returns the text of `url` from a server whose only items are closed, and whose commit has repeated checks.
fn read_closed_item(url: &str, workflow_runs_status: u16) -> String {
    let server = MockServer::start(move |request| {
        let create_item = |reason: &str| json!({ "number": 7, "title": "T", "state": "closed", "state_reason": reason, "updated_at": "U", "html_url": "H", "head": { "ref": "a", "sha": "abc" } });
        let create_check = |id: u64, suite: u64, conclusion: &str| json!({ "id": id, "name": "lint", "status": "completed", "conclusion": conclusion, "started_at": format!("0{id}:00"), "check_suite": { "id": suite }, "app": { "slug": "github-actions" } });
        let create_run = |suite: u64, workflow: u64, event: &str| json!({ "check_suite_id": suite, "workflow_id": workflow, "name": format!("W{workflow}"), "event": event });
        let body = match request.get_target().replace("/repos/o/r/", "").replace("per_page=100", "").as_str() {
            "issues?state=closed&" => json!(["completed", "not_planned", "duplicate"].map(create_item)),
            "pulls/7" | "issues/7" => create_item("not_planned"),
            "commits/abc/check-runs?" => {
                let failures =
                    [(4, 14), (3, 13), (2, 12), (1, 11)].map(|(id, suite)| create_check(id, suite, "failure"));
                json!({ "check_runs": ([&[create_check(5, 14, "success")][..], &failures].concat()) })
            }
            "actions/runs?head_sha=abc&" => {
                let runs = [
                    create_run(14, 1, "push"),
                    create_run(13, 1, "push"),
                    create_run(12, 2, "push"),
                    create_run(11, 1, "schedule"),
                ];
                return MockResponse::new(workflow_runs_status, json!({ "workflow_runs": runs }).to_string());
            }
            _ => json!({ "statuses": [] }),
        };
        MockResponse::new(200, body.to_string())
    });
    let repo = Repo::new(&[]);
    repo.write_config(format!("[search]\ngithubApiUrl = \"{}\"\n", server.get_url()));
    let text = start_engine(&repo, &[]).call_tool("ops_read", json!({ "path": url })).text;
    // An Enterprise Server rejects an API version that it does not know.
    assert_eq!(server.get_requests()[0].get_header("x-github-api-version"), None);
    text
}

#[test]
fn only_an_older_run_of_the_same_workflow_and_event_is_superseded() {
    let text = read_closed_item("pr://o/r/7?comments=0", 200);
    let checks: Vec<&str> = text.lines().filter_map(|line| Some(line.split_once("- lint ")?.1)).collect();
    let expected = [
        "(W1, push, 05:00): success",
        "(W1, push, 04:00): failure",
        "(W1, push, 03:00): superseded by a later run (was failure)",
        "(W2, push, 02:00): failure",
        "(W1, schedule, 01:00): failure",
    ];
    assert_eq!(checks, expected, "{text}");

    let text = read_closed_item("pr://o/r/7?comments=0", 403);
    assert!(text.contains("- lint (03:00): failure") && text.contains("may be superseded"), "{text}");
}

#[test]
fn closed_issue_shows_its_reason() {
    assert!(read_closed_item("issue://o/r/7?comments=0", 200).contains("State: closed as not planned\n"));
    let list = read_closed_item("issue://o/r?state=closed", 200);
    for reason in ["completed", "not planned", "duplicate"] {
        assert!(list.contains(&format!("[closed as {reason}]")), "{list}");
    }
}
