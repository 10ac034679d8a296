//! The types of record, and the header that each begins with.

use super::fields::Fields;

pub const MMAP: u32 = 1;
pub const COMM: u32 = 3;
pub const EXIT: u32 = 4;
pub const FORK: u32 = 7;
pub const SAMPLE: u32 = 9;
pub const MMAP2: u32 = 10;
pub const LOST_SAMPLES: u32 = 13;
pub const SWITCH_CPU_WIDE: u32 = 15;
pub const KSYMBOL: u32 = 17;
/// perf itself writes this type and those above it, and the kernel those below.
pub const ATTR: u32 = 64;
pub const EVENT_TYPE: u32 = 65;
pub const TRACING_DATA: u32 = 66;
pub const BUILD_ID: u32 = 67;
pub const FINISHED_ROUND: u32 = 68;
pub const AUXTRACE: u32 = 71;
pub const THREAD_MAP: u32 = 73;
pub const STAT: u32 = 76;
pub const EVENT_UPDATE: u32 = 78;
pub const FEATURE: u32 = 80;
pub const COMPRESSED: u32 = 81;
pub const COMPRESSED2: u32 = 83;
/// Later releases may add types below this; a higher one is damage.
pub const LIMIT: u32 = 128;

pub const HEADER_BYTES: usize = 8;

#[rustfmt::skip]
const KERNELS: [&str; 22] = [
    "MMAP", "LOST", "COMM", "EXIT", "THROTTLE", "UNTHROTTLE", "FORK", "READ", "SAMPLE", "MMAP2", "AUX", "ITRACE_START",
    "LOST_SAMPLES", "SWITCH", "SWITCH_CPU_WIDE", "NAMESPACES", "KSYMBOL", "BPF_EVENT", "CGROUP", "TEXT_POKE",
    "AUX_OUTPUT_HW_ID", "CALLCHAIN_DEFERRED",
];
#[rustfmt::skip]
const PERFS: [&str; 23] = [
    "ATTR", "EVENT_TYPE", "TRACING_DATA", "BUILD_ID", "FINISHED_ROUND", "ID_INDEX", "AUXTRACE_INFO", "AUXTRACE",
    "AUXTRACE_ERROR", "THREAD_MAP", "CPU_MAP", "STAT_CONFIG", "STAT", "STAT_ROUND", "EVENT_UPDATE", "TIME_CONV",
    "FEATURE", "COMPRESSED", "FINISHED_INIT", "COMPRESSED2", "BPF_METADATA", "SCHEDSTAT_CPU", "SCHEDSTAT_DOMAIN",
];

/// As `perf report --stats` has it.
pub fn name(kind: u32) -> Option<&'static str> {
    if kind < ATTR { KERNELS.get(kind.checked_sub(1)? as usize) } else { PERFS.get((kind - ATTR) as usize) }.copied()
}

#[derive(Clone, Copy)]
pub struct Header {
    pub kind: u32,
    pub misc: u16,
    /// Of the whole record.
    pub len: usize,
}

impl Header {
    pub fn take(fields: &mut Fields<'_>) -> Option<Header> {
        Some(Header { kind: fields.u32()?, misc: fields.u16()?, len: fields.u16()?.into() })
    }

    /// The number of a [`dawdle_profile::Level`].
    pub fn level(self) -> u8 {
        (self.misc & 7) as u8
    }

    pub fn is_possible(self) -> bool {
        (1..LIMIT).contains(&self.kind) && self.len >= HEADER_BYTES
    }

    /// Enough to pick up the thread again after damage.
    pub fn is_likely(self) -> bool {
        self.is_possible() && name(self.kind).is_some() && (self.kind >= ATTR || self.len.is_multiple_of(8))
    }
}
