//! Time that only moved between a function and its callers, because one build inlines or renames it.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::{FxHashMap, FxHashSet};

use super::{
    matching::{Names, merged},
    noise::{FEWEST_EVENTS, Judge},
    stack::DiffStack,
};
use crate::view::Doing;

/// For each function, those that are counted as part of it.
pub(super) type Folded = BTreeMap<u32, BTreeSet<u32>>;

pub(super) fn fold(stacks: Vec<DiffStack>, names: &Names, judge: &Judge) -> (Vec<DiffStack>, Folded) {
    let is_rebuilt = |function: u32| names.traits[function as usize].is_rebuilt;
    let (mut folded, mut sides) = (Folded::new(), vec![[false; 2]; names.all.len()]);
    for stack in &stacks {
        for side in (0..2).filter(|&side| stack.tallies.0[side].events > 0) {
            stack.frames.iter().for_each(|&function| sides[function as usize][side] = true);
        }
    }
    // First the functions that one side lacks altogether.
    let is_lone = |frames: &[u32], at: usize| is_rebuilt(frames[at]) && sides[frames[at] as usize] != [true; 2];
    let stacks = fold_where(stacks, judge, &mut folded, is_lone);

    // Then those that it lacks under one caller.
    let mut calls = FxHashMap::<(u32, u32), [u64; 2]>::default();
    for stack in &stacks {
        for call in stack.frames.windows(2).filter(|call| is_rebuilt(call[1])) {
            let events = calls.entry((call[0], call[1])).or_default();
            (0..2).for_each(|side| events[side] += stack.tallies.0[side].events);
        }
    }
    calls.retain(|_, events| events.contains(&0) && events[0] + events[1] >= FEWEST_EVENTS);
    let is_lone =
        |frames: &[u32], at: usize| at + 1 == frames.len() && calls.contains_key(&(frames[at - 1], frames[at]));
    (fold_where(stacks, judge, &mut folded, is_lone), folded)
}

/// Drops lone frames under each caller for which that makes most of their difference vanish. A function that is
/// really new adds time, and stays.
fn fold_where(
    mut stacks: Vec<DiffStack>,
    judge: &Judge,
    folded: &mut Folded,
    is_lone: impl Fn(&[u32], usize) -> bool,
) -> Vec<DiffStack> {
    // The frames that are left, and each lone one with the nearest of those above it.
    let split = |frames: &[u32]| {
        let (mut rest, mut lone) = (Vec::<u32>::with_capacity(frames.len()), Vec::new());
        for (at, &function) in frames.iter().enumerate() {
            match rest.last().filter(|_| is_lone(frames, at)) {
                Some(&caller) => lone.push((at, caller)),
                None => rest.push(function),
            }
        }
        (rest, lone)
    };
    if !stacks.iter().any(|stack| (1..stack.frames.len()).any(|at| is_lone(&stack.frames, at))) {
        return stacks;
    }
    let (mut ids, mut growths) = (FxHashMap::<(Vec<u32>, Doing), usize>::default(), Vec::new());
    // By caller: the time in its lone frames, and what their stacks are without them.
    let mut callers = FxHashMap::<u32, (f64, FxHashSet<usize>)>::default();
    for stack in stacks.iter().filter(|stack| matches!(stack.doing, Doing::Running | Doing::Blocked)) {
        let ((rest, mut lone), [before, after]) = (split(&stack.frames), judge.rates(&stack.tallies));
        let id = *ids.entry((rest, stack.doing)).or_insert(growths.len());
        growths.resize(ids.len(), 0.0);
        growths[id] += after - before;
        lone.dedup_by_key(|(_, caller)| *caller);
        for (_, caller) in lone {
            let (ns, rests) = callers.entry(caller).or_default();
            *ns += before + after;
            rests.insert(id);
        }
    }
    callers.retain(|_, (ns, rests)| rests.iter().map(|&id| growths[id]).sum::<f64>().abs() < *ns / 2.0);
    for stack in &mut stacks {
        let (_, lone) = split(&stack.frames);
        for (at, caller) in lone.into_iter().rev().filter(|(_, caller)| callers.contains_key(caller)) {
            let function = stack.frames.remove(at);
            // One that was too rare to be seen twice is not worth a word.
            if stack.tallies.can_tell() {
                folded.entry(caller).or_default().insert(function);
            }
        }
    }
    merged(stacks)
}
