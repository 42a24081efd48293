//! Benchmarks the listing of `conflict://`.

use std::process::Command;

use anyhow::{Result, ensure};
use xshell::cmd;

use crate::bench::engine::Engine;
use crate::bench::report::PerformanceTarget::AtMost;
use crate::bench::report::{Column, Report};
use crate::bench::timing::{self, measure_medians};
use crate::bench::{BenchContext, Benchmark, corpus};

pub const BENCHMARKS: &[Benchmark] = &[Benchmark { name: "urls/conflicts", measure: measure_conflict_listing }];

fn measure_conflict_listing(bench: &BenchContext) -> Result<Report> {
    const FILE_COUNT: usize = 50;
    let sh = bench.sh;
    let root = corpus::prepare_writable_kernel(bench.sh, &bench.kernel)?;
    let _root = sh.push_dir(&root);
    let listing = cmd!(sh, "git ls-files net/*.c").read()?;
    let git = || cmd!(sh, "git -c user.name=quiver -c user.email=quiver@example.invalid");
    for (side, command) in [("theirs", &["stash", "--quiet"][..]), ("ours", &["add", "--update"])] {
        for path in listing.lines().take(FILE_COUNT) {
            sh.write_file(path, format!("/* {side} */\n{}", sh.read_file(path)?))?;
        }
        git().args(command).run()?;
    }
    git().args(["stash", "pop", "--quiet"]).ignore_status().ignore_stdout().run()?;

    let engine = Engine::new(&bench.binary, &root)?;
    let [quiver, peer] = measure_medians(&["conflict://"], 11, |url| {
        let quiver_output = engine.run_cli(&["read", url])?;
        let peer_output = timing::time_command(
            Command::new("git").args(["diff", "--name-only", "--diff-filter=U"]).current_dir(&root),
        )?;
        ensure!(
            quiver_output.count_lines() == FILE_COUNT + 1 && peer_output.count_lines() == FILE_COUNT,
            "not {FILE_COUNT} conflicts:\n{}",
            quiver_output.text
        );
        Ok([quiver_output.elapsed_ms, peer_output.elapsed_ms])
    })?;
    git().args(["stash", "clear"]).run()?;
    Ok(Report::compare_with_peer(
        "List 50 conflicts in the kernel, whole process",
        &["conflict://"],
        quiver,
        Column { name: "git diff", ms: peer },
        AtMost(1.0),
    ))
}
