//! Changes that are killed, are cancelled, fail, or race with another writer.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::{env, fs, thread};

use bstr::BString;
use parking_lot::{Mutex, MutexGuard};
use quiver_files::{Error, FileChange, FileError, Journal, WriteAccess};

use crate::{Fixture, commit_changes};

const FILE_NAMES: [&str; 3] = ["a", "b", "sub/c"];
/// Each temporary file is written, and then each is renamed.
const STEP_COUNT: usize = 2 * FILE_NAMES.len();
const READY_MESSAGE: &str = "ready to be killed";

/// Until it has started, a child process shares every lock that another test holds on a record.
fn acquire_test_lock() -> MutexGuard<'static, ()> {
    static TEST_LOCK: Mutex<()> = Mutex::new(());
    TEST_LOCK.lock()
}

fn create_fixture() -> Fixture {
    let fixture = Fixture::new();
    for name in FILE_NAMES {
        fixture.write_file(name, "old\n");
    }
    fixture
}

fn plan_default_changes(fixture: &Fixture) -> Vec<FileChange> {
    fixture.plan_changes(".", "old", "new", None).unwrap()
}

fn build_expected_files(texts: [&str; 3]) -> BTreeMap<String, BString> {
    FILE_NAMES.iter().zip(texts).map(|(name, text)| (name.to_string(), format!("{text}\n").into())).collect()
}

/// Returns a cancellation check that returns the result of `action` before `step`, and false before any other step.
fn trigger_at_step(step: usize, action: impl Fn() -> bool + Sync) -> impl Fn() -> bool + Sync {
    let step_counter = AtomicUsize::new(0);
    move || step_counter.fetch_add(1, Ordering::SeqCst) == step && action()
}

/// Makes `command` rerun this test executable as a child that performs `instruction`, an action and a step.
fn build_child_command(mut command: Command, fixture: &Fixture, instruction: &str) -> Command {
    command.args(["--exact", "faults::kill_at_any_step_leaves_no_partial_file_and_is_rolled_back", "--nocapture"]);
    command.env("FAULT_DIRECTORY", &fixture.base_directory).env("FAULT_INSTRUCTION", instruction);
    command
}

fn kill_child_at_step(fixture: &Fixture, action: &str, step: usize) {
    let mut command =
        build_child_command(Command::new(env::current_exe().unwrap()), fixture, &format!("{action} {step}"));
    let mut child = command.stdout(Stdio::piped()).spawn().unwrap();
    let is_ready =
        BufReader::new(child.stdout.take().unwrap()).lines().any(|line| line.unwrap().ends_with(READY_MESSAGE));
    child.kill().unwrap();
    child.wait().unwrap();
    assert!(is_ready, "{action} ended before step {step}");
}

fn run_child_action(fixture: &Fixture, instruction: &str) {
    let (action, step) = instruction.split_once(' ').unwrap();
    let is_cancelled = trigger_at_step(step.parse().unwrap(), || {
        println!("{READY_MESSAGE}");
        loop {
            thread::park();
        }
    });
    let journal = Journal { is_cancelled: &is_cancelled, ..fixture.create_journal() };
    match action {
        "replace" => println!("{:?}", commit_changes(&journal, &plan_default_changes(fixture))),
        "grow" => println!(
            "{:?}",
            commit_changes(&journal, &fixture.plan_changes("b", "old", &"x".repeat(1 << 20), None).unwrap())
        ),
        id => println!("{:?}", journal.undo_change(id)),
    }
}

#[test]
fn kill_at_any_step_leaves_no_partial_file_and_is_rolled_back() {
    if let (Some(base_directory), Ok(instruction)) = (env::var_os("FAULT_DIRECTORY"), env::var("FAULT_INSTRUCTION")) {
        return run_child_action(
            &Fixture { base_directory: base_directory.into(), _temp_directory: None },
            &instruction,
        );
    }
    let _guard = acquire_test_lock();
    for step in 0..STEP_COUNT {
        let fixture = create_fixture();
        let kill_and_recover = |action: &str, from: &str, to: &str| {
            kill_child_at_step(&fixture, action, step);
            let count =
                |text| FILE_NAMES.iter().filter(|&&name| fixture.read_files()[name] == format!("{text}\n")).count();
            let renamed = step.saturating_sub(FILE_NAMES.len());
            assert_eq!((count(to), count(from)), (renamed, FILE_NAMES.len() - renamed), "{action} {step}");
            assert_eq!(fixture.recover_changes(&fixture.get_tree_path()).len(), 1);
            assert_eq!(fixture.read_files(), build_expected_files(["old"; 3]), "{action} {step}");
            assert!(fixture.create_journal().list_records().iter().all(|(_, record)| record.is_recovery));
        };
        kill_and_recover("replace", "old", "new");
        // An undo that is killed is completed, and its change cannot be redone by undoing again.
        let id = commit_changes(&fixture.create_journal(), &plan_default_changes(&fixture)).unwrap();
        kill_and_recover(&id, "new", "old");
        fixture.create_journal().undo_change(&id).unwrap_err();
    }
}

