//! The tree's storage: flat arrays in which each directory's entries are contiguous and sorted by name.
//!
//! When a directory gains or loses a name, its entries are appended again and the old ones become tombstones, which are
//! compacted periodically. This keeps walks sequential in memory and entries small, at some cost to updates.

mod entry;
mod persistence;
mod update;

use std::collections::HashMap;
use std::fs::Metadata;
use std::ops::Range;
use std::path::{Path, PathBuf};

pub(crate) use self::entry::{Directory, EntryFlags, ListingState};
pub use self::entry::{DirectoryId, Entry, EntryId, EntryKind};
use crate::ignore_rules::RuleFileDependency;

/// Changes are tracked per block of this many entries.
pub const ENTRIES_PER_BLOCK: usize = 128;

/// The per-entry metadata that the owner of a tree stores.
pub trait EntryMetadata: Copy + Default + Send + Sync {
    /// Whether a crawl must stat each entry, which doubles its cost.
    const REQUIRES_STAT: bool = true;

    fn new(metadata: &Metadata) -> Self;

    /// Returns whether `self` and `other` describe the same version of a file, so that no update is needed.
    fn is_same_version(&self, other: &Self) -> bool;

    /// Returns a number that is equal for all hard links to one file.
    fn inode(&self) -> u32;
}

impl EntryMetadata for () {
    const REQUIRES_STAT: bool = false;

    fn new(_: &Metadata) {}

    fn is_same_version(&self, (): &()) -> bool {
        true
    }

    fn inode(&self) -> u32 {
        0
    }
}

/// An entry that was just read from the filesystem, with the ignore rules applied.
pub(crate) struct ClassifiedEntry<M> {
    pub name: Vec<u8>,
    pub kind: EntryKind,
    pub flags: EntryFlags,
    pub metadata: M,
    /// Whether the watcher reported a write, so that the file counts as changed even if its metadata is the same.
    pub was_written: bool,
}

/// The directory or other entry that a path resolves to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NodeId {
    Directory(DirectoryId),
    Entry(EntryId),
}

/// The side effects of updates that the tree's owner must handle.
#[derive(Default)]
pub(crate) struct UpdateEffects {
    pub removed_directories: Vec<DirectoryId>,
    /// The inodes of files that were newly found to have several hard links.
    pub newly_linked_inodes: Vec<u32>,
}

pub struct Tree<M> {
    root: PathBuf,
    names: Vec<u8>,
    entries: Vec<Entry>,
    metadata: Vec<M>,
    directories: Vec<Directory>,
    free_directory_ids: Vec<DirectoryId>,
    tombstone_count: usize,
    version: u64,
    git_version: u64,
    edit_count: u64,
    directory_version: u64,
    block_revisions: Vec<u32>,
    /// The files that each directory's ignore rules depend on and that no watch covers.
    pub(crate) rule_dependencies: HashMap<DirectoryId, Vec<RuleFileDependency>>,
    pub(crate) effects: UpdateEffects,
}

