//! Finds the programs that tasks need, and installs those that are missing or too old.

use std::env;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use xshell::{Shell, cmd};

use crate::cache;

/// A program that a task needs, and where to install it from.
pub struct Program {
    command: &'static str,
    min_major_version: u32,
    cache_directory: &'static str,
    package: PackageSource,
}

enum PackageSource {
    Conda(&'static str),
    Npm(&'static str),
}

/// Version 15 is the one that DSH bundles.
pub const RIPGREP: Program = Program {
    command: "rg",
    min_major_version: 15,
    cache_directory: "ripgrep",
    package: PackageSource::Conda("ripgrep=15"),
};
pub const NODE: Program = Program {
    command: "node",
    min_major_version: 26,
    cache_directory: "node-26",
    package: PackageSource::Conda("nodejs=26"),
};
pub const ACTIONLINT: Program = Program {
    command: "actionlint",
    min_major_version: 1,
    cache_directory: "actionlint",
    package: PackageSource::Conda("actionlint"),
};
const PNPM: Program = Program {
    command: "pnpm",
    min_major_version: 12,
    cache_directory: "pnpm-12",
    package: PackageSource::Npm("pnpm@12"),
};

impl Program {
    /// Returns the program's path, and makes sure that the programs `sh` starts find it on their `PATH`.
    pub fn require(&self, sh: &Shell) -> Result<PathBuf> {
        if let Some(path) = self.find_on_path(sh) {
            return Ok(path);
        }
        let error_message =
            format!("{} {} or later is needed, and is not on PATH", self.command, self.min_major_version);
        let prefix = cache::ensure_directory(self.cache_directory, |prefix| self.install(sh, prefix))
            .context(error_message.clone())?;
        let path = sh.var_os("PATH").unwrap_or_default();
        sh.set_var("PATH", env::join_paths([prefix.join("bin")].into_iter().chain(env::split_paths(&path)))?);
        self.find_on_path(sh).with_context(|| format!("{error_message} or in {}", prefix.display()))
    }

    fn install(&self, sh: &Shell, prefix: &Path) -> Result<()> {
        match self.package {
            PackageSource::Conda(package) => install_conda_packages(sh, prefix, &[package]),
            PackageSource::Npm(package) => {
                let npm = find_executable(sh, "npm")?;
                // npm puts executables in `bin` under the prefix, except on Windows, where they go in the prefix.
                let prefix = if cfg!(windows) { prefix.join("bin") } else { prefix.to_owned() };
                Ok(cmd!(sh, "{npm} install --global --silent --prefix {prefix} {package}").run()?)
            }
        }
    }

    fn find_on_path(&self, sh: &Shell) -> Option<PathBuf> {
        let path = find_executable(sh, self.command).ok()?;
        let version = cmd!(sh, "{path} --version").ignore_stderr().read().ok()?;
        let major: u32 = version.split(|c: char| !c.is_ascii_digit()).find_map(|digits| digits.parse().ok())?;
        (major >= self.min_major_version).then_some(path)
    }
}

/// Installs the checkout's Node packages, DSH among them, and returns the path of pnpm.
pub fn install_node_packages(sh: &Shell) -> Result<PathBuf> {
    NODE.require(sh)?;
    let pnpm = PNPM.require(sh)?;
    cmd!(sh, "{pnpm} install --frozen-lockfile").run()?;
    Ok(pnpm)
}

/// Installs the standard library for `target` with rustup, if the toolchain lacks it.
pub fn require_rust_target(sh: &Shell, target: &str) -> Result<()> {
    if !sh.path_exists(cmd!(sh, "rustc --print target-libdir --target {target}").read()?) {
        cmd!(sh, "rustup target add {target}").run().with_context(|| format!("no standard library for {target}"))?;
    }
    Ok(())
}

/// Looks `command` up on the `PATH` of `sh`. Spawning it by name would miss Windows's `npm.cmd`.
pub fn find_executable(sh: &Shell, command: &str) -> Result<PathBuf> {
    which::which_in(command, sh.var_os("PATH"), sh.current_dir()).with_context(|| format!("{command} is not on PATH"))
}

/// Creates a conda environment in the empty directory `prefix`.
pub fn install_conda_packages(sh: &Shell, prefix: &Path, arguments: &[&str]) -> Result<()> {
    let micromamba = find_executable(sh, "micromamba").context("cannot install packages from conda-forge")?;
    // micromamba refuses an existing directory that is not an environment yet.
    std::fs::remove_dir(prefix)?;
    cmd!(sh, "{micromamba} create --quiet --yes --prefix {prefix} --override-channels -c conda-forge {arguments...}")
        .run()?;
    Ok(())
}

/// Finds `command`, installing Debian's `package` if it is missing.
pub fn require_debian_program(sh: &Shell, command: &str, package: &str) -> Result<PathBuf> {
    find_executable(sh, command)
        .or_else(|_| install_apt_package(sh, package).and_then(|()| find_executable(sh, command)))
}

pub fn install_apt_package(sh: &Shell, package: &str) -> Result<()> {
    cmd!(sh, "apt-get update -qq")
        .run()
        .and_then(|()| cmd!(sh, "apt-get install -qq --no-install-recommends {package}").run())
        .with_context(|| format!("Debian's package {package} is needed; installing it takes apt-get and root"))
}
