use std::fs::{File, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use rustix::fs::{AtFlags, Mode, OFlags};

use crate::{FileIdentity, FileStat};

/// Whether a directory listing includes each entry's metadata at no extra cost.
pub const LISTING_HAS_METADATA: bool = false;

fn to_nanos(seconds: i64, nanos: i64) -> i64 {
    seconds.saturating_mul(1_000_000_000).saturating_add(nanos)
}

pub(crate) fn convert_metadata(metadata: &Metadata) -> FileStat {
    FileStat {
        inode: metadata.ino(),
        size: metadata.size(),
        modified: to_nanos(metadata.mtime(), metadata.mtime_nsec()),
        changed: to_nanos(metadata.ctime(), metadata.ctime_nsec()),
        link_count: metadata.nlink(),
    }
}

/// Returns false, because Unix has no hidden attribute.
pub fn is_hidden(_: &Metadata) -> bool {
    false
}

/// Returns the Windows attribute bits for read-only, directory, device and reparse point.
pub fn get_attributes(metadata: &Metadata) -> u16 {
    let file_type = metadata.file_type();
    let is_device = !(file_type.is_file() || file_type.is_dir() || file_type.is_symlink());
    let bits = [
        (metadata.permissions().readonly(), 0x1),
        (file_type.is_dir(), 0x10),
        (is_device, 0x40),
        (file_type.is_symlink(), 0x400),
    ];
    bits.into_iter().fold(0, |attributes, (is_set, bit)| if is_set { attributes | bit } else { attributes })
}

/// Returns whether the content is in iCloud or another cloud, and not on this disk.
#[cfg(target_os = "macos")]
pub fn is_cloud_placeholder(metadata: &Metadata) -> bool {
    const SF_DATALESS: u32 = 0x4000_0000;
    std::os::macos::fs::MetadataExt::st_flags(metadata) & SF_DATALESS != 0
}

#[cfg(not(target_os = "macos"))]
pub fn is_cloud_placeholder(_: &Metadata) -> bool {
    false
}

const READ_FLAGS: OFlags = OFlags::RDONLY.union(OFlags::CLOEXEC).union(OFlags::NONBLOCK).union(OFlags::NOCTTY);

pub(super) fn open_for_reading(path: &Path) -> io::Result<File> {
    Ok(rustix::fs::open(path, READ_FLAGS, Mode::empty())?.into())
}

/// An open directory, which saves resolving its path for each file opened under it.
pub struct DirectoryHandle(File);

impl DirectoryHandle {
    pub fn new(directory: &Path) -> io::Result<DirectoryHandle> {
        open_for_reading(directory).map(DirectoryHandle)
    }

    /// Opens the relative `path` for reading. This does not block, even on a FIFO.
    pub fn open_file(&self, path: &[u8]) -> io::Result<File> {
        Ok(rustix::fs::openat(&self.0, path, READ_FLAGS, Mode::empty())?.into())
    }

    /// Returns the metadata of the entry `name`. A symbolic link is not followed.
    #[allow(clippy::unnecessary_cast, reason = "the types of the fields differ between platforms")]
    pub fn stat_file(&self, name: &[u8]) -> io::Result<FileStat> {
        let stat = rustix::fs::statat(&self.0, name, AtFlags::SYMLINK_NOFOLLOW)?;
        Ok(FileStat {
            inode: stat.st_ino as u64,
            size: stat.st_size as u64,
            modified: to_nanos(stat.st_mtime as i64, stat.st_mtime_nsec as i64),
            changed: to_nanos(stat.st_ctime as i64, stat.st_ctime_nsec as i64),
            link_count: stat.st_nlink as u64,
        })
    }
}

/// Reads into `buffer` from `offset`, in one system call.
pub fn read_at(file: &File, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
    std::os::unix::fs::FileExt::read_at(file, buffer, offset)
}

impl FileIdentity {
    pub fn from_metadata(metadata: &Metadata) -> FileIdentity {
        FileIdentity(metadata.dev(), metadata.ino())
    }
}

/// Returns whether every change on the filesystem of `path` raises an event. A remote change on a network or FUSE
/// filesystem does not.
#[cfg(target_os = "macos")]
pub fn is_local_filesystem(path: &Path) -> bool {
    let name = |statfs: rustix::fs::StatFs| statfs.f_fstypename.map(|byte| byte as u8);
    rustix::fs::statfs(path).map(name).is_ok_and(|name| name.starts_with(b"apfs\0") || name.starts_with(b"hfs\0"))
}

/// Returns whether every change on the filesystem of `path` raises an event. A remote change on a network or FUSE
/// filesystem, or on a Windows drive under WSL, does not.
#[cfg(target_os = "linux")]
pub fn is_local_filesystem(path: &Path) -> bool {
    const LOCAL_FILESYSTEM_MAGICS: [u32; 13] = [
        0xEF53,      // ext2, ext3, ext4
        0x5846_5342, // XFS
        0x9123_683E, // Btrfs
        0x2FC1_2FC1, // ZFS
        0xF2F5_2010, // F2FS
        0xCA45_1A4E, // bcachefs
        0x3153_464A, // JFS
        0x5265_4973, // ReiserFS
        0x0102_1994, // tmpfs
        0x8584_58F6, // ramfs
        0x794C_7630, // overlayfs
        0x7371_7368, // SquashFS
        0xE0F5_E1E2, // EROFS
    ];
    rustix::fs::statfs(path).is_ok_and(|statfs| LOCAL_FILESYSTEM_MAGICS.contains(&(statfs.f_type as u32)))
}

#[cfg(not(any(target_os = "linux", target_os = "macos")))]
pub fn is_local_filesystem(_: &Path) -> bool {
    false
}
