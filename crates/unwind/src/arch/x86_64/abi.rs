//! What the processor and its ABI fix, besides registers.

/// As `uname -m` has it.
pub const NAME: &str = "x86_64";
/// For people.
pub const TITLE: &str = "x86-64";
/// Memory is readable or not in pieces of this size or a multiple, and a file's offset in one is that of its address.
pub const PAGE_BYTES: u64 = 4096;
/// What a call pushes.
pub const RETURN_ADDRESS_BYTES: u64 = 8;
/// Of the stack pointer before a call.
pub(crate) const STACK_ALIGNMENT: u64 = 16;
pub(crate) const INSTRUCTION_ALIGNMENT: u8 = 1;
