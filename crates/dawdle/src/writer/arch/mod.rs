//! What needs assembly: a variable at a fixed offset from the thread pointer, and a counter without a lock.

#[cfg_attr(target_arch = "x86_64", path = "x86_64.rs")]
#[cfg_attr(target_arch = "aarch64", path = "aarch64.rs")]
mod native;

pub use native::{add_unlocked, thread_address, thread_offset};
