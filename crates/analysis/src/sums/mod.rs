//! Time added up: by stack, by function, by line, or by a property of its events.

pub(crate) mod calls;
mod chains;
pub(crate) mod group;
pub(crate) mod grouping;
mod lines;
pub(crate) mod overview;
pub(crate) mod pauses;
pub(crate) mod stack_key;
