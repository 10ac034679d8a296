//! The flight recorder: the last seconds at the engine's own rate, and saving them.

mod long_polls;
mod trigger;

use self::long_polls::LongPolls;
use dawdle_profile::RequestSource;
use std::{collections::VecDeque, io, ops::Range, time::Duration};

use dawdle_capture::{Batch, ContinuousRecorder};
use dawdle_profile::{Counters, Info, Outcome, Profile, Request};
use dawdle_text::{fit, time};
use trigger::{Cause, Key, Slow, Trigger};

use crate::{
    config::Config,
    folder::{disk::Disk, store::FileKind},
    metrics::health::Health,
    segment::{MOST_OPEN_REQUESTS, Segment},
};

/// Past this, less than the whole window is kept.
const MOST_BYTES: usize = 12 << 20;
/// Open requests are fetched this many at a time.
const PAGE_LEN: usize = 4000;

pub struct Flight {
    info: Info,
    window_ns: u64,
    /// A request that is stuck is saved this long before its start would leave the window.
    margin_ns: u64,
    limit_ns: Option<u64>,
    ignored: Vec<String>,
    long_polls: LongPolls,
    batches: VecDeque<Batch>,
    bytes: usize,
    /// The recording's totals before the first of those.
    before: Counters,
    trigger: Trigger,
    health: Health,
}

fn slow(request: &Request, tables: &Profile) -> Slow {
    let title = format!("{} #{}", fit(tables.string(request.name), 100), request.activity);
    Slow { key: Key::of(request), title, latency_ns: request.latency_ns }
}

impl Flight {
    pub fn new(config: &Config, info: &Info, health: &Health) -> Flight {
        Flight {
            info: info.clone(),
            window_ns: config.flight_window.as_nanos() as u64,
            margin_ns: batch_interval(config).as_nanos() as u64 * 3 / 2,
            limit_ns: config.slower_than.map(|limit| limit.as_nanos() as u64),
            ignored: config.flight_ignore.iter().map(|part| part.to_lowercase()).collect(),
            long_polls: LongPolls::default(),
            batches: VecDeque::new(),
            bytes: 0,
            before: Counters::default(),
            trigger: Trigger::new(config.flight_pause.as_nanos() as u64),
            health: health.clone(),
        }
    }

    /// If so, all waits should be listed for the next batch, and [`Flight::save`] be called after it.
    pub fn is_due(&self) -> bool {
        !self.trigger.due.is_empty()
    }

    pub fn signal(&mut self) {
        if self.window_ns == 0 {
            log::warn!("nothing is saved for SIGUSR1: --flight-window is 0");
        } else if let Some(left_ns) = self.trigger.signal(self.now()) {
            self.health.change(|health| health.flights_skipped[Cause::Signal as usize] += 1);
            log::warn!("nothing is saved for SIGUSR1 until the pause ends, in {}; see --flight-pause", time(left_ns));
        }
    }

    /// The recording is about to end, so what was put off is due.
    pub fn hurry(&mut self, recorder: &ContinuousRecorder) {
        self.trigger.hurry(self.oldest_unsaved(recorder), self.now());
    }

    pub fn add(&mut self, batch: Batch, recorder: &ContinuousRecorder) {
        if self.window_ns == 0 {
            return;
        }
        let (during, ended) = (batch.during.clone(), self.ended_in(&batch));
        self.limit_ns
            .inspect(|&limit_ns| self.long_polls.learn(&batch.additions.latencies, limit_ns, &batch.tables.get()));
        self.bytes += batch.bytes;
        self.batches.push_back(batch);
        while self.batches.len() > 1
            && (self.bytes > MOST_BYTES || self.batches[0].during.end + self.window_ns <= during.end)
            && let Some(oldest) = self.batches.pop_front()
        {
            (self.bytes, self.before) = (self.bytes - oldest.bytes, oldest.additions.counters);
        }
        let skipped = self.trigger.ended(ended, during.end);
        self.health.change(|health| {
            health.flight_bytes = self.bytes as u64;
            health.flights_skipped[Cause::Slow as usize] += skipped;
        });
        let is_filling = self.bytes > MOST_BYTES / 4 * 3;
        let is_leaving = |start_ns| is_filling || during.end + self.margin_ns >= start_ns + self.window_ns;
        self.trigger.go_on(self.oldest_unsaved(recorder), during.end, is_leaving);
    }

