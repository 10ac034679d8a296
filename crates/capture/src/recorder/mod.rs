//! The capture loop. It only routes: the engine has the events, and the assembler what becomes of them.

pub(crate) mod continuous;
mod file;
mod pace;

use dawdle_assemble::LiveMemory;
use std::{
    fs::File,
    os::fd::BorrowedFd,
    time::{Duration, SystemTime},
};

use dawdle_assemble::{Assembler, Continuous, Options, Progress, Watch};
use dawdle_elf::KernelSymbols;
use dawdle_events::{Input, Slot};
use dawdle_perf::now;
use dawdle_profile::{Counters, Info, Sink, counter};
use dawdle_requests::Journals;
use file::BackgroundFile;
use pace::{MS, Pace};
use rustc_hash::FxHashMap;
use rustix::{
    event::{PollFd, PollFlags, poll},
    time::{ClockId, clock_gettime},
};

use crate::{
    engine::Engine,
    error::Error,
    machine::{hotplug::Hotplug, preflight, priority::NICENESS, throttling::Throttling, tick_cost},
    notice::Notice,
    probes::{Probes, plaintext::Plaintext, planned::Planned, readying::Readying},
    settings::{EngineKind, Settings, Target},
    start::{Started, start},
};

const FLUSH_INTERVAL_NS: u64 = 900 * MS;
/// A wait is written before its end once it has lasted this long at a flush.
const OPEN_WAIT_AGE_NS: u64 = 200 * MS;
/// In this time, a wait that has been seen to be over has reached a ring.
const SENDING_NS: u64 = MS / 2;

/// How a recording is going, or went.
#[derive(Clone, Copy, Debug)]
pub struct Status {
    pub elapsed: Duration,
    pub progress: Progress,
    pub lost: u64,
}

pub struct Recorder {
    engine: Box<dyn Engine>,
    assembler: Assembler,
    hotplug: Hotplug,
    journals: Journals,
    probes: Option<Probes>,
    plaintext: Option<Plaintext>,
    readying: Readying,
    throttling: Option<Throttling>,
    records_waits: bool,
    /// Once there are requests, the profile is to say if their time in sockets is not known.
    awaits_requests: bool,
    start_ns: u64,
    startup_cost_ns: u64,
    pace: Pace,
    last_round: u64,
    earliest_round: u64,
    next_flush: u64,
    /// Waits that began up to this time have been looked at.
    listed_until: u64,
    /// How long the engine can do without a round.
    patience_ns: u64,
    lost: u64,
}

impl Recorder {
    /// When this returns, the recording is live.
    pub fn start(settings: Settings, out: File, notices: &mut Vec<Notice>) -> Result<Self, Error> {
        Recorder::start_on(settings, BackgroundFile::new(out).map_err(Error::Write)?, None, notices)
    }

