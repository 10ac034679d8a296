//! Who can have held what a thread waited for, and when.
//!
//! Whoever ends a wait held the lock just before. The wake-up before that on the same lock bounds since when, and has a
//! waker of its own. So the wake-ups during a wait cut it into the turns of the holders.

use std::{cell::OnceCell, ops::Range};

use dawdle_profile::{Activity, Event, StackId, SubjectKind, ThreadId, Waker, WakerKind};
use rustc_hash::FxHashMap;

use super::{
    piece::overlap,
    timeline::{Timelines, woken_at},
};
use crate::stacks::focus::{Label, focus};

const MOST_TURNS: usize = 10_000;
/// These keep two futexes in one word of 8 bytes.
const PAIRED_FUTEXES: [&str; 2] = ["pthread_cond", "pthread_rwlock"];
const WRITE_LOCKS: [&str; 5] = ["wrlock", "write_contended", "writeLock", "WriteLock", "LWLockAcquire"];

#[derive(Clone, Copy)]
pub(super) struct Waking {
    pub waker: Waker,
    pub time_ns: u64,
}

pub(super) struct Turn {
    pub holder: ThreadId,
    pub waking: Waking,
    /// It held the lock for all of this.
    pub span: Range<u64>,
    /// Its own wait for the same lock, just before.
    pub own_wait: Option<Event>,
}

/// The waits on futexes that a thread ended, by their places and in the order of that.
#[derive(Default)]
struct Wakes {
    /// By key, without its lowest bit, and whether several threads have waited there.
    by_word: FxHashMap<u32, (Vec<u32>, bool)>,
    /// Of those that were no waits for work.
    by_process: FxHashMap<u32, Vec<u32>>,
}

#[derive(Default)]
pub(super) struct Locks(OnceCell<Wakes>);

fn key(event: &Event) -> u32 {
    event.wait().map_or(0, |wait| wait.subject.key)
}

fn waking_of(event: &Event) -> Option<Waking> {
    Some(Waking { waker: event.wait()?.waker?, time_ns: woken_at(event) })
}

/// A timer that a thread sets to look around, as for deadlocks, ends nothing if the thread goes straight back to the
/// same wait. Then it is whoever ends that. A wake-up that was not seen may have been such a timer's.
pub(super) fn last_waking(timelines: &Timelines<'_>, wait: Event) -> Option<Waking> {
    let view = timelines.view;
    let ending = |event: Event| waking_of(&event).filter(|_| !view.never_ended(&event));
    let is_timer = |waking: &Option<Waking>| {
        waking.is_some_and(|waking| matches!(waking.waker.kind, WakerKind::Timer | WakerKind::Unknown))
    };
    let first = ending(wait);
    // A wait for work that times out and is begun again says nothing of when the work was asked for.
    if !is_timer(&first) || view.is_idle(&wait) {
        return first;
    }
    let again = timelines
        .resumptions(wait)
        .take_while(|next| next.stack == wait.stack || place(timelines, next) == place(timelines, &wait));
    again.map(ending).find(|last| !is_timer(last)).flatten().filter(|last| last.waker.thread.is_some()).or(first)
}

fn place(timelines: &Timelines<'_>, event: &Event) -> Vec<Label> {
    focus(timelines.view, event.stack, StackId::EMPTY)
}

impl Locks {
    fn wakes(&self, timelines: &Timelines<'_>) -> &Wakes {
        self.0.get_or_init(|| {
            let (view, mut wakes) = (timelines.view, Wakes::default());
            let on_futexes = (view.profile.events.places_of_waits().start as u32..)
                .zip(view.profile.events.waits())
                .filter(|(_, event)| key(event) != 0);
            let mut first_waiters = FxHashMap::default();
            for (index, event) in on_futexes {
                let (thread, (own, is_shared)) =
                    (view.profile.thread(event.thread), wakes.by_word.entry(key(&event) | 1).or_default());
                *is_shared |= *first_waiters.entry(key(&event) | 1).or_insert(thread.tid) != thread.tid;
                if waking_of(&event).is_some_and(|waking| waking.waker.thread.is_some()) {
                    own.push(index);
                    if !view.is_idle(&event) {
                        wakes.by_process.entry(thread.pid).or_default().push(index);
                    }
                }
            }
            let lists = wakes.by_word.values_mut().map(|(list, _)| list).chain(wakes.by_process.values_mut());
            lists.for_each(|list| list.sort_by_cached_key(|&index| woken_at(&timelines.event(index))));
            wakes
        })
    }

    /// The turns that overlap `range`, the last first. `waking` is by a thread, and has ended `wait`.
    pub fn turns(&self, timelines: &Timelines<'_>, wait: &Event, waking: Waking, range: &Range<u64>) -> Vec<Turn> {
        let has_name = |parts: &[&str]| {
            timelines.view.telling_names(wait.stack.frames).any(|name| parts.iter().any(|part| name.contains(part)))
        };
        let shared = (key(wait) != 0).then(|| self.wakes(timelines).by_word.get(&(key(wait) | 1))).flatten();
        let mut turns = match shared {
            Some((wakes, true)) => on_one_futex(timelines, wakes, wait, waking, range, has_name(&PAIRED_FUTEXES)),
            _ => self.along_wakers(timelines, wait, waking, range),
        };
        // Readers come and go with no wake-up, so the last of them may have come at any time.
        if has_name(&WRITE_LOCKS) {
            for turn in turns.iter_mut().filter(|turn| turn.own_wait.is_none()) {
                let since = timelines.last_occupation(
                    timelines.view.profile.thread(turn.holder).tid,
                    &(turn.span.start..turn.waking.time_ns),
                );
                turn.span = overlap(&turn.span, &(since..u64::MAX));
            }
        }
        turns
    }

