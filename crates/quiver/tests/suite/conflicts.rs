mod arguments;
mod numbers;

use std::fs;

use serde_json::json;

use crate::repo::{Repo, ToolResponse};

const SEPARATOR_LINES: &str = "1\n2\n3\n4\n5\n6\n7\n8\n";

/// Creates the branches `main` and `side`. Each of `files` has its base, our and their content, and an empty one is
/// absent.
fn create_diverged_repo(files: &[(&str, [&str; 3])]) -> Repo {
    let repo = Repo::new(&[]);
    repo.run_git("init -q -b main");
    for (version, git_arguments) in [(0, "checkout -q -b side"), (2, "checkout -q main"), (1, "status")] {
        for (path, versions) in files {
            match versions[version] {
                "" => _ = fs::remove_file(repo.get_path(path)),
                text => repo.write_file(path, text),
            }
        }
        repo.commit_all();
        repo.run_git(git_arguments);
    }
    repo
}

fn run_conflicting_git_command(repo: &Repo, arguments: &str) {
    let identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"];
    let output = repo.create_command("git").args(identity).args(arguments.split(' ')).output().unwrap();
    assert!(String::from_utf8_lossy(&output.stdout).contains("CONFLICT"), "{output:?}");
}

fn create_conflicted_repo(files: &[(&str, [&str; 3])]) -> Repo {
    let repo = create_diverged_repo(files);
    run_conflicting_git_command(&repo, "merge side");
    repo
}

fn join_with_separator(first: &str, second: &str) -> String {
    format!("{first}\n{SEPARATOR_LINES}{second}\n")
}

fn read_text_or_error(repo: &Repo, path: &str) -> String {
    let file = repo.call_tool("ops_read", json!({ "path": path })).structured_content["files"][0].take();
    file["error"].as_str().or(file["text"].as_str()).unwrap().to_owned()
}

fn resolve_conflict(repo: &Repo, path: &str, replacement: &str) -> ToolResponse {
    repo.call_tool("ops_replace", json!({ "path": path, "replacement": replacement }))
}

fn read_file(repo: &Repo, path: &str) -> String {
    fs::read_to_string(repo.get_path(path)).unwrap()
}

#[test]
fn documented_example_matches_output() {
    let repo = create_conflicted_repo(&[
        ("logo.png", ["\0a", "\0b", "\0c"]),
        ("old.rs", ["a\n", "b\n", ""]),
        ("retry.rs", ["1\n", "2\n", "3\n"]),
    ]);
    crate::docs::assert_examples_match(&repo, "ops_read", include_str!("../../../../docs/urls.md"));
    assert_eq!(read_text_or_error(&repo, "conflict://2/ours"), "b");
    assert!(read_text_or_error(&repo, "conflict://2/theirs").contains("deleted by them"));
    assert!(resolve_conflict(&repo, "conflict://1", "@ours").expect_error().contains("git checkout --ours"));
    assert!(resolve_conflict(&repo, "conflict://*", "@ours").text.contains("2 conflict(s) are left"));
}

#[test]
fn blocks_are_read_and_searched_with_no_prior_read() {
    let repo = create_conflicted_repo(&[(
        "a",
        [
            &join_with_separator("base", "base"),
            &join_with_separator("our one", "our two"),
            &join_with_separator("their one", "their two"),
        ],
    )]);
    assert_eq!(
        repo.call_tool("grep", json!({ "pattern": "two", "path": "conflict://" })).get_match_locations(),
        ["conflict://2:2", "conflict://2:4"]
    );
    assert_eq!(
        repo.call_tool("grep", json!({ "pattern": "one", "path": "conflict://1/theirs" })).get_match_locations(),
        ["conflict://1/theirs:1"]
    );
    assert_eq!(read_text_or_error(&repo, "conflict://1"), "<<<<<<< HEAD\nour one\n=======\ntheir one\n>>>>>>> side");
    assert_eq!(read_text_or_error(&repo, "conflict://1/base"), "base");
    let text = repo.call_tool("ops_read", json!({ "path": "a", "offset": 7, "limit": 1 })).text;
    assert!(text.ends_with("(Note: This file has 2 unresolved conflicts: see conflict://1, conflict://2.)"), "{text}");

    let first = repo.call_tool("grep", json!({ "pattern": "our|their", "path": "conflict://*", "limit": 3 }));
    let next = json!({ "pattern": "our|their", "path": "conflict://*", "cursor": first.structured_content["cursor"] });
    assert_eq!(repo.call_tool("grep", next).get_match_locations(), ["conflict://2:4"]);
    assert_eq!(repo.run_quiver(&["grep", "our two", "conflict://"]).stdout, "conflict://2:2:our two\n");
}

