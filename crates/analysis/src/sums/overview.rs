//! The default report: where the time went, and the stacks that have the most of each kind.

use std::{cmp::Reverse, collections::BTreeMap, hash::Hash, ops::Range};

use dawdle_profile::{Event, Quota, StackId, State, StringId, Subject, Thread, UserStack, WakerKind, counter, marker};
use rustc_hash::{FxHashMap, FxHashSet};
use serde::Serialize;

use super::{
    chains::{Chain, Reach, heaviest},
    stack_key::StackKey,
};
use crate::{
    explain::stalls::Diagnosis,
    parallel::both,
    stacks::{
        focus::{Label, focus},
        subject::WaitedOn,
    },
    view::{Doing, Times, View, add, scale, thread_family},
};

/// CPU time is spread over many callers, and is best shown by where it is spent.
const RUNNING: Reach = Reach { most_frames: 7, percent: 70 };
/// All waits end in the same few calls, and only their callers tell them apart.
const WAITING: Reach = Reach { most_frames: 8, percent: 10 };
const WAKING: Reach = Reach { most_frames: 7, percent: 60 };

#[derive(Debug, Serialize)]
pub struct Overview {
    pub processes: usize,
    pub threads: usize,
    pub times: Times,
    /// The part of the time queued that cgroups' quotas caused, the most first.
    pub throttled: Vec<Throttling>,
    /// The part of the time blocked that was for Python's GIL, and of the time running that collected garbage.
    pub gil_ns: u64,
    pub garbage_collection_ns: u64,
    pub running: Vec<Row>,
    pub queued: Vec<Row>,
    pub blocked: Vec<Row>,
    pub idle: Vec<Row>,
}

#[derive(Debug, Serialize)]
pub struct Throttling {
    pub ns: u64,
    pub cgroup: String,
    pub quota_ns: u64,
    pub period_ns: u64,
}

/// All the time whose stacks end in these frames.
#[derive(Debug, Serialize)]
pub struct Row {
    pub ns: u64,
    /// The frames that matter, outermost first.
    pub stack: Vec<String>,
    /// There are callers beyond those shown.
    pub has_more_callers: bool,
    /// For blocked time: the state that has most of it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub state: Option<&'static str>,
    /// For blocked time: what most of it was spent waiting on.
    pub waited_on: Option<WaitedOn>,
    /// What ended most of a blocked row, or held the CPU for most of a queued one.
    pub cause: Option<Cause>,
}

#[derive(Debug, Default, Serialize)]
pub struct Cause {
    /// A waker's kind, `quota`, or `open` for waits that nothing had ended.
    pub kind: &'static str,
    /// The stack is what the thread did while it was waited for, and not where it ended the wait.
    pub holder: bool,
    pub cgroup: Option<String>,
    pub thread: Option<String>,
    /// Its commonest frames that matter, outermost first.
    pub stack: Vec<String>,
    /// Its part of the row.
    pub ns: u64,
}

