//! One module's rules, lowered by region of code as they are needed.

use std::{ops::Range, rc::Rc};

use gimli::Reader;
use rustc_hash::FxHashMap;

use crate::{
    arch::{Machine, Verifier},
    bytes::{Bytes, Section},
    cfi::Cfi,
    cursor::CodeAddress,
    fallback::Fallbacks,
    fault::Fault,
    go::GoTable,
    method::Method,
    rule::{Emit, Entry, REGION_BITS, Rule, RuleId, RuleSource, Rules},
    sframe::lower::SframeTable,
    walk::Found,
};

const REGION_BYTES: u64 = 1 << REGION_BITS;

/// What a table is made from. Addresses are the ELF file's own.
#[derive(Default)]
pub struct Sections {
    pub machine: Machine,
    pub sframe: Option<Section>,
    pub eh_frame: Option<Section>,
    pub eh_frame_hdr: Option<Section>,
    pub debug_frame: Option<Bytes>,
    pub go: Option<GoTable>,
    /// The executable segments.
    pub code: Vec<Section>,
    pub entry_point: u64,
    /// Functions that are known to be the first on a fiber's stack, whatever seems to have called them.
    pub fiber_entries: Vec<Range<u64>>,
    /// It is a program whose C library is another file.
    pub has_interpreter: bool,
}

/// `rule` holds from `offset` in its region up to the next row.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Row {
    pub offset: u16,
    pub rule: RuleId,
}

pub struct UnwindTable {
    method: Method,
    sframe: Option<SframeTable>,
    eh_frame: Option<Cfi>,
    debug_frame: Option<Cfi>,
    go: Option<GoTable>,
    fiber_entries: Vec<Range<u64>>,
    fallbacks: Fallbacks,
    regions: FxHashMap<u64, Rc<[Row]>>,
    problem: Option<String>,
}

impl UnwindTable {
    /// A section that cannot be read is left out, and named by [`UnwindTable::problem`].
    pub fn new(sections: Sections, method: Method) -> UnwindTable {
        let (machine, mut problem) = (sections.machine, None);
        let auto = matches!(method, Method::Auto | Method::FramePointer);
        let sframe = sections.sframe.filter(|_| method != Method::EhFrame).and_then(|section| {
            SframeTable::new(&section, machine).map_err(|error| problem = Some(format!(".sframe: {error}"))).ok()
        });
        let eh_frame = sections.eh_frame.filter(|_| method != Method::Sframe);
        UnwindTable {
            method,
            sframe,
            eh_frame: eh_frame.map(|section| Cfi::eh_frame(machine, section, sections.eh_frame_hdr)),
            debug_frame: sections.debug_frame.filter(|_| auto).map(|bytes| Cfi::debug_frame(machine, bytes)),
            go: sections.go.filter(|_| auto),
            fiber_entries: sections.fiber_entries,
            fallbacks: Fallbacks::new(machine, sections.code, sections.entry_point, sections.has_interpreter, method),
            regions: FxHashMap::default(),
            problem,
        }
    }

    /// The first fault met in the sections so far.
    pub fn problem(&self) -> Option<&str> {
        self.problem.as_deref()
    }

    /// The numbers of the regions that hold code.
    pub fn region_numbers(&self) -> impl Iterator<Item = u64> {
        self.fallbacks.code.iter().flat_map(|segment| {
            let end = segment.address.saturating_add(segment.bytes.len() as u64);
            segment.address >> REGION_BITS..end.div_ceil(REGION_BYTES)
        })
    }

    /// The rows of a region, sorted, the first at offset 0.
    pub fn region(&mut self, number: u64, rules: &mut Rules) -> Rc<[Row]> {
        if let Some(rows) = self.regions.get(&number) {
            return rows.clone();
        }
        let start = number << REGION_BITS;
        let mut ids = vec![RuleId::UNCOVERED; REGION_BYTES as usize];
        self.lower(start..start.saturating_add(REGION_BYTES), self.method == Method::Auto, &mut |range, entry| {
            let covered = &mut ids[(range.start - start) as usize..(range.end - start) as usize];
            for run in covered.chunk_by_mut(|a, b| a == b) {
                let below = Some(rules.entries()[usize::from(run[0].0)]).filter(|_| run[0] != RuleId::UNLISTED);
                run.fill(overlay(below, entry).map_or(RuleId::UNLISTED, |entry| rules.id(entry)));
            }
        });
        self.fallbacks.forget_code();
        let mut offset = 0;
        let row = |run: &[RuleId]| {
            offset += run.len();
            Row { offset: (offset - run.len()) as u16, rule: run[0] }
        };
        let rows: Rc<[Row]> = ids.chunk_by(|a, b| a == b).map(row).collect();
        self.regions.insert(number, rows.clone());
        rows
    }

    /// The rule number in the row for `address`.
    pub fn row_rule(&mut self, address: u64, rules: &mut Rules) -> RuleId {
        let rows = self.region(address >> REGION_BITS, rules);
        rows[rows.partition_point(|row| row.offset <= address as u16) - 1].rule
    }

