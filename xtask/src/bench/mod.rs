//! `cargo xtask bench`: measures quiver and its peers on the same machine in the same run.
//!
//! A suite is a list of [`Benchmark`]s. Each times quiver and a peer, verifies every timed result, and returns a
//! [`Report`]. A missed target is only reported; a wrong result or an error fails the run.

pub mod chart;
mod corpus;
mod ctags;
mod dsh;
pub(crate) mod engine;
mod fff;
pub(crate) mod mcp;
mod report;
mod ripgrep;
mod suites;
pub(crate) mod timing;

use std::path::PathBuf;

use anyhow::{Result, ensure};
use xshell::Shell;

use self::report::Report;
use self::ripgrep::Ripgrep;
use crate::cargo;

/// A benchmark. Its `name` has the form `suite/benchmark`.
struct Benchmark {
    name: &'static str,
    measure: fn(&BenchContext) -> Result<Report>,
}

/// The inputs that all benchmarks share.
struct BenchContext<'a> {
    sh: &'a Shell,
    binary: PathBuf,
    ripgrep: Ripgrep,
    kernel: PathBuf,
}

pub fn run(sh: &Shell, filter: Option<&str>) -> Result<()> {
    let all_benchmarks = suites::ALL_SUITES.iter().copied().flatten();
    let benchmarks: Vec<&Benchmark> =
        all_benchmarks.clone().filter(|benchmark| benchmark.name.contains(filter.unwrap_or(""))).collect();
    let names: Vec<&str> = all_benchmarks.map(|benchmark| benchmark.name).collect();
    ensure!(!benchmarks.is_empty(), "no benchmark name contains FILTER; the names are {}", names.join(", "));

    // The binary is copied, so that a concurrent build cannot replace it during the run.
    let temp_directory = tempfile::tempdir()?;
    let binary = temp_directory.path().join(format!("quiver{}", std::env::consts::EXE_SUFFIX));
    sh.copy_file(cargo::get_binary_under_test(sh)?, &binary)?;
    let bench = BenchContext { sh, binary, ripgrep: Ripgrep::require(sh)?, kernel: corpus::prepare_kernel(sh)? };
    // Every figure is for a warm page cache.
    bench.ripgrep.time_grep(&bench.kernel, "warm_up")?;

    let mut reports = Vec::new();
    let mut failed_names = Vec::new();
    for benchmark in benchmarks {
        println!("\n### {}\n", benchmark.name);
        let json_path = get_result_path(sh, benchmark.name)?;
        sh.remove_path(&json_path)?;
        match (benchmark.measure)(&bench) {
            Ok(report) => {
                print!("{}", report.format_details());
                sh.write_file(json_path, serde_json::to_string_pretty(&report)?)?;
                reports.push(report);
            }
            Err(error) => {
                println!("FAILED: {error:#}");
                failed_names.push(benchmark.name);
            }
        }
    }
    let summary = report::format_summary(&reports);
    let output_directory = cargo::get_target_directory(sh)?.join("bench");
    sh.write_file(output_directory.join("summary.md"), &summary)?;
    println!("\n{summary}\n{}", report::format_missed_targets(&reports));
    println!("summary.md and one JSON file for each benchmark are in {}", output_directory.display());
    ensure!(failed_names.is_empty(), "these benchmarks failed: {}", failed_names.join(", "));
    Ok(())
}

fn get_result_path(sh: &Shell, name: &str) -> Result<PathBuf> {
    Ok(cargo::get_target_directory(sh)?.join(format!("bench/{name}.json")))
}
