//! Choosing how far to stretch the periods of waits and ticks, so that their cost stays within a budget.

const SECOND: f64 = 1e9;
/// The time over which costs are averaged, and over which an excess is paid back.
const MEMORY_NS: f64 = SECOND;
const REPAYMENT_NS: f64 = 2.0 * SECOND;
/// A period is shortened again only if the cost then fits in this share of the budget.
const HEADROOM: f64 = 0.75;

/// What a stretch of time cost, and might have.
#[derive(Clone, Copy, Debug)]
pub struct Spent {
    pub elapsed_ns: f64,
    pub allowed_ns: f64,
    pub ticks_ns: f64,
    pub waits_ns: f64,
    /// What the recorder needs to read all the events that came.
    pub reading_ns: f64,
}

/// The share of one thread's time that reading events may take. On many CPUs a budget may allow more.
const BUSIEST_RECORDER: f64 = 0.5;

/// Each period is doubled this many times.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Doublings {
    pub ticks: u32,
    pub waits: u32,
}

pub struct Governor {
    pub most: Doublings,
    now: Doublings,
    /// Shares of a CPU: what is allowed, and what ticks and waits would cost at their own periods.
    averages: Option<[f64; 3]>,
    debt_ns: f64,
}

impl Governor {
    pub fn new(most: Doublings) -> Governor {
        Governor { most, now: Doublings::default(), averages: None, debt_ns: 0.0 }
    }

