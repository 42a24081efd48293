mod arguments;
mod orphans;
mod output;

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use serde_json::{Value, json};

use crate::repo::{CommandOutput, Engine, Repo, ToolResponse, wait_until};

const FULL_ACCESS_ARGUMENTS: [&str; 5] = ["mcp", "--structured", "--no-index", "--mode", "full-access"];

/// A script whose children resist termination. Each appends its pid to `pids`, and `ready` is created when all have.
pub const PROCESS_TREE_SCRIPT: &str = r#"
    child='echo $$ >>pids; exec sleep 99'
    : >pids
    bash -c "$child" &
    bash -c "trap '' TERM; $child" &
    count=2
    if [ "$(uname)" = Linux ]; then
        timeout 99 bash -c "$child" &
        (setsid bash -c "trap '' TERM; $child" &)
        count=4
    fi
    until [ $(wc -l <pids) -eq $count ]; do sleep 0.01; done
    echo $$ >>pids; echo $PPID >parent; echo started; : >ready; wait"#;

pub fn start_engine(repo: &Repo, flags: &[&str]) -> Engine {
    Engine::start(repo.create_quiver_command(&FULL_ACCESS_ARGUMENTS).args(flags))
}

pub fn run_bash(engine: &mut Engine, command: &str) -> ToolResponse {
    engine.call_tool("ops_bash", json!({ "command": command }))
}

pub fn count_live_processes(repo: &Repo) -> usize {
    let is_alive = |pid: &&str| {
        if cfg!(target_os = "linux") {
            fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|stat| !stat.contains(") Z"))
        } else {
            send_signal("0", pid)
        }
    };
    fs::read_to_string(repo.get_path("pids")).unwrap().lines().filter(is_alive).count()
}

pub fn send_signal(name: &str, pid: &str) -> bool {
    CommandOutput::from_command(Command::new("bash").args(["-c", &format!("kill -{name} {pid}")])).exit_code == 0
}

pub fn wait_for_process_tree(repo: &Repo) {
    wait_until(|| repo.get_path("ready").exists());
    assert!(count_live_processes(repo) >= 3);
}

/// Kills the process that started [`PROCESS_TREE_SCRIPT`].
pub fn kill_parent(repo: &Repo) {
    assert!(send_signal("KILL", &fs::read_to_string(repo.get_path("parent")).unwrap()));
}

pub fn is_private(path: &str) -> bool {
    std::path::Path::new(path).ancestors().take(2).any(|path| path.metadata().unwrap().permissions().mode() & 0o77 == 0)
}

#[test]
fn documented_example_matches_output() {
    let page = include_str!("../../../../docs/commands.md");
    let extract_block = |opening| page.split_once(opening).unwrap().1.split_once("\n```").unwrap().0;
    let repo = Repo::new(&[]);
    let response = start_engine(&repo, &[])
        .call_tool("ops_bash", serde_json::from_str(extract_block("```json ops_bash\n")).unwrap());
    assert_eq!((&*response.text, &response.structured_content["exitCode"]), (extract_block("```text\n"), &json!(3)));
}

#[test]
fn commands_have_no_stdin_and_share_no_state() {
    let repo = Repo::new(&[("sub/here", "")]);
    let mut engine = start_engine(&repo, &[]);
    for (command, text) in [
        ("cat", "(no output)"),
        ("{ read x </dev/tty; } 2>/dev/null", "(no output)\n[exit code: 1]"),
        (r"printf '\033[31mE\033[0m\n'", "E"),
        (r"printf '1%%\r50%%\r100%%\n'", "100%"),
        ("cd sub; export LEFT=over; echo 1; echo 2 >&2; echo 3", "1\n2\n3"),
        ("ls; echo $LEFT$GIT_PAGER", "sub\ncat"),
        ("kill -KILL $$", "(no output)\n[signal: SIGKILL]"),
        (&format!("#{}", "x".repeat(127_999)), "(no output)"),
    ] {
        assert_eq!(run_bash(&mut engine, command).text, text);
    }
    assert_eq!(engine.call_tool("ops_bash", json!({ "command": "ls", "workdir": "sub" })).text, "here");
    assert!(
        engine.call_tool("ops_bash", json!({ "command": "ls", "workdir": "absent" })).expect_error().contains("absent")
    );
    for (command, cause) in [(" ", "empty"), ("a\0", "NUL"), (&"x".repeat(128_001), "in a file")] {
        assert!(run_bash(&mut engine, command).expect_error().contains(cause));
    }
}

#[cfg(target_os = "linux")]
#[test]
fn commands_cannot_open_the_controlling_terminal() {
    let repo = Repo::new(&[]);
    let line = r#": </dev/tty && "$QUIVER" run --timeout-ms 20000 'read x </dev/tty || echo refused'"#;
    let mut script = repo.create_command("script");
    script.args(["-qec", line, "/dev/null"]).env("QUIVER", env!("CARGO_BIN_EXE_quiver")).env("SHELL", "/bin/sh");
    let Ok(output) = script.env("LC_ALL", "C").output() else { return eprintln!("`script` is not installed") };
    let text = String::from_utf8_lossy(&output.stdout);
    assert!(text.contains("No such device") && text.contains("refused"), "{text}");
}