#[test]
fn conflict_number_is_stable_after_resolving_identical_blocks() {
    let repeat_three_times = |text: &str| join_with_separator(&join_with_separator(text, text), text);
    let repo = create_conflicted_repo(&[(
        "a",
        [&repeat_three_times("base"), &repeat_three_times("ours"), &repeat_three_times("theirs")],
    )]);
    let before = read_file(&repo, "a");
    let first = resolve_conflict(&repo, "conflict://1", "@theirs");
    assert!(resolve_conflict(&repo, "conflict://1", "@ours").expect_error().contains("has been resolved or edited"));
    repo.call_tool("ops_replace", json!({ "undo": first.structured_content["undo"] }));
    assert_eq!(read_file(&repo, "a"), before);
    for (url, replacement) in [("conflict://1", "@both"), ("conflict://3", "// kept\n@theirs"), ("conflict://2", "")] {
        assert!(!resolve_conflict(&repo, url, replacement).is_error);
    }
    assert_eq!(read_file(&repo, "a"), format!("ours\ntheirs\n{SEPARATOR_LINES}\n{SEPARATOR_LINES}// kept\ntheirs\n"));
    assert!(repo.call_tool("ops_read", json!({ "path": "conflict://" })).text.contains("No markers are left in a"));
    assert_eq!(repo.create_command("git").args(["status", "--porcelain"]).output().unwrap().stdout, b"UU a\n");
}

#[test]
fn block_edited_after_numbering_is_refused() {
    let repo = create_conflicted_repo(&[("a", ["base\n", "ours\n", "theirs\n"])]);
    read_text_or_error(&repo, "conflict://");
    let edited = read_file(&repo, "a").replace("ours", "mine");
    repo.write_file("a", &edited);
    assert!(resolve_conflict(&repo, "conflict://1", "@theirs").expect_error().contains("edited since it was numbered"));
    assert_eq!((read_file(&repo, "a"), read_text_or_error(&repo, "conflict://2/ours")), (edited, "mine".into()));
}

#[test]
fn rebase_cherry_pick_stash_and_diff3_conflicts_are_parsed() {
    let files = [("a", ["top\r\nbase\r\n", "top\r\nours\r\n", "top\r\ntheirs\r\n"])];
    for command in [
        "rebase side",
        "cherry-pick side",
        "-c merge.conflictStyle=diff3 merge side",
        "-c merge.conflictStyle=zdiff3 merge side",
    ] {
        let repo = create_diverged_repo(&files);
        run_conflicting_git_command(&repo, command);
        assert_eq!(read_text_or_error(&repo, "conflict://1/base"), "base", "{command}");
        resolve_conflict(&repo, "conflict://*", "one\ntwo");
        assert_eq!(read_file(&repo, "a"), "top\r\none\r\ntwo\r\n", "{command}");
    }

    let repo = create_diverged_repo(&files);
    repo.write_file("a", "top\r\nstashed\r\n");
    repo.run_git("stash -q");
    repo.run_git("checkout -q side");
    run_conflicting_git_command(&repo, "stash pop");
    assert_eq!(
        read_text_or_error(&repo, "conflict://"),
        "conflict://1  a:2-6  ours: Updated upstream, theirs: Stashed changes"
    );
}

#[test]
fn conflict_in_linked_worktree_is_resolved() {
    let files = [("a", ["top\r\nbase\r\n", "top\r\nours\r\n", "top\r\ntheirs\r\n"])];
    let repo = create_diverged_repo(&files);
    repo.run_git("worktree add -q --detach ../linked main");
    run_conflicting_git_command(&repo, "-C ../linked merge side");
    assert!(
        repo.create_quiver_command(&["resolve", "conflict://1", "@theirs"])
            .current_dir(repo.get_path("../linked"))
            .output()
            .unwrap()
            .status
            .success()
    );
    assert_eq!(
        (read_file(&repo, "../linked/a"), read_text_or_error(&repo, "conflict://1")),
        (files[0].1[2].into(), "the repository has no conflicts".into())
    );
}