    pub fn find(&mut self, place: CodeAddress, rules: &mut Rules) -> Found {
        match self.row_rule(place.address(), rules) {
            RuleId::UNCOVERED => Found::Entry(self.fallbacks.known(place).unwrap_or_else(|| {
                let starts_function = self.function_start(place.pc) == Some(place.pc);
                self.fallbacks.work_out(place, starts_function)
            })),
            RuleId::UNLISTED => self.unlisted(place.address()),
            RuleId(id) => Found::Entry(rules.entries()[usize::from(id)]),
        }
    }

    /// The rule that the instructions from the function's start to `place` imply, by the stack pointer alone.
    pub fn by_prologue(&mut self, place: CodeAddress) -> Option<Entry> {
        if let Some(known) = self.fallbacks.by_prologue.get(&place) {
            return *known;
        }
        self.fallbacks.follow_prologue(self.function_start(place.address()), place)
    }

    /// The rule for every return address that no table covers and that is nothing special, once there is one.
    pub fn rule_for_every_call(&self) -> Option<Entry> {
        self.fallbacks.keeps_frame_pointers().then_some(Entry::FRAME_POINTER)
    }

    /// Where the function around `address` starts, by its unwind entry.
    pub fn function_start(&self, address: u64) -> Option<u64> {
        let cfi = [&self.eh_frame, &self.debug_frame].into_iter().flatten().find_map(|cfi| cfi.function_start(address));
        cfi.or_else(|| self.sframe.as_ref()?.function_start(address))
            .or_else(|| Some(self.go.as_ref()?.function_at(address)?.start))
    }

    /// How many rows are kept.
    pub fn cached_rows(&self) -> usize {
        self.regions.values().map(|rows| rows.len()).sum()
    }

    /// Frees the lowered regions; they are made again when needed.
    pub fn forget_regions(&mut self) {
        self.regions = FxHashMap::default();
    }

    /// Emits the rules that lie in `range`, cut to it, the least preferred source first.
    fn lower(&mut self, range: Range<u64>, verifies: bool, emit: Emit<'_>) {
        let frame_pointers = self.method == Method::FramePointer;
        let mut clipped = |covered: Range<u64>, entry: Option<Entry>| {
            let covered = covered.start.max(range.start)..covered.end.min(range.end);
            if !covered.is_empty() {
                emit(covered, if frame_pointers { Some(by_frame_pointer(entry)) } else { entry });
            }
        };
        let mut faults = Vec::new();
        for (cfi, is_from_go) in [(&self.debug_frame, self.go.is_some()), (&self.eh_frame, false)] {
            let verifier =
                (verifies && !is_from_go).then(|| Verifier::new(self.fallbacks.machine, &self.fallbacks.code));
            faults.extend(cfi.as_ref().and_then(|cfi| cfi.lower(range.clone(), verifier, &mut clipped).err()));
        }
        // Above Go's own .debug_frame, which knows nothing of outermost frames or stack switches.
        if let Some(go) = &self.go {
            faults.extend(go.lower(range.clone(), &self.fallbacks.code, &mut clipped).err());
        }
        if let Some(sframe) = &self.sframe {
            faults.extend(sframe.lower(range.clone(), &mut clipped).err().map(Fault::from));
        }
        // The start-up stub's own rules may begin only after its first instruction.
        for first in self.fallbacks.entry_stub.iter().chain(&self.fiber_entries) {
            clipped(first.clone(), Some(Entry { rule: Rule::Outermost, source: RuleSource::Code }));
        }
        self.problem = self.problem.take().or(faults.first().map(Fault::to_string));
    }

    fn unlisted(&mut self, address: u64) -> Found {
        let mut found = Some(Entry::UNKNOWN);
        self.lower(address..address.saturating_add(1), false, &mut |_, entry| found = overlay(found, entry));
        let program = || [&self.eh_frame, &self.debug_frame].into_iter().flatten().find_map(|cfi| cfi.program(address));
        found.map(Found::Entry).or_else(|| program().map(Found::Program)).unwrap_or(Found::Entry(Entry::UNKNOWN))
    }
}

/// What [`Method::FramePointer`] makes of a table's rule.
fn by_frame_pointer(entry: Option<Entry>) -> Entry {
    match entry {
        Some(entry @ Entry { rule: Rule::Outermost | Rule::Signal, .. }) => entry,
        Some(entry) if entry.rule.is_in_go_scheduler() => Entry { rule: Rule::Outermost, ..entry },
        _ => Entry::FRAME_POINTER,
    }
}

/// The rule where a preferred source speaks over another. SFrame says less than DWARF: it has no rules for the
/// other saved registers, and before version 3 none for outermost frames, signals and expressions. What it leaves out is kept.
/// So are corrections, since both are made from the same directives.
fn overlay(below: Option<Entry>, above: Option<Entry>) -> Option<Entry> {
    let Some(Entry { rule: Rule::Step(mut step), source: RuleSource::Sframe }) = above else { return above };
    match below?.rule {
        Rule::Outermost | Rule::Planted | Rule::Signal | Rule::FramePointer { .. } => return below,
        _ if below?.source == RuleSource::Code => return below,
        Rule::Step(fuller) if fuller.cfa == step.cfa => step.saved[1..].copy_from_slice(&fuller.saved[1..]),
        _ => {}
    }
    Some(Entry { rule: Rule::Step(step), source: RuleSource::Sframe })
}
