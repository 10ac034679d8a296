//! The records that tell of waits.

use dawdle_events::{RawEvent, RawKind, RawLabels, RawWait, Rest};
use dawdle_perf::{Sample, Stamp, Words};
use dawdle_profile::{MAX_SPAN_NS, State, WakerKind};

use super::{
    Importer, MADE_UP_TIMES,
    samples::{UNDECIDED, bare_event},
};
use crate::{format::fields::Fields, roles::Role, scheduler};

/// Bits of a tracepoint's `common_flags`.
const IN_INTERRUPT: u64 = 0x08;
const IN_SOFT_INTERRUPT: u64 = 0x10;
/// The scheduler's own frames are among this many innermost ones.
const SCHEDULER_FRAMES: usize = 8;
/// The label of a wait that is the sum of all those with its thread and stack.
pub(super) const SUMMED: &str = "summed";

impl Importer {
    /// A sample that the scheduler took. `None` if it is damaged.
    pub(super) fn scheduled(&mut self, event: usize, stamp: Stamp, time: u64, sample: &Sample<'_>) -> Option<()> {
        let raw = Fields { rest: sample.raw, is_swapped: self.description.is_swapped };
        let (role, name) = self.roles.all[event];
        // Without a chain, the one address is the tracepoint's own.
        let sample = &Sample { address: None, ..*sample };
        match role {
            Role::Switch { previous, state, next } => {
                let (previous, state, next) = (previous.number(raw)?, state.number(raw)?, next.number(raw)?);
                let (task, next) = (self.tasks.task(stamp.ids, true), self.scheduler.tid_of(next));
                // Only an event that watches whole CPUs sees the idle task leave.
                self.scheduler.sees_every_return |= previous == 0;
                self.scheduler.learn_id(previous, task.tid);
                if let Some(state) = scheduler::state(state).filter(|_| self.tasks.can_wait(&task)) {
                    let (_, leaving) = self.with_stacks(event, stamp, time, sample);
                    let state = if state == State::Uninterruptible && self.is_io(&leaving) { State::Io } else { state };
                    self.scheduler.sampled_leaving(leaving, state, next.and_then(|tid| self.tasks.with_tid(tid)), name);
                }
                if let Some(tid) = next {
                    self.scheduler.returned(tid, time, stamp.cpu, Some(task).filter(|task| task.tid != 0));
                }
            }
            Role::Wake { woken, waker, flags, is_late } => {
                let (woken, waker, flags) = (woken.number(raw)?, waker.number(raw)?, flags.number(raw)?);
                // Switch records have no ids but perf's, which are the same if the waker's are.
                let is_same_namespace = stamp.ids.is_some_and(|(_, tid)| u64::from(tid) == waker);
                let untraced = (!self.roles.has_switch_tracepoint && is_same_namespace).then_some(woken as u32);
                let Some(tid) = self.scheduler.tid_of(woken).or(untraced).filter(|&tid| tid != 0) else {
                    return Some(());
                };
                let (_, mut waking) = self.with_stacks(event, stamp, time, sample);
                waking.context.task = self.tasks.task(stamp.ids, waker == 0);
                let task = waking.context.task;
                if task.tid == 0 && waker != 0 {
                    waking.context.stack = Rest::NotWalked.into();
                }
                let told = match flags {
                    _ if flags & IN_INTERRUPT != 0 && !is_late => Some(WakerKind::Irq),
                    _ if flags & (IN_INTERRUPT | IN_SOFT_INTERRUPT) != 0 || waker == 0 => None,
                    _ if task.tid != 0 && self.tasks.is_kernel_thread(task.pid) => Some(WakerKind::Kernel),
                    _ => Some(WakerKind::Thread),
                };
                self.scheduler.woken(tid, waking, told);
            }
            _ if self.tasks.can_wait(&self.tasks.task(stamp.ids, true)) => {
                let (_, leaving) = self.with_stacks(event, stamp, time, sample);
                self.scheduler.sampled_leaving(leaving, State::Blocked, None, name);
            }
            _ => {}
        }
        Some(())
    }

    pub(super) fn switched(
        &mut self,
        stamp: Stamp,
        time: u64,
        is_out: bool,
        is_preempted: bool,
        other: Option<(u32, u32)>,
    ) {
        let task = self.tasks.task(stamp.ids, true);
        if !self.roles.uses_switch_records || stamp.ids.is_none() || !self.tasks.can_wait(&task) {
            return;
        }
        let other = other.map(|ids| self.tasks.task(Some(ids), true)).filter(|other| other.tid != 0);
        if is_out {
            let leaving = bare_event(task, stamp.cpu, time, Rest::NotSampled, UNDECIDED);
            self.scheduler.recorded_leaving(leaving, is_preempted, other);
        } else {
            self.scheduler.returned(task.tid, time, stamp.cpu, other);
        }
    }

    /// A long wait that has just ended, or the sum of the short ones. `None` if it is damaged.
    pub(super) fn off_cpu(&mut self, event: usize, mut stamp: Stamp, time: u64, sample: &Sample<'_>) -> Option<()> {
        // From perf 6.16 on, the sample's own fields are those of whoever wrote it.
        let mut raw = Fields { rest: sample.raw, is_swapped: self.description.is_swapped };
        let (mut period, mut chain) =
            (sample.period, Vec::from_iter(sample.chain.unwrap_or_default().0.iter().copied()));
        if !raw.rest.is_empty() {
            (stamp.ids, period) = (Some((raw.u32()?, raw.u32()?)), raw.u64());
            let len = raw.u64()?.checked_mul(8)?;
            chain = raw.part(len)?.words().map(u64::to_ne_bytes).collect();
        }
        let period = period.filter(|&period| period <= MAX_SPAN_NS)?;
        let is_sum = stamp.time.is_none_or(|time| time >= MADE_UP_TIMES);
        let out_time = if is_sum { self.start() } else { self.include(time.saturating_sub(period)) };
        let in_time = self.include(out_time + period);
        let user = Sample { level: dawdle_profile::Level::User as u8, chain: Some(Words(&chain)), ..Sample::default() };
        let (_, mut waited) = self.with_stacks(event, Stamp { cpu: None, ..stamp }, in_time, &user);
        waited.context.labels = is_sum.then(|| RawLabels::Pairs(vec![(SUMMED.into(), "true".into())]));
        self.tally.summed_waits += u64::from(is_sum);
        let wait = RawWait { out_time, ..RawWait::default() };
        self.scheduler
            .ready
            .push(RawEvent { kind: RawKind::Wait { wait, period_ns: 0, slot: dawdle_events::Slot::ALWAYS }, ..waited });
        Some(())
    }

    fn is_io(&mut self, leaving: &RawEvent) -> bool {
        let symbols = &self.assembler.kernel_stacks().symbols;
        let mut names = leaving.kernel_stack.iter().take(SCHEDULER_FRAMES).filter_map(|&address| symbols.name(address));
        names.any(|name| name.starts_with("io_schedule"))
    }
}
