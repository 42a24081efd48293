//! A tree that is kept in sync with the filesystem.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bstr::ByteSlice;
use parking_lot::RwLock;

use crate::crawl::{CrawlDepth, CrawlJob, CrawlJobs, Crawler, WorkspaceCrawlPolicy};
use crate::ignore_rules::{IgnoreRules, RuleFileDependency};
use crate::select::is_vcs_directory;
use crate::tree::ListingState;
use crate::watch::{ChangeKind, convert_events_to_jobs};
use crate::{
    DirectoryId, EntryId, EntryMetadata, EnvironmentFingerprint, LazyThreadPool, NodeId, Tree, Watcher, platform,
};

/// A tree and its watcher. It includes ignored and hidden directories, but not the contents of `.git` and similar ones.
pub struct WatchedTree<M> {
    root: PathBuf,
    tree: RwLock<Tree<M>>,
    watcher: Arc<dyn Watcher>,
    thread_pool: LazyThreadPool,
    environment: Option<EnvironmentFingerprint>,
    /// The tree paths of the mount points below the root.
    mount_points: Vec<Vec<u8>>,
    inherited_rules: Arc<IgnoreRules>,
    inherited_rule_dependencies: Vec<RuleFileDependency>,
}

/// The part of a tree that a query reads.
#[derive(Clone, Copy, Debug)]
pub struct SyncScope<'a> {
    pub path: &'a [u8],
    /// Whether the query enters ignored directories.
    pub include_ignored: bool,
}

impl<M: EntryMetadata> WatchedTree<M> {
    /// Crawls `root` in the current thread pool. If `is_cancelled`, which receives the current entry count, returns
    /// true, this removes the watches that it added and returns `None`.
    pub fn new(root: &Path, watcher: Arc<dyn Watcher>, is_cancelled: &(dyn Fn(usize) -> bool + Sync)) -> Option<Self> {
        let mut inherited_rule_dependencies = Vec::new();
        let inherited_rules = IgnoreRules::load_from_ancestors(root, &mut inherited_rule_dependencies);
        let tree = RwLock::new(Tree::new(root));
        let mut watched_tree = WatchedTree {
            root: root.to_owned(),
            tree,
            watcher,
            thread_pool: LazyThreadPool::default(),
            environment: EnvironmentFingerprint::from_path(root).ok(),
            mount_points: list_mount_points(root),
            inherited_rules,
            inherited_rule_dependencies,
        };
        let jobs = CrawlJobs::from([(DirectoryId::ROOT, CrawlJob::RECURSIVE)]);
        watched_tree.crawl_directories(jobs, None, is_cancelled);
        if is_cancelled(watched_tree.tree_mut().entry_count()) {
            for (directory, _) in watched_tree.tree.get_mut().iter_directories() {
                watched_tree.watcher.remove_watch(directory);
            }
            return None;
        }
        Some(watched_tree)
    }

    /// Returns the threads on which updates of this tree read the filesystem.
    pub fn thread_pool(&self) -> &LazyThreadPool {
        &self.thread_pool
    }

    pub fn tree_mut(&mut self) -> &mut Tree<M> {
        self.tree.get_mut()
    }

    /// Updates `scope` to reflect every write that completed before this call.
    pub fn sync_with_barrier(&mut self, scope: SyncScope<'_>) {
        let mut jobs = self.drain_events_to_jobs(true);
        self.invalidate_external_state(&mut jobs);
        self.run_jobs(jobs);
        let jobs = self.invalidate_unwatched(scope);
        self.run_jobs(jobs);
    }

    /// Applies the pending events, to reduce the latency of the next query.
    pub fn apply_pending_events(&mut self) {
        let jobs = self.drain_events_to_jobs(false);
        self.run_jobs(jobs);
    }

    /// Reads the metadata of `files` again.
    pub fn recheck_files(&mut self, files: &[EntryId]) {
        let mut jobs = CrawlJobs::new();
        for &file in files {
            invalidate_entry(self.tree.get_mut(), file, &mut jobs);
        }
        self.run_jobs(jobs);
    }

