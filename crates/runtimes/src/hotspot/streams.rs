//! HotSpot's compressed numbers, and the table of lines that is made of them.

pub struct Stream<I> {
    pub bytes: I,
    pub avoids_zero: bool,
}

impl<I: Iterator<Item = u8>> Stream<I> {
    /// UNSIGNED5: up to five digits in base 64, of which the first that is below 192 is the last.
    pub fn number(&mut self) -> Option<u32> {
        let mut sum = 0u32;
        for place in 0..5 {
            let byte = self.bytes.next()?;
            sum = sum.wrapping_add(u32::from(byte).wrapping_sub(self.avoids_zero.into()) << (6 * place));
            if byte < 192 {
                break;
            }
        }
        Some(sum)
    }

    fn signed(&mut self) -> Option<i32> {
        self.number().map(|zigzag| (zigzag >> 1) as i32 ^ -((zigzag & 1) as i32))
    }

    /// Where each line starts in the bytecode, in no order.
    pub fn lines(mut self) -> impl Iterator<Item = (u32, u32)> {
        let (mut index, mut line) = (0u32, 0u32);
        std::iter::from_fn(move || {
            let (index_step, line_step) = match self.bytes.next()? {
                0 => return None,
                0xff => (self.signed()?, self.signed()?),
                both => (i32::from(both >> 3), i32::from(both & 7)),
            };
            (index, line) = (index.wrapping_add_signed(index_step), line.wrapping_add_signed(line_step));
            Some((index, line))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_and_lines_are_read_in_both_encodings() {
        let stream = |bytes: &'static [u8], avoids_zero| Stream { bytes: bytes.iter().copied(), avoids_zero };
        assert_eq!([stream(&[191], false), stream(&[192, 0], false)].map(|mut it| it.number()), [Some(191), Some(192)]);
        assert_eq!([stream(&[191], true), stream(&[192, 1], true)].map(|mut it| it.number()), [Some(190), Some(191)]);
        assert_eq!(stream(&[200], false).number(), None);
        let lines = Vec::from_iter(stream(&[0xff, 1, 41, 5 << 3 | 1, 0xff, 9, 4, 0], true).lines());
        assert_eq!(lines, [(0, 20), (5, 21), (9, 19)]);
    }
}
