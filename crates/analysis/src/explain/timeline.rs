//! What one thread was doing between two times.

use std::{
    cell::{Cell, OnceCell},
    collections::BTreeMap,
    ops::Range,
};

use dawdle_profile::{Activity, Event, State, SubjectKind, ThreadId, Wait, counter};
use rustc_hash::FxHashMap;

use super::{
    explanation::PartKind,
    piece::{Edge, Piece, length, overlap},
};
use crate::{
    stacks::{focus::own_chain, origin::pause_of},
    view::{View, thread_family},
};

const SLACK_PERIODS: f64 = 4.0;
/// A thread that waits again within this much time of its own has done nothing between.
const RESUMED_WITHIN_NS: u64 = 2_000_000;
const MAX_RESUMPTIONS: usize = 256;
/// Whoever preempted a thread is taken to have kept the CPU for a time slice.
const TIME_SLICE_NS: u64 = 10_000_000;

/// Events by their places. Few threads and CPUs are ever looked at, so only those are put in time order.
#[derive(Default)]
struct Places {
    unsorted: Cell<Vec<u32>>,
    sorted: OnceCell<Vec<u32>>,
}

#[derive(Default)]
struct Lane {
    /// Waits that were all kept, and so have exact bounds. They do not overlap.
    long: Places,
    sampled: Places,
    /// Under its latest name.
    thread: ThreadId,
    /// It has waited for several descriptors at once, with nothing in hand.
    is_loop: bool,
}

pub(super) struct Timelines<'a> {
    pub view: &'a View,
    /// Shorter waits may not have been kept.
    pub wait_period_ns: u64,
    lanes: FxHashMap<u32, Lane>,
    /// By process.
    vm_threads: OnceCell<FxHashMap<u32, u32>>,
    /// The samples of each CPU.
    cpus: OnceCell<FxHashMap<u32, Places>>,
}

/// When a wait's thread became runnable.
pub(super) fn woken_at(event: &Event) -> u64 {
    event.end_ns() - event.wait().and_then(|wait| wait.queued_ns).unwrap_or(0)
}

/// The part of a wait before the thread was woken, the part that it was throttled, and the rest.
fn phases(tid: u32, event: &Event, wait: &Wait) -> impl Iterator<Item = Piece> + use<> {
    let (woken, event) = (woken_at(event), *event);
    let allowed = woken + wait.throttled_ns();
    let throttled = wait.throttled.map_or(Edge::None, |throttled| Edge::Throttled(throttled.quota));
    [
        (PartKind::Wait, event.time_ns..woken, Edge::OfEvent),
        (PartKind::Queued, woken..allowed, throttled),
        (PartKind::Queued, allowed..event.end_ns(), Edge::OfEvent),
    ]
    .into_iter()
    .filter(|(_, range, _)| !range.is_empty())
    .map(move |(kind, range, edge)| Piece { event: Some(event), ..Piece::exact(kind, range, Some(tid), edge) })
}

/// It could have been ended by any of several things.
pub(super) fn is_multiplexed(event: &Event) -> bool {
    event.wait().is_some_and(|wait| {
        matches!(wait.subject.kind, SubjectKind::Events | SubjectKind::Answer | SubjectKind::Listener)
    })
}

