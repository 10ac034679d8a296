//! What needs assembly: a variable at a fixed offset from the thread pointer, and a counter without a lock.

mod x86_64;

pub use x86_64::{add_unlocked, thread_address, thread_offset};
