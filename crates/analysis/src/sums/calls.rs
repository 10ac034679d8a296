//! One function's time: by who called it, by what it called, and by its source lines.

use std::cmp::Reverse;

use dawdle_profile::{End, FrameId, FunctionId, ModuleId, StackId};
use rustc_hash::FxHashMap;
use serde::Serialize;

use super::{
    group::{Group, sort},
    lines::Location,
};
use crate::{
    filter::misses::similar,
    view::{Times, View},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    Callers,
    Callees,
}

/// Why a name does not stand for one function.
#[derive(Debug)]
pub enum NoFunction {
    /// With the names most like it.
    Unknown(Vec<String>),
    /// Each with its time, the most first.
    Ambiguous(Vec<Group>),
}

/// A node of a tree of calls.
#[derive(Debug, Serialize)]
pub struct Call {
    /// 0 for the function itself. The parent is the last node before this one with a lower depth.
    pub depth: usize,
    pub name: String,
    /// Wherever it is here, it was inlined into its caller.
    pub inlined: bool,
    #[serde(flatten)]
    pub times: Times,
}

/// The stacks, user and kernel frames together, that have a function.
pub struct Function<'a> {
    view: &'a View,
    id: FunctionId,
    stacks: Vec<(Path, Times)>,
    /// Of all events that pass the filters, idle waits apart.
    pub all_busy_ns: u64,
}

type Path = (StackId, StackId, End);
/// A frame, and how deep among the functions inlined there.
type Position = (FrameId, usize);

/// Innermost first.
fn positions(view: &View, (user, kernel, _): Path) -> impl Iterator<Item = Position> {
    let frames = view.profile.stack(kernel).chain(view.profile.stack(user));
    frames.flat_map(|frame| (0..view.functions.of_frame(frame).len()).rev().map(move |depth| (frame, depth)))
}

fn function_at(view: &View, (frame, depth): Position) -> FunctionId {
    view.functions.of_frame(frame)[depth]
}

/// Lower is closer: the very name, in any case, without its path and type arguments, or a part of it.
fn closeness(name: &str, wanted: &str, lowered: &str) -> Option<u8> {
    let lower = name.to_lowercase();
    let is_tail =
        |name: &str| name.strip_suffix(lowered).is_some_and(|path| path.is_empty() || path.ends_with([':', '.']));
    let mut depth = 0;
    let is_outside = |&c: &char| {
        depth += i32::from(c == '<') - i32::from(c == '>');
        depth == 0 && c != '>'
    };
    let bare: String = lower.chars().filter(is_outside).collect();
    let tests = [
        name == wanted,
        lower == lowered,
        is_tail(&lower) || is_tail(&bare),
        lower.contains(lowered) || bare.contains(lowered),
    ];
    tests.iter().position(|&holds| holds).map(|rank| rank as u8)
}

impl<'a> Function<'a> {
    /// Only functions that have some time count. `FILE:NAME` chooses among those of one name.
    pub fn find(view: &'a View, wanted: &str) -> Result<Self, NoFunction> {
        let lowered = wanted.to_lowercase();
        let rank = |id| {
            let (name, file) = (view.functions.name(id), view.functions.distinguishing_file(id));
            let in_file = |(end, own): (&str, &str)| {
                own == name && file.is_some_and(|file| std::path::Path::new(file).ends_with(end))
            };
            if wanted.split_once(':').is_some_and(in_file) { Some(0) } else { closeness(name, wanted, &lowered) }
        };
        let ranks: Vec<_> = view.functions.ids().map(rank).collect();
        let has_candidate = view.stacks_where(&Vec::from_iter(ranks.iter().map(Option::is_some)));
        let (mut stacks, mut all) = (FxHashMap::<Path, Times>::default(), Times::default());
        for event in view.unordered_events() {
            let mut times = Times::default();
            view.parts(&event).for_each(|(doing, ns)| times.add(doing, ns));
            all.merge(&times);
            if has_candidate[event.stack.frames.index()] || has_candidate[event.kernel_stack.index()] {
                stacks.entry((event.stack.frames, event.kernel_stack, event.stack.end)).or_default().merge(&times);
            }
        }
        let mut candidates = FxHashMap::<FunctionId, Times>::default();
        for (&path, times) in &stacks {
            let mut found: Vec<_> = positions(view, path)
                .map(|at| function_at(view, at))
                .filter(|id| ranks[id.index()].is_some())
                .collect();
            found.sort_unstable();
            found.dedup();
            found.into_iter().for_each(|id| candidates.entry(id).or_default().merge(times));
        }
        let best = candidates.keys().filter_map(|id| ranks[id.index()]).min();
        candidates.retain(|id, _| ranks[id.index()] == best);
        match Vec::from_iter(candidates.keys().copied())[..] {
            [] => Err(NoFunction::Unknown(similar(wanted, view.functions.names()))),
            [id] => {
                stacks.retain(|&path, _| positions(view, path).any(|at| function_at(view, at) == id));
                Ok(Function { view, id, stacks: stacks.into_iter().collect(), all_busy_ns: all.busy_ns() })
            }
            _ => {
                let group = |(id, times)| Group { times, ..Group::of_function(view, id) };
                Err(NoFunction::Ambiguous(sort(candidates.into_iter().map(group).collect())))
            }
        }
    }

