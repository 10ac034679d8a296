//! Memory that an engine has copied.

use dawdle_unwind::Memory;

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
