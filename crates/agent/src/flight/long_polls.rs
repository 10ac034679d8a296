//! Requests that are slow by design. On a socket, a long poll looks like any other until it has always been slow.

use std::collections::{BTreeMap, HashMap};

use dawdle_profile::{Latencies, Profile, Request, StringId};

const MOST_NAMES: usize = 20_000;
/// It takes so many slow ones in a row, and no quick one ever.
const LEAST_SLOW: u64 = 2;

/// By name, how many have been done, or `None` once one was quick. Ids do not outlast a profile.
#[derive(Default)]
pub struct LongPolls(HashMap<String, Option<u64>>);

impl LongPolls {
    pub fn learn(&mut self, done: &BTreeMap<StringId, Latencies>, limit_ns: u64, tables: &Profile) {
        if self.0.len() > MOST_NAMES {
            self.0.clear();
        }
        for (&name, latencies) in done {
            let slow = self.0.entry(tables.string(name).into()).or_insert(Some(0));
            // A long poll returns early when there is news, so it is the usual one that tells.
            *slow = slow.filter(|_| latencies.percentile(50.0) >= limit_ns).map(|count| count + latencies.count());
        }
    }

    pub fn contains(&self, request: &Request, tables: &Profile) -> bool {
        self.0.get(tables.string(request.name)).is_some_and(|slow| slow.is_some_and(|count| count >= LEAST_SLOW))
    }
}
