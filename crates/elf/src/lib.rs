//! Finding and opening a mapped file, its debug files and its symbols.
//!
//! An [`ElfFile`] is one opened file, and a [`DebugSearch`] says where its debug files may be. `names` turns addresses into
//! functions, files and lines.
//!
//! Everything read here belongs to the profiled program, which is not trusted: files are copied a page at a time and
//! never mapped, sizes are bounded, paths stay inside the target's root, and only regular files are opened. It must not
//! know events or profiles.
//!
//! This crate is a part of the `dawdle` command, and promises no stable API.

mod arch;
mod binary;
mod debug_files;
pub mod debuginfod;
mod names;

pub use binary::{
    catalog::{Catalog, Convention, Function},
    file::{ElfFile, Error, is_native},
    file_cache::{CachedFile, FileLost, lost_files, spare_descriptors},
    libraries::with_libraries,
    regular_file::{inode_generation, open_regular},
    root::{Root, RootId},
    tls::{GoLabels, TlsAccess},
    usdt::Usdt,
};
pub use debug_files::{
    package::debug_packages,
    search::{DebugSearch, Origin},
};
pub use names::{jit::JitSymbols, kernel::KernelSymbols, name::Name, namer::Namer};

/// A build id as tools print it.
pub fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}
