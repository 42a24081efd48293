//! The format versions, and the parts of file names that are derived from them.

use std::path::Path;

use xxhash_rust::xxh3::xxh3_64;

/// The version of the messages. Increment it when the encoding or the meaning of any type in a message changes.
pub const PROTOCOL_VERSION: u32 = 2;

/// The version of segment files, manifests and stored trees. Increment it when their layout, the gram hash, the
/// document key or the text that a file is indexed as changes.
pub const INDEX_FORMAT_VERSION: u32 = 2;

const RELEASE_NAME: &str = concat!("quiver-service/", env!("CARGO_PKG_VERSION"));

/// Returns the eight hexadecimal digits that start the names of this release's files in the `run` directory.
///
/// They cover the package version, so that an upgrade starts a new service, and the index format, because a client
/// hashes the grams of its own query.
pub(crate) fn compute_service_id() -> String {
    let versions = format!("{RELEASE_NAME}/{PROTOCOL_VERSION}/{INDEX_FORMAT_VERSION}");
    format!("{:08x}", xxh3_64(versions.as_bytes()) as u32)
}

/// Returns the file name of the manifest of the workspace at `root`.
pub fn format_manifest_name(root: &Path) -> String {
    format!("{}.files", hash_path(root))
}

/// Returns a hash of `path` as 16 hexadecimal digits.
pub(crate) fn hash_path(path: &Path) -> String {
    format!("{:016x}", xxh3_64(path.as_os_str().as_encoded_bytes()))
}
