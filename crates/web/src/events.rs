//! Samples and waits, thread by thread, in columns of small numbers that compress well.

use std::cmp::Reverse;

use dawdle_analysis::{Doing, View, thread_family};
use dawdle_profile::{Event, State, Thread, Wait, Waker, WakerKind};
use rustc_hash::FxHashMap;
use serde::{Serialize, Serializer};

use crate::{
    stacks::{FrameKind, Stacks},
    thinning::Thinner,
};

const SITE_COLUMNS: [&str; 11] =
    ["user", "kernel", "wait", "idle", "inferred", "waker", "waker_path", "waker_thread", "family", "request", "quota"];
type Site = [u32; SITE_COLUMNS.len()];

#[derive(Serialize)]
pub(super) struct Events {
    #[serde(serialize_with = "in_columns")]
    sites: Vec<Site>,
    /// The busiest first.
    lanes: Vec<Lane>,
    threads: usize,
    processes: usize,
    thinned: Option<Thinned>,
}

#[derive(Serialize)]
struct Thinned {
    kept: usize,
    all: usize,
    threshold: u64,
}

#[derive(Default, Serialize)]
struct Lane {
    pid: u32,
    tid: u32,
    name: String,
    process: String,
    steps: Vec<u64>,
    sites: Vec<u32>,
    spans: Vec<u64>,
    weights: Vec<u64>,
    queued: Vec<i64>,
}

/// A thread's events that were kept, each with its new weight.
struct Kept {
    /// Under its latest name.
    thread: Thread,
    events: Vec<(Event, u64)>,
    busy_ns: u64,
    /// Samples, idle waits and other waits are thinned apart, which keeps the sum of each true.
    thinners: [Thinner; 3],
}

fn in_columns<S: Serializer>(sites: &[Site], serializer: S) -> Result<S::Ok, S::Error> {
    let column = |at: usize| (SITE_COLUMNS[at], Vec::from_iter(sites.iter().map(|site| site[at])));
    serializer.collect_map((0..SITE_COLUMNS.len()).map(column))
}

fn microseconds(ns: u64) -> u64 {
    ns.saturating_add(500) / 1000
}

fn thin(view: &View, threshold: u64) -> Vec<Kept> {
    let mut threads = FxHashMap::<(u32, u32), Kept>::default();
    for event in view.events() {
        let thread = *view.profile.thread(event.thread);
        let kept = threads.entry((thread.pid, thread.tid)).or_insert_with(|| {
            let thinners = [0, 1, 2].map(|class| Thinner::new(threshold, u64::from(thread.tid) * 3 + class));
            Kept { thread, events: Vec::new(), busy_ns: 0, thinners }
        });
        let is_idle = view.is_idle(&event);
        let weight = kept.thinners[usize::from(event.wait().is_some()) + usize::from(is_idle)].offer(event.weight_ns);
        kept.events.extend((weight > 0).then_some((event, weight)));
        kept.thread = thread;
        kept.busy_ns = kept.busy_ns.saturating_add(if is_idle { 0 } else { weight });
    }
    let mut threads = Vec::from_iter(threads.into_values());
    threads.sort_by_key(|kept| (Reverse(kept.busy_ns), kept.thread.tid, kept.thread.pid));
    threads
}

impl Events {
    /// Events that weigh less than `threshold` are thinned.
    pub fn of(view: &View, threshold: u64, stacks: &mut Stacks) -> Events {
        let threads = thin(view, threshold);
        let kept = threads.iter().map(|kept| kept.events.len()).sum();
        let families = families(view, &threads);
        let mut sites = Sites { view, stacks, families, ids: FxHashMap::default(), all: Vec::new() };
        let lanes = threads.iter().filter(|kept| !kept.events.is_empty()).map(|kept| sites.lane(kept)).collect();
        Events {
            sites: sites.all,
            lanes,
            threads: threads.len(),
            processes: rustc_hash::FxHashSet::from_iter(threads.iter().map(|kept| kept.thread.pid)).len(),
            thinned: (threshold > 0).then(|| Thinned { kept, all: view.events().len(), threshold }),
        }
    }
}

/// For each family of threads, its name: `worker-*`, unless all of them are called the same.
fn families<'a>(view: &'a View, threads: &[Kept]) -> FxHashMap<&'a str, String> {
    let mut families = FxHashMap::<&str, String>::default();
    for (event, _) in threads.iter().flat_map(|kept| &kept.events) {
        for id in [Some(event.thread), event.wait().and_then(|wait| wait.waker?.thread)].into_iter().flatten() {
            let name = view.profile.string(view.profile.thread(id).name);
            let label = families.entry(thread_family(name)).or_insert_with(|| name.into());
            if label != name && !label.ends_with('*') {
                *label = format!("{}*", thread_family(name));
            }
        }
    }
    families
}