    pub fn name(&self) -> &'a str {
        self.view.functions.name(self.id)
    }

    /// Depth first, the heavier child first; the `most` heaviest nodes. Recursion counts once: callers are those of a
    /// stack's outermost call, and callees those of its innermost.
    pub fn tree(&self, direction: Direction, most: usize) -> Vec<Call> {
        let view = self.view;
        let name = |step: Result<FunctionId, End>| match step {
            Ok(id) => view.functions.name(id).into(),
            Err(end) => end.marker().unwrap_or_default(),
        };
        // Each call with its parent's index.
        let mut nodes = Vec::<(Option<usize>, Call)>::new();
        let mut indices = FxHashMap::<(Option<usize>, Result<FunctionId, End>), usize>::default();
        for &(path @ (_, _, end), ref times) in &self.stacks {
            let mut steps: Vec<_> = positions(view, path).map(|at| (Ok(function_at(view, at)), at.1 > 0)).collect();
            steps.extend((end != End::Root).then_some((Err(end), false)));
            if direction == Direction::Callees {
                steps.reverse();
            }
            steps.drain(..steps.iter().rposition(|&(step, _)| step == Ok(self.id)).unwrap_or(0));
            steps.dedup_by_key(|&mut (step, _)| step);
            let mut parent = None;
            for (depth, (step, is_inlined)) in steps.into_iter().enumerate() {
                let at = *indices.entry((parent, step)).or_insert(nodes.len());
                if at == nodes.len() {
                    nodes.push((parent, Call { depth, name: name(step), inlined: true, times: Times::default() }));
                }
                nodes[at].1.times.merge(times);
                nodes[at].1.inlined &= is_inlined;
                parent = Some(at);
            }
        }
        // A parent is at least as heavy as its child, so it is chosen first.
        let mut order = Vec::from_iter(0..nodes.len());
        order.sort_by_key(|&at| {
            let call = &nodes[at].1;
            (Reverse((call.times.busy_ns(), call.times.idle_ns)), call.depth, &call.name)
        });
        let mut children = FxHashMap::<Option<usize>, Vec<usize>>::default();
        order.iter().take(most).rev().for_each(|&at| children.entry(nodes[at].0).or_default().push(at));
        let mut calls: Vec<_> = nodes.into_iter().map(|(_, call)| Some(call)).collect();
        let (mut listed, mut pending) = (Vec::new(), children.remove(&None).unwrap_or_default());
        while let Some(at) = pending.pop() {
            listed.extend(calls[at].take());
            pending.extend(children.remove(&Some(at)).unwrap_or_default());
        }
        listed
    }

    /// Of its innermost call in each stack: `times` are those of the line itself, and `inclusive_ns` with what it calls.
    /// Also the modules in which it has no lines, and is given by address.
    pub fn lines(&self) -> (Vec<Group>, Vec<ModuleId>) {
        let (view, mut locations, mut lineless) =
            (self.view, FxHashMap::<Location, (Times, Times)>::default(), Vec::new());
        for &(path @ (user, ..), ref times) in &self.stacks {
            let Some(at @ (frame, depth)) = positions(view, path).find(|&at| function_at(view, at) == self.id) else {
                continue;
            };
            // As in the table of functions, a system call is the time of the user function that made it.
            let is_own =
                [path, (user, StackId::EMPTY, End::Root)].iter().any(|&of| positions(view, of).next() == Some(at));
            let location = Location::of(view, frame, depth).unwrap_or(Location::Address(frame));
            let module = view.profile.frame(frame).module;
            lineless.extend((location == Location::Address(frame) && !lineless.contains(&module)).then_some(module));
            let (own, all) = locations.entry(location).or_default();
            own.merge(&if is_own { *times } else { Times::default() });
            all.merge(times);
        }
        let group = |(location, (own, all)): (Location, (Times, Times))| Group {
            times: own,
            inclusive_ns: Some(all.busy_ns()),
            function: None,
            ..location.group(view)
        };
        let mut groups = sort(locations.into_iter().map(group).collect());
        groups.sort_by_key(|group| Reverse(group.inclusive_ns));
        (groups, lineless)
    }
}
