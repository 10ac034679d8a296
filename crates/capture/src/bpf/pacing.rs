//! Keeping to `--max-overhead`: longer periods, and where the hooks alone cost too much, waits in slots.

use dawdle_assemble::LiveMemory;
use std::{cell::Cell, time::Duration};

use dawdle_assemble::Assembler;
use dawdle_events::{RawEvent, RawKind, Slot};
use dawdle_perf::now;
use dawdle_profile::{Counters, counter};
use rustc_hash::FxHashMap;
use rustix::time::{ClockId, clock_gettime};

use super::loaded::{Costs, Loaded};
use crate::{
    budget::{
        duty_cycle::{DutyCycle as Slots, Order, Usage},
        governor::{Doublings, Governor, Spent},
    },
    error::Error,
};

const MS: u64 = 1_000_000;
pub(super) const STEP_NS: u64 = 100 * MS;
const LONGEST_TICK_PERIOD_NS: u64 = 260 * MS;
/// Ticks are a small part of such a recording's cost, and fewer would leave nothing to read.
const LONGEST_CONTINUOUS_TICK_PERIOD_NS: u64 = 55 * MS;
const LONGEST_WAIT_PERIOD_NS: u64 = 1100 * MS;
/// The weight of a tick is right only if its period has had time to pass.
const PERIODS_BETWEEN_CHANGES: u64 = 4;
/// The share of the budget that the hooks on the scheduler may take, whether or not they keep a wait.
const HOOKS_SHARE: f64 = 0.5;
/// The recorder's time beyond this for each event goes to what thinning would not save, such as building tables.
const MOST_FOR_AN_EVENT_NS: f64 = 10_000.0;
/// Whatever that and the hooks take, events get this share.
const LEAST_SHARE: f64 = 0.25;
/// From so many CPUs, or ticks a second on all of them, one thread may be unable to read all events.
const MANY_CPUS: usize = 8;
const MANY_TICKS_A_SECOND: u64 = 45_000;
const OUTRUN_NOTE: &str =
    "so that the recorder could keep up, fewer samples or waits were kept at times, and each weighs more";
/// What a continuous recording sets aside for naming and writing.
const OTHER_THREADS_SHARE: f64 = 0.1;
/// What a profile says of longer periods, and of slots.
pub const GOVERNOR_NOTES: [&str; 2] = [
    "to stay within --max-overhead, fewer samples or waits were kept at times, and each weighs more",
    "to stay within --max-overhead, waits were recorded in slots that stand for the time between them, and are cut where \
     a slot ends",
];

/// Totals at a moment.
#[derive(Clone, Copy)]
pub struct Reading {
    pub time: u64,
    pub costs: Costs,
    /// The capture loop's CPU time.
    pub own_ns: u64,
    /// The inputs that it has read and not yet passed on.
    pub held: usize,
}

pub struct Pacing {
    budget: f64,
    period_ns: u64,
    governor: Governor,
    slots: Slots,
    /// At the last step.
    last: Option<Reading>,
    /// Since that step.
    sampled_ns: u64,
    events: u64,
    /// What the budget is a share of, up to that step.
    basis_ns: u64,
    /// In a continuous recording, only since the last count.
    longest: Cell<Doublings>,
    latest: Doublings,
    is_continuous: bool,
    /// In that, the fixed cost that earlier steps had no room for.
    unpaid_ns: f64,
    /// The newest first. The hooks are off between them.
    slot: [Slot; 2],
    is_in_slot: bool,
    /// By thread, the start of a wait that was written when the last slot ended.
    cut_waits: FxHashMap<u32, u64>,
    has_wound_down: bool,
    has_failed: bool,
    skipped_ns: u64,
    /// The recorder's time in beginning and ending slots: since a slot began, and since the last step.
    switching_ns: [u64; 2],
    /// The part of that which counts as the hooks' cost. Each slot pays for the break before it.
    charged_ns: u64,
    has_noted: [bool; 2],
    /// Without one, it only keeps the recorder from falling behind.
    has_budget: bool,
}

