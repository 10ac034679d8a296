//! What the processor and its ABI fix.

use crate::arch::{
    abi::{Abi, GoAbi},
    registers::{FIRST_ARGUMENT, REGISTER_COUNT},
};

/// Besides those with a part to play: x9, x11 and x12 hold the CFA while a compiler probes a large frame, x15 to x17 the
/// return address in some assembly, and x13 and x22 HotSpot's sender and bytecode. A rule on any other cuts the stack.
const DWARF_NUMBERS: [u8; REGISTER_COUNT] = [30, 9, 11, 19, 13, 0, 29, 31, 12, 15, 16, 17, 20, 22, 28, 21];
/// In a signal's frame. The stack pointer follows x30, and then the instruction pointer.
const X0_SLOT: u64 = 312;

pub(crate) fn abi() -> &'static Abi {
    &const {
        let (mut signal_slots, mut at) = ([0; REGISTER_COUNT], 0);
        while at < REGISTER_COUNT {
            signal_slots[at] = X0_SLOT + 8 * DWARF_NUMBERS[at] as u64;
            at += 1;
        }
        Abi {
            name: "aarch64",
            title: "AArch64",
            elf_machine: 183,
            dwarf_numbers: DWARF_NUMBERS,
            pc_column: 32,
            system_call_arguments: &[FIRST_ARGUMENT],
            return_address_bytes: 0,
            red_zone: 0,
            signal_slots,
            signal_pc_slot: X0_SLOT + 8 * 32,
            instruction_alignment: 4,
            go: GoAbi { systemstack_bytes: 16, cgo_depth_slot: 8, cgo_g_slot: 0, injected_call_bytes: 16 },
        }
    }
}
