//! Benchmarks `web_search` against a loopback server.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::process::Command;
use std::{fs, thread};

use anyhow::{Result, ensure};
use serde_json::json;

use crate::bench::engine::Engine;
use crate::bench::report::PerformanceTarget::AtMost;
use crate::bench::report::{Column, Measurement, Report};
use crate::bench::timing::{self, TimedOutput, measure_medians};
use crate::bench::{BenchContext, Benchmark};

pub const BENCHMARKS: &[Benchmark] = &[
    Benchmark { name: "web/cost", measure: measure_overhead },
    Benchmark { name: "web/hang", measure: measure_hanging_provider },
];

const RESULT_COUNT: usize = 20;

fn measure_overhead(bench: &BenchContext) -> Result<Report> {
    let origin = start_mock_server()?;
    let root = tempfile::tempdir()?;
    let engine = Engine::new(&bench.binary, root.path())?;
    configure_providers(&engine, &origin, "'searxng'")?;
    let mut client = engine.start_mcp_client(&["--no-index"])?;
    let mut round = 0;
    let [process, call, curl] = measure_medians(&[()], 101, |()| {
        // A repeated query would be answered from the cache.
        round += 1;
        let query = format!("query{round}");
        let process = verify_search_output(engine.run_cli(&["web", "-n", &RESULT_COUNT.to_string(), &query])?)?;
        let call =
            verify_search_output(client.call_for_text("web_search", json!({"query": query, "limit": RESULT_COUNT}))?)?;
        let url = format!("{origin}/search?format=json&q={query}");
        let curl = timing::time_command(Command::new("curl").args(["--disable", "--silent", "--noproxy", "*", &url]))?;
        ensure!(curl.text == build_results_json(), "curl got another reply: {}", curl.text);
        Ok([process.elapsed_ms, call.elapsed_ms, curl.elapsed_ms])
    })?;
    let [process, call, curl] =
        [("quiver web", process), ("MCP call", call), ("curl", curl)].map(|(name, ms)| Column { name, ms });
    let measurements = [
        Measurement::from_means("A web search, whole process", &process, &curl, AtMost(2.0)),
        Measurement::from_means("A web search, MCP call", &call, &curl, AtMost(2.0)),
    ];
    Ok(Report::new(&["20 results"], [process, call, curl], measurements))
}

fn measure_hanging_provider(bench: &BenchContext) -> Result<Report> {
    let origin = start_mock_server()?;
    let root = tempfile::tempdir()?;
    let engine = Engine::new(&bench.binary, root.path())?;
    configure_providers(&engine, &origin, "'brave', 'searxng'")?;
    let [first, next] = measure_medians(&[()], 3, |()| {
        let mut client = engine.start_mcp_client(&["--no-index"])?;
        let mut search = |query| {
            verify_search_output(client.call_for_text("web_search", json!({"query": query, "limit": RESULT_COUNT}))?)
        };
        let first = search("first")?;
        let next = search("next")?;
        ensure!(first.text.contains("Also tried: brave timed-out"), "brave did not hang:\n{}", first.text);
        ensure!(next.text.contains("In cooldown: brave"), "brave was not skipped:\n{}", next.text);
        Ok([first.elapsed_ms, next.elapsed_ms])
    })?;
    let measurement = Measurement::new("A web search whose first provider hangs", "ms", first[0]).with_limit(4e3);
    let columns = [Column { name: "next search", ms: next }, Column { name: "first search", ms: first }];
    Ok(Report::new(&["brave hangs"], columns, [measurement]))
}

fn configure_providers(engine: &Engine, origin: &str, order: &str) -> Result<()> {
    let base_urls = format!("baseUrls = {{ searxng = '{origin}', brave = '{origin}/hang' }}");
    Ok(fs::write(
        engine.home().join("config.toml"),
        format!("[web]\norder = [{order}]\nkeys.brave = 'none'\n{base_urls}\n"),
    )?)
}

fn verify_search_output(search: TimedOutput) -> Result<TimedOutput> {
    ensure!(search.text.starts_with(&format!("{RESULT_COUNT} results from searxng")), "wrong result:\n{}", search.text);
    Ok(search)
}

/// Starts a mock SearXNG server that never responds under `/hang`, and returns its origin. It runs until this process
/// exits.
fn start_mock_server() -> Result<String> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let origin = format!("http://{}", listener.local_addr()?);
    let body = build_results_json();
    let reply = format!("HTTP/1.1 200 OK\r\nconnection: close\r\ncontent-length: {}\r\n\r\n{body}", body.len());
    thread::spawn(move || {
        let mut hanging_streams = Vec::new();
        for mut stream in listener.incoming().flatten() {
            let lines = BufReader::new(&stream).lines().map_while(Result::ok);
            let request_head: String = lines.take_while(|line| !line.is_empty()).collect();
            if request_head.starts_with("GET /hang") {
                hanging_streams.push(stream);
            } else {
                _ = stream.write_all(reply.as_bytes());
            }
        }
    });
    Ok(origin)
}

fn build_results_json() -> String {
    let content = "Some words from the page. ".repeat(10);
    let result = |index| json!({"url": format!("https://example.org/{index}"), "title": format!("Page {index}"), "content": content});
    json!({"results": (0..RESULT_COUNT).map(result).collect::<Vec<_>>()}).to_string()
}
