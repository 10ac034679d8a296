//! Tells the dawdle profiler which request each thread works for.

mod c_api;
#[doc(hidden)]
pub mod journal;
mod writer;

use journal::{MAX_NAME_BYTES, kind};

// These are never inlined: they name a hidden symbol, which code in another shared object could not reach.

/// From now on this thread works for `id`; 0 means for nothing.
#[inline(never)]
pub fn set_activity(id: u64) {
    writer::set_activity(id);
}

/// What this thread works for; 0 means nothing.
#[inline(never)]
pub fn activity() -> u64 {
    writer::activity()
}

/// Request `id` starts now. This does not set the activity.
#[inline(never)]
pub fn begin(id: u64, name: &str) {
    writer::record(kind::BEGIN, id, || &name.as_bytes()[..name.floor_char_boundary(MAX_NAME_BYTES)]);
}

/// Request `id` is done. Any thread of the process may say so.
#[inline(never)]
pub fn end(id: u64) {
    writer::record(kind::END, id, || &[]);
}
