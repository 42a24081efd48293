use std::fs;
use std::path::PathBuf;

use serde_json::json;

use crate::repo::{CommandOutput, Engine, Repo, wait_until};

fn list_segment_files(repo: &Repo) -> Vec<PathBuf> {
    let list = |directory: PathBuf| fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path());
    list(repo.base_directory.join("quiver/index"))
        .flat_map(list)
        .filter(|path| path.extension() == Some("grams".as_ref()))
        .collect()
}

#[test]
fn the_first_search_scans_and_a_later_one_uses_the_index() {
    let repo = Repo::new(&[("a", "needle\n")]);
    let grep = || repo.run_quiver(&["grep", "--json", "needle"]).parse_json();
    let first_result = grep();
    assert_eq!(first_result["total"], 1);
    assert_eq!(first_result["source"], "scan");
    wait_until(|| grep()["source"] == "index");
}

#[test]
fn no_index_starts_no_service() {
    let repo = Repo::new(&[("a", "needle\n")]);
    assert_eq!(repo.run_quiver(&["grep", "--no-index", "needle"]).stdout, "a:1:needle\n");
    assert_eq!(repo.get_status()["pid"], json!(null));
    assert_eq!(fs::read_dir(repo.base_directory.join("quiver")).unwrap().count(), 0);
}

#[test]
fn a_restart_rereads_only_what_changed() {
    let repo = Repo::create_indexed(&[("kept", "needle kept\n"), ("changed", "older\n")]);
    assert_eq!(repo.run_quiver(&["stop"]).stdout, "The service has stopped.\n");
    assert_eq!(repo.get_status()["pid"], json!(null));
    repo.write_file("changed", "needle\n");
    repo.build_index();
    assert_eq!(repo.get_status()["workspaces"][0]["readBytes"], 7);
    assert_eq!(repo.get_match_locations("needle"), ["changed:1", "kept:1"]);
}

#[cfg(unix)]
#[test]
fn killed_or_suspended_service_does_not_change_results() {
    let repo = Repo::create_indexed(&[("a", "needle\n")]);
    let send_signal = |send_signal: &str, pid: &str| {
        assert!(repo.create_command("kill").args([send_signal, pid]).status().unwrap().success())
    };
    assert_eq!(repo.get_match_locations("needle"), ["a:1"]);
    send_signal("-KILL", &repo.get_status()["pid"].to_string());
    repo.write_file("b", "needle\n");
    wait_until(|| {
        let response = repo.call_tool("grep", json!({ "pattern": "needle" }));
        assert_eq!(response.get_match_locations(), ["a:1", "b:1"]);
        response.structured_content["source"] == "index"
    });

    let pid = repo.get_status()["pid"].to_string();
    send_signal("-STOP", &pid);
    let response = repo.call_tool("grep", json!({ "pattern": "needle" }));
    send_signal("-CONT", &pid);
    assert_eq!(response.get_match_locations().len(), 2);
    assert_eq!(repo.get_status()["lastScan"]["message"], "the service did not respond within the timeout");
}

#[test]
fn corrupt_index_returns_correct_results() {
    let repo = Repo::create_indexed(&[("a", "needle\n")]);
    let corrupt_segments = || {
        for segment in list_segment_files(&repo) {
            let mut bytes = fs::read(&segment).unwrap();
            bytes[100..].fill(0);
            // Windows refuses to change a mapped file, which also keeps the results correct.
            _ = fs::write(segment, bytes);
        }
    };
    corrupt_segments();
    assert_eq!(repo.get_match_locations("needle"), ["a:1"]);

    repo.build_index();
    repo.run_quiver(&["stop"]);
    corrupt_segments();
    repo.build_index();
    assert_eq!(
        (repo.get_match_locations("needle").len(), &repo.get_status()["workspaces"][0]["readBytes"]),
        (1, &json!(7))
    );
}

