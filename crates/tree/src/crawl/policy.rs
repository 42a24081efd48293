//! The decisions in which the crawl of a workspace differs from the crawl of a whole volume.

use std::io;
use std::path::Path;

use super::listing::{self, RawEntry};
use crate::tree::{ClassifiedEntry, EntryFlags};
use crate::{DirectoryId, EntryMetadata, FileFilter, Tree};

pub(crate) trait CrawlPolicy<M>: Sync {
    /// Whether ignore files such as `.gitignore` apply.
    const USES_IGNORE_FILES: bool;
    /// Whether a missing root is recorded as unreadable instead of empty.
    const REPORTS_MISSING_ROOT: bool;

    /// Returns whether to descend into the directory at `tree_path`.
    fn should_enter(&self, tree_path: &[u8], flags: EntryFlags) -> bool;

    /// Returns a guard to hold during the I/O on `directory`, or `None` if another thread is blocked on it.
    fn begin_io<'a>(&'a self, directory: &'a Path) -> Option<impl Sized>;

    /// Returns a predicate for the names in `directory` that are neither recorded nor passed to `stat`.
    fn create_exclusion_filter<'a>(&'a self, directory: &'a Path) -> impl Fn(&[u8]) -> bool;

    /// Returns whether `directory` should leave the last part of the watch quota to other directories.
    fn is_low_priority(&self, directory: &Path, is_ignored: bool) -> bool;

    /// Returns the entries of `directory` that are not excluded, sorted by name.
    fn list_directory(&self, directory: &Path, is_excluded: impl Fn(&[u8]) -> bool) -> io::Result<Vec<RawEntry<M>>>;

    /// Returns whether `subdirectory` of `parent` must be listed again, given that `tree` has its previous metadata.
    fn is_listing_stale(&self, tree: &Tree<M>, parent: DirectoryId, subdirectory: &ClassifiedEntry<M>) -> bool;
}

/// The policy for a project, both in a one-time scan and in a watched tree.
pub(crate) struct WorkspaceCrawlPolicy<'a> {
    pub should_enter: &'a (dyn Fn(&[u8], EntryFlags) -> bool + Sync),
}

impl<M: EntryMetadata> CrawlPolicy<M> for WorkspaceCrawlPolicy<'_> {
    const USES_IGNORE_FILES: bool = true;
    const REPORTS_MISSING_ROOT: bool = false;

    fn should_enter(&self, tree_path: &[u8], flags: EntryFlags) -> bool {
        (self.should_enter)(tree_path, flags)
    }

    fn begin_io<'a>(&'a self, _directory: &'a Path) -> Option<impl Sized> {
        Some(())
    }

    fn create_exclusion_filter<'a>(&'a self, _directory: &'a Path) -> impl Fn(&[u8]) -> bool {
        |_| false
    }

    fn is_low_priority(&self, _directory: &Path, is_ignored: bool) -> bool {
        is_ignored
    }

    fn list_directory(&self, directory: &Path, is_excluded: impl Fn(&[u8]) -> bool) -> io::Result<Vec<RawEntry<M>>> {
        if FileFilter::is_too_deep(directory) {
            return Err(io::ErrorKind::InvalidFilename.into());
        }
        listing::list_directory(directory, M::REQUIRES_STAT, is_excluded)
    }

    /// A watched tree lists its unwatched directories before each query, so it does not rely on their metadata.
    fn is_listing_stale(&self, _tree: &Tree<M>, _parent: DirectoryId, _subdirectory: &ClassifiedEntry<M>) -> bool {
        false
    }
}
