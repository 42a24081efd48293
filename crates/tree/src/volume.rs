//! The tree of a whole filesystem, which can be queried while it is being updated.
//!
//! A [`WatchedTree`](crate::WatchedTree) is exact, and its queries wait for a sync. A volume is too large for that: any
//! number of threads update it one directory at a time, a query sees its current state, and [`CoverageWarnings`] report
//! what may be stale or missing.

mod policy;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use parking_lot::{Mutex, RwLock, RwLockReadGuard};
use serde::{Deserialize, Serialize};

use self::policy::VolumeCrawlPolicy;
use crate::crawl::{CrawlDepth, CrawlJob, CrawlJobs, Crawler};
use crate::tree::ListingState;
use crate::watch::{ChangeKind, convert_events_to_jobs};
use crate::{Coverage, CrawlThreadPool, DirectoryId, EntryMetadata, NodeId, PathSample, Tree, Watcher};

/// A listing that takes longer than this is skipped by other crawls, and reported as unavailable until it returns.
const BLOCKED_LISTING_TIMEOUT: Duration = Duration::from_secs(2);

pub struct Volume<M> {
    root: PathBuf,
    tree: RwLock<Tree<M>>,
    coverage: RwLock<Arc<Coverage>>,
    watcher: Option<Arc<dyn Watcher>>,
    home: Option<HomeDirectory>,
    needs_metadata: bool,
    /// Whether no event has been missed since the watched directories were last listed.
    is_watcher_synced: AtomicBool,
    active_listings: Mutex<Vec<ActiveListing>>,
    /// The warnings of the last query.
    cached_warnings: Mutex<Option<(WarningsCacheKey, CoverageWarnings)>>,
}

struct HomeDirectory {
    tree_path: Vec<u8>,
    absolute_path: PathBuf,
}

/// A directory that some thread is reading.
struct ActiveListing {
    path: PathBuf,
    started_at: Instant,
}

impl ActiveListing {
    fn is_blocked_at(&self, now: Instant) -> bool {
        now - self.started_at > BLOCKED_LISTING_TIMEOUT
    }
}

#[derive(Clone, Copy, PartialEq)]
struct WarningsCacheKey {
    edit_count: u64,
    watch_count: usize,
    is_watcher_synced: bool,
    directory: DirectoryId,
}

/// A set of updates to apply to a volume.
#[derive(Clone, Default)]
pub struct UpdateBatch {
    jobs: CrawlJobs,
    region: CrawlRegion,
}

/// The part of a volume that a crawl may enter.
#[derive(Clone, Copy, Default)]
enum CrawlRegion {
    #[default]
    All,
    /// The home directory, with its ancestors.
    Home,
    OutsideHome,
}

/// The directories under some scope whose entries may be stale or missing.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct CoverageWarnings {
    pub unwatched_count: u64,
    pub unreadable: PathSample,
    /// The roots that are missing, and the directories whose listing is blocked.
    pub unavailable: PathSample,
}

impl UpdateBatch {
    pub fn is_empty(&self) -> bool {
        self.jobs.is_empty()
    }
}

impl CoverageWarnings {
    pub fn merge(&mut self, other: &CoverageWarnings) {
        self.unwatched_count += other.unwatched_count;
        self.unreadable.merge(b"", &other.unreadable);
        self.unavailable.merge(b"", &other.unavailable);
    }
}

