//! Every argument of `ops_replace` is honoured or refused in the `conflict://` forms.

use std::fs;

use serde_json::{Value, json};

use super::create_conflicted_repo;
use crate::repo::{CommandOutput, Engine, Repo};

const PATHS: [&str; 3] = ["a.py", "b.lock", "src/c.py"];
const ALL_CONFLICTS_URL: &str = "conflict://*";
const FIRST_CONFLICT_URL: &str = "conflict://1";

enum ExpectedResult {
    /// These files now hold these bytes, and no other has changed.
    Written(&'static [&'static str], &'static [u8]),
    /// The error contains this text, and no file has changed.
    Refused(&'static str),
}

use ExpectedResult::{Refused, Written};

/// Returns the URL, the arguments that are added to `replacement: "new"`, and the expected result of each case.
fn get_cases() -> Vec<(&'static str, Value, ExpectedResult)> {
    let mut cases = Vec::new();
    for (url, paths) in [(ALL_CONFLICTS_URL, &PATHS[..]), (FIRST_CONFLICT_URL, &PATHS[..1])] {
        let shared_cases = [
            (json!({ "path": url }), Written(paths, b"new\n")),
            (json!({ "replacement": "@theirs" }), Written(paths, b"theirs\n")),
            (json!({ "pattern": "ours" }), Refused("`pattern`")),
            (json!({ "include": "a.*" }), Written(&["a.py"], b"new\n")),
            (json!({ "include": "*.rs" }), Refused("`include`")),
            (json!({ "include": "[a" }), Refused("[a")),
            (json!({ "exclude": "*.rs" }), Written(paths, b"new\n")),
            (json!({ "exclude": "*" }), Refused("`exclude`")),
            (json!({ "literal": true, "replacement": "$1" }), Written(paths, b"$1\n")),
            (json!({ "literal": true, "replacement": "@ours" }), Refused("`literal`")),
            (json!({ "literal": false, "replacement": "@ours" }), Written(paths, b"ours\n")),
            (json!({ "literal": false, "replacement": "$1" }), Refused("`literal`")),
            (json!({ "ignoreCase": true }), Refused("`ignoreCase`")),
            (json!({ "multiline": true }), Refused("`multiline`")),
            (json!({ "ignoreCase": false, "multiline": false }), Written(paths, b"new\n")),
            (json!({ "maxReplacements": paths.len() }), Written(paths, b"new\n")),
            (json!({ "maxReplacements": paths.len() - 1 }), Refused("`maxReplacements`")),
            (json!({ "dryRun": true }), Written(&[], b"")),
            (json!({ "encoding": "windows-1252", "replacement": "é" }), Written(paths, b"\xe9\n")),
            (json!({ "encoding": "nonsense" }), Refused("`encoding`")),
            (json!({ "undo": "u0000000" }), Refused("Remove `")),
        ];
        cases.extend(shared_cases.map(|(arguments, expected)| (url, arguments, expected)));
    }
    cases.extend([
        (ALL_CONFLICTS_URL, json!({ "include": "b.lock" }), Written(&["b.lock"], b"new\n")),
        (ALL_CONFLICTS_URL, json!({ "include": "src" }), Written(&["src/c.py"], b"new\n")),
        (ALL_CONFLICTS_URL, json!({ "include": "./*.py" }), Written(&["a.py"], b"new\n")),
        (
            ALL_CONFLICTS_URL,
            json!({ "include": "*.py", "exclude": "src", "maxReplacements": 1 }),
            Written(&["a.py"], b"new\n"),
        ),
        (FIRST_CONFLICT_URL, json!({ "include": "b.lock" }), Refused("`include`")),
        (FIRST_CONFLICT_URL, json!({ "encoding": "utf-16le" }), Refused("`encoding`")),
    ]);
    cases
}

fn create_conflicts() -> Repo {
    create_conflicted_repo(&PATHS.map(|path| (path, ["base\n", "ours\n", "theirs\n"])))
}

/// Runs `resolve`, which returns its error if it fails, checks the files against `expected`, and restores them.
fn check_case(repo: &Repo, label: &str, expected: &ExpectedResult, resolve: impl FnOnce() -> Option<String>) {
    let originals = PATHS.map(|path| fs::read(repo.get_path(path)).unwrap());
    let error = resolve();
    match expected {
        Written(..) => assert_eq!(error, None, "{label}"),
        Refused(text) => assert!(error.as_ref().is_some_and(|error| error.contains(text)), "{label}: {error:?}"),
    }
    for (path, original) in PATHS.into_iter().zip(originals) {
        let expected_bytes = match *expected {
            Written(paths, bytes) if paths.contains(&path) => bytes,
            _ => &original,
        };
        assert_eq!(fs::read(repo.get_path(path)).unwrap(), expected_bytes, "{label}: {path}");
        repo.write_file(path, original);
    }
}

#[test]
fn cases_cover_every_argument_of_the_schema_in_both_forms() {
    let repo = Repo::new(&[]);
    let listing =
        Engine::start(&mut repo.create_quiver_command(&["mcp", "--no-index"])).send_request("tools/list", json!({}));
    let tools = listing["result"]["tools"].as_array().unwrap();
    let tool = tools.iter().find(|tool| tool["name"] == "ops_replace").unwrap();
    let cases = get_cases();
    for name in tool["inputSchema"]["properties"].as_object().unwrap().keys() {
        for form in [ALL_CONFLICTS_URL, FIRST_CONFLICT_URL] {
            let is_covered = cases.iter().any(|(url, arguments, _)| *url == form && arguments.get(name).is_some());
            assert!(is_covered, "no case gives `{name}` with {form}");
        }
    }
}

#[test]
fn tool_honours_or_refuses_every_argument() {
    let repo = create_conflicts();
    for (url, overrides, expected) in get_cases() {
        let mut arguments = json!({ "path": url, "replacement": "new" });
        arguments.as_object_mut().unwrap().extend(overrides.as_object().unwrap().clone());
        check_case(&repo, &arguments.to_string(), &expected, || {
            let response = repo.call_tool_without_index("ops_replace", arguments);
            response.is_error.then_some(response.text)
        });
    }
}

#[test]
fn command_honours_every_flag() {
    let repo = create_conflicts();
    for (arguments, expected) in [
        ("* new -g b.lock", Written(&["b.lock"], b"new\n")),
        ("* new --exclude *.py", Written(&["b.lock"], b"new\n")),
        ("* new --max-replacements 2", Refused("`maxReplacements`")),
        ("* new -n", Written(&[], b"")),
        ("2 é -E windows-1252", Written(&["b.lock"], b"\xe9\n")),
    ] {
        check_case(&repo, arguments, &expected, || {
            let output = repo.run_quiver(&["resolve"].into_iter().chain(arguments.split(' ')).collect::<Vec<_>>());
            (output.exit_code != 0).then_some(output.stderr)
        });
    }
}

#[test]
fn globs_select_no_file_outside_the_root() {
    let repo = create_conflicts();
    check_case(&repo, "from src", &Written(&["src/c.py"], b"new\n"), || {
        let output = CommandOutput::from_command(
            repo.create_quiver_command(&["resolve", "*", "new", "--exclude", "../b.lock"])
                .current_dir(repo.get_path("src")),
        );
        assert!(output.stdout.contains("left out 2 conflicts"), "{output:?}");
        None
    });
}

#[test]
fn encoding_overrides_detection_and_keeps_conflict_numbers() {
    let repo = create_conflicts();
    let conflicted = fs::read(repo.get_path("a.py")).unwrap();
    repo.write_file("a.py", [b"\xe8\xe9\n", &conflicted[..]].concat());
    repo.run_quiver(&["read", "conflict://"]);
    let response =
        repo.call_tool("ops_replace", json!({ "path": FIRST_CONFLICT_URL, "replacement": "ж", "encoding": "koi8-r" }));
    assert!(!response.is_error, "{}", response.text);
    assert_eq!(fs::read(repo.get_path("a.py")).unwrap(), b"\xe8\xe9\n\xd6\n");
}
