//! A conflict's number means one block in every process.

use std::fs;
use std::process::Stdio;
use std::time::{Duration, SystemTime};

use serde_json::json;

use super::{
    SEPARATOR_LINES, create_conflicted_repo, create_diverged_repo, read_file, resolve_conflict,
    run_conflicting_git_command,
};
use crate::repo::{CommandOutput, Engine, Repo};

const STALE_NUMBER_ERROR: &str = "has been resolved or edited since it was numbered, or its merge has ended";

/// Returns `lines` with the same context before and after each.
fn join_with_separators(lines: [&str; 3]) -> String {
    format!("{SEPARATOR_LINES}{}\n{SEPARATOR_LINES}", lines.join(&format!("\n{SEPARATOR_LINES}")))
}

/// Creates branches that conflict in three blocks of `src/a`, which are identical if `suffixes` are.
fn create_branches(suffixes: [&str; 3]) -> Repo {
    let versions = ["base", "ours", "theirs"].map(|side| {
        let lines = suffixes.map(|suffix| format!("{side}{suffix}"));
        join_with_separators(lines.each_ref().map(String::as_str))
    });
    create_diverged_repo(&[("src/a", versions.each_ref().map(String::as_str))])
}

fn create_identical_conflicts() -> Repo {
    let repo = create_branches([""; 3]);
    run_conflicting_git_command(&repo, "merge side");
    repo
}

/// Returns the numbers that a new process lists.
fn list_numbers(repo: &Repo) -> Vec<String> {
    parse_numbers(
        repo.run_quiver(&["read", "--json", "conflict://"]).parse_json()["files"][0]["text"].as_str().unwrap(),
    )
}

fn parse_numbers(listing: &str) -> Vec<String> {
    listing.lines().map(|line| line["conflict://".len()..line.find(' ').unwrap()].to_owned()).collect()
}

#[track_caller]
fn resolve_in_new_process(repo: &Repo, number: &str, replacement: &str) {
    let output = repo.run_quiver(&["resolve", number, replacement]);
    assert_eq!(output.exit_code, 0, "{output:?}");
}

#[track_caller]
fn assert_refused(repo: &Repo, number: &str, expected: &str) {
    let before = read_file(repo, "src/a");
    let output = repo.run_quiver(&["resolve", number, "wrong"]);
    assert!(output.exit_code == 2 && output.stderr.contains(expected), "{output:?}");
    assert_eq!(read_file(repo, "src/a"), before);
}

/// Replaces the block with `index`, counted from 0, as an editor would.
fn resolve_in_editor(repo: &Repo, index: usize, replacement: &str) {
    let mut text = read_file(repo, "src/a");
    let start = text.match_indices("<<<<<<<").nth(index).unwrap().0;
    let end = start + text[start..].find(">>>>>>> side").unwrap() + ">>>>>>> side".len();
    text.replace_range(start..end, replacement);
    repo.write_file("src/a", text);
}

#[test]
fn numbers_are_stable_across_commands_engines_and_directories() {
    for suffixes in [["1", "2", "3"], [""; 3]] {
        let repo = create_branches(suffixes);
        run_conflicting_git_command(&repo, "merge side");
        resolve_in_new_process(&repo, "1", "first");
        assert_refused(&repo, "1", STALE_NUMBER_ERROR);
        let output = CommandOutput::from_command(
            repo.create_quiver_command(&["resolve", "2", "second"]).current_dir(repo.get_path("src")),
        );
        assert_eq!(output.exit_code, 0, "{output:?}");
        assert!(!resolve_conflict(&repo, "conflict://3", "third").is_error);
        assert_eq!(read_file(&repo, "src/a"), join_with_separators(["first", "second", "third"]));
    }
}

#[test]
fn concurrent_processes_agree_on_numbers() {
    let paths: Vec<String> = (1..=8).map(|number| format!("file{number}")).collect();
    let files: Vec<_> = paths.iter().map(|path| (path.as_str(), ["base\n", "ours\n", "theirs\n"])).collect();
    let repo = create_conflicted_repo(&files);
    let spawn = |number: usize| {
        let mut command = repo.create_quiver_command(&["resolve", &number.to_string(), &format!("file{number}")]);
        command.stdout(Stdio::null()).spawn().unwrap()
    };
    // The first group races to assign the numbers, and the second finds half of the conflicts resolved.
    for numbers in [1..=4, 5..=8] {
        let children: Vec<_> = numbers.map(spawn).collect();
        let statuses: Vec<_> = children.into_iter().map(|mut child| child.wait().unwrap()).collect();
        assert!(statuses.iter().all(|status| status.success()), "{statuses:?}");
    }
    for path in paths {
        assert_eq!(read_file(&repo, &path), format!("{path}\n"));
    }
}

