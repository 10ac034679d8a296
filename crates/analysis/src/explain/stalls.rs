//! What `report` says without requests: the longest stalls with their causes, and who held the locks.

use std::{cmp::Reverse, collections::BTreeMap, ops::Range};

use dawdle_profile::{Activity, Event, StackId, State, SubjectKind, WakerKind};
use rustc_hash::{FxHashMap, FxHashSet};
use serde::Serialize;

use super::{
    explainer::Explainer,
    explanation::{Part, PartKind},
    piece::{Edge, Piece, length, overlap},
    roll_up::roll_up,
    timeline::{is_multiplexed, woken_at},
};
use crate::{
    filter::choice::Filter,
    stacks::subject::Awaited,
    view::{View, thread_family},
};

const SHORTEST_STALL_NS: u64 = 50_000_000;
const MOST_STALLS: usize = 3;
const MOST_CANDIDATES: usize = 40;
/// A busy loop is seldom seen to turn. It has stalled only if so long a run of events without that is this unlikely.
const LOG_CHANCE_OF_A_FALSE_STALL: f64 = -14.0;
/// A program that polls now and then, such as a shell or `make`, has no loop to stall.
const LEAST_TURNS: usize = 20;
/// Of the waits at one place, the holders of so many are looked up.
const TRACED_AT_A_LOCK: u64 = 24;
const MOST_LOCKS: usize = 16;

#[derive(Debug, Serialize)]
pub struct Stall {
    /// `loop` for an event loop that did not turn, or else `wait`.
    pub kind: &'static str,
    pub offset_ns: u64,
    pub ns: u64,
    /// How many of about its kind there were, of which it is the longest.
    pub count: usize,
    /// The request that had the thread.
    pub request: Option<String>,
    /// The largest.
    pub part: Part,
}

/// Who mostly held the lock that was waited for at some place.
#[derive(Clone, Debug)]
pub struct Holder {
    pub thread: String,
    pub stack: Vec<String>,
    /// Of the time waited.
    pub share: f64,
}

#[derive(Debug, Default)]
pub struct Diagnosis {
    /// The longest first.
    pub stalls: Vec<Stall>,
    /// By the waiters' stack. `None` where nothing shows a holder.
    pub(crate) holders: FxHashMap<StackId, Option<Holder>>,
}

