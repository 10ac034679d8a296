//! Which request each thread works for.
//!
//! It works for one from reading it until its answer is written, or until it turns to another connection. A thread that
//! serves many connections also leaves a request when it goes back to its event loop.

use std::rc::Rc;

use dawdle_events::RequestChange;
use dawdle_profile::SubjectKind;
use rustc_hash::FxHashMap;

use super::teller::Teller;

/// Of requests that came in one read, so many share its work.
const MOST_SHARED: usize = 64;
/// A call in an unknown protocol that has had no answer in this long may never have expected one.
const LONGEST_DOUBTFUL_CALL_NS: u64 = 30_000_000_000;

#[derive(Default)]
struct Worker {
    /// The accepted socket that it used last, and whether there has been another.
    client: u32,
    has_many_clients: bool,
    /// It waits for several descriptors at once when it has nothing to do, or goes from such a wait to another request.
    polls: bool,
    /// When it last began such a wait, since its last transfer.
    polled_at: Option<u64>,
    /// What it has done since then may be the work of a request that it has not touched yet.
    free_since: u64,
    /// The first request whose thread woke it since its last transfer, and when.
    handed: Option<(u64, u64)>,
    /// Requests of one read, which all wait for what it has done since then.
    shared: (Vec<u64>, u64),
    /// Its calls that have no answer yet, and the peer of the last and until when that is believed.
    awaited: u32,
    peer: Option<(Rc<str>, u64)>,
    /// The connection on which it has last read answers, and for which requests, with 0 for an unknown one. Their
    /// callbacks run one after another.
    answered_on: u32,
    resumed: Vec<u64>,
    /// The keys of the task that it was last seen in and of the first, and whether there has been another.
    task: u64,
    first_task: u64,
    has_many_tasks: bool,
}

#[derive(Default)]
pub struct Workers(FxHashMap<u32, Worker>);

impl Worker {
    fn is_loop(&self) -> bool {
        self.polls && self.has_many_clients || self.runs_tasks()
    }

    fn runs_tasks(&self) -> bool {
        self.has_many_tasks && (self.polls || self.has_many_clients)
    }

    fn end_sharing(&mut self, time: u64, tid: u32, teller: &mut Teller<'_>) {
        let since = self.shared.1;
        self.shared.0.drain(..).for_each(|activity| teller.tell(time, tid, RequestChange::Worked { activity, since }));
    }
}

impl Workers {
    pub fn is_loop(&self, tid: u32) -> bool {
        self.0.get(&tid).is_some_and(Worker::is_loop)
    }

    pub fn runs_tasks(&self, tid: u32) -> bool {
        self.0.get(&tid).is_some_and(Worker::runs_tasks)
    }

    /// If the thread is an event loop with tasks: whether that is another than the last.
    pub fn note_task(&mut self, tid: u32, key: u64) -> Option<bool> {
        let worker = if key == 0 { self.0.get_mut(&tid)? } else { self.0.entry(tid).or_default() };
        if worker.first_task == 0 {
            worker.first_task = key;
        }
        worker.has_many_tasks |= key != 0 && key != worker.first_task;
        let is_new = std::mem::replace(&mut worker.task, key) != key;
        worker.runs_tasks().then_some(is_new)
    }

    /// Before a transfer on an accepted socket takes effect. `served` is the oldest request there, or 0.
    pub fn touch(&mut self, time: u64, tid: u32, client: u32, served: u64, teller: &mut Teller<'_>) {
        let worker = self.0.entry(tid).or_default();
        let is_another = ![0, client].contains(&std::mem::replace(&mut worker.client, client));
        worker.has_many_clients |= is_another;
        let (polled_at, handed) = (worker.polled_at.take(), worker.handed.take());
        let (free_since, is_sharing) = (std::mem::replace(&mut worker.free_since, time), !worker.shared.0.is_empty());
        let may_be_resumed = served != 0 && worker.resumed.iter().any(|&it| it == served || it == 0);
        worker.resumed.retain(|&it| it != served);
        if !teller.follows_threads() {
            return;
        }
        let current = teller.activity_of(tid);
        worker.polls |= polled_at.is_some() && is_another && current != 0;
        // Only now does it show that the wait was a loop's, and not the request's.
        if let Some(since) = polled_at.filter(|_| is_another && current != 0 && !worker.runs_tasks()) {
            teller.tell(since, tid, RequestChange::Activity(0));
        }
        worker.end_sharing(time, tid, teller);
        if served != 0 && current == 0 && !is_sharing && (!worker.is_loop() || may_be_resumed && !worker.runs_tasks()) {
            let since = handed.filter(|&(activity, _)| activity == served).map_or(free_since, |(_, time)| time);
            if since != 0 {
                teller.tell(time, tid, RequestChange::Worked { activity: served, since });
            }
        }
        if served != current || is_sharing {
            teller.tell(time, tid, RequestChange::Activity(served));
        }
    }

