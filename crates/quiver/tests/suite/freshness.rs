//! An indexed search observes every write that completed before the call.

use std::fs;
use std::io::Write;

use serde_json::json;

use crate::repo::Repo;

const NO_MATCHES: [&str; 0] = [];

#[test]
fn ten_thousand_overwrites_of_indexed_files_are_each_visible_immediately() {
    const FILE_COUNT: usize = 100;
    let get_path = |round: usize| format!("{}/{}", round % 10, round % FILE_COUNT);
    let repo = Repo::new(&[]);
    for round in 0..FILE_COUNT {
        repo.write_file(&get_path(round), "0123456789");
    }
    let mut stale_count = 0;
    for round in 0..10_000 {
        // An unindexed file is a candidate for every query, so each file is indexed again before its next overwrite.
        if round % FILE_COUNT == 0 {
            repo.build_index();
        }
        // The size of the file stays the same.
        let token = format!("token{round:05}");
        let path = get_path(round);
        repo.write_file(&path, &token);
        let response = repo.call_tool_with_index("grep", json!({ "pattern": token }));
        if response.get_match_locations() != [format!("{path}:1")] {
            stale_count += 1;
        }
    }
    assert_eq!(stale_count, 0, "grep missed {stale_count} of 10,000 overwrites");
}

#[test]
fn file_in_recreated_directory_is_visible_immediately() {
    let repo = Repo::create_indexed(&[("a/b/0", "")]);
    for round in 0..100 {
        fs::remove_dir_all(repo.get_path("a")).unwrap();
        let path = format!("a/b/{}", round % 3);
        let token = format!("token{round:05}");
        repo.write_file(&path, &token);
        assert_eq!(repo.get_match_locations(&token), [format!("{path}:1")]);
    }
}

#[test]
fn grep_detects_edit_that_keeps_size_and_mtime() {
    let repo = Repo::new(&[("a", "before\n")]);
    repo.set_modified("a", 1_000_000);
    repo.build_index();
    repo.write_file("a", "latter\n");
    repo.set_modified("a", 1_000_000);
    assert_eq!(repo.get_match_locations("latter"), ["a:1"]);
}

#[test]
fn grep_detects_append_to_open_file() {
    let repo = Repo::new(&[("log", "first\n")]);
    let mut log = fs::File::options().append(true).open(repo.get_path("log")).unwrap();
    repo.build_index();
    log.write_all(b"second\n").unwrap();
    assert_eq!(repo.get_match_locations("second"), ["log:2"]);
}

#[test]
fn grep_detects_rename_over_indexed_file() {
    let repo = Repo::create_indexed(&[("a", "older\n"), ("../new", "newer\n")]);
    repo.rename_path("../new", "a");
    assert_eq!(repo.get_match_locations("newer"), ["a:1"]);
    assert_eq!(repo.get_match_locations("older"), NO_MATCHES);
}

#[test]
fn grep_reports_new_path_after_directory_rename() {
    let repo = Repo::create_indexed(&[("old/deep/a.rs", "needle\n")]);
    repo.rename_path("old", "new");
    assert_eq!(repo.get_match_locations("needle"), ["new/deep/a.rs:1"]);
    repo.write_file("new/deep/b.rs", "needle\n");
    repo.rename_path("new/deep/a.rs", "../gone");
    assert_eq!(repo.get_match_locations("needle"), ["new/deep/b.rs:1"]);
}

#[test]
fn grep_detects_branch_switch() {
    let repo = Repo::create_committed(&[("same", "needle main\n"), ("only/main", "needle\n")]);
    repo.run_git("switch -q -c other");
    repo.run_git("mv only moved");
    repo.write_file("same", "needle side\n");
    repo.commit_all();
    repo.build_index();
    repo.run_git("switch -q main");
    assert_eq!(repo.get_match_locations("needle( main)?$"), ["only/main:1", "same:1"]);
}

#[test]
fn empty_git_directory_is_not_a_repository_until_it_is_initialized() {
    let repo = Repo::new(&[(".gitignore", "*.log\n"), ("sub/a.log", "needle\n"), ("sub/b.txt", "needle\n")]);
    fs::create_dir(repo.get_path("sub/.git")).unwrap();
    repo.build_index();
    assert_eq!(repo.get_match_locations("needle"), ["sub/b.txt:1"]);
    repo.run_git("init -q sub");
    assert_eq!(repo.get_match_locations("needle"), ["sub/a.log:1", "sub/b.txt:1"]);
}

#[test]
fn empty_git_directory_in_a_parent_does_not_make_it_the_project() {
    let repo = Repo::new(&[("../.gitignore", "*.log\n"), ("a.txt", "needle\n"), ("a.log", "needle\n")]);
    fs::remove_dir_all(repo.get_path(".git")).unwrap();
    fs::create_dir(repo.get_path("../.git")).unwrap();
    repo.build_index();
    assert_eq!(repo.get_match_locations("needle"), ["a.txt:1"]);
    assert_eq!(repo.get_status()["workspaces"][0]["root"], json!(repo.root));
}

