//! Turning the kernel's records, in time order, into what an [`Assembler`] takes.

mod samples;
mod summary;
mod tally;
mod waits;

use std::{
    cell::RefCell,
    io::{self, Write},
    ops::RangeInclusive,
    path::PathBuf,
    rc::Rc,
    time::{Duration, SystemTime},
};

use dawdle_assemble::{Assembler, Options, Watch};
use dawdle_elf::DebugSearch;
use dawdle_events::{Input, SideBand};
use dawdle_perf::{Record, Stamp};
use dawdle_profile::{Counters, FileSink, Info, Level};
use perf_event_open_sys::bindings as abi;
use rustc_hash::FxHashMap;
use tally::Tally;

use crate::{
    binaries::Binaries,
    format::{
        description::Description,
        events::EventType,
        fields::{Fields, text_of},
        kind::{self, HEADER_BYTES, Header},
    },
    kernel::Kernel,
    options::ImportOptions,
    roles::Roles,
    scheduler::Scheduler,
    tasks::Tasks,
};

/// `perf record --off-cpu` gives its sums times from here on.
const MADE_UP_TIMES: u64 = u64::MAX << 32;
/// A record that lies this far outside the times of the file's samples is damaged.
const TIME_SLACK_NS: u64 = 3_600_000_000_000;
const GENERATION_OFFSET: usize = 56;
/// On a fork record: perf made it up for a process that was running already.
const MADE_UP_FORK: u16 = 1 << 13;
const DROPPED_BY_FILTER: u16 = 1 << 15;
const SYMBOL_IS_GONE: u16 = 1;

pub(super) struct Importer {
    pub description: Description,
    pub tally: Tally,
    assembler: Assembler,
    binaries: Rc<RefCell<Binaries>>,
    roles: Roles,
    tasks: Tasks,
    scheduler: Scheduler,
    kernel: Kernel,
    has_kernel_symbols: bool,
    kernel_problem: Option<String>,
    /// The names of code that the kernel made, such as BPF programs, until there is a list to add them to.
    made_symbols: Vec<(std::ops::Range<u64>, String)>,
    kallsyms: Option<PathBuf>,
    search: DebugSearch,
    written: Option<SystemTime>,
    /// The last value of each counter of a group, by its id and thread.
    counts: FxHashMap<(u64, u32), u64>,
    times: Option<RangeInclusive<u64>>,
}

impl Importer {
    pub fn new(
        description: Description,
        written: Option<SystemTime>,
        out: impl Write + 'static,
        given: ImportOptions,
    ) -> io::Result<Self> {
        let ImportOptions { method, search, symfs, kallsyms, raw_dump } = given;
        let binaries = Rc::new(RefCell::new(Binaries::new(symfs.as_deref(), search.clone(), written)?));
        let options = Options {
            method,
            search: search.clone(),
            watch: Watch::Everyone,
            activity_variable: None,
            kernel_symbols: Default::default(),
            has_mirror: false,
            raw_dump,
            continuous: None,
            recorded: Some(binaries.clone()),
        };
        let info = Info { engine: tally::ENGINE.into(), ..Info::default() };
        let mut importer = Importer {
            description,
            tally: Tally::default(),
            assembler: Assembler::new(FileSink::new(out)?, &info, options)?,
            binaries,
            roles: Roles::default(),
            tasks: Tasks::default(),
            scheduler: Scheduler::default(),
            kernel: Kernel::default(),
            has_kernel_symbols: false,
            kernel_problem: None,
            made_symbols: Vec::new(),
            kallsyms,
            search,
            written,
            counts: FxHashMap::default(),
            times: None,
        };
        importer.take_description();
        Ok(importer)
    }

    /// Passes on what the description has gained.
    pub fn take_description(&mut self) {
        let (is_like_this_one, description) = (self.is_like_this_machine(), &mut self.description);
        let mut binaries = self.binaries.borrow_mut();
        for build_id in description.build_ids.drain(..) {
            match build_id.level {
                level if level == Level::Kernel as u8 => self.kernel.note_build_id(build_id),
                level if level < Level::Hypervisor as u8 => binaries.add_build_id(build_id.path, build_id.id),
                _ => {}
            }
        }
        let system = rustix::system::uname();
        binaries.is_other_host =
            description.host.as_ref().is_some_and(|host| *host != system.nodename().to_string_lossy());
        binaries.is_same_kernel = self.kernel.is_running_build().unwrap_or(is_like_this_one);
        binaries.has_monotonic_times = description.events.all.first().is_some_and(EventType::has_monotonic_times);
        binaries.is_foreign = description.machine().is_none();
    }

    /// An event's name or format has come, perhaps after its first record.
    pub fn doubt_roles(&mut self) {
        self.roles.all.clear();
    }

    pub fn is_plausible(&self, time: u64) -> bool {
        let is_near = |times: &RangeInclusive<u64>| {
            (times.start().saturating_sub(TIME_SLACK_NS)..times.end().saturating_add(TIME_SLACK_NS)).contains(&time)
        };
        time >= MADE_UP_TIMES || time < 1 << 63 && self.description.sample_times.as_ref().is_none_or(is_near)
    }

