//! Applies updates to a tree.

use std::ops::Range;

use super::{
    ClassifiedEntry, Directory, DirectoryId, ENTRIES_PER_BLOCK, Entry, EntryFlags, EntryId, EntryKind, EntryMetadata,
    ListingState, Tree,
};

impl<M: EntryMetadata> Tree<M> {
    /// Merges `new_entries`, which are sorted by name, into `directory`. If `is_full_listing`, all other entries are
    /// removed.
    pub(crate) fn update_directory(
        &mut self,
        directory: DirectoryId,
        new_entries: &[ClassifiedEntry<M>],
        is_full_listing: bool,
    ) {
        self.edit_count += 1;
        self.get_directory_mut(directory).revision = self.edit_count as u32;
        let mut old_ids = self.get_child_range(directory).map(EntryId).peekable();
        let mut merged: Vec<(Option<EntryId>, Option<&ClassifiedEntry<M>>)> = Vec::with_capacity(new_entries.len());
        let mut removed = Vec::new();
        for new_entry in new_entries.iter().map(Some).chain([None]) {
            let get_name = |id: &EntryId| self.get_name(self.get_entry(*id));
            while let Some(id) =
                old_ids.next_if(|id| new_entry.is_none_or(|new_entry| get_name(id) < &new_entry.name[..]))
            {
                if is_full_listing { removed.push(id) } else { merged.push((Some(id), None)) }
            }
            let Some(new_entry) = new_entry else { break };
            let same_name_id = old_ids.next_if(|id| get_name(id) == new_entry.name);
            let reusable_id = same_name_id.filter(|&id| self.get_entry(id).kind == new_entry.kind);
            if reusable_id.is_none() {
                removed.extend(same_name_id);
            }
            if new_entry.kind != EntryKind::Deleted {
                merged.push((reusable_id, Some(new_entry)));
            }
        }

        let has_same_names = removed.is_empty() && merged.iter().all(|(id, _)| id.is_some());
        for id in removed {
            self.remove_entry(id);
        }
        let start = self.entries.len() as u32;
        for (id, new_entry) in merged {
            let id = match (id, new_entry) {
                (Some(id), _) if has_same_names => id,
                (Some(id), _) => self.move_to_end(id),
                (None, Some(new_entry)) => self.add_entry(directory, new_entry),
                (None, None) => unreachable!("a merged entry is either existing or new"),
            };
            if let Some(new_entry) = new_entry {
                self.update_entry(id, new_entry);
            }
        }
        if !has_same_names {
            self.get_directory_mut(directory).child_range = start..self.entries.len() as u32;
        }
        self.get_directory_mut(directory).has_hard_links =
            self.get_child_range(directory).any(|id| self.entries[id as usize].is_hard_linked());
    }

    /// Records that the subdirectory `name` of `parent` must be listed again. A listing in progress is repeated.
    pub(crate) fn mark_listing_stale(&mut self, parent: DirectoryId, name: &[u8]) {
        let Some(id) = self.find_child(parent, name).and_then(|id| self.get_entry(id).directory_id()) else { return };
        self.edit_count += 1;
        let revision = self.edit_count as u32;
        let directory = self.get_directory_mut(id);
        directory.is_listing_stale = true;
        directory.revision = revision;
    }

    /// Frees the ids of the `removed` directories for reuse, and removes the tombstones if there are many.
    pub(crate) fn compact_entries(&mut self, removed: Vec<DirectoryId>) {
        self.free_directory_ids.extend(removed);
        if self.tombstone_count < 4096 + self.entry_count() / 8 {
            return;
        }
        for directory in &mut self.directories {
            directory.child_range = 0..0;
        }
        let mut kept_count = 0;
        let mut names_len = 0;
        for index in 0..self.entries.len() {
            let entry = self.entries[index];
            if entry.kind == EntryKind::Deleted {
                continue;
            }
            let name = entry.name_offset as usize..entry.name_offset as usize + usize::from(entry.name_len) + 1;
            self.names.copy_within(name.clone(), names_len);
            self.entries[kept_count as usize] = Entry { name_offset: names_len as u32, ..entry };
            self.metadata[kept_count as usize] = self.metadata[index];
            if let Some(directory) = entry.directory_id() {
                self.get_directory_mut(directory).entry_index = kept_count;
            }
            let siblings = &mut self.get_directory_mut(entry.parent).child_range;
            *siblings = if Range::is_empty(siblings) { kept_count } else { siblings.start }..kept_count + 1;
            kept_count += 1;
            names_len += name.len();
        }
        self.entries.truncate(kept_count as usize);
        self.metadata.truncate(kept_count as usize);
        self.names.truncate(names_len);
        self.tombstone_count = 0;
        self.edit_count += 1;
        self.block_revisions = vec![self.edit_count as u32; self.entries.len().div_ceil(ENTRIES_PER_BLOCK)];
        self.shrink_to_fit();
    }