#[test]
fn identical_blocks_keep_their_numbers_through_manual_edits() {
    for (index, expected) in [(0, ["2", "3"]), (1, ["1", "3"]), (2, ["1", "2"])] {
        let repo = create_identical_conflicts();
        list_numbers(&repo);
        repo.write_file("src/a", format!("header\n{}footer\n", read_file(&repo, "src/a")));
        assert_eq!(list_numbers(&repo), ["1", "2", "3"]);
        resolve_in_editor(&repo, index, "manual");
        assert_eq!(list_numbers(&repo), expected);
    }
}

#[test]
fn identical_blocks_that_cannot_be_distinguished_get_new_numbers() {
    let repo = create_identical_conflicts();
    list_numbers(&repo);
    resolve_in_editor(&repo, 1, "manual");
    repo.write_file("src/a", format!("header\n{}footer\n", read_file(&repo, "src/a")));
    for number in ["1", "2", "3"] {
        assert_refused(&repo, number, STALE_NUMBER_ERROR);
    }
    assert_eq!(list_numbers(&repo), ["4", "5"]);
}

#[test]
fn undo_restores_a_number_even_if_another_block_is_then_resolved_manually() {
    let repo = create_identical_conflicts();
    resolve_in_new_process(&repo, "1", "first");
    assert_eq!(repo.run_quiver(&["undo"]).exit_code, 0);
    resolve_in_editor(&repo, 2, "third");
    assert_refused(&repo, "3", STALE_NUMBER_ERROR);
    resolve_in_new_process(&repo, "2", "second");
    resolve_in_new_process(&repo, "1", "first");
    assert_eq!(read_file(&repo, "src/a"), join_with_separators(["first", "second", "third"]));
}

#[test]
fn repeated_merge_has_the_same_numbers() {
    let repo = create_identical_conflicts();
    resolve_in_new_process(&repo, "1", "first");
    repo.run_git("merge --abort");
    assert_refused(&repo, "2", STALE_NUMBER_ERROR);
    run_conflicting_git_command(&repo, "merge side");
    assert_eq!(list_numbers(&repo), ["1", "2", "3"]);
}

#[test]
fn number_from_a_finished_operation_is_not_reused() {
    let repo = create_branches(["1", "2", "3"]);
    repo.write_file("src/a", join_with_separators(["later1", "later2", "later3"]));
    repo.commit_all();
    let mut next_number = 1;
    for (start, end) in [
        ("merge side", Some("merge --abort")),
        ("cherry-pick side", Some("cherry-pick --abort")),
        ("revert HEAD~1", Some("revert --abort")),
        ("rebase side", None),
        ("rebase --skip", Some("rebase --abort")),
        ("stash pop", None),
    ] {
        if start == "stash pop" {
            repo.write_file("src/a", join_with_separators(["stashed1", "stashed2", "stashed3"]));
            repo.run_git("stash -q");
            repo.run_git("checkout -q side");
        }
        run_conflicting_git_command(&repo, start);
        if next_number > 1 {
            assert_refused(&repo, &(next_number - 1).to_string(), STALE_NUMBER_ERROR);
        }
        assert_eq!(list_numbers(&repo), [0, 1, 2].map(|offset| (next_number + offset).to_string()), "{start}");
        next_number += 3;
        if let Some(end) = end {
            repo.run_git(end);
        }
    }
}

#[test]
fn each_worktree_has_its_own_numbers() {
    let repo = create_identical_conflicts();
    repo.run_git("worktree add -q --detach ../linked main");
    run_conflicting_git_command(&repo, "-C ../linked merge side");
    resolve_in_new_process(&repo, "1", "first");
    let output = CommandOutput::from_command(
        repo.create_quiver_command(&["resolve", "1", "linked"]).current_dir(repo.get_path("../linked")),
    );
    assert_eq!(output.exit_code, 0, "{output:?}");
    assert_eq!(list_numbers(&repo), ["2", "3"]);
}