impl Pacing {
    pub fn new(budget: f64, period_ns: u64, is_continuous: bool) -> Pacing {
        let most = |longest_ns: u64| (longest_ns / period_ns).max(1).ilog2();
        Pacing {
            budget,
            period_ns,
            governor: Governor::new(Doublings {
                ticks: most(if is_continuous { LONGEST_CONTINUOUS_TICK_PERIOD_NS } else { LONGEST_TICK_PERIOD_NS }),
                waits: most(LONGEST_WAIT_PERIOD_NS),
            }),
            slots: Slots::new(budget * HOOKS_SHARE, now()),
            last: None,
            sampled_ns: 0,
            events: 0,
            basis_ns: 0,
            longest: Cell::default(),
            latest: Doublings::default(),
            is_continuous,
            unpaid_ns: 0.0,
            slot: [Slot::ALWAYS; 2],
            is_in_slot: true,
            cut_waits: FxHashMap::default(),
            has_wound_down: false,
            has_failed: false,
            skipped_ns: 0,
            switching_ns: [0; 2],
            charged_ns: 0,
            has_noted: [is_continuous; 2],
            has_budget: true,
        }
    }

    /// For a recording without a budget, if so many CPUs could outrun the recorder.
    pub fn for_many_cpus(cpus: usize, period_ns: u64) -> Option<Pacing> {
        let are_many = cpus >= MANY_CPUS || cpus as u64 * 1000 * MS / period_ns >= MANY_TICKS_A_SECOND;
        are_many.then(|| Pacing { has_budget: false, ..Pacing::new(1.0, period_ns, false) })
    }

    pub fn keep_waits_of(&mut self, least_ns: u64) {
        self.governor.most.waits = self.governor.most.waits.min((least_ns / self.period_ns).max(1).ilog2());
    }

    /// Whether waits are recorded without a break just now.
    pub fn is_continuous(&self) -> bool {
        self.slot[0].until == u64::MAX
    }

    /// A slot should begin and end on time.
    pub fn patience_ns(&self) -> u64 {
        if self.is_continuous() { u64::MAX } else { self.slots.due().saturating_sub(now()) }
    }

    /// Counts the event, and gives a wait its slot. False for a wait that is already written.
    pub fn weigh(&mut self, event: &mut RawEvent) -> bool {
        let (time, tid) = (event.context.time, event.context.task.tid);
        self.events += 1;
        if let RawKind::Sample { weight_ns, .. } = event.kind {
            self.sampled_ns += weight_ns;
        }
        let RawKind::Wait { wait, slot, .. } = &mut event.kind else { return true };
        let is_in_newest = time >= self.slot[0].since;
        *slot = self.slot[usize::from(!is_in_newest)];
        (is_in_newest && self.is_in_slot) || self.cut_waits.get(&tid) != Some(&wait.out_time)
    }

    pub fn count(&self, counters: &mut Counters) {
        let longest = if self.is_continuous { self.longest.replace(self.latest) } else { self.longest.get() };
        for (word, value) in [
            ("longest_period_ns", self.period_ns << longest.ticks),
            ("longest_wait_period_ns", self.period_ns << longest.waits),
            ("skipped_ns", self.skipped_ns + now().saturating_sub(self.slot[0].until)),
        ] {
            counters.set(format!("{}{word}", counter::GOVERNOR), value);
        }
    }