    /// After the transfer. They are the requests on its connection that the thread may now be working for.
    pub fn turn_to(&mut self, time: u64, tid: u32, requests: &[u64], are_alike: bool, teller: &mut Teller<'_>) {
        if !teller.follows_threads() {
            return;
        }
        let (first, others) = requests.split_first().map_or((0, &[][..]), |(&first, others)| (first, others));
        if !others.is_empty() {
            let shared = requests.iter().skip(usize::from(are_alike)).take(MOST_SHARED);
            self.0.entry(tid).or_default().shared = (shared.copied().collect(), time);
        }
        if !others.is_empty() && !are_alike {
            teller.tell(time, tid, RequestChange::Ambiguous);
        } else if first != teller.activity_of(tid) {
            teller.tell(time, tid, RequestChange::Activity(first));
        }
    }

    /// The thread has read some of the answer to a call that it made for `activity`, or with 0 for nothing.
    pub fn resume(&mut self, time: u64, tid: u32, connection: u32, activity: u64, teller: &mut Teller<'_>) {
        let worker = self.0.entry(tid).or_default();
        (worker.polled_at, worker.free_since, worker.answered_on) = (None, time, connection);
        worker.resumed.clear();
        let activity = if worker.is_loop() && !teller.requests.is_open(activity) { 0 } else { activity };
        if teller.follows_threads() && activity != teller.activity_of(tid) && (activity != 0 || worker.is_loop()) {
            worker.end_sharing(time, tid, teller);
            teller.tell(time, tid, RequestChange::Activity(activity));
        }
    }

    /// That read has ended a call for `activity`, or with 0 for an unknown request.
    pub fn note_answer(&mut self, tid: u32, activity: u64) {
        self.0
            .entry(tid)
            .and_modify(|worker| worker.resumed.extend((worker.resumed.len() < MOST_SHARED).then_some(activity)));
    }

    /// Whether the thread may still be running callbacks for more than one of the answers that it has read, or for a
    /// request that has waited for that connection.
    pub fn is_in_doubt(&self, tid: u32, connection: u32, has_waiters: bool) -> bool {
        self.0
            .get(&tid)
            .is_some_and(|worker| worker.resumed.len() > 1 || worker.answered_on == connection && has_waiters)
    }

    /// The thread has read a new request, or runs a callback that no socket has called for.
    pub fn leave_callbacks(&mut self, time: u64, tid: u32) {
        self.0.entry(tid).and_modify(|worker| {
            (worker.answered_on, worker.free_since) = (0, time);
            worker.resumed.clear();
        });
    }

    /// A wait that began at `since` has ended, or for a loop is still going on at `time`. Only some of the short ones come here.
    pub fn waited(&mut self, since: u64, time: u64, tid: u32, subject: SubjectKind, teller: &mut Teller<'_>) {
        let worker = self.0.entry(tid).or_default();
        worker.free_since = time;
        if !matches!(subject, SubjectKind::Events | SubjectKind::Listener) {
            return;
        }
        worker.polls |= subject == SubjectKind::Events && teller.activity_of(tid) == 0;
        (worker.task, worker.answered_on) = (0, 0);
        worker.resumed.clear();
        worker.polled_at.get_or_insert(since);
        if teller.follows_threads() && (worker.is_loop() || subject == SubjectKind::Listener) {
            worker.end_sharing(since, tid, teller);
            teller.tell(since, tid, RequestChange::Activity(0));
        }
    }

    /// A thread that works for `activity` has woken this one.
    pub fn hand(&mut self, time: u64, tid: u32, activity: u64) {
        self.0.entry(tid).or_default().handed.get_or_insert((activity, time));
    }

    pub fn await_call(&mut self, time: u64, tid: u32, peer: &Rc<str>, is_certain: bool) {
        let worker = self.0.entry(tid).or_default();
        worker.awaited += 1;
        worker.peer = Some((peer.clone(), if is_certain { u64::MAX } else { time + LONGEST_DOUBTFUL_CALL_NS }));
    }

    pub fn end_call(&mut self, tid: u32) {
        self.0.entry(tid).and_modify(|worker| worker.awaited = worker.awaited.saturating_sub(1));
    }

    /// If the thread had a call without an answer at `time`: the peer, or nothing if it may have several.
    pub fn awaited_by(&self, tid: u32, time: u64) -> Option<&str> {
        let worker = self.0.get(&tid).filter(|worker| worker.awaited > 0)?;
        let (peer, _) = worker.peer.as_ref().filter(|(_, until)| time < *until)?;
        Some(if worker.awaited == 1 { peer } else { "" })
    }

    /// Forgets the threads that have exited, once there are many.
    pub fn sweep(&mut self, is_alive: impl Fn(u32) -> bool) {
        if self.0.len() > 256 && self.0.len() * 2 > self.0.capacity() {
            self.0.retain(|&tid, _| is_alive(tid));
        }
    }
}
