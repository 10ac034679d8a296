//! The requests that have not ended. A hang is about those, and may well end with the recorder being killed.

use std::ops::Range;

use dawdle_profile::Request;
use dawdle_requests::keep_longest_stints;

use crate::{processes::table::Processes, store::Store};

/// A request is listed once it has lasted this long.
const LISTED_AGE_NS: u64 = 200_000_000;
const MOST_LISTED: usize = 1000;
/// Of one list, shared equally.
const MOST_STINTS: usize = 4000;

/// The oldest of those that began in `starts`, as they stand at `time`.
pub(crate) fn oldest(processes: &Processes, starts: &Range<u64>, most: usize, time: u64) -> Vec<Request> {
    let all = processes.all().flat_map(|process| {
        process.requests.begun_in(starts).map(move |(start_ns, activity)| (start_ns, activity, &process.requests))
    });
    let mut found = Vec::from_iter(all);
    found.sort_unstable_by_key(|&(start_ns, activity, _)| (start_ns, activity));
    found.into_iter().take(most).filter_map(|(_, activity, requests)| requests.so_far(activity, time)).collect()
}

/// What a file should list, for the case that it goes no further than `time`.
pub(crate) fn listing(store: &mut Store, time: u64) -> Vec<Request> {
    let mut open = oldest(&store.processes, &(0..time.saturating_sub(LISTED_AGE_NS)), MOST_LISTED, time);
    for process in store.processes.all() {
        open.extend(process.requests.held_so_far(process.pid, time, &mut store.requests, &mut store.writer));
    }
    let most_stints = (MOST_STINTS / open.len().max(1)).max(1);
    for request in &mut open {
        keep_longest_stints(request, most_stints);
        request.wakes.drain(..request.wakes.len().saturating_sub(most_stints));
    }
    open
}
