//! One process's requests, from its journal: which are open, and which thread has worked for which.

use std::{collections::hash_map::Entry, io::Write, ops::Range};

use dawdle_profile::{Activity, Outcome, Request, Socket, Stint, StringId, Wake, Writer};
use rustc_hash::FxHashMap;

use crate::{
    Call, JournalEntry, Probed,
    reads::{Read, Reads},
    request_log::{Fault, RequestLog, keep_longest_stints},
    request_names::Program,
    transactions::Transactions,
};

/// Of all open requests together; a request that needs more is marked as partial.
const MAX_STINTS: usize = 1 << 20;
const MAX_STINTS_OF_ONE: usize = 4096;
/// Of all processes together. Past it, one that has its share open forgets its older half.
const MAX_OPEN: usize = 100_000;
const SHARE_OF_OPEN: usize = 1000;
const HELD_FROM_BEFORE: &str = "[begun before the recording]";

struct Open {
    request: Request,
    /// Later than its start if it lay in a socket.
    begun: u64,
    /// A sample or a wait has it as its activity.
    is_named: bool,
}

#[derive(Default)]
pub(crate) struct Requests {
    open: FxHashMap<u64, Open>,
    /// By thread: its activity and since when.
    threads: FxHashMap<u32, (Activity, u64)>,
    /// By id, the threads that have it as their activity. There is seldom more than one.
    holders: FxHashMap<u64, (u32, Vec<u32>)>,
    /// Records were dropped up to this time, so a begin and an end might not be of the same request.
    doubtful_until: u64,
    has_journal: bool,
    /// It has a journal that is not open yet, or that another recorder reads.
    is_unread: bool,
    /// Probes give its threads activities, which no variable of its own has.
    pub is_probed: bool,
    transactions: Transactions,
    pub reads: Reads,
    pub program: Program,
}

/// What all processes' open requests hold, so that the total can be bounded.
#[derive(Default)]
pub(crate) struct Held {
    requests: usize,
    stints: usize,
    /// The limits are halved this many times.
    shrink: u32,
}

impl Open {
    fn add_stint(&mut self, tid: u32, since: u64, until: u64, held: &mut Held) {
        let request = &mut self.request;
        if request.stints.len() == MAX_STINTS_OF_ONE {
            held.stints -= keep_longest_stints(request, MAX_STINTS_OF_ONE / 2);
        }
        if !held.has_room_for_stint() {
            request.is_partial = true;
            return;
        }
        held.stints += 1;
        request.stints.push(Stint { tid, from_ns: since.max(self.begun), to_ns: until });
    }
}

impl Requests {
    pub fn needs_finishing(&self) -> bool {
        !self.open.is_empty() || self.is_unread || !self.transactions.is_empty()
    }

    pub fn expect_journal(&mut self) {
        self.is_unread |= !self.has_journal;
    }

    /// By the journal.
    pub fn activity_of(&self, tid: u32) -> Activity {
        self.threads
            .get(&tid)
            .map_or(if self.is_unread { Activity::Unknown } else { Activity::None }, |thread| thread.0)
    }

    /// An event has this activity, so its request is worth keeping.
    pub fn mention(&mut self, activity: Activity) {
        if let Activity::Id(id) = activity
            && let Some(open) = self.open.get_mut(&id)
        {
            open.is_named = true;
        }
    }

