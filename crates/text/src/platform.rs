//! The system's legacy code page.

/// Returns the ANSI code page.
#[cfg(windows)]
#[allow(unsafe_code)]
pub(crate) fn get_code_page() -> Option<u32> {
    // SAFETY: the function takes no arguments and cannot fail.
    Some(unsafe { windows_sys::Win32::Globalization::GetACP() })
}

/// Returns `None`, since only Windows has code pages.
#[cfg(not(windows))]
pub(crate) fn get_code_page() -> Option<u32> {
    None
}
