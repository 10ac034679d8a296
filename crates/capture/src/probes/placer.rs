//! Putting probes into the targets and taking them out, on a thread of its own: reading symbols and waiting for the
//! kernel would hold up the capture loop.

use std::{
    io,
    os::{fd::AsFd, unix::fs::FileExt},
    sync::mpsc::{Receiver, RecvTimeoutError, Sender},
    time::{Duration, Instant},
};

use dawdle_assemble::mapped_files;
use dawdle_perf::{Probed, Uprobes, now};
use dawdle_requests::probes::{File, Plan, Planner, Site};
use dawdle_unwind::arch::PAGE_BYTES;
use rustc_hash::FxHashMap;

use super::{
    abi::SiteEntry,
    misses::Miss,
    probed_file::{Batch, FileIdentity, FileVersion, ProbedFile, RewrittenFile, version},
    program::{MAX_SITES, Parts},
    reach::Reach,
    tracees::{is_probed_tracee, lacks_a_probe, tracer_of},
    tracefs::Tracefs,
    trap_cost::{Fixture, TrapCost},
};
use crate::error::Error;

/// Of those that are searched for a name that was never found.
const MAX_FILES_KEPT: usize = 100;
/// Between two looks for writers of the probed files, and for probes that a debugger has erased.
const LOOK_INTERVAL: Duration = Duration::from_millis(50);

pub enum Job {
    /// The lists of numbers are the targets.
    Search(Vec<File>, Vec<u32>),
    WatchReturn {
        pid: u32,
        address: u64,
        rule: usize,
        targets: Vec<u32>,
    },
    Settle {
        site: u32,
        entry: Box<SiteEntry>,
    },
    MeasureTraps,
    Remove,
    Place(Vec<u32>),
    /// For the probes that have to be placed again without a job.
    NoteTargets(Vec<u32>),
}

pub enum Reply {
    /// Before any of them can be hit.
    Sites(Vec<Site>),
    Watching {
        pid: u32,
        address: u64,
        rule: usize,
    },
    TrapCost(TrapCost),
    Placed,
    /// Processes that are no targets have the probes too.
    ReachesEveryone,
    /// Some probes were out at this time, so the requests that were open then may have ended unseen.
    Gap(u64),
    Miss(Miss),
    Note(String),
}

pub struct Placer {
    planner: Planner,
    tracefs: Tracefs,
    reach: Reach,
    parts: Parts,
    replies: Sender<Reply>,
    state: State,
}

#[derive(Default)]
struct State {
    probed: Vec<ProbedFile>,
    rewritten: Vec<RewrittenFile>,
    site_count: u32,
    is_removed: bool,
    searched: FxHashMap<FileIdentity, FileVersion>,
    files: Vec<File>,
    /// By file, address and rule: whether it could be given a probe.
    returns: FxHashMap<(FileIdentity, u64, usize), bool>,
    fixture: Option<Fixture>,
    /// As they were last heard of.
    targets: Vec<u32>,
    /// The targets that were traced before they got a probe, each with its tracer until the user has been told.
    tracees: FxHashMap<u32, Option<u32>>,
}

impl Placer {
    pub fn new(
        planner: Planner,
        tracefs: io::Result<Tracefs>,
        reach: Reach,
        parts: Parts,
        replies: Sender<Reply>,
    ) -> Result<Placer, Error> {
        let tracefs = tracefs.map_err(|error| Error::NoUprobes(error.to_string()))?;
        Ok(Placer { planner, tracefs, reach, parts, replies, state: State::default() })
    }

    pub fn remove(&mut self) {
        self.state.is_removed = true;
        self.state.probed.iter_mut().flat_map(|file| &mut file.batches).for_each(|batch| batch.events.clear());
    }

