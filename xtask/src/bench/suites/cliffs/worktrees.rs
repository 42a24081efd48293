//! Benchmarks the index that the worktrees of a repository share.

use anyhow::Result;

use super::SESSION_PATTERNS;
use crate::bench::engine::Engine;
use crate::bench::report::PerformanceTarget::{AtMost, Faster};
use crate::bench::report::{Column, Measurement, Report};
use crate::bench::suites::grep::{ABSENT_PATTERN, QUICK_ROUNDS, SCAN_ROUNDS, create_ripgrep_column, time_mcp_grep};
use crate::bench::timing::measure_medians;
use crate::bench::{BenchContext, corpus};

/// Compares a service that has indexed ten worktrees with one that has indexed only the last of them.
pub fn measure_ten_worktrees(bench: &BenchContext) -> Result<Report> {
    const FILE_COUNT: usize = 5000;
    let repository = corpus::prepare_kernel_sample(bench.sh, &bench.kernel, FILE_COUNT)?;
    let worktrees = corpus::prepare_worktrees(bench.sh, &format!("linux-{FILE_COUNT}-worktrees"), &repository, 10)?;
    let mut shared_engine = Engine::new(&bench.binary, &worktrees[0])?;
    for worktree in &worktrees {
        shared_engine.set_root(worktree);
        shared_engine.build_index()?;
    }
    let root = shared_engine.root();
    let single_engine = Engine::create_indexed(&bench.binary, root)?;

    let patterns = SESSION_PATTERNS;
    let [ripgrep] = measure_medians(patterns, SCAN_ROUNDS, |pattern| Ok([bench.ripgrep.time_grep(root, pattern)?]))?;
    let mut shared_client = shared_engine.start_mcp_client(&[])?;
    let mut single_client = single_engine.start_mcp_client(&[])?;
    // The clients take turns by round, since the second to search for a pattern would find its files in the CPU caches.
    let cases: Vec<(bool, &str)> = [true, false]
        .into_iter()
        .flat_map(|is_shared| patterns.iter().map(move |&pattern| (is_shared, pattern)))
        .collect();
    let [mut ms] = measure_medians(&cases, QUICK_ROUNDS, |&(is_shared, pattern)| {
        let client = if is_shared { &mut shared_client } else { &mut single_client };
        Ok([time_mcp_grep(bench, root, client, pattern)?])
    })?;
    let single = Column { name: "one worktree", ms: ms.split_off(patterns.len()) };
    let shared = Column { name: "ten worktrees", ms };
    let ripgrep = create_ripgrep_column(ripgrep);
    let shared_megabytes = shared_engine.measure_index_bytes()? as f64 / 1e6;
    let single_megabytes = single_engine.measure_index_bytes()? as f64 / 1e6;
    let disk_usage = Measurement::new("Ten worktrees of 5,000 files, disk", "MB", shared_megabytes);
    let measure = "Ten worktrees of 5,000 files, MCP grep";
    let measurements = [
        disk_usage.with_peer(single.name, single_megabytes, AtMost(1.5)),
        Measurement::from_means(measure, &shared, &single, AtMost(1.2)),
        Measurement::from_means(measure, &shared, &ripgrep, Faster(5.0)),
    ];
    Ok(Report::new(patterns, [shared, single, ripgrep], measurements))
}

/// Times `quiver index` in a second worktree of the kernel, after the first has been indexed.
pub fn measure_new_worktree(bench: &BenchContext) -> Result<Report> {
    let worktrees = corpus::prepare_worktrees(bench.sh, "linux-worktrees", &bench.kernel, 2)?;
    let new_worktree = &worktrees[1];
    // This also reads the worktree into the page cache, where a checkout leaves it.
    bench.ripgrep.count_matches(new_worktree, SESSION_PATTERNS[0])?;
    let [quiver, ripgrep] = measure_medians(&[ABSENT_PATTERN], SCAN_ROUNDS, |pattern| {
        let scan_ms = bench.ripgrep.time_grep(new_worktree, pattern)?;
        let mut engine = Engine::create_indexed(&bench.binary, &worktrees[0])?;
        engine.set_root(new_worktree);
        let build_ms = engine.build_index()?;
        time_mcp_grep(bench, new_worktree, &mut engine.start_mcp_client(&[])?, SESSION_PATTERNS[0])?;
        Ok([build_ms, scan_ms])
    })?;
    let scan = Column { name: "a ripgrep scan", ms: ripgrep };
    Ok(Report::compare_with_peer("A new worktree's index", &["quiver index"], quiver, scan, AtMost(1.5)))
}
