//! Benchmarks the searches that an index speeds up least: short literals, common words, a stopped or unreachable
//! service, ignored files and worktrees.

mod monorepo;
mod worktrees;

use anyhow::{Result, ensure};
use serde_json::json;

use super::grep::{SCAN_ROUNDS, create_ripgrep_column, parse_match_total, time_cli_grep, time_mcp_grep};
use crate::bench::engine::Engine;
use crate::bench::report::PerformanceTarget::Faster;
use crate::bench::report::{Column, Measurement, Report};
use crate::bench::timing::measure_medians;
use crate::bench::{BenchContext, Benchmark};

pub const BENCHMARKS: &[Benchmark] = &[
    Benchmark { name: "cliffs/short-literals", measure: measure_short_literals },
    Benchmark { name: "cliffs/common-words", measure: measure_common_words },
    Benchmark { name: "cliffs/held-out", measure: measure_held_out_patterns },
    Benchmark { name: "cliffs/definitions", measure: measure_definitions },
    Benchmark { name: "cliffs/restart", measure: measure_restart },
    Benchmark { name: "cliffs/no-service", measure: measure_no_service },
    Benchmark { name: "cliffs/ignored", measure: monorepo::measure_ignored_files },
    Benchmark { name: "cliffs/monorepo", measure: monorepo::measure_ordinary_patterns },
    Benchmark { name: "cliffs/monorepo-short-literals", measure: monorepo::measure_short_literals },
    Benchmark { name: "cliffs/ten-worktrees", measure: worktrees::measure_ten_worktrees },
    Benchmark { name: "cliffs/new-worktree", measure: worktrees::measure_new_worktree },
];

/// The longest literal that a match of each pattern must contain has 3 bytes.
const SHORT_LITERAL_PATTERNS: &[&str] = &[
    "TODO|FIXME|XXX",
    "foo.*bar",
    "xa_",
    "CRC",
    r"\bBUG\b",
    r"\bTLB\b",
    "(?i)ktm",
    "TSO|GSO|GRO",
    r"\brb_\w+\(",
    "bpf.*jit",
];
/// These patterns were chosen without timing them. Tuning the index on them would void their measurement.
const HELD_OUT_PATTERNS: &[&str] = &[
    "ext4_journal_start",
    "copy_from_user",
    "CONFIG_PREEMPT_RT",
    r"struct sk_buff \*skb_clone",
    "kthread_should_stop|kthread_should_park",
    r"DEFINE_SPINLOCK\(\w+\)",
    "(?i)out of memory",
    r"^SYSCALL_DEFINE\d\(",
    r"\.compatible = .qcom,",
    r"nvme_\w+_queue",
];
/// These are searched in order, as the first calls of an agent's session.
const SESSION_PATTERNS: &[&str] =
    &["tcp_v4_do_rcv", "mutex_lock", r"static int \w+_probe\(", "PM_RESUME", "dma_alloc_coherent"];

/// This is the round count for indexed queries, some of which take a large fraction of a scan's time.
const QUERY_ROUNDS: usize = 11;

/// The median times of each pattern.
struct GrepTimes {
    mcp: Column,
    cli: Column,
    ripgrep: Column,
}

impl GrepTimes {
    /// Times `patterns` in the root of `engine`, with `rounds` samples for each of quiver's interfaces.
    fn measure(bench: &BenchContext, engine: &Engine, patterns: &[&str], rounds: usize) -> Result<GrepTimes> {
        let root = engine.root();
        let [ripgrep] =
            measure_medians(patterns, SCAN_ROUNDS, |pattern| Ok([bench.ripgrep.time_grep(root, pattern)?]))?;
        let mut client = engine.start_mcp_client(&[])?;
        let [mcp] =
            measure_medians(patterns, rounds, |pattern| Ok([time_mcp_grep(bench, root, &mut client, pattern)?]))?;
        let [cli] = measure_medians(patterns, rounds, |pattern| Ok([time_cli_grep(bench, engine, pattern, &[])?]))?;
        Ok(GrepTimes {
            mcp: Column { name: "quiver MCP", ms: mcp },
            cli: Column { name: "quiver CLI", ms: cli },
            ripgrep: create_ripgrep_column(ripgrep),
        })
    }

