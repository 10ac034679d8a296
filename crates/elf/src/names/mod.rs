//! From an address to the names of its functions.

pub(crate) mod demangle;
pub(crate) mod dwarf;
pub(crate) mod jit;
pub(crate) mod kernel;
pub(crate) mod name;
pub(crate) mod namer;
mod symbols;
