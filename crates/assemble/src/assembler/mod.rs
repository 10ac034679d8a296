//! Routing raw events to the parts that make a profile of them.

mod context;
mod deferring;
mod endless;
mod importing;
mod open_requests;
mod probing;
mod waiting;

use std::{
    io::{self, Write},
    ops::Range,
};

use context::Context;
use dawdle_elf::DebugSearch;
use dawdle_perf::SideBand;
use dawdle_profile::{Counters, End, Event, Info, Kind, Level, UserStack, Waker, Writer, counter};
use dawdle_unwind::{Method, Source};
use deferring::{Held, Meeting};
pub use endless::Endless;
use rustc_hash::FxHashMap;
use waiting::Opened;

use crate::{
    Call, JournalEntry, Mirror, Probed, RawContext, RawEvent, RawKind, Rest, Watch,
    frames::Frames,
    kernel_stacks::KernelStacks,
    labels::LabelSets,
    modules::Modules,
    naming::Naming,
    processes::Processes,
    raw_dump::RawDump,
    request_log::RequestLog,
    stitcher::Stitcher,
    threads::Threads,
    unwinder::{Scene, Unwinder},
    waits,
    walker_check::WalkerCheck,
};

/// A waker or a parting stack that nothing has asked for in this long is dropped.
const PATIENCE_NS: u64 = 30_000_000_000;
const UNSAMPLED_KERNEL: &str = "[kernel, not sampled]";

pub struct Options {
    pub method: Method,
    pub search: DebugSearch,
    pub watch: Watch,
    /// A thread-local variable of the target's that has its activity.
    pub activity_variable: Option<String>,
    pub kernel_symbols: dawdle_elf::KernelSymbols,
    /// The engine is a [`Mirror`].
    pub has_mirror: bool,
    /// Where to print the raw events.
    pub raw_dump: Option<Box<dyn Write>>,
}

/// Totals so far.
#[derive(Clone, Copy, Debug, Default)]
pub struct Progress {
    pub samples: u64,
    /// The sum of their weights.
    pub sampled_ns: u64,
    pub waits: u64,
    /// Samples and waits whose stack did not reach the root.
    pub cut: u64,
    /// Those of them for which none was taken.
    pub stackless: u64,
    pub requests: u64,
    pub has_found_variable: bool,
    pub file_bytes: u64,
}

pub struct Assembler<W> {
    writer: Writer<W>,
    recording: Range<u64>,
    processes: Processes,
    unwinder: Unwinder,
    frames: Frames,
    kernel_stacks: KernelStacks,
    threads: Threads,
    walker_check: WalkerCheck,
    request_log: RequestLog,
    label_sets: LabelSets,
    /// By the woken thread: when its wait began and when it was woken, and by whom.
    wakers: FxHashMap<u32, (Range<u64>, Waker, Option<Meeting>)>,
    /// By thread, and exit or else exec: when it entered that call, and with what stack.
    partings: FxHashMap<(u32, bool), (u64, UserStack)>,
    opened: FxHashMap<u32, Opened>,
    stitcher: Stitcher<Held, UserStack>,
    raw_dump: Option<RawDump>,
    progress: Progress,
    stitched: u64,
    has_listed_requests: bool,
}

impl<W: Write> Assembler<W> {
    /// Begins the file.
    pub fn new(out: W, info: &Info, options: Options) -> io::Result<Self> {
        Ok(Assembler {
            writer: Writer::new(out, info)?,
            recording: info.start_ns..u64::MAX,
            processes: Processes::new(
                options.watch,
                Modules::new(options.method, options.search.clone(), options.activity_variable),
            )?,
            unwinder: Unwinder::new(options.has_mirror),
            frames: Frames::new(Naming::start(options.search)?),
            kernel_stacks: KernelStacks::new(options.kernel_symbols),
            threads: Threads::default(),
            walker_check: WalkerCheck::default(),
            request_log: RequestLog::new(info.start_ns),
            label_sets: LabelSets::default(),
            wakers: FxHashMap::default(),
            partings: FxHashMap::default(),
            opened: FxHashMap::default(),
            stitcher: Stitcher::default(),
            raw_dump: options.raw_dump.map(RawDump::new),
            progress: Progress::default(),
            stitched: 0,
            has_listed_requests: false,
        })
    }

    /// The process, of which `tid` is a live thread, is recorded, and so are the children it has from now on.
    pub fn add_target(&mut self, pid: u32, tid: u32) {
        self.processes.add_target(pid, tid);
    }

    /// How many processes are being recorded.
    pub fn live_targets(&self) -> usize {
        self.processes.live_targets()
    }

