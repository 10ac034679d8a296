//! Sums as an ordinary profile. A heap becomes as many equal events as it had, so that counts, and what `diff` makes of
//! them, are as in the agents' files.

use std::io::{self, Write};

use dawdle_profile::{
    Activity, End, Event, Kind, MAX_SPAN_NS, Outcome, Request, RequestId, StackId, State, Thread, ThreadId, UserStack,
    Wait, Waker, WakerKind, Writer,
};
use rustc_hash::FxHashMap;

use super::{
    code::Code,
    coverage::Coverage,
    sums::{Heap, SLICES, Site, SumKey, Sums},
};

/// Beyond this, there are fewer and heavier ones.
const MOST_EVENTS: u64 = 2_000_000;
const EVENTS_IN_A_FLUSH: u64 = 50_000;
/// As `report --by request` has it.
const UNKNOWN_REQUEST: &str = "[unknown]";
/// It is no request's.
const OTHER_WORK: Activity = Activity::Id(u64::MAX);

struct Maker<'a, 'w> {
    writer: dawdle_profile::FileWriter<&'w mut dyn Write>,
    duration_ns: u64,
    stacks: FxHashMap<u64, StackId>,
    pids: FxHashMap<&'a str, u32>,
    threads: FxHashMap<(Option<&'a str>, &'a str), ThreadId>,
    /// By pid and name.
    requests: FxHashMap<(u32, &'a str), Activity>,
}

pub fn write(fetched: &Fetched, out: &mut dyn Write) -> io::Result<()> {
    let Fetched { coverage, sums, code } = fetched;
    let mut writer = Writer::new(out, &coverage.info)?;
    coverage.notes.iter().for_each(|note| writer.note(note, false));
    fetched.gaps().iter().for_each(|gap| writer.note(gap, true));
    let thinning = sums.events.div_ceil(MOST_EVENTS).max(1);
    if thinning > 1 {
        let all = sums.events;
        writer.note(
            &format!("each event here stands for up to {thinning} of the {all} that were recorded; times are exact"),
            false,
        );
    }
    if sums.has_estimates {
        let note = "a request's name is also used by processes that were not fetched, so its count and latencies are estimates";
        writer.note(note, false);
    }
    let (stacks, (pids, threads, requests)) = (code.write(&mut writer), Default::default());
    let mut maker = Maker { writer, duration_ns: coverage.duration_ns, stacks, pids, threads, requests };
    for (name, latencies) in &sums.latencies {
        maker.stand_in(0, name);
        let name = maker.writer.string(name);
        maker.writer.latencies(name, latencies);
    }
    let mut written = 0;
    for site in &sums.sites {
        let model = maker.model(site);
        for event in site.heaps.iter().flat_map(|&heap| spread(model, heap, thinning, coverage.duration_ns)) {
            maker.writer.event(&event);
            written += 1;
            if written % EVENTS_IN_A_FLUSH == 0 {
                maker.writer.flush()?;
            }
        }
    }
    maker.writer.checkpoint(coverage.duration_ns, &coverage.counters);
    maker.writer.finish().map(drop)
}

/// Events like `model`, whose weights add up to the heap's.
fn spread(model: Event, heap: Heap, thinning: u64, duration_ns: u64) -> impl Iterator<Item = Event> {
    let count = heap.events.div_ceil(thinning);
    // The profile's clock starts at 0.
    let time_ns = duration_ns * u64::from(2 * heap.slice + 1) / u64::from(2 * SLICES);
    (0..count).map(move |at| {
        let share = |ns: u64| (ns / count + u64::from(at < ns % count)).min(MAX_SPAN_NS);
        let mut event = Event { time_ns, weight_ns: share(heap.weight_ns), ..model };
        if let Kind::Wait(wait) = &mut event.kind {
            // Views cut a wait to the recording.
            wait.duration_ns = event.weight_ns.min(duration_ns);
            event.time_ns = time_ns.min(duration_ns - wait.duration_ns);
            let queued = u128::from(share(heap.queued_ns)) * u128::from(wait.duration_ns);
            wait.queued_ns = wait.queued_ns.map(|_| (queued / u128::from(event.weight_ns.max(1))) as u64);
        }
        event
    })
}

impl<'a> Maker<'a, '_> {
    /// An event without time or weight.
    fn model(&mut self, site: &'a Site) -> Event {
        let (thread, mut activity) = self.worker(&site.place, &site.place.request);
        // In a summed profile, a sleep is idle unless it has an activity.
        let needs_activity = site.level.is_none() && site.state == State::Sleep && !site.is_idle;
        if activity == Activity::None {
            activity = match (site.has_unknown_activity, needs_activity) {
                (true, true) => self.worker(&site.place, UNKNOWN_REQUEST).1,
                (true, false) => Activity::Unknown,
                (false, true) => OTHER_WORK,
                (false, false) => Activity::None,
            };
        }
        let words = site.labels.iter().filter_map(|label| label.split_once('=')).flat_map(<[&str; 2]>::from);
        Event {
            thread,
            time_ns: 0,
            weight_ns: 0,
            stack: self.user_stack(&site.place, site.is_inferred).unwrap_or(UserStack::empty(End::Unknown)),
            kernel_stack: self.stacks.get(&site.place.kernel_stack).copied().unwrap_or_default(),
            cpu: None,
            activity,
            labels: self.writer.string(&String::from_iter(words.flat_map(|word| [word, "\0"]))),
            kind: site.level.map_or_else(|| Kind::Wait(self.wait(site)), Kind::Cpu),
        }
    }

