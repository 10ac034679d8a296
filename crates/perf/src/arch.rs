//! perf's numbers for the registers.

/// perf's numbers for x86-64's general-purpose registers, in the order of DWARF's, and for the instruction pointer.
pub const DWARF_REGISTERS: [u32; 16] = [0, 3, 2, 1, 4, 5, 6, 7, 16, 17, 18, 19, 20, 21, 22, 23];
pub const PC_REGISTER: u32 = 8;

/// The bits of `sample_regs_user` that are never set here: those of the segment registers.
pub const FOREIGN_REGISTERS: u64 = 0xf000;
