//! The rows that a profile makes, in the order of [their tables' columns](super::schema).

use std::{cell::RefCell, collections::BTreeMap};

use dawdle_analysis::{Doing, View};
use dawdle_profile::{Activity, Event, Kind, Outcome, Request, StringId, ThreadId, Wait, counter};
use rustc_hash::FxHashMap;

use super::{
    owners::{Owner, Owners, Share, service_of},
    stacks::{Stacks, id_of},
    wire::Put,
};

pub const UNKNOWN_ACTIVITY: &str = "unknown";
const SLOW_PERCENTILE: f64 = 90.0;

pub struct Rows<'a> {
    view: &'a View,
    stacks: &'a Stacks<'a>,
    owners: &'a Owners,
    id: u64,
    /// Seconds since 1970.
    pub started: u32,
    /// Of the last event, as the next mostly has the same.
    last_owner: RefCell<Option<((ThreadId, StringId), Owner)>>,
}

impl<'a> Rows<'a> {
    pub fn new(view: &'a View, stacks: &'a Stacks<'a>, owners: &'a Owners) -> Self {
        let info = &view.profile.info;
        let id = id_of(|put| {
            put.text(&info.host).text(&info.target).u64(info.started_unix_ns).u64(info.start_ns);
            put.u64(view.profile.file_len as u64);
        });
        let started = (info.started_unix_ns / 1_000_000_000).try_into().unwrap_or(u32::MAX);
        Rows { view, stacks, owners, id, started, last_owner: RefCell::default() }
    }

    fn origin<'p, 'b>(&self, put: &'p mut Put<'b>) -> &'p mut Put<'b> {
        put.u32(self.started).u64(self.id).text(&self.view.profile.info.host)
    }

    fn owned(&self, put: &mut Put<'_>, number: u32, owner: &Owner) {
        self.origin(put).u32(number).text(&owner.service).texts(&owner.labels);
    }

    /// A request may have begun before its profile.
    fn unix_ns(&self, time_ns: u64) -> u64 {
        let info = &self.view.profile.info;
        info.started_unix_ns.saturating_add(time_ns).saturating_sub(info.start_ns)
    }

    pub fn profile(&self, put: &mut Put<'_>) {
        let (profile, info) = (&self.view.profile, &self.view.profile.info);
        let mut services = BTreeMap::<&str, u64>::new();
        profile.events.unordered().for_each(|event| *services.entry(service_of(profile, &event)).or_default() += 1);
        let lost = profile.counters.group(counter::LOST).fold(0u64, |all, (_, count)| all.saturating_add(count));
        let (counters, values): (Vec<_>, Vec<_>) = profile.counters.group("").unzip();
        self.origin(put).u64(info.started_unix_ns).u64(profile.duration_ns());
        put.text(&info.target).text(&info.kernel).text(&info.engine).u64(info.period_ns).flag(info.has_waits);
        put.texts(services.keys()).array(services.values().copied(), Put::u64);
        put.u64(lost).texts(counters).array(values, Put::u64).texts(&profile.notes).flag(profile.damage.is_empty());
    }

    pub fn event(&self, put: &mut Put<'_>, number: u32, event: &Event) {
        let (view, profile, key) = (self.view, &self.view.profile, (event.thread, event.labels));
        let mut last = self.last_owner.borrow_mut();
        last.take_if(|(last_key, _)| *last_key != key);
        self.owned(put, number, &last.get_or_insert_with(|| (key, Owner::of(profile, event))).1);
        let thread = profile.thread(event.thread);
        put.u64(self.unix_ns(event.time_ns)).u64(event.weight_ns).u32(thread.pid).u32(thread.tid);
        put.text(profile.string(thread.process)).text(profile.string(thread.name));
        put.u64(self.stacks.id(event.stack.frames)).text(event.stack.end.word()).flag(event.stack.inferred);
        put.u64(self.stacks.id(event.kernel_stack));
        let unknown = if event.activity == Activity::Unknown { UNKNOWN_ACTIVITY } else { "" };
        put.text(event.activity.text().as_deref().unwrap_or(unknown)).text(view.request_of(event).unwrap_or_default());
        put.text(if let Kind::Cpu(level) = event.kind { level.word() } else { "" });
        self.wait(put, event, event.wait());
    }

    fn wait(&self, put: &mut Put<'_>, event: &Event, wait: Option<&Wait>) {
        let (view, profile) = (self.view, &self.view.profile);
        let name = |thread: Option<ThreadId>| thread.map_or("", |thread| profile.string(profile.thread(thread).name));
        let queued_ns = view.parts(event).find(|&(doing, _)| doing == Doing::Queued).map_or(0, |(_, ns)| ns);
        put.text(wait.map_or("", |wait| wait.state.word())).u64(wait.map_or(0, |wait| wait.duration_ns));
        put.u64(queued_ns).flag(wait.is_some_and(|wait| wait.queued_ns.is_some()));
        put.flag(view.is_idle(event)).flag(wait.is_some_and(|wait| wait.open));
        put.text(name(wait.and_then(|wait| wait.queued_behind)));

        let waker = wait.and_then(|wait| wait.waker);
        let (thread, stack) = (waker.and_then(|waker| waker.thread), waker.and_then(|waker| waker.stack));
        put.text(waker.map_or("", |waker| waker.kind.word()));
        put.text(thread.map_or("", |thread| profile.string(profile.thread(thread).process))).text(name(thread));
        put.text(view.request_of_waker(event).unwrap_or_default());
        put.u64(stack.map_or(0, |stack| self.stacks.id(stack.frames))).text(stack.map_or("", |stack| stack.end.word()));
        put.u64(waker.map_or(0, |waker| self.stacks.id(waker.kernel_stack)));
    }

    pub fn slow_requests(&self) -> impl Iterator<Item = Request> {
        let profile = &self.view.profile;
        // A bucket's middle may lie above the very request that it stands for.
        let least = |ns: u64| ns - ns / 128;
        let limits = profile.latencies.iter().map(|(&name, all)| (name, least(all.percentile(SLOW_PERCENTILE))));
        let limits = FxHashMap::from_iter(limits);
        profile.requests.unordered().filter(move |request| {
            request.outcome != Outcome::Done || limits.get(&request.name).is_none_or(|&ns| request.latency_ns >= ns)
        })
    }

    pub fn request(&self, put: &mut Put<'_>, number: u32, request: &Request) {
        self.owned(put, number, self.owners.of_process(request.pid));
        put.text(self.view.profile.string(request.name)).u64(self.unix_ns(request.start_ns)).u64(request.latency_ns);
        put.text(request.outcome.word()).u32(request.pid).text(&request.activity.to_string());
        put.u64(request.id.0).u64(request.parent.map_or(0, |parent| parent.0));
        put.text(self.view.profile.string(request.status));
        put.text(&request.trace.map(|trace| dawdle_profile::hex(&trace.id)).unwrap_or_default());
    }

    pub fn latencies(&self, put: &mut Put<'_>, number: u32, share: &Share<'_>) {
        self.owned(put, number, share.owner);
        let (buckets_ns, counts): (Vec<_>, Vec<_>) = share.latencies.counts().into_iter().unzip();
        put.text(self.view.profile.string(share.name)).array(buckets_ns, Put::u64).array(counts, Put::u64);
        put.u64(share.latencies.max_ns).text(share.sharing.word());
    }
}
