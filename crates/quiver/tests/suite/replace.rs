//! The edits that `ops_replace` makes to a file's text, and its replies.

mod argument_matrix;
mod encodings;
mod patterns;
mod protected_files;
mod selection;

use std::fs;

use serde_json::{Value, json};

use crate::repo::{Repo, ToolResponse};

const GBK_LINE: &[u8] = b"// \xb3\xf5\xca\xbc\xbb\xaf\xca\xfd\xbe\xdd\xbf\xe2\xc1\xac\xbd\xd3\xa3\xac\xca\xa7\xb0\xdc\xca\xb1\xb7\xb5\xbb\xd8\xb4\xed\xce\xf3\xa1\xa3\n";

/// Returns arguments that replace `old` with `new` in the whole root, with `overrides` applied.
pub fn build_replace_arguments(overrides: Value) -> Value {
    let mut arguments = json!({ "pattern": "old", "replacement": "new", "path": "." });
    arguments.as_object_mut().unwrap().extend(overrides.as_object().unwrap().clone());
    arguments
}

pub fn call_replace(repo: &Repo, overrides: Value) -> ToolResponse {
    repo.call_tool("ops_replace", build_replace_arguments(overrides))
}

pub fn read_escaped(repo: &Repo, path: &str) -> String {
    escape_bytes(&fs::read(repo.get_path(path)).unwrap())
}

fn escape_bytes(bytes: &[u8]) -> String {
    bytes.escape_ascii().to_string()
}

#[test]
fn replacement_matches_documentation_with_and_without_the_index() {
    let gbk_old = [GBK_LINE, b"old"].concat();
    let gbk_new = [GBK_LINE, b"\xd6\xd0"].concat();
    let cases: &[(&[u8], Value, &[u8])] = &[
        (b"a\r\nb\r\n", json!({ "pattern": "a\nb", "replacement": "A\nB" }), b"A\r\nB\r\n"),
        (b"first\r\nsecond\r\n", json!({ "pattern": r"first\nsecond" }), b"new\r\n"),
        (b"first\r\nsecond\r\n", json!({ "pattern": "first\nsecond", "literal": true }), b"new\r\n"),
        (b"\xef\xbb\xbfa=1\n", json!({ "pattern": "^a" }), b"\xef\xbb\xbfnew=1\n"),
        (b"\xe4\xbd\xa0\xe5\xa5\xbd\xff\n", json!({ "pattern": "好" }), b"\xe4\xbd\xa0new\xff\n"),
        (&gbk_old, json!({ "replacement": "中", "encoding": "gbk" }), &gbk_new),
        (b"\xd6\xd0\xce\xc4\n", json!({ "pattern": "中文", "encoding": "gbk" }), b"new\n"),
        ("é old".as_bytes(), json!({ "replacement": "é", "encoding": "gbk" }), "é é".as_bytes()),
        (b"o\0l\0d\0", json!({ "encoding": "utf-16le" }), b"n\0e\0w\0"),
        (b"a\r\nb\n", json!({ "pattern": r"\r\n", "replacement": "\n" }), b"a\nb\n"),
        (b"a\r\nb\r\n", json!({ "pattern": r"\r$", "replacement": "" }), b"a\nb\n"),
        (b"a\r\nb\r\n", json!({ "pattern": r"\x{D}", "replacement": "" }), b"a\nb\n"),
        (b"a \r\nb\t", json!({ "pattern": r"\s+$", "replacement": "" }), b"a\r\nb"),
        (b"a\r\n b", json!({ "pattern": r"a\s+b", "multiline": true }), b"new"),
        (b"k=v", json!({ "pattern": "(k)=(?<v>v)", "replacement": r"${v}$1a$$\1" }), br"vka$\1"),
        (b"a.c abc", json!({ "pattern": "a.c", "replacement": "$1", "literal": true }), b"$1 abc"),
        (b"a\nb\n", json!({ "pattern": "$", "replacement": ";", "multiline": true }), b"a;\nb;\n"),
        (b"a\r\nb\r\n", json!({ "pattern": "^", "replacement": "#", "multiline": true }), b"#a\r\n#b\r\n"),
        (b"a\nb\n", json!({ "pattern": r"\z", "replacement": "c\n", "multiline": true }), b"a\nb\nc\n"),
        (b"a\rold\r", json!({ "replacement": "b\nc" }), b"a\rb\rc\r"),
        (b"a\rb\r", json!({ "pattern": "a\nb", "replacement": "b\r\na" }), b"b\ra\r"),
        (b"a\rb\r", json!({ "pattern": "$", "replacement": ";" }), b"a;\rb;\r"),
        (b"a\rb\r", json!({ "pattern": r"\r", "replacement": "\n" }), b"a\nb\n"),
        (b"\xff\xfeo\0l\0d\0\r\0", json!({ "replacement": "\n" }), b"\xff\xfe\r\0\r\0"),
        (b"OLD", json!({ "ignoreCase": true, "include": [], "encoding": "", "undo": null }), b"new"),
    ];
    let repo = Repo::new(&[]);
    for (number, case) in cases.iter().enumerate() {
        repo.write_file(&format!("{number}/a"), case.0);
    }
    repo.build_index();
    for (number, (before, overrides, after)) in cases.iter().enumerate() {
        let file = format!("{number}/a");
        let mut overrides = build_replace_arguments(overrides.clone());
        overrides["path"] = number.to_string().into();
        overrides["dryRun"] = true.into();
        let dry_run = repo.assert_index_matches_scan("ops_replace", overrides.clone());
        assert!(
            dry_run.text.starts_with("Dry run") && !dry_run.text.contains('\u{feff}'),
            "{overrides}: {}",
            dry_run.text
        );
        assert_eq!(read_escaped(&repo, &file), escape_bytes(before));
        overrides["dryRun"] = false.into();
        let applied = call_replace(&repo, overrides.clone());
        assert_eq!(read_escaped(&repo, &file), escape_bytes(after), "{overrides}");
        assert_eq!(fs::read_dir(repo.get_path(&number.to_string())).unwrap().count(), 1);
        repo.call_tool("ops_replace", json!({ "undo": applied.structured_content["undo"] }));
        assert_eq!(read_escaped(&repo, &file), escape_bytes(before));
    }
}

