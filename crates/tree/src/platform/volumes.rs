//! macOS's mount table, and the directories that a background crawl must not enter.
#![allow(unsafe_code)]

use std::ffi::CStr;
use std::fs::File;
use std::mem::MaybeUninit;
use std::path::PathBuf;
use std::sync::LazyLock;

use crate::{Mount, MountKind};

/// Listing one of these raises a privacy prompt. `Library` also holds iCloud Drive and other cloud directories.
const PROTECTED_DIRECTORIES: [&str; 8] =
    ["Desktop", "Documents", "Downloads", "Library", "Movies", "Music", "Pictures", ".Trash"];

/// These paths are aliases of other files. The data volume is reached through firmlinks such as /Users. The others are
/// prefixes that the kernel interprets, and contain no files.
const ALIAS_PATHS: [&str; 4] = ["/System/Volumes", "/.nofollow", "/.resolve", "/.vol"];

pub(crate) fn list_mounts() -> Vec<Mount> {
    static HOME: LazyLock<PathBuf> =
        LazyLock::new(|| get_account_home().or_else(std::env::home_dir).unwrap_or_default());
    let home = &*HOME;
    // This file can be opened only with Full Disk Access, and a denial raises no prompt.
    let has_full_access = File::open(home.join("Library/Application Support/com.apple.TCC/TCC.db")).is_ok();
    let skipped_directories: &[&str] =
        if has_full_access { &["Library/CloudStorage", "Library/Mobile Documents"] } else { &PROTECTED_DIRECTORIES };
    let mut mounts: Vec<Mount> =
        skipped_directories.iter().map(|name| Mount { point: home.join(name), kind: MountKind::Remote }).collect();
    mounts.extend(ALIAS_PATHS.map(|point| Mount { point: point.into(), kind: MountKind::Pseudo }));
    for filesystem in read_mount_table() {
        // SAFETY: the kernel ends the name with a NUL inside the array.
        let point = PathBuf::from(&*unsafe { CStr::from_ptr(filesystem.f_mntonname.as_ptr()) }.to_string_lossy());
        let has_flag = |flag: libc::c_int| filesystem.f_flags & flag as u32 != 0;
        let kind = if has_flag(libc::MNT_ROOTFS) {
            MountKind::Local
        } else if has_flag(libc::MNT_DONTBROWSE) || has_flag(libc::MNT_SNAPSHOT) || has_flag(libc::MNT_AUTOMOUNTED) {
            MountKind::Pseudo
        } else if has_flag(libc::MNT_LOCAL) && has_full_access {
            // Without Full Disk Access, a removable volume raises a prompt too.
            MountKind::Local
        } else {
            MountKind::Remote
        };
        mounts.push(Mount { point, kind });
    }
    mounts
}

/// Makes this thread fail with EDEADLK where it would have a file or directory downloaded. It is not set for the process,
/// since jobs would inherit that.
pub(crate) fn disable_dataless_materialization() {
    const IOPOL_TYPE_VFS_MATERIALIZE_DATALESS_FILES: libc::c_int = 3;
    const IOPOL_SCOPE_THREAD: libc::c_int = 1;
    const IOPOL_MATERIALIZE_DATALESS_FILES_OFF: libc::c_int = 1;
    unsafe extern "C" {
        safe fn setiopolicy_np(kind: libc::c_int, scope: libc::c_int, policy: libc::c_int) -> libc::c_int;
    }
    setiopolicy_np(IOPOL_TYPE_VFS_MATERIALIZE_DATALESS_FILES, IOPOL_SCOPE_THREAD, IOPOL_MATERIALIZE_DATALESS_FILES_OFF);
}

/// Returns the account's home directory, which is the one that the system protects regardless of `HOME`.
fn get_account_home() -> Option<PathBuf> {
    let mut entry = MaybeUninit::uninit();
    let mut buffer = [0; 4096];
    let mut result = std::ptr::null_mut();
    // SAFETY: the length passed is that of `buffer`. `result` is null or points to `entry`, whose strings are in
    // `buffer`.
    let home = unsafe {
        libc::getpwuid_r(libc::getuid(), entry.as_mut_ptr(), buffer.as_mut_ptr(), buffer.len(), &mut result);
        CStr::from_ptr(std::ptr::NonNull::new(result.as_ref()?.pw_dir)?.as_ptr())
    };
    quiver_os::canonicalize_path(home.to_str().ok()?.as_ref()).ok()
}

/// Reads the mount table from the kernel's cache, so that an unresponsive server cannot block the call.
fn read_mount_table() -> Vec<libc::statfs> {
    const MAX_MOUNTS: usize = 256;
    let mut table: Vec<libc::statfs> = Vec::with_capacity(MAX_MOUNTS);
    // SAFETY: `table` has capacity for the size passed, and the kernel initializes as many entries as it returns.
    unsafe {
        let count = libc::getfsstat(
            table.as_mut_ptr(),
            (MAX_MOUNTS * size_of::<libc::statfs>()) as libc::c_int,
            libc::MNT_NOWAIT,
        );
        table.set_len(usize::try_from(count).unwrap_or(0).min(MAX_MOUNTS));
    }
    table
}
