//! A command leaves no process running, except one that left its session.

use serde_json::json;

use super::{count_live_processes, kill_parent, run_bash, start_engine};
use crate::jobs::{read_job_output, start_job};
use crate::repo::{Repo, wait_until};

/// Starts processes that leave the process group and close the output, with and without the command's variables.
const NEW_PROCESS_GROUP_SCRIPT: &str =
    "set -m; sleep 99 &>/dev/null & echo $! >pids; env -i sleep 99 &>/dev/null & echo $! >>pids";

#[test]
fn process_in_another_group_ends_with_the_command() {
    let repo = Repo::new(&[]);
    let mut engine = start_engine(&repo, &[]);
    let mut commands = vec![NEW_PROCESS_GROUP_SCRIPT.to_owned(), format!("sleep 0.2; {NEW_PROCESS_GROUP_SCRIPT}")];
    if cfg!(target_os = "linux") {
        commands.push("timeout 99 sleep 99 >/dev/null 2>&1 & echo $! >pids".into());
    }
    for command in commands {
        let text = run_bash(&mut engine, &command).text;
        assert!(text.contains("they were ended") && count_live_processes(&repo) == 0, "{command}: {text}");

        let output = repo.run_quiver(&["run", &command]);
        assert!(output.stderr.contains("they were ended") && count_live_processes(&repo) == 0, "{command}: {output:?}");

        let id = start_job(&mut engine, &command);
        wait_until(|| read_job_output(&mut engine, &id).structured_content["jobs"][0]["state"] == "exited");
        assert_eq!(count_live_processes(&repo), 0, "{command}");
    }
}

#[test]
fn process_in_another_group_ends_with_the_engine_or_on_stop() {
    for background in [false, true] {
        let repo = Repo::new(&[]);
        let mut engine = start_engine(&repo, &[]);
        let command = format!("{NEW_PROCESS_GROUP_SCRIPT}; echo $PPID >parent; : >ready; wait");
        let params = json!({ "name": "ops_bash", "arguments": { "command": command, "background": background } });
        engine.send_message(json!({ "id": 77, "method": "tools/call", "params": params }));
        wait_until(|| repo.get_path("ready").exists());
        if background {
            engine.receive_message();
            repo.run_quiver(&["stop"]);
        } else {
            kill_parent(&repo);
        }
        wait_until(|| count_live_processes(&repo) == 0);
    }
}

#[test]
fn nested_quiver_run_ends_with_the_outer_command() {
    let repo = Repo::new(&[]);
    let inner = format!("'{}' run 'echo $$ >pids; exec sleep 99' &>/dev/null", env!("CARGO_BIN_EXE_quiver"));
    repo.run_quiver(&["run", &format!("{inner} & until [ -s pids ]; do sleep 0.01; done")]);
    wait_until(|| count_live_processes(&repo) == 0);
}

#[cfg(target_os = "linux")]
#[test]
fn process_that_left_the_session_is_spared_and_named() {
    let repo = Repo::new(&[]);
    let mut engine = start_engine(&repo, &[]);
    let command = "setsid sleep 99 &>/dev/null & echo $! >pids; until grep -qx sleep /proc/$!/comm; do :; done";
    let assert_survivor_is_reported = |text: String| {
        let pid = std::fs::read_to_string(repo.get_path("pids")).unwrap();
        let survivor_count = count_live_processes(&repo);
        super::send_signal("KILL", &pid);
        assert!(survivor_count == 1 && text.contains(&format!("pid {} (sleep 99)", pid.trim())), "{text}");
    };
    assert_survivor_is_reported(run_bash(&mut engine, command).text);
    let id = start_job(&mut engine, command);
    assert_survivor_is_reported(read_job_output(&mut engine, &id).text);
    let id = start_job(&mut engine, command);
    read_job_output(&mut engine, &id);
    assert_survivor_is_reported(repo.run_quiver(&["jobs", "output", &id]).stderr);
}
