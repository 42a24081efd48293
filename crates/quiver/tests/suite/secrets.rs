//! No secret, from any source, appears in any output, even if a server sends it back.

use std::process::Command;

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use quiver_http::Request;
use quiver_http::testing::{MockResponse, MockServer};
use serde_json::{Value, json};

use crate::repo::{CommandOutput, Engine, Repo};

/// Every planted secret starts with this, so that a truncated one is found too.
const SECRET_PREFIX: &str = "zq7Xk";
/// Each provider has its secret from another source.
const PROVIDERS: [&str; 6] = ["brave", "tavily", "kagi", "exa", "searxng", "firecrawl"];

fn create_secret(source: &str) -> String {
    format!("{SECRET_PREFIX}-{source}-0123456789")
}

/// Returns the credentials of `request` as they were sent, followed by the decoded login if there is one.
fn get_credentials(request: &Request) -> String {
    let names = ["authorization", "x-api-key", "x-subscription-token"];
    let credentials = names.iter().filter_map(|name| request.get_header(name)).collect::<Vec<_>>().join(" ");
    let login = credentials.strip_prefix("Basic ").map(|login| BASE64_STANDARD.decode(login).unwrap());
    format!("{credentials} {}", String::from_utf8_lossy(&login.unwrap_or_default()))
}

/// A project with a secret in every source, and one loopback server in the role of every remote service.
struct Fixture {
    repo: Repo,
    server: MockServer,
}

impl Fixture {
    /// The server answers with `create_reply` of each request's credentials.
    fn new(create_reply: fn(String) -> MockResponse) -> Fixture {
        let server = MockServer::start(move |request| create_reply(get_credentials(request)));
        let repo = Repo::new(&[]);
        let url = server.get_url();
        let port = url.rsplit(':').next().unwrap();
        repo.run_git("init -q");
        repo.run_git(&format!("remote add origin http://me:{}@127.0.0.1:{port}/o/r", create_secret("remote")));
        repo.write_config(format!(
            "[search]\ngithubApiUrl = '{url}'\n\
             [find]\nbackend = 'everything'\nautoStart = false\nautoInstall = false\nhttpPort = {port}\n\
             httpUsername = 'me'\nhttpPassword = '{password}'\n\
             [web]\norder = {order}\nkeys.brave = '{key}'\n\
             baseUrls = {{ brave = '{url}', tavily = '{url}', kagi = '{url}', exa = '{url}', searxng = '{url}', \
             firecrawl = 'http://me:{login}@127.0.0.1:{port}' }}\n",
            order = json!(PROVIDERS),
            password = create_secret("everything"),
            key = create_secret("file"),
            login = create_secret("url"),
        ));
        Fixture { repo, server }
    }

    fn create_command(&self, arguments: &[&str]) -> Command {
        let mut command = self.repo.create_quiver_command(arguments);
        for name in ["TAVILY_API_KEY", "GH_TOKEN", "GH_ENTERPRISE_TOKEN", "SEARXNG_BASIC_PASSWORD"] {
            command.env(name, create_secret(name));
        }
        let proxy = self.server.get_url().replace("//", &format!("//me:{}@", create_secret("proxy")));
        command.env("SEARXNG_BASIC_USERNAME", "me").env("HTTPS_PROXY", proxy).env_remove("FIRECRAWL_API_KEY");
        command
    }

    /// Returns the output of every command, tool and host request that uses or reports a secret.
    fn collect_output(&self) -> Vec<String> {
        let mut outputs = Vec::new();
        for arguments in ["doctor", "doctor --json", "status", "web -p tavily x", "read pr://7/diff", "find x"] {
            let output =
                CommandOutput::from_command(&mut self.create_command(&arguments.split(' ').collect::<Vec<_>>()));
            outputs.push(format!("{output:?}"));
        }
        let meta = json!({
            "credentials": { "KAGI_API_KEY": create_secret("host") },
            "config": { "web": { "keys": { "exa": create_secret("host-config") } } },
        });
        let mut engine = Engine::start(&mut self.create_command(&["mcp", "--host", "--structured", "--no-index"]));
        outputs.push(engine.send_request("quiver/settings", json!({ "_meta": meta })).to_string());
        let mut calls = vec![("everything_search", json!({ "query": "x" }))];
        calls.extend(["pr://7/diff/all", "issue://7"].map(|url| ("ops_read", json!({ "path": url }))));
        calls.extend(PROVIDERS.map(|id| ("web_search", json!({ "query": "x", "provider": id }))));
        for (tool, arguments) in calls {
            outputs.push(format!("{:?}", engine.call_tool_with_meta(tool, arguments, meta.clone())));
        }
        outputs
    }
}

