//! From raw stacks to stored ones: finishing walks, joining deferred ones, and naming frames.

pub(crate) mod frames;
pub(crate) mod interleave;
pub(crate) mod kernel;
pub(crate) mod mirror;
pub(crate) mod naming;
pub(crate) mod raw_dump;
pub(crate) mod rename;
mod shared_callers;
pub(crate) mod stitcher;
pub(crate) mod unwinder;
pub(crate) mod walker_check;
