//! Holding each thread's samples to its CPU time, as the scheduler counts it.
//!
//! Ticks may miss a thread, or meet it too often, by chance or because the kernel or the hypervisor dropped some. So a
//! sample's weight is trimmed by a small part of what its thread's samples are off by so far. Giving it all of that
//! would move time from short bursts of work to the long ones that follow them.

use std::ops::Range;

use dawdle_events::{RawContext, RawEvent, RawKind, Rest, Task};
use dawdle_profile::{Activity, Level};
use rustc_hash::FxHashMap;

/// In periods. An error this small is how samples round.
const TOLERATED: i64 = 2;
/// An error of this many periods doubles a weight, or takes all of it away.
const SPREAD: i64 = 32;
/// Chance does not leave a thread this many periods short, so that time is shown as not sampled.
const UNSAMPLED: i64 = 48;
/// Weights change in steps of this part of a period, which keeps the file small.
const STEPS: i64 = 16;
/// By which a thread's CPU time may seem to outrun the clock, since the scheduler adds to it only now and then.
const LONGEST_LAG_NS: u64 = 1_100_000_000;
const FORGOTTEN_AFTER_NS: u64 = 30_000_000_000;

struct Thread {
    /// Its CPU time at the last reading, and when that was.
    cpu_ns: u64,
    read_at: u64,
    /// The CPU time at which its samples would be right.
    weighed_ns: u64,
    /// How much they were short by at the last reading, less what has been made up since.
    error_ns: i64,
}

pub(crate) struct Calibration {
    period_ns: i64,
    threads: FxHashMap<u32, Thread>,
    next_sweep: u64,
}

impl Calibration {
    pub fn new(period_ns: u64) -> Calibration {
        Calibration { period_ns: period_ns as i64, threads: FxHashMap::default(), next_sweep: 0 }
    }

    /// What was chance at a longer period would look like lost ticks at this one, and is forgotten.
    pub fn set_period(&mut self, period_ns: u64) {
        if (period_ns as i64) < std::mem::replace(&mut self.period_ns, period_ns as i64) {
            self.threads.clear();
        }
    }

    /// At `time`, the thread's CPU time was within `cpu_ns`. Returns the time that no sample can stand for, if any.
    pub fn read(&mut self, tid: u32, time: u64, cpu_ns: Range<u64>) -> Option<u64> {
        if time > self.next_sweep {
            self.next_sweep = time + FORGOTTEN_AFTER_NS;
            self.threads.retain(|_, thread| time.saturating_sub(thread.read_at) < FORGOTTEN_AFTER_NS);
        }
        let new = || Thread { cpu_ns: cpu_ns.start, read_at: time, weighed_ns: cpu_ns.start, error_ns: 0 };
        let thread = self.threads.entry(tid).or_insert_with(new);
        // Its id has passed to another thread, or it has come back to the target.
        if cpu_ns.end < thread.cpu_ns
            || cpu_ns.start > thread.cpu_ns + time.saturating_sub(thread.read_at) + LONGEST_LAG_NS
        {
            *thread = new();
        }
        let nearest_ns = thread.weighed_ns.clamp(cpu_ns.start, cpu_ns.end);
        let error_ns = nearest_ns.wrapping_sub(thread.weighed_ns) as i64;
        (thread.cpu_ns, thread.read_at, thread.error_ns) = (cpu_ns.start, time, error_ns);
        (error_ns > UNSAMPLED * self.period_ns).then(|| {
            (thread.weighed_ns, thread.error_ns) = (nearest_ns, 0);
            error_ns as u64
        })
    }

    /// The same with a figure from a running thread. That says nothing until the scheduler changes it, and it is then
    /// behind by no more than the time since the last tick.
    pub fn read_at_tick(&mut self, tid: u32, time: u64, cpu_ns: u64, weight_ns: u64) -> Option<u64> {
        if self.threads.get(&tid).is_some_and(|thread| thread.cpu_ns == cpu_ns) {
            return None;
        }
        self.read(tid, time, cpu_ns..cpu_ns + weight_ns)
    }

