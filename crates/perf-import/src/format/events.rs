//! The events that were recorded, and which of them a record belongs to.

use dawdle_perf::Layout;
use perf_event_open_sys::bindings as abi;
use rustc_hash::FxHashMap;

use super::{
    fields::Fields,
    kind::{self, HEADER_BYTES},
};

pub(crate) const MIN_ATTR_BYTES: usize = 64;
const MAX_EVENTS: usize = 1 << 13;
const MAX_IDS: usize = 1 << 22;

#[rustfmt::skip]
const HARDWARE: [&str; 10] = [
    "cycles", "instructions", "cache-references", "cache-misses", "branches", "branch-misses", "bus-cycles",
    "stalled-cycles-frontend", "stalled-cycles-backend", "ref-cycles",
];
#[rustfmt::skip]
const SOFTWARE: [&str; 12] = [
    "cpu-clock", "task-clock", "page-faults", "context-switches", "cpu-migrations", "minor-faults", "major-faults",
    "alignment-faults", "emulation-faults", "dummy", "bpf-output", "cgroup-switches",
];

/// Bits of an attribute's flags.
#[derive(Clone, Copy)]
pub(crate) enum Flag {
    Inherit = 1,
    ExcludeKernel = 5,
    Frequency = 10,
    SampleIdAll = 18,
    UseClockId = 25,
    ContextSwitch = 26,
}

pub(crate) struct EventType {
    pub kind: u32,
    pub config: u64,
    period_or_frequency: u64,
    flags: u64,
    clock: u32,
    pub layout: Layout,
    /// Old files, cut ones and some streams have none.
    pub given_name: Option<String>,
}

#[derive(Default)]
pub(crate) struct EventTypes {
    pub all: Vec<EventType>,
    by_id: FxHashMap<u64, usize>,
}

impl EventType {
    /// From a `perf_event_attr` of any release's size.
    pub fn parse(attr: Fields<'_>) -> Option<EventType> {
        let word = |offset| attr.at(offset).u64();
        // A big-endian compiler lays bit fields out from the top.
        let flags = if attr.is_swapped { word(40)?.reverse_bits() } else { word(40)? };
        let layout = Layout {
            sample_type: word(24)?,
            read_format: word(32)?,
            branch_sample_type: word(72).unwrap_or(0),
            sample_regs_user: word(80).unwrap_or(0),
            sample_id_all: flags >> Flag::SampleIdAll as u8 & 1 == 1,
        };
        let (kind, config, period_or_frequency) = (attr.at(0).u32()?, word(8)?, word(16)?);
        let clock = attr.at(92).u32().unwrap_or(0);
        Some(EventType { kind, config, period_or_frequency, flags, clock, layout, given_name: None })
    }

    pub fn is(&self, flag: Flag) -> bool {
        self.flags >> flag as u8 & 1 == 1
    }

    pub fn has(&self, field: u32) -> bool {
        self.layout.sample_type & u64::from(field) != 0
    }

    pub fn is_software(&self, config: u32) -> bool {
        (self.kind, self.config) == (abi::PERF_TYPE_SOFTWARE, config.into())
    }

    pub fn is_clock(&self) -> bool {
        self.is_software(abi::PERF_COUNT_SW_CPU_CLOCK) || self.is_software(abi::PERF_COUNT_SW_TASK_CLOCK)
    }

    pub fn has_monotonic_times(&self) -> bool {
        self.is(Flag::UseClockId) && self.clock == rustix::time::ClockId::Monotonic as u32
    }

    /// Whether the kernel wrote a sample each time that the event happened.
    pub fn misses_none(&self) -> bool {
        !self.is(Flag::Frequency) && (self.period_or_frequency == 1 || self.has(abi::PERF_SAMPLE_PERIOD))
    }

    /// For a sample that does not give its own.
    pub fn period(&self) -> u64 {
        match self.is(Flag::Frequency) {
            true if self.is_clock() => 1_000_000_000 / self.period_or_frequency.max(1),
            true => 1,
            false => self.period_or_frequency,
        }
    }

    pub fn name(&self) -> String {
        let listed = |names: &[&str]| names.get(self.config as u32 as usize).map(|&name| name.into());
        let usual = || match self.kind {
            abi::PERF_TYPE_HARDWARE => listed(&HARDWARE),
            abi::PERF_TYPE_SOFTWARE => listed(&SOFTWARE),
            abi::PERF_TYPE_TRACEPOINT => Some(format!("tracepoint:{}", self.config)),
            abi::PERF_TYPE_RAW => Some(format!("r{:x}", self.config)),
            _ => None,
        };
        self.given_name.clone().or_else(usual).unwrap_or_else(|| format!("{}/config={:#x}/", self.kind, self.config))
    }
}

impl EventTypes {
    pub fn add(&mut self, event: EventType, ids: Fields<'_>) -> Option<()> {
        let index = Some(self.all.len()).filter(|&index| index < MAX_EVENTS)?;
        self.by_id.extend(ids.words().take(MAX_IDS - self.by_id.len()).map(|id| (id, index)));
        self.all.push(event);
        Some(())
    }

    pub fn with_id(&self, id: u64) -> Option<usize> {
        if self.all.len() == 1 { Some(0) } else { self.by_id.get(&id).copied() }
    }

    /// perf sees to it that all events have their ids in the same place.
    pub fn of_record(&self, kind: u32, record: Fields<'_>) -> Option<usize> {
        let first = self.all.first()?;
        let bytes_of = |fields: &[u32]| 8 * fields.iter().filter(|&&field| first.has(field)).count();
        let (has_identifier, is_sample) = (first.has(abi::PERF_SAMPLE_IDENTIFIER), kind == kind::SAMPLE);
        if !(has_identifier || first.has(abi::PERF_SAMPLE_ID)) || !(is_sample || first.layout.sample_id_all) {
            return Some(0);
        }
        let before = [abi::PERF_SAMPLE_IP, abi::PERF_SAMPLE_TID, abi::PERF_SAMPLE_TIME, abi::PERF_SAMPLE_ADDR];
        let after = [abi::PERF_SAMPLE_STREAM_ID, abi::PERF_SAMPLE_CPU];
        let offset = match is_sample {
            true => HEADER_BYTES + if has_identifier { 0 } else { bytes_of(&before) },
            false => record.rest.len().checked_sub(8 + if has_identifier { 0 } else { bytes_of(&after) })?,
        };
        // The records that perf makes up have no id, and the first event's layout.
        let id = record.at(offset).u64()?;
        self.with_id(id).or((id == 0 || !is_sample).then_some(0))
    }
}