impl<M: EntryMetadata + 'static> Volume<M> {
    /// Creates a long-lived volume that `watcher` keeps up to date. `tree` may have been loaded from a file.
    pub fn new_watched(
        tree: Tree<M>,
        coverage: Arc<Coverage>,
        watcher: Arc<dyn Watcher>,
        home: Option<&Path>,
    ) -> Arc<Self> {
        let home = home.and_then(|home| {
            Some(HomeDirectory { tree_path: crate::to_tree_path(tree.root(), home)?, absolute_path: home.to_owned() })
        });
        Arc::new(Volume { watcher: Some(watcher), home, ..Volume::new(tree, coverage, true) })
    }

    /// Creates a volume for a single query. Without `needs_metadata`, entries are not passed to `stat`.
    pub fn new_transient(root: &Path, coverage: Arc<Coverage>, needs_metadata: bool) -> Arc<Self> {
        Arc::new(Volume::new(Tree::new(root), coverage, needs_metadata))
    }

    fn new(tree: Tree<M>, coverage: Arc<Coverage>, needs_metadata: bool) -> Self {
        Volume {
            root: tree.root().to_owned(),
            tree: tree.into(),
            coverage: coverage.into(),
            watcher: None,
            home: None,
            needs_metadata,
            is_watcher_synced: false.into(),
            active_listings: Mutex::default(),
            cached_warnings: Mutex::default(),
        }
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    pub fn read_tree(&self) -> RwLockReadGuard<'_, Tree<M>> {
        self.tree.read()
    }

    pub fn get_watch_count(&self) -> usize {
        self.watcher.as_ref().map_or(0, |watcher| watcher.get_watch_count())
    }

    pub fn is_watcher_synced(&self) -> bool {
        self.is_watcher_synced.load(Ordering::Relaxed)
    }

    pub fn release_watches(&self) {
        let Some(watcher) = &self.watcher else { return };
        for (directory, _) in self.tree.read().iter_directories() {
            watcher.remove_watch(directory);
        }
    }

    pub fn set_coverage(&self, coverage: Arc<Coverage>) {
        *self.coverage.write() = coverage;
    }

    /// Crawls the whole volume, the home directory first so that it gets the watches. Returns false if it was
    /// cancelled.
    pub fn rescan(
        self: &Arc<Self>,
        pool: &CrawlThreadPool,
        is_cancelled: impl Fn() -> bool + Clone + Send + Sync + 'static,
    ) -> bool {
        // An event lost during the crawl may concern a directory that has already been listed.
        let get_overflow_count = || self.watcher.as_ref().map(|watcher| watcher.get_overflow_count());
        let initial_overflow_count = get_overflow_count();
        let regions: &[_] =
            if self.home.is_some() { &[CrawlRegion::Home, CrawlRegion::OutsideHome] } else { &[CrawlRegion::All] };
        for &region in regions {
            let batch = UpdateBatch { jobs: CrawlJobs::from([(DirectoryId::ROOT, CrawlJob::RECURSIVE)]), region };
            while !self.apply_updates(pool, batch.clone(), is_cancelled.clone(), None) && !is_cancelled() {}
        }
        let is_done = !is_cancelled();
        self.is_watcher_synced.store(is_done && get_overflow_count() == initial_overflow_count, Ordering::Relaxed);
        self.tree.write().shrink_to_fit();
        is_done
    }

    /// Applies `batch`. Returns false if it was cancelled, passed `deadline`, or stalled on a newly blocked directory.
    pub fn apply_updates(
        self: &Arc<Self>,
        pool: &CrawlThreadPool,
        batch: UpdateBatch,
        is_cancelled: impl Fn() -> bool + Clone + Send + Sync + 'static,
        deadline: Option<Instant>,
    ) -> bool {
        if batch.is_empty() {
            return true;
        }
        let started_at = Instant::now();
        let last_progress_at = Arc::new(Mutex::new(started_at));
        let is_stalled = || {
            let is_newly_blocked =
                |listing: &ActiveListing| listing.started_at >= started_at && listing.is_blocked_at(Instant::now());
            last_progress_at.lock().elapsed() > BLOCKED_LISTING_TIMEOUT
                && self.active_listings.lock().iter().any(is_newly_blocked)
        };
        let crawl = {
            let volume = self.clone();
            let last_progress_at = last_progress_at.clone();
            let is_cancelled = is_cancelled.clone();
            move || {
                volume.crawl_directories(batch, &|| {
                    *last_progress_at.lock() = Instant::now();
                    is_cancelled()
                });
            }
        };
        pool.run_task(crawl, || {
            is_cancelled() || is_stalled() || deadline.is_some_and(|deadline| Instant::now() > deadline)
        })
    }

    /// Returns the updates for the watcher's pending events.
    pub fn drain_events(&self) -> UpdateBatch {
        let events = self.watcher.as_ref().map(|watcher| watcher.drain_events(false)).unwrap_or_default();
        let tree = self.tree.read();
        let (mut jobs, has_overflowed) = convert_events_to_jobs(&tree, events);
        self.is_watcher_synced.fetch_and(!has_overflowed, Ordering::Relaxed);
        // A directory's mtime changes with its entries, and no event reports that.
        let changed_directories: Vec<DirectoryId> = jobs.keys().copied().collect();
        for directory in changed_directories {
            invalidate_directory(&tree, directory, &mut jobs);
        }
        UpdateBatch { jobs, region: CrawlRegion::All }
    }

    /// Returns updates that `stat` each unwatched directory under `scope`, and list those whose metadata has changed.
    pub fn invalidate_unwatched(&self, scope: Option<&Path>) -> UpdateBatch {
        let tree = self.tree.read();
        let mut jobs = CrawlJobs::new();
        let Some(subtree_root) = self.find_nearest_directory(&tree, scope) else { return UpdateBatch::default() };
        let mut directories = collect_subtree_directories(&tree, subtree_root);
        directories.extend(tree.iter_ancestors(subtree_root).skip(1));
        self.retain_unwatched(&mut directories);
        for directory in directories {
            invalidate_directory(&tree, directory, &mut jobs);
            if directory == DirectoryId::ROOT {
                jobs.entry(directory).or_default().increase_depth(CrawlDepth::Listing);
            }
        }
        UpdateBatch { jobs, region: CrawlRegion::All }
    }

    /// Returns updates that list the directories under `scope` that a crawl has found to be new or changed, but has
    /// not listed yet.
    pub fn invalidate_pending(&self, scope: Option<&Path>) -> UpdateBatch {
        let tree = self.tree.read();
        let Some(subtree_root) = self.find_nearest_directory(&tree, scope) else { return UpdateBatch::default() };
        let mut jobs = CrawlJobs::new();
        for id in collect_subtree_directories(&tree, subtree_root) {
            let directory = tree.get_directory(id);
            if directory.is_listing_stale || directory.state == ListingState::Unlisted {
                jobs.insert(id, CrawlJob::LISTING);
            }
        }
        UpdateBatch { jobs, region: CrawlRegion::All }
    }

    /// Returns updates that read each of `paths` again, with its descendants if `is_recursive`.
    pub fn invalidate_paths(&self, paths: &[PathBuf], is_recursive: bool) -> UpdateBatch {
        let tree = self.tree.read();
        let mut jobs = CrawlJobs::new();
        for path in paths.iter().filter_map(|path| crate::to_tree_path(&self.root, path)) {
            let (directory, name) = tree.find_deepest_directory(&path);
            let job = jobs.entry(directory).or_default();
            // On a case-insensitive filesystem, only a listing gives the actual case of a new name.
            if tree.lookup_path(directory, name).is_none() {
                job.increase_depth(CrawlDepth::Listing);
            }
            match name {
                b"" => job.increase_depth(CrawlDepth::Recursive),
                name => {
                    job.record_change(name, if is_recursive { ChangeKind::Replaced } else { ChangeKind::MaybeChanged })
                }
            }
        }
        UpdateBatch { jobs, region: CrawlRegion::All }
    }

    /// Returns updates that list those of `directories` whose changes the watcher may not have reported yet.
    pub fn invalidate_listings(&self, directories: &[PathBuf]) -> UpdateBatch {
        let tree = self.tree.read();
        let covered_paths = directories
            .iter()
            .filter(|directory| directory.starts_with(&self.root) && self.coverage.read().contains_path(directory));
        let mut directories: Vec<DirectoryId> =
            covered_paths.filter_map(|directory| self.find_nearest_directory(&tree, Some(directory))).collect();
        if self.watcher.as_ref().is_some_and(|watcher| watcher.is_synchronous()) {
            self.retain_unwatched(&mut directories);
        }
        let mut jobs = CrawlJobs::new();
        for directory in directories {
            jobs.entry(directory).or_default().increase_depth(CrawlDepth::Listing);
            invalidate_directory(&tree, directory, &mut jobs);
        }
        UpdateBatch { jobs, region: CrawlRegion::All }
    }

    pub fn get_coverage_warnings(&self, scope: Option<&Path>) -> CoverageWarnings {
        let tree = self.tree.read();
        let Some(subtree_root) = self.find_nearest_directory(&tree, scope) else { return CoverageWarnings::default() };
        let key = WarningsCacheKey {
            edit_count: tree.edit_count(),
            watch_count: self.get_watch_count(),
            is_watcher_synced: self.is_watcher_synced(),
            directory: subtree_root,
        };
        let mut cache = self.cached_warnings.lock();
        cache.take_if(|(cached_key, _)| *cached_key != key);
        let (_, cached_warnings) =
            cache.get_or_insert_with(|| (key, self.compute_coverage_warnings(&tree, subtree_root)));
        let mut warnings = cached_warnings.clone();
        let now = Instant::now();
        for listing in self.active_listings.lock().iter() {
            let path = &listing.path;
            if listing.is_blocked_at(now)
                && scope.is_none_or(|scope| path.starts_with(scope) || scope.starts_with(path))
            {
                warnings.unavailable.add(path.as_os_str().as_encoded_bytes());
            }
        }
        warnings
    }

    fn compute_coverage_warnings(&self, tree: &Tree<M>, subtree_root: DirectoryId) -> CoverageWarnings {
        let mut warnings = CoverageWarnings::default();
        let mut directories = collect_subtree_directories(tree, subtree_root);
        for directory in
            directories.extract_if(.., |directory| tree.get_directory(*directory).state == ListingState::Unreadable)
        {
            let path = crate::join_tree_path(&self.root, &tree.get_directory_path(DirectoryId::ROOT, directory));
            let sample =
                if directory == DirectoryId::ROOT { &mut warnings.unavailable } else { &mut warnings.unreadable };
            sample.add(path.as_os_str().as_encoded_bytes());
        }
        self.retain_unwatched(&mut directories);
        warnings.unwatched_count = directories.len() as u64;
        warnings
    }

    /// Returns whether the tree has the entries of the directory at `path`.
    pub fn is_listed(&self, path: &Path) -> bool {
        let tree = self.tree.read();
        let node = crate::to_tree_path(&self.root, path).and_then(|path| tree.lookup_path(DirectoryId::ROOT, &path));
        matches!(node, Some(NodeId::Directory(directory)) if tree.is_listed(directory))
    }

    /// Returns the directory at `scope` or its nearest ancestor in `tree`, or `None` if `scope` does not overlap the
    /// volume.
    fn find_nearest_directory(&self, tree: &Tree<M>, scope: Option<&Path>) -> Option<DirectoryId> {
        let Some(scope) = scope.filter(|scope| !self.root.starts_with(scope)) else { return Some(DirectoryId::ROOT) };
        Some(tree.find_deepest_directory(&[&crate::to_tree_path(&self.root, scope)?[..], b"/"].concat()).0)
    }

    fn retain_unwatched(&self, directories: &mut Vec<DirectoryId>) {
        if let Some(watcher) = &self.watcher
            && self.is_watcher_synced()
        {
            watcher.retain_unwatched(directories);
        }
    }

    fn crawl_directories(&self, batch: UpdateBatch, should_stop: &(dyn Fn() -> bool + Sync)) {
        let policy = VolumeCrawlPolicy { volume: self, coverage: self.coverage.read().clone(), region: batch.region };
        let watcher = self.watcher.as_deref();
        let crawler = Crawler {
            tree: &self.tree,
            inherited_rules: &Arc::default(),
            watcher,
            thread_pool: None,
            should_stop,
            policy,
        };
        crawler.run_jobs(batch.jobs);
        let removed = std::mem::take(&mut self.tree.write().effects).removed_directories;
        if let Some(watcher) = watcher {
            for &directory in &removed {
                watcher.remove_watch(directory);
            }
        }
        self.tree.write().compact_entries(removed);
    }
}

/// Adds a job that reads the entry of `directory` in its parent again.
fn invalidate_directory<M: EntryMetadata>(tree: &Tree<M>, directory: DirectoryId, jobs: &mut CrawlJobs) {
    if let Some(entry) = tree.get_directory_entry_id(directory).map(|id| tree.get_entry(id)) {
        jobs.entry(entry.parent()).or_default().record_change(tree.get_name(entry), ChangeKind::MaybeChanged);
    }
}

/// Returns `subtree_root` and all its descendant directories.
fn collect_subtree_directories<M: EntryMetadata>(tree: &Tree<M>, subtree_root: DirectoryId) -> Vec<DirectoryId> {
    if subtree_root == DirectoryId::ROOT {
        return tree.iter_directories().map(|(id, _)| id).collect();
    }
    let mut directories = vec![subtree_root];
    let mut next_index = 0;
    while let Some(&directory) = directories.get(next_index) {
        directories
            .extend(tree.get_entries(tree.get_child_range(directory)).iter().filter_map(crate::Entry::directory_id));
        next_index += 1;
    }
    directories
}

#[cfg(test)]
mod tests;