    /// Tells readers of the profile what it cannot show.
    pub fn note_limit(&mut self, text: &str) {
        self.writer.note(text, false);
    }

    /// Call it once the first targets have been added.
    pub fn prepare_targets(&mut self) {
        self.processes.prepare_all(self.recording.start);
    }

    /// The journals that have turned up since the last call, each with its process. One may turn up more than once.
    pub fn take_journals(&mut self) -> Vec<(u32, std::fs::File)> {
        std::mem::take(&mut self.processes.shared.journals)
    }

    /// These come in time order with the events and the side-band.
    pub fn journal_entry(&mut self, entry: JournalEntry) {
        if let Call::Probed(Probed::Deaf(is_deaf)) = entry.call {
            self.request_log.is_deaf = is_deaf;
        }
        let Some((process, shared)) = self.processes.target(entry.pid).filter(|_| entry.time < self.recording.end)
        else {
            return;
        };
        if let Call::Opened { activity_offset, .. } = entry.call
            && process.variables.add_journal(activity_offset)
        {
            process.note_new_variables(shared);
            self.unwinder.demands.processes.insert(entry.pid);
        }
        process.requests.apply(entry, &mut self.request_log, &mut self.writer);
    }

    pub fn side_band(&mut self, time: u64, pid: u32, change: SideBand) {
        if self.processes.apply(time, pid, change) {
            self.unwinder.demands.processes.insert(pid);
        }
    }

    pub fn side_band_lost(&mut self) {
        self.processes.doubt_all();
    }

    /// Events after `time` are dropped, and waits are cut there.
    pub fn end_at(&mut self, time: u64) {
        self.recording.end = time;
    }

    pub fn event(&mut self, raw: RawEvent) {
        if let Some(dump) = &mut self.raw_dump {
            dump.event(&raw, &self.kernel_stacks.symbols);
        }
        let RawEvent { context: raw, kernel_stack, kind } = raw;
        let RawContext { time, task, image, .. } = raw;
        let tie = deferring::tie(&raw);
        match kind {
            RawKind::Sample { level, weight_ns, .. }
            | RawKind::Unsampled { level, weight_ns }
            | RawKind::Counted { level, period: weight_ns, .. }
                if self.recording.contains(&time) =>
            {
                let Context { stack, cpu, activity, labels, .. } = self.context(raw, None);
                let (level, kernel_stack) = match kind {
                    RawKind::Unsampled { level: Level::Kernel, .. } => {
                        (level, self.kernel_stacks.store_named(UNSAMPLED_KERNEL, &mut self.writer))
                    }
                    RawKind::Sample { is_hooked: true, .. } => {
                        self.kernel_stacks.store_interrupted(level, &kernel_stack, &mut self.writer)
                    }
                    _ => (level, self.kernel_stacks.store_sampled(level, &kernel_stack, &mut self.writer)),
                };
                let event = Event {
                    thread: self.threads.id(&task, &mut self.writer),
                    time_ns: time,
                    weight_ns,
                    stack,
                    cpu,
                    activity,
                    labels,
                    kernel_stack,
                    kind: Kind::Cpu(level),
                };
                self.progress.samples += 1;
                self.progress.sampled_ns = self.progress.sampled_ns.saturating_add(weight_ns);
                let counted = if let RawKind::Counted { name, .. } = kind { Some(name) } else { None };
                self.write_or_defer(Held::Sample(event, counted), tie);
            }
            RawKind::Wait { wait, period_ns, slot } => {
                self.close_wait(task.tid, wait.out_time);
                let ended = |during: &Range<u64>| waits::ended(&wait, time, period_ns, during);
                let Some(mut measured) = waits::in_slot(slot, &self.recording, ended) else { return };
                let meeting;
                (measured.wait.waker, meeting) = self.waker_of(task.tid, &wait);
                let context = self.context(raw, None);
                let event = self.wait_event(&task, &wait, measured, context, &kernel_stack);
                self.progress.waits += 1;
                self.write_or_defer(Held::Wait(event, meeting), tie);
            }
            RawKind::UserStack { cookie } => self.take_user_stack(raw, cookie),
            RawKind::Waker { woken_tid, out_time, told } => {
                self.note_waker(raw, &kernel_stack, woken_tid, out_time, told)
            }
            RawKind::Parting { is_exiting } if !matches!(raw.stack.rest, Rest::Gone { .. }) => {
                let stack = self.context(raw, None).stack;
                self.partings.insert((task.tid, is_exiting), (time, stack));
            }
            RawKind::Rehearsal => {
                if let Rest::Unfinished(start) = &raw.stack.rest {
                    let (process, shared) = self.processes.of_event(&task, image, time);
                    let walk = self.unwinder.rehearse(start, &mut Scene { process, shared, time });
                    self.walker_check.expect(task.tid, time, walk);
                }
            }
            RawKind::Sample { .. }
            | RawKind::Unsampled { .. }
            | RawKind::Counted { .. }
            | RawKind::Parting { .. }
            | RawKind::OpenWait { .. } => {}
        }
    }

