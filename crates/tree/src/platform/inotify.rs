//! Linux's watcher. The kernel queues an event before the write returns, so an empty queue is the barrier.

use std::collections::HashMap;
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};
use rustix::io::Errno;

use crate::watch::{ChangeKind, WatchEvent};
use crate::watch_quota::EvictableWatcher;
use crate::{DirectoryId, WatchQuota, Watcher};

pub(crate) fn create_watcher(root: &Path, quota: &Arc<WatchQuota>, max_evictable: Option<usize>) -> Arc<dyn Watcher> {
    let inotify_fd = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK)
        .inspect_err(|error| tracing::debug!(path = ?root, %error, "cannot create an inotify instance"))
        .ok();
    let watcher =
        Arc::new(InotifyWatcher { inotify_fd, quota: quota.clone(), max_evictable, watches: Mutex::default() });
    if max_evictable.is_some() {
        quota.register_evictable(Arc::<InotifyWatcher>::downgrade(&watcher));
    }
    watcher
}

pub(crate) fn get_watch_limit() -> usize {
    const FALLBACK_WATCH_LIMIT: usize = 8192;
    let setting = std::fs::read_to_string("/proc/sys/fs/inotify/max_user_watches").unwrap_or_default();
    setting.trim().parse().unwrap_or(FALLBACK_WATCH_LIMIT)
}

struct InotifyWatcher {
    /// This is `None` if the user's limit of inotify instances is reached.
    inotify_fd: Option<OwnedFd>,
    quota: Arc<WatchQuota>,
    /// The maximum number of watches, if they are evictable.
    max_evictable: Option<usize>,
    watches: Mutex<WatchTable>,
}

/// Maps between watches and directories. A watch follows an inode, so a moved directory keeps its watch under its new
/// id.
#[derive(Default)]
struct WatchTable {
    directory_by_watch: HashMap<i32, DirectoryId>,
    watch_by_directory: Vec<Option<i32>>,
    /// The directories whose watches were evicted, along with any of their queued events.
    evicted: Vec<DirectoryId>,
    overflow_count: u64,
}

impl WatchTable {
    fn get_watch_slot(&mut self, directory: DirectoryId) -> &mut Option<i32> {
        let index = directory.0 as usize;
        if self.watch_by_directory.len() <= index {
            self.watch_by_directory.resize(index + 1, None);
        }
        &mut self.watch_by_directory[index]
    }
}

impl EvictableWatcher for InotifyWatcher {
    /// Evicts the newest watches first, because the home directory's were added first.
    fn evict_watches(&self) -> bool {
        let mut watches = self.watches.lock();
        let mut active: Vec<(i32, DirectoryId)> =
            watches.directory_by_watch.iter().map(|(&watch, &directory)| (watch, directory)).collect();
        active.sort_unstable();
        for &(_, directory) in active.iter().rev().take(active.len().div_ceil(64)) {
            self.remove_watch(&mut watches, directory);
            watches.evicted.push(directory);
        }
        !active.is_empty()
    }
}

impl InotifyWatcher {
    fn release_quota(&self, count: usize) {
        self.quota.release_watches(count, self.max_evictable.is_some());
    }

    fn remove_watch(&self, watches: &mut WatchTable, directory: DirectoryId) {
        if let (Some(inotify_fd), Some(watch)) = (&self.inotify_fd, watches.get_watch_slot(directory).take()) {
            watches.directory_by_watch.remove(&watch);
            self.release_quota(1);
            _ = inotify::remove_watch(inotify_fd, watch);
        }
    }
}

impl Watcher for InotifyWatcher {
    fn add_watch(&self, directory: DirectoryId, path: &Path, is_low_priority: bool) {
        let Some(inotify_fd) = &self.inotify_fd else { return };
        let is_local = quiver_os::is_local_filesystem(path);
        let mut watches = self.watches.lock();
        let previous_watch = *watches.get_watch_slot(directory);
        if previous_watch.is_none() && !self.quota.reserve_watch(self.max_evictable, is_low_priority) {
            tracing::debug!(?path, "cannot watch the directory: the watch quota is exhausted");
            return;
        }
        let watch = if is_local {
            inotify::add_watch(inotify_fd, path, get_watch_flags(directory))
                .inspect_err(|error| tracing::debug!(?path, %error, "cannot watch the directory"))
                .ok()
        } else {
            tracing::debug!(?path, "cannot watch the directory: the filesystem is not local");
            None
        };
        if let Some(previous_watch) = previous_watch.filter(|&previous_watch| Some(previous_watch) != watch) {
            watches.directory_by_watch.remove(&previous_watch);
            _ = inotify::remove_watch(inotify_fd, previous_watch);
        }
        *watches.get_watch_slot(directory) = watch;
        match watch.map(|watch| watches.directory_by_watch.insert(watch, directory)) {
            None => self.release_quota(1),
            Some(Some(previous_directory)) if previous_directory != directory => {
                *watches.get_watch_slot(previous_directory) = None;
                self.release_quota(1);
            }
            Some(_) => {}
        }
    }

