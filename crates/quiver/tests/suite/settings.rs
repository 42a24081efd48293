//! The requests of a host's settings page.

use std::fs;

use serde_json::{Value, json};

use crate::repo::{Engine, Repo};

fn start_host_engine(repo: &Repo) -> Engine {
    Engine::start(repo.create_quiver_command(&["mcp", "--host", "--no-index"]).env("TAVILY_API_KEY", "s3cret-variable"))
}

fn read_config(repo: &Repo) -> String {
    fs::read_to_string(repo.base_directory.join("quiver/config.toml")).unwrap()
}

#[test]
fn settings_report_key_presence_without_secrets() {
    let repo = Repo::new(&[]);
    repo.write_config("[web]\nkeys.brave = 's3cret-file'\nbaseUrls.searxng = 'http://me:s3cret-login@127.0.0.1:1'\n");
    let meta = json!({ "credentials": { "EXA_API_KEY": "s3cret-host" } });
    let reply = start_host_engine(&repo).send_request("quiver/settings", json!({ "_meta": meta }));
    assert!(!reply.to_string().contains("s3cret"), "{reply}");
    let providers = reply["result"]["providers"].as_array().unwrap();
    for id in ["brave", "tavily", "exa"] {
        assert!(providers.iter().any(|provider| provider["id"] == id && provider["hasKey"] == true), "{id}");
    }
    assert_eq!(reply["result"]["values"]["instructions"]["scanParents"], true);
}

#[test]
fn disk_request_returns_only_disk_status() {
    assert_eq!(
        start_host_engine(&Repo::new(&[])).send_request("quiver/disk", json!({}))["result"],
        json!({ "disk": null })
    );
}

#[test]
fn settings_methods_require_host_mode() {
    let repo = Repo::new(&[]);
    let mut engine = Engine::start(&mut repo.create_quiver_command(&["mcp", "--no-index"]));
    for method in
        ["quiver/settings", "quiver/coverage", "quiver/index", "quiver/disk", "quiver/reload", "quiver/repair"]
    {
        assert_eq!(engine.send_request(method, json!({}))["error"]["code"], -32601);
    }
}

#[test]
fn coverage_is_saved_and_the_rest_of_the_file_is_kept() {
    let repo = Repo::new(&[]);
    repo.write_config("# Mine.\r\n[find]\r\nmaxResults = 5 # few\r\n");
    let reply = start_host_engine(&repo).send_request("quiver/coverage", json!({ "exclude": ["cache"] }));
    assert_eq!(reply["result"]["values"]["find"]["exclude"], json!(["cache"]), "{reply}");
    assert_eq!(read_config(&repo), "# Mine.\r\n[find]\r\nmaxResults = 5 # few\r\nexclude = [\"cache\"]\r\n");
}

#[test]
fn coverage_rejects_invalid_file_or_value_without_writing() {
    let repo = Repo::new(&[]);
    let mut engine = start_host_engine(&repo);
    for (text, params, expected) in [
        ("[web]\nkeys.brave = s3cret\n", json!({ "exclude": ["cache"] }), "line 2"),
        ("[find]\nrots = []\n", json!({ "exclude": ["cache"] }), "`find.rots`"),
        ("[find]\n", json!({ "roots": "one" }), "`find.roots`"),
    ] {
        repo.write_config(text);
        let message = engine.send_request("quiver/coverage", params)["error"]["message"].to_string();
        assert!(message.contains(expected) && !message.contains("s3cret"), "{message}");
        assert_eq!(read_config(&repo), text);
    }
}

/// Sends `quiver/coverage`, and asserts that it succeeds.
fn save_coverage(engine: &mut Engine, params: Value) {
    let reply = engine.send_request("quiver/coverage", params);
    assert!(reply["error"].is_null(), "{reply}");
}

#[test]
fn coverage_refuses_a_new_root_that_is_missing_and_keeps_a_stored_one() {
    let repo = Repo::new(&[("present/a", "")]);
    let [unmounted, present, missing] = ["unmounted", "present", "missing"].map(|name| repo.get_path(name));
    let original = format!("[find]\nroots = {}\n", json!([unmounted]));
    repo.write_config(&original);
    let mut engine = start_host_engine(&repo);
    let error = engine.send_request("quiver/coverage", json!({ "roots": [unmounted, missing] }))["error"].take();
    assert_eq!(error["data"]["setting"], "find.roots", "{error}");
    assert_eq!(error["data"]["entryIndex"], 1);
    assert_eq!(read_config(&repo), original);

    let reply = engine.send_request("quiver/coverage", json!({ "roots": [unmounted, present] }));
    let findings = reply["result"]["findings"].as_array().unwrap();
    assert_eq!(findings.iter().find(|finding| finding["topic"] == "find.roots").unwrap()["level"], "problem");
}

