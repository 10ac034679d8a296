//! Rules for the places that no table covers, worked out one at a time from the code.

use std::ops::Range;

use rustc_hash::FxHashMap;

use crate::{
    arch::{Machine, Waypoints},
    bytes::Section,
    cursor::CodeAddress,
    method::Method,
    rule::{Entry, Rule, RuleSource, Step},
};

const MAX_KNOWN: usize = 1 << 16;
/// The code that has been read is let go of after this many places.
const PLACES_PER_READING: usize = 512;
/// A module keeps frame pointers if, of its first calls to be worked out, this many come from such a frame...
const CALLS_TO_JUDGE_BY: usize = 200;
/// ...before this many come from another kind.
const EXCEPTIONS_ALLOWED: usize = 4;

pub(crate) struct Fallbacks {
    pub machine: Machine,
    /// The executable segments.
    pub code: Vec<Section>,
    pub entry_stub: Option<Range<u64>>,
    method: Method,
    /// Its code without rules is a C compiler's. Elsewhere that may be a JIT runtime's, which keeps to no convention.
    holds_musl: bool,
    known: FxHashMap<CodeAddress, Entry>,
    pub by_prologue: FxHashMap<CodeAddress, Option<Entry>>,
    waypoints: Waypoints,
    calls_with_frame_pointer: usize,
    calls_without: usize,
}

impl Fallbacks {
    pub fn new(
        machine: Machine,
        code: Vec<Section>,
        entry_point: u64,
        has_interpreter: bool,
        method: Method,
    ) -> Fallbacks {
        let entry_stub = machine.entry_point(&code, entry_point);
        let holds_musl = !has_interpreter && machine.is_musl_entry(&code, entry_point);
        Fallbacks {
            machine,
            code,
            entry_stub,
            method,
            holds_musl,
            known: FxHashMap::default(),
            by_prologue: FxHashMap::default(),
            waypoints: Waypoints::default(),
            calls_with_frame_pointer: 0,
            calls_without: 0,
        }
    }

    /// Chromium is built so: frame pointers, no tables, and far too many calls to work each one out. An interrupted
    /// function still is, since its frame may not be set up.
    pub fn keeps_frame_pointers(&self) -> bool {
        self.calls_with_frame_pointer >= CALLS_TO_JUDGE_BY && self.calls_without <= EXCEPTIONS_ALLOWED
    }

    pub fn known(&self, place: CodeAddress) -> Option<Entry> {
        self.known.get(&place).copied()
    }

    pub fn follow_prologue(&mut self, function_start: Option<u64>, place: CodeAddress) -> Option<Entry> {
        let rule = function_start.and_then(|start| self.machine.simulate_from(&self.code, start, place));
        if self.by_prologue.len() == MAX_KNOWN {
            self.by_prologue.clear();
        }
        *self.by_prologue.entry(place).or_insert(rule.map(|rule| Entry { rule, source: RuleSource::Code }))
    }

    /// `starts_function` says that a table has a function which begins at the place.
    pub fn work_out(&mut self, place: CodeAddress, starts_function: bool) -> Entry {
        let inferred = |rule| Entry { rule, source: RuleSource::Code };
        let entry = if self.machine.is_signal_trampoline(&self.code, place) {
            Entry::SIGNAL
        } else if !place.interrupted
            && (starts_function && self.machine.is_planted_return(&self.code, place.pc)
                || self.machine.is_fiber_exit(&self.code, place.pc))
        {
            inferred(Rule::Planted)
        } else if self.method != Method::Auto || !place.interrupted && self.keeps_frame_pointers() {
            self.method.last_resort()
        } else {
            let rule = self.machine.simulate_return(&self.code, place, &mut self.waypoints);
            if let Some(Rule::Step(step)) = rule.filter(|_| !place.interrupted) {
                let pushed_first = step.saved[0] == Step::frame_pointer().saved[0];
                *if pushed_first { &mut self.calls_with_frame_pointer } else { &mut self.calls_without } += 1;
            }
            let rule = rule.or_else(|| self.holds_musl.then(|| self.machine.simulate_entry(&self.code, place))?);
            rule.map_or(self.method.last_resort(), inferred)
        };
        if self.known.len() == MAX_KNOWN {
            self.known.clear();
        }
        self.known.insert(place, entry);
        if self.known.len().is_multiple_of(PLACES_PER_READING) {
            self.forget_code();
        }
        entry
    }

    /// Lets go of the code that has been read.
    pub fn forget_code(&mut self) {
        self.code.iter_mut().for_each(|segment| segment.bytes.forget_pages());
    }
}