    /// Compares the geometric means. `targets` are the minimum ratios for MCP and for the command line.
    fn into_report(self, measure: &str, patterns: &[&'static str], targets: [f64; 2]) -> Report {
        let measurements = [
            Measurement::from_means(&format!("{measure}, MCP"), &self.mcp, &self.ripgrep, Faster(targets[0])),
            Measurement::from_means(&format!("{measure}, CLI"), &self.cli, &self.ripgrep, Faster(targets[1])),
        ];
        Report::new(patterns, [self.mcp, self.cli, self.ripgrep], measurements)
    }
}

fn measure_short_literals(bench: &BenchContext) -> Result<Report> {
    let engine = Engine::create_indexed(&bench.binary, &bench.kernel)?;
    let times = GrepTimes::measure(bench, &engine, SHORT_LITERAL_PATTERNS, QUERY_ROUNDS)?;
    Ok(times.into_report("Ten patterns whose longest literal is 3 bytes", SHORT_LITERAL_PATTERNS, [20.0, 20.0]))
}

fn measure_common_words(bench: &BenchContext) -> Result<Report> {
    const WORDS: &[&str] = &["kmalloc", "return"];
    const TARGETS: [f64; 2] = [35.0, 6.0];
    let engine = Engine::create_indexed(&bench.binary, &bench.kernel)?;
    let GrepTimes { mcp, cli, ripgrep } = GrepTimes::measure(bench, &engine, WORDS, QUERY_ROUNDS)?;
    let measurements = [0, 1].map(|index| {
        let measurement = Measurement::new(&format!("`{}`, MCP", WORDS[index]), "ms", mcp.ms[index]);
        measurement.with_peer(ripgrep.name, ripgrep.ms[index], Faster(TARGETS[index]))
    });
    Ok(Report::new(WORDS, [mcp, cli, ripgrep], measurements))
}

fn measure_held_out_patterns(bench: &BenchContext) -> Result<Report> {
    let engine = Engine::create_indexed(&bench.binary, &bench.kernel)?;
    let times = GrepTimes::measure(bench, &engine, HELD_OUT_PATTERNS, QUERY_ROUNDS)?;
    Ok(times.into_report("Ten held-out patterns", HELD_OUT_PATTERNS, [120.0, 70.0]))
}

/// Compares a search for definitions with ripgrep's search for the lines that mention such a name.
fn measure_definitions(bench: &BenchContext) -> Result<Report> {
    const NAME_PATTERN: &str = "^vfs_.*";
    const MENTION_PATTERN: &str = r"\bvfs_";
    let engine = Engine::create_indexed(&bench.binary, &bench.kernel)?;
    let list_definitions = |flags: &[&str]| engine.run_cli(&[&["grep", "--definitions", NAME_PATTERN], flags].concat());
    let scanned = list_definitions(&["--no-index"])?;
    ensure!(list_definitions(&[])?.text == scanned.text, "the index changes the definitions of `{NAME_PATTERN}`");
    ensure!(scanned.text.contains("ssize_t vfs_read("), "the definition of `vfs_read` is missing");

    let mut client = engine.start_mcp_client(&[])?;
    let [quiver, ripgrep] = measure_medians(&[NAME_PATTERN], QUERY_ROUNDS, |pattern| {
        let reply =
            client.call_for_text("grep", json!({"pattern": pattern, "output": "definitions", "exactTotal": true}))?;
        let total = parse_match_total(&reply.text)?;
        ensure!(total == scanned.count_lines(), "{total} definitions, where a scan finds {}", scanned.count_lines());
        Ok([reply.elapsed_ms, bench.ripgrep.time_grep(&bench.kernel, MENTION_PATTERN)?])
    })?;
    let ripgrep = create_ripgrep_column(ripgrep);
    Ok(Report::compare_with_peer("`^vfs_.*` as definitions, MCP", &[NAME_PATTERN], quiver, ripgrep, Faster(15.0)))
}

/// Times consecutive calls after `quiver stop`. The first one starts the service, which then loads the stored index.
fn measure_restart(bench: &BenchContext) -> Result<Report> {
    const RESTART_COUNT: usize = 5;
    let root = &bench.kernel;
    let engine = Engine::create_indexed(&bench.binary, root)?;
    let [ripgrep] =
        measure_medians(SESSION_PATTERNS, SCAN_ROUNDS, |pattern| Ok([bench.ripgrep.time_grep(root, pattern)?]))?;
    let mut client = None;
    let [ms] = measure_medians(SESSION_PATTERNS, RESTART_COUNT, |&pattern| {
        if pattern == SESSION_PATTERNS[0] {
            client = None;
            engine.build_index()?;
            engine.run_cli(&["stop"])?;
            client = Some(engine.start_mcp_client(&[])?);
        }
        Ok([time_mcp_grep(bench, root, client.as_mut().expect("the first pattern starts a client"), pattern)?])
    })?;
    let quiver = Column { name: "quiver", ms };
    let ripgrep = create_ripgrep_column(ripgrep);
    let first_call = Measurement::new("The first MCP call after a restart", "ms", quiver.ms[0]);
    let total = Measurement::new("The first five calls, total time", "ms", quiver.ms.iter().sum());
    let measurements = [
        first_call.with_peer(ripgrep.name, ripgrep.ms[0], Faster(2.0)),
        Measurement::from_means("The first five calls, geometric mean", &quiver, &ripgrep, Faster(5.0)),
        total.with_peer(ripgrep.name, ripgrep.ms.iter().sum(), Faster(5.0)),
    ];
    Ok(Report::new(SESSION_PATTERNS, [quiver, ripgrep], measurements))
}

fn measure_no_service(bench: &BenchContext) -> Result<Report> {
    let engine = Engine::create_indexed(&bench.binary, &bench.kernel)?;
    engine.disable_service()?;
    let times = GrepTimes::measure(bench, &engine, SESSION_PATTERNS, SCAN_ROUNDS)?;
    ensure!(!engine.is_service_running()?, "a service has started, although its socket cannot be created");
    Ok(times.into_report("No reachable service, stored index", SESSION_PATTERNS, [2.0, 2.0]))
}
