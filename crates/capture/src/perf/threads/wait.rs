//! A wait that is going on.

use dawdle_events::BlockedStacks;
use dawdle_profile::State;

/// ...and on those of waits that are this old.
pub(super) const OLD_WAIT_NS: u64 = 10_000_000;

#[derive(Clone, Copy)]
pub(super) struct Wait {
    pub since: u64,
    pub is_preempted: bool,
    /// It may be no wait: the thread was there before the events were and may be running, or it is gone.
    pub is_assumed: bool,
    pub next: Option<(u32, u32)>,
    /// When it became runnable again, or by when.
    pub woken: Option<u64>,
    /// What was read from outside, and when that was done.
    pub seen: Option<(State, BlockedStacks, u64)>,
}

impl Wait {
    pub fn since(since: u64) -> Wait {
        Wait { since, is_preempted: false, is_assumed: false, next: None, woken: None, seen: None }
    }

    /// It is old, and nothing could be read of its thread, which may therefore be gone.
    pub fn is_stale(self, time: u64) -> bool {
        self.seen.is_none() && time.saturating_sub(self.since) > OLD_WAIT_NS
    }

    pub(super) fn is_certain(&self) -> bool {
        !self.is_assumed || self.seen.is_some()
    }
}
