//! Reads the entries of one directory from the filesystem.

use std::fs::{self, FileType, Metadata};
use std::io;
use std::path::Path;

use quiver_os::FileStat;

use crate::{EntryKind, EntryMetadata};

/// A directory entry before the ignore rules have been applied to it.
pub(crate) struct RawEntry<M> {
    pub name: Vec<u8>,
    pub kind: EntryKind,
    pub is_hidden: bool,
    pub is_hard_linked: bool,
    pub metadata: M,
}

impl<M: EntryMetadata> RawEntry<M> {
    fn new(name: Vec<u8>, kind: EntryKind, metadata: Option<&Metadata>) -> Self {
        RawEntry {
            is_hidden: name.starts_with(b".") || metadata.is_some_and(quiver_os::is_hidden),
            is_hard_linked: kind == EntryKind::File
                && metadata.is_some_and(|metadata| FileStat::from_metadata(metadata).link_count > 1),
            metadata: metadata.map(M::new).unwrap_or_default(),
            name,
            kind,
        }
    }
}

/// Returns the entries of `directory` that are not excluded, sorted by name. `needs_metadata` costs a `stat` for each.
pub(crate) fn list_directory<M: EntryMetadata>(
    directory: &Path,
    needs_metadata: bool,
    is_excluded: impl Fn(&[u8]) -> bool,
) -> io::Result<Vec<RawEntry<M>>> {
    let mut listing = Vec::new();
    for entry in fs::read_dir(directory)? {
        let entry = entry?;
        // Exclusions come before the `stat`, which would block forever on an unresponsive mount.
        let name = entry.file_name().into_encoded_bytes();
        if is_excluded(&name) {
            continue;
        }
        let metadata = match (needs_metadata || quiver_os::LISTING_HAS_METADATA).then(|| entry.metadata()) {
            Some(Err(error)) if is_not_found(&error) => continue,
            metadata => metadata.and_then(Result::ok),
        };
        match metadata.as_ref().map_or_else(|| entry.file_type(), |metadata| Ok(metadata.file_type())) {
            Ok(file_type) => listing.push(RawEntry::new(name, classify_file_type(file_type), metadata.as_ref())),
            Err(error) => tracing::debug!(path = ?entry.path(), %error, "skipping an entry of unknown file type"),
        }
    }
    listing.sort_unstable_by(|a, b| a.name.cmp(&b.name));
    // A name that is renamed away and back during the listing can appear twice.
    listing.dedup_by(|a, b| a.name == b.name);
    Ok(listing)
}

/// Returns the entry `name` of `directory`. Its kind is [`EntryKind::Deleted`] if it is missing or `is_excluded`.
pub(super) fn stat_entry<M: EntryMetadata>(directory: &Path, name: &[u8], is_excluded: bool) -> RawEntry<M> {
    let metadata = if is_excluded { None } else { crate::join_tree_path(directory, name).symlink_metadata().ok() };
    let kind = metadata.as_ref().map_or(EntryKind::Deleted, |metadata| classify_file_type(metadata.file_type()));
    RawEntry::new(name.to_vec(), kind, metadata.as_ref())
}

pub(super) fn is_not_found(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory)
}

fn classify_file_type(file_type: FileType) -> EntryKind {
    if file_type.is_file() {
        EntryKind::File
    } else if file_type.is_dir() {
        EntryKind::Directory
    } else if file_type.is_symlink() {
        EntryKind::Symlink
    } else {
        EntryKind::Special
    }
}
