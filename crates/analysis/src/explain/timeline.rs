//! What one thread was doing between two times.

use std::ops::Range;

use dawdle_profile::{Event, State, ThreadId, Wait};
use rustc_hash::FxHashMap;

use super::explanation::PartKind;
use crate::view::{Doing, View};

const SLACK_PERIODS: f64 = 4.0;
/// A thread that waits again within this much time of its own has done nothing between.
const RESUMED_WITHIN_NS: u64 = 2_000_000;
const MAX_RESUMPTIONS: usize = 256;

/// Some time, and the event that accounts for it.
#[derive(Clone)]
pub(super) struct Piece {
    pub kind: PartKind,
    pub ns: f64,
    /// Its bounds were measured, and it is no share worked out from samples.
    pub is_exact: bool,
    pub tid: Option<u32>,
    pub event: Option<Event>,
    /// Where to look for its cause.
    pub range: Range<u64>,
}

/// A stretch of a thread's time: part of a long wait, or without an event, what lies between those.
pub(super) struct Stretch {
    pub range: Range<u64>,
    pub kind: PartKind,
    pub wait: Option<Event>,
}

/// Events by their index, in time order.
#[derive(Default)]
struct Lane {
    /// Waits that were all kept, and so have exact bounds. They do not overlap.
    long: Vec<u32>,
    sampled: Vec<u32>,
}

pub(super) struct Timelines<'a> {
    pub view: &'a View,
    lanes: FxHashMap<u32, Lane>,
    /// The samples of each CPU.
    cpus: FxHashMap<u32, Vec<u32>>,
}

/// The part of a wait before the thread was woken, and the part after.
pub(super) fn phases(event: &Event, wait: &Wait) -> [(PartKind, Range<u64>); 2] {
    let end = event.time_ns.saturating_add(wait.duration_ns);
    let woken = end - wait.queued_ns.unwrap_or(0);
    [(PartKind::Wait, event.time_ns..woken), (PartKind::Queued, woken..end)]
}

pub(super) fn overlap(a: &Range<u64>, b: &Range<u64>) -> Range<u64> {
    let start = a.start.max(b.start);
    start..a.end.min(b.end).max(start)
}

impl<'a> Timelines<'a> {
    pub fn new(view: &'a View) -> Self {
        let mut lanes = FxHashMap::<u32, Lane>::default();
        let mut cpus = FxHashMap::<u32, Vec<u32>>::default();
        for (index, event) in (0..).zip(view.events()) {
            if let Some(cpu) = event.cpu.filter(|_| event.wait().is_none()) {
                cpus.entry(cpu).or_default().push(index);
            }
            let lane = lanes.entry(view.profile.thread(event.thread).tid).or_default();
            let is_long = event.wait().is_some_and(|wait| wait.duration_ns == event.weight_ns);
            if is_long { &mut lane.long } else { &mut lane.sampled }.push(index);
        }
        Timelines { view, lanes, cpus }
    }

    /// Inlined, so that a search by time unpacks no other field.
    #[inline(always)]
    fn event(&self, index: u32) -> Event {
        self.view.profile.events.at(index as usize)
    }

    fn within(&self, indices: &[u32], range: &Range<u64>) -> impl Iterator<Item = Event> {
        let at = |time| indices.partition_point(|&index| self.event(index).time_ns < time);
        indices[at(range.start)..at(range.end)].iter().map(|&index| self.event(index))
    }

    /// Who had most of the CPU that a waiting thread was queued for. Samples tell only of recorded threads, so unless
    /// one of those had much of it, it is whoever had the CPU at the switch.
    pub fn cpu_holder(&self, wait: &Event, range: &Range<u64>) -> Option<ThreadId> {
        let samples = wait.cpu.and_then(|cpu| self.cpus.get(&cpu)).map_or(&[][..], Vec::as_slice);
        let mut held = std::collections::BTreeMap::<ThreadId, u64>::new();
        for sample in self.within(samples, range) {
            let ns = held.entry(sample.thread).or_default();
            *ns = ns.saturating_add(sample.weight_ns);
        }
        let busiest = held.into_iter().max_by_key(|&(_, ns)| ns).filter(|&(_, ns)| ns >= (range.end - range.start) / 4);
        busiest.map(|(thread, _)| thread).or(wait.wait()?.queued_behind)
    }

