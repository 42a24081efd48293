//! Interleaves random file operations with random searches, and requires that the service, the stored index and a scan
//! agree.

use std::fs;
use std::io::Write;
use std::path::PathBuf;

use fastrand::Rng;
use serde_json::{Value, json};

use crate::repo::{Engine, Repo};

const DIRECTORIES: [&str; 7] = ["", "a/", "a/b/", "a/b/c/", "d/", ".h/", "out/"];
const FILE_NAMES: [&str; 7] = ["x.rs", "y.txt", "z.log", ".dot", "b", "c", "d"];
const WORDS: [&str; 15] = [
    "alpha",
    "Alpha",
    "BETA_1",
    "beta_1",
    "gamma(",
    "数据库",
    "café",
    "\u{212a}elvin",
    "ab",
    "=>",
    "xa_",
    "CRC",
    "crc",
    "né",
    "\u{17f}ub",
];
/// No literal in these has over 3 bytes. Some match only by case folding, and some span two words or two lines.
const SHORT_PATTERNS: [&str; 14] = [
    "xa_",
    "CRC|xa_|=>",
    "alp.*eta",
    r"\bab\b",
    "a_1",
    "kel",
    "sub",
    "né",
    "É",
    "据",
    "^ab ",
    "[Cc][Rr][Cc]$",
    "b [a-c]",
    r"a\s+ab",
];
const IGNORE_RULES: [&str; 7] = ["*.log", "out/", "!z.log", "/a/b", "c", "!.dot", "**/b/*.rs"];

#[test]
fn index_matches_scan_after_random_changes() {
    let seed_count = get_seed_count();
    let mut nonempty_count = 0;
    let mut stored_index_count = 0;
    for seed in 0..seed_count {
        println!("seed {seed}");
        let rng = &mut Rng::with_seed(seed);
        let repo = create_repo(rng);
        let mut worktree = Worktree::open(&repo, "project");
        for _ in 0..150 {
            for _ in 0..rng.usize(1..4) {
                worktree.apply_random_change(&repo, rng);
            }
            if rng.u8(..5) == 0 {
                repo.build_index();
            }
            let arguments = generate_grep_arguments(rng);
            if repo.get_path(arguments["path"].as_str().unwrap_or_default()).exists() {
                let response = repo.assert_index_matches_scan("grep", arguments.clone());
                nonempty_count += u64::from(response.structured_content["total"] != 0);
                let stored = worktree.stored_index_engine.call_tool("grep", arguments.clone());
                assert_eq!(stored.normalize_for_comparison(), response.normalize_for_comparison(), "{arguments}");
                stored_index_count += u64::from(stored.structured_content["source"] == "index");
            } else {
                repo.assert_index_and_scan_fail("grep", arguments);
            }
            let pattern = rng.choice(["*", "*.rs", "a/**", "**/b/*", "*/*", "!*.txt"]);
            repo.assert_index_matches_scan("glob", json!({ "pattern": pattern, "ignored": rng.bool(), "limit": 6 }));
        }
    }
    assert!(nonempty_count > 30 * seed_count, "only {nonempty_count} indexed searches found anything");
    assert!(stored_index_count > 20 * seed_count, "only {stored_index_count} searches used the stored index");
}

#[test]
fn index_matches_scan_in_worktrees_that_are_added_edited_and_removed() {
    let seed_count = get_seed_count();
    let mut index_counts = [0; 2];
    for seed in 0..seed_count {
        println!("seed {seed}");
        let rng = &mut Rng::with_seed(seed);
        let repo = create_repo(rng);
        let mut worktrees = [Some(Worktree::open(&repo, "project")), None, None];
        for _ in 0..70 {
            let position = rng.usize(..worktrees.len());
            let name = ["project", "second", "third"][position];
            match (&mut worktrees[position], rng.u8(..16)) {
                (slot @ None, _) => {
                    repo.run_git(&format!("worktree add -q --detach ../{name}"));
                    *slot = Some(Worktree::open(&repo, name));
                }
                (slot @ Some(_), 0 | 1) if position > 0 => {
                    // Windows cannot delete the working directory of an engine.
                    *slot = None;
                    repo.run_git(&format!("worktree remove --force ../{name}"));
                }
                (Some(_), 2) => assert_eq!(repo.run_quiver(&["stop"]).exit_code, 0),
                (Some(_), 3..=7) => assert_eq!(repo.run_quiver(&["index", &format!("../{name}")]).exit_code, 0),
                (Some(worktree), _) => worktree.apply_random_change(&repo, rng),
            }
            let arguments = generate_grep_arguments(rng);
            for worktree in worktrees.iter_mut().flatten() {
                for (count, is_from_index) in index_counts.iter_mut().zip(worktree.compare_with_scan(&arguments)) {
                    *count += u64::from(is_from_index);
                }
            }
        }
    }
    assert!(index_counts.iter().all(|&count| count > 20 * seed_count), "only {index_counts:?} searches used an index");
}

fn get_seed_count() -> u64 {
    std::env::var("QUIVER_TEST_SEEDS").map_or(3, |seed_count| seed_count.parse().unwrap())
}

/// Creates an indexed repository with a committed file in some directories, and an ignored one.
fn create_repo(rng: &mut Rng) -> Repo {
    let repo = Repo::new(&[(".gitignore", "out/\n"), ("../other/git/ignore", "no-such-file\n")]);
    for directory in ["", "a/", "d/", "out/"] {
        repo.write_file(&format!("{directory}x.rs"), generate_file_content(rng));
    }
    repo.run_git("init -q -b main");
    repo.commit_all();
    repo.build_index();
    repo
}

