//! What a group's slow requests spend time on that its typical ones do not.

use std::collections::BTreeMap;

use dawdle_profile::{Latencies, Outcome, RequestHead, StringId};
use serde::Serialize;

use super::{
    explainer::Explainer,
    explanation::Part,
    merge::{Likeness, merge},
    piece::Piece,
    split::split,
};
use crate::view::View;

/// Typical requests are those between these percentiles.
const TYPICAL: (f64, f64) = (40.0, 60.0);
/// About so many requests stand for the slow ones, and so many for the typical ones.
const MOST_EXAMINED: usize = 300;
const MOST_WITH_CAUSES: usize = 50;
/// A percentile is the middle of a bucket, and a request of just that latency may be this far from it.
const BUCKET_SLACK: f64 = 0.005;

#[derive(Debug, Serialize)]
pub struct Tail {
    pub name: String,
    /// As in a [`RequestGroup`](crate::RequestGroup).
    pub count: Option<u64>,
    pub seen: u64,
    pub typical_ns: u64,
    pub tail_ns: u64,
    /// How much longer the mean request of the tail takes than the mean typical one.
    pub excess_ns: u64,
    /// What it has less of than the typical one. The parts add up to the excess plus this.
    pub less_ns: u64,
    /// How many requests of the tail were looked at.
    pub examined: usize,
    pub parts: Vec<Part>,
}

/// The groups whose tails lose the most time in all come first.
pub fn tail(view: &View, percentile: f64) -> Vec<Tail> {
    tail_in_brief(view, percentile, usize::MAX)
}

/// With only the largest parts of each, which is quicker.
pub fn tail_in_brief(view: &View, percentile: f64, most_parts: usize) -> Vec<Tail> {
    let (mut explainer, mut by_name) = (Explainer::new(view), BTreeMap::<StringId, Vec<u32>>::new());
    for request in view.profile.requests.heads().filter(|request| request.outcome == Outcome::Done) {
        by_name.entry(request.name).or_default().push(request.place);
    }
    let of_group = |(name, requests): (StringId, Vec<u32>)| {
        Some(explainer.tail(
            &view.profile.group_title(name),
            view.profile.latencies.get(&name)?,
            &Vec::from_iter(requests.iter().map(|&place| view.profile.requests.head(place))),
            percentile,
            most_parts,
        ))
    };
    let mut tails: Vec<Tail> = by_name.into_iter().filter_map(of_group).collect();
    tails.sort_by_key(|tail| std::cmp::Reverse(u128::from(tail.excess_ns) * u128::from(tail.seen)));
    tails
}

/// Those in the fair sample with their weights; if it has none, the others, which were kept for being slow or sampled.
fn weighted(requests: &[RequestHead], from_ns: u64, to_ns: u64) -> Vec<(RequestHead, f64)> {
    let range = from_ns as f64 * (1.0 - BUCKET_SLACK)..=to_ns as f64 * (1.0 + BUCKET_SLACK);
    let within = || requests.iter().copied().filter(|request| range.contains(&(request.latency_ns as f64)));
    let fair: Vec<_> =
        within().filter(|request| request.weight > 0).map(|request| (request, request.weight.into())).collect();
    if fair.is_empty() { within().map(|request| (request, 1.0)).collect() } else { fair }
}

/// The requests' times are laid end to end, and those that lie under evenly spaced points stand for the rest. One
/// that has much of the time is so always kept. The weights become shares of all the requests.
fn thinned(requests: Vec<(RequestHead, f64)>) -> Vec<(RequestHead, f64)> {
    let time = |(request, weight): &(RequestHead, f64)| request.latency_ns.max(1) as f64 * weight;
    let (count, total): (f64, f64) = (requests.iter().map(|it| it.1).sum(), requests.iter().map(time).sum());
    let step = if requests.len() > MOST_EXAMINED { total / MOST_EXAMINED as f64 } else { 0.0 };
    let mut passed = step / 2.0;
    let keep = |it: (RequestHead, f64)| {
        if time(&it) >= step {
            return Some((it.0, it.1 / count));
        }
        passed += time(&it);
        (passed >= step).then(|| {
            passed -= step;
            (it.0, it.1 * step / time(&it) / count)
        })
    };
    requests.into_iter().filter_map(keep).collect()
}

impl Explainer<'_> {
    fn tail(
        &mut self,
        name: &str,
        latencies: &Latencies,
        requests: &[RequestHead],
        percentile: f64,
        most_parts: usize,
    ) -> Tail {
        let tail_ns = latencies.percentile(percentile);
        let slow = thinned(weighted(requests, tail_ns, u64::MAX));
        let typical = weighted(requests, latencies.percentile(TYPICAL.0), latencies.percentile(TYPICAL.1));
        let (slow_pieces, usual_pieces) = (self.mean(&slow), self.mean(&thinned(typical)));
        let total = |pieces: &[Piece]| pieces.iter().map(|piece| piece.ns).sum::<f64>();
        let excess_ns = (total(&slow_pieces) - total(&usual_pieces)) as u64;
        let (in_tail, usual) = (self.totals(&slow_pieces), self.totals(&usual_pieces));
        let less = usual.iter().map(|(likeness, ns)| (ns - in_tail.get(likeness).unwrap_or(&0.0)).max(0.0));
        let less_ns = less.sum::<f64>() as u64;
        // What typical requests have too comes off each cause in proportion.
        let mut extra = merge(self.attribute(slow_pieces));
        extra.iter_mut().for_each(|((likeness, _), merged)| {
            merged.ns *= 1.0 - usual.get(likeness).unwrap_or(&0.0) / in_tail[likeness]
        });
        extra.retain(|(_, merged)| merged.ns >= 1.0);
        extra.sort_by(|a, b| b.1.ns.total_cmp(&a.1.ns));
        extra.truncate(most_parts);
        let parts = extra
            .iter()
            .enumerate()
            .map(|(rank, ((_, culprit), merged))| Part {
                tid: None,
                thread: None,
                exact: false,
                ..self.part(merged, culprit.is_some() && rank < MOST_WITH_CAUSES, &[])
            })
            .collect();
        Tail {
            name: name.into(),
            count: (!self.view.profile.counters.has_unseen_requests()).then(|| latencies.count()),
            seen: latencies.count(),
            typical_ns: latencies.percentile(50.0),
            tail_ns,
            excess_ns,
            less_ns,
            examined: slow.len(),
            parts,
        }
    }

    /// The pieces of the mean request.
    fn mean(&self, requests: &[(RequestHead, f64)]) -> Vec<Piece> {
        let scaled = |&(request, share): &(RequestHead, f64)| {
            split(&self.evidence.timelines, &self.view.profile.requests.get(request.place), &(0..u64::MAX))
                .into_iter()
                .map(move |piece| Piece { ns: piece.ns * share, ..piece })
        };
        requests.iter().flat_map(scaled).collect()
    }

    fn totals(&mut self, pieces: &[Piece]) -> BTreeMap<Likeness, f64> {
        let mut totals = BTreeMap::new();
        pieces.iter().for_each(|piece| *totals.entry(self.likenesses.of(self.view, piece)).or_default() += piece.ns);
        totals
    }
}
