//! Why a request took as long as it did. `docs/reference/explain.md` has the rules.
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

use dawdle_profile::{Request, RequestHead};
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
    let requests = &view.profile.requests;
    let is_chosen = |head: &RequestHead| match choice {
        Choice::Activity(id) => head.activity == id,
        Choice::Trace(id) => head.has_trace && requests.get(head.place).trace.is_some_and(|trace| trace.id == id),
        Choice::Slowest => true,
        Choice::SlowerThan(ns) => head.latency_ns > ns,
    };
    let all = || requests.heads().filter(is_chosen);
    let callers = FxHashSet::from_iter(all().filter(|head| head.has_calls).map(|head| head.id));
    let is_inside =
        |head: &RequestHead| head.has_parent && requests.get(head.place).parent.is_some_and(|it| callers.contains(&it));
    let (mut explainer, mut count) = (Explainer::new(view), 0);
    let slowest = slowest(all().filter(|head| !is_inside(head)).inspect(|_| count += 1), most);
    (slowest.iter().map(|head| explainer.explain(&requests.get(head.place))).collect(), count)
}

/// For explaining requests one by one.
pub fn explainer(view: &View) -> impl FnMut(&Request) -> Explanation {
    let mut explainer = Explainer::new(view);
    move |request| explainer.explain(request)
}
