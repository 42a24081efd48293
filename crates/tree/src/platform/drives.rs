//! The drives of a Windows machine.

use std::path::PathBuf;

use windows_sys::Win32::Storage::FileSystem::{GetDriveTypeW, GetLogicalDrives};

use crate::{Mount, MountKind};

#[allow(unsafe_code)]
pub(crate) fn list_mounts() -> Vec<Mount> {
    const DRIVE_FIXED: u32 = 3;
    // SAFETY: the call takes no arguments.
    let drive_mask = unsafe { GetLogicalDrives() };
    let describe_drive = |letter: u8| {
        let root = [letter, b':', b'\\', 0].map(u16::from);
        let point = PathBuf::from(format!("{}:\\", char::from(letter)));
        // SAFETY: `root` is a NUL-terminated string that outlives the call.
        let kind = match unsafe { GetDriveTypeW(root.as_ptr()) } {
            // A letter created by `subst` has the type of its target drive.
            DRIVE_FIXED if quiver_os::canonicalize_path(&point).is_ok_and(|target| target.parent().is_some()) => {
                MountKind::Pseudo
            }
            DRIVE_FIXED => MountKind::Local,
            _ => MountKind::Remote,
        };
        Mount { point, kind }
    };
    (b'A'..=b'Z').filter(|letter| drive_mask >> (letter - b'A') & 1 == 1).map(describe_drive).collect()
}
