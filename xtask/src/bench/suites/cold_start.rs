//! Benchmarks a search while the index is missing, not loaded or stale.

use anyhow::{Result, ensure};
use serde_json::json;
use xshell::cmd;

use super::grep::parse_match_total;
use super::tool_matrix::CorpusSize;
use crate::bench::dsh::Dsh;
use crate::bench::report::PerformanceTarget::AtMost;
use crate::bench::report::{Column, Measurement, Report};
use crate::bench::timing::{TimedOutput, measure_medians};
use crate::bench::{BenchContext, Benchmark, corpus};

pub const BENCHMARKS: &[Benchmark] = &[
    Benchmark { name: "moments/tiny", measure: |bench| measure_cold_starts(bench, CorpusSize::Tiny) },
    Benchmark { name: "moments/kernel", measure: |bench| measure_cold_starts(bench, CorpusSize::Kernel) },
    Benchmark { name: "moments/large", measure: |bench| measure_cold_starts(bench, CorpusSize::Large) },
];

const PATTERN: &str = "hrtimer_forward";

#[derive(Clone, Copy, PartialEq, Eq)]
enum ColdStartScenario {
    FirstCall,
    AfterRestart,
    AfterCheckout,
}

fn measure_cold_starts(bench: &BenchContext, size: CorpusSize) -> Result<Report> {
    let sh = bench.sh;
    let root = &size.prepare_corpus(bench)?;
    let dsh = Dsh::with_plugin(sh, root, &bench.binary)?.with_full_access();
    let stock = Dsh::create_stock(sh, root)?.with_full_access();
    let branch = corpus::prepare_changed_branch(sh, root, PATTERN)?;
    let engine = dsh.get_engine()?;
    let prepare = |scenario| {
        cmd!(sh, "git -C {root} checkout --quiet main").quiet().run()?;
        match scenario {
            ColdStartScenario::FirstCall => engine.delete_indexes(),
            ColdStartScenario::AfterRestart => engine.build_index().and_then(|_| engine.run_cli(&["stop"])).map(drop),
            ColdStartScenario::AfterCheckout => engine.build_index().map(drop),
        }
    };
    let check_out = |scenario| match scenario {
        ColdStartScenario::AfterCheckout => cmd!(sh, "git -C {root} checkout --quiet {branch}").quiet().run(),
        _ => Ok(()),
    };
    // The checkout is a step of the conversation, as DSH takes seconds to start.
    let time_dsh_grep = |dsh: &Dsh, scenario| -> Result<TimedOutput> {
        let command = if scenario == ColdStartScenario::AfterCheckout {
            format!("git checkout --quiet {branch}")
        } else {
            "true".into()
        };
        let setup_call = json!({"name": "bash", "arguments": {"command": command, "description": "prepare"}});
        Ok(dsh.call_tools(&[setup_call, json!({"name": "grep", "arguments": {"pattern": PATTERN}})])?.remove(1))
    };

    let cases = [ColdStartScenario::FirstCall, ColdStartScenario::AfterRestart, ColdStartScenario::AfterCheckout];
    let times = measure_medians(&cases, [15, 3, 1][size as usize], |&scenario| {
        prepare(scenario)?;
        let mut client = engine.start_mcp_client(&[])?;
        check_out(scenario)?;
        let mcp = client.call_for_text("grep", json!({"pattern": PATTERN}))?;
        drop(client);

        prepare(scenario)?;
        check_out(scenario)?;
        let cli = engine.run_cli(&["grep", PATTERN])?;

        prepare(scenario)?;
        let quiver = time_dsh_grep(&dsh, scenario)?;
        // The service is stopped, so that it does not compete with the peers for CPU.
        engine.build_index()?;
        engine.run_cli(&["stop"])?;
        let ripgrep = bench.ripgrep.time_grep(root, PATTERN)?;
        let totals = [parse_match_total(&mcp.text)?, cli.count_lines(), parse_match_total(&quiver.text)?];
        let expected = bench.ripgrep.count_matches(root, PATTERN)?;
        ensure!(totals == [expected; 3], "totals of {totals:?}, where ripgrep finds {expected}");
        Ok([mcp.elapsed_ms, cli.elapsed_ms, ripgrep, quiver.elapsed_ms, time_dsh_grep(&stock, scenario)?.elapsed_ms])
    });
    cmd!(sh, "git -C {root} checkout --quiet main").quiet().run()?;

    let mut names = ["MCP", "CLI", "ripgrep", "DSH", "stock DSH"].into_iter();
    let columns = times?.map(|ms| Column { name: names.next().unwrap_or_default(), ms });
    Ok(build_report(size, columns))
}

/// Reports, for each scenario, the interface with the highest ratio of quiver's time to its peer's.
fn build_report(size: CorpusSize, columns: [Column; 5]) -> Report {
    let cases = ["the first call", "after a restart", "after a checkout"];
    let measurements = cases.iter().enumerate().map(|(case, name)| {
        let compute_ratio = |&(quiver, peer): &(usize, usize)| columns[quiver].ms[case] / columns[peer].ms[case];
        let pairs = [(0, 2), (1, 2), (3, 4)].into_iter();
        let (quiver, peer) =
            pairs.max_by(|a, b| compute_ratio(a).total_cmp(&compute_ratio(b))).expect("there are pairs");
        let quiver = &columns[quiver];
        let peer = &columns[peer];
        let measure = format!("{}, {name}, slowest interface: {}", size.name(), quiver.name);
        Measurement::new(&measure, "ms", quiver.ms[case]).with_peer(peer.name, peer.ms[case], AtMost(1.0))
    });
    let measurements: Vec<Measurement> = measurements.collect();
    Report::new(&cases, columns, measurements)
}