    /// The ticks' period stays as it is unless `may_change_ticks`.
    pub fn step(&mut self, spent: Spent, may_change_ticks: bool) -> Doublings {
        let scale = |doublings: u32| f64::from(1u32 << doublings);
        let latest = [spent.allowed_ns, spent.ticks_ns * scale(self.now.ticks), spent.waits_ns * scale(self.now.waits)]
            .map(|ns| ns / spent.elapsed_ns);
        // A recorder that is falling behind cannot wait for the averages.
        let weight = if spent.reading_ns > spent.elapsed_ns { 1.0 } else { (spent.elapsed_ns / MEMORY_NS).min(1.0) };
        let earlier = self.averages.unwrap_or(latest);
        let [allowed, ticks, waits] =
            *self.averages.insert([0, 1, 2].map(|at| earlier[at] + (latest[at] - earlier[at]) * weight));
        self.debt_ns = (self.debt_ns + spent.ticks_ns + spent.waits_ns - spent.allowed_ns)
            .clamp(0.0, allowed * 2.0 * REPAYMENT_NS);
        let aim = (allowed - self.debt_ns / REPAYMENT_NS).max(allowed / 4.0);
        // Without events this is not a number, which `min` passes over.
        let aim = aim.min(BUSIEST_RECORDER * (spent.ticks_ns + spent.waits_ns) / spent.reading_ns);

        let costs = |at: Doublings| (ticks / scale(at.ticks), waits / scale(at.waits));
        let total = |at: Doublings| costs(at).0 + costs(at).1;
        let (now, most) = (&mut self.now, self.most);
        while total(*now) > aim {
            // Waits go first: a longer threshold loses only short ones.
            let (ticks, waits) = costs(*now);
            let can_stretch_ticks = may_change_ticks && now.ticks < most.ticks;
            if now.waits < most.waits && (2.0 * waits > ticks || (!can_stretch_ticks && waits > aim / 4.0)) {
                now.waits += 1;
            } else if can_stretch_ticks {
                now.ticks += 1;
            } else {
                break;
            }
        }
        let finer_ticks =
            now.ticks.checked_sub(1).filter(|_| may_change_ticks).map(|ticks| Doublings { ticks, ..*now });
        let finer_waits = now.waits.checked_sub(1).map(|waits| Doublings { waits, ..*now });
        *now = [finer_ticks, finer_waits].into_iter().flatten().find(|&at| total(at) < HEADROOM * aim).unwrap_or(*now);
        *now
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const STEP_NS: f64 = SECOND / 10.0;

    /// A minute with a budget of 2%. `costs` has the shares that ticks and waits take in a step at given doublings.
    fn run(costs: impl Fn(u32, Doublings) -> (f64, f64)) -> (f64, Vec<Doublings>) {
        let (mut governor, mut history) =
            (Governor::new(Doublings { ticks: 8, waits: 10 }), vec![Doublings::default()]);
        let mut total = 0.0;
        for step in 0..600 {
            let (ticks, waits) = costs(step, history[step as usize]);
            total += (ticks + waits) / 600.0;
            let (ticks_ns, waits_ns) = (ticks * STEP_NS, waits * STEP_NS);
            let spent = Spent { elapsed_ns: STEP_NS, allowed_ns: 0.02 * STEP_NS, ticks_ns, waits_ns, reading_ns: 0.0 };
            history.push(governor.step(spent, true));
        }
        (total, history)
    }

    fn thinned(share: f64, doublings: u32) -> f64 {
        share / f64::from(1 << doublings)
    }

    #[test]
    fn a_cost_within_the_budget_changes_nothing() {
        assert!(run(|_, _| (0.009, 0.01)).1.iter().all(|&at| at == Doublings::default()));
    }

    #[test]
    fn waits_are_thinned_before_ticks() {
        let (total, history) = run(|_, at| (thinned(0.005, at.ticks), thinned(0.03, at.waits)));
        assert!(total <= 0.02 && history[600].ticks == 0 && history[600].waits > 0, "{total} {:?}", history[600]);
    }

    #[test]
    fn the_budget_is_kept_and_used_whatever_costs_most() {
        for (ticks, waits) in [(0.3, 0.0), (0.3, 0.3), (0.02, 0.5)] {
            // Waits that are longer than the threshold cost the same until it passes them.
            let (total, history) = run(|_, at| (thinned(ticks, at.ticks), thinned(waits, at.waits.saturating_sub(3))));
            assert!((0.006..0.022).contains(&total), "{ticks} {waits}: {total} {:?}", history[600]);
        }
    }

    /// A model of the recorder's rounds: each reads what came during the one before.
    #[test]
    fn what_256_cpus_send_when_they_all_wake_at_once_fits_in_the_backlog() {
        const KERNEL_NS: f64 = 10_000.0;
        for reading_ns in [2000.0, 5000.0] {
            let (mut governor, mut at) = (Governor::new(Doublings { ticks: 8, waits: 10 }), Doublings::default());
            let mut waiting = 0.0;
            for round in 0..100 {
                let (cpus, elapsed_ns) = (if round < 20 { 1.0 } else { 256.0 }, STEP_NS.max(waiting * reading_ns));
                let [ticks, waits] =
                    [thinned(999.0, at.ticks), thinned(2000.0, at.waits)].map(|hz| hz * cpus * elapsed_ns / SECOND);
                let [ticks_ns, waits_ns] = [ticks, waits].map(|count| count * (KERNEL_NS + reading_ns));
                waiting = ticks + waits;
                let (allowed_ns, reading_ns) = (cpus * elapsed_ns, waiting * reading_ns);
                at = governor.step(Spent { elapsed_ns, allowed_ns, ticks_ns, waits_ns, reading_ns }, true);
                assert!(waiting < crate::bpf::backlog::MOST_HELD as f64, "{waiting} in round {round}");
                assert!(round >= 20 || at == Doublings::default());
            }
            assert!(waiting * reading_ns < 0.6 * STEP_NS && at.ticks <= 3, "{waiting} at {at:?}");
        }
    }

    #[test]
    fn full_detail_comes_back_after_a_burst() {
        let share = |step| if step < 100 { 0.3 } else { 0.004 };
        let (_, history) = run(|step, at| (thinned(share(step), at.ticks), thinned(share(step), at.waits)));
        assert!(history[100].ticks > 0 && history[200] == Doublings::default(), "{:?}", history[200]);
    }
}
