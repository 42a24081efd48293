//! Waits for file locks by polling, because a blocking lock has no timeout and cannot be cancelled.

use std::fs::{File, TryLockError};
use std::time::{Duration, Instant};
use std::{io, thread};

const MIN_POLL_INTERVAL: Duration = Duration::from_millis(1);
const MAX_POLL_INTERVAL: Duration = Duration::from_millis(50);

/// Calls `attempt` until it returns a value or an error, and returns `None` once `timeout` has expired.
///
/// `attempt` is called at least once. The interval grows with the time waited, so a long wait costs little CPU.
pub fn poll_until_ready<T, E>(
    timeout: Duration,
    mut attempt: impl FnMut() -> Result<Option<T>, E>,
) -> Result<Option<T>, E> {
    let started_at = Instant::now();
    loop {
        let value = attempt()?;
        let elapsed = started_at.elapsed();
        if value.is_some() || elapsed >= timeout {
            return Ok(value);
        }
        thread::sleep((elapsed / 256).clamp(MIN_POLL_INTERVAL, MAX_POLL_INTERVAL));
    }
}

/// Takes the exclusive lock of `file`, and returns false if another handle still holds a lock after `timeout`.
///
/// Closing `file` releases the lock. Do not depend on the result of [`File::unlock`], which fails under Wine.
pub fn try_lock_file(file: &File, timeout: Duration) -> io::Result<bool> {
    let locked = poll_until_ready(timeout, || match file.try_lock() {
        Ok(()) => Ok(Some(())),
        Err(TryLockError::WouldBlock) => Ok(None),
        Err(TryLockError::Error(error)) => Err(error),
    })?;
    Ok(locked.is_some())
}