/// Any order of the write and the query must work. A unit test of the daemon forces the write into the middle of a
/// read.
#[cfg(unix)]
#[test]
fn query_concurrent_with_segment_corruption_returns_correct_results() {
    use std::os::unix::fs::FileExt;

    /// This covers the trigrams of one short file, and the checksums.
    const TAIL_BYTES: usize = 4096;

    let names: Vec<String> = (0..400).map(|file| file.to_string()).collect();
    let repo = Repo::create_committed(&Vec::from_iter(names.iter().map(|name| (&name[..], ""))));
    let assert_match =
        || assert_eq!(repo.call_tool("grep", json!({ "pattern": "needle" })).get_match_locations(), ["a:1"]);
    for round in 0..20 {
        repo.write_file("a", format!("needle {round}\n"));
        repo.build_index();
        let segment =
            fs::File::options().write(true).open(list_segment_files(&repo).into_iter().max().unwrap()).unwrap();
        let offset = segment.metadata().unwrap().len() - TAIL_BYTES as u64;
        // The service then rereads git's index between its first check of the segments and its use of them.
        repo.write_file(".gitignore", "");
        std::thread::scope(|scope| {
            scope.spawn(|| segment.write_all_at(&[0; TAIL_BYTES], offset).unwrap());
            assert_match();
        });
        assert_match();
    }
}

#[cfg(unix)]
#[test]
fn truncated_segment_does_not_crash_the_service_and_is_rebuilt() {
    use std::time::{Duration, Instant};

    // The service would delay a batch of fewer files.
    let repo = Repo::new(&[]);
    for file in 0..70 {
        repo.write_file(&file.to_string(), "needle\n");
    }
    repo.build_index();
    // The second build makes the service record that it has nothing left to index.
    repo.build_index();
    let pid = repo.get_status()["pid"].clone();
    for segment in list_segment_files(&repo) {
        fs::write(segment, "").unwrap();
    }
    assert_eq!(repo.get_status()["pid"], pid);
    assert_eq!(repo.run_quiver(&["grep", "needle"]).stdout.lines().count(), 70);
    // The deadline is before the first sweep, which would also rebuild the segment.
    let deadline = Instant::now() + Duration::from_secs(30);
    while repo.get_status()["workspaces"][0]["files"] != 70 {
        assert!(Instant::now() < deadline, "the segment was not rebuilt within 30 seconds");
        std::thread::sleep(Duration::from_millis(100));
    }
}

#[cfg(target_os = "linux")]
#[test]
fn suspended_service_with_a_full_backlog_does_not_block_clients() {
    let repo = Repo::create_indexed(&[("a", "needle\n")]);
    let pid = repo.get_status()["pid"].to_string();
    let send_signal =
        |send_signal: &str| assert!(repo.create_command("kill").args([send_signal, &pid]).status().unwrap().success());
    let mut run = fs::read_dir(repo.base_directory.join("quiver/run")).unwrap().map(|entry| entry.unwrap().path());
    let socket = run.find(|path| path.extension() == Some("sock".as_ref())).unwrap();
    let backlog_size: u32 = fs::read_to_string("/proc/sys/net/core/somaxconn").unwrap().trim().parse().unwrap();
    send_signal("-STOP");
    for _ in 0..=backlog_size {
        drop(std::os::unix::net::UnixStream::connect(&socket).unwrap());
    }
    let output = CommandOutput::from_command(repo.create_command("timeout").args([
        "60",
        env!("CARGO_BIN_EXE_quiver"),
        "grep",
        "needle",
    ]));
    send_signal("-KILL");
    assert_eq!(output.stdout, "a:1:needle\n");
}

#[cfg(unix)]
#[test]
fn directory_that_another_user_controls_is_not_used() {
    use std::io::Write;
    use std::os::unix::fs::PermissionsExt;

    for name in ["run", "index"] {
        let repo = Repo::new(&[("a", "needle\n")]);
        let directory = repo.base_directory.join("quiver").join(name);
        let assert_unused = |expected_error: &str| {
            let output = repo.run_quiver(&["index"]);
            assert!(output.stderr.contains(expected_error), "{output:?}");
            assert_eq!(repo.run_quiver(&["grep", "needle"]).stdout, "a:1:needle\n");
            assert_eq!(fs::read_dir(&directory).unwrap().count(), 0);
        };
        fs::create_dir(&directory).unwrap();
        fs::set_permissions(&directory, fs::Permissions::from_mode(0o777)).unwrap();
        assert_unused("other users can write");

        fs::set_permissions(&directory, fs::Permissions::from_mode(0o755)).unwrap();
        match std::os::unix::fs::chown(&directory, Some(65534), None) {
            Ok(()) => assert_unused("another user"),
            // The test harness would capture and hide the output of `eprintln!`.
            Err(error) => {
                writeln!(std::io::stderr(), "not tested: another owner of {name}/ needs root: {error}").unwrap()
            }
        }
    }
}

