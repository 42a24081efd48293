//! Inputs at and just past the limits in `docs/limits.md`, given to an engine that has little memory and time.

use std::fs::File;
use std::process::Command;

use quiver_http::testing::{MockResponse, MockServer};
use serde_json::{Value, json};

use crate::repo::{Engine, Repo, ToolResponse};

#[test]
fn regex_and_grep_argument_limits_are_enforced() {
    let nested = |depth| format!("{}n{}", "(?:".repeat(depth), ")".repeat(depth));
    let grep = |pattern: &str| json!({ "pattern": pattern });
    let too_large = "too large to compile";
    assert_responses_contain(
        &Repo::new(&[("a", "needle\n"), ("b", &"é".repeat(100))]),
        "grep",
        [
            (grep(&nested(250)), Ok("Found 1 match")),
            (grep(&nested(251)), Err("nested parentheses/brackets (250)")),
            (grep(&"a".repeat(256 << 10)), Ok("No matches")),
            (grep(&"a".repeat((256 << 10) + 1)), Err(too_large)),
            (grep("a{1000}{1001}"), Err(too_large)),
            (grep(&r"\w".repeat(130_000)), Err(too_large)),
            (grep(&format!("(?i){}", r"[\x{4e00}-\x{5200}]".repeat(200))), Ok("No matches")),
            (grep(&format!("(?i){}", r"[\x{4e00}-\x{5200}]".repeat(201))), Err(too_large)),
            (json!({ "pattern": r"[\s\S]".repeat(201), "ignoreCase": true }), Err(too_large)),
            (grep(&format!(r"\b{}", "(é?)".repeat(1500))), Ok("Found 2 matches")),
            (grep(&format!(r"\b{}", "(é?)".repeat(2000))), Err(too_large)),
            (json!({ "pattern": "needle", "context": 100 }), Ok("Found 1 match")),
            (json!({ "pattern": "needle", "context": 101 }), Err("100 at most")),
            (json!({ "pattern": "needle", "path": vec!["a"; 33] }), Err("32 at most")),
        ],
    );
}

#[test]
fn a_search_times_out_in_the_middle_of_a_line() {
    // No automaton that fits in memory matches this, so each byte costs thousands of steps.
    let mut rng = fastrand::Rng::with_seed(1);
    let line = String::from_iter(std::iter::repeat_with(|| if rng.bool() { 'a' } else { 'b' }).take(1 << 20));
    let repo = Repo::new(&[("line", &line), ("capitals", &"A".repeat(1 << 20))]);
    repo.write_config("[search]\ntimeoutMs = 300\n");
    assert_responses_contain(
        &repo,
        "grep",
        [(json!({ "pattern": "a[ab]{20000}[^ab]" }), Err("timed out after 300 ms"))],
    );
    // Each match takes a search to the end of the line.
    let replace = json!({ "path": "capitals", "pattern": ".*[^A-Z]|[A-Z]", "replacement": "", "dryRun": true });
    assert_responses_contain(&repo, "ops_replace", [(replace, Err("timed out after 300 ms"))]);
}

#[test]
fn oversized_line_is_reported_as_unreadable() {
    let repo = Repo::new(&[]);
    File::create(repo.get_path("line")).unwrap().set_len(4 << 30).unwrap();
    let cases =
        [json!({ "pattern": "needle", "path": "line" }), json!({ "pattern": "needle", "path": "line", "context": 1 })];
    assert_responses_contain(&repo, "grep", cases.map(|arguments| (arguments, Ok("Could not read"))));
}

#[test]
fn cli_ignores_the_search_timeout() {
    let repo = Repo::new(&[("a", &("filler\n".repeat(1 << 20) + "needle\n"))]);
    repo.write_config("[search]\ntimeoutMs = 1\n");
    assert_eq!(repo.run_quiver(&["replace", "--no-index", "--dry-run", "needle", "thread"]).exit_code, 0);
}

#[test]
fn config_file_size_limit_is_enforced() {
    let repo = Repo::new(&[("a", "needle\n")]);
    repo.write_config("#".repeat((1 << 20) + 1));
    let output = repo.run_quiver(&["grep", "--no-index", "needle"]);
    assert!(output.exit_code == 2 && output.stderr.contains("over the limit of 1 MiB"), "{output:?}");
}

#[test]
fn saved_result_size_limit_is_enforced() {
    let line = "x".repeat(1999) + "\n";
    let repo = Repo::new(&[("a", &line.repeat(33_000)), ("b", &line.repeat(1000))]);
    let save = |path: &str| json!({ "pattern": "^x", "path": path, "save": true });
    assert_responses_contain(
        &repo,
        "grep",
        [(save("a"), Ok("Full grep result stored")), (save("."), Err("the result is over 64 MiB"))],
    );
}

