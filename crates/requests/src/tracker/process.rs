//! One process's requests, from whichever source: which are open, and which thread has worked for which.

use std::{collections::hash_map::Entry, ops::Range, rc::Rc};

use dawdle_events::{Origin, RequestChange, RequestEvent};
use dawdle_profile::{Activity, Call, Outcome, Park, Request, RequestSource, Socket, Stint, Wake, Writer};
use rustc_hash::FxHashMap;

use super::{
    calls::{Links, OpenCall},
    capacity::Capacity,
    log::{Fault, RequestLog},
    name_quota::Program,
    open::{MOST_OF_ONE, Open},
    reads::{Read, Reads},
    transactions::Transactions,
};

/// Of all processes together. Past it, one that has its share open forgets its older half.
const MAX_OPEN: usize = 100_000;
const SHARE_OF_OPEN: usize = 1000;
/// What a task has done is kept for so long at the most, in case it turns out to be for a request.
const LONGEST_TASK_MEMORY_NS: u64 = 60_000_000_000;
const HELD_FROM_BEFORE: &str = "[begun before the recording]";

#[derive(Default)]
pub struct ProcessRequests {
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
    reads: Reads,
    program: Program,
    /// The program's name, by which its sockets' requests are grouped apart from those of others.
    pub name: Option<Rc<str>>,
    /// Sockets have given its threads activities.
    has_socket_requests: bool,
    /// By the activity of a task with open calls, that of what it has been joined to.
    joined: FxHashMap<u64, u64>,
}

fn adopt(request: &mut Request, origin: Origin, links: &mut Links) {
    (request.parent, request.trace) = (links.serve(origin.position, request.id), origin.trace);
}

impl ProcessRequests {
    /// What a forked child starts with.
    pub fn for_child(&self) -> ProcessRequests {
        ProcessRequests { program: self.program.clone(), name: self.name.clone(), ..ProcessRequests::default() }
    }

    pub fn needs_finishing(&self) -> bool {
        !self.open.is_empty() || self.is_unread || !self.transactions.is_empty()
    }

    /// The library and probes say more than sockets do, so a process that has those gets no second set of requests.
    pub fn has_own_source(&self) -> bool {
        self.has_journal || self.is_unread || self.is_probed
    }