impl<'a> Timelines<'a> {
    pub fn new(view: &'a View) -> Self {
        let mut by_thread =
            Vec::from_iter(view.profile.threads().map(|(thread, _)| Lane { thread, ..Lane::default() }));
        let (events, mut polls) = (&view.profile.events, FxHashMap::default());
        for place in 0..events.places_of_waits().start {
            by_thread[events.in_place(place).thread.index()].sampled.unsorted.get_mut().push(place as u32);
        }
        for (place, event) in events.places_of_waits().zip(events.waits()) {
            let (lane, stack) = (&mut by_thread[event.thread.index()], event.stack.frames);
            let is_long = event.wait().is_some_and(|wait| wait.duration_ns == event.weight_ns);
            if is_long { &mut lane.long } else { &mut lane.sampled }.unsorted.get_mut().push(place as u32);
            // Go's threads take turns at polling.
            let is_own_poll =
                || !view.is_contended(stack) && !view.telling_names(stack).any(|name| name == "runtime.netpoll");
            lane.is_loop = lane.is_loop
                || is_multiplexed(&event)
                    && matches!(event.activity, Activity::None | Activity::Unknown)
                    && *polls.entry(stack).or_insert_with(is_own_poll);
        }
        // A thread that is renamed gets another id.
        let mut lanes = FxHashMap::<u32, Lane>::default();
        for mut lane in by_thread {
            if lane.long.unsorted.get_mut().len() + lane.sampled.unsorted.get_mut().len() > 0 {
                let tid = view.profile.thread(lane.thread).tid;
                if let Some(earlier) = lanes.remove(&tid) {
                    lane.long.unsorted.get_mut().extend(earlier.long.unsorted.take());
                    lane.sampled.unsorted.get_mut().extend(earlier.sampled.unsorted.take());
                    lane.is_loop |= earlier.is_loop;
                }
                lanes.insert(tid, lane);
            }
        }
        let longest = view.profile.counters.get(&format!("{}longest_wait_period_ns", counter::GOVERNOR));
        Timelines {
            view,
            wait_period_ns: longest.max(view.profile.info.period_ns),
            lanes,
            vm_threads: OnceCell::new(),
            cpus: OnceCell::new(),
        }
    }

    /// Inlined, so that a search by time unpacks no other field.
    #[inline(always)]
    pub fn event(&self, place: u32) -> Event {
        self.view.profile.events.in_place(place as usize)
    }

