use std::fs::{File, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use cap_std::fs::{Dir, OpenOptionsExt as _};
use rustix::fs::RenameFlags;
use xattr::FileExt;

use super::{ReplaceMethod, get_entry_name};

/// Creates `path` with mode 0600, which it keeps until it is given the original's.
pub(crate) fn create_temp_file(
    directory: &Dir,
    path: &Path,
    _original: &File,
    _original_path: &Path,
) -> io::Result<File> {
    let mut options = cap_std::fs::OpenOptions::new();
    Ok(directory.open_with(get_entry_name(path), options.write(true).create_new(true).mode(0o600))?.into_std())
}

pub(crate) fn remove_file(directory: &Dir, path: &Path) -> io::Result<()> {
    directory.remove_file(get_entry_name(path))
}

/// Copies the owner, group, extended attributes, ACL and mode of `original` to `temp_file`.
pub(crate) fn copy_attributes(original: &File, metadata: &Metadata, temp_file: &File) -> io::Result<()> {
    let temp_metadata = temp_file.metadata()?;
    if temp_metadata.uid() != metadata.uid() || temp_metadata.gid() != metadata.gid() {
        std::os::unix::fs::fchown(temp_file, Some(metadata.uid()), Some(metadata.gid()))
            .map_err(|_| io::Error::other("its owner or group cannot be kept"))?;
    }
    // On Linux these include ACLs and security labels. `temp_file` may have inherited an ACL that `original` lacks.
    let names: Vec<_> = original.list_xattr().into_iter().flatten().collect();
    for name in temp_file.list_xattr().into_iter().flatten() {
        if !names.contains(&name) {
            _ = temp_file.remove_xattr(name);
        }
    }
    for name in names {
        let Some(value) = original.get_xattr(&name)? else { continue };
        // Some attributes can be set only by the operating system.
        let is_system_attribute =
            ["security.", "com.apple."].iter().any(|prefix| name.to_string_lossy().starts_with(prefix));
        temp_file.set_xattr(&name, &value).or_else(|error| if is_system_attribute { Ok(()) } else { Err(error) })?;
    }
    #[cfg(target_os = "macos")]
    copy_access_list(original, temp_file)?;
    // The mode is set last, because a change of owner clears the set-id bits.
    if temp_file.metadata()?.mode() != metadata.mode() {
        temp_file.set_permissions(metadata.permissions())?;
    }
    Ok(())
}

/// Copies the ACL, which macOS does not expose as an extended attribute.
#[cfg(target_os = "macos")]
#[allow(unsafe_code)]
fn copy_access_list(original: &File, temp_file: &File) -> io::Result<()> {
    use rustix::fs::{CopyfileFlags, copyfile_state_alloc, copyfile_state_free, fcopyfile};

    let state = copyfile_state_alloc()?;
    // SAFETY: the state is new, and is freed once, after its only use.
    let result = unsafe {
        let result = fcopyfile(original, temp_file, state, CopyfileFlags::ACL);
        _ = copyfile_state_free(state);
        result
    };
    result.or_else(|error| if error == rustix::io::Errno::NOTSUP { Ok(()) } else { Err(error.into()) })
}

pub(crate) fn get_link_count(_: &File, metadata: &Metadata) -> io::Result<u64> {
    Ok(metadata.nlink())
}

/// Returns the device and the inode of `file`.
pub(crate) fn get_file_id(file: &File) -> io::Result<(u64, u64)> {
    file.metadata().map(|metadata| (metadata.dev(), metadata.ino()))
}

pub(crate) fn is_writable(path: &Path) -> bool {
    rustix::fs::access(path, rustix::fs::Access::WRITE_OK).is_ok()
}

/// Opens `path` for reading, or returns `None` if a process is known to have it open for writing.
pub(crate) fn try_open_without_writers(path: &Path) -> io::Result<Option<File>> {
    let (file, _) = quiver_os::open_file(path)?;
    // NFS and SMB also refuse a lease that their server has not delegated.
    #[cfg(target_os = "linux")]
    if is_read_lease_refused(&file) && quiver_os::is_local_filesystem(path) {
        return Ok(None);
    }
    Ok(Some(file))
}

/// Returns whether a read lease on `file` is refused, which Linux does if any process has the file open for writing. A
/// granted lease is released at once.
#[cfg(target_os = "linux")]
#[allow(unsafe_code)]
fn is_read_lease_refused(file: &File) -> bool {
    const F_SETSIG: libc::c_int = 10;
    let descriptor = std::os::fd::AsRawFd::as_raw_fd(file);
    // SAFETY: the descriptor is open, and each command takes one integer.
    unsafe {
        // A writer that breaks the lease would otherwise raise SIGIO, which terminates the process. SIGURG is ignored.
        if libc::fcntl(descriptor, F_SETSIG, libc::SIGURG) != 0 {
            return false;
        }
        if libc::fcntl(descriptor, libc::F_SETLEASE, libc::F_RDLCK) != 0 {
            return io::Error::last_os_error().kind() == io::ErrorKind::WouldBlock;
        }
        libc::fcntl(descriptor, libc::F_SETLEASE, libc::F_UNLCK);
    }
    false
}

/// Exchanges the two files, or renames `temp_path` over `path` on a filesystem that cannot, such as NFS.
pub(crate) fn replace_file(directory: &Dir, temp_path: &Path, path: &Path, current: File) -> io::Result<ReplaceMethod> {
    // NFS keeps an open file that is renamed over, under another name.
    drop(current);
    let exchanged = rustix::fs::renameat_with(
        directory,
        get_entry_name(temp_path),
        directory,
        get_entry_name(path),
        RenameFlags::EXCHANGE,
    );
    match exchanged {
        Ok(()) => Ok(ReplaceMethod::Exchange),
        Err(error) if is_unsupported(&error.into()) => {
            rename_file(directory, temp_path, path).map(|()| ReplaceMethod::Rename)
        }
        Err(error) => Err(error.into()),
    }
}

pub(crate) fn rename_file(directory: &Dir, from: &Path, to: &Path) -> io::Result<()> {
    directory.rename(get_entry_name(from), directory, get_entry_name(to))
}

/// Succeeds on the network and FUSE filesystems that cannot sync a directory.
pub(crate) fn sync_directory(directory: &Path) -> io::Result<()> {
    File::open(directory)?.sync_all().or_else(|error| if is_unsupported(&error) { Ok(()) } else { Err(error) })
}

fn is_unsupported(error: &io::Error) -> bool {
    // On macOS, ENOTSUP differs from EOPNOTSUPP.
    matches!(error.kind(), io::ErrorKind::InvalidInput | io::ErrorKind::Unsupported)
        || error.raw_os_error() == Some(libc::ENOTSUP)
}
