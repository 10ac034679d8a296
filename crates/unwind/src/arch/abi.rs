//! What a processor and its ABI fix.

use super::registers::{REGISTER_COUNT, Register};

/// Memory is readable or not in pieces of this size or a multiple, and a file's offset in one is that of its address.
pub const PAGE_BYTES: u64 = 4096;
/// Of the stack pointer before a call.
pub(crate) const STACK_ALIGNMENT: u64 = 16;

pub struct Abi {
    /// As `uname -m` has it.
    pub name: &'static str,
    /// For people.
    pub title: &'static str,
    /// In an ELF header.
    pub elf_machine: u16,
    /// Of each [`Register`].
    pub dwarf_numbers: [u8; REGISTER_COUNT],
    /// DWARF's column for the instruction pointer.
    pub(crate) pc_column: u16,
    /// As many of them as are [`Register`]s.
    pub system_call_arguments: &'static [Register],
    /// What a call pushes.
    pub return_address_bytes: u64,
    /// Bytes below the stack pointer that a function may keep something in.
    pub red_zone: u64,
    /// Where a signal trampoline's stack holds each register, and the instruction pointer: `ucontext_t`'s layout.
    pub(crate) signal_slots: [u64; REGISTER_COUNT],
    pub(crate) signal_pc_slot: u64,
    pub(crate) instruction_alignment: u8,
    pub(crate) go: GoAbi,
}

/// How the assembly functions of Go's runtime differ.
pub(crate) struct GoAbi {
    /// Of `systemstack`, where it has no frame pointer to be left by.
    pub systemstack_bytes: u64,
    /// Of the two words that `asmcgocall` keeps on the system stack.
    pub cgo_depth_slot: u64,
    pub cgo_g_slot: u64,
    /// By which a signal handler lowers the stack pointer, to save the link register, when it makes a thread call.
    pub injected_call_bytes: i16,
}

impl Abi {
    pub(crate) fn register(&self, dwarf_number: u32) -> Option<Register> {
        self.dwarf_numbers.iter().position(|&number| u32::from(number) == dwarf_number).map(|at| Register(at as u8))
    }

    pub(crate) fn column(&self, register: Register) -> gimli::Register {
        gimli::Register(self.dwarf_numbers[usize::from(register.0)].into())
    }
}
