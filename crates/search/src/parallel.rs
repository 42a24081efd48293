//! Searches files on several threads and consumes the results in order.

use std::collections::BTreeMap;
use std::ops::ControlFlow;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::thread;

use parking_lot::{Condvar, Mutex};
use quiver_os::CancellationToken;

use crate::{CandidateFile, GrepQuery, SearchError, Searcher};

/// The thread limit is ripgrep's. Additional threads only contend in the kernel.
static MAX_THREADS: LazyLock<usize> = LazyLock::new(|| thread::available_parallelism().map_or(1, usize::from).min(12));

/// Starting a thread takes as long as searching this many files that the index has narrowed to spans.
const FILES_PER_THREAD: usize = 24;

/// No further batch starts while the results that wait for an earlier batch exceed this size.
const MAX_PENDING_BYTES: usize = 8 << 20;

/// Runs `search_batch` on batches of `files`, and passes each result to `consume` in file order until it breaks.
///
/// Each call spawns its own threads, because in a shared pool a short search would queue behind a long one.
pub fn search_parallel_ordered<'f, T: Send>(
    query: &GrepQuery,
    files: &[CandidateFile<'f>],
    cancellation: &CancellationToken,
    search_batch: impl Fn(&mut Searcher<'_>, &[CandidateFile<'f>]) -> T + Sync,
    consume: impl FnMut(T) -> ControlFlow<()> + Send,
) -> Result<(), SearchError> {
    search_parallel_streaming(
        query,
        files,
        cancellation,
        |searcher, batch, _| search_batch(searcher, batch),
        |_| 0,
        consume,
    )
}

/// Works like [`search_parallel_ordered`], with back-pressure.
///
/// The last argument of `search_batch` passes a partial result to `consume`. It blocks until every earlier batch has
/// been consumed, and breaks if the search has stopped. `get_byte_count` returns the memory that a result holds.
pub fn search_parallel_streaming<'f, T: Send>(
    query: &GrepQuery,
    files: &[CandidateFile<'f>],
    cancellation: &CancellationToken,
    search_batch: impl Fn(&mut Searcher<'_>, &[CandidateFile<'f>], &dyn Fn(T) -> ControlFlow<()>) -> T + Sync,
    get_byte_count: fn(&T) -> usize,
    consume: impl FnMut(T) -> ControlFlow<()> + Send,
) -> Result<(), SearchError> {
    let thread_count = choose_thread_count(files);
    let batches = split_batches(files, thread_count);
    let next_batch_index = AtomicUsize::new(0);
    let reorder_buffer = ReorderBuffer {
        state: Mutex::new(ReorderState { next_index: 0, pending_results: BTreeMap::new(), pending_bytes: 0, consume }),
        state_changed: Condvar::new(),
        is_stopped: AtomicBool::new(false),
        get_byte_count,
    };
    let run_worker = || {
        let _panic_guard = PanicGuard(&reorder_buffer);
        let mut searcher = Searcher::new(query, cancellation);
        while !reorder_buffer.is_stopped() && cancellation.check().is_ok() {
            let batch_index = next_batch_index.fetch_add(1, Ordering::Relaxed);
            let Some(batch) = batches.get(batch_index) else { break };
            let result = search_batch(&mut searcher, batch, &|part| reorder_buffer.send_part(batch_index, part));
            reorder_buffer.finish_batch(batch_index, result);
        }
    };
    thread::scope(|scope| {
        for _ in 1..thread_count {
            // If spawning fails, the remaining threads process every batch.
            _ = thread::Builder::new().spawn_scoped(scope, run_worker);
        }
        run_worker();
    });
    Ok(cancellation.check()?)
}

/// Holds the results that finished before an earlier batch did.
///
/// Batches start in order, and the thread of the earliest unfinished batch never waits, so there is no deadlock.
struct ReorderBuffer<T, F> {
    state: Mutex<ReorderState<T, F>>,
    state_changed: Condvar,
    /// This is set only while `state` is locked, so that no waiting thread misses it.
    is_stopped: AtomicBool,
    get_byte_count: fn(&T) -> usize,
}

struct ReorderState<T, F> {
    /// The index of the batch that `consume` receives next.
    next_index: usize,
    pending_results: BTreeMap<usize, T>,
    pending_bytes: usize,
    consume: F,
}

impl<T, F: FnMut(T) -> ControlFlow<()>> ReorderBuffer<T, F> {
    fn is_stopped(&self) -> bool {
        self.is_stopped.load(Ordering::Relaxed)
    }

    fn send_part(&self, batch_index: usize, part: T) -> ControlFlow<()> {
        let mut state = self.state.lock();
        self.state_changed.wait_while(&mut state, |state| state.next_index != batch_index && !self.is_stopped());
        if !self.is_stopped() && (state.consume)(part).is_continue() {
            return ControlFlow::Continue(());
        }
        self.is_stopped.store(true, Ordering::Relaxed);
        self.state_changed.notify_all();
        ControlFlow::Break(())
    }

    /// Consumes every result that is next in order, and then blocks while too many others are pending.
    fn finish_batch(&self, batch_index: usize, result: T) {
        let mut state = self.state.lock();
        let ReorderState { next_index, pending_results, pending_bytes, consume } = &mut *state;
        *pending_bytes += (self.get_byte_count)(&result);
        pending_results.insert(batch_index, result);
        while !self.is_stopped()
            && let Some(result) = pending_results.remove(next_index)
        {
            *next_index += 1;
            *pending_bytes -= (self.get_byte_count)(&result);
            self.is_stopped.store(consume(result).is_break(), Ordering::Relaxed);
        }
        self.state_changed.notify_all();
        self.state_changed
            .wait_while(&mut state, |state| state.pending_bytes > MAX_PENDING_BYTES && !self.is_stopped());
    }
}

/// Stops the search if its thread panics, since other threads may be waiting for that thread's batch.
struct PanicGuard<'b, T, F>(&'b ReorderBuffer<T, F>);

impl<T, F> Drop for PanicGuard<'_, T, F> {
    fn drop(&mut self) {
        if thread::panicking() {
            let _state = self.0.state.lock();
            self.0.is_stopped.store(true, Ordering::Relaxed);
            self.0.state_changed.notify_all();
        }
    }
}

fn choose_thread_count(files: &[CandidateFile<'_>]) -> usize {
    let get_cost = |file: &CandidateFile<'_>| if file.has_spans() { 1 } else { FILES_PER_THREAD / 2 };
    let cost: usize = files.iter().take(512).map(get_cost).sum();
    // Reading `MAX_THREADS` costs system calls, which a small search avoids.
    if cost < FILES_PER_THREAD { 1 } else { MAX_THREADS.min(cost / FILES_PER_THREAD + 1) }
}

/// Splits `files` into batches. The first batches are small, because the first few files may fill a page.
fn split_batches<T>(mut files: &[T], thread_count: usize) -> Vec<&[T]> {
    const MAX_BATCH_FILES: usize = 48;
    let mut batches = Vec::new();
    while !files.is_empty() {
        let file_count =
            (batches.len() / thread_count + 1).min(files.len().div_ceil(thread_count * 4)).min(MAX_BATCH_FILES);
        batches.extend(files.split_off(..file_count));
    }
    batches
}
