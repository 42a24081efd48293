//! Every argument of the tools that only read is honoured or refused, in every form of the call.

use std::collections::BTreeSet;

use quiver_http::testing::{MockResponse, MockServer};
use serde_json::{Value, json};

use self::ArgumentEffect::{Honoured, Noted, Refused, Satisfied};
use crate::pdf::{build_pdf, build_text_stream};
use crate::repo::{Engine, Repo, ToolResponse};

/// The tools whose arguments are tested in their own modules.
const WRITING_TOOLS: [&str; 3] = ["ops_replace", "ops_bash", "ops_job"];
const SOURCE: &str = "// café\nfn needle() {}\nfn needles() {}\nfn NEEDLE() {}\n// needle\n// needless\n";
const PATCH: &str =
    "diff --git a/a.rs b/a.rs\n--- a/a.rs\n+++ b/a.rs\n@@ -1 +1,3 @@\n-needles\n+needle\n+NEEDLES\n+needless\n";
const URL: &str = "pr://o/r/1/diff/all";

/// The effect of adding an argument to a call.
#[derive(Clone, Copy, Debug, PartialEq)]
enum ArgumentEffect {
    /// The result changes.
    Honoured,
    /// The call fails.
    Refused,
    /// The result is right without the argument, and a note says that it does not apply.
    Noted,
    /// The result already is what the argument asks for.
    Satisfied,
}

