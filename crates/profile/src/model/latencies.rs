//! A histogram of latencies. Its buckets are part of the file format.

use rustc_hash::FxHashMap;

use super::request::Request;
use crate::file::wire::{MAX_SPAN_NS, Put, Take};

/// Each power of two has this many bits' worth of buckets, so a bucket's middle is within 0.4% of all in it.
const PRECISION_BITS: u32 = 7;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Latencies {
    /// Exact.
    pub max_ns: u64,
    /// The counts are worked out from a sample of the requests. Those in a file never are.
    pub is_estimate: bool,
    /// How many of them their protocol calls failed.
    pub errors: u64,
    counts: FxHashMap<u16, u64>,
    /// Of the count.
    variance: u64,
}

fn bucket(ns: u64) -> u16 {
    let shift = (ns | 1).ilog2().saturating_sub(PRECISION_BITS);
    ((u64::from(shift) << PRECISION_BITS) + (ns >> shift)) as u16
}

fn middle(bucket: u16) -> u64 {
    let shift = u32::from(bucket >> PRECISION_BITS).saturating_sub(1);
    ((u64::from(bucket) - (u64::from(shift) << PRECISION_BITS)) << shift) + (1 << shift) / 2
}

impl Latencies {
    pub fn add(&mut self, ns: u64) {
        self.add_many(ns, 1);
    }

    pub fn add_many(&mut self, ns: u64, count: u64) {
        let ns = ns.min(MAX_SPAN_NS);
        self.max_ns = self.max_ns.max(ns);
        *self.counts.entry(bucket(ns)).or_default() += count;
    }

    /// A request of a fair sample, which stands for as many as its weight.
    pub fn add_sampled(&mut self, request: &Request) {
        let (ns, weight) = (request.latency_ns.min(MAX_SPAN_NS), u64::from(request.weight));
        self.errors += weight * u64::from(request.is_error);
        self.max_ns = self.max_ns.max(ns);
        if weight > 0 {
            *self.counts.entry(bucket(ns)).or_default() += weight;
            self.variance = self.variance.saturating_add(weight * (weight - 1));
        }
    }

    pub fn merge(&mut self, other: &Latencies) {
        (self.max_ns, self.variance) = (self.max_ns.max(other.max_ns), self.variance.saturating_add(other.variance));
        self.is_estimate |= other.is_estimate;
        self.errors = self.errors.saturating_add(other.errors);
        for (&bucket, &count) in &other.counts {
            let total = self.counts.entry(bucket).or_default();
            *total = total.saturating_add(count);
        }
    }

    pub(crate) fn buckets(&self) -> usize {
        self.counts.len()
    }

    /// As a share of the count's square.
    pub fn count_variance(&self) -> f64 {
        self.variance as f64 / (self.count().max(1) as f64).powi(2)
    }

    /// How many requests, if all were measured, would say as much.
    pub fn measured(&self) -> u64 {
        let count = self.count().max(1) as f64;
        (count * count / (count + self.variance as f64)).ceil() as u64
    }

    pub fn count(&self) -> u64 {
        self.counts.values().fold(0, |total, &count| total.saturating_add(count))
    }

    /// Latencies and how many requests had each, the shortest first.
    pub fn counts(&self) -> Vec<(u64, u64)> {
        let mut counts: Vec<_> =
            self.counts.iter().map(|(&bucket, &count)| (middle(bucket).min(self.max_ns), count)).collect();
        counts.sort_unstable();
        counts
    }

    /// The latency that `percent` of the requests did not exceed.
    pub fn percentile(&self, percent: f64) -> u64 {
        let (rank, mut passed) = ((self.count() as f64 * percent / 100.0).ceil() as u64, 0u64);
        let reaches = |&(_, count): &(u64, u64)| {
            passed = passed.saturating_add(count);
            passed >= rank
        };
        self.counts().into_iter().find(reaches).filter(|_| rank < self.count()).map_or(self.max_ns, |(ns, _)| ns)
    }

    pub(crate) fn put(&self, put: &mut Put<'_>) {
        let mut counts = Vec::from_iter(&self.counts);
        counts.sort_unstable();
        put.number(self.max_ns).number(counts.len() as u64);
        let mut previous = 0;
        for (&bucket, &count) in counts {
            put.number(bucket - std::mem::replace(&mut previous, bucket)).number(count);
        }
        put.number(self.errors);
    }

    pub(crate) fn add_taken(&mut self, take: &mut Take<'_>) -> Option<()> {
        self.max_ns = self.max_ns.max(take.span()?);
        let mut at = 0u16;
        for _ in 0..take.number()? {
            at = at.checked_add(take.small()?.try_into().ok()?).filter(|&at| at <= bucket(MAX_SPAN_NS))?;
            let count = self.counts.entry(at).or_default();
            *count = count.checked_add(take.number()?)?;
        }
        self.errors = self.errors.saturating_add(take.number().unwrap_or(0));
        Some(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn buckets_are_within_half_a_percent() {
        for ns in (0..1000).chain((0..380).map(|step| 1.1f64.powi(step) as u64)) {
            assert!(middle(bucket(ns)).abs_diff(ns) <= ns / 250, "{ns}");
        }
    }

    #[test]
    fn percentiles_are_by_rank() {
        let mut latencies = Latencies::default();
        (1..=99).chain([1_000_003]).for_each(|ns| latencies.add(ns));
        assert_eq!([50.0, 99.0, 99.9].map(|percent| latencies.percentile(percent)), [50, 99, 1_000_003]);
    }
}
