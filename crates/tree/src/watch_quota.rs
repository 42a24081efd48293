//! The quota of operating system watches for one process.
#![cfg_attr(not(target_os = "linux"), expect(dead_code, reason = "elsewhere one watch covers a tree"))]

use std::sync::{Arc, Weak};

use parking_lot::Mutex;

/// Counts the watches in use. The whole-disk index gets the watches that workspaces do not use, and they are evicted on
/// demand.
pub struct WatchQuota {
    limit: usize,
    usage: Mutex<WatchUsage>,
    evictable_watchers: Mutex<Vec<Weak<dyn EvictableWatcher>>>,
}

#[derive(Default)]
struct WatchUsage {
    pinned_count: usize,
    evictable_count: usize,
}

pub(crate) trait EvictableWatcher: Send + Sync {
    /// Releases some watches, and returns whether there were any.
    fn evict_watches(&self) -> bool;
}

impl WatchQuota {
    pub fn new(limit: usize) -> Arc<WatchQuota> {
        Arc::new(WatchQuota { limit, usage: Mutex::default(), evictable_watchers: Mutex::default() })
    }

    /// Creates a quota of half the user's system limit, because editors and build tools need watches too.
    pub fn from_system_limit() -> Arc<WatchQuota> {
        WatchQuota::new(crate::platform::get_watch_limit() / 2)
    }

    pub(crate) fn register_evictable(&self, watcher: Weak<dyn EvictableWatcher>) {
        let mut watchers = self.evictable_watchers.lock();
        watchers.retain(|registered| registered.strong_count() > 0);
        watchers.push(watcher);
    }

    /// Reserves one watch, or returns false if the quota is exhausted. `max_evictable` is the caller's limit if its
    /// watches are evictable. With `is_low_priority`, only 75% of the quota is available.
    pub(crate) fn reserve_watch(&self, max_evictable: Option<usize>, is_low_priority: bool) -> bool {
        let apply_priority = |limit: usize| if is_low_priority { limit - limit / 4 } else { limit };
        loop {
            let mut usage = self.usage.lock();
            if let Some(max_evictable) = max_evictable {
                let is_available =
                    usage.evictable_count < apply_priority(max_evictable.min(self.limit - usage.pinned_count));
                usage.evictable_count += usize::from(is_available);
                return is_available;
            }
            if usage.pinned_count >= apply_priority(self.limit) {
                return false;
            }
            if usage.pinned_count + usage.evictable_count < self.limit {
                usage.pinned_count += 1;
                return true;
            }
            // Eviction calls `release_watches`, which takes this lock.
            drop(usage);
            let watchers: Vec<_> = self.evictable_watchers.lock().iter().rev().filter_map(Weak::upgrade).collect();
            if !watchers.iter().any(|watcher| watcher.evict_watches()) {
                return false;
            }
        }
    }

    pub(crate) fn release_watches(&self, count: usize, is_evictable: bool) {
        let mut usage = self.usage.lock();
        if is_evictable {
            usage.evictable_count -= count;
        } else {
            usage.pinned_count -= count;
        }
    }
}