    fn wait(&mut self, site: &'a Site) -> Wait {
        let (kernel_stack, activity) = Default::default();
        // It went on in its agent's next profile, which has its end.
        let unknown = Waker { kind: WakerKind::Unknown, thread: None, stack: None, kernel_stack, activity };
        let waker = site.waker.as_ref().map(|&(kind, ref place)| {
            let worker =
                matches!(kind, WakerKind::Thread | WakerKind::Kernel).then(|| self.worker(place, &place.request));
            Waker {
                kind,
                thread: worker.map(|(thread, _)| thread),
                stack: self.user_stack(place, false),
                kernel_stack: self.stacks.get(&place.kernel_stack).copied().unwrap_or_default(),
                activity: worker.map_or(Activity::None, |(_, activity)| activity),
            }
        });
        Wait {
            state: site.state,
            duration_ns: 0,
            queued_ns: site.knows_queued.then_some(0),
            open: false,
            waker: waker.or((site.is_open && site.state != State::Preempted).then_some(unknown)),
            queued_behind: (!site.queued_behind.is_empty()).then(|| self.thread(None, &site.queued_behind)),
            ..Wait::default()
        }
    }

    fn user_stack(&self, place: &SumKey, inferred: bool) -> Option<UserStack> {
        let (end, frames) = (place.end?, self.stacks.get(&place.stack));
        Some(frames.map_or(UserStack::empty(End::Damaged), |&frames| UserStack { frames, end, inferred }))
    }

    fn pid(&mut self, process: &'a str) -> u32 {
        let next = self.pids.len() as u32 + 1;
        *self.pids.entry(process).or_insert(next)
    }

    /// One for each name. That of no known process has no ids.
    fn thread(&mut self, process: Option<&'a str>, name: &'a str) -> ThreadId {
        let (pid, tid) = process.map_or((0, 0), |process| (self.pid(process), self.threads.len() as u32 + 1));
        *self.threads.entry((process, name)).or_insert_with(|| {
            let [process, name] = [process.unwrap_or_default(), name].map(|text| self.writer.string(text));
            self.writer.thread(Thread { pid, tid, process, name })
        })
    }

    fn worker(&mut self, place: &'a SumKey, request: &'a str) -> (ThreadId, Activity) {
        let (thread, pid) = (self.thread(Some(&place.process), &place.thread), self.pid(&place.process));
        (thread, if request.is_empty() { Activity::None } else { self.stand_in(pid, request) })
    }

    /// Views find a name by way of a request, so each gets one that never ends.
    fn stand_in(&mut self, pid: u32, request: &'a str) -> Activity {
        let activity = self.requests.len() as u64 + 1;
        let stand_in = || {
            let name = self.writer.string(request);
            self.writer.request(&Request {
                id: RequestId(activity),
                pid,
                activity,
                name,
                latency_ns: self.duration_ns,
                outcome: Outcome::Open,
                is_partial: true,
                ..Request::default()
            });
            Activity::Id(activity)
        };
        *self.requests.entry((pid, request)).or_insert_with(stand_in)
    }
}

/// The server's answers.
pub struct Fetched {
    pub coverage: Coverage,
    pub sums: Sums,
    pub code: Code,
}

impl Fetched {
    /// Such as `shop on 3 hosts`.
    pub fn target(&self) -> &str {
        &self.coverage.info.target
    }

    /// Writes a profile that [is a sum](dawdle_profile::Profile::agents).
    pub fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        write(self, out)
    }

    /// What the server should have had, and did not.
    pub fn gaps(&self) -> Vec<String> {
        let (found, expected) = (self.sums.events, self.coverage.events.unwrap_or(self.sums.events));
        let events = (found != expected).then(|| {
            format!(
                "the agents sent {expected} events, and the server has {found}: rows were deleted, or shards changed"
            )
        });
        let stacks = self.code.missing();
        let stacks = (stacks > 0).then(|| format!("the server lacks {stacks} of the stacks"));
        events.into_iter().chain(stacks).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn thinning_keeps_the_time_and_the_waits_within_the_recording() {
        let wait =
            Wait { state: State::Io, duration_ns: 0, queued_ns: Some(0), open: false, waker: None, ..Wait::default() };
        let (thread, kernel_stack, activity, labels) = Default::default();
        let (stack, kind) = (UserStack::empty(End::Root), Kind::Wait(wait));
        let model = Event { thread, time_ns: 0, weight_ns: 0, stack, kernel_stack, cpu: None, activity, labels, kind };
        let heap = Heap { slice: SLICES - 1, events: 1000, weight_ns: 7_000_123, queued_ns: 0 };
        for (thinning, count) in [(1, 1000), (3, 334), (5000, 1)] {
            let events = Vec::from_iter(spread(model, heap, thinning, 100_000));
            assert_eq!((events.len(), events.iter().map(|event| event.weight_ns).sum()), (count, heap.weight_ns));
            assert!(events.iter().all(|event| event.time_ns + event.wait().unwrap().duration_ns <= 100_000));
        }
    }
}