#[track_caller]
fn assert_no_secret(output: &str) {
    // Each planted login is `me:` and a secret, and these are the first 6 bytes of that.
    let encoded_marker = BASE64_STANDARD.encode(format!("me:{}", &SECRET_PREFIX[..3]));
    assert!(!output.contains(SECRET_PREFIX) && !output.contains(&encoded_marker), "{output}");
}

/// Returns a successful reply with `text` in every field that a provider or GitHub shows.
fn create_results(text: String) -> MockResponse {
    // The padding makes the limit on a title's length cut the secret.
    let title = format!("{}{text}", "x".repeat(185));
    let url = format!("https://a.invalid/?q={text}");
    let results = json!([{ "url": url, "title": title, "content": text, "description": text, "snippet": text }]);
    let data = json!({ "search": results, "web": results });
    let body = json!({ "results": results, "web": { "results": results }, "data": data, "answer": text });
    MockResponse::new(200, format!("{body}"))
}

#[test]
fn no_output_contains_a_secret_echoed_by_a_server() {
    let replies: [fn(String) -> MockResponse; 7] = [
        create_results,
        |text| MockResponse::new(200, format!("diff --git a/a b/a\n--- a/a\n+++ b/a\n@@ -0,0 +1 @@\n+{text}\n")),
        |text| MockResponse::new(500, json!({ "message": text }).to_string()),
        |text| MockResponse::new(400, json!({ "code": format!("{}{text}", "x".repeat(65)) }).to_string()),
        |text| MockResponse::new(401, json!({ "message": text }).to_string()),
        |text| MockResponse::new(302, "").with_header("location", format!("unknown:{text}")),
        |text| MockResponse::Raw(format!("{text}\r\n\r\n").into()),
    ];
    for create_reply in replies {
        let fixture = Fixture::new(create_reply);
        for output in fixture.collect_output() {
            assert_no_secret(&output);
        }
        let sent_credentials: String = fixture.server.get_requests().iter().map(get_credentials).collect();
        let sources = [
            "everything",
            "file",
            "url",
            "host",
            "host-config",
            "TAVILY_API_KEY",
            "GH_ENTERPRISE_TOKEN",
            "SEARXNG_BASIC_PASSWORD",
        ];
        for source in sources {
            assert!(sent_credentials.contains(&create_secret(source)), "the secret from {source} was never used");
        }
        for source in ["GH_TOKEN", "remote", "proxy"] {
            assert!(
                !sent_credentials.contains(&create_secret(source)),
                "the secret from {source} went to the wrong server"
            );
        }
    }
}

#[test]
fn no_error_quotes_an_invalid_or_misplaced_secret() {
    let repo = Repo::new(&[]);
    let mut engine = Engine::start(&mut repo.create_quiver_command(&["mcp", "--host", "--no-index"]));
    for template in [
        "search.githubApiUrl = ['SECRET']",
        "search.timeoutMs = 'SECRET'",
        "find.httpPassword = { a = 'SECRET' }",
        "find.httpPort = 'SECRET'",
        "find.backend = 'SECRET'",
        "web = 'SECRET'",
        "web.keys = 'SECRET'",
        "web.keys.SECRET = 1",
        "web.keys.brave = 975319753197531",
        "web.baseUrls = 'http://me:SECRET@127.0.0.1:1'",
    ] {
        let text = template.replace("SECRET", &create_secret("setting"));
        repo.write_config(&text);
        let output = repo.run_quiver(&["doctor"]);
        let tables: Value = toml::from_str(&text).unwrap();
        let reply = engine.send_request("quiver/settings", json!({ "_meta": { "config": tables } }));
        for output in [format!("{output:?}"), reply.to_string()] {
            assert!(output.contains("invalid `") && !output.contains("975319753197531"), "{template}: {output}");
            assert_no_secret(&output);
        }
    }
}

#[test]
fn debug_format_hides_a_secret() {
    let request = Request::get(format!("http://127.0.0.1/{SECRET_PREFIX}")).with_header("x-api-key", SECRET_PREFIX);
    assert_no_secret(&format!("{request:?} {:?}", request.headers));
}
