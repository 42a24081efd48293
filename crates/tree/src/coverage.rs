//! Decides which parts of the filesystem a whole-disk search covers.

use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use serde::{Deserialize, Serialize};

use crate::globs::GlobMatcher;
use crate::{SelectionError, platform};

/// These directories hold a copy of a whole filesystem for every snapshot.
const SNAPSHOT_DIRECTORY_NAMES: [&str; 8] = [
    ".snapshots",
    ".snapshot",
    ".zfs",
    ".MobileBackups",
    "Backups.backupdb",
    "timeshift-btrfs",
    "System Volume Information",
    "#snapshot",
];

/// The user's configuration of the whole-disk index.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct DiskIndexConfig {
    /// The directories to index. If this is empty, every local filesystem is indexed.
    pub roots: Vec<PathBuf>,
    /// The absolute paths, names and globs to exclude.
    pub exclude: Vec<String>,
    pub max_watches: Option<usize>,
}

/// A mount point and the kind of its filesystem.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Mount {
    pub point: PathBuf,
    pub kind: MountKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum MountKind {
    Local,
    /// The mount has user files, but listing them requires the network, a download or a permission prompt.
    Remote,
    /// The mount has no user files, or only aliases of files that are reachable elsewhere.
    Pseudo,
}

/// Returns this machine's mounts, sorted by path.
pub fn list_mounts() -> Vec<Mount> {
    let mut mounts = platform::list_mounts();
    mounts.sort();
    mounts
}

pub struct Coverage {
    /// The directories to crawl. No root is reachable from another.
    pub roots: Vec<PathBuf>,
    pub skipped_mounts: Vec<Mount>,
    exclude: GlobMatcher,
}

impl Coverage {
    pub fn new(config: &DiskIndexConfig, mounts: &[Mount]) -> Result<Coverage, SelectionError> {
        let exclude: Vec<String> = config.exclude.iter().map(|pattern| normalize_exclude_pattern(pattern)).collect();
        let skipped_mounts = mounts.iter().filter(|mount| mount.kind != MountKind::Local).cloned().collect();
        let exclude = GlobMatcher::new(exclude.iter().map(String::as_str), "")?;
        let mut coverage = Coverage { roots: Vec::new(), skipped_mounts, exclude };

        let configured_roots: Vec<PathBuf> = config.roots.iter().map(|root| expand_and_canonicalize(root)).collect();
        // A local disk can be mounted inside a skipped mount, as under /run/media.
        let is_covered = |point: &&PathBuf| {
            let enclosing_root = configured_roots.iter().find(|root| point.starts_with(root)).map(PathBuf::as_path);
            let mut ancestors = point.ancestors().take_while(|&ancestor| Some(ancestor) != enclosing_root);
            (configured_roots.is_empty() || enclosing_root.is_some())
                && !ancestors.any(|ancestor| coverage.is_path_excluded(ancestor))
        };
        let local_mount_points = mounts.iter().filter(|mount| mount.kind == MountKind::Local).map(|mount| &mount.point);
        let mut roots: Vec<PathBuf> = local_mount_points.filter(is_covered).chain(&configured_roots).cloned().collect();
        roots.sort();
        for root in roots {
            if !coverage.contains_path(&root) {
                coverage.roots.push(root);
            }
        }
        Ok(coverage)
    }

    /// Returns whether a crawl from one of the roots reaches `path`.
    pub fn contains_path(&self, path: &Path) -> bool {
        let is_skipped =
            |path: &Path| self.skipped_mounts.iter().any(|mount| mount.point == path) || self.is_path_excluded(path);
        let is_reachable_from =
            |root: &&PathBuf| !path.ancestors().take_while(|ancestor| ancestor != root).any(is_skipped);
        self.roots.iter().filter(|root| path.starts_with(root)).any(|root| is_reachable_from(&root))
    }

    /// Returns the names of the skipped mount points that are entries of `directory`.
    pub(crate) fn list_skipped_mount_names(&self, directory: &Path) -> Vec<&[u8]> {
        let mounts = self.skipped_mounts.iter().filter(|mount| mount.point.parent() == Some(directory));
        mounts.filter_map(|mount| Some(mount.point.file_name()?.as_encoded_bytes())).collect()
    }