#[test]
fn marker_like_content_is_not_parsed_as_a_conflict() {
    let example = "<<<<<<< example\nx\n=======\ny\n>>>>>>> example";
    let sides = ["base", "Ours\n=======\ntext", "Title\n-----"];
    let [base, ours, theirs] = sides.map(|side| join_with_separator(example, side));
    let attributes = "*.txt conflict-marker-size=12\n";
    let repo = create_conflicted_repo(&[
        ("a.md", [&base, &ours, &theirs]),
        ("b.txt", [&base, &ours, &theirs]),
        (".gitattributes", [attributes; 3]),
    ]);
    assert_eq!(read_text_or_error(&repo, "conflict://").lines().count(), 2);
    for number in [1, 2] {
        assert_eq!(
            ["ours", "theirs"].map(|side| read_text_or_error(&repo, &format!("conflict://{number}/{side}"))),
            [sides[1], sides[2]]
        );
    }
    resolve_conflict(&repo, "conflict://*", "@ours");
    assert_eq!([read_file(&repo, "a.md"), read_file(&repo, "b.txt")], [&*ours; 2]);
    assert!(!repo.call_tool("ops_read", json!({ "path": "a.md" })).text.contains("Note"));
}

#[test]
fn each_invalid_resolution_has_a_specific_error() {
    let repo = create_conflicted_repo(&[("a", ["", "ours\n", "theirs\n"])]);
    let before = read_file(&repo, "a");
    for (path, replacement, message) in [
        ("conflict://7", "@ours", "there is no conflict 7"),
        ("conflict://1/ours", "x", "give conflict://N"),
        ("conflict://one", "@ours", "the forms are"),
        ("conflict://1", "@thiers", "the choices are"),
        ("conflict://1", "theirs", "the choices are"),
        ("conflict://1", "@base", "has no base"),
        ("conflict://*", "1: @ours\n", "a call for each"),
        ("pr://1", "x", "the only URL that can be changed"),
    ] {
        assert!(resolve_conflict(&repo, path, replacement).expect_error().contains(message), "{path} {replacement}");
    }
    assert_eq!(read_file(&repo, "a"), before);
    assert!(read_text_or_error(&repo, "agent://1").contains("The known ones are conflict://, pr://, issue://"));
    repo.rename_path(".git", "../away");
    assert!(read_text_or_error(&repo, "conflict://").contains("is not in a git repository"));
}

#[test]
fn block_edited_to_be_identical_does_not_take_the_other_number() {
    let repo = create_conflicted_repo(&[(
        "a",
        [
            &join_with_separator("base", "base"),
            &join_with_separator("mine", "ours"),
            &join_with_separator("theirs", "theirs"),
        ],
    )]);
    read_text_or_error(&repo, "conflict://");
    repo.write_file("a", read_file(&repo, "a").replace("mine", "ours").as_str());
    read_text_or_error(&repo, "conflict://");
    resolve_conflict(&repo, "conflict://2", "second");
    assert!(read_file(&repo, "a").ends_with("8\nsecond\n"));
}

#[test]
fn identical_block_restored_by_undo_keeps_its_number() {
    let repo = create_conflicted_repo(&[(
        "a",
        [
            &join_with_separator("base", "base"),
            &join_with_separator("ours", "ours"),
            &join_with_separator("theirs", "theirs"),
        ],
    )]);
    let before = read_file(&repo, "a");
    let first = resolve_conflict(&repo, "conflict://1", "@ours");
    repo.call_tool("ops_replace", json!({ "undo": first.structured_content["undo"] }));
    repo.write_file("a", &before[..before.rfind("<<<<<<<").unwrap()]);
    assert!(resolve_conflict(&repo, "conflict://2", "@ours").expect_error().contains("has been resolved or edited"));
    assert!(!resolve_conflict(&repo, "conflict://1", "@ours").is_error);
}

#[test]
fn resolution_preserves_bom_and_final_line_ending() {
    let versions_with_bom = ["\u{feff}b\n", "\u{feff}o\n=======\n", "\u{feff}t\n"];
    for (versions, replacement, expected) in [
        (["x\nb", "x\no", "x\nt\n"], "@ours", "x\no"),
        (["x\nb", "x\no", "x\nt\n"], "@both", "x\no\nt\n"),
        (["x\r\nb", "x\r\no", "x\r\nt"], "@both", "x\r\no\r\nt"),
        (["x\r\nb\r\nc", "x\r\no", "x\r\nt\r\n"], "@base", "x\r\nb\r\nc"),
        (["x\nb", "x\no", "x\nt\n"], "@base\nnew", "x\nb\nnew\n"),
        (versions_with_bom, "@base", "\u{feff}b\n"),
        (versions_with_bom, "@both", "\u{feff}o\n=======\nt\n"),
        (versions_with_bom, "new\n@theirs", "\u{feff}new\nt\n"),
    ] {
        let repo = create_conflicted_repo(&[("a", versions)]);
        resolve_conflict(&repo, "conflict://1", replacement);
        assert_eq!(read_file(&repo, "a"), expected);
    }
}