    pub fn place(&mut self, targets: &[u32]) -> io::Result<()> {
        self.drop_stale_files()?;
        self.state.is_removed = false;
        for file in 0..self.state.probed.len() {
            for batch in 0..self.state.probed[file].batches.len() {
                let events = self.open(self.state.probed[file].batches[batch].definition.id, targets)?;
                self.state.probed[file].batches[batch].events = events;
            }
        }
        Ok(())
    }

    /// Until the last sender of jobs has gone.
    pub fn run(mut self, jobs: Receiver<Job>) {
        let mut last_look = Instant::now();
        loop {
            let interval = self.state.rewritten.iter().map(RewrittenFile::patience).fold(LOOK_INTERVAL, Duration::min);
            let outcome = match interval.checked_sub(last_look.elapsed()).map(|left| jobs.recv_timeout(left)) {
                Some(Ok(job)) => self.work(job),
                Some(Err(RecvTimeoutError::Disconnected)) => break,
                Some(Err(RecvTimeoutError::Timeout)) | None => {
                    let outcome = self.look_at_files().and(self.look_at_tracees());
                    last_look = Instant::now();
                    outcome
                }
            };
            self.report(outcome);
        }
        self.remove();
        if let Some((mistake, _)) = self.planner.missing(&self.state.files) {
            self.reply(Reply::Note(format!("a probe was never placed. {mistake}")));
        }
    }

    /// False if it has been searched before, or is no longer what it was when it was opened.
    pub fn note_file(&mut self, file: &File) -> bool {
        let (Some(identity), Some(version)) = (file.identity(), version(file)) else { return false };
        let State { searched, probed, rewritten, files, returns, .. } = &mut self.state;
        // A file with probes is watched more closely, and keeps them through a `chmod` or a new link.
        let has_probes = probed.iter().any(|known| known.identity == identity);
        if searched.get(&identity).is_some_and(|known| *known == version || has_probes) || !file.elf.is_unchanged() {
            return false;
        }
        searched.insert(identity, version);
        rewritten.retain(|known| known.identity != identity);
        returns.retain(|(known, ..), is_watched| *known != identity || *is_watched);
        files.extend((files.len() < MAX_FILES_KEPT).then(|| file.clone()));
        true
    }

    pub fn add(&mut self, file: &File, plan: Plan, targets: &[u32]) -> io::Result<()> {
        plan.notes.into_iter().for_each(|note| self.reply(Reply::Note(note)));
        self.state.targets = targets.into();
        if plan.sites.is_empty() {
            return Ok(());
        }
        let first = self.state.site_count;
        if first as usize + plan.sites.len() > MAX_SITES {
            return Err(io::Error::other(format!("a recording may probe {MAX_SITES} instructions")));
        }
        let (identity, on_disk) = file.identity().zip(file.elf.on_disk()).ok_or(io::ErrorKind::NotFound)?;
        let probed = &mut self.state.probed;
        let index = probed.iter().position(|known| known.identity == identity).unwrap_or_else(|| {
            probed.push(ProbedFile::new(file, identity));
            probed.len() - 1
        });
        let is_asked_for = plan.sites.iter().any(Site::is_asked_for);
        probed[index].is_asked_for |= is_asked_for;
        // It may have been written to before the lease was taken.
        if !file.elf.is_unchanged() {
            return self.drop_file(index);
        }
        self.tracefs.janitor().filter(|_| is_asked_for).inspect(|janitor| janitor.mind_tracees_of(identity.1));
        self.state.site_count += plan.sites.len() as u32;
        self.reply(Reply::Sites(plan.sites.clone()));
        self.note_tracees();
        // Within a batch, sites are told apart by their offsets in a page.
        let mut batches: Vec<Vec<(u32, u64, Option<u64>)>> = Vec::new();
        for (number, site) in (first..).zip(&plan.sites) {
            self.parts.sites.set(&number, &SiteEntry::new(site))?;
            let Some(offset) = file.elf.offset_of(site.address) else { continue };
            let mut byte = [0];
            on_disk.read_exact_at(&mut byte, offset)?;
            self.state.probed[index].replaced.push((offset, byte[0]));
            let place = (number, offset, site.semaphore.and_then(|address| file.elf.offset_of(address)));
            match batches.iter_mut().find(|batch| batch.iter().all(|other| other.1 % PAGE_BYTES != offset % PAGE_BYTES))
            {
                Some(batch) => batch.push(place),
                None => batches.push(vec![place]),
            }
        }
        for batch in batches {
            let cookie = u64::from(batch[0].0) * PAGE_BYTES;
            for (number, offset, _) in &batch {
                self.parts.site_numbers.set(&((cookie + offset % PAGE_BYTES) as u32), number)?;
            }
            let places = Vec::from_iter(batch.iter().map(|&(_, offset, semaphore)| (offset, semaphore)));
            let definition = self.tracefs.define(on_disk, &places)?;
            let anchor = Uprobes::open(definition.id, Probed::Nobody)?;
            let link = anchor.link(self.parts.program.as_fd(), cookie)?;
            let events = if self.state.is_removed { Vec::new() } else { self.open(definition.id, targets)? };
            self.state.probed[index].batches.push(Batch { events, _link: link, anchor, definition });
        }
        self.hand_anchors_to_janitor()
    }

