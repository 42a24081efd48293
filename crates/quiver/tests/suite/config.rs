use serde_json::json;

use crate::repo::{Engine, Repo};

#[test]
fn search_config_keys_take_effect() {
    let repo = Repo::create_committed(&[("a", "hit 0123456789 0123456789\n"), ("b", "hit\n"), ("c", "hit\n")]);
    repo.write_file("c", "hit!\n");
    repo.write_config("[search]\ngrepMaxMatches = 2\ngrepMaxLineBytes = 10\ngrepGitRank = false\nglobMaxResults = 1\n");
    let text = repo.assert_index_matches_scan("grep", json!({ "pattern": "hit" })).text;
    assert!(text.starts_with("Found 2 of 3 matches\n\na\nLine 1: hit 012345… (line truncated)\n\nb\n"), "{text}");
    assert_eq!(repo.assert_index_matches_scan("glob", json!({ "pattern": "?" })).get_paths().len(), 1);
}

#[test]
fn search_timeout_is_reported() {
    let repo = Repo::new(&[("a", &"aaaa bbbb cccc\n".repeat(4_000_000))]);
    repo.write_config("[search]\ntimeoutMs = 1\n");
    for context in [0, 1] {
        let response = repo.call_tool_without_index("grep", json!({ "pattern": r"\w{5}", "context": context }));
        assert!(response.expect_error().contains("timed out after 1 ms"));
    }
}

#[test]
fn config_file_is_parsed_in_utf8_and_utf16_with_bom() {
    let repo = Repo::new(&[]);
    let text = "\u{feff}# 设置\r\n\r\n[search]\r\ngraceMs = 1\r\n";
    for bytes in [text.as_bytes().to_vec(), text.encode_utf16().flat_map(u16::to_le_bytes).collect()] {
        repo.write_config(bytes);
        assert_eq!(
            repo.run_quiver(&["glob", "--no-index", "*"]).stderr,
            "quiver: `search.graceMs` has no effect in quiver\n"
        );
    }
}

#[test]
fn config_error_names_the_invalid_key_or_line() {
    let repo = Repo::new(&[]);
    for (toml, expected) in [
        (
            "[search]\ngrepMaxMatchs = 2",
            "unknown setting `search.grepMaxMatchs`. Did you mean `search.grepMaxMatches`?",
        ),
        ("grepMaxMatches = 2", "Did you mean `search.grepMaxMatches`?"),
        ("[serch]", "Did you mean `search`?"),
        ("[search]\ngrepMaxMatches = 0", "invalid `search.grepMaxMatches`"),
        ("[search]\ngrepGitRank = 'no'", "invalid `search.grepGitRank`"),
        ("[find]\nbackend = 's3cret'", "invalid `find.backend`: expected one of `auto`, `index`, `everything`"),
        ("[find]\nexclude = ['a', 1]", "invalid `find.exclude[1]`: expected a string"),
        ("[search]\nkey = s3cret", "config.toml: line 2"),
    ] {
        repo.write_config(toml);
        let output = repo.run_quiver(&["grep", "x"]);
        assert!(
            output.exit_code == 2 && output.stderr.contains(expected) && !output.stderr.contains("s3cret"),
            "{output:?}"
        );
    }
}

#[test]
fn host_settings_override_the_config_file() {
    let repo = Repo::new(&[("a", &"hit\n".repeat(10))]);
    repo.write_config("[search]\ngrepMaxMatches = 2\nsearchMetaMaxBytes = 300\n");
    let mut engine = Engine::start(&mut repo.create_quiver_command(&["mcp", "--host", "--structured", "--no-index"]));
    let response = engine.call_tool_with_meta(
        "grep",
        json!({ "pattern": "hit" }),
        json!({ "config": { "search": { "grepMaxMatches": 9 } } }),
    );
    let card = &response.meta["card"];
    assert_eq!(
        (response.get_match_locations().len(), &card["shape"], &card["truncated"]),
        (9, &json!("matches"), &json!(true))
    );
    assert!(card.to_string().len() <= 300 && card["files"][0]["matches"][0]["line"] == "hit", "{card}");
    let reply = engine.send_request("tools/list", json!({ "_meta": { "config": { "search": { "nope": 1 } } } }));
    assert!(reply["error"]["message"].as_str().unwrap().contains("search.nope"));
}

#[test]
fn host_layers_merge_with_config_file_secrets_and_flags() {
    let repo = Repo::new(&[]);
    repo.write_config(
        "[web]\nkeys.brave = 'file'\n[find]\nhttpPassword = 'file'\n[instructions]\nscanProject = true\n",
    );
    let meta = json!({
        "config": { "web": { "keys": { "kagi": "host" } }, "instructions": { "scanParents": true } },
        "settings": { "instructions": { "maxBytes": 9 } },
    });
    let mut engine = Engine::start(&mut repo.create_quiver_command(&["mcp", "--host", "--no-index"]));
    let result = engine.send_request("quiver/settings", json!({ "_meta": meta }))["result"].take();
    let find_item = |list: &str, field: &str, name: &str| {
        result[list].as_array().unwrap().iter().find(|item| item[field] == name).unwrap()
    };
    for id in ["brave", "kagi"] {
        assert_eq!(find_item("providers", "id", id)["hasKey"], true);
    }
    assert_eq!(find_item("findings", "topic", "web.keys")["message"], "set, from DSH");
    assert!(find_item("findings", "topic", "find.httpPassword")["message"].as_str().unwrap().ends_with("config.toml"));
    assert_eq!(result["values"]["instructions"]["scanProject"], false);
}
