use serde_json::{Value, json};

use crate::repo::{Repo, ToolResponse};

/// Follows the cursors to the end, and calls `between_pages` with the number of each page except the last.
pub fn collect_pages(
    repo: &Repo,
    tool: &str,
    mut arguments: Value,
    mut between_pages: impl FnMut(usize),
) -> Vec<ToolResponse> {
    let mut pages = vec![repo.call_tool(tool, arguments.clone())];
    while let Some(cursor) = pages[pages.len() - 1].structured_content.get("cursor") {
        arguments["cursor"] = cursor.clone();
        between_pages(pages.len());
        pages.push(repo.call_tool(tool, arguments.clone()));
    }
    pages
}

fn collect_match_locations(pages: &[ToolResponse]) -> Vec<String> {
    pages.iter().flat_map(ToolResponse::get_match_locations).collect()
}

#[test]
fn pages_count_up_to_the_exact_total() {
    let repo = Repo::create_indexed(&[("a", &"hit\n".repeat(70)), ("b", &"hit\n".repeat(50))]);
    let pages = collect_pages(&repo, "grep", json!({ "pattern": "hit" }), |_| {});
    let headers: Vec<&str> = pages.iter().map(|page| page.text.lines().next().unwrap()).collect();
    assert_eq!(
        headers,
        ["Found 50 of 120 matches", "Found 50 of 120 matches (page 2 of 3)", "Found 20 of 120 matches (page 3 of 3)"]
    );
    assert_eq!(
        collect_match_locations(&pages),
        repo.call_tool("grep", json!({ "pattern": "hit", "limit": 1000 })).get_match_locations()
    );
}

#[test]
fn edits_between_pages_cause_no_missing_or_duplicate_matches() {
    let repo = Repo::create_committed(&["a", "b", "c", "d", "e", "f"].map(|name| (name, "hit\n")));
    repo.write_file("e", "hit\nedited\n");
    let edit = |page| match page {
        1 => {
            repo.write_file("a", "hit\nedited\n");
            repo.write_file("f", "hit\nedited\n");
        }
        _ => repo.run_git("checkout -q e"),
    };
    let pages = collect_pages(&repo, "grep", json!({ "pattern": "hit", "limit": 2 }), edit);
    assert_eq!(collect_match_locations(&pages), ["e:1", "a:1", "b:1", "c:1", "d:1", "f:1"]);
    assert_eq!(pages[2].structured_content["git"], json!({ "f": "M" }));
}

#[test]
fn partially_returned_file_restarts_after_modification() {
    let repo = Repo::create_indexed(&[("a", "hit\nhit\nhit\n")]);
    let edit = |page| {
        if page == 1 {
            repo.write_file("a", "new\nhit\nhit\nhit\n");
        }
    };
    let pages = collect_pages(&repo, "grep", json!({ "pattern": "hit", "limit": 2 }), edit);
    assert_eq!(collect_match_locations(&pages), ["a:1", "a:2", "a:2", "a:3", "a:4"]);
    assert!(pages[1].text.contains("a changed since the last page") && !pages[2].text.contains("Note"));
}

#[test]
fn cursor_is_bound_to_its_query_and_reusable() {
    let repo = Repo::create_indexed(&[("a", "hit\nhit\nhit\n")]);
    let cursor = repo.call_tool("grep", json!({ "pattern": "hit", "limit": 1 })).structured_content["cursor"].clone();
    assert!(
        repo.call_tool("grep", json!({ "pattern": "hi", "cursor": cursor }))
            .expect_error()
            .contains("a different search")
    );
    assert!(
        repo.call_tool("glob", json!({ "pattern": "hit", "cursor": cursor }))
            .expect_error()
            .contains("a different search")
    );
    for _ in 0..2 {
        assert_eq!(
            repo.call_tool("grep", json!({ "pattern": "hit", "cursor": cursor })).get_match_locations(),
            ["a:2", "a:3"]
        );
    }
    for _ in 0..256 {
        repo.call_tool("grep", json!({ "pattern": "hit", "limit": 1 }));
    }
    assert!(repo.call_tool("grep", json!({ "pattern": "hit", "cursor": cursor })).expect_error().contains("expired"));
}

#[test]
fn every_page_fits_the_byte_limit() {
    let line = format!("hit {}\n", "x".repeat(1500));
    let filler = format!("{}\n", "y".repeat(1500)).repeat(40);
    let repo = Repo::create_indexed(&[("a", &line.repeat(60)), ("b", &[&filler[..], &line, &filler, &line].concat())]);
    let pages = collect_pages(&repo, "grep", json!({ "pattern": "hit", "limit": 1000, "context": 100 }), |_| {});
    assert!(pages.iter().all(|page| page.text.len() <= 32 << 10));
    let expected = (1..=60).map(|line| format!("a:{line}")).chain(["b:41".into(), "b:82".into()]);
    assert_eq!(collect_match_locations(&pages), expected.collect::<Vec<_>>());
}

#[test]
fn inexact_total_is_a_lower_bound_and_yields_the_same_pages() {
    let repo = Repo::create_committed(&[]);
    for index in 0..200 {
        repo.write_file(&format!("{index:03}"), "hits\nhits\n");
    }
    repo.build_index();
    let inexact_pages = collect_pages(&repo, "grep", json!({ "pattern": "hits", "exactTotal": false }), |_| {});
    assert!(inexact_pages[0].text.starts_with("Found 50 of at least 52 matches"), "{}", inexact_pages[0].text);
    assert_eq!(
        (&inexact_pages[0].structured_content["totalExact"], &inexact_pages[7].structured_content["totalExact"]),
        (&json!(false), &json!(true))
    );
    assert_eq!(
        collect_match_locations(&inexact_pages),
        repo.call_tool("grep", json!({ "pattern": "hits", "limit": 1000 })).get_match_locations()
    );
}

#[test]
fn file_lists_are_paginated() {
    let repo = Repo::create_indexed(&[("a", "hit\nhit\n"), ("b", "hit\n"), ("c", "hit\n")]);
    let pages = collect_pages(&repo, "grep", json!({ "pattern": "hit", "output": "count", "limit": 2 }), |_| {});
    assert!(pages[0].text.starts_with("Found 2 of 3 files with 4 matches\n\na: 2\nb: 1\n\n(Continue"));
    assert_eq!(pages[1].text, "Found 1 of 3 files with 4 matches (page 2 of 2)\n\nc: 1");
}

#[test]
fn pages_fill_a_small_byte_limit_without_exceeding_it() {
    let repo = Repo::new(&[]);
    repo.write_config("[search]\nreplyMaxBytes = 600\n");
    for index in 0..100 {
        repo.write_file(&format!("directory/{index:03}.txt"), "hit\nhit\nhit\n");
    }
    for (tool, arguments, field, expected_count) in [
        ("grep", json!({ "pattern": "hit" }), "matches", 300),
        ("grep", json!({ "pattern": "hit", "output": "count" }), "files", 100),
        ("glob", json!({ "pattern": "*.txt" }), "paths", 100),
    ] {
        let pages = collect_pages(&repo, tool, arguments, |_| {});
        let results = pages.iter().flat_map(|page| page.structured_content[field].as_array().unwrap());
        let results: Vec<String> = results.map(Value::to_string).collect();
        assert_eq!(results.len(), expected_count);
        assert_eq!(std::collections::HashSet::<&String>::from_iter(&results).len(), expected_count);
        for (index, page) in pages.iter().enumerate() {
            let min_bytes = if index + 1 == pages.len() { 0 } else { 550 };
            assert!((min_bytes..=600).contains(&page.text.len()), "{}", page.text);
        }
    }
}
