//! Requests from uprobes: placing them, and reading their hits as journal entries.

mod abi;
mod arch;
pub(crate) mod census;
mod janitor;
mod lease;
mod misses;
mod placer;
pub(crate) mod plaintext;
pub(crate) mod planned;
mod probed_file;
pub(crate) mod program;
mod reach;
pub(crate) mod readying;
pub(crate) mod survey;
mod tracees;
mod tracefs;
mod trap_cost;

use std::{
    collections::VecDeque,
    sync::mpsc::{Receiver, Sender},
    thread::JoinHandle,
};

use abi::{HitHeader, SiteEntry};
use aya::maps::{MapData, RingBuf};
use dawdle_assemble::Assembler;
use dawdle_events::RequestEvent;
use dawdle_perf::now;
use dawdle_profile::{Counters, counter};
use dawdle_requests::probes::{File, Finding, Matcher};
use misses::Misses;
use placer::{Job, Reply};
use trap_cost::TrapCost;
use zerocopy::FromBytes;

use crate::{
    bpf::map::Map,
    budget::duty_cycle::{DutyCycle, Order, Usage},
};

const TARGETS_INTERVAL_NS: u64 = 1_000_000_000;
/// Of one round, so that the other rings get their turn.
const MAX_HITS_AT_ONCE: usize = 100_000;

pub(crate) struct Probes {
    hits: RingBuf<MapData>,
    lost_hits: Map,
    matcher: Matcher,
    governor: DutyCycle,
    /// `None` once the probes are gone for good.
    placer: Option<(Sender<Job>, JoinHandle<()>)>,
    replies: Receiver<Reply>,
    notes: Vec<String>,
    trap_cost: Option<TrapCost>,
    clock_offset: i64,
    /// In the BPF program.
    spent_ns: u64,
    lost: u32,
    last_hit_time: u64,
    /// The time in which requests that began were not counted, and since when that is so.
    skipped_ns: u64,
    skipping_since: Option<u64>,
    is_removed: bool,
    reaches_everyone: bool,
    /// The times of the gaps that the hits have not reached yet.
    gaps: VecDeque<u64>,
    misses: Misses,
    /// Those that the profile has yet to get.
    unstored_notes: Vec<String>,
    targets_told_at: u64,
}

impl Probes {
    /// `shares_ids` says that some target uses the library.
    pub fn read(&mut self, shares_ids: bool) -> Vec<RequestEvent> {
        if shares_ids {
            self.matcher.use_high_ids();
        }
        self.receive();
        let mut bytes = Vec::new();
        for _ in 0..MAX_HITS_AT_ONCE {
            if self.hits.next().map(|record| (*record).clone_into(&mut bytes)).is_none() {
                self.pass_gaps(u64::MAX);
                break;
            }
            let Ok((header, text)) = HitHeader::read_from_prefix(&bytes) else { continue };
            let hit = header.hit(text, self.clock_offset);
            if self.matcher.site(hit.site).is_none() {
                self.receive();
            }
            self.pass_gaps(hit.time);
            if header.lost > self.lost && !self.is_removed {
                self.matcher.detach(self.last_hit_time);
                self.matcher.attach(hit.time);
            }
            (self.lost, self.last_hit_time) = (self.lost.max(header.lost), hit.time.max(self.last_hit_time));
            self.spent_ns += if hit.guess.is_none() { u64::from(header.spent_ns) } else { 0 };
            self.matcher.hit(&hit);
        }
        self.matcher.take_entries()
    }

    /// Acts on what a round has brought.
    pub fn tend(&mut self, assembler: &mut Assembler) {
        let opened = Vec::from_iter(
            assembler.processes().take_opened_files().into_iter().map(|(elf, origin)| File { elf, origin }),
        );
        if !opened.is_empty() {
            self.send(Job::Search(opened, assembler.processes().target_pids()));
        }
        if now() - self.targets_told_at > TARGETS_INTERVAL_NS {
            self.targets_told_at = now();
            self.send(Job::NoteTargets(assembler.processes().target_pids()));
        }
        self.unstored_notes.drain(..).for_each(|note| assembler.writer().note(&note, false));
        for finding in self.matcher.take_findings() {
            match finding {
                Finding::Return { pid, address, rule } => {
                    self.send(Job::WatchReturn { pid, address, rule, targets: assembler.processes().target_pids() });
                }
                Finding::Settled { site, guess } => {
                    let entry = self.matcher.site(site).map(|site| Box::new(SiteEntry::new(site).settled(guess)));
                    entry.into_iter().for_each(|entry| self.send(Job::Settle { site, entry }));
                }
            }
        }
        if self.trap_cost.is_none() && self.matcher.tally().hits > 0 {
            self.trap_cost = Some(TrapCost::TYPICAL);
            self.send(Job::MeasureTraps);
        }
        let usage = self.usage(assembler.progress().events.sampled_ns);
        match self.governor.step(usage) {
            // A slot's requests cannot stand for those of the others, in which the server runs faster.
            Some(Order::Weigh(weight)) => self.set_counting(weight > 0),
            Some(Order::Remove) => {
                self.is_removed = true;
                self.matcher.detach(usage.time);
                self.send(Job::Remove);
            }
            Some(Order::Place) => self.send(Job::Place(assembler.processes().target_pids())),
            None => {}
        }
    }

