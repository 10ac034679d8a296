//! The journal's layout, which the recorder reads. It is no part of the library's API.
//!
//! A process has one sealed memfd: a [`Header`], [`RING_COUNT`] [`Control`]s from [`CONTROLS_OFFSET`], and as many rings
//! of [`RING_WORDS`] words from [`RINGS_OFFSET`]. Each ring has one writer, a thread, and one reader.

use crate::atomic::{
    AtomicU64,
    Ordering::{Acquire, Release},
    fence,
};

/// The memfd's name. Its first page is also mapped as code, because that is what the kernel tells a recorder of.
pub const NAME: &str = "dawdle-journal";
/// Names an abstract Unix stream socket, to which the memfd is sent so that even a brief process is heard.
pub const SOCKET_VARIABLE: &str = "DAWDLE_SOCKET";
pub const MAGIC: u64 = u64::from_le_bytes(*b"dawdleJ1");

pub const RING_COUNT: usize = 4096;
pub const RING_WORDS: usize = 1 << 17;
/// What a ring takes while no recorder is known to be there: enough to bridge the moment until one has attached.
pub const UNREAD_WORDS: usize = 1 << 10;
pub const CONTROLS_OFFSET: usize = 4096;
pub const RINGS_OFFSET: usize = CONTROLS_OFFSET + RING_COUNT * size_of::<Control>();
pub const BYTES: usize = RINGS_OFFSET + RING_COUNT * RING_WORDS * 8;
/// A request's name is cut at this many bytes.
pub const MAX_NAME_BYTES: usize = 128;

#[repr(C)]
pub struct Header {
    pub magic: AtomicU64,
    /// From the thread pointer to the word that holds the activity, the same in every thread.
    pub activity_offset: AtomicU64,
    /// On the process's `CLOCK_MONOTONIC`, like the times in records.
    pub created: AtomicU64,
    /// How many rings have ever had a thread.
    pub rings_used: AtomicU64,
    /// Threads that found no free ring, and record nothing.
    pub threads_without_ring: AtomicU64,
    /// Not 0 while a recorder reads the journal, or is expected to.
    pub is_read: AtomicU64,
}

/// Positions count words from the ring's first use, through all its owners.
#[repr(C, align(128))]
pub struct Control {
    /// The end of the records written; stored with release ordering.
    pub head: AtomicU64,
    /// How many records did not fit.
    pub dropped: AtomicU64,
    /// The owner's activity, even while records are dropped.
    pub activity: AtomicU64,
    /// The owner's id in its own PID namespace; 0 while the ring is free.
    pub tid: AtomicU64,
    /// The reader's own: the end of the records that it has taken. It is kept off the writer's cache line.
    pub reader: Reader,
}

/// All that orders the two ends of a ring. `tests/ordering.rs` checks it.
impl Control {
    /// Whether so many more words can be written at `head`.
    #[inline(always)]
    pub fn has_room(&self, head: u64, words: u64, capacity: usize) -> bool {
        head.wrapping_add(words).wrapping_sub(self.reader.tail.load(Acquire)) <= capacity as u64
    }

    #[inline(always)]
    pub fn publish(&self, head: u64) {
        self.head.store(head, Release);
    }

    #[inline(always)]
    pub fn count_dropped(&self, add: impl FnOnce(&AtomicU64)) {
        fence(Release);
        add(&self.dropped);
    }

    /// The head is past every record that was written before those dropped.
    pub fn dropped_and_head(&self) -> (u64, u64) {
        (self.dropped.load(Acquire), self.head.load(Acquire))
    }

    pub fn free(&self, tail: u64) {
        self.reader.tail.store(tail, Release);
    }
}

#[repr(C, align(64))]
pub struct Reader {
    /// A record fits if it ends at most [`RING_WORDS`] after this, or [`UNREAD_WORDS`] while the journal is not read.
    pub tail: AtomicU64,
}

/// A record is three words, which may wrap: a tag, the time and an id. The tag has the kind in its low byte, the length
/// of a name in the next, and in its high 32 bits the low ones of `dropped` as it was then, which shows a gap.
pub mod kind {
    /// The thread now works for the id.
    pub const ACTIVITY: u8 = 1;
    /// The name follows, padded to whole words.
    pub const BEGIN: u8 = 2;
    pub const END: u8 = 3;
    /// The thread has made the id's future ready to be polled again.
    pub const WAKE: u8 = 4;
    /// The ring has a new owner, which has no activity; the id is its `tid`, or 0 when the owner exits.
    pub const OWNER: u8 = 5;
}
