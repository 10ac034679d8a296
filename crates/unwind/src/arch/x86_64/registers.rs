//! The registers, and where calls and signals keep them.

/// A general-purpose register, by its DWARF number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Register(pub u8);

/// A bit for each register.
pub type RegisterSet = u16;

pub const REGISTER_COUNT: usize = 16;
pub const FP: Register = Register(6);
pub const SP: Register = Register(7);
/// rbp, rbx and r12 to r15: hand-written code hangs frames from any of them.
pub const CALLEE_SAVED: [Register; 6] = [FP, Register(3), Register(12), Register(13), Register(14), Register(15)];
/// r14, in which Go code keeps the running `g`.
pub(crate) const GO_G: Register = CALLEE_SAVED[GO_G_AMONG_SAVED];
pub(super) const GO_G_AMONG_SAVED: usize = 4;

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
    known: RegisterSet,
}

impl Registers {
    /// `values` by DWARF number; bit n of `known` says that value n holds.
    pub fn new(values: [u64; REGISTER_COUNT], known: RegisterSet) -> Self {
        Registers { values, known }
    }

    pub fn get(&self, register: Register) -> Option<u64> {
        (self.known >> register.0 & 1 == 1).then(|| self.values[usize::from(register.0)])
    }

    pub fn set(&mut self, register: Register, value: Option<u64>) {
        self.values[usize::from(register.0)] = value.unwrap_or(0);
        self.known = self.known & !(1 << register.0) | RegisterSet::from(value.is_some()) << register.0;
    }
}