#[test]
fn recovery_skips_files_rewritten_externally_with_planned_content() {
    let _guard = acquire_test_lock();
    for step in 0..STEP_COUNT {
        let fixture = create_fixture();
        kill_child_at_step(&fixture, "replace", step);
        // A write in the same clock tick as quiver's would leave the mtime as it is.
        thread::sleep(std::time::Duration::from_millis(30));
        for name in FILE_NAMES {
            fixture.write_file(name, "new\n");
        }
        fixture.recover_changes(&fixture.get_tree_path());
        assert_eq!(fixture.read_files(), build_expected_files(["new"; 3]), "{step}");
    }
}

#[test]
fn recovery_can_be_undone() {
    let _guard = acquire_test_lock();
    let fixture = create_fixture();
    kill_child_at_step(&fixture, "replace", STEP_COUNT - 1);
    let notes = fixture.recover_changes(&fixture.get_tree_path());
    assert_eq!(fixture.read_files(), build_expected_files(["old"; 3]));
    fixture.create_journal().undo_change(notes[0].split('"').nth(1).unwrap()).unwrap();
    assert_eq!(fixture.read_files(), build_expected_files(["new", "new", "old"]));
}

/// The writer opens the file after quiver's comparison, and writes to it once it has been displaced.
#[cfg(any(target_os = "linux", target_os = "macos"))]
#[test]
fn write_to_displaced_file_and_append_to_new_file_are_both_kept() {
    let fixture = create_fixture();
    let is_cancelled = trigger_at_step(STEP_COUNT - 1, || {
        let temp_name = fixture.read_files().into_keys().find(|name| name.starts_with(".quiver-")).unwrap();
        for (name, line) in [(temp_name.as_str(), "early\n"), ("a", "late\n"), ("b", "late\n")] {
            let mut file = fs::File::options().append(true).open(fixture.get_tree_path().join(name)).unwrap();
            std::io::Write::write_all(&mut file, line.as_bytes()).unwrap();
        }
        false
    });
    commit_changes(
        &Journal { is_cancelled: &is_cancelled, ..fixture.create_journal() },
        &plan_default_changes(&fixture),
    )
    .unwrap_err();
    let expected = [["old\nearly\nlate", "old\nlate", "old"], ["old\nlate", "old\nearly\nlate", "old"]];
    assert!(expected.map(build_expected_files).contains(&fixture.read_files()), "{:?}", fixture.read_files());
}

#[cfg(any(target_os = "linux", target_os = "macos"))]
#[test]
fn recovery_preserves_externally_modified_displaced_file() {
    let _guard = acquire_test_lock();
    let fixture = create_fixture();
    kill_child_at_step(&fixture, "replace", STEP_COUNT - 2);
    let files = fixture.read_files();
    let (temp_name, _) = files.iter().find(|(name, text)| name.starts_with('.') && *text == "old\n").unwrap();
    fixture.write_file(temp_name, "old\nunsaved elsewhere\n");
    let notes = fixture.recover_changes(&fixture.get_tree_path());
    let kept_path = notes[0].split("is kept as ").nth(1).unwrap();
    assert_eq!(fs::read_to_string(kept_path).unwrap(), "old\nunsaved elsewhere\n");
}

#[test]
fn write_lock_excludes_overlapping_trees_only() {
    let fixture = create_fixture();
    let journal = fixture.create_journal();
    let lock =
        |name: &str| journal.lock_paths(&[&fixture.get_tree_path().join(name)], std::time::Duration::from_millis(20));
    let held = lock("sub").unwrap();
    for (name, is_free) in [("sub", false), ("sub/c", false), ("", false), ("subtle", true), ("a", true)] {
        assert_eq!(lock(name).is_ok(), is_free, "{name}");
    }
    drop(held);
    assert!(lock("").is_ok());
}

