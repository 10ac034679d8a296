//! The buffer that the kernel writes an event's records to.
#![allow(unsafe_code)]

use std::{
    io,
    os::fd::{AsFd, BorrowedFd},
    ptr, slice,
    sync::atomic::{AtomicU64, Ordering},
};

use rustix::mm::{MapFlags, ProtFlags, mmap, munmap};

use crate::event::Event;

const HEAD_OFFSET: usize = 1024;
const TAIL_OFFSET: usize = 1032;
const RECORD_HEADER_BYTES: usize = 8;

pub struct Ring {
    event: Event,
    /// The control page, and after it the data.
    base: *mut u8,
    page_len: usize,
    data_len: usize,
    /// A record that wraps around is put together here.
    wrapped: Vec<u8>,
}

// SAFETY: the mapping belongs to the process, and only the owner of the ring reads it.
unsafe impl Send for Ring {}

impl Ring {
    /// `data_len` must be a power of two. It gets a page at least.
    pub fn new(event: Event, data_len: usize) -> io::Result<Ring> {
        let (page_len, access) = (rustix::param::page_size(), ProtFlags::READ | ProtFlags::WRITE);
        let data_len = data_len.max(page_len);
        // SAFETY: the kernel chooses the address, so no existing memory is affected.
        let base = unsafe { mmap(ptr::null_mut(), page_len + data_len, access, MapFlags::SHARED, &event, 0) }?;
        Ok(Ring { event, base: base.cast(), page_len, data_len, wrapped: Vec::new() })
    }

    pub fn capacity(&self) -> usize {
        self.data_len
    }

    pub fn bytes_read(&self) -> u64 {
        self.cursor(TAIL_OFFSET).load(Ordering::Relaxed)
    }

    /// Passes each record that is in the ring now to `visit`, and frees its space. Returns the room that
    /// was left just before that: a record longer than this may have been lost.
    pub fn drain(&mut self, mut visit: impl FnMut(&[u8])) -> usize {
        let head = self.cursor(HEAD_OFFSET).load(Ordering::Acquire);
        let mut tail = self.cursor(TAIL_OFFSET).load(Ordering::Relaxed);
        let first = tail;
        let mut wrapped = std::mem::take(&mut self.wrapped);
        while tail < head {
            // Records are multiples of 8 bytes, so a header never wraps.
            let header = self.written(tail, RECORD_HEADER_BYTES);
            let len = usize::from(u16::from_ne_bytes([header[6], header[7]])).max(RECORD_HEADER_BYTES);
            let mut record = self.written(tail, len);
            if record.len() < len {
                wrapped.clear();
                wrapped.extend_from_slice(record);
                wrapped.extend_from_slice(self.written(0, len - record.len()));
                record = &wrapped;
            }
            visit(record);
            tail += len as u64;
        }
        let used = self.cursor(HEAD_OFFSET).load(Ordering::Relaxed) - first;
        self.cursor(TAIL_OFFSET).store(head, Ordering::Release);
        self.wrapped = wrapped;
        self.data_len.saturating_sub(used as usize)
    }

    fn cursor(&self, offset: usize) -> &AtomicU64 {
        // SAFETY: the control page is mapped for as long as `self`, and both cursors are aligned words in it.
        unsafe { AtomicU64::from_ptr(self.base.add(offset).cast()) }
    }

    /// Up to `len` bytes at a position between the tail and the head, as far as they lie together.
    fn written(&self, position: u64, len: usize) -> &[u8] {
        let start = position as usize % self.data_len;
        // SAFETY: the range is inside the mapping, and the kernel does not write there until the tail has passed it.
        unsafe { slice::from_raw_parts(self.base.add(self.page_len + start), len.min(self.data_len - start)) }
    }
}

impl AsFd for Ring {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.event.as_fd()
    }
}

impl Drop for Ring {
    fn drop(&mut self) {
        // SAFETY: this is the mapping that `new` made, and no reference into it outlives `self`.
        _ = unsafe { munmap(self.base.cast(), self.page_len + self.data_len) };
    }
}
