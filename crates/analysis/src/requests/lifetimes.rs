//! Which request an activity meant at some time.

use std::{hash::BuildHasher, ops::Range};

use dawdle_profile::{Request, RequestId, Requests, StringId, Trace};
use rustc_hash::{FxBuildHasher, FxHashMap};

pub(crate) struct Lifetime {
    pub id: RequestId,
    pid: u32,
    pub name: StringId,
    activity: u64,
    start_ns: u64,
    end_ns: u64,
}

/// A hash table without a heap allocation for each id, as there may be millions.
pub(crate) struct Lifetimes {
    /// By bucket, process, id and start.
    all: Vec<Lifetime>,
    bucket_starts: Vec<u32>,
    traces: FxHashMap<RequestId, Trace>,
}

/// Ids that count up stay side by side, so that events in time order find them in the cache.
fn bucket(pid: u32, activity: u64, buckets: usize) -> usize {
    (FxBuildHasher.hash_one((pid, activity >> 8)).wrapping_add(activity) as usize) & (buckets - 1)
}

impl Lifetimes {
    pub fn of(requests: &Requests) -> Lifetimes {
        let mut traces = FxHashMap::default();
        let lifetime = |request: Request| {
            traces.extend(request.trace.map(|trace| (request.id, trace)));
            let Request { id, pid, name, activity, start_ns, .. } = request;
            Lifetime { id, pid, name, activity, start_ns, end_ns: request.end_ns() }
        };
        let (mut all, buckets) = (Vec::with_capacity(requests.len()), (requests.len() / 2).next_power_of_two());
        all.extend(requests.unordered().map(lifetime));
        all.sort_unstable_by_key(|it| (bucket(it.pid, it.activity, buckets), it.pid, it.activity, it.start_ns));
        let mut bucket_starts = vec![0; buckets + 1];
        all.iter().for_each(|it| bucket_starts[bucket(it.pid, it.activity, buckets) + 1] += 1);
        (1..=buckets).for_each(|at| bucket_starts[at] += bucket_starts[at - 1]);
        Lifetimes { all, bucket_starts, traces }
    }

    pub fn trace(&self, id: RequestId) -> Option<Trace> {
        self.traces.get(&id).copied()
    }

    /// Ids are used again, so it takes a time to tell which request one means.
    pub fn find(&self, pid: u32, activity: u64, during: &Range<u64>) -> Option<&Lifetime> {
        let at = bucket(pid, activity, self.bucket_starts.len() - 1);
        let near = &self.all[self.bucket_starts[at] as usize..self.bucket_starts[at + 1] as usize];
        let first = near.partition_point(|it| (it.pid, it.activity, it.end_ns) < (pid, activity, during.start));
        near.get(first).filter(|it| (it.pid, it.activity) == (pid, activity) && it.start_ns <= during.end)
    }
}