    /// The waits with which the thread went straight on from this one, for the same activity.
    pub fn resumptions(&self, wait: Event) -> impl Iterator<Item = Event> {
        let long = self.lanes.get(&self.view.profile.thread(wait.thread).tid).map_or(&[][..], |lane| &lane.long);
        let later = &long[long.partition_point(|&index| self.event(index).time_ns <= wait.time_ns)..];
        let mut last_end = wait.end_ns();
        let follows = move |next: &Event| {
            let gap = next.time_ns.saturating_sub(std::mem::replace(&mut last_end, next.end_ns()));
            gap <= RESUMED_WITHIN_NS && next.activity == wait.activity
        };
        let is_blocked = |next: &Event| next.wait().is_some_and(|wait| wait.state != State::Preempted);
        later.iter().take(MAX_RESUMPTIONS).map(|&index| self.event(index)).take_while(follows).filter(is_blocked)
    }

    /// They cover `range`, in order.
    pub fn stretches(&self, tid: u32, range: &Range<u64>) -> Vec<Stretch> {
        let long = self.lanes.get(&tid).map_or(&[][..], |lane| &lane.long);
        let first = long.partition_point(|&wait| self.event(wait).time_ns <= range.start).saturating_sub(1);
        let (mut stretches, mut covered) = (Vec::new(), range.start);
        for event in long[first..].iter().map(|&wait| self.event(wait)).take_while(|wait| wait.time_ns < range.end) {
            for (kind, phase) in event.wait().into_iter().flat_map(|wait| phases(&event, wait)) {
                let phase = overlap(&phase, &(covered..range.end));
                if !phase.is_empty() {
                    stretches.push(Stretch { range: covered..phase.start, kind: PartKind::Cpu, wait: None });
                    covered = phase.end;
                    stretches.push(Stretch { range: phase, kind, wait: Some(event) });
                }
            }
        }
        stretches.push(Stretch { range: covered..range.end, kind: PartKind::Cpu, wait: None });
        stretches.retain(|stretch| !stretch.range.is_empty());
        stretches
    }

    /// Shares `ns` out by the weights of the thread's samples and short waits in `ranges`.
    pub fn share_out(&self, tid: u32, ranges: &[Range<u64>], ns: f64) -> Vec<Piece> {
        let sampled = self.lanes.get(&tid).map_or(&[][..], |lane| &lane.sampled);
        let events: Vec<Event> = ranges.iter().flat_map(|range| self.within(sampled, range)).collect();
        let weight: f64 = events.iter().map(|event| event.weight_ns as f64).sum();
        let unknown = Piece {
            kind: PartKind::Unknown,
            ns,
            is_exact: false,
            tid: Some(tid).filter(|&tid| tid != 0),
            event: None,
            range: 0..0,
        };
        // Time far beyond what was sampled was lost, or spent in waits that were not recorded.
        let believable = weight * 1.5 + SLACK_PERIODS * self.view.profile.info.period_ns as f64;
        let accounted = if ns > believable || weight == 0.0 { weight } else { ns };
        let rest = (accounted < ns).then(|| Piece { ns: ns - accounted, ..unknown.clone() });
        let pieces_of = |event: Event| {
            let unknown = unknown.clone();
            self.view.parts(&event).map(move |(doing, part)| {
                let [blocked, queued] =
                    event.wait().map_or([(PartKind::Cpu, 0..0), (PartKind::Cpu, 0..0)], |wait| phases(&event, wait));
                let (kind, range) = if doing == Doing::Queued { queued } else { blocked };
                Piece { kind, ns: accounted * part as f64 / weight, event: Some(event), range, ..unknown.clone() }
            })
        };
        events.into_iter().flat_map(pieces_of).chain(rest).collect()
    }

    /// All of a thread's time in `range`.
    pub fn pieces(&self, tid: u32, range: &Range<u64>) -> Vec<Piece> {
        let (waits, between): (Vec<_>, Vec<_>) =
            self.stretches(tid, range).into_iter().partition(|stretch| stretch.wait.is_some());
        let between: Vec<Range<u64>> = between.into_iter().map(|stretch| stretch.range).collect();
        let mut pieces =
            self.share_out(tid, &between, between.iter().map(|range| (range.end - range.start) as f64).sum());
        pieces.extend(waits.iter().map(|stretch| stretch.piece(tid, (stretch.range.end - stretch.range.start) as f64)));
        pieces
    }
}

impl Stretch {
    pub fn piece(&self, tid: u32, ns: f64) -> Piece {
        Piece { kind: self.kind, ns, is_exact: true, tid: Some(tid), event: self.wait, range: self.range.clone() }
    }
}
