//! Beginning and ending requests, and turning threads to them.

use std::rc::Rc;

use dawdle_events::{RequestChange, RequestEvent};
use dawdle_profile::RequestSource;
use rustc_hash::FxHashMap;

/// Of one process. Past it, the older half is given up as lost.
const MAX_OPEN: usize = 50_000;

/// What has one request at a time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Owner {
    Thread(u32),
    Goroutine(u64),
    Key(u64),
}

pub struct Output {
    pub entries: Vec<RequestEvent>,
    pub findings: Vec<Finding>,
    pub tally: Tally,
    pub is_counting: bool,
    pub last_id: u64,
    /// The open requests that are counted.
    pub counted: usize,
}

#[derive(Default)]
pub struct Thread {
    /// The request that it works for, or 0.
    activity: u64,
    is_in_transaction: bool,
    /// What it begins next is no request.
    skips_next: bool,
    /// Its address, and the plan that it was of.
    pub last_hit: (u64, usize),
}

struct Open {
    owner: Owner,
    is_counted: bool,
}

/// One process's.
#[derive(Default)]
pub struct Threads {
    by_tid: FxHashMap<u32, Thread>,
    open: FxHashMap<u64, Open>,
    goroutines: FxHashMap<u64, u64>,
}

/// One thread at one moment.
pub struct Emitter<'a> {
    pub time: u64,
    pub pid: u32,
    pub tid: u32,
    pub threads: &'a mut Threads,
    pub output: &'a mut Output,
}

impl Default for Output {
    fn default() -> Output {
        Output { entries: vec![], findings: vec![], tally: Tally::default(), is_counting: true, last_id: 0, counted: 0 }
    }
}

impl Output {
    /// Their process has gone, which the assembler knows.
    pub fn forget(&mut self, threads: &Threads) {
        self.counted -= threads.open.values().filter(|open| open.is_counted).count();
    }
}

impl Threads {
    pub fn of(&mut self, tid: u32) -> &mut Thread {
        if self.by_tid.len() > MAX_OPEN {
            self.by_tid.retain(|_, thread| thread.is_in_transaction || self.open.contains_key(&thread.activity));
        }
        self.by_tid.entry(tid).or_default()
    }
}

impl Emitter<'_> {
    /// With `is_followed`, the thread works for it from now on; else nobody can tell which does. One that is skipped
    /// has the id 0.
    pub fn begin(&mut self, owner: Owner, name: Rc<str>, is_followed: bool) -> u64 {
        if std::mem::take(&mut self.threads.of(self.tid).skips_next) {
            return 0;
        }
        if self.threads.open.len() >= MAX_OPEN {
            self.oldest_first()[..MAX_OPEN / 2].iter().for_each(|&id| self.close(id, RequestChange::Lost(id)));
        }
        let (id, is_counted) = (self.output.last_id + 1, self.output.is_counting);
        self.output.last_id = id;
        self.output.tally.begun += 1;
        self.output.counted += usize::from(is_counted);
        self.threads.open.insert(id, Open { owner, is_counted });
        if let Owner::Goroutine(goroutine) = owner {
            self.threads.goroutines.insert(goroutine, id);
        }
        self.say(RequestChange::Begin { activity: id, name, is_counted });
        if is_followed {
            // A request that has no key has no way to get its thread back.
            let displaced = self.threads.of(self.tid).activity;
            if self
                .threads
                .open
                .get(&displaced)
                .is_some_and(|open| open.owner == owner && !matches!(owner, Owner::Key(_)))
            {
                self.lose_track(displaced);
            }
            self.turn_to(id);
        } else {
            self.lose_track(id);
        }
        id
    }

    pub fn is_open(&self, id: u64) -> bool {
        self.threads.open.contains_key(&id)
    }

    pub fn end(&mut self, id: u64) {
        self.close(id, RequestChange::End(id));
    }

    pub fn abandon(&mut self, id: u64) {
        self.close(id, RequestChange::Abandoned(id));
    }

    /// Threads may work for it unseen.
    pub fn lose_track(&mut self, id: u64) {
        self.say(RequestChange::Partial(id, true));
    }

    /// 0 is none.
    pub fn turn_to(&mut self, id: u64) {
        if std::mem::replace(&mut self.threads.of(self.tid).activity, id) != id {
            self.say(RequestChange::Activity(id));
        }
    }

    pub fn run_goroutine(&mut self, goroutine: Option<u64>) {
        self.turn_to(goroutine.and_then(|goroutine| self.threads.goroutines.get(&goroutine).copied()).unwrap_or(0));
    }

    /// Inside a request, what comes next is only a part of that.
    pub fn skip_next(&mut self) {
        let thread = self.threads.of(self.tid);
        thread.skips_next = thread.activity == 0;
    }

    pub fn set_transaction(&mut self, is_open: bool) {
        self.threads.of(self.tid).is_in_transaction = is_open;
        self.say(RequestChange::Transaction(is_open));
    }

    pub fn lose_all(&mut self) {
        self.oldest_first().into_iter().for_each(|id| self.close(id, RequestChange::Lost(id)));
        for tid in Vec::from_iter(self.threads.by_tid.keys().copied()) {
            self.tid = tid;
            self.turn_to(0);
            if self.threads.of(tid).is_in_transaction {
                self.set_transaction(false);
            }
        }
    }

    fn oldest_first(&self) -> Vec<u64> {
        let mut ids = Vec::from_iter(self.threads.open.keys().copied());
        ids.sort_unstable();
        ids
    }

    fn close(&mut self, id: u64, change: RequestChange) {
        let Some(open) = self.threads.open.remove(&id) else { return };
        self.output.counted -= usize::from(open.is_counted);
        if let Owner::Goroutine(goroutine) = open.owner {
            self.threads.goroutines.remove(&goroutine);
        }
        self.say(change);
        if self.threads.of(self.tid).activity == id {
            self.turn_to(0);
        }
    }

    fn say(&mut self, change: RequestChange) {
        self.output.entries.push(RequestEvent {
            time: self.time,
            pid: self.pid,
            tid: self.tid,
            source: RequestSource::Probe,
            change,
        });
    }
}

/// What the engine should act on.
#[derive(Debug, PartialEq, Eq)]
pub enum Finding {
    /// A site's search is over, with the guess that held or for want of one.
    Settled { site: u32, guess: Option<u32> },
    /// A rule's function returns to this address, which has no probe.
    Return { pid: u32, address: u64, rule: usize },
}

/// Totals so far.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tally {
    pub hits: u64,
    /// Those of them on an instruction that the kernel has to step.
    pub stepped: u64,
    pub begun: u64,
    /// Requests whose name could not be read.
    pub unnamed: u64,
    /// Calls that were taken to end at a jump out of the function.
    pub ended_at_jump: u64,
    /// Calls whose return could not be seen, since their caller had no probe yet.
    pub unseen_return: u64,
}

/// What a probe's clauses came to.
#[derive(Clone, Default)]
pub(super) struct Reading {
    pub key: Option<u64>,
    pub name: Option<Rc<str>>,
}
