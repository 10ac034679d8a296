//! Telling a change from noise. `docs/reference/diff.md` gives the rules in words.

use dawdle_profile::Latencies;
use serde::Serialize;

/// A recording is cut into this many stretches of time, to see how steady each sum is.
pub(super) const SLICES: usize = 32;
/// Two runs differ by about this share for reasons that neither shows: clock speed, layout in memory, neighbours.
const DRIFT: f64 = 0.03;
/// Fewer events on the heavier side prove nothing.
pub(super) const FEWEST_EVENTS: u64 = 10;
/// The chance of any false alarm in a comparison, where noise is as modelled.
const FALSE_ALARMS: f64 = 0.05;
const FEWEST_DEVIATIONS: f64 = 3.0;
/// Latencies come in bursts, so more requests than this say no more about a percentile.
const MOST_INDEPENDENT_REQUESTS: f64 = 2000.0;

/// Some events of one recording.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Tally {
    pub events: u64,
    pub ns: f64,
    squares: f64,
    slices: [f32; SLICES],
}

impl Tally {
    #[inline]
    pub fn add(&mut self, slice: usize, ns: u64) {
        let ns = ns as f64;
        (self.events, self.ns, self.squares) = (self.events + 1, self.ns + ns, self.squares + ns * ns);
        self.slices[slice] += ns as f32;
    }

    pub fn merge(&mut self, other: &Tally) {
        self.events += other.events;
        (self.ns, self.squares) = (self.ns + other.ns, self.squares + other.squares);
        self.slices.iter_mut().zip(other.slices).for_each(|(slice, more)| *slice += more);
    }

    /// The weight of the event that a typical nanosecond is in.
    fn grain(&self) -> Option<f64> {
        (self.ns > 0.0).then(|| self.squares / self.ns)
    }

    /// The variance of the sum, from the steps between slices. The largest are left out: a phase of a program begins
    /// and ends, each within a slice, and that is no noise.
    fn unsteadiness(&self) -> f64 {
        let mut steps: Vec<f64> = self.slices.windows(2).map(|pair| f64::from(pair[1] - pair[0]).powi(2)).collect();
        steps.sort_unstable_by(f64::total_cmp);
        let kept = &steps[..steps.len() - 4];
        // Of normal noise, the steps that are kept have half of the mean square, which is itself twice the variance.
        kept.iter().sum::<f64>() / kept.len() as f64 * SLICES as f64
    }
}

/// The same thing's events in both recordings.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tallies(pub(super) [Tally; 2]);

impl Tallies {
    pub fn merge(&mut self, other: &Tallies) {
        self.0.iter_mut().zip(&other.0).for_each(|(tally, more)| tally.merge(more));
    }

    pub(super) fn can_tell(&self) -> bool {
        self.0.iter().any(|tally| tally.events >= FEWEST_EVENTS)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    More,
    Less,
    /// The difference is within the noise.
    Noise,
}

/// Times are per second, request or run.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Change {
    pub before_ns: f64,
    pub after_ns: f64,
    /// A difference up to this is noise. `None` where there are too few events to tell any.
    pub noise_ns: Option<f64>,
    pub before_count: u64,
    pub after_count: u64,
    pub verdict: Verdict,
}

impl Change {
    fn new([before_ns, after_ns]: [f64; 2], noise_ns: Option<f64>, [before_count, after_count]: [u64; 2]) -> Change {
        let verdict = match noise_ns {
            Some(noise) if after_ns - before_ns > noise => Verdict::More,
            Some(noise) if before_ns - after_ns > noise => Verdict::Less,
            _ => Verdict::Noise,
        };
        Change { before_ns, after_ns, noise_ns, before_count, after_count, verdict }
    }

    pub fn growth_ns(&self) -> f64 {
        self.after_ns - self.before_ns
    }

