//! `ops_read` and `quiver read` on text and binary files.

use serde_json::{Value, json};

use crate::repo::Repo;

pub fn encode_text(text: &str, label: &str) -> Vec<u8> {
    quiver_text::encode_text(text, quiver_text::Encoding::for_label(label.as_bytes()).unwrap()).unwrap()
}

fn read_single_file(repo: &Repo, file: Value) -> Value {
    repo.call_tool_without_index("ops_read", json!({ "files": [file] })).structured_content["files"][0].take()
}

fn generate_numbered_lines(count: usize) -> String {
    (1..=count).map(|number| format!("line {number}\n")).collect()
}

#[test]
fn offset_and_limit_select_ranges_and_tails() {
    let repo = Repo::new(&[("a", "one\r\ntwo\nthree"), ("empty", "")]);
    let read =
        |offset: i64, limit: Value| read_single_file(&repo, json!({ "path": "a", "offset": offset, "limit": limit }));
    let expected =
        json!({ "path": "a", "text": "one\ntwo\nthree", "encoding": "UTF-8", "firstLine": 1, "totalLines": 3 });
    assert_eq!([read(0, json!(null)), read(-9, json!(9))], [expected.clone(), expected]);
    assert_eq!([&read(2, json!(1))["text"], &read(-2, json!(null))["text"]], ["two", "two\nthree"]);
    let text =
        repo.call_tool_without_index("ops_read", json!({ "files": [{ "path": "a", "offset": 9 }, "empty"] })).text;
    let note = "(Note: Offset 9 is past the end. For the last lines, give a negative one.)";
    assert_eq!(text, format!("=== a (0 of 3 lines) ===\n{note}\n=== empty (empty) ==="));
}

#[test]
fn every_encoding_is_decoded_and_reported() {
    let repo = Repo::new(&[]);
    for (label, bom, name, text) in [
        ("utf-8", "\u{feff}", "UTF-8", "naïve 你好"),
        ("utf-16le", "\u{feff}", "UTF-16LE", "naïve 你好"),
        ("utf-16be", "\u{feff}", "UTF-16BE", "naïve 你好"),
        ("gbk", "", "GBK", "初始化数据库连接，失败时返回错误"),
        ("big5", "", "Big5", "這是一個測試檔案，請不要刪除"),
        ("shift_jis", "", "Shift_JIS", "これは日本語のコメントです"),
        ("euc-kr", "", "EUC-KR", "데이터베이스 연결을 초기화합니다"),
        ("windows-1252", "", "windows-1252", "un café, s'il vous plaît"),
    ] {
        repo.write_file("a", encode_text(&format!("{bom}first\r\n{text}\r\n"), label));
        let file = read_single_file(&repo, json!({ "path": "a" }));
        assert_eq!((&file["text"], &file["encoding"]), (&json!(format!("first\n{text}")), &json!(name)));
    }
    repo.write_file("a", encode_text("no mark", "utf-16le"));
    assert_eq!(read_single_file(&repo, json!({ "path": "a" }))["encoding"], "binary");
    assert_eq!(read_single_file(&repo, json!({ "path": "a", "encoding": "utf-16le" }))["text"], "no mark");
    repo.write_file("a", ["你好，世界".as_bytes(), b"\xff"].concat());
    assert_eq!(read_single_file(&repo, json!({ "path": "a" }))["text"], "你好，世界\u{fffd}");
}

#[test]
fn heading_marks_only_a_detected_encoding_as_guessed() {
    let repo = Repo::new(&[]);
    let text = "初始化数据库连接，失败时返回错误";
    repo.write_file("gbk", encode_text(text, "gbk"));
    repo.write_file("bom", encode_text(&format!("\u{feff}{text}"), "utf-16le"));
    for (arguments, expected) in [
        (json!({ "path": "gbk" }), "=== gbk (1 line, guessed GBK) ==="),
        (json!({ "path": "gbk", "encoding": "gbk" }), "=== gbk (1 line, GBK) ==="),
        (json!({ "path": "bom" }), "=== bom (1 line, UTF-16LE) ==="),
    ] {
        assert_eq!(repo.call_tool_without_index("ops_read", arguments).text, format!("{expected}\n1\t{text}"));
    }
    assert!(repo.run_quiver(&["read", "gbk"]).stdout.starts_with("=== gbk (1 line, guessed GBK) ===\n"));
}

