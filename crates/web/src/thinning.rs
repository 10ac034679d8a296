//! Keeping fewer of many weighted things, so that any sum over those kept is, on average, the sum over all.

use std::collections::BTreeMap;

/// How many weights there are of each size, and their sum.
pub(super) struct Weights(BTreeMap<u64, (u64, u128)>);

impl Weights {
    pub fn of(weights: impl Iterator<Item = u64>) -> Weights {
        let mut sizes = BTreeMap::<u64, (u64, u128)>::new();
        for weight in weights {
            // To four significant bits.
            let dropped = (weight | 1).ilog2().saturating_sub(3);
            let (count, sum) = sizes.entry(weight >> dropped << dropped).or_default();
            (*count, *sum) = (*count + 1, *sum + u128::from(weight));
        }
        Weights(sizes)
    }

    /// The threshold at which about `most` are kept; 0 if all can be.
    pub fn threshold(&self, most: u64) -> u64 {
        let (mut heavy, mut light_sum) = (self.0.values().map(|(count, _)| count).sum::<u64>(), 0);
        if heavy <= most {
            return 0;
        }
        let mut sizes = self.0.iter().peekable();
        while let Some((&size, &(count, sum))) = sizes.next() {
            (heavy, light_sum) = (heavy - count, light_sum + sum);
            let Some(room) = most.checked_sub(heavy).filter(|&room| room > 0) else { continue };
            let threshold = u64::try_from(light_sum.div_ceil(room.into())).unwrap_or(u64::MAX);
            if sizes.peek().is_none_or(|&(&next, _)| threshold <= next) {
                return threshold.max(size);
            }
        }
        u64::MAX
    }
}

/// What weighs the threshold or more is kept as it is. The rest are laid end to end, one point is drawn in each
/// threshold's length of them, and whatever lies under a point is kept. So their sum is within one threshold of the
/// truth, and work that repeats in step with the points cannot hide between them.
pub(super) struct Thinner {
    threshold: u64,
    random: u64,
    /// How far ahead the next point is, and how far the end of its length is beyond it.
    to_point: u128,
    after_point: u64,
}

impl Thinner {
    /// The same seed gives the same page.
    pub fn new(threshold: u64, seed: u64) -> Thinner {
        let mut thinner = Thinner { threshold, random: seed, to_point: 0, after_point: 0 };
        thinner.draw_point();
        thinner
    }

    /// The weight with which it is kept, or 0.
    pub fn offer(&mut self, weight: u64) -> u64 {
        if weight >= self.threshold {
            return weight;
        }
        let mut kept = 0u64;
        while self.to_point < weight.into() {
            kept = kept.saturating_add(self.threshold);
            self.draw_point();
        }
        self.to_point -= u128::from(weight);
        kept
    }

    fn draw_point(&mut self) {
        // SplitMix64.
        self.random = self.random.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.random ^ self.random >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        let point = (mixed ^ mixed >> 31) % self.threshold.max(1);
        self.to_point += u128::from(self.after_point) + u128::from(point);
        self.after_point = self.threshold - point;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sums_stay_true_even_of_work_that_repeats_in_step() {
        // Ten weights add up to the threshold, so evenly spaced points would always hit the same one.
        let pattern = [10, 10, 10, 10, 10, 10, 10, 10, 15, 5];
        let (mut thinner, mut sums) = (Thinner::new(100, 1), [0u64; 10]);
        for at in (0..10).cycle().take(1_000_000) {
            sums[at] += thinner.offer(pattern[at]);
        }
        assert!(sums.iter().sum::<u64>().abs_diff(10_000_000) <= 100);
        for (sum, weight) in sums.into_iter().zip(pattern) {
            assert!(sum.abs_diff(weight * 100_000) < weight * 5000, "{sums:?}");
        }
        assert_eq!(thinner.offer(101), 101);
    }

    #[test]
    fn a_thread_with_one_light_event_is_not_favoured_or_forgotten() {
        let sum: u64 = (0..100_000).map(|seed| Thinner::new(1000, seed).offer(100)).sum();
        assert!(sum.abs_diff(10_000_000) < 400_000, "{sum}");
    }

    #[test]
    fn the_threshold_keeps_about_as_many_as_are_asked_for() {
        let all = || (0..100_000u64).map(|at| if at % 50 == 0 { at * 1000 } else { 1000 + at % 7 });
        let weights = Weights::of(all());
        assert_eq!(weights.threshold(100_000), 0);
        for most in [100, 1500, 10_000, 90_000] {
            let mut thinner = Thinner::new(weights.threshold(most), 0);
            let kept = all().filter(|&weight| thinner.offer(weight) > 0).count() as u64;
            assert!((most * 8 / 10..=most + 1).contains(&kept), "{kept} for {most}");
        }
        assert_eq!(Weights::of([u64::MAX; 3].into_iter()).threshold(1), u64::MAX);
    }
}
