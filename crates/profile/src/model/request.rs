//! Requests: their threads, their calls to other services, and the requests that they serve.

use std::hash::BuildHasher;

use rustc_hash::FxBuildHasher;

use super::{
    activity::Activity,
    ids::{StackId, StringId},
    words::{Outcome, RequestSource},
};
use crate::file::wire::{Put, Take};

/// Tells a request from every other in its profile, and in the other files of an agent's folder.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RequestId(pub u64);

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Request {
    pub id: RequestId,
    /// The recorded request whose call it serves.
    pub parent: Option<RequestId>,
    pub source: RequestSource,
    pub pid: u32,
    /// What the events of its threads have. It belongs to its process, which may use it again.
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
    pub calls: Vec<Call>,
    /// If it left its thread inside a transaction, how long that had been open by the request's end.
    pub transaction_ns: Option<u64>,
    pub socket: Option<Socket>,
    /// The protocol's, such as `404`.
    pub status: StringId,
    pub is_error: bool,
    /// It takes long by design, like a long poll or a stream of events.
    pub is_stream: bool,
    pub trace: Option<Trace>,
    /// In time order.
    pub parks: Vec<Park>,
}

/// A request's task was found parked in one place at these two times, and whenever it was looked at between.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Park {
    pub from_ns: u64,
    pub to_ns: u64,
    pub stack: StackId,
    /// It could have gone on, had its event loop turned.
    pub is_ready: bool,
}

/// What a W3C `traceparent` has.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Trace {
    pub id: [u8; 16],
    /// The caller's.
    pub span: [u8; 8],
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

/// A thread made a request's parked future or goroutine ready.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Wake {
    pub tid: u32,
    pub time_ns: u64,
    pub activity: Activity,
    /// Only for a goroutine: where that was done. What the thread had done before may have been for any other.
    pub stack: StackId,
}

/// What a request asked of another service, from sending it to the answer's arrival.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Call {
    pub name: StringId,
    /// The address that it went to.
    pub peer: StringId,
    pub from_ns: u64,
    pub to_ns: u64,
    /// The recorded request that served it.
    pub served_by: Option<RequestId>,
}

impl RequestId {
    /// For a record that ends before its id. It is the same in every file that has the request.
    fn derived(pid: u32, activity: u64, start_ns: u64) -> RequestId {
        RequestId(FxBuildHasher.hash_one((pid, activity, start_ns)) | 1 << 63)
    }
}

impl Request {
    pub fn end_ns(&self) -> u64 {
        self.start_ns.saturating_add(self.latency_ns)
    }

    /// Every string that it refers to.
    pub fn strings_mut(&mut self) -> impl Iterator<Item = &mut StringId> {
        self.calls
            .iter_mut()
            .flat_map(|call| [&mut call.name, &mut call.peer])
            .chain([&mut self.name, &mut self.status])
    }

    pub(crate) fn times_mut(&mut self) -> impl Iterator<Item = &mut u64> {
        let stints = self.stints.iter_mut().flat_map(|stint| [&mut stint.from_ns, &mut stint.to_ns]);
        let calls = self.calls.iter_mut().flat_map(|call| [&mut call.from_ns, &mut call.to_ns]);
        let parks = self.parks.iter_mut().flat_map(|park| [&mut park.from_ns, &mut park.to_ns]);
        stints
            .chain(calls)
            .chain(parks)
            .chain(self.wakes.iter_mut().map(|wake| &mut wake.time_ns))
            .chain([&mut self.start_ns])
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
        let socket = self.socket.unwrap_or(Socket { tid: 0, ns: 0 });
        put.optional(self.transaction_ns).number(socket.tid).number(socket.ns.min(self.latency_ns));
        put.number(self.id.0).number(self.source as u8).optional(self.parent.map(|parent| parent.0));
        put.number(self.calls.len() as u64);
        for call in &self.calls {
            let (from_ns, to_ns) = (offset(call.from_ns), offset(call.to_ns));
            put.number(call.name.0).number(call.peer.0).number(from_ns).number(to_ns.saturating_sub(from_ns));
            put.optional(call.served_by.map(|request| request.0));
        }
        put.number(self.status.0).number(self.is_error).number(self.is_stream);
        put.bytes(self.trace.map(|trace| [&trace.id[..], &trace.span].concat()).unwrap_or_default());
        put.number(self.parks.len() as u64);
        for park in &self.parks {
            put.number(offset(park.from_ns)).number(offset(park.to_ns)).number(park.stack.0).number(park.is_ready);
        }
        self.wakes.iter().for_each(|wake| _ = put.number(wake.stack.0));
    }

    pub(crate) fn take(
        take: &mut Take<'_>,
        last_time: u64,
        string_count: usize,
        stack_count: usize,
    ) -> Option<Request> {
        let string = |take: &mut Take<'_>| take.id(string_count).map(StringId);
        let (pid, activity, name) = (take.small()?, take.number()?, string(take)?);
        let (start_ns, latency_ns) = (take.relative(last_time)?, take.span()?);
        let end_ns = start_ns.checked_add(latency_ns)?;
        let (outcome, weight, is_partial) = (Outcome::from_number(take.number()?), take.small()?, take.flag()?);
        let mut request =
            Request { pid, activity, name, start_ns, latency_ns, outcome, weight, is_partial, ..Request::default() };
        let offset = |take: &mut Take<'_>| take.number().filter(|&offset| offset <= latency_ns);
        request.stints = take.list(|take| {
            Some(Stint { tid: take.small()?, from_ns: start_ns + offset(take)?, to_ns: end_ns - offset(take)? })
        })?;
        request.wakes = take.list(|take| {
            Some(Wake {
                tid: take.small()?,
                time_ns: start_ns + offset(take)?,
                activity: take.activity()?,
                stack: StackId::EMPTY,
            })
        })?;
        request.transaction_ns = take.span().and_then(|ns| ns.checked_sub(1));
        let socket = take.small().and_then(|tid| Some(Socket { tid, ns: offset(take)? }));
        request.socket = socket.filter(|socket| *socket != Socket { tid: 0, ns: 0 });
        let Some(id) = take.number() else {
            return Some(Request { id: RequestId::derived(pid, activity, start_ns), ..request });
        };
        (request.id, request.source) = (RequestId(id), RequestSource::from_number(take.number()?));
        request.parent = take.optional()?.map(RequestId);
        request.calls = take.list(|take| {
            let (name, peer, from_ns) = (string(take)?, string(take)?, start_ns + offset(take)?);
            let to_ns = from_ns.saturating_add(offset(take)?).min(end_ns);
            Some(Call { name, peer, from_ns, to_ns, served_by: take.optional()?.map(RequestId) })
        })?;
        (request.status, request.is_error, request.is_stream) = (string(take)?, take.flag()?, take.flag()?);
        let trace = take.bytes()?.split_first_chunk();
        request.trace = trace.and_then(|(&id, span)| Some(Trace { id, span: span.try_into().ok()? }));
        request.parks = take.list(|take| {
            Some(Park {
                from_ns: start_ns + offset(take)?,
                to_ns: start_ns + offset(take)?,
                stack: StackId(take.id(stack_count)?),
                is_ready: take.flag()?,
            })
        })?;
        for wake in &mut request.wakes {
            wake.stack = StackId(take.id(stack_count)?);
        }
        Some(request)
    }
}