    /// `bytes` are in this machine's order.
    pub fn record(&mut self, event: usize, bytes: &[u8]) {
        if self.roles.all.len() != self.description.events.all.len() {
            self.assign_roles();
        }
        let layout = self.description.events.all[event].layout;
        let Some((header, (stamp, record))) = Header::take(&mut Fields::native(bytes)).zip(layout.parse(bytes)) else {
            return;
        };
        let time = match stamp.time.filter(|time| (1..MADE_UP_TIMES).contains(time)) {
            Some(time) => self.include(time),
            None => self.end(),
        };
        let (level, mut body) = (header.level(), Fields::native(bytes).at(HEADER_BYTES));
        match record {
            Record::Sample(sample) => self.sample(event, stamp, time, &sample),
            Record::DeferredChain { cookie, addresses } => self.user_stack(stamp, time, cookie, addresses),
            Record::Switched { is_out, is_preempted, other } => self.switched(stamp, time, is_out, is_preempted, other),
            Record::Lost(count) => self.tally.lost_records = self.tally.lost_records.saturating_add(count),
            Record::Throttled => self.tally.throttles += 1,
            Record::Other if header.kind == kind::LOST_SAMPLES && header.misc & DROPPED_BY_FILTER == 0 => {
                self.tally.lost_samples = self.tally.lost_samples.saturating_add(body.u64().unwrap_or(0));
            }
            Record::Other if header.kind == kind::KSYMBOL => _ = self.made_symbol(body),
            // A guest's processes and ids are its own.
            _ if level > Level::Hypervisor as u8 => {}
            Record::Mapped { is_code: false, .. } | Record::Other => {}
            Record::Mapped { mapping, build_id, .. } if level == Level::Kernel as u8 => {
                self.kernel.note_mapping(&mapping, build_id);
                if !build_id.is_empty() {
                    self.take_description();
                }
            }
            record => self.side_band(header, stamp, time, record, bytes),
        }
        self.scheduler.ready.drain(..).for_each(|event| self.assembler.input(Input::Event(Box::new(event))));
    }

    /// Writes out what there is, and forgets what is no longer needed.
    pub fn flush(&mut self) -> io::Result<()> {
        self.assembler.take_names(Duration::ZERO);
        self.assembler.flush(self.end(), Counters::default())?;
        self.assembler.flush_raw_dump().map_or(Ok(()), Err)
    }

    pub fn events_so_far(&self) -> u64 {
        let progress = self.assembler.progress();
        progress.events.samples + progress.events.waits
    }

    fn assign_roles(&mut self) {
        self.roles = Roles::of(&self.description, |name| self.assembler.writer().string(name));
        self.scheduler.sees_every_return |= self.roles.uses_switch_records;
        self.scheduler.has_wakes = self.roles.has_wakes;
    }

    fn is_like_this_machine(&self) -> bool {
        let (system, Description { host, release, .. }) = (rustix::system::uname(), &self.description);
        host.as_deref() == system.nodename().to_str().ok() && release.as_deref() == system.release().to_str().ok()
    }

    fn include(&mut self, time: u64) -> u64 {
        let (first, last) = self.times.take().map_or((time, time), RangeInclusive::into_inner);
        self.times = Some(first.min(time)..=last.max(time));
        time
    }

    fn start(&self) -> u64 {
        self.times.as_ref().map_or(0, |times| *times.start())
    }

    fn end(&self) -> u64 {
        self.times.as_ref().map_or(0, |times| *times.end())
    }

    fn side_band(&mut self, header: Header, stamp: Stamp, time: u64, record: Record<'_>, bytes: &[u8]) {
        if let Record::Exited { tid, .. } | Record::Named { tid, is_exec: true, .. } = record {
            self.scheduler.give_up(tid);
            self.scheduler.ready.drain(..).for_each(|event| self.assembler.input(Input::Event(Box::new(event))));
        }
        // The sums of `--off-cpu` come last, and need the mappings of processes that have ended.
        if let Some(pid) = self.tasks.note(&record).filter(|_| !self.roles.has_off_cpu) {
            self.assembler.input(Input::SideBand { time, pid, change: SideBand::LeaderExited });
        }
        let change = match record {
            Record::Exited { tid, .. } => return self.assembler.input(Input::Exited { time, tid }),
            // All of its mappings follow, and its parent's have long been replaced.
            Record::Forked { .. } if header.misc & MADE_UP_FORK != 0 || stamp.time == Some(0) => None,
            Record::Mapped { pid, mapping, build_id, .. } => {
                let has_inode =
                    header.kind == kind::MMAP2 && u32::from(header.misc) & abi::PERF_RECORD_MISC_MMAP_BUILD_ID == 0;
                let generation = Fields::native(bytes).at(GENERATION_OFFSET).u64().filter(|_| has_inode).unwrap_or(0);
                let binaries = Some(self.binaries.borrow_mut()).filter(|_| mapping.start < mapping.end);
                binaries.map(|mut binaries| (pid, SideBand::Mapped(binaries.adopt(mapping, build_id, generation))))
            }
            record => record.side_band(),
        };
        if let Some((pid, change)) = change {
            self.assembler.input(Input::SideBand { time, pid, change });
        }
    }

    fn made_symbol(&mut self, mut body: Fields<'_>) -> Option<()> {
        let (start, len, _kind, flags) = (body.u64()?, body.u32()?, body.u16()?, body.u16()?);
        let name = if flags & SYMBOL_IS_GONE == 0 { text_of(body.rest) } else { String::new() };
        let range = start..start.checked_add(len.into())?;
        match self.has_kernel_symbols {
            true => self.assembler.kernel_stacks().add_symbol(range, &name),
            false => self.made_symbols.push((range, name)),
        }
        Some(())
    }

    /// Reading them takes a while, and many recordings have no use for them.
    fn load_kernel_symbols(&mut self) {
        if !std::mem::replace(&mut self.has_kernel_symbols, true) {
            let (mut symbols, problem) =
                self.kernel.symbols(self.kallsyms.as_deref(), &self.search, self.is_like_this_machine());
            self.made_symbols.drain(..).for_each(|(range, name)| symbols.add(range, &name));
            self.kernel_problem.clone_from(&problem);
            self.assembler.kernel_stacks().replace_symbols(symbols, problem);
        }
    }
}