    /// Its threads' activities are known here, and to no variable of its own.
    pub fn keeps_activities(&self) -> bool {
        self.is_probed || self.has_socket_requests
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

    /// If the thread's activity dates from after this wait, it had it during the wait too.
    pub fn backdate(&mut self, tid: u32, wait: Range<u64>) {
        if let Some((_, since)) = self.threads.get_mut(&tid).filter(|(_, since)| *since > wait.end) {
            *since = wait.start;
        }
    }

    pub fn has_socket_requests(&self) -> bool {
        self.has_socket_requests
    }

    pub fn is_open(&self, id: u64) -> bool {
        self.open.contains_key(&id)
    }

    pub fn is_task(&self, id: u64) -> bool {
        self.open.get(&id).is_some_and(|open| open.is_task)
    }

    /// Whether one that is no stream has been open since before `time`.
    pub fn has_slow(&self, time: u64) -> bool {
        self.open.values().any(|open| !open.is_doubtful && !open.request.is_stream && open.request.start_ns < time)
    }

    /// An event has this activity, so its request is worth keeping.
    pub fn mention(&mut self, activity: Activity) {
        if let Activity::Id(id) = activity
            && let Some(open) = self.open.get_mut(&id)
        {
            open.is_named = true;
        }
    }

    pub fn apply(&mut self, event: RequestEvent, log: &mut RequestLog, writer: &mut Writer) {
        let RequestEvent { time, pid, tid, source, change } = event;
        self.is_probed |= source == RequestSource::Probe;
        if self.has_socket_requests
            && source != RequestSource::Socket
            && !matches!(change, RequestChange::ProbesDetached(_))
        {
            self.has_socket_requests = false;
            self.oldest_first().into_iter().for_each(|id| self.discard(id, time, log));
        }
        // What a socket began may have been discarded, and its number be another source's by now.
        let is_stale = !self.has_socket_requests && source == RequestSource::Socket;
        match change {
            RequestChange::End(_)
            | RequestChange::Abandoned(_)
            | RequestChange::Lost(_)
            | RequestChange::Discarded { call: 0, .. }
                if is_stale => {}
            RequestChange::Begin { .. } | RequestChange::End(_) if time < self.doubtful_until => {
                log.count(Fault::AcrossGap);
            }
            RequestChange::Begin { activity, name, is_counted } => {
                self.close(activity, time, Outcome::Abandoned, log, writer);
                self.has_socket_requests |= source == RequestSource::Socket;
                let owner = self.name.as_deref().filter(|_| source == RequestSource::Socket);
                let (name, weight) = (log.name(&name, owner, &self.program, writer), is_counted.into());
                self.begin(
                    Request { source, pid, activity, name, start_ns: time, weight, ..Request::default() },
                    tid,
                    log,
                );
            }
            RequestChange::End(id) => match self.open.get_mut(&id) {
                Some(open) => {
                    open.request.transaction_ns = self.transactions.age(tid, time);
                    let unwritten = self.close(id, time, Outcome::Done, log, writer);
                    self.transactions.add(tid, time, unwritten, writer);
                }
                None if source == RequestSource::Socket => {}
                None => log.count(Fault::LoneEnd),
            },
            RequestChange::Received(0, origin) => self.reads.note_origin(tid, origin),
            RequestChange::Received(id, origin) => self.change(id, |open| {
                let Origin { arrived, read, .. } = origin;
                let lay_ns = read.saturating_sub(arrived);
                (open.request.start_ns, open.request.socket) =
                    (read - lay_ns, (lay_ns > 0).then_some(Socket { tid, ns: lay_ns }));
                adopt(&mut open.request, origin, &mut log.links);
                if time > read {
                    open.add_stint(tid, read, time, &mut log.held);
                }
            }),
            RequestChange::Replied(id, reply) => self.change(id, |open| {
                (open.request.status, open.request.is_error) = (writer.string(reply.status()), reply.is_error);
            }),
            RequestChange::Renamed(id, name) => {
                let name = log.name(&name, self.name.as_deref(), &self.program, writer);
                self.change(id, |open| open.request.name = name);
            }
            RequestChange::Streams(id) => self.change(id, |open| open.request.is_stream = true),
            RequestChange::Doubtful(id) => self.change(id, |open| open.is_doubtful = true),
            RequestChange::Discarded { activity, call: 0 } => self.discard(activity, time, log),
            RequestChange::Discarded { activity, call } => {
                self.change(activity, |open| open.end_call(call, None, &mut log.links))
            }
            RequestChange::Worked { activity, since } => {
                self.change(activity, |open| open.add_stint(tid, since, time, &mut log.held))
            }
            RequestChange::Ambiguous => self.switch(tid, Activity::Unknown, time, &mut log.held),
            RequestChange::Called { activity, call: number, name, peer, position } => {
                if let Some(open) = self.open.get_mut(&activity).filter(|open| open.has_room_for_call(&log.held)) {
                    let [name, peer] = [name, peer].map(|text| log.name(&text, None, &self.program, writer));
                    let call = Call { name, peer, from_ns: time, to_ns: time, served_by: None };
                    open.add_call(call, OpenCall { number, index: 0, position }, &mut log.held, &mut log.links);
                }
            }
            RequestChange::Task(activity) => {
                let request =
                    Request { id: log.next_id(), source, pid, activity, start_ns: time, ..Request::default() };
                let mut open = Open::new(request, 0);
                (open.is_task, open.is_doubtful) = (true, true);
                self.open.insert(activity, open);
                (log.held.requests, log.tasks) = (log.held.requests + 1, log.tasks + 1);
            }
            RequestChange::Joined { task, activity, since } => self.join(task, activity, since, time, log),
            RequestChange::Parked { activity, stack, ready_since } => self.change(activity, |open| {
                open.add_park(Park {
                    from_ns: ready_since.unwrap_or(time),
                    to_ns: time,
                    stack,
                    is_ready: ready_since.is_some(),
                })
            }),
            RequestChange::CallEnded { activity, call } => {
                self.change(activity, |open| open.end_call(call, Some(time), &mut log.links))
            }
            RequestChange::Abandoned(id) => _ = self.close(id, time, Outcome::Abandoned, log, writer),
            RequestChange::Lost(id) => _ = self.close(id, time, Outcome::Lost, log, writer),
            RequestChange::Partial(id, is_partial) => self.change(id, |open| open.request.is_partial = is_partial),
            RequestChange::Activity(id) => self.switch(tid, Activity::from_id(self.current(id)), time, &mut log.held),
            RequestChange::Wake(id) => {
                let wake = Wake { tid, time_ns: time, activity: self.activity_of(tid), ..Wake::default() };
                self.change(id, |open| open.add_wake(wake, &mut log.held));
            }
            RequestChange::Readied(id, wake) => self.change(id, |open| open.add_wake(wake, &mut log.held)),
            RequestChange::Transaction(is_open) => self.transactions.set(tid, is_open, time, writer),
            // What a thread reads while it works for a request is a reply, or more of that request.
            RequestChange::SocketRead { arrived } => {
                let arrived = arrived.filter(|&arrived| arrived < time && self.activity_of(tid) == Activity::None);
                self.reads.note(tid, arrived.map(|arrived| Read { arrived, time }));
            }
            RequestChange::JournalOpened { is_read, .. } => (self.has_journal, self.is_unread) = (true, !is_read),
            // Any open request may have ended in the gap, and its id have been used again.
            RequestChange::Gap { until } => {
                self.doubtful_until = self.doubtful_until.max(until);
                if until == u64::MAX {
                    (self.is_unread, self.threads, self.holders) = (true, FxHashMap::default(), FxHashMap::default());
                }
                self.switch(tid, Activity::Unknown, time, &mut log.held);
                self.close_all(time, Outcome::Lost, log, writer);
            }
            RequestChange::ProbesDetached(_) => {}
        }
    }

    fn change(&mut self, id: u64, change: impl FnOnce(&mut Open)) {
        if let Some(open) = self.open.get_mut(&self.current(id)) {
            change(open);
        }
    }

    fn current(&self, id: u64) -> u64 {
        self.joined.get(&id).copied().unwrap_or(id)
    }

    fn join(&mut self, task: u64, id: u64, since: u64, time: u64, log: &mut RequestLog) {
        let holders = self.holders.get(&task).map(|(first, others)| [&[*first][..], others].concat());
        // Only a thread's next event will show until when it has been in the task.
        for tid in holders.into_iter().flatten() {
            let since = self.threads.get(&tid).map_or(time, |&(_, since)| since);
            self.switch(tid, Activity::Id(id), since, &mut log.held);
        }
        let Some(mut own) = self.open.contains_key(&id).then(|| self.open.remove(&task)).flatten() else { return };
        let (Some(open), earlier) = (self.open.get_mut(&id), std::mem::take(&mut own.joined)) else { return };
        log.held.requests -= 1;
        let tasks = open.absorb(own, since, &mut log.held).then_some(task).into_iter().chain(earlier);
        open.joined.extend(tasks.inspect(|&task| _ = self.joined.insert(task, id)));
    }

    fn discard(&mut self, id: u64, time: u64, log: &mut RequestLog) {
        self.take(id, time, log);
    }

    /// With its stints and calls ended.
    fn take(&mut self, id: u64, time: u64, log: &mut RequestLog) -> Option<Open> {
        let mut open = self.open.remove(&id)?;
        open.joined.iter().for_each(|task| _ = self.joined.remove(task));
        self.end_stints(&mut open, time, &mut log.held);
        log.held.release(&open.request);
        open.cut_calls(time, &mut log.links);
        // No program will say that its threads are done with it.
        if open.request.source == RequestSource::Socket
            && let Some((first, others)) = self.holders.remove(&id)
        {
            others.into_iter().chain([first]).for_each(|tid| _ = self.threads.remove(&tid));
        }
        Some(open)
    }

    fn begin(&mut self, mut request: Request, tid: u32, log: &mut RequestLog) {
        if log.held.requests >= MAX_OPEN >> log.held.shrink && self.open.len() >= SHARE_OF_OPEN {
            let ids = self.oldest_first();
            for &id in &ids[..ids.len() / 2] {
                self.discard(id, request.start_ns, log);
                log.count(Fault::TooManyOpen);
            }
        }
        let begun = request.start_ns;
        let is_own = request.source != RequestSource::Socket;
        (request.id, request.is_partial) = (log.next_id(), is_own && self.activity_of(tid) == Activity::Unknown);
        if is_own && let Some(origin) = self.reads.take_origin(tid, begun) {
            adopt(&mut request, origin, &mut log.links);
        }
        if is_own && let Some(read) = self.reads.take(tid, begun) {
            (request.start_ns, request.socket) = (read.arrived, Some(Socket { tid, ns: read.time - read.arrived }));
            request.stints.push(Stint { tid, from_ns: read.time, to_ns: begun });
        }
        log.held.requests += 1;
        log.held.stints += request.stints.len();
        self.open.insert(request.activity, Open::new(request, begun));
    }

    pub fn sweep(&mut self, time: u64, log: &mut RequestLog) {
        self.reads.sweep(time);
        let starts = self
            .open
            .values()
            .filter(|open| !open.is_task && !open.request.is_stream)
            .map(|open| open.request.start_ns);
        let since = starts.min().unwrap_or(time).max(time.saturating_sub(LONGEST_TASK_MEMORY_NS));
        let tasks = self.open.iter_mut().filter(|(_, open)| open.is_task);
        let empty = tasks.filter_map(|(&id, open)| open.forget_before(since, &mut log.held).then_some(id));
        let unused = Vec::from_iter(empty.filter(|id| !self.holders.contains_key(id)));
        unused.into_iter().for_each(|id| self.discard(id, time, log));
    }

    /// The process or the recording is over.
    pub fn finish(&mut self, pid: u32, time: u64, log: &mut RequestLog, writer: &mut Writer) {
        if self.is_unread && !self.has_journal {
            log.count(Fault::JournalMissed);
        }
        for (activity, tid, time) in self.held_from_before(log.start_ns) {
            let change = RequestChange::Begin { activity, name: HELD_FROM_BEFORE.into(), is_counted: true };
            self.apply(RequestEvent { time, pid, tid, source: RequestSource::Library, change }, log, writer);
        }
        self.close_all(time, Outcome::Open, log, writer);
        self.transactions.finish(time, writer);
    }

    /// The starts and ids of the open ones that began in `starts`.
    pub fn begun_in(&self, starts: &Range<u64>) -> impl Iterator<Item = (u64, u64)> {
        let certain = self.open.iter().filter(|(_, open)| !open.is_doubtful);
        certain.map(|(&id, open)| (open.request.start_ns, id)).filter(|(start, _)| starts.contains(start))
    }

    /// What an open request would be if the recording ended at `time`.
    pub fn so_far(&self, id: u64, time: u64) -> Option<Request> {
        let mut open = self.open.get(&id)?.clone();
        open.cut_calls(time, &mut Links::default());
        self.end_stints(&mut open, time, &mut Capacity { stints: MOST_OF_ONE, ..Capacity::default() });
        Some(Request { latency_ns: time.saturating_sub(open.request.start_ns), weight: 0, ..open.request })
    }

    /// What [`ProcessRequests::finish`] would make at `time` of the activities that are older than the recording.
    pub fn held_so_far(&self, pid: u32, time: u64, log: &mut RequestLog, writer: &mut Writer) -> Vec<Request> {
        let held = self.held_from_before(log.start_ns);
        let request = |(activity, tid, start_ns): (u64, u32, u64)| Request {
            id: log.next_id(),
            source: RequestSource::Library,
            pid,
            activity,
            name: writer.string(HELD_FROM_BEFORE),
            start_ns,
            latency_ns: time.saturating_sub(start_ns),
            stints: vec![Stint { tid, from_ns: start_ns, to_ns: time }],
            ..Request::default()
        };
        held.into_iter().map(request).collect()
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

    /// Every request that is not written yet.
    pub fn unwritten_mut(&mut self) -> impl Iterator<Item = &mut Request> {
        self.open.values_mut().map(|open| &mut open.request).chain(self.transactions.unwritten())
    }

    fn end_stints(&self, open: &mut Open, time: u64, held: &mut Capacity) {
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

    fn close_all(&mut self, time: u64, outcome: Outcome, log: &mut RequestLog, writer: &mut Writer) {
        self.oldest_first().into_iter().for_each(|id| _ = self.close(id, time, outcome, log, writer));
    }

    /// Returns the request if it was not worth writing.
    fn close(
        &mut self,
        id: u64,
        time: u64,
        outcome: Outcome,
        log: &mut RequestLog,
        writer: &mut Writer,
    ) -> Option<Request> {
        let open = self.take(id, time, log).filter(|open| !open.is_task)?;
        let request = Request { latency_ns: time.saturating_sub(open.request.start_ns), outcome, ..open.request };
        log.add(request, open.is_named, writer)
    }

    fn switch(&mut self, tid: u32, activity: Activity, time: u64, held: &mut Capacity) {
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
