//! What the agent tells of itself.

pub(crate) mod health;
pub(crate) mod http;
pub(crate) mod page;