struct Sites<'a> {
    view: &'a View,
    stacks: &'a mut Stacks,
    families: FxHashMap<&'a str, String>,
    ids: FxHashMap<Site, u32>,
    all: Vec<Site>,
}

impl Sites<'_> {
    fn lane(&mut self, Kept { thread, events, .. }: &Kept) -> Lane {
        let profile = &self.view.profile;
        let [name, process] = [thread.name, thread.process].map(|name| profile.string(name).into());
        let (mut lane, mut last) = (Lane { pid: thread.pid, tid: thread.tid, name, process, ..Lane::default() }, 0);
        for &(ref event, weight) in events {
            let at = event.time_ns.saturating_sub(profile.info.start_ns) / 1000;
            lane.steps.push(at - std::mem::replace(&mut last, at));
            lane.sites.push(self.number(event));
            let span =
                if event.wait().is_some_and(|wait| wait.duration_ns == weight) { microseconds(weight) } else { 0 };
            lane.spans.push(span);
            lane.weights.push(if span > 0 { 0 } else { weight });
            let queued = self.view.parts(event).find(|&(doing, _)| doing == Doing::Queued).map_or(0, |(_, ns)| ns);
            let share = queued as f64 / event.weight_ns as f64;
            lane.queued.push(if queued == event.weight_ns {
                -1
            } else {
                microseconds((share * weight as f64) as u64) as i64
            });
        }
        lane
    }

    /// 0 for the next new site, which is most of them in a varied profile; else one more than its index.
    fn number(&mut self, event: &Event) -> u32 {
        let (site, next) = (self.site(event), self.all.len() as u32 + 1);
        let number = *self.ids.entry(site).or_insert(next);
        self.all.extend((number == next).then_some(site));
        number % next
    }

    fn site(&mut self, event: &Event) -> Site {
        let (view, is_idle) = (self.view, self.view.is_idle(event));
        let waker = event.wait().and_then(|wait| wait.waker);
        let (waker_label, family) =
            (waker.map(|waker| self.waker_label(waker)), self.family(view.profile.thread(event.thread)));
        [
            self.stacks.user_path(view, event.stack),
            self.stacks.kernel_path(view, event.kernel_stack),
            event.wait().map_or(0, |wait| self.stacks.frame(FrameKind::Wait, wait_label(wait, is_idle))),
            is_idle.into(),
            event.stack.inferred.into(),
            waker_label.map_or(0, |label| self.stacks.frame(FrameKind::Waker, &label)),
            waker.and_then(|waker| waker.stack).map_or(0, |stack| self.stacks.user_path(view, stack)),
            waker.and_then(|waker| waker.thread).map(|id| view.profile.thread(id)).map_or(0, |thread| {
                self.stacks.frame(FrameKind::Group, &format!("{} ({})", view.profile.string(thread.name), thread.tid))
            }),
            self.stacks.frame(FrameKind::Group, &family),
            self.stacks.frame(FrameKind::Group, view.request_of(event).unwrap_or("[no request]")),
            view.quota_behind(event, Doing::Queued).map_or(0, |quota| {
                self.stacks.frame(FrameKind::Wait, &format!("[throttled by {}]", view.profile.string(quota.cgroup)))
            }),
        ]
    }

    fn family(&self, thread: &Thread) -> String {
        let label = &self.families[thread_family(self.view.profile.string(thread.name))];
        if label.trim().is_empty() { "[unnamed]".into() } else { label.clone() }
    }

    fn waker_label(&self, waker: Waker) -> String {
        let who = match (waker.thread, waker.kind) {
            (Some(thread), _) => self.family(self.view.profile.thread(thread)),
            (None, WakerKind::Timer) => "a timer".into(),
            (None, WakerKind::Irq) => "a device or the network".into(),
            (None, _) => "something unknown".into(),
        };
        format!("[woken by {who}]")
    }
}

fn wait_label(wait: &Wait, is_idle: bool) -> &'static str {
    match wait.state {
        _ if is_idle => "[idle]",
        _ if wait.open => "[still blocked at the end]",
        State::Io => "[blocked on the disk]",
        State::Uninterruptible => "[blocked, uninterruptible]",
        State::Stopped => "[stopped]",
        _ => "[blocked]",
    }
}
