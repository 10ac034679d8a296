//! From request events to the requests of a profile, whatever their source.

mod capacity;
pub(crate) mod log;
mod name_quota;
pub(crate) mod process;
mod reads;
mod transactions;
