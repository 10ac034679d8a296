//! Routing an engine's input to the parts that make a profile of it.

use std::{io, ops::Range, time::Duration};

use dawdle_events::{Input, RawEvent, RawKind, RequestChange, RequestEvent, SideBand, Transfer};
use dawdle_profile::{Copier, Counters, End, Event, Info, Kind, Level, Profile, Request, Sink, Writer, counter};
use dawdle_unwind::{RuleSource, Rules};

use crate::{
    open_requests,
    options::Options,
    output::{Counts, Held, Output, stitch_key},
    processes::{milestones::Milestones, runtime::FIRST_RETRY_NS, table::Processes},
    stacks::{kernel::KernelStacks, mirror::Mirror, stitcher::StitchKey},
    store::Store,
    tasks::{LOOK_EVERY_NS, TaskWatch, Watched},
    waits::{
        measure,
        open::{OpenWaits, Opened},
        wakers::{Wakers, Woken},
    },
};

const UNSAMPLED_KERNEL: &str = "[kernel, not sampled]";

/// Totals so far.
#[derive(Clone, Copy, Debug, Default)]
pub struct Progress {
    pub events: Counts,
    pub requests: u64,
    pub has_found_variable: bool,
    pub file_bytes: u64,
    /// See [`Writer::table_bytes`].
    pub table_bytes: usize,
    /// How many lots of frames have been sent for naming, and how many of those have come back.
    pub naming: (u64, u64),
    /// It is running out of numbers that the engine shares, which only a new engine can start again.
    pub is_exhausted: bool,
}

pub struct Assembler {
    recording: Range<u64>,
    store: Store,
    output: Output,
    wakers: Wakers,
    opened: Opened,
    has_listed_requests: bool,
    /// For a launched command.
    milestones: Option<Milestones>,
    has_noted_io_uring: bool,
    tasks: TaskWatch,
}

impl Assembler {
    /// Begins the profile.
    pub fn new(sink: impl Sink + 'static, info: &Info, options: Options) -> io::Result<Assembler> {
        let store = Store::new(Box::new(Writer::with_sink(sink, info)?), info, options)?;
        let (output, wakers, opened) = Default::default();
        Ok(Assembler {
            recording: info.start_ns..u64::MAX,
            store,
            output,
            wakers,
            opened,
            has_listed_requests: false,
            milestones: info.is_launched.then(Milestones::default),
            has_noted_io_uring: false,
            tasks: TaskWatch::default(),
        })
    }

    /// It must come in time order.
    pub fn input(&mut self, input: Input) {
        let Store { processes, unwinder, writer, .. } = &mut self.store;
        match input {
            Input::Event(event) => self.event(*event),
            Input::Request(event) => self.request_event(event),
            Input::Code(copy) => self.store.code_copies.entry((copy.pid, copy.image)).or_default().push(copy),
            Input::Readying(readying) => crate::tasks::note_readying(readying, &mut self.store),
            Input::Transfer(transfer) => self.transfer(&transfer),
            Input::SideBand { time, pid, change } => {
                let known = if let SideBand::ForkedFrom(parent) = change { parent } else { pid };
                if let Some(milestones) = self.milestones.as_mut().filter(|_| processes.has(known)) {
                    milestones.note(time, pid, &change, writer);
                }
                unwinder.demands.processes.extend(processes.apply(time, pid, change).then_some(pid));
            }
            Input::SideBandLost { .. } => processes.doubt_all(),
            Input::Exited { tid, .. } => self.output.end_thread(tid, writer),
        }
    }

    /// The processes that have been seen to serve or call over TLS that is not read, since the last call.
    pub fn take_tls_speakers(&mut self) -> Vec<u32> {
        self.store.requests.tls_speakers.drain().collect()
    }

    /// Whether the probes in TLS libraries are in place from now on.
    pub fn set_reading_tls(&mut self, is_reading: bool) {
        self.store.requests.tls_pauses += u32::from(!is_reading);
        self.store.requests.is_tls_paused = !is_reading;
    }

