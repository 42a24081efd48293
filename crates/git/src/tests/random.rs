//! Random edits and git commands, with one long-lived [`Repositories`](crate::Repositories) checked after each.

use std::fs;

use fastrand::Rng;

use super::Repo;

const PATHS: &[&str] = &[
    "a",
    "a.txt",
    "b.txt",
    "c.log",
    "d-e",
    "d.bin",
    "d/a.txt",
    "d/b.log",
    "d/e/a.txt",
    "d/e/f.bin",
    "d0",
    "out/a.txt",
    "out/keep.log",
    "x",
    "x/y",
];
const GITIGNORE_CONTENTS: &[&str] =
    &["", "*.log\n", "*.log\n!keep.log\n", "out/\n!out/a.txt\n", "/a.txt\ne\n", "!*.log\n"];
const GITATTRIBUTES_CONTENTS: &[&str] =
    &["", "* text=auto\n", "*.txt text eol=crlf\n*.bin binary\n", "* -text\n", "/a.txt eol=lf\n", "e/* crlf\n"];
const COMMANDS: &[&str] = &[
    "add -A",
    "add -A",
    "commit -m change",
    "commit -am change",
    "reset",
    "reset --soft HEAD~",
    "reset --hard",
    "status",
    "gc",
    "stash",
    "stash pop",
    "checkout -b side",
    "checkout side",
    "checkout main",
    "checkout --detach",
    "merge side",
    "config core.autocrlf true",
    "config core.autocrlf input",
    "config core.fileMode false",
    "update-index --split-index",
    "update-index --index-version 4",
];
const FILE_COMMANDS: &[&str] = &[
    "add -f",
    "add -f",
    "add -N",
    "rm --cached -f",
    "checkout --",
    "update-index --chmod=+x",
    "update-index --assume-unchanged",
    "update-index --skip-worktree",
    "update-index --no-skip-worktree",
];

#[test]
fn random_histories_match_git_status() {
    // Starting git costs far more on Windows.
    let default_seed_count = if cfg!(windows) { 1 } else { 8 };
    let seed_count = std::env::var("QUIVER_TEST_SEEDS").map_or(default_seed_count, |count| count.parse().unwrap());
    for seed in 0..seed_count {
        let mut rng = Rng::with_seed(seed);
        let repo = Repo::create_uninitialized();
        repo.run_git(if seed % 4 == 3 { "init --object-format=sha256 --template=" } else { "init --template=" });
        // Kept out of the index, where git would read them after a checkout removed them.
        repo.write_file(".git/info/exclude", ".gitignore\n.gitattributes\n");
        let mut repositories = repo.create_repositories();
        let mut steps = Vec::new();
        for _ in 0..120 {
            let step = apply_random_change(&repo, &mut rng);
            if step.contains(".git") {
                repositories = repo.create_repositories();
            }
            steps.push(step);
            // A new line-ending rule applies only when a file is reread, and git's rereading depends on timestamps.
            for path in
                PATHS.iter().filter(|path| fs::read(repo.root.join(path)).is_ok_and(|bytes| bytes.contains(&b'\r')))
            {
                repo.touch_file(path);
            }
            repositories.refresh();
            // Git can pair an intent-to-add file with a missing one.
            let expected: Vec<_> = repo.get_git_status().into_iter().map(normalize_unstaged_rename).collect();
            assert_eq!(repo.get_quiver_status(&repositories), expected, "seed {seed}: {steps:?}");
        }
    }
}

fn normalize_unstaged_rename(mut line: String) -> String {
    if &line[1..2] == "R" {
        line.replace_range(1..2, "A");
    }
    line
}

fn apply_random_change(repo: &Repo, rng: &mut Rng) -> String {
    let path = choose_random(rng, PATHS);
    let file = repo.root.join(path);
    let command = match rng.u8(..20) {
        0..6 => {
            // `x` is a file at one time and a directory at another.
            let _ = fs::remove_dir_all(&file);
            let _ = fs::remove_file(file.parent().unwrap());
            let line =
                format!("{}{}", rng.u8(..6), choose_random(rng, &["\n", "\n", "\r\n", "\r\n", "\r\r\n", "\0\r\n"]));
            let text = line.repeat(rng.usize(..8).min(1) * 3);
            repo.write_file(path, &text);
            return format!("write {path} {text:?}");
        }
        6 if file.is_file() => {
            repo.touch_file(path);
            return format!("touch {path}");
        }
        7 if file.is_file() => {
            fs::remove_file(file).unwrap();
            return format!("remove {path}");
        }
        8 => {
            let (name, texts) = if rng.bool() {
                (".gitignore", GITIGNORE_CONTENTS)
            } else {
                (".gitattributes", GITATTRIBUTES_CONTENTS)
            };
            let path = format!("{}{name}", choose_random(rng, &["", "d/"]));
            let text = choose_random(rng, texts);
            repo.write_file(&path, text);
            return format!("write {path} {text:?}");
        }
        9 => format!("mv {path} {}", choose_random(rng, PATHS)),
        10..14 => format!("{} {path}", choose_random(rng, FILE_COMMANDS)),
        _ => choose_random(rng, COMMANDS).to_owned(),
    };
    // Many commands are invalid in the current state, so failure is allowed.
    let succeeded = repo.try_run_git(&command).status.success();
    format!("git {command}: {succeeded}")
}

fn choose_random(rng: &mut Rng, choices: &[&'static str]) -> &'static str {
    choices[rng.usize(..choices.len())]
}
