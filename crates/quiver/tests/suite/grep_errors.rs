//! The exit statuses of `quiver grep` and `quiver glob` after errors, which are ripgrep's, and unusable ignore files.

use std::process::Stdio;

use serde_json::json;

use crate::repo::Repo;

#[track_caller]
fn assert_exit_codes(repo: &Repo, cases: &[(&str, i32)]) {
    for &(command_line, expected) in cases {
        for indexing in [None, Some("--no-index")] {
            let arguments: Vec<&str> = command_line.split(' ').chain(indexing).collect();
            let output = repo.run_quiver(&arguments);
            assert_eq!(output.exit_code, expected, "{arguments:?}: {output:?}");
            assert!(expected != 2 || (output.stderr + &output.stdout).to_lowercase().contains("no"), "{arguments:?}");
        }
    }
}

#[cfg(unix)]
#[test]
fn unreadable_directory_fails_the_run_unless_a_quiet_search_matches() {
    // Permissions do not stop root, but a directory past the depth limit is unreadable for every user.
    let repo = Repo::create_indexed(&[("a", "hit\n"), (&format!("{}b", "d/".repeat(260)), "hit\n")]);
    let cases = [
        ("grep hit", 2),
        ("grep miss", 2),
        ("grep -q hit", 0),
        ("grep -q miss", 2),
        ("grep --json hit", 2),
        ("glob *", 2),
    ];
    assert_exit_codes(&repo, &cases);
}

#[cfg(target_os = "linux")]
#[test]
fn each_unreadable_file_is_reported() {
    let repo = Repo::new(&[("a", "hit\n")]);
    // Reading this regular file at offset 0 fails for every user.
    for name in ["no1", "no2"] {
        std::os::unix::fs::symlink("/proc/self/mem", repo.get_path(name)).unwrap();
    }
    assert_exit_codes(&repo, &[("grep hit no1 a", 2), ("grep -q hit no1 a", 0), ("grep -q miss no1 a", 2)]);
    let output = repo.run_quiver(&["grep", "hit", "no1", "a", "no2"]);
    assert_eq!((&*output.stdout, output.stderr.lines().count()), ("a:1:hit\n", 2), "{output:?}");
}

#[test]
fn missing_path_fails_the_run_unless_a_quiet_search_matches() {
    let repo = Repo::new(&[("a", "hit\n")]);
    assert_exit_codes(&repo, &[("grep -q hit nope a", 0), ("grep -q miss nope a", 2), ("grep hit nope none", 2)]);
}

#[test]
fn closed_pipe_does_not_hide_an_earlier_error() {
    let repo = Repo::new(&[("a", &"hit\n".repeat(100_000))]);
    let mut command = repo.create_quiver_command(&["grep", "--no-index", "hit", "nope", "a"]);
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    drop(child.stdout.take());
    let output = child.wait_with_output().unwrap();
    assert_eq!((output.status.code(), &*output.stderr), (Some(2), &b"quiver: nope: no such file or directory\n"[..]));
}

#[test]
fn oversized_ignore_file_does_not_block_a_search_of_ignored_files() {
    for ignore_file in [".gitignore", "d/.gitignore"] {
        let repo = Repo::create_indexed(&[(ignore_file, &"b".repeat(8193)), ("d/e/a", "hit\n")]);
        for path in [".", "d/e"] {
            let response = repo.call_tool("grep", json!({ "pattern": "hit", "path": path, "ignored": true }));
            assert_eq!(response.get_match_locations(), ["d/e/a:1"], "{ignore_file} {path}");
        }
        let cases = [("grep --no-ignore hit", 0), ("grep hit", 2), ("glob a", 0), ("glob --skip-ignored a", 2)];
        assert_exit_codes(&repo, &cases);
    }
}
