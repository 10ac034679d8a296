//! The writer's end of one ring. Another process can write to all of it, so no position is used unmasked.

use std::sync::atomic::{
    AtomicU64,
    Ordering::{Acquire, Relaxed, Release},
};

use super::{arch, mapping::Journal, system};
use crate::journal::{Control, Header, RING_COUNT, RING_WORDS, UNREAD_WORDS, kind};

const RECORD_WORDS: u64 = 3;

#[derive(Clone, Copy)]
pub struct Ring {
    header: &'static Header,
    control: &'static Control,
    words: &'static [AtomicU64; RING_WORDS],
}

impl Ring {
    /// Takes the first free ring, so that the pages of threads that have exited are used again.
    pub fn claim(journal: &'static Journal, tid: u64) -> Option<Ring> {
        let header = &journal.header;
        for index in 0..RING_COUNT {
            let control = &journal.controls[index];
            if control.tid.load(Relaxed) == 0 && control.tid.compare_exchange(0, tid, Acquire, Relaxed).is_ok() {
                let ring = Ring { header, control, words: &journal.rings[index] };
                ring.publish_activity(0);
                header.rings_used.fetch_max(index as u64 + 1, Release);
                ring.append(kind::OWNER, tid, &[]);
                return Some(ring);
            }
        }
        header.threads_without_ring.fetch_add(1, Relaxed);
        None
    }

    pub fn release(self) {
        self.publish_activity(0);
        self.append(kind::OWNER, 0, &[]);
        self.control.tid.store(0, Release);
    }

    #[inline(always)]
    pub fn publish_activity(self, id: u64) {
        self.control.activity.store(id, Release);
    }

    #[inline(always)]
    pub fn is_full(self) -> bool {
        !self.has_room(self.control.head.load(Relaxed), RECORD_WORDS)
    }

    #[inline(always)]
    pub fn count_dropped(self, records: u64) {
        self.control.count_dropped(|dropped| arch::add_unlocked(dropped, records));
    }

    /// `name` has at most `MAX_NAME_BYTES`.
    #[inline(always)]
    pub fn append(self, kind: u8, id: u64, name: &[u8]) {
        let mut head = self.control.head.load(Relaxed);
        if !self.has_room(head, RECORD_WORDS + name.len().div_ceil(8) as u64) {
            return self.count_dropped(1);
        }
        let mut push = |word| {
            self.words[head as usize % RING_WORDS].store(word, Relaxed);
            head = head.wrapping_add(1);
        };
        push(u64::from(kind) | (name.len() as u64) << 8 | self.control.dropped.load(Relaxed) << 32);
        push(system::now());
        push(id);
        let (whole_words, rest) = name.as_chunks();
        whole_words.iter().for_each(|&bytes| push(u64::from_le_bytes(bytes)));
        if !rest.is_empty() {
            push(rest.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte)));
        }
        self.control.publish(head);
    }

    #[inline(always)]
    fn has_room(self, head: u64, words: u64) -> bool {
        let capacity = if self.header.is_read.load(Relaxed) == 0 { UNREAD_WORDS } else { RING_WORDS };
        self.control.has_room(head, words, capacity)
    }
}