    /// Lists one batch of directories again, to detect writes that raise no event. `start_index` is 0 at first, and
    /// then the result of the previous call. Returns `None` when the sweep is complete.
    pub fn sweep_directories(&mut self, start_index: u32) -> Option<u32> {
        const DIRECTORIES_PER_STEP: usize = 64;
        let listed = self
            .tree_mut()
            .iter_directories()
            .filter(|(id, directory)| id.0 >= start_index && directory.state != ListingState::Unlisted);
        let directories: Vec<DirectoryId> = listed.map(|(id, _)| id).take(DIRECTORIES_PER_STEP).collect();
        self.run_jobs(directories.iter().map(|&id| (id, CrawlJob::LISTING)).collect());
        directories.last().map(|last| last.0 + 1)
    }

    fn drain_events_to_jobs(&mut self, use_barrier: bool) -> CrawlJobs {
        let (mut jobs, has_overflowed) =
            convert_events_to_jobs(self.tree.get_mut(), self.watcher.drain_events(use_barrier));
        if has_overflowed {
            jobs.entry(DirectoryId::ROOT).or_default().increase_depth(CrawlDepth::Recursive);
        }
        jobs
    }

    /// Adds `jobs` for changes that raise no event: a replaced root, a new mount, or an ignore file outside the tree.
    fn invalidate_external_state(&mut self, jobs: &mut CrawlJobs) {
        let mut schedule = |directory, depth| jobs.entry(directory).or_default().increase_depth(depth);
        let environment = EnvironmentFingerprint::from_path(&self.root).ok();
        if std::mem::replace(&mut self.environment, environment) != environment {
            self.mount_points = list_mount_points(&self.root);
            schedule(DirectoryId::ROOT, CrawlDepth::Recursive);
        }
        if self.inherited_rule_dependencies.iter().any(RuleFileDependency::is_stale) {
            self.inherited_rule_dependencies.clear();
            self.inherited_rules = IgnoreRules::load_from_ancestors(&self.root, &mut self.inherited_rule_dependencies);
            schedule(DirectoryId::ROOT, CrawlDepth::Listing);
        }
        for (&directory, dependencies) in &self.tree.get_mut().rule_dependencies {
            if dependencies.iter().any(RuleFileDependency::is_stale) {
                schedule(directory, CrawlDepth::Listing);
            }
        }
    }

    /// Returns jobs for the unwatched directories and the hard-linked or bind-mounted files in `scope`, which can
    /// change without an event.
    fn invalidate_unwatched(&mut self, scope: SyncScope<'_>) -> CrawlJobs {
        let tree = &*self.tree.get_mut();
        let mut jobs = CrawlJobs::new();
        // The ancestors of the scope are included, because one of them may have been replaced.
        let mut scope_ancestors = vec![DirectoryId::ROOT];
        for name in scope.path.split_str("/").filter(|name| !name.is_empty()) {
            let Some(NodeId::Directory(next)) = tree.lookup_path(scope_ancestors[scope_ancestors.len() - 1], name)
            else {
                break;
            };
            scope_ancestors.push(next);
        }
        let scope_directory = scope_ancestors[scope_ancestors.len() - 1];
        let is_in_scope = |&id: &DirectoryId| {
            let is_reachable =
                scope.include_ignored || !tree.get_directory(id).ignored || tree.get_directory(scope_directory).ignored;
            scope_ancestors.contains(&id)
                || is_reachable && tree.iter_ancestors(id).any(|ancestor| ancestor == scope_directory)
        };

        let mut directories: Vec<DirectoryId> = tree
            .iter_directories()
            .filter(|(_, directory)| directory.state != ListingState::Unlisted)
            .map(|(id, _)| id)
            .collect();
        for directory in
            directories.iter().filter(|&&id| tree.get_directory(id).has_hard_links).copied().filter(is_in_scope)
        {
            // A file without a tag is not indexed, so every query reads it anyway.
            for file in tree.get_child_range(directory).map(EntryId) {
                let entry = tree.get_entry(file);
                if entry.is_hard_linked() && entry.tag() != 0 {
                    invalidate_entry(tree, file, &mut jobs);
                }
            }
        }
        for mount_point in &self.mount_points {
            if let Some(NodeId::Entry(file)) = tree.lookup_path(DirectoryId::ROOT, mount_point)
                && is_in_scope(&tree.get_entry(file).parent())
            {
                invalidate_entry(tree, file, &mut jobs);
            }
        }
        self.watcher.retain_unwatched(&mut directories);
        for directory in directories.into_iter().filter(is_in_scope) {
            jobs.entry(directory).or_default().increase_depth(CrawlDepth::Listing);
        }
        jobs
    }

