//! A profile with its filters applied, and how each event's time is classed.

use std::{
    hash::Hash,
    ops::{Deref, DerefMut, Range},
    sync::OnceLock,
};

use dawdle_profile::{Activity, Event, Profile, Quota, Request, RequestHead, Requests, StringId, Trace};
use rustc_hash::FxHashMap;
use serde::Serialize;

use crate::{
    filter::choice::Filter,
    requests::lifetimes::Lifetimes,
    stacks::{idle::Idle, named::NamedProfile},
};

pub struct View {
    named: NamedProfile,
    /// What the events have passed.
    pub filter: Filter,
    /// All that were kept, if the filter has left some out of the profile.
    pub(crate) unfiltered_requests: Option<Requests>,
    /// Of all requests that were kept, whatever the filter.
    lifetimes: OnceLock<Lifetimes>,
    /// From all events, so that a filter does not change which waits are idle.
    idle: OnceLock<Idle>,
    /// By pid, the latest name.
    processes: OnceLock<FxHashMap<u32, StringId>>,
}

/// What a thread was doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Doing {
    Running,
    /// Runnable, without a CPU.
    Queued,
    Blocked,
    /// Blocked for want of work.
    Idle,
}

/// Nanoseconds of thread time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Times {
    pub running_ns: u64,
    pub queued_ns: u64,
    pub blocked_ns: u64,
    pub idle_ns: u64,
}

impl Times {
    #[inline]
    pub fn add(&mut self, doing: Doing, ns: u64) {
        let total = match doing {
            Doing::Running => &mut self.running_ns,
            Doing::Queued => &mut self.queued_ns,
            Doing::Blocked => &mut self.blocked_ns,
            Doing::Idle => &mut self.idle_ns,
        };
        *total = total.saturating_add(ns);
    }

    pub fn merge(&mut self, other: &Times) {
        self.add(Doing::Running, other.running_ns);
        self.add(Doing::Queued, other.queued_ns);
        self.add(Doing::Blocked, other.blocked_ns);
        self.add(Doing::Idle, other.idle_ns);
    }

    /// All but the idle time.
    pub fn busy_ns(&self) -> u64 {
        self.running_ns.saturating_add(self.queued_ns).saturating_add(self.blocked_ns)
    }
}

impl Deref for View {
    type Target = NamedProfile;

    #[inline(always)]
    fn deref(&self) -> &NamedProfile {
        &self.named
    }
}

impl DerefMut for View {
    fn deref_mut(&mut self) -> &mut NamedProfile {
        &mut self.named
    }
}

impl View {
    /// With the events that passed the filter.
    pub fn into_profile(self) -> Profile {
        self.named.profile
    }

    pub(crate) fn unfiltered(profile: Profile) -> View {
        let (filter, unfiltered_requests, lifetimes, idle, processes) = Default::default();
        View { named: NamedProfile::new(profile), filter, unfiltered_requests, lifetimes, idle, processes }
    }

    /// Call it before leaving any out of the profile.
    pub(crate) fn remember_requests(&mut self) {
        self.unfiltered_requests.get_or_insert_with(|| self.named.profile.requests.unordered().collect());
    }

    pub(crate) fn all_requests(&self) -> &Requests {
        self.unfiltered_requests.as_ref().unwrap_or(&self.profile.requests)
    }

    /// Among all that were kept. Ids are used again, so it takes a time to tell which request one means.
    #[inline(always)]
    pub(crate) fn find_request(&self, pid: u32, activity: Activity, during: &Range<u64>) -> Option<RequestHead> {
        let (Activity::Id(id), all) = (activity, self.all_requests()) else { return None };
        self.lifetimes().find(all, pid, id, during)
    }

    #[inline]
    pub(crate) fn lifetimes(&self) -> &Lifetimes {
        self.lifetimes.get_or_init(|| Lifetimes::of(self.all_requests()))
    }

    #[inline]
    pub(crate) fn idle(&self) -> &Idle {
        self.idle.get_or_init(|| Idle::find(self, self.all_requests()))
    }

    /// The name of its process.
    pub fn process_of(&self, request: &Request) -> Option<&str> {
        let names = || self.profile.threads().map(|(_, thread)| (thread.pid, thread.process)).collect();
        let by_pid = || self.processes.get_or_init(names).get(&request.pid).map(|&name| self.profile.string(name));
        self.profile.program_of(request.name).or_else(by_pid)
    }

