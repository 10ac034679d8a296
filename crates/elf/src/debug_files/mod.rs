//! Finding the debug file of a stripped program.

pub(crate) mod package;
pub(crate) mod search;