    pub fn is_real(&self) -> bool {
        self.verdict != Verdict::Noise
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Judge {
    /// What each side's sums are divided by.
    pub divisors: [f64; 2],
    /// The variance of their ratio, as a share: a count of requests may be an estimate.
    pub divisor_variance: f64,
    pub periods_ns: [f64; 2],
    pub deviations: f64,
}

/// How many standard deviations make a change. The more things are compared, the more of them are far off by chance.
pub(super) fn deviations(comparisons: usize) -> f64 {
    (2.0 * (comparisons.max(1) as f64 / FALSE_ALARMS).ln()).sqrt().max(FEWEST_DEVIATIONS)
}

impl Judge {
    pub fn rates(&self, Tallies(tallies): &Tallies) -> [f64; 2] {
        [0, 1].map(|side| tallies[side].ns / self.divisors[side])
    }

    pub fn change(&self, both @ Tallies(tallies): &Tallies) -> Change {
        let rates = self.rates(both);
        // Supposing no change, both sides have this rate, even one that had no event by chance.
        let pooled = (tallies[0].ns + tallies[1].ns) / (self.divisors[0] + self.divisors[1]);
        let grains = [0, 1].map(|side| {
            let of_other = tallies[1 - side].grain().unwrap_or(0.0).max(self.periods_ns[side]);
            tallies[side].grain().unwrap_or(of_other) / self.divisors[side]
        });
        let counting = pooled * (grains[0] + grains[1]);
        let unsteadiness: f64 = (0..2).map(|side| tallies[side].unsteadiness() / self.divisors[side].powi(2)).sum();
        let drift = rates[0].min(rates[1]).powi(2) * (DRIFT * DRIFT + self.divisor_variance);
        let noise = self.deviations * (counting.max(unsteadiness) + drift).sqrt() + grains[0].max(grains[1]) / 2.0;
        let heavier = &tallies[usize::from(rates[1] > rates[0])];
        Change::new(rates, (heavier.events >= FEWEST_EVENTS).then_some(noise), tallies.map(|tally| tally.events))
    }

    /// Each side's percentile could by chance be any latency of a nearby rank. A change is a gap between those ranges.
    pub fn percentile(&self, latencies: [&Latencies; 2], percent: f64) -> Change {
        let values = latencies.map(|of| of.percentile(percent) as f64);
        let reach = |side: usize, direction: f64| {
            let (of, share) = (latencies[side], percent / 100.0);
            let count = (of.measured() as f64).min(MOST_INDEPENDENT_REQUESTS);
            let bound = share + direction * self.deviations * (share * (1.0 - share) / count).sqrt();
            (0.0..1.0).contains(&bound).then(|| (of.percentile(bound * 100.0) as f64 - values[side]).abs())
        };
        let direction = if values[1] >= values[0] { 1.0 } else { -1.0 };
        let drift = self.deviations * DRIFT * values[0].min(values[1]);
        let noise = reach(0, direction).zip(reach(1, -direction)).map(|(before, after)| (before + after).hypot(drift));
        Change::new(values, noise, latencies.map(Latencies::count))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MS: u64 = 1_000_000;

    fn judge(divisors: [f64; 2]) -> Judge {
        Judge { divisors, divisor_variance: 0.0, periods_ns: [MS as f64; 2], deviations: deviations(100) }
    }

    fn tally(slices: impl IntoIterator<Item = usize>) -> Tally {
        let mut tally = Tally::default();
        slices.into_iter().for_each(|slice| tally.add(slice % SLICES, MS));
        tally
    }

    fn verdict(divisors: [f64; 2], before: Tally, after: Tally) -> Verdict {
        judge(divisors).change(&Tallies([before, after])).verdict
    }

    #[test]
    fn the_same_ratio_is_noise_in_few_samples_and_a_change_in_many() {
        assert_eq!(verdict([1.0; 2], tally(0..20), tally(0..30)), Verdict::Noise);
        assert_eq!(verdict([1.0; 2], tally(0..2000), tally(0..3000)), Verdict::More);
        assert_eq!(verdict([1.0; 2], tally(0..40), tally(0..0)), Verdict::Less);
        assert_eq!(verdict([1.0; 2], tally(0..1_000_000), tally(0..1_050_000)), Verdict::Noise);
    }

    #[test]
    fn what_a_short_recording_missed_by_chance_is_not_new() {
        assert_eq!(verdict([1.0, 60.0], tally(0..0), tally(0..100)), Verdict::Noise);
        assert_eq!(verdict([1.0, 60.0], tally(0..4), tally(0..10)), Verdict::Noise);
    }

    #[test]
    fn bursts_are_noise_and_phases_are_not() {
        let bursts = |count: usize| tally((0..count * 200).map(|at| at / 200 * 3));
        assert_eq!(verdict([1.0; 2], bursts(7), bursts(10)), Verdict::Noise);
        let phase = |samples: usize| tally((0..samples).map(|at| 10 + at % 8));
        assert_eq!(verdict([1.0; 2], phase(1400), phase(2000)), Verdict::More);
    }

    #[test]
    fn a_percentile_needs_enough_requests_beyond_it() {
        let of = |count: u64, factor: u64| {
            let mut latencies = Latencies::default();
            (0..count).for_each(|at| latencies.add((1000 + at % 100) * factor));
            latencies
        };
        let verdicts = |count, factor| {
            [50.0, 99.0].map(|percent| judge([1.0; 2]).percentile([&of(count, 1), &of(count, factor)], percent).verdict)
        };
        assert_eq!(verdicts(5, 2), [Verdict::Noise; 2]);
        assert_eq!(verdicts(100, 2), [Verdict::More, Verdict::Noise]);
        assert_eq!(verdicts(10_000, 2), [Verdict::More; 2]);
        assert_eq!(verdicts(10_000, 1), [Verdict::Noise; 2]);
    }
}
