use serde_json::{Value, json};

use crate::repo::{Engine, Repo};

fn list_tools(repo: &Repo, flags: &[&str]) -> Vec<Value> {
    let mut engine = Engine::start(repo.create_quiver_command(&["mcp", "--no-index"]).args(flags));
    engine.send_request("tools/list", json!({}))["result"]["tools"].as_array().unwrap().clone()
}

#[test]
fn schemas_fit_the_size_limit_and_the_dsh_subset() {
    fn assert_supported_keywords(schema: &Value) {
        for (keyword, value) in schema.as_object().unwrap() {
            match &**keyword {
                "properties" => {
                    for property in value.as_object().unwrap().values() {
                        assert_supported_keywords(property);
                    }
                }
                "oneOf" => {
                    for variant in value.as_array().unwrap() {
                        assert_supported_keywords(variant);
                    }
                }
                "items" => assert_supported_keywords(value),
                "type" | "description" => assert!(value.is_string() && !value.to_string().contains("{{"), "{schema}"),
                "enum" => assert!(schema["type"].is_string(), "{schema}"),
                "required" => {}
                _ => panic!("{keyword} in {schema}"),
            }
        }
    }
    let tools = list_tools(&Repo::new(&[]), &["--structured", "--mode", "full-access"]);
    for tool in &tools {
        assert_supported_keywords(&tool["inputSchema"]);
        assert_supported_keywords(&tool["outputSchema"]);
    }
    let to_model_definition = |tool: &Value| json!({ "name": tool["name"], "description": tool["description"], "parameters": tool["inputSchema"] });
    let total_bytes: usize = tools.iter().map(|tool| to_model_definition(tool).to_string().len()).sum();
    assert!(tools.len() == 9 && total_bytes <= 6500, "{total_bytes}");
}

#[test]
fn results_are_text_only_without_structured_flag() {
    let repo = Repo::new(&[("a", "hit\n")]);
    let tools = list_tools(&repo, &["--tools", "glob"]);
    assert!(
        tools.len() == 1 && tools[0].get("outputSchema").is_none() && tools[0]["annotations"]["readOnlyHint"] == true
    );
    let response = Engine::start(&mut repo.create_quiver_command(&["mcp", "--no-index"]))
        .call_tool("glob", json!({ "pattern": "a" }));
    assert_eq!((&*response.text, response.structured_content, response.meta), ("a", json!(null), json!(null)));
    assert!(repo.run_quiver(&["mcp", "--tools", "grpe"]).stderr.contains("Did you mean `grep`?"));
}

#[test]
fn request_meta_is_honoured_only_in_host_mode() {
    let repo = Repo::new(&[("here", ""), ("../elsewhere/there", "")]);
    let run_glob = |flags: &[&str]| {
        let mut engine = Engine::start(repo.create_quiver_command(&["mcp", "--no-index"]).args(flags));
        engine
            .call_tool_with_meta(
                "glob",
                json!({ "pattern": "*" }),
                json!({ "root": repo.base_directory.join("elsewhere") }),
            )
            .text
    };
    assert_eq!([run_glob(&[]), run_glob(&["--host"])], ["here", "there"]);
}

#[test]
fn card_of_a_file_list_counts_files_and_not_lines() {
    let repo = Repo::new(&[("a", "hit\nhit\n"), ("b", "hit\n")]);
    let mut engine = Engine::start(&mut repo.create_quiver_command(&["mcp", "--host", "--no-index"]));
    let response = engine.call_tool("grep", json!({ "pattern": "hit", "output": "count", "limit": 1 }));
    assert_eq!(response.meta["card"], json!({ "shape": "paths", "paths": ["a"], "truncated": true, "total": 2 }));
}

#[test]
fn root_comes_from_the_client_roots_list() {
    let repo = Repo::new(&[("with space/a", "")]);
    let mut engine =
        Engine::with_capabilities(&mut repo.create_quiver_command(&["mcp", "--no-index"]), json!({ "roots": {} }));
    let request = engine.receive_message();
    let uri = url::Url::from_file_path(repo.get_path("with space")).unwrap().to_string();
    engine.send_message(json!({ "id": request["id"], "result": { "roots": [{ "uri": uri }] } }));
    assert_eq!(
        (&request["method"], &*engine.call_tool("glob", json!({ "pattern": "*" })).text),
        (&json!("roots/list"), "a")
    );
}

#[test]
fn malformed_request_returns_a_parse_error() {
    let repo = Repo::new(&[]);
    let mut engine = Engine::start(&mut repo.create_quiver_command(&["mcp", "--no-index"]));
    for value in [r#""\ud83d""#.to_owned(), "[".repeat(200) + &"]".repeat(200)] {
        let params = format!(r#"{{"name":"grep","arguments":{{"pattern":{value}}}}}"#);
        engine.send_line(&format!(r#"{{"jsonrpc":"2.0","id":77,"method":"tools/call","params":{params}}}"#));
        let reply = engine.receive_message();
        assert_eq!((&reply["id"], &reply["error"]["code"]), (&json!(77), &json!(-32700)));
    }
}
