//! Path forms and file sharing modes that only Windows has.

use std::fs;
use std::os::windows::fs::OpenOptionsExt;
use std::time::Instant;

use serde_json::json;

use crate::repo::{Engine, Repo, wait_until};

const FILE_SHARE_READ: u32 = 1;

#[test]
fn every_spelling_of_a_path_means_the_same_directory() {
    let repo = Repo::create_indexed(&[("Src/Deep/a.txt", "needle\n"), ("b.txt", "needle\n")]);
    let absolute = repo.get_path(r"Src\Deep").to_str().unwrap().to_owned();
    let spellings = [
        r"Src\Deep",
        "src/deep",
        &absolute,
        &absolute.replace('\\', "/"),
        &absolute.to_lowercase(),
        &format!(r"\\?\{absolute}"),
    ];
    for path in spellings {
        let locations =
            repo.assert_index_matches_scan("grep", json!({ "pattern": "needle", "path": path })).get_match_locations();
        assert_eq!(locations.concat().to_lowercase(), "src/deep/a.txt:1", "{path}");
    }
}

fn create_long_path() -> String {
    format!("{}/", "d".repeat(60)).repeat(5) + "a.txt"
}

#[test]
fn a_path_of_over_260_characters_is_searched() {
    assert_eq!(
        Repo::create_indexed(&[(&create_long_path(), "needle\n")]).get_match_locations("needle"),
        [create_long_path() + ":1"]
    );
}

#[test]
fn a_path_of_over_260_characters_is_changed() {
    let repo = Repo::new(&[(&create_long_path(), "needle\n")]);
    let output = repo.run_quiver(&["replace", "needle", "thread"]);
    assert_eq!(fs::read_to_string(repo.get_path(&create_long_path())).unwrap(), "thread\n", "{output:?}");
}

#[test]
fn file_open_in_another_program_aborts_the_whole_replacement() {
    let repo = Repo::create_indexed(&[("a.txt", "needle\n"), ("b.txt", "needle\n")]);
    let _open_file = fs::File::options().read(true).share_mode(FILE_SHARE_READ).open(repo.get_path("b.txt")).unwrap();
    let output = repo.run_quiver(&["replace", "needle", "thread"]);
    assert!(output.exit_code == 2 && output.stderr.contains("b.txt"), "{output:?}");
    assert_eq!(repo.get_match_locations("needle"), ["a.txt:1", "b.txt:1"]);
}

#[test]
fn a_share_is_searched_and_changed() {
    let Some(share) = std::env::var_os("QUIVER_TEST_SHARE") else {
        return eprintln!("skipped: QUIVER_TEST_SHARE names no share to write in");
    };
    let repo = Repo::new(&[]);
    let directory = tempfile::tempdir_in(share).unwrap();
    let root = directory.path().to_str().unwrap();
    let source_directory = directory.path().join("src");
    fs::create_dir(&source_directory).unwrap();
    fs::write(source_directory.join("a.txt"), "needle\n").unwrap();
    let mut engine = Engine::start(&mut repo.create_quiver_command(&["mcp", "--structured", "--root", root]));
    assert_eq!(engine.call_tool("grep", json!({ "pattern": "needle" })).get_match_locations(), ["src/a.txt:1"]);

    let open_file =
        fs::File::options().read(true).share_mode(FILE_SHARE_READ).open(source_directory.join("a.txt")).unwrap();
    let output = repo.run_quiver(&["replace", "needle", "thread", root]);
    assert!(output.stderr.contains("another program"), "{output:?}");
    assert_eq!(fs::read_dir(&source_directory).unwrap().count(), 1, "a temporary file was left behind");
    drop(open_file);
    let response =
        engine.call_tool("ops_replace", json!({ "pattern": "needle", "replacement": "thread", "path": "src" }));
    assert_eq!(fs::read_to_string(source_directory.join("a.txt")).unwrap(), "thread\n", "{response:?}");
}

#[test]
fn a_replaced_file_keeps_its_named_streams() {
    let repo = Repo::new(&[("a.txt", "needle\n"), ("a.txt:first", "needle"), ("a.txt:second", "")]);
    let output = repo.run_quiver(&["replace", "needle", "thread"]);
    let texts = ["a.txt", "a.txt:first", "a.txt:second"].map(|path| fs::read_to_string(repo.get_path(path)).unwrap());
    assert_eq!(texts, ["thread\n", "needle", ""], "{output:?}");
}

#[test]
fn an_engine_that_is_closed_finishes_starting_the_service() {
    let repo = Repo::new(&[]);
    let engine = Engine::start(&mut repo.create_quiver_command(&["mcp"]));
    let started_at = Instant::now();
    // The directory appears just before the program is copied, and a pause here would miss that.
    while !repo.base_directory.join("quiver").join(quiver_os::EXECUTABLE_COPY_DIRECTORY).exists() {
        assert!(started_at.elapsed().as_secs() < 60, "the spawn did not begin within 60 seconds");
    }
    drop(engine);
    wait_until(|| repo.get_status()["pid"].is_u64());
}
