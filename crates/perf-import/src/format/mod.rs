//! The bytes of a `perf.data`: its header, its description of itself, and its records in order.

pub(crate) mod container;
pub(crate) mod description;
pub(crate) mod events;
pub(crate) mod fields;
mod framer;
pub(crate) mod kind;
pub(crate) mod records;
pub(crate) mod rounds;
pub(crate) mod swap;
pub(crate) mod tracepoints;