    pub(crate) fn shrink_to_fit(&mut self) {
        self.entries.shrink_to_fit();
        self.metadata.shrink_to_fit();
        self.names.shrink_to_fit();
        self.directories.shrink_to_fit();
    }

    fn update_entry(&mut self, id: EntryId, new_entry: &ClassifiedEntry<M>) {
        let index = id.0 as usize;
        let entry = self.entries[index];
        if new_entry.flags.intersects(EntryFlags::HARD_LINKED) && !entry.is_hard_linked() {
            self.effects.newly_linked_inodes.push(new_entry.metadata.inode());
        }
        if entry.flags != new_entry.flags {
            self.entries[index].flags = new_entry.flags;
            self.version += 1;
        }
        if let Some(directory) = entry.directory_id()
            && self.metadata[index].inode() != new_entry.metadata.inode()
        {
            // A different directory now has this name, so its content must be listed again.
            self.get_directory_mut(directory).state = ListingState::Unlisted;
        }
        if new_entry.was_written || !self.metadata[index].is_same_version(&new_entry.metadata) {
            self.metadata[index] = new_entry.metadata;
            self.block_revisions[index / ENTRIES_PER_BLOCK] = self.edit_count as u32;
            if entry.kind != EntryKind::Directory {
                self.entries[index].directory_id_or_tag = 0;
                self.record_change(id);
            }
        }
    }

    fn add_entry(&mut self, parent: DirectoryId, new_entry: &ClassifiedEntry<M>) -> EntryId {
        let directory_id_or_tag = if new_entry.kind == EntryKind::Directory { self.add_directory().0 } else { 0 };
        let name_offset = self.names.len() as u32;
        let name_len = new_entry.name.len() as u16;
        self.names.extend_from_slice(&new_entry.name);
        let entry = Entry {
            name_offset,
            parent,
            directory_id_or_tag,
            name_len,
            kind: new_entry.kind,
            flags: EntryFlags::default(),
        };
        let id = self.push_entry(entry, new_entry.metadata);
        self.record_change(id);
        id
    }

    fn move_to_end(&mut self, id: EntryId) -> EntryId {
        let entry = *self.get_entry(id);
        let name_offset = self.names.len() as u32;
        self.names
            .extend_from_within(entry.name_offset as usize..entry.name_offset as usize + usize::from(entry.name_len));
        self.mark_tombstone(id);
        self.push_entry(Entry { name_offset, ..entry }, *self.get_metadata(id))
    }

    /// Appends `entry`, whose name must just have been appended. Names are NUL-terminated and in the order of their
    /// entries.
    fn push_entry(&mut self, entry: Entry, metadata: M) -> EntryId {
        let id = self.entries.len() as u32;
        self.names.push(0);
        self.entries.push(entry);
        self.metadata.push(metadata);
        self.block_revisions.resize(self.entries.len().div_ceil(ENTRIES_PER_BLOCK), 0);
        self.block_revisions[id as usize / ENTRIES_PER_BLOCK] = self.edit_count as u32;
        if let Some(directory) = entry.directory_id() {
            self.get_directory_mut(directory).entry_index = id;
        }
        EntryId(id)
    }

    pub(super) fn add_directory(&mut self) -> DirectoryId {
        self.directory_version += 1;
        let directory = Directory {
            entry_index: 0,
            child_range: 0..0,
            state: ListingState::Unlisted,
            ignored: false,
            has_hard_links: false,
            is_listing_stale: false,
            revision: self.edit_count as u32,
            rules: None,
        };
        if let Some(id) = self.free_directory_ids.pop() {
            *self.get_directory_mut(id) = directory;
            return id;
        }
        self.directories.push(directory);
        DirectoryId(self.directories.len() as u32 - 1)
    }

    fn remove_entry(&mut self, id: EntryId) {
        let mut pending_ids = vec![id];
        while let Some(id) = pending_ids.pop() {
            if let Some(removed_directory) = self.get_entry(id).directory_id() {
                let directory = self.get_directory_mut(removed_directory);
                directory.state = ListingState::Deleted;
                directory.rules = None;
                pending_ids.extend(std::mem::take(&mut directory.child_range).map(EntryId));
                self.directory_version += 1;
                self.rule_dependencies.remove(&removed_directory);
                self.effects.removed_directories.push(removed_directory);
            }
            self.record_change(id);
            self.mark_tombstone(id);
        }
    }

    fn mark_tombstone(&mut self, id: EntryId) {
        self.entries[id.0 as usize].kind = EntryKind::Deleted;
        self.block_revisions[id.index() / ENTRIES_PER_BLOCK] = self.edit_count as u32;
        self.tombstone_count += 1;
    }

    fn record_change(&mut self, id: EntryId) {
        self.version += 1;
        self.git_version += u64::from(self.get_name(self.get_entry(id)).starts_with(b".git"));
    }
}
