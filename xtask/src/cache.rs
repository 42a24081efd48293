//! Caches tools and corpora across runs and checkouts.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

/// Returns the cached directory `name`, first calling `populate` on it unless an earlier run finished doing so.
///
/// A marker file records success. Populating a temporary directory and renaming it would not do, since a conda environment
/// has its own path written into its files.
pub fn ensure_directory(name: &str, populate: impl FnOnce(&Path) -> Result<()>) -> Result<PathBuf> {
    let root = ensure_cache_root()?;
    let directory = root.join(name);
    let marker_path = root.join(format!("{name}.ready"));
    let lock = File::create(root.join(format!("{name}.lock")))?;
    lock.lock()?;
    if marker_path.exists() && directory.exists() {
        return Ok(directory);
    }
    if marker_path.exists() {
        fs::remove_file(&marker_path)?;
    }
    if directory.exists() {
        fs::remove_dir_all(&directory)?;
    }
    eprintln!("preparing {}", directory.display());
    fs::create_dir(&directory)?;
    populate(&directory).with_context(|| format!("cannot prepare {}", directory.display()))?;
    File::create(marker_path)?;
    Ok(directory)
}

fn ensure_cache_root() -> Result<PathBuf> {
    let root = match std::env::var_os("QUIVER_DEV_CACHE") {
        Some(root) => std::path::absolute(root).context("bad QUIVER_DEV_CACHE")?,
        None => std::env::home_dir().context("no home directory: set QUIVER_DEV_CACHE")?.join(".cache/quiver-dev"),
    };
    fs::create_dir_all(&root).with_context(|| format!("cannot create {}", root.display()))?;
    Ok(root)
}