    fn work(&mut self, job: Job) -> io::Result<()> {
        match job {
            Job::Search(files, targets) => {
                self.state.targets = targets;
                for file in files {
                    self.drop_stale_files()?;
                    if self.search(&file) {
                        self.reply(Reply::Miss(Miss::ProbedLate(file.origin.path)));
                    }
                }
            }
            Job::WatchReturn { pid, address, rule, targets } => {
                if self.watch_return(pid, address, rule, &targets)? {
                    self.reply(Reply::Watching { pid, address, rule });
                }
            }
            Job::Settle { site, entry } => self.parts.sites.set(&site, &*entry)?,
            Job::MeasureTraps => {
                let (cost, fixture) = TrapCost::measure(&mut self.tracefs).unzip();
                cost.into_iter().for_each(|cost| self.reply(Reply::TrapCost(cost)));
                self.state.fixture = fixture;
            }
            Job::Remove => self.remove(),
            Job::Place(targets) => {
                self.place(&targets)?;
                self.reply(Reply::Placed);
            }
            Job::NoteTargets(targets) => self.state.targets = targets,
        }
        Ok(())
    }

    /// True if the file is new, and has something that was asked for.
    fn search(&mut self, file: &File) -> bool {
        let plan = match self.note_file(file).then(|| self.planner.plan(file)) {
            Some(Ok(plan)) => plan,
            Some(Err(mistake)) => Plan { sites: Vec::new(), notes: vec![mistake.to_string()] },
            None => return false,
        };
        let is_asked_for = plan.sites.iter().any(Site::is_asked_for);
        let outcome = self.add(file, plan, &self.state.targets.clone());
        self.report(outcome);
        is_asked_for
    }

    /// Whether the address has a probe now.
    fn watch_return(&mut self, pid: u32, address: u64, rule: usize, targets: &[u32]) -> io::Result<bool> {
        self.drop_stale_files()?;
        let Some(mapped) = mapped_files(pid).into_iter().find(|mapped| mapped.addresses.contains(&address)) else {
            return Ok(false);
        };
        let (address, file) = (address.wrapping_add(mapped.bias), File { elf: mapped.file, origin: mapped.origin });
        let key = (file.identity().unwrap_or_default(), address, rule);
        if let Some(&is_watched) = self.state.returns.get(&key) {
            return Ok(is_watched);
        }
        self.state.returns.insert(key, false);
        let Some(plan) = self.planner.plan_return(&file, address, rule) else { return Ok(false) };
        self.add(&file, plan, targets)?;
        // A file that has just lost its probes has lost this entry too.
        Ok(self.state.returns.get_mut(&key).map(|is_watched| *is_watched = true).is_some())
    }

