//! The resources that all indexes of one service share.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use quiver_os::Retention;
use quiver_protocol::{Endpoint, is_index_entry};
use quiver_tree::WatchQuota;
use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::error::IndexError;
use crate::platform;
use crate::segment_pool::{MAX_UNUSED_AGE, SegmentPool};

/// The limit on all indexes. The least recently opened are evicted first, and files that still do not fit are scanned.
pub(crate) const MAX_TOTAL_BYTES: u64 = 4 << 30;

pub(crate) struct ServiceContext {
    pub endpoint: Endpoint,
    pub watch_quota: Arc<WatchQuota>,
    pinned_directories: Mutex<Vec<Weak<Path>>>,
    segment_pools: Mutex<Vec<Weak<SegmentPool>>>,
}

impl ServiceContext {
    pub fn new(endpoint: Endpoint) -> ServiceContext {
        ServiceContext {
            endpoint,
            watch_quota: WatchQuota::from_system_limit(),
            pinned_directories: Mutex::default(),
            segment_pools: Mutex::default(),
        }
    }

    /// Protects the index in `directory` from eviction until the returned path is dropped.
    pub fn pin_index_directory(&self, directory: PathBuf) -> Arc<Path> {
        let directory = Arc::from(directory);
        let mut pinned = self.pinned_directories.lock();
        pinned.retain(|directory| directory.strong_count() > 0);
        pinned.push(Arc::downgrade(&directory));
        directory
    }

    /// Returns the pool of the segments in `directory`, which all open workspaces with that directory share.
    pub fn get_segment_pool(&self, directory: &Path) -> Arc<SegmentPool> {
        let mut pools = self.segment_pools.lock();
        pools.retain(|pool| pool.strong_count() > 0);
        pools.iter().filter_map(Weak::upgrade).find(|pool| pool.directory() == directory).unwrap_or_else(|| {
            let pool = Arc::new(SegmentPool::new(self.pin_index_directory(directory.to_owned())));
            pools.push(Arc::downgrade(&pool));
            pool
        })
    }

    /// Evicts unpinned indexes until `required_bytes` fit, and returns the number of bytes available.
    pub fn reserve_index_bytes(&self, required_bytes: u64) -> io::Result<u64> {
        let index_root = self.endpoint.ensure_index_root()?;
        let in_use: Vec<PathBuf> =
            self.pinned_directories.lock().iter().filter_map(|path| Some(path.upgrade()?.to_path_buf())).collect();
        Ok(evict_indexes(&index_root, &in_use, required_bytes))
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Priority {
    /// Searches scan until the job is done, and at a lower priority they would starve it.
    Normal,
    /// The job yields to queries and to the user's own work.
    Low,
}

/// Creates the threads for one crawl or build. Jobs share no threads, because a job on a hung mount blocks its threads
/// indefinitely.
pub(crate) fn create_thread_pool(priority: Priority) -> Result<ThreadPool, IndexError> {
    let builder = ThreadPoolBuilder::new().start_handler(move |_| {
        if priority == Priority::Low {
            platform::lower_thread_priority();
        }
    });
    builder.build().map_err(|error| IndexError::Spawn(io::Error::other(error)))
}

/// Deletes indexes that are not `in_use` until `required_bytes` fit, and returns the number of bytes available.
fn evict_indexes(index_root: &Path, in_use: &[PathBuf], required_bytes: u64) -> u64 {
    let max_bytes = MAX_TOTAL_BYTES.saturating_sub(required_bytes);
    let retention = Retention { max_age: MAX_UNUSED_AGE, max_bytes, ..Retention::UNLIMITED };
    let is_in_use = |index: &Path| in_use.iter().any(|path| path == index);
    MAX_TOTAL_BYTES.saturating_sub(quiver_os::prune_directory(index_root, retention, is_index_entry, is_in_use))
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn eviction_skips_indexes_in_use() {
        let index_root = tempfile::tempdir().unwrap();
        let [busy, idle] =
            ["0123abcd-000000000000000a", "0123abcd-000000000000000b"].map(|name| index_root.path().join(name));
        for directory in [&busy, &idle] {
            fs::create_dir(directory).unwrap();
            fs::write(directory.join("0000000000000001-0.grams"), [0; 100]).unwrap();
        }
        let in_use = [busy.clone()];
        assert_eq!(evict_indexes(index_root.path(), &in_use, 1000), MAX_TOTAL_BYTES - 200);
        assert_eq!(evict_indexes(index_root.path(), &in_use, MAX_TOTAL_BYTES), MAX_TOTAL_BYTES - 100);
        assert!(busy.exists() && !idle.exists());
    }
}
