//! x86-64.

pub(crate) mod flow;
pub(crate) mod instructions;
mod jump_tables;
pub(crate) mod operands;
pub(crate) mod probe_points;
#[cfg(test)]
mod tests;
