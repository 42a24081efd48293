//! Benchmarks grep, glob and the content index on the Linux kernel.

use std::collections::HashSet;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde_json::json;

use crate::bench::dsh::Dsh;
use crate::bench::engine::Engine;
use crate::bench::mcp::McpClient;
use crate::bench::report::PerformanceTarget::{AtMost, Faster};
use crate::bench::report::{Column, Measurement, Report};
use crate::bench::timing::measure_medians;
use crate::bench::{BenchContext, Benchmark, corpus, fff};

pub const BENCHMARKS: &[Benchmark] = &[
    Benchmark { name: "grep/cli", measure: measure_cli },
    Benchmark { name: "grep/mcp", measure: measure_exact_total },
    Benchmark { name: "grep/first-page", measure: measure_first_page },
    Benchmark { name: "grep/no-literal", measure: measure_no_literal },
    Benchmark { name: "grep/no-index", measure: measure_no_index },
    Benchmark { name: "grep/first-call", measure: measure_first_call },
    Benchmark { name: "grep/glob", measure: measure_glob },
    Benchmark { name: "grep/dsh", measure: measure_dsh_grep },
    Benchmark { name: "grep/small-repo", measure: measure_small_repository },
    Benchmark { name: "grep/index", measure: measure_index_build },
];

pub const ABSENT_PATTERN: &str = "no_such_symbol_anywhere";
const PATTERNS: &[&str] = &[
    "PM_RESUME",
    "tcp_v4_do_rcv",
    ABSENT_PATTERN,
    "dma_alloc_coherent",
    "mutex_lock",
    "EXPORT_SYMBOL_GPL",
    "ERR_SYS|PME_TURN_OFF|LINK_REQ_RST",
    "[A-Z]+_SUSPEND",
    r"static int \w+_probe\(",
    "(?i)use-after-free",
    r"struct file_operations \w+ = ",
];
const NO_LITERAL_PATTERN: &str = r"\w{5}\s+\w{5}\s+\w{5}\s+\w{5}\s+\w{5}";
/// A rare literal, a common literal and a regex. Each sample starts a new service, and scan time barely depends on the
/// pattern.
const FIRST_CALL_PATTERNS: &[&str] = &["tcp_v4_do_rcv", "mutex_lock", r"static int \w+_probe\("];
const GLOBS: &[&str] = &["**/*.rs", "**/Kconfig", "**/*.c", "drivers/net/**/*.h"];

const GREP_PAGE_SIZE: usize = 50;
const STOCK_GREP_PAGE_SIZE: usize = 250;
const GLOB_PAGE_SIZE: usize = 100;

/// The round counts for operations that take milliseconds, and for those that scan the whole kernel.
pub const QUICK_ROUNDS: usize = 21;
pub const SCAN_ROUNDS: usize = 3;

/// Measures grep over MCP. quiver returns one page and the exact total, whereas ripgrep prints every matching line.
fn measure_exact_total(bench: &BenchContext) -> Result<Report> {
    let ripgrep = measure_ripgrep_medians(bench, &bench.kernel, SCAN_ROUNDS)?;
    let quiver = measure_mcp_medians(bench, &bench.kernel)?;
    Ok(Report::compare_with_peer("MCP grep, one page and an exact total", PATTERNS, quiver, ripgrep, Faster(120.0)))
}

/// Measures `quiver grep`. Both programs start a process and print every matching line, so this is the headline ratio.
fn measure_cli(bench: &BenchContext) -> Result<Report> {
    let ripgrep = measure_ripgrep_medians(bench, &bench.kernel, SCAN_ROUNDS)?;
    let engine = Engine::create_indexed(&bench.binary, &bench.kernel)?;
    let [quiver] =
        measure_medians(PATTERNS, QUICK_ROUNDS, |pattern| Ok([time_cli_grep(bench, &engine, pattern, &[])?]))?;
    Ok(Report::compare_with_peer("CLI grep, whole output", PATTERNS, quiver, ripgrep, Faster(70.0)))
}