impl<M: EntryMetadata> Tree<M> {
    pub fn new(root: &Path) -> Self {
        let mut tree = Tree {
            root: root.to_owned(),
            names: Vec::new(),
            entries: Vec::new(),
            metadata: Vec::new(),
            directories: Vec::new(),
            free_directory_ids: Vec::new(),
            tombstone_count: 0,
            version: 0,
            git_version: 0,
            edit_count: 0,
            directory_version: 0,
            block_revisions: Vec::new(),
            rule_dependencies: HashMap::new(),
            effects: UpdateEffects::default(),
        };
        tree.add_directory();
        tree
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    /// Returns the number of entries, not counting tombstones.
    pub fn entry_count(&self) -> usize {
        self.entries.len() - self.tombstone_count
    }

    /// Returns a counter that increases whenever an entry changes.
    pub fn version(&self) -> u64 {
        self.version
    }

    /// Returns a counter that increases whenever an entry whose name starts with `.git` is added, removed or changed.
    pub fn git_version(&self) -> u64 {
        self.git_version
    }

    /// Returns a counter that increases whenever a tag is set or a directory is read, even if nothing changes.
    pub fn edit_count(&self) -> u64 {
        self.edit_count
    }

    /// Returns a counter that increases whenever a directory is added or removed.
    pub fn directory_version(&self) -> u64 {
        self.directory_version
    }

    /// Returns one more than the greatest [`DirectoryId::index`].
    pub fn directory_id_count(&self) -> usize {
        self.directories.len()
    }

    /// Returns, for each block, the low bits of [`Tree::edit_count`] when one of its entries last changed.
    pub fn block_revisions(&self) -> &[u32] {
        &self.block_revisions
    }

    /// Returns the listed directories that may have changed since [`Tree::edit_count`] was `since`.
    pub fn iter_changed_directories(&self, since: Option<u64>) -> impl Iterator<Item = DirectoryId> {
        let is_newer = |revision: u32| since.is_none_or(|since| (revision.wrapping_sub(since as u32) as i32) > 0);
        let changed_blocks = self.block_revisions.iter().enumerate().filter(|&(_, &revision)| is_newer(revision));
        let mut directories: Vec<DirectoryId> =
            changed_blocks.flat_map(|(block, _)| self.get_block_entries(block)).map(Entry::parent).collect();
        if since != Some(self.edit_count) {
            // A directory that has become empty has no entry in any block.
            for (id, directory) in self.iter_directories() {
                if directory.child_range.is_empty() && is_newer(directory.revision) {
                    directories.push(id);
                }
            }
        }
        directories.dedup();
        directories.into_iter().filter(|&directory| self.is_listed(directory))
    }

    /// Returns the size of the tree's arrays in bytes.
    pub fn get_memory_usage(&self) -> usize {
        self.names.len()
            + size_of_val(&self.entries[..])
            + size_of_val(&self.metadata[..])
            + size_of_val(&self.directories[..])
    }

    /// Returns the address ranges of the name, entry and metadata arrays.
    pub fn get_memory_regions(&self) -> [Range<usize>; 3] {
        fn get_address_range<T>(array: &[T]) -> Range<usize> {
            array.as_ptr() as usize..array.as_ptr_range().end as usize
        }
        [get_address_range(&self.names), get_address_range(&self.entries), get_address_range(&self.metadata)]
    }

    /// Returns the entries of `block`, including tombstones.
    #[inline]
    pub fn get_block_entries(&self, block: usize) -> &[Entry] {
        &self.entries[block * ENTRIES_PER_BLOCK..self.entries.len().min((block + 1) * ENTRIES_PER_BLOCK)]
    }

    /// Returns the NUL-terminated names of the entries of `block`.
    #[inline]
    pub fn get_block_names(&self, block: usize) -> &[u8] {
        let get_name_offset = |block: usize| {
            self.entries.get(block * ENTRIES_PER_BLOCK).map_or(self.names.len(), |first| first.name_offset as usize)
        };
        &self.names[get_name_offset(block)..get_name_offset(block + 1)]
    }

    /// Returns the entry of `directory` in its parent, or `None` for the root.
    #[inline]
    pub fn get_directory_entry_id(&self, directory: DirectoryId) -> Option<EntryId> {
        (directory != DirectoryId::ROOT).then(|| EntryId(self.get_directory(directory).entry_index))
    }

    pub fn is_listed(&self, directory: DirectoryId) -> bool {
        self.get_directory(directory).state == ListingState::Listed
    }

    #[inline]
    pub fn get_entry(&self, id: EntryId) -> &Entry {
        &self.entries[id.0 as usize]
    }

    #[inline]
    pub fn get_name(&self, entry: &Entry) -> &[u8] {
        &self.names[entry.name_offset as usize..][..entry.name_len.into()]
    }

    #[inline]
    pub fn get_metadata(&self, id: EntryId) -> &M {
        &self.metadata[id.0 as usize]
    }

    pub fn get_metadata_mut(&mut self, id: EntryId) -> &mut M {
        &mut self.metadata[id.0 as usize]
    }

    pub fn set_tag(&mut self, file: EntryId, tag: u32) {
        assert_eq!(self.get_entry(file).kind, EntryKind::File);
        self.entries[file.0 as usize].directory_id_or_tag = tag;
        self.edit_count += 1;
    }

    /// Returns every regular file, in unspecified order.
    pub fn iter_files(&self) -> impl Iterator<Item = EntryId> {
        (0..).map(EntryId).zip(&self.entries).filter(|(_, entry)| entry.kind == EntryKind::File).map(|(id, _)| id)
    }

    /// Returns whether the entry `id` or one of its ancestors is ignored.
    pub fn is_ignored(&self, id: EntryId) -> bool {
        self.get_entry(id).flags.intersects(EntryFlags::IGNORED)
            || self.get_directory(self.get_entry(id).parent).ignored
    }

    /// Resolves `path` relative to `base`.
    pub fn lookup_path(&self, base: DirectoryId, path: &[u8]) -> Option<NodeId> {
        let mut names = path.split(|&byte| byte == b'/').filter(|name| !name.is_empty());
        names.try_fold(NodeId::Directory(base), |node, name| {
            let NodeId::Directory(directory) = node else { return None };
            let id = self.find_child(directory, name)?;
            Some(self.get_entry(id).directory_id().map_or(NodeId::Entry(id), NodeId::Directory))
        })
    }

    /// Returns the deepest ancestor of `path` that is in the tree, and the component of `path` that follows it.
    pub(crate) fn find_deepest_directory<'p>(&self, path: &'p [u8]) -> (DirectoryId, &'p [u8]) {
        let mut directory = DirectoryId::ROOT;
        let mut names = path.split(|&byte| byte == b'/').peekable();
        loop {
            let name = names.next().unwrap_or_default();
            match names.peek().and_then(|_| self.get_entry(self.find_child(directory, name)?).directory_id()) {
                Some(next) => directory = next,
                None => return (directory, name),
            }
        }
    }

