//! Each replaced plugin's documented config loads when it is pasted under quiver's table.

use serde_json::{Map, Value, json};

use crate::repo::{Engine, Repo};

#[test]
fn dsh_everything_config_loads() {
    let program_directory = std::env::temp_dir();
    let keys = json!({
        "esPath": program_directory.join("es.exe"), "everythingPath": program_directory.join("Everything.exe"), "installDir": program_directory,
        "autoStart": true, "autoInstall": true, "httpAutoEnable": true, "maxResults": 100, "timeoutMs": 8000,
        "httpPort": 5151, "httpUsername": "me", "httpPassword": "swordfish",
    });
    assert_config_loads("find", keys, &[]);
    assert_config_loads("find", json!({ "esPath": "", "httpPort": 0, "httpUsername": "", "httpPassword": "" }), &[]);
}

#[test]
fn dsh_ops_config_loads() {
    let keys = json!({
        "enableShellTools": true, "publishBashTool": true, "promptPolicy": true, "extraGuidance": "",
        "toolCallTimeoutMs": 300_000, "required": false, "shellPolicy": "advise",
        "deniedHostTools": ["pwsh", "bash", "pwsh_persistent"], "binaryPath": "", "bashPath": "",
        "allowSystemShellFallback": true, "serverName": "fastctx",
    });
    assert_config_loads("ops", keys, &["allowSystemShellFallback", "serverName"]);
}

#[test]
fn internal_url_grep_config_loads() {
    let keys = json!({
        "grepMaxMatches": 50, "grepMaxLineBytes": 2000, "grepGitRank": true, "globMaxResults": 100,
        "searchMetaMaxBytes": 65_536, "rawOutputMaxBytes": 20_971_520, "graceMs": 3000, "stderrMaxBytes": 65_536,
        "timeoutMs": 30_000, "sampleOverCapGlobResults": false,
    });
    assert_config_loads("search", keys, &["rawOutputMaxBytes", "graceMs", "stderrMaxBytes"]);
}

#[test]
fn web_search_port_config_loads() {
    let order = "perplexity gemini anthropic codex xai zai exa tinyfish jina kagi tavily firecrawl brave kimi parallel \
                 synthetic searxng startpage duckduckgo ecosia google mojeek";
    let order: Vec<&str> = order.split(' ').collect();
    assert_config_loads("web", json!({ "order": order, "exclude": ["public"], "timeoutMs": 60_000 }), &[]);
}

#[test]
fn instruction_scan_config_loads() {
    let keys = json!({
        "scanCwd": true, "scanProject": true, "scanParents": false, "scanGlobal": true,
        "instructionFileCandidates": ["AGENTS.md", "CLAUDE.md"],
        "localInstructionFileCandidates": ["AGENTS.local.md", "CLAUDE.local.md"],
        "projectRootMarkers": [".git"], "dshHome": "~/.dsh", "maxBytes": 65_536, "maxSourceBytes": 1_048_576,
    });
    assert_config_loads("instructions", keys, &[]);
}

/// Loads `keys` from a host's `_meta.config`, then from the file. Asserts that only `obsolete_keys` get a notice.
#[track_caller]
fn assert_config_loads(table: &str, keys: Value, obsolete_keys: &[&str]) {
    let repo = Repo::new(&[]);
    let mut expected: Vec<_> =
        obsolete_keys.iter().map(|key| format!("`{table}.{key}` has no effect in quiver")).collect();
    expected.sort();
    let get_notices = |config: Value| {
        let mut engine = Engine::start(&mut repo.create_quiver_command(&["mcp", "--host", "--structured"]));
        let reply = engine.send_request("tools/list", json!({ "_meta": { "config": config } }));
        assert!(reply["result"]["tools"].is_array(), "{reply}");
        let notices = reply["result"]["_meta"]["notices"].as_array().into_iter().flatten();
        let mut notices: Vec<String> = notices.filter_map(Value::as_str).map(str::to_owned).collect();
        notices.sort();
        notices
    };
    assert_eq!(get_notices(json!({ table: keys })), expected);

    // JSON scalars and arrays are valid TOML values.
    let lines = keys.as_object().into_iter().flat_map(Map::iter).map(|(key, value)| format!("{key} = {value}\n"));
    repo.write_config(format!("[{table}]\n{}", lines.collect::<String>()));
    assert_eq!(get_notices(json!({})), expected);
}
