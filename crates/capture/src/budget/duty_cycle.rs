//! Keeping the cost of probes within a budget.
//!
//! The cost is the trap, so passing over some hits would save nothing. The probes are taken out instead, and put back
//! for one slot in every few, drawn at random. The scheduler's hooks are paced in the same way.

const MS: u64 = 1_000_000;
const SLOT_NS: u64 = DutyCycle::SLOT_NS;
/// A burst may cost this much over the budget, and still be counted exactly.
const GRACE_NS: u64 = 50 * MS;
/// Targets that use less than a fifth of a CPU have the budget of that much. A server under a tight quota is busy too.
const LEAST_CPU_DIVISOR: u64 = 5;
/// For a shorter pause, the probes stay.
const SHORTEST_PAUSE_NS: u64 = 20 * MS;

/// Totals at a moment.
#[derive(Clone, Copy, Debug, Default)]
pub struct Usage {
    pub time: u64,
    pub cost_ns: u64,
    /// The targets' CPU time, with that cost.
    pub target_ns: u64,
    /// Requests that count and have not ended.
    pub open: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    /// A slot begins that is one of so many, or with 0 it ends.
    Weigh(u32),
    Remove,
    /// Call [`DutyCycle::placed`] when it is done.
    Place,
}

#[derive(Clone, Copy)]
enum Phase {
    Listening {
        since: Usage,
    },
    /// The slot is over. Its requests are followed to their ends, until the total cost reaches a limit.
    Finishing {
        cost_limit_ns: u64,
    },
    Removed,
    Placing,
    Placed,
}

pub struct DutyCycle {
    /// A share of the targets' CPU time, or of a fifth of a CPU if they use less.
    budget: f64,
    phase: Phase,
    debt_ns: u64,
    weight: u32,
    next_slot: u64,
    cycle_end: u64,
    random: fastrand::Rng,
}

impl DutyCycle {
    pub const SLOT_NS: u64 = 100 * MS;

    pub fn new(budget: f64, time: u64) -> DutyCycle {
        let phase = Phase::Listening { since: Usage { time, ..Usage::default() } };
        DutyCycle {
            budget,
            phase,
            debt_ns: 0,
            weight: 1,
            next_slot: 0,
            cycle_end: 0,
            random: fastrand::Rng::with_seed(time),
        }
    }

    pub fn step(&mut self, now: Usage) -> Option<Order> {
        match self.phase {
            Phase::Listening { since } if now.time >= since.time + SLOT_NS => self.end_slot(since, now),
            Phase::Finishing { .. } if now.time >= self.next_slot => Some(self.listen(now)),
            Phase::Placed => Some(self.listen(now)),
            Phase::Finishing { cost_limit_ns } => {
                let is_done = now.open == 0 || now.cost_ns > cost_limit_ns;
                (is_done && now.time + SHORTEST_PAUSE_NS < self.next_slot)
                    .then(|| self.enter(Phase::Removed, Order::Remove))
            }
            Phase::Removed if now.time >= self.next_slot => Some(self.enter(Phase::Placing, Order::Place)),
            Phase::Listening { .. } | Phase::Removed | Phase::Placing => None,
        }
    }

    /// When the next step should be made, at the latest.
    pub fn due(&self) -> u64 {
        if let Phase::Listening { since } = self.phase { since.time + SLOT_NS } else { self.next_slot }
    }

    pub fn placed(&mut self) {
        self.phase = Phase::Placed;
    }

    /// It will be ordered again a little later.
    pub fn failed_to_place(&mut self, time: u64) {
        (self.phase, self.next_slot) = (Phase::Removed, time + SLOT_NS);
    }

    fn listen(&mut self, now: Usage) -> Order {
        self.enter(Phase::Listening { since: now }, Order::Weigh(self.weight))
    }

    fn enter(&mut self, phase: Phase, order: Order) -> Order {
        self.phase = phase;
        order
    }

    fn end_slot(&mut self, since: Usage, now: Usage) -> Option<Order> {
        let cost_ns = now.cost_ns.saturating_sub(since.cost_ns);
        let whole_ns =
            now.target_ns.saturating_sub(since.target_ns).max((now.time - since.time) / LEAST_CPU_DIVISOR).max(cost_ns);
        let allowed_ns = (whole_ns as f64 * self.budget) as u64;
        self.debt_ns = (self.debt_ns + cost_ns).saturating_sub(allowed_ns).min(2 * GRACE_NS);
        let weight = if self.debt_ns > GRACE_NS { cost_ns.div_ceil(allowed_ns.max(1)).max(1) } else { 1 };
        let was_continuous = std::mem::replace(&mut self.weight, weight as u32) == 1;
        if was_continuous && weight == 1 {
            self.phase = Phase::Listening { since: now };
            return None;
        }
        // A slot that began late has run past its cycle, and the next cycle makes up for that.
        let start = if was_continuous { now.time } else { self.cycle_end.max(now.time.saturating_sub(SLOT_NS)) };
        let slot = self.random.u64(..weight);
        (self.next_slot, self.cycle_end) = (start + slot * SLOT_NS, start + weight * SLOT_NS);
        Some(self.enter(Phase::Finishing { cost_limit_ns: now.cost_ns + cost_ns / 2 }, Order::Weigh(0)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A request begins each millisecond for a minute. Returns their estimated number, and the cost.
    fn run(cost_of_each: impl Fn(u64) -> u64) -> (u64, u64) {
        let (mut governor, mut now) = (DutyCycle::new(0.1, 0), Usage::default());
        let (mut weight, mut is_placed, mut estimate) = (1, true, 0);
        for time in (1..=60_000).map(|ms| ms * MS) {
            now = Usage {
                time,
                target_ns: time,
                cost_ns: now.cost_ns + u64::from(is_placed) * cost_of_each(time),
                open: 0,
            };
            estimate += u64::from(weight);
            let mut order = governor.step(now);
            if order == Some(Order::Place) {
                governor.placed();
                (is_placed, order) = (true, governor.step(now));
            }
            match order {
                Some(Order::Weigh(new)) => weight = new,
                Some(_) => is_placed = false,
                None => {}
            }
        }
        (estimate, now.cost_ns)
    }

    #[test]
    fn cheap_probes_and_bursts_count_every_request() {
        assert_eq!(run(|_| MS / 11).0, 60_000);
        assert_eq!(run(|time| if time % (5000 * MS) < 80 * MS { MS / 2 } else { 0 }).0, 60_000);
    }

    #[test]
    fn costly_probes_keep_the_budget_and_the_count() {
        for share in [2, 3, 6] {
            let (estimate, cost_ns) = run(|_| MS / share);
            assert!(estimate.abs_diff(60_000) < 1200 && cost_ns < 6300 * MS, "{estimate} requests for {cost_ns} ns");
        }
    }
}