#[test]
fn doctor_lists_only_the_settings_that_the_user_set() {
    let repo = Repo::new(&[]);
    let list_search_settings = |config: &str| {
        repo.write_config(config);
        let report = repo.run_quiver(&["doctor"]).stdout;
        Vec::from_iter(
            report.lines().filter_map(|line| Some(line.split_once(" search.")?.1.split(',').next()?.to_owned())),
        )
    };
    assert_eq!(list_search_settings(""), [""; 0]);
    assert_eq!(list_search_settings("[search]\ntimeoutMs = 5000"), ["timeoutMs: 5000"]);
}

#[test]
fn coverage_keeps_comments_and_layout() {
    let repo = Repo::new(&[]);
    let mut engine = start_host_engine(&repo);
    let commented = "[find]\nexclude = [ # open\n  # above a\n  'a', # after a\n  'b' # after b\n  # close\n] # end\n";
    for (original, entries, expected) in [
        (
            commented,
            json!(["a", "b", "c"]),
            "[find]\nexclude = [ # open\n  # above a\n  'a', # after a\n  'b', # after b\n  \"c\",\n  # close\n] # end\n",
        ),
        (
            commented,
            json!(["b", "a"]),
            "[find]\nexclude = [ # open\n  'b', # after b\n  # above a\n  'a', # after a\n  # close\n] # end\n",
        ),
        (
            commented,
            json!(["b"]),
            "[find]\nexclude = [ # open\n  # above a\n  # after a\n  'b', # after b\n  # close\n] # end\n",
        ),
        (
            commented,
            json!([]),
            "[find]\nexclude = [ # open\n  # above a\n  # after a\n  # after b\n  # close\n] # end\n",
        ),
        ("find.exclude = ['a', # one\n 'b']\n", json!(["b", "a"]), "find.exclude = [\n 'b',\n 'a', # one\n]\n"),
        ("find = { exclude = ['a'] } # end\n", json!(["c", "a"]), "find = { exclude = [\"c\", 'a'] } # end\n"),
        ("[find]\r\n# LF\nexclude = ['a'] # end\r\n", json!(["b"]), "[find]\r\n# LF\nexclude = [\"b\"] # end\r\n"),
    ] {
        repo.write_config(original);
        save_coverage(&mut engine, json!({ "exclude": entries }));
        assert_eq!(read_config(&repo), expected);
    }
}

#[test]
fn coverage_keeps_bom_and_encoding() {
    let repo = Repo::new(&[]);
    let mut engine = start_host_engine(&repo);
    let encoders: [fn(&str) -> Vec<u8>; 3] = [
        |text| format!("\u{feff}{text}").into_bytes(),
        |text| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
        |text| text.chars().map(|character| u8::try_from(character).unwrap()).collect(),
    ];
    for encode in encoders {
        let create_config =
            |list: &str| encode(&format!("# un café, s'il vous plaît\r\n[find]\r\nexclude = {list}\r\n"));
        repo.write_config(create_config("[]"));
        for list in [r#"["été", "cache"]"#, r#"["été"]"#] {
            save_coverage(&mut engine, json!({ "exclude": serde_json::from_str::<Value>(list).unwrap() }));
            assert_eq!(fs::read(repo.base_directory.join("quiver/config.toml")).unwrap(), create_config(list));
        }
    }
}

#[cfg(unix)]
#[test]
fn coverage_keeps_mode_owner_and_links() {
    use std::os::unix::fs::{MetadataExt, PermissionsExt, chown, symlink};

    let repo = Repo::new(&[("dotfiles/quiver.toml", "[find]\n")]);
    let target = repo.get_path("dotfiles/quiver.toml");
    let link = repo.base_directory.join("quiver/config.toml");
    repo.write_config("");
    fs::remove_file(&link).unwrap();
    symlink(&target, &link).unwrap();
    fs::hard_link(&target, repo.get_path("hard-link.toml")).unwrap();
    fs::set_permissions(&target, fs::Permissions::from_mode(0o664)).unwrap();
    // Only root can change the owner.
    _ = chown(&target, Some(1234), Some(1234));
    let get_attributes = || fs::metadata(&target).map(|file| (file.mode(), file.uid(), file.gid())).unwrap();
    let expected = get_attributes();

    save_coverage(&mut start_host_engine(&repo), json!({ "exclude": ["cache"] }));
    assert_eq!(get_attributes(), expected);
    assert!(link.is_symlink());
    assert_eq!(fs::read_to_string(repo.get_path("hard-link.toml")).unwrap(), "[find]\nexclude = [\"cache\"]\n");
}

