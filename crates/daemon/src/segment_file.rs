//! One mapped segment, and the detection of changes to its file.

use std::borrow::Cow;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, SystemTime};

use quiver_content_index::{Document, Segment, SegmentBuilder};
use quiver_os::{FileFingerprint, FileStat};

pub(crate) struct SegmentFile {
    pub segment: Segment,
    /// The total size of the files that the documents were made from.
    pub document_bytes: u64,
    path: PathBuf,
    fingerprint: FileFingerprint,
}

impl SegmentFile {
    /// Writes a new segment, under a name that no other has had and that sorts after the older ones.
    pub fn write(builder: &mut SegmentBuilder, directory: &Path) -> io::Result<SegmentFile> {
        /// This exceeds the timestamp resolution of any filesystem.
        const MTIME_BACKDATE_OFFSET: Duration = Duration::from_secs(3);
        static NEXT_SERIAL: AtomicUsize = AtomicUsize::new(0);
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        let serial = NEXT_SERIAL.fetch_add(1, Ordering::Relaxed);
        let path = directory.join(format!("{:016x}-{serial}.grams", now.as_micros()));
        builder.write_segment(&path)?;
        // A write in the same tick would otherwise keep the fingerprint. Not every filesystem can set the time.
        _ = File::options()
            .write(true)
            .open(&path)
            .and_then(|file| file.set_modified(SystemTime::now() - MTIME_BACKDATE_OFFSET));
        SegmentFile::open(path)
    }

    pub fn open_or_delete(path: PathBuf) -> Option<SegmentFile> {
        match SegmentFile::open(path.clone()) {
            Ok(file) => Some(file),
            Err(error) => {
                tracing::warn!(?path, %error, "deleting an invalid segment");
                _ = fs::remove_file(path);
                None
            }
        }
    }

    fn open(path: PathBuf) -> io::Result<SegmentFile> {
        let (file, metadata) = quiver_os::open_file(&path)?;
        let segment = Segment::map(&file)?;
        let document_bytes = segment.read_documents()?.iter().map(|document| u64::from(document.size)).sum();
        let fingerprint = FileStat::from_metadata(&metadata).compute_fingerprint();
        Ok(SegmentFile { segment, document_bytes, path, fingerprint })
    }

    pub fn get_name(&self) -> &str {
        quiver_os::get_file_name(&self.path)
    }

    pub fn get_documents(&self) -> Cow<'_, [Document]> {
        self.segment.read_documents().expect("reading a whole section of a mapped segment cannot fail")
    }

    /// Returns whether the file is unchanged. A mapping reflects later writes, so the checksums are valid only until one.
    pub fn is_unmodified(&self) -> bool {
        self.path
            .metadata()
            .is_ok_and(|metadata| FileStat::from_metadata(&metadata).compute_fingerprint() == self.fingerprint)
    }

    pub fn delete(self) {
        // Windows does not delete a file that is still mapped.
        drop(self.segment);
        _ = fs::remove_file(self.path);
    }
}