    /// What the time since the last step cost, if a step is due.
    fn measure(&mut self, reading: Reading) -> Option<Spent> {
        let last = *self.last.get_or_insert(reading);
        let elapsed_ns = Some(reading.time - last.time).filter(|&ns| ns >= STEP_NS)?;
        let (costs, before) = (reading.costs, last.costs);
        self.last = Some(reading);
        let basis_ns = elapsed_ns.max(std::mem::take(&mut self.sampled_ns));
        self.basis_ns += basis_ns;

        let allowed_ns = basis_ns as f64 * self.budget;
        let hooks_ns = if self.is_continuous() { (costs.hooks_ns - before.hooks_ns) as f64 } else { f64::MAX };
        let own_ns = (reading.own_ns - last.own_ns).saturating_sub(std::mem::take(&mut self.switching_ns[1])) as f64;
        let (ticks, passed) = ((costs.ticks - before.ticks) as f64, std::mem::take(&mut self.events) as f64);
        let others = (passed + reading.held as f64 - last.held as f64 - ticks).max(0.0);
        let own_for_each = (own_ns / passed.max(1.0)).min(MOST_FOR_AN_EVENT_NS);
        let mut fixed_ns = own_ns - own_for_each * passed;
        fixed_ns += if self.is_continuous { hooks_ns } else { hooks_ns.min(allowed_ns * HOOKS_SHARE) };
        if self.is_continuous {
            // Much of it comes with a flush, and so is spread over the steps after that.
            fixed_ns += self.unpaid_ns + allowed_ns * OTHER_THREADS_SHARE;
            self.unpaid_ns = (fixed_ns - allowed_ns * (1.0 - LEAST_SHARE)).clamp(0.0, allowed_ns * 10.0);
        }
        let ticks_ns = (costs.ticks_ns - before.ticks_ns) as f64 + own_for_each * ticks;
        let waits_ns = costs.waits_ns.saturating_sub(before.waits_ns) as f64 + own_for_each * others;
        let allowed_ns = (allowed_ns - fixed_ns).max(allowed_ns * LEAST_SHARE);
        let reading_ns = own_for_each * (ticks + others);
        Some(Spent { elapsed_ns: elapsed_ns as f64, allowed_ns, ticks_ns, waits_ns, reading_ns })
    }

    /// The periods from now on, if a step is due.
    pub fn govern(&mut self, reading: Reading, may_change_ticks: bool) -> Option<Doublings> {
        let spent = self.measure(reading)?;
        self.latest = self.governor.step(spent, may_change_ticks);
        let (longest, next) = (self.longest.get(), self.latest);
        self.longest.set(Doublings { ticks: longest.ticks.max(next.ticks), waits: longest.waits.max(next.waits) });
        Some(next)
    }

    /// Says once in the profile that it has been thinned in this way.
    fn tell(&mut self, which: usize, assembler: &mut Assembler) {
        if !std::mem::replace(&mut self.has_noted[which], true) {
            assembler.writer().note(if self.has_budget { GOVERNOR_NOTES[which] } else { OUTRUN_NOTE }, false);
        }
    }
}

/// The capture loop's CPU time. Naming is on another thread, and is paid for once.
pub(crate) fn own_ns() -> u64 {
    Duration::try_from(clock_gettime(ClockId::ThreadCPUTime)).unwrap_or_default().as_nanos() as u64
}

impl Pacing {
    pub fn keep_pace(&mut self, loaded: &mut Loaded, assembler: &mut Assembler) {
        let outcome = self.step(loaded, assembler);
        self.report(outcome, assembler);
    }

    pub fn wind_down(&mut self, loaded: &mut Loaded, assembler: &mut Assembler) {
        let outcome = self.end_last_slot(loaded, assembler);
        self.report(outcome, assembler);
    }

    fn report(&mut self, outcome: Result<(), Error>, assembler: &mut Assembler) {
        if let Err(error) = outcome
            && !std::mem::replace(&mut self.has_failed, true)
        {
            assembler.writer().note(&format!("some waits are missing: {error}"), false);
        }
    }

