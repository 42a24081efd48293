use std::fs;
use std::sync::mpsc;

use super::*;
use crate::DiskIndexConfig;
use crate::watch::WatchEvent;

/// Blocks on each directory named `dead`, at the point where a listing on an unresponsive mount would.
struct BlockingWatcher(Mutex<mpsc::Receiver<()>>);

impl Watcher for BlockingWatcher {
    fn add_watch(&self, _: DirectoryId, path: &Path, _: bool) {
        if path.ends_with("dead") {
            _ = self.0.lock().recv();
        }
    }

    fn remove_watch(&self, _: DirectoryId) {}

    fn retain_unwatched(&self, _: &mut Vec<DirectoryId>) {}

    fn drain_events(&self, _: bool) -> Vec<WatchEvent> {
        Vec::new()
    }

    fn wait_for_events(&self, _: Duration) -> bool {
        false
    }

    fn get_watch_count(&self) -> usize {
        0
    }

    fn get_overflow_count(&self) -> u64 {
        0
    }
}

fn create_fixture(directories: impl IntoIterator<Item = String>) -> (tempfile::TempDir, PathBuf, Arc<Coverage>) {
    let directory = tempfile::tempdir().unwrap();
    let root = quiver_os::canonicalize_path(directory.path()).unwrap();
    for path in directories {
        fs::create_dir_all(root.join(path)).unwrap();
    }
    (directory, root, Arc::new(Coverage::new(&DiskIndexConfig::default(), &[]).unwrap()))
}

#[test]
fn blocked_listing_is_reported_and_other_directories_are_crawled() {
    let (_directory, root, coverage) =
        create_fixture(["a/dead/inner", "a/live/inner", "b/dead", "c/inner"].map(String::from));
    let (_sender, receiver) = mpsc::channel();
    let volume =
        Volume::<()>::new_watched(Tree::new(&root), coverage, Arc::new(BlockingWatcher(receiver.into())), None);
    assert!(volume.rescan(&CrawlThreadPool::new(|| ()), || false));
    assert!(volume.is_listed(&root.join("a/live/inner")) && volume.is_listed(&root.join("c/inner")));
    assert_eq!(volume.get_coverage_warnings(None).unavailable.count, 2);
    assert_eq!(volume.get_coverage_warnings(Some(&root.join("c"))).unavailable.count, 0);
}

#[cfg(target_os = "linux")]
#[test]
fn home_directory_has_watch_priority_and_workspace_evicts_watches() {
    let directories = (0..20).flat_map(|index| [format!("etc/{index}"), format!("usr/{index}")]);
    let (_directory, root, coverage) = create_fixture(directories.chain((0..5).map(|index| format!("home/{index}"))));
    let quota = crate::WatchQuota::new(10);
    let watcher = <dyn Watcher>::new_evictable(&root, &quota, usize::MAX);
    let volume = Volume::<()>::new_watched(Tree::new(&root), coverage, watcher, Some(&root.join("home")));
    volume.rescan(&CrawlThreadPool::new(|| ()), || false);
    assert_eq!(
        (volume.get_watch_count(), volume.get_coverage_warnings(Some(&root.join("home"))).unwatched_count),
        (8, 0)
    );

    let workspace = <dyn Watcher>::new_native(&root, &quota);
    let _watched_tree = crate::WatchedTree::<()>::new(&root.join("usr"), workspace.clone(), &|_| false);
    assert_eq!((workspace.get_watch_count(), volume.get_watch_count()), (10, 0));
}

#[test]
fn job_for_a_directory_that_was_deleted_and_compacted_is_skipped() {
    let (_directory, root, coverage) = create_fixture(["deleted/inner".to_owned()]);
    let volume = Volume::<()>::new_transient(&root, coverage, false);
    let pool = CrawlThreadPool::new(|| ());
    volume.rescan(&pool, || false);
    let Some(NodeId::Directory(inner)) = volume.read_tree().lookup_path(DirectoryId::ROOT, b"deleted/inner") else {
        panic!("deleted/inner is not in the tree")
    };
    for index in 0..4200 {
        fs::write(root.join(format!("deleted/{index}")), "").unwrap();
    }
    volume.rescan(&pool, || false);
    fs::remove_dir_all(root.join("deleted")).unwrap();
    volume.rescan(&pool, || false);
    volume.crawl_directories(
        UpdateBatch { jobs: CrawlJobs::from([(inner, CrawlJob::LISTING)]), ..UpdateBatch::default() },
        &|| false,
    );
    assert_eq!(volume.read_tree().entry_count(), 0);
}

/// Metadata that differs on each read, as that of a directory that has changed does.
#[derive(Clone, Copy, Default)]
struct ChangedMetadata;

impl EntryMetadata for ChangedMetadata {
    fn new(_: &fs::Metadata) -> Self {
        ChangedMetadata
    }

    fn is_same_version(&self, _: &Self) -> bool {
        false
    }

    fn inode(&self) -> u32 {
        0
    }
}

#[test]
fn directories_that_an_unfinished_crawl_has_not_listed_are_pending() {
    let (_directory, root, coverage) = create_fixture(["changed".to_owned()]);
    let volume = Volume::<ChangedMetadata>::new_transient(&root, coverage, true);
    volume.rescan(&CrawlThreadPool::new(|| ()), || false);
    for path in ["changed/a", "new/b"] {
        fs::create_dir_all(root.join(path)).unwrap();
    }
    let has_listed_root = AtomicBool::new(false);
    let batch =
        UpdateBatch { jobs: CrawlJobs::from([(DirectoryId::ROOT, CrawlJob::RECURSIVE)]), ..UpdateBatch::default() };
    volume.crawl_directories(batch, &|| has_listed_root.swap(true, Ordering::Relaxed));
    assert_eq!(volume.read_tree().entry_count(), 2);

    volume.crawl_directories(volume.invalidate_pending(None), &|| false);
    assert!(volume.is_listed(&root.join("changed/a")) && volume.is_listed(&root.join("new/b")));
    assert!(volume.invalidate_pending(None).is_empty());
}
