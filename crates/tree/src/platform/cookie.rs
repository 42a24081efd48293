//! The watcher for macOS and Windows, where events arrive some time after the write.
//!
//! The barrier is the same as Watchman's: create a cookie file in the tree and wait for its event. FSEvents does not
//! guarantee event order, and has been seen to reorder under load, so a burst of events also triggers a rescan.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use notify::event::ModifyKind;
use notify::{Config, EventKind, EventKindMask, RecommendedWatcher, RecursiveMode, Watcher as _};
use parking_lot::{Condvar, Mutex};
use quiver_os::FileIdentity;

use crate::temp_files::COOKIE_PREFIX;
use crate::watch::{ChangeKind, WatchEvent};
use crate::{DirectoryId, WatchQuota, Watcher};

/// More events than this between two barriers are a burst.
const BURST_EVENT_THRESHOLD: usize = 512;
/// A rescan of a large tree takes about this long, so a longer timeout gains nothing.
const COOKIE_TIMEOUT: Duration = Duration::from_millis(300);

pub(crate) fn create_watcher(root: &Path, _: &Arc<WatchQuota>, _: Option<usize>) -> Arc<dyn Watcher> {
    let watcher = CookieWatcher { root: root.to_owned(), event_buffer: Arc::default(), stream: Mutex::default() };
    watcher.ensure_stream_open();
    Arc::new(watcher)
}

/// Returns no limit, because one watch covers a whole tree.
#[cfg(not(target_os = "linux"))]
pub(crate) fn get_watch_limit() -> usize {
    usize::MAX
}

/// Returns no mounts: neither system has mount namespaces, and a new mount creates a new directory.
#[cfg(not(target_os = "linux"))]
pub(crate) fn list_mounts_below(_: &Path) -> Vec<PathBuf> {
    Vec::new()
}

struct CookieWatcher {
    root: PathBuf,
    event_buffer: Arc<(Mutex<EventBuffer>, Condvar)>,
    /// The event stream, and the identity of the directory that it was opened on.
    stream: Mutex<Option<(RecommendedWatcher, FileIdentity)>>,
}

#[derive(Default)]
struct EventBuffer {
    changed_paths: HashMap<Vec<u8>, ChangeKind>,
    has_overflowed: bool,
    overflow_count: u64,
    events_since_barrier: usize,
    pending_cookie: Option<String>,
}

impl EventBuffer {
    fn record_event(&mut self, root: &Path, event: notify::Result<notify::Event>) {
        let Some(event) = event.ok().filter(|event| !event.need_rescan()) else {
            self.has_overflowed = true;
            return;
        };
        let change = match event.kind {
            EventKind::Modify(ModifyKind::Any | ModifyKind::Data(_)) | EventKind::Access(_) => ChangeKind::Written,
            _ => ChangeKind::Replaced,
        };
        for path in &event.paths {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            if name.starts_with(COOKIE_PREFIX) {
                self.pending_cookie.take_if(|cookie_name| *cookie_name == name);
            } else if let Some(path) = crate::to_tree_path(root, path).filter(|path| !path.is_empty()) {
                self.events_since_barrier += 1;
                let recorded = self.changed_paths.entry(path).or_insert(change);
                *recorded = change.max(*recorded);
            }
        }
    }
}

impl CookieWatcher {
    /// Opens the stream if it is closed or the root has been replaced. Returns false if a new stream was opened,
    /// because events may have been missed before it.
    fn ensure_stream_open(&self) -> bool {
        let identity = self.get_root_identity();
        let mut stream = self.stream.lock();
        if stream.as_ref().is_some_and(|&(_, stream_identity)| Some(stream_identity) == identity) {
            return true;
        }
        *stream = self.open_stream();
        stream.is_none()
    }

    fn get_root_identity(&self) -> Option<FileIdentity> {
        self.root.metadata().ok().map(|metadata| FileIdentity::from_metadata(&metadata))
    }