fn measure_first_page(bench: &BenchContext) -> Result<Report> {
    let get_page_size = |pattern: &str| Ok(bench.ripgrep.count_matches(&bench.kernel, pattern)?.min(GREP_PAGE_SIZE));
    let fff = fff::measure_first_pages(bench.sh, &bench.kernel, "grep", PATTERNS, QUICK_ROUNDS, get_page_size)?;

    let engine = Engine::create_indexed(&bench.binary, &bench.kernel)?;
    let mut client = engine.start_mcp_client(&[])?;
    let [ms] = measure_medians(PATTERNS, QUICK_ROUNDS, |pattern| {
        let reply = client.call_for_text("grep", json!({"pattern": pattern, "exactTotal": false}))?;
        let result_count = count_match_lines(&reply.text);
        let expected = get_page_size(pattern)?;
        ensure!(result_count == expected, "wrong first page for `{pattern}`: {result_count} lines, not {expected}");
        Ok([reply.elapsed_ms])
    })?;
    let quiver = Column { name: "quiver", ms };
    let measurements = [
        Measurement::from_means("MCP first page", &quiver, &fff, Faster(4.0)),
        Measurement::from_worst_case("MCP first page, worst pattern", &quiver, &fff, Faster(1.0)),
    ];
    Ok(Report::new(PATTERNS, [quiver, fff], measurements))
}

fn measure_no_literal(bench: &BenchContext) -> Result<Report> {
    let engine = Engine::create_indexed(&bench.binary, &bench.kernel)?;
    let mut client = engine.start_mcp_client(&[])?;
    let [ripgrep, mcp, cli] = measure_medians(&[NO_LITERAL_PATTERN], SCAN_ROUNDS, |pattern| {
        Ok([
            bench.ripgrep.time_grep(&bench.kernel, pattern)?,
            time_mcp_grep(bench, &bench.kernel, &mut client, pattern)?,
            time_cli_grep(bench, &engine, pattern, &[])?,
        ])
    })?;
    let mcp = Column { name: "quiver MCP", ms: mcp };
    let cli = Column { name: "quiver CLI", ms: cli };
    let ripgrep = create_ripgrep_column(ripgrep);
    let measurements = [
        Measurement::from_means("A pattern with no literal, MCP", &mcp, &ripgrep, AtMost(1.1)),
        Measurement::from_means("A pattern with no literal, CLI", &cli, &ripgrep, AtMost(1.1)),
    ];
    Ok(Report::new(&[NO_LITERAL_PATTERN], [mcp, cli, ripgrep], measurements))
}

fn measure_no_index(bench: &BenchContext) -> Result<Report> {
    let engine = Engine::new(&bench.binary, &bench.kernel)?;
    let patterns = [PATTERNS, &[NO_LITERAL_PATTERN]].concat();
    let [ripgrep, quiver] = measure_medians(&patterns, SCAN_ROUNDS, |pattern| {
        Ok([bench.ripgrep.time_grep(&bench.kernel, pattern)?, time_cli_grep(bench, &engine, pattern, &["--no-index"])?])
    })?;
    Ok(Report::compare_with_peer(
        "CLI grep with `--no-index`",
        &patterns,
        quiver,
        create_ripgrep_column(ripgrep),
        AtMost(1.1),
    ))
}

fn measure_first_call(bench: &BenchContext) -> Result<Report> {
    let [ripgrep, quiver] = measure_medians(FIRST_CALL_PATTERNS, SCAN_ROUNDS, |pattern| {
        let ripgrep = bench.ripgrep.time_grep(&bench.kernel, pattern)?;
        let engine = Engine::new(&bench.binary, &bench.kernel)?;
        let mut client = engine.start_mcp_client(&[])?;
        Ok([ripgrep, time_mcp_grep(bench, &bench.kernel, &mut client, pattern)?])
    })?;
    Ok(Report::compare_with_peer(
        "The first MCP call, no index yet",
        FIRST_CALL_PATTERNS,
        quiver,
        create_ripgrep_column(ripgrep),
        AtMost(1.6),
    ))
}

