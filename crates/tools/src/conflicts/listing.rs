//! Reads a worktree's unmerged files and numbers their conflicts.

use std::path::Path;
use std::sync::Arc;

use quiver_git::{Repositories, UnmergedFile};

use super::id_registry::{ConflictFingerprint, PathHash};
use super::store::ConflictIdStore;
use super::{Conflict, ConflictError, ConflictedFile};
use crate::CallContext;
use crate::notes::escape_control_characters;

/// The conflicts of the files that were read.
pub(super) struct ConflictListing {
    pub conflicts: Vec<Conflict>,
    /// The highest number that has been stored for the worktree.
    pub last_number: u64,
    pub notes: Vec<String>,
}

/// Lists the conflicts of the worktree that contains a call's root. It loads git's index once.
pub(super) struct ConflictLister<'a> {
    store: &'a ConflictIdStore,
    call: &'a CallContext,
    worktree: &'a Path,
    repositories: Repositories,
    head: String,
}

impl<'a> ConflictLister<'a> {
    pub fn new(store: &'a ConflictIdStore, call: &'a CallContext) -> Result<ConflictLister<'a>, ConflictError> {
        let root = call.root.path();
        let worktree =
            quiver_git::find_work_tree_root(root).ok_or_else(|| ConflictError::NotInRepository(root.to_owned()))?;
        let repositories = Repositories::default();
        let head = repositories.get_head_commit(worktree).unwrap_or_default();
        Ok(ConflictLister { store, call, worktree, repositories, head })
    }

    /// Reads and numbers every conflict.
    pub fn list_all(&self) -> Result<ConflictListing, ConflictError> {
        Ok(self.number_conflicts(self.list_unmerged_files(|_| true)?))
    }

    /// Returns the conflicts of the file at the canonical `path`.
    ///
    /// Other files are read only if this one has never been numbered, so that first numbers follow the order of paths.
    pub fn list_file(&self, path: &Path) -> Result<Vec<Conflict>, ConflictError> {
        let files = self.list_unmerged_files(|other| other == path)?;
        if files.is_empty() {
            return Ok(Vec::new());
        }
        let is_numbered = self.store.load_numbers(self.worktree).contains_file(&self.head, PathHash::new(path));
        let mut listing = if is_numbered { self.number_conflicts(files) } else { self.list_all()? };
        listing.conflicts.retain(|conflict| conflict.file.unmerged.path == path);
        Ok(listing.conflicts)
    }

    /// Returns the conflict that has the stored `number`, if it still exists. It reads only that conflict's file.
    pub fn find_numbered(&self, number: u64) -> Option<Conflict> {
        let path_hash = self.store.load_numbers(self.worktree).find_file(&self.head, number)?;
        let files = self.list_unmerged_files(|path| PathHash::new(path) == path_hash).ok()?;
        self.number_conflicts(files).conflicts.into_iter().find(|conflict| conflict.number == number)
    }

    fn list_unmerged_files(&self, is_selected: impl Fn(&Path) -> bool) -> Result<Vec<UnmergedFile>, ConflictError> {
        let files = self.repositories.list_unmerged_files(self.worktree, is_selected);
        files.ok_or_else(|| ConflictError::UnreadableRepository(self.worktree.to_owned()))
    }

    fn number_conflicts(&self, files: Vec<UnmergedFile>) -> ConflictListing {
        let mut located_blocks = Vec::new();
        let mut fingerprints = Vec::new();
        let mut unstaged_paths = Vec::new();
        for unmerged in files {
            let file = Arc::new(ConflictedFile::read(Arc::new(unmerged), None, true, self.call));
            if file.content.is_none() {
                fingerprints.push(ConflictFingerprint::from_file(&file.unmerged));
                located_blocks.push((file, None));
            } else if file.blocks.is_empty() {
                unstaged_paths.push(escape_control_characters(&file.display_path).into_owned());
            } else {
                let text = file.get_normalized_text();
                fingerprints.extend(ConflictFingerprint::from_blocks(&file.unmerged, text, &file.blocks));
                located_blocks.extend((0..file.blocks.len()).map(|index| (file.clone(), Some(index))));
            }
        }
        let numbering = self.store.assign_numbers(self.worktree, &self.head, &fingerprints);
        let mut conflicts = Vec::with_capacity(located_blocks.len());
        for (((file, block_index), number), fingerprint) in
            located_blocks.into_iter().zip(numbering.numbers).zip(fingerprints)
        {
            conflicts.push(Conflict { number, content_number: fingerprint.get_content_number(), file, block_index });
        }

        let mut notes = Vec::from_iter(numbering.note);
        // Git also leaves a file without markers, with only our side, if its attributes forbid merging it.
        if !unstaged_paths.is_empty() {
            let ellipsis = if unstaged_paths.len() > 5 { ", …" } else { "" };
            let paths = unstaged_paths[..unstaged_paths.len().min(5)].join(", ");
            notes.push(format!(
                "No markers are left in {paths}{ellipsis}, which git still has as unmerged. Check the content, then git add"
            ));
        }
        ConflictListing { conflicts, last_number: numbering.last_number, notes }
    }
}
