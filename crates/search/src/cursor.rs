//! The state that links the pages of one result.
//!
//! Every page is a new search, so it is never stale. The [`CursorState`] fixes the ranking of the first page and
//! excludes the files that earlier pages returned.

use std::collections::HashSet;
use std::sync::Arc;

use bstr::BString;
use quiver_os::FileFingerprint;

/// Records what the earlier pages returned. The default value requests the first page.
#[derive(Clone, Debug, Default)]
pub struct CursorState {
    /// The files that the first page ranked as dirty in git. It is `None` before the first page of a grep.
    pub dirty_paths: Option<Arc<HashSet<BString>>>,
    pub returned_paths: ReturnedPaths,
    /// The number of matching lines in the files of `returned_paths`.
    pub returned_line_count: u64,
    pub partial_file: Option<PartialFile>,
    /// Whether the first page searched for definitions, as opposed to plain matches.
    pub has_definition_pattern: bool,
}

impl CursorState {
    pub(crate) fn is_first_page(&self) -> bool {
        self.dirty_paths.is_none()
    }
}

/// The paths that earlier pages returned in full. Each page's list is shared with the cursors of later pages.
#[derive(Clone, Debug, Default)]
pub struct ReturnedPaths(Vec<Arc<[BString]>>);

impl ReturnedPaths {
    /// Returns these pages followed by one that contains `paths`.
    pub fn with_page(&self, paths: impl IntoIterator<Item = BString>) -> ReturnedPaths {
        let mut pages = self.0.clone();
        pages.push(paths.into_iter().collect());
        ReturnedPaths(pages)
    }

    pub fn page_count(&self) -> usize {
        self.0.len()
    }

    pub fn paths(&self) -> impl Iterator<Item = &BString> {
        self.0.iter().flat_map(|page| page.iter())
    }
}

/// A file of which earlier pages returned only the first `returned_line_count` matching lines.
#[derive(Clone, Debug)]
pub struct PartialFile {
    pub path: BString,
    pub fingerprint: FileFingerprint,
    pub returned_line_count: u64,
}
