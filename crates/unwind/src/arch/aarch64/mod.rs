//! AArch64.

pub(crate) mod abi;
pub(crate) mod extent;
pub(crate) mod go_stacks;
pub(crate) mod idioms;
pub mod instruction;
pub(crate) mod jumps;
pub(crate) mod simulate;
pub(crate) mod verify;
