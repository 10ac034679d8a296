//! Requests from uprobes: placing them, and reading their hits as journal entries.

mod abi;
mod census;
mod janitor;
mod lease;
mod misses;
mod placer;
mod planned;
mod probed_file;
mod reach;
mod survey;
mod tracees;
mod tracefs;
mod trap_cost;

use std::{
    collections::VecDeque,
    ffi::OsString,
    os::fd::AsRawFd,
    sync::mpsc::{Receiver, Sender},
    thread::JoinHandle,
};

use abi::{HitHeader, SiteEntry};
use aya::maps::{MapData, RingBuf};
pub use census::{Seen, census};
use dawdle_assemble::{Assembler, JournalEntry, procfs};
use dawdle_perf::now;
use dawdle_probes::{File, Finding, Governor, Order, Rules, Tracker, Usage};
use dawdle_profile::{Counters, counter};
use misses::Misses;
pub(crate) use placer::Parts;
use placer::{Job, Reply};
pub(crate) use planned::Planned;
pub use survey::files_of;
use trap_cost::TrapCost;
use zerocopy::FromBytes;

use crate::{bpf::Map, spool::Spool};

const MAX_SITES: usize = 4096;
/// Of the calls whose arguments are kept for their returns.
const MAX_SAVED_CALLS: usize = 16_384;
pub(crate) const MAP_SIZES: [(&str, usize); 5] = [
    ("hits", 8 << 20),
    ("sites", MAX_SITES),
    ("site_numbers", MAX_SITES),
    ("rewinds", 4 * MAX_SITES),
    ("saved_calls", MAX_SAVED_CALLS),
];
const TARGETS_INTERVAL_NS: u64 = 1_000_000_000;
/// Of one round, so that the other rings get their turn.
const MAX_HITS_AT_ONCE: usize = 100_000;

/// What to probe for.
#[derive(Clone)]
pub struct Probing {
    pub rules: Rules,
    /// Literals and ids stay in the names.
    pub keeps_raw_names: bool,
    /// The share of the targets' CPU time that the probes may take.
    pub budget: f64,
    /// The one that will be launched, if any.
    pub command: Vec<OsString>,
}

/// The BPF side.
pub(crate) struct ProbeProgram {
    pub parts: Parts,
    pub hits: RingBuf<MapData>,
    pub lost_hits: Map,
}

pub(crate) struct Probes {
    hits: RingBuf<MapData>,
    lost_hits: Map,
    tracker: Tracker,
    governor: Governor,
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

/// The same file, even if it has no path any more.
fn reopen(file: &std::fs::File) -> std::io::Result<std::fs::File> {
    std::fs::File::open(format!("/proc/self/fd/{}", file.as_raw_fd()))
}

impl Probes {
    /// `shares_ids` says that some target uses the library.
    pub fn read(&mut self, shares_ids: bool) -> Vec<JournalEntry> {
        if shares_ids {
            self.tracker.use_high_ids();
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
            if self.tracker.site(hit.site).is_none() {
                self.receive();
            }
            self.pass_gaps(hit.time);
            if header.lost > self.lost && !self.is_removed {
                self.tracker.deafen(self.last_hit_time);
                self.tracker.listen(hit.time);
            }
            (self.lost, self.last_hit_time) = (self.lost.max(header.lost), hit.time.max(self.last_hit_time));
            self.spent_ns += if hit.guess.is_none() { u64::from(header.spent_ns) } else { 0 };
            self.tracker.hit(&hit);
        }
        self.tracker.take_entries()
    }

    /// Acts on what a round has brought.
    pub fn tend(&mut self, assembler: &mut Assembler<Spool>) {
        let opened =
            Vec::from_iter(assembler.take_opened_files().into_iter().map(|(elf, origin)| File { elf, origin }));
        if !opened.is_empty() {
            self.send(Job::Search(opened, assembler.target_pids()));
        }
        if now() - self.targets_told_at > TARGETS_INTERVAL_NS {
            self.targets_told_at = now();
            self.send(Job::NoteTargets(assembler.target_pids()));
        }
        self.unstored_notes.drain(..).for_each(|note| assembler.note_limit(&note));
        for finding in self.tracker.take_findings() {
            match finding {
                Finding::Return { pid, address, rule } => {
                    self.send(Job::WatchReturn { pid, address, rule, targets: assembler.target_pids() });
                }
                Finding::Settled { site, guess } => {
                    let entry = self.tracker.site(site).map(|site| Box::new(SiteEntry::new(site).settled(guess)));
                    entry.into_iter().for_each(|entry| self.send(Job::Settle { site, entry }));
                }
            }
        }
        if self.trap_cost.is_none() && self.tracker.tally().hits > 0 {
            self.trap_cost = Some(TrapCost::TYPICAL);
            self.send(Job::MeasureTraps);
        }
        let usage = self.usage(assembler.progress().sampled_ns);
        match self.governor.step(usage) {
            // A slot's requests cannot stand for those of the others, in which the server runs faster.
            Some(Order::Weigh(weight)) => self.set_counting(weight > 0),
            Some(Order::Remove) => {
                self.is_removed = true;
                self.tracker.deafen(usage.time);
                self.send(Job::Remove);
            }
            Some(Order::Place) => self.send(Job::Place(assembler.target_pids())),
            None => {}
        }
    }

    pub fn sweep(&mut self) {
        self.tracker.sweep(procfs::exists);
    }

    pub fn count(&self, counters: &mut Counters) {
        let (tally, mut lost) = (self.tracker.tally(), 0u32);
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
        let tally = self.tracker.tally();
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
                self.tracker.deafen(gap.max(self.last_hit_time));
                self.tracker.listen(gap.max(self.last_hit_time));
            }
        }
    }

    fn cost_ns(&self) -> u64 {
        let (tally, trap) = (self.tracker.tally(), self.trap_cost.unwrap_or(TrapCost::TYPICAL));
        (tally.hits - tally.stepped) * trap.emulated_ns + tally.stepped * trap.stepped_ns + self.spent_ns
    }

    fn usage(&self, target_ns: u64) -> Usage {
        Usage { time: now(), cost_ns: self.cost_ns(), target_ns, open: self.tracker.open() }
    }

    fn set_counting(&mut self, is_counting: bool) {
        self.skipped_ns += self.skipping_since.take().map_or(0, |since| now() - since);
        self.skipping_since = (!is_counting).then(now);
        self.tracker.set_counting(is_counting);
    }

    fn send(&self, job: Job) {
        if let Some((jobs, _)) = &self.placer {
            _ = jobs.send(job);
        }
    }

    fn receive(&mut self) {
        while let Ok(reply) = self.replies.try_recv() {
            match reply {
                Reply::Sites(sites) => self.tracker.add_sites(sites),
                Reply::Watching { pid, address, rule } => self.tracker.watch_return(pid, address, rule),
                Reply::TrapCost(cost) => self.trap_cost = Some(cost),
                Reply::Placed => {
                    self.is_removed = false;
                    self.tracker.listen(now());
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
