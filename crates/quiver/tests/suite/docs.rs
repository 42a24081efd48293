//! Checks the examples in the manual against the tools' real responses.

use std::path::MAIN_SEPARATOR;

use serde_json::Value;

use crate::repo::Repo;

/// Runs each example of `tool` in the Markdown `page`: a `json` block of arguments, then a `text` block with the
/// expected response.
pub fn assert_examples_match(repo: &Repo, tool: &str, page: &str) {
    let page = page.replace("\r\n", "\n");
    let examples: Vec<&str> = page.split(&format!("```json {tool}\n")).skip(1).collect();
    assert!(!examples.is_empty(), "{tool} has no example");
    for example in examples {
        let (arguments, rest) = example.split_once("```").unwrap();
        let (reply, _) = rest.split_once("```text\n").unwrap().1.split_once("\n```").unwrap();
        let text = repo.call_tool(tool, serde_json::from_str::<Value>(arguments).unwrap()).get_normalized_text();
        assert_eq!(text.replace(repo.root.to_str().unwrap(), "/home/me").replace(MAIN_SEPARATOR, "/"), reply);
    }
}

#[test]
fn grep_and_glob_examples_match_output() {
    let repo = Repo::create_committed(&[
        (".gitignore", "target/\n"),
        ("src/lib.rs", "mod retry;\npub use retry::backoff;\n"),
        ("src/retry.rs", "pub fn backoff() {}\n"),
        ("target/out.rs", ""),
    ]);
    repo.write_file("src/retry.rs", "/// Doubles the wait.\npub fn backoff(tries: u32) {}\n");
    repo.set_modified("src/lib.rs", 1_000_000);
    for tool in ["grep", "glob"] {
        assert_examples_match(&repo, tool, include_str!("../../../../docs/search.md"));
    }
}

#[test]
fn everything_search_examples_match_output() {
    let pdf = "x".repeat(2048);
    let files = [
        ("papers/Annual Report.pdf", &*pdf),
        ("notes/report.md", "# A report.\n"),
        ("notes/report draft.md", ""),
        ("notes/report.txt", ""),
    ];
    let repo = Repo::create_disk(&files, "");
    for (path, _) in files {
        repo.set_modified(path, 1_772_357_400);
    }
    repo.build_disk_index();
    assert_examples_match(&repo, "everything_search", include_str!("../../../../docs/find.md"));
}

#[test]
fn read_and_replace_examples_match_output() {
    let repo = Repo::create_indexed(&[
        (".gitignore", "target/\n"),
        ("src/lib.rs", "mod retry;\npub use retry::backoff;\n"),
        ("src/retry.rs", "pub fn backoff() {}\n"),
        ("target/out.rs", ""),
    ]);
    repo.write_file("build.log", crate::read::encode_text("正在编译\n正在链接\n编译完成，没有发现任何错误\n", "gbk"));
    for tool in ["ops_read", "ops_replace"] {
        assert_examples_match(&repo, tool, include_str!("../../../../docs/files.md"));
    }
}
