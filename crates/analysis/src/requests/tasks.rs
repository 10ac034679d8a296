//! Giving the events of an event loop's tasks their requests.
//!
//! Which request a task works for mostly shows when it answers, and by then its events have been written without an
//! activity. The request's stints tell.

use std::ops::Range;

use dawdle_profile::{Activity, Kind, Profile, Request, RequestSource, ThreadId, counter};
use rustc_hash::FxHashMap;

pub(crate) fn resolve(profile: &mut Profile) {
    if profile.counters.get(counter::TASKS) == 0 {
        return;
    }
    let (mut stints, mut callers) = (FxHashMap::<u32, Vec<(Range<u64>, u64)>>::default(), FxHashMap::default());
    for request in profile.requests.unordered().filter(|request| request.source == RequestSource::Socket) {
        let lasting = request.stints.iter().filter(|stint| stint.from_ns < stint.to_ns);
        lasting.for_each(|stint| {
            stints.entry(stint.tid).or_default().push((stint.from_ns..stint.to_ns, request.activity))
        });
        callers.extend(request.calls.iter().filter_map(|call| Some((call.served_by?, request.id))));
    }
    stints.values_mut().for_each(|stints| stints.sort_unstable_by_key(|(during, _)| during.start));
    let tids = Vec::from_iter(profile.threads().map(|(_, thread)| thread.tid));
    let fill_in = |activity: &mut Activity, thread: ThreadId, time: u64| {
        let Some(stints) = stints.get(&tids[thread.index()]).filter(|_| *activity == Activity::Unknown) else { return };
        let begun = &stints[..stints.partition_point(|(during, _)| during.start <= time)];
        // Requests that came in one read share their stints.
        let mut covering = begun.iter().rev().take(2).filter(|(during, _)| during.contains(&time));
        if let (Some((_, id)), None) = (covering.next(), covering.next()) {
            *activity = Activity::Id(*id);
        }
    };
    profile.events.retain(|event| {
        fill_in(&mut event.activity, event.thread, event.time_ns);
        let end_ns = event.end_ns();
        if let Kind::Wait(wait) = &mut event.kind
            && let Some(waker) = &mut wait.waker
            && let Some(thread) = waker.thread
        {
            fill_in(&mut waker.activity, thread, end_ns.saturating_sub(wait.queued_ns.unwrap_or(0)));
        }
        true
    });
    let with_parent =
        |request: Request| Request { parent: callers.get(&request.id).copied().or(request.parent), ..request };
    profile.requests = profile.requests.unordered().map(with_parent).collect();
}
