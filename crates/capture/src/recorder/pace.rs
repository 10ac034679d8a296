//! How often the rings are read.

use std::ops::Range;

pub(super) const MS: u64 = 1_000_000;

/// However often the rings wake the recorder.
const SHORTEST_ROUND_NS: u64 = MS / 2;
/// A round with more events than this is catching up, and is followed by no pause.
const FEW_EVENTS: u64 = 64;
const LONGEST_PAUSE_NS: u64 = 10 * MS;
const LONGEST_ROUND_NS: u64 = 100 * MS;
/// A journal cannot wake the recorder, and nor can probes.
const JOURNAL_ROUND_NS: u64 = 4 * MS;
const LONGEST_CONTINUOUS_ROUND_NS: u64 = 250 * MS;
/// Their governor steps once a round.
const CONTINUOUS_PROBES_ROUND_NS: u64 = 50 * MS;
/// In entries of a journal: an eighth of what one thread's ring there holds.
const LOAD_OF_A_ROUND: u64 = 4096;

pub(super) struct Pace {
    /// Waking up is most of what a slow recording costs, so a continuous one does that only as often as the traffic needs.
    pub is_continuous: bool,
    pub has_probes: bool,
    /// In which [`LOAD_OF_A_ROUND`] would come at the recent rate.
    pub filling_ns: u64,
}

/// When the round after this one may begin.
///
/// On a shared CPU, the walk of a thread that resumes can wake the recorder, which preempts the thread and so causes its
/// next wait and its next walk. Without a pause, the thread would never get back to its program.
pub(super) fn earliest_after(round: Range<u64>, events: u64) -> u64 {
    let pause_ns = if events <= FEW_EVENTS { ((round.end - round.start) / 2).min(LONGEST_PAUSE_NS) } else { 0 };
    (round.start + SHORTEST_ROUND_NS).max(round.end + pause_ns)
}

impl Pace {
    /// To the next round, unless a ring wakes the recorder. `patience_ns` is the engine's: 0 if it has work to do, or else
    /// the time to its next deadline.
    pub fn longest_ns(&self, patience_ns: u64, has_journals: bool) -> u64 {
        if !self.is_continuous {
            let longest = if has_journals || self.has_probes { JOURNAL_ROUND_NS } else { LONGEST_ROUND_NS };
            return patience_ns.clamp(SHORTEST_ROUND_NS, longest);
        }
        let longest = if self.has_probes { CONTINUOUS_PROBES_ROUND_NS } else { LONGEST_CONTINUOUS_ROUND_NS };
        let deadline = if patience_ns == 0 { LONGEST_ROUND_NS } else { patience_ns.max(SHORTEST_ROUND_NS) };
        self.filling_ns.clamp(JOURNAL_ROUND_NS, longest).min(deadline)
    }

    /// It speeds up at once and slows down by degrees, since traffic comes in bursts.
    pub fn note(&mut self, load: u64, within_ns: u64) {
        let filling_ns = within_ns.max(JOURNAL_ROUND_NS).saturating_mul(LOAD_OF_A_ROUND) / load.max(1);
        self.filling_ns = filling_ns.min(self.filling_ns + within_ns / 4).min(LONGEST_CONTINUOUS_ROUND_NS);
    }
}
