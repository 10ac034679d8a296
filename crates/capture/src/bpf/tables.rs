//! The kernel's copy of the mappings and unwind tables.
//!
//! A write that fails is left at that: the walks which needed it go on being finished in the recorder.

use std::{collections::VecDeque, io, ops::RangeInclusive};

use aya::maps::MapType;
use dawdle_assemble::{Holds, Mirror, MirroredCode, MirroredMapping, Variable};
use dawdle_runtimes::Tables;
use dawdle_unwind::{Base, CodeAddress, Entry, GoSwitch, Location, Row, Rule, RuleId, Rules, Step};
use rustc_hash::FxHashSet;
use zerocopy::FromZeros;

use super::{
    abi::{self, flag, how, rule, size::ROWS_PER_BLOCK},
    map::Map,
    programs::Programs,
};
use crate::error::Error;

/// 8 MB: the rows of some 50 MB of hot code.
const ROW_CAPACITY: usize = 2048 * ROWS_PER_BLOCK;
/// Rows are given up this far ahead of being overwritten, so that no walk is still reading them by then.
const QUARANTINE: usize = ROW_CAPACITY / 16;
const MAX_REGIONS: usize = 8192;

/// Each takes 4 kB.
const PROCESSES: RangeInclusive<usize> = 1024..=65_536;

pub const MAP_SIZES: [(&str, usize); 4] = [
    ("processes", *PROCESSES.start()),
    ("row_blocks", ROW_CAPACITY / ROWS_PER_BLOCK),
    ("regions", MAX_REGIONS),
    ("rules", Rules::CAPACITY),
];

pub struct KernelTables {
    processes: Map,
    process_capacity: usize,
    more_processes: Map,
    regions: Map,
    fallbacks: Map,
    row_blocks: Map,
    rules: Map,
    rule_count: usize,
    arena: Arena,
    /// The block that rows were last written to.
    last_block: Box<[abi::Row; ROWS_PER_BLOCK]>,
}

/// Hands out rows round and round, giving up the oldest regions as it comes to them.
#[derive(Default)]
struct Arena {
    /// Rows handed out or skipped so far.
    position: usize,
    oldest_first: VecDeque<(usize, (u32, u64))>,
    present: FxHashSet<(u32, u64)>,
}

impl Arena {
    /// The first of `count` rows for the region `key`.
    fn allocate(&mut self, key: (u32, u64), count: usize, mut evict: impl FnMut((u32, u64))) -> usize {
        if self.position % ROW_CAPACITY + count > ROW_CAPACITY {
            self.position = self.position.next_multiple_of(ROW_CAPACITY);
        }
        let start = self.position;
        self.position += count;
        while let Some(&(at, old)) = self.oldest_first.front()
            && (at + ROW_CAPACITY < self.position + QUARANTINE || self.oldest_first.len() >= MAX_REGIONS)
        {
            self.oldest_first.pop_front();
            self.present.remove(&old);
            evict(old);
        }
        self.oldest_first.push_back((start, key));
        self.present.insert(key);
        start % ROW_CAPACITY
    }
}

fn region_key((module, region): (u32, u64)) -> abi::CodeKey {
    abi::CodeKey { module, interrupted: 0, address: region }
}

impl KernelTables {
    pub fn new(programs: &mut Programs) -> Result<KernelTables, Error> {
        Ok(KernelTables {
            processes: programs.take_map("processes")?,
            process_capacity: *PROCESSES.start(),
            more_processes: programs.take_map("more_processes")?,
            regions: programs.take_map("regions")?,
            fallbacks: programs.take_map("fallbacks")?,
            row_blocks: programs.take_map("row_blocks")?,
            rules: programs.take_map("rules")?,
            rule_count: 0,
            arena: Arena::default(),
            last_block: Box::new(FromZeros::new_zeroed()),
        })
    }