    /// Whether new requests on sockets are seen from now on. Those that are open are followed to their ends.
    pub fn set_reading_sockets(&mut self, is_reading: bool) {
        self.store.requests.are_sockets_paused = !is_reading;
    }

    /// Reads where the tasks of slow requests are parked. [`Assembler::catch_up_with_tasks`] must follow.
    pub fn look_at_tasks(&mut self) {
        if self.store.has_runtimes {
            self.tasks.look(&mut self.store);
        }
    }

    /// What the last look has found to be worth a probe, once.
    pub fn take_watched(&mut self) -> Vec<Watched> {
        std::mem::take(&mut self.tasks.watched)
    }

    /// The input up to `time`, which is just after that look, has come.
    pub fn catch_up_with_tasks(&mut self, time: u64) {
        self.tasks.tell(time, &mut self.store);
    }

    /// How soon it wants more input, since it reads runtimes' frames from live processes.
    pub fn patience_ns(&self) -> u64 {
        match self.store.has_runtimes {
            _ if self.store.processes.shared.has_starting_runtime => FIRST_RETRY_NS,
            true if !self.store.unwinder.demands.has_mirror => 0,
            true if self.tasks.has_loops => LOOK_EVERY_NS,
            _ => u64::MAX,
        }
    }

    pub fn has_requests(&self) -> bool {
        self.store.requests.done > 0
    }

    /// Looks at the targets that exist at the start.
    pub fn prepare_targets(&mut self) {
        self.store.unwinder.demands.processes.extend(self.store.processes.prepare_all(self.recording.start));
    }

    pub fn processes(&mut self) -> &mut Processes {
        &mut self.store.processes
    }

