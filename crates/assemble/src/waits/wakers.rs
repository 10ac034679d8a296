//! Joining each wait to its waker, whose event comes first.

use std::ops::Range;

use dawdle_events::{RawContext, RawWait, Rest, RuntimeWork};
use dawdle_profile::{Activity, StackId, State, Wait, Waker, WakerKind};
use rustc_hash::FxHashMap;

use crate::{
    output::{Held, Output, Rendezvous, stitch_key},
    store::Store,
};

/// A waker whose wait has not come in this long is dropped.
const LIFE_NS: u64 = 30_000_000_000;

const UNKNOWN: Waker = Waker {
    kind: WakerKind::Unknown,
    thread: None,
    stack: None,
    kernel_stack: StackId::EMPTY,
    activity: Activity::None,
};

/// By the woken thread: when its wait began and when it was woken, and by whom.
#[derive(Default)]
pub(crate) struct Wakers(FxHashMap<u32, (Range<u64>, Waker, Option<Rendezvous>)>);

/// The wait that a waker ended.
pub(crate) struct Woken {
    pub tid: u32,
    pub out_time: u64,
    /// What the waker was, for when its kernel stack does not tell.
    pub told: Option<WakerKind>,
}

impl Wakers {
    pub fn note(
        &mut self,
        raw: RawContext,
        kernel_stack: &[u64],
        woken: Woken,
        store: &mut Store,
        output: &mut Output,
    ) {
        let (time, task, key) = (raw.time, raw.task, stitch_key(&raw));
        let (kernel_stack, context) = store.kernel_stacks.store_waking(kernel_stack, &mut store.writer);
        let own_kind = if matches!(raw.stack.rest, Rest::KernelThread) { WakerKind::Kernel } else { WakerKind::Thread };
        let is_recorded = !matches!(raw.stack.rest, Rest::KernelThread | Rest::NotWalked);
        let kind = woken.told.filter(|_| context == Some(WakerKind::Unknown)).or(context).unwrap_or(own_kind);
        let (mut waker, mut rendezvous) = (Waker { kind, kernel_stack, ..UNKNOWN }, None);
        if matches!(kind, WakerKind::Thread | WakerKind::Kernel) {
            waker.thread = Some(store.thread(&task));
            let (stack, activity, _) = store.user_side(raw, None, Some(time));
            (waker.stack, waker.activity) = (is_recorded.then_some(stack), activity);
            if let (Activity::Id(id), Some((process, _))) = (activity, store.processes.target(task.pid)) {
                process.sockets.woke(time, woken.tid, id);
            }
            if key.is_some() {
                output.add(Held::Waker(rendezvous.insert(Rendezvous::default()).clone()), key, &mut store.writer);
            }
        }
        self.0.insert(woken.tid, (woken.out_time..time, waker, rendezvous));
    }

    /// A wait that was kept only for the time it spent queued was too short, when it was ended, to note by whom.
    pub fn take(&mut self, tid: u32, wait: &RawWait, recording_end: u64) -> (Option<Waker>, Option<Rendezvous>) {
        let noted = self.0.remove(&tid).filter(|(times, ..)| times.start == wait.out_time);
        let was_woken = wait.state != State::Preempted && wait.wake_time.is_none_or(|time| time <= recording_end);
        let (waker, rendezvous) = noted.map_or((UNKNOWN, None), |(_, waker, rendezvous)| (waker, rendezvous));
        (was_woken.then_some(waker), rendezvous)
    }

    /// A thread that waits for the GIL looks again every few milliseconds. The timer for that is no cause, and the holder is.
    pub fn holder_of_gil(raw: &RawContext, wait: &Wait, store: &mut Store) -> Option<Waker> {
        let Some(RuntimeWork::WaitsForGil(holder)) = raw.stack.runtime.as_ref()?.doing else { return None };
        // The holder is read when the thread runs again, and may have changed if that took long.
        wait.waker
            .filter(|waker| waker.thread.is_none() && wait.queued_ns.is_some_and(|ns| ns <= wait.duration_ns / 2))?;
        let (process, _) = store.processes.target(raw.task.pid)?;
        let task = process.runtime.as_ref()?.thread(holder).filter(|task| task.tid != raw.task.tid)?;
        let activity = process.activity(task.tid, Activity::Unknown, false);
        Some(Waker { kind: WakerKind::Thread, thread: Some(store.thread(&task)), activity, ..UNKNOWN })
    }

    pub fn sweep(&mut self, time: u64) {
        self.0.retain(|_, (wait, ..)| time.saturating_sub(wait.end) < LIFE_NS);
    }

    pub fn all_mut(&mut self) -> impl Iterator<Item = &mut Waker> {
        self.0.values_mut().map(|(_, waker, _)| waker)
    }
}
