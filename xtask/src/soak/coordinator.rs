//! Pauses and resumes the worker threads, enforces call timeouts, and records the first error.

use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::thread::{self, ThreadId};
use std::time::{Duration, Instant};

use anyhow::{Error, Result, anyhow, ensure};

use super::processes::ProcessMonitor;

/// This is far above a debug build's time on a loaded machine, so only a hang exceeds it.
const CALL_TIMEOUT: Duration = Duration::from_secs(30);
/// The delay between steps. Without it, the clients would starve indexing on a small machine.
const STEP_DELAY: Duration = Duration::from_millis(15);

pub struct WorkerCoordinator {
    pub processes: ProcessMonitor,
    state: Mutex<CoordinatorState>,
    state_changed: Condvar,
}

#[derive(Default)]
struct CoordinatorState {
    is_running: bool,
    is_finished: bool,
    active_worker_count: usize,
    pending_calls: HashMap<ThreadId, (String, Instant)>,
    first_error: Option<Error>,
}

impl WorkerCoordinator {
    pub fn new(processes: ProcessMonitor) -> WorkerCoordinator {
        WorkerCoordinator { processes, state: Mutex::default(), state_changed: Condvar::new() }
    }

    /// Runs `soak`, and then kills its remaining processes. A call that exceeds `CALL_TIMEOUT` is ended by killing them
    /// too.
    pub fn run_with_watchdog(&self, soak: impl FnOnce() -> Result<()> + Send) -> Result<()> {
        thread::scope(|scope| {
            let soak = scope.spawn(|| self.run_worker("soak", soak));
            while !soak.is_finished() {
                let timed_out_call = self
                    .lock_state()
                    .pending_calls
                    .values()
                    .find(|(_, started_at)| started_at.elapsed() > CALL_TIMEOUT)
                    .cloned();
                if let Some((description, _)) = timed_out_call {
                    self.record_failure(anyhow!("{description} timed out after {CALL_TIMEOUT:?}"));
                    self.processes.kill_all();
                }
                thread::sleep(Duration::from_millis(50));
            }
        });
        self.processes.kill_all();
        self.lock_state().first_error.take().map_or(Ok(()), Err)
    }

    /// Runs `work`. If it fails, the error is recorded under `worker_name` and the soak test ends.
    pub fn run_worker(&self, worker_name: &str, work: impl FnOnce() -> Result<()>) {
        if let Err(error) = catch_panic(work) {
            self.record_failure(error.context(worker_name.to_owned()));
        }
    }

    /// Calls `step` repeatedly while the workers are not paused, until the soak test ends.
    pub fn repeat_step(&self, worker_name: &str, mut step: impl FnMut() -> Result<()>) -> Result<()> {
        loop {
            let mut state = self.wait_until(|state| state.is_running || state.is_finished);
            if state.is_finished {
                return Ok(());
            }
            state.active_worker_count += 1;
            drop(state);
            self.run_worker(worker_name, || self.run_with_timeout(worker_name, &mut step));
            self.update_state(|state| state.active_worker_count -= 1);
            thread::sleep(STEP_DELAY);
        }
    }

    /// Resumes the workers while `action` runs, and returns once all of them have paused again.
    pub fn run_workers_during(&self, action: impl FnOnce() -> Result<()>) -> Result<()> {
        self.update_state(|state| state.is_running = true);
        let result = action();
        self.update_state(|state| state.is_running = false);
        drop(self.wait_until(|state| state.active_worker_count == 0));
        result.and_then(|()| self.sleep_and_check_failure(Duration::ZERO))
    }

    /// Sleeps for `duration`, and then fails if another thread has failed.
    pub fn sleep_and_check_failure(&self, duration: Duration) -> Result<()> {
        thread::sleep(duration);
        ensure!(self.lock_state().first_error.is_none(), "another thread has failed");
        Ok(())
    }

    pub fn run_with_timeout<T>(&self, description: &str, call: impl FnOnce() -> Result<T>) -> Result<T> {
        let thread_id = thread::current().id();
        self.lock_state().pending_calls.insert(thread_id, (description.to_owned(), Instant::now()));
        let result = catch_panic(call);
        self.lock_state().pending_calls.remove(&thread_id);
        result
    }

    pub fn finish(&self) {
        self.update_state(|state| state.is_finished = true);
    }

    fn record_failure(&self, error: Error) {
        self.update_state(|state| _ = state.first_error.get_or_insert(error));
        self.finish();
    }

    fn update_state(&self, change: impl FnOnce(&mut CoordinatorState)) {
        change(&mut self.lock_state());
        self.state_changed.notify_all();
    }

    fn wait_until(&self, condition: impl Fn(&CoordinatorState) -> bool) -> MutexGuard<'_, CoordinatorState> {
        self.state_changed
            .wait_while(self.lock_state(), |state| !condition(state))
            .unwrap_or_else(PoisonError::into_inner)
    }

    fn lock_state(&self) -> MutexGuard<'_, CoordinatorState> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Converts a panic in `work` to an error, since the other threads would otherwise wait forever.
fn catch_panic<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|_| Err(anyhow!("the thread panicked")))
}