    /// Gives the engine what its walks have lacked, and takes in the names that are ready. True if there is more.
    pub fn supply(&mut self, mirror: &mut impl Mirror) -> bool {
        self.unwinder.demands.supply(mirror, &mut self.processes, &mut self.unwinder.rules);
        self.frames.naming.exchange(&mut self.writer);
        self.unwinder.demands.has_backlog()
    }

    /// Takes in the names that are ready, where there is no mirror to [supply](Assembler::supply).
    pub fn take_names(&mut self) {
        self.unwinder.demands.processes.clear();
        self.frames.naming.exchange(&mut self.writer);
    }

    /// Why the raw events are no longer being printed, once.
    pub fn flush_raw_dump(&mut self) -> Option<io::Error> {
        self.raw_dump.as_mut()?.flush()
    }

    pub fn progress(&self) -> Progress {
        let Progress { samples, sampled_ns, waits, cut, stackless, .. } = self.progress;
        let cut = cut + self.opened.values().filter(|opened| opened.event.stack.end != End::Root).count() as u64;
        Progress {
            samples,
            sampled_ns,
            waits: waits + self.opened.len() as u64,
            cut,
            stackless,
            requests: self.request_log.done,
            has_found_variable: self.processes.shared.modules.has_found_variable,
            file_bytes: self.writer.bytes_written(),
        }
    }

    /// Puts everything up to `time` on disk, with the engine's `counters`, and forgets what is no longer needed.
    pub fn flush(&mut self, time: u64, counters: Counters) -> io::Result<()> {
        self.sweep(time, false);
        self.checkpoint(time, counters);
        self.writer.flush()
    }

    /// Waits for the last names, for as long as `keep_waiting` says so, and ends the file.
    pub fn finish(
        mut self,
        counters: impl FnOnce() -> Counters,
        keep_waiting: &mut dyn FnMut() -> bool,
    ) -> io::Result<(Progress, W)> {
        self.sweep(self.recording.end, true);
        self.write_open_requests(self.recording.end);
        self.writer.flush()?;
        self.frames.naming.finish(&mut self.writer, keep_waiting);
        self.checkpoint(self.recording.end, counters());
        self.writer.flush()?;
        let progress = self.progress();
        self.writer.finish().map(|out| (progress, out))
    }

    fn sweep(&mut self, time: u64, is_final: bool) {
        self.stitcher.sweep(is_final);
        self.write_settled();
        self.processes.sweep(is_final, |process, is_last| {
            process.requests.reads.sweep(time);
            self.frames.name_late(process, is_last, &mut self.writer);
            if is_last {
                process.requests.finish(
                    process.pid,
                    process.ended_at.unwrap_or(time).min(time),
                    &mut self.request_log,
                    &mut self.writer,
                );
            }
        });
        self.processes.shared.modules.all().for_each(|module| Frames::note_problem(module, &mut self.writer));
        self.processes.shared.modules.sweep();
        self.threads.sweep();
        self.wakers.retain(|_, (wait, ..)| time.saturating_sub(wait.end) < PATIENCE_NS);
        self.partings.retain(|_, (parted, _)| time.saturating_sub(*parted) < PATIENCE_NS);
    }

    fn checkpoint(&mut self, time: u64, mut counters: Counters) {
        counters.set(counter::UNWINDS, self.unwinder.walks);
        counters.set(counter::UNWINDS_FINISHED_IN_RECORDER, self.unwinder.walks_finished);
        counters.set(counter::STITCHED, self.stitched);
        for (source, count) in Source::ALL.into_iter().zip(self.unwinder.frames_found) {
            counters.set(format!("{}{}", counter::FRAMES, source.word()), count);
        }
        self.request_log.flush(&mut counters, &mut self.writer);
        counters.set(format!("{}labels", counter::LOST), self.label_sets.dropped);
        counters.set(format!("{}files", counter::LOST), self.processes.shared.modules.lost_files());
        self.walker_check.count(&mut counters);
        self.writer.checkpoint(time, &counters);
    }
}
