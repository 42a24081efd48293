//! grep and replace on files whose encoding, line ends, format or language is not what it first appears to be.

use serde_json::json;

use crate::repo::Repo;

const GUESS_NOTE: &str = "Files in a guessed encoding were searched, such as legacy.c.";

#[test]
fn search_for_non_ascii_text_reports_guessed_encodings() {
    let repo = Repo::new(&[("a.c", "// 鉴权\n"), ("bom.c", "\u{feff}// é\n")]);
    repo.write_file("legacy.c", b"int a; // \xbc\xf8\xc8\xa8\n");
    repo.write_file("other.c", b"int b; // caf\xe9\n");
    repo.build_index();
    for (arguments, has_note) in [
        (json!({ "pattern": "鉴权" }), true),
        (json!({ "pattern": "счетчик" }), true),
        (json!({ "pattern": r"// \x{9274}", "output": "count" }), true),
        (json!({ "pattern": r"\p{Han}", "multiline": true }), true),
        (json!({ "pattern": "鉴权", "include": "{a,bom}.c" }), false),
        (json!({ "pattern": "鉴权", "encoding": "gbk" }), false),
        (json!({ "pattern": r"int \w" }), false),
    ] {
        let text = repo.assert_index_matches_scan("grep", arguments.clone()).text;
        assert_eq!(text.contains(GUESS_NOTE), has_note, "{arguments}: {text}");
    }
    for pattern in ["счетчик", "счетчик\n"] {
        let arguments = json!({ "pattern": pattern, "replacement": "x", "path": ".", "dryRun": true });
        for response in
            [repo.call_tool("ops_replace", arguments.clone()), repo.call_tool_without_index("ops_replace", arguments)]
        {
            assert!(response.text.contains(GUESS_NOTE), "{}", response.text);
        }
    }
    for arguments in
        [&["grep", "// 鉴权"][..], &["grep", "--no-index", "鉴权"], &["replace", "--dry-run", "鉴权", "x", "."]]
    {
        let output = repo.run_quiver(arguments);
        assert!(output.exit_code == 0 && format!("{output:?}").contains(GUESS_NOTE), "{output:?}");
    }
}

#[test]
fn text_shown_in_a_guessed_encoding_is_reported() {
    let expected = "The encoding of legacy.py is a guess";
    let repo = Repo::new(&[("utf8.py", "def other(): pass # é\n")]);
    repo.write_file("legacy.py", b"import os\ndef f(a='\xbc\xf8\xc8\xa8'): pass\n");
    repo.build_index();
    for (tool, arguments, has_note) in [
        ("grep", json!({ "pattern": "def" }), true),
        ("grep", json!({ "pattern": "import|other" }), false),
        ("grep", json!({ "pattern": "def", "output": "count" }), false),
        ("grep", json!({ "pattern": "def", "encoding": "gbk" }), false),
        ("ops_read", json!({ "path": ".", "symbol": "f" }), true),
        ("ops_read", json!({ "path": ".", "symbol": "other" }), false),
        ("ops_read", json!({ "path": "legacy.py", "view": "outline" }), true),
    ] {
        let text = repo.call_tool(tool, arguments.clone()).text;
        assert_eq!(text.contains(expected), has_note, "{arguments}: {text}");
    }
    assert!(repo.run_quiver(&["grep", "def"]).stderr.contains(expected));
    assert_eq!(repo.run_quiver(&["grep", "import|other"]).stderr, "");
}

#[test]
fn short_file_in_an_unsupported_format_is_never_a_bare_zero() {
    let utf16: Vec<u8> = "foo two\n".encode_utf16().flat_map(u16::to_be_bytes).collect();
    let utf32: Vec<u8> = "\u{feff}foo\n".chars().flat_map(|c| u32::from(c).to_le_bytes()).collect();
    for (name, bytes, expected) in [
        ("a.txt", utf16, "UTF-16BE without a BOM"),
        ("a.txt", utf32, "UTF-32"),
        ("a.gz", b"\x1f\x8b\x08\0\0\0\0\0\0\x03\x4b\xcb\xcf\xe7".to_vec(), "a .gz archive"),
        ("a.docx", [&b"PK\x03\x04"[..], &[0; 100]].concat(), "a Word document"),
    ] {
        let repo = Repo::new(&[]);
        repo.write_file(name, bytes);
        repo.build_index();
        let text = repo.assert_index_matches_scan("grep", json!({ "pattern": "foo" })).text;
        assert!(text.contains(&format!("Not searched: binary {name}")), "{text}");
        for text in [
            repo.call_tool("grep", json!({ "pattern": "foo", "path": name })).text,
            repo.call_tool("ops_replace", json!({ "pattern": "foo", "replacement": "x", "path": name })).text,
            repo.run_quiver(&["grep", "foo", name]).stderr,
            repo.run_quiver(&["grep", "-l", "foo", name]).stderr,
        ] {
            assert!(text.contains(expected) && !text.contains("utf-16le"), "{text}");
        }
    }
}

#[test]
fn symbol_in_a_skipped_file_is_not_called_absent() {
    let repo = Repo::new(&[]);
    repo.write_file("a.py", "def f(): pass\n".encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<u8>>());
    let text = repo.call_tool("ops_read", json!({ "path": ".", "symbol": "f" })).text;
    assert!(text.contains("binary a.py") && text.contains("not in the text that was searched"), "{text}");
}

#[test]
fn line_anchors_match_at_a_lone_carriage_return() {
    let repo = Repo::create_indexed(&[("a", "one\rfoo two\r")]);
    for pattern in ["^foo", "^foo two$", "one$", r"^\w+ two"] {
        assert_eq!(repo.get_match_locations(pattern), ["a:1"], "{pattern}");
    }
}

#[test]
fn named_log_with_late_nuls_prints_its_lines() {
    for nul_count in [1, 4096] {
        let text = format!("needle 1\n{}{}\nneedle 2\n", "filler\n".repeat(20_000), "\0".repeat(nul_count));
        let repo = Repo::new(&[("a.log", &text)]);
        let output = repo.run_quiver(&["grep", "needle", "a.log"]);
        assert_eq!((&*output.stdout, &*output.stderr), ("a.log:1:needle 1\na.log:20003:needle 2\n", ""));
    }
}

#[test]
fn named_binary_file_is_counted_but_not_printed() {
    let repo = Repo::new(&[("a", &"needle\0\n".repeat(100))]);
    assert_eq!(repo.run_quiver(&["grep", "-c", "needle", "a"]).stdout, "a:100\n");
    let output = repo.run_quiver(&["grep", "needle", "a"]);
    assert_eq!(
        (output.exit_code, &*output.stdout, &*output.stderr),
        (0, "", "quiver: Binary file matches: a (use --text)\n")
    );
}

#[test]
fn definitions_include_cpp_in_a_c_header() {
    let repo = Repo::create_indexed(&[
        ("a.h", "namespace n {\n  using Id = int;\n}\n"),
        ("b.c", "void f(void) {\n  use(Id);\n}\nstruct Id { int a; };\n"),
        ("c.h", "static void g(void) {\n  use(Id);\n}\n"),
    ]);
    let response = repo.assert_index_matches_scan("grep", json!({ "pattern": "^Id$", "output": "definitions" }));
    assert_eq!(response.get_match_locations(), ["a.h:2", "b.c:4"]);
    assert_eq!(repo.run_quiver(&["grep", "--definitions", "-l", "^Id$"]).stdout, "a.h\nb.c\n");
}