fn measure_glob(bench: &BenchContext) -> Result<Report> {
    let [stock] = measure_medians(GLOBS, SCAN_ROUNDS, |pattern| {
        Ok([bench.ripgrep.time_glob(&bench.kernel, pattern)?.elapsed_ms])
    })?;
    let get_page_size =
        |pattern: &str| Ok(bench.ripgrep.time_glob(&bench.kernel, pattern)?.count_lines().min(GLOB_PAGE_SIZE));
    let fff = fff::measure_first_pages(bench.sh, &bench.kernel, "glob", GLOBS, QUICK_ROUNDS, get_page_size)?;

    let engine = Engine::create_indexed(&bench.binary, &bench.kernel)?;
    let mut cases = Vec::new();
    for pattern in GLOBS {
        let listing = bench.ripgrep.time_glob(&bench.kernel, pattern)?.text;
        let paths: HashSet<String> = listing.lines().map(str::to_owned).collect();
        let total = &engine
            .start_mcp_client(&["--structured"])?
            .call_for_structured_content("glob", json!({"pattern": pattern}))?["total"];
        ensure!(*total == paths.len(), "wrong result for `{pattern}`: {total} files, not {}", paths.len());
        cases.push((pattern, paths));
    }
    let mut client = engine.start_mcp_client(&[])?;
    let [ms] = measure_medians(&cases, QUICK_ROUNDS, |(pattern, paths)| {
        let reply = client.call_for_text("glob", json!({"pattern": pattern}))?;
        let result_count = reply.text.lines().filter(|line| paths.contains(*line)).count();
        ensure!(result_count == paths.len().min(GLOB_PAGE_SIZE), "wrong first page for `{pattern}`:\n{}", reply.text);
        Ok([reply.elapsed_ms])
    })?;
    let quiver = Column { name: "quiver", ms };
    let stock = Column { name: "stock DSH's ripgrep", ms: stock };
    let measurements = [
        Measurement::from_means("MCP glob, one page and an exact total", &quiver, &stock, Faster(30.0)),
        Measurement::from_means("MCP glob, one page and an exact total", &quiver, &fff, Faster(2.0)),
    ];
    Ok(Report::new(GLOBS, [quiver, stock, fff], measurements))
}

fn measure_dsh_grep(bench: &BenchContext) -> Result<Report> {
    let quiver =
        measure_dsh_medians(bench, &Dsh::with_plugin(bench.sh, &bench.kernel, &bench.binary)?, GREP_PAGE_SIZE)?;
    let stock = measure_dsh_medians(bench, &Dsh::create_stock(bench.sh, &bench.kernel)?, STOCK_GREP_PAGE_SIZE)?;
    let stock = Column { name: "stock DSH", ms: stock };
    Ok(Report::compare_with_peer("grep through real DSH", PATTERNS, quiver, stock, Faster(20.0)))
}

fn measure_small_repository(bench: &BenchContext) -> Result<Report> {
    let root = corpus::prepare_kernel_sample(bench.sh, &bench.kernel, 1000)?;
    let ripgrep = measure_ripgrep_medians(bench, &root, QUICK_ROUNDS)?;
    let quiver = measure_mcp_medians(bench, &root)?;
    Ok(Report::compare_with_peer(
        "MCP grep in 1,000 files, one page and an exact total",
        PATTERNS,
        quiver,
        ripgrep,
        Faster(5.0),
    ))
}

fn measure_index_build(bench: &BenchContext) -> Result<Report> {
    let mut text_bytes = 0;
    let mut index_bytes = 0;
    let mut peak_memory = 0;
    let [ripgrep, quiver] = measure_medians(&[ABSENT_PATTERN], SCAN_ROUNDS, |pattern| {
        let scan_ms = bench.ripgrep.time_grep(&bench.kernel, pattern)?;
        let engine = Engine::new(&bench.binary, &bench.kernel)?;
        let build_ms = engine.build_index()?;
        let workspace = engine.get_status()?.workspaces.pop().context("`quiver status` lists no workspace")?;
        (text_bytes, index_bytes) = (workspace.text_bytes, workspace.index_bytes);

        // The higher of two samples is reported: after the build, and after the service has answered queries.
        peak_memory = peak_memory.max(engine.get_anonymous_memory()?);
        let mut client = engine.start_mcp_client(&[])?;
        for (tool, patterns) in [("grep", PATTERNS), ("glob", GLOBS)] {
            for pattern in patterns {
                client.call_for_text(tool, json!({"pattern": pattern}))?;
            }
        }
        peak_memory = peak_memory.max(engine.get_anonymous_memory()?);
        Ok([scan_ms, build_ms])
    })?;
    let quiver = Column { name: "quiver", ms: quiver };
    let scan_column = Column { name: "a ripgrep scan", ms: ripgrep };
    let to_megabytes = |bytes: u64| bytes as f64 / 1e6;
    let measurements = [
        Measurement::from_means("Index build", &quiver, &scan_column, AtMost(4.0)),
        Measurement::new("Index size", "MB", to_megabytes(index_bytes)).with_peer(
            "the text",
            to_megabytes(text_bytes),
            AtMost(0.28),
        ),
        Measurement::new("The service's anonymous memory", "MB", to_megabytes(peak_memory)).with_limit(100.0),
    ];
    Ok(Report::new(&["quiver index"], [quiver, scan_column], measurements))
}