    pub fn save(&mut self, recorder: &ContinuousRecorder, notes: &[String], disk: &mut Disk) -> io::Result<()> {
        let Some(first) = self.batches.front() else { return Ok(()) };
        let mut segment = Segment::new(&self.info, first.during.start, false, &self.before)?;
        for (index, batch) in self.batches.iter().enumerate() {
            segment.add(batch, index + 1 == self.batches.len());
        }
        segment.add_open_waits(recorder, 0);
        let mut open = Vec::from_iter(self.open_requests(recorder, 0..segment.end_ns).take(MOST_OPEN_REQUESTS));
        for stuck in self.trigger.followed() {
            if !open.iter().any(|request| request.id == stuck.id) {
                let starts = stuck.start_ns..stuck.start_ns + 1;
                open.extend(self.open_requests(recorder, starts).filter(|it| it.id == stuck.id));
            }
        }
        let is_cut = open.iter().any(|request| request.start_ns < segment.info.start_ns)
            || self.batches.iter().any(|batch| self.is_cut(batch, &segment));
        segment.list_open_requests(open, true);
        notes.iter().for_each(|note| segment.note(note));
        if is_cut {
            segment
                .note("a slow request began before this file does; the agent's folder has all of it, at a lower rate");
        }
        let due = std::mem::take(&mut self.trigger.due);
        for (_, why) in &due {
            segment.note(&format!("the flight recorder saved this because {why}"));
            log::info!("saving the last {}: {why}", time(segment.end_ns - segment.info.start_ns));
        }
        for cause in [Cause::Slow, Cause::Signal] {
            let is_one = due.iter().any(|(other, _)| *other == cause);
            self.health.change(|health| health.flights_saved[cause as usize] += u64::from(is_one));
        }
        disk.close(FileKind::Flights, segment)
    }

    fn ended_in(&self, batch: &Batch) -> Vec<Slow> {
        let (Some(limit_ns), tables) = (self.limit_ns, batch.tables.get()) else { return Vec::new() };
        let counts = |request: &Request| {
            // The others may have been cut short by the probes' or the journal's losses, and never have been slow.
            self.trigger.awaits(Key::of(request))
                || request.outcome == Outcome::Done && !self.is_ignored(request, &tables)
        };
        let over = batch.additions.requests.unordered().filter(|request| request.latency_ns >= limit_ns);
        over.filter(counts).map(|request| slow(&request, &tables)).collect()
    }

    fn oldest_unsaved(&self, recorder: &ContinuousRecorder) -> Option<Slow> {
        let request = self.open_requests(recorder, self.trigger.unsaved_starts(self.limit_ns?, self.now())).next()?;
        Some(slow(&request, &recorder.tables().get()))
    }

    /// The oldest first, however many ignored ones are before them.
    fn open_requests(&self, recorder: &ContinuousRecorder, mut starts: Range<u64>) -> impl Iterator<Item = Request> {
        let next_page = move || {
            let page = recorder.open_requests(starts.clone(), PAGE_LEN);
            starts.start = page.last()?.start_ns + 1;
            Some(page)
        };
        std::iter::from_fn(next_page).flatten().filter(|request| !self.is_ignored(request, &recorder.tables().get()))
    }

    /// Whether a request ended in the batch that the segment has only a part of.
    fn is_cut(&self, batch: &Batch, segment: &Segment) -> bool {
        let is_slow = |request: &Request| self.limit_ns.is_some_and(|limit| request.latency_ns >= limit);
        batch
            .additions
            .requests
            .unordered()
            .any(|request| request.start_ns < segment.info.start_ns && is_slow(&request))
    }

    fn is_ignored(&self, request: &Request, tables: &Profile) -> bool {
        // A name that is never quick is a long poll. The library and probes say for themselves what a request is.
        let is_long_poll = request.source == RequestSource::Socket && self.long_polls.contains(request, tables);
        request.is_stream
            || is_long_poll
            || self.ignored.iter().any(|part| tables.string(request.name).to_lowercase().contains(part))
    }

    fn now(&self) -> u64 {
        self.batches.back().map_or(self.info.start_ns, |batch| batch.during.end)
    }
}

/// Each batch has a fixed cost, but files and the flight recorder's window are made of whole ones.
pub fn batch_interval(config: &Config) -> Duration {
    let is_long = |time: Duration| time.is_zero() || time >= Duration::from_secs(10);
    Duration::from_secs(if is_long(config.rotate_every) && is_long(config.flight_window) { 2 } else { 1 })
}
