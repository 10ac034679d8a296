//! Which request each goroutine or virtual thread works for.
//!
//! Their runtime moves them between threads unseen. So a thread is known to have had one only at an event, and between two
//! that are close, and it keeps no activity of its own.

use std::ops::Range;

use dawdle_events::{Carried, RequestChange};
use dawdle_profile::{Activity, StackId, Wake};
use rustc_hash::FxHashMap;

use super::{tasks::SeenTask, teller::Teller};

/// Go deals out numbers in batches, so a new goroutine's may be this far below the highest.
const NUMBERS_IN_HAND: u32 = 16 * 256;
const MOST_REMEMBERED: usize = 1 << 16;

#[derive(Clone, Copy)]
struct Bound {
    activity: u64,
    /// 0 for the request's own task, 1 for a child of that, and so on.
    generation: u8,
    /// When the request's own task was first seen to have it, and the highest number by then.
    since: u64,
    highest: u32,
}

/// All by a task's number.
#[derive(Default)]
pub struct Carriers {
    bound: FxHashMap<u32, Bound>,
    /// The streams that a task has read, until a child of its is seen to serve each.
    unclaimed: FxHashMap<u32, Vec<Bound>>,
    first_seen: FxHashMap<u32, u64>,
    highest: u32,
    /// Some child has made a call after its request was over, so the next request's parent may have older ones.
    leaves_children: bool,
    /// For a task that writes others' calls: the activity that has them until it shows whose they are.
    lenders: FxHashMap<u32, u64>,
    /// By thread, the task of its last event, and the time.
    threads: FxHashMap<u32, (u32, u64)>,
}

impl Carriers {
    /// The task has read or answered this request.
    pub fn bind(&mut self, time: u64, task: Carried, activity: u64) {
        if task.number != 0
            && self.bound.get(&task.number).is_none_or(|it| (it.activity, it.generation) != (activity, 0))
        {
            self.bound.insert(task.number, Bound { activity, generation: 0, since: time, highest: self.highest });
        }
    }

    /// The task has read the start of a stream, and will start another to serve it.
    pub fn offer(&mut self, time: u64, task: Carried, activity: u64) {
        let offered = Bound { activity, generation: 0, since: time, highest: self.highest };
        self.unclaimed.entry(task.number).or_default().push(offered);
    }

    fn find(&mut self, time: u64, task: Carried, teller: &mut Teller<'_>) -> Option<Bound> {
        self.highest =
            if task.number.abs_diff(self.highest) < 1 << 30 { self.highest.max(task.number) } else { task.number };
        if let Some(&bound) = self.bound.get(&task.number) {
            return teller.requests.is_open(bound.activity).then_some(bound);
        }
        let first_seen =
            if task.parent == 0 { return None } else { *self.first_seen.entry(task.number).or_insert(time) };
        let slack = if self.leaves_children { 0 } else { NUMBERS_IN_HAND };
        let is_younger = |it: &Bound| first_seen >= it.since && task.number + slack > it.highest;
        let bound = if let Some(streams) = self.unclaimed.get_mut(&task.parent) {
            streams.retain(|stream| teller.requests.is_open(stream.activity));
            let mut candidates = (0..streams.len()).filter(|&at| is_younger(&streams[at]));
            let only = candidates.next().filter(|_| candidates.next().is_none())?;
            teller.tell(time, 0, RequestChange::Partial(streams[only].activity, false));
            streams.remove(only)
        } else {
            let parent =
                self.bound.get(&task.parent).filter(|it| is_younger(it) && teller.requests.is_open(it.activity))?;
            Bound { generation: parent.generation.saturating_add(1), ..*parent }
        };
        Some(*self.bound.entry(task.number).or_insert(bound))
    }

    pub fn follows(&mut self, time: u64, task: Carried, teller: &mut Teller<'_>) -> bool {
        self.find(time, task, teller).is_some()
    }

