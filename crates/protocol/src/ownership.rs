//! The predicates that distinguish the service's files from a user's, in a cache directory that may hold both.

use std::fs;
use std::io::Read;
use std::path::Path;

use quiver_os::{get_file_name, is_empty_file, is_hex};

const ID_DIGITS: usize = 8;
const HASH_DIGITS: usize = 16;
/// The prefix of the temporary files in an index directory.
const TEMPORARY_PREFIX: &str = ".tmp";
/// Every segment starts with this, followed by the version of its format.
const SEGMENT_MAGIC: &[u8] = b"quivgrm";
/// Every log and incident file starts with this.
pub(crate) const DIAGNOSTIC_HEADER: &[u8] = b"quiver service diagnostics\n";

/// Returns whether `path` is the directory of an index of any release, or a file that the service wrote in one.
pub fn is_index_entry(path: &Path) -> bool {
    let name = get_file_name(path);
    if path.is_dir() {
        return is_content_index_name(name) || is_name_index_name(name);
    }
    let directory_name = path.parent().map_or("", get_file_name);
    if is_name_index_name(directory_name) {
        return matches!(name.split_once('.'), Some((hash, "tree" | "draft")) if is_hex(hash, HASH_DIGITS));
    }
    is_content_index_name(directory_name)
        && (is_segment_name(name) || is_manifest_file(path) || is_abandoned_file(path))
}

/// Returns whether `path`, in the directory of a content index, is a manifest or one that is being written.
pub fn is_manifest_file(path: &Path) -> bool {
    matches!(get_file_name(path).split_once('.'), Some((hash, "files" | "draft")) if is_hex(hash, HASH_DIGITS))
}

/// Returns whether `name` has the form `VERSION-names-HASH`.
pub fn is_name_index_name(name: &str) -> bool {
    name.split_once("-names-").is_some_and(|(id, hash)| is_hex(id, ID_DIGITS) && is_hex(hash, HASH_DIGITS))
}

fn is_content_index_name(name: &str) -> bool {
    name.split_once('-').is_some_and(|(id, hash)| is_hex(id, ID_DIGITS) && is_hex(hash, HASH_DIGITS))
}

fn is_segment_name(name: &str) -> bool {
    let parts = name.strip_suffix(".grams").and_then(|stem| stem.split_once('-'));
    parts.is_some_and(|(time, serial)| is_hex(time, HASH_DIGITS) && serial.parse::<usize>().is_ok())
}

/// Returns whether `path` is a temporary file or an `opened` marker that a killed service left in an index directory.
fn is_abandoned_file(path: &Path) -> bool {
    let has_temporary_name = get_file_name(path).strip_prefix(TEMPORARY_PREFIX).is_some_and(|random| random.len() == 6);
    let is_use_marker = path.ends_with("opened") && is_empty_file(path);
    is_use_marker || has_temporary_name && (is_empty_file(path) || has_header(path, SEGMENT_MAGIC))
}

fn has_header(path: &Path, header: &[u8]) -> bool {
    let mut bytes = vec![0; header.len()];
    fs::File::open(path).and_then(|mut file| file.read_exact(&mut bytes)).is_ok() && bytes == header
}

/// Returns whether `path` is a log or an incident file of any release.
pub fn is_diagnostic_file(path: &Path) -> bool {
    let Some((id, extension)) = get_file_name(path).split_once('.') else { return false };
    // A process that is killed between creating an incident file and writing to it leaves it empty.
    is_hex(id, ID_DIGITS)
        && match extension {
            "log" | "old.log" => has_header(path, DIAGNOSTIC_HEADER),
            "last-scan" | "last-error" | "last-panic" => is_empty_file(path) || has_header(path, DIAGNOSTIC_HEADER),
            _ => false,
        }
}

/// Returns whether `path` is a lock file, socket, marker or diagnostic file of the `run` directory.
pub fn is_run_file(path: &Path) -> bool {
    let name = get_file_name(path);
    match name.split_once('.') {
        None => name == "scanning" && is_empty_file(path),
        Some((id, _)) if !is_hex(id, ID_DIGITS) => false,
        Some((_, "lock")) => is_empty_file(path),
        Some((_, "sock")) => path.symlink_metadata().is_ok_and(|metadata| quiver_os::is_socket(&metadata)),
        Some((_, "displaced")) => {
            path.metadata().is_ok_and(|metadata| metadata.len() == 1) && fs::read(path).is_ok_and(|text| text == b"\n")
        }
        Some(_) => is_diagnostic_file(path),
    }
}
