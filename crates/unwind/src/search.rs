//! Binary search over entries that are read on demand.

/// No real region of code has more functions than bytes; a section that claims so is not read to its end.
pub(crate) const MAX_FUNCTIONS_PER_LOWERING: usize = 1 << 16;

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