    /// The thread had the task, or none, throughout `during`. A sample also stands for `before_ns`. Gives its activity.
    pub fn run(
        &mut self,
        during: Range<u64>,
        before_ns: u64,
        tid: u32,
        task: Option<Carried>,
        teller: &mut Teller<'_>,
    ) -> u64 {
        let number = task.map_or(0, |task| task.number);
        let (last, last_time) = self.threads.insert(tid, (number, during.end)).unwrap_or_default();
        let Some(Bound { activity, .. }) = task.and_then(|task| self.find(during.end, task, teller)) else { return 0 };
        let goes_on = last == number && during.start.saturating_sub(last_time) <= 2 * teller.log.period_ns;
        let since = if goes_on { last_time } else { during.start.saturating_sub(before_ns).max(last_time) };
        teller.tell(during.end + 1, tid, RequestChange::Worked { activity, since: since.min(during.start) });
        activity
    }

    /// The activity that a call is for, or 0. Go's HTTP client has its calls written by tasks that outlive their first
    /// callers, which are no children of theirs.
    pub fn caller(&mut self, time: u64, task: Carried, is_http: bool, teller: &mut Teller<'_>) -> u64 {
        let is_left = |bound: &Bound| bound.generation == 1 && !teller.requests.is_open(bound.activity);
        self.leaves_children |= self.bound.get(&task.number).is_some_and(is_left);
        match self.find(time, task, teller) {
            Some(bound) if bound.generation < 2 || !is_http => bound.activity,
            _ if !is_http || !teller.hides_threads || !teller.requests.has_socket_requests() => 0,
            _ => {
                let lent = self.lenders.entry(task.number).or_default();
                if !teller.requests.is_task(*lent) {
                    *lent = teller.log.next_activity();
                    teller.tell(time, 0, RequestChange::Task(*lent));
                }
                *lent
            }
        }
    }

    /// A task with a `root` has written a call that this waits for.
    pub fn see(&mut self, time: u64, seen: &SeenTask, teller: &mut Teller<'_>) {
        let Some((task, root)) = Carried::of(seen.key).zip(Carried::of(seen.root)) else { return };
        let Some(Bound { activity, generation, .. }) = self.find(time, root, teller) else { return };
        if task != root {
            let lent = self.lenders.remove(&task.number);
            lent.inspect(|&task| teller.tell(time, 0, RequestChange::Joined { task, activity, since: time }));
        } else if generation == 0 && seen.stack != StackId::EMPTY {
            let ready_since = seen.ready_within_ns.map(|_| time);
            teller.tell(time, 0, RequestChange::Parked { activity, stack: seen.stack, ready_since });
        }
    }

    /// Whether it is a request's own task.
    pub fn leads(&self, task: Carried) -> bool {
        self.bound.get(&task.number).is_some_and(|bound| bound.generation == 0)
    }

    /// A thread that worked for `activity` has made `woken` ready.
    pub fn ready(&mut self, woken: Carried, wake: Wake, teller: &mut Teller<'_>) {
        if let Some(Bound { activity, generation: 0, .. }) = self.find(wake.time_ns, woken, teller)
            && wake.activity != Activity::Id(activity)
        {
            teller.tell(wake.time_ns, wake.tid, RequestChange::Readied(activity, wake));
        }
    }

    pub fn sweep(&mut self, teller: &Teller<'_>) {
        let is_open = |activity: u64| teller.requests.is_open(activity);
        self.bound.retain(|_, bound| is_open(bound.activity));
        self.lenders.retain(|_, activity| is_open(*activity));
        self.unclaimed.values_mut().for_each(|streams| streams.retain(|stream| is_open(stream.activity)));
        self.unclaimed.retain(|_, streams| !streams.is_empty());
        if self.first_seen.len() + self.threads.len() > MOST_REMEMBERED {
            self.first_seen.retain(|number, _| number.abs_diff(self.highest) < NUMBERS_IN_HAND);
            self.threads.clear();
        }
    }
}
