//! Times fff, the indexed peer, through `peers/fff.mts`.

use std::path::Path;

use anyhow::{Context, Result};
use serde::Deserialize;
use xshell::{Shell, cmd};

use super::report::Column;
use super::timing;
use crate::{cache, programs};

const VERSION: &str = "0.11.0";

#[derive(Deserialize)]
struct PatternTiming {
    ms: Vec<f64>,
    results: usize,
}

/// Times the first page of `tool` (`grep` or `glob`) for each pattern, once fff's index is ready.
///
/// `get_expected_count` returns the correct page size. A shorter page from fff is printed, but is not an error.
pub fn measure_first_pages(
    sh: &Shell,
    root: &Path,
    tool: &str,
    patterns: &[&str],
    rounds: usize,
    get_expected_count: impl Fn(&str) -> Result<usize>,
) -> Result<Column> {
    let node = programs::NODE.require(sh)?;
    let directory = cache::ensure_directory(&format!("fff-{VERSION}"), |directory| {
        let npm = programs::find_executable(sh, "npm")?;
        Ok(cmd!(sh, "{npm} install --silent --ignore-scripts --prefix {directory} @ff-labs/fff-node@{VERSION}")
            .run()?)
    })?;
    // Node resolves a script's imports from the script's own directory.
    sh.copy_file("xtask/peers/fff.mts", &directory)?;
    let rounds = rounds.to_string();
    let json = cmd!(sh, "{node} {directory}/fff.mts {root} {tool} {rounds} {patterns...}").read()?;
    let timings: Vec<PatternTiming> = serde_json::from_str(&json).context("cannot read fff's timings")?;
    for (pattern, PatternTiming { results, .. }) in patterns.iter().zip(&timings) {
        let expected = get_expected_count(pattern)?;
        // fff ends a page at the end of a file, so a longer one is right too.
        if *results < expected {
            println!("fff's first page for `{pattern}` has {results} results, not {expected}.\n");
        }
    }
    Ok(Column { name: "fff", ms: timings.into_iter().map(|timing| timing::compute_median(timing.ms)).collect() })
}
