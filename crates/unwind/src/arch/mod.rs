//! Everything that knows registers and instructions: x86-64.

mod extent;
mod go_stacks;
mod idioms;
mod simulate;
mod verify;

pub use extent::reachable_code;
pub(crate) use go_stacks::{Switched, curg_in_m, switched_code};
pub(crate) use idioms::{
    entry_point, frameless_step, is_fiber_exit, is_musl_entry, is_planted_return, is_signal_trampoline,
};
pub(crate) use simulate::{Waypoints, simulate_entry, simulate_from, simulate_return};
pub(crate) use verify::Verifier;

use crate::{Base, Location, Step, rule::Cfa};

/// A general-purpose register, by its DWARF number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Register(pub u8);

pub const REGISTER_COUNT: usize = 16;
pub const FP: Register = Register(6);
pub const SP: Register = Register(7);
/// rbp, rbx and r12 to r15: hand-written code hangs frames from any of them.
pub const CALLEE_SAVED: [Register; 6] = [FP, Register(3), Register(12), Register(13), Register(14), Register(15)];
/// r14, in which Go code keeps the running `g`.
pub(crate) const GO_G: Register = CALLEE_SAVED[GO_G_AMONG_SAVED];
const GO_G_AMONG_SAVED: usize = 4;
/// rdi, rsi, rdx, r10, r8 and r9.
pub const SYSTEM_CALL_ARGUMENTS: [Register; 6] =
    [Register(5), Register(4), Register(1), Register(10), Register(8), Register(9)];
/// DWARF's column for the instruction pointer.
pub(crate) const PC_COLUMN: u16 = 16;
/// Bytes below the stack pointer that signals leave alone.
pub const RED_ZONE: u64 = 128;

/// Where a signal trampoline's stack holds each register, and the instruction pointer: `ucontext_t`'s layout.
pub(crate) const SIGNAL_SLOTS: [u64; REGISTER_COUNT] =
    [144, 136, 152, 128, 112, 104, 120, 160, 40, 48, 56, 64, 72, 80, 88, 96];
pub(crate) const SIGNAL_PC_SLOT: u64 = 168;

impl Register {
    pub(crate) fn from_dwarf(number: u32) -> Option<Register> {
        (number < REGISTER_COUNT as u32).then_some(Register(number as u8))
    }
}

/// The registers of one frame, some of which may be unknown.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Registers {
    values: [u64; REGISTER_COUNT],
    known: u16,
}

impl Registers {
    /// `values` by DWARF number; bit n of `known` says that value n holds.
    pub fn new(values: [u64; REGISTER_COUNT], known: u16) -> Self {
        Registers { values, known }
    }

    pub fn get(&self, register: Register) -> Option<u64> {
        (self.known >> register.0 & 1 == 1).then(|| self.values[usize::from(register.0)])
    }

    pub(crate) fn set(&mut self, register: Register, value: Option<u64>) {
        self.values[usize::from(register.0)] = value.unwrap_or(0);
        self.known = self.known & !(1 << register.0) | u16::from(value.is_some()) << register.0;
    }
}

impl Step {
    /// A frame made by `call`, whose CFA is `register + offset`. Of the saved registers only rbp is known.
    pub(crate) fn called(register: Register, offset: i32, frame_pointer: Location) -> Step {
        let mut saved = [Location::Lost; CALLEE_SAVED.len()];
        saved[0] = frame_pointer;
        Step {
            cfa: Cfa { register, offset, then_add: None },
            return_address: Location::At(Base::Cfa, -8),
            stack_pointer: Location::Is(Base::Cfa, 0),
            saved,
            interrupts_caller: false,
        }
    }

    /// At a `ret`.
    pub fn returning() -> Step {
        Step { saved: [Location::Same; CALLEE_SAVED.len()], ..Step::called(SP, 8, Location::Same) }
    }

    /// Whether the frame is an ordinary one, with the return address on top of it.
    pub(crate) fn is_of_call(&self) -> bool {
        self.cfa.then_add.is_none()
            && self.return_address == Location::At(Base::Cfa, -8)
            && self.stack_pointer == Location::Is(Base::Cfa, 0)
            && !self.interrupts_caller
    }

    pub(crate) fn with_go_g(mut self, location: Location) -> Step {
        self.saved[GO_G_AMONG_SAVED] = location;
        self
    }

    /// The frame that `push %rbp; mov %rsp,%rbp` makes.
    pub fn frame_pointer() -> Step {
        Step::called(FP, 16, Location::At(Base::Cfa, -16))
    }
}
