//! Laying profiles end to end on the wall clock, as one.

use std::{collections::BTreeMap, mem::take, ops::Range};

use rustc_hash::FxHashMap;

use crate::{
    copy::Copier,
    counter::Counters,
    file::damage::Damage,
    model::{
        event::{Event, Kind},
        ids::StringId,
        info::Info,
        latencies::Latencies,
        request::Request,
        words::Outcome,
    },
    packed::{events::Events, requests::Requests},
    profile::Profile,
    sink::memory::MemorySink,
    write::Writer,
};

/// Where the wall clock and the monotonic one differ by less than this, two profiles are of the same boot.
const CLOCK_SLACK_NS: u64 = 1_000_000_000;

/// What is left of the profiles so far. Where one goes on from another, the waits that were split are whole again.
pub struct Merger {
    /// Since 1970.
    wanted: Range<u64>,
    /// It gets only the tables.
    writer: Writer<MemorySink>,
    copier: Copier,
    info: Option<Info>,
    /// The last profile's end on its own clock, and what was added to its times.
    last: Option<(u64, i64)>,
    last_info: Info,
    end_ns: u64,
    uncovered_ns: u64,
    events: Events,
    requests: Requests,
    latencies: BTreeMap<StringId, Latencies>,
    /// Those that were going on at the last profile's end, by pid and tid.
    open_waits: FxHashMap<(u32, u32), Event>,
    open_requests: Vec<Request>,
    counters: Counters,
    notes: Vec<String>,
    damage: Vec<Damage>,
    file_len: usize,
}

impl Merger {
    /// `wanted` is in nanoseconds since 1970.
    pub fn new(wanted: Range<u64>) -> Merger {
        Merger {
            wanted,
            writer: Writer::without_info(MemorySink::default()),
            copier: Copier::default(),
            info: None,
            last: None,
            last_info: Info::default(),
            end_ns: 0,
            uncovered_ns: 0,
            events: Events::default(),
            requests: Requests::default(),
            latencies: BTreeMap::new(),
            open_waits: FxHashMap::default(),
            open_requests: Vec::new(),
            counters: Counters::default(),
            notes: Vec::new(),
            damage: Vec::new(),
            file_len: 0,
        }
    }

    /// In order of their starts. Counted samples are left out.
    pub fn add(&mut self, profile: &Profile) {
        let Info { start_ns, started_unix_ns, .. } = profile.info;
        let own = |unix: u64| start_ns + unix.saturating_sub(started_unix_ns).min(profile.duration_ns());
        let mut range = own(self.wanted.start)..own(self.wanted.end);
        // A flight recorder's files may overlap.
        if let Some((end_ns, _)) = self.last.filter(|_| is_same_recording(&self.last_info, &profile.info)) {
            range.start = range.start.max(end_ns);
        }
        if range.is_empty() {
            return;
        }
        let goes_on = self.last.is_some_and(|(end_ns, _)| end_ns == range.start);
        let shift = self.place(profile, &range, goes_on);
        self.last_info.clone_from(&profile.info);
        self.copier.change_source();
        self.add_events(profile, &range, shift, goes_on);
        self.add_requests(profile, &range, shift);
        self.counters.add_part(&profile.counters, (range.end - range.start) as f64 / profile.duration_ns() as f64);
        for note in &profile.notes {
            self.notes.extend((!self.notes.contains(note)).then(|| note.clone()));
        }
        self.damage.extend(profile.damage.iter().cloned());
        self.file_len += profile.file_len;
    }

    /// How much of the time between the first profile and the last is in none.
    pub fn uncovered_ns(&self) -> u64 {
        self.uncovered_ns
    }

    /// `None` if no profile reached into the range.
    pub fn finish(mut self) -> Option<Profile> {
        let info = self.info?;
        self.open_waits.values().for_each(|wait| self.events.push(wait));
        self.open_requests.iter().for_each(|request| self.requests.push(request));
        self.events.finish();
        let Merger { end_ns, events, requests, latencies, counters, notes, damage, file_len, .. } = self;
        let tables = self.writer.sink.into_profile();
        Some(Profile { info, end_ns, events, requests, latencies, counters, notes, damage, file_len, ..tables })
    }

    /// What to add to the profile's times.
    fn place(&mut self, profile: &Profile, range: &Range<u64>, goes_on: bool) -> i64 {
        let own = &profile.info;
        let started_unix_ns = own.started_unix_ns.saturating_add(range.start - own.start_ns);
        let first = self.info.get_or_insert_with(|| Info { start_ns: range.start, started_unix_ns, ..own.clone() });
        (first.period_ns, first.has_waits) = (first.period_ns.max(own.period_ns), first.has_waits | own.has_waits);
        let by_wall = first.start_ns.saturating_add(started_unix_ns.saturating_sub(first.started_unix_ns));
        let is_near = |&shift: &i64| {
            let by_clock = range.start.wrapping_add_signed(shift);
            goes_on || by_clock >= first.start_ns && by_clock.abs_diff(by_wall) < CLOCK_SLACK_NS
        };
        let shift = self.last.map(|(_, shift)| shift).filter(is_near);
        let shift = shift.unwrap_or(by_wall.wrapping_sub(range.start) as i64);
        if self.last.replace((range.end, shift)).is_some() {
            let gap = range.start.wrapping_add_signed(shift).saturating_sub(self.end_ns);
            self.uncovered_ns = self.uncovered_ns.saturating_add(gap);
        }
        self.end_ns = self.end_ns.max(range.end.saturating_add_signed(shift));
        shift
    }

