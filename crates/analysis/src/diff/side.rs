//! What a comparison needs of one recording. It is small, so that only one profile is in memory at a time.

use std::collections::BTreeMap;

use dawdle_profile::{End, FunctionId, Info, Latencies, Module, ModuleId, ModuleKind, Profile, StringId, counter};
use rustc_hash::FxHashMap;

use super::noise::{SLICES, Tally};
use crate::{
    filter::choice::Filter,
    stacks::focus::steps_of,
    sums::stack_key::{KernelPart, StackKey},
    view::{Doing, View},
};

/// A function as one build has it.
pub(super) struct Symbol {
    pub name: String,
    /// An index into [`Side::modules`].
    pub module: usize,
    pub is_named: bool,
    pub is_library: bool,
    /// Where it starts in its module, unless it is inlined.
    pub start: Option<u64>,
}

pub(super) struct Stack {
    /// Indices into [`Side::symbols`], root first.
    pub symbols: Vec<u32>,
    pub end: End,
    pub doing: Doing,
    pub tally: Tally,
}

pub struct Side {
    pub(super) info: Info,
    pub(super) unit: Option<String>,
    pub(super) duration_ns: u64,
    pub(super) events: u64,
    pub(super) lost: u64,
    pub(super) has_all_requests: bool,
    /// How many agents' profiles it is the sum of, or 0.
    pub(super) agents: u64,
    pub(super) modules: Vec<Module>,
    pub(super) symbols: Vec<Symbol>,
    pub(super) stacks: Vec<Stack>,
    /// By name: their latencies, and the samples that were taken in them.
    pub(super) requests: BTreeMap<String, (Latencies, Tally)>,
}

impl Side {
    pub fn of(profile: Profile, filter: &Filter) -> Side {
        // A thread's time per request is of all requests, and not only of those that it touched.
        let mut view = View::with_all_events(profile, &Filter { threads: Vec::new(), ..filter.clone() });
        view.narrow(filter);
        let (profile, range) = (&view.profile, filter.range(&view.profile));
        let slice_ns = (range.end - range.start) / SLICES as u64 + 1;
        let (mut by_key, mut running) =
            (FxHashMap::<StackKey, Tally>::default(), FxHashMap::<StringId, Tally>::default());
        for event in view.unordered_events() {
            let slice = (event.time_ns.saturating_sub(range.start) / slice_ns).min(SLICES as u64 - 1) as usize;
            for (doing, ns) in view.parts(&event) {
                by_key
                    .entry(StackKey { place: KernelPart::User, ..StackKey::of(&view, &event, doing) })
                    .or_default()
                    .add(slice, ns);
            }
            if event.wait().is_none()
                && let Some(request) = view.lifetime_of(&event)
            {
                running.entry(request.name).or_default().add(slice, event.weight_ns);
            }
        }
        let (mut symbols, mut known) = (Vec::new(), FxHashMap::<(ModuleId, FunctionId), u32>::default());
        let mut of_frames = vec![Vec::new(); profile.frames().count()];
        let mut stack = |(key, tally): (StackKey, Tally)| {
            let mut path = Vec::new();
            for id in profile.stack(key.frames) {
                let (frame, of_frame) = (profile.frame(id), &mut of_frames[id.index()]);
                for (depth, step) in steps_of(&view, id).iter().enumerate().skip(of_frame.len()) {
                    let at = *known.entry((frame.module, step.function)).or_insert_with(|| {
                        let (name, module) = (view.functions.name(step.function).into(), frame.module.index());
                        let (is_named, is_library) = (step.is_named, step.is_library);
                        symbols.push(Symbol { name, module, is_named, is_library, start: None });
                        symbols.len() as u32 - 1
                    });
                    let start = &mut symbols[at as usize].start;
                    let is_elf = profile.module(frame.module).kind == ModuleKind::Elf;
                    *start = start.or(frame.function_start.filter(|_| depth == 0 && is_elf));
                    of_frame.push(at);
                }
                path.extend(of_frame.iter().rev());
            }
            path.reverse();
            Stack { symbols: path, end: key.end, doing: key.doing, tally }
        };
        let stacks = by_key.into_iter().map(&mut stack).collect();
        let request = |(name, latencies): (&StringId, &Latencies)| {
            (profile.group_title(*name).into(), (latencies.clone(), running.remove(name).unwrap_or_default()))
        };
        Side {
            info: profile.info.clone(),
            unit: profile.unit.clone(),
            duration_ns: range.end - range.start,
            events: profile.events.len() as u64,
            lost: profile.counters.group(counter::LOST).fold(0, |total, (_, count)| total.saturating_add(count)),
            has_all_requests: !profile.counters.has_unseen_requests(),
            agents: profile.agents().unwrap_or(0),
            modules: profile.modules().map(|(_, module)| module.clone()).collect(),
            symbols,
            stacks,
            requests: profile.latencies.iter().filter(|(_, of)| of.count() > 0).map(request).collect(),
        }
    }

    /// How many were done.
    pub(super) fn request_count(&self) -> u64 {
        self.requests.values().fold(0, |total, (latencies, _)| total.saturating_add(latencies.count()))
    }
}