fn measure_ripgrep_medians(bench: &BenchContext, root: &Path, rounds: usize) -> Result<Column> {
    let [ms] = measure_medians(PATTERNS, rounds, |pattern| Ok([bench.ripgrep.time_grep(root, pattern)?]))?;
    Ok(create_ripgrep_column(ms))
}

pub fn create_ripgrep_column(ms: Vec<f64>) -> Column {
    Column { name: "ripgrep", ms }
}

fn measure_mcp_medians(bench: &BenchContext, root: &Path) -> Result<Vec<f64>> {
    let engine = Engine::create_indexed(&bench.binary, root)?;
    let mut client = engine.start_mcp_client(&[])?;
    let [ms] =
        measure_medians(PATTERNS, QUICK_ROUNDS, |pattern| Ok([time_mcp_grep(bench, root, &mut client, pattern)?]))?;
    Ok(ms)
}

/// Times grep in `dsh`. Checking `page_size` detects a plugin that failed to load, which would leave stock grep in use.
fn measure_dsh_medians(bench: &BenchContext, dsh: &Dsh, page_size: usize) -> Result<Vec<f64>> {
    let script = PATTERNS.repeat(SCAN_ROUNDS);
    let calls: Vec<_> =
        script.iter().map(|pattern| json!({"name": "grep", "arguments": {"pattern": pattern}})).collect();
    let mut replies = dsh.call_tools(&calls)?.into_iter();
    let [ms] = measure_medians(PATTERNS, SCAN_ROUNDS, |pattern| {
        let reply = replies.next().expect("every call has a reply");
        let result_count = count_match_lines(&reply.text);
        let total = parse_match_total(&reply.text)?;
        bench.ripgrep.verify_match_count(&bench.kernel, pattern, total)?;
        ensure!(
            result_count == total.min(page_size),
            "DSH showed {result_count} lines for `{pattern}`, from a grep with pages of {page_size}"
        );
        Ok([reply.elapsed_ms])
    })?;
    Ok(ms)
}

pub fn time_mcp_grep(bench: &BenchContext, root: &Path, client: &mut McpClient, pattern: &str) -> Result<f64> {
    let reply = client.call_for_text("grep", json!({"pattern": pattern, "exactTotal": true}))?;
    bench.ripgrep.verify_match_count(root, pattern, parse_match_total(&reply.text)?)?;
    Ok(reply.elapsed_ms)
}

pub fn time_cli_grep(bench: &BenchContext, engine: &Engine, pattern: &str, flags: &[&str]) -> Result<f64> {
    let output = engine.run_cli(&[&["grep", "-e", pattern], flags].concat())?;
    bench.ripgrep.verify_match_count(engine.root(), pattern, output.count_lines())?;
    Ok(output.elapsed_ms)
}

/// Parses the total from `Found 50 of 1913 matches`, `Found 1 match` or `No matches found`.
pub fn parse_match_total(text: &str) -> Result<usize> {
    if text.starts_with("No matches found") {
        return Ok(0);
    }
    let heading = text.lines().next().unwrap_or_default();
    let counts = heading.strip_prefix("Found ").and_then(|rest| rest.split_once(" match"));
    let total = counts.and_then(|(counts, _)| counts.rsplit(' ').next()?.parse().ok());
    total.with_context(|| format!("grep's reply states no total: {heading}"))
}

fn count_match_lines(text: &str) -> usize {
    text.lines().filter(|line| line.starts_with("Line ")).count()
}
