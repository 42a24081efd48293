//! quiver deletes only what it created.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::json;

use crate::repo::Repo;

/// A user's files in `QUIVER_HOME`, named as closely to quiver's own as a person plausibly would.
const USER_FILES: [&str; 20] = [
    "conflicts/merge.json",
    "everything/es.exe",
    "index/2025/thesis.txt",
    "index/20250101-backup/a.grams",
    "index/first-names-list/names.tree",
    "index/notes.txt",
    "jobs/journals/output.log",
    "jobs/start.lock",
    "quiver-bin/quiver-old.exe",
    "run/20250101.lock",
    "run/20250101.log",
    "run/database.lock",
    "run/scanning",
    "saved/grep-output.txt",
    "saved/notes.txt",
    "saved/output-server.log",
    "shells/pwsh-7.6.6/profile.ps1",
    "shells/zshrc",
    "undo/untitled.undo",
    "undo/write.lock.txt",
];
const USER_TEXT: &str = "the user's text\n";

fn get_home(repo: &Repo) -> PathBuf {
    repo.base_directory.join("quiver")
}

/// Sets the modification time of a file or directory to one that every retention limit has passed.
fn backdate_path(path: &Path) {
    let mut options = fs::File::options();
    #[cfg(windows)]
    {
        const FILE_FLAG_BACKUP_SEMANTICS: u32 = 0x0200_0000;
        std::os::windows::fs::OpenOptionsExt::custom_flags(options.write(true), FILE_FLAG_BACKUP_SEMANTICS);
    }
    options
        .read(true)
        .open(path)
        .unwrap()
        .set_modified(std::time::UNIX_EPOCH + std::time::Duration::from_secs(1 << 30))
        .unwrap();
}

fn write_old_file(path: &Path) {
    let directory = path.parent().unwrap();
    fs::create_dir_all(directory).unwrap();
    fs::write(path, USER_TEXT).unwrap();
    backdate_path(path);
    backdate_path(directory);
}

fn list_children(directory: &Path) -> Vec<PathBuf> {
    directory.read_dir().unwrap().map(|entry| entry.unwrap().path()).collect()
}

fn list_files(path: &Path) -> Vec<PathBuf> {
    if !path.symlink_metadata().unwrap().is_dir() {
        return vec![path.to_owned()];
    }
    let mut files: Vec<PathBuf> = list_children(path).iter().flat_map(|child| list_files(child)).collect();
    files.sort();
    files
}

fn save_result(repo: &Repo) -> PathBuf {
    let response = repo.call_tool_without_index("grep", json!({ "pattern": "needle", "save": true }));
    response.structured_content["savedTo"].as_str().unwrap_or_else(|| panic!("{}", response.text)).into()
}

/// Runs a job to its end, and returns its directory.
#[cfg(unix)]
fn run_job(repo: &Repo) -> PathBuf {
    let directory = get_home(repo).join("jobs").join(repo.run_quiver(&["run", "-b", "echo done"]).stdout.trim());
    crate::repo::wait_until(|| {
        directory.join("end.json").exists() && fs::File::open(directory.join("alive")).unwrap().try_lock().is_ok()
    });
    directory
}

fn create_repo_with_user_files() -> Repo {
    let repo = Repo::new(&[("a", "needle\n")]);
    repo.configure_find(&[&repo.root], "");
    for path in USER_FILES {
        write_old_file(&get_home(&repo).join(path));
    }
    repo
}

/// Makes quiver write to, and prune, each of its directories.
fn use_every_directory(repo: &Repo) {
    repo.build_index();
    repo.build_disk_index();
    save_result(repo);
    assert_eq!(repo.run_quiver(&["replace", "needle", "needles", "a"]).exit_code, 0);
    #[cfg(unix)]
    run_job(repo);
    assert_eq!(repo.run_quiver(&["stop"]).exit_code, 0);
}

