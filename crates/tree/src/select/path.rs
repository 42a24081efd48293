//! Applies a selection's patterns to one path, for callers whose files do not come from a walk.

use bstr::ByteSlice;

use super::FileFilter;
use crate::EntryKind;

impl FileFilter {
    /// Returns whether the globs and types select the file at `path`, which has `/` as its separator.
    ///
    /// As in a walk, a file under an excluded directory is not selected. Ignore files are not consulted.
    pub fn is_file_selected(&self, path: &[u8]) -> bool {
        let mut start = 0;
        for end in path.find_iter(b"/") {
            if self.match_patterns(&path[..start], &path[start..end], EntryKind::Directory).is_ignore() {
                return false;
            }
            start = end + 1;
        }
        self.selects_named_file(&path[..start], &path[start..])
    }

    /// Returns whether the file `name` in `directory` is selected. Unlike in [`FileFilter::is_file_selected`], an
    /// exclusion of `directory` or of one of its parents does not apply.
    pub fn selects_named_file(&self, directory: &[u8], name: &[u8]) -> bool {
        !self.match_patterns(directory, name, EntryKind::File).is_ignore()
    }
}