    fn open_stream(&self) -> Option<(RecommendedWatcher, FileIdentity)> {
        let identity = self.get_root_identity()?;
        if !quiver_os::is_local_filesystem(&self.root) {
            tracing::debug!(path = ?self.root, "cannot watch the directory: the filesystem is not local");
            return None;
        }
        let root = self.root.clone();
        let buffer = self.event_buffer.clone();
        let handle_event = move |event| {
            buffer.0.lock().record_event(&root, event);
            buffer.1.notify_all();
        };
        let config = Config::default().with_follow_symlinks(false).with_event_kinds(EventKindMask::CORE);
        let log_error =
            |error: &notify::Error| tracing::debug!(path = ?self.root, %error, "cannot watch the directory");
        let mut watcher = RecommendedWatcher::new(handle_event, config).inspect_err(log_error).ok()?;
        watcher.watch(&self.root, RecursiveMode::Recursive).inspect_err(log_error).ok()?;
        Some((watcher, identity))
    }

    /// Creates a cookie and waits for its event. Returns whether every earlier event is known to have arrived.
    fn sync_with_cookie(&self) -> bool {
        static NEXT_COOKIE_ID: AtomicU64 = AtomicU64::new(0);
        let name = format!("{COOKIE_PREFIX}{}-{}", std::process::id(), NEXT_COOKIE_ID.fetch_add(1, Ordering::Relaxed));
        // Inside `.git`, the cookie affects neither `git status` nor other programs' watchers.
        let directory = Some(self.root.join(".git")).filter(|git| git.is_dir()).unwrap_or_else(|| self.root.clone());
        let cookie = directory.join(&name);

        let (buffer, condvar) = &*self.event_buffer;
        let mut buffer = buffer.lock();
        buffer.pending_cookie = Some(name);
        if let Err(error) = File::create_new(&cookie) {
            tracing::debug!(path = ?cookie, %error, "cannot create the cookie file");
            return false;
        }
        condvar.wait_while_for(&mut buffer, |buffer| buffer.pending_cookie.is_some(), COOKIE_TIMEOUT);
        _ = fs::remove_file(&cookie);
        let is_burst = std::mem::take(&mut buffer.events_since_barrier) > BURST_EVENT_THRESHOLD;
        let has_timed_out = buffer.pending_cookie.is_some();
        // Closing a stream may join its thread, which locks the buffer.
        drop(buffer);
        if has_timed_out {
            tracing::debug!(path = ?self.root, "the cookie event timed out; reopening the event stream");
            // A stream can fail silently. The rescan that follows detects the changes that neither stream reported.
            *self.stream.lock() = self.open_stream();
        }
        !is_burst && !has_timed_out
    }
}

impl Watcher for CookieWatcher {
    fn add_watch(&self, _: DirectoryId, _: &Path, _: bool) {}

    fn remove_watch(&self, _: DirectoryId) {}

    fn retain_unwatched(&self, directories: &mut Vec<DirectoryId>) {
        if self.get_watch_count() > 0 {
            directories.clear();
        }
    }

    fn drain_events(&self, use_barrier: bool) -> Vec<WatchEvent> {
        // No event reports the deletion of the root itself.
        if !use_barrier && self.get_watch_count() > 0 && !self.root.exists() {
            self.ensure_stream_open();
        }
        let is_complete =
            !use_barrier || self.ensure_stream_open() && (self.get_watch_count() == 0 || self.sync_with_cookie());
        let mut buffer = self.event_buffer.0.lock();
        let has_overflowed = std::mem::take(&mut buffer.has_overflowed) || !is_complete;
        buffer.overflow_count += u64::from(has_overflowed);
        let changed_paths = std::mem::take(&mut buffer.changed_paths);
        drop(buffer);
        let mut events = Vec::with_capacity(changed_paths.len());
        for (path, change) in changed_paths {
            // The reported path is kept too, since a name that only looks short may be a symbolic link.
            if let Some(long_path) = expand_short_names(&self.root, &path, quiver_os::canonicalize_path) {
                events.push(WatchEvent::Path { path: long_path, change });
            }
            events.push(WatchEvent::Path { path, change });
        }
        events.extend(has_overflowed.then_some(WatchEvent::Overflow));
        events
    }

