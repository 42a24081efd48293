//! `cargo xtask e2e`: the tests in `e2e/`, against real ripgrep, plocate and searx, a real MCP client, Chromium and the real DSH.

use anyhow::Result;
use xshell::{Shell, cmd};

use crate::{cargo, package, programs};

pub fn run(sh: &Shell, filter: Option<&str>) -> Result<()> {
    programs::RIPGREP.require(sh)?;
    for (program, package) in [("plocate", "plocate"), ("searx-run", "searx"), ("chromium", "chromium")] {
        if cfg!(target_os = "linux") {
            programs::require_debian_program(sh, program, package)?;
        }
    }
    let binary = cargo::get_binary_under_test(sh)?;
    let plugin = package::pack_plugin(sh, &binary, &cargo::get_target_directory(sh)?.join("dist"))?;

    let pnpm = programs::find_executable(sh, "pnpm")?;
    let mut tests = cmd!(sh, "{pnpm} run e2e").env("QUIVER_BIN", binary).env("QUIVER_PLUGIN", plugin);
    if let Some(filter) = filter {
        // pnpm would append an argument after the script's file names, where Node no longer reads options.
        let inherited = sh.var("NODE_OPTIONS").unwrap_or_default();
        let quoted = filter.replace('\\', r"\\").replace('"', "\\\"");
        tests = tests.env("NODE_OPTIONS", format!("{inherited} --test-name-pattern=\"{quoted}\""));
    }
    Ok(tests.run()?)
}
