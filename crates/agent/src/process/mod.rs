//! The agent's own memory and privileges.

pub(crate) mod memory;
pub(crate) mod privileges;