/// A worktree beside the root of a [`Repo`], and an engine for each way to search it.
struct Worktree {
    name: &'static str,
    root: PathBuf,
    service_engine: Engine,
    /// The service declines this engine's queries, because it has another global ignore file.
    stored_index_engine: Engine,
    scanning_engine: Engine,
}

impl Worktree {
    fn open(repo: &Repo, name: &'static str) -> Worktree {
        let root = repo.base_directory.join(name);
        let create_command = || {
            let mut command = repo.create_quiver_command(&["mcp", "--structured"]);
            command.current_dir(&root);
            command
        };
        Worktree {
            name,
            service_engine: Engine::start(&mut create_command()),
            stored_index_engine: Engine::start(
                create_command().env("XDG_CONFIG_HOME", repo.base_directory.join("other")),
            ),
            scanning_engine: Engine::start(create_command().arg("--no-index")),
            root,
        }
    }

    /// Requires that each engine gives the same response, and returns which of the first two used an index.
    fn compare_with_scan(&mut self, arguments: &Value) -> [bool; 2] {
        let expected = self.scanning_engine.call_tool("grep", arguments.clone()).normalize_for_comparison();
        [&mut self.service_engine, &mut self.stored_index_engine].map(|engine| {
            let response = engine.call_tool("grep", arguments.clone());
            assert_eq!(response.normalize_for_comparison(), expected, "{arguments} in {}", self.name);
            response.structured_content["source"] == "index"
        })
    }

    /// Applies one random file operation. Many fail on a path that is missing or has the wrong type, and change nothing.
    fn apply_random_change(&mut self, repo: &Repo, rng: &mut Rng) {
        let generate_path = |rng: &mut Rng| {
            self.root.join(format!("{}{}", rng.choice(DIRECTORIES).unwrap(), rng.choice(FILE_NAMES).unwrap()))
        };
        let run_git = |arguments: &str| repo.run_git(&format!("-C ../{} {arguments}", self.name));
        let destination = generate_path(rng);
        let source = generate_path(rng);
        _ = fs::create_dir_all(destination.parent().unwrap());
        _ = match rng.u8(..20) {
            0 => fs::remove_file(destination),
            1 => fs::remove_dir_all(destination),
            2..=4 => fs::rename(source, destination),
            5 => fs::File::options()
                .append(true)
                .open(destination)
                .and_then(|mut file| file.write_all(&generate_file_content(rng))),
            6 | 7 => {
                let rules = rng.choose_multiple(IGNORE_RULES, 2).join("\n");
                fs::write(destination.with_file_name(rng.choice([".gitignore", ".ignore"]).unwrap()), rules)
            }
            8 => {
                run_git("add -A");
                Ok(())
            }
            9 if rng.bool() => {
                run_git("add -A");
                run_git("commit -q --allow-empty -m change");
                Ok(())
            }
            // The search in between lets the service see the link before it can be written through and removed again.
            #[cfg(unix)]
            10 => fs::hard_link(source, destination)
                .map(|()| _ = self.service_engine.call_tool("glob", json!({ "pattern": "*" }))),
            #[cfg(unix)]
            11 if !destination.exists() => std::os::unix::fs::symlink("missing/target", destination),
            _ => fs::write(destination, generate_file_content(rng)),
        };
    }
}

fn generate_file_content(rng: &mut Rng) -> Vec<u8> {
    let line_ending = rng.choice(["\n", "\n", "\r\n"]).unwrap();
    let (line_count, lines_per_word) = if rng.u8(..6) == 0 { (2500, 300) } else { (rng.usize(..8), 1) };
    let generate_line = |rng: &mut Rng| match rng.usize(..lines_per_word) {
        0 => format!("{} {}{line_ending}", rng.choice(WORDS).unwrap(), rng.choice(WORDS).unwrap()),
        _ => format!("some filler that is never searched for{line_ending}"),
    };
    let text: String = (0..line_count).map(|_| generate_line(rng)).collect();
    match rng.u8(..12) {
        0 => format!("\u{feff}{text}").into(),
        1 => format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_be_bytes).collect(),
        2 => quiver_text::Encoding::for_label(b"gbk").unwrap().encode(&text).0.into(),
        3 => [text.as_bytes(), &vec![0; rng.usize(1..130)]].concat(),
        _ => text.into(),
    }
}

fn generate_grep_arguments(rng: &mut Rng) -> Value {
    let mut choose_word = || rng.choice(WORDS).unwrap().replace('(', r"\(");
    let first = choose_word();
    let second = choose_word();
    let patterns = [
        first.clone(),
        format!("{first} {second}"),
        format!("{first}|{second}"),
        format!("^{first}"),
        format!("{first}$"),
        format!(r"{first}\s+({second})+"),
    ];
    let pattern = if rng.u8(..3) == 0 { rng.choice(SHORT_PATTERNS).map(str::to_owned) } else { rng.choice(patterns) };
    let mut arguments = json!({ "pattern": pattern, "limit": rng.usize(1..20) });
    let options = [
        ("ignoreCase", json!(true)),
        ("multiline", json!(true)),
        ("hidden", json!(true)),
        ("ignored", json!(true)),
        ("context", json!(1)),
        ("output", json!("count")),
        ("include", json!("*.{rs,log}")),
        ("exclude", json!("b")),
        ("path", json!(rng.choice(DIRECTORIES))),
    ];
    for (name, value) in options {
        if rng.u8(..5) == 0 {
            arguments[name] = value;
        }
    }
    arguments
}
