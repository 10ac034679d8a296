//! From what an engine saw of a thread to an event whose stacks, thread and labels are in the profile's tables.

use std::{hash::RandomState, io};

use dawdle_events::{CodeCopy, RawContext, Rest, Task};
use dawdle_profile::{Activity, End, Event, Kind, Level, StackId, ThreadId, UserStack, Writer};
use dawdle_requests::RequestLog;
use dawdle_runtimes::Placed;
use dawdle_unwind::Memory;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::{
    options::Options,
    processes::{labels::LabelSets, modules::Modules, table::Processes, threads::Threads},
    stacks::{
        frames::Frames,
        interleave::{Way, interleave},
        kernel::KernelStacks,
        naming::Naming,
        raw_dump::RawDump,
        unwinder::{ProcessAt, Unwinder},
        walker_check::WalkerCheck,
    },
};

/// An exit stack that nothing has asked for in this long is dropped.
const EXIT_STACK_LIFE_NS: u64 = 30_000_000_000;
/// Of the unwind tables of a continuous recording.
const MAX_CONTINUOUS_ROWS: usize = 1 << 20;
/// A continuous recording keeps a request that takes this long, whatever else it does.
const SLOW_NS: u64 = 200_000_000;
const MEMORY_REFUSED: &str = "a runtime's frames are missing: dawdle may not read the process's memory. Record with sudo, or let dawdle launch it";

pub(crate) struct Store {
    pub writer: Box<Writer>,
    pub processes: Processes,
    pub unwinder: Unwinder,
    pub frames: Frames,
    pub kernel_stacks: KernelStacks,
    pub threads: Threads,
    pub label_sets: LabelSets,
    pub requests: RequestLog,
    pub walker_check: WalkerCheck,
    pub raw_dump: Option<RawDump>,
    /// By thread, and exit or else exec: when it entered that call, and with what stack.
    pub exit_stacks: FxHashMap<(u32, bool), (u64, UserStack)>,
    /// Events that took their user stack from another record.
    pub stitched: u64,
    /// Its random key keeps a futex's address out of the profile.
    pub futex_hasher: RandomState,
    /// By process and image, until its next event.
    pub code_copies: FxHashMap<(u32, u64), Vec<CodeCopy>>,
    pub has_runtimes: bool,
    /// Since this was last cleared, a stack has had a runtime's frames.
    pub has_met_source: bool,
    is_memory_refused: bool,
    /// The notes on missing frames that the profile has.
    notes: FxHashSet<String>,
}

/// The labels that the program set.
type Pairs = Vec<(String, String)>;

impl Store {
    pub fn new(writer: Box<Writer>, info: &dawdle_profile::Info, options: Options) -> io::Result<Store> {
        let Options { method, search, watch, activity_variable, kernel_symbols, continuous, recorded, .. } = options;
        let reads_debug_info = continuous.as_ref().is_none_or(|continuous| continuous.reads_debug_info);
        // Packages are suggested at a recording's end.
        let naming = Naming::start(search.clone(), reads_debug_info, continuous.is_none())?;
        let (mut modules, mut label_sets) = (Modules::new(method, search, activity_variable), LabelSets::default());
        let mut requests = RequestLog::new(info.start_ns);
        requests.period_ns = info.period_ns;
        if let Some(continuous) = continuous {
            (modules.max_cached_rows, label_sets.labeller) = (MAX_CONTINUOUS_ROWS, Some(continuous.labeller));
            requests.make_continuous(info.started_unix_ns, continuous.slow_ns.map_or(SLOW_NS, |ns| ns.min(SLOW_NS)));
        }
        modules.recorded = recorded;
        Ok(Store {
            writer,
            processes: Processes::new(watch, modules)?,
            unwinder: Unwinder::new(options.has_mirror),
            frames: Frames::new(naming),
            kernel_stacks: KernelStacks::new(kernel_symbols),
            threads: Threads::default(),
            label_sets,
            requests,
            walker_check: WalkerCheck::default(),
            raw_dump: options.raw_dump.map(RawDump::new),
            exit_stacks: FxHashMap::default(),
            stitched: 0,
            futex_hasher: RandomState::new(),
            code_copies: FxHashMap::default(),
            has_runtimes: false,
            has_met_source: false,
            is_memory_refused: false,
            notes: FxHashSet::default(),
        })
    }

    pub fn thread(&mut self, task: &Task) -> ThreadId {
        self.threads.id(task, &mut self.writer)
    }