    fn wait_for_events(&self, timeout: Duration) -> bool {
        let (buffer, condvar) = &*self.event_buffer;
        !condvar
            .wait_while_for(
                &mut buffer.lock(),
                |buffer| buffer.changed_paths.is_empty() && !buffer.has_overflowed,
                timeout,
            )
            .timed_out()
    }

    fn get_watch_count(&self) -> usize {
        usize::from(self.stream.lock().is_some())
    }

    fn get_overflow_count(&self) -> u64 {
        self.event_buffer.0.lock().overflow_count
    }
}

/// Returns the tree path `path` with its 8.3 names, which Windows may report, replaced by the long ones. Returns `None`
/// if it has no such name. A component that no longer exists is kept, and the listing of its parent detects that.
fn expand_short_names(
    root: &Path,
    path: &[u8],
    canonicalize: impl Fn(&Path) -> io::Result<PathBuf>,
) -> Option<Vec<u8>> {
    let has_numeric_tail =
        |name: &[u8]| name.array_windows().any(|[tilde, digit]| *tilde == b'~' && digit.is_ascii_digit());
    if !has_numeric_tail(path) {
        return None;
    }
    let absolute_path = crate::join_tree_path(root, path);
    let mut short_ancestors = absolute_path
        .ancestors()
        .take_while(|&ancestor| ancestor != root)
        .filter(|ancestor| has_numeric_tail(ancestor.file_name().unwrap_or_default().as_encoded_bytes()));
    let (ancestor, long_ancestor) =
        short_ancestors.find_map(|ancestor| Some((ancestor, canonicalize(ancestor).ok()?)))?;
    crate::to_tree_path(root, &long_ancestor.join(absolute_path.strip_prefix(ancestor).ok()?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn short_names_in_an_event_path_are_expanded() {
        let root = Path::new("ROOTDI~1");
        let long_names =
            [("src/LONGDI~1", "src/long directory"), ("src/LONGDI~1/LONGFI~2.RS", "src/long directory/long file.rs")];
        let canonicalize = |path: &Path| {
            assert_ne!(path, root);
            let names = long_names.iter().find(|(short, _)| path == root.join(short));
            names.map(|(_, long)| root.join(long)).ok_or_else(|| io::ErrorKind::NotFound.into())
        };
        for (path, expected) in [
            ("src/LONGDI~1/a.rs", Some("src/long directory/a.rs")),
            ("src/LONGDI~1/LONGFI~2.RS", Some("src/long directory/long file.rs")),
            ("src/LONGDI~1/DELETE~1/a.rs", Some("src/long directory/DELETE~1/a.rs")),
            ("DELETE~1/a.rs", None),
            ("src/a.rs~", None),
        ] {
            let expanded = expand_short_names(root, path.as_bytes(), canonicalize);
            assert_eq!(expanded.as_deref(), expected.map(str::as_bytes), "{path}");
        }
    }

    #[test]
    fn unresponsive_stream_triggers_rescan_and_is_reopened() {
        let directory = tempfile::tempdir().unwrap();
        let root = quiver_os::canonicalize_path(directory.path()).unwrap();
        let unresponsive_stream = RecommendedWatcher::new(|_| (), Config::default()).unwrap();
        let stream = Mutex::new(Some((unresponsive_stream, FileIdentity::from_metadata(&root.metadata().unwrap()))));
        let watcher = CookieWatcher { root, event_buffer: Arc::default(), stream };
        let requests_rescan = || watcher.drain_events(true).iter().any(|event| matches!(event, WatchEvent::Overflow));
        assert!(requests_rescan());
        // On a loaded machine, the cookie of a working stream can time out too.
        assert!((0..20).any(|_| !requests_rescan()));
    }
}
