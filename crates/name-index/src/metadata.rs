//! The metadata that the index stores for each entry.

use std::fs::Metadata;
use std::path::PathBuf;
use std::time::{SystemTime, UNIX_EPOCH};

use quiver_os::FileStat;
use quiver_tree::EntryMetadata;
use serde::{Deserialize, Serialize};

/// An entry's size, dates and attributes, in 14 of the 64 bytes that an entry may take.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[repr(C, packed(2))]
pub struct CompactMetadata {
    /// A file's size, saturated at `u32::MAX`. For a directory, 8 bits of its inode and 24 bits of its fingerprint,
    /// which determine when it must be listed again.
    size: u32,
    /// The Unix timestamp plus one, or zero if unknown. `created` has the same encoding.
    modified: u32,
    created: u32,
    attributes: u16,
}

const FINGERPRINT_MASK: u32 = (1 << 24) - 1;

impl CompactMetadata {
    pub(crate) const HIDDEN: u16 = 0x2;
    const DIRECTORY: u16 = 0x10;
    pub(crate) const NORMAL: u16 = 0x80;

    /// Returns the Windows attribute bit for one of Everything's attribute letters.
    pub(crate) fn parse_attribute_letter(letter: char) -> Option<u16> {
        "RHS-DAVNTPLCOIE".find(letter.to_ascii_uppercase()).filter(|_| letter != '-').map(|bit| 1 << bit)
    }

    /// Returns the Windows `FILE_ATTRIBUTE_*` bits, which are emulated on other systems.
    #[inline]
    pub fn attributes(&self) -> u16 {
        self.attributes
    }

    /// Returns the size of a file, or `None` for a directory. For a file of 4 GiB or more, this stats `path`.
    #[inline]
    pub fn get_size(&self, path: impl FnOnce() -> PathBuf) -> Option<u64> {
        match self.get_stored_size()? {
            u32::MAX => path().symlink_metadata().ok().map(|metadata| metadata.len()),
            size => Some(size.into()),
        }
    }

    #[inline]
    fn get_stored_size(&self) -> Option<u32> {
        (self.attributes() & Self::DIRECTORY == 0 && self.modified != 0).then_some(self.size)
    }

    #[inline]
    pub fn modified(&self) -> Option<i64> {
        self.modified.checked_sub(1).map(i64::from)
    }

    #[inline]
    pub fn created(&self) -> Option<i64> {
        self.created.checked_sub(1).map(i64::from)
    }

    /// Returns whether no query can distinguish `self` from `other`.
    pub fn is_query_equivalent(&self, other: &CompactMetadata) -> bool {
        let get_query_fields = |metadata: &CompactMetadata| {
            (metadata.attributes(), metadata.get_stored_size(), metadata.modified, metadata.created)
        };
        get_query_fields(self) == get_query_fields(other)
    }
}

impl EntryMetadata for CompactMetadata {
    fn new(metadata: &Metadata) -> CompactMetadata {
        let stat = FileStat::from_metadata(metadata);
        let size = match metadata.is_dir() {
            // Another change within the same clock tick could keep the fingerprint, so store zero, which never matches.
            true if !stat.is_older_than_clock_tick() => (stat.inode as u32) << 24,
            true => (stat.inode as u32) << 24 | stat.compute_fingerprint().0 as u32 & FINGERPRINT_MASK | 1,
            false => stat.size.try_into().unwrap_or(u32::MAX),
        };
        let encode_time =
            |time: Option<SystemTime>| time.map_or(0, |time| to_unix_seconds(time).min(u32::MAX as i64 - 1) as u32 + 1);
        CompactMetadata {
            size,
            attributes: quiver_os::get_attributes(metadata),
            modified: encode_time(metadata.modified().ok()),
            // Some filesystems report a zero when they keep no such date.
            created: encode_time(metadata.created().ok().filter(|&time| time > UNIX_EPOCH)),
        }
    }

    fn is_same_version(&self, other: &CompactMetadata) -> bool {
        self == other && (self.attributes() & Self::DIRECTORY == 0 || self.size & FINGERPRINT_MASK != 0)
    }

    fn inode(&self) -> u32 {
        if self.attributes() & Self::DIRECTORY == 0 { 0 } else { self.size >> 24 }
    }
}

/// Returns the Unix timestamp of `time`, clamped to zero for times before 1970.
pub(crate) fn to_unix_seconds(time: SystemTime) -> i64 {
    time.duration_since(UNIX_EPOCH).map_or(0, |duration| duration.as_secs() as i64)
}
