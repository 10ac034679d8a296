//! The wall clock.

use std::time::SystemTime;

pub fn unix_ns() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos() as u64
}
