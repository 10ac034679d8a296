//! Stands in for the writer where dawdle cannot record, so that a portable program needs no `cfg`.

use std::cell::Cell;

thread_local! {
    static ACTIVITY: Cell<u64> = const { Cell::new(0) };
}

pub fn activity() -> u64 {
    ACTIVITY.get()
}

pub fn set_activity(id: u64) {
    ACTIVITY.set(id);
}

pub fn record<'a>(_kind: u8, _id: u64, _name: impl FnOnce() -> &'a [u8]) {}

pub fn is_read() -> bool {
    false
}
