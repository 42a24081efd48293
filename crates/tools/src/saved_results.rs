//! Stores results that are too large for a reply in files.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use quiver_os::Retention;

const RETENTION: Retention =
    Retention { max_age: Duration::from_secs(24 * 60 * 60), max_bytes: 1 << 30, ..Retention::UNLIMITED };
const NAME_PREFIX: &str = "quiver-";

/// Writes `text` to a new result file whose name contains `name`, and returns its path.
pub(crate) fn save_result(state_directory: &Path, name: &str, text: &str) -> io::Result<PathBuf> {
    let (mut file, path) = create_result_file(state_directory, name, ".txt")?;
    file.write_all(text.as_bytes()).inspect_err(|_| _ = fs::remove_file(&path))?;
    Ok(path)
}

/// Creates a private file under `state_directory`, after pruning the earlier ones. `suffix` is `.txt` or `.log`.
pub(crate) fn create_result_file(state_directory: &Path, name: &str, suffix: &str) -> io::Result<(File, PathBuf)> {
    let directory = state_directory.join("saved");
    quiver_os::create_private_directory(&directory)?;
    quiver_os::prune_directory(&directory, RETENTION, is_saved_file, |_| false);
    let file_name = format!("{NAME_PREFIX}{name}-{}{suffix}", quiver_os::generate_hex_id());
    Ok(tempfile::Builder::new().prefix(&file_name).rand_bytes(0).tempfile_in(directory)?.keep()?)
}

/// Returns whether `path` is a saved result. Its content is arbitrary, so the proof is a name that no person would
/// choose, such as `quiver-grep-9f2c41d07be35a68.txt`.
pub fn is_saved_file(path: &Path) -> bool {
    let name = quiver_os::get_file_name(path);
    let stem = name.strip_suffix(".txt").or_else(|| name.strip_suffix(".log"));
    let parts = stem.and_then(|stem| stem.strip_prefix(NAME_PREFIX)?.rsplit_once('-'));
    parts.is_some_and(|(_, id)| quiver_os::is_hex(id, 16)) && path.is_file()
}