    /// The kernel evicts entries before the map is quite full, and those of dead processes stay until then.
    pub fn make_room_for(&mut self, processes: usize) -> io::Result<()> {
        let capacity = (processes * 3 / 2).next_power_of_two().min(*PROCESSES.end());
        if capacity <= self.process_capacity {
            return Ok(());
        }
        let old_capacity = std::mem::replace(&mut self.process_capacity, capacity);
        let larger =
            Map::new(Map::create(MapType::LruHash, size_of::<u32>(), size_of::<abi::Process>(), capacity)?, 1)?;
        let (mut process, mut copied) = (abi::Process::new_zeroed(), FxHashSet::default());
        let mut copy = || {
            for pid in self.processes.keys().take(2 * old_capacity).filter(|&pid| copied.insert(pid)) {
                _ = self.processes.get(&pid, &mut process).and_then(|()| larger.set(&pid, &process));
            }
        };
        copy();
        self.more_processes.hold(&larger)?;
        // These were forked meanwhile.
        copy();
        self.processes = larger;
        Ok(())
    }

    /// Beyond what the maps took at the start.
    pub fn grown_bytes(&self) -> u64 {
        let grown = Some(self.process_capacity).filter(|capacity| capacity > PROCESSES.start());
        (grown.unwrap_or(0) * size_of::<abi::Process>()) as u64
    }
}

impl Mirror for KernelTables {
    const MAX_MAPPINGS: usize = abi::size::MAX_MAPPINGS;

    fn rules(&mut self, rules: &[Entry]) {
        for (number, entry) in rules.iter().enumerate().skip(self.rule_count) {
            _ = self.rules.set(&(number as u32), &encode(entry));
        }
        self.rule_count = rules.len();
    }

    fn has_region(&self, module: u32, region: u64) -> bool {
        self.arena.present.contains(&(module, region))
    }

    fn region(&mut self, module: u32, region: u64, rows: &[Row]) {
        let first = self.arena.allocate((module, region), rows.len(), |old| _ = self.regions.remove(&region_key(old)));
        for (index, row) in (first..).zip(rows) {
            self.last_block[index % ROWS_PER_BLOCK] = abi::Row { offset: row.offset, rule: row.rule.0 };
            let ends_block = (index + 1) % ROWS_PER_BLOCK == 0 || index + 1 == first + rows.len();
            if ends_block && self.row_blocks.set(&((index / ROWS_PER_BLOCK) as u32), &*self.last_block).is_err() {
                return;
            }
        }
        let value = abi::Region { first_row: first as u32, row_count: rows.len() as u32 };
        _ = self.regions.set(&region_key((module, region)), &value);
    }

    fn fallback(&mut self, module: u32, place: Option<CodeAddress>, rule: RuleId) {
        let (interrupted, address) =
            place.map_or((false, abi::address::EVERY_CALL), |place| (place.interrupted, place.address()));
        let key = abi::CodeKey { module, interrupted: interrupted.into(), address };
        _ = self.fallbacks.set(&key, &u32::from(rule.0));
    }

    fn process(
        &mut self,
        pid: u32,
        image: u64,
        version: u32,
        mappings: &[MirroredMapping],
        variables: &[Variable],
        runtime: Option<Tables>,
    ) {
        let unused = abi::Mapping { start: 1 << abi::size::ADDRESS_BITS, ..FromZeros::new_zeroed() };
        let mut process =
            abi::Process { version, image, mappings: [unused; abi::size::MAX_MAPPINGS], ..FromZeros::new_zeroed() };
        runtime.inspect(|tables| super::runtimes::encode(tables, &mut process));
        process.variables.iter_mut().zip(variables).for_each(|(source, variable)| *source = encode_variable(variable));
        for (entry, mapping) in
            process.mappings.iter_mut().zip(mappings.iter().filter(|mapping| mapping.start < unused.start))
        {
            let (module, address, fingerprint) = match mapping.code {
                MirroredCode::Module { number, address, fingerprint } => (number, address, fingerprint),
                MirroredCode::Uniform(rule) => (0, rule.0.into(), None),
            };
            let (fingerprint_offset, fingerprint) = fingerprint.unwrap_or_default();
            *entry = abi::Mapping {
                start: mapping.start,
                end: mapping.end,
                module,
                address,
                fingerprint_offset,
                fingerprint,
            };
        }
        _ = self.processes.set(&pid, &process);
    }
}

