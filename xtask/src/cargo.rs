//! Runs cargo from a task, and locates its outputs.

use std::env;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use xshell::{Cmd, Shell, cmd};

/// Builds the release binary and returns its path.
pub fn build_release(sh: &Shell) -> Result<PathBuf> {
    create_command(sh).args(["build", "--release", "--package", "quiver"]).run()?;
    Ok(get_target_directory(sh)?.join("release").join(format!("quiver{}", env::consts::EXE_SUFFIX)))
}

/// Returns the binary that `QUIVER_BIN` names, or else builds a release binary.
pub fn get_binary_under_test(sh: &Shell) -> Result<PathBuf> {
    let Some(binary) = env::var_os("QUIVER_BIN") else { return build_release(sh) };
    ensure!(PathBuf::from(&binary).is_file(), "QUIVER_BIN names no file: {}", binary.display());
    Ok(std::path::absolute(binary)?)
}

/// Returns the target directory, honouring `CARGO_TARGET_DIR` and cargo's configuration.
pub fn get_target_directory(sh: &Shell) -> Result<PathBuf> {
    #[derive(Deserialize)]
    struct CargoMetadata {
        target_directory: PathBuf,
    }
    let json = create_command(sh).args(["metadata", "--no-deps", "--format-version=1"]).read()?;
    Ok(serde_json::from_str::<CargoMetadata>(&json).context("cannot read cargo's metadata")?.target_directory)
}

/// Returns a `cargo` command without the variables that `cargo run` set for xtask. Some build scripts track them, and
/// would rerun on every switch between a task and a plain `cargo build`.
pub fn create_command(sh: &Shell) -> Cmd<'_> {
    env::vars_os()
        .filter_map(|(name, _)| name.into_string().ok())
        .filter(|name| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_"))
        .fold(cmd!(sh, "cargo"), Cmd::env_remove)
}
