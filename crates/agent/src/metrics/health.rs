//! What the agent knows of its own health, cost and losses.

use std::{
    sync::{Arc, Mutex, PoisonError},
    time::{Duration, Instant},
};

use dawdle_profile::Counters;

/// Batches come every second or two.
const LONGEST_SILENCE: Duration = Duration::from_secs(30);

#[derive(Clone, Default)]
pub struct Figures {
    pub started_unix_ns: u64,
    pub is_recording: bool,
    /// When the main loop last came round.
    pub heard: Option<Instant>,
    /// The engine's, over all its starts.
    pub counters: Counters,
    pub kernel_bytes: u64,
    /// Of samples and of waits, in the last batch.
    pub periods_ns: [u64; 2],
    pub samples: u64,
    pub waits: u64,
    pub cut_stacks: u64,
    pub requests: u64,
    pub files_written: u64,
    pub files_deleted: u64,
    pub folder_bytes: u64,
    pub write_errors: u64,
    pub unwritten_bytes: u64,
    pub is_failing_to_write: bool,
    pub flight_bytes: u64,
    /// By [cause](super::trigger::Cause).
    pub flights_saved: [u64; 2],
    pub flights_skipped: [u64; 2],
}

/// Shared by the agent's threads. None holds it while it waits for anything.
#[derive(Clone, Default)]
pub struct Health(Arc<Mutex<Figures>>);

impl Health {
    pub fn change(&self, change: impl FnOnce(&mut Figures)) {
        change(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner));
    }

    pub fn figures(&self) -> Figures {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }
}

impl Figures {
    /// Whether a restart might help. It would not with a full disk, or a cgroup that is away.
    pub fn is_stalled(&self) -> bool {
        self.heard.is_some_and(|heard| heard.elapsed() > LONGEST_SILENCE)
    }
}
