//! File names as frameworks and operating systems spell them, in paths and in globs.

use serde_json::{Value, json};

use crate::repo::Repo;

const NFD_NAME: &str = "Pru\u{308}fung.txt";
const SCREENSHOT_NAME: &str = "Shot 9.41\u{202f}AM.txt";

fn create_repo(paths: &[&str]) -> Repo {
    Repo::create_indexed(&paths.iter().map(|&path| (path, "old\n")).collect::<Vec<_>>())
}

fn build_dry_run(path: &str, include: &str) -> Value {
    json!({ "pattern": "old", "replacement": "new", "path": path, "include": include, "dryRun": true })
}

#[track_caller]
fn get_file_paths(value: &Value) -> Vec<&str> {
    let files = value["files"].as_array().unwrap_or_else(|| panic!("{value}"));
    files.iter().map(|file| file["path"].as_str().unwrap()).collect()
}

/// Asserts that `glob` selects the files `expected` under `path` in glob and in grep.
#[track_caller]
fn assert_search_selects(repo: &Repo, path: &str, glob: &str, expected: &[&str]) {
    let listing = repo.assert_index_matches_scan("glob", json!({ "pattern": glob, "path": path, "sort": "path" }));
    assert_eq!(listing.get_paths(), expected, "glob {glob}");
    let arguments = json!({ "pattern": "old", "path": path, "include": glob, "output": "files" });
    assert_eq!(
        get_file_paths(&repo.assert_index_matches_scan("grep", arguments).structured_content),
        expected,
        "{glob}"
    );
    let output = repo.run_quiver(&["glob", "--sort=path", "--path", path, glob]);
    assert_eq!(output.stdout.lines().collect::<Vec<_>>(), expected, "quiver glob {glob}");
}

/// Works like [`assert_search_selects`], and also checks replace.
#[track_caller]
fn assert_every_tool_selects(repo: &Repo, path: &str, glob: &str, expected: &[&str]) {
    assert_search_selects(repo, path, glob, expected);
    let response = repo.assert_index_matches_scan("ops_replace", build_dry_run(path, glob));
    assert_eq!(get_file_paths(&response.structured_content), expected, "ops_replace {glob}");
    let value = repo.run_quiver(&["replace", "-n", "--json", "-g", glob, "old", "new", path]).parse_json();
    assert_eq!(get_file_paths(&value), expected, "quiver replace {glob}");
}

#[test]
fn framework_names_match_as_text() {
    let cases = [
        ("app/[user-id]/*.tsx", "app/[user-id]/page.tsx"),
        ("app/[[...slug]]/*", "app/[[...slug]]/page.tsx"),
        ("app/(shop)/[item]/*.[jt]s", "app/(shop)/[item]/route.ts"),
        ("**/[team-id]/*.{js,jsx}", "app/deep/[team-id]/layout.js"),
        ("posts.[post-id].vue", "routes/posts.[post-id].vue"),
        ("routes/{-$locale}/*", "routes/{-$locale}/about.tsx"),
        ("{{cookiecutter.name}}/*.{py,md}", "{{cookiecutter.name}}/setup.py"),
    ];
    let repo = create_repo(&cases.map(|(_, path)| path));
    for (glob, path) in cases {
        assert_every_tool_selects(&repo, ".", glob, &[path]);
    }
    assert_every_tool_selects(&repo, "app/[user-id]", "app/[user-id]/*.tsx", &["app/[user-id]/page.tsx"]);
    let arguments = json!({ "pattern": "old", "include": "app/[user-id]" });
    assert_eq!(repo.call_tool("grep", arguments).get_match_locations(), ["app/[user-id]/page.tsx:1"]);
    let arguments = json!({ "pattern": "old", "path": "routes", "exclude": "*[post-id]*" });
    assert_eq!(repo.call_tool("grep", arguments).get_match_locations(), ["routes/{-$locale}/about.tsx:1"]);
    assert!(repo.call_tool("glob", json!({ "pattern": "[z-a].c" })).text.contains("invalid range"));
}

