//! Every argument of `ops_replace` is honoured or refused, in every form of the call.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::{build_replace_arguments, read_escaped};
use crate::repo::{Engine, Repo};

const TEXT: &str = "old OLD o.d\nx";

#[derive(Clone, Copy)]
enum ExpectedResult {
    /// The contents of `d/a.txt` afterwards.
    Contents(&'static str),
    /// The call fails with an error that names the argument, and changes nothing.
    Refusal,
}

use ExpectedResult::{Contents, Refusal};

/// The argument, the overrides that make its effect visible, and the results for a file, a directory and a glob.
fn list_cases() -> Vec<(&'static str, Value, [ExpectedResult; 3])> {
    vec![
        ("pattern", json!({ "pattern": "OLD" }), [Contents("old new o.d\nx"); 3]),
        ("replacement", json!({ "replacement": "z" }), [Contents("z OLD o.d\nx"); 3]),
        ("path", json!({ "path": "other" }), [Contents(TEXT); 3]),
        ("include", json!({ "include": "b.*" }), [Refusal, Contents(TEXT), Refusal]),
        ("exclude", json!({ "exclude": "a.*" }), [Refusal, Contents(TEXT), Contents(TEXT)]),
        ("literal", json!({ "literal": true, "pattern": "o.d" }), [Contents("old OLD new\nx"); 3]),
        ("ignoreCase", json!({ "ignoreCase": true }), [Contents("new new o.d\nx"); 3]),
        ("multiline", json!({ "multiline": true, "pattern": r"d\sx" }), [Contents("old OLD o.new"); 3]),
        ("maxReplacements", json!({ "maxReplacements": 1, "pattern": "d" }), [Refusal; 3]),
        ("dryRun", json!({ "dryRun": true }), [Contents(TEXT); 3]),
        ("encoding", json!({ "encoding": "gbk", "replacement": "模" }), [Contents("ģ OLD o.d\nx"); 3]),
        ("undo", json!({ "undo": "u1" }), [Refusal; 3]),
    ]
}

#[test]
fn matrix_covers_every_argument_in_the_schema() {
    let repo = Repo::new(&[]);
    let tools =
        Engine::start(&mut repo.create_quiver_command(&["mcp", "--no-index"])).send_request("tools/list", json!({}));
    let tool = tools["result"]["tools"].as_array().unwrap().iter().find(|tool| tool["name"] == "ops_replace").unwrap();
    let schema_names: BTreeSet<&str> =
        tool["inputSchema"]["properties"].as_object().unwrap().keys().map(String::as_str).collect();
    assert_eq!(schema_names, list_cases().iter().map(|case| case.0).collect());
}

#[test]
fn file_directory_and_glob_forms_honour_or_refuse_each_argument() {
    let repo = Repo::new(&[]);
    for (name, overrides, results) in list_cases() {
        for (path, expected) in ["d/a.txt", "d", "d/*.txt"].into_iter().zip(results) {
            for file in ["d/a.txt", "d/b.txt", "other"] {
                repo.write_file(file, TEXT);
            }
            let mut call = build_replace_arguments(overrides.clone());
            if name != "path" {
                call["path"] = path.into();
            }
            let response = repo.call_tool_without_index("ops_replace", call.clone());
            let expected_text = match expected {
                Contents(text) => {
                    assert!(
                        !response.is_error && response.structured_content["total"] != 0,
                        "{call}: {}",
                        response.text
                    );
                    text
                }
                Refusal => {
                    assert!(
                        response.is_error && response.text.contains(&format!("`{name}`")),
                        "{call}: {}",
                        response.text
                    );
                    TEXT
                }
            };
            assert_eq!(std::fs::read_to_string(repo.get_path("d/a.txt")).unwrap(), expected_text, "{call}");
        }
    }
}

#[test]
fn undo_form_refuses_every_other_argument() {
    let repo = Repo::new(&[("a", "old")]);
    let id = repo.call_tool_without_index("ops_replace", build_replace_arguments(json!({}))).structured_content["undo"]
        .clone();
    for (name, overrides, _) in list_cases().into_iter().filter(|case| case.0 != "undo") {
        let response = repo.call_tool_without_index("ops_replace", json!({ "undo": id, name: overrides[name] }));
        assert!(response.expect_error().contains(&format!("`{name}`")), "{}", response.text);
        assert_eq!(read_escaped(&repo, "a"), "new");
    }
    repo.call_tool_without_index("ops_replace", json!({ "undo": id, "replacement": "", "path": "", "literal": false }));
    assert_eq!(read_escaped(&repo, "a"), "old");
}
