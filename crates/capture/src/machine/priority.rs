//! The priority of the recorder's threads.

pub(crate) const NICENESS: i32 = -15;