    /// Returns the path of the entry `id` relative to its ancestor `base`.
    pub fn get_entry_path(&self, base: DirectoryId, id: EntryId) -> Vec<u8> {
        let entry = self.get_entry(id);
        let mut path = self.get_directory_path(base, entry.parent);
        path.extend_from_slice(self.get_name(entry));
        path
    }

    pub fn get_absolute_path(&self, id: EntryId) -> PathBuf {
        crate::join_tree_path(&self.root, &self.get_entry_path(DirectoryId::ROOT, id))
    }

    /// Returns the path of `directory` relative to `base`, which is empty or ends in `/`.
    pub fn get_directory_path(&self, base: DirectoryId, directory: DirectoryId) -> Vec<u8> {
        let ancestors =
            self.iter_ancestors(directory).take_while(|&directory| directory != base && directory != DirectoryId::ROOT);
        let names: Vec<&[u8]> = ancestors
            .map(|directory| self.get_name(&self.entries[self.get_directory(directory).entry_index as usize]))
            .collect();
        names.iter().rev().flat_map(|name| name.iter().chain(b"/")).copied().collect()
    }

    /// Returns `directory` and then its ancestors, up to the root.
    pub(crate) fn iter_ancestors(&self, directory: DirectoryId) -> impl Iterator<Item = DirectoryId> {
        std::iter::successors(Some(directory), |&directory| {
            (directory != DirectoryId::ROOT)
                .then(|| self.entries[self.get_directory(directory).entry_index as usize].parent)
        })
    }

    pub(crate) fn find_child(&self, directory: DirectoryId, name: &[u8]) -> Option<EntryId> {
        let range = self.get_directory(directory).child_range.clone();
        let index = self.entries[range.start as usize..range.end as usize]
            .binary_search_by(|entry| self.get_name(entry).cmp(name));
        index.ok().map(|index| EntryId(range.start + index as u32))
    }

    /// Returns the range of the ids of the entries in `directory`.
    #[inline]
    pub fn get_child_range(&self, directory: DirectoryId) -> Range<u32> {
        self.get_directory(directory).child_range.clone()
    }

    #[inline]
    pub(crate) fn get_entries(&self, ids: Range<u32>) -> &[Entry] {
        &self.entries[ids.start as usize..ids.end as usize]
    }

    #[inline]
    pub(crate) fn get_directory(&self, id: DirectoryId) -> &Directory {
        &self.directories[id.0 as usize]
    }

    pub(crate) fn get_directory_mut(&mut self, id: DirectoryId) -> &mut Directory {
        &mut self.directories[id.0 as usize]
    }

    pub(crate) fn iter_directories(&self) -> impl Iterator<Item = (DirectoryId, &Directory)> {
        (0..).map(DirectoryId).zip(&self.directories).filter(|(_, directory)| directory.state != ListingState::Deleted)
    }
}
