//! What a thread works for, and the requests that are made of that.

use crate::{
    Outcome, StringId,
    wire::{Put, Take},
};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Activity {
    #[default]
    None,
    /// It could not be read.
    Unknown,
    /// It belongs to its process.
    Id(u64),
    /// An OpenTelemetry trace.
    Trace([u8; 16]),
}

impl Activity {
    /// 0 is none.
    pub fn from_id(id: u64) -> Activity {
        if id == 0 { Activity::None } else { Activity::Id(id) }
    }

    /// In decimal, or for a trace 32 hex digits.
    pub fn text(self) -> Option<String> {
        match self {
            Activity::None | Activity::Unknown => None,
            Activity::Id(id) => Some(id.to_string()),
            Activity::Trace(id) => Some(format!("{:032x}", u128::from_be_bytes(id))),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Request {
    pub pid: u32,
    pub activity: u64,
    pub name: StringId,
    pub start_ns: u64,
    pub latency_ns: u64,
    pub outcome: Outcome,
    /// How many done requests it stands for in a fair sample; 0 if it was kept for another reason.
    pub weight: u32,
    /// Some of its stints are missing, so time without one is unknown and not unscheduled.
    pub is_partial: bool,
    pub stints: Vec<Stint>,
    pub wakes: Vec<Wake>,
    /// If it left its thread inside a transaction, how long that had been open by the request's end.
    pub transaction_ns: Option<u64>,
    pub socket: Option<Socket>,
}

/// The first part of a request, in which its bytes had arrived and were not yet read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Socket {
    /// The thread that read them.
    pub tid: u32,
    pub ns: u64,
}

/// A time during which a thread had a request as its activity.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stint {
    /// 0 where the thread's id could not be found.
    pub tid: u32,
    pub from_ns: u64,
    pub to_ns: u64,
}

/// A thread made a request's parked future ready.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Wake {
    pub tid: u32,
    pub time_ns: u64,
    pub activity: Activity,
}

impl Request {
    /// Its pid, id and start, which tell it from every other.
    pub fn key(&self) -> (u32, u64, u64) {
        (self.pid, self.activity, self.start_ns)
    }

    pub fn end_ns(&self) -> u64 {
        self.start_ns.saturating_add(self.latency_ns)
    }

    /// Times are stored from the start, and so cut to the request.
    pub(crate) fn put(&self, put: &mut Put<'_>, last_time: u64) {
        let offset = |time: u64| time.saturating_sub(self.start_ns).min(self.latency_ns);
        put.number(self.pid).number(self.activity).number(self.name.0).relative(self.start_ns, last_time);
        put.number(self.latency_ns).number(self.outcome as u8).number(self.weight).number(self.is_partial);
        put.number(self.stints.len() as u64);
        for stint in &self.stints {
            put.number(stint.tid).number(offset(stint.from_ns)).number(self.latency_ns - offset(stint.to_ns));
        }
        put.number(self.wakes.len() as u64);
        for wake in &self.wakes {
            put.number(wake.tid).number(offset(wake.time_ns)).activity(wake.activity);
        }
        put.number(self.transaction_ns.map_or(0, |ns| ns + 1));
        if let Some(socket) = self.socket {
            put.number(socket.tid).number(socket.ns.min(self.latency_ns));
        }
    }

    pub(crate) fn take(take: &mut Take<'_>, last_time: u64, string_count: usize) -> Option<Request> {
        let (pid, activity, name) = (take.small()?, take.number()?, StringId(take.id(string_count)?));
        let (start_ns, latency_ns) = (take.relative(last_time)?, take.span()?);
        let end_ns = start_ns.checked_add(latency_ns)?;
        let (outcome, weight, is_partial) = (Outcome::from_number(take.number()?), take.small()?, take.flag()?);
        let offset = |take: &mut Take<'_>| take.number().filter(|&offset| offset <= latency_ns);
        let stints = take.list(|take| {
            Some(Stint { tid: take.small()?, from_ns: start_ns + offset(take)?, to_ns: end_ns - offset(take)? })
        })?;
        let wakes = take.list(|take| {
            Some(Wake { tid: take.small()?, time_ns: start_ns + offset(take)?, activity: take.activity()? })
        })?;
        let transaction_ns = take.span().and_then(|ns| ns.checked_sub(1));
        let socket = take.small().and_then(|tid| Some(Socket { tid, ns: offset(take)? }));
        Some(Request {
            pid,
            activity,
            name,
            start_ns,
            latency_ns,
            outcome,
            weight,
            is_partial,
            stints,
            wakes,
            transaction_ns,
            socket,
        })
    }
}