pub fn overview(view: &View, diagnosis: &Diagnosis, most_rows: usize) -> Overview {
    let events = &view.profile.events;
    let sum = |places: Range<usize>| {
        let (mut by_key, mut is_seen) = (FxHashMap::default(), vec![false; view.profile.threads().count()]);
        for event in places.map(|place| events.in_place(place)) {
            is_seen[event.thread.index()] = true;
            view.parts(&event).for_each(|(doing, ns)| add(&mut by_key, StackKey::of(view, &event, doing), ns));
        }
        (by_key, is_seen)
    };
    let waits = events.places_of_waits();
    let ((mut by_key, ran), (of_waits, waited)) = both(|| sum(0..waits.start), || sum(waits.clone()));
    of_waits.into_iter().for_each(|(key, ns)| add(&mut by_key, key, ns));
    let mut times = Times::default();
    by_key.iter().for_each(|(key, &ns)| times.add(key.doing, ns));
    let distinct = |id: fn(&Thread) -> u32| {
        let seen = view.profile.threads().filter(|(thread, _)| ran[thread.index()] || waited[thread.index()]);
        seen.map(|(_, thread)| id(thread)).collect::<FxHashSet<u32>>().len()
    };
    let (mut rows, mut row_of) = (Vec::new(), FxHashMap::default());
    for doing in [Doing::Running, Doing::Queued, Doing::Blocked, Doing::Idle] {
        for (row, members) in heaviest_rows(view, doing, &by_key, most_rows) {
            let needs_cause = matches!(doing, Doing::Queued | Doing::Blocked);
            row_of.extend(members.into_iter().filter(|_| needs_cause).map(|key| (key, rows.len())));
            rows.push((doing, row, Endings::default()));
        }
    }
    let mut quotas = FxHashMap::default();
    for event in view.profile.events.waits() {
        view.throttled(&event).into_iter().for_each(|(quota, ns)| add(&mut quotas, quota, ns));
        for (doing, ns) in view.parts(&event) {
            if let Some(&row) = row_of.get(&StackKey::of(view, &event, doing)) {
                rows[row].2.add(view, diagnosis, doing, &event, ns);
            }
        }
    }
    let throttling = |(Quota { cgroup, quota_us, period_us }, ns)| {
        let [quota_ns, period_ns] = [quota_us, period_us].map(|us| u64::from(us) * 1000);
        Throttling { ns, cgroup: view.profile.string(cgroup).into(), quota_ns, period_ns }
    };
    let mut throttled = Vec::from_iter(quotas.into_iter().map(throttling));
    throttled.sort_by(|a, b| (b.ns, &a.cgroup).cmp(&(a.ns, &b.cgroup)));
    let mut rows_of = |wanted| {
        let rows = rows.extract_if(.., |(doing, ..)| *doing == wanted);
        rows.map(|(_, row, endings)| Row {
            state: endings.state(),
            waited_on: endings.waited_on(view, row.ns),
            cause: endings.cause(view, diagnosis),
            ..row
        })
        .collect()
    };
    let marked = |doing: Doing, is_mark: fn(&str) -> bool| {
        let is_marked = |key: &StackKey| view.has_function(key.stack().frames, is_mark);
        by_key
            .iter()
            .filter(|(key, _)| key.doing == doing && is_marked(key))
            .fold(0u64, |total, (_, &ns)| total.saturating_add(ns))
    };
    Overview {
        processes: distinct(|thread| thread.pid),
        threads: distinct(|thread| thread.tid),
        times,
        throttled,
        gil_ns: marked(Doing::Blocked, |name| name == marker::GIL),
        garbage_collection_ns: marked(Doing::Running, crate::stacks::origin::is_collector),
        running: rows_of(Doing::Running),
        queued: rows_of(Doing::Queued),
        blocked: rows_of(Doing::Blocked),
        idle: rows_of(Doing::Idle),
    }
}

/// Without their causes, and each with its by_key.
fn heaviest_rows(
    view: &View,
    doing: Doing,
    by_key: &FxHashMap<StackKey, u64>,
    count: usize,
) -> Vec<(Row, Vec<StackKey>)> {
    let mut by_key: Vec<_> = by_key.iter().filter(|(key, _)| key.doing == doing).map(|(&key, &ns)| (key, ns)).collect();
    by_key.sort_unstable_by_key(|&(key, _)| key);
    let reach = if matches!(doing, Doing::Running | Doing::Queued) { RUNNING } else { WAITING };
    let focused = |&(key, ns): &(StackKey, u64)| {
        let labels = key.focus(view);
        // No chain reaches further, and one more frame shows that there are callers.
        (labels[labels.len().saturating_sub(reach.most_frames + 2)..].to_vec(), ns)
    };
    let stacks: Vec<_> = by_key.iter().map(focused).collect();
    let row = |(chain, stack): (Chain, Vec<String>)| {
        let has_more_callers = chain.members().iter().any(|&member| stacks[member].0.len() > chain.depth);
        let members = chain.members().iter().map(|&member| by_key[member].0).collect();
        (Row { ns: chain.ns, stack, has_more_callers, state: None, waited_on: None, cause: None }, members)
    };
    chains(view, &stacks, reach, count).into_iter().map(row).collect()
}

