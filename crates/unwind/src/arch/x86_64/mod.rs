//! x86-64.

pub(crate) mod abi;
pub(crate) mod extent;
pub(crate) mod go_stacks;
pub(crate) mod idioms;
pub(super) mod jumps;
pub(crate) mod plt;
pub(crate) mod registers;
pub(crate) mod simulate;
mod steps;
pub(crate) mod verify;
