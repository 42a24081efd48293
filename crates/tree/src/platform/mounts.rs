//! Linux's mount table.

use std::fs::File;
use std::io::{Read, Seek};
use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use parking_lot::Mutex;
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use crate::MountKind;

/// A type that is not listed counts as remote, because it may be a network or cloud filesystem.
const LOCAL_FILESYSTEM_TYPES: &str = "ext2 ext3 ext4 xfs btrfs zfs f2fs bcachefs jfs reiserfs nilfs2 vfat msdos exfat ntfs ntfs3 fuseblk hfsplus \
                     apfs udf ecryptfs tmpfs";
/// These are kernel filesystems, container layers and package images.
const PSEUDO_FILESYSTEM_TYPES: &str =
    "overlay squashfs nsfs proc sysfs devtmpfs devpts ramfs rpc_pipefs fuse.lxcfs fuse.snapfuse";

/// Returns the mount points strictly below `path`, each joined with its mount source.
pub(crate) fn list_mounts_below(path: &Path) -> Vec<PathBuf> {
    let mut nested: Vec<PathBuf> = with_mount_table(|mounts| {
        let nested = mounts.iter().filter(|mount| mount.point.starts_with(path) && mount.point != path);
        nested.map(|mount| mount.point.join(&mount.source)).collect()
    });
    nested.sort();
    nested
}

/// Returns the mount points strictly below `path`.
pub(crate) fn list_mount_points_below(path: &Path) -> Vec<PathBuf> {
    with_mount_table(|mounts| {
        let points = mounts.iter().map(|mount| &mount.point);
        points.filter(|point| point.starts_with(path) && *point != path).cloned().collect()
    })
}

pub(crate) fn list_mounts() -> Vec<crate::Mount> {
    let is_volatile = |point: &Path| {
        ["/proc", "/sys", "/dev", "/run"].iter().any(|prefix| point.starts_with(prefix))
            && !point.starts_with("/run/media")
    };
    let mut mounts = vec![crate::Mount { point: "/".into(), kind: MountKind::Local }];
    with_mount_table(|table| {
        for MountInfo { point, source, filesystem_type } in table.iter().filter(|mount| mount.point.parent().is_some())
        {
            let has_type_in = |types: &str| types.split_whitespace().any(|name| name == filesystem_type);
            let is_snapshot = source.iter().any(|name| name == ".snapshots" || name == "@snapshots");
            let kind = if is_volatile(point) || has_type_in(PSEUDO_FILESYSTEM_TYPES) || is_snapshot {
                MountKind::Pseudo
            } else if has_type_in(LOCAL_FILESYSTEM_TYPES) {
                MountKind::Local
            } else {
                MountKind::Remote
            };
            // A later mount hides an earlier one. Pseudo mounts nested in another, as in /proc, are transient and
            // omitted.
            mounts.retain(|mount| mount.point != *point);
            let is_inside = |mount: &crate::Mount| mount.kind == MountKind::Pseudo && point.starts_with(&mount.point);
            if kind != MountKind::Pseudo || !mounts.iter().any(is_inside) {
                mounts.push(crate::Mount { point: point.clone(), kind });
            }
        }
    });
    mounts
}

fn with_mount_table<T>(consume: impl FnOnce(&[MountInfo]) -> T) -> T {
    /// The table stays open, because polling it for a change is far cheaper than reading it.
    static MOUNT_TABLE: Mutex<Option<(File, Vec<MountInfo>)>> = Mutex::new(None);

    let mut table = MOUNT_TABLE.lock();
    match &mut *table {
        Some((file, mounts)) => {
            if poll(&mut [PollFd::new(file, PollFlags::PRI)], Some(&Timespec::default())) != Ok(0) {
                *mounts = read_mount_table(file);
            }
        }
        None => {
            let Ok(mut file) = File::open("/proc/self/mountinfo") else { return consume(&[]) };
            let mounts = read_mount_table(&mut file);
            *table = Some((file, mounts));
        }
    }
    consume(table.as_ref().map_or(&[], |(_, mounts)| mounts))
}

struct MountInfo {
    point: PathBuf,
    /// The device number, followed by the directory of that device that is mounted.
    source: PathBuf,
    filesystem_type: String,
}

fn read_mount_table(file: &mut File) -> Vec<MountInfo> {
    let mut text = Vec::with_capacity(8 << 10);
    _ = file.rewind().and_then(|()| file.read_to_end(&mut text));
    let parse_line = |line: &[u8]| {
        let mut fields = line.split_str(" ").skip(2);
        let source = unescape_field(&[fields.next()?, fields.next()?].concat());
        let point = unescape_field(fields.next()?);
        Some(MountInfo {
            point,
            source,
            filesystem_type: fields.skip_while(|&field| field != b"-").nth(1)?.to_str_lossy().into(),
        })
    };
    text.lines().filter_map(parse_line).collect()
}

fn unescape_field(field: &[u8]) -> PathBuf {
    let escapes = [(r"\040", " "), (r"\011", "\t"), (r"\012", "\n"), (r"\134", r"\")];
    let bytes = escapes.iter().fold(field.to_vec(), |field, (escape, byte)| field.replace(escape, byte));
    bytes.to_path_lossy().into_owned()
}
