//! Waits: what each weighs, who ended it, and those that have not ended.

pub(crate) mod measure;
pub(crate) mod open;
pub(crate) mod wakers;
