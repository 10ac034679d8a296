//! Which request an activity meant at some time.

use std::{hash::BuildHasher, ops::Range};

use dawdle_profile::{RequestHead, Requests};
use rustc_hash::FxBuildHasher;

/// A hash table without a heap allocation for each id, as there may be millions.
pub(crate) struct Lifetimes {
    /// By bucket, process, id and start.
    places: Vec<u32>,
    bucket_starts: Vec<u32>,
}

/// Ids that count up stay side by side, so that events in time order find them in the cache.
fn bucket(pid: u32, activity: u64, buckets: usize) -> usize {
    (FxBuildHasher.hash_one((pid, activity >> 8)).wrapping_add(activity) as usize) & (buckets - 1)
}

impl Lifetimes {
    pub fn of(requests: &Requests) -> Lifetimes {
        let buckets = requests.len().next_power_of_two();
        let (mut places, mut bucket_starts) = (vec![0; requests.len()], vec![0u32; buckets + 1]);
        requests.heads().for_each(|it| bucket_starts[bucket(it.pid, it.activity, buckets)] += 1);
        (1..=buckets).for_each(|at| bucket_starts[at] += bucket_starts[at - 1]);
        for head in requests.heads() {
            let start = &mut bucket_starts[bucket(head.pid, head.activity, buckets)];
            *start -= 1;
            places[*start as usize] = head.place;
        }
        for bounds in bucket_starts.windows(2).filter(|bounds| bounds[1] - bounds[0] > 1) {
            places[bounds[0] as usize..bounds[1] as usize].sort_unstable_by_key(|&place| {
                let head = requests.head(place);
                (head.pid, head.activity, head.start_ns)
            });
        }
        Lifetimes { places, bucket_starts }
    }

    /// Ids are used again, so it takes a time to tell which request one means.
    #[inline(always)]
    pub fn find(&self, requests: &Requests, pid: u32, activity: u64, during: &Range<u64>) -> Option<RequestHead> {
        let at = bucket(pid, activity, self.bucket_starts.len() - 1);
        let near = &self.places[self.bucket_starts[at] as usize..self.bucket_starts[at + 1] as usize];
        let is_before = |it: RequestHead| (it.pid, it.activity, it.end_ns()) < (pid, activity, during.start);
        let first = if near.len() == 1 { 0 } else { near.partition_point(|&place| is_before(requests.head(place))) };
        let head = requests.head(*near.get(first)?);
        Some(head).filter(|&it| !is_before(it) && (it.pid, it.activity) == (pid, activity) && it.start_ns <= during.end)
    }
}
