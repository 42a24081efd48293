//! The stored index: its use without a service, its sharing between worktrees, and ignored files.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::repo::{CommandOutput, Repo, wait_until};

/// Returns the files of all indexes that have `extension`.
fn list_index_files(repo: &Repo, extension: &str) -> Vec<PathBuf> {
    let list = |directory: PathBuf| fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path());
    let files = list(repo.base_directory.join("quiver/index")).flat_map(list);
    let mut files: Vec<PathBuf> = files.filter(|path| path.extension() == Some(extension.as_ref())).collect();
    files.sort();
    files
}

/// Stops the service, and keeps any other from starting.
fn disable_service(repo: &Repo) {
    assert_eq!(repo.run_quiver(&["stop"]).exit_code, 0);
    let run_directory = repo.base_directory.join("quiver/run");
    wait_until(|| fs::remove_dir_all(&run_directory).is_ok());
    fs::write(run_directory, "not a directory").unwrap();
}

fn run_in(repo: &Repo, directory: &Path, arguments: &[&str]) -> CommandOutput {
    CommandOutput::from_command(repo.create_quiver_command(arguments).current_dir(directory))
}

/// Searches `directory` with and without the index, and returns the output and the number of files that were read.
fn compare_with_scan(repo: &Repo, directory: &Path, arguments: &[&str]) -> (String, usize) {
    let output = run_in(repo, directory, &[&["grep", "--debug"], arguments].concat());
    let scanned = run_in(repo, directory, &[&["grep", "--no-index"], arguments].concat());
    assert_eq!((&output.stdout, output.exit_code), (&scanned.stdout, scanned.exit_code), "{arguments:?}");
    let (_, rest) = output.stderr.split_once("candidate_count=").unwrap_or_else(|| panic!("{}", output.stderr));
    (output.stdout.replace('\\', "/"), rest.split_whitespace().next().unwrap().parse().unwrap())
}

fn get_workspace_status(repo: &Repo) -> Value {
    repo.get_status()["workspaces"][0].clone()
}

#[test]
fn stored_index_is_used_without_a_service_and_sees_every_change() {
    let files = ["kept", "sub/kept", "sub/changed", "deleted", "renamed"].map(|path| (path, "older\n"));
    let repo = Repo::create_indexed(&[&files[..], &[("sub/hit", "one\nxa_load\n"), ("binary", "\0\0\0\0")]].concat());
    disable_service(&repo);
    assert_eq!(compare_with_scan(&repo, &repo.root, &["xa_"]), ("sub/hit:2:xa_load\n".into(), 1));
    assert_eq!(repo.call_tool("grep", json!({ "pattern": "xa_" })).structured_content["source"], "index");
    let note = repo.call_tool("grep", json!({ "pattern": "absent" })).text;
    assert_eq!(note, repo.call_tool_without_index("grep", json!({ "pattern": "absent" })).text);

    repo.write_file("sub/changed", "xa_id\n");
    repo.write_file("sub/new", "xa_id\n");
    fs::remove_file(repo.get_path("deleted")).unwrap();
    repo.rename_path("sub/hit", "renamed");
    let expected = "renamed:2:xa_load\nsub/changed:1:xa_id\nsub/new:1:xa_id\n";
    assert_eq!(compare_with_scan(&repo, &repo.root, &["xa_"]), (expected.into(), 3));
    assert_eq!(compare_with_scan(&repo, &repo.get_path("sub"), &["xa_"]).1, 2);
}

#[test]
fn damaged_stored_index_gives_right_results_without_a_service() {
    let repo = Repo::create_indexed(&[("a", "needle\n"), ("b", "other\n")]);
    disable_service(&repo);
    for path in [list_index_files(&repo, "grams"), list_index_files(&repo, "files")].concat() {
        let valid = fs::read(&path).unwrap();
        let mut zeroed = valid.clone();
        zeroed[24..].fill(0);
        for bytes in [&zeroed[..], &valid[..valid.len() / 2], &valid] {
            fs::write(&path, bytes).unwrap();
            assert_eq!(repo.run_quiver(&["grep", "needle"]).stdout, "a:1:needle\n");
        }
    }
}

#[cfg(unix)]
#[test]
fn stored_index_that_other_users_can_write_is_not_used() {
    use std::os::unix::fs::PermissionsExt;

    let repo = Repo::create_indexed(&[("a", "needle\n")]);
    disable_service(&repo);
    fs::set_permissions(repo.base_directory.join("quiver/index"), fs::Permissions::from_mode(0o777)).unwrap();
    assert_eq!(repo.run_quiver(&["grep", "--json", "needle"]).parse_json()["source"], "scan");
}