#[test]
fn timeout_kills_the_process_tree() {
    let repo = Repo::new(&[]);
    repo.write_config("[ops]\ntoolCallTimeoutMs = 2000");
    let response = run_bash(&mut start_engine(&repo, &[]), PROCESS_TREE_SCRIPT);
    assert!(response.text.starts_with("started\n[timed out after 2000 ms"), "{}", response.text);
    assert_eq!((&response.structured_content["timedOut"], count_live_processes(&repo)), (&json!(true), 0));
}

#[test]
fn cancellation_or_engine_exit_kills_the_process_tree() {
    for termination in ["cancelled", "killed", "closed"] {
        let repo = Repo::new(&[]);
        let mut engine = start_engine(&repo, &[]);
        let params = json!({ "name": "ops_bash", "arguments": { "command": PROCESS_TREE_SCRIPT } });
        engine.send_message(json!({ "id": 77, "method": "tools/call", "params": params }));
        wait_for_process_tree(&repo);
        match termination {
            "cancelled" => {
                engine.send_message(json!({ "method": "notifications/cancelled", "params": { "requestId": 77 } }))
            }
            "killed" => kill_parent(&repo),
            _ => drop(engine),
        }
        wait_until(|| count_live_processes(&repo) == 0);
    }
}

#[test]
fn child_that_keeps_the_pipe_open_is_reported() {
    let repo = Repo::new(&[]);
    let mut engine = start_engine(&repo, &[]);
    let text = run_bash(&mut engine, "sleep 99 & echo $! >pids; echo done").text;
    assert!(text.starts_with("done") && text.contains("they were ended") && count_live_processes(&repo) == 0, "{text}");
}

#[test]
fn api_keys_are_removed_from_the_environment() {
    let removed = "DEEPSEEK_API_KEY TAVILY_API_KEY GROQ_API_KEY GOOGLE_API_KEY MISTRAL_API_KEY DASHSCOPE_API_KEY \
        AZURE_OPENAI_API_KEY AZURE_OPENAI_AD_TOKEN NEW_VENDOR_API_KEY_2 vendor_apikey OPENAI_KEY HF_TOKEN \
        AWS_BEARER_TOKEN_BEDROCK ANTHROPIC_AUTH_TOKEN CLAUDE_CODE_OAUTH_TOKEN PERPLEXITY_COOKIES SEARXNG_TOKEN";
    let kept = "GH_TOKEN NPM_TOKEN AWS_SECRET_ACCESS_KEY PGPASSWORD SSH_AUTH_SOCK GIT_CONFIG_KEY_0 HF_HOME \
        HF_TOKEN_PATH TOKENIZERS_PARALLELISM OPENAI_BASE_URL ANTHROPIC_MAX_TOKENS";
    let repo = Repo::new(&[]);
    let mut command = repo.create_quiver_command(&FULL_ACCESS_ARGUMENTS);
    command.envs(removed.split_whitespace().map(|name| (name, "must-not-leak")));
    command.envs(kept.split_whitespace().map(|name| (name, "must-be-kept")));
    let mut engine = Engine::start(&mut command);
    let command = "echo $(env | grep must-not-leak) $(env | grep -c must-be-kept)";
    let expected = kept.split_whitespace().count().to_string();
    assert_eq!(run_bash(&mut engine, command).text, expected);
    let id = crate::jobs::start_job(&mut engine, command);
    assert_eq!(crate::jobs::read_job_output(&mut engine, &id).structured_content["output"], expected);
    if cfg!(target_os = "linux") {
        let id = crate::jobs::start_job(&mut engine, "grep -zc must-not-leak /proc/$PPID/environ");
        assert_eq!(crate::jobs::read_job_output(&mut engine, &id).structured_content["output"], "0");
    }
    let text = run_bash(&mut engine, "echo $GROQ_API_KEY.").text;
    assert!(text.starts_with(".\n") && text.contains("environment: GROQ_API_KEY"), "{text}");
}

#[test]
fn long_output_is_in_a_private_log_that_the_tools_read() {
    let repo = Repo::new(&[]);
    let mut engine = start_engine(&repo, &[]);
    // The first output is held in memory until it is truncated, and the second spills to a file.
    for last in [20_000, 90_000] {
        let response = run_bash(&mut engine, &format!("seq 9999; echo 'error: mid'; seq 10001 {last}"));
        let log = response.structured_content["logPath"].as_str().unwrap();
        assert!(response.text.len() <= 32768 && response.text.contains("line 10000:]\nerror: mid") && is_private(log));
        let found = engine.call_tool("grep", json!({ "pattern": "^12345$", "path": log }));
        assert_eq!(found.structured_content["matches"][0]["lineNumber"], 12345, "{}", found.text);
        let read = engine.call_tool("ops_read", json!({ "path": log, "offset": 12345, "limit": 2 }));
        assert!(!read.is_error && read.text.contains("12346"), "{}", read.text);
    }
}

