//! The buffer that the kernel writes records to. Reading it allocates nothing.
#![allow(unsafe_code)]

use std::{
    io,
    os::fd::{AsRawFd, OwnedFd},
    process, ptr, slice,
    sync::atomic::{AtomicU64, Ordering},
};

use super::abi::Header;

const HEAD_WORD: usize = 1024 / 8;
const TAIL_WORD: usize = 1032 / 8;
/// A record's size is a 16-bit count of bytes.
pub const MAX_RECORD_WORDS: usize = (1 << 16) / 8;

pub struct Ring {
    /// The control page, and after it the data.
    base: *mut u64,
    page_bytes: usize,
    words: usize,
    /// A fork does not copy the mapping.
    mapped_in: u32,
}

// SAFETY: the mapping belongs to the process, not to a thread.
unsafe impl Send for Ring {}

impl Ring {
    /// `bytes` must be a power of two. It gets a page at least.
    pub fn map(event: &OwnedFd, bytes: usize) -> io::Result<Ring> {
        // SAFETY: this only reads a number.
        let page_bytes = unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize;
        let bytes = bytes.max(page_bytes);
        let (len, access) = (page_bytes + bytes, libc::PROT_READ | libc::PROT_WRITE);
        // SAFETY: the kernel chooses the address, so no existing memory is affected.
        match unsafe { libc::mmap(ptr::null_mut(), len, access, libc::MAP_SHARED, event.as_raw_fd(), 0) } {
            libc::MAP_FAILED => Err(io::Error::last_os_error()),
            base => Ok(Ring { base: base.cast(), page_bytes, words: bytes / 8, mapped_in: process::id() }),
        }
    }

    /// Shows what is in the ring, before and after its end, and frees that space. Only for the process that mapped it.
    pub fn consume(&mut self, mut read: impl FnMut([&[u64]; 2])) {
        // A ring that filled up during a slow read, and stayed full, would never wake anyone again.
        if self.consume_once(&mut read) > self.words / 2 {
            self.consume_once(&mut read);
        }
    }

    /// Returns how many words came meanwhile.
    fn consume_once(&mut self, read: &mut impl FnMut([&[u64]; 2])) -> usize {
        // SAFETY: the control page is mapped for as long as `self`, and both cursors are aligned words in it.
        let [head, tail] = [HEAD_WORD, TAIL_WORD].map(|word| unsafe { AtomicU64::from_ptr(self.base.add(word)) });
        let (from, to) = (tail.load(Ordering::Relaxed), head.load(Ordering::Acquire));
        let (start, len) = (from as usize / 8 % self.words, (to.wrapping_sub(from) as usize / 8).min(self.words));
        let before_end = len.min(self.words - start);
        // SAFETY: both ranges are in the mapping, and the kernel does not write there until the tail has passed them.
        read(unsafe {
            let data = self.base.add(self.page_bytes / 8);
            [slice::from_raw_parts(data.add(start), before_end), slice::from_raw_parts(data, len - before_end)]
        });
        tail.store(to, Ordering::Release);
        head.load(Ordering::Relaxed).wrapping_sub(to) as usize / 8
    }
}

impl Drop for Ring {
    fn drop(&mut self) {
        if self.mapped_in == process::id() {
            // SAFETY: this is the mapping that `map` made, and no reference into it outlives `self`.
            unsafe { libc::munmap(self.base.cast(), self.page_bytes + self.words * 8) };
        }
    }
}

/// Visits each record's header and body. One that lies in both parts is put together in `joined`.
pub fn each_record([mut part, mut next]: [&[u64]; 2], joined: &mut [u64], mut visit: impl FnMut(Header, &[u64])) {
    loop {
        if part.is_empty() {
            (part, next) = (next, &[]);
        }
        let Some(header) = part.first().map(|&word| Header::unpack(word)) else { return };
        if let Some((record, rest)) = part.split_at_checked(header.words.max(1)) {
            visit(header, &record[1..]);
            part = rest;
        } else {
            let Some((end, rest)) = next.split_at_checked(header.words - part.len()) else { return };
            joined[..part.len()].copy_from_slice(part);
            joined[part.len()..header.words].copy_from_slice(end);
            visit(header, &joined[1..header.words]);
            (part, next) = (rest, &[]);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn records_are_whole_wherever_the_ring_ends() {
        let bodies = [vec![1], vec![], vec![2, 3, 4], vec![5, 6]];
        let header = |body: &Vec<u64>| Header { kind: 9, misc: 2, words: 1 + body.len() }.pack();
        let words: Vec<u64> = bodies.iter().flat_map(|body| [vec![header(body)], body.clone()].concat()).collect();
        for end in 0..=words.len() {
            let mut found = Vec::new();
            each_record(words.split_at(end).into(), &mut [0; 8], |_, body| found.push(body.to_vec()));
            assert_eq!(found, bodies, "ending at {end}");
        }
    }
}
