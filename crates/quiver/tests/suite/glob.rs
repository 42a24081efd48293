use serde_json::json;

use crate::paging::collect_pages;
use crate::repo::{Repo, ToolResponse};

fn create_repo_with_ascending_mtimes(files: &[&str]) -> Repo {
    let repo = Repo::new(&[(".gitignore", "out/\n")]);
    for (file, time) in files.iter().zip(1_000_000..) {
        repo.write_file(file, "");
        repo.set_modified(file, time);
    }
    repo.build_index();
    repo
}

#[test]
fn results_sort_by_newest_mtime_with_ignored_files_last() {
    let repo =
        create_repo_with_ascending_mtimes(&["a.rs", ".hidden/b.rs", "src/c.rs", "out/d.rs", ".git/e.rs", "f.txt"]);
    let list_paths = |arguments| repo.assert_index_matches_scan("glob", arguments).get_paths();
    assert_eq!(list_paths(json!({ "pattern": "*.rs" })), ["src/c.rs", ".hidden/b.rs", "a.rs", "out/d.rs"]);
    assert_eq!(
        list_paths(json!({ "pattern": "*.rs", "sort": "path" })),
        [".hidden/b.rs", "a.rs", "out/d.rs", "src/c.rs"]
    );
    assert_eq!(list_paths(json!({ "pattern": "*.rs", "ignored": false })), ["src/c.rs", ".hidden/b.rs", "a.rs"]);
    repo.set_modified("a.rs", 2_000_000);
    assert_eq!(list_paths(json!({ "pattern": "*.rs", "limit": 1 })), ["a.rs"]);
}

#[test]
fn patterns_combine() {
    let repo = create_repo_with_ascending_mtimes(&[
        ".github/workflows/ci.yml",
        "src/a.rs",
        "src/gen/b.rs",
        "src/gen/c.h",
        "d.rs",
    ]);
    let list_paths = |pattern, path| {
        repo.assert_index_matches_scan("glob", json!({ "pattern": pattern, "path": path, "sort": "path" })).get_paths()
    };
    assert_eq!(list_paths(json!(".github/workflows/*.yml"), ""), [".github/workflows/ci.yml"]);
    assert_eq!(
        list_paths(json!(["src/**/*.rs", "*.rs", "src/gen/*"]), ""),
        ["d.rs", "src/a.rs", "src/gen/b.rs", "src/gen/c.h"]
    );
    assert_eq!(list_paths(json!(["src/**", "!src/gen/*.h"]), ""), ["src/a.rs", "src/gen/b.rs"]);
    assert_eq!(list_paths(json!(["!gen"]), "src"), ["src/a.rs"]);
    for pattern in [
        "gen/*.rs",
        "src/gen/*.rs",
        "*/*.rs",
        repo.get_path("src/gen/*.rs").to_str().unwrap().replace('\\', "/").as_str(),
    ] {
        assert_eq!(list_paths(json!(pattern), "src"), ["src/gen/b.rs"], "{pattern}");
    }
}

#[test]
fn empty_result_reports_skipped_paths() {
    let repo = create_repo_with_ascending_mtimes(&["out/a.o"]);
    assert_eq!(repo.assert_index_matches_scan("glob", json!({ "pattern": "*.c" })).text, "No files found");
    assert!(
        repo.assert_index_matches_scan("glob", json!({ "pattern": "*.o", "ignored": false }))
            .text
            .contains("ignored out/ (set ignored: true)")
    );
    assert!(
        repo.call_tool("glob", json!({ "pattern": "*", "path": "out/a.o" })).expect_error().contains("not a directory")
    );
}

#[test]
fn file_touched_between_pages_appears_once() {
    let repo = create_repo_with_ascending_mtimes(&["1.c", "2.c", "3.c", "4.c", "5.c"]);
    let touch = |_| {
        repo.write_file("1.c", "x");
        repo.write_file("5.c", "x");
    };
    let pages = collect_pages(&repo, "glob", json!({ "pattern": "*.c", "limit": 2 }), touch);
    assert_eq!(pages.iter().flat_map(ToolResponse::get_paths).collect::<Vec<_>>(), ["5.c", "4.c", "1.c", "3.c", "2.c"]);
    assert_eq!(
        pages[0].get_normalized_text(),
        "5.c\n4.c\n\n(Showing 2 of 5 paths. Continue with cursor=\"c4k2x9qa\" for the next page.)"
    );
}

#[test]
fn sampling_distributes_a_page_across_top_level_entries() {
    let repo = create_repo_with_ascending_mtimes(&["a/1.c", "b/1.c", "c/1.c", "c/2.c", "c/3.c", "c/4.c"]);
    repo.write_config("[search]\nsampleOverCapGlobResults = true\nglobMaxResults = 4\n");
    let pages = collect_pages(&repo, "glob", json!({ "pattern": "*.c" }), |_| {});
    assert_eq!(
        [pages[0].get_paths(), pages[1].get_paths()].concat(),
        ["c/4.c", "c/3.c", "b/1.c", "a/1.c", "c/2.c", "c/1.c"]
    );
    assert!(pages[0].text.contains("(Showing 4 of 6 paths, sampled across 3 of 3 top-level entries."));
}

#[test]
fn ambiguous_pattern_matches_both_interpretations() {
    let repo =
        create_repo_with_ascending_mtimes(&["app/[id]/page.tsx", "app/i/page.tsx", "src/a.rs", "src/src/c.rs", "b.md"]);
    let list_paths = |pattern, path| {
        repo.assert_index_matches_scan("glob", json!({ "pattern": pattern, "path": path, "sort": "path" })).get_paths()
    };
    assert_eq!(list_paths(json!("*/[id]/page.tsx"), ""), ["app/[id]/page.tsx", "app/i/page.tsx"]);
    assert_eq!(list_paths(json!("a.rs,*.md"), ""), ["b.md", "src/a.rs"]);
    assert_eq!(list_paths(json!("src/*.rs"), "src"), ["src/a.rs", "src/src/c.rs"]);
    assert_eq!(list_paths(json!(["app/i/*", "*.md", "!i"]), ""), ["b.md"]);
}

#[test]
fn many_ignored_files_are_deferred_to_the_second_page() {
    let repo = Repo::create_committed(&[(".gitignore", "generated/\n"), ("own.js", "")]);
    for index in 0..100 {
        repo.write_file(&format!("generated/{index}.js"), "");
    }
    let first = repo.assert_index_matches_scan("glob", json!({ "pattern": "*.js" }));
    assert!(first.text.starts_with("own.js\n\n(Showing 1 of 101 paths; the rest are git-ignored."), "{}", first.text);
    let second = repo.call_tool("glob", json!({ "pattern": "*.js", "cursor": first.structured_content["cursor"] }));
    assert!(second.get_paths().len() == 100 && second.structured_content["cursor"].is_null());
    assert_eq!(
        repo.assert_index_matches_scan("glob", json!({ "pattern": "*.js", "ignored": true })).get_paths().len(),
        100
    );
}
