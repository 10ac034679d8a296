//! Waits as samples of equal weight.
//!
//! The profiler puts all of a sample's weight at one time, and with several threads selected it counts samples and
//! ignores their weights. So a long wait is cut into pieces of one period, and what is less than a piece is carried
//! over to the thread's next wait with the same stack. The last takes all that is left, which keeps the sums exact.

use dawdle_analysis::{Doing, Times, View};
use rustc_hash::FxHashMap;

use crate::common::tracks::Tracks;

/// Pieces grow beyond one period rather than pass these numbers.
const MAX_PIECES: u64 = 2_000_000;
const MAX_IDLE_PIECES: u64 = 100_000;

pub struct Pieces {
    piece_ns: u64,
    idle_piece_ns: u64,
    /// By track and stack: how many waits are to come, and the weight that is carried over.
    accounts: FxHashMap<(usize, u32), (u64, u64)>,
}

impl Pieces {
    pub fn new(view: &View, tracks: &Tracks) -> Self {
        let mut times = Times::default();
        tracks.all.iter().for_each(|track| times.merge(&track.times));
        let period_ns = Some(view.profile.info.period_ns).filter(|&ns| ns > 0).unwrap_or(1_000_000);
        Pieces {
            piece_ns: (times.queued_ns.saturating_add(times.blocked_ns) / MAX_PIECES).max(period_ns),
            idle_piece_ns: (times.idle_ns / MAX_IDLE_PIECES).max(period_ns),
            accounts: FxHashMap::default(),
        }
    }

    /// Each wait is announced before any is cut.
    pub fn expect(&mut self, track: usize, stack: u32) {
        self.accounts.entry((track, stack)).or_default().0 += 1;
    }

    /// How many samples the wait gets, and their weight together.
    pub fn cut(&mut self, track: usize, stack: u32, doing: Doing, weight_ns: u64) -> (u64, u64) {
        let piece_ns = if doing == Doing::Idle { self.idle_piece_ns } else { self.piece_ns };
        let (to_come, carried_ns) = self.accounts.entry((track, stack)).or_default();
        let owed_ns = carried_ns.saturating_add(weight_ns);
        (*to_come, *carried_ns) = (to_come.saturating_sub(1), owed_ns % piece_ns);
        match to_come {
            0 => ((owed_ns.saturating_add(piece_ns / 2) / piece_ns).max(1), owed_ns),
            _ => (owed_ns / piece_ns, owed_ns - *carried_ns),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn short_waits_add_up_to_whole_pieces_and_nothing_is_left() {
        let mut pieces = Pieces { piece_ns: 10, idle_piece_ns: 100, accounts: FxHashMap::default() };
        let weights = [3, 3, 3, 3, 25, 1];
        weights.iter().for_each(|_| pieces.expect(0, 7));
        let cut = weights.map(|weight| pieces.cut(0, 7, Doing::Blocked, weight));
        assert_eq!(cut, [(0, 0), (0, 0), (0, 0), (1, 10), (2, 20), (1, 8)]);
    }
}
