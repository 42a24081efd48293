//! Every release must open the data in `tests/released`, which commit 916634c wrote. Never regenerate those files.

use std::fs;
use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use serde_json::{Value, json};

use crate::repo::{Engine, Repo};

/// The project directory that the fixtures were written in.
const RECORDED_ROOT: &str = "/tmp/fx/project/";
const COMPLETED_ID: &str = "u1mnqrnu";
/// The process that made this change was killed after it renamed `c.txt` and before it renamed `d.txt`.
const INTERRUPTED_ID: &str = "udbdhbto";

fn get_fixture_path(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/released").join(name)
}

/// Returns the bytes of a fixture, with the absolute paths in its JSON moved to the root of `repo`.
fn read_relocated(name: &str, repo: &Repo) -> Vec<u8> {
    let root = json!(repo.root.join("")).to_string();
    let separator = json!(std::path::MAIN_SEPARATOR_STR).to_string();
    let bytes = fs::read(get_fixture_path(name)).unwrap().replace(RECORDED_ROOT, root.trim_matches('"'));
    bytes.replace("src/", format!("src{}", separator.trim_matches('"')))
}

fn copy_directory(source: &Path, destination: &Path) {
    fs::create_dir_all(destination).unwrap();
    for entry in fs::read_dir(source).unwrap().map(Result::unwrap) {
        if entry.path().is_dir() {
            copy_directory(&entry.path(), &destination.join(entry.file_name()));
        } else {
            fs::copy(entry.path(), destination.join(entry.file_name())).unwrap();
        }
    }
}

fn create_repo_with_record(record_name: &str) -> Repo {
    let repo = Repo::new(&[]);
    copy_directory(&get_fixture_path("project"), &repo.root);
    repo.write_file(&format!("../quiver/undo/{record_name}"), read_relocated(&format!("undo/{record_name}"), &repo));
    repo
}

#[test]
fn version_1_undo_record_is_listed_and_restores_every_byte() {
    let repo = create_repo_with_record(&format!("{COMPLETED_ID}.undo"));
    let listing = repo.run_quiver(&["undo", "--list", "--json"]).parse_json();
    assert_eq!(listing, json!([{ "undo": COMPLETED_ID, "files": ["a.txt", "src/b.txt"] }]));
    assert_eq!(repo.run_quiver(&["undo", COMPLETED_ID]).exit_code, 0);
    assert_eq!(fs::read(repo.get_path("a.txt")).unwrap(), b"old one\r\nkept\r\n");
    assert_eq!(fs::read_to_string(repo.get_path("src/b.txt")).unwrap(), "\u{feff}old café\n");
}

#[test]
fn version_1_pending_record_restores_the_interrupted_change() {
    let repo = create_repo_with_record(&format!("{INTERRUPTED_ID}.pending"));
    assert_eq!(repo.run_quiver(&["undo"]).exit_code, 0);
    assert_eq!(fs::read_to_string(repo.get_path("c.txt")).unwrap(), "first c\n");
    assert_eq!(fs::read_to_string(repo.get_path("d.txt")).unwrap(), "first d\n");
    assert!(!repo.get_path(&format!(".quiver-{INTERRUPTED_ID}-db73f34b20992360.tmp")).exists());
}

#[test]
fn version_1_job_directory_gives_its_command_status_and_output() {
    let repo = Repo::new(&[]);
    copy_directory(&get_fixture_path("jobs"), &repo.base_directory.join("quiver/jobs"));
    let job = repo.run_quiver(&["jobs", "--json"]).parse_json()["jobs"][0].take();
    assert_eq!(job["command"], r#"echo built; echo "error: failed" >&2; exit 3"#, "{job}");
    assert_eq!(job["exitCode"], 3, "{job}");
    assert_eq!(repo.run_quiver(&["jobs", "output", "jzf6a86u"]).stdout, "built\nerror: failed\n");
}

#[test]
fn config_with_every_key_is_accepted_and_applied() {
    let repo = Repo::new(&[("a.txt", "needle\nneedle\nneedle\n")]);
    repo.write_config(fs::read(get_fixture_path("config.toml")).unwrap());
    let mut engine = Engine::start(&mut repo.create_quiver_command(&["mcp", "--host", "--structured", "--no-index"]));
    let values = engine.send_request("quiver/settings", json!({}))["result"]["values"].take();
    let fixture_tables: Value = toml::from_str(&fs::read_to_string(get_fixture_path("config.toml")).unwrap()).unwrap();
    // Secrets and URLs are never reported, `graceMs` has no effect, and `dshHome` is reported with `~` expanded.
    let unreported_keys = ["httpPassword", "keys", "baseUrls", "githubApiUrl", "graceMs", "dshHome"];
    for (table, settings) in fixture_tables.as_object().unwrap() {
        for (key, expected) in settings.as_object().unwrap() {
            assert!(
                unreported_keys.contains(&key.as_str()) || values[table][key] == *expected,
                "{table}.{key}: {values}"
            );
        }
    }
    assert_eq!(engine.call_tool("grep", json!({ "pattern": "needle" })).get_match_locations(), ["a.txt:1", "a.txt:2"]);
}

#[test]
fn instruction_state_of_a_session_prevents_a_repeated_message() {
    let repo = Repo::new(&[("AGENTS.md", "Use tabs.\n")]);
    let reported_files: Value = serde_json::from_slice(&read_relocated("instruction-state.json", &repo)).unwrap();
    let mut engine = Engine::start(&mut repo.create_quiver_command(&["mcp", "--host", "--structured", "--no-index"]));
    let meta = json!({ "root": repo.root, "told": { "seen": reported_files, "touched": [] } });
    assert_eq!(engine.call_tool_with_meta("instructions", json!({}), meta.clone()).text, "");
    repo.write_file("AGENTS.md", "Use spaces.\n");
    assert!(engine.call_tool_with_meta("instructions", json!({}), meta).text.contains("Use spaces."));
}
