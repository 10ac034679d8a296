//! Requests by name, and the slowest of them.

use std::{cmp::Reverse, collections::BTreeMap};

use dawdle_profile::{Activity, Latencies, Profile, Request, RequestHead, RequestSource, StringId, counter};
use serde::Serialize;

use crate::view::View;

#[derive(Debug, Serialize)]
pub struct RequestSummary {
    pub groups: Vec<RequestGroup>,
    /// Those that never ended are among them.
    pub slowest: Vec<RequestFacts>,
    /// Calls that made no sense or passed a limit, by kind.
    pub faults: BTreeMap<String, u64>,
}

/// Every request of one name that was done.
#[derive(Debug, Serialize)]
pub struct RequestGroup {
    pub name: String,
    /// With its program, where another has a group of that name.
    #[serde(skip)]
    pub title: String,
    /// For requests from sockets, whose groups are each one program's.
    pub process: Option<String>,
    /// Of those seen.
    pub errors: u64,
    /// `None` if the probes were out for a part of the time.
    pub count: Option<u64>,
    /// How many the other figures are of.
    pub seen: u64,
    /// The filters split the requests of this name, so the figures are worked out from a sample.
    pub estimated: bool,
    pub p50_ns: u64,
    pub p90_ns: u64,
    pub p99_ns: u64,
    pub p999_ns: u64,
    pub max_ns: u64,
    pub histogram: Vec<Bar>,
}

/// The requests that took from `from_ns` to twice that.
#[derive(Debug, Serialize)]
pub struct Bar {
    pub from_ns: u64,
    pub count: u64,
}

#[derive(Clone, Debug, Serialize)]
pub struct RequestFacts {
    /// Unique in the profile.
    pub id: String,
    pub parent: Option<String>,
    pub source: Option<&'static str>,
    pub pid: u32,
    pub process: Option<String>,
    pub status: Option<String>,
    pub trace_id: Option<String>,
    pub activity: String,
    pub name: String,
    pub start_ns: u64,
    pub offset_ns: u64,
    pub latency_ns: u64,
    pub outcome: &'static str,
}

impl RequestFacts {
    pub(crate) fn of(request: &Request, view: &View) -> RequestFacts {
        let profile = &view.profile;
        RequestFacts {
            process: view.process_of(request).map(String::from),
            status: Some(profile.string(request.status).to_owned()).filter(|status| !status.is_empty()),
            trace_id: request.trace.and_then(|trace| Activity::Trace(trace.id).text()),
            id: request.id.0.to_string(),
            parent: request.parent.map(|parent| parent.0.to_string()),
            source: (request.source != RequestSource::Unknown).then(|| request.source.word()),
            pid: request.pid,
            activity: request.activity.to_string(),
            name: profile.string(request.name).into(),
            start_ns: request.start_ns,
            offset_ns: request.start_ns.saturating_sub(profile.info.start_ns),
            latency_ns: request.latency_ns,
            outcome: request.outcome.word(),
        }
    }
}

/// The slowest first. No more than twice `count` are held at a time.
pub(crate) fn slowest(requests: impl Iterator<Item = RequestHead>, count: usize) -> Vec<RequestHead> {
    let cut = |kept: &mut Vec<RequestHead>| {
        kept.sort_by_key(|request| (Reverse(request.latency_ns), request.start_ns, request.pid, request.activity));
        kept.truncate(count);
    };
    let (mut kept, mut least_ns) = (Vec::new(), 0);
    for request in requests {
        if request.latency_ns >= least_ns {
            kept.push(request);
        }
        if kept.len() / 2 > count {
            cut(&mut kept);
            least_ns = kept.last().map_or(u64::MAX, |last| last.latency_ns);
        }
    }
    cut(&mut kept);
    kept
}

/// The groups with the most requests come first.
pub fn requests(view: &View, slowest_count: usize) -> RequestSummary {
    let profile = &view.profile;
    let mut groups: Vec<_> =
        profile.latencies.iter().map(|(&name, latencies)| group(profile, name, latencies)).collect();
    groups.sort_by_key(|group| Reverse(group.seen));
    let slowest = slowest(profile.requests.heads(), slowest_count);
    RequestSummary {
        groups,
        slowest: slowest.iter().map(|head| RequestFacts::of(&profile.requests.get(head.place), view)).collect(),
        faults: profile.counters.group(counter::REQUEST_FAULTS).map(|(word, count)| (word.into(), count)).collect(),
    }
}

fn group(profile: &Profile, name: StringId, latencies: &Latencies) -> RequestGroup {
    let mut bars = BTreeMap::<u64, u64>::new();
    for (ns, count) in latencies.counts() {
        let bar = bars.entry(1 << (ns | 1).ilog2()).or_default();
        *bar = bar.saturating_add(count);
    }
    let [p50_ns, p90_ns, p99_ns, p999_ns] = [50.0, 90.0, 99.0, 99.9].map(|percent| latencies.percentile(percent));
    let histogram = bars.into_iter().map(|(from_ns, count)| Bar { from_ns, count }).collect();
    RequestGroup {
        name: profile.string(name).into(),
        title: profile.group_title(name).into(),
        process: profile.program_of(name).map(String::from),
        errors: latencies.errors,
        count: (!profile.counters.has_unseen_requests()
            || profile.program_of(name).is_some() && profile.counters.get(counter::SOCKETS_SKIPPED_NS) == 0)
            .then(|| latencies.count()),
        seen: latencies.count(),
        estimated: latencies.is_estimate,
        p50_ns,
        p90_ns,
        p99_ns,
        p999_ns,
        max_ns: latencies.max_ns,
        histogram,
    }
}
