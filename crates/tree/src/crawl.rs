//! Reads directories into a tree, in parallel. The initial crawl and every later update are the same operation.

mod job;
pub(crate) mod listing;
mod policy;

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bstr::ByteSlice;
use parking_lot::RwLock;
use rayon::Scope;

pub(crate) use self::job::{CrawlDepth, CrawlJob, CrawlJobs};
use self::listing::RawEntry;
pub(crate) use self::policy::{CrawlPolicy, WorkspaceCrawlPolicy};
use crate::ignore_rules::{IgnoreMatch, IgnoreRules, RULE_ENTRY_NAMES, RuleFileDependency};
use crate::tree::{ClassifiedEntry, EntryFlags, ListingState};
use crate::watch::ChangeKind;
use crate::{DirectoryId, EntryKind, EntryMetadata, FileFilter, LazyThreadPool, Tree, Watcher, platform};

/// Crawls the directories under `root` that `filter` enters.
///
/// `prefix` is the path of `root` as `filter` matches it. If `should_stop` returns true, the tree is incomplete.
pub fn scan_tree(root: &Path, prefix: &[u8], filter: &FileFilter, should_stop: &(dyn Fn() -> bool + Sync)) -> Tree<()> {
    let tree = RwLock::new(Tree::new(root));
    let should_enter = |path: &[u8], flags| filter.should_enter(&[prefix, path].concat(), flags);
    let mut inherited_rules = IgnoreRules::load_from_ancestors(root, &mut Vec::new());
    Arc::make_mut(&mut inherited_rules).is_optional = filter.selection().include_ignored;
    let crawler = Crawler {
        tree: &tree,
        inherited_rules: &inherited_rules,
        watcher: None,
        thread_pool: None,
        should_stop,
        policy: WorkspaceCrawlPolicy { should_enter: &should_enter },
    };
    crawler.run_jobs([(DirectoryId::ROOT, CrawlJob::RECURSIVE)]);
    tree.into_inner()
}

pub(crate) struct Crawler<'a, M, P> {
    pub tree: &'a RwLock<Tree<M>>,
    /// The rules that the root inherits from its ancestors.
    pub inherited_rules: &'a Arc<IgnoreRules>,
    pub watcher: Option<&'a dyn Watcher>,
    /// If this is `None`, directories are read in the current thread pool.
    pub thread_pool: Option<&'a LazyThreadPool>,
    pub should_stop: &'a (dyn Fn() -> bool + Sync),
    pub policy: P,
}

/// A directory that is scheduled to be read.
struct DirectoryVisit {
    directory: DirectoryId,
    /// The directory's revision when the visit was planned.
    revision: u32,
    /// The path from the root, which is empty or ends in `/`.
    path: Vec<u8>,
    inherited_rules: Arc<IgnoreRules>,
    is_ignored: bool,
    job: CrawlJob,
}

/// What a visit read from the filesystem.
struct DirectoryContents<M> {
    entries: Vec<RawEntry<M>>,
    rules: Arc<IgnoreRules>,
    /// This is `None` if `entries` has only the job's changed names.
    listing: Option<ListingOutcome>,
}

struct ListingOutcome {
    state: ListingState,
    rule_dependencies: Vec<RuleFileDependency>,
}

/// A subdirectory that the policy enters.
struct Subdirectory<'e, M> {
    entry: &'e ClassifiedEntry<M>,
    /// The path from the root, which ends in `/`.
    path: Vec<u8>,
}

