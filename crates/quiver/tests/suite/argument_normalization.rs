//! Arguments that models get slightly wrong: each is normalized, or the reply suggests a correction.

use std::fs;

use serde_json::{Value, json};

use crate::repo::{Engine, Repo};

fn create_repo() -> Repo {
    let numbers: String = (1..=100).map(|number| format!("{number}\n")).collect();
    Repo::create_indexed(&[
        ("app/src/a.ts", "one\ncall(x)\nthree\nrecall\n"),
        ("app/src/deep/b.js", "CALL\ncall(x)\n"),
        ("docs/Guide.md", "call\n"),
        ("n.txt", &numbers),
    ])
}

/// Asserts that the first arguments of each pair give the same reply as the second, which has results.
fn assert_equivalent_arguments(repo: &Repo, tool: &str, pairs: &[(Value, Value)]) {
    for (variant, canonical) in pairs {
        let expected = repo.call_tool(tool, canonical.clone());
        assert!(
            !expected.structured_content.is_null() && !expected.text.starts_with("No "),
            "{canonical}: {}",
            expected.text
        );
        assert_eq!(
            repo.assert_index_matches_scan(tool, variant.clone()).get_normalized_text(),
            expected.get_normalized_text(),
            "{variant}"
        );
    }
}

fn assert_responses_contain(repo: &Repo, tool: &str, cases: &[(Value, &str)]) {
    for (arguments, expected) in cases {
        let text = if repo.call_tool_without_index(tool, arguments.clone()).is_error {
            repo.assert_index_and_scan_fail(tool, arguments.clone()).text
        } else {
            repo.assert_index_matches_scan(tool, arguments.clone()).text
        };
        assert!(text.contains(expected), "{arguments}: {text}");
    }
}