    fn start_on(
        settings: Settings,
        sink: impl Sink + 'static,
        continuous: Option<Continuous>,
        notices: &mut Vec<Notice>,
    ) -> Result<Self, Error> {
        preflight::check(&settings)?;
        let kernel_symbols =
            std::thread::Builder::new().spawn(KernelSymbols::read).map_err(Error::kernel("start a thread"))?;
        let hotplug = Hotplug::new(settings.is_continuous);
        let misses_ticks = tick_cost::outruns_ticks(settings.period_ns());
        let planned = settings.probing.as_ref().map(|probing| Planned::new(probing, &settings)).transpose()?;
        let (Started { mut engine, kind, targets }, period_ns) = (start(&settings, notices)?, settings.period_ns());
        let kernel_symbols = kernel_symbols.join().unwrap_or_default();
        let tls_budget = settings.finding_budget();
        let mut plaintext = (kind == EngineKind::Bpf && settings.finds_requests())
            .then(|| Plaintext::new(settings.search.clone(), tls_budget));
        let info = Info {
            engine: if kind == EngineKind::Bpf { "bpf" } else { "perf" }.into(),
            target: settings.description,
            arguments: settings.arguments,
            is_launched: settings.target == Target::Children,
            host: rustix::system::uname().nodename().to_string_lossy().into_owned(),
            kernel: preflight::kernel_release(),
            started_unix_ns: SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos() as u64,
            start_ns: now(),
            period_ns,
            has_waits: settings.records_waits,
        };
        let watch = match settings.target {
            // Its side-band is that of the targets alone.
            _ if kind == EngineKind::Perf => Watch::Everyone,
            Target::Children | Target::Processes(_) => Watch::Families,
            Target::Cgroup(_) => Watch::Candidates,
            Target::Everything => Watch::Everyone,
        };
        let options = Options {
            method: settings.method,
            search: settings.search,
            watch,
            activity_variable: settings.activity_variable,
            kernel_symbols,
            has_mirror: kind == EngineKind::Bpf,
            raw_dump: settings.raw_dump.map(|file| Box::new(file) as _),
            continuous,
            recorded: None,
        };
        let mut assembler = Assembler::new(sink, &info, options).map_err(Error::Write)?;
        targets.iter().for_each(|task| assembler.processes().add_target(task.pid, task.tid));
        assembler.prepare_targets();
        engine.tend(&mut assembler);
        engine.limit().inspect(|limit| assembler.writer().note(limit, false));
        if misses_ticks {
            assembler.writer().note(&Notice::MissesTicks.to_string(), false);
            notices.push(Notice::MissesTicks);
        }
        let mut journals = Journals::new(info.start_ns, settings.target == Target::Children);
        journals.adopt(assembler.processes().take_journals());
        if settings.target == Target::Children {
            assembler.processes().add_target(std::process::id(), std::process::id());
        }
        let probes = planned.map(|planned| planned.start(engine.load_probe_program()?, &mut assembler)).transpose()?;
        plaintext.iter_mut().for_each(|plaintext| plaintext.start(&mut *engine, &mut assembler));
        let mut recorder = Recorder {
            plaintext,
            readying: Readying::new(tls_budget),
            engine,
            hotplug,
            throttling: (kind == EngineKind::Perf).then(Throttling::default),
            assembler,
            journals,
            pace: Pace { is_continuous: settings.is_continuous, has_probes: probes.is_some(), filling_ns: 0 },
            probes,
            records_waits: info.has_waits,
            awaits_requests: settings.times_sockets,
            start_ns: info.start_ns,
            startup_cost_ns: own_cpu_ns(),
            last_round: 0,
            earliest_round: 0,
            next_flush: info.start_ns + FLUSH_INTERVAL_NS / 2,
            listed_until: 0,
            patience_ns: 0,
            lost: 0,
        };
        recorder.throttling.iter_mut().for_each(|throttling| throttling.look(&mut recorder.assembler));
        recorder.note_lack_of_arrivals();
        Ok(recorder)
    }

    /// A variable to give a launched command, with which even its briefest processes can hand over their journals.
    pub fn environment(&self) -> Option<(&'static str, &str)> {
        self.journals.environment()
    }

    /// Lets this thread go ahead of busy targets, if it may. It needs little time, but until it has filled the tables
    /// every event costs a copy of the stack. Call it after launching a command, which would inherit the priority.
    pub fn take_priority(&self) {
        _ = rustix::process::nice(NICENESS);
    }

