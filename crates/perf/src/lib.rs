//! The perf_event ABI: opening events, their rings, and the records in them.

mod event;
mod record;
mod ring;

pub use event::{Event, online_cpus};
pub use record::{FileId, Mapping, Record, SideBand};
pub use ring::Ring;

/// Nanoseconds on this process's `CLOCK_MONOTONIC`.
pub fn now() -> u64 {
    let time = rustix::time::clock_gettime(rustix::time::ClockId::Monotonic);
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}
