//! Going through entries that are read on demand: binary search, and bounds on the work.

use std::ops::Range;

/// No real region of code has more functions than bytes; a section that claims so is not read to its end.
pub(crate) const MAX_FUNCTIONS_PER_LOWERING: usize = 1 << 16;

/// In bytes or rows of a table. A real region takes a hundredth of it.
pub(crate) const MAX_WORK_PER_LOWERING: usize = 2 << 20;
/// Giving this many bytes of code their rule is as much work as a row.
const CODE_BYTES_PER_ROW: u64 = 16;
pub(crate) const TOO_MUCH_WORK: &str = "a heap of rules for one piece of code";

/// What is left for one source to lower one region. Functions that overlap or share their rows would otherwise let a
/// small file hold the recorder up for minutes.
pub(crate) struct Allowance {
    region: Range<u64>,
    left: usize,
}

impl Allowance {
    pub fn new(region: &Range<u64>) -> Allowance {
        Allowance { region: region.clone(), left: MAX_WORK_PER_LOWERING }
    }

    /// Of the region.
    pub fn end(&self) -> u64 {
        self.region.end
    }

    /// For reading so much of a table, and giving rules to `code`.
    pub fn spend(&mut self, rows: usize, code: &Range<u64>) -> Option<()> {
        let covered = code.end.min(self.region.end).saturating_sub(code.start.max(self.region.start));
        let left = self.left.checked_sub(rows.saturating_add((covered / CODE_BYTES_PER_ROW) as usize));
        self.left = left.unwrap_or(0);
        left.map(drop)
    }
}

/// The last index below `count` for which `holds`, which is true of a prefix; 0 if there is none.
pub(crate) fn last_where(count: usize, holds: impl Fn(usize) -> bool) -> usize {
    let (mut first, mut span) = (0, count);
    while span > 1 {
        let half = span / 2;
        if holds(first + half) {
            first += half;
        }
        span -= half;
    }
    first
}
