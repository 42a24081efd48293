//! A thread pool that is created on first use.

use std::sync::{Arc, OnceLock};

use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::CrawlThreadPool;

/// The threads for the I/O of one tree. On rayon's global pool, a hung mount would block the threads of all trees.
#[derive(Clone, Default)]
pub struct LazyThreadPool(Arc<OnceLock<Option<ThreadPool>>>);

impl LazyThreadPool {
    /// Runs `task` in this pool, or on the current thread if no threads can be spawned.
    pub fn install<T: Send>(&self, task: impl FnOnce() -> T + Send) -> T {
        match self
            .0
            .get_or_init(|| ThreadPoolBuilder::new().num_threads(CrawlThreadPool::get_thread_count()).build().ok())
        {
            Some(pool) => pool.install(task),
            None => task(),
        }
    }
}
