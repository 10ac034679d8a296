//! The perf_event ABI: opening events, their rings, and the records in them.
//!
//! [`SampledStacks`] makes raw stacks of a sample, for the perf engine and the importer alike. `arch` has the kernel's
//! numbers for registers.
//!
//! It must not follow processes, or know what is being recorded.
//!
//! This crate is a part of the `dawdle` command, and promises no stable API.

mod arch;
mod attr;
mod event;
mod fields;
mod layout;
mod record;
mod ring;
mod sample;
mod sampled_stacks;
mod task_names;
mod uprobe;

pub use arch::machine_sampling;
pub use attr::{Attr, UserStacks};
pub use event::{Event, Scope, online_cpus};
pub use fields::{Words, before_nul};
pub use layout::{Layout, Stamp};
pub use record::Record;
pub use ring::Ring;
pub use sample::{Chain, Sample, UserRegisters};
pub use sampled_stacks::SampledStacks;
pub use task_names::{TaskNames, padded, unpadded};
pub use uprobe::{Probed, Uprobes, mount_tracefs};

/// Nanoseconds on this process's `CLOCK_MONOTONIC`.
pub fn now() -> u64 {
    let time = rustix::time::clock_gettime(rustix::time::ClockId::Monotonic);
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}
