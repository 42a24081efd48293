//! Runs ripgrep, both as the peer for searches and as the reference for their results.

use std::cell::RefCell;
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};
use xshell::Shell;

use super::timing::{self, TimedOutput};
use crate::programs;

const VCS_DIRECTORIES: [&str; 6] = [".git", ".svn", ".hg", ".bzr", ".jj", ".sl"];

pub struct Ripgrep {
    binary: PathBuf,
    /// The number of matching lines by root and pattern, cached so that verifying a result rarely needs a scan.
    match_count_cache: RefCell<HashMap<(PathBuf, String), usize>>,
}

impl Ripgrep {
    pub fn require(sh: &Shell) -> Result<Ripgrep> {
        Ok(Ripgrep { binary: programs::RIPGREP.require(sh)?, match_count_cache: RefCell::default() })
    }

    /// Searches `root` for `pattern`, and returns the time in milliseconds.
    pub fn time_grep(&self, root: &Path, pattern: &str) -> Result<f64> {
        let output = timing::time_command(self.create_command(root).args(["--crlf", "-n", "-e", pattern]))?;
        self.match_count_cache.borrow_mut().insert((root.to_owned(), pattern.to_owned()), output.count_lines());
        Ok(output.elapsed_ms)
    }

    /// Times a search of `root` for `pattern` that includes ignored files.
    pub fn time_grep_with_ignored(&self, root: &Path, pattern: &str) -> Result<TimedOutput> {
        timing::time_command(self.create_command(root).args(["--no-ignore", "--crlf", "-n", "-e", pattern]))
    }

    /// Returns the number of lines under `root` that match `pattern`.
    pub fn count_matches(&self, root: &Path, pattern: &str) -> Result<usize> {
        let key = (root.to_owned(), pattern.to_owned());
        if !self.match_count_cache.borrow().contains_key(&key) {
            self.time_grep(root, pattern)?;
        }
        Ok(self.match_count_cache.borrow()[&key])
    }

    /// Fails unless `actual` is the number of matching lines.
    pub fn verify_match_count(&self, root: &Path, pattern: &str, actual: usize) -> Result<()> {
        let expected = self.count_matches(root, pattern)?;
        ensure!(actual == expected, "wrong result for `{pattern}`: {actual} lines, where ripgrep finds {expected}");
        Ok(())
    }

    /// Times the command that stock DSH's `glob` runs.
    pub fn time_glob(&self, root: &Path, pattern: &str) -> Result<TimedOutput> {
        let mut command = self.create_command(root);
        command.args(["--files", &format!("--glob={pattern}"), "--sort=modified", "--no-ignore", "--hidden"]);
        for name in VCS_DIRECTORIES {
            command.args([format!("--glob=!**/{name}"), format!("--glob=!**/{name}/**")]);
        }
        timing::time_command(&mut command)
    }

    /// Returns the files under `root` that match any of `globs`.
    pub fn list_files(&self, root: &Path, globs: &[&str]) -> Result<Vec<String>> {
        let globs = globs.iter().map(|glob| format!("--glob={glob}"));
        Ok(timing::time_command(self.create_command(root).arg("--files").args(globs))?
            .text
            .lines()
            .map(str::to_owned)
            .collect())
    }

    fn create_command(&self, root: &Path) -> Command {
        let mut command = Command::new(&self.binary);
        command.current_dir(root).arg("--no-config");
        command
    }
}
