//! Turning the kernel's records from a machine of the other byte order into ours.

use perf_event_open_sys::bindings as abi;

use super::{
    events::EventType,
    fields::Fields,
    kind::{self, Header},
};

/// The fields that a sample begins with, and the widths of their numbers.
const SAMPLE_HEAD: [(u32, &[usize]); 9] = [
    (abi::PERF_SAMPLE_IDENTIFIER, &[8]),
    (abi::PERF_SAMPLE_IP, &[8]),
    (abi::PERF_SAMPLE_TID, &[4, 4]),
    (abi::PERF_SAMPLE_TIME, &[8]),
    (abi::PERF_SAMPLE_ADDR, &[8]),
    (abi::PERF_SAMPLE_ID, &[8]),
    (abi::PERF_SAMPLE_STREAM_ID, &[8]),
    (abi::PERF_SAMPLE_CPU, &[4, 4]),
    (abi::PERF_SAMPLE_PERIOD, &[8]),
];
/// The places in that list of a trailer's fields.
const TRAILER: [usize; 6] = [2, 3, 5, 6, 7, 0];

struct Cursor<'a>(&'a mut [u8]);

impl Cursor<'_> {
    fn numbers(&mut self, widths: &[usize]) -> Option<()> {
        widths.iter().try_for_each(|&width| self.0.split_off_mut(..width).map(<[u8]>::reverse))
    }

    fn words(&mut self, count: u64) -> Option<()> {
        (0..count).try_for_each(|_| self.numbers(&[8]))
    }

    fn count(&mut self) -> Option<u64> {
        let count = Fields { rest: self.0, is_swapped: true }.u64();
        self.words(1).and(count)
    }
}

/// Names and a tracepoint's fields stay as they are. `None` if the record is too short.
pub(crate) fn to_native(header: Header, event: &EventType, record: &mut [u8]) -> Option<()> {
    let mut cursor = Cursor(record);
    cursor.numbers(&[4, 2, 2])?;
    let is_present = |(field, _): &(u32, _)| event.has(*field);
    if header.kind == kind::SAMPLE {
        SAMPLE_HEAD.into_iter().filter(is_present).try_for_each(|(_, widths)| cursor.numbers(widths))?;
        if event.has(abi::PERF_SAMPLE_RAW) {
            through_raw(event, &mut cursor)?;
        }
    } else {
        let trailer = TRAILER.map(|at| SAMPLE_HEAD[at]).into_iter().filter(is_present);
        for (_, widths) in trailer.filter(|_| event.layout.sample_id_all).rev() {
            Cursor(cursor.0.split_off_mut(cursor.0.len().checked_sub(8)?..)?).numbers(widths)?;
        }
        match header.kind {
            kind::MMAP2 if u32::from(header.misc) & abi::PERF_RECORD_MISC_MMAP_BUILD_ID == 0 => {
                return cursor.numbers(&[4, 4, 8, 8, 8, 4, 4, 8, 8, 4, 4]);
            }
            kind::MMAP | kind::MMAP2 => return cursor.numbers(&[4, 4, 8, 8, 8]),
            kind::COMM | kind::SWITCH_CPU_WIDE => return cursor.numbers(&[4, 4]),
            kind::FORK | kind::EXIT => return cursor.numbers(&[4, 4, 4, 4, 8]),
            kind::KSYMBOL => return cursor.numbers(&[8, 4, 2, 2]),
            _ => {}
        }
    }
    cursor.words(cursor.0.len() as u64 / 8)
}

fn through_raw(event: &EventType, cursor: &mut Cursor<'_>) -> Option<()> {
    if event.has(abi::PERF_SAMPLE_READ) {
        let is_group = event.layout.read_format & u64::from(abi::PERF_FORMAT_GROUP) != 0;
        let events = if is_group { cursor.count()? } else { 1 };
        cursor.words(event.layout.count_words(events)?)?;
    }
    if event.has(abi::PERF_SAMPLE_CALLCHAIN) {
        cursor.count().and_then(|count| cursor.words(count))?;
    }
    let len = Fields { rest: cursor.0, is_swapped: true }.u32()?;
    cursor.numbers(&[4])?;
    cursor.0.split_off_mut(..len as usize).map(drop)
}
