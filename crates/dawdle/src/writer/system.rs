//! Small services of libc, in forms that neither allocate nor can be cancelled.
#![allow(unsafe_code)]

use std::ffi::c_int;

/// Nanoseconds on `CLOCK_MONOTONIC`.
#[inline(always)]
pub fn now() -> u64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the pointer is to a local.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC, &mut time) };
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

pub fn thread_id() -> u64 {
    // SAFETY: it takes no arguments and cannot fail.
    unsafe { libc::syscall(libc::SYS_gettid) as u64 }
}

pub const fn with_nul<const LEN: usize>(text: &str) -> [u8; LEN] {
    let mut bytes = [0; LEN];
    bytes.split_at_mut(LEN - 1).0.copy_from_slice(text.as_bytes());
    bytes
}

/// Puts `errno` back when dropped.
pub struct SavedErrno(c_int);

impl SavedErrno {
    pub fn new() -> SavedErrno {
        // SAFETY: libc gives the address of this thread's `errno`.
        SavedErrno(unsafe { *libc::__errno_location() })
    }
}

impl Drop for SavedErrno {
    fn drop(&mut self) {
        // SAFETY: as in `new`.
        unsafe { *libc::__errno_location() = self.0 };
    }
}

/// Like `OwnedFd`, whose `close` is a cancellation point.
pub struct Descriptor(c_int);

impl Descriptor {
    /// # Safety
    /// `result` is negative, or a descriptor that nothing else owns.
    pub unsafe fn own(result: c_int) -> Option<Descriptor> {
        (result >= 0).then(|| Descriptor(result))
    }

    pub fn raw(&self) -> c_int {
        self.0
    }
}

impl Drop for Descriptor {
    fn drop(&mut self) {
        // SAFETY: the descriptor is ours.
        unsafe { libc::syscall(libc::SYS_close, self.0) };
    }
}
