//! The records of the events that [`Event`](crate::Event) opens.

use std::{ffi::OsStr, os::unix::ffi::OsStrExt, path::PathBuf};

use perf_event_open_sys::bindings as abi;

#[derive(Debug, PartialEq, Eq)]
pub enum Record<'a> {
    /// What a BPF program wrote, and up to 7 bytes of padding.
    Raw(&'a [u8]),
    SideBand {
        time: u64,
        pid: u32,
        change: SideBand,
    },
    /// This many records did not fit.
    Lost(u64),
    Other,
}

/// A change to a process.
#[derive(Debug, PartialEq, Eq)]
pub enum SideBand {
    Mapped(Mapping),
    /// The process was made by this other one. New threads are not reported.
    ForkedFrom(u32),
    Execed,
    /// Its first thread has exited; others may live on.
    LeaderExited,
}

/// A file as the kernel knows it; all zero for anonymous memory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct FileId {
    pub major: u32,
    pub minor: u32,
    pub inode: u64,
}

/// Executable memory.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mapping {
    pub start: u64,
    pub end: u64,
    pub offset: u64,
    pub file: FileId,
    pub path: PathBuf,
}

fn u32_at(bytes: &[u8], at: usize) -> Option<u32> {
    Some(u32::from_ne_bytes(*bytes.get(at..)?.first_chunk()?))
}

fn u64_at(bytes: &[u8], at: usize) -> Option<u64> {
    Some(u64::from_ne_bytes(*bytes.get(at..)?.first_chunk()?))
}

impl Record<'_> {
    pub(crate) fn parse(record: &[u8]) -> Record<'_> {
        Self::try_parse(record).unwrap_or(Record::Other)
    }

    fn try_parse(record: &[u8]) -> Option<Record<'_>> {
        let (kind, misc) = (u32_at(record, 0)?, u32_at(record, 4)? & 0xffff);
        let (pid, second) = (u32_at(record, 8)?, u32_at(record, 12)?);
        let change = match kind {
            abi::PERF_RECORD_SAMPLE => return record.get(12..12 + pid as usize).map(Record::Raw),
            abi::PERF_RECORD_LOST => return u64_at(record, 16).map(Record::Lost),
            abi::PERF_RECORD_COMM if misc & abi::PERF_RECORD_MISC_COMM_EXEC != 0 => SideBand::Execed,
            abi::PERF_RECORD_FORK if pid == u32_at(record, 16)? => SideBand::ForkedFrom(second),
            abi::PERF_RECORD_EXIT if pid == u32_at(record, 16)? => SideBand::LeaderExited,
            abi::PERF_RECORD_MMAP2 => {
                let start = u64_at(record, 16)?;
                let name = record.get(72..)?.split(|&byte| byte == 0).next()?;
                SideBand::Mapped(Mapping {
                    start,
                    end: start.checked_add(u64_at(record, 24)?)?,
                    offset: u64_at(record, 32)?,
                    file: FileId { major: u32_at(record, 40)?, minor: u32_at(record, 44)?, inode: u64_at(record, 48)? },
                    path: OsStr::from_bytes(name).into(),
                })
            }
            _ => return None,
        };
        Some(Record::SideBand { time: u64_at(record, record.len() - 8)?, pid, change })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn record(kind: u32, misc: u32, words: &[u32], tail: &[u8]) -> Vec<u8> {
        let words = [kind, misc].into_iter().chain(words.iter().copied()).flat_map(u32::to_ne_bytes);
        words.chain(tail.iter().copied()).chain(77u64.to_ne_bytes()).collect()
    }

    #[test]
    fn a_new_thread_is_not_a_new_process() {
        let process = Record::SideBand { time: 77, pid: 9, change: SideBand::ForkedFrom(5) };
        assert_eq!(Record::parse(&record(abi::PERF_RECORD_FORK, 0, &[9, 5, 9, 6, 0, 0], b"")), process);
        assert_eq!(Record::parse(&record(abi::PERF_RECORD_FORK, 0, &[5, 5, 9, 6, 0, 0], b"")), Record::Other);
    }

    #[test]
    fn a_mapping_whole_and_cut_at_every_byte() {
        let words = [4, 4, 0x1000, 0, 0x2000, 0, 0x3000, 0, 8, 1, 42, 0, 0, 0, 5, 2];
        let bytes = record(abi::PERF_RECORD_MMAP2, 0, &words, b"/bin/sh\0");
        let file = FileId { major: 8, minor: 1, inode: 42 };
        let mapping = Mapping { start: 0x1000, end: 0x3000, offset: 0x3000, file, path: "/bin/sh".into() };
        assert_eq!(Record::parse(&bytes), Record::SideBand { time: 77, pid: 4, change: SideBand::Mapped(mapping) });
        assert!((0..72).all(|len| Record::parse(&bytes[..len]) == Record::Other));
    }
}