    fn run_jobs(&mut self, jobs: CrawlJobs) {
        if jobs.is_empty() {
            return;
        }
        let thread_pool = self.thread_pool.clone();
        let changed_names = jobs.values().flat_map(|job| job.changed_names.keys());
        let mut linked_inodes: HashSet<u32> = changed_names.filter_map(|name| parse_tmpfile_inode(name)).collect();
        linked_inodes.extend(self.crawl_directories(jobs, Some(&thread_pool), &|_| false));
        if linked_inodes.is_empty() {
            return;
        }
        // Creating a hard link raises no event for the file's existing names, which must be flagged as hard-linked too.
        // Nor does a write to an `O_TMPFILE` raise one for the name under which it was linked.
        let tree = &*self.tree.get_mut();
        let mut jobs = CrawlJobs::new();
        for file in tree.iter_files() {
            if !tree.get_entry(file).is_hard_linked() && linked_inodes.contains(&tree.get_metadata(file).inode()) {
                invalidate_entry(tree, file, &mut jobs);
            }
        }
        self.crawl_directories(jobs, Some(&thread_pool), &|_| false);
    }

    /// Runs `jobs`, and returns the inodes of the files that were newly found to have several hard links.
    fn crawl_directories(
        &mut self,
        jobs: CrawlJobs,
        thread_pool: Option<&LazyThreadPool>,
        is_cancelled: &(dyn Fn(usize) -> bool + Sync),
    ) -> HashSet<u32> {
        let crawler = Crawler {
            tree: &self.tree,
            inherited_rules: &self.inherited_rules,
            watcher: Some(&*self.watcher),
            thread_pool,
            policy: WorkspaceCrawlPolicy { should_enter: &|path, _| !is_vcs_directory(path) },
            should_stop: &|| {
                let entry_count = self.tree.read().entry_count();
                is_cancelled(entry_count)
            },
        };
        crawler.run_jobs(jobs);
        let tree = self.tree.get_mut();
        let effects = std::mem::take(&mut tree.effects);
        for &directory in &effects.removed_directories {
            self.watcher.remove_watch(directory);
        }
        tree.compact_entries(effects.removed_directories);
        effects.newly_linked_inodes.into_iter().collect()
    }
}

fn list_mount_points(root: &Path) -> Vec<Vec<u8>> {
    platform::list_mount_points_below(root).iter().filter_map(|point| crate::to_tree_path(root, point)).collect()
}

/// Returns the low bits of the inode in `name`, if it has the form `#INODE`. inotify reports a write to a file that was
/// opened with `O_TMPFILE` under such a name, even after the file has been linked.
fn parse_tmpfile_inode(name: &[u8]) -> Option<u32> {
    Some(name.strip_prefix(b"#")?.to_str().ok()?.parse::<u64>().ok()? as u32)
}

fn invalidate_entry<M: EntryMetadata>(tree: &Tree<M>, file: EntryId, jobs: &mut CrawlJobs) {
    jobs.entry(tree.get_entry(file).parent())
        .or_default()
        .record_change(tree.get_name(tree.get_entry(file)), ChangeKind::MaybeChanged);
}

#[cfg(test)]
mod tests;
