//! The way from one process's sockets to its tracker.

use dawdle_events::{Carried, RequestChange, RequestEvent};
use dawdle_profile::{Activity, RequestSource, Writer};

use crate::tracker::{log::RequestLog, process::ProcessRequests};

pub struct Teller<'a> {
    pub pid: u32,
    /// Its runtime moves work between threads unseen, as Go's does, so a thread says nothing of a request.
    pub hides_threads: bool,
    pub requests: &'a mut ProcessRequests,
    pub log: &'a mut RequestLog,
    pub writer: &'a mut Writer,
}

impl Teller<'_> {
    pub(super) fn tell(&mut self, time: u64, tid: u32, change: RequestChange) {
        let event = RequestEvent { time, pid: self.pid, tid, source: RequestSource::Socket, change };
        self.requests.apply(event, self.log, self.writer);
    }

    /// 0 for none.
    pub(super) fn activity_of(&self, tid: u32) -> u64 {
        if let Activity::Id(id) = self.requests.activity_of(tid) { id } else { 0 }
    }

    /// The goroutine or the virtual thread with this key, if it is sockets that say what that works for.
    pub(super) fn carried(&self, key: u64) -> Option<Carried> {
        Carried::of(key).filter(|_| !self.requests.has_own_source())
    }

    /// Whether it is sockets that say what its threads work for.
    pub(super) fn follows_threads(&self) -> bool {
        !self.hides_threads && !self.requests.has_own_source()
    }
}
