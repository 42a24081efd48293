mod access_list;
mod streams;

use std::fs::{self, File, FileTimes, Metadata, OpenOptions};
use std::io;
use std::os::windows::ffi::OsStrExt;
use std::os::windows::fs::{FileTimesExt, MetadataExt, OpenOptionsExt};
use std::path::Path;
use std::time::Duration;

use cap_std::fs::{Dir, OpenOptionsExt as _};
use windows_sys::Win32::Foundation::{
    ERROR_ACCESS_DENIED, ERROR_CALL_NOT_IMPLEMENTED, ERROR_INVALID_FUNCTION, ERROR_INVALID_PARAMETER,
    ERROR_NOT_SUPPORTED, ERROR_SHARING_VIOLATION, GENERIC_WRITE,
};
use windows_sys::Win32::Storage::FileSystem::{DELETE, FILE_ATTRIBUTE_ENCRYPTED, FILE_SHARE_DELETE, FILE_SHARE_READ};

use super::{ReplaceMethod, get_entry_name};

/// Creates `path` with the original's EFS encryption, access list and named streams.
pub(crate) fn create_temp_file(
    directory: &Dir,
    path: &Path,
    original: &File,
    original_path: &Path,
) -> io::Result<File> {
    let encryption = original.metadata()?.file_attributes() & FILE_ATTRIBUTE_ENCRYPTED;
    let mut options = cap_std::fs::OpenOptions::new();
    // The file is not shared, because a handle opened before the access list is set would keep its rights.
    options.write(true).create_new(true).share_mode(0).attributes(encryption);
    let temp_file = directory.open_with(get_entry_name(path), &options)?.into_std();
    if temp_file.metadata()?.file_attributes() & encryption != encryption {
        return Err(io::Error::other("its EFS encryption cannot be kept"));
    }
    let add_context =
        |attribute, error: io::Error| io::Error::new(error.kind(), format!("its {attribute} cannot be kept: {error}"));
    access_list::copy_access_list(original, &temp_file, path).map_err(|error| add_context("access list", error))?;
    streams::copy_named_streams(original_path, path).map_err(|error| add_context("named streams", error))?;
    Ok(temp_file)
}

/// Removes `path` by its full path, because a `Dir` turns `\\?\UNC\…` into a relative one. The directory cannot be
/// moved while it is open.
pub(crate) fn remove_file(_: &Dir, path: &Path) -> io::Result<()> {
    fs::remove_file(path)
}

/// Copies the creation time and the attributes in `metadata`, whose permissions include hidden and system.
pub(crate) fn copy_attributes(_original: &File, metadata: &Metadata, temp_file: &File) -> io::Result<()> {
    temp_file.set_times(FileTimes::new().set_created(metadata.created()?))?;
    temp_file.set_permissions(metadata.permissions())
}

pub(crate) fn get_link_count(file: &File, _: &Metadata) -> io::Result<u64> {
    Ok(winapi_util::file::information(file)?.number_of_links())
}

/// Returns the volume's serial number and the index of `file`. A creation time would not do, because a filesystem that
/// has none reports the mtime instead.
pub(crate) fn get_file_id(file: &File) -> io::Result<(u64, u64)> {
    let information = winapi_util::file::information(file)?;
    Ok((information.volume_serial_number(), information.file_index()))
}

/// Returns whether `path` may be written and deleted. Without the right to delete it the rename would fail, and a
/// temporary file with the same access list could not be removed.
pub(crate) fn is_writable(path: &Path) -> bool {
    let opened = OpenOptions::new().access_mode(GENERIC_WRITE | DELETE).open(path);
    !opened.is_err_and(|error| error.kind() == io::ErrorKind::PermissionDenied)
}

/// Opens `path` for reading, or returns `None` if a process has it open for writing. No process can open it for
/// writing until the result is dropped.
pub(crate) fn try_open_without_writers(path: &Path) -> io::Result<Option<File>> {
    match OpenOptions::new().read(true).share_mode(FILE_SHARE_READ | FILE_SHARE_DELETE).open(path) {
        Err(error) if has_error_code(&error, &[ERROR_SHARING_VIOLATION]) => Ok(None),
        file => Ok(Some(quiver_os::require_regular_file(file?)?.0)),
    }
}

/// Renames `temp_path` over `path` while `current` still excludes writers. Only NTFS can replace an open file, so
/// elsewhere `current` is closed first.
pub(crate) fn replace_file(directory: &Dir, temp_path: &Path, path: &Path, current: File) -> io::Result<ReplaceMethod> {
    if fs::rename(temp_path, path).is_err() {
        let fingerprint = |metadata: Metadata| (metadata.creation_time(), metadata.last_write_time(), metadata.len());
        let expected = fingerprint(current.metadata()?);
        drop(current);
        retry_while_busy(|| {
            if fingerprint(path.symlink_metadata()?) != expected {
                return Err(io::Error::other(crate::FileError::ConcurrentWrite));
            }
            rename_file(directory, temp_path, path)
        })?;
    }
    Ok(ReplaceMethod::Rename)
}

/// Renames `from` to `to` by their full paths, for the reason given at [`remove_file`].
pub(crate) fn rename_file(_: &Dir, from: &Path, to: &Path) -> io::Result<()> {
    fs::rename(from, to)
}

/// Retries `rename`, because virus scanners and indexers briefly open each new file without `FILE_SHARE_DELETE`.
fn retry_while_busy(rename: impl Fn() -> io::Result<()>) -> io::Result<()> {
    for delay_ms in [5, 20, 80, 300, 600] {
        match rename() {
            Err(error) if has_error_code(&error, &[ERROR_ACCESS_DENIED, ERROR_SHARING_VIOLATION]) => {
                std::thread::sleep(Duration::from_millis(delay_ms));
            }
            result => return result,
        }
    }
    rename().map_err(|error| io::Error::other(format!("another program may have it open: {error}")))
}

/// Does nothing, because NTFS journals a rename itself and a directory cannot be flushed.
pub(crate) fn sync_directory(_: &Path) -> io::Result<()> {
    Ok(())
}

/// Returns whether `error` means that the filesystem lacks the feature. A network share cannot be queried in advance.
fn is_unsupported(error: &io::Error) -> bool {
    has_error_code(
        error,
        &[ERROR_INVALID_FUNCTION, ERROR_NOT_SUPPORTED, ERROR_INVALID_PARAMETER, ERROR_CALL_NOT_IMPLEMENTED],
    )
}

fn has_error_code(error: &io::Error, codes: &[u32]) -> bool {
    error.raw_os_error().is_some_and(|code| codes.contains(&(code as u32)))
}

/// Returns the existing file `path` as NUL-terminated UTF-16, in the form that may exceed 260 characters.
fn to_wide_path(path: &Path) -> io::Result<Vec<u16>> {
    Ok(path.canonicalize()?.as_os_str().encode_wide().chain([0]).collect())
}