#[test]
fn unmerged_file_without_markers_is_reported_as_conflicted() {
    let repo = create_conflicted_repo(&[("a", ["b\n", "o\n", "t\n"]), (".gitattributes", ["a -merge\n"; 3])]);
    let listing = repo.call_tool("ops_read", json!({ "path": "conflict://" }));
    for response in [
        listing,
        resolve_conflict(&repo, "conflict://*", "@theirs"),
        resolve_conflict(&repo, "conflict://1", "@theirs"),
    ] {
        assert!(response.text.contains("still has as unmerged") && !response.text.contains("no conflicts"));
    }
}

#[test]
fn rename_rename_conflict_has_blocks_under_both_paths() {
    let [base, ours, theirs] = ["b", "o", "t"].map(|side| format!("{SEPARATOR_LINES}{side}\n"));
    let repo = create_conflicted_repo(&[("a", [&base, "", ""]), ("o", ["", &ours, ""]), ("t", ["", "", &theirs])]);
    assert!(resolve_conflict(&repo, "conflict://*", "@theirs").text.contains("2 conflicts"));
    assert_eq!([read_file(&repo, "o"), read_file(&repo, "t")], [&*theirs; 2]);
}

#[test]
fn grep_does_not_match_the_summary_of_a_conflict_without_markers() {
    let repo = create_conflicted_repo(&[("old.rs", ["a\n", "checkout\n", ""])]);
    for path in ["conflict://", "conflict://1"] {
        let response = repo.call_tool("grep", json!({ "pattern": "checkout|deleted", "path": path }));
        assert_eq!(response.get_match_locations(), ["conflict://1/ours:1"]);
    }
}

#[test]
fn diff3_block_with_an_underline_on_both_sides_is_resolved() {
    let versions =
        ["Base", "Ours\n=======\nour text", "Theirs\n=======\ntheir text"].map(|text| format!("top\n{text}\nend\n"));
    for (replacement, expected) in ["@base", "@ours", "@theirs"].into_iter().zip(&versions) {
        let repo = create_diverged_repo(&[("a.rst", versions.each_ref().map(String::as_str))]);
        run_conflicting_git_command(&repo, "-c merge.conflictStyle=diff3 merge side");
        let response = resolve_conflict(&repo, "conflict://1", replacement);
        assert_eq!(read_file(&repo, "a.rst"), *expected, "{}", response.text);
    }
}

#[test]
fn base_of_each_block_comes_from_the_index_after_other_changes() {
    let [base, ours, theirs] = [("", "b1\nb2", "b3"), ("added\n", "o1", "o3\no4"), ("", "t1", "t3")]
        .map(|(top, first, second)| format!("{top}a\nb\n{}", join_with_separator(first, second)));
    let repo = create_conflicted_repo(&[("a", [&base, &ours, &theirs])]);
    assert_eq!(read_text_or_error(&repo, "conflict://1/base"), "b1\nb2");
    resolve_conflict(&repo, "conflict://1", "x\ny\nz");
    assert_eq!(read_text_or_error(&repo, "conflict://2/base"), "b3");
    repo.run_quiver(&["resolve", "conflict://2", "@base"]);
    assert_eq!(read_file(&repo, "a"), format!("added\na\nb\n{}", join_with_separator("x\ny\nz", "b3")));
}

#[test]
fn base_that_covers_lines_outside_the_block_is_shown_but_not_written() {
    let repo = create_conflicted_repo(&[("a", ["b1\nb2\n", "same\nours\n", "same\ntheirs\n"])]);
    let text = repo.call_tool("ops_read", json!({ "path": "conflict://1/base" })).text;
    assert!(text.contains("1\tb1\n2\tb2\n") && text.contains("also covers changed lines"), "{text}");
    assert!(resolve_conflict(&repo, "conflict://1", "@base").expect_error().contains("cannot replace the block alone"));
}

#[test]
fn numbered_conflict_is_read_and_resolved_without_reading_other_files() {
    let repo = create_conflicted_repo(&["a", "b", "c"].map(|path| (path, ["base\n", "ours\n", "theirs\n"])));
    read_text_or_error(&repo, "conflict://");
    // Each call that reads `a` assigns a new number to its edited block.
    let edit_block = |old: &str, new: &str| repo.write_file("a", read_file(&repo, "a").replace(old, new));
    edit_block("ours", "first");
    assert_eq!(read_text_or_error(&repo, "conflict://2/ours"), "ours");
    assert!(repo.call_tool("ops_read", json!({ "path": "c" })).text.contains("see conflict://3"));
    assert!(!resolve_conflict(&repo, "conflict://2", "@ours").is_error);
    edit_block("first", "second");
    assert!(read_text_or_error(&repo, "conflict://").starts_with("conflict://4  a:"));
}
