//! Which read from a socket brought a request.
//!
//! The kernel cannot tell, so it is judged: a request was brought by its thread's last read, if the thread had no
//! activity then, and began the request at once and before any other.

use dawdle_events::Origin;
use rustc_hash::FxHashMap;

/// From the read to the begin. It leaves time to parse a request, or to be preempted once.
const LONGEST_GAP_NS: u64 = 10_000_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Read {
    pub arrived: u64,
    pub time: u64,
}

/// One process's, by thread.
#[derive(Default)]
pub(crate) struct Reads(FxHashMap<u32, Read>, FxHashMap<u32, Origin>);

impl Reads {
    /// `None` for a read that cannot have brought a request that waited, and once the thread has blocked.
    pub fn note(&mut self, tid: u32, read: Option<Read>) {
        match read {
            Some(read) => _ = self.0.insert(tid, read),
            None => _ = self.0.remove(&tid),
        }
    }

    /// For a request that the thread begins now.
    pub fn take(&mut self, tid: u32, time: u64) -> Option<Read> {
        self.0.remove(&tid).filter(|read| time.checked_sub(read.time).is_some_and(|gap| gap < LONGEST_GAP_NS))
    }

    /// The thread has read what its protocol calls a request.
    pub fn note_origin(&mut self, tid: u32, origin: Origin) {
        self.1.insert(tid, origin);
    }

    pub fn take_origin(&mut self, tid: u32, time: u64) -> Option<Origin> {
        self.1.remove(&tid).filter(|origin| time.checked_sub(origin.read).is_some_and(|gap| gap < LONGEST_GAP_NS))
    }

    pub fn sweep(&mut self, time: u64) {
        self.1.retain(|_, origin| time.saturating_sub(origin.read) < LONGEST_GAP_NS);
        self.0.retain(|_, read| time.saturating_sub(read.time) < LONGEST_GAP_NS);
    }
}
