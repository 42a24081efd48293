//! Replacements that run concurrently with other replacements, other writers and signals.

use std::fs;
use std::io::Write;
use std::process::Stdio;

use serde_json::json;

use crate::repo::{Engine, Repo};

#[test]
fn parallel_edits_of_one_file_all_succeed_across_calls_and_processes() {
    let format_lines = |word: &str| (0..10).map(|index| format!("{word}{index}\n")).collect::<String>();
    let repo = Repo::new(&[("a", &format_lines("old"))]);
    let mut engine = Engine::start(&mut repo.create_quiver_command(&["mcp", "--no-index"]));
    let mut children = Vec::new();
    for index in 0..10 {
        let pattern = format!("old{index}");
        let replacement = format!("new{index}");
        if index % 2 == 0 {
            children.push(
                repo.create_quiver_command(&["replace", "--no-index", &pattern, &replacement, "a"])
                    .stdout(Stdio::null())
                    .spawn()
                    .unwrap(),
            );
        } else {
            let arguments = json!({ "pattern": pattern, "replacement": replacement, "path": "a" });
            let params = json!({ "name": "ops_replace", "arguments": arguments });
            engine.send_message(json!({ "id": 100 + index, "method": "tools/call", "params": params }));
        }
    }
    let replies: Vec<_> = children.iter().map(|_| engine.receive_message()).collect();
    let statuses: Vec<_> = children.iter_mut().map(|child| child.wait().unwrap()).collect();
    assert!(replies.iter().all(|reply| reply["result"]["isError"] == false), "{replies:?}");
    assert!(statuses.iter().all(|status| status.success()));
    assert_eq!(fs::read_to_string(repo.get_path("a")).unwrap(), format_lines("new"));
}

#[cfg(any(target_os = "linux", windows))]
#[test]
fn file_that_another_program_has_open_for_writing_is_refused() {
    let repo = Repo::new(&[("a.log", "old\n")]);
    let mut log = fs::File::options().append(true).open(repo.get_path("a.log")).unwrap();
    let output = repo.run_quiver(&["replace", "--no-index", "old", "new"]);
    log.write_all(b"later\n").unwrap();
    drop(log);
    assert_eq!(fs::read_to_string(repo.get_path("a.log")).unwrap(), "old\nlater\n");
    assert!(output.stderr.contains("open for writing"), "{output:?}");
}

#[cfg(target_os = "linux")]
#[test]
fn lines_that_another_program_appends_during_replaces_are_all_kept() {
    let repo = Repo::new(&[("a.log", "count=0\n")]);
    let mut engine = Engine::start(&mut repo.create_quiver_command(&["mcp", "--no-index"]));
    let path = repo.get_path("a.log");
    let mut success_count = 0;
    std::thread::scope(|scope| {
        let writer = scope.spawn(|| {
            for index in 0..1000 {
                let mut log = fs::File::options().append(true).open(&path).unwrap();
                // The pause widens the window between the open and the write, as a busy machine does.
                std::thread::sleep(std::time::Duration::from_micros(500));
                log.write_all(format!("line {index}\n").as_bytes()).unwrap();
                drop(log);
                std::thread::sleep(std::time::Duration::from_millis(if index % 100 == 0 { 200 } else { 3 }));
            }
        });
        while !writer.is_finished() {
            let replacement = format!("count={}", success_count + 1);
            let arguments = json!({ "pattern": r"count=\d+", "replacement": replacement, "path": "a.log" });
            success_count += u32::from(!engine.call_tool("ops_replace", arguments).is_error);
        }
    });
    let text = fs::read_to_string(&path).unwrap();
    assert_eq!(text.lines().filter(|line| line.starts_with("line ")).count(), 1000);
    assert!(success_count > 0 && text.starts_with(&format!("count={success_count}\n")), "{success_count}");
}

#[cfg(unix)]
mod signals {
    use std::io::Read;
    use std::os::unix::process::ExitStatusExt;
    use std::process::Child;
    use std::time::{Duration, Instant};

    use super::*;
    use crate::shell::send_signal;

    const FILE_COUNT: usize = 900;

    fn create_repo() -> Repo {
        let repo = Repo::new(&[]);
        for index in 0..FILE_COUNT {
            repo.write_file(&format!("{index}.txt"), "old\n");
        }
        repo
    }

    fn start_replace(repo: &Repo, over_mcp: bool) -> Child {
        let arguments: &[&str] =
            if over_mcp { &["mcp", "--no-index"] } else { &["replace", "--no-index", "old", "new"] };
        let mut command = repo.create_quiver_command(arguments);
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
        let client = json!({ "name": "test", "version": "1" });
        let handshake = json!({ "protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client });
        let call =
            json!({ "name": "ops_replace", "arguments": { "pattern": "old", "replacement": "new", "path": "." } });
        let messages = [
            json!({ "jsonrpc": "2.0", "id": 1, "method": "initialize", "params": handshake }),
            json!({ "jsonrpc": "2.0", "method": "notifications/initialized" }),
            json!({ "jsonrpc": "2.0", "id": 2, "method": "tools/call", "params": call }),
        ];
        for message in messages {
            writeln!(child.stdin.as_ref().unwrap(), "{message}").unwrap();
        }
        let deadline = Instant::now() + Duration::from_mins(1);
        // The count includes `.git`.
        while fs::read_dir(&repo.root).unwrap().count() <= FILE_COUNT + 1 {
            assert!(Instant::now() < deadline && child.try_wait().unwrap().is_none(), "no temporary file appeared");
        }
        child
    }

    /// Asserts that every file has the same content and that there is no other file, and returns that content.
    #[track_caller]
    fn get_uniform_content(repo: &Repo) -> String {
        let expected = fs::read_to_string(repo.get_path("0.txt")).unwrap();
        let has_expected_content =
            |index: &usize| fs::read_to_string(repo.get_path(&format!("{index}.txt"))).unwrap() == expected;
        assert_eq!((0..FILE_COUNT).filter(has_expected_content).count(), FILE_COUNT);
        assert_eq!(fs::read_dir(&repo.root).unwrap().count(), FILE_COUNT + 1);
        expected
    }

    #[test]
    fn termination_signal_finishes_or_rolls_back_a_replace_and_reports_which() {
        let mut rollback_count = 0;
        for (name, number) in [("INT", 2), ("TERM", 15), ("HUP", 1)] {
            for over_mcp in [false, true] {
                let repo = create_repo();
                let mut child = start_replace(&repo, over_mcp);
                let _input = child.stdin.take();
                send_signal(name, &child.id().to_string());
                let status = child.wait().unwrap();
                let mut message = String::new();
                child.stderr.take().unwrap().read_to_string(&mut message).unwrap();
                if get_uniform_content(&repo) == "old\n" {
                    assert_eq!(
                        (status.signal(), message.as_str()),
                        (Some(number), "quiver: interrupted. Nothing was changed\n")
                    );
                    rollback_count += 1;
                }
            }
        }
        assert!(rollback_count > 0, "no signal arrived during a change");
    }

    #[test]
    fn end_of_mcp_input_finishes_or_rolls_back_a_replace() {
        let repo = create_repo();
        // Waiting closes the child's standard input.
        assert!(start_replace(&repo, true).wait().unwrap().success());
        get_uniform_content(&repo);
    }
}
