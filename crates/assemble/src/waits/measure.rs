//! How much of a wait lies in the recording, and what it weighs.

use std::{hash::BuildHasher, ops::Range};

use dawdle_events::{Evidence, RawContext, RawWait, Rest, Slot, Task, Throttling};
use dawdle_profile::{Activity, Event, Kind, Quota, State, Subject, SubjectKind, Throttled, Wait};
use dawdle_unwind::Memory;

use crate::store::Store;

/// The part of a wait that lies in the recording.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Measured {
    pub time_ns: u64,
    pub weight_ns: u64,
    pub wait: Wait,
}

impl Measured {
    pub fn into_event(
        mut self,
        context: RawContext,
        raw: &RawWait,
        kernel_stack: &[u64],
        live: Option<&dyn Memory>,
        store: &mut Store,
    ) -> Event {
        let has_kernel_stack = matches!(context.stack.rest, Rest::Blocked(_));
        let Evidence { subject, name, futex, held_ns, throttling } = &raw.evidence;
        let (Task { pid, tid, .. }, mut kind) = (context.task, *subject);
        let mut name = store.writer.string(name);
        let (time, has_own_activity) = (context.time, context.activity != Activity::None);
        let runtime = store.processes.target(pid).and_then(|(process, _)| process.runtime.as_ref());
        // Only its stack tells Node's own loop from one inside a callback, such as that of `execSync`.
        let mut walked = if kind == SubjectKind::Events && runtime.is_some_and(|it| it.attached.has_native_loop()) {
            store.has_met_source = false;
            let event = store.event(context, live, None);
            kind = if store.has_met_source { SubjectKind::Unknown } else { kind };
            Ok(event)
        } else {
            Err(context)
        };
        // This comes before the event's activity is settled, since an event loop's wait has none.
        if let Some((process, _)) = store.processes.target(pid).filter(|_| raw.state != State::Preempted) {
            let (sockets, mut teller) = process.sockets(&mut store.requests, &mut store.writer);
            if let Some(peer) = sockets.waited((raw.out_time, time), live.is_none(), tid, kind, &mut teller) {
                (kind, name) = (SubjectKind::Answer, teller.writer.string(peer));
            }
            if let Ok(event @ Event { activity: Activity::Id(_), .. }) = &mut walked
                && !has_own_activity
            {
                event.activity = process.activity(tid, Activity::None, false);
            }
        }
        let hash = || (store.futex_hasher.hash_one((pid, futex >> 3)) as u32 | 2) & !1 | (futex >> 2 & 1) as u32;
        self.wait.subject = Subject { kind, name, key: if kind == SubjectKind::Futex { hash() } else { 0 } };
        let queued_ns = self.wait.queued_ns.unwrap_or(0);
        self.wait.held_ns = held_ns.map(|ns| if raw.cpu_holder.is_some() { ns.min(queued_ns) } else { 0 });
        self.wait.throttled = throttling.as_deref().map(|Throttling { ns, cgroup, quota_us, period_us }| Throttled {
            ns: queued_ns.min(*ns),
            quota: Quota { cgroup: store.writer.string(cgroup), quota_us: *quota_us, period_us: *period_us },
        });
        let is_in_loop = matches!(*subject, SubjectKind::Events | SubjectKind::Listener);
        let mut event =
            walked.unwrap_or_else(|context| store.event(context, live, (!is_in_loop).then_some(raw.out_time)));
        if !has_kernel_stack {
            event.kernel_stack = store.kernel_stacks.store_hooked(kernel_stack, &mut store.writer);
        }
        // Whoever had the CPU only had what the thread was forbidden to use.
        let is_throttled = self.wait.throttled_ns() > queued_ns / 2;
        self.wait.queued_behind = raw.cpu_holder.filter(|_| !is_throttled).map(|holder| store.thread(&holder));
        Event { time_ns: self.time_ns, weight_ns: self.weight_ns, kind: Kind::Wait(self.wait), ..event }
    }
}

/// A wait that was seen to end at `in_time`. One shorter than `period_ns` was kept with a chance of its length over
/// that, so weighing it a whole period makes sums unbiased.
pub(crate) fn ended(raw: &RawWait, in_time: u64, period_ns: u64, recording: &Range<u64>) -> Option<Measured> {
    // Without a wake-up, the thread was woken before it had left the CPU.
    let mut measured = cut(raw, raw.wake_time.unwrap_or(raw.out_time), in_time, recording)?;
    let length = in_time - raw.out_time;
    if length < period_ns {
        measured.weight_ns = (u128::from(period_ns) * u128::from(measured.weight_ns) / u128::from(length)) as u64;
    }
    measured.wait.open = in_time > recording.end;
    Some(measured)
}

/// A wait that was still going on at `now`.
pub(crate) fn open(raw: &RawWait, now: u64, recording: &Range<u64>) -> Option<Measured> {
    cut(raw, raw.wake_time.unwrap_or(now), now, recording)
}

/// What `measure` finds in the part of the recording that is in the slot, weighed for all that this stands for.
pub(crate) fn in_slot(
    slot: Slot,
    recording: &Range<u64>,
    measure: impl FnOnce(&Range<u64>) -> Option<Measured>,
) -> Option<Measured> {
    let mut measured = measure(&(recording.start.max(slot.since)..recording.end.min(slot.until)))?;
    measured.weight_ns *= u64::from(slot.stands_for);
    measured.wait.open &= recording.end <= slot.until;
    Some(measured)
}

fn cut(raw: &RawWait, wake_time: u64, until: u64, recording: &Range<u64>) -> Option<Measured> {
    let (from, to) = (raw.out_time.max(recording.start), until.min(recording.end));
    let duration_ns = to.checked_sub(from).filter(|&ns| ns > 0)?;
    let runnable_from = if raw.state == State::Preempted { from } else { wake_time.clamp(from, to) };
    let queued_ns = (raw.is_wake_time_known || raw.state == State::Preempted).then_some(to - runnable_from);
    let wait = Wait { state: raw.state, duration_ns, queued_ns, open: true, ..Wait::default() };
    Some(Measured { time_ns: from, weight_ns: duration_ns, wait })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sleep(out_time: u64, wake_time: Option<u64>) -> RawWait {
        RawWait { state: State::Sleep, out_time, wake_time, is_wake_time_known: true, ..RawWait::default() }
    }

    fn figures(measured: Option<Measured>) -> Option<(u64, u64, u64, u64, bool)> {
        measured.map(|m| (m.time_ns, m.weight_ns, m.wait.duration_ns, m.wait.queued_ns.unwrap(), m.wait.open))
    }

    #[test]
    fn long_waits_are_exact_and_short_ones_weigh_a_period() {
        let all = 0..u64::MAX;
        assert_eq!(figures(ended(&sleep(100, Some(350)), 400, 100, &all)), Some((100, 300, 300, 50, false)));
        assert_eq!(figures(ended(&sleep(100, None), 110, 100, &all)), Some((100, 100, 10, 10, false)));
    }

    #[test]
    fn waits_are_cut_to_the_recording() {
        let recording = 200..300;
        assert_eq!(figures(ended(&sleep(100, Some(350)), 400, 100, &recording)), Some((200, 100, 100, 0, true)));
        assert_eq!(figures(ended(&sleep(190, Some(195)), 210, 100, &recording)), Some((200, 50, 10, 10, false)));
        assert_eq!(figures(ended(&sleep(100, Some(150)), 200, 100, &recording)), None);
        assert_eq!(figures(open(&sleep(250, None), 320, &recording)), Some((250, 50, 50, 0, true)));
    }
}
