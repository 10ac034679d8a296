//! Matching hits up, into the request events that the program would have told the library.

mod calls;
pub(crate) mod emitter;
mod naming;
mod pairs;

use calls::Calls;
use dawdle_events::{RequestChange, RequestEvent};
use dawdle_profile::RequestSource;
use emitter::{Emitter, Finding, Output, Owner, Reading, Tally, Threads};
use naming::Namer;
use pairs::Pairs;
use rustc_hash::FxHashMap;

use super::{
    rules::Rules,
    site::{Action, Hit, Naming, Site, Use},
};

#[derive(Default)]
struct Process {
    image: u64,
    threads: Threads,
    calls: Calls,
    pairs: Pairs,
    /// It was gone at the last sweep.
    is_gone: bool,
}

pub struct Matcher {
    rules: Rules,
    /// Each with the number of its plan.
    sites: Vec<(usize, Site)>,
    processes: FxHashMap<u32, Process>,
    output: Output,
    namer: Namer,
    is_detached: bool,
}

impl Matcher {
    pub fn new(rules: Rules) -> Matcher {
        let (sites, processes, output, namer) = Default::default();
        Matcher { rules, sites, processes, output, namer, is_detached: false }
    }

    /// Those of one plan. They are numbered on from the last.
    pub fn add_sites(&mut self, sites: Vec<Site>) {
        let plan = self.sites.len();
        self.sites.extend(sites.into_iter().map(|site| (plan, site)));
    }

    pub fn site(&self, number: u32) -> Option<&Site> {
        self.sites.get(number as usize).map(|(_, site)| site)
    }

    /// Whether the requests that begin from now on are counted, or only followed.
    pub fn set_counting(&mut self, is_counting: bool) {
        self.output.is_counting = is_counting;
    }

    /// Keeps clear of the ids that a program may give the library.
    pub fn use_high_ids(&mut self) {
        self.output.last_id |= 1 << 62;
    }

    /// A [`Finding::Return`] has its probe.
    pub fn watch_return(&mut self, pid: u32, address: u64, rule: usize) {
        if let Some(process) = self.processes.get_mut(&pid) {
            process.calls.watched.insert((address, rule), true);
        }
    }

    /// How many requests that count are open.
    pub fn open(&self) -> usize {
        self.output.counted
    }

    pub fn tally(&self) -> Tally {
        self.output.tally
    }

    pub fn take_entries(&mut self) -> Vec<RequestEvent> {
        std::mem::take(&mut self.output.entries)
    }

    pub fn take_findings(&mut self) -> Vec<Finding> {
        std::mem::take(&mut self.output.findings)
    }

    /// Hits are missing from `time` on, until [`Matcher::attach`]. Whatever is open may end unseen.
    pub fn detach(&mut self, time: u64) {
        for (pid, mut process) in self.processes.drain() {
            Emitter { time, pid, tid: 0, threads: &mut process.threads, output: &mut self.output }.lose_all();
        }
        self.set_detached(time, true);
    }

    pub fn attach(&mut self, time: u64) {
        self.set_detached(time, false);
    }

    fn set_detached(&mut self, time: u64, is_detached: bool) {
        self.is_detached = is_detached;
        self.output.entries.push(RequestEvent {
            time,
            pid: 0,
            tid: 0,
            source: RequestSource::Probe,
            change: RequestChange::ProbesDetached(is_detached),
        });
    }

    /// Forgets the processes that had gone by the last sweep. The last hits of one that has only just gone may be unread.
    pub fn sweep(&mut self, exists: impl Fn(u32) -> bool) {
        let gone = self.processes.extract_if(|&pid, it| std::mem::replace(&mut it.is_gone, !exists(pid)) && it.is_gone);
        gone.for_each(|(_, gone)| self.output.forget(&gone.threads));
    }

    pub fn hit(&mut self, hit: &Hit<'_>) {
        let Some((plan, site)) = self.sites.get(hit.site as usize) else { return };
        if hit.guess.is_some() {
            return self.namer.guess(site, hit);
        }
        let process = self.processes.entry(hit.pid).or_default();
        if process.image != hit.image {
            self.output.forget(&std::mem::replace(process, Process { image: hit.image, ..Process::default() }).threads);
        }
        let Process { threads, calls, pairs, .. } = process;
        // Containers may show one file as two, and it then has two plans.
        let (last_pc, last_plan) = &mut threads.of(hit.tid).last_hit;
        if *last_pc == hit.pc && last_plan != plan {
            return;
        }
        (*last_pc, *last_plan) = (hit.pc, *plan);
        self.output.tally.hits += 1;
        self.output.tally.stepped += u64::from(site.is_stepped);
        let text = self.namer.text(site, hit, &mut self.output.findings);
        let mut emitter = Emitter { time: hit.time, pid: hit.pid, tid: hit.tid, threads, output: &mut self.output };
        for used in site.uses.iter().filter(|_| !self.is_detached) {
            let Some((owner, frame)) = frame_of(used, hit) else { continue };
            let naming = if calls.may_name(&used.action, owner, frame) { &used.naming } else { &Naming::Nothing };
            let holds =
                used.conditions.iter().all(|(slot, test)| hit.value(*slot).is_some_and(|value| test.holds(value)));
            let reading = holds.then(|| Reading {
                key: hit.value(used.key),
                name: self.namer.name(naming, hit, text.as_deref(), &mut emitter.output.tally),
            });
            let applies = match &used.action {
                Action::Apply(_, rule) => reading.map(|reading| (*rule, reading)),
                action => calls.act(action, &self.rules, calls::At { owner, frame, site, hit }, reading, &mut emitter),
            };
            if let Some((rule, reading)) = applies {
                pairs.apply(&self.rules, rule, owner, reading, &mut emitter);
            }
            if let (Action::Quit, Some(goroutine)) = (&used.action, hit.value(used.key)) {
                pairs.abandon(Owner::Goroutine(goroutine), &mut emitter);
            }
        }
    }
}

/// Whose stack it is, and how deep in it: the deeper, the lower.
fn frame_of(used: &Use, hit: &Hit<'_>) -> Option<(Owner, u64)> {
    let frame = hit.value(used.frame).unwrap_or(0);
    match used.goroutine {
        Some((id, top)) => Some((Owner::Goroutine(hit.value(Some(id))?), frame.wrapping_sub(hit.value(Some(top))?))),
        None => Some((Owner::Thread(hit.tid), frame)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_request_outlives_its_process_until_the_last_hits_have_been_read() {
        let mut matcher = Matcher::new(Rules::default());
        let (threads, output) = (&mut matcher.processes.entry(1).or_default().threads, &mut matcher.output);
        Emitter { time: 0, pid: 1, tid: 1, threads, output }.begin(Owner::Thread(1), "query".into(), true);
        for open in [1, 0] {
            matcher.sweep(|_| false);
            assert_eq!(matcher.open(), open);
        }
    }
}
