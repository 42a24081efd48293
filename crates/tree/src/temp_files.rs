//! The names of the temporary files that quiver creates in a user's directories. No tool lists or reads them.

/// The prefix of the file that a watcher creates to learn that it has received every earlier event.
pub(crate) const COOKIE_PREFIX: &str = ".quiver-cookie-";
const REPLACEMENT_PREFIX: &str = ".quiver-";
const REPLACEMENT_SUFFIX: &str = ".tmp";

/// Returns the name under which the change `id` writes the new version of the file whose name hashes to `name_hash`.
pub fn format_temp_file_name(id: &str, name_hash: u64) -> String {
    format!("{REPLACEMENT_PREFIX}{id}-{name_hash:016x}{REPLACEMENT_SUFFIX}")
}

/// Returns whether `name` is that of a watcher's cookie, or has the form of [`format_temp_file_name`].
#[inline]
pub fn is_temp_file_name(name: &[u8]) -> bool {
    let Some(rest) = name.strip_prefix(REPLACEMENT_PREFIX.as_bytes()) else { return false };
    let id_and_hash = rest.strip_suffix(REPLACEMENT_SUFFIX.as_bytes());
    name.starts_with(COOKIE_PREFIX.as_bytes())
        || matches!(id_and_hash, Some([b'u', _, _, _, _, _, _, _, b'-', hash @ ..])
            if hash.len() == 16 && hash.iter().all(u8::is_ascii_hexdigit))
}
