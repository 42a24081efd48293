//! Threads for work that mostly waits for the disk, and so must not be limited to one thread a core.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use crate::Error;

/// Calls `work` with each index below `item_count`, on at most `max_threads` threads. Stops at the first error.
pub(super) fn try_for_each_index(
    item_count: usize,
    max_threads: usize,
    work: impl Fn(usize) -> Result<(), Error> + Sync,
) -> Result<(), Error> {
    let next_index = AtomicUsize::new(0);
    let first_error = OnceLock::new();
    let run_worker = || {
        while first_error.get().is_none() {
            let index = next_index.fetch_add(1, Ordering::Relaxed);
            if index >= item_count {
                break;
            }
            if let Err(error) = work(index) {
                _ = first_error.set(error);
            }
        }
    };
    thread::scope(|scope| {
        for _ in 1..max_threads.min(item_count) {
            // If a thread cannot start, the others do its share.
            _ = thread::Builder::new().spawn_scoped(scope, run_worker);
        }
        run_worker();
    });
    first_error.into_inner().map_or(Ok(()), Err)
}

/// Runs `background` on another thread while `foreground` runs on this one, or after it if no thread can start.
pub(super) fn join<A: Send, B>(background: impl Fn() -> A + Sync, foreground: impl FnOnce() -> B) -> (A, B) {
    thread::scope(|scope| {
        let handle = thread::Builder::new().spawn_scoped(scope, &background);
        let foreground_result = foreground();
        match handle {
            Ok(handle) => (handle.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)), foreground_result),
            Err(_) => (background(), foreground_result),
        }
    })
}