#[test]
fn refusal_names_its_cause_and_changes_no_file() {
    let gbk = [GBK_LINE, b"old"].concat();
    let cases: &[(&[u8], Value, &str)] = &[
        (&gbk, json!({ "replacement": "😀", "encoding": "gbk" }), "b: it is in GBK, which has no `😀`"),
        (b"caf\xe9 old", json!({ "replacement": "é" }), "with low confidence. Set encoding"),
        (b"voil\xe0old", json!({}), "with low confidence. Set encoding"),
        (b"old", json!({ "encoding": "iso-2022-jp", "path": "b" }), "ISO-2022-JP cannot be edited"),
        (b"old\0", json!({ "path": "b" }), "it is binary"),
        (b"old old", json!({ "maxReplacements": 2 }), "3 matches in 2 files are over `maxReplacements` (2)"),
        (&b"old\n".repeat(1000), json!({}), "over `maxReplacements` (1000)"),
        (b"old", json!({ "replacement": "$1" }), "no group `1`"),
        (b"old", json!({ "replacement": "${name}" }), "no group `name`"),
        (b"old", json!({ "pattern": "(" }), "unclosed group"),
        (b"old", json!({ "pattern": "" }), "`pattern` is required"),
        (b"old", json!({ "replacement": null }), "`replacement` is required"),
        (b"old", json!({ "path": "" }), "`path` is required"),
        (b"old", json!({ "encoding": "klingon" }), "encoding"),
        (b"old", json!({ "undo": "u1" }), "takes no other argument"),
        (b"old", json!({ "pattern": null, "replacement": null, "path": null, "undo": "../u1" }), "no such change"),
    ];
    let repo = Repo::new(&[("a", "old")]);
    repo.write_config("[search]\nlegacyEncoding = 'utf-8'\n");
    for (bytes, overrides, cause) in cases {
        repo.write_file("b", bytes);
        let response = call_replace(&repo, overrides.clone());
        assert!(response.is_error && response.text.contains(cause), "{overrides}: {}", response.text);
        assert_eq!((read_escaped(&repo, "a"), read_escaped(&repo, "b")), ("old".into(), escape_bytes(bytes)));
    }
}

