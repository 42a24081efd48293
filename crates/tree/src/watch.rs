//! The interface to the operating system's change notifications.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use crate::crawl::{CrawlDepth, CrawlJobs};
use crate::tree::ListingState;
use crate::{DirectoryId, EntryMetadata, Tree, WatchQuota};

/// Reports changes under one root. It has no errors: a directory that it cannot watch is listed again before each
/// query.
pub trait Watcher: Send + Sync {
    /// Tries to watch `directory` before it is listed. With `is_low_priority`, only part of the quota is available.
    fn add_watch(&self, directory: DirectoryId, path: &Path, is_low_priority: bool);

    fn remove_watch(&self, directory: DirectoryId);

    /// Removes the watched directories from `directories`.
    fn retain_unwatched(&self, directories: &mut Vec<DirectoryId>);

    /// Returns the pending events. With `use_barrier`, they cover every write that completed before this call.
    fn drain_events(&self, use_barrier: bool) -> Vec<WatchEvent>;

    /// Blocks for at most `timeout`, and returns whether events may be pending.
    fn wait_for_events(&self, timeout: Duration) -> bool;

    /// Returns the number of operating system watches in use.
    fn get_watch_count(&self) -> usize;

    /// Returns the number of times that the watcher has lost events and reported [`WatchEvent::Overflow`].
    fn get_overflow_count(&self) -> u64;

    /// Returns whether the event of a write can be drained as soon as the write returns, without a barrier.
    fn is_synchronous(&self) -> bool {
        false
    }
}

impl dyn Watcher {
    /// Creates the watcher for this platform.
    pub fn new_native(root: &Path, quota: &Arc<WatchQuota>) -> Arc<dyn Watcher> {
        crate::platform::create_watcher(root, quota, None)
    }

    /// Creates a watcher with at most `max_watches` watches, which are evicted when another watcher needs the quota.
    pub fn new_evictable(root: &Path, quota: &Arc<WatchQuota>, max_watches: usize) -> Arc<dyn Watcher> {
        crate::platform::create_watcher(root, quota, Some(max_watches))
    }
}

#[derive(Debug)]
pub enum WatchEvent {
    Entry {
        directory: DirectoryId,
        name: Vec<u8>,
        change: ChangeKind,
    },
    /// The file `name` was deleted.
    Unlink {
        directory: DirectoryId,
        name: Vec<u8>,
    },
    /// An event from a watcher that reports only paths, whose case or normalization may differ from the directory's.
    Path {
        path: Vec<u8>,
        change: ChangeKind,
    },
    /// Anything in this directory may have changed.
    Directory(DirectoryId),
    /// Anything may have changed.
    Overflow,
}

/// The kind of change reported for a name, from the weakest to the strongest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ChangeKind {
    /// The entry must be compared with its stored metadata.
    MaybeChanged,
    Written,
    /// If the entry is a directory, it may be a different one than before.
    Replaced,
}

/// Returns the crawl jobs for `events`, and whether events were lost.
pub(crate) fn convert_events_to_jobs<M: EntryMetadata>(tree: &Tree<M>, events: Vec<WatchEvent>) -> (CrawlJobs, bool) {
    let mut jobs = CrawlJobs::new();
    let mut has_overflowed = false;
    for event in events {
        match event {
            WatchEvent::Entry { directory, name, change } => {
                jobs.entry(directory).or_default().record_change(&name, change)
            }
            WatchEvent::Unlink { directory, name } => {
                let job = jobs.entry(directory).or_default();
                job.record_change(&name, ChangeKind::Written);
                // A name that never reached the tree may have been a hard link, through which a sibling was written.
                if tree.find_child(directory, &name).is_none() {
                    job.increase_depth(CrawlDepth::Listing);
                }
            }
            WatchEvent::Directory(directory) => jobs.entry(directory).or_default().increase_depth(CrawlDepth::Listing),
            WatchEvent::Path { path, change } => {
                // Listing the deepest ancestor that is in the tree discovers any new directories below it.
                let (directory, name) = tree.find_deepest_directory(&path);
                if tree.get_directory(directory).state != ListingState::Unlisted {
                    let job = jobs.entry(directory).or_default();
                    job.increase_depth(CrawlDepth::Listing);
                    job.record_change(name, change);
                }
            }
            WatchEvent::Overflow => has_overflowed = true,
        }
    }
    jobs.retain(|&directory, _| tree.get_directory(directory).state != ListingState::Deleted);
    (jobs, has_overflowed)
}