impl<M: EntryMetadata, P: CrawlPolicy<M>> Crawler<'_, M, P> {
    /// Runs `jobs` in order of depth, because a job may remove the directory of a deeper one.
    pub fn run_jobs(&self, jobs: impl IntoIterator<Item = (DirectoryId, CrawlJob)>) {
        let mut jobs_by_depth: BTreeMap<usize, Vec<(DirectoryId, CrawlJob)>> = BTreeMap::new();
        for (directory, job) in jobs {
            let tree = self.tree.read();
            // A concurrent crawl may have deleted the directory, whose link to its parent is then invalid.
            if tree.get_directory(directory).state == ListingState::Deleted {
                continue;
            }
            let depth = tree.iter_ancestors(directory).count();
            jobs_by_depth.entry(depth).or_default().push((directory, job));
        }
        for jobs in jobs_by_depth.into_values() {
            let mut visits: Vec<DirectoryVisit> =
                jobs.into_iter().filter_map(|(directory, job)| self.plan_visit(directory, job)).collect();
            // The typical job is one changed file, which takes less time than waking another thread.
            if visits.len() == 1 {
                visits = self.visit_directory(visits.remove(0));
            }
            if !visits.is_empty() {
                let run_visits = || rayon::in_place_scope(|scope| self.spawn_visits(scope, visits));
                match self.thread_pool {
                    Some(thread_pool) => thread_pool.install(run_visits),
                    None => run_visits(),
                }
            }
        }
    }

    fn spawn_visits<'s>(&'s self, scope: &Scope<'s>, visits: Vec<DirectoryVisit>) {
        for visit in visits {
            scope.spawn(move |scope| self.spawn_visits(scope, self.visit_directory(visit)));
        }
    }

    /// Returns `None` if `directory` has been deleted from the tree.
    fn plan_visit(&self, directory: DirectoryId, job: CrawlJob) -> Option<DirectoryVisit> {
        let tree = self.tree.read();
        let record = tree.get_directory(directory);
        if record.state == ListingState::Deleted {
            return None;
        }
        let parent = tree.iter_ancestors(directory).nth(1);
        let parent_rules = parent.and_then(|parent| tree.get_directory(parent).rules.as_ref());
        Some(DirectoryVisit {
            directory,
            revision: record.revision,
            path: tree.get_directory_path(DirectoryId::ROOT, directory),
            inherited_rules: parent_rules.unwrap_or(self.inherited_rules).clone(),
            is_ignored: record.ignored,
            job,
        })
    }

    /// Reads one directory into the tree, and returns the visits that must follow. No lock is held during the I/O.
    fn visit_directory(&self, visit: DirectoryVisit) -> Vec<DirectoryVisit> {
        if (self.should_stop)() {
            return Vec::new();
        }
        let tree = self.tree.read();
        let absolute_path = crate::join_tree_path(tree.root(), &visit.path);
        let previous_rules = tree.get_directory(visit.directory).rules.clone();
        let needs_listing = !tree.is_listed(visit.directory) || Self::requires_listing(&visit.job);
        drop(tree);

        let reusable_rules = if needs_listing { None } else { previous_rules.as_ref() };
        let Some(DirectoryContents { entries, rules, listing }) =
            self.read_directory(&visit, &absolute_path, reusable_rules)
        else {
            return Vec::new();
        };
        let entries = apply_ignore_rules(entries, &absolute_path, &rules, &visit.job);
        let have_rules_changed = previous_rules.is_none_or(|previous| previous.digest != rules.digest);
        let subdirectories = self.select_subdirectories(&visit, &entries);

        let mut tree = self.tree.write();
        let record = tree.get_directory(visit.directory);
        if record.revision != visit.revision || record.state == ListingState::Deleted {
            // A concurrent crawl has updated the directory, possibly with newer data, so it is read again.
            drop(tree);
            return self.plan_visit(visit.directory, visit.job).into_iter().collect();
        }
        // The new metadata hides that a subdirectory has changed, so that is recorded for concurrent crawls.
        for entry in entries.iter().filter(|entry| entry.kind == EntryKind::Directory) {
            if self.policy.is_listing_stale(&tree, visit.directory, entry) {
                tree.mark_listing_stale(visit.directory, &entry.name);
            }
        }
        tree.update_directory(visit.directory, &entries, listing.is_some());
        if let Some(listing) = listing {
            record_listing(&mut tree, &visit, &rules, listing);
        }
        subdirectories
            .into_iter()
            .filter_map(|subdirectory| plan_subdirectory_visit(&tree, &visit, subdirectory, &rules, have_rules_changed))
            .collect()
    }

    /// Returns whether `job` asks for a listing, or names a file that may change the rules for all entries.
    fn requires_listing(job: &CrawlJob) -> bool {
        job.depth != CrawlDepth::NamedEntries
            || P::USES_IGNORE_FILES
                && RULE_ENTRY_NAMES.iter().any(|name| job.changed_names.contains_key(name.as_bytes()))
    }

    /// Reads only the job's changed names if there are `reusable_rules`, and otherwise the whole directory.
    ///
    /// Returns `None` if another thread is blocked on the directory at `path`.
    fn read_directory(
        &self,
        visit: &DirectoryVisit,
        path: &Path,
        reusable_rules: Option<&Arc<IgnoreRules>>,
    ) -> Option<DirectoryContents<M>> {
        let _io_guard = self.policy.begin_io(path)?;
        let is_excluded_by_policy = self.policy.create_exclusion_filter(path);
        let is_excluded = |name: &[u8]| crate::is_temp_file_name(name) || is_excluded_by_policy(name);
        let Some(rules) = reusable_rules else {
            return Some(self.list_and_load_rules(visit, path, is_excluded));
        };
        let names = visit.job.changed_names.keys();
        let entries = names.map(|name| listing::stat_entry(path, name, is_excluded(name))).collect();
        Some(DirectoryContents { entries, rules: rules.clone(), listing: None })
    }

    fn list_and_load_rules(
        &self,
        visit: &DirectoryVisit,
        path: &Path,
        is_excluded: impl Fn(&[u8]) -> bool,
    ) -> DirectoryContents<M> {
        // The watch is added first, so that a file created concurrently is either listed or reported by an event.
        if let Some(watcher) = self.watcher {
            watcher.add_watch(visit.directory, path, self.policy.is_low_priority(path, visit.is_ignored));
        }
        let mut outcome = ListingOutcome { state: ListingState::Listed, rule_dependencies: Vec::new() };
        let mut entries = match self.policy.list_directory(path, is_excluded) {
            Ok(entries) => entries,
            Err(error) => {
                tracing::debug!(?path, %error, "skipping a directory that cannot be listed");
                outcome.state = Self::classify_listing_error(visit.directory, &error);
                Vec::new()
            }
        };
        let rules = if P::USES_IGNORE_FILES {
            let rule_entry_kinds = RULE_ENTRY_NAMES.map(|name| find_entry_kind(&entries, name));
            visit.inherited_rules.enter_directory(path, rule_entry_kinds, &mut outcome.rule_dependencies)
        } else {
            visit.inherited_rules.clone()
        };
        if rules.exceeds_limits && !rules.is_optional {
            tracing::debug!(?path, "skipping a directory whose ignore rules cannot be loaded");
            outcome.state = ListingState::Unreadable;
            entries.clear();
        }
        DirectoryContents { entries, rules, listing: Some(outcome) }
    }

    fn classify_listing_error(directory: DirectoryId, error: &io::Error) -> ListingState {
        // A cloud-only directory counts as empty. If it were unreadable, a client would retry it and download it.
        let is_missing = listing::is_not_found(error) || platform::is_dataless_error(error);
        let is_required = P::REPORTS_MISSING_ROOT && directory == DirectoryId::ROOT;
        if is_missing && !is_required { ListingState::Listed } else { ListingState::Unreadable }
    }

    fn select_subdirectories<'e>(
        &self,
        visit: &DirectoryVisit,
        entries: &'e [ClassifiedEntry<M>],
    ) -> Vec<Subdirectory<'e, M>> {
        let mut subdirectories = Vec::new();
        for entry in entries.iter().filter(|entry| entry.kind == EntryKind::Directory) {
            let path = [&visit.path[..], &entry.name, b"/"].concat();
            if self.policy.should_enter(&path[..path.len() - 1], entry.flags) {
                subdirectories.push(Subdirectory { entry, path });
            }
        }
        subdirectories
    }
}

