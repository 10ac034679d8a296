//! The registers that a walk follows.

use super::machine::Machine;

/// One of the general-purpose registers that unwind rules use. On x86-64 these are all, by their DWARF numbers. AArch64
/// has twice as many, and those that play the same parts have the same numbers here.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Register(pub u8);

/// A bit for each register.
pub type RegisterSet = u16;

pub const REGISTER_COUNT: usize = 16;
pub const FP: Register = Register(6);
pub const SP: Register = Register(7);
/// Where a call leaves its return address, if the machine has such a register.
pub const LINK: Register = Register(0);
pub const FIRST_ARGUMENT: Register = Register(5);
/// Hand-written code hangs frames from any of them.
pub const CALLEE_SAVED: [Register; 6] = [FP, Register(3), Register(12), Register(13), Register(14), Register(15)];
/// Go code keeps the running `g` in it.
pub(crate) const GO_G: Register = CALLEE_SAVED[GO_G_AMONG_SAVED];
pub(super) const GO_G_AMONG_SAVED: usize = 4;

/// The registers of one frame, some of which may be unknown.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Registers {
    values: [u64; REGISTER_COUNT],
    known: RegisterSet,
    pub machine: Machine,
}

impl Registers {
    /// This machine's. Bit n of `known` says that value n holds.
    pub fn new(values: [u64; REGISTER_COUNT], known: RegisterSet) -> Self {
        Registers { values, known, machine: Machine::NATIVE }
    }

    pub fn unknown(machine: Machine) -> Self {
        Registers { machine, ..Registers::default() }
    }

    pub fn get(&self, register: Register) -> Option<u64> {
        (self.known >> register.0 & 1 == 1).then(|| self.values[usize::from(register.0)])
    }

    pub fn set(&mut self, register: Register, value: Option<u64>) {
        self.values[usize::from(register.0)] = value.unwrap_or(0);
        self.known = self.known & !(1 << register.0) | RegisterSet::from(value.is_some()) << register.0;
    }
}