#[test]
fn partial_reply_fills_the_byte_limit_without_exceeding_it() {
    const MAX_BYTES: usize = 32 << 10;
    let long_name = "n".repeat(200);
    let repo = Repo::new(&[(&long_name, &generate_numbered_lines(9000)), ("line", &"x".repeat(50_000))]);
    for files in [
        json!([long_name]),
        json!([{ "path": long_name, "offset": 95, "limit": 8000 }, "absent", "line"]),
        json!([{ "path": "line", "limit": 1 }]),
    ] {
        let reply_bytes = repo.call_tool_without_index("ops_read", json!({ "files": files })).text.len();
        assert!((MAX_BYTES - 150..=MAX_BYTES).contains(&reply_bytes), "{reply_bytes} bytes for {files}");
    }
}

#[test]
fn batch_shares_the_byte_limit_and_next_returns_the_exact_remainder() {
    let repo = Repo::new(&[("small", "whole\n")]);
    let names: Vec<String> = (0..31).map(|number| format!("large{number}")).collect();
    for name in &names {
        repo.write_file(name, generate_numbered_lines(400));
    }
    let files = names.iter().map(|name| json!({ "path": name, "offset": 11, "limit": 380 }));
    let mut arguments = json!({ "files": files.chain([json!("small")]).collect::<Vec<_>>() });
    let mut text_by_path = std::collections::BTreeMap::<String, String>::new();
    while !arguments.is_null() {
        let mut response = repo.call_tool_without_index("ops_read", arguments);
        assert!(response.text.len() <= 32 << 10, "{}", response.text.len());
        for file in response.structured_content["files"].as_array().unwrap() {
            assert_ne!(file["text"], "");
            *text_by_path.entry(file["path"].as_str().unwrap().into()).or_default() +=
                &format!("{}\n", file["text"].as_str().unwrap());
        }
        assert_eq!(text_by_path["small"], "whole\n");
        arguments = response.structured_content["next"].take();
        assert!(arguments.is_null() || response.text.contains(&arguments["files"].to_string()));
    }
    assert!(
        names
            .iter()
            .all(|name| text_by_path[name] == generate_numbered_lines(390)[generate_numbered_lines(10).len()..])
    );
}

#[test]
fn long_line_is_truncated_unless_read_alone() {
    let repo = Repo::new(&[("a", &format!("{}\nnext\n", "字".repeat(3000)))]);
    let text = repo.call_tool_without_index("ops_read", json!({ "path": "a" })).text;
    assert!(
        text.len() < 2300 && text.contains("字… (line truncated)\n2\tnext") && text.contains("offset 1, limit 1"),
        "{text}"
    );
    assert_eq!(read_single_file(&repo, json!({ "path": "a", "limit": 1 }))["text"], "字".repeat(3000));
}

#[test]
fn line_numbers_are_continuous_across_chunks() {
    let repo = Repo::new(&[]);
    let text: String = (1..=20_000).map(|number| format!("{number:>999}\n")).collect();
    repo.write_file("log", format!("\u{feff}{text}"));
    // Line 8,389 straddles the first boundary.
    for offset in [1, 8388, 8389, 8390, 16_778, -1] {
        let file = read_single_file(&repo, json!({ "path": "log", "offset": offset, "limit": 1 }));
        let number = if offset < 0 { 20_000 } else { offset };
        assert_eq!((&file["text"], &file["totalLines"]), (&json!(format!("{number:>999}")), &json!(20_000)));
    }
    repo.write_file("log", [text.as_bytes(), &encode_text("初始化数据库连接，失败时返回错误", "gbk")].concat());
    assert_eq!(
        read_single_file(&repo, json!({ "path": "log", "offset": -1 }))["text"],
        "初始化数据库连接，失败时返回错误"
    );
}

