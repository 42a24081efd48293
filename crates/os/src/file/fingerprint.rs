//! Change detection from a file's metadata, without reading its content.

use std::fs::Metadata;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};

/// A fingerprint of a file's inode, size, mtime and ctime.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileFingerprint(pub u64);

/// The metadata that every platform provides. Times are nanoseconds since 1970.
#[derive(Clone, Copy, Debug, Default)]
pub struct FileStat {
    pub inode: u64,
    pub size: u64,
    pub modified: i64,
    /// The time of the last change of any kind (ctime). Unlike `modified`, no program can set it.
    pub changed: i64,
    pub link_count: u64,
}

impl FileStat {
    pub fn from_metadata(metadata: &Metadata) -> FileStat {
        super::system::convert_metadata(metadata)
    }

    pub fn compute_fingerprint(&self) -> FileFingerprint {
        let fields = [self.inode, self.size, self.modified as u64, self.changed as u64].map(u64::to_ne_bytes);
        FileFingerprint(xxhash_rust::xxh3::xxh3_64(fields.as_flattened()))
    }

    /// Returns the time since the last change, or zero if that is in the future.
    pub fn get_age(&self) -> Duration {
        let changed = UNIX_EPOCH + Duration::from_nanos(self.changed.max(0) as u64);
        SystemTime::now().duration_since(changed).unwrap_or_default()
    }

    /// Returns whether the filesystem's clock has ticked since the last change. Until then, another write could leave
    /// the fingerprint unchanged. A time with no fraction is assumed to have FAT's resolution of 2 s.
    pub fn is_older_than_clock_tick(&self) -> bool {
        self.get_age() > Duration::from_millis(if self.changed % 1_000_000_000 == 0 { 2_020 } else { 20 })
    }
}
