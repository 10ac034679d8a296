//! The performance counters that `jstat` shows.

use crate::memory::Reader;

/// In the region's header.
const FIRST_ENTRY: u8 = 24;
const ENTRY_COUNT: u8 = 28;
/// In an entry, which starts with its length.
const NAME: u8 = 4;
const VALUE: u8 = 16;
const MOST_ENTRIES: u32 = 4096;

/// The address of a counter's value. There are none under `-XX:-UsePerfData`.
pub fn find(variable: u64, name: &str, read: Reader<'_>) -> Option<u64> {
    let by = |base: u64, field: u8| base.checked_add(read.u32(base, field)?.into());
    let region = read.pointer(variable, 0u8)?;
    let count = read.u32(region, ENTRY_COUNT)?.min(MOST_ENTRIES);
    let mut entries = std::iter::successors(by(region, FIRST_ENTRY), |&entry| by(entry, 0)).take(count as usize);
    by(entries.find(|&entry| by(entry, NAME).and_then(|at| read.c_text(at)).is_some_and(|it| it == name))?, VALUE)
}
