//! Tells the dawdle profiler which request each thread works for, so that it can explain a slow one.
//!
//! A *request* is a named interval with an id. A thread's *activity* is the id that it works for at the moment, which
//! each of its samples and waits carries. There is nothing to set up, no call blocks, and with no recorder a call is a
//! few loads and stores.
//!
//! ```
//! let request = dawdle::Request::begin("GET /cart");
//! let _working = request.enter();
//! assert_eq!(dawdle::activity(), request.id());
//! ```
//!
//! Async code uses [`FutureExt`], or one of the layers behind the features `tower` and `tracing`. Anywhere but on
//! x86-64 and AArch64 Linux the crate compiles and records nothing.
//!
//! With the module `sampling`, a program profiles itself, with no recorder.
#![deny(missing_docs)]

mod c_api;
mod future;
mod guard;
#[doc(hidden)]
#[allow(missing_docs)]
pub mod journal;
#[doc(hidden)]
pub mod path_name;
mod request;
#[cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64"), target_pointer_width = "64"))]
pub mod sampling;
#[cfg(feature = "tower")]
pub mod tower;
#[cfg(feature = "tracing")]
pub mod tracing;
mod waker;
#[cfg_attr(
    not(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64"), target_pointer_width = "64")),
    path = "inert.rs"
)]
mod writer;

// A test of the journal has a model checker's in their place.
use std::sync::atomic;

pub use future::{FutureExt, InActivity};
pub use guard::{ActivityGuard, enter};
use journal::kind;
pub use request::Request;

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;

/// A request's name is cut at this many bytes, or at the last whole character before.
pub const MAX_NAME_BYTES: usize = journal::MAX_NAME_BYTES;

// These are never inlined: they name a hidden symbol, which code in another shared object could not reach.

/// From now on this thread works for `id`; 0 means for nothing. See [`enter`] for a form that is undone.
///
/// ```
/// dawdle::set_activity(123);
/// assert_eq!(dawdle::activity(), 123);
/// ```
#[inline(never)]
pub fn set_activity(id: u64) {
    writer::set_activity(id);
}

/// What this thread works for. A new thread or a forked child starts with 0, which means nothing.
///
/// ```
/// let id = dawdle::activity();
/// std::thread::spawn(move || dawdle::set_activity(id)).join().unwrap();
/// ```
#[inline(never)]
pub fn activity() -> u64 {
    writer::activity()
}

/// Request `id` starts now. This does not set the activity. See [`Request`] for a form that ends itself.
///
/// An id belongs to its process and may be used again once it has ended. Id 0 is ignored.
///
/// ```
/// dawdle::begin(123, "resize image");
/// dawdle::end(123);
/// ```
#[inline(never)]
pub fn begin(id: u64, name: &str) {
    writer::record(kind::BEGIN, id, move || {
        name.as_bytes().get(..name.floor_char_boundary(MAX_NAME_BYTES)).unwrap_or_default()
    });
}

/// Request `id` is done. Any thread of the process may say so.
#[inline(never)]
pub fn end(id: u64) {
    writer::record(kind::END, id, || &[]);
}

#[inline(never)]
fn record_wake(id: u64) {
    writer::record(kind::WAKE, id, || &[]);
}
