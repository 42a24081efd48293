//! The project's development tasks, run as `cargo xtask TASK`.
//!
//! Each task is a module with a `run` function. What a task needs beyond Rust and git comes from [`programs`] and is
//! kept in the [`cache`], outside the checkout.

mod bench;
mod cache;
mod cargo;
mod e2e;
mod install;
mod lint;
mod package;
mod programs;
#[cfg(target_os = "linux")]
mod soak;
mod wine;

use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, Result, bail};
use xshell::Shell;

const USAGE: &str = "\
usage: cargo xtask TASK

  package         write the DSH plugin, binary included, to target/dist
  e2e [FILTER]    run the end-to-end tests whose names match the regex FILTER
  install         install the last commit with `cargo install --git` into a temporary home, and search with it
  lint [CHECK]    run every check, or one of fmt, linux, windows, macos, ts and workflows
  wine [ARGS]     run `cargo test ARGS` for Windows, under Wine
  bench [FILTER]  run the benchmarks whose names contain FILTER, and write target/bench/summary.md
  chart           draw docs/benchmarks.svg from the last bench's results
  soak [SECONDS]  verify 16 clients' results under file changes and injected faults (Linux; default 60)

  QUIVER_BIN           a binary for e2e, bench and soak to use instead of a new release build
  QUIVER_WEB_CAPTURES  a directory of recorded provider responses; without it, e2e skips their tests
  QUIVER_SOAK_SEED     the random seed of the soak test (default 1)
  QUIVER_DEV_CACHE     the directory for downloaded tools and corpora (default ~/.cache/quiver-dev)";

fn main() -> ExitCode {
    match run_task() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("xtask: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn run_task() -> Result<()> {
    let args: Vec<String> = std::env::args().skip(1).collect();
    let args: Vec<&str> = args.iter().map(String::as_str).collect();
    let sh = Shell::new()?;
    sh.change_dir(Path::new(env!("CARGO_MANIFEST_DIR")).parent().context("xtask is not inside the workspace")?);
    match args[..] {
        [] | ["help"] | [.., "-h" | "--help"] => {
            println!("{USAGE}");
            Ok(())
        }
        ["package"] => package::run(&sh),
        ["e2e"] | ["e2e", _] => e2e::run(&sh, args.get(1).copied()),
        ["install"] => install::run(&sh),
        ["lint"] | ["lint", _] => lint::run(&sh, args.get(1).copied()),
        ["wine", ..] => wine::run(&sh, &args[1..]),
        ["chart"] => bench::chart::write_chart(&sh),
        ["bench"] | ["bench", _] => bench::run(&sh, args.get(1).copied()),
        #[cfg(target_os = "linux")]
        ["soak"] | ["soak", _] => soak::run(&sh, args.get(1).copied()),
        _ => bail!("cannot run `{}`\n\n{USAGE}", args.join(" ")),
    }
}