    /// A sample without weight, which has a kernel stack only if that came with the user stack. A deferred stack is
    /// given as an orphan's. `live` stands in for a copy of the stack.
    pub fn event(&mut self, raw: RawContext, live: Option<&dyn Memory>, since: Option<u64>) -> Event {
        let RawContext { time, task, cpu, .. } = raw;
        let (is_in_kernel, is_gone) =
            (matches!(raw.stack.rest, Rest::KernelThread), matches!(raw.stack.rest, Rest::Gone { .. }));
        let kernel_stack = if let Rest::Blocked(stacks) = raw.stack.rest { stacks.kernel } else { StackId::EMPTY };
        let (stack, activity, pairs) = self.user_side(raw, live, since);
        self.stitched += u64::from(is_gone && stack.end != End::StackGone);
        let workload = self.label_sets.labeller.is_some().then(|| {
            let process = self.processes.target(task.pid).filter(|_| !is_in_kernel);
            (
                process.and_then(|(process, _)| process.cgroup.path(task.tid, time)),
                (!is_in_kernel).then_some(task.process),
            )
        });
        let (labels, thread) = (self.label_sets.store(pairs, workload, time, &mut self.writer), self.thread(&task));
        let kind = Kind::Cpu(Level::Unknown);
        Event { thread, time_ns: time, weight_ns: 0, stack, kernel_stack, cpu, activity, labels, kind }
    }

    /// The thread's user stack, and what it was working for. If it was in a task, it had been `since` then.
    pub fn user_side(
        &mut self,
        raw: RawContext,
        live: Option<&dyn Memory>,
        since: Option<u64>,
    ) -> (UserStack, Activity, Pairs) {
        let RawContext { time, task, image, stack: mut raw_stack, activity, labels, .. } = raw;
        let without_activity = |stack| (stack, Activity::None, Pairs::new());
        let known = match raw_stack.rest {
            // All of such a thread's frames are in its kernel stack.
            Rest::KernelThread => return without_activity(UserStack::empty(End::Root)),
            Rest::Unsupported => return without_activity(UserStack::empty(End::Unsupported)),
            Rest::NotWalked => return without_activity(UserStack::empty(End::Unknown)),
            Rest::Gone { is_exiting } => {
                let last = self.exit_stacks.get(&(task.tid, is_exiting)).map(|&(_, stack)| stack);
                return without_activity(last.unwrap_or(UserStack::empty(End::StackGone)));
            }
            Rest::Deferred { .. } => Some(UserStack::empty(End::Orphaned)),
            Rest::NotSampled => Some(UserStack::empty(End::NotSampled)),
            Rest::Blocked(stacks) => Some(stacks.user),
            Rest::Stopped(_) | Rest::Unfinished(_) | Rest::Chain(_) | Rest::Address(_) => None,
        };
        let (process, shared) = self.processes.of_event(&task, image, time);
        let is_outdated = raw_stack.version < process.variables.since;
        // A child starts with the engine's copy of its parent's mappings, and may have changed its own since.
        if is_outdated || raw_stack.version < process.space.version {
            self.unwinder.demands.processes.insert(task.pid);
        }
        let mut of_task = None;
        let stack = known.unwrap_or_else(|| {
            self.walker_check.compare(task.tid, time, &raw_stack);
            let way = match (raw_stack.runtime.take(), &raw_stack.rest, live) {
                (Some(stack), ..) => Some(Way::Given(*stack)),
                (_, Rest::Unfinished(start), Some(memory)) => Some(Way::Blocked(start.cursor, memory)),
                (_, Rest::Unfinished(start), None) if !self.unwinder.demands.has_mirror => {
                    Some(Way::Running(start.cursor, time))
                }
                _ => None,
            };
            let (lasting_tid, mut at) = (process.lasting_tid(), ProcessAt { process, shared, time });
            let mut native = self.unwinder.finish(raw_stack, &mut at, live);
            let way = Way::with_generated(way, &mut native.generated);
            if let Some(dump) = self.raw_dump.as_mut().filter(|_| live.is_none()) {
                dump.stack(&native, &at.process.space);
            }
            let interleaved = at.process.runtime.as_mut().zip(way).map(|(runtime, way)| {
                self.has_runtimes = true;
                let copies = self.code_copies.remove(&(task.pid, image));
                copies.iter().flatten().for_each(|copy| runtime.attached.learn(copy));
                interleave(runtime, (&task, lasting_tid, time), &native, way)
            });
            self.is_memory_refused |= matches!(interleaved, Some(Err(())));
            let interleaved = interleaved.and_then(Result::ok).flatten();
            self.has_met_source |=
                interleaved.iter().flat_map(|it| &it.frames).any(|it| matches!(it, Placed::Source(_)));
            if at.process.runtime.is_some() {
                let (sockets, mut teller) = at.process.sockets(&mut self.requests, &mut self.writer);
                // A thread of Go's that is in no goroutine says so too.
                let key = interleaved.as_ref().map(|stack| stack.task).or(teller.hides_threads.then_some(0));
                let during = since.or(teller.hides_threads.then_some(time)).map(|since| since..time);
                of_task = during.zip(key).and_then(|(during, key)| sockets.ran(during, task.tid, key, &mut teller));
                if interleaved.as_ref().is_some_and(|stack| stack.is_for_no_socket) {
                    sockets.left_sockets(since.unwrap_or(time), task.tid, &mut teller);
                }
            }
            match &interleaved {
                Some(stack) => self.frames.store_interleaved(stack, &mut at, &mut self.writer),
                None => self.frames.store(&native, &mut at, &mut self.writer),
            }
        });
        let activity = of_task.filter(|&it| it != Activity::None).unwrap_or(activity);
        let activity = match process.activity(task.tid, activity, is_outdated) {
            Activity::None if self.requests.are_probes_detached => Activity::Unknown,
            Activity::None if self.requests.are_sockets_paused && process.requests.has_socket_requests() => {
                Activity::Unknown
            }
            activity => activity,
        };
        let pairs = labels.map(|labels| process.otel_keys.pairs(labels, task.tid, time)).unwrap_or_default();
        (stack, activity, pairs)
    }

