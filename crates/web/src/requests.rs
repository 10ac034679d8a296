//! Requests: their names, a sample that stands for them all, and those that the page can explain.

use std::{cmp::Reverse, collections::BTreeMap};

use dawdle_analysis::{View, tail_in_brief};
use dawdle_profile::{RequestHead, StringId};
use serde::Serialize;

use crate::{
    explained::{Explained, MOST_PARTS, Tail},
    stacks::{FrameKind, Stacks},
    thinning::Thinner,
};

const CLOUD_POINTS: u64 = 30_000;
const MOST_EXPLAINED: usize = 1500;
/// These are explained, whatever else is.
const SLOWEST: usize = 200;
/// Explanations stop here, in bytes of JSON, so that they leave room for the events.
const MOST_EXPLAINED_BYTES: usize = 6_000_000;
const PERCENTILES: [f64; 2] = [99.0, 99.9];
const MOST_TAILS: usize = 100;

#[derive(Serialize)]
pub(super) struct Requests {
    groups: Vec<Group>,
    /// A filter chose them, so the groups come from a sample.
    is_estimate: bool,
    /// The probes were out for a part of the time.
    has_unseen: bool,
    cloud: Cloud,
    explained: Vec<Explained>,
    tails: Vec<Tails>,
    faults: BTreeMap<String, u64>,
}

#[derive(Serialize)]
struct Group {
    name: u32,
    count: u64,
    latencies: [u64; 3],
}

#[derive(Default, Serialize)]
struct Cloud {
    steps: Vec<u64>,
    latencies: Vec<u64>,
    names: Vec<u32>,
    weights: Vec<u64>,
}

#[derive(Serialize)]
struct Tails {
    percentile: f64,
    groups: Vec<Tail>,
}

/// A name and a doubling of latency. Each gets its share of the room, so that the rare and slow are never crowded out.
type Stratum = (StringId, u32);

fn stratum(request: &RequestHead) -> Stratum {
    (request.name, (request.latency_ns | 1).ilog2())
}

impl Requests {
    pub fn of(view: &View, stacks: &mut Stacks) -> Option<Requests> {
        let mut chosen = Vec::from_iter(view.profile.requests.heads());
        chosen.sort_unstable_by_key(|request| (request.start_ns, request.pid, request.activity));
        if chosen.is_empty() {
            return None;
        }
        let summary = dawdle_analysis::requests(view, 0);
        let group = |group: dawdle_analysis::RequestGroup| Group {
            name: stacks.frame(FrameKind::Group, &group.title),
            count: group.seen,
            latencies: [group.p50_ns, group.p99_ns, group.max_ns],
        };
        let groups = summary.groups.into_iter().map(group).collect();
        // Following causes is most of the work of making a page.
        let (explained, tails) = std::thread::scope(|scope| {
            let tails = PERCENTILES
                .map(|percentile| (percentile, scope.spawn(move || tail_in_brief(view, percentile, MOST_PARTS))));
            let explained = explain(view, &chosen, stacks);
            let tails = tails.map(|(percentile, work)| {
                let tails = work.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
                Tails { percentile, groups: tails.iter().take(MOST_TAILS).map(|tail| Tail::of(tail, stacks)).collect() }
            });
            (explained, tails)
        });
        Some(Requests {
            groups,
            is_estimate: view.profile.latencies.values().any(|latencies| latencies.is_estimate),
            has_unseen: view.profile.counters.has_unseen_requests(),
            cloud: cloud(view, &chosen, stacks),
            explained,
            tails: tails.into(),
            faults: summary.faults,
        })
    }
}

/// `requests` are in order of start.
fn cloud(view: &View, requests: &[RequestHead], stacks: &mut Stacks) -> Cloud {
    let fair = || requests.iter().filter(|request| request.weight > 0);
    // The sums of the weights, and of their squares.
    let mut totals = BTreeMap::<Stratum, (u64, u128)>::new();
    for request in fair() {
        let (total, squares) = totals.entry(stratum(request)).or_default();
        (*total, *squares) = (*total + u64::from(request.weight), *squares + u128::from(request.weight).pow(2));
    }
    let each =
        if fair().count() as u64 <= CLOUD_POINTS { u64::MAX } else { CLOUD_POINTS.div_ceil(totals.len() as u64) };
    // Where the recorder kept more for a while, that would look like a burst. So all get the usual weight.
    let threshold = |(total, squares): (u64, u128)| total.div_ceil(each).max((squares / u128::from(total)) as u64);
    let thinner = |((key, sums), seed)| (key, Thinner::new(threshold(sums), seed));
    let mut thinners: BTreeMap<_, _> = totals.into_iter().zip(0..).map(thinner).collect();
    let (mut cloud, mut last) = (Cloud::default(), 0);
    for request in fair() {
        let weight = thinners.get_mut(&stratum(request)).map_or(0, |thinner| thinner.offer(request.weight.into()));
        if weight > 0 {
            let at = request.start_ns.saturating_sub(view.profile.info.start_ns) / 1000;
            let digit = 10u64.pow((request.latency_ns | 1).ilog10().saturating_sub(2));
            cloud.steps.push(at - std::mem::replace(&mut last, at));
            cloud.latencies.push((request.latency_ns + digit / 2) / digit * digit);
            cloud.names.push(stacks.frame(FrameKind::Group, &view.profile.group_title(request.name)));
            cloud.weights.push(weight);
        }
    }
    cloud
}

/// The slowest, and then one of each stratum in turn, spread over time. The slowest come first in the result.
fn explain(view: &View, requests: &[RequestHead], stacks: &mut Stacks) -> Vec<Explained> {
    let mut by_latency = Vec::from_iter(requests);
    by_latency.sort_by_key(|request| Reverse(request.latency_ns));
    let (slowest, rest) = by_latency.split_at(SLOWEST.min(requests.len()));
    let mut strata = BTreeMap::<Stratum, Vec<&RequestHead>>::new();
    rest.iter().for_each(|request| strata.entry(stratum(request)).or_default().push(request));
    let mut turns = Vec::new();
    let most_of_each = MOST_EXPLAINED.div_ceil(strata.len().isqrt().max(1));
    for members in strata.values_mut() {
        members.sort_by_key(|request| request.start_ns);
        // By reversed bits, any first few times are evenly spread. Each takes the nearest request that is left.
        let (first, last) = (members[0].start_ns, members[members.len() - 1].start_ns);
        for turn in 0..members.len().min(most_of_each) {
            let share = (turn as u32).reverse_bits().wrapping_add(u32::MAX / 3);
            let wanted = first + ((u128::from(last - first) * u128::from(share)) >> 32) as u64;
            let at = members.partition_point(|request| request.start_ns < wanted).min(members.len() - 1);
            turns.push((turn, members.remove(at)));
        }
    }
    turns.sort_by_key(|&(turn, request)| (turn, Reverse(request.latency_ns)));

    let (mut explain, mut explained, mut bytes) = (dawdle_analysis::explainer(view), Vec::new(), 0);
    for request in slowest.iter().copied().chain(turns.into_iter().map(|(_, request)| request)).take(MOST_EXPLAINED) {
        let request = view.profile.requests.get(request.place);
        let one = Explained::of(&request.stints, &view.profile.group_title(request.name), &explain(&request), stacks);
        bytes += serde_json::to_vec(&one).map_or(0, |json| json.len());
        explained.push(one);
        if bytes > MOST_EXPLAINED_BYTES {
            break;
        }
    }
    explained.sort_by_key(|request| Reverse(request.latency));
    explained
}
