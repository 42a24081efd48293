use std::io::Write;
use std::process::Stdio;

use serde_json::json;

use crate::repo::Repo;

#[test]
fn grep_accepts_ripgrep_flags() {
    let repo = Repo::create_indexed(&[
        (".gitignore", "*.log\n"),
        (".hidden.rs", "foo\n"),
        ("a.rs", "foo(x)\nFoo foo\nfood\nbar\n\nfoo\n"),
        ("b.log", "foo\n"),
        ("c/d.py", "bar\r\n"),
    ]);
    for (arguments, expected) in [
        ("bar", "a.rs:4:bar\nc/d.py:1:bar\n"),
        ("bar ./c a.rs", "./c/d.py:1:bar\na.rs:4:bar\n"),
        ("bar a.rs a.rs", "a.rs:4:bar\na.rs:4:bar\n"),
        ("-c foo", "a.rs:4\n"),
        ("-c -o -i foo", "a.rs:5\n"),
        ("-c -S Foo", "a.rs:1\n"),
        ("-c -S -w foo", "a.rs:3\n"),
        ("-i -s -c FOO", ""),
        ("-F foo(", "a.rs:1:foo(x)\n"),
        ("-x foo -N -I", "foo\n"),
        ("-v -n o a.rs", "a.rs:4:bar\na.rs:5:\n"),
        ("-l -e bar -e foo", "a.rs\nc/d.py\n"),
        ("-o -m 2 [Ff]oo", "a.rs:1:foo\na.rs:2:Foo\na.rs:2:foo\n"),
        ("-l -g *.log foo", "b.log\n"),
        ("-l -g !c bar", "a.rs\n"),
        ("-l -t rust foo", ".hidden.rs\na.rs\n"),
        ("-l -u foo", "a.rs\nb.log\n"),
        ("-l -uu foo", ".hidden.rs\na.rs\nb.log\n"),
        ("-l --hidden foo", ".hidden.rs\na.rs\n"),
        ("-A 1 -B 1 bar", "a.rs-3-food\na.rs:4:bar\na.rs-5-\n--\nc/d.py:1:bar\n"),
        ("-C 1 -m 1 food", "a.rs-2-Foo foo\na.rs:3:food\na.rs-4-bar\n"),
        (r"-U -c d\nba|\)\nF", "a.rs:2\n"),
        (r"-U -o d\nba", "a.rs:3:d\na.rs:4:ba\n"),
        ("--color always -I -N food", "\x1b[1;31mfood\x1b[0m\n"),
    ] {
        for indexing in [None, Some("--no-index")] {
            let arguments: Vec<&str> = ["grep"].into_iter().chain(indexing).chain(arguments.split(' ')).collect();
            let output = repo.run_quiver(&arguments);
            assert_eq!(
                (&*output.stdout, output.exit_code),
                (expected, i32::from(expected.is_empty())),
                "{arguments:?}: {}",
                output.stderr
            );
        }
    }
}

#[test]
fn notes_and_errors_go_to_standard_error() {
    let repo = Repo::create_indexed(&[(".env", "needle\n")]);
    let empty_output = repo.run_quiver(&["grep", "needle"]);
    assert_eq!(
        (empty_output.exit_code, &*empty_output.stdout, &*empty_output.stderr),
        (1, "", "quiver: Not searched: hidden .env (use --hidden)\n")
    );
    for (arguments, expected) in
        [(["grep", "foo(", "."], "use -F"), (["grep", "x", "nowhere"], "nowhere: no such file")]
    {
        let output = repo.run_quiver(&arguments);
        assert!(output.exit_code == 2 && output.stderr.contains(expected), "{output:?}");
    }
}

#[test]
fn output_is_not_truncated_and_json_is_the_structured_result() {
    let repo = Repo::create_indexed(&[("a", &format!("hit {}\n", "x".repeat(3000)).repeat(200))]);
    assert_eq!(repo.run_quiver(&["grep", "hit"]).stdout.lines().filter(|line| line.len() > 3000).count(), 200);
    let value = repo.run_quiver(&["grep", "--json", "hit", "."]).parse_json();
    assert_eq!(
        (&value["total"], &value["matches"][199]["path"], value.get("cursor")),
        (&json!(200), &json!("a"), None)
    );
}

#[test]
fn dash_path_reads_standard_input() {
    let repo = Repo::new(&[]);
    let mut child =
        repo.create_quiver_command(&["grep", "b", "-"]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(b"a\nb\n").unwrap();
    assert_eq!(child.wait_with_output().unwrap().stdout, b"<stdin>:2:b\n");
}

#[test]
fn closed_stdout_pipe_is_not_an_error() {
    let repo = Repo::new(&[("a", &"hit\n".repeat(100_000))]);
    let mut child = repo
        .create_quiver_command(&["grep", "--no-index", "hit"])
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    drop(child.stdout.take());
    let output = child.wait_with_output().unwrap();
    assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");
}

#[test]
fn glob_lists_all_matches_by_default() {
    let repo = Repo::create_indexed(&[]);
    for index in 0..150 {
        repo.write_file(&format!("src/{index:03}.c"), "");
    }
    assert_eq!(repo.run_quiver(&["glob", "*.c"]).stdout.lines().count(), 150);
    assert_eq!(repo.run_quiver(&["glob", "00[01].c", "src", "--sort", "path"]).stdout, "src/000.c\nsrc/001.c\n");
    let value =
        repo.run_quiver(&["glob", "--json", "--path", "src", "--limit", "1", "--sort", "path", "*.c"]).parse_json();
    assert_eq!(value, json!({ "root": "src", "paths": ["src/000.c"], "total": 150, "source": "index" }));
    assert_eq!(repo.run_quiver(&["glob", "*.h"]).exit_code, 1);
}

#[test]
fn missing_path_does_not_suppress_matches_in_other_paths() {
    let output = Repo::new(&[("a", "x\n")]).run_quiver(&["grep", "--no-index", "", "nope", "a"]);
    assert_eq!(
        (output.exit_code, &*output.stdout, &*output.stderr),
        (2, "a:1:x\n", "quiver: nope: no such file or directory\n")
    );
}

#[test]
fn multiline_literal_matches_crlf() {
    let output = Repo::new(&[("a", "x(\r\ny\r\n")]).run_quiver(&["grep", "--no-index", "-U", "-F", "x(\ny"]);
    assert_eq!((output.exit_code, &*output.stdout), (0, "a:1:x(\na:2:y\n"));
}
