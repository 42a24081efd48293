//! Finds the directory entry that a path denotes if its bytes differ from the entry's name.

use std::ffi::{OsStr, OsString};
use std::path::{Component, Path, PathBuf};

use unicode_normalization::UnicodeNormalization;

/// These characters look like a space and are typed as one. macOS puts U+202F in the name of a screenshot.
pub const NO_BREAK_SPACES: [char; 2] = ['\u{202f}', '\u{a0}'];

/// Replaces each component of the absolute `path` that does not exist by the only entry with an equivalent name.
///
/// A name is equivalent to its other Unicode normal forms, to itself with a space for a no-break space, and to its
/// escaped or lossy rendering. Only a component that does not exist costs a directory listing.
pub(crate) fn resolve_equivalent_names(path: PathBuf) -> PathBuf {
    if !can_have_equivalent(path.as_os_str()) || path.symlink_metadata().is_ok() {
        return path;
    }
    let mut resolved = PathBuf::new();
    for component in path.components() {
        if let Component::Normal(name) = component
            && can_have_equivalent(name)
            && resolved.join(name).symlink_metadata().is_err()
            && let Some(entry_name) = find_equivalent_entry(&resolved, name)
        {
            resolved.push(entry_name);
        } else {
            resolved.push(component);
        }
    }
    resolved
}

fn can_have_equivalent(name: &OsStr) -> bool {
    name.as_encoded_bytes().iter().any(|&byte| !byte.is_ascii() || byte == b' ' || byte == b'\\')
}

/// Returns the name of the entry of `directory` that is equivalent to `name`, unless there are several.
fn find_equivalent_entry(directory: &Path, name: &OsStr) -> Option<OsString> {
    let expected = fold_name(name.to_str()?);
    let is_equivalent = |entry_name: &OsString| {
        let bytes = entry_name.as_encoded_bytes();
        let is_printable_ascii = bytes.iter().all(|byte| (b' '..=b'~').contains(byte));
        if is_printable_ascii {
            return bytes == expected.as_bytes();
        }
        fold_name(&entry_name.to_string_lossy()) == expected || fold_name(&quiver_tree::escape_path(bytes)) == expected
    };
    let mut names = directory.read_dir().ok()?.flatten().map(|entry| entry.file_name()).filter(is_equivalent);
    let first_name = names.next()?;
    names.next().is_none().then_some(first_name)
}

fn fold_name(name: &str) -> String {
    name.nfc().map(|character| if NO_BREAK_SPACES.contains(&character) { ' ' } else { character }).collect()
}
