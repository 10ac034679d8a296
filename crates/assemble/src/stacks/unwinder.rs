//! Checking the walks that an engine made, and finishing those that it could not.

use std::{cell::RefMut, rc::Rc};

use dawdle_events::{RawStack, Rest, RuntimeFrame, Unfinished};
use dawdle_profile::End;
use dawdle_runtimes::{MOST_GENERATED_FRAMES, Stepped, Stepping};
use dawdle_unwind::{
    Code, CodeAddress, Cursor, Entry, Found, Frame, GoSwitch, Memory, REGION_BITS, Rule, RuleId, RuleSource, Rules,
    Stop, UnwindTable, Walk,
};

use super::mirror::Demands;
use crate::processes::{
    modules::{Contents, Module, is_anonymous},
    process::{Process, Shared},
};

/// A user stack, innermost first, each frame of which is in a known mapping.
pub(crate) struct Stack {
    pub frames: Vec<Frame>,
    pub end: End,
    /// For those of its frames in generated code that were walked here.
    pub generated: Vec<RuntimeFrame>,
    /// There are some, and the thread has run on since.
    pub is_finished_late: bool,
}

impl Default for Stack {
    fn default() -> Stack {
        Stack { frames: Vec::new(), end: End::Unknown, generated: Vec::new(), is_finished_late: false }
    }
}

#[derive(Default)]
pub(crate) struct Unwinder {
    pub rules: Rules,
    pub demands: Demands,
    recent: RecentRules,
    pub walks: u64,
    pub walks_finished: u64,
    /// By the number of their [`RuleSource`].
    pub frames_found: [u64; RuleSource::ALL.len()],
}

const RECENT_BITS: u32 = 14;

/// The rules last found, by place and version of the mappings. It is for sources whose every walk is made here.
#[derive(Default)]
struct RecentRules(Vec<Option<(CodeAddress, u32, Entry)>>);

impl RecentRules {
    fn slot(&mut self, place: CodeAddress, version: u32) -> &mut Option<(CodeAddress, u32, Entry)> {
        self.0.resize(1 << RECENT_BITS, None);
        let hash = (place.pc ^ u64::from(version) << 40).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        &mut self.0[(hash >> (64 - RECENT_BITS)) as usize]
    }
}

/// A process as it was at an event.
pub(crate) struct ProcessAt<'a> {
    pub process: &'a mut Process,
    pub shared: &'a mut Shared,
    pub time: u64,
}

impl Unwinder {
    pub fn new(has_mirror: bool) -> Unwinder {
        Unwinder { demands: Demands::new(has_mirror), ..Unwinder::default() }
    }

    /// `live` stands in for the event's copy of the stack, for a thread that has not run since.
    pub fn finish(&mut self, raw: RawStack, at: &mut ProcessAt<'_>, live: Option<&dyn Memory>) -> Stack {
        let stack = self.finish_uncounted(raw, at, live);
        self.walks += 1;
        stack.frames.iter().for_each(|frame| self.frames_found[frame.found_by as usize] += 1);
        stack
    }

    /// Walks without teaching the engine anything, so that its walks stay its own.
    pub fn walk_apart(&mut self, start: &Unfinished, at: &mut ProcessAt<'_>) -> Walk {
        let mut generated = Vec::new();
        let mut code = ProcessCode {
            at,
            rules: &mut self.rules,
            recent: &mut self.recent,
            generated: &mut generated,
            demands: &mut Demands::new(true),
        };
        dawdle_unwind::walk(Vec::new(), start.cursor, &mut code, &start.memory)
    }

