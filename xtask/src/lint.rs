//! `cargo xtask lint`: rustfmt, clippy for every supported platform, and the TypeScript checks.

use std::env::consts::OS;

use anyhow::{Result, bail};
use xshell::{Shell, cmd};

use crate::{cargo, programs, wine};

const CHECK_NAMES: [&str; 6] = ["fmt", "linux", "windows", "macos", "ts", "workflows"];

pub fn run(sh: &Shell, check_name: Option<&str>) -> Result<()> {
    match check_name {
        Some(check_name) => run_check(sh, check_name),
        None => CHECK_NAMES.into_iter().try_for_each(|check_name| run_check(sh, check_name)),
    }
}

fn run_check(sh: &Shell, check_name: &str) -> Result<()> {
    match check_name {
        "fmt" => Ok(cargo::create_command(sh).args(["fmt", "--all", "--check"]).run()?),
        host if host == OS => run_clippy(sh, &[]),
        "linux" => run_clippy_without_c_compiler(sh, "x86_64-unknown-linux-gnu"),
        "macos" => run_clippy_without_c_compiler(sh, "aarch64-apple-darwin"),
        "windows" => {
            wine::require_compiler(sh)?;
            run_cross_clippy(sh, wine::TARGET)
        }
        "ts" => {
            let pnpm = programs::install_node_packages(sh)?;
            cmd!(sh, "{pnpm} run lint").run()?;
            Ok(cmd!(sh, "{pnpm} run typecheck").run()?)
        }
        "workflows" => {
            let actionlint = programs::ACTIONLINT.require(sh)?;
            Ok(cmd!(sh, "{actionlint}").run()?)
        }
        _ => bail!("lint has no check `{check_name}`; the checks are {}", CHECK_NAMES.join(", ")),
    }
}

/// Runs clippy for `target`. Build scripts compile their C even when nothing is linked. With no SDK for the target,
/// `true` is the compiler.
fn run_clippy_without_c_compiler(sh: &Shell, target: &str) -> Result<()> {
    let _tools = ["CC", "AR"].map(|tool| sh.push_env(format!("{tool}_{}", target.replace('-', "_")), "true"));
    run_cross_clippy(sh, target)
}

fn run_cross_clippy(sh: &Shell, target: &str) -> Result<()> {
    programs::require_rust_target(sh, target)?;
    run_clippy(sh, &["--target", target])
}

fn run_clippy(sh: &Shell, arguments: &[&str]) -> Result<()> {
    let clippy = cargo::create_command(sh).args(["clippy", "--workspace", "--all-targets"]);
    Ok(clippy.args(arguments).args(["--", "-D", "warnings"]).run()?)
}
