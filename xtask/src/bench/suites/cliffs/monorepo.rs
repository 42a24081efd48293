//! Benchmarks grep on a JavaScript monorepo with its `node_modules`. The patterns were chosen without timing them.

use anyhow::{Result, ensure};
use serde_json::json;

use super::QUERY_ROUNDS;
use crate::bench::engine::Engine;
use crate::bench::mcp::McpClient;
use crate::bench::report::PerformanceTarget::Faster;
use crate::bench::report::{Column, Measurement, Report};
use crate::bench::suites::grep::{SCAN_ROUNDS, create_ripgrep_column, parse_match_total, time_mcp_grep};
use crate::bench::timing::measure_medians;
use crate::bench::{BenchContext, corpus};

const RARE_NAMES: &[&str] = &["ERR_INVALID_PACKAGE_TARGET", "createScanner", "getOwnMetadataKeys", "maxHttpBufferSize"];
const ORDINARY_PATTERNS: &[&str] = &[
    "registerCommand",
    "FrontendApplicationContribution",
    r"class \w+ extends ReactWidget",
    r"useEffect\(",
    "onDidChangeConfiguration|onPreferenceChanged",
    r"import .* from 'inversify'",
    r"process\.env\.\w+",
    "(?i)unhandled rejection",
    r"export (async )?function \w+Uri",
    "new AbortController",
];
const SHORT_LITERAL_PATTERNS: &[&str] = &["TODO|FIXME|XXX", r"\bjwt\b", r"\bfs\.", "EOF", "(?i)cwd"];

/// Times the searches after the first one that includes ignored files, once the service has indexed them.
pub fn measure_ignored_files(bench: &BenchContext) -> Result<Report> {
    let engine = create_engine(bench)?;
    let [quiver, ripgrep] = measure_with_ignored_files(bench, &engine, RARE_NAMES)?;
    let measurement = Measurement::from_means("A rare name with `ignored: true`, MCP", &quiver, &ripgrep, Faster(10.0));
    Ok(Report::new(RARE_NAMES, [quiver, ripgrep], [measurement]))
}

pub fn measure_ordinary_patterns(bench: &BenchContext) -> Result<Report> {
    measure_patterns(bench, "ten patterns", ORDINARY_PATTERNS)
}

pub fn measure_short_literals(bench: &BenchContext) -> Result<Report> {
    measure_patterns(bench, "five short literals", SHORT_LITERAL_PATTERNS)
}

/// Times `patterns` in the tracked files, and then in all files.
fn measure_patterns(bench: &BenchContext, description: &str, patterns: &[&'static str]) -> Result<Report> {
    let engine = create_engine(bench)?;
    let root = engine.root();
    let [ripgrep] = measure_medians(patterns, QUERY_ROUNDS, |pattern| Ok([bench.ripgrep.time_grep(root, pattern)?]))?;
    let mut client = engine.start_mcp_client(&[])?;
    let [ms] =
        measure_medians(patterns, QUERY_ROUNDS, |pattern| Ok([time_mcp_grep(bench, root, &mut client, pattern)?]))?;
    let quiver = Column { name: "quiver", ms };
    let ripgrep = create_ripgrep_column(ripgrep);
    let [quiver_all, ripgrep_all] = measure_with_ignored_files(bench, &engine, patterns)?;
    let measure = format!("A monorepo, {description}, MCP");
    let measurements = [
        Measurement::from_means(&measure, &quiver, &ripgrep, Faster(5.0)),
        Measurement::from_means(&format!("{measure} with `ignored: true`"), &quiver_all, &ripgrep_all, Faster(10.0)),
    ];
    Ok(Report::new(patterns, [quiver, ripgrep, quiver_all, ripgrep_all], measurements))
}

fn create_engine(bench: &BenchContext) -> Result<Engine> {
    Engine::create_indexed(&bench.binary, &corpus::prepare_javascript_monorepo(bench.sh)?)
}

/// Returns the times of quiver and of ripgrep for `patterns`, with ignored files included.
fn measure_with_ignored_files(bench: &BenchContext, engine: &Engine, patterns: &[&str]) -> Result<[Column; 2]> {
    let search = |client: &mut McpClient, pattern: &str| {
        client.call_for_text("grep", json!({"pattern": pattern, "ignored": true, "exactTotal": true}))
    };
    let scan = |pattern: &str| bench.ripgrep.time_grep_with_ignored(engine.root(), pattern);
    let mut cases = Vec::new();
    for &pattern in patterns {
        cases.push((pattern, scan(pattern)?.count_lines()));
    }
    let [ripgrep] = measure_medians(patterns, SCAN_ROUNDS, |pattern| Ok([scan(pattern)?.elapsed_ms]))?;

    let mut client = engine.start_mcp_client(&[])?;
    search(&mut client, patterns[0])?;
    engine.build_index()?;
    let [quiver] = measure_medians(&cases, QUERY_ROUNDS, |&(pattern, expected)| {
        let reply = search(&mut client, pattern)?;
        let total = parse_match_total(&reply.text)?;
        ensure!(total == expected, "wrong result for `{pattern}`: {total} lines, where ripgrep finds {expected}");
        Ok([reply.elapsed_ms])
    })?;
    Ok([Column { name: "quiver, ignored", ms: quiver }, Column { name: "ripgrep --no-ignore", ms: ripgrep }])
}