/// Of what passes `filter`. The view must still have all events, since a cause may lie outside it.
pub fn diagnose(view: &View, filter: &Filter) -> Diagnosis {
    if !view.profile.has_timeline() || !view.profile.info.has_waits {
        return Diagnosis::default();
    }
    let (mut allows, range) = (filter.of_events(view), filter.range(&view.profile));
    let (mut explainer, mut long, mut at_locks) =
        (Explainer::new(view), Vec::new(), FxHashMap::<StackId, (u64, Vec<u32>)>::default());
    let (events, mut is_lock) = (&view.profile.events, FxHashMap::default());
    for (place, mut event) in events.places_of_waits().zip(events.waits()).filter(|(_, event)| allows(view, event)) {
        let Some(wait) = event.wait().copied().filter(|_| event.cut_to(&range)) else { continue };
        if event.end_ns() - event.time_ns >= SHORTEST_STALL_NS {
            long.push(event);
        }
        let at_lock =
            || wait.subject.kind == SubjectKind::Futex || view.waited_on(&event).is_some_and(|it| it.is_lock());
        if wait.waker.is_some()
            && !view.is_idle(&event)
            && *is_lock.entry((event.stack.frames, event.kernel_stack)).or_insert_with(at_lock)
        {
            let (weight, places) = at_locks.entry(event.stack.frames).or_default();
            *weight = weight.saturating_add(event.weight_ns);
            places.push(place as u32);
        }
    }
    let mut candidates = Vec::from_iter(
        long.iter().filter_map(|wait| Some(("wait", view.profile.thread(wait.thread).tid, stalled(view, wait)?))),
    );
    for tid in explainer.evidence.timelines.loops() {
        let gaps = gaps_of_loop(&explainer, tid, &range, |event| allows(view, event));
        candidates.retain(|(_, other, span)| *other != tid || !gaps.iter().any(|gap| length(&overlap(gap, span)) > 0));
        candidates.extend(gaps.into_iter().map(|gap| ("loop", tid, gap)));
    }
    candidates.sort_by_key(|(_, tid, span)| (Reverse(length(span)), span.start, *tid));
    let mut stalls = Vec::<Stall>::new();
    for (kind, tid, span) in candidates.into_iter().take(MOST_CANDIDATES) {
        let pieces = explainer.evidence.timelines.pieces(tid, &span);
        let request = pieces
            .iter()
            .max_by(|a, b| a.ns.total_cmp(&b.ns))
            .and_then(|piece| piece.request_name(view))
            .map(String::from);
        let Some(part) =
            roll_up(&explainer.parts(pieces, &[])).into_iter().next().filter(|part| part.kind != PartKind::Unknown)
        else {
            continue;
        };
        let cgroup = |part: &Part| part.cause.as_ref().and_then(|cause| cause.cgroup.clone());
        let is_like = |other: &Part| {
            other.kind == part.kind
                && (other.site.focus == part.site.focus || cgroup(other).is_some() && cgroup(other) == cgroup(&part))
        };
        match stalls.iter_mut().find(|stall| is_like(&stall.part)) {
            Some(stall) => stall.count += 1,
            None => stalls.push(Stall {
                kind,
                offset_ns: span.start.saturating_sub(view.profile.info.start_ns),
                ns: length(&span),
                count: 1,
                request,
                part,
            }),
        }
    }
    stalls.truncate(MOST_STALLS);
    let mut at_locks = Vec::from_iter(at_locks);
    at_locks.sort_by_cached_key(|(stack, (weight, _))| (Reverse(*weight), *stack));
    let holders = at_locks.iter().enumerate().map(|(rank, (stack, (weight, places)))| {
        let waits = places.iter().map(|&place| events.in_place(place as usize));
        let waits = waits.filter_map(|mut wait| wait.cut_to(&range).then_some(wait));
        (*stack, (rank < MOST_LOCKS).then(|| holder(&mut explainer, waits, *weight)).flatten())
    });
    Diagnosis { holders: holders.collect(), stalls }
}

/// The part of a long wait that held work up. A sleep or a wait for input may be just what the program wants.
fn stalled(view: &View, event: &Event) -> Option<Range<u64>> {
    let (wait, waited_on) = (event.wait()?, view.waited_on(event).map(|it| it.kind));
    let is_timed_out = wait.waker.is_some_and(|waker| waker.kind == WakerKind::Timer);
    let is_held_up = match waited_on {
        _ if view.is_idle(event) => false,
        _ if event.activity.text().is_some() || matches!(wait.state, State::Io | State::Uninterruptible) => true,
        None | Some(Awaited::Pipe | Awaited::Client | Awaited::Child) => false,
        Some(_) => !is_timed_out,
    };
    Some(if is_held_up { event.time_ns } else { woken_at(event) }..event.end_ns())
        .filter(|span| length(span) >= SHORTEST_STALL_NS)
}

