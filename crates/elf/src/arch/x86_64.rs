//! x86-64.

use dawdle_unwind::{Bytes, Section};
use object::elf;

pub const MACHINE: u16 = elf::EM_X86_64;
pub const SYSTEM_FOLDERS: [&str; 5] = ["/usr/lib/x86_64-linux-gnu", "/lib64", "/usr/lib64", "/lib", "/usr/lib"];

/// Kinds of relocation.
pub const BINDS_SYMBOL: [u32; 2] = [elf::R_X86_64_JUMP_SLOT, elf::R_X86_64_GLOB_DAT];
pub const RELATIVE: u32 = elf::R_X86_64_RELATIVE;
pub const TLS_OFFSET: u32 = elf::R_X86_64_TPOFF64;
pub const TLS_MODULE: u32 = elf::R_X86_64_DTPMOD64;
pub const TLS_DESCRIPTOR: u32 = elf::R_X86_64_TLSDESC;

/// From the thread pointer, of what lies at `offset` in a program's own block of thread-local storage.
pub fn tls_offset(offset: u64, aligned_block_bytes: u64) -> i64 {
    offset.wrapping_sub(aligned_block_bytes) as i64
}

/// From the thread pointer, of the running `g`, by code that begins with loading it, directly or through a register.
pub fn go_g_offset(code: &Bytes) -> Option<i32> {
    match code.array_at::<9>(0)? {
        [0x64, 0x48, 0x8b, _, 0x25, a, b, c, d] | [0x48, 0xc7, _, a, b, c, d, 0x64, _] => {
            Some(i32::from_le_bytes([a, b, c, d]))
        }
        _ => None,
    }
}

/// The GOT slots that the PLT's stub at `stub` may jump through: `jmp *slot(%rip)`.
pub fn plt_slots(section: &Section, stub: usize, stub_len: usize) -> impl Iterator<Item = u64> {
    (stub..=stub + stub_len - 6).filter_map(move |at| {
        let [0xff, 0x25, displacement @ ..] = section.bytes.array_at::<6>(at)? else { return None };
        Some(section.address.wrapping_add(at as u64 + 6).wrapping_add_signed(i32::from_le_bytes(displacement).into()))
    })
}
