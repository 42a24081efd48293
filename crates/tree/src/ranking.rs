//! Selects the first files of a walk, in the order in which `glob` returns them.

use std::cmp::Reverse;
use std::collections::HashSet;

use bstr::BString;
use quiver_os::FileStat;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::{DirectoryId, EntryId, EntryMetadata, FileFilter, NodeId, SelectedFile, Tree, WalkSummary};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum FileOrder {
    /// Files that are not ignored come first, and within each group the newest.
    Modified,
    Path,
}

/// A file and its sort key. Ties are ordered by path.
#[derive(Debug, Serialize, Deserialize)]
pub struct RankedFile {
    pub sort_key: (bool, Reverse<i64>),
    pub path: BString,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Ranking {
    pub top_files: Vec<RankedFile>,
    /// The number of selected files, not counting the excluded ones.
    pub total_count: u64,
    pub walk_summary: WalkSummary,
}

/// Returns the first `limit` files under `start` that `filter` selects and that are not in `excluded`. If `get_mtime`
/// returns `None` for a file, its modification time is read from the filesystem.
pub fn rank_files<M: EntryMetadata>(
    tree: &Tree<M>,
    start: DirectoryId,
    filter: &FileFilter,
    order: FileOrder,
    limit: usize,
    excluded: &[BString],
    get_mtime: impl Fn(EntryId) -> Option<i64>,
) -> Ranking {
    let excluded: HashSet<EntryId> = (excluded.iter().filter_map(|path| tree.lookup_path(start, path)))
        .filter_map(|node| if let NodeId::Entry(id) = node { Some(id) } else { None })
        .collect();
    let mut files: Vec<SortEntry> = Vec::new();
    let mut unknown_mtime_count = 0;
    let add_file = |SelectedFile { id, ignored, .. }: SelectedFile<'_>| {
        if excluded.is_empty() || !excluded.contains(&id) {
            let mtime = if order == FileOrder::Path { Some(0) } else { get_mtime(id) };
            unknown_mtime_count += usize::from(mtime.is_none());
            files.push(SortEntry {
                ignored: ignored && order == FileOrder::Modified,
                modified: Reverse(mtime.unwrap_or(UNKNOWN_MTIME)),
                walk_index: files.len() as u32,
                id,
            });
        }
    };
    let walk_summary = filter.walk_tree(tree, start, b"", |_| true, add_file);
    if unknown_mtime_count > 0 {
        files.par_iter_mut().filter(|file| file.modified.0 == UNKNOWN_MTIME).for_each(|file| {
            let metadata = tree.get_absolute_path(file.id).symlink_metadata();
            file.modified.0 = metadata.map_or(0, |metadata| FileStat::from_metadata(&metadata).modified);
        });
    }

    let total_count = files.len();
    if limit < total_count {
        files.select_nth_unstable(limit);
        files.truncate(limit);
    }
    files.sort_unstable();
    let to_ranked_file = |file: SortEntry| RankedFile {
        sort_key: (file.ignored, file.modified),
        path: tree.get_entry_path(start, file.id).into(),
    };
    Ranking {
        top_files: files.into_iter().map(to_ranked_file).collect(),
        total_count: total_count as u64,
        walk_summary,
    }
}

const UNKNOWN_MTIME: i64 = i64::MIN;

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct SortEntry {
    ignored: bool,
    modified: Reverse<i64>,
    walk_index: u32,
    id: EntryId,
}