#[test]
fn files_created_while_the_service_was_stopped_are_found_or_the_total_is_not_exact() {
    let repo = Repo::create_disk(&[], "");
    for directory in 0..200 {
        repo.write_file(&format!("{directory}/a"), "");
    }
    for round in 0..4 {
        repo.build_disk_index();
        repo.run_quiver(&["stop"]);
        for directory in 0..200 {
            repo.write_file(&format!("{directory}/new{round}"), "");
        }
        let find = || repo.create_quiver_command(&["find", "--json", "--count", &format!("new{round}")]);
        std::thread::scope(|scope| {
            for mut find in [find(), find(), find(), find()] {
                scope.spawn(move || {
                    let value = CommandOutput::from_command(&mut find).parse_json();
                    assert!(value["total"] == 200 || value["totalExact"] == false, "{value}");
                });
            }
        });
    }
}

#[test]
fn unwritable_state_directory_falls_back_to_a_scan() {
    for blocked_path in ["../quiver/run", "../quiver/index"] {
        let repo = Repo::new(&[("a", "needle\n"), (blocked_path, "not a directory")]);
        let output = repo.run_quiver(&["index"]);
        assert!(output.exit_code == 2 && output.stderr.contains("cannot index"), "{output:?}");
        assert_eq!(repo.run_quiver(&["grep", "needle"]).stdout, "a:1:needle\n");
    }
}

#[test]
fn five_clients_share_one_index() {
    let repo = Repo::new(&[("sub/a", "needle\n")]);
    let start = |root| Engine::start(&mut repo.create_quiver_command(&["mcp", "--structured", "--root", root]));
    for mut engine in [".", "sub", ".", "sub", "."].map(start) {
        wait_until(|| engine.call_tool("grep", json!({ "pattern": "needle" })).structured_content["source"] == "index");
    }
    let workspaces = repo.get_status()["workspaces"].clone();
    assert!(workspaces.as_array().unwrap().len() == 1 && workspaces[0]["watches"].as_u64() <= Some(2), "{workspaces}");
}

#[test]
fn home_directory_is_indexed_only_on_request() {
    let repo = Repo::new(&[("../home/a", "needle\n")]);
    let mut engine = Engine::start(
        repo.create_quiver_command(&["mcp", "--structured"]).current_dir(repo.base_directory.join("home")),
    );
    assert_eq!(engine.call_tool("grep", json!({ "pattern": "needle" })).get_match_locations(), ["a:1"]);
    assert!(!repo.base_directory.join("quiver/run").exists());
    assert_eq!(repo.run_quiver(&["index", "../home"]).exit_code, 0);
    assert_eq!(engine.call_tool("grep", json!({ "pattern": "needle" })).structured_content["source"], "index");
}

#[test]
fn a_client_with_other_global_ignore_rules_scans() {
    let repo = Repo::create_indexed(&[("a", "needle\n"), ("b", "needle\n"), ("../other/git/ignore", "a\n")]);
    let output = CommandOutput::from_command(
        repo.create_quiver_command(&["grep", "needle"]).env("XDG_CONFIG_HOME", repo.base_directory.join("other")),
    );
    assert_eq!(output.stdout, "b:1:needle\n");
}

#[test]
fn many_small_changes_leave_few_segments() {
    let repo = Repo::create_indexed(&[]);
    for round in 0..30 {
        repo.write_file(&round.to_string(), format!("needle {round}\n"));
        repo.build_index();
    }
    assert!(list_segment_files(&repo).len() <= 10);
    assert_eq!(repo.get_match_locations("needle").len(), 30);
}

#[cfg(unix)]
#[test]
fn service_directories_are_private_and_long_home_path_is_supported() {
    use std::os::unix::fs::PermissionsExt;

    let repo = Repo::new(&[("a", "needle\n")]);
    let home = repo.base_directory.join("h".repeat(150));
    let run = |arguments| CommandOutput::from_command(repo.create_quiver_command(arguments).env("QUIVER_HOME", &home));
    run(&["index"]);
    let source = run(&["grep", "--json", "needle"]).parse_json()["source"].clone();
    assert_eq!((run(&["stop"]).exit_code, source), (0, json!("index")));
    for directory in ["run", "index"] {
        assert_eq!(home.join(directory).metadata().unwrap().permissions().mode() & 0o777, 0o700);
    }
}

#[cfg(target_os = "linux")]
#[test]
fn the_service_exits_when_its_directory_is_deleted() {
    let repo = Repo::create_indexed(&[]);
    let process = PathBuf::from(format!("/proc/{}/exe", repo.get_status()["pid"]));
    assert!(process.exists());
    fs::remove_dir_all(repo.base_directory.join("quiver")).unwrap();
    wait_until(|| !process.exists());
}