    fn in_order<'s>(&self, places: Option<&'s Places>) -> &'s [u32] {
        let sort = |places: &Places| {
            let mut timed =
                Vec::from_iter(places.unsorted.take().into_iter().map(|place| (self.event(place).time_ns, place)));
            timed.sort_by_key(|&(time_ns, _)| time_ns);
            Vec::from_iter(timed.iter().map(|&(_, place)| place))
        };
        places.map_or(&[], |places| places.sorted.get_or_init(|| sort(places)))
    }

    fn samples_by_cpu(&self) -> FxHashMap<u32, Places> {
        let mut cpus = FxHashMap::<u32, Places>::default();
        for place in 0..self.view.profile.events.places_of_waits().start as u32 {
            self.event(place).cpu.inspect(|&cpu| cpus.entry(cpu).or_default().unsorted.get_mut().push(place));
        }
        cpus
    }

    pub fn thread(&self, tid: u32) -> Option<ThreadId> {
        self.lanes.get(&tid).map(|lane| lane.thread)
    }

    /// What HotSpot's own thread did in `range` while it had stopped all the others of this thread's process.
    pub fn pauses(&self, tid: u32, range: &Range<u64>) -> Vec<Piece> {
        let (view, profile) = (self.view, &self.view.profile);
        let own_threads = || {
            profile
                .threads()
                .filter(|(_, it)| profile.string(it.name) == "VM Thread")
                .map(|(_, it)| (it.pid, it.tid))
                .collect()
        };
        let own = self
            .thread(tid)
            .and_then(|thread| self.vm_threads.get_or_init(own_threads).get(&profile.thread(thread).pid));
        let mut pieces = own.map(|&tid| self.pieces(tid, range)).unwrap_or_default();
        let is_pause = |event: Event| view.has_function(event.stack.frames, |name| pause_of(name).is_some());
        pieces.retain(|piece| piece.event.is_some_and(is_pause));
        pieces
    }

    pub fn is_loop(&self, tid: u32) -> bool {
        self.lanes.get(&tid).is_some_and(|lane| lane.is_loop)
    }

    pub fn loops(&self) -> Vec<u32> {
        self.lanes.iter().filter(|(_, lane)| lane.is_loop).map(|(&tid, _)| tid).collect()
    }

    fn within<'s>(
        &'s self,
        indices: &'s [u32],
        range: &Range<u64>,
    ) -> impl DoubleEndedIterator<Item = Event> + use<'s, 'a> {
        let at = |time| indices.partition_point(|&index| self.event(index).time_ns < time);
        indices[at(range.start)..at(range.end.max(range.start))].iter().map(|&index| self.event(index))
    }

    /// The thread's samples and short waits that begin in `range`.
    pub fn sampled<'s>(&'s self, tid: u32, range: &Range<u64>) -> impl DoubleEndedIterator<Item = Event> + use<'s, 'a> {
        self.within(self.in_order(self.lanes.get(&tid).map(|lane| &lane.sampled)), range)
    }

    /// The thread's long waits that reach into `range`.
    pub fn waits<'s>(&'s self, tid: u32, range: &Range<u64>) -> impl DoubleEndedIterator<Item = Event> + use<'s, 'a> {
        let long = self.in_order(self.lanes.get(&tid).map(|lane| &lane.long));
        let first = long.partition_point(|&wait| self.event(wait).end_ns() <= range.start);
        self.within(&long[first..], &(0..range.end))
    }

    /// Who had much of the CPU that a waiting thread was queued for, and for how long. Samples tell only of recorded
    /// threads, and the switch only of the last thread to have it.
    pub fn cpu_holder(&self, event: &Event, range: &Range<u64>) -> Option<(ThreadId, u64)> {
        let (profile, least_ns) = (&self.view.profile, length(range) / 4);
        let wait = event.wait().filter(|_| profile.counters.get(counter::THROTTLED_NS) == 0)?;
        let samples =
            self.in_order(event.cpu.and_then(|cpu| self.cpus.get_or_init(|| self.samples_by_cpu()).get(&cpu)));
        let mut held = BTreeMap::<&str, BTreeMap<ThreadId, u64>>::new();
        for sample in self.within(samples, range) {
            let family = thread_family(profile.string(profile.thread(sample.thread).name));
            let ns = held.entry(family).or_default().entry(sample.thread).or_default();
            *ns = ns.saturating_add(sample.weight_ns);
        }
        let total =
            |threads: &BTreeMap<ThreadId, u64>| threads.values().fold(0u64, |total, &ns| total.saturating_add(ns));
        let by_samples = held.values().max_by_key(|threads| total(threads)).and_then(|threads| {
            Some((*threads.iter().max_by_key(|(_, ns)| **ns)?.0, total(threads).min(length(range))))
        });
        let by_switch = wait.queued_behind.zip(match wait.held_ns {
            Some(ns) => Some(length(&overlap(&(event.end_ns().saturating_sub(ns)..event.end_ns()), range))),
            None => Some(wait.duration_ns.min(length(range)))
                .filter(|_| wait.state == State::Preempted && wait.duration_ns <= TIME_SLICE_NS),
        });
        [by_switch, by_samples].into_iter().flatten().filter(|&(_, ns)| ns > least_ns).max_by_key(|&(_, ns)| ns)
    }

    /// The waits with which the thread went straight on from this one, for the same activity.
    pub fn resumptions(&self, wait: Event) -> impl Iterator<Item = Event> {
        let later = self.waits(self.view.profile.thread(wait.thread).tid, &(wait.end_ns()..u64::MAX));
        let mut last_end = wait.end_ns();
        let follows = move |next: &Event| {
            let gap = next.time_ns.saturating_sub(std::mem::replace(&mut last_end, next.end_ns()));
            gap <= RESUMED_WITHIN_NS && next.activity == wait.activity
        };
        let is_blocked = |next: &Event| next.wait().is_some_and(|wait| wait.state != State::Preempted);
        later.take(MAX_RESUMPTIONS).take_while(follows).filter(is_blocked)
    }

    /// They cover `range`, in order. Those without an event lie between the long waits.
    pub fn stretches(&self, tid: u32, range: &Range<u64>) -> Vec<Piece> {
        let (mut stretches, mut covered) = (Vec::new(), range.start);
        let between = |range| Piece::exact(PartKind::Cpu, range, Some(tid), Edge::None);
        for event in self.waits(tid, range) {
            for phase in event.wait().into_iter().flat_map(|wait| phases(tid, &event, wait)) {
                let phase = phase.within(&(covered..range.end));
                if !phase.range.is_empty() {
                    stretches.push(between(std::mem::replace(&mut covered, phase.range.end)..phase.range.start));
                    stretches.push(phase);
                }
            }
        }
        stretches.push(between(covered..range.end));
        stretches.retain(|stretch| !stretch.range.is_empty());
        stretches
    }

    /// Shares `ns` out by the weights of the thread's samples and short waits in `ranges`.
    pub fn share_out(&self, tid: u32, ranges: &[Range<u64>], ns: f64) -> Vec<Piece> {
        let events: Vec<Event> = ranges.iter().flat_map(|range| self.sampled(tid, range)).collect();
        let weight: f64 = events.iter().map(|event| event.weight_ns as f64).sum();
        let unknown = Piece {
            ns,
            is_exact: false,
            ..Piece::exact(PartKind::Unknown, 0..0, Some(tid).filter(|&tid| tid != 0), Edge::None)
        };
        // Time far beyond what was sampled was lost, or spent in waits that were not recorded.
        let believable = weight * 1.5 + SLACK_PERIODS * self.view.profile.info.period_ns as f64;
        let accounted = if ns > believable || weight == 0.0 { weight } else { ns };
        let mut pieces = Vec::from_iter((accounted < ns).then(|| Piece { ns: ns - accounted, ..unknown.clone() }));
        for event in events.into_iter().filter(|event| event.weight_ns > 0) {
            let ns = accounted * event.weight_ns as f64 / weight;
            match event.wait().filter(|wait| wait.duration_ns > 0) {
                Some(wait) => pieces.extend(phases(tid, &event, wait).map(|phase| Piece {
                    ns: ns * phase.ns / wait.duration_ns as f64,
                    is_exact: false,
                    ..phase
                })),
                None => pieces.push(Piece {
                    kind: PartKind::Cpu,
                    ns,
                    event: Some(event),
                    range: event.time_ns..event.time_ns,
                    ..unknown.clone()
                }),
            }
        }
        pieces
    }

    /// All of a thread's time in `range`.
    pub fn pieces(&self, tid: u32, range: &Range<u64>) -> Vec<Piece> {
        let (waits, between): (Vec<_>, Vec<_>) =
            self.stretches(tid, range).into_iter().partition(|stretch| stretch.event.is_some());
        let ranges = Vec::from_iter(between.iter().map(|stretch| stretch.range.clone()));
        [self.share_out(tid, &ranges, between.iter().map(|stretch| stretch.ns).sum()), waits].concat()
    }

    /// Since when the thread had been doing what it did last in `range`: one wait, or running for one request or in
    /// one place.
    pub fn last_occupation(&self, tid: u32, range: &Range<u64>) -> u64 {
        let mut since = range.end;
        let is_blocked = |event: &Event| event.wait().is_some_and(|wait| wait.state != State::Preempted);
        let last_wait = self.waits(tid, range).rev().find(is_blocked);
        let running = last_wait.map_or(range.start, |wait| wait.end_ns().clamp(range.start, range.end))..range.end;
        if let Some(wait) = last_wait.filter(|_| length(&running) <= self.wait_period_ns) {
            return wait.time_ns.max(range.start);
        }
        let place = |event: &Event| {
            (event.activity, event.activity.text().is_none().then(|| own_chain(self.view, event.stack)))
        };
        let mut samples = self.sampled(tid, &running).rev().filter(|event| event.wait().is_none()).peekable();
        // The very last sample may already be of the step that ended the work.
        let last = samples.next().map(|last| place(samples.peek().unwrap_or(&last)));
        for sample in samples {
            if Some(place(&sample)) != last {
                return since;
            }
            since = sample.time_ns;
        }
        since
    }
}
