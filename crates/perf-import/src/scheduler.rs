//! Making waits of what a recording has of the scheduler: its tracepoints, the kernel's switch records, or both.

use dawdle_events::{RawEvent, RawKind, RawWait, Task};
use dawdle_profile::{Level, MAX_SPAN_NS, State, StringId, WakerKind};
use rustc_hash::FxHashMap;

/// A thread runs on for a moment after the tracepoint says that it has left, and may be sampled in it.
const LEAVING_NS: u64 = 100_000;

/// A thread that has left its CPU.
struct Out {
    /// With its stacks at that moment.
    event: RawEvent,
    wait: RawWait,
    /// The event of the sample that told of it, until a switch record tells the same.
    sampled_by: Option<StringId>,
}

#[derive(Default)]
pub(super) struct Scheduler {
    out: FxHashMap<u32, Out>,
    /// Wake-ups that came while their thread was still on its way out.
    early: FxHashMap<u32, (RawEvent, Option<WakerKind>)>,
    /// Tracepoints have the ids of the first PID namespace, and samples those of perf's.
    tids: FxHashMap<u64, u32>,
    /// Each thread's return is known to be in the recording.
    pub sees_every_return: bool,
    pub has_wakes: bool,
    pub ended: u64,
    /// Waits that are taken to end at their wake-up, since the return to a CPU is not in the recording.
    pub ended_at_wake: u64,
    pub unended: u64,
    /// For the assembler.
    pub ready: Vec<RawEvent>,
}

/// By `sched_switch`'s `prev_state`, of which the low bits have always meant the same. `None` for a dead thread.
pub(super) fn state(bits: u64) -> Option<State> {
    match bits & 0xff {
        0 => Some(State::Preempted),
        bits if bits & 0x30 != 0 => None,
        bits if bits & 0x0c != 0 => Some(State::Stopped),
        bits if bits & 0x02 != 0 => Some(State::Uninterruptible),
        _ => Some(State::Sleep),
    }
}

impl Scheduler {
    pub fn learn_id(&mut self, traced: u64, tid: u32) {
        self.tids.insert(traced, tid);
    }

    /// `None` for a thread that has not been seen to leave a CPU.
    pub fn tid_of(&self, traced: u64) -> Option<u32> {
        self.tids.get(&traced).copied()
    }

    /// The thread was sampled as it left, by the event with this name.
    pub fn sampled_leaving(&mut self, event: RawEvent, state: State, holder: Option<Task>, name: StringId) {
        self.leave(event, state, holder, Some(name));
    }

    pub fn recorded_leaving(&mut self, event: RawEvent, is_preempted: bool, holder: Option<Task>) {
        let state = if is_preempted { State::Preempted } else { State::Blocked };
        let Some(out) = self.out.get_mut(&event.context.task.tid).filter(|out| out.sampled_by.is_some()) else {
            return self.leave(event, state, holder, None);
        };
        out.sampled_by = None;
        if out.wait.state == State::Blocked {
            out.wait.state = state;
        }
        out.wait.cpu_holder = out.wait.cpu_holder.or(holder).filter(|_| out.wait.state == State::Preempted);
    }

    /// `told` is what the waker was, as far as the tracepoint tells without a stack.
    pub fn woken(&mut self, tid: u32, waker: RawEvent, told: Option<WakerKind>) {
        match self.out.get_mut(&tid) {
            Some(out) if out.wait.wake_time.is_some() || out.wait.state == State::Preempted => {}
            Some(out) => {
                out.wait.wake_time = Some(waker.context.time);
                let kind = RawKind::Waker { woken_tid: tid, out_time: out.wait.out_time, told };
                self.ready.push(RawEvent { kind, ..waker });
                self.early.remove(&tid);
            }
            None => _ = self.early.insert(tid, (waker, told)),
        }
    }

    /// The thread got this CPU, from `holder`.
    pub fn returned(&mut self, tid: u32, time: u64, cpu: Option<u32>, holder: Option<Task>) {
        let early = self.early.remove(&tid);
        let Some(Out { mut event, mut wait, .. }) = self.out.remove(&tid) else { return };
        let is_for_this = |(waker, _): &(RawEvent, _)| wait.out_time.saturating_sub(waker.context.time) < LEAVING_NS;
        if let Some((waker, told)) = early.filter(|early| is_for_this(early) && wait.state != State::Preempted) {
            wait.wake_time = Some(wait.out_time);
            self.ready
                .push(RawEvent { kind: RawKind::Waker { woken_tid: tid, out_time: wait.out_time, told }, ..waker });
        }
        wait.is_wake_time_known = wait.wake_time.is_some();
        (event.context.cpu, wait.cpu_holder) = (cpu, wait.cpu_holder.or(holder));
        self.ended += 1;
        self.emit(event, wait, time);
    }

    /// The thread is running, so it has returned even if that was not recorded.
    pub fn seen(&mut self, tid: u32, time: u64) {
        if self.out.get(&tid).is_some_and(|out| time.saturating_sub(out.wait.out_time) > LEAVING_NS) {
            self.give_up(tid);
        }
    }

    /// Makes what can be made of the thread's wait, whose end will not come.
    pub fn give_up(&mut self, tid: u32) {
        self.early.remove(&tid);
        let Some(Out { mut event, wait, sampled_by }) = self.out.remove(&tid) else { return };
        if let Some(wake_time) = wait.wake_time {
            self.ended_at_wake += 1;
            event.context.cpu = None;
            return self.emit(event, wait, wake_time);
        }
        self.unended += 1;
        let counted = sampled_by.map(|name| RawKind::Counted { level: Level::Kernel, period: 1, name });
        self.ready.extend(counted.map(|kind| RawEvent { kind, ..event }));
    }

    /// The recording ended at `end`.
    pub fn finish(&mut self, end: u64) {
        let sees_every_return = self.sees_every_return || self.ended > 0 && self.unended + self.ended_at_wake == 0;
        let mut tids = Vec::from_iter(self.out.keys().copied());
        tids.sort_unstable();
        for tid in tids {
            match sees_every_return.then(|| self.out.remove(&tid)).flatten() {
                Some(Out { mut event, mut wait, .. }) => {
                    wait.is_wake_time_known = self.has_wakes;
                    (event.context.cpu, wait.wake_time) = (None, wait.wake_time.or(Some(u64::MAX)));
                    self.emit(event, wait, end.saturating_add(1));
                }
                None => self.give_up(tid),
            }
        }
    }

    fn leave(&mut self, event: RawEvent, state: State, holder: Option<Task>, sampled_by: Option<StringId>) {
        let (tid, out_time) = (event.context.task.tid, event.context.time);
        if self.out.contains_key(&tid) {
            let early = self.early.remove(&tid);
            self.give_up(tid);
            self.early.extend(early.map(|early| (tid, early)));
        }
        let cpu_holder = holder.filter(|_| state == State::Preempted);
        let wait = RawWait { state, out_time, cpu_holder, ..RawWait::default() };
        self.out.insert(tid, Out { event, wait, sampled_by });
    }

    fn emit(&mut self, mut event: RawEvent, wait: RawWait, until: u64) {
        // Only a damaged time makes it so long.
        if until.saturating_sub(wait.out_time) > MAX_SPAN_NS {
            self.unended += 1;
            return;
        }
        event.context.time = until.max(wait.out_time);
        self.ready
            .push(RawEvent { kind: RawKind::Wait { wait, period_ns: 0, slot: dawdle_events::Slot::ALWAYS }, ..event });
    }
}
