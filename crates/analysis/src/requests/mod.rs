//! Requests as a whole.

pub(crate) mod lifetimes;
pub(crate) mod summary;
pub(crate) mod tasks;