#[test]
fn existing_directory_takes_precedence_over_a_class_except_in_replace() {
    let repo = create_repo(&["app/[id]/a.ts", "app/i/a.ts", "lib/i/a.ts"]);
    assert_search_selects(&repo, ".", "app/[id]/*.ts", &["app/[id]/a.ts"]);
    assert_every_tool_selects(&repo, ".", "lib/[id]/*.ts", &["lib/i/a.ts"]);
    assert!(repo.call_tool("ops_replace", build_dry_run(".", "app/[id]/*.[jt]s")).expect_error().contains("ambiguous"));
}

#[test]
fn lists_select_every_alternative() {
    let repo = create_repo(&["a.ts", "b.tsx", "c.js", "d.md"]);
    for glob in ["*.{ts,tsx},*.js", "*.{ts, tsx, js}", "*.{ ts , tsx }, *.js", "{a.ts, b.tsx, c.js}"] {
        assert_every_tool_selects(&repo, ".", glob, &["a.ts", "b.tsx", "c.js"]);
    }
    let arguments = json!({ "pattern": "old", "exclude": "*.{ts, tsx},*.js" });
    assert_eq!(repo.call_tool("grep", arguments).get_match_locations(), ["d.md:1"]);
    repo.write_file("e. tsx", "old\n");
    assert!(repo.call_tool("ops_replace", build_dry_run(".", "*.{ts, tsx}")).expect_error().contains("ambiguous"));
}

#[test]
fn globs_match_equivalent_unicode_names() {
    let mixed_path = "caf\u{e9}/re\u{301}sume\u{301}.md";
    let repo = create_repo(&[NFD_NAME, SCREENSHOT_NAME, mixed_path]);
    assert_every_tool_selects(&repo, ".", "Pr\u{fc}f*", &[NFD_NAME]);
    assert_every_tool_selects(&repo, ".", "Shot 9.41 AM*", &[SCREENSHOT_NAME]);
    assert_every_tool_selects(&repo, ".", "**/cafe\u{301}/r\u{e9}sum\u{e9}.*", &[mixed_path]);
}

#[test]
fn paths_resolve_to_the_only_equivalent_name() {
    let repo = create_repo(&[NFD_NAME, SCREENSHOT_NAME, "cafe\u{301}/a.txt"]);
    for path in ["Pr\u{fc}fung.txt", "Shot 9.41 AM.txt", "caf\u{e9}/a.txt"] {
        assert!(repo.call_tool("ops_read", json!({ "path": path })).text.contains("1\told"), "{path}");
        assert_eq!(repo.call_tool("grep", json!({ "pattern": "old", "path": path })).structured_content["total"], 1);
        assert_eq!(repo.run_quiver(&["grep", "old", path]).exit_code, 0, "{path}");
        assert_eq!(repo.run_quiver(&["replace", "old", "new", path]).exit_code, 0, "{path}");
        assert!(repo.run_quiver(&["read", path]).stdout.contains("1\tnew"), "{path}");
    }
    assert_eq!(repo.run_quiver(&["find", "--no-index", "--path", "caf\u{e9}", "a.txt"]).exit_code, 0);
    assert_eq!(repo.run_quiver(&["find", "--no-index", "--path", ".", "\"9.41 AM\""]).exit_code, 0);
}

#[test]
fn replace_refuses_a_name_with_several_equivalents() {
    let repo = create_repo(&["a\u{202f}b", "a\u{a0}b", "c d", "c\u{202f}d"]);
    assert!(repo.call_tool("ops_replace", build_dry_run("a b", "")).expect_error().contains("Nearest"));
    assert!(repo.call_tool("ops_replace", build_dry_run(".", "c d")).expect_error().contains("ambiguous"));
    assert_eq!(get_file_paths(&repo.call_tool("ops_replace", build_dry_run("c d", "")).structured_content), ["c d"]);
}