#[test]
fn binary_file_reports_its_mime_type() {
    let repo = Repo::new(&[]);
    repo.write_file("a.png", [&b"\x89PNG\r\n\x1a\n"[..], &[0; 100]].concat());
    repo.write_file("a.gz", [&b"\x1f\x8b\x08"[..], &[0; 2000]].concat());
    let text = |arguments| repo.call_tool_without_index("ops_read", arguments).text;
    assert!(text(json!({ "path": "a.png" })).contains("image/png, 108 B. To see it, use the host's image tool"));
    assert!(text(json!({ "path": "a.gz" })).contains("application/gzip, 2.0 KB (2003 bytes). Extract it first"));
    assert_eq!(
        text(json!({ "path": "a.png", "view": "hex", "limit": 1 })),
        "=== a.png (rows 1-1 of 7, hex) ===\n00000000  89 50 4e 47 0d 0a 1a 0a 00 00 00 00 00 00 00 00  .PNG............"
    );
}

#[test]
fn invalid_batch_entry_does_not_fail_other_entries() {
    let repo = Repo::create_indexed(&[("src/deep/Config.ts", "here\n")]);
    let files =
        json!(["lib/config.ts", "nothing", { "path": "src/deep/Config.ts", "encoding": "nope" }, "src/deep/Config.ts"]);
    let response = repo.assert_index_matches_scan("ops_read", json!({ "files": files }));
    let error = |index: usize| response.structured_content["files"][index]["error"].as_str().unwrap();
    assert_eq!([error(0), error(1)], ["no such file. Nearest: src/deep/Config.ts", "no such file"]);
    assert!(
        error(2).contains("`nope` is unknown")
            && response.structured_content["files"][3]["text"] == "here"
            && !response.is_error
    );
    assert!(repo.call_tool("ops_read", json!({ "files": vec!["a"; 33] })).expect_error().contains("from 1 to 32"));
    assert!(repo.call_tool("ops_read", json!({})).expect_error().contains("`files` is required"));
}

