//! The memfd that holds a journal, and its mappings.
#![allow(unsafe_code)]

use std::{
    ffi::{c_int, c_void},
    mem::offset_of,
    ptr,
    sync::atomic::AtomicU64,
};

use super::system::Descriptor;
use crate::journal::{BYTES, CONTROLS_OFFSET, Control, Header, NAME, RING_COUNT, RING_WORDS, RINGS_OFFSET};

const PAGE_BYTES: usize = 4096;

#[repr(C)]
pub struct Journal {
    pub header: Header,
    _padding: [AtomicU64; (CONTROLS_OFFSET - size_of::<Header>()) / 8],
    pub controls: [Control; RING_COUNT],
    pub rings: [[AtomicU64; RING_WORDS]; RING_COUNT],
}

const _: () = assert!(offset_of!(Journal, rings) == RINGS_OFFSET && size_of::<Journal>() == BYTES);

/// An empty journal. Dropping this closes the file, and leaves it mapped for good.
pub struct JournalFile {
    pub file: Descriptor,
    pub journal: &'static Journal,
}

impl JournalFile {
    pub fn create() -> Option<JournalFile> {
        let file = sealed_file()?;
        // Under `mlockall(MCL_FUTURE)` the kernel would fill all of a mapping that can be accessed.
        let base = map(&file, BYTES, libc::PROT_NONE)?;
        // SAFETY: these affect only the new mapping. It cannot shrink, and holds nothing but atomics.
        unsafe {
            libc::munlock(base, BYTES);
            libc::madvise(base, BYTES, libc::MADV_DONTDUMP);
            if libc::mprotect(base, BYTES, libc::PROT_READ | libc::PROT_WRITE) != 0 {
                libc::munmap(base, BYTES);
                return None;
            }
            Some(JournalFile { file, journal: &*base.cast() })
        }
    }

    /// The kernel tells a recorder of each new mapping of code.
    pub fn map_as_code(&self) {
        map(&self.file, PAGE_BYTES, libc::PROT_READ | libc::PROT_EXEC);
    }

    /// # Safety
    /// Nothing may use `journal` afterwards.
    pub unsafe fn discard(&self) {
        // SAFETY: the caller's promise.
        unsafe { libc::munmap(ptr::from_ref(self.journal).cast_mut().cast(), BYTES) };
    }
}

fn sealed_file() -> Option<Descriptor> {
    let name: [u8; NAME.len() + 1] = const { super::system::with_nul(NAME) };
    let mut size_limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: the pointers are to locals, and `name` ends with a NUL.
    unsafe {
        // Growing a file past the limit raises SIGXFSZ, which kills.
        if libc::getrlimit(libc::RLIMIT_FSIZE, &mut size_limit) != 0 || size_limit.rlim_cur < BYTES as u64 {
            return None;
        }
        let flags = libc::MFD_CLOEXEC | libc::MFD_ALLOW_SEALING;
        let file = Descriptor::own(libc::syscall(libc::SYS_memfd_create, name.as_ptr(), flags) as c_int)?;
        let seals = libc::F_SEAL_SHRINK | libc::F_SEAL_GROW | libc::F_SEAL_SEAL;
        (libc::ftruncate(file.raw(), BYTES as i64) == 0 && libc::fcntl(file.raw(), libc::F_ADD_SEALS, seals) == 0)
            .then_some(file)
    }
}

fn map(file: &Descriptor, len: usize, access: c_int) -> Option<*mut c_void> {
    // SAFETY: the kernel chooses the address, so no existing memory is affected.
    unsafe {
        let base = libc::mmap(ptr::null_mut(), len, access, libc::MAP_SHARED, file.raw(), 0);
        if base == libc::MAP_FAILED {
            return None;
        }
        libc::madvise(base, len, libc::MADV_DONTFORK);
        Some(base)
    }
}
