//! Putting records in time order.
//!
//! perf empties each CPU's ring in turn and then marks the end of a round. No later record is older than the newest of
//! the round before that one, so only two rounds need be held.

/// A file without rounds, or with huge ones, is put in order as far as this allows.
const MAX_HELD_BYTES: usize = 64 << 20;

struct Entry {
    time: u64,
    start: u32,
    len: u16,
    event: u16,
}

#[derive(Default)]
pub(crate) struct Rounds {
    entries: Vec<Entry>,
    bytes: Vec<u8>,
    spare: Vec<u8>,
    newest: u64,
    newest_at_last_round: u64,
}

/// Takes the index of a record's event, and the record.
type Deliver<'a> = &'a mut dyn FnMut(usize, &[u8]);

impl Rounds {
    pub fn push(&mut self, time: u64, event: usize, record: &[u8], deliver: Deliver<'_>) {
        if self.bytes.len() + record.len() + size_of_val(&self.entries[..]) > MAX_HELD_BYTES {
            self.release(|entries| entries.len().div_ceil(2), deliver);
        }
        self.entries.push(Entry {
            time,
            start: self.bytes.len() as u32,
            len: record.len() as u16,
            event: event as u16,
        });
        self.bytes.extend_from_slice(record);
        self.newest = self.newest.max(time);
    }

    pub fn end_round(&mut self, deliver: Deliver<'_>) {
        let limit = std::mem::replace(&mut self.newest_at_last_round, self.newest);
        self.release_until(limit, deliver);
    }

    pub fn release_until(&mut self, limit: u64, deliver: Deliver<'_>) {
        self.release(|entries| entries.partition_point(|entry| entry.time <= limit), deliver);
    }

    fn release(&mut self, how_many: impl FnOnce(&[Entry]) -> usize, deliver: Deliver<'_>) {
        // A stable sort keeps the order of equal times, and merges the rings' runs as they are.
        self.entries.sort_by_key(|entry| entry.time);
        let record = |entry: &Entry| &self.bytes[entry.start as usize..][..entry.len.into()];
        let count = how_many(&self.entries);
        self.entries.drain(..count).for_each(|entry| deliver(entry.event.into(), record(&entry)));
        if count > 0 {
            self.spare.clear();
            for entry in &mut self.entries {
                let start = self.spare.len() as u32;
                self.spare.extend_from_slice(record(entry));
                entry.start = start;
            }
            std::mem::swap(&mut self.bytes, &mut self.spare);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_record_may_be_a_round_late() {
        let (mut rounds, mut seen) = (Rounds::default(), Vec::new());
        for round in [&[5u8, 9, 3][..], &[7, 12, 10], &[11, 15]] {
            round.iter().for_each(|&time| rounds.push(time.into(), 0, &[time], &mut |_, _| panic!()));
            rounds.end_round(&mut |_, record| seen.push(record[0]));
            seen.push(0);
        }
        rounds.release_until(u64::MAX, &mut |_, record| seen.push(record[0]));
        assert_eq!(seen, [0, 3, 5, 7, 9, 0, 10, 11, 12, 0, 15]);
    }

    #[test]
    fn memory_is_bounded_without_rounds() {
        let (mut rounds, mut seen, mut record) = (Rounds::default(), Vec::new(), vec![0; 60_000]);
        let mut deliver = |_, record: &[u8]| seen.push(u64::from_le_bytes(*record.first_chunk().unwrap()));
        for time in (0..3000u64).map(|number| number ^ 15) {
            record[..8].copy_from_slice(&time.to_le_bytes());
            rounds.push(time, 0, &record, &mut deliver);
            assert!(rounds.bytes.len() <= MAX_HELD_BYTES);
        }
        rounds.release_until(u64::MAX, &mut deliver);
        assert!(seen.len() == 3000 && seen.is_sorted());
    }
}
