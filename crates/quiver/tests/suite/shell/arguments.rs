//! Every argument of `ops_bash` and `ops_job` is honoured or refused, in every form of call.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use self::Outcome::{Honoured, Refused};
use super::start_engine;
use crate::jobs::start_job;
use crate::repo::{Engine, Repo, wait_until};

const JOB_NOTE: Outcome = Honoured("does not apply to a job");

#[derive(Clone, Copy)]
enum Outcome {
    /// The reply, or the output of the job that it starts, contains this text.
    Honoured(&'static str),
    /// The call fails with an error that names the argument.
    Refused,
}

/// Calls `tool` with `base` plus one argument, checks the outcome, and returns the reply's text.
fn check_argument(engine: &mut Engine, tool: &str, base: Value, name: &str, value: &Value, outcome: Outcome) -> String {
    let mut arguments = base;
    arguments[name] = value.clone();
    let response = engine.call_tool(tool, arguments.clone());
    let mut text = response.text;
    if let Some(id) = response.structured_content["jobId"].as_str() {
        wait_until(|| {
            let output = crate::jobs::read_job_output(engine, id);
            text += &output.text;
            output.structured_content["jobs"][0]["state"] != "running"
        });
    }
    match outcome {
        Honoured(expected) => assert!(!response.is_error && text.contains(expected), "{arguments}: {text}"),
        Refused => assert!(response.is_error && text.contains(&format!("`{name}`")), "{arguments}: {text}"),
    }
    text
}

fn assert_schema_is_covered<'a>(engine: &mut Engine, tool: &str, names: impl Iterator<Item = &'a str>) -> Value {
    let tools = engine.send_request("tools/list", json!({}))["result"]["tools"].take();
    let listing = tools.as_array().unwrap().iter().find(|listing| listing["name"] == tool).unwrap();
    let properties = &listing["inputSchema"]["properties"];
    let names: BTreeSet<&str> = names.collect();
    for name in properties.as_object().unwrap().keys() {
        assert!(names.contains(name.as_str()), "the table has no row for the argument `{name}` of {tool}");
    }
    properties.clone()
}

#[test]
fn bash_honours_or_refuses_every_argument() {
    let repo = Repo::new(&[("sub/inner", "")]);
    let mut engine = start_engine(&repo, &[]);
    // The outcomes are for a foreground and a background call.
    let table = [
        ("command", json!("echo other"), [Honoured("other"); 2]),
        ("workdir", json!("sub"), [Honoured("inner"); 2]),
        ("background", json!(true), [Honoured("Started job"); 2]),
        ("timeoutMs", json!(20), [Honoured("timed out after 20 ms"), JOB_NOTE]),
        ("timeoutMs", json!(0), [Honoured("done"); 2]),
        ("timeout", json!("0.02"), [Honoured("after 20 ms; `timeout: 0.02` was read as seconds"), JOB_NOTE]),
        ("timeout", json!(-1), [Refused; 2]),
        ("timeout_seconds", json!(0.02), [Honoured("timed out after 20 ms"), JOB_NOTE]),
        ("max_output_tokens", json!(100), [Honoured("The whole output is in"), Honoured("done")]),
        ("yield_time_ms", json!(20), [Honoured("outlasted `yield_time_ms`"), Honoured("Started job")]),
        ("sandbox_permissions", json!("danger-full-access"), [Honoured("done"); 2]),
        ("sandbox_permissions", json!("workspace-write"), [Refused; 2]),
        ("env", json!({ "A": "b" }), [Refused; 2]),
    ];
    assert_schema_is_covered(&mut engine, "ops_bash", table.iter().map(|row| row.0));
    for (name, value, outcomes) in &table {
        for (background, outcome) in [false, true].into_iter().zip(*outcomes) {
            let base = json!({ "command": "ls; seq 200; sleep 0.2; echo done", "background": background });
            check_argument(&mut engine, "ops_bash", base, name, value, outcome);
        }
    }
    let base = json!({ "command": "true", "timeoutMs": 5000 });
    check_argument(&mut engine, "ops_bash", base, "timeout", &json!(9), Refused);
}

#[test]
fn job_honours_or_refuses_every_argument() {
    let repo = Repo::new(&[]);
    let mut engine = start_engine(&repo, &[]);
    let actions = ["output", "list", "kill"];
    let table = [
        ("jobId", json!("absent"), [Refused; 3]),
        ("waitMs", json!(20), [Honoured("[running]"), Honoured("[running]"), Honoured("[killed]")]),
        ("timeout", json!(0.02), [Honoured("was read as seconds"), Honoured("[running]"), Honoured("[killed]")]),
        ("filter", json!("x"), [Refused; 3]),
    ];
    let schema = assert_schema_is_covered(&mut engine, "ops_job", table.iter().map(|row| row.0).chain(["action"]));
    assert_eq!(schema["action"]["enum"], json!(actions));
    let other_id = start_job(&mut engine, "true");
    // Each job exits before the default `waitMs` expires.
    let id = start_job(&mut engine, "sleep 25");
    for (name, value, outcomes) in &table {
        let id = start_job(&mut engine, "sleep 25");
        for (action, outcome) in actions.into_iter().zip(*outcomes) {
            check_argument(&mut engine, "ops_job", json!({ "action": action, "jobId": id }), name, value, outcome);
        }
    }
    for (action, expected) in [("list", "[running]"), ("kill", "[killed]")] {
        let base = json!({ "action": action });
        let text = check_argument(&mut engine, "ops_job", base, "jobId", &json!(id), Honoured(expected));
        assert!(!text.contains(&other_id), "{text}");
    }
}

#[test]
fn timeout_under_10000_is_seconds() {
    let repo = Repo::new(&[]);
    repo.write_config("[ops]\ntoolCallTimeoutMs = 20");
    let mut engine = start_engine(&repo, &[]);
    for (timeout, unit) in [(999, "seconds"), (1500, "seconds"), (9999, "seconds"), (10_000, "milliseconds")] {
        let text = engine.call_tool("ops_bash", json!({ "command": "sleep 99", "timeout": timeout })).text;
        assert!(text.contains(&format!("`timeout: {timeout}` was read as {unit}")), "{text}");
        assert!(text.contains("limits a call to 20 ms"), "{text}");
    }
}

#[test]
fn command_line_refuses_flags_without_effect() {
    let repo = Repo::new(&[]);
    for arguments in [&["run", "-b", "--timeout-ms", "50", "true"][..], &["jobs", "kill", "--all", "absent"]] {
        assert_eq!(repo.run_quiver(arguments).exit_code, 2, "{arguments:?}");
    }
}

#[test]
fn foreground_run_accepts_session() {
    assert_eq!(Repo::new(&[]).run_quiver(&["run", "--session", "s", "true"]).exit_code, 0);
}