#[test]
fn empty_glob_suggests_a_name_in_another_case() {
    let repo = create_repo(&["src/MessageItem.tsx"]);
    let expected = "Nearest: src/MessageItem.tsx";
    for glob in ["*messageitem*", "src/**/message*.{ts,tsx}", "messageitem"] {
        assert!(repo.assert_index_matches_scan("glob", json!({ "pattern": glob })).text.contains(expected), "{glob}");
        assert!(repo.call_tool("grep", json!({ "pattern": "old", "include": glob })).text.contains(expected), "{glob}");
        assert!(repo.run_quiver(&["glob", glob]).stderr.contains(expected), "{glob}");
    }
}

#[cfg(unix)]
#[test]
fn include_through_a_symbolic_link_is_reported() {
    let repo = create_repo(&["real/a.js", "b.md"]);
    std::os::unix::fs::symlink("real", repo.get_path("ln")).unwrap();
    let expected = "does not follow the symbolic link ln.";
    for glob in ["ln/*.js", "ln"] {
        assert!(repo.call_tool("grep", json!({ "pattern": "old", "include": glob })).text.contains(expected), "{glob}");
        assert!(repo.call_tool("ops_replace", build_dry_run(".", glob)).text.contains(expected), "{glob}");
    }
    assert!(repo.run_quiver(&["replace", "-n", "-g", "ln/*.js", "-g", "*.md", "old", "new"]).stdout.contains(expected));
    assert!(!repo.call_tool("ops_replace", build_dry_run("ln", "ln/*.js")).text.contains(expected));
}

#[cfg(unix)]
#[test]
fn grep_reports_a_linked_include_although_other_files_match() {
    let repo = create_repo(&["real/a.js", "b.md"]);
    std::os::unix::fs::symlink("real", repo.get_path("ln")).unwrap();
    let expected = "does not follow the symbolic link ln.";
    for path in [json!("."), json!([".", "."])] {
        let text = repo.call_tool("grep", json!({ "pattern": "old", "path": path, "include": "ln/*.js,*.md" })).text;
        assert!(text.contains("b.md") && text.contains(expected), "{text}");
    }
    assert!(repo.run_quiver(&["grep", "-g", "ln/*.js", "old"]).stderr.contains(expected));
    assert_eq!(repo.run_quiver(&["grep", "-g", "ln/*.js", "old", "ln"]).stderr, "");
    assert_eq!(repo.run_quiver(&["grep", "-g", "!ln/*.js", "old"]).stderr, "");
}

#[test]
fn command_line_grep_accepts_the_spellings_of_the_tool() {
    let repo = create_repo(&["app/[user-id]/a.tsx", "b.c", "c.c", "d.h"]);
    repo.write_file("!d.h", "");
    for (glob, expected) in [
        ("app/[user-id]/*.tsx", "app/[user-id]/a.tsx\n"),
        ("![user-id]", "b.c\nc.c\nd.h\n"),
        ("*.{h, tsx}", "app/[user-id]/a.tsx\nd.h\n"),
        ("!*.c,*.tsx", "d.h\n"),
        ("*.c,!b.c", "c.c\n"),
        ("!d.h", "app/[user-id]/a.tsx\nb.c\nc.c\n"),
    ] {
        assert_eq!(repo.run_quiver(&["grep", "-l", "-g", glob, "old"]).stdout.replace('\\', "/"), expected, "{glob}");
    }
}

