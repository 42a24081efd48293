//! Compares each status with that of `git status`. These are unit tests because they must exclude the user's git
//! config, and changing the environment of a running process is unsafe.

mod cases;
mod conflicts;
mod random;

use std::{
    collections::BTreeMap,
    ffi::OsString,
    fs::{self, File},
    path::{Path, PathBuf},
    process::{Command, Output},
    sync::Arc,
    time::{Duration, SystemTime},
};

use crate::{Repositories, StatusCode, config::UserConfigPaths};

#[derive(Clone)]
struct Repo {
    root: PathBuf,
    home: PathBuf,
    _temp_directory: Arc<tempfile::TempDir>,
}

impl Repo {
    /// Creates a directory that is not a repository yet.
    fn create_uninitialized() -> Self {
        let temp_directory = tempfile::tempdir().unwrap();
        // Git does not take the verbatim paths that `canonicalize` gives on Windows.
        let home = if cfg!(windows) {
            temp_directory.path().to_owned()
        } else {
            temp_directory.path().canonicalize().unwrap()
        };
        let repo = Self { root: home.join("top"), home, _temp_directory: Arc::new(temp_directory) };
        fs::create_dir(&repo.root).unwrap();
        let config = "[user]\nname = test\nemail = test@example.com\n[init]\ndefaultBranch = main\n\
                      [maintenance]\nauto = false\n[core]\nsafecrlf = false\n";
        repo.write_file("../.gitconfig", config);
        repo
    }

    fn create_committed(files: &[(&str, &str)]) -> Self {
        let repo = Self::create_uninitialized();
        repo.run_git("init");
        repo.commit_files(files);
        repo
    }

    fn with_root(&self, directory: &str) -> Self {
        Self { root: self.home.join(directory), ..self.clone() }
    }

    fn commit_files(&self, files: &[(&str, &str)]) {
        for (path, text) in files {
            self.write_file(path, text);
        }
        self.run_git("add -A");
        self.run_git("commit --allow-empty -m change");
    }

    fn write_file(&self, path: &str, bytes: impl AsRef<[u8]>) {
        let path = self.root.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, bytes).unwrap();
    }

    fn set_mtime(&self, path: &str, time: SystemTime) {
        File::options().write(true).open(self.root.join(path)).unwrap().set_modified(time).unwrap();
    }

    fn touch_file(&self, path: &str) {
        self.set_mtime(path, SystemTime::now() + Duration::from_secs(60));
    }

    fn get_environment(&self) -> [(&str, OsString); 2] {
        [("HOME", self.home.clone().into()), ("GIT_CONFIG_NOSYSTEM", "1".into())]
    }

    fn try_run_git(&self, arguments: &str) -> Output {
        let mut git = Command::new("git");
        git.env_clear().envs(std::env::vars_os().filter(|(name, _)| {
            ["PATH", "SYSTEMROOT"].iter().any(|allowed_name| name.eq_ignore_ascii_case(allowed_name))
        }));
        git.envs(self.get_environment()).current_dir(&self.root).args(arguments.split(' ')).output().unwrap()
    }

    fn run_git(&self, arguments: &str) -> String {
        let output = self.try_run_git(arguments);
        assert!(output.status.success(), "git {arguments}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    fn create_repositories(&self) -> Repositories {
        let get_variable =
            |name: &str| self.get_environment().into_iter().find(|(key, _)| *key == name).map(|(_, value)| value);
        Repositories {
            user_config_paths: Arc::new(UserConfigPaths::locate(&get_variable)).into(),
            ..Default::default()
        }
    }

    /// Returns every regular file, including those inside `.git`.
    fn list_files(&self) -> Vec<String> {
        fn collect_files(directory: &Path, prefix: &str, files: &mut Vec<String>) {
            for entry in fs::read_dir(directory).unwrap().map(Result::unwrap) {
                let path = format!("{prefix}{}", entry.file_name().to_str().unwrap());
                match entry.file_type().unwrap() {
                    kind if kind.is_dir() => collect_files(&entry.path(), &format!("{path}/"), files),
                    kind if kind.is_file() => files.push(path),
                    _ => {}
                }
            }
        }
        let mut files = Vec::new();
        collect_files(&self.root, "", &mut files);
        files.sort();
        files
    }

    fn get_quiver_status(&self, repositories: &Repositories) -> Vec<String> {
        let format_status_line = |path: String| {
            let StatusCode(code) = repositories.get_status(&self.root.join(&path))?;
            Some(format!("{} {path}", str::from_utf8(&code).unwrap()))
        };
        self.list_files().into_iter().filter_map(format_status_line).collect()
    }

    fn get_git_status(&self) -> Vec<String> {
        let output = self.run_git("--no-optional-locks status --porcelain=v1 --untracked-files=all");
        // `??` comes last and so replaces a `D` for the same path.
        let codes: BTreeMap<_, _> =
            output.lines().map(|line| (line[3..].rsplit(" -> ").next().unwrap(), &line[..2])).collect();
        self.list_files().iter().filter_map(|path| Some(format!("{} {path}", codes.get(path.as_str())?))).collect()
    }

    #[track_caller]
    fn assert_status(&self, expected: &[&str]) {
        assert_eq!(self.get_git_status(), expected, "git");
        assert_eq!(self.get_quiver_status(&self.create_repositories()), expected);
    }
}
