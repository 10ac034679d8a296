//! A target's journal, mapped. The target may write anything to it at any time, so it is seen only as atomic words.
#![allow(unsafe_code)]

use std::{fs::File, io, ptr, sync::atomic::AtomicU64};

use dawdle::journal::{BYTES, CONTROLS_OFFSET, Control, Header, RING_COUNT, RING_WORDS, RINGS_OFFSET};
use rustix::{
    fs::{SealFlags, fcntl_get_seals},
    mm::{Advice, MapFlags, ProtFlags, madvise, mmap, munmap},
};

pub struct Shared(*mut u8);

impl Shared {
    /// Only a file that can never shrink is safe to map.
    pub fn map(file: &File) -> io::Result<Shared> {
        if !fcntl_get_seals(file)?.contains(SealFlags::SHRINK) || file.metadata()?.len() != BYTES as u64 {
            return Err(io::ErrorKind::InvalidData.into());
        }
        // SAFETY: the kernel chooses the address, so no existing memory is affected.
        let base =
            unsafe { mmap(ptr::null_mut(), BYTES, ProtFlags::READ | ProtFlags::WRITE, MapFlags::SHARED, file, 0) }?;
        // SAFETY: this is the mapping just made, and the advice does not change its contents.
        _ = unsafe { madvise(base, BYTES, Advice::LinuxDontDump) };
        Ok(Shared(base.cast()))
    }

    pub fn header(&self) -> &Header {
        // SAFETY: the mapping lives as long as `self` and is page-aligned, and any bytes are valid atomics.
        unsafe { &*self.0.cast() }
    }

    pub fn control(&self, ring: usize) -> &Control {
        // SAFETY: as for the header; the index is within the array.
        unsafe { &*self.0.add(CONTROLS_OFFSET).cast::<Control>().add(ring % RING_COUNT) }
    }

    pub fn words(&self, ring: usize) -> &[AtomicU64; RING_WORDS] {
        // SAFETY: as for the header; the index is within the array.
        unsafe { &*self.0.add(RINGS_OFFSET).cast::<[AtomicU64; RING_WORDS]>().add(ring % RING_COUNT) }
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        // SAFETY: this is the mapping that `map` made, and no reference into it outlives `self`.
        _ = unsafe { munmap(self.0.cast(), BYTES) };
    }
}
