//! The requests that were kept. A busy server has about one for each event, and most views need few of them whole.

use super::rows::PackedRows;
use crate::{
    file::wire::{Put, Take},
    model::{
        ids::StringId,
        request::{Request, RequestId},
        words::Outcome,
    },
};

const COLUMNS: usize = 12;

/// Each has a place, which is its number in the order in which they were added.
#[derive(Debug, Default)]
pub struct Requests {
    /// The fields of each as in the file.
    records: Vec<u8>,
    heads: PackedRows<COLUMNS>,
    last_start_ns: u64,
}

/// What requests are chosen and found by.
#[derive(Clone, Copy, Debug)]
pub struct RequestHead {
    pub place: u32,
    pub id: RequestId,
    pub pid: u32,
    pub activity: u64,
    pub name: StringId,
    pub start_ns: u64,
    pub latency_ns: u64,
    pub outcome: Outcome,
    pub weight: u32,
    /// Of the thread that worked for it last, or 0.
    pub last_tid: u32,
    pub has_parent: bool,
    pub has_calls: bool,
    pub has_trace: bool,
}

impl RequestHead {
    pub fn end_ns(&self) -> u64 {
        self.start_ns.saturating_add(self.latency_ns)
    }
}

impl Requests {
    pub fn len(&self) -> usize {
        self.heads.len()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    #[inline(always)]
    pub fn head(&self, place: u32) -> RequestHead {
        let [id, pid, activity, name, start_ns, latency_ns, flags, weight, last_tid, ..] =
            self.heads.get(place as usize);
        RequestHead {
            place,
            id: RequestId(id),
            pid: pid as u32,
            activity,
            name: StringId(name as u32),
            start_ns,
            latency_ns,
            outcome: Outcome::from_number(flags >> 3),
            weight: weight as u32,
            last_tid: last_tid as u32,
            has_parent: flags & 1 != 0,
            has_calls: flags & 2 != 0,
            has_trace: flags & 4 != 0,
        }
    }

    pub fn heads(&self) -> impl ExactSizeIterator<Item = RequestHead> + Clone {
        (0..self.len() as u32).map(
            #[inline(always)]
            |place| self.head(place),
        )
    }

    pub fn get(&self, place: u32) -> Request {
        let [.., offset, bytes, base_ns] = self.heads.get(place as usize);
        // The ids were checked when the file was read.
        let request = Request::take(
            &mut Take(&self.records[offset as usize..][..bytes as usize]),
            base_ns,
            usize::MAX,
            usize::MAX,
        );
        request.unwrap_or_default()
    }

    pub fn unordered(&self) -> impl Iterator<Item = Request> {
        (0..self.len() as u32).map(|place| self.get(place))
    }

    /// By start. They take five times the memory so.
    pub fn in_order(&self) -> Vec<Request> {
        let mut requests = Vec::from_iter(self.unordered());
        requests.sort_unstable_by_key(|request| (request.start_ns, request.pid, request.activity));
        requests
    }

    pub(crate) fn bytes(&self) -> usize {
        self.records.capacity() + self.len() * 32
    }

    pub(crate) fn push(&mut self, request: &Request) {
        let offset = self.records.len();
        request.put(&mut Put(&mut self.records), self.last_start_ns);
        self.add_head(request, offset, self.last_start_ns);
    }

    /// `record` has the request's fields, with its start counted from `base_ns`.
    pub(crate) fn push_record(&mut self, request: &Request, record: &[u8], base_ns: u64) {
        self.records.extend_from_slice(record);
        self.add_head(request, self.records.len() - record.len(), base_ns);
    }

    fn add_head(&mut self, request: &Request, offset: usize, base_ns: u64) {
        let Request { id, pid, activity, name, start_ns, latency_ns, outcome, weight, .. } = *request;
        let flags = [request.parent.is_some(), !request.calls.is_empty(), request.trace.is_some()];
        let flags = flags.into_iter().rev().fold(outcome as u64, |all, flag| all << 1 | u64::from(flag));
        let last_tid = request.stints.iter().max_by_key(|stint| stint.to_ns).map_or(0, |stint| stint.tid);
        let [pid, name, weight, last_tid] = [pid, name.0, weight, last_tid].map(u64::from);
        let (offset, bytes) = (offset as u64, (self.records.len() - offset) as u64);
        self.heads
            .push([id.0, pid, activity, name, start_ns, latency_ns, flags, weight, last_tid, offset, bytes, base_ns]);
        self.last_start_ns = start_ns;
    }
}

impl FromIterator<Request> for Requests {
    fn from_iter<I: IntoIterator<Item = Request>>(all: I) -> Self {
        let mut requests = Requests::default();
        all.into_iter().for_each(|request| requests.push(&request));
        requests
    }
}