    pub fn open_waits(&mut self) -> OpenWaits<'_> {
        let Assembler { recording, opened, store, output, .. } = self;
        OpenWaits { recording, opened, store, output }
    }

    /// As they were when they were opened.
    pub fn opened_waits(&self) -> impl Iterator<Item = Event> {
        self.opened.0.values().map(|wait| wait.event)
    }

    /// The oldest of those that began in `starts`, as they stand at `time`.
    pub fn open_requests(&self, starts: &Range<u64>, most: usize, time: u64) -> Vec<Request> {
        open_requests::oldest(&self.store.processes, starts, most, time)
    }

    /// Lists them in the file, for the case that it goes no further than `time`.
    pub fn write_open_requests(&mut self, time: u64) {
        let open = open_requests::listing(&mut self.store, time);
        if std::mem::replace(&mut self.has_listed_requests, !open.is_empty()) || !open.is_empty() {
            self.store.writer.open_requests(&open);
        }
    }

    /// For an import, which learns of its kernel as it reads.
    pub fn kernel_stacks(&mut self) -> &mut KernelStacks {
        &mut self.store.kernel_stacks
    }

    /// For what only the engine knows, such as notes on what it cannot see.
    pub fn writer(&mut self) -> &mut Writer {
        &mut self.store.writer
    }

    /// Events after `time` are dropped, and waits are cut there.
    pub fn end_at(&mut self, time: u64) {
        self.recording.end = time;
    }

    /// Gives the engine what its walks have lacked. True if there is more.
    pub fn supply(&mut self, mirror: &mut impl Mirror) -> bool {
        let Store { unwinder, processes, .. } = &mut self.store;
        unwinder.demands.supply(mirror, processes, &mut unwinder.rules);
        unwinder.demands.has_backlog()
    }

    /// Sends new frames for naming, and writes the names that come within `patience`. True if that was all.
    pub fn take_names(&mut self, patience: Duration) -> bool {
        self.milestones.iter_mut().for_each(|milestones| milestones.write_execs(0, &mut self.store.writer));
        self.store.frames.naming.settle(&mut self.store.writer, patience)
    }

    /// Why the raw events are no longer being printed, once.
    pub fn flush_raw_dump(&mut self) -> Option<io::Error> {
        self.store.raw_dump.as_mut()?.flush()
    }

    pub fn progress(&self) -> Progress {
        let (Store { processes, writer, .. }, mut events) = (&self.store, self.output.counts);
        events.waits += self.opened.0.len() as u64;
        events.cut += self.opened_waits().filter(|wait| wait.stack.end != End::Root).count() as u64;
        Progress {
            events,
            requests: self.store.requests.done,
            has_found_variable: processes.shared.modules.has_found_variable,
            file_bytes: writer.sink.bytes_written(),
            table_bytes: writer.table_bytes(),
            naming: self.store.frames.naming.progress(),
            is_exhausted: processes.shared.last_version > u32::MAX / 2
                || self.store.unwinder.rules.entries().len() == Rules::CAPACITY,
        }
    }

    /// Puts out everything up to `time`, with the engine's `counters`, and forgets what is no longer needed.
    pub fn flush(&mut self, time: u64, counters: Counters) -> io::Result<()> {
        self.sweep(time, false);
        self.checkpoint(time, counters)
    }

    /// Goes on in a new profile, and forgets what only the `old` one needed. Nothing may have come since the last
    /// flush, and no stack may be deferred. Frames that still await their names do not get them.
    pub fn renew(&mut self, sink: impl Sink + 'static, old: &Profile) -> io::Result<()> {
        self.store.renew(Box::new(Writer::with_sink(sink, &old.info)?));
        let (Store { writer, processes, exit_stacks, .. }, mut copier) = (&mut self.store, Copier::default());
        let mut copying = copier.between(old, writer);
        self.wakers.all_mut().for_each(|waker| *waker = copying.waker(*waker));
        exit_stacks.values_mut().for_each(|(_, stack)| *stack = copying.user_stack(*stack));
        self.opened.0.values_mut().for_each(|wait| wait.event = copying.event(&wait.event));
        let requests = processes.all_mut().flat_map(|process| process.requests.unwritten_mut());
        requests.for_each(|request| *request = copying.request(std::mem::take(request)));
        copying.catch_up();
        Ok(())
    }

    /// Waits for the last names, for as long as `keep_waiting` says so, and ends the profile.
    pub fn finish(
        mut self,
        counters: impl FnOnce() -> Counters,
        keep_waiting: &mut dyn FnMut() -> bool,
    ) -> io::Result<Progress> {
        self.sweep(self.recording.end, true);
        self.write_open_requests(self.recording.end);
        self.store.writer.flush()?;
        self.store.frames.naming.finish(&mut self.store.writer, keep_waiting);
        self.checkpoint(self.recording.end, counters())?;
        let progress = self.progress();
        self.store.writer.sink.finish().map(|()| progress)
    }

    fn event(&mut self, raw: RawEvent) {
        let (store, output) = (&mut self.store, &mut self.output);
        if let Some(dump) = &mut store.raw_dump {
            dump.event(&raw, &store.kernel_stacks.symbols);
        }
        let RawEvent { context: raw, kernel_stack, kind } = raw;
        let (time, tid, key) = (raw.time, raw.task.tid, stitch_key(&raw));
        match kind {
            RawKind::Sample { .. } | RawKind::Unsampled { .. } | RawKind::Counted { .. }
                if !self.recording.contains(&time) => {}
            RawKind::Sample { level, weight_ns, .. }
            | RawKind::Unsampled { level, weight_ns }
            | RawKind::Counted { level, period: weight_ns, .. } => {
                let event = store.event(raw, None, Some(time));
                let Store { kernel_stacks, writer, .. } = store;
                let (level, kernel_stack) = match kind {
                    RawKind::Unsampled { level: Level::Kernel, .. } => {
                        (level, kernel_stacks.store_named(UNSAMPLED_KERNEL, writer))
                    }
                    RawKind::Sample { is_hooked: true, .. } => {
                        kernel_stacks.store_interrupted(level, &kernel_stack, writer)
                    }
                    _ => (level, kernel_stacks.store_sampled(level, &kernel_stack, writer)),
                };
                let counted = if let RawKind::Counted { name, .. } = kind { Some(name) } else { None };
                let event = Event { weight_ns, kernel_stack, kind: Kind::Cpu(level), ..event };
                output.add(Held::Sample(event, counted), key, writer);
            }
            RawKind::Wait { wait, period_ns, slot } => {
                self.opened.close(tid, wait.out_time, &mut store.writer);
                let ended = |during: &Range<u64>| measure::ended(&wait, time, period_ns, during);
                let Some(mut measured) = measure::in_slot(slot, &self.recording, ended) else { return };
                let rendezvous;
                (measured.wait.waker, rendezvous) = self.wakers.take(tid, &wait, self.recording.end);
                measured.wait.waker = Wakers::holder_of_gil(&raw, &measured.wait, store).or(measured.wait.waker);
                let event = measured.into_event(raw, &wait, &kernel_stack, None, store);
                output.add(Held::Wait(event, rendezvous), key, &mut store.writer);
            }
            RawKind::UserStack { cookie } => {
                let key = StitchKey { tid, cookie, time };
                if !output.has_stack(key) {
                    let (stack, ..) = store.user_side(raw, None, None);
                    output.stitch(key, stack, &mut store.writer);
                }
            }
            RawKind::Waker { woken_tid, out_time, told } => {
                self.wakers.note(raw, &kernel_stack, Woken { tid: woken_tid, out_time, told }, store, output);
            }
            RawKind::ExitStack { is_exiting } => store.keep_exit_stack(raw, is_exiting),
            RawKind::WalkStart => store.expect_walk(raw),
            RawKind::OpenWait { .. } => {}
        }
    }

    fn transfer(&mut self, transfer: &Transfer) {
        self.store.has_runtimes |= transfer.task != 0;
        let Store { processes, requests, writer, .. } = &mut self.store;
        if transfer.time < self.recording.end {
            let (sockets, mut teller) =
                processes.of_transfer(transfer.pid, transfer.tid, transfer.time).sockets(requests, writer);
            sockets.transfer(transfer, &mut teller);
        }
        if transfer.is_hidden && !std::mem::replace(&mut self.has_noted_io_uring, true) {
            writer.note(
                "io_uring hides the bytes of some sockets, so their requests are named by port, or are missing",
                false,
            );
        }
    }

    fn request_event(&mut self, event: RequestEvent) {
        let Store { processes, requests, unwinder, writer, .. } = &mut self.store;
        if let RequestChange::ProbesDetached(are_detached) = event.change {
            requests.are_probes_detached = are_detached;
        }
        let Some((process, shared)) = processes.target(event.pid).filter(|_| event.time < self.recording.end) else {
            return;
        };
        if let RequestChange::JournalOpened { activity_offset, .. } = event.change
            && process.variables.add_journal(activity_offset)
        {
            process.note_new_variables(shared);
            unwinder.demands.processes.insert(event.pid);
        }
        process.requests.apply(event, requests, writer);
    }

    fn sweep(&mut self, time: u64, is_final: bool) {
        self.output.sweep(is_final, &mut self.store.writer);
        self.store.sweep(time, is_final);
        self.wakers.sweep(time);
        let time = if is_final { u64::MAX } else { time };
        self.milestones.iter_mut().for_each(|milestones| milestones.write_execs(time, &mut self.store.writer));
        // Without a mirror, nothing else empties it.
        let demands = &mut self.store.unwinder.demands;
        demands.processes.retain(|_| demands.has_mirror);
    }

    fn checkpoint(&mut self, time: u64, mut counters: Counters) -> io::Result<()> {
        let store = &mut self.store;
        counters.set(counter::UNWINDS, store.unwinder.walks);
        counters.set(counter::UNWINDS_FINISHED_IN_RECORDER, store.unwinder.walks_finished);
        counters.set(counter::STITCHED, store.stitched + self.output.stitched);
        for (source, count) in RuleSource::ALL.into_iter().zip(store.unwinder.frames_found) {
            counters.set(format!("{}{}", counter::FRAMES, source.word()), count);
        }
        store.requests.flush(&mut counters, &mut store.writer);
        counters.set(format!("{}labels", counter::LOST), store.label_sets.dropped);
        counters.set(format!("{}files", counter::LOST), store.processes.shared.modules.lost_files());
        store.walker_check.count(&mut counters);
        store.writer.checkpoint(time, &counters);
        store.writer.flush()
    }
}
