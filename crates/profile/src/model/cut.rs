//! Making an event shorter or longer in time.

use std::ops::Range;

use super::event::{Event, Kind};
use crate::file::wire::MAX_SPAN_NS;

impl Event {
    /// For a sample, its time.
    #[inline]
    pub fn end_ns(&self) -> u64 {
        self.time_ns.saturating_add(self.wait().map_or(0, |wait| wait.duration_ns))
    }

    /// Leaves the part of a wait that lies in `range`, with that share of its weight. False if nothing is left.
    #[inline]
    pub fn cut_to(&mut self, range: &Range<u64>) -> bool {
        let end = self.end_ns();
        let Kind::Wait(wait) = &mut self.kind else { return range.contains(&self.time_ns) };
        let (from, to) = (self.time_ns.max(range.start), end.min(range.end));
        if range.contains(&self.time_ns) && end <= range.end {
            return true;
        }
        if from >= to {
            return false;
        }
        let throttled_until = (end - wait.queued_ns.unwrap_or(0) + wait.throttled_ns()).clamp(from, to);
        wait.held_ns = wait.held_ns.map(|held| to - end.saturating_sub(held).clamp(from, to));
        wait.queued_ns = wait.queued_ns.map(|queued| to - (end - queued).clamp(from, to));
        let woken = to - wait.queued_ns.unwrap_or(0);
        wait.throttled.iter_mut().for_each(|throttled| throttled.ns = throttled_until.saturating_sub(woken));
        self.weight_ns = (u128::from(self.weight_ns) * u128::from(to - from) / u128::from(wait.duration_ns)) as u64;
        (self.time_ns, wait.duration_ns) = (from, to - from);
        true
    }

    /// Has a wait that was going on when it was last seen last until `end_ns`.
    pub fn keep_open_until(&mut self, end_ns: u64) {
        let Kind::Wait(wait) = &mut self.kind else { return };
        let duration_ns = end_ns.saturating_sub(self.time_ns).clamp(wait.duration_ns, MAX_SPAN_NS);
        // A thread that was runnable when last seen has been so since.
        let since = duration_ns - wait.duration_ns;
        wait.queued_ns = wait.queued_ns.map(|queued| if queued > 0 { queued + since } else { 0 });
        (wait.duration_ns, self.weight_ns, wait.open) = (duration_ns, duration_ns, true);
    }
}