    pub fn apply(&mut self, entry: JournalEntry, log: &mut RequestLog, writer: &mut Writer<impl Write>) {
        let JournalEntry { time, pid, tid, call } = entry;
        match call {
            Call::Opened { is_read, .. } => (self.has_journal, self.is_unread) = (true, !is_read),
            Call::Activity(id) => self.switch(tid, Activity::from_id(id), time, &mut log.held),
            Call::Begin { .. } | Call::End(_) if time < self.doubtful_until => log.count(Fault::AcrossGap),
            Call::Begin { id, name } => {
                self.close(id, time, Outcome::Abandoned, log, writer);
                if log.held.requests >= MAX_OPEN >> log.held.shrink && self.open.len() >= SHARE_OF_OPEN {
                    let ids = self.oldest_first();
                    for open in ids[..ids.len() / 2].iter().filter_map(|id| self.open.remove(id)) {
                        log.held.release(&open.request);
                        log.count(Fault::TooManyOpen);
                    }
                }
                log.held.requests += 1;
                let read = self.reads.take(tid, time);
                let request = Request {
                    pid,
                    activity: id,
                    name: log.name(&name, &self.program, writer),
                    start_ns: read.map_or(time, |read| read.arrived),
                    latency_ns: 0,
                    outcome: Outcome::Open,
                    weight: 1,
                    is_partial: self.activity_of(tid) == Activity::Unknown,
                    stints: Vec::from_iter(read.map(|read| Stint { tid, from_ns: read.time, to_ns: time })),
                    wakes: Vec::new(),
                    transaction_ns: None,
                    socket: read.map(|read| Socket { tid, ns: read.time - read.arrived }),
                };
                log.held.stints += request.stints.len();
                self.open.insert(id, Open { request, begun: time, is_named: false });
            }
            Call::End(id) => match self.open.get_mut(&id) {
                Some(open) => {
                    open.request.transaction_ns = self.transactions.age(tid, time);
                    let unwritten = self.close(id, time, Outcome::Done, log, writer);
                    self.transactions.add(tid, time, unwritten, writer);
                }
                None => log.count(Fault::LoneEnd),
            },
            // What a thread reads while it works for a request is a reply, or more of that request.
            Call::Read { arrived } => {
                let arrived = arrived.filter(|&arrived| arrived < time && self.activity_of(tid) == Activity::None);
                self.reads.note(tid, arrived.map(|arrived| Read { arrived, time }));
            }
            Call::Probed(probed) => self.apply_probed(probed, (pid, tid), time, log, writer),
            Call::Wake(id) => {
                let activity = self.activity_of(tid);
                let has_room = |open: &&mut Open| open.request.wakes.len() < MAX_STINTS_OF_ONE;
                if let Some(open) = self.open.get_mut(&id).filter(has_room).filter(|_| log.held.has_room_for_stint()) {
                    log.held.stints += 1;
                    open.request.wakes.push(Wake { tid, time_ns: time, activity });
                }
            }
            // Any open request may have ended in the gap, and its id have been used again.
            Call::Gap { until } => {
                self.doubtful_until = self.doubtful_until.max(until);
                if until == u64::MAX {
                    (self.is_unread, self.threads, self.holders) = (true, FxHashMap::default(), FxHashMap::default());
                }
                self.switch(tid, Activity::Unknown, time, &mut log.held);
                self.close_all(time, Outcome::Lost, log, writer);
            }
        }
    }

    fn apply_probed(
        &mut self,
        probed: Probed,
        (pid, tid): (u32, u32),
        time: u64,
        log: &mut RequestLog,
        writer: &mut Writer<impl Write>,
    ) {
        self.is_probed = true;
        match probed {
            Probed::Begin { id, name, is_counted } => {
                self.apply(JournalEntry { time, pid, tid, call: Call::Begin { id, name } }, log, writer);
                self.open.entry(id).and_modify(|open| open.request.weight = is_counted.into());
            }
            Probed::Abandoned(id) => _ = self.close(id, time, Outcome::Abandoned, log, writer),
            Probed::Lost(id) => _ = self.close(id, time, Outcome::Lost, log, writer),
            Probed::Partial(id) => _ = self.open.entry(id).and_modify(|open| open.request.is_partial = true),
            Probed::Transaction(is_open) => self.transactions.set(tid, is_open, time, writer),
            Probed::Deaf(_) => {}
        }
    }

    /// The process or the recording is over.
    pub fn finish(&mut self, pid: u32, time: u64, log: &mut RequestLog, writer: &mut Writer<impl Write>) {
        if self.is_unread && !self.has_journal {
            log.count(Fault::JournalMissed);
        }
        for (id, tid, time) in self.held_from_before(log.start_ns) {
            let call = Call::Begin { id, name: HELD_FROM_BEFORE.into() };
            self.apply(JournalEntry { time, pid, tid, call }, log, writer);
        }
        self.close_all(time, Outcome::Open, log, writer);
        self.transactions.finish(time, writer);
    }

    /// The starts and ids of the open ones that began in `starts`.
    pub fn begun_in(&self, starts: &Range<u64>) -> impl Iterator<Item = (u64, u64)> {
        self.open.iter().map(|(&id, open)| (open.request.start_ns, id)).filter(|(start, _)| starts.contains(start))
    }

    /// What an open request would be if the recording ended at `time`.
    pub fn so_far(&self, id: u64, time: u64) -> Option<Request> {
        let mut open = self.open.get(&id).map(|open| Open { request: open.request.clone(), ..*open })?;
        self.end_stints(&mut open, time, &mut Held { stints: MAX_STINTS_OF_ONE, ..Held::default() });
        Some(Request { latency_ns: time.saturating_sub(open.request.start_ns), weight: 0, ..open.request })
    }

