//! The records that the kernel writes.

use std::{ffi::OsStr, os::unix::ffi::OsStrExt};

use dawdle_events::{FileId, Mapping, SideBand};
use perf_event_open_sys::bindings as abi;

use crate::{
    fields::{Fields, Words},
    layout::{Layout, Stamp},
    sample::Sample,
};

const CALLCHAIN_DEFERRED: u32 = 22;
const IDENTITY_BYTES: u64 = 24;

#[derive(Debug, PartialEq, Eq)]
pub enum Record<'a> {
    Sample(Sample<'a>),
    /// The user part of the call chains that had this cookie, innermost first.
    DeferredChain {
        cookie: Option<u64>,
        addresses: Words<'a>,
    },
    /// A record with a build id, or of the older kind, leaves the mapping's `file` zero.
    Mapped {
        pid: u32,
        mapping: Mapping,
        build_id: &'a [u8],
        is_code: bool,
    },
    Named {
        pid: u32,
        tid: u32,
        name: &'a [u8],
        is_exec: bool,
    },
    Forked {
        pid: u32,
        tid: u32,
        parent_pid: u32,
        parent_tid: u32,
    },
    Exited {
        pid: u32,
        tid: u32,
    },
    /// The stamp's thread left its CPU or got one. A CPU-wide event names the other process and thread.
    Switched {
        is_out: bool,
        is_preempted: bool,
        other: Option<(u32, u32)>,
    },
    /// This many records did not fit.
    Lost(u64),
    /// The kernel has stopped sampling for a while, because it took too long.
    Throttled,
    Other,
}

impl Layout {
    /// `record` begins with its header. `None` if it is too short for its kind.
    pub fn parse<'a>(&self, record: &'a [u8]) -> Option<(Stamp, Record<'a>)> {
        let mut body = Fields(record);
        let (kind, misc) = (body.half()?, u16::from_ne_bytes(*body.bytes(4)?.first_chunk()?).into());
        if kind == abi::PERF_RECORD_SAMPLE {
            return Sample::parse(self, misc, body).map(|(stamp, sample)| (stamp, Record::Sample(sample)));
        }
        let stamp = self.take_trailer(&mut body)?;
        let is = |flag: u32| misc & flag != 0;
        let record = match kind {
            abi::PERF_RECORD_MMAP | abi::PERF_RECORD_MMAP2 => mapped(kind, misc, body)?,
            abi::PERF_RECORD_COMM => {
                let (pid, tid) = (body.half()?, body.half()?);
                Record::Named { pid, tid, name: body.name(), is_exec: is(abi::PERF_RECORD_MISC_COMM_EXEC) }
            }
            abi::PERF_RECORD_FORK => Record::Forked {
                pid: body.half()?,
                parent_pid: body.half()?,
                tid: body.half()?,
                parent_tid: body.half()?,
            },
            abi::PERF_RECORD_EXIT => Record::Exited { pid: (body.half()?, body.half()?).0, tid: body.half()? },
            abi::PERF_RECORD_SWITCH | abi::PERF_RECORD_SWITCH_CPU_WIDE => Record::Switched {
                is_out: is(abi::PERF_RECORD_MISC_SWITCH_OUT),
                is_preempted: is(abi::PERF_RECORD_MISC_SWITCH_OUT_PREEMPT),
                other: if kind == abi::PERF_RECORD_SWITCH { None } else { Some((body.half()?, body.half()?)) },
            },
            abi::PERF_RECORD_LOST => Record::Lost((body.word()?, body.word()?).1),
            abi::PERF_RECORD_THROTTLE => Record::Throttled,
            CALLCHAIN_DEFERRED => Record::DeferredChain {
                cookie: Some(body.word()?).filter(|&n| n != 0),
                addresses: body.counted_words()?,
            },
            _ => Record::Other,
        };
        Some((stamp, record))
    }
}

