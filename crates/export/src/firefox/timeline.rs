//! Events and requests as the samples and markers of threads.

use std::{fmt::Write, io, ops::Range};

use dawdle_analysis::{Doing, View};
use dawdle_profile::{Event, Request, Wait};

use super::{
    category::Category,
    meta::is_inline,
    pieces::Pieces,
    shared::Shared,
    thread::{Marker, Ms, Thread},
};
use crate::common::{
    path::{Extra, Path, title},
    spool::Spool,
    tags::{Circumstances, Tagger, Work, woken_at},
    tracks::{Tracks, named, span},
};

pub struct Timeline<'a> {
    view: &'a View,
    tracks: &'a Tracks<'a>,
    extras: &'a [Extra],
    pub shared: Shared<'a>,
    pub spool: Spool,
    /// One for each track.
    pub threads: Vec<Thread>,
    /// By track: the work of its latest events, and when they were.
    spells: Vec<(Work<'a>, Range<u64>)>,
    tagger: Tagger<'a>,
    pieces: Pieces,
    /// Of the marker that is being made.
    data: String,
}

impl<'a> Timeline<'a> {
    pub fn of_events(view: &'a View, tracks: &'a Tracks<'a>, extras: &'a [Extra]) -> io::Result<Self> {
        let mut spool = Spool::default();
        let mut timeline = Timeline {
            view,
            tracks,
            extras,
            shared: Shared::new(view),
            threads: tracks.all.iter().map(|_| Thread::new(&mut spool)).collect(),
            spool,
            spells: tracks.all.iter().map(|_| (Work::default(), 0..0)).collect(),
            tagger: Tagger::new(view),
            pieces: Pieces::new(view, tracks),
            data: String::new(),
        };
        for wait in view.profile.events.waits() {
            let Some(track) = tracks.of(wait.thread) else { continue };
            for (doing, _) in view.parts(&wait) {
                timeline.pieces.expect(track, timeline.shared.stack(Path::new(view, &wait, doing, extras)));
            }
        }
        for event in view.events() {
            let Some(track) = tracks.of(event.thread) else { continue };
            timeline.samples(track, &event)?;
            timeline.spell(track, &event)?;
            if let Some(wait) = event.wait() {
                timeline.wait(track, &event, wait)?;
            }
        }
        (0..tracks.all.len()).try_for_each(|track| timeline.end_spell(track, u64::MAX))?;
        Ok(timeline)
    }

    /// Marks the request on `overview`, and its stints on their threads.
    pub fn request(&mut self, request: &Request, overview: usize) -> io::Result<()> {
        let (name, activity) = (named(self.view.profile.string(request.name)), request.activity.to_string());
        self.begin("Request", [("activity", &*activity), ("outcome", request.outcome.word())]);
        self.field("process", &request.pid.to_string());
        if request.is_partial {
            self.field("stints_missing", "true");
        }
        self.mark(overview, &name, Category::Request, self.tracks.shown(request.start_ns..request.end_ns()))?;
        self.begin("Work", [("activity", &*activity)]);
        self.tracks.stints(request).try_for_each(|(track, during)| self.mark(track, &name, Category::Work, during))
    }

    fn samples(&mut self, track: usize, event: &Event) -> io::Result<()> {
        let (start_ns, thread) = (self.view.profile.info.start_ns, &mut self.threads[track]);
        for (doing, weight) in self.view.parts(event) {
            let (stack, during) =
                (self.shared.stack(Path::new(self.view, event, doing, self.extras)), span(event, doing));
            let (from_ns, length) = (during.start.saturating_sub(start_ns), during.end - during.start);
            if doing == Doing::Running {
                match self.view.profile.unit {
                    Some(_) => thread.sample(&mut self.spool, stack, from_ns, &weight, 0)?,
                    None => thread.sample(&mut self.spool, stack, from_ns, &Ms(weight), weight)?,
                }
                continue;
            }
            let (pieces, weight) = self.pieces.cut(track, stack, doing, weight);
            let part = |whole: u64, piece: u64| (u128::from(whole) * u128::from(piece) / u128::from(pieces)) as u64;
            for piece in 0..pieces {
                let share = Ms(part(weight, piece + 1) - part(weight, piece));
                thread.sample(&mut self.spool, stack, from_ns + part(length, piece), &share, 0)?;
            }
        }
        Ok(())
    }

