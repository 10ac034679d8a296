//! The threads of a timeline, and what lies on them.

use std::{borrow::Cow, ops::Range};

use dawdle_analysis::{Doing, Times, View};
use dawdle_profile::{Event, Request, ThreadId};
use dawdle_text::printable;
use rustc_hash::FxHashMap;

use super::{about::window, tags::woken_at};

/// A thread under all its names. It shows the last.
pub struct Track<'a> {
    pub pid: u32,
    pub tid: u32,
    pub name: Cow<'a, str>,
    pub process: Cow<'a, str>,
    /// From its first event to the end of its last.
    pub during: Range<u64>,
    pub times: Times,
    /// If not, it only woke those that have.
    pub has_events: bool,
}

pub struct Tracks<'a> {
    /// By pid and tid.
    pub all: Vec<Track<'a>>,
    by_ids: FxHashMap<(u32, u32), usize>,
    view: &'a View,
}

impl<'a> Tracks<'a> {
    /// A waker has one too, if `shows_waker` for it.
    pub fn new(view: &'a View, shows_waker: impl Fn(&dawdle_profile::Waker) -> bool) -> Self {
        let mut seen = FxHashMap::<ThreadId, (Range<u64>, Times, bool)>::default();
        let mut see = |thread, during: Range<u64>, event: Option<&Event>| {
            let (known, times, has_events) = seen.entry(thread).or_insert((during.clone(), Times::default(), false));
            *known = known.start.min(during.start)..known.end.max(during.end);
            *has_events |= event.is_some();
            event.into_iter().flat_map(|event| view.parts(event)).for_each(|(doing, ns)| times.add(doing, ns));
        };
        for event in view.unordered_events() {
            see(event.thread, event.time_ns..event.end_ns(), Some(&event));
            let waker = event.wait().and_then(|wait| wait.waker).filter(&shows_waker).and_then(|waker| waker.thread);
            if let Some(thread) = waker.filter(|&id| view.profile.thread(id).visible_ids().1.is_some()) {
                see(thread, woken_at(&event)..woken_at(&event), None);
            }
        }
        let mut seen = Vec::from_iter(seen.into_iter().map(|(id, seen)| (id, view.profile.thread(id), seen)));
        seen.sort_by_key(|(id, thread, (during, ..))| (thread.pid, thread.tid, during.end, *id));
        let (mut all, mut by_ids) = (Vec::<Track>::new(), FxHashMap::default());
        for (_, thread, (during, times, has_events)) in seen {
            let [name, process] = [thread.name, thread.process].map(|id| named(view.profile.string(id)));
            let mut track = Track { pid: thread.pid, tid: thread.tid, name, process, during, times, has_events };
            if let Some(earlier) = all.pop_if(|last| (last.pid, last.tid) == (track.pid, track.tid)) {
                track.during.start = track.during.start.min(earlier.during.start);
                track.times.merge(&earlier.times);
                track.has_events |= earlier.has_events;
            }
            by_ids.insert((track.pid, track.tid), all.len());
            all.push(track);
        }
        for threads in all.chunk_by_mut(|a, b| a.pid == b.pid) {
            // Of a waker that was not recorded, only the thread's name may be known.
            let best = threads.iter().max_by_key(|track| (track.has_events, track.during.end));
            let process = best.map(|track| if track.process == named("") { &track.name } else { &track.process });
            let process = process.cloned().unwrap_or_default();
            threads.iter_mut().for_each(|track| track.process = process.clone());
        }
        Tracks { all, by_ids, view }
    }

    pub fn of(&self, thread: ThreadId) -> Option<usize> {
        let thread = self.view.profile.thread(thread);
        self.by_ids.get(&(thread.pid, thread.tid)).copied()
    }

    /// The track of a thread that a request names, unless the filters left nothing of it.
    pub fn working(&self, request: &Request, tid: u32) -> Option<usize> {
        self.by_ids.get(&(request.pid, tid)).copied().filter(|&track| self.all[track].has_events)
    }

    /// The times at which threads had the request as their activity.
    pub fn stints(&self, request: &Request) -> impl Iterator<Item = (usize, Range<u64>)> {
        let stints = request.stints.iter();
        let stints = stints
            .filter_map(|stint| Some((self.working(request, stint.tid)?, self.shown(stint.from_ns..stint.to_ns))));
        stints.filter(|(_, during)| !during.is_empty())
    }

    /// Cut to the time that is shown.
    pub fn shown(&self, during: Range<u64>) -> Range<u64> {
        let window = window(self.view);
        let start = during.start.clamp(window.start, window.end);
        start..during.end.clamp(start, window.end)
    }
}

/// Printable, and not blank.
pub fn named(name: &str) -> Cow<'_, str> {
    if name.trim().is_empty() { "[unnamed]".into() } else { printable(name) }
}

/// When one of a wait's [parts](View::parts) was.
pub fn span(event: &Event, doing: Doing) -> Range<u64> {
    let end_ns = event.end_ns();
    if doing == Doing::Queued { woken_at(event)..end_ns } else { event.time_ns..woken_at(event) }
}
