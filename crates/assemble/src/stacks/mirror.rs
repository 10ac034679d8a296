//! Keeping an engine's own copy of the mappings and tables filled with what its walks need.

use std::{
    collections::VecDeque,
    rc::Rc,
    time::{Duration, Instant},
};

use dawdle_runtimes::Tables;
use dawdle_unwind::{CodeAddress, Entry, Row, RuleId, Rules};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::processes::{
    modules::{Contents, Module, Modules},
    process::{Process, Shared},
    table::Processes,
    variable::Variable,
};

/// A module of up to this many regions is mirrored whole once a copy of the stack has proved too short.
const SMALL_MODULE_REGIONS: usize = 64;
/// The time that one round may spend on that.
const PRELOAD_BUDGET: Duration = Duration::from_millis(2);

/// An engine that walks stacks with the recorder's tables.
pub trait Mirror {
    const MAX_MAPPINGS: usize;

    /// Every rule so far, by number.
    fn rules(&mut self, rules: &[Entry]);
    fn has_region(&self, module: u32, region: u64) -> bool;
    fn region(&mut self, module: u32, region: u64, rows: &[Row]);
    /// The rule for a place whose row says [`RuleId::UNCOVERED`]; without a place, for every other such return address.
    fn fallback(&mut self, module: u32, place: Option<CodeAddress>, rule: RuleId);
    /// `mappings` are sorted.
    fn process(
        &mut self,
        pid: u32,
        image: u64,
        version: u32,
        mappings: &[MirroredMapping],
        variables: &[Variable],
        runtime: Option<Tables>,
    );
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MirroredMapping {
    pub start: u64,
    pub end: u64,
    pub code: MirroredCode,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MirroredCode {
    /// `address` is the module's own for the start of the mapping.
    /// `fingerprint` is a word that shows a library to be still there, and its offset from the start of the mapping.
    Module { number: u32, address: u32, fingerprint: Option<(i32, u32)> },
    /// One rule holds throughout.
    Uniform(RuleId),
}

/// What unfinished walks have needed since the mirror was last supplied.
#[derive(Default)]
pub(crate) struct Demands {
    /// Without a mirror, nothing need be noted.
    pub has_mirror: bool,
    pub processes: FxHashSet<u32>,
    pub regions: FxHashMap<(u32, u64), Rc<Module>>,
    pub fallbacks: FxHashMap<(u32, Option<CodeAddress>), RuleId>,
    preloads: VecDeque<(Rc<Module>, u64)>,
    preloaded: FxHashSet<u32>,
}

impl Demands {
    pub fn new(has_mirror: bool) -> Demands {
        Demands { has_mirror, ..Demands::default() }
    }

    /// A walk that copies cannot finish gets only one miss further each time, so spare it the misses.
    pub fn preload(&mut self, module: &Rc<Module>, modules: &Modules) {
        let Some(table) = modules.table(module).filter(|_| self.preloaded.insert(module.number)) else { return };
        if table.region_numbers().nth(SMALL_MODULE_REGIONS).is_none() {
            self.preloads.extend(table.region_numbers().map(|region| (module.clone(), region)));
        }
    }

    pub fn forget_preloads(&mut self) {
        self.preloaded = FxHashSet::default();
    }

    pub fn has_backlog(&self) -> bool {
        !self.preloads.is_empty()
    }

    pub fn supply<M: Mirror>(&mut self, mirror: &mut M, processes: &mut Processes, rules: &mut Rules) {
        let mut supply_region = |module: &Module, region| {
            let table = processes.shared.modules.table(module).filter(|_| !mirror.has_region(module.number, region));
            if let Some(rows) = table.map(|mut table| table.region(region, rules)) {
                mirror.rules(rules.entries());
                mirror.region(module.number, region, &rows);
            }
        };
        self.regions.drain().for_each(|((_, region), module)| supply_region(&module, region));
        let began = Instant::now();
        while let Some((module, region)) = self.preloads.pop_front() {
            supply_region(&module, region);
            if began.elapsed() > PRELOAD_BUDGET {
                break;
            }
        }
        let last_resort = rules.id(processes.shared.modules.method.last_resort());
        mirror.rules(rules.entries());
        self.fallbacks.drain().for_each(|((module, place), rule)| mirror.fallback(module, place, rule));
        for pid in self.processes.drain() {
            if let Some((process, shared)) = processes.get(pid)
                // A runtime's frames cannot be had later, so its tables do not wait for the process's first event.
                && let Some(image) = process.image.or(process.runtime.as_ref().map(|_| 0))
            {
                mirror.process(
                    pid,
                    image,
                    process.space.version,
                    &mappings(process, shared, last_resort, M::MAX_MAPPINGS),
                    &process.variables.located(),
                    process.runtime.as_ref().and_then(|runtime| runtime.attached.tables()),
                );
            }
        }
    }
}

/// The process's mappings; if there are too many, those used last.
fn mappings(process: &Process, shared: &mut Shared, last_resort: RuleId, limit: usize) -> Vec<MirroredMapping> {
    let mut runs: Vec<(MirroredMapping, u64)> = Vec::new();
    for (start, piece) in process.space.pieces() {
        let code = match piece.source.contents(&mut shared.modules, &process.file_access()) {
            _ if process.runtime.as_ref().is_some_and(|runtime| runtime.attached.generates(start)) => {
                MirroredCode::Uniform(last_resort)
            }
            Contents::Module { module, bias } if module.file.is_ok() => {
                let Ok(address) = u32::try_from(start.wrapping_add(*bias)) else { continue };
                let fingerprint = module
                    .file
                    .as_ref()
                    .ok()
                    .and_then(|file| file.library_fingerprint())
                    .filter(|_| piece.source.mapping.file.inode != 0);
                let fingerprint = fingerprint
                    .and_then(|(at, word)| Some(((at.wrapping_sub(address.into()) as i64).try_into().ok()?, word)));
                MirroredCode::Module { number: module.number, address, fingerprint }
            }
            _ => MirroredCode::Uniform(last_resort),
        };
        let used = piece.source.last_used.get();
        match runs.last_mut() {
            Some((run, run_used))
                if run.end == start && run.code == code && matches!(code, MirroredCode::Uniform(_)) =>
            {
                (run.end, *run_used) = (piece.end, used.max(*run_used));
            }
            _ => runs.push((MirroredMapping { start, end: piece.end, code }, used)),
        }
    }
    runs.sort_by_key(|&(_, used)| std::cmp::Reverse(used));
    let mut mappings: Vec<MirroredMapping> = runs.into_iter().take(limit).map(|(mapping, _)| mapping).collect();
    mappings.sort_by_key(|mapping| mapping.start);
    mappings
}