#[test]
fn grep_accepts_argument_aliases() {
    let add_pattern = |mut arguments: Value| {
        arguments["pattern"] = "call".into();
        arguments
    };
    let pairs = [
        (json!({ "-i": true, "-n": true, "offset": 0, "head_limit": 0 }), json!({ "ignoreCase": true })),
        (json!({ "ignore_case": "True" }), json!({ "ignoreCase": true })),
        (json!({ "caseSensitive": 0, "explanation": "why" }), json!({ "ignoreCase": true })),
        (json!({ "-C": "1" }), json!({ "context": 1 })),
        (json!({ "-A": 1.0, "-B": " 1" }), json!({ "context": 1 })),
        (json!({ "output_mode": "files_with_matches", "head_limit": "1" }), json!({ "output": "files", "limit": 1 })),
        (json!({ "output": "Count" }), json!({ "output": "count" })),
        (json!({ "glob": "*.ts *.js" }), json!({ "path": "app" })),
        (json!({ "include": r#"[ "*.ts", "*.js" ]"# }), json!({ "path": "app" })),
        (json!({ "type": "ts,js" }), json!({ "path": "app" })),
        (json!({ "path": "app/src/*.ts" }), json!({ "path": "app/src/a.ts" })),
        (json!({ "path": "**/*.js" }), json!({ "path": "app/src/deep" })),
        (json!({ "dir": r".\app\src" }), json!({ "path": "app/src" })),
        (json!({ "path": " \"docs\"" }), json!({ "path": "docs" })),
        (json!({ "paths": ["app", "docs", "app"] }), json!({})),
    ];
    let repo = create_repo();
    assert_equivalent_arguments(
        &repo,
        "grep",
        &pairs.map(|(variant, canonical)| (add_pattern(variant), add_pattern(canonical))),
    );
    assert_equivalent_arguments(
        &repo,
        "grep",
        &[
            (json!({ "query": "call(x)", "regex": false }), json!({ "pattern": r"call\(x\)" })),
            (json!({ "regex": "call", "-w": true }), json!({ "pattern": r"\bcall\b" })),
        ],
    );
    let response = repo.assert_index_matches_scan("grep", json!({ "pattern": "^7$", "-A": 1 }));
    assert_eq!(response.text, "Found 1 match\n\nn.txt\nLine 7: 7\nLine 8- 8");
}

#[test]
fn several_paths_are_paged_as_one_result() {
    let repo = create_repo();
    let mut arguments = json!({ "pattern": "call", "path": ["docs", "app"], "limit": 1 });
    let mut locations = Vec::new();
    for _ in 0..4 {
        let page = repo.call_tool("grep", arguments.clone());
        locations.extend(page.get_match_locations());
        arguments["cursor"] = page.structured_content["cursor"].clone();
    }
    assert!(arguments["cursor"].is_null());
    assert_eq!(locations, ["docs/Guide.md:1", "app/src/a.ts:2", "app/src/a.ts:4", "app/src/deep/b.js:2"]);
}

#[test]
fn grep_suggests_corrections_for_invalid_arguments() {
    let repo = create_repo();
    assert_eq!(repo.get_match_locations("call(|three("), ["app/src/a.ts:2", "app/src/deep/b.js:2"]);
    assert_responses_contain(
        &repo,
        "grep",
        &[
            (json!({ "pattern": "call(" }), "matched as text"),
            (json!({ "pattern": "call(x)" }), "set literal: true"),
            (json!({ "pattern": r"one\|three" }), "write a|b"),
            (json!({ "pattern": "/call/i" }), "set ignoreCase"),
            (json!({ "pattern": "\u{8}call" }), "backspace"),
            (json!({ "pattern": "(?<!re)call" }), r"Use \b"),
            (json!({ "pattern": "call", "include": "ts" }), "No file matches `include`. Try `*.ts`"),
            (json!({ "pattern": "call", "include": "src/*.ts" }), "Try `**/src/*.ts`"),
            (json!({ "pattern": "call", "path": "src" }), "Nearest: app/src"),
            (json!({ "pattern": "call", "path": "app docs" }), "as a list"),
            (json!({ "pattern": "call", "path": ["app", "app/src"] }), "outer one alone"),
            (json!({ "pattern": "call", "path": vec!["app"; 33] }), "32 at most"),
            (json!({ "pattern": "call", "offset": 50 }), "`cursor`"),
            (json!({ "pattern": "call", "-c": true }), "unknown argument `-c`"),
            (json!({ "pattern": "call", "limit": "many" }), "expected a whole number"),
        ],
    );
    assert_eq!(
        repo.assert_index_matches_scan("grep", json!({ "pattern": "absent|x(y)", "include": "*.ts" })).text,
        "No matches found"
    );
}

#[test]
fn glob_suggests_a_matching_pattern() {
    let repo = create_repo();
    assert_equivalent_arguments(
        &repo,
        "glob",
        &[
            (json!({ "glob": r"app\src\*.ts" }), json!({ "pattern": "*.ts" })),
            (json!({ "path": "docs" }), json!({ "pattern": "*.md" })),
        ],
    );
    assert_responses_contain(
        &repo,
        "glob",
        &[
            (json!({ "pattern": "app/*" }), "Try `app/**`"),
            (json!({ "pattern": "docs" }), "Try `docs/**`"),
            (json!({ "pattern": "src/**/*.js" }), "Try `**/src/**/*.js`"),
            (json!({ "pattern": "Guide" }), "Try `*Guide*`"),
            (json!({ "pattern": "guide.md" }), "Nearest: docs/Guide.md"),
            (json!({ "pattern": r".*\.ts$" }), "no regex"),
            (json!({ "pattern": "*", "path": "doc" }), "Nearest: docs"),
        ],
    );
}

#[test]
fn read_accepts_every_line_range_syntax() {
    let repo = create_repo();
    let canonical = json!({ "files": [{ "path": "n.txt", "offset": 10, "limit": 11 }] });
    let variants = [
        json!({ "path": "n.txt:10-20" }),
        json!({ "files": ["n.txt#L10-L20"] }),
        json!({ "file_path": "n.txt", "offset": "10", "limit": "11" }),
        json!({ "target_file": "n.txt", "start_line": 10, "end_line": "20" }),
        json!({ "path": ["n.txt"], "view_range": [10, 20] }),
        json!({ "files": [{ "file": "n.txt", "lines": "10-20" }] }),
        json!({ "files": r#"{"path": "n.txt", "startLine": 10, "endLine": 20}"# }),
        json!({ "paths": r#" [{"path": "n.txt", "offset": 10}]"#, "limit": 11 }),
    ];
    assert_equivalent_arguments(&repo, "ops_read", &variants.map(|variant| (variant, canonical.clone())));
    assert_responses_contain(
        &repo,
        "ops_read",
        &[
            (json!({ "path": "n.txt:50:7" }), "(lines 40-80 of 100)"),
            (json!({ "path": "n.txt", "offset": 0, "limit": 2 }), "(lines 1-2 of 100)"),
            (json!({ "path": "n.txt", "view_range": [99, -1] }), "(lines 99-100 of 100)"),
            (json!({ "path": r"docs\Guide.md" }), "1\tcall"),
            (json!({ "path": "app/src" }), "=== app/src (directory, 2 names) ===\ndeep/\na.ts"),
            (json!({ "path": "docs/*.md" }), "use glob"),
            (json!({ "path": "n.txt", "start_line": 9, "end_line": 3 }), "Give `offset`"),
            (json!({ "path": "n.txt", "lines": 5 }), "give `offset`"),
        ],
    );
}

#[cfg(unix)]
#[test]
fn existing_path_is_not_normalized() {
    let repo = Repo::new(&[
        ("a", "plain\n"),
        ("a:1", "colon\n"),
        ("b/c", "plain\n"),
        (r"b\c", "backslash\n"),
        ("*", "star\n"),
    ]);
    for (path, text) in [("a:1", "colon"), (r"b\c", "backslash"), ("*", "star")] {
        assert_eq!(repo.call_tool("ops_read", json!({ "path": path })).structured_content["files"][0]["text"], text);
        assert_eq!(
            repo.call_tool("grep", json!({ "pattern": ".", "path": path })).get_match_locations(),
            [format!("{path}:1")]
        );
    }
}

#[test]
fn replace_accepts_edit_tool_arguments_with_their_semantics() {
    let repo = Repo::new(&[("a.ts", "f(x) f(x)\ng(y)\n"), ("deep/b.ts", "g(y)\n")]);
    let read_content = |path| fs::read_to_string(repo.get_path(path)).unwrap();
    let mut edit = json!({ "file_path": "a.ts", "old_string": "f(x)", "new_string": "$1" });
    assert!(repo.call_tool("ops_replace", edit.clone()).expect_error().starts_with("Nothing was changed: 2 matches"));
    edit["replace_all"] = "true".into();
    repo.call_tool("ops_replace", edit);
    repo.call_tool("ops_replace", json!({ "path": "./*.ts", "old_str": "g(y)\n", "new_str": "" }));
    assert_eq!([read_content("a.ts"), read_content("deep/b.ts")], ["$1 $1\n", "g(y)\n"]);
    assert_responses_contain(
        &repo,
        "ops_replace",
        &[
            (json!({ "pattern": "g(y)", "replacement": "", "path": "." }), "set literal: true"),
            (json!({ "pattern": "g(", "replacement": "", "path": "." }), "set literal: true"),
            (json!({ "pattern": "g", "replacement": "", "path": ".", "glob": "ts" }), "Try `*.ts`"),
            (json!({ "pattern": "g", "replacement": "$&", "path": ".", "dry_run": 1 }), "The whole match is $0"),
            (json!({ "pattern": "g", "replacement": "" }), "give \".\""),
            (json!({ "pattern": "g", "replacement": "", "files": ["a.ts", "deep"] }), "`include`"),
        ],
    );
}

#[test]
fn normalization_never_widens_a_replacement() {
    let cases = [
        json!({ "path": "a.js", "old_string": "f(x)", "new_string": "g", "literal": null }),
        json!({ "path": "a.js", "pattern": "f(x)", "replacement": "g", "regex": false, "literal": "" }),
        json!({ "path": "a.js", "search": "f(x)", "replace": "g" }),
        json!({ "path": "*.js", "find": "f(x)", "replace": "g" }),
    ];
    for arguments in cases {
        let repo = Repo::new(&[("a.js", "f(x) fx"), ("sub/a.js", "f(x)")]);
        repo.call_tool_without_index("ops_replace", json!({ "path": " ", "pattern": "f", "replacement": "" }))
            .expect_error();
        repo.call_tool_without_index("ops_replace", arguments.clone());
        let contents = ["a.js", "sub/a.js"].map(|path| fs::read_to_string(repo.get_path(path)).unwrap());
        assert_eq!(contents, ["g fx", "f(x)"], "{arguments}");
    }
}

#[test]
fn bash_accepts_argument_aliases() {
    let repo = create_repo();
    let mut engine = Engine::start(&mut repo.create_quiver_command(&["mcp", "--no-index", "--mode", "full-access"]));
    assert_eq!(engine.call_tool("ops_job", json!({})).text, "No jobs");
    assert!(engine.call_tool("ops_job", json!({ "task_id": 7 })).expect_error().contains("no such job"));
    let response = engine.call_tool("ops_bash", json!({ "command": ["rm", "-r", "build", "&&", "ls", "app"] }));
    assert!(response.expect_error().contains("Give one string") && repo.get_path("app").exists());
    let cases = [
        (json!({ "cmd": "ls", "cwd": r"app\src", "yield_time_ms": 1000 }), "a.ts\ndeep"),
        (json!({ "command": ["bash", "-lc", "echo a | tr a b"], "timeout_ms": "60000" }), "b"),
        (json!({ "command": r#"["echo", "it's $HOME"]"# }), "it's $HOME"),
        (json!({ "command": r#"[ "false" ]"# }), "(no output)"),
        (json!({ "command": "sleep 0.1; echo seconds", "timeout": 30 }), "seconds"),
    ];
    // Windows may have no bash.
    if cfg!(windows) {
        return;
    }
    for (arguments, expected) in cases {
        assert_eq!(engine.call_tool("ops_bash", arguments.clone()).text, expected, "{arguments}");
    }
}

#[test]
fn grep_searches_both_sides_of_a_conflict_without_markers() {
    let repo = Repo::create_committed(&[("gone.txt", "base\n"), ("logo.png", "\0")]);
    for (checkout_command, text) in [("checkout -q -b side", Some("their needle\n")), ("checkout -q -", None)] {
        repo.run_git(checkout_command);
        match text {
            Some(text) => repo.write_file("gone.txt", text),
            None => repo.run_git("rm -q gone.txt"),
        }
        repo.write_file("logo.png", format!("\0{checkout_command}"));
        repo.commit_all();
    }
    let merge = ["-c", "user.name=test", "-c", "user.email=test@example.invalid", "merge", "side"];
    assert_eq!(repo.create_command("git").args(merge).output().unwrap().status.code(), Some(1));
    let run_grep = |path| repo.call_tool("grep", json!({ "pattern": "needle", "path": path }));
    for path in ["conflict://", "conflict://1", "conflict://1/theirs"] {
        assert_eq!(run_grep(path).get_match_locations(), ["conflict://1/theirs:1"]);
    }
    assert!(run_grep("conflict://").text.contains("Not searched, as not text: conflict://2"));
}
