//! Writing to the terminal and to files.

pub(crate) mod destination;
pub(crate) mod file;
pub(crate) mod progress;
pub(crate) mod terminal;
