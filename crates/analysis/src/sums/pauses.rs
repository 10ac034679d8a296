//! The times for which a runtime stopped a program's threads.

use std::{cmp::Reverse, collections::BTreeMap, ops::Range};

use dawdle_profile::{StackId, marker};
use rustc_hash::FxHashMap;
use serde::Serialize;

use crate::{
    stacks::origin::{is_collector, pause_of},
    view::View,
};

/// Events that are further apart than so many periods are of two pauses.
const LONGEST_GAP_PERIODS: u64 = 3;

/// All of one kind in one process.
#[derive(Clone, Debug, Serialize)]
pub struct Pauses {
    pub pid: u32,
    pub process: String,
    /// HotSpot's name for what it did at a safepoint, or `garbage collection`.
    pub operation: String,
    /// Of those that were sampled. One that is shorter than a period may not be.
    pub count: u64,
    pub ns: u64,
    pub longest_ns: u64,
    /// Of the longest, from the start of the recording.
    pub offset_ns: u64,
    #[serde(skip)]
    pub spans: Vec<Range<u64>>,
}

/// The most time first. The thread that does the work is the one that is looked at, since it stops all the others.
pub fn pauses(view: &View) -> Vec<Pauses> {
    let operation_of = |name: &'_ str| match pause_of(name) {
        Some(operation) => Some(operation.to_owned()),
        None => (is_collector(name) && !name.starts_with("runtime."))
            .then(|| marker::GARBAGE_COLLECTION.trim_matches(['[', ']']).into()),
    };
    let operations = Vec::from_iter(view.functions.names().map(operation_of));
    if !view.profile.has_timeline() || operations.iter().all(Option::is_none) {
        return Vec::new();
    }
    let (mut of_stack, mut current) = (FxHashMap::<StackId, Option<&str>>::default(), FxHashMap::default());
    let (mut found, period_ns) = (BTreeMap::<(u32, &str), Pauses>::new(), view.profile.info.period_ns);
    for event in view.events() {
        let outermost =
            || view.functions_of(event.stack.frames).filter_map(|id| operations[id.index()].as_deref()).last();
        let thread = view.profile.thread(event.thread);
        let Some(operation) = *of_stack.entry(event.stack.frames).or_insert_with(outermost) else {
            current.remove(&thread.tid);
            continue;
        };
        let pauses = found.entry((thread.pid, operation)).or_insert_with(|| {
            let (process, operation) = (view.profile.string(thread.process).into(), operation.into());
            Pauses {
                pid: thread.pid,
                process,
                operation,
                count: 0,
                ns: 0,
                longest_ns: 0,
                offset_ns: 0,
                spans: Vec::new(),
            }
        });
        let (last, span, ns): &mut (&str, Range<u64>, u64) = current.entry(thread.tid).or_default();
        if *last != operation || event.time_ns > span.end.saturating_add(LONGEST_GAP_PERIODS * period_ns) {
            (*last, span.start, *ns, pauses.count) = (operation, event.time_ns, 0, pauses.count + 1);
        }
        (span.end, *ns) = (event.end_ns(), ns.saturating_add(event.weight_ns));
        match pauses.spans.last_mut().filter(|last| last.start == span.start) {
            Some(last) => last.end = span.end.max(span.start.saturating_add(*ns)),
            None => pauses.spans.push(span.start..span.end.max(span.start.saturating_add(*ns))),
        }
        pauses.ns = pauses.ns.saturating_add(event.weight_ns);
        if *ns > pauses.longest_ns {
            (pauses.longest_ns, pauses.offset_ns) = (*ns, span.start.saturating_sub(view.profile.info.start_ns));
        }
    }
    let mut found = Vec::from_iter(found.into_values());
    found.sort_by_key(|pauses| Reverse(pauses.ns));
    found
}
