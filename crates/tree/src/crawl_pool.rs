//! A thread pool for tasks that may block forever, such as listing a directory on an unresponsive mount.

use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use parking_lot::Mutex;
use rayon::{ThreadPool, ThreadPoolBuilder};

pub struct CrawlThreadPool {
    /// The pool is created on first use, and again after a task has been abandoned.
    pool: Mutex<Option<Arc<ThreadPool>>>,
    on_start: fn(),
}

impl CrawlThreadPool {
    /// Creates a pool whose threads each call `on_start` first.
    pub fn new(on_start: fn()) -> CrawlThreadPool {
        CrawlThreadPool { pool: Mutex::default(), on_start }
    }

    /// Returns the pool's size. More than eight threads would only contend for the tree's lock.
    pub fn get_thread_count() -> usize {
        std::thread::available_parallelism().map_or(1, usize::from).min(8)
    }

    /// Runs `task` and returns whether it finished before `should_abandon` returned true. An abandoned task keeps
    /// running.
    pub(crate) fn run_task(&self, task: impl FnOnce() + Send + 'static, should_abandon: impl Fn() -> bool) -> bool {
        let Some(pool) = self.get_or_create_pool() else { return false };
        let (sender, receiver) = mpsc::channel();
        pool.spawn(move || {
            task();
            _ = sender.send(());
        });
        while receiver.recv_timeout(Duration::from_millis(10)) == Err(RecvTimeoutError::Timeout) {
            if should_abandon() {
                self.pool.lock().take();
                return false;
            }
        }
        true
    }

    fn get_or_create_pool(&self) -> Option<Arc<ThreadPool>> {
        let mut pool = self.pool.lock();
        if pool.is_none() {
            let on_start = self.on_start;
            let builder =
                ThreadPoolBuilder::new().num_threads(CrawlThreadPool::get_thread_count()).start_handler(move |_| {
                    crate::platform::disable_dataless_materialization();
                    on_start();
                });
            *pool = builder.build().ok().map(Arc::new);
        }
        pool.clone()
    }
}