    fn is_path_excluded(&self, path: &Path) -> bool {
        let parts = path.parent().zip(path.file_name());
        parts.is_some_and(|(directory, name)| self.is_name_excluded(directory, name.as_encoded_bytes()))
    }

    /// Returns whether the entry `name` of `directory` is a snapshot directory or matches a configured exclusion.
    pub(crate) fn is_name_excluded(&self, directory: &Path, name: &[u8]) -> bool {
        let build_path = || {
            let path = crate::join_tree_path(directory, name).into_os_string().into_encoded_bytes();
            path.replace(std::path::MAIN_SEPARATOR_STR, "/").trim_start_with(|c| c == '/').to_vec()
        };
        SNAPSHOT_DIRECTORY_NAMES.iter().any(|snapshot| snapshot.as_bytes() == name)
            || name == b"snapshots" && directory.ends_with("timeshift")
            || self.exclude.is_match(name, build_path)
    }
}

/// Expands `~` and resolves the symbolic links in the existing prefix of `path`, to match the paths in a tree.
fn expand_and_canonicalize(path: &Path) -> PathBuf {
    let expanded = path.strip_prefix("~").ok().and_then(|rest| Some(std::env::home_dir()?.join(rest)));
    let path = expanded.unwrap_or_else(|| path.to_owned());
    let resolved = path.ancestors().find_map(|ancestor| {
        Some(quiver_os::canonicalize_path(ancestor).ok()?.join(path.strip_prefix(ancestor).ok()?))
    });
    resolved.unwrap_or(path).components().collect()
}

/// Converts a configured exclusion to a glob. A relative `pattern` matches at any depth.
fn normalize_exclude_pattern(pattern: &str) -> String {
    let path = Path::new(pattern);
    let is_anchored = path.has_root() || path.starts_with("~");
    let pattern = if is_anchored {
        expand_and_canonicalize(path).to_string_lossy().into_owned()
    } else {
        format!("**/{pattern}")
    };
    let pattern = pattern.replace(std::path::MAIN_SEPARATOR_STR, "/");
    // An existing path is matched literally, even if it contains glob metacharacters.
    let is_literal = is_anchored && Path::new(&pattern).exists();
    let pattern = pattern.trim_end_matches("/**").trim_end_matches('/');
    if is_literal { globset::escape(pattern) } else { pattern.to_owned() }
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    fn create_coverage(roots: &[&str], exclude: &[&str]) -> Coverage {
        let mounts = [
            ("/", MountKind::Local),
            ("/at-home", MountKind::Local),
            ("/at-home/.snapshots", MountKind::Local),
            ("/at-home/u/nfs", MountKind::Remote),
            ("/running", MountKind::Pseudo),
            ("/running/media/stick", MountKind::Local),
        ];
        let mounts = mounts.map(|(point, kind)| Mount { point: point.into(), kind });
        let roots = roots.iter().map(PathBuf::from).collect();
        let exclude = exclude.iter().map(|&pattern| pattern.into()).collect();
        Coverage::new(&DiskIndexConfig { roots, exclude, max_watches: None }, &mounts).unwrap()
    }

    #[test]
    fn default_coverage_includes_local_mounts_once_and_excludes_snapshots() {
        let coverage = create_coverage(&[], &[]);
        assert_eq!(coverage.roots, ["/", "/running/media/stick"].map(PathBuf::from));
        let paths = ["/at-home/u", "/at-home/.snapshots/1", "/at-home/u/nfs/a", "/running/a", "/running/media/stick/a"];
        assert_eq!(paths.map(|path| coverage.contains_path(Path::new(path))), [true, false, false, false, true]);
    }

    #[test]
    fn configured_roots_and_exclusions_restrict_coverage() {
        let coverage = create_coverage(
            &["/at-home/u", "/at-home/u/src", "/at-home/u/nfs"],
            &["/at-home/u/private/", "a/cache", "*.key"],
        );
        assert_eq!(coverage.roots, ["/at-home/u", "/at-home/u/nfs"].map(PathBuf::from));
        let paths =
            ["/at-home/u/nfs/a", "/at-home/u/private/a", "/at-home/u/x/a/cache", "/at-home/u/a.key", "/elsewhere"];
        assert_eq!(paths.map(|path| coverage.contains_path(Path::new(path))), [true, false, false, false, false]);
    }
}
