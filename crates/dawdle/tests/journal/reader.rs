//! Stands in for a recorder, inside the process.
#![allow(unsafe_code)]

use std::{
    fs,
    sync::atomic::{AtomicU64, Ordering::SeqCst},
};

use dawdle::journal::{CONTROLS_OFFSET, Control, Header, NAME, RING_COUNT, RING_WORDS, RINGS_OFFSET};

#[derive(Debug)]
pub struct Record {
    pub kind: u8,
    pub dropped: u64,
    pub time: u64,
    pub id: u64,
    pub name: Vec<u8>,
}

#[derive(Clone, Copy)]
pub struct Reader {
    pub header: &'static Header,
    pub controls: &'static [Control; RING_COUNT],
    pub rings: &'static [[AtomicU64; RING_WORDS]; RING_COUNT],
}

/// The addresses of the process's mappings of journals that have this access, such as `rw-s`.
pub fn mappings(access: &str) -> Vec<usize> {
    let maps = fs::read_to_string("/proc/self/maps").unwrap();
    let lines = maps.lines().filter(|line| line.contains(NAME) && line.contains(access));
    lines.map(|line| usize::from_str_radix(line.split('-').next().unwrap(), 16).unwrap()).collect()
}

impl Reader {
    /// Has the journal made if need be, and does not mark it as read.
    pub fn find() -> Reader {
        dawdle::set_activity(dawdle::activity());
        let [base] = mappings("rw-s")[..] else { panic!("expected exactly one journal") };
        // SAFETY: this is the journal's layout, which is all atomics, and it stays mapped.
        unsafe {
            Reader {
                header: &*(base as *const _),
                controls: &*((base + CONTROLS_OFFSET) as *const _),
                rings: &*((base + RINGS_OFFSET) as *const _),
            }
        }
    }

    /// Marks the journal as read, and skips what the first ring holds.
    pub fn attach() -> Reader {
        let reader = Reader::find();
        reader.header.is_read.store(1, SeqCst);
        reader.take(0);
        reader
    }

    pub fn take(self, ring: usize) -> Vec<Record> {
        let control = &self.controls[ring];
        let (mut tail, head) = (control.reader.tail.load(SeqCst), control.head.load(SeqCst));
        let mut records = Vec::new();
        while tail != head {
            let mut next = || {
                let word = self.rings[ring][tail as usize % RING_WORDS].load(SeqCst);
                tail = tail.wrapping_add(1);
                word
            };
            let (tag, time, id) = (next(), next(), next());
            let name_len = usize::from((tag >> 8) as u8);
            let name = (0..name_len.div_ceil(8)).flat_map(|_| next().to_le_bytes()).take(name_len).collect();
            records.push(Record { kind: tag as u8, dropped: tag >> 32, time, id, name });
        }
        control.reader.tail.store(head, SeqCst);
        records
    }

    pub fn take_kinds_and_ids(self, ring: usize) -> Vec<(u8, u64)> {
        self.take(ring).iter().map(|record| (record.kind, record.id)).collect()
    }
}
