//! The files that a merge, rebase or stash has left in conflict.

use std::path::{Path, PathBuf};

use bstr::{BStr, ByteSlice};

use crate::Repositories;

/// A file that has conflict stages in the index.
pub struct UnmergedFile {
    pub path: PathBuf,
    /// The base, our and their stage, where the index has them.
    pub stages: [Option<ConflictStage>; 3],
    /// The value of the `conflict-marker-size` attribute, or 7.
    pub marker_size: usize,
}

/// One version of an [`UnmergedFile`].
pub struct ConflictStage {
    pub object_id: Vec<u8>,
    /// This is `None` for a symlink or a submodule, and for a blob that is over 64 MiB or unreadable.
    pub content: Option<Vec<u8>>,
}

impl Repositories {
    /// Returns the unmerged files of the repository at `root` in path order, or `None` if it is unreadable.
    /// Only the files whose absolute path `is_selected` accepts are returned, and only their stages are read.
    pub fn list_unmerged_files(&self, root: &Path, is_selected: impl Fn(&Path) -> bool) -> Option<Vec<UnmergedFile>> {
        let directory = self.get_directory_context(root);
        let repository = directory.get_repository()?;
        let to_absolute_path =
            |path: &BStr| path.split_str("/").fold(root.to_owned(), |path, name| path.join(name.to_os_str_lossy()));
        let describe = |(path, stages): (&BStr, _)| {
            let absolute_path = to_absolute_path(path);
            let size =
                self.get_directory_context(absolute_path.parent().unwrap_or(root)).get_marker_size(path, repository);
            UnmergedFile { path: absolute_path, stages, marker_size: size.filter(|&size| size > 0).unwrap_or(7) }
        };
        let paths = repository.list_unmerged_paths(|path| is_selected(&to_absolute_path(path)));
        Some(paths.into_iter().map(describe).collect())
    }

    /// Returns the hexadecimal id of the commit that is checked out at `root`, or `None` before the first commit.
    pub fn get_head_commit(&self, root: &Path) -> Option<String> {
        self.get_directory_context(root).get_repository()?.head_commit.map(|id| id.to_string())
    }
}

impl UnmergedFile {
    /// Returns a description of the conflict, such as `deleted by them`.
    pub fn describe_conflict(&self) -> &'static str {
        match self.stages.each_ref().map(Option::is_some) {
            [true, false, false] => "deleted by both",
            [true, true, false] => "deleted by them",
            [true, false, true] => "deleted by us",
            [false, true, false] => "added by us",
            [false, false, true] => "added by them",
            [false, true, true] => "added by both",
            _ => "modified by both",
        }
    }
}
