//! Why a request took as long as it did. `docs/explain.md` has the rules.
//!
//! `split` cuts a request into pieces, each with an edge. `turns` and `evidence` follow an edge back to the pieces of
//! other threads, and `cause` picks the largest of those and goes on from there. The `explainer` adds like pieces up.

mod cause;
pub(crate) mod command;
mod evidence;
mod explainer;
pub(crate) mod explanation;
mod history;
mod merge;
mod piece;
pub(crate) mod roll_up;
mod split;
pub(crate) mod stalls;
pub(crate) mod tail;
#[cfg(test)]
mod tests;
mod timeline;
mod turns;

use dawdle_profile::Request;
use explainer::Explainer;
use explanation::Explanation;
use rustc_hash::FxHashSet;

use crate::{requests::summary::slowest, view::View};

/// Which requests to explain. Only those that the recorder kept can be.
#[derive(Clone, Copy, Debug)]
pub enum Choice {
    Activity(u64),
    Trace([u8; 16]),
    Slowest,
    SlowerThan(u64),
}

/// Up to `most` of the chosen requests, the slowest first, and how many were chosen. One whose parent is chosen is
/// told inside that.
pub fn explain(view: &View, choice: Choice, most: usize) -> (Vec<Explanation>, usize) {
    let is_chosen = |request: &Request| match choice {
        Choice::Activity(id) => request.activity == id,
        Choice::Trace(id) => request.trace.is_some_and(|trace| trace.id == id),
        Choice::Slowest => true,
        Choice::SlowerThan(ns) => request.latency_ns > ns,
    };
    let all = || view.profile.requests.unordered().filter(is_chosen);
    let callers = FxHashSet::from_iter(all().filter(|request| !request.calls.is_empty()).map(|request| request.id));
    let chosen = || all().filter(|request| request.parent.is_none_or(|parent| !callers.contains(&parent)));
    let mut explainer = Explainer::new(view);
    (slowest(chosen(), most).iter().map(|request| explainer.explain(request)).collect(), chosen().count())
}

/// For explaining requests one by one.
pub fn explainer(view: &View) -> impl FnMut(&Request) -> Explanation {
    let mut explainer = Explainer::new(view);
    move |request| explainer.explain(request)
}