    fn look_at_files(&mut self) -> io::Result<()> {
        self.drop_stale_files()?;
        for written in Vec::from_iter(self.state.rewritten.extract_if(.., |file| !file.has_writer())) {
            if written.reopen().is_some_and(|file| self.search(&file)) {
                self.reply(Reply::Gap(now()));
            }
        }
        Ok(())
    }

    fn drop_stale_files(&mut self) -> io::Result<()> {
        while let Some(index) = self.state.probed.iter_mut().position(ProbedFile::is_stale) {
            self.drop_file(index)?;
        }
        Ok(())
    }

    /// The kernel forgets its probes, and then its writer is let in.
    fn drop_file(&mut self, index: usize) -> io::Result<()> {
        let stale = self.state.probed.remove(index);
        let identity = stale.identity;
        self.state.searched.remove(&identity);
        self.state.returns.retain(|(known, ..), _| *known != identity);
        self.reply(Reply::Gap(now()));
        self.reply(Reply::Miss(Miss::Rewritten(stale.file.origin.path.clone())));
        let (outcome, file) = (self.hand_anchors_to_janitor(), stale.file.clone());
        drop(stale);
        self.state.rewritten.push(RewrittenFile::new(&file, identity));
        outcome
    }

    fn note_tracees(&mut self) {
        let State { targets, probed, tracees, .. } = &mut self.state;
        for &pid in targets.iter().filter(|&&pid| is_probed_tracee(pid, probed)) {
            tracees.entry(pid).or_insert_with(|| tracer_of(pid));
        }
    }

    fn look_at_tracees(&mut self) -> io::Result<()> {
        for (pid, untold) in Vec::from_iter(self.state.tracees.drain()) {
            untold.into_iter().for_each(|tracer| self.reply(Reply::Miss(Miss::Traced { pid, tracer })));
            // A debugger takes its breakpoints out before it leaves.
            let mut needs_watching = tracer_of(pid).is_some();
            if !self.state.is_removed && lacks_a_probe(pid, &self.state.probed) {
                self.remove();
                self.place(&self.state.targets.clone())?;
                self.reply(Reply::Gap(now()));
                self.reply(Reply::Miss(Miss::Erased { pid }));
                // If that did not help, neither will another try.
                needs_watching &= !lacks_a_probe(pid, &self.state.probed);
            }
            self.state.tracees.extend(needs_watching.then_some((pid, None)));
        }
        Ok(())
    }

    fn hand_anchors_to_janitor(&self) -> io::Result<()> {
        let anchors = self.state.probed.iter().flat_map(|file| &file.batches).map(|batch| batch.anchor.as_fd());
        self.tracefs.janitor().map_or(Ok(()), |janitor| janitor.hold(&Vec::from_iter(anchors)))
    }

    fn open(&self, id: u64, targets: &[u32]) -> io::Result<Vec<Uprobes>> {
        let (events, reaches_everyone) = self.reach.open(id, targets)?;
        if reaches_everyone {
            self.reply(Reply::ReachesEveryone);
        }
        Ok(events)
    }

    fn report(&self, outcome: io::Result<()>) {
        if let Err(error) = outcome {
            self.reply(Reply::Note(format!("some probes could not be placed, so requests may be missing: {error}")));
        }
    }

    fn reply(&self, reply: Reply) {
        _ = self.replies.send(reply);
    }
}

impl Drop for Placer {
    fn drop(&mut self) {
        self.remove();
        let Some(janitor) = self.tracefs.janitor() else { return };
        match dawdle_procfs::ids_in("/proc").find(|&pid| is_probed_tracee(pid, &self.state.probed)) {
            Some(pid) => {
                janitor.stay();
                self.reply(Reply::Note(format!(
                    "process {pid} is being traced, and a debugger may write a probe's trap back into it. The probes \
                     are out, and dawdle-janitor keeps them defined until the tracer leaves, which makes that harmless"
                )));
            }
            None => _ = janitor.hold(&[]),
        }
    }
}
