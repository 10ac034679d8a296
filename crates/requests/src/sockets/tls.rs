//! Which socket a TLS library's plaintext belongs to.
//!
//! The library knows a connection by an object of its own. A read of plaintext follows the thread's read of the socket,
//! and a write that goes straight to the socket is a little shorter than what that gets.

use dawdle_events::{Position, Transfer};
use rustc_hash::FxHashMap;

/// What a record adds to up to 16 KiB of plaintext.
const OVERHEAD: std::ops::RangeInclusive<u32> = 17..=96;
const RECORD_BYTES: u32 = 1 << 14;
/// From the socket's transfer to the library's return.
const USUAL_GAP_NS: u64 = 20_000_000;
/// A thread may be preempted or throttled in between.
const LONGEST_GAP_NS: u64 = 2_000_000_000;

/// A thread's last transfer of ciphertext, until plaintext has claimed it.
#[derive(Clone, Copy)]
struct Recent {
    inode: u32,
    time: u64,
    length: u32,
}

/// One process's.
#[derive(Default)]
pub struct Sessions {
    inodes: FxHashMap<u64, u32>,
    /// By thread, and whether it wrote.
    recent: FxHashMap<(u32, bool), Recent>,
}

/// What a connection's ciphertext has told, for the plaintext that follows.
#[derive(Clone, Copy)]
pub struct Cipher {
    pub is_write: bool,
    /// Of the first transfer since the last plaintext, or the last turn.
    pub arrived: Option<u64>,
    pub time: u64,
    pub position: Position,
}

impl Sessions {
    pub fn note_ciphertext(&mut self, transfer: &Transfer) {
        let Transfer { inode, time, length, .. } = *transfer;
        self.recent.insert((transfer.tid, transfer.is_write), Recent { inode, time, length });
    }

    /// The socket's inode. `session` is 0 where the library's object is not known.
    pub fn socket_of(&mut self, session: u64, plaintext: &Transfer, is_open: impl Fn(u32) -> bool) -> Option<u32> {
        let records = plaintext.length.div_ceil(RECORD_BYTES);
        let fits = |recent: &Recent| {
            let added = recent.length.saturating_sub(plaintext.length) / records.max(1);
            plaintext.time.saturating_sub(recent.time) < LONGEST_GAP_NS
                && (!plaintext.is_write || OVERHEAD.contains(&added))
        };
        let (recent, known) = (
            self.recent.remove(&(plaintext.tid, plaintext.is_write)).filter(fits),
            self.inodes.get(&session).copied().filter(|&inode| is_open(inode)),
        );
        // A library that writes to memory has the socket's write come later, and the last one is another connection's.
        // And long after a socket's read, the library may be giving what it had kept of another's.
        let is_certain =
            |recent: &Recent| !plaintext.is_write && plaintext.time.saturating_sub(recent.time) < USUAL_GAP_NS;
        let is_unclaimed = |inode: u32| known.is_none() && !self.inodes.values().take(1024).any(|&it| it == inode);
        let learned = recent.filter(|it| is_certain(it) || is_unclaimed(it.inode)).map(|recent| recent.inode);
        self.inodes.extend(learned.filter(|_| session != 0).map(|inode| (session, inode)));
        learned.or(known)
    }

    pub fn sweep(&mut self, time: u64, is_open: impl Fn(u32) -> bool) {
        self.inodes.retain(|_, inode| is_open(*inode));
        self.recent.retain(|_, recent| time.saturating_sub(recent.time) < LONGEST_GAP_NS);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_throttled_thread_keeps_its_socket_and_takes_no_other_sessions() {
        for is_write in [false, true] {
            let mut sessions = Sessions::default();
            let at = |time, length| Transfer { inode: 7, time, length, is_write, ..Transfer::default() };
            for (session, expected) in [(1, Some(7)), (2, None)] {
                sessions.note_ciphertext(&at(0, 122));
                assert_eq!(sessions.socket_of(session, &at(90_000_000, 100), |_| true), expected);
            }
        }
    }
}
