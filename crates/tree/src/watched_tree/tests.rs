use std::fs::{self, Metadata};
use std::time::Duration;

use quiver_os::{FileFingerprint, FileStat};

use super::*;
use crate::platform::cookie;
use crate::watch::WatchEvent;
use crate::{FileFilter, Selection, WatchQuota};

#[derive(Clone, Copy, Default)]
struct FingerprintMetadata(FileFingerprint);

impl EntryMetadata for FingerprintMetadata {
    fn new(metadata: &Metadata) -> Self {
        FingerprintMetadata(FileStat::from_metadata(metadata).compute_fingerprint())
    }

    fn is_same_version(&self, other: &Self) -> bool {
        self.0 == other.0
    }

    fn inode(&self) -> u32 {
        0
    }
}

struct Fixture {
    _directory: tempfile::TempDir,
    root: PathBuf,
    watched_tree: WatchedTree<FingerprintMetadata>,
}

impl Fixture {
    fn new(files: &[&str], create_watcher: impl Fn(&Path) -> Arc<dyn Watcher>) -> Fixture {
        let directory = tempfile::tempdir().unwrap();
        let root = quiver_os::canonicalize_path(directory.path()).unwrap();
        for file in files {
            write_file(&root, file);
        }
        Fixture {
            watched_tree: WatchedTree::new(&root, create_watcher(&root), &|_| false).unwrap(),
            root,
            _directory: directory,
        }
    }

    fn list_files(&mut self) -> Vec<String> {
        self.watched_tree.sync_with_barrier(SyncScope { path: b"", include_ignored: true });
        let filter = FileFilter::new(&Selection { include_hidden: true, ..Selection::default() }).unwrap();
        let mut files = Vec::new();
        let add_file =
            |file: crate::SelectedFile<'_>| files.push([file.directory_path, file.name].concat().as_bstr().to_string());
        filter.walk_tree(self.watched_tree.tree_mut(), DirectoryId::ROOT, b"", |_| true, add_file);
        files
    }

    fn replace_tag(&mut self, path: &str) -> u32 {
        self.list_files();
        let Some(NodeId::Entry(id)) = self.watched_tree.tree_mut().lookup_path(DirectoryId::ROOT, path.as_bytes())
        else {
            panic!("{path}")
        };
        let tag = self.watched_tree.tree_mut().get_entry(id).tag();
        self.watched_tree.tree_mut().set_tag(id, 7);
        tag
    }
}

fn write_file(root: &Path, file: &str) {
    fs::create_dir_all(root.join(file).parent().unwrap()).unwrap();
    fs::write(root.join(file), "x").unwrap();
}

fn create_native_watcher(root: &Path) -> Arc<dyn Watcher> {
    <dyn Watcher>::new_native(root, &WatchQuota::from_system_limit())
}

#[test]
fn cookie_barrier_observes_every_completed_write() {
    let mut fixture = Fixture::new(&["a/old", "kept"], |root| cookie::create_watcher(root, &WatchQuota::new(0), None));
    assert_eq!((fixture.replace_tag("kept"), fixture.watched_tree.watcher.get_watch_count()), (0, 1));
    for round in 0..100 {
        let file = format!("a/{round}");
        write_file(&fixture.root, &file);
        assert_eq!(fixture.list_files(), [&file, "a/old", "kept"]);
        fs::remove_file(fixture.root.join(file)).unwrap();
    }
    fs::rename(fixture.root.join("a"), fixture.root.join("b")).unwrap();
    assert_eq!(fixture.list_files(), ["b/old", "kept"]);
    assert_eq!(fixture.replace_tag("kept"), 7);
    write_file(&fixture.root, "kept");
    assert_eq!(fixture.replace_tag("kept"), 0);
    assert_eq!(fs::read_dir(&fixture.root).unwrap().count(), 2, "a cookie was left behind");
}

#[test]
fn event_burst_triggers_rescan() {
    let fixture = Fixture::new(&[], |root| cookie::create_watcher(root, &WatchQuota::new(0), None));
    for file in 0..600 {
        write_file(&fixture.root, &file.to_string());
    }
    let events = fixture.watched_tree.watcher.drain_events(true);
    assert!(events.iter().any(|event| matches!(event, WatchEvent::Overflow)));
}

#[test]
fn cookie_watcher_stops_covering_a_deleted_root() {
    let mut fixture = Fixture::new(&["a/old"], |root| cookie::create_watcher(root, &WatchQuota::new(0), None));
    assert_eq!(fixture.watched_tree.watcher.get_watch_count(), 1);
    fs::remove_dir_all(&fixture.root).unwrap();
    assert_eq!(fixture.list_files(), [""; 0]);
    // Under Wine, the watch of a deleted root is still counted at this point.
    #[cfg(unix)]
    assert_eq!(fixture.watched_tree.watcher.get_watch_count(), 0);
    write_file(&fixture.root, "new");
    assert_eq!(fixture.list_files(), ["new"]);
    assert_eq!(fixture.watched_tree.watcher.get_watch_count(), 1);
}

