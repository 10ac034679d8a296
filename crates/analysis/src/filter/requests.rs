//! Choosing requests, and keeping their counts and percentiles true to the choice.

use std::collections::BTreeMap;

use dawdle_profile::{Event, Latencies, Outcome, Profile, Request, StringId};
use rustc_hash::FxHashSet;

use super::{
    Matcher,
    choice::{Filter, IdleWaits},
    contains_any,
};
use crate::view::View;

impl Filter {
    /// By what is known of a request itself: its name, id, process, threads and time.
    pub(crate) fn apply_to_requests(&self, view: &mut View) {
        let lists = [&self.requests, &self.activities, &self.processes, &self.threads];
        let is_open = lists.iter().all(|list| list.is_empty()) && self.pids.is_empty();
        if view.profile.requests.is_empty() || is_open && (self.from_ns, self.to_ns) == (None, None) {
            return;
        }
        view.remember_requests();
        let (matcher, profile) = (Matcher::new(self, &view.profile), &mut view.profile);
        let threads = || profile.threads().map(|(_, thread)| thread);
        let pids: FxHashSet<u32> =
            threads().filter(|thread| self.allows_process(profile, thread)).map(|thread| thread.pid).collect();
        let tids: FxHashSet<u32> =
            threads().filter(|thread| self.allows_thread(profile, thread)).map(|thread| thread.tid).collect();
        // A thread that was never sampled has only its id.
        let is_meant = |tid: u32| tids.contains(&tid) || self.threads.iter().any(|wanted| wanted.parse() == Ok(tid));
        let keep = |request: &Request| {
            matcher.allows_request(request.name)
                && matcher.allows_activity(dawdle_profile::Activity::Id(request.activity))
                && (self.pids.is_empty() || self.pids.contains(&request.pid))
                && (self.processes.is_empty() || pids.contains(&request.pid))
                && (self.threads.is_empty() || request.stints.iter().any(|stint| is_meant(stint.tid)))
                && (request.start_ns < matcher.range.end && request.end_ns() >= matcher.range.start)
        };
        choose(profile, keep, !self.activities.is_empty());
        let mut latencies = std::mem::take(&mut profile.latencies);
        latencies.retain(|&name, _| self.requests.is_empty() || contains_any(profile.string(name), &self.requests));
        profile.latencies = latencies;
    }

    /// By the rest of the filter: those in which such an event was recorded.
    pub(crate) fn apply_to_requests_by_events(&self, view: &mut View) {
        let Filter { kind, states, functions, labels, idle, .. } = self.clone();
        let of_events = Filter { kind, states, functions, labels, ..Filter::default() };
        if of_events == Filter::default() && idle != IdleWaits::Only {
            return;
        }
        let mut allows = self.of_events(view);
        let key = |event: Event| view.lifetime_of(&event).map(|request| request.id);
        let chosen: FxHashSet<_> =
            view.unordered_events().filter(|event| allows(view, event)).filter_map(key).collect();
        view.remember_requests();
        choose(&mut view.profile, |request| chosen.contains(&request.id), true);
    }
}

#[derive(Default)]
struct Group {
    /// Of the done requests in the file.
    kept: u64,
    has_lost_some: bool,
    /// Of the chosen: each counted once, and by its weight in the fair sample.
    each_once: Latencies,
    weighted: Latencies,
}

/// The file has every request's latency, but only by name. For any other choice, the fair sample gives an estimate,
/// unless the choice `is_of_kept` requests by its nature.
fn choose(profile: &mut Profile, keep: impl Fn(&Request) -> bool, is_of_kept: bool) {
    let mut groups = BTreeMap::<StringId, Group>::new();
    let chosen = profile.requests.unordered().filter_map(|request| {
        let (is_chosen, group) = (keep(&request), groups.entry(request.name).or_default());
        if request.outcome == Outcome::Done {
            (group.kept, group.has_lost_some) = (group.kept + 1, group.has_lost_some || !is_chosen);
            if is_chosen {
                group.each_once.add(request.latency_ns);
                group.weighted.add_sampled(&request);
            }
        }
        let weight = if is_of_kept { 1 } else { request.weight };
        is_chosen.then_some(Request { weight, ..request })
    });
    profile.requests = chosen.collect();
    profile.latencies.retain(|name, latencies| {
        let group = groups.remove(name).unwrap_or_default();
        if is_of_kept || group.kept == latencies.count() {
            *latencies = group.each_once;
        } else if group.has_lost_some {
            *latencies = if group.weighted.count() > 0 { group.weighted } else { group.each_once };
            latencies.is_estimate = true;
        }
        latencies.count() > 0
    });
}
