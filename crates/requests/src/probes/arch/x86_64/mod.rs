//! x86-64.

mod flow;
mod instructions;
mod jump_tables;
pub(super) mod operands;
mod probe_points;
#[cfg(test)]
mod tests;

use std::rc::Rc;

use super::isa::Isa;
use crate::probes::fetch::Fetch;

const SP: u8 = 7;
const C_ARGUMENTS: [u8; 6] = [5, 4, 1, 2, 8, 9];
/// Of the stack pointer in a `jmp_buf`, and of glibc's mask for it from the thread pointer.
const SP_IN_JUMP_BUFFER: i64 = 48;
const POINTER_MASK: i64 = 0x30;

pub const ISA: Isa = Isa {
    sp: SP,
    goroutine: 14,
    c_arguments: &C_ARGUMENTS,
    go_arguments: &[0, 3, 2, 5, 4, 8, 9, 10, 11],
    return_address: |depth| Fetch::of(SP, depth).loaded(),
    long_jump: || {
        (Fetch::of(C_ARGUMENTS[0], SP_IN_JUMP_BUFFER).loaded(), Fetch::of(Fetch::THREAD_POINTER, POINTER_MASK).loaded())
    },
    usdt_operand: operands::usdt_operand,
    follow: |range, also, has_unseen_entries, image| {
        Some(Rc::new(flow::Body::follow(range, also, has_unseen_entries, image)?))
    },
    comeback: instructions::comeback,
    last_call: instructions::last_call,
    after_calls_of: instructions::after_calls_of,
};