#[test]
fn cancellation_at_any_step_changes_nothing() {
    for step in 0..STEP_COUNT {
        let fixture = create_fixture();
        commit_changes(
            &Journal { is_cancelled: &trigger_at_step(step, || true), ..fixture.create_journal() },
            &plan_default_changes(&fixture),
        )
        .unwrap_err();
        assert_eq!((fixture.read_files(), fixture.count_records()), (build_expected_files(["old"; 3]), 0));
    }
}

#[test]
fn recovery_reports_and_skips_file_modified_after_interruption() {
    let _guard = acquire_test_lock();
    let fixture = create_fixture();
    kill_child_at_step(&fixture, "replace", STEP_COUNT - 1);
    fixture.write_file("b", "mine\n");
    let notes = fixture.recover_changes(&fixture.get_tree_path());
    assert!(
        notes[0].contains("edited since") && notes[0].contains(fixture.get_tree_path().join("b").to_str().unwrap()),
        "{notes:?}"
    );
    assert_eq!(fixture.read_files(), build_expected_files(["old", "mine", "old"]));
    assert!(fixture.recover_changes(&fixture.get_tree_path()).is_empty());
}

#[test]
fn recovery_skips_change_in_progress() {
    let fixture = create_fixture();
    let is_cancelled = || !fixture.recover_changes(&fixture.get_tree_path()).is_empty();
    commit_changes(
        &Journal { is_cancelled: &is_cancelled, ..fixture.create_journal() },
        &plan_default_changes(&fixture),
    )
    .unwrap();
    assert_eq!(fixture.read_files(), build_expected_files(["new"; 3]));
}

#[test]
fn recovery_is_limited_by_root_and_write_access() {
    let _guard = acquire_test_lock();
    let fixture = create_fixture();
    kill_child_at_step(&fixture, "replace", STEP_COUNT - 1);
    let elsewhere = fixture.base_directory.join("elsewhere");
    let sub = fixture.get_tree_path().join("sub");
    assert!(
        Journal { access: WriteAccess::Unrestricted, ..fixture.create_journal() }
            .recover_interrupted_changes(&elsewhere, &elsewhere)
            .is_empty()
    );
    for (access, root) in
        [(WriteAccess::Unrestricted, &sub), (WriteAccess::WithinRoot(sub.clone()), &fixture.get_tree_path())]
    {
        let recoveries = Journal { access, ..fixture.create_journal() }.recover_interrupted_changes(root, root);
        assert_eq!(recoveries[0].remaining_paths, ["a", "b"].map(|name| fixture.get_tree_path().join(name)));
    }
    assert_eq!(fixture.read_files()["a"], "new\n");
    fixture.recover_changes(&fixture.get_tree_path());
    assert_eq!(fixture.read_files(), build_expected_files(["old"; 3]));
}

