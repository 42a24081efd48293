use serde_json::json;

use crate::repo::Repo;

#[test]
fn results_are_in_stock_dsh_format() {
    let repo = Repo::create_indexed(&[("b.txt", "x\nneedle two\n"), ("a/c.txt", "needle one\n"), ("a.txt", "none\n")]);
    let text = |pattern| repo.assert_index_matches_scan("grep", json!({ "pattern": pattern })).text;
    assert_eq!(text("needle"), "Found 2 matches\n\na/c.txt\nLine 1: needle one\n\nb.txt\nLine 2: needle two");
    assert_eq!(text("two"), "Found 1 match\n\nb.txt\nLine 2: needle two");
    assert_eq!(text("absent"), "No matches found");
}

#[test]
fn empty_result_reports_skipped_paths() {
    let repo =
        Repo::create_indexed(&[(".gitignore", "scripts/\n"), ("scripts/a.sh", "needle\n"), (".env", "needle\n")]);
    let grep = |arguments| repo.assert_index_matches_scan("grep", arguments);
    assert_eq!(
        grep(json!({ "pattern": "needle" })).text,
        "No matches found\n\n(Note: Not searched: ignored scripts/ (set ignored: true); hidden .env, .gitignore (set hidden: true).)"
    );
    assert_eq!(grep(json!({ "pattern": "needle", "ignored": true })).get_match_locations(), ["scripts/a.sh:1"]);
    assert_eq!(grep(json!({ "pattern": "needle", "hidden": true })).get_match_locations(), [".env:1"]);
    assert_eq!(grep(json!({ "pattern": "needle", "path": "scripts" })).get_match_locations(), ["scripts/a.sh:1"]);
    assert_eq!(grep(json!({ "pattern": "needle", "path": ".env" })).get_match_locations(), [".env:1"]);
}

#[test]
fn include_and_type_only_narrow() {
    let repo =
        Repo::create_indexed(&[(".gitignore", "*.log\n"), ("a.log", "key\n"), (".env", "key\n"), ("a.sh", "key\n")]);
    for arguments in [json!({ "pattern": "key", "include": "*" }), json!({ "pattern": "key", "type": "sh" })] {
        assert_eq!(repo.assert_index_matches_scan("grep", arguments).get_match_locations(), ["a.sh:1"]);
    }
}

#[test]
fn include_and_exclude_globs_are_normalized() {
    let repo = Repo::create_indexed(&[
        ("src/a.c", "key\n"),
        ("src/gen/b.h", "key\n"),
        ("src/c.rs", "key\n"),
        ("d.c", "key\n"),
    ]);
    let get_locations = |path, include, exclude| {
        repo.assert_index_matches_scan(
            "grep",
            json!({ "pattern": "key", "path": path, "include": include, "exclude": exclude }),
        )
        .get_match_locations()
    };
    assert_eq!(get_locations("src", json!("src/*.c"), ""), ["src/a.c:1"]);
    assert_eq!(get_locations("src", json!("gen/*"), ""), ["src/gen/b.h:1"]);
    assert_eq!(get_locations("src", json!("*/*.c"), ""), [""; 0]);
    assert_eq!(get_locations("", json!("*.h, *.rs"), ""), ["src/c.rs:1", "src/gen/b.h:1"]);
    assert_eq!(get_locations("", json!(["*.{c,h}", "!d.c"]), "gen/"), ["src/a.c:1"]);
    assert_eq!(get_locations("", json!("src/"), "**/gen/**"), ["src/a.c:1", "src/c.rs:1"]);
}

#[test]
fn crlf_line_ends_before_its_cr() {
    let repo = Repo::create_indexed(&[("a", "a;\r\nb\r\n")]);
    assert_eq!(
        repo.assert_index_matches_scan("grep", json!({ "pattern": ";$" })).text,
        "Found 1 match\n\na\nLine 1: a;"
    );
    assert_eq!(
        repo.assert_index_matches_scan("grep", json!({ "pattern": r";\r?\nb", "multiline": true }))
            .get_match_locations(),
        ["a:1", "a:2"]
    );
    assert!(
        repo.assert_index_matches_scan("grep", json!({ "pattern": r";\nb", "multiline": true }))
            .text
            .contains(r"\r?\n")
    );
}