#[test]
fn argument_variants_are_normalized() {
    let repo = Repo::new(&[("a", "one\ntwo\n")]);
    for arguments in [
        json!({ "file_path": "a", "offset": "2" }),
        json!({ "files": "a", "offset": 2, "view": "" }),
        json!({ "files": r#"[{"path": "a", "offset": 2}]"# }),
        json!({ "files": { "files": [{ "path": "a", "offset": 2.0, "pages": null }] } }),
    ] {
        assert_eq!(repo.call_tool_without_index("ops_read", arguments).text, "=== a (lines 2-2 of 2) ===\n2\ttwo");
    }
}

#[test]
fn cli_output_is_not_truncated() {
    let repo = Repo::new(&[("a", &generate_numbered_lines(9000))]);
    assert_eq!(repo.run_quiver(&["read", "a"]).stdout.lines().count(), 9001);
    let output = repo.run_quiver(&["read", "--no-index", "--offset", "-1", "nothing", "a"]);
    assert_eq!((output.exit_code, &*output.stdout), (2, "=== a (lines 9000-9000 of 9000) ===\n9000\tline 9000\n"));
    assert_eq!(
        repo.run_quiver(&["read", "a", "--json"]).parse_json()["files"][0]["text"],
        generate_numbered_lines(9000).trim_end()
    );
}

#[test]
fn unreadable_text_and_documents_are_named() {
    let repo = Repo::new(&[]);
    let zip = [&b"PK\x03\x04"[..], &[0; 100]].concat();
    for (name, bytes, expected) in [
        ("a.docx", &zip[..], "a Word document, 104 B. Convert it"),
        ("a.zip", &zip, "a .zip archive"),
        ("a.bz2", b"BZh91AY&SY\xc1\xc0\x80\xe2", "a .bz2 archive"),
        ("utf32le", b"\xff\xfe\0\0a\0\0\0", "UTF-32 text, 8 B. Convert it"),
        ("utf32be", b"\0\0\xfe\xff\0\0\0a", "UTF-32 text"),
        ("utf16be", b"\0h\0i", "UTF-16BE without a BOM, 4 B. Set encoding: utf-16be"),
        ("no-nul", &encode_text("Привет", "utf-16le"), "UTF-16LE without a BOM. Set encoding: utf-16le"),
        ("cr", b"one\rtwo\r", "end in CR alone"),
        ("mixed", b"one\r\ntwo\rthree\n", "CR without LF does not count as a line end. The first is on line 2"),
        ("invalid", b"caf\xc3\xa9\n\x93a\n", "invalid in UTF-8 are shown as \u{fffd}, first on line 2"),
        ("surrogate", b"\xff\xfe\x3d\xd8a\0", "invalid in UTF-16LE"),
        ("jis", b"\x1b$BF|K\\\x1b(B\n", "Set encoding: iso-2022-jp"),
    ] {
        repo.write_file(name, bytes);
        let text = repo.call_tool_without_index("ops_read", json!({ "path": name })).text;
        assert!(text.contains(expected), "{text}");
        assert!(repo.run_quiver(&["read", name]).stderr.contains(expected), "{name}");
    }
    let forced = read_single_file(&repo, json!({ "path": "utf32le", "encoding": "utf-16le" }));
    assert_eq!((&forced["text"], &forced["encoding"]), (&json!(""), &json!("binary")));
    repo.write_file("valid", "\u{fffd}\r\n");
    assert!(!repo.call_tool_without_index("ops_read", json!({ "path": "valid" })).text.contains("Note"));
}

/// Extending a file allocates its blocks on Windows.
#[cfg(unix)]
#[test]
fn range_of_a_very_large_file_does_not_read_the_rest() {
    let repo = Repo::new(&[]);
    let write_sparse_file = |bytes: &[u8]| {
        repo.write_file("log", bytes);
        std::fs::File::options().write(true).open(repo.get_path("log")).unwrap().set_len(50 << 30).unwrap();
    };
    for label in ["utf-8", "utf-16le", "utf-16be"] {
        write_sparse_file(&encode_text(&format!("\u{feff}上\u{a05}\n{}", generate_numbered_lines(20)), label));
        let mut response = repo.call_tool_without_index("ops_read", json!({ "path": "log", "offset": 2, "limit": 10 }));
        assert!(response.text.starts_with("=== log (lines 2-11 of an unknown total"), "{}", response.text);
        let file = response.structured_content["files"][0].take();
        assert_eq!(file["text"], generate_numbered_lines(10).trim_end());
        assert_eq!((file.get("totalLines"), response.structured_content.get("next")), (None, None));
    }
    assert_eq!(read_single_file(&repo, json!({ "path": "log", "offset": 99, "limit": 1 }))["encoding"], "binary");

    write_sparse_file(format!("{}\n", "x".repeat(3 << 20)).repeat(4).as_bytes());
    let response = repo.call_tool_without_index("ops_read", json!({ "path": "log" }));
    assert_eq!(response.structured_content["next"]["files"], json!([{ "path": "log", "offset": 3 }]));
    write_sparse_file(b"one\ntwo\n");
    let output = repo.run_quiver(&["read", "-n", "1", "log"]);
    assert_eq!(output.stdout, "=== log (lines 1-1 of an unknown total) ===\n1\tone\n");
}

#[test]
fn symbol_in_a_file_with_a_nul_or_without_read_permission_is_not_reported_as_absent() {
    let repo = Repo::new(&[("zero_byte.rs", "fn f() { \"a\0b\" }\n")]);
    let read_symbol = |path| repo.call_tool_without_index("ops_read", json!({ "path": path, "symbol": "f" })).text;
    assert!(read_symbol("zero_byte.rs").contains("1\tfn f()"), "{}", read_symbol("zero_byte.rs"));
    #[cfg(unix)]
    {
        use std::os::unix::fs::PermissionsExt;
        repo.write_file("locked.rs", "fn f() {}\n");
        std::fs::set_permissions(repo.get_path("locked.rs"), std::fs::Permissions::from_mode(0o0)).unwrap();
        // The superuser can read any file.
        let expected = if std::fs::read(repo.get_path("locked.rs")).is_ok() { "fn f()" } else { "Permission denied" };
        assert!(read_symbol("locked.rs").contains(expected), "{}", read_symbol("locked.rs"));
    }
}