/// The times between two signs that a loop was turning: a wait for events, a sample in one, or a change of request.
fn gaps_of_loop(
    explainer: &Explainer<'_>,
    tid: u32,
    range: &Range<u64>,
    mut allows: impl FnMut(&Event) -> bool,
) -> Vec<Range<u64>> {
    let (view, timelines) = (explainer.view, &explainer.evidence.timelines);
    let mut events = Vec::from_iter(timelines.waits(tid, range).chain(timelines.sampled(tid, range)));
    events.sort_by_key(|event| event.time_ns);
    // A worker that takes one connection at a time, as gunicorn's does, waits in `accept` or `select`.
    let is_worker = !interleaves_requests(&events);
    let is_in_select =
        |event: &Event| is_worker && view.has_function(event.kernel_stack, |name| name.contains("select"));
    let is_for_many = |event: &Event| {
        event.wait().is_some_and(|wait| matches!(wait.subject.kind, SubjectKind::Events | SubjectKind::Answer))
            && event.activity.text().is_none()
            && !is_in_select(event)
    };
    if !events.iter().any(is_for_many) {
        return Vec::new();
    }
    let mut polls = FxHashMap::default();
    let mut is_in_poll =
        |stack: StackId| *polls.entry(stack).or_insert_with(|| view.has_function(stack, |name| name.contains("epoll")));
    let (mut gaps, mut since, mut run, mut runs, mut activity) = (Vec::new(), None, 0, Vec::new(), Activity::None);
    for event in &events {
        let is_for_child = || view.waited_on(event).is_some_and(|it| it.kind == Awaited::Child);
        let is_turn = is_multiplexed(event) || is_in_poll(event.kernel_stack) && !is_for_child();
        let has_changed = std::mem::replace(&mut activity, event.activity) != event.activity;
        if is_turn || has_changed {
            let gap = since.map(|since| since..event.time_ns).filter(|gap| length(gap) >= SHORTEST_STALL_NS);
            gaps.extend(gap.map(|gap| (gap, run)));
            runs.push(std::mem::take(&mut run));
            since = Some(if is_turn { event.end_ns() } else { event.time_ns });
        }
        run += usize::from(!is_turn);
    }
    if runs.len() < LEAST_TURNS {
        return Vec::new();
    }
    // The median, so that the stalls themselves do not count as usual.
    let middle = runs.len() / 2;
    let log_chance_of_no_turn = 0.5f64.ln() / (*runs.select_nth_unstable(middle).1 + 1) as f64;
    let is_stall = |(gap, run): &(Range<u64>, usize)| {
        let mut waits = timelines.waits(tid, gap);
        waits.any(|wait| wait.weight_ns >= SHORTEST_STALL_NS)
            || *run as f64 * log_chance_of_no_turn < LOG_CHANCE_OF_A_FALSE_STALL
    };
    let mut is_chosen =
        |gap: &Range<u64>| timelines.waits(tid, gap).chain(timelines.sampled(tid, gap)).any(|event| allows(&event));
    gaps.into_iter().filter(is_stall).map(|(gap, _)| gap).filter(|gap| is_chosen(gap)).collect()
}

/// Whether the thread has gone back to a request after it had worked for another.
fn interleaves_requests(events: &[Event]) -> bool {
    let ids = events.iter().filter_map(|event| if let Activity::Id(id) = event.activity { Some(id) } else { None });
    let (mut turns, mut seen) = (Vec::from_iter(ids), FxHashSet::default());
    turns.dedup();
    !turns.into_iter().all(|id| seen.insert(id))
}

/// From a sample of the waits, evenly spread over their weight.
fn holder(explainer: &mut Explainer<'_>, waits: impl Iterator<Item = Event>, weight: u64) -> Option<Holder> {
    let (step, mut passed, mut found) =
        ((weight / TRACED_AT_A_LOCK).max(1), 0u64, BTreeMap::<_, (f64, Vec<String>)>::new());
    for wait in waits {
        let (before, range) = (std::mem::replace(&mut passed, 0), wait.time_ns..woken_at(&wait));
        passed = before.saturating_add(wait.weight_ns);
        let (draws, tid) = (passed / step - before / step, explainer.view.profile.thread(wait.thread).tid);
        let piece =
            Piece { event: Some(wait), ..Piece::exact(PartKind::Wait, range.clone(), Some(tid), Edge::OfEvent) };
        let Some(cause) = (draws > 0).then(|| explainer.cause(&piece, &mut vec![tid])).flatten() else { continue };
        let holder = cause.past_fellows().0;
        if let Some(thread) = &holder.thread {
            let (share, names) =
                found.entry((thread_family(thread).to_owned(), holder.site.focus.clone())).or_default();
            *share +=
                draws as f64 * (holder.ns as f64 / length(&range).max(1) as f64).min(1.0) / (weight / step) as f64;
            names.extend((!names.contains(thread)).then(|| thread.clone()));
        }
    }
    let ((family, stack), (share, names)) = found.into_iter().max_by(|a, b| a.1.0.total_cmp(&b.1.0))?;
    Some(Holder { thread: if let [only] = &names[..] { only.clone() } else { format!("{family}*") }, stack, share })
}