    /// What a sample weighs that stands for `weight_ns` by its clock. It may be nothing.
    pub fn weigh(&mut self, tid: u32, weight_ns: u64) -> u64 {
        let Some(thread) = self.threads.get_mut(&tid) else { return weight_ns };
        let tolerated_ns = TOLERATED * self.period_ns;
        let excess_ns = thread.error_ns - thread.error_ns.clamp(-tolerated_ns, tolerated_ns);
        let steps = (excess_ns * STEPS + excess_ns.signum() * SPREAD * self.period_ns / 2) / (SPREAD * self.period_ns);
        let trim_ns = weight_ns as i64 * steps.clamp(-STEPS, STEPS) / STEPS;
        let weight_ns = weight_ns.saturating_add_signed(trim_ns);
        thread.error_ns -= trim_ns;
        thread.weighed_ns += weight_ns;
        weight_ns
    }

    pub fn forget(&mut self, tid: u32) {
        self.threads.remove(&tid);
    }
}

/// The event for running time that [`Calibration::read`] has found no sample for.
pub(crate) fn unsampled(time: u64, task: Task, image: u64, weight_ns: u64) -> Box<RawEvent> {
    let stack = Rest::NotSampled.into();
    let context = RawContext { time, task, cpu: None, image, stack, activity: Activity::Unknown, labels: None };
    Box::new(RawEvent {
        context,
        kernel_stack: Vec::new(),
        kind: RawKind::Unsampled { level: Level::Unknown, weight_ns },
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const PERIOD: u64 = 1_000_000;

    /// Runs bursts of these lengths in turn, each met by as many ticks as `ticks` says. Gives the weight of each kind
    /// of burst and the time that was not sampled, as shares of the CPU time.
    fn shares<const N: usize>(bursts: [u64; N], mut ticks: impl FnMut(u64) -> u64) -> ([f64; N], f64) {
        let (mut calibration, mut weights, mut unsampled_ns, mut cpu_ns) = (Calibration::new(PERIOD), [0; N], 0, 0);
        for (kind, &burst_ns) in (0..20_000).flat_map(|_| bursts.iter().enumerate()) {
            unsampled_ns += calibration.read(1, 2 * cpu_ns, cpu_ns..cpu_ns).unwrap_or(0);
            weights[kind] += (0..ticks(burst_ns)).map(|_| calibration.weigh(1, PERIOD)).sum::<u64>();
            cpu_ns += burst_ns;
        }
        (weights.map(|ns| ns as f64 / cpu_ns as f64), unsampled_ns as f64 / cpu_ns as f64)
    }

    fn assert_near(found: f64, truth: f64, tolerance: f64) {
        assert!((found - truth).abs() <= tolerance, "{found} is not {truth}");
    }

    #[test]
    fn fair_ticks_keep_their_shares_and_add_up() {
        let mut random = fastrand::Rng::with_seed(1);
        let ([long, short], unsampled) =
            shares([27 * PERIOD / 10, 3 * PERIOD / 10], |ns| (ns + random.u64(..PERIOD)) / PERIOD);
        assert_near(short, 0.1, 0.003);
        assert_near(long + short, 1.0, 0.0005);
        assert_eq!(unsampled, 0.0);
    }

    #[test]
    fn too_many_ticks_or_too_few_still_add_up() {
        for (burst_ns, ticks) in [(PERIOD / 5, 1), (3 * PERIOD / 2, 1)] {
            let ([sampled], unsampled) = shares([burst_ns], |_| ticks);
            assert_near(sampled, 1.0, 0.01);
            assert_eq!(unsampled, 0.0);
        }
    }

    #[test]
    fn time_that_no_tick_met_is_not_sampled() {
        assert_near(shares([PERIOD / 2], |_| 0).1, 1.0, 0.005);
    }

    #[test]
    fn a_figure_that_the_scheduler_has_not_updated_trims_nothing() {
        let mut calibration = Calibration::new(PERIOD);
        for time in (1..3000).map(|tick| tick * PERIOD) {
            assert_eq!(calibration.read_at_tick(1, time, time - time % (1000 * PERIOD), PERIOD), None);
            assert_eq!(calibration.weigh(1, PERIOD), PERIOD);
        }
    }

    #[test]
    fn a_new_holder_of_an_id_owes_nothing() {
        let mut calibration = Calibration::new(PERIOD);
        for cpu_ns in [5000 * PERIOD, PERIOD, 9000 * PERIOD] {
            assert_eq!(calibration.read(1, 0, cpu_ns..cpu_ns), None);
            assert_eq!(calibration.weigh(1, PERIOD), PERIOD);
        }
    }
}
