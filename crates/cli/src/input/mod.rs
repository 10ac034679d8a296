//! Reading the profiles, folders and recordings that commands are given.

pub(crate) mod folder;
mod misses;
pub(crate) mod open;
pub(crate) mod perf_data;
pub(crate) mod summed;
