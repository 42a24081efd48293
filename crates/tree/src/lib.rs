//! An in-memory snapshot of a directory tree, and the selection of files from it.
//!
//! A [`Tree`] holds each entry's name, ignore status and [`EntryMetadata`]. [`scan_tree`] builds one for a single search,
//! and a [`WatchedTree`] keeps one up to date from a [`Watcher`]. A [`FileFilter`] walks either in path order and reports
//! the [`SkippedPaths`], so indexed and scanned searches select their files with the same code. A [`Volume`] is the tree
//! of a whole filesystem, restricted to a [`Coverage`].

mod coverage;
mod crawl;
mod crawl_pool;
mod environment;
mod globs;
mod ignore_rules;
mod lazy_pool;
mod path_text;
mod platform;
mod ranking;
mod select;
mod skipped_paths;
mod temp_files;
mod tree;
mod volume;
mod watch;
mod watch_quota;
mod watched_tree;

use std::path::{Path, PathBuf};

use bstr::ByteSlice;
pub use coverage::{Coverage, DiskIndexConfig, Mount, MountKind, list_mounts};
pub use crawl::scan_tree;
pub use crawl_pool::CrawlThreadPool;
pub use environment::EnvironmentFingerprint;
pub use globs::{check_glob, escape_glob, split_glob_base};
pub use ignore_rules::are_all_entries_ignored;
pub use lazy_pool::LazyThreadPool;
pub use path_text::{escape_path, format_path};
pub use ranking::{FileOrder, RankedFile, Ranking, rank_files};
pub use select::{FileFilter, SelectedFile, Selection, SelectionError, UnlistedDirectory, WalkSummary};
pub use skipped_paths::{PathSample, SkippedPaths};
pub use temp_files::{format_temp_file_name, is_temp_file_name};
pub use tree::{DirectoryId, ENTRIES_PER_BLOCK, Entry, EntryId, EntryKind, EntryMetadata, NodeId, Tree};
pub use volume::{CoverageWarnings, UpdateBatch, Volume};
pub use watch::Watcher;
pub use watch_quota::WatchQuota;
pub use watched_tree::{SyncScope, WatchedTree};

/// Joins `root` with the tree path `relative`. A tree path is a relative byte string with `/` as its separator.
pub fn join_tree_path(root: &Path, relative: &[u8]) -> PathBuf {
    let mut path = PathBuf::with_capacity(root.as_os_str().len() + 1 + relative.len());
    path.push(root);
    for name in relative.split(|&byte| byte == b'/').filter(|name| !name.is_empty()) {
        path.push(name.to_os_str_lossy());
    }
    path
}

/// Returns the tree path of `path` relative to `root`, or `None` if `path` is outside `root`.
pub fn to_tree_path(root: &Path, path: &Path) -> Option<Vec<u8>> {
    Some(bstr::join("/", path.strip_prefix(root).ok()?.iter().map(|name| name.as_encoded_bytes())))
}

/// Compares two tree paths in walk order: component by component, so that a directory's files are adjacent.
pub fn compare_tree_paths(a: &[u8], b: &[u8]) -> std::cmp::Ordering {
    a.split(|&byte| byte == b'/').cmp(b.split(|&byte| byte == b'/'))
}
