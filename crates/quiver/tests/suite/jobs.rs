use std::fs;

use serde_json::{Value, json};

use crate::repo::{Engine, Repo, ToolResponse, wait_until};
use crate::shell::{
    LARGE_OUTPUT_SCRIPT, PROCESS_TREE_SCRIPT, count_live_processes, is_private, kill_parent, run_bash, send_signal,
    start_engine, wait_for_process_tree,
};

pub fn start_job(engine: &mut Engine, command: &str) -> String {
    let response = engine.call_tool("ops_bash", json!({ "command": command, "background": true }));
    assert!(
        !response.is_error && is_private(response.structured_content["logPath"].as_str().unwrap()),
        "{}",
        response.text
    );
    response.structured_content["jobId"].as_str().unwrap().to_owned()
}

pub fn read_job_output(engine: &mut Engine, id: &str) -> ToolResponse {
    engine.call_tool("ops_job", json!({ "action": "output", "jobId": id }))
}

/// Returns the `state` of the newest job.
fn get_newest_job_state(repo: &Repo) -> Value {
    repo.run_quiver(&["jobs", "--json"]).parse_json()["jobs"][0]["state"].take()
}

#[test]
fn only_the_owning_session_can_list_read_or_kill_a_job() {
    let repo = Repo::new(&[]);
    let mut owner = start_engine(&repo, &[]);
    let mut other = start_engine(&repo, &[]);
    let id = start_job(&mut owner, PROCESS_TREE_SCRIPT);
    wait_for_process_tree(&repo);
    assert_eq!(other.call_tool("ops_job", json!({ "action": "list" })).text, "No jobs");
    for action in ["output", "kill"] {
        assert!(
            other.call_tool("ops_job", json!({ "action": action, "jobId": id })).expect_error().contains("no such job")
        );
    }
    assert!(owner.call_tool("ops_job", json!({ "action": "list" })).text.starts_with(&format!("{id} [running]")));
    assert_eq!(read_job_output(&mut owner, &id).text, "started\n[running]");
    assert_eq!(owner.call_tool("ops_job", json!({ "action": "kill", "jobId": id })).text, "(no new output)\n[killed]");
    assert_eq!(count_live_processes(&repo), 0);
}

#[test]
fn session_reclaims_its_job_from_a_killed_engine() {
    let repo = Repo::new(&[]);
    let mut first = start_engine(&repo, &["--session", "s"]);
    let id = start_job(&mut first, "echo before; until [ -e go ]; do sleep 0.02; done; echo after; exit 7");
    assert_eq!(read_job_output(&mut first, &id).text, "before\n[running]");
    assert!(send_signal("KILL", &run_bash(&mut first, "echo $PPID").text));
    drop(first);
    repo.write_file("go", "");
    wait_until(|| get_newest_job_state(&repo) == "exited");
    assert_eq!(read_job_output(&mut start_engine(&repo, &["--session", "s"]), &id).text, "after\n[exit code: 7]");
}

#[test]
fn job_is_terminated_after_heartbeat_timeout() {
    let repo = Repo::new(&[]);
    repo.write_config("[ops]\njobAbsenceMs = 1500");
    let mut live_engine = start_engine(&repo, &[]);
    let mut exiting_engine = start_engine(&repo, &["--session", "s"]);
    let live_job_id = start_job(&mut live_engine, "echo here; sleep 99");
    let id = start_job(&mut exiting_engine, PROCESS_TREE_SCRIPT);
    wait_for_process_tree(&repo);
    drop(exiting_engine);
    wait_until(|| count_live_processes(&repo) == 0);
    assert_eq!(read_job_output(&mut live_engine, &live_job_id).text, "here\n[running]");
    wait_until(|| !repo.run_quiver(&["jobs"]).stdout.contains(&format!("{id} [running]")));
    assert!(read_job_output(&mut start_engine(&repo, &["--session", "s"]), &id).text.contains("stayed away"));
}

