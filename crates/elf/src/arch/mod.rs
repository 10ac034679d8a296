//! What differs in ELF files between architectures. Each is a file that provides the same names.

mod x86_64;

pub(crate) use x86_64::*;
