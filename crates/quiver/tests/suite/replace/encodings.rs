//! Non-ASCII text is not written into an encoding that is only a guess.

use std::fs;

use serde_json::json;

use crate::read::encode_text;
use crate::repo::{CommandOutput, Engine, Repo};

/// "Schlüssel für größere Türen ändern", in code page 850.
const CP850_LINE: &[u8] = b"Der Schl\x81ssel f\x81r gr\x94\xe1ere T\x81ren, \x84ndern\n";

fn run_in_locale(repo: &Repo, locale: &str, arguments: &[&str]) -> CommandOutput {
    CommandOutput::from_command(repo.create_quiver_command(arguments).env("LC_ALL", locale))
}

#[test]
fn non_ascii_replacement_in_a_guessed_encoding_is_refused() {
    let bytes = CP850_LINE.repeat(20);
    let repo = Repo::new(&[]);
    repo.write_file("a", &bytes);
    for locale in ["C", "en_US.UTF-8", "de_DE.UTF-8", "de_DE.ISO-8859-1"] {
        for pattern in ["Schl", "Schl.ssel", "Schl|é"] {
            let output = run_in_locale(&repo, locale, &["replace", "--no-index", pattern, "Sül"]);
            assert!(output.exit_code == 2 && output.stderr.contains("Set encoding"), "{locale} {pattern}: {output:?}");
        }
    }
    assert_eq!(fs::read(repo.get_path("a")).unwrap(), bytes);
    assert_eq!(run_in_locale(&repo, "C", &["replace", "--no-index", "Der", "Ein"]).exit_code, 0);
}

#[test]
fn non_ascii_match_confirms_the_guess_for_its_own_file_only() {
    let repo = Repo::new(&[]);
    repo.write_file("a", encode_text("// 初始化数据库连接，失败时返回错误 old\n", "gbk"));
    repo.write_file("b", encode_text("// 读取配置文件，并且检查每个选项是否有效 old\n", "gbk"));
    let output = run_in_locale(&repo, "C", &["replace", "--no-index", "数据库|old", "网络"]);
    assert!(output.exit_code == 2 && output.stderr.contains("\nb: ") && !output.stderr.contains("\na: "), "{output:?}");
    assert_eq!(run_in_locale(&repo, "C", &["replace", "--no-index", "数据库", "网络"]).exit_code, 0);
    assert_eq!(fs::read(repo.get_path("a")).unwrap(), encode_text("// 初始化网络连接，失败时返回错误 old\n", "gbk"));
}

#[test]
fn guess_that_equals_the_locale_or_the_setting_is_written() {
    for (locale, setting, label, word) in [
        ("zh_CN.UTF-8", "", "gbk", "鉴权"),
        ("ja_JP.UTF-8", "", "shift_jis", "設定を読み込む"),
        ("ru_RU.CP1251", "", "windows-1251", "счетчик"),
        ("ko_KR.UTF-8", "gbk", "gbk", "鉴权"),
    ] {
        let repo = Repo::new(&[]);
        repo.write_config(format!("[search]\nlegacyEncoding = '{setting}'\n"));
        repo.write_file("a.c", encode_text(&format!("old; // {word}\n"), label));
        assert!(run_in_locale(&repo, locale, &["read", "a.c"]).stdout.contains(word), "{locale}");
        assert_eq!(run_in_locale(&repo, locale, &["replace", "--no-index", "old", word]).exit_code, 0, "{locale}");
        assert_eq!(fs::read(repo.get_path("a.c")).unwrap(), encode_text(&format!("{word}; // {word}\n"), label));
    }
}

#[test]
fn index_answers_clients_in_every_locale() {
    let repo = Repo::new(&[]);
    let bytes = encode_text("int a; // 鉴权鉴权\n", "gbk");
    repo.write_file("a.c", &bytes);
    assert_eq!(run_in_locale(&repo, "ru_RU.UTF-8", &["index"]).exit_code, 0);
    let mut decodings = std::collections::BTreeSet::new();
    for locale in ["C", "zh_CN.UTF-8", "zh_TW.UTF-8", "ko_KR.UTF-8", "ja_JP.UTF-8", "ru_RU.UTF-8", "th_TH.UTF-8"] {
        let mut engine = Engine::start(repo.create_quiver_command(&["mcp", "--structured"]).env("LC_ALL", locale));
        let file = engine.call_tool("ops_read", json!({ "files": [{ "path": "a.c" }] })).structured_content["files"][0]
            .clone();
        let line = file["text"].as_str().unwrap().trim_end().to_owned();
        let response = engine.call_tool("grep", json!({ "pattern": line, "literal": true }));
        assert_eq!(
            (&response.structured_content["source"], &response.structured_content["total"]),
            (&json!("index"), &json!(1)),
            "{locale}: {line}"
        );
        decodings.insert(line);
    }
    assert!(decodings.len() >= 3, "the locales must decode the file differently: {decodings:?}");
}

#[test]
fn invalid_legacy_encoding_is_named() {
    let repo = Repo::new(&[]);
    repo.write_config("[search]\nlegacyEncoding = 'utf-16le'\n");
    assert!(repo.run_quiver(&["grep", "--no-index", "x"]).stderr.contains("invalid `search.legacyEncoding`"));
}