#[test]
fn glob_limits_are_enforced() {
    let glob = |patterns: Vec<String>| json!({ "pattern": patterns });
    let single_glob = |pattern: String| glob(vec![pattern]);
    let numbered = |count, template: &str| {
        Vec::from_iter((0..count).map(|number: u32| template.replace('#', &number.to_string())))
    };
    let nested = |depth| format!("{}b{}", "{a,".repeat(depth), "}".repeat(depth));
    let repo = Repo::new(&[("f7", "")]);
    for number in 0..100 {
        repo.write_file(&format!("d{number}/a"), "");
    }
    assert_responses_contain(
        &repo,
        "glob",
        [
            (single_glob("?".repeat(8192)), Ok("No files")),
            (single_glob("?".repeat(8193)), Err("limit of 8192 bytes")),
            (single_glob("{a,b}".repeat(128)), Ok("No files")),
            (single_glob("{a,b}".repeat(129)), Err("128 braces")),
            (single_glob(nested(100)), Ok("d7/a")),
            (single_glob(nested(101)), Err("nested too deeply")),
            (single_glob(format!("{}{{{}b}}", "?".repeat(4000), "a,".repeat(2000))), Ok("No files")),
            (glob(numbered(4096, "f#")), Ok("f7")),
            (glob(numbered(4097, "f#")), Err("4096 at most")),
            (glob(numbered(33, &format!("{}#", "?".repeat(8000)))), Err("256 KiB")),
            (glob([numbered(100, "d#/*"), numbered(41, "!*#*x")].concat()), Err("4096 at most")),
        ],
    );
}

#[test]
fn everything_query_limits_are_enforced() {
    let find = |query: String| json!({ "query": query });
    let repo = Repo::create_disk(&[("a", ""), ("éé", "")], "");
    assert_responses_contain(
        &repo,
        "everything_search",
        [
            (find("regex:^a$ ".repeat(32)), Ok("1 of 1")),
            (find("regex:^a$ ".repeat(33)), Err("32 regexes at most")),
            (find("regex:a{1000}{1000}".into()), Err("too large to compile")),
            (find(format!(r"regex:\b{}\w{{100}}", "(é?)".repeat(1000))), Err("too large to compile")),
        ],
    );
}

#[test]
fn ignore_file_limits_are_enforced() {
    let cases = [
        ("\n".repeat(49_999) + "a\n", "ignored a"),
        ("\n".repeat(50_000) + "a\n", "Could not read"),
        (format!("{}\n", "#".repeat(1023)).repeat(2047) + "a\n", "ignored a"),
        (format!("{}\n", "#".repeat(1023)).repeat(2048) + "a\n", "Could not read"),
        ("b".repeat(8193), "Could not read"),
        // These rules are split across several matchers, and the last matching line must still take precedence.
        (format!("{}\n", "?*".repeat(2000)).repeat(50) + "a\n", "ignored a"),
        (format!("a\n{}!a\n", "other\n".repeat(10_000)), "Found 1 match"),
    ];
    for (rules, expected) in cases {
        assert_responses_contain(
            &Repo::new(&[("a", "needle\n"), (".gitignore", &rules)]),
            "grep",
            [(json!({ "pattern": "needle" }), Ok(expected))],
        );
    }
}

#[cfg(target_os = "linux")]
#[test]
fn directory_depth_limit_is_enforced() {
    let repo = Repo::new(&[]);
    repo.run_git("init -q");
    let path_at_depth = |depth: usize| format!("{}f", "d/".repeat(depth - repo.root.components().count()));
    for depth in [256, 257, 900] {
        repo.write_file(&path_at_depth(depth), "needle\n");
    }
    repo.build_index();
    let response = repo.assert_index_matches_scan("grep", json!({ "pattern": "needle" }));
    assert_eq!(response.get_match_locations(), [format!("{}:1", path_at_depth(256))]);
    assert!(response.text.contains("Could not read"), "{}", response.text);
    assert_responses_contain(
        &repo,
        "grep",
        [(json!({ "pattern": "needle", "path": path_at_depth(900) }), Ok("Found 1 match"))],
    );
}

