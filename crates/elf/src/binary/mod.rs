//! Opening an ELF file, and reading its sections.

pub(crate) mod catalog;
mod exports;
mod fields;
pub(crate) mod file;
pub(crate) mod file_cache;
pub(crate) mod inflate;
pub(crate) mod libraries;
pub(crate) mod plt;
pub(crate) mod regular_file;
pub(crate) mod root;
pub(crate) mod tls;
mod unwind_sections;
pub(crate) mod usdt;
