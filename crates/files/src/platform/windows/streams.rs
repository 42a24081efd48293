//! Copies a file's named streams to another file.

#![allow(unsafe_code)]

use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::os::windows::ffi::OsStringExt;
use std::path::Path;

use windows_sys::Win32::Foundation::{ERROR_HANDLE_EOF, INVALID_HANDLE_VALUE};
use windows_sys::Win32::Storage::FileSystem::{
    FindClose, FindFirstStreamW, FindNextStreamW, FindStreamInfoStandard, WIN32_FIND_STREAM_DATA,
};

use super::{has_error_code, is_unsupported, to_wide_path};

/// Copies the named streams of `original` to `temp_file`. `CopyFileEx` would also copy the old content, and may change
/// the access list of `temp_file`.
pub(super) fn copy_named_streams(original: &Path, temp_file: &Path) -> io::Result<()> {
    for name in list_stream_names(original)?.iter().filter(|&name| name != "::$DATA") {
        let get_stream_path = |file: &Path| OsString::from_iter([file.as_os_str(), name]);
        let mut copy = File::create(get_stream_path(temp_file))?;
        io::copy(&mut File::open(get_stream_path(original))?, &mut copy)?;
        copy.sync_all()?;
    }
    Ok(())
}

/// Returns the streams of `path`, each as `:NAME:$DATA`.
fn list_stream_names(path: &Path) -> io::Result<Vec<OsString>> {
    let path = to_wide_path(path)?;
    let mut stream_data = WIN32_FIND_STREAM_DATA::default();
    let mut names = Vec::new();
    let is_end = |error: &io::Error| has_error_code(error, &[ERROR_HANDLE_EOF]);
    // SAFETY: the path ends in NUL, and `stream_data` is of the type that this level fills.
    let search = unsafe { FindFirstStreamW(path.as_ptr(), FindStreamInfoStandard, (&raw mut stream_data).cast(), 0) };
    if search == INVALID_HANDLE_VALUE {
        let error = io::Error::last_os_error();
        return if is_end(&error) || is_unsupported(&error) { Ok(names) } else { Err(error) };
    }
    let error = loop {
        names.extend(stream_data.cStreamName.split(|&unit| unit == 0).next().map(OsString::from_wide));
        // SAFETY: the search is open, and `stream_data` is as above.
        if unsafe { FindNextStreamW(search, (&raw mut stream_data).cast()) } == 0 {
            break io::Error::last_os_error();
        }
    };
    // SAFETY: the search is open, and is not used again.
    unsafe { FindClose(search) };
    if is_end(&error) { Ok(names) } else { Err(error) }
}
