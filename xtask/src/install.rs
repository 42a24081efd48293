//! `cargo xtask install`: installs the last commit as a user would, and searches with it on a clean home.

use std::env::consts::EXE_SUFFIX;

use anyhow::{Result, ensure};
use xshell::{Shell, cmd};

use crate::cargo;

pub fn run(sh: &Shell) -> Result<()> {
    let source = format!("file://{}", sh.current_dir().display());
    let target = cargo::get_target_directory(sh)?;
    let home = tempfile::tempdir()?;
    let _home = sh.push_dir(home.path());
    // A debug build in the checkout's target directory reuses the dependencies that the tests built.
    cargo::create_command(sh)
        .args(["install", "--quiet", "--locked", "--debug", "--git", &source, "quiver", "--root", ".", "--target-dir"])
        .arg(target)
        .run()?;

    let quiver = home.path().join(format!("bin/quiver{EXE_SUFFIX}"));
    let _quiver_home = sh.push_env("QUIVER_HOME", home.path().join("quiver"));
    sh.write_file("project/notes.txt", "a needle\n")?;
    let _project = sh.push_dir("project");
    let output = cmd!(sh, "{quiver} index").run().and_then(|()| cmd!(sh, "{quiver} grep needle").read());
    cmd!(sh, "{quiver} stop").run()?;
    let output = output?;
    ensure!(output == "notes.txt:1:a needle", "the installed quiver printed {output:?}");
    Ok(())
}