#[test]
fn numbers_listed_in_read_only_mode_are_valid_in_other_processes() {
    let repo = create_identical_conflicts();
    let mut engine =
        Engine::start(&mut repo.create_quiver_command(&["mcp", "--structured", "--no-index", "--mode", "read-only"]));
    let response = engine.call_tool("ops_read", json!({ "path": "conflict://" }));
    assert_eq!(parse_numbers(response.structured_content["files"][0]["text"].as_str().unwrap()), ["1", "2", "3"]);
    resolve_in_editor(&repo, 0, "manual");
    assert_eq!(list_numbers(&repo), ["2", "3"]);
}

#[test]
fn unpersisted_numbers_never_refer_to_another_block() {
    let repo = create_identical_conflicts();
    // A file in place of the directory stops even the superuser.
    let directory = repo.base_directory.join("quiver/conflicts");
    fs::write(&directory, "").unwrap();
    let numbers = list_numbers(&repo);
    assert!(repo.call_tool("ops_read", json!({ "path": "conflict://" })).text.contains("Cannot store numbers in"));
    assert_refused(&repo, "1", "there is no conflict 1");

    fs::remove_file(&directory).unwrap();
    resolve_in_new_process(&repo, &numbers[1], "second");
    assert_refused(&repo, &numbers[1], STALE_NUMBER_ERROR);
    assert_refused(&repo, &numbers[2], STALE_NUMBER_ERROR);
    resolve_in_new_process(&repo, "*", "rest");
    assert_eq!(read_file(&repo, "src/a"), join_with_separators(["rest", "second", "rest"]));
}

#[test]
fn unreadable_id_registry_is_kept_and_does_not_reset_numbering() {
    let repo = create_identical_conflicts();
    resolve_in_new_process(&repo, "1", "first");
    let entries = fs::read_dir(repo.base_directory.join("quiver/conflicts")).unwrap();
    let paths: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
    assert!(paths.len() == 2 && paths.iter().all(|path| quiver_tools::is_conflict_state_file(path)), "{paths:?}");
    let registry_path = paths.iter().find(|path| !path.ends_with("numbers.lock")).unwrap();
    let later_version = fs::read_to_string(registry_path).unwrap().replace(r#""version":1"#, r#""version":2"#);
    for text in [&later_version, "{"] {
        fs::write(registry_path, text).unwrap();
        assert_refused(&repo, "2", "there is no conflict 2");
        assert_eq!(list_numbers(&repo).len(), 2);
        assert_eq!(fs::read_to_string(registry_path).unwrap(), text);
    }
}

#[test]
fn pruning_deletes_only_expired_id_registries() {
    let repo = create_identical_conflicts();
    let directory = repo.base_directory.join("quiver/conflicts");
    fs::create_dir(&directory).unwrap();
    let files = [("a".repeat(32) + ".json", 100), ("b".repeat(32) + ".json", 10), ("notes.json".into(), 100)];
    for (name, age_days) in &files {
        let modified = SystemTime::now() - Duration::from_hours(age_days * 24);
        fs::File::create(directory.join(name)).unwrap().set_modified(modified).unwrap();
    }
    list_numbers(&repo);
    assert_eq!(files.map(|(name, _)| directory.join(name).exists()), [false, true, true]);
}

#[test]
fn parallel_resolutions_from_sibling_directories_all_succeed() {
    let repo = create_branches(["1", "2", "3"]);
    run_conflicting_git_command(&repo, "merge side");
    let numbers = list_numbers(&repo);
    let conflicted_text = read_file(&repo, "src/a");
    for _ in 0..10 {
        repo.write_file("src/a", &conflicted_text);
        let mut children = Vec::new();
        for number in &numbers {
            fs::create_dir_all(repo.get_path(number)).unwrap();
            let mut command = repo.create_quiver_command(&["resolve", number, "@ours"]);
            children.push(command.current_dir(repo.get_path(number)).stdout(Stdio::null()).spawn().unwrap());
        }
        let statuses: Vec<_> = children.iter_mut().map(|child| child.wait().unwrap()).collect();
        assert!(statuses.iter().all(|status| status.success()));
        assert_eq!(read_file(&repo, "src/a"), join_with_separators(["ours1", "ours2", "ours3"]));
    }
}