    /// The requests that [`Requests::finish`] would make of activities that have lasted since `start_ns`.
    pub fn held_so_far(&self, pid: u32, during: Range<u64>, writer: &mut Writer<impl Write>) -> Vec<Request> {
        let request = |(activity, tid, start_ns): (u64, u32, u64)| Request {
            pid,
            activity,
            name: writer.string(HELD_FROM_BEFORE),
            start_ns,
            latency_ns: during.end.saturating_sub(start_ns),
            outcome: Outcome::Open,
            weight: 0,
            is_partial: false,
            stints: vec![Stint { tid, from_ns: start_ns, to_ns: during.end }],
            wakes: Vec::new(),
            transaction_ns: None,
            socket: None,
        };
        self.held_from_before(during.start).into_iter().map(request).collect()
    }

    /// A thread that has had one activity since before the recording may well be the stuck one. Gives each such id once,
    /// with a thread and since when.
    fn held_from_before(&self, start_ns: u64) -> Vec<(u64, u32, u64)> {
        let mut held = Vec::from_iter(self.threads.iter().filter_map(|(&tid, &(activity, since))| match activity {
            Activity::Id(id) if since <= start_ns && !self.open.contains_key(&id) => Some((id, tid, since)),
            _ => None,
        }));
        held.sort_unstable();
        held.dedup_by_key(|&mut (id, ..)| id);
        held
    }

    /// Of every request that is not written yet.
    pub fn names(&mut self) -> impl Iterator<Item = &mut StringId> {
        let open = self.open.values_mut().map(|open| &mut open.request);
        open.chain(self.transactions.unwritten()).map(|request| &mut request.name)
    }

    fn end_stints(&self, open: &mut Open, time: u64, held: &mut Held) {
        let holders = self.holders.get(&open.request.activity);
        for &tid in holders.into_iter().flat_map(|(first, others)| others.iter().chain([first])) {
            open.add_stint(tid, self.threads.get(&tid).map_or(time, |thread| thread.1), time, held);
        }
    }

    fn oldest_first(&self) -> Vec<u64> {
        let mut ids: Vec<(u64, u64)> = self.open.iter().map(|(&id, open)| (open.request.start_ns, id)).collect();
        ids.sort_unstable();
        ids.into_iter().map(|(_, id)| id).collect()
    }

    fn close_all(&mut self, time: u64, outcome: Outcome, log: &mut RequestLog, writer: &mut Writer<impl Write>) {
        self.oldest_first().into_iter().for_each(|id| _ = self.close(id, time, outcome, log, writer));
    }

    /// Returns the request if it was not worth writing.
    fn close(
        &mut self,
        id: u64,
        time: u64,
        outcome: Outcome,
        log: &mut RequestLog,
        writer: &mut Writer<impl Write>,
    ) -> Option<Request> {
        let mut open = self.open.remove(&id)?;
        self.end_stints(&mut open, time, &mut log.held);
        log.held.release(&open.request);
        let request = Request { latency_ns: time.saturating_sub(open.request.start_ns), outcome, ..open.request };
        log.add(request, open.is_named, writer)
    }

    fn switch(&mut self, tid: u32, activity: Activity, time: u64, held: &mut Held) {
        let previous = if activity == Activity::None {
            self.threads.remove(&tid)
        } else {
            self.threads.insert(tid, (activity, time))
        };
        if let Some((Activity::Id(id), since)) = previous {
            if let Some(open) = self.open.get_mut(&id) {
                open.add_stint(tid, since, time, held);
            }
            if let Entry::Occupied(mut holders) = self.holders.entry(id) {
                let (first, others) = holders.get_mut();
                others.retain(|&other| other != tid);
                match others.pop_if(|_| *first == tid) {
                    Some(other) => *first = other,
                    None if *first == tid => _ = holders.remove(),
                    None => {}
                }
            }
        }
        if let Activity::Id(id) = activity {
            self.holders.entry(id).and_modify(|(_, others)| others.push(tid)).or_insert((tid, Vec::new()));
        }
    }
}

impl Held {
    pub fn frugal() -> Held {
        Held { shrink: 2, ..Held::default() }
    }

    fn has_room_for_stint(&self) -> bool {
        self.stints < MAX_STINTS >> self.shrink
    }

    fn release(&mut self, request: &Request) {
        self.requests -= 1;
        self.stints -= request.stints.len() + request.wakes.len();
    }
}
