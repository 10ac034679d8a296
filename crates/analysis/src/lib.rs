//! Profile in, plain data and sentences out.
//!
//! A [`View`] is a profile after a [`Filter`], with its functions told apart and its idle waits known. `sums` makes rows of
//! it, `requests` latencies, `explain` the story of one request, and `diff` compares two views.
//!
//! It must not print, or know how events are captured or which backend a profile came from.
//!
//! This crate is a part of the `dawdle` command, and promises no stable API.
#![forbid(unsafe_code)]

mod diff;
mod explain;
mod filter;
#[cfg(test)]
mod made_up;
mod parallel;
mod requests;
mod stacks;
mod stats;
mod sums;
mod view;
pub mod words;

pub use diff::{
    Diff, Per, Recording, Regression, diff,
    noise::{Change, Tallies, Verdict},
    rows::{FunctionChange, RequestChange},
    side::Side,
    stack::DiffStack,
};
pub use explain::{
    Choice,
    command::explain_command,
    explain, explainer,
    explanation::{CallFacts, Explanation, Part, PartKind, Reason, Site},
    roll_up::roll_up,
    stalls::{Diagnosis, Stall, diagnose},
    tail::{Tail, tail, tail_in_brief},
};
pub use filter::{
    choice::{EventKind, Filter, IdleWaits},
    misses::Miss,
};
pub use requests::summary::{RequestFacts, RequestGroup, RequestSummary, requests};
pub use stacks::subject::{Awaited, WaitedOn};
pub use stats::{Probes, Stats, Unnamed, stats};
pub use sums::{
    calls::{Call, Direction, Function, NoFunction},
    group::Group,
    grouping::{By, group},
    overview::{Cause, Overview, Row, Throttling, overview},
    pauses::{Pauses, pauses},
};
pub use view::{Doing, Times, View, thread_family};
