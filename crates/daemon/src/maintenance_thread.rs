//! Starts the background thread of a workspace or of the disk index.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::thread;

use crate::error::IndexError;

/// Calls `maintain` with `index` on a new thread. `close` is called when that thread ends, even by a panic, or if it
/// cannot be spawned.
pub(crate) fn spawn_maintenance_thread<T: Send + Sync + 'static>(
    index: &Arc<T>,
    maintain: fn(&Arc<T>),
    close: fn(&T),
) -> Result<(), IndexError> {
    let thread_index = index.clone();
    let spawn_result = thread::Builder::new().spawn(move || {
        _ = catch_unwind(AssertUnwindSafe(|| maintain(&thread_index)));
        close(&thread_index);
    });
    spawn_result.map(drop).map_err(IndexError::Spawn).inspect_err(|_| close(index))
}