#[test]
fn replacement_limits_are_enforced() {
    let replace = |path: &str, pattern: &str, replacement: String| json!({ "path": path, "pattern": pattern, "replacement": replacement, "dryRun": true });
    let repo = Repo::new(&[("line", &"x".repeat(1 << 20)), ("few", &"x".repeat(1000)), ("one", "x")]);
    assert_responses_contain(
        &repo,
        "ops_replace",
        [
            (replace("line", ".+", "$0".repeat(257)), Err("grow past the limit of 256 MiB")),
            (replace("few", "x", "y".repeat(1 << 20)), Err("grow past the limit of 256 MiB")),
            (replace("few", "x()", "$1".repeat(1000)), Ok("would replace 1000 matches")),
            (replace("few", "x()", "$1".repeat(1001)), Err("over 1000000")),
            (replace("one", "x", "${".repeat(400_000)), Ok("would replace 1 match")),
        ],
    );
}

#[test]
fn pdf_and_instruction_file_size_limits_are_enforced() {
    let repo = Repo::new(&[("a.pdf", "%PDF-1.4\n"), ("AGENTS.md", &"x".repeat(1 << 20))]);
    let set_file_size =
        |path: &str, len| File::options().write(true).open(repo.get_path(path)).unwrap().set_len(len).unwrap();
    set_file_size("a.pdf", (1 << 30) + 1);
    let read = |count| json!({ "files": vec![json!({ "path": "a.pdf" }); count] });
    assert_responses_contain(
        &repo,
        "ops_read",
        [(read(1), Ok("over the limit of 1 GiB")), (read(33), Err("from 1 to 32"))],
    );
    assert_responses_contain(&repo, "instructions", [(json!({}), Ok("xxxx"))]);
    set_file_size("AGENTS.md", (1 << 20) + 1);
    assert_responses_contain(&repo, "instructions", [(json!({}), Ok("over maxSourceBytes"))]);
    repo.write_file("../home/.dsh/dsh-instruction-scan.json", " ".repeat((1 << 20) - 1) + "{}");
    assert_responses_contain(&repo, "instructions", [(json!({}), Err("over the limit of 1 MiB"))]);
}

#[test]
fn deeply_nested_config_is_rejected() {
    let repo = Repo::new(&[]);
    for toml in [format!("a = {}", "[".repeat(100_000)), "a.".repeat(100_000) + "a = 1"] {
        repo.write_config(toml);
        let output = crate::repo::CommandOutput::from_command(create_resource_limited_command(&repo).args([
            "glob",
            "--no-index",
            "*",
        ]));
        assert!(
            output.exit_code == 2 && output.stderr.contains("line 1") && output.stderr.contains("recurs"),
            "{output:?}"
        );
    }
}

