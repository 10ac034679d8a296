//! A thread's memory, read from outside.

use std::{
    cell::{OnceCell, RefCell},
    fs::File,
    io,
    os::unix::fs::FileExt,
};

use dawdle_events::StackCopy;
use dawdle_unwind::{Memory, arch::PAGE_BYTES};

/// Copies the pages that a walk asks for.
pub struct LiveMemory {
    tid: u32,
    file: OnceCell<io::Result<File>>,
    pages: RefCell<StackCopy>,
}

impl LiveMemory {
    pub fn of(tid: u32) -> LiveMemory {
        LiveMemory { tid, file: OnceCell::new(), pages: RefCell::default() }
    }

    fn file(&self) -> &io::Result<File> {
        self.file.get_or_init(|| File::open(format!("/proc/{}/mem", self.tid)))
    }

    pub(crate) fn is_refused(&self) -> bool {
        self.file().as_ref().is_err_and(|error| error.kind() == io::ErrorKind::PermissionDenied)
    }
}

impl Memory for LiveMemory {
    fn word(&self, address: u64) -> Option<u64> {
        let mut pages = self.pages.borrow_mut();
        if let Some(word) = pages.bytes_at(address).and_then(<[u8]>::first_chunk) {
            return Some(u64::from_le_bytes(*word));
        }
        for start in [address, address.checked_add(7)?].map(|byte| byte - byte % PAGE_BYTES) {
            if pages.bytes_at(start).is_none() {
                let mut page = vec![0; PAGE_BYTES as usize];
                self.file().as_ref().ok()?.read_exact_at(&mut page, start).ok()?;
                pages.add(start, page);
            }
        }
        pages.word(address)
    }

    fn uncached_word(&self, address: u64) -> Option<u64> {
        let mut word = [0; 8];
        self.file().as_ref().ok()?.read_exact_at(&mut word, address).ok()?;
        Some(u64::from_le_bytes(word))
    }
}
