//! Compares the index with HEAD's tree: the first letter of a status code.

use std::collections::HashMap;

use bstr::{BStr, BString, ByteSlice};
use gix_hash::ObjectId;
use gix_index::{Entry, State, entry::Flags};

use crate::{
    objects::{FileVersion, ObjectDatabase},
    renames,
};

/// A path that is in only one of HEAD and the index.
pub type UnpairedFile = (BString, FileVersion);

/// The staged status letter of each path that differs from HEAD.
#[derive(Default)]
pub struct StagedChanges(HashMap<BString, u8>);

impl StagedChanges {
    pub fn compare_with_head(
        index: &State,
        head: ObjectId,
        objects: &mut ObjectDatabase,
        detects_renames: bool,
    ) -> Option<Self> {
        /// This bounds the descent into a corrupt tree that contains itself.
        const MAX_PATH_BYTES: usize = 1 << 15;
        let mut letters = HashMap::new();
        let mut added: Vec<&Entry> = Vec::new();
        let mut deleted: Vec<UnpairedFile> = Vec::new();
        let mut directories = vec![(BString::default(), head, index.entries(), index.tree())];
        while let Some((mut path, tree, mut entries, cached)) = directories.pop() {
            if cached.is_some_and(|cached| cached.num_entries.is_some() && cached.id == tree) {
                continue;
            }
            if matches!(entries, [only] if only.mode.is_sparse() && only.path(index) == path) {
                continue;
            }
            let prefix_length = path.len();
            if prefix_length > MAX_PATH_BYTES {
                return None;
            }
            // A tree sorts a directory as if its name ended in a slash, which is the order of the index too.
            for item in objects.read_tree(&tree)? {
                path.truncate(prefix_length);
                path.extend_from_slice(item.filename);
                if item.mode.is_tree() {
                    path.push(b'/');
                }
                added.extend(take_entries_while(&mut entries, |entry| entry.path(index) < path));
                let before = FileVersion::from(&item);
                if item.mode.is_tree() {
                    let subtree_entry_count = entries.partition_point(|entry| entry.path(index).starts_with(&path));
                    let cached = cached.and_then(|cached| {
                        let child_index =
                            cached.children.binary_search_by(|child| child.name.as_bstr().cmp(item.filename));
                        cached.children.get(child_index.ok()?)
                    });
                    directories.push((path.clone(), before.id, entries.split_off(..subtree_entry_count)?, cached));
                    continue;
                }
                match take_entries_while(&mut entries, |entry| entry.path(index) == path) {
                    [entry, ..] if entry.stage_raw() != 0 => {}
                    [entry] if !entry.flags.contains(Flags::INTENT_TO_ADD) => {
                        let letter = FileVersion::from(entry).get_status_letter(Some(before));
                        if letter != b' ' {
                            letters.insert(path.clone(), letter);
                        }
                    }
                    _ => deleted.push((path.clone(), before)),
                }
            }
            added.extend(entries);
        }
        Some(Self::from_differences(
            letters,
            list_added_files(index, added),
            deleted,
            detects_renames.then_some(objects),
        ))
    }

    /// Adds the letters of `added` and `deleted` to `letters`. Renames are detected if `objects` is given.
    fn from_differences(
        mut letters: HashMap<BString, u8>,
        mut added: Vec<UnpairedFile>,
        mut deleted: Vec<UnpairedFile>,
        objects: Option<&mut ObjectDatabase>,
    ) -> Self {
        if let Some(objects) = objects
            && !added.is_empty()
            && !deleted.is_empty()
        {
            letters.extend(
                renames::extract_renames(&mut deleted, &mut added, objects).into_iter().map(|path| (path, b'R')),
            );
        }
        letters.extend(added.into_iter().map(|(path, _)| (path, b'A')));
        letters.extend(deleted.into_iter().map(|(path, _)| (path, b'D')));
        Self(letters)
    }

    /// Returns the letter of `path`, or a space if nothing is staged. It omits paths in a sparse directory.
    pub fn get_status_letter(&self, path: &BStr) -> u8 {
        self.0.get(path).copied().unwrap_or(b' ')
    }
}

/// Returns the `entries` that are staged additions: not conflicts, intent-to-add entries or sparse directories.
fn list_added_files(index: &State, entries: Vec<&Entry>) -> Vec<UnpairedFile> {
    entries
        .into_iter()
        .filter(|entry| entry.stage_raw() == 0 && !entry.flags.contains(Flags::INTENT_TO_ADD))
        .filter(|entry| !entry.mode.is_sparse())
        .map(|entry| (entry.path(index).to_owned(), entry.into()))
        .collect()
}

fn take_entries_while<'a>(entries: &mut &'a [Entry], predicate: impl Fn(&Entry) -> bool) -> &'a [Entry] {
    let (taken, rest) = entries.split_at(entries.iter().take_while(|entry| predicate(entry)).count());
    *entries = rest;
    taken
}
