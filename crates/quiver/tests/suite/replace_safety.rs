//! The write access of `ops_replace`, the file attributes that it preserves, and its undo records.

mod concurrency;

use std::fs;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use serde_json::json;

use crate::replace::{build_replace_arguments, call_replace, read_escaped};
use crate::repo::{CommandOutput, Engine, Repo, ToolResponse};

fn get_undo_record_path(repo: &Repo, response: &ToolResponse) -> PathBuf {
    repo.base_directory.join(format!("quiver/undo/{}.undo", response.structured_content["undo"].as_str().unwrap()))
}

#[test]
fn only_full_access_writes_outside_the_root_or_inside_git() {
    let repo =
        Repo::new(&[("../other/a", "old"), ("../project2/a", "old"), (".git/config", "old"), ("sub/.git/x", "old")]);
    let absolute = repo.base_directory.join("other/a");
    let mut paths = vec![
        "../other/a",
        "../project2/a",
        "sub/../../other/a",
        absolute.to_str().unwrap(),
        ".git/config",
        "sub/.git/x",
    ];
    #[cfg(unix)]
    for (target, link) in [("../other/a", "file"), ("../other", "directory"), (".git/config", "config")] {
        std::os::unix::fs::symlink(target, repo.get_path(link)).unwrap();
    }
    if cfg!(unix) {
        paths.extend(["file", "directory/a", "config"]);
    }
    let [mut read_only_engine, mut workspace_engine, mut full_access_engine] =
        ["read-only", "workspace-write", "full-access"].map(|mode| {
            Engine::start(&mut repo.create_quiver_command(&["mcp", "--structured", "--no-index", "--mode", mode]))
        });
    assert!(!read_only_engine.send_request("tools/list", json!({})).to_string().contains(r#""name":"ops_replace""#));
    for path in paths {
        let call = build_replace_arguments(json!({ "path": path }));
        read_only_engine.call_tool("ops_replace", call.clone()).expect_error();
        assert!(
            workspace_engine.call_tool("ops_replace", call.clone()).expect_error().contains("takes full access"),
            "{path}"
        );
        assert_eq!(read_escaped(&repo, path), "old");
        let undo = json!({ "undo": full_access_engine.call_tool("ops_replace", call).structured_content["undo"] });
        read_only_engine.call_tool("ops_replace", undo.clone()).expect_error();
        assert!(
            workspace_engine.call_tool("ops_replace", undo.clone()).expect_error().contains("takes full access"),
            "{path}"
        );
        assert_eq!(read_escaped(&repo, path), "new");
        full_access_engine.call_tool("ops_replace", undo);
    }
    for engine in [&mut workspace_engine, &mut full_access_engine] {
        assert_eq!(engine.call_tool("ops_replace", build_replace_arguments(json!({}))).structured_content["total"], 0);
    }
}

#[test]
fn hard_linked_or_read_only_file_aborts_the_whole_change() {
    let repo = Repo::new(&[("a", "old"), ("linked", "old"), ("locked", "old")]);
    fs::hard_link(repo.get_path("linked"), repo.base_directory.join("twin")).unwrap();
    let mut permissions = repo.get_path("locked").metadata().unwrap().permissions();
    permissions.set_readonly(true);
    fs::set_permissions(repo.get_path("locked"), permissions).unwrap();
    for dry_run in [true, false] {
        let text = call_replace(&repo, json!({ "dryRun": dry_run })).text;
        assert!(
            text.contains("linked: it has several hard links") && text.contains("locked: it is read-only"),
            "{text}"
        );
    }
    assert_eq!(read_escaped(&repo, "a"), "old");
}

#[cfg(unix)]
#[test]
fn replace_preserves_symlink_mode_and_owner_and_undo_record_is_private() {
    use std::os::unix::fs::{MetadataExt, PermissionsExt, chown, symlink};

    let repo = Repo::new(&[("real", "old")]);
    symlink("real", repo.get_path("link")).unwrap();
    // Only root can change a file's owner.
    _ = chown(repo.get_path("real"), Some(1234), Some(4321));
    fs::set_permissions(repo.get_path("real"), fs::Permissions::from_mode(0o4751)).unwrap();
    let read_attributes =
        || repo.get_path("real").metadata().map(|file| (file.mode(), file.uid(), file.gid())).unwrap();
    let before = read_attributes();
    let record = get_undo_record_path(&repo, &call_replace(&repo, json!({ "path": "link" })));
    assert_eq!(
        (read_escaped(&repo, "real"), repo.get_path("link").is_symlink(), read_attributes()),
        ("new".into(), true, before)
    );
    assert_eq!(
        [&*record, record.parent().unwrap()].map(|path| path.metadata().unwrap().mode() & 0o777),
        [0o600, 0o700]
    );
}

#[test]
fn undo_records_are_pruned_by_age_and_count() {
    let repo = Repo::new(&[("a", "old")]);
    let change = || get_undo_record_path(&repo, &call_replace(&repo, json!({ "replacement": "old." })));
    let records = [(change(), 15), (change(), 13)].map(|(path, days)| {
        let file = fs::File::options().write(true).open(&path).unwrap();
        file.set_modified(SystemTime::now() - Duration::from_secs(days * 24 * 60 * 60)).unwrap();
        path
    });
    let directory = records[0].parent().unwrap();
    // Without its marker, pruning runs at the next change.
    let change_and_prune = || {
        fs::remove_file(directory.join("prune.lock")).unwrap();
        change()
    };
    let content = fs::read(change_and_prune()).unwrap();
    assert_eq!(records.each_ref().map(|path| path.exists()), [false, true]);
    for index in 0..1000 {
        fs::write(directory.join(format!("u{index:07}.undo")), &content).unwrap();
    }
    let foreign_paths = ["notes.undo", "username.undo", "username.pending"].map(|name| directory.join(name));
    for path in &foreign_paths {
        fs::write(path, "not a record").unwrap();
        fs::File::options().write(true).open(path).unwrap().set_modified(SystemTime::UNIX_EPOCH).unwrap();
    }
    assert!(change_and_prune().exists() && !records[1].exists());
    assert_eq!(repo.run_quiver(&["undo", "--list"]).stdout.lines().count(), 1000);
    assert!(foreign_paths.iter().all(|path| path.exists()));
}

/// Leaves the state of a replace that was killed after it had replaced its last file, and returns its id.
fn interrupt_change(repo: &Repo) -> String {
    let response = call_replace(repo, json!({}));
    let record = get_undo_record_path(repo, &response);
    fs::rename(&record, record.with_extension("pending")).unwrap();
    response.structured_content["undo"].as_str().unwrap().to_owned()
}

#[test]
fn next_call_rolls_back_an_interrupted_change() {
    let repo = Repo::new(&[("a", "old"), ("sub/b", "one")]);
    interrupt_change(&repo);
    assert!(call_replace(&repo, json!({ "pattern": "one", "replacement": "two" })).text.contains("was interrupted"));
    assert_eq!((read_escaped(&repo, "a"), read_escaped(&repo, "sub/b")), ("old".into(), "two".into()));
    interrupt_change(&repo);
    assert!(repo.run_quiver(&["undo"]).stdout.contains("was interrupted"));
    assert_eq!((read_escaped(&repo, "a"), read_escaped(&repo, "sub/b")), ("old".into(), "two".into()));
    // One that was interrupted elsewhere is not the latest change under this directory.
    interrupt_change(&repo);
    repo.create_quiver_command(&["undo"]).current_dir(repo.get_path("sub")).output().unwrap();
    assert_eq!((read_escaped(&repo, "a"), read_escaped(&repo, "sub/b")), ("new".into(), "one".into()));
}

#[test]
fn recovery_leaves_a_file_that_another_program_rewrote_with_the_same_bytes() {
    let repo = Repo::new(&[("a", "old"), ("b", "one")]);
    interrupt_change(&repo);
    repo.write_file("a.sed", "new");
    repo.rename_path("a.sed", "a");
    call_replace(&repo, json!({ "pattern": "one", "replacement": "two" }));
    assert_eq!((read_escaped(&repo, "a"), read_escaped(&repo, "b")), ("new".into(), "two".into()));
}

#[test]
fn undo_without_an_id_never_restores_a_file_that_recovery_left() {
    for is_recovered_by_replace in [false, true] {
        let repo = Repo::new(&[("a", "old"), ("b", "one")]);
        let id = interrupt_change(&repo);
        repo.write_file("a.sed", "new");
        repo.rename_path("a.sed", "a");
        let arguments: &[&str] =
            if is_recovered_by_replace { &["replace", "--no-index", "one", "two"] } else { &["undo"] };
        let output = repo.run_quiver(arguments).stdout;
        for _ in 0..2 {
            repo.run_quiver(&["undo"]);
        }
        assert_eq!((read_escaped(&repo, "a"), read_escaped(&repo, "b")), ("new".into(), "one".into()));
        assert!(output.contains(&format!("undo=\"{id}\"")), "{output}");
        assert_eq!(repo.run_quiver(&["undo", &id]).exit_code, 0);
        assert_eq!(read_escaped(&repo, "a"), "old");
    }
}

#[test]
fn quoted_path_outside_the_root_does_not_build_on_an_interrupted_change() {
    let repo = Repo::new(&[("a", "old"), ("../other/b", "one")]);
    let id = interrupt_change(&repo);
    let mut command = repo.create_quiver_command(&["replace", "--no-index", "new", "newer", "'../project'"]);
    let output = CommandOutput::from_command(command.current_dir(repo.get_path("../other")));
    assert!(output.stderr.contains(&id), "{output:?}");
    assert_eq!(read_escaped(&repo, "a"), "new");
}

#[test]
fn repeated_undo_never_redoes_an_interrupted_change() {
    let repo = Repo::new(&[("a", "old")]);
    interrupt_change(&repo);
    assert_eq!([repo.run_quiver(&["undo"]).exit_code, repo.run_quiver(&["undo"]).exit_code], [0, 1]);
    assert_eq!(read_escaped(&repo, "a"), "old");
}

#[test]
fn recovery_is_limited_to_the_root_and_pending_changes_block_new_ones() {
    let repo = Repo::new(&[("a", "old"), ("../other/b", "one")]);
    let id = interrupt_change(&repo);
    let run_elsewhere = |arguments: &[&str]| {
        CommandOutput::from_command(repo.create_quiver_command(arguments).current_dir(repo.get_path("../other")))
    };
    assert_eq!(run_elsewhere(&["replace", "--no-index", "one", "two"]).exit_code, 0);
    assert_eq!(read_escaped(&repo, "a"), "new");
    assert!(run_elsewhere(&["replace", "--no-index", "new", "newer", "../project"]).stderr.contains(&id));
    assert_eq!(run_elsewhere(&["undo", &id]).exit_code, 0);
    assert_eq!(read_escaped(&repo, "a"), "old");
}

#[test]
fn temporary_files_are_hidden_from_every_tool() {
    const TEMP_NAME: &str = ".quiver-u1234567-0123456789abcdef.tmp";
    let repo = Repo::create_disk(&[(TEMP_NAME, "old"), (".quiver-notes.tmp", "old")], "");
    repo.build_index();
    repo.build_disk_index();
    for (tool, arguments) in [
        ("grep", json!({ "pattern": "old" })),
        ("glob", json!({ "pattern": ".quiver*" })),
        ("everything_search", json!({ "query": ".quiver-" })),
        ("ops_read", json!({ "files": ["."] })),
        ("ops_replace", build_replace_arguments(json!({}))),
    ] {
        let text = repo.call_tool(tool, arguments).text;
        assert!(text.contains(".quiver-notes.tmp") && !text.contains(TEMP_NAME), "{tool}: {text}");
    }
    assert_eq!(read_escaped(&repo, TEMP_NAME), "old");
}

#[test]
fn reply_with_recovery_note_fits_the_reply_limit() {
    let repo = Repo::new(&[(&"a".repeat(150), "old")]);
    for number in 0..200 {
        repo.write_file(&format!("file{number}"), "one\n");
    }
    interrupt_change(&repo);
    let text = call_replace(&repo, json!({ "pattern": "one", "replacement": "two" })).text;
    assert!(text.contains("was interrupted") && (2800..=3000).contains(&text.len()), "{}: {text}", text.len());
}
