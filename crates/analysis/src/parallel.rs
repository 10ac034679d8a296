//! Using a second CPU for passes over millions of events.

use std::{panic::resume_unwind, thread};

/// One after the other where no thread can be started.
pub(crate) fn both<A, B: Send>(here: impl FnOnce() -> A, beside: impl Fn() -> B + Sync) -> (A, B) {
    thread::scope(|scope| {
        let (other, first) = (thread::Builder::new().spawn_scoped(scope, &beside), here());
        (first, other.map_or_else(|_| beside(), |other| other.join().unwrap_or_else(|panic| resume_unwind(panic))))
    })
}