    fn finish_uncounted(&mut self, raw: RawStack, at: &mut ProcessAt<'_>, live: Option<&dyn Memory>) -> Stack {
        let (RawStack { mut frames, version, rest, .. }, mut generated) = (raw, Vec::new());
        // Where the engine used the rules of code that had been replaced, all that it found beyond is false.
        let space = &at.process.space;
        let is_generated =
            |address| at.process.runtime.as_ref().is_some_and(|runtime| runtime.attached.generates(address));
        let is_stale = |frame: &Frame| {
            space.at(frame.address).is_none_or(|piece| piece.since > version) && !is_generated(frame.address)
        };
        if version != 0
            && version != space.version
            && let Some(stale) = frames.iter().position(is_stale)
        {
            frames.truncate(stale + usize::from(space.at(frames[stale].address).is_some()));
            return Stack { frames, end: End::Remapped, ..Stack::default() };
        }
        let (walk, unreadable) = match rest {
            Rest::Unfinished(unfinished) => {
                self.walks_finished += 1;
                self.demands.processes.insert(at.process.pid);
                let mut code = ProcessCode {
                    at,
                    rules: &mut self.rules,
                    recent: &mut self.recent,
                    generated: &mut generated,
                    demands: &mut self.demands,
                };
                let walk =
                    dawdle_unwind::walk(frames, unfinished.cursor, &mut code, live.unwrap_or(&unfinished.memory));
                (walk, if live.is_some() { End::Unreadable } else { End::CopyEnded })
            }
            Rest::Chain(addresses) => return self.check_chain(&addresses, at),
            Rest::Address(address) => {
                let Stack { frames, end, .. } = self.check_chain(&[address], at);
                return Stack { frames, end: if end == End::Root { end } else { End::NotSampled }, ..Stack::default() };
            }
            Rest::Stopped(stop) => (Walk { frames, stop }, End::Unreadable),
            _ => return Stack { frames, end: End::Unknown, ..Stack::default() },
        };
        let end = match walk.stop {
            Stop::Root => End::Root,
            Stop::NoUnwindInfo if walk.frames.last().is_some_and(|last| at.is_unreadable(last.address)) => {
                End::UnreadableFile
            }
            Stop::NoUnwindInfo => End::NoUnwindInfo,
            Stop::Unreadable => unreadable,
            Stop::RegisterLost => End::RegisterLost,
            Stop::BadFrame => End::BadFrame,
            Stop::TooDeep => End::TooDeep,
        };
        if end == End::CopyEnded && self.demands.has_mirror {
            for (_, piece) in at.process.space.pieces() {
                if let Contents::Module { module, .. } =
                    piece.source.contents(&mut at.shared.modules, &at.process.file_access())
                {
                    self.demands.preload(module, &at.shared.modules);
                }
            }
        }
        Stack { frames: walk.frames, end, is_finished_late: live.is_none() && !generated.is_empty(), generated }
    }

    /// Keeps what lies in code, up to an outermost frame. Past that, the kernel was following something else.
    fn check_chain(&mut self, addresses: &[u64], at: &mut ProcessAt<'_>) -> Stack {
        let mut generated = Vec::new();
        let mut code = ProcessCode {
            at,
            rules: &mut self.rules,
            recent: &mut self.recent,
            generated: &mut generated,
            demands: &mut self.demands,
        };
        let mut frames = Vec::with_capacity(addresses.len());
        let mut is_in_go_scheduler = false;
        for &pc in addresses {
            let place = CodeAddress { pc, interrupted: frames.is_empty() };
            let rule = match code.rule(place) {
                None => break,
                Some(Found::Entry(entry)) => entry.rule,
                Some(Found::Program(_)) => Rule::Unknown,
            };
            let address = if matches!(rule, Rule::Signal | Rule::Planted) { pc } else { place.address() };
            frames.push(Frame {
                address,
                found_by: if place.interrupted { RuleSource::Registers } else { RuleSource::FramePointer },
            });
            is_in_go_scheduler |= rule.is_in_go_scheduler();
            match rule {
                Rule::Planted if place.interrupted => {}
                Rule::Outermost | Rule::Planted => return Stack { frames, end: End::Root, ..Stack::default() },
                // Nothing here tells whether the frame pointer still leads to this thread's goroutine.
                Rule::GoSwitch(GoSwitch::Morestack { .. } | GoSwitch::Mcall { .. }) => {
                    return Stack {
                        frames,
                        end: if is_in_go_scheduler { End::Root } else { End::ChainEnded },
                        ..Stack::default()
                    };
                }
                _ => {}
            }
        }
        Stack { frames, end: End::ChainEnded, ..Stack::default() }
    }
}