    fn add_events(&mut self, profile: &Profile, range: &Range<u64>, shift: i64, goes_on: bool) {
        let (mut copying, mut earlier) = (self.copier.between(profile, &mut self.writer), take(&mut self.open_waits));
        // A sample may lie at the very end.
        let to_cut = range.start..if range.end == profile.end_ns { u64::MAX } else { range.end };
        for mut event in profile.events.unordered() {
            if !event.cut_to(&to_cut) {
                continue;
            }
            let thread = profile.thread(event.thread);
            let (ids, is_first) = ((thread.pid, thread.tid), goes_on && event.time_ns == range.start);
            let is_last = event.wait().is_some_and(|wait| wait.open) && event.end_ns() == profile.end_ns;
            event = Event { time_ns: event.time_ns.saturating_add_signed(shift), ..copying.event(&event) };
            if let Some(before) = (is_first && event.wait().is_some()).then(|| earlier.remove(&ids)).flatten() {
                join(&before, &mut event);
            }
            let finished = if is_last { self.open_waits.insert(ids, event) } else { Some(event) };
            finished.inspect(|event| self.events.push(event));
        }
        for mut event in earlier.into_values() {
            // The rest of it was too short to be kept.
            if let Kind::Wait(wait) = &mut event.kind {
                wait.open = !goes_on;
            }
            self.events.push(&event);
        }
    }

    /// A request is in the profile in which it ended, and as open in those that ended first.
    fn add_requests(&mut self, profile: &Profile, range: &Range<u64>, shift: i64) {
        let mut carried = FxHashMap::from_iter(self.open_requests.drain(..).map(|request| (request.id, request)));
        let mut copying = self.copier.between(profile, &mut self.writer);
        let is_outside = |request: &Request| {
            range.start > profile.info.start_ns && request.end_ns() < range.start
                || range.end < profile.end_ns && request.start_ns >= range.end
        };
        // By name: whether some are outside the range, and the fair sample of the others.
        let mut chosen = BTreeMap::<StringId, (bool, Latencies)>::new();
        for request in profile.requests.unordered() {
            if request.outcome == Outcome::Done {
                let (is_cut, sample) = chosen.entry(request.name).or_default();
                *is_cut |= is_outside(&request);
                if !is_outside(&request) {
                    sample.add_sampled(&request);
                }
            }
            if is_outside(&request) {
                continue;
            }
            let is_last = request.outcome == Outcome::Open && request.end_ns() == profile.end_ns;
            let request = shifted(copying.request(request), shift);
            carried.remove(&request.id);
            if is_last { self.open_requests.push(request) } else { self.requests.push(&request) }
        }
        // A file that is still being written has no open requests.
        self.open_requests.extend(carried.into_values());
        for (name, all) in &profile.latencies {
            let sample = chosen.remove(name).filter(|(is_cut, _)| *is_cut).map(|(_, mut sample)| {
                sample.is_estimate = true;
                sample
            });
            let part = sample.as_ref().unwrap_or(all);
            if part.count() > 0 {
                self.latencies.entry(copying.string(*name)).or_default().merge(part);
            }
        }
    }
}

fn is_same_recording(a: &Info, b: &Info) -> bool {
    let boot = |info: &Info| info.started_unix_ns.wrapping_sub(info.start_ns);
    (&a.host, &a.target) == (&b.host, &b.target) && boot(a).abs_diff(boot(b)) < CLOCK_SLACK_NS
}

/// Makes `rest` the whole of a wait that began as `before`.
fn join(before: &Event, rest: &mut Event) {
    let (Kind::Wait(first), Kind::Wait(wait)) = (&before.kind, &mut rest.kind) else { return };
    wait.duration_ns = wait.duration_ns.saturating_add(first.duration_ns).min(crate::file::wire::MAX_SPAN_NS);
    wait.queued_ns = wait.queued_ns.map(|queued| queued + first.queued_ns.unwrap_or(0));
    (rest.time_ns, rest.weight_ns) =
        (before.time_ns, (rest.weight_ns + before.weight_ns).min(crate::file::wire::MAX_SPAN_NS));
}

fn shifted(mut request: Request, shift: i64) -> Request {
    request.times_mut().for_each(|time| *time = time.saturating_add_signed(shift));
    request
}
