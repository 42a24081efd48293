//! Creates the tree to search: a fixed corpus, git branches, and a directory that changes constantly.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};
use fastrand::Rng;

const FIXED_FILE_COUNT: usize = 60;
/// Each file spans several index blocks, so a wrong block range causes a missing line or a wrong line number.
const FIXED_LINE_COUNT: usize = 250;
const FIXED_WORD_COUNT: usize = 40;
pub const BRANCH_COUNT: usize = 3;
/// This exceeds the service's threshold for deferred indexing, so a checkout makes it write a segment.
const FILES_PER_BRANCH: usize = 80;
/// Git ignores this directory of the root.
pub const IGNORED_DIRECTORY: &str = "ignored";

pub struct Project {
    pub root: PathBuf,
    /// The path of the linked worktree, which is added and removed repeatedly.
    pub worktree: PathBuf,
    /// Every line of the corpus that holds each word.
    fixed_matches: Vec<Vec<MatchLine>>,
    branch_matches: Vec<Vec<MatchLine>>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct MatchLine {
    pub path: String,
    pub number: u64,
    pub text: String,
}

impl Project {
    pub fn create(root: &Path, rng: &mut Rng) -> Result<Project> {
        let mut project = Project {
            root: root.into(),
            worktree: root.with_file_name("worktree"),
            fixed_matches: vec![Vec::new(); FIXED_WORD_COUNT],
            branch_matches: Vec::new(),
        };
        for file in 0..FIXED_FILE_COUNT {
            let path = format!("fixed/{}/{file}.txt", file % 7);
            let mut lines = generate_filler_lines(FIXED_LINE_COUNT, rng);
            for line_index in rng.choose_multiple(0..FIXED_LINE_COUNT, 6) {
                let word = rng.usize(..FIXED_WORD_COUNT);
                lines[line_index] += &format!(" fixed_{word}_word Q{word:02}");
                project.fixed_matches[word].push(MatchLine {
                    path: path.clone(),
                    number: line_index as u64 + 1,
                    text: lines[line_index].clone(),
                });
            }
            write_lines(root, &path, &lines)?;
        }
        project.run_git(&["init", "--quiet"])?;
        write_lines(root, ".git/info/exclude", &[format!("/{IGNORED_DIRECTORY}/")])?;
        for branch in 0..BRANCH_COUNT {
            project.run_git(&["checkout", "--quiet", "-b", &format!("b{branch}")])?;
            _ = fs::remove_dir_all(root.join("branch"));
            // Some paths are on every branch, with other text, and some directories are on only one.
            let directory = |file| if file % 4 == 0 { format!("only{branch}") } else { format!("all{}", file % 3) };
            let write_branch_file = |file| {
                write_file_with_word(
                    root,
                    &format!("branch/{}/{file}.txt", directory(file)),
                    &format!("on_b{branch}"),
                    rng,
                )
            };
            let lines = (0..FILES_PER_BRANCH).map(write_branch_file).collect::<Result<_>>()?;
            project.branch_matches.push(lines);
            project.run_git(&["add", "--all"])?;
            project.run_git(&["commit", "--quiet", "--message", "Add a branch"])?;
        }
        Ok(project)
    }

    /// Returns a pattern for a random word, in half of the calls one of 3 bytes, and its matches, which never change.
    pub fn choose_fixed_matches(&self, rng: &mut Rng) -> (String, &[MatchLine]) {
        let word = rng.usize(..FIXED_WORD_COUNT);
        let pattern = if rng.bool() { format!("fixed_{word}_word") } else { format!("Q{word:02}") };
        (pattern, &self.fixed_matches[word])
    }

    /// Adds the linked worktree with the files of `branch`, and returns the matches of that branch's word.
    pub fn add_worktree(&self, branch: usize) -> Result<Vec<MatchLine>> {
        self.run_git(&["worktree", "add", "--quiet", "--detach", "../worktree", &format!("b{branch}")])?;
        Ok(self.branch_matches[branch].clone())
    }

    pub fn remove_worktree(&self) -> Result<()> {
        self.run_git(&["worktree", "remove", "--force", "../worktree"])
    }

    /// Checks out `branch`, and returns a pattern and its matches until the next checkout.
    pub fn checkout_branch(&self, branch: usize) -> Result<(String, &[MatchLine])> {
        self.run_git(&["checkout", "--quiet", &format!("b{branch}")])?;
        Ok((format!("on_b{branch}"), &self.branch_matches[branch]))
    }

    /// Makes one change under `churn`, which stays within a bounded size.
    pub fn apply_random_change(&self, rng: &mut Rng) -> Result<()> {
        let [name, other] = [(); 2].map(|()| format!("churn/{}", rng.u8(..6)));
        let directory = self.root.join(&name);
        let other = self.root.join(other);
        match rng.u8(..8) {
            0 if directory.exists() => fs::remove_dir_all(directory)?,
            1 if directory.exists() && !other.exists() => fs::rename(directory, other)?,
            2 => write_lines(
                &self.root,
                "churn/.gitignore",
                &[format!("/{}/", rng.u8(..6)), format!("{}.txt", rng.u8(..8))],
            )?,
            _ => {
                for _ in 0..4 {
                    write_file_with_word(
                        &self.root,
                        &format!("{name}/{}/{}.txt", rng.u8(..2), rng.u8(..8)),
                        "churned",
                        rng,
                    )?;
                }
            }
        }
        Ok(())
    }

    fn run_git(&self, arguments: &[&str]) -> Result<()> {
        let mut git = Command::new("git");
        git.current_dir(&self.root).env_clear().envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
        git.args(["-c", "user.name=soak", "-c", "user.email=soak@example.invalid", "-c", "maintenance.auto=false"]);
        let output = git.args(arguments).output()?;
        ensure!(output.status.success(), "git {arguments:?}: {}", String::from_utf8_lossy(&output.stderr));
        Ok(())
    }
}

/// Writes a file in place, with `word` on one of its lines. Words of one length give files of one size.
pub fn write_file_with_word(root: &Path, path: &str, word: &str, rng: &mut Rng) -> Result<MatchLine> {
    let mut lines = generate_filler_lines(12, rng);
    let line_index = rng.usize(..lines.len());
    lines[line_index] += &format!(" {word}");
    write_lines(root, path, &lines)?;
    Ok(MatchLine { path: path.to_owned(), number: line_index as u64 + 1, text: lines.swap_remove(line_index) })
}

fn generate_filler_lines(line_count: usize, rng: &mut Rng) -> Vec<String> {
    const WORDS: [&str; 8] = ["alpha", "bravo", "delta", "hotel", "india", "oscar", "romeo", "tango"];
    (0..line_count).map(|_| [(); 7].map(|()| WORDS[rng.usize(..WORDS.len())]).join(" ")).collect()
}

fn write_lines(root: &Path, path: &str, lines: &[String]) -> Result<()> {
    let path = root.join(path);
    fs::create_dir_all(path.parent().expect("it is under the root"))?;
    Ok(fs::write(path, lines.join("\n") + "\n")?)
}