#[test]
fn other_encodings_are_decoded() {
    let text = "// 初始化数据库连接，失败时返回错误\nint a;\n";
    let repo = Repo::new(&[("bom", &format!("\u{feff}{text}"))]);
    repo.write_file("gbk", quiver_text::Encoding::for_label(b"gbk").unwrap().encode(text).0);
    repo.write_file("utf16", format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<u8>>());
    repo.write_file("utf16-bare", text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<u8>>());
    repo.write_file("stray", [text.as_bytes(), b"\xff\n"].concat());
    repo.build_index();
    assert_eq!(repo.get_match_locations("^// 初始化数据库"), ["bom:1", "gbk:1", "stray:1", "utf16:1"]);
    let forced_response = repo
        .assert_index_matches_scan("grep", json!({ "pattern": "数据库", "encoding": "utf-16le", "include": "utf16*" }));
    assert_eq!(forced_response.get_match_locations(), ["utf16:1", "utf16-bare:1"]);
}

#[test]
fn binary_file_match_is_reported_in_a_note() {
    let repo = Repo::create_indexed(&[("a.js", "s=\"a\0b\"; foo()"), ("image", &"foo\0".repeat(100))]);
    assert_eq!(
        repo.assert_index_matches_scan("grep", json!({ "pattern": r"foo\(" })).text,
        "No matches found\n\n(Note: Not searched: binary image (give one as path).)\n(Note: Binary file matches: a.js (give one as path).)"
    );
    assert_eq!(
        repo.assert_index_matches_scan("grep", json!({ "pattern": "foo", "path": "image" })).get_match_locations(),
        ["image:1"]
    );
}

#[test]
fn long_line_is_truncated_around_its_match() {
    for filler in ["x", "中"] {
        let repo = Repo::create_indexed(&[("a", &format!("{0}NEEDLE{0}\n", filler.repeat(5000)))]);
        let line = repo.assert_index_matches_scan("grep", json!({ "pattern": "NEEDLE" })).structured_content["matches"]
            [0]["line"]
            .to_string();
        assert!(
            line.contains(&format!("{filler}NEEDLE{filler}")) && !line.contains('\u{fffd}') && line.len() < 600,
            "{line}"
        );
    }
}

#[test]
fn inline_flag_and_ignore_case_argument_are_equivalent() {
    let repo = Repo::create_indexed(&[("a", "FOO_BAR\nfoo_bar\nfoo_baz\n"), ("b", "\u{212a}elvins\n")]);
    assert_eq!(repo.get_match_locations("(?i)foo_bar"), ["a:1", "a:2"]);
    assert_eq!(
        repo.assert_index_matches_scan("grep", json!({ "pattern": "foo_bar", "ignoreCase": true }))
            .get_match_locations(),
        ["a:1", "a:2"]
    );
    assert_eq!(repo.get_match_locations("(?i)kelvins"), ["b:1"]);
}

#[test]
fn dirty_files_rank_first_when_root_is_a_subdirectory() {
    let repo = Repo::create_committed(&[("sub/a", "needle\n"), ("sub/z", "needle\n")]);
    assert_eq!(repo.get_match_locations("needle"), ["sub/a:1", "sub/z:1"]);
    repo.write_file("sub/z", "needle!\n");
    repo.write_file("sub/new", "needle\n");
    let mut engine = crate::repo::Engine::start(&mut repo.create_quiver_command(&["mcp", "--root", "sub"]));
    assert_eq!(
        engine.call_tool("grep", json!({ "pattern": "needle" })).text,
        "Found 3 matches\n\nnew [?? in git]\nLine 1: needle\n\nz [M in git]\nLine 1: needle!\n\na\nLine 1: needle"
    );
    repo.run_git("add sub/new");
    assert_eq!(
        repo.assert_index_matches_scan("grep", json!({ "pattern": "needle" })).structured_content["git"],
        json!({ "sub/new": "A", "sub/z": "M" })
    );
    repo.commit_all();
    assert_eq!(repo.get_match_locations("needle"), ["sub/a:1", "sub/new:1", "sub/z:1"]);
}

#[test]
fn context_files_and_count_outputs_have_the_expected_format() {
    let repo = Repo::create_indexed(&[("a", "1\nhit\n3\n4\n5\nhit\n"), ("b", "hit\n")]);
    let grep = |arguments| repo.assert_index_matches_scan("grep", arguments);
    let context = grep(json!({ "pattern": "hit", "context": 1, "path": "a" }));
    assert_eq!(context.text, "Found 2 matches\n\na\nLine 1- 1\nLine 2: hit\nLine 3- 3\n--\nLine 5- 5\nLine 6: hit");
    assert_eq!(
        context.structured_content["matches"][0],
        json!({ "path": "a", "lineNumber": 2, "line": "hit", "before": ["1"], "after": ["3"] })
    );
    assert_eq!(grep(json!({ "pattern": "hit", "output": "files" })).text, "Found 2 files with 3 matches\n\na\nb");
    let counts = grep(json!({ "pattern": "hit", "output": "count" }));
    assert_eq!(counts.text, "Found 2 files with 3 matches\n\na: 2\nb: 1");
    assert_eq!(counts.structured_content["files"], json!([{ "path": "a", "count": 2 }, { "path": "b", "count": 1 }]));
}