/// The effect of each argument of a tool on each form of the call, in the order of `forms`.
struct EffectTable<const FORM_COUNT: usize> {
    tool: &'static str,
    forms: [Value; FORM_COUNT],
    rows: Vec<(&'static str, Value, [ArgumentEffect; FORM_COUNT])>,
}

struct Fixture {
    engine: Engine,
    tested_arguments: BTreeSet<String>,
    mismatches: Vec<String>,
    _repo: Repo,
    _server: MockServer,
}

#[test]
fn every_argument_is_honoured_or_refused_in_every_form() {
    let mut fixture = Fixture::new();
    let grep_cursor = fixture.get_cursor("grep", json!({ "pattern": "needle[^x]", "path": "src", "limit": 1 }));
    let glob_cursor = fixture.get_cursor("glob", json!({ "pattern": "*", "path": "src", "limit": 1 }));
    fixture.check_table(build_grep_table(&grep_cursor));
    fixture.check_table(build_glob_table(&glob_cursor));
    fixture.check_table(build_read_table());
    fixture.check_table(build_find_table());
    fixture.check_table(build_web_table());
    fixture.check_table(build_instructions_table());
    assert!(fixture.mismatches.is_empty(), "{}", fixture.mismatches.join("\n"));

    for entry in quiver_tools::TOOL_REGISTRY.iter().filter(|entry| !WRITING_TOOLS.contains(&entry.name)) {
        for name in list_properties(&Value::Object(entry.input_schema.clone())) {
            let argument = format!("{}.{name}", entry.name);
            assert!(fixture.tested_arguments.contains(&argument), "no table has a row for {argument}");
        }
    }
}

#[test]
fn contradictory_or_invalid_argument_is_refused() {
    let mut fixture = Fixture::new();
    let mut accepted = Vec::new();
    for (tool, arguments, expected) in [
        ("grep", json!({ "pattern": "x", "ignoreCase": true, "case_sensitive": true }), "`ignoreCase`"),
        ("grep", json!({ "pattern": "x", "recursive": false }), "`recursive`"),
        ("grep", json!({ "pattern": "x", "output": "definitions", "multiline": true }), "`multiline`"),
        ("glob", json!({ "pattern": "*", "hidden": false }), "`hidden`"),
        ("glob", json!({ "pattern": "*", "ignored": true, "respect_git_ignore": true }), "`ignored`"),
        ("ops_read", json!({ "files": ["src/a.rs"], "path": "src/b.py" }), "`path`"),
        ("ops_read", json!({ "files": ["src/a.rs"], "paths": ["src/b.py"] }), "`files`"),
        ("ops_read", json!({ "path": "src/a.rs", "offset": 1, "start_line": 2 }), "`offset`"),
        ("ops_read", json!({ "path": "src/a.rs", "offset": 1, "lines": "2-3" }), "`offset`"),
        ("ops_read", json!({ "path": "src/a.rs", "limit": 1, "end_line": 3 }), "`limit`"),
        ("ops_read", json!({ "path": "a.pdf", "pages": "1", "encoding": "utf-8" }), "`encoding`"),
        ("everything_search", json!({ "query": "a", "maxResults": "many" }), "`maxResults`"),
        ("everything_search", json!({ "query": "a", "maxResults": -1 }), "`maxResults`"),
        ("everything_search", json!({ "query": "a", "offset": -1 }), "`offset`"),
    ] {
        let response = fixture.engine.call_tool(tool, arguments.clone());
        if !is_refusal(&response) || !response.text.contains(expected) {
            accepted.push(format!("{tool} {arguments}: {}", response.text));
        }
    }
    assert!(accepted.is_empty(), "{}", accepted.join("\n"));
}

#[test]
fn type_error_names_the_argument_its_json_type_and_the_value() {
    let repo = Repo::new(&[]);
    let mut engine = Engine::start(&mut repo.create_quiver_command(&["mcp", "--no-index"]));
    for (tool, arguments, expected) in [
        ("glob", json!({ "pattern": "*", "limit": "many" }), r#"`limit`: expected a whole number, not "many""#),
        ("glob", json!({ "pattern": "*", "limit": -1 }), "`limit`: expected a whole number, 0 or more, not -1"),
        ("glob", json!({ "pattern": "*", "ignored": 2 }), "`ignored`: expected true or false, not 2"),
        ("glob", json!({ "pattern": "*", "path": { "a": 1 } }), r#"`path`: expected a string, not {"a":1}"#),
        ("glob", json!({ "pattern": "*", "sort": "x" }), r#"`sort`: expected one of `modified`, `path`, not "x""#),
        ("glob", json!({ "pattern": true }), "`pattern`: expected a string or a list of strings"),
        ("ops_read", json!({ "files": ["a", 7] }), "`files[1]`: expected an object with `path`, not 7"),
    ] {
        assert_eq!(engine.call_tool(tool, arguments).expect_error(), format!("invalid {expected}"));
    }
}

#[test]
fn argument_filled_with_a_default_leaves_the_result_unchanged() {
    let mut fixture = Fixture::new();
    let mut mismatches = Vec::new();
    for (tool, mut arguments, name, value) in [
        ("grep", json!({ "pattern": "needle", "output_mode": "files_with_matches" }), "-n", json!(false)),
        ("ops_read", json!({ "path": "src/a.rs", "start_line": 2, "end_line": 3 }), "limit", json!(2000)),
        ("everything_search", json!({ "query": "item", "countOnly": true }), "maxResults", json!(0)),
        ("everything_search", json!({ "query": "item" }), "maxResults", json!(0)),
        ("web_search", json!({ "query": "needle" }), "limit", json!(0)),
    ] {
        let baseline = fixture.engine.call_tool(tool, arguments.clone());
        arguments[name] = value;
        let response = fixture.engine.call_tool(tool, arguments.clone());
        if classify_effect(&baseline, &response) != Satisfied {
            mismatches.push(format!("{tool} {arguments}: {}", response.text));
        }
    }
    assert!(mismatches.is_empty(), "{}", mismatches.join("\n"));
}

#[cfg(unix)]
#[test]
fn include_matches_a_named_link_by_its_own_name() {
    let repo = Repo::create_indexed(&[("docs/guide.txt", "x\n")]);
    std::os::unix::fs::symlink("docs/guide.txt", repo.get_path("README.md")).unwrap();
    let response =
        repo.assert_index_matches_scan("grep", json!({ "pattern": "x", "path": "README.md", "include": "*.md" }));
    assert_eq!(response.get_match_locations(), ["README.md:1"], "{}", response.text);
}

#[test]
fn include_narrows_each_of_several_paths() {
    let repo = Repo::create_indexed(&[("a/x.rs", "x\n"), ("b/sub/y.rs", "x\n"), ("c.py", "x\n")]);
    let run_grep = |path: Value, include| {
        repo.assert_index_matches_scan("grep", json!({ "pattern": "x", "path": path, "include": include }))
    };
    assert_eq!(run_grep(json!(["a", "b"]), "sub").get_match_locations(), ["b/sub/y.rs:1"]);
    assert_eq!(run_grep(json!("b/sub/y.rs"), "b/**/*.rs").get_match_locations(), ["b/sub/y.rs:1"]);
    let response = run_grep(json!(["a/x.rs", "c.py"]), "*.rs");
    assert_eq!(response.get_match_locations(), ["a/x.rs:1"]);
    assert!(response.text.contains("leaves out c.py"), "{}", response.text);
}

fn build_grep_table(cursor: &Value) -> EffectTable<6> {
    let forms = [
        json!({ "pattern": "needle[^x]", "path": "src" }),
        json!({ "pattern": "needle[^x]", "path": "src/a.rs" }),
        json!({ "pattern": "needle[^x]", "path": "src/*.{rs,py}" }),
        json!({ "pattern": "needle[^x]", "path": URL }),
        json!({ "pattern": "needle[^x]", "path": "src", "output": "count" }),
        json!({ "pattern": "needle[^x]", "path": "src", "cursor": cursor }),
    ];
    let query = [Honoured, Honoured, Honoured, Honoured, Honoured, Refused];
    let context = [Honoured, Honoured, Honoured, Honoured, Noted, Refused];
    let filter = [Honoured, Refused, Honoured, Refused, Honoured, Refused];
    let visibility = [Honoured, Satisfied, Honoured, Satisfied, Honoured, Refused];
    let rows = vec![
        ("pattern", json!("NEEDLE"), query),
        ("path", json!("src/b.py"), query),
        ("include", json!("*.py"), [Honoured, Refused, Refused, Refused, Honoured, Refused]),
        ("exclude", json!("a.rs"), filter),
        ("type", json!("py"), filter),
        ("ignoreCase", json!(true), query),
        ("literal", json!(true), query),
        ("multiline", json!(true), query),
        ("word", json!(true), query),
        ("context", json!(1), context),
        ("before", json!(1), context),
        ("after", json!(1), context),
        ("hidden", json!(true), visibility),
        ("ignored", json!(true), visibility),
        ("output", json!("definitions"), [Honoured, Honoured, Honoured, Noted, Honoured, Refused]),
        ("limit", json!(1), [Honoured; 6]),
        ("cursor", cursor.clone(), [Honoured, Refused, Refused, Refused, Refused, Satisfied]),
        ("exactTotal", json!(true), [Satisfied; 6]),
        ("save", json!(true), [Honoured; 6]),
        ("encoding", json!("utf-16le"), [Honoured, Honoured, Honoured, Refused, Honoured, Refused]),
    ];
    EffectTable { tool: "grep", forms, rows }
}

fn build_glob_table(cursor: &Value) -> EffectTable<2> {
    let forms = [json!({ "pattern": "*", "path": "src" }), json!({ "pattern": "*", "path": "src", "cursor": cursor })];
    let rows = vec![
        ("pattern", json!("*.py"), [Honoured, Refused]),
        ("path", json!("."), [Honoured, Refused]),
        ("path", json!("src/a.rs"), [Refused; 2]),
        ("path", json!(URL), [Refused; 2]),
        ("sort", json!("path"), [Honoured, Refused]),
        ("ignored", json!(false), [Honoured, Refused]),
        ("limit", json!(1), [Honoured; 2]),
        ("cursor", cursor.clone(), [Honoured, Satisfied]),
    ];
    EffectTable { tool: "glob", forms, rows }
}

fn build_read_table() -> EffectTable<8> {
    let forms = [
        json!({ "path": "src/a.rs" }),
        json!({ "path": "src/a.rs:2-4" }),
        json!({ "path": "src" }),
        json!({ "path": "a.pdf" }),
        json!({ "path": URL }),
        json!({ "path": "src/a.rs", "view": "hex" }),
        json!({ "path": "src/a.rs", "view": "outline" }),
        json!({ "path": "src", "symbol": "needle" }),
    ];
    let rows = vec![
        ("path", json!("src/b.py"), [Honoured; 8]),
        ("files", json!(["a.txt"]), [Refused; 8]),
        ("offset", json!(3), [Honoured, Refused, Honoured, Honoured, Honoured, Honoured, Honoured, Honoured]),
        ("limit", json!(1), [Honoured; 8]),
        ("encoding", json!("utf-16le"), [Honoured, Honoured, Refused, Honoured, Refused, Refused, Honoured, Honoured]),
        ("pages", json!("2"), [Refused, Refused, Refused, Honoured, Refused, Refused, Refused, Refused]),
        ("view", json!("hex"), [Honoured, Honoured, Refused, Honoured, Refused, Satisfied, Honoured, Refused]),
        ("view", json!("outline"), [Honoured, Honoured, Refused, Refused, Noted, Honoured, Satisfied, Refused]),
        ("symbol", json!("needles"), [Honoured, Refused, Honoured, Refused, Noted, Refused, Refused, Honoured]),
    ];
    EffectTable { tool: "ops_read", forms, rows }
}

fn build_find_table() -> EffectTable<3> {
    let forms = [
        json!({ "query": "item" }),
        json!({ "query": "item", "countOnly": true }),
        json!({ "query": "item", "regex": true }),
    ];
    let rows = vec![
        ("query", json!("a.pdf"), [Honoured; 3]),
        ("path", json!("items"), [Honoured; 3]),
        ("path", json!("a.pdf"), [Refused; 3]),
        ("maxResults", json!(1), [Honoured, Satisfied, Honoured]),
        ("offset", json!(1), [Honoured, Noted, Honoured]),
        ("sort", json!("name-descending"), [Honoured, Noted, Honoured]),
        ("regex", json!(true), [Honoured, Honoured, Satisfied]),
        ("matchCase", json!(true), [Honoured; 3]),
        ("wholeWord", json!(true), [Honoured, Honoured, Noted]),
        ("foldersOnly", json!(true), [Honoured; 3]),
        ("filesOnly", json!(true), [Honoured; 3]),
        ("dateCreated", json!(true), [get_creation_date_effect(), Noted, get_creation_date_effect()]),
        ("countOnly", json!(true), [Honoured, Satisfied, Honoured]),
        ("exactTotal", json!(true), [Satisfied; 3]),
    ];
    EffectTable { tool: "everything_search", forms, rows }
}

/// Not every filesystem stores a creation date.
fn get_creation_date_effect() -> ArgumentEffect {
    if tempfile::tempfile().unwrap().metadata().unwrap().created().is_ok() { Honoured } else { Satisfied }
}

fn build_web_table() -> EffectTable<2> {
    let forms = [json!({ "query": "needle" }), json!({ "query": "needle after:1990" })];
    let rows = vec![
        ("query", json!("needle site:a.org"), [Honoured; 2]),
        ("recency", json!("day"), [Honoured, Noted]),
        ("limit", json!(1), [Honoured; 2]),
        ("provider", json!("searxng"), [Satisfied; 2]),
        ("provider", json!("unknown"), [Refused; 2]),
    ];
    EffectTable { tool: "web_search", forms, rows }
}

fn build_instructions_table() -> EffectTable<1> {
    let rows = vec![
        ("path", json!("items"), [Honoured]),
        ("path", json!("items/other"), [Honoured]),
        ("path", json!(URL), [Refused]),
    ];
    EffectTable { tool: "instructions", forms: [json!({})], rows }
}

impl Fixture {
    fn new() -> Fixture {
        let server = MockServer::start(|request| {
            let dated_result = json!({ "url": "https://a.org/", "title": "A", "publishedDate": "2001-01-01T00:00:00" });
            let undated_result = json!({ "url": "https://b.org/", "title": "B" });
            let results = json!({ "results": [dated_result, undated_result] }).to_string();
            MockResponse::new(200, if request.get_target().starts_with("/searxng") { &*results } else { PATCH })
        });
        let repo = Repo::new(&[
            (".gitignore", "ignored.rs\n"),
            ("src/a.rs", SOURCE),
            ("src/b.py", "def needle(): pass\n"),
            ("src/.hidden.rs", SOURCE),
            ("src/ignored.rs", SOURCE),
            ("items/AGENTS.md", "A rule.\n"),
            ("items/other", ""),
            ("items/ITEM.txt", ""),
            ("Item.md", ""),
            ("item.txt", ""),
            ("a.txt", "text\n"),
        ]);
        repo.write_file("a.pdf", build_pdf(&[build_text_stream("one"), build_text_stream("two")]));
        let url = server.get_url();
        let web = format!("[web]\norder = ['searxng']\nbaseUrls.searxng = '{url}/searxng'");
        repo.configure_find(&[&repo.root], &format!("[search]\ngithubApiUrl = '{url}'\n{web}"));
        let mut command = repo.create_quiver_command(&["mcp", "--structured", "--no-index"]);
        for name in ["GH_TOKEN", "GITHUB_TOKEN", "HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY"] {
            command.env_remove(name).env_remove(name.to_lowercase());
        }
        let engine = Engine::start(command.env("PATH", repo.base_directory.join("home")));
        Fixture { engine, tested_arguments: BTreeSet::new(), mismatches: Vec::new(), _repo: repo, _server: server }
    }

    fn get_cursor(&mut self, tool: &str, arguments: Value) -> Value {
        self.engine.call_tool(tool, arguments).structured_content["cursor"].take()
    }

    fn check_table<const FORM_COUNT: usize>(&mut self, table: EffectTable<FORM_COUNT>) {
        let tool = table.tool;
        for (index, form) in table.forms.iter().enumerate() {
            let baseline = self.engine.call_tool(tool, form.clone());
            assert!(!is_refusal(&baseline), "{tool} {form}: {}", baseline.text);
            for (name, value, effects) in &table.rows {
                let mut arguments = form.clone();
                arguments[name] = value.clone();
                let response = self.engine.call_tool(tool, arguments.clone());
                let actual = classify_effect(&baseline, &response);
                let expected = effects[index];
                if actual != expected {
                    let text = &response.text;
                    self.mismatches
                        .push(format!("{tool} {arguments}: `{name}` is {actual:?}, not {expected:?}: {text:?}"));
                }
                self.tested_arguments.insert(format!("{tool}.{name}"));
            }
        }
    }
}

fn is_refusal(response: &ToolResponse) -> bool {
    response.is_error || response.structured_content["files"][0]["error"].is_string()
}

fn classify_effect(baseline: &ToolResponse, response: &ToolResponse) -> ArgumentEffect {
    let get_result = |response: &ToolResponse| {
        let mut result = response.structured_content.as_object().unwrap().clone();
        result.retain(|key, _| !["notes", "cursor", "attempts"].contains(&key.as_str()));
        result
    };
    if is_refusal(response) {
        Refused
    } else if get_result(response) != get_result(baseline) {
        Honoured
    } else if response.structured_content["notes"] != baseline.structured_content["notes"] {
        Noted
    } else {
        Satisfied
    }
}

/// Returns the names of the properties in `schema`, including those of the objects in its arrays.
fn list_properties(schema: &Value) -> Vec<String> {
    let mut names = Vec::new();
    for (name, property) in schema["properties"].as_object().into_iter().flatten() {
        names.push(name.clone());
        names.extend(list_properties(&property["items"]));
    }
    names
}
