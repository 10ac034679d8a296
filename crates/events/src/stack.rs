//! A user stack, as far as the engine got with it.

use dawdle_profile::{StackId, UserStack};
use dawdle_unwind::{Cursor, Frame, Memory, Stop};

/// A user stack as far as the engine walked it.
pub struct RawStack {
    /// Innermost first.
    pub frames: Vec<Frame>,
    /// Of the mappings that those frames were found with.
    pub version: u32,
    pub rest: Rest,
}

impl From<Rest> for RawStack {
    fn from(rest: Rest) -> RawStack {
        RawStack { frames: Vec::new(), version: 0, rest }
    }
}

pub enum Rest {
    /// It comes as a [`RawKind::UserStack`] with this cookie; without one, as the thread's next.
    Deferred {
        cookie: Option<u64>,
    },
    /// What the kernel found by frame pointers, innermost first and unchecked.
    Chain(Vec<u64>),
    /// The instruction that was running, and nothing of its callers.
    Address(u64),
    /// Nothing of the stack was taken.
    NotSampled,
    Blocked(BlockedStacks),
    Stopped(Stop),
    Unfinished(Box<Unfinished>),
    /// The thread is exiting or in the middle of an exec.
    Gone {
        is_exiting: bool,
    },
    /// 32-bit code.
    Unsupported,
    /// The thread never runs in user mode.
    KernelThread,
    /// The thread is not being recorded.
    NotWalked,
}

/// The stacks of a blocked thread, as they were read from outside and stored.
#[derive(Clone, Copy, Debug)]
pub struct BlockedStacks {
    pub user: UserStack,
    pub kernel: StackId,
}

pub struct Unfinished {
    pub cursor: Cursor,
    pub memory: StackCopy,
}

/// Pieces of a thread's memory as they were when the event was taken. They never reach the file.
#[derive(Default)]
pub struct StackCopy {
    pieces: Vec<(u64, Box<[u8]>)>,
}

impl StackCopy {
    pub fn add(&mut self, address: u64, bytes: impl Into<Box<[u8]>>) {
        self.pieces.insert(self.pieces.partition_point(|piece| piece.0 < address), (address, bytes.into()));
    }

    /// What was copied from `address` to the end of its piece.
    pub fn bytes_at(&self, address: u64) -> Option<&[u8]> {
        let (start, bytes) = self.pieces[..self.pieces.partition_point(|piece| piece.0 <= address)].last()?;
        bytes.get((address - start) as usize..).filter(|rest| !rest.is_empty())
    }
}

impl Memory for StackCopy {
    fn word(&self, address: u64) -> Option<u64> {
        let mut word = [0; 8];
        for (offset, byte) in (0..).zip(&mut word) {
            match self.bytes_at(address.checked_add(offset)?)? {
                whole if offset == 0 && whole.len() >= 8 => {
                    return whole.first_chunk().copied().map(u64::from_le_bytes);
                }
                part => *byte = part[0],
            }
        }
        Some(u64::from_le_bytes(word))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_word_may_span_two_pieces_but_not_a_hole() {
        let mut copy = StackCopy::default();
        copy.add(0x108, [9, 10, 11, 12]);
        copy.add(0x100, [1, 2, 3, 4, 5, 6, 7, 8]);
        assert_eq!(copy.word(0x100), Some(0x0807_0605_0403_0201));
        assert_eq!(copy.word(0x104), Some(0x0c0b_0a09_0807_0605));
        assert_eq!([0xff, 0x105, u64::MAX].map(|address| copy.word(address)), [None; 3]);
    }
}