impl ProcessAt<'_> {
    fn is_unreadable(&mut self, address: u64) -> bool {
        let Some(piece) = self.process.space.at(address) else { return false };
        let contents = piece.source.contents(&mut self.shared.modules, &self.process.file_access());
        matches!(contents, Contents::Module { module, .. } if module.problem().is_some())
    }

    /// The table that covers a place, if it is in a module, and the place as that table has it.
    fn table(&mut self, place: CodeAddress) -> Option<(&Rc<Module>, RefMut<'_, UnwindTable>, CodeAddress)> {
        let source = &self.process.space.at(place.address())?.source;
        let Contents::Module { module, bias } = source.contents(&mut self.shared.modules, &self.process.file_access())
        else {
            return None;
        };
        Some((module, self.shared.modules.table(module)?, CodeAddress { pc: place.pc.wrapping_add(*bias), ..place }))
    }
}

/// Answers the walker, and notes what it was asked.
struct ProcessCode<'a, 'b> {
    at: &'a mut ProcessAt<'b>,
    rules: &'a mut Rules,
    recent: &'a mut RecentRules,
    demands: &'a mut Demands,
    generated: &'a mut Vec<RuntimeFrame>,
}

impl Code for ProcessCode<'_, '_> {
    fn leave_generated(&mut self, cursor: &Cursor, depth: usize, stack: &dyn Memory) -> Option<Result<Cursor, Stop>> {
        let tid = self.at.process.lasting_tid();
        let Process { runtime, space, .. } = &mut *self.at.process;
        let runtime = runtime.as_mut()?;
        let live = runtime.memory(tid, self.at.time);
        let is_anonymous = |address| space.at(address).is_some_and(|piece| is_anonymous(&piece.source.mapping));
        let Stepped { reference, caller } =
            runtime.attached.step(Stepping { cursor, stack, live: &*live, is_anonymous: &is_anonymous })?;
        space.at(cursor.place.address()).inspect(|piece| piece.source.last_used.set(self.at.time));
        if reference.is_some() && self.generated.len() == MOST_GENERATED_FRAMES {
            return Some(Err(Stop::TooDeep));
        }
        self.generated.extend(reference.map(|reference| RuntimeFrame { depth: depth as u16, ..reference }));
        Some(caller)
    }

    fn rule_by_prologue(&mut self, place: CodeAddress) -> Option<Entry> {
        // The kernel's walker has no such rule, and does not need one: it starts with all registers.
        let (_, mut table, place) = self.at.table(place).filter(|_| !self.demands.has_mirror)?;
        table.by_prologue(place)
    }

    fn rule(&mut self, place: CodeAddress) -> Option<Found> {
        let ProcessAt { process, shared, time } = self.at;
        if !self.demands.has_mirror
            && let Some((known, version, entry)) = self.recent.slot(place, process.space.version)
            && (*known, *version) == (place, process.space.version)
        {
            return Some(Found::Entry(*entry));
        }
        if process.space.at(place.address()).is_none() {
            process.reload_for_unknown_address(*time, shared);
        }
        process.space.at(place.address())?.source.last_used.set(*time);
        let last_resort = Some(Found::Entry(shared.modules.method.last_resort()));
        let (asked, version) = (place, process.space.version);
        let Some((module, mut table, place)) = self.at.table(place) else { return last_resort };
        let found = table.find(place, self.rules);
        if !self.demands.has_mirror {
            if let Found::Entry(entry) = found {
                *self.recent.slot(asked, version) = Some((asked, version, entry));
            }
            return Some(found);
        }
        self.demands.regions.entry((module.number, place.address() >> REGION_BITS)).or_insert_with(|| module.clone());
        if let Found::Entry(entry) = found
            && table.row_rule(place.address(), self.rules) == RuleId::UNCOVERED
        {
            let is_like_every_call = !place.interrupted && table.rule_for_every_call() == Some(entry);
            self.demands
                .fallbacks
                .insert((module.number, Some(place).filter(|_| !is_like_every_call)), self.rules.id(entry));
        }
        Some(found)
    }
}
