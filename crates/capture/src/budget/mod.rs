//! Keeping the cost of a recording within a budget.

pub(crate) mod duty_cycle;
pub(crate) mod governor;
pub(crate) mod sockets;
