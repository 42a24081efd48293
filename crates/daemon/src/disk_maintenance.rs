//! The background thread of the disk index: complete scans, rechecks of unwatched directories, and watcher events.

use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant, SystemTime};

use quiver_protocol::IncidentKind;
use quiver_tree::CrawlThreadPool;

use crate::disk_index::DiskIndex;
use crate::platform;
use crate::root_index::{RootIndex, SaveState, ScanTimes};
use crate::throttle::IndexingThrottle;

const TICK_INTERVAL: Duration = Duration::from_millis(250);
/// The minimum interval between checks of the modification times of unwatched directories.
const MIN_RECHECK_INTERVAL: Duration = Duration::from_secs(30);
const MIN_SCAN_INTERVAL: Duration = Duration::from_secs(10 * 60);
/// The minimum interval before a scan that recovers from lost events.
const MIN_RECOVERY_INTERVAL: Duration = Duration::from_secs(5);
/// The delay before a failed save is repeated. It doubles with each failure.
const MIN_SAVE_RETRY_DELAY: Duration = Duration::from_secs(1);
/// The recheck and scan intervals are at least this multiple of the last round's CPU time, so each stays under 0.4%.
const INTERVAL_TO_WORK_RATIO: u32 = 250;

/// Maintains `index` until it is closed.
pub(crate) fn run_maintenance_loop(index: &Arc<DiskIndex>) {
    let pool = CrawlThreadPool::new(platform::lower_thread_priority);
    let mut scan_at = Instant::now();
    let mut recheck_at = scan_at;
    let mut recover_at = scan_at;
    while !index.is_closed() {
        let started_at = Instant::now();
        let roots = index.get_root_indexes(None);
        let needs_scan = |root: &&Arc<RootIndex>| {
            started_at >= scan_at
                || root.get_scan_times().is_none()
                || started_at >= recover_at && !root.index.volume.is_watcher_synced()
        };
        for root in roots.iter().filter(needs_scan).collect::<Vec<_>>() {
            scan_root(index, root, &pool);
            recover_at = Instant::now() + MIN_RECOVERY_INTERVAL.max(started_at.elapsed() * 10);
        }
        if started_at >= scan_at {
            scan_at = compute_next_run(MIN_SCAN_INTERVAL, started_at);
            recheck_at = Instant::now() + MIN_RECHECK_INTERVAL;
        } else if started_at >= recheck_at {
            index.sync_mounts();
            for root in &roots {
                recheck_unwatched_directories(root, &pool);
            }
            recheck_at = compute_next_run(MIN_RECHECK_INTERVAL, started_at);
        }
        index.apply_pending_events(&roots);
        for root in &roots {
            let save_state = *root.save_state.lock();
            if matches!(save_state, SaveState::Failed { failed_at, retry_delay } if failed_at.elapsed() > retry_delay) {
                save_root(index, root);
            }
        }
        thread::sleep(TICK_INTERVAL);
    }
}

/// Returns the time at which to repeat the work that began at `started_at` and has just ended.
fn compute_next_run(min_interval: Duration, started_at: Instant) -> Instant {
    let cpu_time = started_at.elapsed() * CrawlThreadPool::get_thread_count() as u32;
    Instant::now() + min_interval.max(cpu_time * INTERVAL_TO_WORK_RATIO)
}

fn recheck_unwatched_directories(root: &RootIndex, pool: &CrawlThreadPool) {
    let started_at = SystemTime::now();
    let volume = &root.index.volume;
    if volume.apply_updates(pool, volume.invalidate_unwatched(None), || false, None)
        && let Some(scan_times) = root.scan_times.lock().as_mut()
    {
        scan_times.names_read_at = started_at;
    }
}

fn scan_root(index: &Arc<DiskIndex>, root: &RootIndex, pool: &CrawlThreadPool) {
    let endpoint = &index.context.endpoint;
    let throttle = Arc::new(IndexingThrottle::new(endpoint, Arc::default()));
    let weak_index = Arc::downgrade(index);
    let is_cancelled = move || {
        throttle.wait_for_scans();
        weak_index.upgrade().is_none_or(|index| index.is_closed())
    };
    let started_at = SystemTime::now();
    let volume = &root.index.volume;
    if !volume.rescan(pool, is_cancelled) {
        return;
    }
    root.index.refresh_summary();
    for region in volume.read_tree().get_memory_regions() {
        platform::use_huge_pages(region);
    }
    platform::release_free_memory();
    *root.scan_times.lock() = Some(ScanTimes::new(started_at));
    let elapsed = started_at.elapsed().unwrap_or_default();
    let entry_count = volume.read_tree().entry_count();
    tracing::info!(root = ?root.root(), entry_count, ?elapsed, "name index built");
    save_root(index, root);
}

/// Stores the tree of `root`. The index works without a stored copy, but the next service has to scan before it can
/// answer, so a failure schedules another attempt.
fn save_root(index: &DiskIndex, root: &RootIndex) {
    let Some(scan_times) = root.get_scan_times() else { return };
    let endpoint = &index.context.endpoint;
    let save_state = match root.save(scan_times.metadata_read_at, &index.context) {
        Ok(()) => {
            IncidentKind::IndexError.clear(endpoint, root.root());
            SaveState::Saved
        }
        Err(error) => {
            error.report(endpoint, Some(root.root()));
            let retry_delay = match *root.save_state.lock() {
                SaveState::Failed { retry_delay, .. } => MIN_SCAN_INTERVAL.min(retry_delay * 2),
                _ => MIN_SAVE_RETRY_DELAY,
            };
            SaveState::Failed { failed_at: Instant::now(), retry_delay }
        }
    };
    *root.save_state.lock() = save_state;
}
