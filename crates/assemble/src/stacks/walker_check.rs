//! Holding an engine's walker and the Rust walker to the same frames, for tests.

use dawdle_events::{RawStack, Rest};
use dawdle_profile::{Counters, counter::WALKER_CHECK};
use dawdle_unwind::{Stop, Walk};
use rustc_hash::FxHashMap;

#[derive(Default)]
pub(crate) struct WalkerCheck {
    /// By thread: the time of the event that both walk, and what the Rust walker made of it.
    expected: FxHashMap<(u32, u64), Walk>,
    compared: u64,
    different: u64,
}

impl WalkerCheck {
    pub fn expect(&mut self, tid: u32, time: u64, walk: Walk) {
        self.expected.insert((tid, time), walk);
    }

    pub fn compare(&mut self, tid: u32, time: u64, found: &RawStack) {
        let (Some(expected), Rest::Stopped(stop)) = (self.expected.remove(&(tid, time)), &found.rest) else { return };
        // The copy that the Rust walker had may end before the stack does.
        let agree = match expected.stop {
            Stop::Unreadable => found.frames.starts_with(&expected.frames),
            _ => (&expected.frames, expected.stop) == (&found.frames, *stop),
        };
        self.compared += 1;
        self.different += u64::from(!agree);
    }

    pub fn count(&self, counters: &mut Counters) {
        if self.compared > 0 {
            counters.set(format!("{WALKER_CHECK}compared"), self.compared);
            counters.set(format!("{WALKER_CHECK}different"), self.different);
        }
    }
}