#[test]
fn mcp_request_limits_are_enforced() {
    let repo = Repo::new(&[]);
    let mut engine = start_limited_engine(&repo);
    let cases = [
        (format!("\"{}\"", "a".repeat(64 << 20)), "over the limit of 64 MiB"),
        (format!("[{}0]", "0,".repeat(100_000)), "more than 100000 values"),
        (format!(r#""\"{}""#, ",".repeat(200_000)), "No matches"),
        ("[".repeat(50_000) + &"]".repeat(50_000), "recursion limit"),
    ];
    for (pattern, expected) in cases {
        let params = format!(r#"{{"name":"grep","arguments":{{"pattern":{pattern}}}}}"#);
        engine.send_line(&format!(r#"{{"jsonrpc":"2.0","id":77,"method":"tools/call","params":{params}}}"#));
        let reply = engine.receive_message();
        assert!(reply["id"] == 77 && reply.to_string().contains(expected), "{reply}");
    }
}

#[test]
fn web_query_and_response_limits_are_enforced() {
    fn create_page_reply(body: String) -> MockResponse {
        MockResponse::Complete { status: 200, headers: Vec::new(), body: body.into() }
    }
    let create_redirect =
        || MockResponse::Complete { status: 302, headers: vec![("location".into(), "/".into())], body: Vec::new() };
    type ReplyFactory = fn() -> MockResponse;
    let cases: [(ReplyFactory, &str); 4] = [
        (|| create_page_reply("<div>".repeat(20_001)), "over 20000 tags"),
        (|| create_page_reply("x".repeat(4 << 20)), "has an unknown format"),
        (|| create_page_reply("x".repeat((4 << 20) + 1)), "larger than"),
        (create_redirect, "redirect"),
    ];
    for (reply, expected) in cases {
        let (repo, server) = (Repo::new(&[]), MockServer::start(move |_| reply()));
        repo.write_config(format!("[web]\norder = ['mojeek']\nbaseUrls.mojeek = '{}'\n", server.get_url()));
        let search = |query: &str| json!({ "query": query });
        assert_responses_contain(
            &repo,
            "web_search",
            [(search(&"a".repeat(2000)), Err(expected)), (search(&"a".repeat(2001)), Err("over 2000 characters"))],
        );
    }
}

#[cfg(unix)]
#[test]
fn command_length_limit_is_enforced() {
    let bash = |bytes: usize| json!({ "command": format!("echo $((6 * 7))nd #{}", "a".repeat(bytes - 19)) });
    assert_responses_contain(
        &Repo::new(&[]),
        "ops_bash",
        [(bash(128_000), Ok("42nd")), (bash(128_001), Err("over 128000 bytes"))],
    );
}

#[cfg(unix)]
#[test]
fn concurrent_job_limit_is_enforced() {
    let repo = Repo::new(&[]);
    let mut engine = start_limited_engine(&repo);
    let params = json!({ "name": "ops_bash", "arguments": { "command": "exec sleep 99", "background": true } });
    for id in 100..170 {
        engine.send_message(json!({ "id": id, "method": "tools/call", "params": params }));
    }
    let refused_count =
        (0..70).filter(|_| engine.receive_message().to_string().contains("64 jobs are running already")).count();
    let jobs = repo.run_quiver(&["jobs", "--json"]).parse_json()["jobs"].take();
    let ids = Vec::from_iter(jobs.as_array().unwrap().iter().map(|job| job["jobId"].as_str().unwrap()));
    let directory = |id: &str| repo.base_directory.join("quiver/jobs").join(id);
    for id in &ids {
        std::fs::write(directory(id).join("kill"), "").unwrap();
    }
    crate::repo::wait_until(|| ids.iter().all(|id| directory(id).join("end.json").exists()));
    assert_eq!((ids.len(), refused_count), (64, 6));
}

#[cfg(unix)]
#[test]
fn finished_jobs_are_pruned_by_count_size_and_age() {
    use std::time::{Duration, SystemTime};

    // Each case has the job count, each job's log size and age in days, and the number of jobs that must remain.
    for (count, bytes, days, expected_count) in [(201, 0, 0, 200), (3, 511 << 20, 0, 2), (1, 0, 6, 1), (1, 0, 8, 0)] {
        let repo = Repo::new(&[]);
        let directory = |number: u64| repo.base_directory.join(format!("quiver/jobs/j{number:07}"));
        for number in 0..count {
            let record = json!({ "version": 1, "session": "s", "command": "true", "started": count - number });
            repo.write_file(&format!("../quiver/jobs/j{number:07}/job.json"), record.to_string());
            File::create(directory(number).join("output.log")).unwrap().set_len(bytes).unwrap();
            let date = SystemTime::now() - Duration::from_secs(days * 24 * 60 * 60 + number);
            File::open(directory(number)).unwrap().set_modified(date).unwrap();
        }
        crate::jobs::start_job(&mut start_limited_engine(&repo), "true");
        assert_eq!(
            Vec::from_iter((0..count).filter(|&number| directory(number).exists())),
            Vec::from_iter(0..expected_count)
        );
    }
}

/// Each case is a call's arguments and a substring of its response: `Ok` if the call must succeed, `Err` if it must fail.
#[track_caller]
fn assert_responses_contain<'a>(
    repo: &Repo,
    tool: &str,
    cases: impl IntoIterator<Item = (Value, Result<&'a str, &'a str>)>,
) {
    let mut engine = start_limited_engine(repo);
    for (index, (arguments, expected)) in cases.into_iter().enumerate() {
        let ToolResponse { text, is_error, .. } = engine.call_tool(tool, arguments);
        let (Ok(substring) | Err(substring)) = expected;
        assert!(
            is_error == expected.is_err() && text.contains(substring),
            "case {index}: expected {expected:?}, got isError = {is_error}: {text:.2000}"
        );
    }
}

fn start_limited_engine(repo: &Repo) -> Engine {
    Engine::start(create_resource_limited_command(repo).args([
        "mcp",
        "--structured",
        "--no-index",
        "--mode",
        "full-access",
    ]))
}

/// Returns a command that runs quiver with, on Linux, at most 1 GiB of data and two minutes of CPU time.
fn create_resource_limited_command(repo: &Repo) -> Command {
    if !cfg!(target_os = "linux") {
        return repo.create_quiver_command(&[]);
    }
    let mut command = repo.create_command("sh");
    let script = r#"ulimit -c 0 && ulimit -d 1048576 && ulimit -t 120 && exec "$0" "$@""#;
    // Each thread's stack counts towards the cap, which must not depend on the number of cores.
    command.args(["-c", script, env!("CARGO_BIN_EXE_quiver")]).env("RAYON_NUM_THREADS", "2");
    command
}
