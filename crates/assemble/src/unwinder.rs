//! Checking the walks that an engine made, and finishing those that it could not.

use dawdle_profile::End;
use dawdle_unwind::{Code, Found, Frame, Memory, Place, REGION_BITS, RuleId, Rules, Source, Stop, Walk};

use crate::{
    RawStack, Rest, Unfinished,
    mirror::Demands,
    modules::Contents,
    processes::{Process, Shared},
};

/// A user stack, innermost first, each frame of which is in a known mapping.
pub(crate) struct Stack {
    pub frames: Vec<Frame>,
    pub end: End,
}

#[derive(Default)]
pub(crate) struct Unwinder {
    pub rules: Rules,
    pub demands: Demands,
    pub walks: u64,
    pub walks_finished: u64,
    /// By the number of their [`Source`].
    pub frames_found: [u64; Source::ALL.len()],
}

/// A process as it was at an event.
pub(crate) struct Scene<'a> {
    pub process: &'a mut Process,
    pub shared: &'a mut Shared,
    pub time: u64,
}

impl Unwinder {
    /// `live` stands in for the event's copy of the stack, for a thread that has not run since.
    pub fn finish(&mut self, raw: RawStack, scene: &mut Scene<'_>, live: Option<&dyn Memory>) -> Stack {
        let stack = self.finish_uncounted(raw, scene, live);
        self.walks += 1;
        stack.frames.iter().for_each(|frame| self.frames_found[frame.found_by as usize] += 1);
        stack
    }

    /// Walks without teaching the engine anything, so that its walks stay its own.
    pub fn rehearse(&mut self, start: &Unfinished, scene: &mut Scene<'_>) -> Walk {
        let mut code = ProcessCode { scene, rules: &mut self.rules, demands: &mut Demands::default() };
        dawdle_unwind::walk(Vec::new(), start.cursor, &mut code, &start.memory)
    }

    fn finish_uncounted(&mut self, raw: RawStack, scene: &mut Scene<'_>, live: Option<&dyn Memory>) -> Stack {
        let RawStack { mut frames, version, rest } = raw;
        // Where the engine used the rules of code that had been replaced, all that it found beyond is false.
        let space = &scene.process.space;
        let is_stale = |frame: &Frame| space.at(frame.address).is_none_or(|piece| piece.since > version);
        if let Some(stale) = frames.iter().position(is_stale).filter(|_| version != 0) {
            frames.truncate(stale + usize::from(space.at(frames[stale].address).is_some()));
            return Stack { frames, end: End::Remapped };
        }
        let (walk, unreadable) = match rest {
            Rest::Unfinished(unfinished) => {
                self.walks_finished += 1;
                self.demands.processes.insert(scene.process.pid);
                let mut code = ProcessCode { scene, rules: &mut self.rules, demands: &mut self.demands };
                let walk =
                    dawdle_unwind::walk(frames, unfinished.cursor, &mut code, live.unwrap_or(&unfinished.memory));
                (walk, if live.is_some() { End::Unreadable } else { End::CopyEnded })
            }
            Rest::Stopped(stop) => (Walk { frames, stop }, End::Unreadable),
            _ => return Stack { frames, end: End::Unknown },
        };
        let end = match walk.stop {
            Stop::Root => End::Root,
            Stop::NoUnwindInfo if walk.frames.last().is_some_and(|last| scene.is_unreadable(last.address)) => {
                End::UnreadableFile
            }
            Stop::NoUnwindInfo => End::NoUnwindInfo,
            Stop::Unreadable => unreadable,
            Stop::RegisterLost => End::RegisterLost,
            Stop::BadFrame => End::BadFrame,
            Stop::TooDeep => End::TooDeep,
        };
        if end == End::CopyEnded {
            for (_, piece) in scene.process.space.pieces() {
                if let Contents::Module { module, .. } =
                    piece.source.contents(&mut scene.shared.modules, &scene.process.whereabouts())
                {
                    self.demands.preload(module, &scene.shared.modules);
                }
            }
        }
        Stack { frames: walk.frames, end }
    }
}

impl Scene<'_> {
    fn is_unreadable(&mut self, address: u64) -> bool {
        let Some(piece) = self.process.space.at(address) else { return false };
        let contents = piece.source.contents(&mut self.shared.modules, &self.process.whereabouts());
        matches!(contents, Contents::Module { module, .. } if module.problem().is_some())
    }
}

/// Answers the walker, and notes what it was asked.
struct ProcessCode<'a, 'b> {
    scene: &'a mut Scene<'b>,
    rules: &'a mut Rules,
    demands: &'a mut Demands,
}

impl Code for ProcessCode<'_, '_> {
    fn rule(&mut self, place: Place) -> Option<Found> {
        let Scene { process, shared, time } = self.scene;
        if process.space.at(place.address()).is_none() {
            process.reload_for_unknown_address(*time, shared);
        }
        let source = &process.space.at(place.address())?.source;
        source.last_used.set(*time);
        let last_resort = Some(Found::Entry(shared.modules.method.last_resort()));
        let Contents::Module { module, bias } = source.contents(&mut shared.modules, &process.whereabouts()) else {
            return last_resort;
        };
        let Some(mut table) = shared.modules.table(module) else { return last_resort };
        let place = Place { pc: place.pc.wrapping_add(*bias), ..place };
        let found = table.find(place, self.rules);
        self.demands.regions.entry((module.number, place.address() >> REGION_BITS)).or_insert_with(|| module.clone());
        if let Found::Entry(entry) = found
            && table.row_rule(place.address(), self.rules) == RuleId::UNCOVERED
        {
            let is_like_every_call = !place.interrupted && table.rule_for_every_call() == Some(entry);
            self.demands
                .spots
                .insert((module.number, Some(place).filter(|_| !is_like_every_call)), self.rules.id(entry));
        }
        Some(found)
    }
}
