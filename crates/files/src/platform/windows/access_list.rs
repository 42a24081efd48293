//! Copies a file's access control list (DACL) to another file.

#![allow(unsafe_code)]

use std::fs::File;
use std::io;
use std::os::windows::io::AsRawHandle;
use std::path::Path;

use windows_sys::Win32::Security::{
    DACL_SECURITY_INFORMATION, GetKernelObjectSecurity, SE_DACL_AUTO_INHERIT_REQ, SE_DACL_AUTO_INHERITED,
    SE_DACL_PRESENT, SE_DACL_PROTECTED, SetFileSecurityW,
};

use super::{is_unsupported, to_wide_path};

/// Copies the DACL of `original` to `temp_file`, which is at `temp_path`. Sets nothing if it has inherited the same
/// list, because a network share may forbid setting one.
pub(super) fn copy_access_list(original: &File, temp_file: &File, temp_path: &Path) -> io::Result<()> {
    let expected = match Descriptor::from_file(original) {
        Err(error) if is_unsupported(&error) => return Ok(()),
        expected => expected?,
    };
    let is_same = || Descriptor::from_file(temp_file).map(|actual| actual.get_dacl() == expected.get_dacl());
    if is_same()? {
        return Ok(());
    }
    expected.apply(temp_path)?;
    if is_same()? { Ok(()) } else { Err(io::Error::other("the filesystem stored a different access list")) }
}

/// A self-relative security descriptor, in words because it has to be aligned.
struct Descriptor(Vec<u32>);

impl Descriptor {
    fn from_file(file: &File) -> io::Result<Descriptor> {
        let mut words = vec![0u32; 256];
        loop {
            let buffer = words.as_mut_ptr().cast();
            let size = 4 * words.len() as u32;
            let mut required_size = 0;
            let handle = file.as_raw_handle();
            // SAFETY: the file is open, and the buffer is of the size given.
            match unsafe {
                GetKernelObjectSecurity(handle, DACL_SECURITY_INFORMATION, buffer, size, &mut required_size)
            } {
                0 if required_size > size => words.resize(required_size.div_ceil(4) as usize, 0),
                0 => return Err(io::Error::last_os_error()),
                _ => return Ok(Descriptor(words)),
            }
        }
    }

    /// Sets the DACL of `path`. `SetSecurityInfo` would inherit from the directory again, and so expose a file that was
    /// moved from a private one.
    fn apply(&self, path: &Path) -> io::Result<()> {
        let path = to_wide_path(path)?;
        let mut words = self.0.clone();
        // Without this request, Windows clears `SE_DACL_AUTO_INHERITED`.
        if self.has_control_flag(SE_DACL_AUTO_INHERITED) {
            words[0] |= u32::from(SE_DACL_AUTO_INHERIT_REQ) << 16;
        }
        // SAFETY: the path ends in NUL, and the descriptor is whole.
        match unsafe { SetFileSecurityW(path.as_ptr(), DACL_SECURITY_INFORMATION, words.as_mut_ptr().cast()) } {
            0 => Err(io::Error::last_os_error()),
            _ => Ok(()),
        }
    }

    fn has_control_flag(&self, control: u16) -> bool {
        (self.0[0] >> 16) as u16 & control != 0
    }

    /// Returns whether the DACL is protected, and its entries without trailing padding. `None` means that there is no
    /// DACL, which allows all access.
    fn get_dacl(&self) -> Option<(bool, &[u32])> {
        let start = self.0[4] as usize / 4;
        if start == 0 || !self.has_control_flag(SE_DACL_PRESENT) {
            return None;
        }
        let count = self.0[start + 1] as u16;
        let entries = &self.0[start + 2..];
        // The upper half of an entry's first word is its size in bytes.
        let end = (0..count).fold(0, |offset, _| offset + (entries[offset] >> 16) as usize / 4);
        Some((self.has_control_flag(SE_DACL_PROTECTED), &entries[..end]))
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;
    use crate::WriteAccess;
    use crate::access::AccessChecker;

    #[test]
    fn temp_file_has_original_dacl_before_first_write() {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("private");
        let temp_path = directory.path().join("temp");
        fs::write(&path, "text").unwrap();
        let read_descriptor = |path: &Path| Descriptor::from_file(&File::open(path).unwrap()).unwrap();
        let inherited = read_descriptor(&path);
        // D:P(A;;FA;;;AU)
        let (header, list) = ([0x9004_0001, 0, 0, 0, 20], [0x1c_0002, 1, 0x14_0000, 0x1f_01ff, 0x101, 0x500_0000, 11]);
        Descriptor([&header[..], &list].concat()).apply(&path).unwrap();
        assert_ne!(read_descriptor(&path).get_dacl(), inherited.get_dacl());

        let directory = AccessChecker::new(&WriteAccess::Unrestricted).open_parent_directory(&path).unwrap();
        drop(crate::platform::create_temp_file(&directory, &temp_path, &File::open(&path).unwrap(), &path).unwrap());
        assert_eq!(read_descriptor(&temp_path).get_dacl(), read_descriptor(&path).get_dacl());
    }
}
