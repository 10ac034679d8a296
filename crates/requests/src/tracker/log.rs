//! Counting every request, and choosing those whose boundaries are kept, so that the file does not grow with their rate.

use dawdle_profile::{Counters, Latencies, Outcome, Request, RequestId, StringId, Writer, counter};
use rustc_hash::{FxHashMap, FxHashSet};

use super::{
    calls::Links,
    capacity::Capacity,
    name_quota::{Program, RequestNames},
};

/// For the requests whose names are past the quota.
const OTHER: &str = "[other]";
/// Between two flushes, this many are all kept.
const ALL_KEPT: u32 = 2000;
/// After that, each group's requests are sampled by their latency's power of two, starting with about this many of each.
const FIRST_KEPT: u32 = 32;
/// Where there were twice as many as are all kept before the last flush, so many times as many are spread evenly.
const STEADY_TIMES: u32 = 8;
/// A group's slowest so far are always kept.
const SLOWEST_KEPT: usize = 20;
/// Between two flushes, of those that did not end.
const UNFINISHED_KEPT: u32 = 2000;
/// Between two flushes, of those that passed [`RequestLog::slow_ns`].
const SLOW_KEPT: u32 = 500;

/// Between two flushes. After that, a request that is not among the slowest keeps only its longest few.
const STINTS_KEPT: usize = 20_000;
const STINTS_KEPT_OF_EACH: usize = 8;

#[derive(Clone, Copy)]
pub(crate) enum Fault {
    LoneEnd,
    /// A second begin with the same id.
    Abandoned,
    NeverEnded,
    TooManyOpen,
    TooManyNames,
    /// Requests that were open, and calls that were made, while a journal dropped records.
    AcrossGap,
    /// A process was gone before its journal could be opened.
    JournalMissed,
    /// A transfer had more requests than the part of it that is copied.
    Unparsed,
    TooManyConnections,
}

const FAULT_WORDS: [&str; 9] = [
    "lone_end",
    "abandoned",
    "never_ended",
    "too_many_open",
    "too_many_names",
    "across_gap",
    "journal_missed",
    "unparsed",
    "too_many_connections",
];

#[derive(Default)]
struct Group {
    /// Since the last flush, like `seen`.
    latencies: Latencies,
    /// By the latency's power of two.
    seen: FxHashMap<u32, u32>,
    seen_before: FxHashMap<u32, u32>,
    /// Sorted.
    slowest: Vec<u64>,
}

#[derive(Default)]
pub struct RequestLog {
    pub(crate) start_ns: u64,
    /// Between two samples.
    pub period_ns: u64,
    pub(crate) held: Capacity,
    pub done: u64,
    /// The probes are out, so a thread without an activity may be working for a request.
    pub are_probes_detached: bool,
    /// New requests on sockets are not seen, so the same holds there.
    pub are_sockets_paused: bool,
    /// A request that takes this long is kept.
    slow_ns: Option<u64>,
    slow_since_flush: u32,
    names: RequestNames,
    groups: FxHashMap<StringId, Group>,
    done_since_flush: u32,
    was_busy: bool,
    stints_since_flush: usize,
    unfinished_since_flush: u32,
    faults: [u64; FAULT_WORDS.len()],
    random: fastrand::Rng,
    last_id: u64,
    last_activity: u64,
    pub(super) links: Links,
    pub(super) tasks: u64,
    /// The processes that have requests or calls in TLS which is not read.
    pub tls_speakers: FxHashSet<u32>,
    /// Whether the probes in TLS libraries are out, and how often they have been.
    pub is_tls_paused: bool,
    pub tls_pauses: u32,
    /// What all processes' connections hold.
    pub(crate) socket_bytes: usize,
}

/// Returns how many were dropped. Their time becomes unknown.
pub fn keep_longest_stints(request: &mut Request, count: usize) -> usize {
    let dropped = request.stints.len().saturating_sub(count);
    if dropped > 0 {
        request.stints.sort_unstable_by_key(|stint| std::cmp::Reverse(stint.to_ns.saturating_sub(stint.from_ns)));
        request.stints.truncate(count);
        request.is_partial = true;
    }
    dropped
}

impl RequestLog {
    pub fn new(start_ns: u64) -> RequestLog {
        RequestLog { start_ns, ..RequestLog::default() }
    }

    /// It holds less, and keeps the requests that take `slow_ns`. Its ids count on from `started_unix_ns`, and so differ
    /// from those of every earlier recording in the same folder.
    pub fn make_continuous(&mut self, started_unix_ns: u64, slow_ns: u64) {
        (self.last_id, self.slow_ns, self.held) = (started_unix_ns, Some(slow_ns), Capacity::reduced());
    }