/// 70 MB, in lines that are quick to render.
pub const LARGE_OUTPUT_SCRIPT: &str = "echo first; yes $(printf %09999d 0) | head -n 7000; echo last";

#[test]
fn log_size_is_limited() {
    let repo = Repo::new(&[]);
    let response = run_bash(&mut start_engine(&repo, &[]), LARGE_OUTPUT_SCRIPT);
    let log = fs::read(response.structured_content["logPath"].as_str().unwrap()).unwrap();
    assert!(log.len() < (65 << 20) + 100 && log.starts_with(b"first\n") && log.ends_with(b"\nlast\n"));
    assert!(response.text.contains("were not kept") && response.text.contains("\nlast\n"), "{}", response.text);
}

#[test]
fn mode_and_config_determine_the_available_tools() {
    for (mode, setting, expected) in [
        ("read-only", "", [false, false]),
        ("workspace-write", "", [false, false]),
        ("full-access", "", [true, true]),
        ("full-access", "publishBashTool = false", [false, true]),
        ("full-access", "enableShellTools = false", [false, false]),
    ] {
        let repo = Repo::new(&[]);
        repo.write_config(format!("[ops]\n{setting}"));
        let mut engine = Engine::start(&mut repo.create_quiver_command(&["mcp", "--no-index", "--mode", mode]));
        let tools = engine.send_request("tools/list", json!({}))["result"]["tools"].as_array().unwrap().clone();
        assert_eq!(["ops_bash", "ops_job"].map(|name| tools.iter().any(|tool| tool["name"] == name)), expected);
        run_bash(&mut engine, ": >ran");
        let can_list_jobs = !engine.call_tool("ops_job", json!({ "action": "list" })).is_error;
        assert_eq!([repo.get_path("ran").exists(), can_list_jobs], expected, "{mode} {setting}");
    }
}

#[test]
fn unusable_bash_path_is_an_error() {
    let repo = Repo::new(&[("plain", "")]);
    for path in [repo.get_path("absent"), repo.get_path("plain"), "bash".into()] {
        repo.write_config(format!("[ops]\nbashPath = {}", json!(path)));
        for background in [false, true] {
            let response =
                start_engine(&repo, &[]).call_tool("ops_bash", json!({ "command": "true", "background": background }));
            assert!(response.expect_error().contains(path.to_str().unwrap()), "{}", response.text);
        }
    }
}

#[test]
fn run_command_forwards_arguments_output_and_exit_code() {
    let repo = Repo::new(&[("sub/here", "")]);
    for (arguments, code, stdout, stderr) in [
        (&["echo a; exit 3"][..], 3, "a\n", ""),
        (&["printf", "%s|", "it's", "$HOME", "-C"], 0, "it's|$HOME|-C|\n", ""),
        (&["printf", "%s|", "~", "{a,b}", "", "*", "a\nb"], 0, "~|{a,b}||*|a\nb|\n", ""),
        (&["-C", "sub", "ls"], 0, "here\n", ""),
        (&["--timeout-ms", "50", "sleep 99"], 124, "", "timed out"),
        (&["kill -KILL $$"], 255, "", "SIGKILL"),
    ] {
        let output = CommandOutput::from_command(repo.create_quiver_command(&["run"]).args(arguments));
        assert!(output.exit_code == code && output.stdout == stdout && output.stderr.contains(stderr), "{output:?}");
    }
    assert_eq!(
        repo.run_quiver(&["run", "--json", "echo a"]).parse_json(),
        json!({ "exitCode": 0, "timedOut": false, "output": "a" })
    );
}

#[test]
fn server_instructions_mention_only_enabled_tools() {
    let client = json!({ "name": "test", "version": "1" });
    let handshake = json!({ "protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client });
    let get_instructions = |setting: &str, flags: &[&str]| -> Value {
        let repo = Repo::new(&[]);
        repo.write_config(format!("[ops]\n{setting}"));
        let mut engine = Engine::start(repo.create_quiver_command(&["mcp", "--no-index"]).args(flags));
        engine.send_request("initialize", handshake.clone())["result"]["instructions"].take()
    };
    let find_tool_names = |setting, flags| {
        let text = get_instructions(setting, flags).to_string();
        ["grep", "ops_replace", "ops_bash", "pwsh", "Mine."].map(|word| text.contains(word))
    };
    assert_eq!(find_tool_names("", &["--mode", "full-access"]), [true, true, true, false, false]);
    assert_eq!(
        find_tool_names("publishBashTool = false", &["--mode", "full-access"]),
        [true, true, false, false, false]
    );
    assert_eq!(find_tool_names("extraGuidance = 'Mine.'", &["--mode", "read-only"]), [true, false, false, false, true]);
    assert_eq!(find_tool_names("", &["--tools", "ops_replace"]), [false, true, false, false, false]);
    assert_eq!(get_instructions("promptPolicy = false", &[]), Value::Null);
}

#[test]
fn run_command_treats_first_word_as_a_program_name() {
    let repo = Repo::new(&[]);
    for word in ["if", "A=b"] {
        assert_eq!(repo.run_quiver(&["run", word, "true"]).exit_code, 127, "{word}");
    }
}