    fn step(&mut self, loaded: &mut Loaded, assembler: &mut Assembler) -> Result<(), Error> {
        let (time, costs) = (now(), loaded.costs());
        let (changed, period_ns) = loaded.clocks.mean_period();
        let reading = Reading { time, costs, own_ns: own_ns(), held: loaded.rings.held() };
        if let Some(next) = self.govern(reading, time - changed > PERIODS_BETWEEN_CHANGES * period_ns) {
            if self.period_ns << next.ticks != period_ns {
                loaded.clocks.set_mean_period(self.period_ns << next.ticks);
                loaded.calibration.set_period(self.period_ns << next.ticks);
            }
            loaded.set_wait_period(self.period_ns << next.waits)?;
            if next != Doublings::default() {
                self.tell(0, assembler);
            }
        }
        if self.is_continuous || self.has_wound_down || !self.has_budget {
            return Ok(());
        }
        loop {
            let target_ns = self.basis_ns + self.sampled_ns.max(time - self.last.map_or(time, |last| last.time));
            let usage = Usage { time: now(), cost_ns: costs.hooks_ns + self.charged_ns, target_ns, open: 0 };
            let Some(order) = self.slots.step(usage) else { return Ok(()) };
            let own_before = own_ns();
            match order {
                Order::Weigh(0) => self.end_slot(loaded, assembler)?,
                Order::Weigh(stands_for) => self.begin_slot(loaded, usage.time, stands_for)?,
                Order::Remove => loaded.programs.detach_waits(),
                Order::Place => self.place_hooks(loaded)?,
            }
            let took_ns = own_ns() - own_before;
            self.switching_ns = self.switching_ns.map(|ns| ns + took_ns);
            if matches!(order, Order::Weigh(1..)) {
                self.charged_ns += std::mem::take(&mut self.switching_ns[0]);
            }
        }
    }

    fn end_last_slot(&mut self, loaded: &mut Loaded, assembler: &mut Assembler) -> Result<(), Error> {
        self.has_wound_down = true;
        if self.is_in_slot && !self.is_continuous() { self.end_slot(loaded, assembler) } else { Ok(()) }
    }

    /// The waits that are going on are written as far as they have come.
    fn end_slot(&mut self, loaded: &mut Loaded, assembler: &mut Assembler) -> Result<(), Error> {
        (self.slot[0].until, self.is_in_slot) = (self.slot[0].until.min(now()), false);
        self.tell(1, assembler);
        let (slot, mut read) = (self.slot[0], Vec::new());
        for (count, raw) in loaded.list_waiting(0, slot.until)?.detailed.into_iter().enumerate() {
            let memory = LiveMemory::of(raw.context.task.tid);
            read.extend(assembler.open_waits().read(slot, raw, &memory));
            if count % 64 == 63 {
                loaded.rings.read();
            }
        }
        // The hooks have told of those that have ended meanwhile.
        let since = loaded.list_waiting(0, 0)?.since;
        read.retain(|wait| since.get(&wait.tid) == Some(&wait.out_time));
        self.cut_waits = read.iter().map(|wait| (wait.tid, wait.out_time)).collect();
        read.iter().for_each(|wait| assembler.open_waits().cut(wait));
        Ok(())
    }

    fn place_hooks(&mut self, loaded: &mut Loaded) -> Result<(), Error> {
        let placed = loaded.programs.attach_waits().and_then(|()| loaded.restart_waits(now()));
        if placed.is_ok() {
            self.slots.placed()
        } else {
            self.slots.failed_to_place(now())
        }
        placed
    }

    fn begin_slot(&mut self, loaded: &mut Loaded, since: u64, stands_for: u32) -> Result<(), Error> {
        let until = if stands_for == 1 { u64::MAX } else { since + Slots::SLOT_NS };
        self.skipped_ns += since.saturating_sub(self.slot[0].until);
        (self.slot, self.is_in_slot) = ([Slot { since, until, stands_for }, self.slot[0]], true);
        // The recorder lists only waits that are new to it.
        if stands_for == 1 { loaded.restart_waits(since) } else { Ok(()) }
    }
}