#[test]
fn save_writes_the_whole_result() {
    let repo = Repo::create_indexed(&[("a", &"hit\n".repeat(300))]);
    let response = repo.call_tool("grep", json!({ "pattern": "hit", "save": true }));
    let path = response.structured_content["savedTo"].as_str().unwrap();
    assert!(
        response.text.contains(&format!("(Full grep result stored at: {path}. Continue with")),
        "{}",
        response.text
    );
    assert_eq!(
        repo.call_tool("grep", json!({ "pattern": r"^Line \d+: hit$", "path": path })).structured_content["total"],
        300
    );
}

#[test]
fn blank_aliased_and_string_arguments_are_normalized() {
    let repo = Repo::create_indexed(&[("a", "Hit\nhit\n")]);
    let blank = json!({ "pattern": "hit", "path": "", "include": [], "cursor": null, "limit": "", "output": "", "context": null });
    assert_eq!(repo.assert_index_matches_scan("grep", blank).get_match_locations(), ["a:2"]);
    let aliased = json!({ "pattern": "hit", "file_path": "./a", "case_insensitive": "true", "limit": "1" });
    assert_eq!(repo.assert_index_matches_scan("grep", aliased).get_match_locations(), ["a:1"]);
}

#[test]
fn invalid_input_error_suggests_a_fix() {
    let repo = Repo::create_indexed(&[("a", "x\n")]);
    for (arguments, expected) in [
        (json!({ "pattern": "*foo" }), "set literal: true"),
        (json!({ "pattern": r"a\e" }), "set literal: true"),
        (json!({ "pattern": "a\nb" }), "set multiline: true"),
        (json!({ "pattern": r"(\w{1000}){1000}" }), "too large"),
        (json!({ "pattern": "x".repeat(300_000) }), "too large"),
        (json!({ "pattern": format!("{}x{}", "(".repeat(1000), ")".repeat(1000)) }), "nested"),
        (json!({ "pattern": "" }), "use glob"),
        (json!({}), "`pattern` is required"),
        (json!({ "pattern": "x", "path": "nowhere" }), "invalid `path`: nowhere: no such file or directory"),
        (json!({ "pattern": "x", "include": "[a" }), "the glob `[a` is invalid"),
        (json!({ "pattern": "x", "include": "{".repeat(500) }), "over the limit"),
        (json!({ "pattern": "x", "type": "pyton" }), "Did you mean `python`?"),
        (json!({ "pattern": "x", "encoding": "klingon" }), "such as utf-8"),
        (json!({ "pattern": "x", "cursor": "offset:50" }), "without `cursor`"),
        (json!({ "pattern": "x", "ignore_cas": true }), "Did you mean `ignoreCase`?"),
        (json!({ "pattern": "x", "limit": -1 }), "invalid `limit`"),
        (json!({ "pattern": "x", "output": "all" }), "`content`, `files`"),
    ] {
        let response = repo.call_tool("grep", arguments);
        assert!(response.expect_error().contains(expected) && response.text.len() < 2100, "{}", response.text);
    }
}

#[cfg(unix)]
#[test]
fn symlink_is_followed_only_when_given_as_path() {
    let repo = Repo::create_indexed(&[("../real/x.md", "needle\n")]);
    std::os::unix::fs::symlink("../real", repo.get_path("docs")).unwrap();
    assert!(
        repo.assert_index_matches_scan("grep", json!({ "pattern": "needle" }))
            .text
            .contains("linked docs (give one as path)")
    );
    assert_eq!(
        repo.call_tool("grep", json!({ "pattern": "needle", "path": "docs" })).get_match_locations(),
        ["docs/x.md:1"]
    );
    assert_eq!(repo.call_tool("glob", json!({ "pattern": "docs/*.md" })).get_paths(), ["docs/x.md"]);
}