#[test]
fn worktrees_share_documents_and_keep_their_own_edits() {
    let repo = Repo::create_committed(&[("a", "needle\n"), ("b", "other\n"), ("c", "third\n")]);
    repo.run_git("worktree add -q ../second");
    let second = repo.base_directory.join("second");
    let shared_segments = list_index_files(&repo, "grams");
    assert_eq!(run_in(&repo, &second, &["index"]).exit_code, 0);
    assert_eq!((list_index_files(&repo, "grams"), list_index_files(&repo, "files").len()), (shared_segments, 2));
    assert_eq!(compare_with_scan(&repo, &second, &["needle"]), ("a:1:needle\n".into(), 1));

    repo.write_file("../second/a", "second\n");
    repo.write_file("../second/b", "second needle\n");
    assert_eq!(run_in(&repo, &second, &["index"]).exit_code, 0);
    let assert_separate_results = || {
        assert_eq!(compare_with_scan(&repo, &second, &["needle"]), ("b:1:second needle\n".into(), 1));
        assert_eq!(compare_with_scan(&repo, &repo.root, &["needle"]), ("a:1:needle\n".into(), 1));
    };
    assert_separate_results();
    disable_service(&repo);
    assert_separate_results();
}

#[test]
fn segments_outlive_one_worktree_until_no_worktree_uses_them() {
    let repo = Repo::create_committed(&[("a", "first\n")]);
    repo.run_git("worktree add -q ../second");
    let second = repo.base_directory.join("second");
    assert_eq!(run_in(&repo, &second, &["index"]).exit_code, 0);
    let [shared_segment] = &list_index_files(&repo, "grams")[..] else { panic!("expected one segment") };
    repo.run_quiver(&["stop"]);

    repo.write_file("a", "changed\n");
    repo.build_index();
    assert!(shared_segment.exists());
    repo.run_quiver(&["stop"]);
    wait_until(|| fs::remove_dir_all(&second).is_ok());
    repo.build_index();
    assert_eq!((shared_segment.exists(), list_index_files(&repo, "files").len()), (false, 1));
}

#[test]
fn index_of_many_small_files_is_not_rebuilt_on_a_machine_with_many_cores() {
    let repo = Repo::new(&[]);
    for number in 0..6_000 {
        repo.write_file(&format!("{}/{number}", number / 100), format!("{number}\n"));
    }
    let build_index = || {
        let output = CommandOutput::from_command(repo.create_quiver_command(&["index"]).env("RAYON_NUM_THREADS", "16"));
        assert_eq!(output.exit_code, 0, "{output:?}");
        list_index_files(&repo, "grams")
    };
    let segments = build_index();
    assert!(segments.len() <= 2, "{segments:?}");
    assert_eq!(build_index(), segments);
}

#[test]
fn content_of_an_earlier_checkout_is_not_indexed_again() {
    let repo = Repo::create_indexed(&[("a", "on main\n"), ("b", "on both of the branches\n")]);
    let main_segments = list_index_files(&repo, "grams");
    for text in ["on topic\n", "on main\n"] {
        repo.write_file("a", text);
        repo.build_index();
    }
    assert_eq!(list_index_files(&repo, "grams"), main_segments);
    assert_eq!(compare_with_scan(&repo, &repo.root, &["on main"]), ("a:1:on main\n".into(), 1));
}

#[test]
fn ignored_files_are_indexed_once_a_search_includes_them() {
    let repo = Repo::create_committed(&[
        (".gitignore", "node_modules/\nbuild/\n"),
        ("node_modules/a/index.js", "needle\n"),
        ("node_modules/b/index.js", "other\n"),
        ("build/out.js", "other\n"),
    ]);
    assert_eq!(get_workspace_status(&repo)["files"], 1);
    let search = || compare_with_scan(&repo, &repo.root, &["needle", "node_modules"]);
    assert_eq!(search().1, 2);
    repo.build_index();
    assert_eq!(search(), ("node_modules/a/index.js:1:needle\n".into(), 1));
    assert_eq!(get_workspace_status(&repo)["files"], 3);

    repo.write_file("node_modules/b/index.js", "needle\n");
    assert_eq!(search().0.lines().count(), 2);
    assert_eq!(repo.run_quiver(&["grep", "needle"]).stdout, "");
}
