//! Fixed instruction sequences that say what a piece of code without unwind information is.

use std::ops::Range;

use super::instruction::{BYTES, FP, Instruction, LR, Operation, SP};
use crate::{bytes::Section, cursor::CodeAddress};

/// The longest start-up stub that is taken for a process's outermost frame.
const ENTRY_STUB_INSTRUCTIONS: usize = 32;
/// `mov x8, #SYS_rt_sigreturn; svc #0`
const SIGNAL_RETURN: [u32; 2] = [0xd280_1168, 0xd400_0001];
/// `bti c`, `paciasp`, `pacibsp`, `autiasp` and `autibsp`, which stand outside a frame.
const FRAMELESS_HINTS: [u32; 5] = [0xd503_245f, 0xd503_233f, 0xd503_237f, 0xd503_23bf, 0xd503_23ff];

/// The instructions that lie one after the other from `address`.
pub(super) fn run_from(code: &[Section], address: u64) -> impl Iterator<Item = Instruction> {
    std::iter::successors(Instruction::at(code, address), |last| Instruction::at(code, last.next()))
}

pub(super) fn follows_call(code: &[Section], address: u64) -> bool {
    Instruction::at(code, address.wrapping_sub(BYTES)).is_some_and(|before| before.is_call())
}

pub(crate) fn is_signal_trampoline(code: &[Section], place: CodeAddress) -> bool {
    let is_at = |back: u64| run_from(code, place.pc.wrapping_sub(back)).take(2).map(|one| one.word).eq(SIGNAL_RETURN);
    is_at(0) || place.interrupted && (is_at(BYTES) || is_at(2 * BYTES))
}

pub(crate) fn is_planted_return(code: &[Section], function_start: u64) -> bool {
    Instruction::at(code, function_start).is_some() && !follows_call(code, function_start)
}

/// `mov x0, #0; bl _exit`
pub(crate) fn is_fiber_exit(code: &[Section], address: u64) -> bool {
    let mut run = run_from(code, address).take(3).map(|one| one.operation).filter(|one| *one != Operation::Hint);
    !follows_call(code, address)
        && run.next() == Some(Operation::Constant { to: 0, value: 0 })
        && matches!(run.next(), Some(Operation::Call(Some(_))))
}

/// A start-up stub clears the frame pointer and the link register. These instructions follow that.
fn after_clearing(code: &[Section], entry: u64) -> Option<impl Iterator<Item = Instruction>> {
    let mut run = run_from(code, entry).take(ENTRY_STUB_INSTRUCTIONS).filter(|one| one.operation != Operation::Hint);
    let clears =
        [FP, LR].iter().all(|&to| run.next().is_some_and(|one| one.operation == Operation::Constant { to, value: 0 }));
    clears.then_some(run)
}

/// musl's stubs go on with `mov x0, sp` and the address of their dynamic section.
pub(crate) fn is_musl_entry(code: &[Section], entry: u64) -> bool {
    let run = Vec::from_iter(after_clearing(code, entry).into_iter().flatten().take(2).map(|one| one.operation));
    matches!(run[..], [Operation::Add { to: 0, from: SP, amount: 0 }, Operation::Address { to: 1, .. }])
}

pub(crate) fn entry_point(code: &[Section], entry: u64) -> Option<Range<u64>> {
    Some(entry..after_clearing(code, entry)?.find(|one| one.is_call() || !one.falls_through())?.next())
}

/// The return address is in the link register at all of these. Where the frame pointer is being set, the depth is a
/// guess, which holds for generated code.
pub(crate) fn frameless_depth(code: u64) -> Option<u64> {
    let [first, second] = [code as u32, (code >> 32) as u32].map(|word| Instruction::new(0, word));
    let stores_record = |one: Instruction| one.moves_frame_record().is_some_and(|access| !access.is_load);
    match first.operation {
        Operation::Add { to: FP, from: SP, amount: amount @ 0.. } => Some(amount as u64 + 16),
        Operation::Add { to: SP, from: SP, amount: ..0 } if stores_record(second) => Some(0),
        Operation::Return(LR) => Some(0),
        _ => (stores_record(first) || FRAMELESS_HINTS.contains(&first.word)).then_some(0),
    }
}
