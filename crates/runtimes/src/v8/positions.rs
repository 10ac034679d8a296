//! V8's tables from offsets in code to positions in scripts.

const OFFSET_BITS: u32 = 30;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Position {
    /// In UTF-16 units from the start of its script.
    pub offset: Option<u32>,
    /// The number of the inlined call that it is inside of.
    pub inlined: Option<u16>,
}

impl Position {
    pub const UNKNOWN: Position = Position { offset: None, inlined: None };

    /// Both are stored plus one. The lowest bit marks a position in V8's own source.
    pub fn unpack(bits: u64) -> Position {
        let offset = ((bits >> 1) as u32 % (1 << OFFSET_BITS)).checked_sub(1).filter(|_| bits & 1 == 0);
        Position { offset, inlined: ((bits >> (1 + OFFSET_BITS)) as u16).checked_sub(1) }
    }
}

/// Sorted by the offset in the code from which each holds.
#[derive(Default)]
pub struct Positions(Vec<(i64, Position)>);

impl Positions {
    /// It has pairs of differences, as zigzag varints. The first is negated unless the position is a statement's.
    pub fn decode(table: &[u8]) -> Positions {
        let mut numbers = table.split_inclusive(|byte| byte & 0x80 == 0).map(|digits| {
            let zigzag = digits.iter().rev().fold(0u64, |sum, digit| sum << 7 | u64::from(digit & 0x7f));
            (zigzag >> 1) as i64 ^ -((zigzag & 1) as i64)
        });
        // A function's entry comes before its first instruction.
        let (mut offset, mut bits, mut rows) = (-1i64, 0u64, Vec::new());
        while let Some((step, change)) = numbers.next().zip(numbers.next()) {
            (offset, bits) =
                (offset.saturating_add(if step < 0 { !step } else { step }), bits.wrapping_add_signed(change));
            rows.push((offset, Position::unpack(bits)));
        }
        Positions(rows)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn at(&self, offset: i64) -> Position {
        self.0[..self.0.partition_point(|&(start, _)| start <= offset)].last().map_or(Position::UNKNOWN, |row| row.1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_position_holds_until_the_next() {
        // At 0, offset 10. At 5, an expression at offset 4 of the first inlined call.
        let table = Positions::decode(&[2, 44, 11, 0xe8, 0xff, 0xff, 0xff, 0x0f]);
        assert_eq!(table.at(-1), Position::UNKNOWN);
        assert_eq!(table.at(4), Position { offset: Some(10), inlined: None });
        assert_eq!(table.at(5), Position { offset: Some(4), inlined: Some(0) });
    }
}
