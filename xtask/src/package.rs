//! `cargo xtask package`: the installable DSH plugin, with this platform's binary inside.

use std::env::consts::EXE_SUFFIX;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use xshell::{Shell, cmd};

use crate::{cargo, programs};

pub fn run(sh: &Shell) -> Result<()> {
    let binary = cargo::build_release(sh)?;
    let output_directory = cargo::get_target_directory(sh)?.join("dist");
    let tarball = pack_plugin(sh, &binary, &output_directory)?;
    println!("{}", pack_platform_binary(sh, &binary, &output_directory)?.display());
    println!("{}", tarball.display());
    Ok(())
}

/// Packs the plugin around `binary` into the directory `destination`, and returns the tarball's path.
pub fn pack_plugin(sh: &Shell, binary: &Path, destination: &Path) -> Result<PathBuf> {
    let pnpm = programs::install_node_packages(sh)?;
    cmd!(sh, "{pnpm} --dir plugin run build").run()?;

    let bundled_path = Path::new("plugin").join(get_bundled_binary_path(sh)?);
    sh.create_dir(bundled_path.parent().expect("the binary is in a directory"))?;
    // A binary that is still running cannot be overwritten, only unlinked.
    sh.remove_path(&bundled_path)?;
    sh.copy_file(binary, &bundled_path)?;

    // npm, because `pnpm pack` drops the binary's executable bit.
    let npm = programs::find_executable(sh, "npm")?;
    sh.create_dir(destination)?;
    let _plugin = sh.push_dir("plugin");
    let packed_name = cmd!(sh, "{npm} pack --loglevel=warn --pack-destination {destination}").read()?;
    let name = format!("dsh-quiver-{}.tgz", env!("CARGO_PKG_VERSION"));
    ensure!(
        packed_name.ends_with(&name),
        "npm wrote {packed_name}, not {name}: plugin/package.json and Cargo.toml disagree"
    );
    Ok(destination.join(name))
}

/// Packs `binary` alone, as `dsh-quiver-PLATFORM-ARCH`, and returns the tarball's path.
fn pack_platform_binary(sh: &Shell, binary: &Path, destination: &Path) -> Result<PathBuf> {
    let npm = programs::find_executable(sh, "npm")?;
    let temp_directory = tempfile::tempdir()?;
    let directory = temp_directory.path();
    cmd!(sh, "node plugin/platform-package.mjs {binary} {directory}").run()?;
    Ok(destination.join(cmd!(sh, "{npm} pack --loglevel=warn --pack-destination {destination} {directory}").read()?))
}

/// Returns the path of this platform's binary, relative to the plugin's directory.
pub fn get_bundled_binary_path(sh: &Shell) -> Result<String> {
    let platform = cmd!(sh, "node --print").arg("process.platform + '-' + process.arch").read()?;
    Ok(format!("bin/{platform}/quiver{EXE_SUFFIX}"))
}