#[cfg(target_os = "linux")]
#[test]
fn special_files_and_names_cause_no_hang_or_crash() {
    use std::os::unix::ffi::OsStrExt;

    let repo = Repo::new(&[("two\nlines", "needle\n"), ("sub/a", "")]);
    assert!(repo.create_command("mkfifo").args(["fifo", "sub/.gitignore"]).status().unwrap().success());
    std::os::unix::fs::symlink(".", repo.get_path("loop")).unwrap();
    std::os::unix::fs::symlink("/dev/zero", repo.get_path(".ignore")).unwrap();
    std::fs::write(repo.root.join(std::ffi::OsStr::from_bytes(b"caf\xe9")), "needle\n").unwrap();
    repo.build_index();
    let text = repo.assert_index_matches_scan("grep", json!({ "pattern": "needle" })).text;
    assert_eq!(text, "Found 2 matches\n\ncaf\\xE9\nLine 1: needle\n\ntwo\\nlines\nLine 1: needle");
    for path in ["fifo", "/dev/zero"] {
        assert!(
            repo.call_tool("grep", json!({ "pattern": "x", "path": path }))
                .expect_error()
                .contains("not a regular file")
        );
    }
}

#[cfg(unix)]
#[test]
fn unreadable_directory_is_reported_in_a_note() {
    // Permissions do not stop root, but nobody can open a path this long.
    let repo = Repo::new(&[("a", "needle\n"), ("0/x", "needle\n")]);
    for depth in 1..20 {
        std::fs::create_dir(repo.get_path(&depth.to_string())).unwrap();
        repo.rename_path(&(depth - 1).to_string(), &format!("{depth}/{}", "d".repeat(250)));
    }
    repo.build_index();
    let response = repo.assert_index_matches_scan("grep", json!({ "pattern": "needle" }));
    assert_eq!(response.get_match_locations(), ["a:1"]);
    assert!(response.text.contains("(Note: Could not read 19/ddd"), "{}", response.text);
}

#[test]
fn include_and_exclude_accept_directories_and_absolute_globs() {
    let repo = Repo::create_indexed(&[("src/a.rs", "x\n"), ("src/sub/b.rs", "x\n"), ("c.rs", "x\n")]);
    let absolute = |path| repo.get_path(path).to_str().unwrap().replace('\\', "/");
    let get_locations = |name: &str, glob: String| {
        repo.assert_index_matches_scan("grep", json!({ "pattern": "x", name: glob })).get_match_locations()
    };
    assert_eq!(get_locations("include", absolute("src/*.rs")), ["src/a.rs:1"]);
    assert_eq!(get_locations("exclude", absolute("src")), ["c.rs:1"]);
    assert_eq!(get_locations("include", "src".into()), ["src/a.rs:1", "src/sub/b.rs:1"]);
}

#[test]
fn explicit_directory_with_ignored_content_is_searched() {
    let files = [
        (".gitignore", "dist/*\n*.o\n"),
        ("dist/a", "x\n"),
        (".venv/.gitignore", "*\n"),
        (".venv/b", "x\n"),
        ("src/c.o", "x\n"),
    ];
    let repo = Repo::create_indexed(&files);
    let get_locations =
        |path| repo.assert_index_matches_scan("grep", json!({ "pattern": "x", "path": path })).get_match_locations();
    assert_eq!(
        [get_locations("dist"), get_locations(".venv"), get_locations("src")],
        [vec!["dist/a:1"], vec![".venv/b:1"], vec![]]
    );
}

#[test]
fn empty_result_hints_at_line_endings_and_encodings() {
    let repo = Repo::create_indexed(&[("crlf", "a;\r\nb;\r\n"), ("wide", "w\0i\0d\0e\0")]);
    let lines = |literal| {
        repo.assert_index_matches_scan("grep", json!({ "pattern": "a;\nb;", "multiline": true, "literal": literal }))
    };
    assert_eq!(lines(true).get_match_locations(), ["crlf:1", "crlf:2"]);
    assert!(lines(false).text.contains("CRLF"));
    assert!(
        repo.assert_index_matches_scan("grep", json!({ "pattern": "wide", "path": "wide" })).text.contains("utf-16le")
    );
    assert!(repo.assert_index_matches_scan("grep", json!({ "pattern": "系统" })).text.contains("set encoding"));
}