#[cfg(target_os = "linux")]
#[test]
fn tree_stays_correct_when_watch_quota_is_exhausted() {
    let files: Vec<String> = (0..100).map(|directory| format!("{directory}/a")).collect();
    let files: Vec<&str> = files.iter().map(String::as_str).collect();
    let mut fixture = Fixture::new(&files, |root| <dyn Watcher>::new_native(root, &WatchQuota::new(10)));
    for directory in 0..100 {
        write_file(&fixture.root, &format!("{directory}/new/b"));
    }
    assert_eq!(fixture.list_files().len(), 200);
    assert_eq!(fixture.watched_tree.watcher.get_watch_count(), 10);
}

#[cfg(target_os = "linux")]
#[test]
fn filesystem_without_events_is_not_watched() {
    let watcher = create_native_watcher(Path::new("/proc"));
    watcher.add_watch(DirectoryId::ROOT, Path::new("/proc/sys"), false);
    assert_eq!(watcher.get_watch_count(), 0);
}

#[cfg(target_os = "linux")]
#[test]
fn event_queue_overflow_loses_no_changes() {
    let mut fixture = Fixture::new(&["a", "b"], create_native_watcher);
    let limit: usize = fs::read_to_string("/proc/sys/fs/inotify/max_queued_events").unwrap().trim().parse().unwrap();
    let mut files = ["a", "b"].map(|name| fs::File::create(fixture.root.join(name)).unwrap());
    for index in 0..=limit {
        std::io::Write::write_all(&mut files[index % 2], b"x").unwrap();
    }
    write_file(&fixture.root, "late/c");
    assert_eq!(fixture.list_files(), ["a", "b", "late/c"]);
}

#[test]
fn swapped_directories_remain_watched() {
    let mut fixture = Fixture::new(&["a/1", "b/2"], create_native_watcher);
    for (from, to) in [("a", "t"), ("b", "a"), ("t", "b")] {
        fs::rename(fixture.root.join(from), fixture.root.join(to)).unwrap();
    }
    assert_eq!(fixture.list_files(), ["a/2", "b/1"]);
    write_file(&fixture.root, "a/3");
    write_file(&fixture.root, "b/4");
    assert_eq!(fixture.list_files(), ["a/2", "a/3", "b/1", "b/4"]);
}

#[test]
fn sweep_detects_write_without_event() {
    let mut fixture = Fixture::new(&["a"], create_native_watcher);
    fixture.replace_tag("a");
    let outside = tempfile::tempdir().unwrap();
    fs::hard_link(fixture.root.join("a"), outside.path().join("a")).unwrap();
    fs::write(outside.path().join("a"), "longer").unwrap();
    let mut start_index = 0;
    while let Some(next_index) = fixture.watched_tree.sweep_directories(start_index) {
        start_index = next_index;
    }
    assert_eq!(fixture.replace_tag("a"), 0);
}

#[test]
fn repeated_create_and_delete_leaks_no_entries_or_watches() {
    let mut fixture = Fixture::new(&["kept/a"], create_native_watcher);
    for _ in 0..4 {
        for file in 0..3000 {
            write_file(&fixture.root, &format!("tmp/{}/{file}", file % 10));
        }
        assert_eq!(fixture.list_files().len(), 3001);
        fs::remove_dir_all(fixture.root.join("tmp")).unwrap();
        assert_eq!(fixture.list_files(), ["kept/a"]);
    }
    let Some(NodeId::Entry(kept)) = fixture.watched_tree.tree_mut().lookup_path(DirectoryId::ROOT, b"kept/a") else {
        panic!("kept/a is not in the tree")
    };
    write_file(&fixture.root, "kept/b");
    assert!(fixture.watched_tree.watcher.wait_for_events(Duration::from_secs(10)));
    assert_eq!(fixture.list_files(), ["kept/a", "kept/b"]);
    let newest = fixture.watched_tree.tree_mut().iter_files().max().unwrap();
    assert!(kept.0 < 4096 && newest.0 < 8192 && fixture.watched_tree.tree_mut().iter_directories().count() == 2);
    assert!(fixture.watched_tree.watcher.get_watch_count() <= 2);
}

#[cfg(target_os = "linux")]
#[test]
fn cancelled_crawl_releases_its_watches() {
    let fixture = Fixture::new(&["a/1", "a/2", "b/3"], create_native_watcher);
    let watcher = create_native_watcher(&fixture.root);
    assert!(WatchedTree::<()>::new(&fixture.root, watcher.clone(), &|entry_count| entry_count > 2).is_none());
    assert_eq!(watcher.get_watch_count(), 0);
}

/// A write through a hard link outside the tree raises no event, like a write to the source of a bind mount.
#[cfg(target_os = "linux")]
#[test]
fn file_at_a_mount_point_is_checked_by_each_sync() {
    let mut fixture = Fixture::new(&["d/mounted"], create_native_watcher);
    fixture.watched_tree.mount_points = vec![b"d/mounted".to_vec()];
    fixture.replace_tag("d/mounted");
    let outside = tempfile::tempdir().unwrap();
    fs::hard_link(fixture.root.join("d/mounted"), outside.path().join("source")).unwrap();
    fs::write(outside.path().join("source"), "longer").unwrap();
    assert_eq!(fixture.replace_tag("d/mounted"), 0);
}