    /// The name of the request that the event's thread was working for.
    pub fn request_of(&self, event: &Event) -> Option<&str> {
        self.lifetime_of(event).map(|lifetime| self.profile.string(lifetime.name))
    }

    /// That of the thread that ended the wait, at that moment.
    pub fn request_of_waker(&self, event: &Event) -> Option<&str> {
        let (wait, waker) = event.wait().and_then(|wait| Some((wait, wait.waker?)))?;
        let woken_ns = event.time_ns.saturating_add(wait.duration_ns.saturating_sub(wait.queued_ns.unwrap_or(0)));
        self.request_at(self.profile.thread(waker.thread?).pid, waker.activity, &(woken_ns..woken_ns))
    }

    #[inline(always)]
    pub(crate) fn lifetime_of(&self, event: &Event) -> Option<RequestHead> {
        self.find_request(self.profile.thread(event.thread).pid, event.activity, &(event.time_ns..event.end_ns()))
    }

    pub(crate) fn request_at(&self, pid: u32, activity: Activity, during: &Range<u64>) -> Option<&str> {
        self.find_request(pid, activity, during).map(|lifetime| self.profile.string(lifetime.name))
    }

    /// In time order.
    pub fn events(&self) -> impl ExactSizeIterator<Item = Event> + DoubleEndedIterator + Clone {
        self.profile.events.iter()
    }

    /// For sums, which need no order. It is faster.
    pub fn unordered_events(&self) -> impl Iterator<Item = Event> {
        self.profile.events.unordered()
    }

    #[inline(always)]
    pub fn is_idle(&self, event: &Event) -> bool {
        self.idle().contains(&self.profile, event)
    }

    /// The part of a wait's weight in which it was throttled.
    #[inline(always)]
    pub fn throttled(&self, event: &Event) -> Option<(Quota, u64)> {
        let wait = event.wait()?;
        Some((wait.throttled?.quota, scale(event.weight_ns, wait.throttled_ns(), wait.duration_ns)))
            .filter(|&(_, ns)| ns > 0)
    }

    /// The quota that caused most of this [part](View::parts) of an event.
    pub fn quota_behind(&self, event: &Event, doing: Doing) -> Option<Quota> {
        let wait = event
            .wait()
            .filter(|wait| doing == Doing::Queued && wait.throttled_ns() > wait.queued_ns.unwrap_or(0) / 2)?;
        wait.throttled.map(|throttled| throttled.quota)
    }

    /// The trace that the event's thread was working for, by its activity or by its request's `traceparent`.
    pub fn trace_of(&self, event: &Event) -> Option<Trace> {
        match event.activity {
            Activity::Trace(id) => Some(Trace { id, span: [0; 8] }),
            _ => self.all_requests().get(self.lifetime_of(event).filter(|head| head.has_trace)?.place).trace,
        }
    }

    /// The event's weight by what the thread was doing: a wait ends with its time in the run queue.
    #[inline(always)]
    pub fn parts(&self, event: &Event) -> impl Iterator<Item = (Doing, u64)> + use<> {
        let parts = match event.wait() {
            None => [(Doing::Running, event.weight_ns), (Doing::Queued, 0)],
            Some(wait) => {
                let queued = scale(event.weight_ns, wait.queued_ns.unwrap_or(0), wait.duration_ns);
                let blocked = if self.is_idle(event) { Doing::Idle } else { Doing::Blocked };
                [(blocked, event.weight_ns - queued), (Doing::Queued, queued)]
            }
        };
        parts.into_iter().filter(|&(_, ns)| ns > 0)
    }
}

#[inline]
pub(crate) fn add<K: Eq + Hash>(totals: &mut FxHashMap<K, u64>, key: K, ns: u64) {
    match totals.get_mut(&key) {
        Some(total) => *total = total.saturating_add(ns),
        None => _ = totals.insert(key, ns),
    }
}

/// `amount` times `part` over `whole`.
#[inline]
pub(crate) fn scale(amount: u64, part: u64, whole: u64) -> u64 {
    match amount.checked_mul(part) {
        Some(product) => product / whole.max(1),
        None => (u128::from(amount) * u128::from(part) / u128::from(whole.max(1))) as u64,
    }
}

/// A pool's threads differ only in a final number, and count as one.
pub fn thread_family(name: &str) -> &str {
    name.trim_end_matches(|c: char| c.is_ascii_digit())
}