    fn remove_watch(&self, directory: DirectoryId) {
        self.remove_watch(&mut self.watches.lock(), directory);
    }

    fn retain_unwatched(&self, directories: &mut Vec<DirectoryId>) {
        let mut watches = self.watches.lock();
        directories.retain(|&directory| watches.get_watch_slot(directory).is_none());
    }

    fn drain_events(&self, _use_barrier: bool) -> Vec<WatchEvent> {
        let Some(inotify_fd) = &self.inotify_fd else { return Vec::new() };
        // Only the events queued now are read, because a continuous writer could otherwise keep this loop running
        // forever.
        let Ok(queued_bytes) = rustix::io::ioctl_fionread(inotify_fd) else { return vec![WatchEvent::Overflow] };
        let mut buffer = vec![MaybeUninit::uninit(); queued_bytes as usize + size_of::<u64>()];
        let mut reader = inotify::Reader::new(inotify_fd, &mut buffer);
        let mut watches = self.watches.lock();
        let mut events: Vec<WatchEvent> = watches.evicted.drain(..).map(WatchEvent::Directory).collect();
        let mut has_more_events = queued_bytes > 0;
        while has_more_events {
            let event = match reader.next() {
                Ok(event) => event,
                Err(Errno::INTR) => continue,
                Err(_) => return vec![WatchEvent::Overflow],
            };
            let flags = event.events();
            match (watches.directory_by_watch.get(&event.wd()).copied(), event.file_name()) {
                _ if flags.contains(ReadFlags::QUEUE_OVERFLOW) => events.push(WatchEvent::Overflow),
                (Some(directory), _) if flags.contains(ReadFlags::IGNORED) => {
                    self.remove_watch(&mut watches, directory)
                }
                // The whole-disk index cannot afford a listing for each temporary file on the machine.
                (Some(directory), Some(name)) if flags == ReadFlags::DELETE && self.max_evictable.is_none() => {
                    events.push(WatchEvent::Unlink { directory, name: name.to_bytes().to_vec() });
                }
                (Some(directory), Some(name)) => {
                    let change =
                        if flags.contains(ReadFlags::ISDIR) { ChangeKind::Replaced } else { ChangeKind::Written };
                    events.push(WatchEvent::Entry { directory, name: name.to_bytes().to_vec(), change });
                }
                // A permission change of any other directory is also reported by its parent.
                (Some(DirectoryId::ROOT), None) => events.push(WatchEvent::Overflow),
                _ => {}
            }
            has_more_events = !reader.is_buffer_empty();
        }
        watches.overflow_count += u64::from(events.iter().any(|event| matches!(event, WatchEvent::Overflow)));
        events
    }

    fn wait_for_events(&self, timeout: Duration) -> bool {
        let mut poll_fds: Vec<PollFd<'_>> =
            self.inotify_fd.iter().map(|inotify_fd| PollFd::new(inotify_fd, PollFlags::IN)).collect();
        poll(&mut poll_fds, Timespec::try_from(timeout).ok().as_ref()) == Ok(1)
    }

    fn get_watch_count(&self) -> usize {
        self.watches.lock().directory_by_watch.len()
    }

    fn get_overflow_count(&self) -> u64 {
        self.watches.lock().overflow_count
    }

    fn is_synchronous(&self) -> bool {
        true
    }
}

fn get_watch_flags(directory: DirectoryId) -> WatchFlags {
    // CLOSE_WRITE is the only event for a write through a memory mapping.
    let flags = WatchFlags::CREATE
        | WatchFlags::DELETE
        | WatchFlags::MOVE
        | WatchFlags::MODIFY
        | WatchFlags::CLOSE_WRITE
        | WatchFlags::ATTRIB
        | WatchFlags::ONLYDIR
        | WatchFlags::DONT_FOLLOW;
    if directory == DirectoryId::ROOT { flags | WatchFlags::MOVE_SELF } else { flags }
}

impl Drop for InotifyWatcher {
    fn drop(&mut self) {
        self.release_quota(self.get_watch_count());
    }
}
