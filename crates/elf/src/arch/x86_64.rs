//! x86-64.

use dawdle_unwind::Bytes;
use object::elf;

use super::Psabi;

pub const PSABI: Psabi = Psabi {
    system_folders: ["/usr/lib/x86_64-linux-gnu", "/lib64", "/usr/lib64", "/lib", "/usr/lib"],
    binds_symbol: [elf::R_X86_64_JUMP_SLOT, elf::R_X86_64_GLOB_DAT],
    relative: elf::R_X86_64_RELATIVE,
    tls_offset: elf::R_X86_64_TPOFF64,
    tls_module: elf::R_X86_64_DTPMOD64,
    tls_descriptor: elf::R_X86_64_TLSDESC,
    // It ends at the thread pointer.
    tls_block: |address, bytes, alignment| {
        Some(address.wrapping_sub(address.checked_add(bytes)?.checked_next_multiple_of(alignment)?) as i64)
    },
    go_g_loader: "runtime.stackcheck",
    go_g_offset,
    plt_slots,
};

/// It begins with the load, directly or through a register.
fn go_g_offset(code: &Bytes) -> Option<i32> {
    match code.array_at::<9>(0)? {
        [0x64, 0x48, 0x8b, _, 0x25, a, b, c, d] | [0x48, 0xc7, _, a, b, c, d, 0x64, _] => {
            Some(i32::from_le_bytes([a, b, c, d]))
        }
        _ => None,
    }
}

/// `jmp *slot(%rip)`
fn plt_slots(plt: &Bytes, address: u64, offset: usize, stub_len: usize) -> Vec<u64> {
    let stub = offset / stub_len * stub_len;
    Vec::from_iter((stub..=stub + stub_len - 6).filter_map(|at| {
        let [0xff, 0x25, displacement @ ..] = plt.array_at::<6>(at)? else { return None };
        Some(address.wrapping_add(at as u64 + 6).wrapping_add_signed(i32::from_le_bytes(displacement).into()))
    }))
}