    fn wait(&mut self, track: usize, event: &Event, wait: &Wait) -> io::Result<()> {
        let place = self.tagger.place(event.stack, event.kernel_stack);
        for (doing, weight_ns) in self.view.parts(event) {
            let (circumstances, during) = (Circumstances::of(self.view, event, doing), span(event, doing));
            self.begin("Wait", [("place", &*place)]);
            _ = write!(self.data, r#","weight":{}"#, Ms(weight_ns));
            self.tagger.tags(&circumstances).iter().for_each(|(key, value)| self.field(key, &value.text()));
            self.labels(&circumstances.work);
            self.cause(Path::new(self.view, event, doing, &[]));
            self.mark(track, title(doing), Category::of(doing), during)?;
        }
        let Some(waker) = wait.waker else { return Ok(()) };
        let Some((waker_track, stack)) = waker.thread.and_then(|id| self.tracks.of(id)).zip(waker.stack) else {
            return Ok(());
        };
        let woken = &self.tracks.all[track];
        self.begin("Wake", [("woken", &*woken.name), ("woken_tid", &woken.tid.to_string())]);
        self.cause(Path::of_waker(stack, waker.kernel_stack));
        self.mark(waker_track, "Wakes", Category::Other, woken_at(event)..woken_at(event))
    }

    /// Activities that are no requests, and labels, are known only from events. Those in a row make one marker.
    fn spell(&mut self, track: usize, event: &Event) -> io::Result<()> {
        let mut work = Work::of(self.view, event);
        if work.request.take().is_some() {
            work.activity = Default::default();
        }
        if self.spells[track].0 != work {
            self.end_spell(track, event.time_ns)?;
            self.spells[track] = (work, event.time_ns..event.time_ns);
        }
        let length = event.wait().map_or(self.view.profile.info.period_ns, |wait| wait.duration_ns);
        self.spells[track].1.end = event.time_ns.saturating_add(length);
        Ok(())
    }

    fn end_spell(&mut self, track: usize, latest_ns: u64) -> io::Result<()> {
        let (work, during) = self.spells[track].clone();
        if work == Work::default() {
            return Ok(());
        }
        let activity = work.activity_text();
        self.begin("Work", activity.as_deref().map(|id| ("activity", id)));
        self.labels(&work);
        let name = if activity.is_some() { "Activity" } else { "Labels" };
        self.mark(track, name, Category::Work, during.start..during.end.min(latest_ns))
    }

    /// Starts a marker's data.
    fn begin<'t>(&mut self, schema: &str, fields: impl IntoIterator<Item = (&'t str, &'t str)>) {
        self.data.clear();
        _ = write!(self.data, r#""type":"{schema}""#);
        fields.into_iter().for_each(|(key, text)| self.field(key, text));
    }

    fn field(&mut self, key: &str, text: &str) {
        // An inline value is digits or a plain word.
        _ = match is_inline(key) {
            true => write!(self.data, r#","{key}":"{text}""#),
            false => write!(self.data, r#","{key}":{}"#, self.shared.string(text)),
        };
    }

    fn labels(&mut self, work: &Work) {
        let labels = Vec::from_iter(work.labels(self.view).map(|(key, value)| format!("{key}={value}")));
        if !labels.is_empty() {
            self.field("labels", &labels.join(", "));
        }
    }

    fn cause(&mut self, path: Path<'a>) {
        _ = write!(self.data, r#","cause":{{"stack":{}}}"#, self.shared.stack(path));
    }

    fn mark(&mut self, thread: usize, name: &str, category: Category, during: Range<u64>) -> io::Result<()> {
        let offset = |time_ns: u64| time_ns.saturating_sub(self.view.profile.info.start_ns);
        let (name, during) = (self.shared.string(name), offset(during.start)..offset(during.end));
        self.threads[thread].marker(&mut self.spool, Marker { name, category, during, data: &self.data })
    }
}
