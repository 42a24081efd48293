//! The work that a crawl is asked to do in each directory.

use std::collections::{BTreeMap, HashMap};

use crate::DirectoryId;
use crate::watch::ChangeKind;

pub(crate) type CrawlJobs = HashMap<DirectoryId, CrawlJob>;

/// What to read in one directory.
#[derive(Clone, Default)]
pub(crate) struct CrawlJob {
    pub depth: CrawlDepth,
    pub changed_names: BTreeMap<Vec<u8>, ChangeKind>,
}

impl CrawlJob {
    pub const LISTING: CrawlJob = CrawlJob { depth: CrawlDepth::Listing, changed_names: BTreeMap::new() };
    pub const RECURSIVE: CrawlJob = CrawlJob { depth: CrawlDepth::Recursive, changed_names: BTreeMap::new() };

    /// Records `change` for `name`, unless a greater [`ChangeKind`] is already recorded.
    pub fn record_change(&mut self, name: &[u8], change: ChangeKind) {
        let recorded = self.changed_names.entry(name.to_vec()).or_insert(change);
        *recorded = change.max(*recorded);
    }

    pub fn increase_depth(&mut self, depth: CrawlDepth) {
        self.depth = self.depth.max(depth);
    }
}

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum CrawlDepth {
    /// Only the entries in [`CrawlJob::changed_names`] are read.
    #[default]
    NamedEntries,
    /// The directory is listed.
    Listing,
    /// The directory and all its descendants are listed.
    Recursive,
}