#[test]
fn hidden_files_are_changed_and_skipped_files_are_reported() {
    let names = [".github/ci.yml", "a.rs", "b.md", "target/out", ".git/config", "module/.git"];
    let repo = Repo::new(&names.map(|name| (name, "old")));
    repo.write_file(".gitignore", "target/\n");
    repo.write_file("data", "some old text\0 and a good deal more\n");
    repo.build_index();
    let paths = |overrides| {
        Vec::from_iter(
            repo.assert_index_matches_scan("ops_replace", build_replace_arguments(overrides)).structured_content["files"]
                .as_array()
                .unwrap()
                .iter()
                .map(|file| file["path"].clone()),
        )
    };
    assert_eq!(paths(json!({ "dryRun": true, "include": "*.rs" })), ["a.rs"]);
    assert_eq!(paths(json!({ "dryRun": true, "exclude": "*.rs" })), [".github/ci.yml", "b.md"]);
    assert_eq!(paths(json!({ "dryRun": true, "path": "target" })), ["target/out"]);
    let text = call_replace(&repo, json!({})).text;
    assert!(text.contains("as ignored: target/") && text.contains("data"), "{text}");
    assert_eq!(names.map(|name| read_escaped(&repo, name)), ["new", "new", "new", "old", "old", "old"]);
}

#[test]
fn response_for_a_thousand_files_is_truncated() {
    let repo = Repo::new(&[]);
    for number in 0..1000 {
        repo.write_file(&format!("src/file{number}"), "the old text\n");
    }
    repo.write_config("[search]\nreplyMaxBytes = 8000\n");
    let dry_run = call_replace(&repo, json!({ "dryRun": true }));
    let applied = call_replace(&repo, json!({}));
    let undone = repo.call_tool("ops_replace", json!({ "undo": applied.structured_content["undo"] }));
    for (response, max_bytes) in [(dry_run, 8000), (applied, 3000), (undone, 3000)] {
        assert!(
            (max_bytes - 500..=max_bytes).contains(&response.text.len()) && response.text.contains(" more"),
            "{}",
            response.text
        );
        assert_eq!(response.structured_content["files"].as_array().unwrap().len(), 1000);
    }
}

#[test]
fn cli_replaces_and_undoes_in_reverse_order() {
    let repo = Repo::new(&[("a", "one.\n"), ("sub/b", "ONE.\n")]);
    let read_files = || ["a", "sub/b"].map(|name| read_escaped(&repo, name));
    assert!(repo.run_quiver(&["replace", "-n", "one", "two"]).stdout.contains("-one.\n+two.\n"));
    assert_eq!(
        [&["replace", "none", "x"][..], &["replace", "(", "x"], &["undo"]].map(|line| repo.run_quiver(line).exit_code),
        [1, 2, 1]
    );
    let first = repo.run_quiver(&["replace", "--json", "-iF", "one.", "-two"]).parse_json();
    repo.run_quiver(&["replace", "two", "three", "sub"]);
    assert_eq!(read_files(), [r"-two\n", r"-three\n"]);
    assert_eq!(
        repo.run_quiver(&["undo", "--list", "--json"]).parse_json()[1],
        json!({ "undo": first["undo"], "files": ["a", "sub/b"] })
    );

    let out_of_order_undo = repo.run_quiver(&["undo", first["undo"].as_str().unwrap()]);
    assert!(
        out_of_order_undo.exit_code == 2 && out_of_order_undo.stderr.contains("sub/b: it has been edited"),
        "{out_of_order_undo:?}"
    );
    assert_eq!(read_files(), [r"-two\n", r"-three\n"]);
    assert_eq!([(); 3].map(|()| repo.run_quiver(&["undo"]).exit_code), [0, 0, 1]);
    assert_eq!(read_files(), [r"one.\n", r"ONE.\n"]);
}

#[cfg(target_os = "linux")]
#[test]
fn failed_output_reports_the_change_and_its_undo_id() {
    let repo = Repo::new(&[("a", "old")]);
    for format in [&[][..], &["--json"]] {
        let mut command = repo.create_quiver_command(&["replace", "--no-index", "old", "new"]);
        let output = crate::repo::CommandOutput::from_command(
            command.args(format).stdout(fs::File::create("/dev/full").unwrap()),
        );
        let changes = repo.run_quiver(&["undo", "--list", "--json"]).parse_json();
        let id = changes[0]["undo"].as_str().unwrap();
        assert!(
            output.exit_code == 2 && output.stderr.contains("was made") && output.stderr.contains(id),
            "{output:?}"
        );
        assert_eq!(repo.run_quiver(&["undo", id]).exit_code, 0);
    }
}