    pub fn sweep(&mut self) {
        self.matcher.sweep(dawdle_procfs::exists);
    }

    pub fn count(&self, counters: &mut Counters) {
        let (tally, mut lost) = (self.matcher.tally(), 0u32);
        // An entry of an array is always there.
        _ = self.lost_hits.get(&0u32, &mut lost);
        counters.set(format!("{}probe_hits", counter::LOST), lost.into());
        counters.set(counter::KERNEL_NS, counters.get(counter::KERNEL_NS) + self.cost_ns());
        for (word, count) in [
            ("hits", tally.hits),
            ("cost_ns", self.cost_ns()),
            ("skipped_ns", self.skipped_ns + self.skipping_since.map_or(0, |since| now() - since)),
            ("machine_wide", self.reaches_everyone.into()),
        ] {
            counters.set(format!("{}{word}", counter::PROBES), count);
        }
        self.misses.count(counters);
        for (word, count) in
            [("unnamed", tally.unnamed), ("ended_at_jump", tally.ended_at_jump), ("unseen_return", tally.unseen_return)]
        {
            if count > 0 {
                counters.set(format!("{}{word}", counter::REQUEST_FAULTS), count);
            }
        }
    }

    /// What the user should be told, each thing once.
    pub fn take_notes(&mut self) -> Vec<String> {
        std::mem::take(&mut self.notes)
    }

    /// Takes the probes out for good.
    pub fn stop(&mut self) {
        let Some((jobs, thread)) = self.placer.take() else { return };
        drop(jobs);
        _ = thread.join();
        self.receive();
        let tally = self.matcher.tally();
        if tally.begun > 0 && tally.unnamed >= tally.begun {
            self.notes.push(
                "no request's name could be read, so all have their probe's name. Check its `name`; for a preset, \
                 install the program's debug symbols"
                    .into(),
            );
        }
    }

    /// Gives up the requests that were open at a gap before `time`.
    fn pass_gaps(&mut self, time: u64) {
        while let Some(&gap) = self.gaps.front().filter(|&&gap| gap <= time) {
            self.gaps.pop_front();
            if !self.is_removed {
                self.matcher.detach(gap.max(self.last_hit_time));
                self.matcher.attach(gap.max(self.last_hit_time));
            }
        }
    }

    fn cost_ns(&self) -> u64 {
        let (tally, trap) = (self.matcher.tally(), self.trap_cost.unwrap_or(TrapCost::TYPICAL));
        (tally.hits - tally.stepped) * trap.emulated_ns + tally.stepped * trap.stepped_ns + self.spent_ns
    }

    fn usage(&self, target_ns: u64) -> Usage {
        Usage { time: now(), cost_ns: self.cost_ns(), target_ns, open: self.matcher.open() }
    }

    fn set_counting(&mut self, is_counting: bool) {
        self.skipped_ns += self.skipping_since.take().map_or(0, |since| now() - since);
        self.skipping_since = (!is_counting).then(now);
        self.matcher.set_counting(is_counting);
    }

    fn send(&self, job: Job) {
        if let Some((jobs, _)) = &self.placer {
            _ = jobs.send(job);
        }
    }

    fn receive(&mut self) {
        while let Ok(reply) = self.replies.try_recv() {
            match reply {
                Reply::Sites(sites) => self.matcher.add_sites(sites),
                Reply::Watching { pid, address, rule } => self.matcher.watch_return(pid, address, rule),
                Reply::TrapCost(cost) => self.trap_cost = Some(cost),
                Reply::Placed => {
                    self.is_removed = false;
                    self.matcher.attach(now());
                    self.governor.placed();
                }
                Reply::ReachesEveryone => self.reaches_everyone = true,
                Reply::Gap(time) => self.gaps.push_back(time),
                Reply::Miss(miss) => {
                    let note = self.misses.add(miss);
                    self.unstored_notes.extend(note.clone());
                    self.notes.extend(note);
                }
                Reply::Note(note) => self.notes.push(note),
            }
        }
    }
}

impl Drop for Probes {
    fn drop(&mut self) {
        self.stop();
    }
}
