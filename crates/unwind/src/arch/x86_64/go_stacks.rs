//! Go's frames, and where the assembly functions of Go's runtime are on another stack.

use std::ops::Range;

use iced_x86::{FlowControl, Instruction, Mnemonic, OpKind};
use rustc_hash::FxHashMap;

use super::idioms::{decode, sets_stack_pointer};
use crate::{
    arch::{registers::SP, symbolic::Switched},
    bytes::Section,
    rule::{Base, Location, Step},
};

/// The longest of them has about a hundred.
const MAX_INSTRUCTIONS: usize = 256;

pub(crate) fn go_frame(depth: i32) -> Option<Step> {
    let frame_pointer = if depth > 0 { Location::At(Base::Cfa, -16) } else { Location::Same };
    Some(Step::called(SP, depth.checked_add(8)?, frame_pointer))
}

/// Go's assembler gives every frame a frame pointer.
pub(crate) fn switched_go_frame(_name: &str, _depth: i32) -> Option<Step> {
    Some(Step::frame_pointer())
}

fn instructions(code: &[Section], function: Range<u64>) -> impl Iterator<Item = Instruction> {
    std::iter::successors(decode(code, function.start), move |last| decode(code, last.next_ip()))
        .take_while(move |instruction| instruction.ip() < function.end)
        .take(MAX_INSTRUCTIONS)
}

pub(crate) fn switched_code(
    code: &[Section],
    function: Range<u64>,
    in_table: &[u64],
) -> Option<Vec<(Range<u64>, Switched)>> {
    decode(code, function.start)?;
    let (mut found, mut at_targets) = (Vec::new(), FxHashMap::default());
    let (mut state, mut falls_through) = (None::<Switched>, true);
    for instruction in instructions(code, function) {
        if !falls_through {
            state = at_targets.get(&instruction.ip()).copied().flatten();
        }
        let flow = instruction.flow_control();
        if let Some(switched) = &mut state {
            switched.has_called |= instruction.mnemonic() == Mnemonic::Call;
            found.push((instruction.ip()..instruction.next_ip(), *switched));
            let stores =
                instruction.op0_kind() == OpKind::Memory && instruction.memory_base() == iced_x86::Register::RSP;
            if stores && !switched.has_called {
                switched.stored_at = instruction.memory_displacement64().try_into().ok();
            }
        }
        if sets_stack_pointer(&instruction) && !in_table.contains(&instruction.next_ip()) {
            // One `mov` leaves the stack and the next comes back. Anything else makes room, or aligns.
            let comes_back = state.is_some() && instruction.mnemonic() == Mnemonic::Mov;
            state = (!comes_back).then(Switched::default);
        }
        if matches!(flow, FlowControl::ConditionalBranch | FlowControl::UnconditionalBranch) {
            at_targets.entry(instruction.near_branch_target()).or_insert(state);
        }
        falls_through =
            !matches!(flow, FlowControl::UnconditionalBranch | FlowControl::IndirectBranch | FlowControl::Return);
    }
    Some(found)
}

pub(crate) fn curg_in_m(code: &[Section], systemstack: Range<u64>) -> Option<u16> {
    let switches = |at: &Instruction| at.mnemonic() == Mnemonic::Mov && sets_stack_pointer(at);
    let compares = |at: &Instruction| at.mnemonic() == Mnemonic::Cmp && at.memory_base() != iced_x86::Register::None;
    let last = instructions(code, systemstack).take_while(|at| !switches(at)).filter(compares).last()?;
    last.memory_displacement64().try_into().ok()
}
