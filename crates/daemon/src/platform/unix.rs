/// Lowers this thread's priority enough to yield to queries, but not so much that a busy machine starves it.
#[cfg(target_os = "linux")]
pub(crate) fn lower_thread_priority() {
    _ = rustix::process::setpriority_process(Some(rustix::thread::gettid()), 12);
}

#[cfg(target_os = "macos")]
pub(crate) fn lower_thread_priority() {
    // SAFETY: the call takes two integers, and affects only this thread's scheduling.
    #[allow(unsafe_code)]
    unsafe {
        libc::pthread_set_qos_class_self_np(libc::qos_class_t::QOS_CLASS_UTILITY, 0);
    }
}

#[cfg(not(any(target_os = "linux", target_os = "macos")))]
pub(crate) fn lower_thread_priority() {}

/// Returns freed memory to the system. glibc retains about 2 bytes per entry that a crawl's threads have freed.
pub(crate) fn release_free_memory() {
    // SAFETY: the call takes an integer, and may be made from any thread at any time.
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    #[allow(unsafe_code)]
    unsafe {
        libc::malloc_trim(0);
    }
}

/// Backs `region` with huge pages. A name search skips between pages, so TLB misses dominate its time.
#[cfg(target_os = "linux")]
pub(crate) fn use_huge_pages(region: std::ops::Range<usize>) {
    const HUGE_PAGE_BYTES: usize = 2 << 20;
    const MADV_COLLAPSE: libc::c_int = 25;
    let start = region.start.next_multiple_of(HUGE_PAGE_BYTES);
    // SAFETY: this advice changes no content, and a kernel that lacks it refuses it.
    #[allow(unsafe_code)]
    unsafe {
        libc::madvise(
            start as *mut libc::c_void,
            region.end.saturating_sub(start) / HUGE_PAGE_BYTES * HUGE_PAGE_BYTES,
            MADV_COLLAPSE,
        );
    }
}

#[cfg(not(target_os = "linux"))]
pub(crate) fn use_huge_pages(_: std::ops::Range<usize>) {}
