//! Go's frames, and where the assembly functions of its runtime are on another stack.
//!
//! A frame has its return address at its bottom, and the frame pointer points just below that.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::{
    idioms::run_from,
    instruction::{self, Access, Instruction, Operation},
};
use crate::{
    arch::{
        registers::{FP, SP},
        symbolic::Switched,
    },
    bytes::Section,
    rule::{Base, Location, Step},
};

/// The longest of them has about a hundred.
const MAX_INSTRUCTIONS: usize = 256;

pub(crate) fn go_frame(depth: i32) -> Option<Step> {
    if depth == 0 {
        return Some(Step { return_address: Location::IN_LINK_REGISTER, ..Step::called(SP, 0, Location::Same) });
    }
    let step = Step::called(SP, depth, Location::Is(Base::Cfa, -8));
    Some(Step { return_address: step.cfa.slot(-i64::from(depth))?, ..step })
}

pub(crate) fn switched_go_frame(name: &str, depth: i32) -> Option<Step> {
    // It makes a frame like its own on the goroutine's stack.
    if name == "cgocallback" {
        return go_frame(depth);
    }
    let step = Step::called(FP, depth.checked_add(8)?, Location::Is(Base::Cfa, -8));
    Some(Step { return_address: step.cfa.slot(-i64::from(depth))?, ..step })
}

fn instructions(code: &[Section], function: Range<u64>) -> impl Iterator<Item = Instruction> {
    run_from(code, function.start).take_while(move |one| one.address < function.end).take(MAX_INSTRUCTIONS)
}

pub(crate) fn switched_code(
    code: &[Section],
    function: Range<u64>,
    in_table: &[u64],
) -> Option<Vec<(Range<u64>, Switched)>> {
    Instruction::at(code, function.start)?;
    let (mut found, mut at_targets, mut state) = (Vec::new(), FxHashMap::default(), None::<Switched>);
    for one in instructions(code, function) {
        if let Some(switched) = &mut state {
            switched.has_called |= matches!(one.operation, Operation::Call(_) | Operation::SystemCall);
            found.push((one.address..one.next(), *switched));
        }
        if one.stack_growth().is_none() && !in_table.contains(&one.next()) {
            // Before the call, a second move of the stack pointer only makes room.
            let comes_back = state.is_some_and(|switched| switched.has_called);
            state = (!comes_back).then_some(Switched { has_called: false, stored_at: Some(0) });
        }
        if let Some(target) = one.target() {
            at_targets.entry(target).or_insert(state);
        }
        if !one.falls_through() {
            state = at_targets.get(&one.next()).copied().flatten();
        }
    }
    Some(found)
}

pub(crate) fn curg_in_m(code: &[Section], systemstack: Range<u64>) -> Option<u16> {
    let before_calls = Vec::from_iter(instructions(code, systemstack).take_while(|one| !one.is_call()));
    let mut compared = before_calls.windows(3).filter_map(|run| match (run[0].operation, run[2].operation) {
        (Operation::Memory(Access { is_load: true, base: ..instruction::SP, offset, .. }), Operation::JumpIf(_)) => {
            offset
        }
        _ => None,
    });
    compared.next_back()?.try_into().ok()
}
