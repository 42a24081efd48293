//! Benchmarks instruction discovery.

use anyhow::{Result, ensure};
use serde_json::json;

use crate::bench::dsh::Dsh;
use crate::bench::report::PerformanceTarget::AtMost;
use crate::bench::report::{Column, Report};
use crate::bench::timing::{compute_median, measure_medians};
use crate::bench::{BenchContext, Benchmark};

pub const BENCHMARKS: &[Benchmark] = &[Benchmark { name: "instructions/step", measure: measure_step_latency }];

/// Measures the latency of an agent step. Both sides run stock `read`, so they differ only in what happens between
/// steps.
fn measure_step_latency(bench: &BenchContext) -> Result<Report> {
    const STEP_COUNT: usize = 60;
    let sh = bench.sh;
    let directory = tempfile::tempdir()?;
    let cwd = directory.path().join("packages/api");
    sh.create_dir(directory.path().join(".git"))?;
    sh.write_file(cwd.join("src/a.txt"), "one line\n")?;
    let rules = ["", "packages", "packages/api", "packages/api/src"]
        .map(|relative_path| (relative_path, format!("A rule for /{relative_path}.\n")));
    for (relative_path, rule) in &rules {
        sh.write_file(directory.path().join(relative_path).join("AGENTS.md"), rule.repeat(100))?;
    }
    let calls = vec![json!({"name": "read", "arguments": {"file_path": "src/a.txt"}}); STEP_COUNT];
    let measure_median = |dsh: &Dsh, preamble: &str| {
        let (replies, messages) = dsh.run_conversation(&calls)?;
        ensure!(replies.iter().all(|reply| reply.text.contains("one line")), "{}", replies[0].text);
        ensure!(messages.iter().any(|text| text.contains(preamble)), "no message contains `{preamble}`");
        for (_, rule) in &rules {
            let occurrence_count = messages.iter().filter(|text| text.contains(rule)).count();
            ensure!(occurrence_count == 1, "`{}` was sent {occurrence_count} times", rule.trim());
        }
        Ok(compute_median(replies.iter().map(|reply| reply.elapsed_ms)))
    };
    let quiver_dsh = Dsh::with_plugin(sh, &cwd, &bench.binary)?;
    let stock_dsh = Dsh::create_stock(sh, &cwd)?;
    let [quiver, stock_ms] = measure_medians(&[()], 5, |()| {
        Ok([
            measure_median(&quiver_dsh, "These instruction files apply")?,
            measure_median(&stock_dsh, "Instructions from:")?,
        ])
    })?;
    let stock = Column { name: "stock DSH", ms: stock_ms };
    Ok(Report::compare_with_peer("A step in DSH, with four instruction files", &["read"], quiver, stock, AtMost(1.1)))
}