#[test]
fn exclusion_of_every_file_is_reported() {
    let repo = create_repo(&["json/a.txt"]);
    let output = repo.run_quiver(&["replace", "--exclude", "json", "old", "new", "json"]);
    assert!(output.exit_code == 2 && output.stderr.contains("leaves out the whole directory"), "{output:?}");
    for glob in ["json/**", "*.txt"] {
        let response = repo.call_tool("grep", json!({ "pattern": "old", "path": "json", "exclude": glob }));
        assert!(response.text.contains("leaves out every file"), "{glob}: {}", response.text);
    }
    let response = repo.call_tool("grep", json!({ "pattern": "absent", "exclude": "*.md" }));
    assert!(!response.text.contains("leaves out"), "{}", response.text);
}

#[test]
fn command_line_read_accepts_a_line_suffix() {
    let repo = Repo::new(&[("README.md", "a\nb\nc\nd\ne\n")]);
    assert_eq!(repo.run_quiver(&["read", "README.md:3-4"]).stdout, "=== README.md (lines 3-4 of 5) ===\n3\tc\n4\td\n");
}

#[test]
fn only_a_close_name_is_suggested() {
    let repo = Repo::new(&[]);
    for name in ["banana", "encrypt", "ignored"] {
        let response = repo.call_tool_without_index("ops_replace", json!({ name: "x" }));
        assert!(response.expect_error().contains(&format!("`{name}`. The arguments are")), "{}", response.text);
    }
    let response = repo.call_tool_without_index("grep", json!({ "pattern": "x", "type": "spreadsheet" }));
    assert!(!response.expect_error().contains("Did you mean"), "{}", response.text);
    assert!(!repo.run_quiver(&["grep", "--files-from", "x"]).stderr.contains("--files-with"));
    assert!(!repo.run_quiver(&["find", "--files", "x"]).stderr.contains("--files-only"));
    assert!(repo.run_quiver(&["grep", "--hiden", "x"]).stderr.contains("'--hidden'"));
}

/// Other platforms reject some of these names, or treat several of them as one.
#[cfg(target_os = "linux")]
mod arbitrary_bytes {
    use std::collections::BTreeSet;
    use std::ffi::OsStr;
    use std::fs;
    use std::os::unix::ffi::OsStrExt;

    use super::*;
    use crate::repo::CommandOutput;

    const TEXT_FRAGMENTS: [&str; 32] = [
        "a", "Z", "id", "-", ".", " ", "[", "]", "[id]", "[z-a]", "{", "}", "{a,b}", "{{a}}", "(", ")", ",", "*", "?",
        "!", "\\", "#", "~", "$", "'", ":3", "\n", "\u{1b}", "\u{e9}", "e\u{301}", "\u{202f}", "한",
    ];
    const INVALID_FRAGMENTS: [&[u8]; 3] = [b"\xe9", b"\xe8", b"\xff"];

    fn generate_name(random: &mut fastrand::Rng) -> Vec<u8> {
        let fragments: Vec<&[u8]> = TEXT_FRAGMENTS.map(str::as_bytes).into_iter().chain(INVALID_FRAGMENTS).collect();
        (0..random.usize(1..5)).flat_map(|_| fragments[random.usize(..fragments.len())]).copied().collect()
    }

    /// Creates files with random paths, each of which contains its index, and returns their number.
    fn create_random_files(repo: &Repo, seed: u64) -> usize {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut file_count = 0;
        while file_count < 120 {
            let names: Vec<Vec<u8>> = (0..random.usize(1..3)).map(|_| generate_name(&mut random)).collect();
            let path = repo.root.join(OsStr::from_bytes(&names.join(&b'/')));
            if !names.iter().any(|name| name == b"." || name == b"..")
                && !path.exists()
                && fs::create_dir_all(path.parent().unwrap()).is_ok()
            {
                fs::write(path, format!("content {file_count}\n")).unwrap();
                file_count += 1;
            }
        }
        file_count
    }

    #[test]
    fn every_printed_path_can_be_read_and_matched_as_a_glob() {
        for seed in 0..std::env::var("QUIVER_TEST_SEEDS").map_or(2, |seed_count| seed_count.parse().unwrap()) {
            assert_printed_paths_round_trip(seed);
        }
    }