    /// Where each waiter has a futex of its own, or none, a queue shows only in that each waker had waited there too.
    fn along_wakers(
        &self,
        timelines: &Timelines<'_>,
        wait: &Event,
        mut waking: Waking,
        range: &Range<u64>,
    ) -> Vec<Turn> {
        let (view, site, mut range, mut turns) = (timelines.view, place(timelines, wait), range.clone(), Vec::new());
        let is_queue = key(wait) != 0
            || view.is_contended(wait.stack.frames)
            || wait.wait().is_some_and(|wait| wait.subject.kind == SubjectKind::Unknown);
        while let Some(holder) = waking.waker.thread.filter(|_| turns.len() < MOST_TURNS) {
            let is_fellow = |own: &Event| {
                woken_at(own) < waking.time_ns
                    && woken_at(own) > own.time_ns.max(range.start)
                    && place(timelines, own) == site
            };
            let earlier = timelines.waits(view.profile.thread(holder).tid, &(range.start..waking.time_ns));
            let own_wait = earlier.rev().take(64).filter(|_| is_queue).find(is_fellow);
            let since = own_wait
                .as_ref()
                .map(woken_at)
                .or_else(|| self.last_release(timelines, wait, &(range.start..waking.time_ns), holder));
            turns.push(Turn { holder, waking, span: overlap(&(since.unwrap_or(0)..waking.time_ns), &range), own_wait });
            let Some((own, next)) = own_wait.and_then(|own| Some((own, waking_of(&own)?))) else { break };
            // It may have woken for timers, as the victim does.
            let same = timelines.waits(view.profile.thread(holder).tid, &(range.start..own.time_ns)).rev();
            let first = same
                .take_while(|before| {
                    before.stack == own.stack && waking_of(before).is_some_and(|it| it.waker.thread.is_none())
                })
                .last();
            (waking, range) = (next, overlap(&range, &(first.unwrap_or(own).time_ns..next.time_ns)));
        }
        turns
    }

    /// When another thread last let through a waiter of the same kind that was ahead of this one.
    fn last_release(
        &self,
        timelines: &Timelines<'_>,
        wait: &Event,
        during: &Range<u64>,
        holder: ThreadId,
    ) -> Option<u64> {
        let wakes = (key(wait) != 0).then(|| self.wakes(timelines))?;
        let all = wakes.by_process.get(&timelines.view.profile.thread(wait.thread).pid)?;
        let until = all.partition_point(|&index| woken_at(&timelines.event(index)) < during.end);
        let earlier = all[..until].iter().rev().take(MOST_TURNS).map(|&index| timelines.event(index));
        let lock_function = |event: &Event| place(timelines, event).last().copied();
        let is_alike = |other: &Event| {
            let is_own_futex = wakes.by_word.get(&(key(other) | 1)).is_some_and(|(_, is_shared)| !is_shared);
            // One release may wake many. And a worker that hands over one job's result goes on to the next.
            let is_same_release = waking_of(other).is_some_and(|it| {
                let is_worker = it.waker.activity == Activity::None && !timelines.view.is_contended(wait.stack.frames);
                it.waker.thread == Some(holder) && (is_worker || during.end - it.time_ns < timelines.wait_period_ns)
            });
            other.time_ns < wait.time_ns
                && is_own_futex
                && !is_same_release
                && lock_function(other) == lock_function(wait)
        };
        earlier.take_while(|other| woken_at(other) > during.start).find(is_alike).map(|other| other.end_ns())
    }
}

fn on_one_futex(
    timelines: &Timelines<'_>,
    wakes: &[u32],
    wait: &Event,
    last: Waking,
    range: &Range<u64>,
    is_paired: bool,
) -> Vec<Turn> {
    let tid = |thread| timelines.view.profile.thread(thread).tid;
    let until = wakes.partition_point(|&index| woken_at(&timelines.event(index)) < last.time_ns);
    let earlier = wakes[..until].iter().rev().map(|&index| timelines.event(index));
    let mut earlier =
        earlier.filter(|other| is_paired || key(other) == key(wait)).take_while(|other| woken_at(other) > wait.time_ns);
    // A waiter that was just ahead may have been woken before its wait was long enough to be kept.
    // For the GIL, every wait names the holder at its end, and so that cannot have been another for long.
    let unseen_ns = if timelines.view.is_on_gil(wait.stack.frames) { 0 } else { timelines.wait_period_ns };
    let (mut waking, mut turns, seen_from) = (last, Vec::new(), wait.time_ns + unseen_ns);
    while let Some(holder) = waking.waker.thread.filter(|_| turns.len() < MOST_TURNS) {
        let before = earlier.next();
        let own_wait = before.filter(|before| tid(before.thread) == tid(holder));
        // Until the thread that was woken has run, others can take the lock and leave it with no wake-up.
        let since =
            own_wait.as_ref().map(woken_at).or(before.map(|before| before.end_ns())).unwrap_or(0).max(seen_from);
        if since < range.end || turns.is_empty() && range.end >= last.time_ns {
            turns.push(Turn { holder, waking, span: overlap(&(since..waking.time_ns), range), own_wait });
        }
        let Some(next) = before.as_ref().and_then(waking_of).filter(|next| next.time_ns > range.start) else { break };
        waking = next;
    }
    turns
}