    pub(crate) fn next_id(&mut self) -> RequestId {
        self.last_id += 1;
        RequestId(self.last_id)
    }

    /// For a request or a call that was found on a socket.
    pub(crate) fn next_activity(&mut self) -> u64 {
        self.last_activity += 1;
        self.last_activity
    }

    /// For another writer, straight after a flush.
    pub fn renew(&mut self) {
        (self.names, self.groups) = Default::default();
    }

    pub(crate) fn count(&mut self, fault: Fault) {
        self.faults[fault as usize] += 1;
    }

    pub(crate) fn name(&mut self, name: &str, owner: Option<&str>, program: &Program, writer: &mut Writer) -> StringId {
        self.names.id(name, owner, program, writer).unwrap_or_else(|| {
            self.count(Fault::TooManyNames);
            writer.string(OTHER)
        })
    }

    /// Its weight is 1, or 0 if it is not to be counted. `is_named` says that a sample or a wait has its activity. It comes
    /// back if it is not written.
    pub(crate) fn add(&mut self, mut request: Request, is_named: bool, writer: &mut Writer) -> Option<Request> {
        let is_notable = if std::mem::take(&mut request.weight) == 0 {
            false
        } else if request.outcome == Outcome::Done {
            self.count_and_weigh(&mut request)
        } else {
            self.count(match request.outcome {
                Outcome::Abandoned => Fault::Abandoned,
                Outcome::Lost => Fault::AcrossGap,
                _ => Fault::NeverEnded,
            });
            self.unfinished_since_flush += 1;
            self.unfinished_since_flush <= UNFINISHED_KEPT
        };
        let is_slow = self.slow_since_flush < SLOW_KEPT && self.slow_ns.is_some_and(|ns| request.latency_ns >= ns);
        self.slow_since_flush += u32::from(is_slow);
        let is_notable = is_notable || is_slow;
        if is_notable || is_named || request.weight > 0 {
            if self.stints_since_flush > STINTS_KEPT && !(is_notable && request.outcome == Outcome::Done) {
                keep_longest_stints(&mut request, STINTS_KEPT_OF_EACH);
                request.wakes.clear();
                if request.calls.len() > STINTS_KEPT_OF_EACH {
                    request.calls.clear();
                }
            }
            self.stints_since_flush += request.stints.len() + request.wakes.len() + request.calls.len();
            writer.request(&request);
            return None;
        }
        Some(request)
    }

    /// Gives it a weight if it falls in the sample. True if it is one of its group's slowest.
    fn count_and_weigh(&mut self, request: &mut Request) -> bool {
        let first_kept = (FIRST_KEPT / (self.groups.len() as u32).max(1).isqrt()).max(1);
        let (group, latency) = (self.groups.entry(request.name).or_default(), request.latency_ns);
        group.latencies.add(latency);
        group.latencies.errors += u64::from(request.is_error);
        (self.done, self.done_since_flush) = (self.done + 1, self.done_since_flush + 1);

        let doubling = (latency | 1).ilog2();
        let seen = group.seen.entry(doubling).or_default();
        *seen += 1;
        let one_in = match self.was_busy {
            true => {
                (*seen).max(group.seen_before.get(&doubling).copied().unwrap_or(0)).div_ceil(STEADY_TIMES * first_kept)
            }
            false if self.done_since_flush <= ALL_KEPT => 1,
            false => seen.div_ceil(first_kept),
        };
        request.weight = if self.random.u32(..one_in) == 0 { one_in } else { 0 };

        let is_slowest = group.slowest.len() < SLOWEST_KEPT || latency > group.slowest[0];
        if is_slowest {
            group.slowest.insert(group.slowest.partition_point(|&other| other < latency), latency);
            group.slowest.drain(..group.slowest.len().saturating_sub(SLOWEST_KEPT));
        }
        is_slowest
    }

    pub fn flush(&mut self, counters: &mut Counters, writer: &mut Writer) {
        for (&name, group) in self.groups.iter_mut().filter(|(_, group)| !group.seen.is_empty()) {
            writer.latencies(name, &std::mem::take(&mut group.latencies));
            group.seen_before = std::mem::take(&mut group.seen);
        }
        self.was_busy = self.done_since_flush > 2 * ALL_KEPT;
        (self.done_since_flush, self.unfinished_since_flush, self.stints_since_flush) = (0, 0, 0);
        self.slow_since_flush = 0;
        if self.tasks > 0 {
            counters.set(counter::TASKS, self.tasks);
        }
        self.names.free().iter().for_each(|name| _ = self.groups.remove(name));
        for (word, count) in FAULT_WORDS.into_iter().zip(self.faults).filter(|&(_, count)| count > 0) {
            counters.set(format!("{}{word}", counter::REQUEST_FAULTS), count);
        }
    }
}
