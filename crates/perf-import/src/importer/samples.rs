//! Samples, and the stacks in them.

use dawdle_events::{RawContext, RawEvent, RawKind, Rest, Task};
use dawdle_perf::{Sample, SampledStacks, Stamp, Words};
use dawdle_profile::{Activity, Level, MAX_SPAN_NS};
use perf_event_open_sys::bindings as abi;

use super::Importer;
use crate::{format::events::Flag, roles::Role};

/// A record that has only a task and a time.
pub(super) fn bare_event(task: Task, cpu: Option<u32>, time: u64, rest: Rest, kind: RawKind) -> RawEvent {
    let context = RawContext { time, task, cpu, image: 0, stack: rest.into(), activity: Activity::None, labels: None };
    RawEvent { context, kernel_stack: Vec::new(), kind }
}

/// For an event whose kind the scheduler has yet to decide.
pub(super) const UNDECIDED: RawKind = RawKind::Sample { level: Level::Unknown, weight_ns: 0, is_hooked: false };

impl Importer {
    pub(super) fn sample(&mut self, event: usize, stamp: Stamp, time: u64, sample: &Sample<'_>) {
        let (role, event_type) = (self.roles.all[event].0, &self.description.events.all[event]);
        let period = sample.period.unwrap_or_else(|| event_type.period());
        self.tally.has_sample_without_time |= stamp.time.is_none();
        self.tally.has_sample_without_ids |= stamp.ids.is_none();
        let is_understood = match role {
            Role::Clock | Role::Counted => self.weighed(event, period, event, stamp, time, sample),
            Role::OffCpu => self.off_cpu(event, stamp, time, sample),
            Role::Redundant => Some(()),
            _ => self.scheduled(event, stamp, time, sample),
        };
        self.tally.damaged_records += u64::from(is_understood.is_none());

        // The leader of a group may bring the counts of the others, each of which is then a sample of that event.
        let event_type = &self.description.events.all[event];
        let tid = stamp.ids.filter(|_| event_type.is(Flag::Inherit)).map_or(0, |(_, tid)| tid);
        for (id, count) in sample.group_counts(&event_type.layout) {
            let Some(member) = self.description.events.with_id(id).filter(|&member| member != event) else { continue };
            let before = self.counts.insert((id, tid), count).unwrap_or(0);
            if count > before {
                self.weighed(member, count - before, event, stamp, time, sample);
            }
        }
    }

    pub(super) fn user_stack(&mut self, stamp: Stamp, time: u64, cookie: Option<u64>, addresses: Words<'_>) {
        let task = self.tasks.task(stamp.ids, false);
        self.scheduler.give_up(task.tid);
        let rest = Rest::Chain(addresses.iter().collect());
        self.scheduler.ready.push(bare_event(task, stamp.cpu, time, rest, RawKind::UserStack { cookie }));
    }

    /// A sample that stands for `period` of `event`, and was taken by `taker`.
    fn weighed(
        &mut self,
        event: usize,
        period: u64,
        taker: usize,
        stamp: Stamp,
        time: u64,
        sample: &Sample<'_>,
    ) -> Option<()> {
        let period = Some(period).filter(|&period| period <= MAX_SPAN_NS)?;
        let (level, raw) = self.with_stacks(taker, stamp, time, sample);
        self.tally.has_sample_without_callers |= sample.chain.is_none() && sample.stack.is_empty();
        let kind = match self.roles.all[event] {
            (Role::Clock, _) => RawKind::Sample { level, weight_ns: period, is_hooked: false },
            (_, name) => RawKind::Counted { level, period, name },
        };
        let is_idle = raw.context.task.thread.starts_with(b"swapper\0");
        self.tally.has_idle_samples |= is_idle && matches!(kind, RawKind::Sample { .. });
        self.scheduler.seen(raw.context.task.tid, time);
        self.scheduler.ready.push(RawEvent { kind, ..raw });
        Some(())
    }

    pub(super) fn with_stacks(
        &mut self,
        event: usize,
        stamp: Stamp,
        time: u64,
        sample: &Sample<'_>,
    ) -> (Level, RawEvent) {
        let machine = self.description.machine();
        let is_walkable = machine.is_some() && !sample.registers.is_some_and(|registers| registers.is_32_bit);
        self.tally.unwalkable_copies += u64::from(!is_walkable && !sample.stack.is_empty());
        let walkable = Sample { registers: sample.registers.filter(|_| is_walkable), ..*sample };
        let SampledStacks { level, mut kernel, user } = SampledStacks::of(&walkable, machine.unwrap_or_default());
        let (mut rest, layout) = (user.rest, self.description.events.all[event].layout);
        if layout.branch_sample_type & u64::from(abi::PERF_SAMPLE_BRANCH_CALL_STACK) != 0 {
            rest = with_recorded_calls(rest, sample);
        }
        let has_user_part = !matches!(rest, Rest::NotSampled);
        let task = self.tasks.task(stamp.ids, !has_user_part);
        match level {
            // Their addresses mean nothing in the host's mappings and symbols.
            Level::GuestKernel | Level::GuestUser => (kernel, rest) = (Vec::new(), Rest::NotSampled),
            Level::Hypervisor => kernel.clear(),
            _ if !has_user_part && sample.chain.is_some() && self.tasks.is_kernel_thread(task.pid) => {
                rest = Rest::KernelThread;
            }
            // Nothing is known of the code of a thread that perf cannot see.
            _ if task.pid == 0 && stamp.ids.is_some() => rest = Rest::NotSampled,
            _ => {}
        }
        if !kernel.is_empty() {
            self.load_kernel_symbols();
        }
        (level, RawEvent { kernel_stack: kernel, ..bare_event(task, stamp.cpu, time, rest, UNDECIDED) })
    }
}

/// With `--call-graph lbr` the CPU notes the calls that have not returned, innermost first.
fn with_recorded_calls(rest: Rest, sample: &Sample<'_>) -> Rest {
    let Some((_, innermost)) = sample.branches().next() else { return rest };
    let running = match &rest {
        Rest::Address(address) => *address,
        Rest::Chain(addresses) => addresses.first().copied().unwrap_or(innermost),
        _ => innermost,
    };
    // A chain has return addresses, from which a byte is taken to find the call.
    Rest::Chain([running].into_iter().chain(sample.branches().map(|(call, _)| call.wrapping_add(1))).collect())
}
