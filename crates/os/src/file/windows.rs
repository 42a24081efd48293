use std::fs::{File, Metadata};
use std::io;
use std::os::windows::fs::MetadataExt;
use std::path::{Component, Path, PathBuf, Prefix};

use windows_sys::Win32::Storage::FileSystem::{
    FILE_ATTRIBUTE_OFFLINE, FILE_ATTRIBUTE_RECALL_ON_DATA_ACCESS, FILE_ATTRIBUTE_RECALL_ON_OPEN,
};

use crate::{FileIdentity, FileStat};

pub const LISTING_HAS_METADATA: bool = true;

/// Converts `metadata`, which has no file id, change time or link count. The creation time replaces the file id.
pub(crate) fn convert_metadata(metadata: &Metadata) -> FileStat {
    const TICKS_BEFORE_1970: i64 = 116_444_736_000_000_000;
    let to_nanos = |ticks: u64| (ticks as i64).saturating_sub(TICKS_BEFORE_1970).saturating_mul(100);
    let modified = to_nanos(metadata.last_write_time());
    FileStat { inode: metadata.creation_time(), size: metadata.file_size(), modified, changed: modified, link_count: 1 }
}

pub fn is_hidden(metadata: &Metadata) -> bool {
    const FILE_ATTRIBUTE_HIDDEN: u32 = 2;
    metadata.file_attributes() & FILE_ATTRIBUTE_HIDDEN != 0
}

/// Returns the attribute bits without `FILE_ATTRIBUTE_NORMAL`, which only means that no other is set. A junction counts
/// as a link, not as a directory.
pub fn get_attributes(metadata: &Metadata) -> u16 {
    metadata.file_attributes() as u16 & !0x90 | if metadata.is_dir() { 0x10 } else { 0 }
}

/// Returns whether the content is in OneDrive or another cloud, and not on this disk.
pub fn is_cloud_placeholder(metadata: &Metadata) -> bool {
    metadata.file_attributes()
        & (FILE_ATTRIBUTE_OFFLINE | FILE_ATTRIBUTE_RECALL_ON_OPEN | FILE_ATTRIBUTE_RECALL_ON_DATA_ACCESS)
        != 0
}

pub(super) fn open_for_reading(path: &Path) -> io::Result<File> {
    File::open(path)
}

/// A directory under which files are opened by relative path.
pub struct DirectoryHandle(PathBuf);

impl DirectoryHandle {
    pub fn new(directory: &Path) -> io::Result<DirectoryHandle> {
        Ok(DirectoryHandle(directory.to_owned()))
    }

    pub fn open_file(&self, path: &[u8]) -> io::Result<File> {
        open_for_reading(&self.0.join(String::from_utf8_lossy(path).replace('/', "\\")))
    }

    /// Returns the metadata of the entry `name`. A symbolic link is not followed.
    pub fn stat_file(&self, name: &[u8]) -> io::Result<FileStat> {
        Ok(convert_metadata(&self.0.join(&*String::from_utf8_lossy(name)).symlink_metadata()?))
    }
}

/// Reads into `buffer` from `offset`, in one system call.
pub fn read_at(file: &File, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
    std::os::windows::fs::FileExt::seek_read(file, buffer, offset)
}

impl FileIdentity {
    pub fn from_metadata(metadata: &Metadata) -> FileIdentity {
        FileIdentity(0, metadata.creation_time())
    }
}

/// Returns false for a network share, which need not report remote changes. A mapped drive resolves to a share.
pub fn is_local_filesystem(path: &Path) -> bool {
    let is_disk = |prefix: Prefix<'_>| matches!(prefix, Prefix::Disk(_) | Prefix::VerbatimDisk(_));
    matches!(path.components().next(), Some(Component::Prefix(prefix)) if is_disk(prefix.kind()))
}
