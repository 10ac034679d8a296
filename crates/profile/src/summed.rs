//! What a sum of agents' profiles lacks. Its weights, stacks, names and latencies hold, and the rest is made up.

use crate::{counter::SUMMED_AGENTS, model::ids::ThreadId, profile::Profile};

impl Profile {
    /// How many agents' profiles it is the sum of.
    pub fn agents(&self) -> Option<u64> {
        Some(self.counters.get(SUMMED_AGENTS)).filter(|&agents| agents > 0)
    }

    /// Whether its events have their real times and threads, and its requests are single ones.
    pub fn has_timeline(&self) -> bool {
        self.agents().is_none()
    }

    /// The thread's pid and tid, unless those are made up.
    pub fn real_ids(&self, thread: ThreadId) -> (Option<u32>, Option<u32>) {
        let thread = self.thread(thread);
        self.has_timeline().then_some((thread.pid, thread.tid)).unzip()
    }
}
