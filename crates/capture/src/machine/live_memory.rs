//! The memory of a thread that is not running, read from outside.

use std::{cell::RefCell, fs::File, os::unix::fs::FileExt};

use dawdle_events::StackCopy;
use dawdle_unwind::{Memory, arch::PAGE_BYTES};

/// Copies the pages that a walk asks for.
pub(crate) struct LiveMemory {
    file: Option<File>,
    pages: RefCell<StackCopy>,
}

impl LiveMemory {
    pub fn of(tid: u32) -> LiveMemory {
        LiveMemory { file: File::open(format!("/proc/{tid}/mem")).ok(), pages: RefCell::default() }
    }
}

impl Memory for LiveMemory {
    fn word(&self, address: u64) -> Option<u64> {
        let mut pages = self.pages.borrow_mut();
        for start in [address, address.checked_add(7)?].map(|byte| byte - byte % PAGE_BYTES) {
            if pages.bytes_at(start).is_none() {
                let mut page = vec![0; PAGE_BYTES as usize];
                self.file.as_ref()?.read_exact_at(&mut page, start).ok()?;
                pages.add(start, page);
            }
        }
        pages.word(address)
    }
}