/// The heaviest chains, each with its frames in words.
fn chains(view: &View, stacks: &[(Vec<Label>, u64)], reach: Reach, count: usize) -> Vec<(Chain, Vec<String>)> {
    // The kernel's mark goes with the function that entered it, and is no chain of its own.
    let is_mark = |label: &Label| matches!(label, Label::Kernel | Label::PageFault);
    let paired = |stack: &[Label]| -> Vec<(Label, Option<Label>)> {
        let mark = stack.last().copied().filter(|last| is_mark(last) && stack.len() > 1);
        let frames = &stack[..stack.len() - usize::from(mark.is_some())];
        frames.iter().enumerate().map(|(at, &label)| (label, mark.filter(|_| at + 1 == frames.len()))).collect()
    };
    let paired: Vec<_> = stacks.iter().map(|(stack, ns)| (paired(stack), *ns)).collect();
    let borrowed: Vec<_> = paired.iter().map(|(stack, ns)| (&stack[..], *ns)).collect();
    let with_words = |mut chain: Chain| {
        let stack = &paired[chain.members()[0]].0;
        let labels = stack[stack.len() - chain.depth..].iter().flat_map(|&(label, mark)| [Some(label), mark]).flatten();
        let words: Vec<String> = labels.map(|label| label.text(view)).collect();
        chain.depth = words.len();
        (chain, words)
    };
    heaviest(&borrowed, reach, count).into_iter().map(with_words).collect()
}

fn commonest<K: Copy + Ord + Hash>(weighted: impl Iterator<Item = (K, u64)>) -> Option<(K, u64)> {
    let mut totals = FxHashMap::<K, u64>::default();
    weighted.for_each(|(key, ns)| add(&mut totals, key, ns));
    totals.into_iter().max_by_key(|&(key, ns)| (ns, Reverse(key)))
}

/// A waker's kind, thread name and stack.
type Waking = (Option<WakerKind>, Option<StringId>, Option<UserStack>);

/// The time of one row's waits, by how they ended.
#[derive(Default)]
struct Endings {
    states: FxHashMap<State, u64>,
    cpu_holders: FxHashMap<StringId, u64>,
    cgroups: FxHashMap<StringId, u64>,
    /// By the waiters' stack, the time at locks, whose wakers may only have been ahead in the queue.
    at_locks: FxHashMap<StackId, u64>,
    /// Each with a wait to tell it by.
    subjects: FxHashMap<(StackId, Subject), (u64, Event)>,
    wakers: FxHashMap<Waking, u64>,
}

impl Endings {
    fn add(&mut self, view: &View, diagnosis: &Diagnosis, doing: Doing, event: &Event, ns: u64) {
        let (name, Some(wait)) = (|thread| view.profile.thread(thread).name, event.wait()) else { return };
        if doing == Doing::Blocked {
            add(&mut self.states, wait.state, ns);
            let (total, _) =
                self.subjects.entry((event.kernel_stack, Subject { key: 0, ..wait.subject })).or_insert((0, *event));
            *total = total.saturating_add(ns);
            if let Some(holder) = diagnosis.holders.get(&event.stack.frames)
                && (holder.is_some() || wait.waker.is_some_and(|waker| waker.thread.is_some()))
            {
                return add(&mut self.at_locks, event.stack.frames, ns);
            }
            let (kind, thread, stack) =
                wait.waker.map_or_else(Default::default, |by| (Some(by.kind), by.thread, by.stack));
            // An engine that sees no wake-ups has nothing to say of them.
            if kind != Some(WakerKind::Unknown) || wait.queued_ns.is_some() && view.has_wakers() {
                add(&mut self.wakers, (kind, thread.map(name), stack), ns);
            }
        } else {
            view.throttled(event).into_iter().for_each(|(quota, ns)| add(&mut self.cgroups, quota.cgroup, ns));
            let held_ns = wait.held_ns.map_or(ns, |held| scale(ns, held, wait.queued_ns.unwrap_or(0)).min(ns));
            if let Some(holder) = wait.queued_behind.filter(|_| view.profile.counters.get(counter::THROTTLED_NS) == 0) {
                add(&mut self.cpu_holders, name(holder), held_ns);
            }
        }
    }

