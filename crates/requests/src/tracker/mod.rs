//! From request events to the requests of a profile, whatever their source.

mod calls;
mod capacity;
pub(crate) mod log;
mod name_quota;
mod open;
pub(crate) mod process;
mod reads;
mod transactions;