#[test]
fn killing_the_supervisor_terminates_its_command() {
    let repo = Repo::new(&[]);
    let mut engine = start_engine(&repo, &[]);
    let id = start_job(&mut engine, PROCESS_TREE_SCRIPT);
    wait_for_process_tree(&repo);
    kill_parent(&repo);
    wait_until(|| count_live_processes(&repo) == 0);
    assert!(read_job_output(&mut engine, &id).text.starts_with("started\n[lost]"));
}

#[test]
fn output_continues_past_the_log_size_limit() {
    let repo = Repo::new(&[]);
    let mut engine = start_engine(&repo, &[]);
    let id = start_job(&mut engine, &format!("{LARGE_OUTPUT_SCRIPT}; until [ -e go ]; do sleep 0.02; done; echo more"));
    wait_until(|| read_job_output(&mut engine, &id).structured_content["output"].as_str().unwrap().ends_with("last"));
    repo.write_file("go", "");
    wait_until(|| get_newest_job_state(&repo) == "exited");
    assert_eq!(read_job_output(&mut engine, &id).text, "more\n[exit code: 0]");
}

#[test]
fn cli_lists_and_kills_jobs_of_all_sessions() {
    for arguments in [&["jobs", "kill", "ID"][..], &["jobs", "kill", "--all"], &["stop"]] {
        let repo = Repo::new(&[]);
        let id = repo.run_quiver(&["run", "-b", "--session", "s", PROCESS_TREE_SCRIPT]).stdout.trim().to_owned();
        wait_for_process_tree(&repo);
        let listing = repo.run_quiver(&["jobs"]).stdout;
        assert!(listing.starts_with(&format!("{id} [running]")) && listing.ends_with("(session s)\n"), "{listing}");
        wait_until(|| repo.run_quiver(&["jobs", "output", &id]).stdout == "started\n");
        assert!(repo.run_quiver(&["jobs", "kill", "absent"]).stderr.contains("no job absent"));
        let output =
            repo.run_quiver(&arguments.iter().map(|&word| if word == "ID" { &id } else { word }).collect::<Vec<_>>());
        assert_eq!(
            (output.exit_code, count_live_processes(&repo), get_newest_job_state(&repo)),
            (0, 0, json!("killed")),
            "{output:?}"
        );
    }
}

#[test]
fn version_1_job_is_readable() {
    let repo = Repo::new(&[]);
    let mut engine = start_engine(&repo, &["--session", "s"]);
    let started = engine.call_tool("ops_bash", json!({ "command": "true", "background": true }));
    let directory = std::path::Path::new(started.structured_content["logPath"].as_str().unwrap())
        .parent()
        .unwrap()
        .with_file_name("jold");
    fs::create_dir(&directory).unwrap();
    for (name, text) in [
        ("job.json", r#"{"version":1,"session":"s","command":"make","started":1}"#),
        ("end.json", r#"{"exitCode":2,"signal":null,"wasStopped":false,"endedStrays":false,"leftDaemon":false}"#),
        ("alive", ""),
        ("output.log", "read\nunread\n"),
        ("seen", "                   5"),
    ] {
        fs::write(directory.join(name), text).unwrap();
    }
    assert_eq!(read_job_output(&mut engine, "jold").text, "unread\n[exit code: 2]");
}

#[test]
fn job_list_fits_the_reply_limit() {
    let repo = Repo::new(&[]);
    repo.write_config("[search]\nreplyMaxBytes = 2000");
    let mut engine = start_engine(&repo, &[]);
    for _ in 0..12 {
        start_job(&mut engine, &format!("#{}", "x".repeat(300)));
    }
    let response = engine.call_tool("ops_job", json!({ "action": "list" }));
    let listed_count = response.structured_content["jobs"].as_array().unwrap().len();
    assert!((1700..=2000).contains(&response.text.len()), "{}", response.text);
    assert!(response.text.contains(&format!("Only {listed_count} of 12 jobs")), "{}", response.text);
}
