//! The names of frames that stand for what a runtime was doing. Such a frame is the innermost of its stack.

pub const GIL: &str = "[waiting for the GIL]";
pub const GARBAGE_COLLECTION: &str = "[garbage collection]";
