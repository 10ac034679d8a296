//! perf's numbers for the registers.

use dawdle_unwind::arch::{Machine, REGISTER_COUNT};

/// Those of the registers that a walk follows, and that of the instruction pointer.
pub fn sampled_registers(machine: Machine) -> ([u32; REGISTER_COUNT], u32) {
    match machine {
        Machine::X86_64 => ([0, 3, 2, 1, 4, 5, 6, 7, 16, 17, 18, 19, 20, 21, 22, 23], 8),
        Machine::Aarch64 => (machine.abi().dwarf_numbers.map(u32::from), 32),
    }
}

/// By the `sample_regs_user` with which perf unwinds, for a file that does not say.
pub fn machine_sampling(registers: u64) -> Option<Machine> {
    const SEGMENT_REGISTERS: u64 = 0xf000;
    const AARCH64_REGISTERS: u64 = (1 << 33) - 1;
    const VECTOR_GRANULE: u64 = 1 << 46;
    match registers & !VECTOR_GRANULE {
        0 => Some(Machine::NATIVE),
        AARCH64_REGISTERS => Some(Machine::Aarch64),
        _ => (registers & SEGMENT_REGISTERS == 0).then_some(Machine::X86_64),
    }
}
