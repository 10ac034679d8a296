//! Finding and opening a mapped file, its debug files and its symbols.
//!
//! Everything read here belongs to the profiled program, which is not trusted: files are copied a page at a time and
//! never mapped, sizes are bounded, paths stay inside the target's root, and only regular files are opened.
//!
//! This crate is a part of the `dawdle` command, and promises no stable API.

mod catalog;
mod debug_file;
pub mod debuginfod;
mod demangle;
mod dwarf;
mod fields;
mod file;
mod file_cache;
mod inflate;
mod jit;
mod kernel;
mod libraries;
mod namer;
mod package;
mod plt;
mod root;
mod symbols;
mod tls;
mod unwind_sections;
mod usdt;

pub use catalog::{Catalog, Convention, Function};
pub use debug_file::{DebugSearch, Origin};
pub use file::{ElfFile, Error};
pub use file_cache::{CachedFile, FileLost, lost_files, spare_descriptors};
pub use jit::JitSymbols;
pub use kernel::KernelSymbols;
pub use libraries::with_libraries;
pub use namer::{Name, Namer};
pub use package::debug_packages;
pub use root::{Root, RootId, inode_generation, open_regular};
pub use tls::{GoLabels, TlsAccess};
pub use usdt::Usdt;

/// Names are cut at this many bytes.
const MAX_NAME_BYTES: usize = 4096;

/// A build id as tools print it.
pub fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}
