#![allow(unsafe_code)]

use windows_sys::Win32::System::Threading::{GetCurrentThread, SetThreadPriority, THREAD_PRIORITY_LOWEST};

pub(crate) fn lower_thread_priority() {
    // SAFETY: the pseudo-handle of the current thread is always valid.
    unsafe { SetThreadPriority(GetCurrentThread(), THREAD_PRIORITY_LOWEST) };
}

/// Does nothing, because the Windows heap releases free memory itself.
pub(crate) fn release_free_memory() {}

/// Does nothing, because large pages require a privilege that users lack.
pub(crate) fn use_huge_pages(_: std::ops::Range<usize>) {}
