//! Programs that gain privileges as they start, such as `sudo`.
//!
//! The kernel takes a thread's events away at such an exec, and reports an exit before the program has mapped anything.

use dawdle_events::SideBand;
use rustc_hash::FxHashSet;

use super::item::{Item, What};

/// Each program is named once, up to this many.
const MOST_NOTES: usize = 8;

#[derive(Default)]
pub struct Privileged {
    pub count: u64,
    /// The processes that have called exec, and mapped nothing since.
    unmapped: FxHashSet<u32>,
    noted: FxHashSet<String>,
}

impl Privileged {
    /// True for the exit with which the kernel has ended the recording of such a program.
    pub fn is_dropped_by(&mut self, item: &Item) -> bool {
        match &item.what {
            What::Named { is_exec: true, .. } => _ = self.unmapped.insert(item.pid),
            What::SideBand(change) if matches!(change.1, SideBand::Mapped(_)) => _ = self.unmapped.remove(&change.0),
            What::Gap { of_samples: false, .. } => self.unmapped.clear(),
            What::Exited => return self.unmapped.remove(&item.tid),
            _ => {}
        }
        false
    }

    /// What to tell the user, unless that has been said.
    pub fn note(&mut self, program: &str, is_recorded_again: bool) -> Option<String> {
        self.count += 1;
        let missing =
            if is_recorded_again { "its first milliseconds are missing" } else { "it and its children are missing" };
        let note = format!(
            "{program} changed its user or gained privileges as it started, which ends the perf engine's events, so \
             {missing}; `sudo dawdle record` has all of it, with the bpf engine"
        );
        (self.noted.len() < MOST_NOTES && self.noted.insert(note.clone())).then_some(note)
    }
}