    /// Records for up to `limit`, or until one of `also` is readable; a tenth of a second at the most.
    pub fn run_for(&mut self, limit: Duration, also: &[BorrowedFd<'_>]) -> Result<(), Error> {
        self.wait_and_read(limit.min(Duration::from_nanos(self.next_flush.saturating_sub(now()))), also);
        let time = now();
        if time >= self.next_flush {
            self.next_flush = time + FLUSH_INTERVAL_NS;
            self.write_open_waits(time - OPEN_WAIT_AGE_NS)?;
            self.assembler.write_open_requests(time);
            self.flush(time)?;
        }
        Ok(())
    }

    fn wait_and_read(&mut self, limit: Duration, also: &[BorrowedFd<'_>]) {
        let timeout =
            Duration::from_nanos(self.pace.longest_ns(self.patience_ns, !self.journals.is_empty())).min(limit);
        let readable = |fd| PollFd::from_borrowed_fd(fd, PollFlags::IN);
        let mut fds: Vec<PollFd<'_>> =
            self.engine.rings().into_iter().chain(also.iter().copied()).map(readable).collect();
        // Whatever ends the wait, a signal included, the rings are read next.
        _ = poll(&mut fds, timeout.try_into().ok().as_ref());
        std::thread::sleep(Duration::from_nanos(self.earliest_round.saturating_sub(now())));
        self.round();
    }

    fn flush(&mut self, time: u64) -> Result<(), Error> {
        self.journals.sweep();
        self.probes.iter_mut().for_each(Probes::sweep);
        self.throttling.iter_mut().for_each(|throttling| throttling.look(&mut self.assembler));
        let counters = self.counters();
        self.assembler.flush(time, counters).map_err(Error::Write)
    }

    /// What the user should be told, each thing once.
    pub fn take_notes(&mut self) -> Vec<String> {
        let mut notes = self.probes.as_mut().map(Probes::take_notes).unwrap_or_default();
        notes.extend(self.engine.take_notes());
        notes.extend(self.assembler.flush_raw_dump().map(|error| format!("no more raw records are printed: {error}")));
        notes
    }

    pub fn status(&self) -> Status {
        Status {
            elapsed: Duration::from_nanos(now() - self.start_ns),
            progress: self.assembler.progress(),
            lost: self.lost,
        }
    }

    /// Ends the recording now. `keep_waiting` is asked, ten times a second, whether the last names are worth the wait.
    pub fn finish(mut self, keep_waiting: &mut dyn FnMut() -> bool, warn: fn(String)) -> Result<Status, Error> {
        let end_ns = now();
        self.hotplug.look(&mut *self.engine, &mut self.assembler);
        self.throttling.iter_mut().for_each(|throttling| throttling.finish(&mut self.assembler));
        self.engine.wind_down(&mut self.assembler);
        self.assembler.end_at(end_ns);
        // The first round may look at blocked threads, and only a later one shows that they stayed so.
        (0..2).for_each(|_| self.round());
        self.write_open_waits(end_ns)?;
        let mut counters = self.counters();
        self.probes.iter_mut().for_each(Probes::stop);
        self.take_notes().into_iter().for_each(warn);
        drop((self.plaintext, self.readying, self.engine));
        let last_counters = || {
            let during = counters.get(counter::RECORDER_NS).saturating_sub(self.startup_cost_ns);
            count_own_cost(&mut counters);
            counters.set(counter::SETUP_NS, counters.get(counter::RECORDER_NS).saturating_sub(during));
            counters
        };
        let progress = self.assembler.finish(last_counters, keep_waiting).map_err(Error::Write)?;
        Ok(Status { elapsed: Duration::from_nanos(end_ns - self.start_ns), progress, lost: self.lost })
    }

    fn round(&mut self) {
        self.assembler.look_at_tasks();
        let previous = std::mem::replace(&mut self.last_round, now());
        let (horizon, assembler, journals) = (self.last_round, &mut self.assembler, &mut self.journals);
        journals.read();
        self.probes.iter_mut().for_each(|probes| journals.hold(probes.read(!journals.is_empty())));
        self.pace.note(journals.held() as u64, horizon - previous);
        let mut events = 0;
        self.engine.drain(horizon, &mut |input| {
            events += 1;
            journals.pass_on(input.time().min(horizon), |entry| assembler.input(Input::Request(entry)));
            assembler.input(input);
            journals.adopt(assembler.processes().take_journals());
        });
        journals.pass_on(horizon, |entry| assembler.input(Input::Request(entry)));
        assembler.catch_up_with_tasks(horizon);
        self.probes.iter_mut().for_each(|probes| probes.tend(assembler));
        self.plaintext.iter_mut().for_each(|plaintext| plaintext.tend(&mut *self.engine, &mut self.assembler));
        self.readying.tend(&mut *self.engine, &mut self.assembler);
        self.patience_ns = self.engine.tend(&mut self.assembler);
        if !self.pace.is_continuous {
            self.patience_ns = self.patience_ns.min(self.assembler.patience_ns());
        }
        self.assembler.take_names(Duration::ZERO);
        self.note_lack_of_arrivals();
        if self.hotplug.is_due(horizon) {
            self.hotplug.look(&mut *self.engine, &mut self.assembler);
        }
        self.earliest_round = pace::earliest_after(horizon..now(), events);
    }

    fn note_lack_of_arrivals(&mut self) {
        let has_requests = self.probes.is_some() || !self.journals.is_empty() || self.assembler.has_requests();
        let lack = if self.records_waits {
            self.engine.lack_of_arrivals()
        } else {
            Some("waits, which --cpu-only leaves out")
        };
        if let Some(lack) = lack.filter(|_| has_requests && std::mem::take(&mut self.awaits_requests)) {
            let note = format!("latencies leave out the time that requests lay in their sockets: that needs {lack}");
            self.assembler.writer().note(&note, false);
        }
    }

    /// Writes the waits that began by `until` and are still going on, so that a deadlock shows even after a crash.
    fn write_open_waits(&mut self, until: u64) -> Result<(), Error> {
        if !self.records_waits {
            return Ok(());
        }
        let listing = self.engine.list_waiting(self.listed_until, until)?;
        self.listed_until = until.max(self.listed_until);
        let mut read = Vec::new();
        for (count, raw) in listing.detailed.into_iter().enumerate() {
            let memory = LiveMemory::of(raw.context.task.tid);
            read.extend(self.assembler.open_waits().read(Slot::ALWAYS, raw, &memory));
            // Thousands of parked threads take long enough for the rings to fill.
            if count % 64 == 63 {
                self.round();
            }
        }
        let since: FxHashMap<u32, u64> =
            if read.is_empty() { listing.since } else { self.engine.list_waiting(0, 0)?.since };
        let is_waiting_since = |tid, out_time| since.get(&tid) == Some(&out_time);
        for wait in read.iter().filter(|wait| is_waiting_since(wait.tid, wait.out_time)) {
            self.assembler.open_waits().open(wait);
        }
        self.assembler.open_waits().retain(is_waiting_since);
        // The waits that have just been found to be over are on their way through the rings.
        std::thread::sleep(Duration::from_nanos(SENDING_NS));
        self.round();
        Ok(())
    }

    fn counters(&mut self) -> Counters {
        let mut counters = self.engine.counters();
        count_own_cost(&mut counters);
        self.journals.count(&mut counters);
        self.plaintext.iter().for_each(|plaintext| plaintext.count(&mut counters));
        self.throttling.iter().for_each(|throttling| throttling.count(&mut counters));
        self.readying.count(&mut counters);
        self.hotplug.count(&mut counters);
        self.probes.iter().for_each(|probes| probes.count(&mut counters));
        counters.set(counter::SETUP_NS, self.startup_cost_ns);
        self.lost = counters.group(counter::LOST).map(|(_, count)| count).sum();
        counters
    }
}

fn own_cpu_ns() -> u64 {
    Duration::try_from(clock_gettime(ClockId::ProcessCPUTime)).unwrap_or_default().as_nanos() as u64
}

fn count_own_cost(counters: &mut Counters) {
    counters.set(counter::RECORDER_NS, own_cpu_ns());
    let peak_kb =
        dawdle_procfs::status(std::process::id(), "VmHWM").and_then(|text| text.split(' ').next()?.parse::<u64>().ok());
    counters.set(counter::RECORDER_PEAK_BYTES, peak_kb.unwrap_or(0) << 10);
}
