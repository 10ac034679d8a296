//! AArch64.

mod flow;
mod probe_points;
#[cfg(test)]
mod tests;

use std::rc::Rc;

use dawdle_unwind::{
    Section,
    arch::aarch64::instruction::{BYTES, Instruction, LR, Operation, SP},
};
use gimli::Reader;

use super::isa::{Comeback, Distance, Isa, number};
use crate::probes::fetch::{Fetch, Operation::Narrow};

/// In a `jmp_buf`. glibc masks the stack pointer with a variable of its own, but leaves this as it is.
const FP_IN_JUMP_BUFFER: i64 = 80;

pub const ISA: Isa = Isa {
    sp: SP,
    goroutine: 28,
    c_arguments: &[0, 1, 2, 3, 4, 5, 6, 7],
    go_arguments: &[0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15],
    return_address: |_| Fetch::of(LR, 0),
    long_jump: || {
        // The frame pointer may be at the very bottom of its frame, which is where a callee's begins.
        let mut above = Fetch::of(0, FP_IN_JUMP_BUFFER).loaded().then(Narrow, 8, false);
        above.steps[1].add = 8;
        (above, Fetch::of(Fetch::ZERO, 0))
    },
    usdt_operand,
    follow: |range, also, has_unseen_entries, image| {
        Some(Rc::new(flow::Body::follow(range, also, has_unseen_entries, image)?))
    },
    comeback,
    last_call: |address, code| {
        Instruction::sweep(code, address).last().filter(Instruction::is_call).map(|it| it.address)
    },
    after_calls_of,
};

fn register(name: &str) -> Option<u8> {
    if name == "sp" { Some(SP) } else { name.strip_prefix(['x', 'w'])?.parse().ok().filter(|&number| number < SP) }
}

fn usdt_operand(text: &str, _: Distance<'_>) -> Option<(Fetch, bool)> {
    let constant = |text: &str| number(text.trim_start_matches('#'));
    let Some(inside) = text.strip_prefix('[').and_then(|text| text.strip_suffix(']')) else {
        let whole =
            register(text).map(|base| Fetch::of(base, 0)).or_else(|| Some(Fetch::of(Fetch::ZERO, constant(text)?)));
        return Some((whole?, false));
    };
    let (base, further) = inside.split_once(',').unwrap_or((inside, "0"));
    let address = match register(further).filter(|_| further.starts_with('x')) {
        Some(index) => Fetch { index, scale: 1, ..Fetch::of(register(base)?, 0) },
        None => Fetch::of(register(base)?, constant(further)?),
    };
    Some((address, true))
}

fn comeback(address: u64, code: &[u8]) -> Comeback {
    let instructions = || Instruction::sweep(code, address).filter(|one| one.operation != Operation::Hint);
    let leaves = |one: Instruction| {
        matches!(one.operation, Operation::Return(_) | Operation::JumpTo(_))
            || one.target().is_some_and(|target| target.wrapping_sub(address) >= code.len() as u64)
    };
    // Hand-written code may run on into the next function.
    let ends = instructions().last().is_some_and(|last| last.is_call() || !last.falls_through());
    if ends && !instructions().any(leaves) { Comeback::Never } else { Comeback::Usual }
}

fn after_calls_of(code: &Section, callee: u64, most: usize) -> Vec<u64> {
    let words = (0..code.bytes.len()).step_by(BYTES as usize).map_while(|at| Some((at as u64, code.bytes.u32_at(at)?)));
    let instructions = words.map(|(at, word)| Instruction::new(code.address.wrapping_add(at), word));
    instructions.filter(|one| one.operation == Operation::Call(Some(callee))).map(|one| one.next()).take(most).collect()
}
