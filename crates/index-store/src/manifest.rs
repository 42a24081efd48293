//! The file that maps the files of one workspace to documents.
//!
//! It has two frames, each a length, a checksum and that many bytes: the [`ManifestHeader`] in postcard, and the
//! [`ManifestEntry`]s in order of key. An entry stays true for as long as its segment exists, so an outdated manifest
//! only leaves more files to be read.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::Path;

use bytemuck::{Pod, Zeroable};
use quiver_os::FileFingerprint;
use quiver_protocol::messages::WirePath;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use crate::DocumentId;

/// Identifies one version of the file at one path of a workspace.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Pod, Zeroable)]
#[repr(C)]
pub struct VersionKey(u64);

impl VersionKey {
    /// Returns the key of the file `name`. `directory_hash` is from [`hash_directory_path`].
    #[inline]
    pub fn new(directory_hash: u64, name: &[u8], fingerprint: FileFingerprint) -> VersionKey {
        VersionKey(xxh3_64_with_seed(name, directory_hash ^ fingerprint.0))
    }
}

/// Hashes `path`, which is relative to the workspace root and is empty or ends in `/`.
pub fn hash_directory_path(path: &[u8]) -> u64 {
    xxh3_64(path)
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct ManifestEntry {
    pub key: VersionKey,
    /// The [`DocumentId::to_tag`] of the file's document.
    pub tag: u32,
    /// This is 1 if the file was so young when it was read that the service must read it again.
    pub is_provisional: u32,
}

#[derive(Serialize, Deserialize)]
pub struct ManifestHeader {
    pub root: WirePath,
    /// The segment in each [`DocumentId::slot`].
    pub segments: Vec<Option<SegmentReference>>,
}

#[derive(Serialize, Deserialize)]
pub struct SegmentReference {
    pub file_name: String,
    /// The total size of the workspace's files whose documents are in the segment.
    pub used_bytes: u64,
}

pub struct Manifest {
    pub header: ManifestHeader,
    entries: Vec<ManifestEntry>,
}

impl ManifestHeader {
    /// Reads only the header of the manifest at `path`.
    pub fn read(path: &Path) -> io::Result<ManifestHeader> {
        ManifestHeader::read_from(&mut quiver_os::open_file(path)?.0)
    }

    fn read_from(file: &mut File) -> io::Result<ManifestHeader> {
        postcard::from_bytes(&read_frame(file)?).map_err(io::Error::other)
    }
}

impl Manifest {
    pub fn new(header: ManifestHeader, mut entries: Vec<ManifestEntry>) -> Manifest {
        entries.sort_unstable_by_key(|entry| entry.key);
        Manifest { header, entries }
    }

    pub fn read(path: &Path) -> io::Result<Manifest> {
        let (mut file, _) = quiver_os::open_file(path)?;
        Ok(Manifest { header: ManifestHeader::read_from(&mut file)?, entries: read_frame(&mut file)? })
    }

    /// Replaces the file at `path` atomically. It is not synced, because the checksums detect corruption after a crash.
    pub fn write(&self, path: &Path) -> io::Result<()> {
        let mut header = Vec::new();
        postcard::to_extend(&self.header, &mut header).map_err(io::Error::other)?;
        quiver_os::write_atomically(path, "draft", |file| {
            for frame in [&header[..], bytemuck::cast_slice(&self.entries)] {
                file.write_all(bytemuck::bytes_of(&[frame.len() as u64, xxh3_64(frame)]))?;
                file.write_all(frame)?;
            }
            Ok(())
        })
    }

    /// Returns the document of the file version `key`, and whether it is provisional.
    #[inline]
    pub fn find_document(&self, key: VersionKey) -> Option<(DocumentId, bool)> {
        // Keys are uniform hashes, so two interpolation steps end within a few entries of `key`.
        let estimate_index = |key: VersionKey| ((u128::from(key.0) * self.entries.len() as u128) >> u64::BITS) as usize;
        let mut index = estimate_index(key);
        for _ in 0..2 {
            let found_key = self.entries.get(index)?.key;
            index = (index + estimate_index(key)).saturating_sub(estimate_index(found_key)).min(self.entries.len() - 1);
        }
        while index > 0 && self.entries[index].key > key {
            index -= 1;
        }
        let entry = self.entries[index..].iter().find(|entry| entry.key >= key).filter(|entry| entry.key == key)?;
        Some((DocumentId::from_tag(entry.tag)?, entry.is_provisional != 0))
    }
}

fn read_frame<T: Pod>(file: &mut File) -> io::Result<Vec<T>> {
    let corruption_error = || io::Error::new(io::ErrorKind::InvalidData, "the index manifest is corrupt");
    let mut prefix = [0u64; 2];
    file.read_exact(bytemuck::bytes_of_mut(&mut prefix))?;
    let [len, checksum] = prefix;
    if len > file.metadata()?.len() {
        return Err(corruption_error());
    }
    let mut elements = vec![T::zeroed(); len as usize / size_of::<T>()];
    let bytes = bytemuck::cast_slice_mut(&mut elements);
    file.read_exact(bytes)?;
    if xxh3_64(bytes) == checksum { Ok(elements) } else { Err(corruption_error()) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_key_is_found_and_no_other() {
        let create_key = |number: u32| VersionKey::new(0, &number.to_le_bytes(), FileFingerprint(0));
        let get_tag = |document_index| DocumentId { slot: 0, document_index }.to_tag();
        for count in [0, 1, 2, 5000] {
            let entries = (0..count).map(|number| ManifestEntry {
                key: create_key(number),
                tag: get_tag(number),
                is_provisional: 0,
            });
            let manifest = Manifest::new(
                ManifestHeader { root: WirePath::new(Path::new("a")), segments: Vec::new() },
                entries.collect(),
            );
            for number in 0..count + 100 {
                let tag = manifest.find_document(create_key(number)).map(|(id, _)| id.to_tag());
                assert_eq!(tag, (number < count).then(|| get_tag(number)));
            }
        }
    }

    #[test]
    fn manifest_is_read_back_unless_any_byte_differs() {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("a.files");
        let create_key = |name: &[u8]| VersionKey::new(hash_directory_path(b"src/"), name, FileFingerprint(7));
        let tag = DocumentId { slot: 1, document_index: 5 }.to_tag();
        let segments = vec![None, Some(SegmentReference { file_name: "s".into(), used_bytes: 3 })];
        let entries = vec![ManifestEntry { key: create_key(b"a"), tag, is_provisional: 1 }];
        Manifest::new(ManifestHeader { root: WirePath::new(Path::new("a")), segments }, entries).write(&path).unwrap();

        let manifest = Manifest::read(&path).unwrap();
        let find_tag = |name| manifest.find_document(create_key(name)).map(|(id, flag)| (id.to_tag(), flag));
        assert_eq!((find_tag(b"a"), find_tag(b"b")), (Some((tag, true)), None));
        let valid = std::fs::read(&path).unwrap();
        for offset in 0..valid.len() {
            let mut flipped = valid.clone();
            flipped[offset] ^= 0x10;
            for bytes in [&flipped[..], &valid[..offset]] {
                std::fs::write(&path, bytes).unwrap();
                assert!(Manifest::read(&path).is_err(), "offset {offset}");
            }
        }
    }
}