    fn assert_printed_paths_round_trip(seed: u64) {
        let repo = Repo::new(&[]);
        let file_count = create_random_files(&repo, seed);
        let list_files = |glob: &str| repo.call_tool_without_index("glob", json!({ "pattern": glob, "limit": 1000 }));
        let listing = list_files("**");
        let mut contents = BTreeSet::new();
        for (path, line) in listing.get_paths().iter().zip(listing.text.lines()) {
            for printed in BTreeSet::from([path, line]) {
                let response = repo.call_tool_without_index("ops_read", json!({ "files": [{ "path": printed }] }));
                let content = response.structured_content["files"][0]["text"].as_str().unwrap_or_default();
                assert!(content.contains("content"), "seed {seed}, read {printed:?}: {}", response.text);
                contents.insert(content.to_owned());
                let response = list_files(printed);
                let is_matched = !response.is_error && response.get_paths().contains(path);
                assert!(is_matched, "seed {seed}, glob {printed:?}: {}", response.text);
            }
        }
        assert_eq!(contents.len(), file_count, "seed {seed}");
    }

    #[test]
    fn every_tool_escapes_a_name_that_is_not_utf8() {
        let repo = Repo::new(&[]);
        fs::write(repo.root.join(OsStr::from_bytes(b"caf\xe9.py")), "def old(): pass\n").unwrap();
        fs::write(repo.root.join(OsStr::from_bytes(b"caf\xe9.gz")), b"\x1f\x8b\x08\0\0\0").unwrap();
        for (tool, arguments) in [
            ("grep", json!({ "pattern": "old" })),
            ("grep", json!({ "pattern": "old", "output": "count" })),
            ("grep", json!({ "pattern": "absent" })),
            ("ops_read", json!({ "path": "." })),
            ("ops_read", json!({ "path": r"caf\xE9.py" })),
            ("ops_read", json!({ "path": ".", "symbol": "old" })),
            ("everything_search", json!({ "query": "caf", "path": "." })),
            ("ops_replace", build_dry_run(".", "*.py")),
        ] {
            let response = repo.call_tool_without_index(tool, arguments);
            for text in [response.text, response.structured_content.to_string()] {
                assert!(text.contains("xE9.") && !text.contains(char::REPLACEMENT_CHARACTER), "{tool}: {text}");
            }
        }
    }

    #[test]
    fn name_that_is_not_utf8_is_accepted_raw_escaped_and_lossy() {
        let repo = create_repo(&["cafe.txt"]);
        let name = OsStr::from_bytes(b"caf\xe9.txt");
        fs::write(repo.root.join(name), "old latin\n").unwrap();
        for glob in [r"caf\xE9.txt", r"caf\xE9*", "caf\u{fffd}.txt"] {
            assert_eq!(
                repo.assert_index_matches_scan("glob", json!({ "pattern": glob })).get_paths(),
                [r"caf\xE9.txt"]
            );
            assert_eq!(
                repo.call_tool("ops_replace", build_dry_run(".", glob)).structured_content["total"],
                1,
                "{glob}"
            );
        }
        assert!(repo.call_tool("ops_read", json!({ "path": "caf\u{fffd}.txt" })).text.contains("old latin"));
        for arguments in [&["glob"][..], &["read"], &["replace", "old", "new"]] {
            let output = CommandOutput::from_command(repo.create_quiver_command(arguments).arg(name));
            assert_eq!(output.exit_code, 0, "{output:?}");
        }
        assert_eq!(fs::read(repo.root.join(name)).unwrap(), b"new latin\n");

        fs::write(repo.root.join(OsStr::from_bytes(b"caf\xe8.txt")), "old\n").unwrap();
        assert!(
            repo.call_tool("ops_replace", build_dry_run("caf\u{fffd}.txt", "")).expect_error().contains(r"caf\xE8")
        );
    }
}
