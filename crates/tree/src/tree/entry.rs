//! The records that a tree stores for each entry and each directory.

use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::ENTRIES_PER_BLOCK;
use crate::ignore_rules::{IgnoreMatch, IgnoreRules};

/// Identifies a directory for as long as it is in the tree.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct DirectoryId(pub(crate) u32);

impl DirectoryId {
    pub const ROOT: DirectoryId = DirectoryId(0);

    /// Returns the id as a table index. Ids are small and dense.
    #[inline]
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// Identifies an entry until the next update of the tree.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct EntryId(pub(crate) u32);

impl EntryId {
    #[inline]
    pub fn new(block: usize, offset: usize) -> EntryId {
        EntryId((block * ENTRIES_PER_BLOCK + offset) as u32)
    }

    #[inline]
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum EntryKind {
    File,
    Directory,
    Symlink,
    /// A FIFO, socket or device.
    Special,
    Deleted,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Entry {
    pub(super) name_offset: u32,
    pub(super) parent: DirectoryId,
    /// A directory's id, or a file's tag.
    pub(super) directory_id_or_tag: u32,
    pub(super) name_len: u16,
    pub kind: EntryKind,
    pub(crate) flags: EntryFlags,
}

impl Entry {
    /// Returns the number that the tree's owner set for this file. It is reset to zero whenever the file changes.
    #[inline]
    pub fn tag(&self) -> u32 {
        self.directory_id_or_tag
    }

    #[inline]
    pub fn parent(&self) -> DirectoryId {
        self.parent
    }

    /// Returns whether the file has other hard links, through which it can change without an event.
    pub fn is_hard_linked(&self) -> bool {
        self.flags.intersects(EntryFlags::HARD_LINKED)
    }

    #[inline]
    pub fn directory_id(&self) -> Option<DirectoryId> {
        (self.kind == EntryKind::Directory).then_some(DirectoryId(self.directory_id_or_tag))
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct EntryFlags(u8);

impl EntryFlags {
    /// An ignore rule matches the entry itself. Its ancestors are not considered.
    pub const IGNORED: u8 = 1;
    /// A `!` rule matches the entry, which also overrides `HIDDEN`.
    pub const WHITELISTED: u8 = 2;
    pub const HIDDEN: u8 = 4;
    pub const HARD_LINKED: u8 = 8;

    pub fn new(ignore_match: IgnoreMatch, is_hidden: bool, is_hard_linked: bool) -> EntryFlags {
        let flag_if = |is_set, flag| if is_set { flag } else { 0 };
        let ignore_flags = flag_if(ignore_match == IgnoreMatch::Ignored, EntryFlags::IGNORED)
            | flag_if(ignore_match == IgnoreMatch::Whitelisted, EntryFlags::WHITELISTED);
        EntryFlags(
            ignore_flags | flag_if(is_hidden, EntryFlags::HIDDEN) | flag_if(is_hard_linked, EntryFlags::HARD_LINKED),
        )
    }

    #[inline]
    pub fn intersects(self, mask: u8) -> bool {
        self.0 & mask != 0
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum ListingState {
    Listed,
    Unreadable,
    /// No crawl has entered the directory.
    Unlisted,
    Deleted,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Directory {
    /// The index of this directory's entry in its parent. It is unused for the root.
    pub(super) entry_index: u32,
    pub(super) child_range: Range<u32>,
    pub state: ListingState,
    /// Whether this directory or one of its ancestors is ignored.
    pub ignored: bool,
    pub has_hard_links: bool,
    /// Whether the directory is known to have changed since it was last listed.
    #[serde(skip)]
    pub is_listing_stale: bool,
    /// The tree's edit count when the directory was added or last read.
    #[serde(skip)]
    pub revision: u32,
    #[serde(skip)]
    pub rules: Option<Arc<IgnoreRules>>,
}