    /// Keeps the stack for the events of the exit or exec, by which time it is gone.
    pub fn keep_exit_stack(&mut self, raw: RawContext, is_exiting: bool) {
        let (tid, time) = (raw.task.tid, raw.time);
        if !matches!(raw.stack.rest, Rest::Gone { .. }) {
            let (stack, ..) = self.user_side(raw, None, None);
            self.exit_stacks.insert((tid, is_exiting), (time, stack));
        }
    }

    /// Walks the stack here too, to compare that with the engine's walk in the thread's next event.
    pub fn expect_walk(&mut self, RawContext { time, task, image, stack, .. }: RawContext) {
        if let Rest::Unfinished(start) = &stack.rest {
            let (process, shared) = self.processes.of_event(&task, image, time);
            let walk = self.unwinder.walk_apart(start, &mut ProcessAt { process, shared, time });
            self.walker_check.expect(task.tid, time, walk);
        }
    }

    /// Finishes the processes that have ended, or if `is_final` all, and forgets what is no longer needed.
    pub fn sweep(&mut self, time: u64, is_final: bool) {
        self.processes.sweep(is_final, |process, is_last| {
            process.requests.sweep(time, &mut self.requests);
            process.runtime.iter_mut().for_each(|runtime| runtime.rest());
            let copies = process.image.and_then(|image| self.code_copies.remove(&(process.pid, image)));
            process
                .runtime
                .iter_mut()
                .for_each(|runtime| copies.iter().flatten().for_each(|copy| runtime.attached.learn(copy)));
            self.frames.name_late(process, is_last, &mut self.writer);
            let (pid, tid, end) = (process.pid, process.tid, process.ended_at.unwrap_or(time).min(time));
            let is_running = process.ended_at.is_none() && !is_final;
            let (sockets, mut teller) = process.sockets(&mut self.requests, &mut self.writer);
            if !sockets.is_empty() && is_running {
                let tid = if dawdle_procfs::exists(tid) { tid } else { pid };
                sockets.sweep(
                    time,
                    |descriptor| dawdle_procfs::socket_inode(tid, descriptor),
                    dawdle_procfs::exists,
                    &mut teller,
                );
            }
            if is_last {
                sockets.finish(end, &mut teller);
                process.requests.finish(process.pid, end, &mut self.requests, &mut self.writer);
            }
        });
        self.processes.shared.modules.all().for_each(|module| Frames::note_problem(module, &mut self.writer));
        self.processes.shared.modules.sweep();
        self.processes.shared.has_starting_runtime = false;
        self.code_copies.retain(|&(pid, _), _| dawdle_procfs::exists(pid) && !self.processes.has(pid));
        let refused = self.is_memory_refused.then(|| MEMORY_REFUSED.into());
        for note in self.processes.shared.modules.unsupported.drain(..).chain(refused) {
            if self.notes.insert(note.clone()) {
                self.writer.note(&note, false);
            }
        }
        self.threads.sweep();
        self.exit_stacks.retain(|_, (since, _)| time.saturating_sub(*since) < EXIT_STACK_LIFE_NS);
    }

    /// Forgets what refers to the old writer's tables, but for what the caller copies.
    pub fn renew(&mut self, writer: Box<Writer>) {
        (self.writer, self.threads) = (writer, Threads::default());
        self.frames.renew(&self.processes.shared.modules);
        self.kernel_stacks.renew();
        self.label_sets.renew();
        self.requests.renew();
        self.unwinder.demands.forget_preloads();
        self.processes.all_mut().for_each(|process| process.jit.unnamed = FxHashMap::default());
    }
}