    fn waited_on(&self, view: &View, row_ns: u64) -> Option<WaitedOn> {
        let mut totals = FxHashMap::default();
        self.subjects.values().for_each(|(ns, event)| add(&mut totals, view.waited_on(event), *ns));
        totals.into_iter().find(|(_, ns)| *ns > row_ns / 2)?.0
    }

    fn state(&self) -> Option<&'static str> {
        commonest(self.states.iter().map(|(&state, &ns)| (state, ns))).map(|(state, _)| state.word())
    }

    fn cause(&self, view: &View, diagnosis: &Diagnosis) -> Option<Cause> {
        let most = |totals: &FxHashMap<StringId, u64>| {
            commonest(totals.iter().map(|(&name, &ns)| (name, ns)))
                .map(|(name, ns)| (Some(view.profile.string(name).into()), ns))
        };
        let on_cpu = most(&self.cpu_holders).map(|(thread, ns)| Cause {
            kind: WakerKind::Thread.word(),
            thread,
            ns,
            ..Cause::default()
        });
        let quota = most(&self.cgroups).map(|(cgroup, ns)| Cause { kind: "quota", cgroup, ns, ..Cause::default() });
        let mut holders = BTreeMap::<_, u64>::new();
        for (holder, ns) in
            self.at_locks.iter().filter_map(|(stack, &ns)| Some((diagnosis.holders.get(stack)?.as_ref()?, ns)))
        {
            *holders.entry((&holder.thread, &holder.stack)).or_default() += (ns as f64 * holder.share) as u64;
        }
        let holder = holders.into_iter().max_by_key(|&(_, ns)| ns).map(|((thread, stack), ns)| {
            let stack = stack[stack.len().saturating_sub(WAKING.most_frames)..].into();
            Cause {
                kind: WakerKind::Thread.word(),
                holder: true,
                thread: Some(thread.clone()),
                stack,
                ns,
                cgroup: None,
            }
        });
        [self.waker(view), on_cpu, quota, holder].into_iter().flatten().max_by_key(|cause| cause.ns)
    }

    fn waker(&self, view: &View) -> Option<Cause> {
        let who = |kind, name: Option<StringId>| (kind, name.map(|name| thread_family(view.profile.string(name))));
        let (culprit, ns) = commonest(self.wakers.iter().map(|(&(kind, name, _), &ns)| (who(kind, name), ns)))?;
        let (mut by_stack, mut names) = (FxHashMap::default(), FxHashSet::default());
        for (&(_, name, stack), &ns) in self.wakers.iter().filter(|((kind, name, _), _)| who(*kind, *name) == culprit) {
            names.extend(name);
            stack.into_iter().for_each(|stack| add(&mut by_stack, stack, ns));
        }
        let mut by_stack = Vec::from_iter(by_stack);
        by_stack.sort_unstable();
        let stacks: Vec<_> = by_stack.into_iter().map(|(stack, ns)| (focus(view, stack, StackId::EMPTY), ns)).collect();
        let (ns, stack) =
            chains(view, &stacks, WAKING, 1).pop().map_or((ns, Vec::new()), |(chain, stack)| (chain.ns, stack));
        let only = names.iter().next().filter(|_| names.len() == 1).map(|&name| view.profile.string(name).into());
        let thread = only.or(culprit.1.map(|family| format!("{family}*")));
        Some(Cause { kind: culprit.0.map_or("open", WakerKind::word), thread, stack, ns, ..Cause::default() })
    }
}
