//! Reads commits, trees and blobs.

use std::path::Path;

use bstr::{BStr, ByteSlice};
use gix_hash::{Kind, ObjectId, oid};
use gix_index::entry::Mode;
use gix_object::{FindExt, FindHeader, tree::EntryRef};

/// An open object database. Drop it soon: on Windows, a mapped pack prevents `git gc` from deleting it.
pub struct ObjectDatabase {
    handle: gix_odb::Handle,
    buffer: Vec<u8>,
}

/// The object id and mode that a tree or the index holds for a path.
#[derive(Clone, Copy, PartialEq)]
pub struct FileVersion {
    pub id: ObjectId,
    pub mode: Mode,
}

impl ObjectDatabase {
    pub fn open(directory: &Path, hash: Kind) -> Option<Self> {
        Some(Self { handle: gix_odb::at(directory, hash).ok()?, buffer: Vec::new() })
    }

    pub fn get_commit_tree_id(&mut self, commit: &oid) -> Option<ObjectId> {
        self.handle.find_commit_iter(commit, &mut self.buffer).ok()?.tree_id().ok()
    }

    pub fn read_tree(&mut self, id: &oid) -> Option<Vec<EntryRef<'_>>> {
        if id.is_empty_tree() {
            return Some(Vec::new());
        }
        Some(self.handle.find_tree(id, &mut self.buffer).ok()?.entries)
    }

    pub fn get_object_size(&self, id: &oid) -> Option<u64> {
        Some(self.handle.try_header(id).ok()??.size)
    }

    pub fn read_blob(&mut self, id: &oid) -> Option<&[u8]> {
        Some(self.handle.find_blob(id, &mut self.buffer).ok()?.data)
    }

    /// Returns the file at `path` under `tree`.
    pub fn find_file(&mut self, tree: ObjectId, path: &BStr) -> Option<FileVersion> {
        let version = path.split_str("/").try_fold(FileVersion { id: tree, mode: Mode::DIR }, |directory, name| {
            self.read_tree(&directory.id)?.iter().find(|entry| entry.filename == name).map(FileVersion::from)
        })?;
        (version.mode != Mode::DIR).then_some(version)
    }
}

impl FileVersion {
    pub fn is_regular(self) -> bool {
        self.mode == Mode::FILE || self.mode == Mode::FILE_EXECUTABLE
    }

    /// Returns the status letter of a path that changed from `before` to this version.
    pub fn get_status_letter(self, before: Option<FileVersion>) -> u8 {
        match before {
            None => b'A',
            Some(before) if before == self => b' ',
            Some(before) if self.has_same_type(before) => b'M',
            Some(_) => b'T',
        }
    }

    pub fn has_same_type(self, other: FileVersion) -> bool {
        self.mode == other.mode || self.is_regular() && other.is_regular()
    }
}

impl From<&EntryRef<'_>> for FileVersion {
    fn from(entry: &EntryRef<'_>) -> Self {
        // The mode is normalized through its kind, because old trees hold modes such as 100664.
        let mode = gix_object::tree::EntryMode::from(entry.mode.kind());
        Self { id: entry.oid.to_owned(), mode: mode.into() }
    }
}

impl From<&gix_index::Entry> for FileVersion {
    fn from(entry: &gix_index::Entry) -> Self {
        Self { id: entry.id, mode: entry.mode }
    }
}
