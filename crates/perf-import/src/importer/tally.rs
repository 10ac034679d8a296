//! What is counted on the way.

use crate::format::kind;

pub(super) const ENGINE: &str = "perf.data";

pub(crate) struct Tally {
    /// By type.
    pub records: [u64; kind::LIMIT as usize],
    /// They have a header, and what follows it makes no sense.
    pub damaged_records: u64,
    pub(super) lost_records: u64,
    pub(super) lost_samples: u64,
    pub(super) throttles: u64,
    pub(super) unwalkable_copies: u64,
    pub(super) summed_waits: u64,
    pub(super) has_idle_samples: bool,
    pub(super) has_sample_without_time: bool,
    pub(super) has_sample_without_ids: bool,
    pub(super) has_sample_without_callers: bool,
}

impl Default for Tally {
    fn default() -> Tally {
        Tally {
            records: [0; _],
            damaged_records: 0,
            lost_records: 0,
            lost_samples: 0,
            throttles: 0,
            unwalkable_copies: 0,
            summed_waits: 0,
            has_idle_samples: false,
            has_sample_without_time: false,
            has_sample_without_ids: false,
            has_sample_without_callers: false,
        }
    }
}