#[test]
fn every_ignore_file_type_takes_effect_immediately() {
    let repo = Repo::create_indexed(&[("sub/deep/a.txt", "needle\n"), ("../home/.config/git/keep", "")]);
    for file in [
        ".gitignore",
        "sub/.gitignore",
        "sub/.ignore",
        ".rgignore",
        "../.ignore",
        ".git/info/exclude",
        "../home/.config/git/ignore",
    ] {
        repo.write_file(file, "deep/\n");
        assert_eq!(repo.get_match_locations("needle"), NO_MATCHES, "{file}");
        repo.write_file(file, "dope/\n");
        assert_eq!(repo.get_match_locations("needle"), ["sub/deep/a.txt:1"], "{file}");
    }
    repo.write_file(".gitignore", "*.txt\n");
    assert_eq!(repo.get_match_locations("needle"), NO_MATCHES);
    fs::remove_dir_all(repo.get_path(".git")).unwrap();
    assert_eq!(repo.get_match_locations("needle"), ["sub/deep/a.txt:1"]);
}

#[cfg(unix)]
#[test]
fn grep_detects_write_through_hard_link_outside_the_root() {
    let repo = Repo::new(&[("a", "before\n")]);
    fs::hard_link(repo.get_path("a"), repo.get_path("../other")).unwrap();
    repo.build_index();
    repo.write_file("../other", "latter\n");
    assert_eq!(repo.get_match_locations("latter"), ["a:1"]);
}

#[cfg(unix)]
#[test]
fn grep_detects_write_through_hard_link_created_after_indexing() {
    let repo = Repo::create_indexed(&[("a/one", "before\n"), ("b/keep", "")]);
    fs::hard_link(repo.get_path("a/one"), repo.get_path("b/two")).unwrap();
    repo.write_file("b/two", "latter\n");
    assert_eq!(repo.get_match_locations("latter"), ["a/one:1", "b/two:1"]);
}

#[cfg(unix)]
#[test]
fn grep_detects_write_through_temporary_hard_link_in_the_same_directory() {
    let repo = Repo::create_indexed(&[("a", "before\n")]);
    fs::hard_link(repo.get_path("a"), repo.get_path("link")).unwrap();
    repo.write_file("link", "latter\n");
    fs::remove_file(repo.get_path("link")).unwrap();
    assert_eq!(repo.get_match_locations("latter"), ["a:1"]);
}

#[cfg(target_os = "linux")]
#[test]
fn grep_detects_write_to_tmpfile_after_it_is_linked() {
    use std::os::fd::AsRawFd;

    use rustix::fs::{AtFlags, CWD, Mode, OFlags};

    let repo = Repo::new(&[("d/keep", "")]);
    let mut file = fs::File::from(rustix::fs::open(&repo.root, OFlags::TMPFILE | OFlags::WRONLY, Mode::RWXU).unwrap());
    file.write_all(b"first\n").unwrap();
    let descriptor_path = format!("/proc/self/fd/{}", file.as_raw_fd());
    rustix::fs::linkat(CWD, descriptor_path, CWD, repo.get_path("d/a"), AtFlags::SYMLINK_FOLLOW).unwrap();
    repo.build_index();
    file.write_all(b"second\n").unwrap();
    assert_eq!(repo.get_match_locations("second"), ["d/a:2"]);
}

#[cfg(unix)]
#[test]
fn grep_detects_replaced_root_directory() {
    let repo = Repo::create_indexed(&[("a", "older\n"), ("../next/b", "newer\n")]);
    fs::rename(&repo.root, repo.base_directory.join("previous")).unwrap();
    fs::rename(repo.base_directory.join("next"), &repo.root).unwrap();
    assert_eq!(repo.get_match_locations("older|newer"), ["b:1"]);
    repo.write_file("c", "newer\n");
    assert_eq!(repo.get_match_locations("older|newer"), ["b:1", "c:1"]);
}

#[test]
fn git_directory_is_searched_with_hidden() {
    let repo = Repo::create_indexed(&[(".a", "needle\n"), ("z", "needle\n")]);
    repo.write_file(".git/note", "needle\n");
    assert_eq!(
        repo.assert_index_matches_scan("grep", json!({ "pattern": "needle", "hidden": true })).get_match_locations(),
        [".a:1", ".git/note:1", "z:1"]
    );
    assert_eq!(
        repo.assert_index_matches_scan("grep", json!({ "pattern": "needle", "path": ".git" })).get_match_locations(),
        [".git/note:1"]
    );
}
