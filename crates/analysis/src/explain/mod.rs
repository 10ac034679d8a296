//! Why a request took as long as it did.

mod cause;
pub(crate) mod explanation;
mod history;
mod merge;
mod split;
pub(crate) mod tail;
mod timeline;

use std::cell::OnceCell;

use cause::Culprit;
use dawdle_profile::{Request, ThreadId};
use explanation::{Explanation, Part, PartKind, Site};
use history::Histories;
use merge::{Likenesses, Merged, merge};
use rustc_hash::FxHashMap;
use timeline::{Piece, Timelines};

use crate::{
    requests::summary::{RequestFacts, slowest},
    view::View,
};

/// Causes are followed for this many of the largest pieces; the rest are lumped together without one.
const MAX_TRACED_PIECES: usize = 1000;

/// Which requests to explain. Only those that the recorder kept can be.
#[derive(Clone, Copy, Debug)]
pub enum Choice {
    Activity(u64),
    Slowest,
    SlowerThan(u64),
}

struct Explainer<'a> {
    timelines: Timelines<'a>,
    likenesses: Likenesses,
    histories: OnceCell<Histories<'a>>,
    /// By tid, under its latest name.
    threads: FxHashMap<u32, ThreadId>,
}

/// Up to `most` of the chosen requests, the slowest first, and how many were chosen.
pub fn explain(view: &View, choice: Choice, most: usize) -> (Vec<Explanation>, usize) {
    let is_chosen = |request: &Request| match choice {
        Choice::Activity(id) => request.activity == id,
        Choice::Slowest => true,
        Choice::SlowerThan(ns) => request.latency_ns > ns,
    };
    let (chosen, mut explainer) = (|| view.profile.requests.unordered().filter(is_chosen), Explainer::new(view));
    (slowest(chosen(), most).iter().map(|request| explainer.explain(request)).collect(), chosen().count())
}

/// For explaining requests one by one.
pub fn explainer(view: &View) -> impl FnMut(&Request) -> Explanation {
    let mut explainer = Explainer::new(view);
    move |request| explainer.explain(request)
}

impl<'a> Explainer<'a> {
    fn new(view: &'a View) -> Self {
        let threads = view.events().map(|event| (view.profile.thread(event.thread).tid, event.thread)).collect();
        Explainer {
            timelines: Timelines::new(view),
            likenesses: Likenesses::default(),
            histories: OnceCell::new(),
            threads,
        }
    }

    fn explain(&mut self, request: &Request) -> Explanation {
        let view = self.timelines.view;
        let pieces = split::split(&self.timelines, request);
        let keyed = self
            .attribute(pieces)
            .into_iter()
            .map(|(key, piece)| ((key, piece.tid.filter(|_| !piece.kind.is_on_no_thread())), piece));
        let part = |(((_, culprit), _), merged): &(((_, Option<Culprit>), _), Merged)| {
            self.part(merged, culprit.is_some(), Some(request))
        };
        let mut parts: Vec<Part> = merge(keyed).iter().map(part).collect();
        parts.retain(|part| part.ns > 0);
        let typical_ns = view.profile.latencies.get(&request.name).map(|latencies| latencies.percentile(50.0));
        Explanation { request: RequestFacts::of(request, &view.profile), typical_ns, parts }
    }

    /// Each piece with what it is like, and whose doing it is.
    fn attribute(&mut self, mut pieces: Vec<Piece>) -> Vec<((merge::Likeness, Option<Culprit>), Piece)> {
        pieces.retain(|piece| piece.ns > 0.0);
        let has_cause = |piece: &Piece| !matches!(piece.kind, PartKind::Cpu | PartKind::Unknown);
        pieces.sort_by(|a, b| has_cause(b).cmp(&has_cause(a)).then(b.ns.total_cmp(&a.ns)));
        let key = |(rank, piece): (usize, Piece)| {
            let mut culprit =
                || self.cause(&piece, &mut Vec::new()).map(|cause| Culprit::of(&cause)).unwrap_or_default();
            let culprit = (rank < MAX_TRACED_PIECES && has_cause(&piece)).then(&mut culprit);
            ((self.likenesses.of(self.timelines.view, &piece), culprit), piece)
        };
        pieces.into_iter().enumerate().map(key).collect()
    }

    fn part(&mut self, merged: &Merged, is_traced: bool, request: Option<&Request>) -> Part {
        let (view, piece) = (self.timelines.view, &merged.example);
        let tid = piece.tid.filter(|_| !piece.kind.is_on_no_thread());
        let wakes =
            request.filter(|_| piece.kind == PartKind::Unscheduled).into_iter().flat_map(|request| &request.wakes);
        let wake = wakes.into_iter().find(|wake| (piece.range.start..=piece.range.end).contains(&wake.time_ns));
        let woken_by = wake
            .and_then(|wake| self.meanwhile(wake.tid, &(piece.range.start..wake.time_ns), &mut Vec::new()))
            .map(Box::new);
        Part {
            kind: piece.kind,
            ns: merged.ns.round() as u64,
            exact: merged.is_exact,
            samples: merged.samples,
            tid,
            thread: tid
                .and_then(|tid| Some(view.profile.string(view.profile.thread(*self.threads.get(&tid)?).name).into())),
            site: Site::of(view, piece.event.map(|event| event.stack), piece.event),
            cause: is_traced.then(|| self.cause(piece, &mut Vec::from_iter(tid))).flatten(),
            woken_by,
            spans: merged.spans.iter().filter(|span| !span.is_empty()).cloned().collect(),
        }
    }
}
