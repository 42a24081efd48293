//! The segments of one repository, which all of its worktrees share.
//!
//! A segment is kept while a manifest names it or a workspace holds it.

use std::collections::HashMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};
use quiver_content_index::SegmentBuilder;
use quiver_index_store::ManifestHeader;
use quiver_os::{Inventory, Retention, prune_directory};
use quiver_protocol::{is_index_entry, is_manifest_file};
use rayon::prelude::*;

use crate::segment_file::SegmentFile;

/// An index, or one worktree's part of it, that has not been opened for this long is deleted.
pub(crate) const MAX_UNUSED_AGE: Duration = Duration::from_secs(30 * 24 * 60 * 60);
/// The newest unused segments are kept, up to the size of those in use divided by this. They hold the files of the
/// branches that were checked out before.
const USED_TO_SPARE_BYTES_RATIO: u64 = 8;

pub(crate) struct SegmentPool {
    directory: Arc<Path>,
    /// The segments, oldest first. This is `None` until the directory has been read.
    files: Mutex<Option<Vec<Arc<SegmentFile>>>>,
    /// A build holds this lock, so that the build of another worktree can reuse its documents.
    pub build_lock: Mutex<()>,
}

/// The newest document for each content key in some segments.
pub(crate) struct DocumentTable {
    files: Vec<Arc<SegmentFile>>,
    /// The values are an index into `files` and a document index.
    by_key: HashMap<u64, (u32, u32)>,
}

impl DocumentTable {
    pub fn find_document(&self, key: u64) -> Option<(&Arc<SegmentFile>, u32)> {
        self.by_key.get(&key).map(|&(file_index, document_index)| (&self.files[file_index as usize], document_index))
    }
}

impl SegmentPool {
    pub fn new(directory: Arc<Path>) -> SegmentPool {
        SegmentPool { directory, files: Mutex::default(), build_lock: Mutex::default() }
    }

    pub fn directory(&self) -> &Path {
        &self.directory
    }

    /// Returns the segments whose files are unmodified, oldest first.
    pub fn list_segments(&self) -> Vec<Arc<SegmentFile>> {
        self.lock_files().iter().filter(|file| file.is_unmodified()).cloned().collect()
    }

    pub fn create_document_table(&self) -> DocumentTable {
        loop {
            let files = self.list_segments();
            let mut by_key = HashMap::with_capacity(files.iter().map(|file| file.segment.document_count()).sum());
            for (file_index, file) in (0..).zip(&files) {
                for (document_index, document) in (0..).zip(file.get_documents().iter()) {
                    by_key.insert(document.key, (file_index, document_index));
                }
            }
            if files.iter().all(|file| file.is_unmodified()) {
                return DocumentTable { files, by_key };
            }
        }
    }

    /// Writes the documents of `builder` as a new segment.
    pub fn write_segment(&self, builder: &mut SegmentBuilder) -> io::Result<Arc<SegmentFile>> {
        let file = Arc::new(SegmentFile::write(builder, &self.directory)?);
        self.lock_files().push(file.clone());
        Ok(file)
    }

    /// Returns, for each segment name, the bytes that the manifests other than `excluded_manifest` use of it.
    pub fn read_used_bytes(&self, excluded_manifest: Option<&Path>) -> HashMap<String, u64> {
        let mut used_bytes = HashMap::new();
        for entry in Inventory::scan(&self.directory, is_manifest_file).owned {
            if excluded_manifest != Some(&entry.path)
                && let Ok(header) = ManifestHeader::read(&entry.path)
            {
                for segment in header.segments.into_iter().flatten() {
                    *used_bytes.entry(segment.file_name).or_default() += segment.used_bytes;
                }
            }
        }
        used_bytes
    }

    /// Deletes the manifests of removed and long unused worktrees, and then the segments that nothing needs.
    pub fn delete_unused_files(&self) {
        let has_no_root = |header: ManifestHeader| matches!(header.root.to_path_buf().try_exists(), Ok(false));
        let is_orphaned = |path: &Path| is_manifest_file(path) && ManifestHeader::read(path).is_ok_and(has_no_root);
        prune_directory(&self.directory, Retention { max_count: 0, ..Retention::UNLIMITED }, is_orphaned, |_| false);
        let retention = Retention { max_age: MAX_UNUSED_AGE, ..Retention::UNLIMITED };
        prune_directory(&self.directory, retention, is_manifest_file, |_| false);

        let mut files = self.lock_files();
        // Holders are checked before manifests, because a workspace may save its manifest and close in between.
        let is_held: Vec<bool> = files.iter().map(|file| Arc::strong_count(file) > 1).collect();
        let used_bytes = self.read_used_bytes(None);
        let is_used = |index: usize, file: &SegmentFile| is_held[index] || used_bytes.contains_key(file.get_name());
        let used_files = files.iter().enumerate().filter(|(index, file)| is_used(*index, file));
        let mut spare_bytes =
            used_files.map(|(_, file)| file.segment.byte_count()).sum::<u64>() / USED_TO_SPARE_BYTES_RATIO;
        for index in (0..files.len()).rev() {
            let file = &files[index];
            if is_held[index] {
                continue;
            }
            if file.is_unmodified() {
                if is_used(index, file) {
                    continue;
                }
                if let Some(remaining_bytes) = spare_bytes.checked_sub(file.segment.byte_count()) {
                    spare_bytes = remaining_bytes;
                    continue;
                }
            }
            Arc::into_inner(files.remove(index)).expect("only the locked list can hand out a segment").delete();
        }
    }

    /// Locks the list of segments. The first call opens the valid ones, and deletes the corrupt and the incomplete ones.
    fn lock_files(&self) -> MappedMutexGuard<'_, Vec<Arc<SegmentFile>>> {
        let load_files = || {
            let entries =
                Inventory::scan(&self.directory, |path| is_index_entry(path) && !is_manifest_file(path)).owned;
            let mut paths: Vec<PathBuf> = entries.into_iter().map(|entry| entry.path).collect();
            paths.sort();
            paths.into_par_iter().filter_map(SegmentFile::open_or_delete).map(Arc::new).collect()
        };
        MutexGuard::map(self.files.lock(), |files| files.get_or_insert_with(load_files))
    }
}