#[test]
fn pruning_and_stop_keep_user_files() {
    let repo = create_repo_with_user_files();
    use_every_directory(&repo);
    let is_lost = |path: &&str| fs::read_to_string(get_home(&repo).join(path)).ok().as_deref() != Some(USER_TEXT);
    assert_eq!(USER_FILES.into_iter().filter(is_lost).collect::<Vec<_>>(), [""; 0]);
}

#[test]
fn uninstall_keeps_and_reports_user_files() {
    let repo = create_repo_with_user_files();
    use_every_directory(&repo);
    let output = repo.run_quiver(&["uninstall", "--yes"]);
    let home = get_home(&repo);
    assert_eq!(list_files(&home), USER_FILES.map(|path| home.join(path)), "{output:?}");
    for (directory, name) in [("index", "2025"), ("saved", "grep-output.txt")] {
        assert!(output.stdout.contains(home.join(directory).join(name).to_str().unwrap()), "{output:?}");
    }
}

#[test]
fn uninstall_keeps_config_file_of_another_program() {
    let repo = Repo::new(&[]);
    repo.write_config("[server]\nport = 8080\n");
    let output = repo.run_quiver(&["uninstall", "--yes"]);
    assert!(get_home(&repo).join("config.toml").exists() && output.stdout.contains("config.toml"), "{output:?}");
}

#[test]
fn uninstall_deletes_released_state() {
    let repo = Repo::new(&[]);
    let fixtures = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/released");
    for source in ["jobs", "undo", "config.toml"].iter().flat_map(|name| list_files(&fixtures.join(name))) {
        let target = get_home(&repo).join(source.strip_prefix(&fixtures).unwrap());
        fs::create_dir_all(target.parent().unwrap()).unwrap();
        fs::copy(source, target).unwrap();
    }
    let output = repo.run_quiver(&["uninstall", "--yes"]);
    assert!(!get_home(&repo).exists(), "{output:?}");
}

#[test]
fn expired_saved_result_is_deleted() {
    let repo = Repo::new(&[("a", "needle\n")]);
    let expired = save_result(&repo);
    let recent = save_result(&repo);
    backdate_path(&expired);
    save_result(&repo);
    assert!(recent.exists() && !expired.exists());
}

#[test]
fn user_file_in_index_survives_loading_and_expiry() {
    let repo = Repo::create_indexed(&[("a", "needle\n"), ("../other/a", "needle\n")]);
    let index = list_children(&get_home(&repo).join("index")).remove(0);
    let user_files = ["notes.txt", "opened"].map(|name| index.join(name));
    repo.run_quiver(&["stop"]);
    for path in &user_files {
        write_old_file(path);
    }
    repo.build_index();
    repo.run_quiver(&["stop"]);
    assert_eq!(list_files(&index).len(), 4);

    backdate_path(&index);
    assert_eq!(repo.run_quiver(&["index", "../other"]).exit_code, 0);
    assert_eq!(list_files(&index), user_files);
}

#[cfg(unix)]
#[test]
fn user_file_in_expired_job_survives() {
    let repo = Repo::new(&[]);
    let job = run_job(&repo);
    write_old_file(&job.join("notes.txt"));
    run_job(&repo);
    assert_eq!(list_files(&job), [job.join("notes.txt")]);
}

#[cfg(unix)]
#[test]
fn existing_directory_keeps_its_mode() {
    use std::os::unix::fs::PermissionsExt;

    let repo = Repo::new(&[("a", "needle\n")]);
    let saved = get_home(&repo).join("saved");
    let get_mode = |path: &Path| path.metadata().unwrap().permissions().mode() & 0o777;
    fs::create_dir(&saved).unwrap();
    fs::set_permissions(&saved, fs::Permissions::from_mode(0o755)).unwrap();
    assert_eq!(get_mode(&save_result(&repo)), 0o600);
    assert_eq!(get_mode(&saved), 0o755);

    fs::set_permissions(&saved, fs::Permissions::from_mode(0o777)).unwrap();
    let response = repo.call_tool_without_index("grep", json!({ "pattern": "needle", "save": true }));
    assert!(response.expect_error().contains("other users can write"), "{}", response.text);
    assert_eq!(get_mode(&saved), 0o777);
}