#[test]
fn naming_a_partly_ignored_directory_shows_no_ignored_file() {
    for (rules, path) in [
        ("/*\n!/src\n", json!(".")),
        ("/*\n!/src\n", json!("src/..")),
        ("/*\n!/src\n", json!("*.json")),
        ("*\n", json!(".")),
        ("*\n!*/\n!*.rs\n", json!("src")),
        ("*\n!*/\n!*.rs\n", json!("config")),
        ("*\n!/config\n", json!("config")),
        ("src/*\n!src/main.rs\n", json!("src")),
        ("dist/*\n*.json\n", json!(["dist", "src"])),
    ] {
        let repo = Repo::new(&[(".gitignore", rules), ("src/main.rs", "code\n"), ("dist/a.js", "code\n")]);
        for secret in ["secrets.json", "src/secrets.json", "config/secrets.json"] {
            // The first rules do not ignore the file under `src`.
            if !(rules.contains("!/src") && secret.starts_with("src")) {
                repo.write_file(secret, "api_key = hunter2\n");
            }
        }
        repo.build_index();
        let response = repo.assert_index_matches_scan("grep", json!({ "pattern": "api_key", "path": path }));
        assert!(!response.text.contains("hunter2") && response.text.contains("set ignored: true"), "{rules:?} {path}");
        let response =
            repo.assert_index_matches_scan("grep", json!({ "pattern": "api_key", "path": path, "ignored": true }));
        assert!(response.text.contains("hunter2"), "{rules:?} {path}");
    }
}

#[test]
fn allow_list_hides_ignored_files_in_every_interface() {
    let files = [(".gitignore", "/*\n!/src\n"), ("src/a.py", "x = 1\n"), ("secrets.py", "api_key = 'hunter2'\n")];
    let repo = Repo::create_indexed(&files);
    let mut host = crate::repo::Engine::start(&mut repo.create_quiver_command(&["mcp", "--host"]));
    let meta = json!({ "root": repo.root, "mode": "read-only", "session": "test" });
    for output in [
        host.call_tool_with_meta("grep", json!({ "pattern": "api_key", "path": "." }), meta).text,
        repo.assert_index_matches_scan("grep", json!({ "pattern": "api_key", "path": ".", "output": "definitions" }))
            .text,
        repo.assert_index_matches_scan("ops_read", json!({ "path": ".", "symbol": "api_key" })).text,
        repo.assert_index_matches_scan("glob", json!({ "pattern": "secrets*", "path": ".", "ignored": false })).text,
        repo.run_quiver(&["grep", "api_key", "."]).stderr,
        repo.run_quiver(&["grep", "--json", "api_key", "."]).stdout,
    ] {
        assert!(output.contains("Not searched: ignored") && !output.contains("hunter2"), "{output}");
    }
}

#[test]
fn wholly_ignored_directory_is_searched_unless_ignored_is_false() {
    let repo = Repo::create_indexed(&[(".venv/.gitignore", "*\n"), (".venv/a", "x\n"), ("src/b", "x\n")]);
    let grep = |arguments| repo.assert_index_matches_scan("grep", arguments).get_match_locations();
    assert_eq!(grep(json!({ "pattern": "x", "path": ".venv", "ignored": false })), [""; 0]);
    assert_eq!(grep(json!({ "pattern": "x", "path": ["src", ".venv"] })), ["src/b:1", ".venv/a:1"]);
}

#[test]
fn standard_input_is_searched_with_other_paths() {
    let repo = Repo::new(&[("a", "needle a\n"), ("input", "needle input\n")]);
    let input = std::fs::File::open(repo.get_path("input")).unwrap();
    let output = crate::repo::CommandOutput::from_command(
        repo.create_quiver_command(&["grep", "--no-index", "needle", "-", "a"]).stdin(input),
    );
    assert_eq!((output.exit_code, &*output.stdout), (0, "<stdin>:1:needle input\na:1:needle a\n"));
}

#[cfg(target_os = "linux")]
#[test]
fn unreadable_ignore_file_exposes_nothing_and_is_reported() {
    let repo = Repo::create_indexed(&[("a.txt", "api_key\n"), ("private/secrets.json", "api_key\n")]);
    // Permissions do not stop root, but reading this regular file at offset 0 fails for every user.
    std::os::unix::fs::symlink("/proc/self/mem", repo.get_path("private/.gitignore")).unwrap();
    let response = repo.assert_index_matches_scan("grep", json!({ "pattern": "api_key" }));
    assert_eq!(response.get_match_locations(), ["a.txt:1"]);
    assert!(response.text.contains("Could not read private/"), "{}", response.text);
}

#[test]
fn symbol_search_reports_a_match_in_a_binary_file() {
    let repo = Repo::new(&[("a.rs", "fn needle() { \"a\0b\" }\n")]);
    let response = repo.call_tool("ops_read", json!({ "path": ".", "symbol": "needle" }));
    assert!(response.text.contains("Binary file matches: a.rs"), "{}", response.text);
}
