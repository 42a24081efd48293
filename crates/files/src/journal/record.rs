//! The stored form of a change: a line of JSON, each original in turn, and then lines of fingerprints.
//!
//! Later releases must read what this one writes. A new format takes a new `version`. Version 1 has no `recovery`
//! field, and no fingerprints until an undo appends them.

use std::fs::{self, File, Metadata};
use std::io::{self, BufRead, BufReader, BufWriter, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use bstr::{BString, ByteSlice};
use quiver_os::FileStat;
use serde::{Deserialize, Serialize};

use super::FileChange;

const VERSION: u32 = 2;
/// This follows the fingerprints of a record whose recovery left files that quiver may not have written.
const UNPROVEN_MARKER: &[u8] = b"\nunproven\n";

/// The header of a record.
#[derive(Serialize, Deserialize)]
pub struct UndoRecord {
    version: u32,
    /// The time of the change, in microseconds since the Unix epoch.
    pub time: u64,
    /// This is true if the change was the automatic rollback of an interrupted one.
    #[serde(default, rename = "recovery")]
    pub is_recovery: bool,
    /// This is true if the change was interrupted, and its recovery left files that quiver may not have written.
    #[serde(skip)]
    pub is_unproven: bool,
    pub(super) files: Vec<RecordEntry>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum RecordOrigin {
    Change,
    Recovery,
}

#[derive(Serialize, Deserialize)]
pub(super) struct RecordEntry {
    path: StoredPath,
    /// The length of the original.
    len: u64,
    /// The digest of the original.
    pub before: String,
    /// The digest of the new content.
    pub after: String,
}

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum StoredPath {
    Text(PathBuf),
    /// A path that is not Unicode.
    Bytes(BString),
}

/// A hash of a file's inode, size and mtime. A rename keeps it, and a write changes it. It tells a file that quiver
/// wrote from one to which another program wrote the same bytes.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct IdentityFingerprint(u64);

impl IdentityFingerprint {
    pub fn from_metadata(metadata: &Metadata) -> IdentityFingerprint {
        let stat = FileStat::from_metadata(metadata);
        let fields = [stat.inode, stat.size, stat.modified as u64].map(u64::to_le_bytes);
        IdentityFingerprint(xxhash_rust::xxh3::xxh3_64(fields.as_flattened()))
    }

    pub fn from_path(path: &Path) -> io::Result<IdentityFingerprint> {
        Ok(IdentityFingerprint::from_metadata(&path.symlink_metadata()?))
    }
}

impl UndoRecord {
    pub(super) const HEADER_PREFIXES: [&str; 2] = [r#"{"version":1,"time":"#, r#"{"version":2,"time":"#];

    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        self.files.iter().map(RecordEntry::path)
    }

    /// Returns whether the absence of fingerprints proves that no file was replaced.
    pub(super) fn requires_fingerprints(&self) -> bool {
        self.version >= 2
    }
}

impl RecordEntry {
    fn from_change(change: &FileChange) -> RecordEntry {
        let path = match change.path.to_str() {
            Some(_) => StoredPath::Text(change.path.clone()),
            None => StoredPath::Bytes(change.path.as_os_str().as_encoded_bytes().into()),
        };
        let len = change.before.len() as u64;
        RecordEntry { path, len, before: compute_digest(&change.before), after: compute_digest(&change.after) }
    }

    pub fn path(&self) -> &Path {
        match &self.path {
            StoredPath::Text(path) => path,
            StoredPath::Bytes(bytes) => bytes.to_path().unwrap_or(Path::new("")),
        }
    }
}

/// A record and its open file.
pub(super) struct RecordFile {
    pub record: UndoRecord,
    file: File,
    /// The offset of each original, followed by the offset of the fingerprints.
    offsets: Vec<u64>,
}

impl RecordFile {
    /// Writes a record without syncing it. The file stays locked until the result is dropped.
    pub fn create(path: &Path, changes: &[&FileChange], origin: RecordOrigin) -> io::Result<RecordFile> {
        let record = UndoRecord {
            version: VERSION,
            time: SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_micros() as u64,
            is_recovery: origin == RecordOrigin::Recovery,
            is_unproven: false,
            files: changes.iter().map(|change| RecordEntry::from_change(change)).collect(),
        };
        let header = serde_json::to_string(&record)? + "\n";
        let file = quiver_os::get_private_open_options().read(true).write(true).create_new(true).open(path)?;
        let write_content = || {
            file.lock()?;
            let mut output = BufWriter::with_capacity(256 << 10, &file);
            output.write_all(header.as_bytes())?;
            for change in changes {
                output.write_all(&change.before)?;
            }
            output.flush()
        };
        write_content().inspect_err(|_| _ = fs::remove_file(path))?;
        Ok(RecordFile::new(record, file, header.len()))
    }

    /// Parses the header of `file`.
    pub fn read(file: File) -> io::Result<RecordFile> {
        let mut header = String::new();
        BufReader::new(&file).read_line(&mut header)?;
        let record: UndoRecord = serde_json::from_str(&header)?;
        if record.version > VERSION {
            return Err(io::Error::other(format!("a newer quiver wrote this record, in version {}", record.version)));
        }
        Ok(RecordFile::new(record, file, header.len()))
    }

    fn new(record: UndoRecord, file: File, header_len: usize) -> RecordFile {
        let mut offset = header_len as u64;
        let mut offsets = vec![offset];
        for entry in &record.files {
            offset = offset.saturating_add(entry.len);
            offsets.push(offset);
        }
        RecordFile { record, file, offsets }
    }

    pub fn sync(&self) -> io::Result<()> {
        self.file.sync_data()
    }

    /// Returns the original of the file at `index`, after verifying its digest.
    pub fn read_original(&self, index: usize) -> io::Result<Vec<u8>> {
        let entry = &self.record.files[index];
        let mut bytes = Vec::new();
        (&self.file).seek(SeekFrom::Start(self.offsets[index]))?;
        (&self.file).take(entry.len).read_to_end(&mut bytes)?;
        if compute_digest(&bytes) != entry.before {
            return Err(io::Error::other("its undo record is damaged: the checksum of the original is wrong"));
        }
        Ok(bytes)
    }

    /// Durably records, for each entry, the fingerprint of the file that holds its new content.
    pub fn append_fingerprints(&self, fingerprints: &[IdentityFingerprint]) -> io::Result<()> {
        // The leading line feed ends any line that an interrupted append left incomplete.
        let line = format!("\n{}\n", serde_json::to_string(fingerprints)?);
        (&self.file).seek(SeekFrom::End(0))?;
        (&self.file).write_all(line.as_bytes())?;
        self.sync()
    }

    /// Durably sets [`UndoRecord::is_unproven`].
    pub fn append_unproven_marker(&self) -> io::Result<()> {
        (&self.file).seek(SeekFrom::End(0))?;
        (&self.file).write_all(UNPROVEN_MARKER)?;
        self.sync()
    }

    /// Returns the header, with [`UndoRecord::is_unproven`] read from the lines after the originals.
    pub fn into_record(self) -> UndoRecord {
        let is_unproven = self.read_trailer().is_ok_and(|lines| lines.contains_str(UNPROVEN_MARKER));
        UndoRecord { is_unproven, ..self.record }
    }

    fn read_trailer(&self) -> io::Result<Vec<u8>> {
        let mut lines = Vec::new();
        (&self.file).seek(SeekFrom::Start(self.offsets[self.record.files.len()]))?;
        (&self.file).read_to_end(&mut lines)?;
        Ok(lines)
    }

    /// Returns the last complete line of fingerprints.
    pub fn read_fingerprints(&self) -> io::Result<Option<Vec<IdentityFingerprint>>> {
        let lines = self.read_trailer()?;
        let mut candidates =
            lines.rsplit_str("\n").filter_map(|line| serde_json::from_slice::<Vec<IdentityFingerprint>>(line).ok());
        Ok(candidates.find(|fingerprints| fingerprints.len() == self.record.files.len()))
    }
}

/// Returns the XXH3-128 of `bytes` in hexadecimal.
pub(super) fn compute_digest(bytes: &[u8]) -> String {
    format!("{:032x}", xxhash_rust::xxh3::xxh3_128(bytes))
}
