//! Keeping glibc's allocator from holding memory that is no longer in use.
#![allow(unsafe_code)]

/// Call it before any thread is started. Each would get an arena of its own, and large blocks would come to stay there.
pub fn limit_arenas() {
    #[cfg(target_env = "gnu")]
    for (parameter, value) in
        [(libc::M_ARENA_MAX, 2), (libc::M_MMAP_THRESHOLD, 1 << 20), (libc::M_TRIM_THRESHOLD, 2 << 20)]
    {
        // SAFETY: it takes no pointers, and these parameters only change where later allocations come from.
        unsafe { libc::mallopt(parameter, value) };
    }
}

pub fn give_back() {
    #[cfg(target_env = "gnu")]
    // SAFETY: it takes no pointers, and releases only pages that no allocation uses.
    unsafe {
        libc::malloc_trim(0)
    };
}
