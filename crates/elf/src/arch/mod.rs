//! What differs in ELF files between architectures. Each is a file that fills in a [`Psabi`].

mod aarch64;
mod x86_64;

use dawdle_unwind::{Bytes, arch::Machine};

/// The processor's supplement to the ELF standard, and the customs beside it.
pub(crate) struct Psabi {
    pub system_folders: [&'static str; 5],
    /// Kinds of relocation.
    pub binds_symbol: [u32; 2],
    pub relative: u32,
    pub tls_offset: u32,
    pub tls_module: u32,
    pub tls_descriptor: u32,
    /// From the thread pointer, of a program's own block of thread-local storage, by its address, size and alignment.
    pub tls_block: fn(u64, u64, u64) -> Option<i64>,
    /// A function of Go's that loads the running `g`, and the offset from the thread pointer that its code has. That is
    /// 0 where `g` is only in its register.
    pub go_g_loader: &'static str,
    pub go_g_offset: fn(&Bytes) -> Option<i32>,
    /// The GOT slots that the stub around an offset in a PLT may jump through, by the PLT's address and stubs' size.
    pub plt_slots: fn(&Bytes, u64, usize, usize) -> Vec<u64>,
}

pub(crate) fn psabi(machine: Machine) -> &'static Psabi {
    match machine {
        Machine::X86_64 => &x86_64::PSABI,
        Machine::Aarch64 => &aarch64::PSABI,
    }
}