fn encode_variable(variable: &Variable) -> abi::Variable {
    let (kind, go) = match variable.holds {
        Holds::Id64 => (abi::variable::WORD, None),
        Holds::Id32 => (abi::variable::HALF_WORD, None),
        Holds::OtelContext => (abi::variable::OTEL_CONTEXT, None),
        Holds::Goroutine(go) => (if go.is_map { abi::variable::GO_MAP } else { abi::variable::GO_SLICE }, Some(go)),
    };
    let (module, dtv_entry_bytes) = variable.block.unwrap_or_default();
    let (current_g_in_m, labels_in_g) = go.map_or((0, 0), |go| (go.current_g_in_m, go.labels_in_g));
    abi::Variable { kind, dtv_entry_bytes, module, offset: variable.offset, current_g_in_m, labels_in_g, unused: 0 }
}

fn encode(entry: &Entry) -> abi::Rule {
    let (kind, step, mut flags) = match entry.rule {
        Rule::Unknown => (rule::UNKNOWN, None, 0),
        Rule::Outermost => (rule::OUTERMOST, None, 0),
        Rule::Planted => (rule::PLANTED, Some(Step::returning()), 0),
        Rule::Signal => (rule::SIGNAL, None, 0),
        Rule::FramePointer { another_stack } => {
            (rule::FRAME_POINTER, None, u8::from(another_stack) * flag::ANOTHER_STACK)
        }
        Rule::Step(step) => (rule::STEP, Some(step), 0),
        Rule::GoSwitch(switch) => return encode_go_switch(switch, entry.source as u8),
    };
    let step = step.unwrap_or_else(Step::frame_pointer);
    flags |= u8::from(step.cfa.then_add.is_some()) * flag::LOADS_CFA;
    flags |= u8::from(step.interrupts_caller) * flag::INTERRUPTS_CALLER;
    abi::Rule {
        kind,
        source: entry.source as u8,
        flags,
        cfa_register: step.cfa.register.0,
        cfa_offset: step.cfa.offset,
        cfa_addend: step.cfa.then_add.unwrap_or(0),
        return_address: encode_location(step.return_address),
        stack_pointer: encode_location(step.stack_pointer),
        saved: step.saved.map(encode_location),
    }
}

/// Over the rule for a frame pointer, which `systemstack` falls back on.
fn encode_go_switch(switch: GoSwitch, source: u8) -> abi::Rule {
    let usual = encode(&Entry { rule: Rule::FramePointer { another_stack: true }, ..Entry::FRAME_POINTER });
    let (kind, offset, cfa_offset) = match switch {
        GoSwitch::Morestack { curg_in_m } => (rule::GO_MORESTACK, curg_in_m, 0),
        GoSwitch::Mcall { curg_in_m } => (rule::GO_MCALL, curg_in_m, 0),
        GoSwitch::Systemstack { curg_in_m } => (rule::GO_SYSTEMSTACK, curg_in_m, usual.cfa_offset),
        GoSwitch::Asmcgocall { saved_at, frame_bytes } => (rule::GO_ASMCGOCALL, saved_at, frame_bytes.into()),
    };
    abi::Rule { kind, source, cfa_offset, cfa_addend: offset.into(), ..usual }
}

fn encode_location(location: Location) -> abi::Location {
    let (how, base, offset) = match location {
        Location::Same => (how::SAME, Base::Cfa, 0),
        Location::Lost => (how::LOST, Base::Cfa, 0),
        Location::Zero => (how::ZERO, Base::Cfa, 0),
        Location::At(base, offset) => (how::AT, base, offset),
        Location::Is(base, offset) => (how::IS, base, offset),
    };
    abi::Location { how, base: if let Base::Register(register) = base { register.0 } else { how::BASE_CFA }, offset }
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use super::*;

    #[test]
    fn a_region_is_given_up_before_its_rows_are_reused() {
        let (mut arena, mut live) = (Arena::default(), HashMap::new());
        for region in 0..30_000u64 {
            let count = if region < 1000 { 1 + region as usize * 7919 % 65_536 } else { 3 };
            let start = arena.allocate((1, region), count, |old| assert!(live.remove(&old).is_some()));
            assert!(start + count <= ROW_CAPACITY && live.len() < MAX_REGIONS);
            let is_clear = |rows: &std::ops::Range<usize>| {
                rows.end <= start || (start + count).next_multiple_of(ROWS_PER_BLOCK) <= rows.start
            };
            assert!(region > 2000 || live.values().all(is_clear));
            live.insert((1, region), start..start + count);
        }
        assert_eq!(arena.present.len(), live.len());
    }
}
