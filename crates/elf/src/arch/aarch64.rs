//! AArch64.

use dawdle_unwind::{
    Bytes,
    arch::{
        Machine,
        aarch64::instruction::{Instruction, Operation},
    },
};
use object::elf;

use super::Psabi;

/// With a landing pad and a check of the target's signature.
const LONGEST_STUB: usize = 24;
const THREAD_CONTROL_BYTES: u64 = 16;

pub const PSABI: Psabi = Psabi {
    system_folders: ["/usr/lib/aarch64-linux-gnu", "/lib64", "/usr/lib64", "/lib", "/usr/lib"],
    binds_symbol: [elf::R_AARCH64_JUMP_SLOT, elf::R_AARCH64_GLOB_DAT],
    relative: elf::R_AARCH64_RELATIVE,
    tls_offset: elf::R_AARCH64_TLS_TPREL,
    tls_module: elf::R_AARCH64_TLS_DTPMOD,
    tls_descriptor: elf::R_AARCH64_TLSDESC,
    // It follows two words that the thread pointer points to.
    tls_block: |_, _, alignment| THREAD_CONTROL_BYTES.checked_next_multiple_of(alignment)?.try_into().ok(),
    go_g_loader: "runtime.load_g",
    go_g_offset,
    plt_slots,
};

/// It is moved into x27, in one half or two.
fn go_g_offset(code: &Bytes) -> Option<i32> {
    let half = |one: Instruction| {
        let is_move = one.word & 0xdf80_001f == 0xd280_001b;
        is_move.then_some((one.word >> 5 & 0xffff) << (16 * (one.word >> 21 & 1)))
    };
    let code = code.array_at::<48>(0)?;
    let function = Instruction::sweep(&code, 0).take_while(Instruction::falls_through);
    Some(function.filter_map(half).fold(0, |offset, half| offset | half) as i32)
}

/// Stubs differ in length, and each ends with its jump.
fn plt_slots(plt: &Bytes, address: u64, offset: usize, _: usize) -> Vec<u64> {
    let is_jump = |&at: &usize| {
        plt.u32_at(at).is_some_and(|word| matches!(Instruction::new(0, word).operation, Operation::JumpTo(_)))
    };
    let Some(jump) = (offset & !3..).step_by(4).take(LONGEST_STUB / 4).find(is_jump) else { return Vec::new() };
    let start = jump.saturating_sub(16);
    let stub = plt.array_at::<16>(start).unwrap_or_default();
    Machine::Aarch64.addresses_loaded(&stub, address.wrapping_add(start as u64))
}
