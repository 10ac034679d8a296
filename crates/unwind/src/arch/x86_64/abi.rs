//! What the processor and its ABI fix.

use crate::arch::{
    abi::{Abi, GoAbi},
    registers::Register,
};

pub(super) const PC_COLUMN: u16 = 16;

pub(crate) fn abi() -> &'static Abi {
    &Abi {
        name: "x86_64",
        title: "x86-64",
        elf_machine: 62,
        dwarf_numbers: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15],
        pc_column: PC_COLUMN,
        // rdi, rsi, rdx, r10, r8 and r9
        system_call_arguments: &[Register(5), Register(4), Register(1), Register(10), Register(8), Register(9)],
        return_address_bytes: 8,
        red_zone: 128,
        signal_slots: [144, 136, 152, 128, 112, 104, 120, 160, 40, 48, 56, 64, 72, 80, 88, 96],
        signal_pc_slot: 168,
        instruction_alignment: 1,
        go: GoAbi { systemstack_bytes: 8, cgo_depth_slot: 0, cgo_g_slot: 8, injected_call_bytes: 0 },
    }
}