#[cfg(unix)]
#[test]
fn write_failure_changes_nothing() {
    let _guard = acquire_test_lock();
    for (action, padding, cause) in [("replace", 1 << 20, "WriteRecord"), ("grow", 0, "Files(")] {
        let fixture = create_fixture();
        fixture.write_file("a", format!("old{}", "\n".repeat(padding)));
        let before = fixture.read_files();
        let mut limited_shell = Command::new("sh");
        limited_shell.args(["-c", r#"trap '' XFSZ; ulimit -f 64; exec "$0" "$@""#]).arg(env::current_exe().unwrap());
        let stdout = String::from_utf8(
            build_child_command(limited_shell, &fixture, &format!("{action} {STEP_COUNT}")).output().unwrap().stdout,
        )
        .unwrap();
        assert!(stdout.contains(cause) && stdout.contains("too large"), "{stdout}");
        assert!(fixture.read_files() == before);
        assert_eq!(fixture.count_records(), 0);
    }
}

#[test]
fn concurrent_modification_is_preserved_and_aborts_commit() {
    // Another program's write is preserved, even if it equals what the change would have written.
    for external_text in ["own", "new"] {
        let fixture = create_fixture();
        let is_cancelled = trigger_at_step(STEP_COUNT - 1, || {
            fixture.write_file("sub/c", format!("{external_text}\n"));
            false
        });
        let error = commit_changes(
            &Journal { is_cancelled: &is_cancelled, ..fixture.create_journal() },
            &plan_default_changes(&fixture),
        )
        .unwrap_err();
        assert!(matches!(&error, Error::Files(files) if matches!(files[0].1, FileError::ConcurrentWrite)), "{error:?}");
        assert_eq!(
            (fixture.read_files(), fixture.count_records()),
            (build_expected_files(["old", "old", external_text]), 0)
        );
    }
}

#[test]
fn second_identical_commit_fails_and_preserves_first() {
    let fixture = create_fixture();
    let first = plan_default_changes(&fixture);
    let second = plan_default_changes(&fixture);
    commit_changes(&fixture.create_journal(), &first).unwrap();
    commit_changes(&fixture.create_journal(), &second).unwrap_err();
    assert_eq!((fixture.read_files(), fixture.count_records()), (build_expected_files(["new"; 3]), 1));
}

#[test]
fn incomplete_rollback_returns_unfinished_error() {
    let fixture = create_fixture();
    let is_cancelled = trigger_at_step(STEP_COUNT - 1, || {
        fixture.write_file("a", "new, and more\n");
        true
    });
    let error = commit_changes(
        &Journal { is_cancelled: &is_cancelled, ..fixture.create_journal() },
        &plan_default_changes(&fixture),
    )
    .unwrap_err();
    assert!(matches!(error, Error::Unfinished { .. }), "{error:?}");
    assert_eq!(fixture.read_files(), build_expected_files(["new, and more", "old", "old"]));
}

#[test]
fn version_1_record_can_be_undone_unless_corrupt() {
    const RECORD: &str = concat!(
        r#"{"version":1,"time":1700000000000000,"files":[{"path":PATH,"len":4,"#,
        r#""before":"21e62d6e4f1f39eeea112c60392ff825","after":"07baf267a0c0ef53ec95a82711cc4758"}]}"#,
        "\nold\n"
    );
    let fixture = create_fixture();
    fixture.write_file("a", "new\n");
    fs::create_dir(fixture.create_journal().directory).unwrap();
    let undo = |record: &str| {
        let path = serde_json::to_string(&fixture.get_tree_path().join("a")).unwrap();
        fs::write(fixture.create_journal().directory.join("u0000001.undo"), record.replace("PATH", &path)).unwrap();
        (fixture.create_journal().undo_change("u0000001").is_ok(), fixture.read_files())
    };
    assert_eq!(undo(&RECORD.replace("\nold", "\nodd")), (false, build_expected_files(["new", "old", "old"])));
    assert_eq!(
        undo(&RECORD.replace(r#"version":1"#, r#"version":3"#)),
        (false, build_expected_files(["new", "old", "old"]))
    );
    assert_eq!(undo(RECORD), (true, build_expected_files(["old"; 3])));
}

#[test]
fn listing_does_not_hide_interrupted_change_from_recovery() {
    let _guard = acquire_test_lock();
    let fixture = create_fixture();
    kill_child_at_step(&fixture, "replace", STEP_COUNT - 1);
    let journal = fixture.create_journal();
    let (id, _) = journal.list_records().remove(0);
    // This is the lock of a listing that is descheduled while it tests the record.
    let record = fs::File::open(journal.directory.join(format!("{id}.pending"))).unwrap();
    record.lock_shared().unwrap();
    assert_eq!(journal.list_records().len(), 1);
    thread::scope(|scope| {
        let recovery = scope.spawn(|| fixture.recover_changes(&fixture.get_tree_path()));
        thread::sleep(std::time::Duration::from_millis(100));
        drop(record);
        assert_eq!(recovery.join().unwrap().len(), 1);
    });
    assert_eq!(fixture.read_files(), build_expected_files(["old"; 3]));
}

#[cfg(unix)]
#[test]
fn directory_replaced_by_link_after_access_check_is_not_written() {
    for target in ["bare", "../outside"] {
        let fixture = create_fixture();
        let changes = fixture.plan_changes("sub", "old", "new", None).unwrap();
        let tree = fixture.get_tree_path();
        for name in ["HEAD", "commondir", "c"] {
            fixture.write_file(&format!("{target}/{name}"), "old\n");
        }
        let is_cancelled = trigger_at_step(0, || {
            fs::rename(tree.join("sub"), tree.join("moved")).unwrap();
            std::os::unix::fs::symlink(target, tree.join("sub")).unwrap();
            false
        });
        let journal = Journal { is_cancelled: &is_cancelled, ..fixture.create_journal() };
        let error = commit_changes(&journal, &changes).unwrap_err();
        let Error::Files(files) = &error else { panic!("{error:?}") };
        // A `ConcurrentWrite` would mean that the temporary file was created through the link.
        assert!(matches!(files[0].1, FileError::Access(_) | FileError::Io(_)), "{error:?}");
        assert_eq!(fs::read(tree.join(target).join("c")).unwrap(), b"old\n");
        assert_eq!(tree.join(target).read_dir().unwrap().count(), 3);
    }
}
