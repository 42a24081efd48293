//! A flat list of the files of one selection, in path order.
//!
//! A walk is the same for every pattern, and its cache misses take half the time of a search for a rare word.
//! Iterating over a list of tags instead takes a tenth of that.

use std::ops::Range;

use quiver_tree::{DirectoryId, EntryId, EntryMetadata, FileFilter, Selection, Tree, WalkSummary};

pub(crate) struct FileListCache {
    /// The tree's edit count, the starting directory and the selection.
    cache_key: (u64, DirectoryId, Selection),
    tags: Vec<u32>,
    /// Each file, and the range of its directory's path in `directory_paths`.
    files: Vec<(EntryId, Range<u32>)>,
    directory_paths: Vec<u8>,
    pub walk_summary: WalkSummary,
}

impl FileListCache {
    /// Returns `cached` if it is valid for a walk of `start` with `filter`, and otherwise rebuilds it in its buffers.
    pub fn reuse_or_build<F: EntryMetadata>(
        tree: &Tree<F>,
        start: DirectoryId,
        filter: &FileFilter,
        cached: Option<FileListCache>,
    ) -> FileListCache {
        let cache_key = (tree.edit_count(), start, filter.selection().clone());
        let (mut tags, mut files, mut directory_paths) = match cached {
            Some(cached) if cached.cache_key == cache_key => return cached,
            Some(FileListCache { tags, files, directory_paths, .. }) => (tags, files, directory_paths),
            None => Default::default(),
        };
        tags.clear();
        files.clear();
        directory_paths.clear();
        let mut directory = start;
        let mut path_range = 0..0;
        let add_file = |file: quiver_tree::SelectedFile<'_>| {
            if directory != file.entry.parent() {
                directory = file.entry.parent();
                let path_start = directory_paths.len() as u32;
                directory_paths.extend_from_slice(file.directory_path);
                path_range = path_start..directory_paths.len() as u32;
            }
            tags.push(file.entry.tag());
            files.push((file.id, path_range.clone()));
        };
        let walk_summary = filter.walk_tree(tree, start, b"", |_| true, add_file);
        FileListCache { cache_key, tags, files, directory_paths, walk_summary }
    }

    /// Returns the files whose tags satisfy `predicate`, each with its directory's path.
    pub fn filter_by_tag(&self, predicate: impl Fn(u32) -> bool) -> impl Iterator<Item = (EntryId, &[u8])> {
        let selected = self.tags.iter().zip(&self.files).filter(move |&(&tag, _)| predicate(tag));
        selected
            .map(|(_, (id, directory))| (*id, &self.directory_paths[directory.start as usize..directory.end as usize]))
    }
}
