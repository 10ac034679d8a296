//! From hits to the calls that the program would have made to the library.

mod calls;
mod naming;
mod pairs;
mod scene;

use std::rc::Rc;

use calls::Calls;
use dawdle_assemble::{Call, JournalEntry, Probed};
use naming::Namer;
use pairs::Pairs;
use rustc_hash::FxHashMap;
use scene::{Ledger, Owner, Scene, Threads};

use crate::{
    Hit, Rules, Site,
    site::{Action, Naming, Use},
};

/// What the engine should act on.
#[derive(Debug, PartialEq, Eq)]
pub enum Finding {
    /// A site's search is over, with the guess that held or for want of one.
    Settled { site: u32, guess: Option<u32> },
    /// A rule's function returns to this address, which has no probe.
    Return { pid: u32, address: u64, rule: usize },
}

/// Totals so far.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tally {
    pub hits: u64,
    /// Those of them on an instruction that the kernel has to step.
    pub stepped: u64,
    pub begun: u64,
    /// Requests whose name could not be read.
    pub unnamed: u64,
    /// Calls that were taken to end at a jump out of the function.
    pub ended_at_jump: u64,
    /// Calls whose return could not be seen, since their caller had no probe yet.
    pub unseen_return: u64,
}

/// What a probe's clauses came to.
#[derive(Clone, Default)]
struct Reading {
    key: Option<u64>,
    name: Option<Rc<str>>,
}

#[derive(Default)]
struct Process {
    image: u64,
    threads: Threads,
    calls: Calls,
    pairs: Pairs,
}

pub struct Tracker {
    rules: Rules,
    /// Each with the number of its plan.
    sites: Vec<(usize, Site)>,
    processes: FxHashMap<u32, Process>,
    ledger: Ledger,
    namer: Namer,
    is_deaf: bool,
}

impl Tracker {
    pub fn new(rules: Rules) -> Tracker {
        let (sites, processes, ledger, namer) = Default::default();
        Tracker { rules, sites, processes, ledger, namer, is_deaf: false }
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
        self.ledger.is_counting = is_counting;
    }

    /// Keeps clear of the ids that a program may give the library.
    pub fn use_high_ids(&mut self) {
        self.ledger.last_id |= 1 << 62;
    }

    /// A [`Finding::Return`] has its probe.
    pub fn watch_return(&mut self, pid: u32, address: u64, rule: usize) {
        if let Some(process) = self.processes.get_mut(&pid) {
            process.calls.watched.insert((address, rule), true);
        }
    }

    /// How many requests that count are open.
    pub fn open(&self) -> usize {
        self.ledger.counted
    }

    pub fn tally(&self) -> Tally {
        self.ledger.tally
    }

    pub fn take_entries(&mut self) -> Vec<JournalEntry> {
        std::mem::take(&mut self.ledger.entries)
    }

    pub fn take_findings(&mut self) -> Vec<Finding> {
        std::mem::take(&mut self.ledger.findings)
    }

    /// Hits are missing from `time` on, until [`Tracker::listen`]. Whatever is open may end unseen.
    pub fn deafen(&mut self, time: u64) {
        for (pid, mut process) in self.processes.drain() {
            Scene { time, pid, tid: 0, threads: &mut process.threads, ledger: &mut self.ledger }.lose_all();
        }
        self.set_deaf(time, true);
    }

    pub fn listen(&mut self, time: u64) {
        self.set_deaf(time, false);
    }

    fn set_deaf(&mut self, time: u64, is_deaf: bool) {
        self.is_deaf = is_deaf;
        self.ledger.entries.push(JournalEntry { time, pid: 0, tid: 0, call: Call::Probed(Probed::Deaf(is_deaf)) });
    }

    /// Forgets the processes that have gone.
    pub fn sweep(&mut self, exists: impl Fn(u32) -> bool) {
        self.processes.extract_if(|&pid, _| !exists(pid)).for_each(|(_, gone)| self.ledger.forget(&gone.threads));
    }

    pub fn hit(&mut self, hit: &Hit<'_>) {
        let Some((plan, site)) = self.sites.get(hit.site as usize) else { return };
        if hit.guess.is_some() {
            return self.namer.guess(site, hit);
        }
        let process = self.processes.entry(hit.pid).or_default();
        if process.image != hit.image {
            self.ledger.forget(&std::mem::replace(process, Process { image: hit.image, ..Process::default() }).threads);
        }
        let Process { threads, calls, pairs, .. } = process;
        // Containers may show one file as two, and it then has two plans.
        let (last_pc, last_plan) = &mut threads.of(hit.tid).last_hit;
        if *last_pc == hit.pc && last_plan != plan {
            return;
        }
        (*last_pc, *last_plan) = (hit.pc, *plan);
        self.ledger.tally.hits += 1;
        self.ledger.tally.stepped += u64::from(site.is_stepped);
        let text = self.namer.text(site, hit, &mut self.ledger.findings);
        let mut scene = Scene { time: hit.time, pid: hit.pid, tid: hit.tid, threads, ledger: &mut self.ledger };
        for used in site.uses.iter().filter(|_| !self.is_deaf) {
            let Some((owner, frame)) = whereabouts(used, hit) else { continue };
            let naming = if calls.may_name(&used.action, owner, frame) { &used.naming } else { &Naming::Nothing };
            let holds =
                used.conditions.iter().all(|(slot, test)| hit.value(*slot).is_some_and(|value| test.holds(value)));
            let reading = holds.then(|| Reading {
                key: hit.value(used.key),
                name: self.namer.name(naming, hit, text.as_deref(), &mut scene.ledger.tally),
            });
            let applies = match &used.action {
                Action::Apply(_, rule) => reading.map(|reading| (*rule, reading)),
                action => calls.act(action, &self.rules, calls::At { owner, frame, site, hit }, reading, &mut scene),
            };
            if let Some((rule, reading)) = applies {
                pairs.apply(&self.rules, rule, owner, reading, &mut scene);
            }
            if let (Action::Quit, Some(goroutine)) = (&used.action, hit.value(used.key)) {
                pairs.abandon(Owner::Goroutine(goroutine), &mut scene);
            }
        }
    }
}

/// Whose stack it is, and how deep in it: the deeper, the lower.
fn whereabouts(used: &Use, hit: &Hit<'_>) -> Option<(Owner, u64)> {
    let frame = hit.value(used.frame).unwrap_or(0);
    match used.goroutine {
        Some((id, top)) => Some((Owner::Goroutine(hit.value(Some(id))?), frame.wrapping_sub(hit.value(Some(top))?))),
        None => Some((Owner::Thread(hit.tid), frame)),
    }
}
