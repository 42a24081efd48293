//! The name index of one root, and its stored copy.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};
use std::{fs, io};

use parking_lot::Mutex;
use quiver_name_index::NameIndex;
use quiver_os::{Retention, prune_directory};
use quiver_protocol::is_index_entry;
use quiver_tree::{Coverage, DiskIndexConfig, Tree, Volume, Watcher};
use xxhash_rust::xxh3::xxh3_64;

use crate::context::{MAX_TOTAL_BYTES, ServiceContext};
use crate::error::IndexError;

pub(crate) struct RootIndex {
    pub index: NameIndex,
    /// This is `None` until a scan has completed or a stored tree has been loaded.
    pub scan_times: Mutex<Option<ScanTimes>>,
    pub save_state: Mutex<SaveState>,
    pub tree_path: PathBuf,
    directory: Arc<Path>,
}

/// The outcome of the last attempt to store the tree.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum SaveState {
    NotAttempted,
    Saved,
    Failed { failed_at: Instant, retry_delay: Duration },
}

#[derive(Clone, Copy)]
pub(crate) struct ScanTimes {
    /// The start of the last complete scan.
    pub metadata_read_at: SystemTime,
    /// The start of the last check of the unwatched directories.
    pub names_read_at: SystemTime,
}

impl ScanTimes {
    pub fn new(scanned_at: SystemTime) -> ScanTimes {
        ScanTimes { metadata_read_at: scanned_at, names_read_at: scanned_at }
    }
}

impl RootIndex {
    /// Loads the stored tree of `root` for the exclusions in `config`, or creates an empty index if there is none.
    pub fn load(root: &Path, config: &DiskIndexConfig, coverage: Arc<Coverage>, context: &ServiceContext) -> RootIndex {
        let directory = context.pin_index_directory(context.endpoint.get_name_index_directory(root));
        let exclusion_hash = xxh3_64(config.exclude.join("\0").as_bytes());
        let tree_path = directory.join(format!("{exclusion_hash:016x}.tree"));
        let load_tree = || {
            context.endpoint.ensure_index_root().ok()?;
            let tree = Tree::load(root, &fs::read(&tree_path).ok()?)?;
            let scanned_at = tree_path.metadata().ok()?.modified().ok()?;
            Some((tree, Some(ScanTimes::new(scanned_at))))
        };
        let (tree, scan_times) = load_tree().unwrap_or_else(|| (Tree::new(root), None));
        let watcher =
            <dyn Watcher>::new_evictable(root, &context.watch_quota, config.max_watches.unwrap_or(usize::MAX));
        let home_directory = std::env::home_dir().and_then(|path| quiver_os::canonicalize_path(&path).ok());
        let index = NameIndex::new(Volume::new_watched(tree, coverage, watcher, home_directory.as_deref()));
        let save_state = Mutex::new(SaveState::NotAttempted);
        RootIndex { index, scan_times: Mutex::new(scan_times), save_state, tree_path, directory }
    }

    pub fn root(&self) -> &Path {
        self.index.volume.root()
    }

    pub fn get_scan_times(&self) -> Option<ScanTimes> {
        *self.scan_times.lock()
    }

    /// Stores the tree in a file whose modification time is `scanned_at`.
    pub fn save(&self, scanned_at: SystemTime, context: &ServiceContext) -> Result<(), IndexError> {
        let to_write_error = |source| IndexError::Write { directory: self.directory.to_path_buf(), source };
        let byte_count = self.index.volume.read_tree().get_memory_usage() as u64;
        if context.reserve_index_bytes(byte_count).map_err(to_write_error)? < byte_count {
            return Err(IndexError::QuotaExceeded { max_bytes: MAX_TOTAL_BYTES });
        }
        self.write_tree_file(scanned_at).map_err(to_write_error)
    }

    fn write_tree_file(&self, scanned_at: SystemTime) -> io::Result<()> {
        quiver_os::create_private_directory(&self.directory)?;
        // A service that exits during a write leaves its temporary file, whose name `is_index_entry` recognizes.
        let is_finished = |path: &Path| path.extension() == Some("tree".as_ref());
        prune_directory(
            &self.directory,
            Retention { max_count: 0, ..Retention::UNLIMITED },
            is_index_entry,
            is_finished,
        );
        let name = quiver_os::generate_hex_id();
        let mut file =
            tempfile::Builder::new().prefix(&name).rand_bytes(0).suffix(".draft").tempfile_in(&self.directory)?;
        self.index.volume.read_tree().save(&mut file)?;
        file.as_file().set_modified(scanned_at)?;
        quiver_os::rename_temp_file(file.into_temp_path(), &self.tree_path)
    }
}
