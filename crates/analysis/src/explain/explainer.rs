//! From pieces to parts.

use std::ops::Range;

use dawdle_profile::{Request, RequestId};

use super::{
    evidence::Evidence,
    explanation::{CallFacts, Culprit, Explanation, Part, PartKind, Site},
    history::Histories,
    merge::{Likeness, Likenesses, Merged, merge},
    piece::{Edge, Piece, length},
    split::split,
    timeline::Timelines,
    turns::Locks,
};
use crate::{parallel::both, requests::summary::RequestFacts, view::View};

/// Causes are followed for this many of the largest pieces; the rest are lumped together without one.
const MAX_TRACED_PIECES: usize = 1000;
/// The same, inside a call.
const MAX_TRACED_IN_CALL: usize = 20;
const MAX_TIERS: usize = 6;

pub(super) struct Explainer<'a> {
    pub view: &'a View,
    pub evidence: Evidence<'a>,
    pub locks: Locks,
    pub likenesses: Likenesses,
    pub histories: Histories<'a>,
    /// How many calls the pieces at hand are inside of.
    tier: usize,
    /// How many causes the piece at hand is the cause of.
    pub depth: usize,
}

impl<'a> Explainer<'a> {
    pub fn new(view: &'a View) -> Self {
        let (locks, likenesses) = Default::default();
        let indexes = || (Timelines::new(view), Histories::of(view), view.lifetimes());
        let ((timelines, histories, _), _) = both(indexes, || view.idle());
        Explainer { view, evidence: Evidence::new(timelines), locks, likenesses, histories, tier: 0, depth: 0 }
    }

    pub fn explain(&mut self, request: &Request) -> Explanation {
        let parts = self.parts(split(&self.evidence.timelines, request, &(0..u64::MAX)), &[]);
        let typical_ns = self.view.profile.latencies.get(&request.name).map(|latencies| latencies.percentile(50.0));
        Explanation::new(RequestFacts::of(request, self.view), typical_ns, parts)
    }

    /// The largest first.
    pub fn parts(&mut self, pieces: Vec<Piece>, chain: &[u32]) -> Vec<Part> {
        let tier = self.tier;
        let by_thread = |(key, piece): (_, Piece)| {
            ((key, piece.tid.filter(|_| tier == 0 && !piece.kind.is_on_no_thread() && piece.call().is_none())), piece)
        };
        let merged = merge(self.attribute(pieces).into_iter().map(by_thread).collect::<Vec<_>>());
        let mut parts = Vec::from_iter(
            merged.iter().map(|(((_, culprit), _), merged)| self.part(merged, culprit.is_some(), chain)),
        );
        parts.retain(|part| part.ns > 0);
        parts
    }

    /// Each piece with what it is like, and whose doing it is.
    pub fn attribute(&mut self, mut pieces: Vec<Piece>) -> Vec<((Likeness, Option<Culprit>), Piece)> {
        let has_cause = |piece: &Piece| !matches!(piece.edge, Edge::None | Edge::Call(..));
        pieces.sort_by(|a, b| has_cause(b).cmp(&has_cause(a)).then(b.ns.total_cmp(&a.ns)));
        let most = if self.tier == 0 { MAX_TRACED_PIECES } else { MAX_TRACED_IN_CALL };
        let key = |(rank, piece): (usize, Piece)| {
            let culprit = match piece.edge {
                Edge::Call(..) | Edge::Throttled(_) => Some(Culprit::default()),
                _ if rank >= most || !has_cause(&piece) => None,
                _ => Some(self.cause(&piece, &mut Vec::new()).map(|cause| Culprit::of(&cause)).unwrap_or_default()),
            };
            ((self.likenesses.of(self.view, &piece), culprit), piece)
        };
        pieces.into_iter().enumerate().map(key).collect()
    }

    pub fn part(&mut self, merged: &Merged, is_traced: bool, chain: &[u32]) -> Part {
        let (view, piece) = (self.view, &merged.example);
        let tid = piece.tid.filter(|_| !piece.kind.is_on_no_thread());
        let thread = piece.event.map(|event| event.thread).or_else(|| self.evidence.timelines.thread(tid?));
        let mut chain = Vec::from_iter(chain.iter().copied().chain(tid));
        let call = self.call_facts(piece, &merged.served, &chain);
        let cause = is_traced.then(|| self.cause(piece, &mut chain)).flatten();
        let share = cause.as_ref().map(|cause| (cause.ns as f64 / length(&piece.range).max(1) as f64).min(1.0));
        Part {
            kind: piece.kind,
            ns: merged.ns.round() as u64,
            exact: merged.is_exact,
            samples: merged.samples,
            pid: thread.and_then(|thread| view.profile.thread(thread).visible_ids().0),
            tid,
            thread: thread.map(|thread| view.profile.string(view.profile.thread(thread).name).into()),
            command: None,
            site: piece
                .parked_in
                .map_or_else(|| Site::of_piece(view, piece.kind, piece.event), |stack| Site::of_park(view, stack)),
            is_ready: piece.edge == Edge::Ready,
            woken_by: cause.clone().filter(|_| matches!(piece.edge, Edge::Woken(_))),
            share: share.unwrap_or(0.0),
            call,
            cause,
            rolled_up: 1,
            spans: merged.spans.iter().filter(|span| !span.is_empty()).cloned().collect(),
        }
    }

    /// `served` has the requests that served calls like the piece's, each with the time that was waited for it.
    pub fn call_facts(
        &mut self,
        piece: &Piece,
        served: &[(RequestId, Range<u64>)],
        chain: &[u32],
    ) -> Option<CallFacts> {
        let Edge::Call(call, count) = piece.edge else { return None };
        let kept = Vec::from_iter(served.iter().filter_map(|(id, range)| Some((self.evidence.request(*id)?, range))));
        let inside = kept.iter().filter(|_| self.tier < MAX_TIERS);
        let pieces = inside.flat_map(|(request, range)| split(&self.evidence.timelines, request, range)).collect();
        self.tier += 1;
        let parts = self.parts(pieces, chain);
        self.tier -= 1;
        let (profile, server) = (&self.view.profile, kept.first().map(|(request, _)| request));
        Some(CallFacts {
            name: profile.string(call.name).into(),
            count,
            peer: profile.string(call.peer).into(),
            pid: server.map(|request| request.pid),
            process: server.and_then(|request| self.view.process_of(request)).map(String::from),
            parts: parts.into_iter().filter(|part| part.kind != PartKind::Unknown || server.is_some()).collect(),
        })
    }
}
