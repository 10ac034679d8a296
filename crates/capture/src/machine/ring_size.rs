//! The size of a ring, by the number of CPUs.

pub(crate) const KB: usize = 1 << 10;
pub(crate) const MB: usize = 1 << 20;
pub(crate) const SMALLEST_RING: usize = 64 * KB;

/// A CPU's share of `total`, as a power of two within limits.
pub(crate) fn share(total: usize, cpus: usize, least: usize, most: usize) -> usize {
    1 << (total / cpus).clamp(least, most).ilog2()
}