#[test]
fn coverage_is_refused_if_the_list_is_not_the_expected_one() {
    let repo = Repo::new(&[]);
    let mut engine = start_host_engine(&repo);
    repo.write_config("[find]\nexclude = ['manual']\n");
    let reply = engine.send_request("quiver/coverage", json!({ "exclude": ["card"], "expected": { "exclude": [] } }));
    assert_eq!(reply["error"]["message"], r#"`find.exclude` was changed elsewhere, to ["manual"]"#);
    assert_eq!(read_config(&repo), "[find]\nexclude = ['manual']\n");
}

#[test]
fn concurrent_saves_from_several_engines_lose_no_entry() {
    let repo = Repo::new(&[]);
    repo.write_config("");
    let append_entries = |mut engine: Engine, prefix: &str| {
        let mut saved_count = 0;
        while saved_count < 5 {
            let expected =
                engine.send_request("quiver/reload", json!({}))["result"]["values"]["find"]["exclude"].take();
            let mut entries = expected.as_array().unwrap().clone();
            entries.push(format!("{prefix}{saved_count}").into());
            let params = json!({ "exclude": entries, "expected": { "exclude": expected } });
            match engine.send_request("quiver/coverage", params)["error"]["message"].as_str() {
                Some(message) => assert!(message.contains("changed elsewhere"), "{message}"),
                None => saved_count += 1,
            }
        }
    };
    std::thread::scope(|scope| {
        for prefix in ["a", "b", "c"] {
            let engine = start_host_engine(&repo);
            scope.spawn(move || append_entries(engine, prefix));
        }
    });
    let stored: Value = toml::from_str(&read_config(&repo)).unwrap();
    assert_eq!(stored["find"]["exclude"].as_array().unwrap().len(), 15, "{stored}");
}

#[test]
fn reload_applies_a_valid_file_and_reports_an_invalid_one() {
    let repo = Repo::new(&[]);
    let mut engine = start_host_engine(&repo);
    for (text, is_valid) in [("[ops]\nenableShellTools = false\n", true), ("[ops\n", false)] {
        repo.write_config(text);
        let result = engine.send_request("quiver/reload", json!({}))["result"].take();
        assert_eq!(result["values"]["ops"]["enableShellTools"], false);
        assert_eq!(result["configError"].is_null(), is_valid, "{result}");
    }
}

#[test]
fn repair_keeps_valid_values_and_fails_closed() {
    let repo = Repo::new(&[]);
    let mut engine = start_host_engine(&repo);
    let restrictive_ops = json!({
        "enableShellTools": false, "publishBashTool": false, "shellPolicy": "deny-host-shell", "autoInstall": false,
    });
    for (stored, expected, invalid_path) in [
        (
            json!({ "ops": { "enableShellTools": false }, "web": { "order": ["bingo"], "exclude": ["brave"] } }),
            json!({ "ops": { "enableShellTools": false }, "web": { "exclude": ["brave"] } }),
            "web.order",
        ),
        (json!({ "ops": { "promptPolicy": "no" } }), json!({}), "ops.promptPolicy"),
        (
            json!({ "ops": { "shellPolicy": "deny" } }),
            json!({ "ops": { "shellPolicy": "deny-host-shell" } }),
            "ops.shellPolicy",
        ),
        (json!({ "ops": { "enableShellTool": false } }), json!({ "ops": restrictive_ops }), "ops.enableShellTool"),
        (json!({ "ops": "off" }), json!({ "ops": restrictive_ops }), "ops"),
    ] {
        let result = engine.send_request("quiver/repair", json!({ "settings": stored }))["result"].take();
        assert_eq!(result["settings"], expected);
        let message = result["invalid"][invalid_path]["message"].as_str().unwrap();
        assert!(message.contains(&format!("`{invalid_path}")), "{message}");
    }
    let result = engine.send_request("quiver/repair", json!({ "settings": 3 }))["result"].take();
    assert_eq!(result["settings"]["ops"], restrictive_ops);
    assert!(
        engine.send_request("tools/list", json!({ "_meta": { "settings": result["settings"] } }))["error"].is_null()
    );
}