fn mapped(kind: u32, misc: u32, mut body: Fields<'_>) -> Option<Record<'_>> {
    let (pid, _, start, len, offset) = (body.half()?, body.half()?, body.word()?, body.word()?, body.word()?);
    let (mut file, mut build_id) = (FileId::default(), &[][..]);
    if kind == abi::PERF_RECORD_MMAP2 {
        let mut identity = Fields(body.bytes(IDENTITY_BYTES)?);
        if misc & abi::PERF_RECORD_MISC_MMAP_BUILD_ID == 0 {
            file = FileId { major: identity.half()?, minor: identity.half()?, inode: identity.word()? };
        } else {
            build_id = identity.bytes(4).and_then(|head| identity.bytes(head[0].into()))?;
        }
        let _protection_and_flags = body.word()?;
    }
    let mapping =
        Mapping { start, end: start.saturating_add(len), offset, file, path: OsStr::from_bytes(body.name()).into() };
    Some(Record::Mapped { pid, mapping, build_id, is_code: misc & abi::PERF_RECORD_MISC_MMAP_DATA == 0 })
}

impl Record<'_> {
    /// The process that the record changes, and how.
    pub fn side_band(self) -> Option<(u32, SideBand)> {
        match self {
            Record::Mapped { pid, mapping, is_code: true, .. } => Some((pid, SideBand::Mapped(mapping))),
            Record::Named { pid, is_exec: true, .. } => Some((pid, SideBand::Execed)),
            Record::Forked { pid, tid, parent_pid, .. } if pid == tid => Some((pid, SideBand::ForkedFrom(parent_pid))),
            Record::Exited { pid, tid } if pid == tid => Some((pid, SideBand::LeaderExited)),
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use dawdle_events::SideBand;

    use super::*;

    const TIMED: Layout =
        Layout { sample_type: 4, read_format: 0, branch_sample_type: 0, sample_regs_user: 0, sample_id_all: true };

    fn record(kind: u32, misc: u32, words: &[u32], tail: &[u8]) -> Vec<u8> {
        let words = [kind, misc].into_iter().chain(words.iter().copied()).flat_map(u32::to_ne_bytes);
        words.chain(tail.iter().copied()).chain(77u64.to_ne_bytes()).collect()
    }

    fn change(bytes: &[u8]) -> Option<(u32, SideBand)> {
        let (stamp, record) = TIMED.parse(bytes)?;
        assert_eq!(stamp.time, Some(77));
        record.side_band()
    }

    #[test]
    fn a_new_thread_is_not_a_new_process() {
        let forked = |ids: &[u32]| change(&record(abi::PERF_RECORD_FORK, 0, ids, b""));
        assert_eq!(forked(&[9, 5, 9, 6, 0, 0]), Some((9, SideBand::ForkedFrom(5))));
        assert_eq!(forked(&[5, 5, 9, 6, 0, 0]), None);
    }

    #[test]
    fn a_mapping_whole_and_cut_at_every_byte() {
        let words = [4, 4, 0x1000, 0, 0x2000, 0, 0x3000, 0, 8, 1, 42, 0, 0, 0, 5, 2];
        let bytes = record(abi::PERF_RECORD_MMAP2, 0, &words, b"/bin/sh\0");
        let file = FileId { major: 8, minor: 1, inode: 42 };
        let mapping = Mapping { start: 0x1000, end: 0x3000, offset: 0x3000, file, path: "/bin/sh".into() };
        assert_eq!(change(&bytes), Some((4, SideBand::Mapped(mapping))));
        assert!((0..80).all(|len| TIMED.parse(&bytes[..len]).is_none()));
    }

    #[test]
    fn a_deferred_chain_may_be_empty_but_not_longer_than_its_record() {
        let chain = |count| record(CALLCHAIN_DEFERRED, 2, &[3, 1, count, 0], b"");
        let empty = Record::DeferredChain { cookie: Some(1 << 32 | 3), addresses: Words::default() };
        assert_eq!(TIMED.parse(&chain(0)).unwrap().1, empty);
        assert!(TIMED.parse(&chain(1)).is_none());
    }
}
