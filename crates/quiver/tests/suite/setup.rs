//! `quiver doctor`, `setup` and `uninstall`, and an upgrade.

use std::fs;

use serde_json::{Value, json};

use crate::repo::{CommandOutput, Engine, Repo};

const QUIVER_EXECUTABLE: &str = env!("CARGO_BIN_EXE_quiver");

#[track_caller]
fn find_diagnostic(report: &Value, topic: &str) -> Value {
    let diagnostic = report["findings"].as_array().unwrap().iter().find(|finding| finding["topic"] == topic);
    diagnostic.unwrap_or_else(|| panic!("no {topic} in {report}")).clone()
}

/// Copies `source` to `name` with another process, because a file that a forked thread holds open for writing cannot be
/// run.
#[cfg(unix)]
fn install_executable(repo: &Repo, source: impl AsRef<std::ffi::OsStr>, name: &str) -> std::path::PathBuf {
    let path = repo.base_directory.join(name);
    assert!(repo.create_command("install").arg(source).arg(&path).status().unwrap().success());
    path
}

#[test]
fn doctor_reports_setting_sources_without_secrets() {
    let repo = Repo::new(&[]);
    repo.write_config(
        "[search]\ngrepMaxMatches = 7\ngithubApiUrl = 'http://me:hush@127.0.0.1:1'\n\
         [web]\nkeys.brave = 'hush'\nbaseUrls.searxng = 'http://me:hush@127.0.0.1:1'\n\
         [instructions]\nscanProject = true",
    );
    fs::write(repo.base_directory.join("home/dsh-instruction-scan.json"), r#"{"maxBytes": 9}"#).unwrap();
    let quiver = |arguments: &[&str]| {
        let mut command = repo.create_quiver_command(arguments);
        command.env("DSH_HOME", repo.base_directory.join("home")).env("TAVILY_API_KEY", "hush");
        command
    };
    let mut engine = Engine::start(&mut quiver(&["mcp", "--host"]));
    let printed = CommandOutput::from_command(&mut quiver(&["doctor", "--json"])).parse_json();
    let file = repo.base_directory.join("quiver").join("config.toml").display().to_string();
    // The engine keeps using the file as it was when it started.
    repo.write_config("");
    let meta = json!({ "_meta": { "config": { "find": { "maxResults": 3 } } } });
    let hosted = engine.send_request("quiver/settings", meta)["result"].take();
    assert_eq!(find_diagnostic(&hosted, "find.maxResults")["message"], "3, from DSH");
    for report in [printed, hosted] {
        assert!(!report.to_string().contains("hush"), "{report}");
        assert!(!report["findings"].to_string().contains("globMaxResults"), "{report}");
        for (topic, message) in [
            ("search.grepMaxMatches", format!("7, from {file}")),
            ("web.keys", format!("set, from {file}")),
            ("instructions.scanParents", format!("false, from {file}")),
            ("instructions.maxBytes", "9, from dsh-instruction-scan.json".into()),
        ] {
            assert_eq!(find_diagnostic(&report, topic)["message"], message);
        }
    }
}

#[test]
fn doctor_fails_on_an_invalid_setting() {
    let repo = Repo::new(&[]);
    for (toml, topic) in [("[ops]\nbashPath = 'bash'", "bash"), ("[web]\nkeys.brave = hush", "settings")] {
        repo.write_config(toml);
        let output = repo.run_quiver(&["doctor", "--json"]);
        assert_eq!((output.exit_code, &find_diagnostic(&output.parse_json(), topic)["level"]), (1, &json!("problem")));
        assert!(!output.stdout.contains("hush"), "{output:?}");
    }
}

#[cfg(unix)]
#[test]
fn printed_fix_and_registration_commands_are_executable() {
    let repo = Repo::new(&[("a", "text")]);
    let program = install_executable(&repo, QUIVER_EXECUTABLE, "it's my $quiver");
    let run = |arguments: &[&str]| CommandOutput::from_command(repo.create_command(&program).args(arguments));
    let sh = |script: &str| CommandOutput::from_command(repo.create_command("sh").args(["-c", script]));
    let service = || find_diagnostic(&run(&["doctor", "--json"]).parse_json(), "service");
    assert_eq!(sh(service()["remedy"].as_str().unwrap()).exit_code, 0);
    assert_eq!(service()["level"], "ok");

    for (client, words) in [("claude", "mcp|add|--scope|user|quiver|--"), ("codex", "mcp|add|quiver|--")] {
        let script = format!("{client}() {{ printf '%s|' \"$@\"; }}; {}", run(&["setup", client]).stdout);
        assert_eq!(sh(&script).stdout, format!("{words}|{}|mcp|", program.display()));
    }
}

#[test]
fn cursor_config_works_with_and_without_variable_expansion() {
    let repo = Repo::new(&[("a", "needle\n")]);
    let server = repo.run_quiver(&["setup", "cursor"]).parse_json()["mcpServers"]["quiver"].take();
    let start = |directory: &str| {
        let words = server["args"].as_array().unwrap().iter().map(|word| word.as_str().unwrap());
        let mut command = repo.create_command(server["command"].as_str().unwrap());
        command
            .args(words.map(|word| word.replace("${workspaceFolder}", directory)))
            .args(["--no-index", "--structured"]);
        Engine::with_capabilities(command.current_dir(repo.base_directory.join("home")), json!({ "roots": {} }))
    };
    let expanded = start(repo.root.to_str().unwrap());
    let mut literal = start("${workspaceFolder}");
    let roots_request = literal.receive_message();
    literal.send_message(json!({ "id": roots_request["id"], "result": { "roots": [{ "uri": repo.root }] } }));
    for mut engine in [expanded, literal] {
        assert_eq!(engine.call_tool("grep", json!({ "pattern": "needle" })).get_match_locations(), ["a:1"]);
    }
}

#[test]
fn shells_on_path_are_used_without_installation() {
    let repo = Repo::new(&[]);
    let [bash, pwsh] = ["bash", "pwsh"].map(|name| repo.get_path(&format!("{name}{}", std::env::consts::EXE_SUFFIX)));
    for shell in [&bash, &pwsh] {
        _ = fs::hard_link(QUIVER_EXECUTABLE, shell).or_else(|_| fs::copy(QUIVER_EXECUTABLE, shell).map(drop));
    }
    let output = CommandOutput::from_command(repo.create_quiver_command(&["setup", "shells"]).env("PATH", &repo.root));
    assert_eq!(output.stdout, format!("bash: {}\nPowerShell 7: {}\n", bash.display(), pwsh.display()));
    let mut engine = Engine::start(repo.create_quiver_command(&["mcp", "--host"]).env("PATH", &repo.root));
    assert_eq!(engine.send_request("quiver/pwsh", json!({ "install": true }))["result"], json!({ "path": pwsh }));
    assert!(!repo.base_directory.join("quiver/shells").exists());
}

#[test]
fn powershell_is_downloaded_only_if_requested_and_allowed() {
    let repo = Repo::new(&[]);
    // Windows sets the second from the third in every new process.
    let variables = ["PATH", "ProgramFiles", "ProgramW6432"].map(|name| (name, &repo.root));
    let mut engine = Engine::start(repo.create_quiver_command(&["mcp", "--host"]).envs(variables));
    for params in [json!({}), json!({ "install": true, "_meta": { "config": { "ops": { "autoInstall": false } } } })] {
        assert_eq!(engine.send_request("quiver/pwsh", params)["result"], json!({ "path": null }));
    }
}

#[test]
fn uninstall_prompts_and_deletes_only_quiver_files() {
    let repo = Repo::create_indexed(&[("a", "needle\n")]);
    let home = repo.base_directory.join("quiver");
    repo.write_config("");
    for path in ["bin/mine", "notes.txt"] {
        repo.write_file(&format!("../quiver/{path}"), "text");
    }
    let answer = |text: &str| {
        repo.write_file("answer", text);
        CommandOutput::from_command(
            repo.create_quiver_command(&["uninstall"]).stdin(fs::File::open(repo.get_path("answer")).unwrap()),
        )
    };
    for refusal in ["", "\n", "no\n"] {
        let output = answer(refusal);
        assert!(
            output.stdout.contains(home.join("index").to_str().unwrap()) && output.stdout.contains("Nothing was"),
            "{output:?}"
        );
        assert!(home.join("index").exists() && repo.get_status()["pid"].is_null());
    }
    assert_eq!(answer("Y\r\n").exit_code, 0);
    repo.build_index();
    assert_eq!(repo.run_quiver(&["uninstall", "--yes"]).exit_code, 0);
    let mut remaining_names: Vec<_> = home.read_dir().unwrap().map(|entry| entry.unwrap().file_name()).collect();
    remaining_names.sort();
    assert_eq!(remaining_names, ["bin", "notes.txt"]);
    assert!(home.join("bin/mine").exists());
}

/// The old release is this executable with a patched package version, which macOS would refuse for its signature.
#[cfg(target_os = "linux")]
#[test]
fn upgrade_stops_the_old_service_and_keeps_jobs_running() {
    use crate::repo::wait_until;

    let repo = Repo::create_indexed(&[("a", "needle\n")]);
    repo.run_quiver(&["stop"]);
    let mut bytes = fs::read(QUIVER_EXECUTABLE).unwrap();
    let release_name = concat!("quiver-service/", env!("CARGO_PKG_VERSION"));
    let offsets: Vec<usize> = memchr::memmem::find_iter(&bytes, release_name).collect();
    assert!(!offsets.is_empty(), "the executable does not contain {release_name}");
    for offset in offsets {
        bytes[offset + release_name.len() - 1] = b'x';
    }
    fs::write(repo.base_directory.join("patched"), bytes).unwrap();
    let old = install_executable(&repo, repo.base_directory.join("patched"), "old");
    let program = install_executable(&repo, &old, "program");
    let run = |program: &std::path::Path, arguments: &[&str]| {
        CommandOutput::from_command(repo.create_command(program).args(arguments))
    };
    let is_serving = |program| run(program, &["status", "--json"]).parse_json()["pid"].is_number();

    run(&program, &["index"]);
    let job = run(&program, &["run", "-b", "until [ -e go ]; do sleep 0.02; done; echo survived; sleep 99"]).stdout;
    let mut engine = Engine::start(repo.create_command(&program).args(["mcp", "--host"]));
    assert!(is_serving(&old) && repo.get_status()["pid"].is_null());

    fs::remove_file(&program).unwrap();
    install_executable(&repo, QUIVER_EXECUTABLE, "program");
    run(&program, &["index"]);
    wait_until(|| !is_serving(&old));
    repo.write_file("go", "");
    wait_until(|| run(&program, &["jobs", "output", job.trim()]).stdout == "survived\n");
    let remedy =
        find_diagnostic(&engine.send_request("quiver/settings", json!({}))["result"], "service")["remedy"].take();
    assert_eq!(remedy, format!("{} index", program.display()));

    // The upgrade keeps the index, since its format is the same.
    assert_eq!(repo.get_status()["workspaces"][0]["readBytes"], 0);

    // An old release that is still in use restarts its service, and then both run.
    let old_log = std::path::PathBuf::from(run(&old, &["status", "--json"]).parse_json()["logFile"].as_str().unwrap());
    wait_until(|| old_log.with_extension("displaced").exists());
    run(&old, &["index"]);
    assert!(is_serving(&old) && is_serving(&program));
    assert!(run(&program, &["uninstall", "--yes"]).stdout.contains("1 job(s) have been ended"));
    assert!(!repo.base_directory.join("quiver").exists());
}
