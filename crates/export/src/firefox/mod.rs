//! The Firefox Profiler's processed format. Samples weigh milliseconds, so that its call tree shows wall-clock time.

mod category;
mod meta;
mod pieces;
mod shared;
mod thread;
mod timeline;

use std::io::{self, Write};

use dawdle_analysis::View;
use rustc_hash::FxHashSet;
use serde_json::{Value, json};
use thread::Thread;
use timeline::Timeline;

use crate::common::{
    about::window,
    path::Extra,
    tracks::{Track, Tracks},
};

pub fn firefox(view: &View, extras: &[Extra], out: &mut dyn Write) -> io::Result<()> {
    let tracks = Tracks::new(view, |waker| waker.stack.is_some());
    let mut timeline = Timeline::of_events(view, &tracks, extras)?;
    let mut tids = FxHashSet::default();
    let mut threads = Vec::from_iter(tracks.all.iter().map(|track| describe(view, track, tids.insert(track.tid))));
    // Requests get a thread of their own. So does a profile with nothing in it, which the profiler would refuse.
    let has_requests = !view.profile.requests.is_empty();
    if has_requests || threads.is_empty() {
        let name = if has_requests { "Requests" } else { "No events" };
        let (name, process, times) = (name.into(), name.into(), Default::default());
        let overview = Track { pid: 0, tid: 0, name, process, during: window(view), times, has_events: false };
        threads.push(describe(view, &overview, tids.insert(0)));
        timeline.threads.push(Thread::new(&mut timeline.spool));
        view.profile.requests.unordered().try_for_each(|request| timeline.request(&request, threads.len() - 1))?;
    }

    let busiest = (0..tracks.all.len()).max_by_key(|&track| tracks.all[track].times.busy_ns());
    let weight_type = if view.profile.unit.is_some() { "samples" } else { "tracing-ms" };
    writeln!(out, r#"{{"meta":{},"threads":["#, meta::meta(view, busiest.unwrap_or(0)))?;
    for (index, (facts, thread)) in threads.iter().zip(&timeline.threads).enumerate() {
        out.write_all(if index > 0 { b"," } else { b"" })?;
        thread.write(&timeline.spool, facts, weight_type, out)?;
    }
    write!(out, "],")?;
    timeline.shared.write(out)?;
    writeln!(out, "}}")
}

fn describe(view: &View, track: &Track, is_tid_new: bool) -> Value {
    let ms = |time_ns: u64| time_ns.saturating_sub(view.profile.info.start_ns) as f64 / 1e6;
    let end_ns = track.during.end.saturating_add(view.profile.info.period_ns).min(window(view).end);
    json!({
        "name": track.name,
        "processName": track.process,
        "processType": "default",
        "isMainThread": track.pid == track.tid,
        "pid": track.pid.to_string(),
        // The kernel uses a tid again, and the profiler needs each to be unique.
        "tid": if is_tid_new { json!(track.tid) } else { json!(format!("{}.{}", track.tid, track.pid)) },
        "registerTime": ms(track.during.start),
        "unregisterTime": ms(end_ns),
        "processStartupTime": 0,
        "processShutdownTime": null,
        "pausedRanges": [],
        "showMarkersInTimeline": true,
    })
}
