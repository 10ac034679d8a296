//! Which service and labels an event or a request has. A profile gives labels only to events.

use std::collections::BTreeMap;

use dawdle_profile::{Event, Latencies, Outcome, Profile, StringId};
use rustc_hash::{FxHashMap, FxHashSet};

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Owner {
    pub service: String,
    /// Each as `key=value`.
    pub labels: Vec<String>,
}

/// An owner's part of the requests of one name.
pub struct Share<'a> {
    pub owner: &'a Owner,
    pub name: StringId,
    pub latencies: Latencies,
    pub sharing: Sharing,
}

/// With whom a name's requests were shared out by a sample, so that a choice between them gives an estimate.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Sharing {
    #[default]
    Nobody,
    OwnService,
    OtherServices,
}

impl Sharing {
    pub const ALL: &[Sharing] = &[Sharing::OwnService, Sharing::OtherServices];

    pub fn word(self) -> &'static str {
        match self {
            Sharing::Nobody => "",
            Sharing::OwnService => "own_service",
            Sharing::OtherServices => "other_services",
        }
    }
}

pub struct Owners {
    /// By pid: what all of its events have in common.
    of_processes: FxHashMap<u32, Owner>,
    /// What all events have in common, for a process that has none.
    of_all: Owner,
}

pub fn service_of<'a>(profile: &'a Profile, event: &Event) -> &'a str {
    profile.service(event).unwrap_or_else(|| profile.string(profile.thread(event.thread).process))
}

impl Owner {
    pub fn of(profile: &Profile, event: &Event) -> Owner {
        let labels = profile.labels(event).map(|(key, value)| format!("{key}={value}")).collect();
        Owner { service: service_of(profile, event).into(), labels }
    }

    fn keep_shared_labels(&mut self, other: &Owner) {
        self.labels.retain(|label| other.labels.contains(label));
    }
}

impl Owners {
    pub fn of(profile: &Profile) -> Owners {
        let (mut seen, mut processes) = (FxHashSet::default(), FxHashMap::<u32, (u64, Owner)>::default());
        for event in profile.events.unordered().filter(|event| seen.insert((event.thread, event.labels))) {
            let (pid, owner) = (profile.thread(event.thread).pid, Owner::of(profile, &event));
            let (latest_ns, so_far) = processes.entry(pid).or_insert_with(|| (event.time_ns, owner.clone()));
            so_far.keep_shared_labels(&owner);
            // A server may begin as the script that starts it.
            if event.time_ns > *latest_ns {
                (*latest_ns, so_far.service) = (event.time_ns, owner.service);
            }
        }
        let of_processes = FxHashMap::from_iter(processes.into_iter().map(|(pid, (_, owner))| (pid, owner)));
        let mut of_all = of_processes.values().min().cloned().unwrap_or_default();
        for owner in of_processes.values() {
            of_all.keep_shared_labels(owner);
            if of_all.service != owner.service {
                of_all.service.clear();
            }
        }
        Owners { of_processes, of_all }
    }

    pub fn of_process(&self, pid: u32) -> &Owner {
        self.of_processes.get(&pid).unwrap_or(&self.of_all)
    }

    /// A profile counts requests by name alone. Where several owners have one name, the requests that were kept say how
    /// to share it out, so that the shares still add up to the whole.
    pub fn shares(&self, profile: &Profile) -> Vec<Share<'_>> {
        let mut samples = BTreeMap::<StringId, (u64, BTreeMap<&Owner, Latencies>)>::new();
        for request in profile.requests.unordered().filter(|request| request.outcome == Outcome::Done) {
            let (kept, of_name) = samples.entry(request.name).or_default();
            *kept += 1;
            let sample = of_name.entry(self.of_process(request.pid)).or_default();
            sample.add_many(request.latency_ns, request.weight.max(1).into());
        }
        let mut shares = Vec::new();
        for (&name, whole) in &profile.latencies {
            let (kept, samples) = samples.remove(&name).unwrap_or_default();
            let services = FxHashSet::from_iter(samples.keys().map(|owner| &owner.service));
            let sharing = match services.len() {
                _ if samples.len() < 2 || kept == whole.count() => Sharing::Nobody,
                1 => Sharing::OwnService,
                _ => Sharing::OtherServices,
            };
            let parts = match samples.len() {
                0 | 1 => vec![whole.clone()],
                _ => share_out(whole, &Vec::from_iter(samples.values())),
            };
            let owners = samples.into_keys().chain([&self.of_all]);
            shares.extend(owners.zip(parts).map(|(owner, latencies)| Share { owner, name, latencies, sharing }));
        }
        shares
    }
}

/// Lays the samples over the whole by rank: the owner of the sample's slowest hundredth gets the whole's, and so on.
fn share_out(whole: &Latencies, samples: &[&Latencies]) -> Vec<Latencies> {
    let of_owner =
        |(owner, sample): (usize, &&Latencies)| sample.counts().into_iter().map(move |(ns, n)| (ns, owner, n));
    let mut sampled = Vec::from_iter(samples.iter().enumerate().flat_map(of_owner));
    sampled.sort_unstable();
    let all_sampled: u128 = sampled.iter().map(|&(.., count)| u128::from(count)).sum();
    let (mut parts, mut left) = (vec![Latencies::default(); samples.len()], whole.counts());
    let (all, mut passed, mut given) = (u128::from(whole.count()), 0, 0);
    for (_, owner, count) in sampled.into_iter().rev() {
        passed += u128::from(count);
        let due = (all.saturating_mul(passed)).div_ceil(all_sampled).min(all) as u64;
        while let Some((ns, count)) = left.last_mut().filter(|_| given < due) {
            let taken = (*count).min(due - given);
            parts[owner].add_many(if given == 0 { whole.max_ns } else { *ns }, taken);
            (*count, given) = (*count - taken, given + taken);
            left.pop_if(|(_, count)| *count == 0);
        }
    }
    parts
}

#[cfg(test)]
mod tests {
    use super::*;

    fn latencies(counts: &[(u64, u64)]) -> Latencies {
        let mut latencies = Latencies::default();
        counts.iter().for_each(|&(ns, count)| latencies.add_many(ns, count));
        latencies
    }

    #[test]
    fn shares_follow_the_sample_and_add_up_to_the_whole() {
        let whole = latencies(&[(10, 600), (12, 301), (200, 99), (250, 3)]);
        let parts = share_out(&whole, &[&latencies(&[(10, 900)]), &latencies(&[(200, 99), (250, 1)])]);
        assert_eq!(parts, [latencies(&[(10, 600), (12, 301), (200, 1)]), latencies(&[(200, 98), (250, 3)])]);
        let all_kept = [latencies(&[(10, 600), (200, 9)]), latencies(&[(12, 301), (200, 90), (250, 3)])];
        assert_eq!(share_out(&whole, &[&all_kept[0], &all_kept[1]]), all_kept);
    }
}
