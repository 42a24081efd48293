//! A snapshot of the names that other programs depend on: tools, schemas, commands, flags and JSON members.
//!
//! Most are derived from Rust identifiers, so a rename can change one silently. After an intended change, run this test
//! with `UPDATE_SNAPSHOT=1`, and describe any removed name in CHANGELOG.md.

use std::collections::BTreeSet;
use std::fs;

use serde_json::{Value, json};

use crate::repo::{Engine, Repo};

const SNAPSHOT_PATH: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/public_names.txt");

#[test]
fn public_names_match_the_snapshot() {
    let repo = Repo::create_disk(&[("AGENTS.md", "rules\n"), ("a.txt", "needle\n")], "");
    repo.build_index();
    repo.build_disk_index();
    repo.run_quiver(&["run", "--background", "sleep 60"]);
    repo.run_quiver(&["replace", "rules", "advice"]);

    let mut names = BTreeSet::new();
    let mut engine =
        Engine::start(&mut repo.create_quiver_command(&["mcp", "--host", "--structured", "--mode", "full-access"]));
    let listing = engine.send_request("tools/list", json!({}))["result"].take();
    collect_member_names("tools/list _meta", &listing["_meta"], &mut names);
    for tool in listing["tools"].as_array().unwrap() {
        let name = tool["name"].as_str().unwrap();
        collect_schema_names(&format!("{name} input"), &tool["inputSchema"], &mut names);
        collect_schema_names(&format!("{name} output"), &tool["outputSchema"], &mut names);
        collect_member_names("tool _meta", &tool["_meta"], &mut names);
    }
    collect_member_names("quiver/settings", &engine.send_request("quiver/settings", json!({}))["result"], &mut names);
    for command in
        ["status", "doctor", "jobs", "instructions", "undo --list", "grep needle", "glob a.txt", "find a.txt"]
    {
        let arguments: Vec<&str> = command.split(' ').chain(["--json"]).collect();
        collect_member_names(
            &format!("{} --json", arguments[0]),
            &repo.run_quiver(&arguments).parse_json(),
            &mut names,
        );
    }
    names.insert(format!(
        "instructions source {}",
        repo.run_quiver(&["instructions", "--json"]).parse_json()["files"][0]["source"]
    ));
    collect_flags(&repo, &[], &mut names);
    for hidden_command in ["service", "supervise", "reap", "pdf-worker"] {
        collect_flags(&repo, &[hidden_command], &mut names);
    }

    let actual: String = names.iter().flat_map(|name| [name, "\n"]).collect();
    if std::env::var_os("UPDATE_SNAPSHOT").is_some() {
        fs::write(SNAPSHOT_PATH, &actual).unwrap();
    }
    let expected: BTreeSet<String> = fs::read_to_string(SNAPSHOT_PATH).unwrap().lines().map(str::to_owned).collect();
    let removed: Vec<_> = expected.difference(&names).collect();
    let added: Vec<_> = names.difference(&expected).collect();
    assert!(removed.is_empty() && added.is_empty(), "removed: {removed:#?}\nadded: {added:#?}");
}

fn collect_schema_names(prefix: &str, schema: &Value, names: &mut BTreeSet<String>) {
    for (name, property) in schema["properties"].as_object().into_iter().flatten() {
        let is_required = schema["required"].as_array().is_some_and(|required| required.contains(&json!(name)));
        let details = [&property["type"], &property["enum"]]
            .map(|detail| if detail.is_null() { String::new() } else { format!(" {detail}") });
        names.insert(format!("{prefix}.{name}{}{}", if is_required { "*" } else { "" }, details.concat()));
        collect_schema_names(&format!("{prefix}.{name}"), property, names);
        collect_schema_names(&format!("{prefix}.{name}[]"), &property["items"], names);
    }
}

fn collect_member_names(prefix: &str, value: &Value, names: &mut BTreeSet<String>) {
    for item in value.as_array().into_iter().flatten() {
        collect_member_names(&format!("{prefix}[]"), item, names);
    }
    for (name, member) in value.as_object().into_iter().flatten() {
        // Whether a finding has a remedy, or a result has notes, depends on the machine.
        if name != "remedy" && name != "notes" {
            names.insert(format!("{prefix}.{name}"));
            collect_member_names(&format!("{prefix}.{name}"), member, names);
        }
    }
}

/// Collects the flags of `command` and of its subcommands from their help.
fn collect_flags(repo: &Repo, command: &[&str], names: &mut BTreeSet<String>) {
    let output = repo.run_quiver(&[command, &["-h"]].concat());
    assert_eq!(output.exit_code, 0, "{output:?}");
    let prefix = [&["quiver"], command].concat().join(" ");
    let mut section = "";
    for line in output.stdout.lines() {
        let entry = line.trim_start().split("  ").next().unwrap();
        let indent = line.len() - line.trim_start().len();
        if indent == 0 {
            section = line;
        } else if section == "Commands:" && indent == 2 && entry != "help" {
            collect_flags(repo, &[command, &[entry]].concat(), names);
        } else if entry.starts_with('-') && indent <= 6 {
            names.insert(format!("{prefix} {entry}"));
        }
    }
}