/// Returns the kind of the entry `name`. `entries` must be sorted by name.
fn find_entry_kind<M>(entries: &[RawEntry<M>], name: &str) -> Option<EntryKind> {
    let index = entries.binary_search_by(|entry| entry.name[..].cmp(name.as_bytes())).ok()?;
    Some(entries[index].kind)
}

fn apply_ignore_rules<M>(
    entries: Vec<RawEntry<M>>,
    directory: &Path,
    rules: &IgnoreRules,
    job: &CrawlJob,
) -> Vec<ClassifiedEntry<M>> {
    let mut path = PathBuf::new();
    let mut match_rules = |name: &[u8], kind| {
        if rules.is_empty() {
            return IgnoreMatch::None;
        }
        directory.clone_into(&mut path);
        path.push(name.to_os_str_lossy());
        rules.match_path(&path, kind == EntryKind::Directory)
    };
    let classify_entry = |RawEntry { name, kind, is_hidden, is_hard_linked, metadata }| ClassifiedEntry {
        flags: EntryFlags::new(match_rules(&name, kind), is_hidden, is_hard_linked),
        was_written: job.changed_names.get(&name) >= Some(&ChangeKind::Written),
        name,
        kind,
        metadata,
    };
    entries.into_iter().map(classify_entry).collect()
}

/// Stores the state and the `rules` of a directory that `visit` has listed completely.
fn record_listing<M: EntryMetadata>(
    tree: &mut Tree<M>,
    visit: &DirectoryVisit,
    rules: &Arc<IgnoreRules>,
    outcome: ListingOutcome,
) {
    let record = tree.get_directory_mut(visit.directory);
    record.state = outcome.state;
    record.is_listing_stale = false;
    record.ignored = visit.is_ignored;
    record.rules = Some(rules.clone());
    if outcome.rule_dependencies.is_empty() {
        tree.rule_dependencies.remove(&visit.directory);
    } else {
        tree.rule_dependencies.insert(visit.directory, outcome.rule_dependencies);
    }
}

/// Returns the visit that `subdirectory` needs after `parent` has been updated, or `None` if it is up to date.
fn plan_subdirectory_visit<M: EntryMetadata>(
    tree: &Tree<M>,
    parent: &DirectoryVisit,
    subdirectory: Subdirectory<'_, M>,
    rules: &Arc<IgnoreRules>,
    have_rules_changed: bool,
) -> Option<DirectoryVisit> {
    let Subdirectory { entry, path } = subdirectory;
    let directory = tree.get_entry(tree.find_child(parent.directory, &entry.name)?).directory_id()?;
    let record = tree.get_directory(directory);
    let needs_recursion = parent.job.depth == CrawlDepth::Recursive
        || have_rules_changed
        || record.state == ListingState::Unlisted
        || parent.job.changed_names.get(&entry.name) == Some(&ChangeKind::Replaced);
    if !needs_recursion && !record.is_listing_stale {
        return None;
    }
    Some(DirectoryVisit {
        directory,
        revision: record.revision,
        path,
        inherited_rules: rules.clone(),
        is_ignored: parent.is_ignored || entry.flags.intersects(EntryFlags::IGNORED),
        job: if needs_recursion { CrawlJob::RECURSIVE } else { CrawlJob::LISTING },
    })
}
