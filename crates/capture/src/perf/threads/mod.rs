//! Following each thread through the records, and making its samples of them.

mod wait;
mod waits;

use dawdle_events::{Input, RawContext, RawEvent, RawKind, Rest, SideBand, Task};
use dawdle_perf::{SampledStacks, TaskNames, before_nul};
use dawdle_profile::{Activity, Level};
use rustc_hash::{FxHashMap, FxHashSet};
use wait::Wait;

use super::{
    events::Events,
    item::{Item, What},
    lineage::Parents,
    running::{Missed, Running},
    schedstat::CpuTime,
};
use crate::{
    calibration::{self, Calibration},
    settings::{Settings, Target},
};

struct Thread {
    pid: u32,
    /// The thread that made it, if that was seen.
    parent: Option<u32>,
    /// The thread whose events it has inherited.
    lineage: u32,
    is_kernel_thread: bool,
    wait: Option<Wait>,
}

pub struct Threads {
    /// From which every wait is kept.
    period_ns: u64,
    tick_ns: u64,
    pub records_waits: bool,
    samples_kernel: bool,
    pub has_own_clocks: bool,
    by_tid: FxHashMap<u32, Thread>,
    names: TaskNames,
    running: Running,
    calibration: Calibration,
    parents: Parents,
    /// Those that have blocked and not been looked at.
    unread: FxHashSet<u32>,
    /// The process that the side-band has just told of, whose first thread comes next.
    forked: Option<u32>,
    /// Records before this have been applied.
    horizon: u64,
    switches_lost_until: u64,
    /// By CPU.
    samples_lost_until: FxHashMap<u32, u64>,
    /// When a thread last came back from a wait that was long enough to be read.
    pub last_readable_wait: u64,
}

type Visit<'a> = &'a mut dyn FnMut(Input);

/// The idle task, a thread in another PID namespace, and one that has given its id up have none.
fn is_visible(tid: u32) -> bool {
    tid != 0 && tid != u32::MAX
}

impl Threads {
    pub fn new(settings: &Settings, events: &Events) -> Threads {
        let (by_tid, names, unread, samples_lost_until) = Default::default();
        Threads {
            period_ns: settings.period_ns(),
            tick_ns: events.period_ns,
            records_waits: settings.records_waits,
            samples_kernel: events.samples_kernel,
            has_own_clocks: matches!(settings.target, Target::Children | Target::Processes(_)),
            by_tid,
            names,
            running: Running::new(events.period_ns),
            calibration: Calibration::new(events.period_ns),
            parents: Parents::default(),
            unread,
            forked: None,
            horizon: 0,
            switches_lost_until: 0,
            samples_lost_until,
            last_readable_wait: 0,
        }
    }

    /// A thread that was there before the events were.
    pub fn adopt(&mut self, pid: u32, tid: u32, time: u64) -> Task {
        self.thread(pid, tid);
        self.begin_wait(tid, Wait { is_assumed: true, ..Wait::since(time) });
        self.names.task(pid, tid)
    }

    pub fn apply(&mut self, Item { time, cpu, pid, tid, what, .. }: Item, visit: Visit<'_>) {
        self.advance(time, visit);
        match what {
            What::Gap { of_samples: true, until } => _ = self.samples_lost_until.insert(cpu, until),
            What::Gap { until, .. } => self.lose_track(time, until, visit),
            What::SideBand(change) => {
                let (pid, change) = *change;
                self.forked = matches!(change, SideBand::ForkedFrom(_)).then_some(pid);
                visit(Input::SideBand { time, pid, change });
            }
            _ if !is_visible(tid) || !is_visible(pid) => {}
            What::Sample(stacks) => self.sample(*stacks, pid, tid, cpu, time, visit),
            What::DeferredChain { cookie, addresses } => {
                visit(self.input(RawKind::UserStack { cookie }, pid, tid, Some(cpu), time, Rest::Chain(addresses)));
            }
            What::Named { tid: named, name, is_exec } => {
                // A thread that calls exec takes over its process's id.
                if let Some(former) = self.running.on(cpu).filter(|&former| is_exec && former != tid) {
                    self.remove(former);
                }
                self.names.set(named, &name);
                if is_exec && self.records_waits && time >= self.switches_lost_until && self.running.on(cpu).is_none() {
                    self.switch_in(pid, tid, cpu, time);
                }
            }
            What::Forked(child) => {
                let lineage = if self.parents.is_set_apart(tid) { child } else { self.thread(pid, tid).lineage };
                self.names.set(child, &self.names.task(pid, tid).thread);
                let process = self.forked.take().filter(|&process| process == child).unwrap_or(pid);
                self.by_tid.remove(&child);
                let thread = self.thread(process, child);
                (thread.parent, thread.lineage) = (Some(tid), lineage);
                if time < self.switches_lost_until {
                    self.adopt(process, child, self.switches_lost_until);
                } else {
                    self.begin_wait(child, Wait { is_preempted: true, ..Wait::since(time) });
                }
            }
            What::Exited => self.exit(pid, tid, cpu, time, visit),
            What::SwitchedIn { .. } | What::SwitchedOut { .. } if time < self.switches_lost_until => {}
            What::SwitchedIn { queued_ns } => {
                if let Some(wait) = self.switch_in(pid, tid, cpu, time) {
                    let woken = queued_ns.map(|ns| time - ns).or(wait.woken);
                    self.end_wait(pid, tid, Some(cpu), Wait { woken, ..wait }, time, visit);
                }
            }
            What::SwitchedOut { is_preempted, next } => {
                self.running.switch_out(cpu, time);
                self.advance(time, visit);
                self.thread(pid, tid);
                let next = next.filter(|&(_, next)| is_preempted && is_visible(next));
                self.begin_wait(tid, Wait { is_preempted, next, ..Wait::since(time) });
            }
        }
    }

    /// No more records will come from before `time`.
    pub fn advance(&mut self, time: u64, visit: Visit<'_>) {
        self.horizon = self.horizon.max(time);
        for Missed { tid, cpu, time } in self.running.take_missed(time) {
            let Some(thread) = self.by_tid.get(&tid).filter(|_| !self.samples_kernel) else { continue };
            let may_be_lost = self.samples_lost_until.get(&cpu).is_some_and(|&until| time < until);
            let level = if may_be_lost { Level::Unknown } else { Level::Kernel };
            let (pid, weight_ns) = (thread.pid, self.calibration.weigh(tid, self.tick_ns));
            if weight_ns > 0 {
                visit(self.input(RawKind::Unsampled { level, weight_ns }, pid, tid, Some(cpu), time, Rest::NotSampled));
            }
        }
    }

    pub fn calibrate(&mut self, CpuTime { pid, tid, ns }: CpuTime, visit: Visit<'_>) {
        if self.has(tid)
            && let Some(unsampled_ns) = self.calibration.read(tid, self.horizon, ns)
        {
            visit(Input::Event(calibration::unsampled(self.horizon, self.names.task(pid, tid), 0, unsampled_ns)));
        }
    }

    pub fn has(&self, tid: u32) -> bool {
        self.by_tid.contains_key(&tid)
    }

    pub fn program_of(&self, pid: u32) -> String {
        before_nul(&self.names.task(pid, pid).process).escape_ascii().to_string()
    }

    /// Forgets the threads that have gone without a word.
    pub fn sweep(&mut self, is_member: impl Fn(u32) -> bool) {
        let is_gone = |tid: u32, thread: &Thread| {
            thread.wait.is_none_or(|wait| wait.is_stale(self.horizon))
                && dawdle_procfs::stat(thread.pid, tid).is_none_or(|stat| stat.has_exited())
        };
        let gone = self.by_tid.iter().filter(|&(&tid, thread)| !is_member(tid) || is_gone(tid, thread));
        gone.map(|(&tid, _)| tid).collect::<Vec<u32>>().into_iter().for_each(|tid| self.remove(tid));
        self.parents.sweep();
        let processes: FxHashSet<u32> = self.by_tid.values().map(|thread| thread.pid).collect();
        self.names.retain(|tid| self.by_tid.contains_key(&tid) || processes.contains(&tid));
    }

    fn sample(&mut self, stacks: SampledStacks, pid: u32, tid: u32, cpu: u32, time: u64, visit: Visit<'_>) {
        if self.records_waits && time >= self.switches_lost_until && !self.running.tick(tid, cpu) {
            let lineage = self.thread(pid, tid).lineage;
            self.running.switch_in(tid, lineage, cpu, time);
        }
        let SampledStacks { level, kernel, user } = stacks;
        // io_uring's and vhost's workers belong to a process, and never leave the kernel.
        let is_worker = matches!(user.rest, Rest::NotSampled)
            && [&b"iou-"[..], b"vhost-"].iter().any(|prefix| self.names.task(pid, tid).thread.starts_with(prefix));
        let thread = self.thread(pid, tid);
        thread.is_kernel_thread |= is_worker;
        // A tick may fall between the record of a switch and the switch.
        thread.wait.take_if(|wait| wait.is_assumed);
        let rest = match user.rest {
            _ if thread.is_kernel_thread => Rest::KernelThread,
            // An exit has let go of the memory.
            Rest::NotSampled => Rest::Gone { is_exiting: true },
            rest => rest,
        };
        let (context, weight_ns) =
            (self.context(pid, tid, Some(cpu), time, rest), self.calibration.weigh(tid, self.tick_ns));
        if weight_ns > 0 {
            let kind = RawKind::Sample { level, weight_ns, is_hooked: false };
            visit(Input::Event(Box::new(RawEvent { context, kernel_stack: kernel, kind })));
        }
    }

    /// Returns the wait that this ends.
    fn switch_in(&mut self, pid: u32, tid: u32, cpu: u32, time: u64) -> Option<Wait> {
        let thread = self.thread(pid, tid);
        let (lineage, wait) = (thread.lineage, thread.wait.take());
        self.running.switch_in(tid, lineage, cpu, time);
        wait
    }

    fn exit(&mut self, pid: u32, tid: u32, cpu: u32, time: u64, visit: Visit<'_>) {
        self.running.switch_out(cpu, time);
        self.advance(time, visit);
        if let Some(parent) = self.by_tid.get(&tid).and_then(|thread| thread.parent).filter(|_| self.has_own_clocks)
            && self.by_tid.contains_key(&parent)
        {
            self.parents.note_exit(parent, cpu);
        }
        let unsampled_ns = self.running.retire(tid);
        for _ in 0..if self.has_own_clocks { (unsampled_ns + fastrand::u64(..self.tick_ns)) / self.tick_ns } else { 0 }
        {
            let kind = RawKind::Unsampled { level: Level::Unknown, weight_ns: self.tick_ns };
            visit(self.input(kind, pid, tid, Some(cpu), time, Rest::NotSampled));
        }
        self.remove(tid);
        visit(Input::Exited { time, tid });
    }

    fn thread(&mut self, pid: u32, tid: u32) -> &mut Thread {
        if !self.by_tid.contains_key(&tid) {
            self.learn_names(pid, tid);
        }
        let is_kernel_thread =
            || !self.has_own_clocks && dawdle_procfs::stat(pid, tid).is_some_and(|stat| stat.is_kernel_thread);
        self.by_tid.entry(tid).or_insert_with(|| Thread {
            pid,
            parent: None,
            lineage: tid,
            is_kernel_thread: is_kernel_thread(),
            wait: None,
        })
    }

    fn learn_names(&mut self, pid: u32, tid: u32) {
        for id in [pid, tid] {
            if !self.names.has(id)
                && let Ok(name) = dawdle_procfs::of_thread(pid, id, "comm")
            {
                self.names.set(id, name.strip_suffix(b"\n").unwrap_or(&name));
            }
        }
    }

    fn remove(&mut self, tid: u32) {
        self.by_tid.remove(&tid);
        self.running.retire(tid);
        self.calibration.forget(tid);
    }

    fn context(&self, pid: u32, tid: u32, cpu: Option<u32>, time: u64, rest: Rest) -> RawContext {
        let task = self.names.task(pid, tid);
        // Only the journal can tell the activity.
        RawContext { time, task, cpu, image: 0, stack: rest.into(), activity: Activity::Unknown, labels: None }
    }

    fn input(&self, kind: RawKind, pid: u32, tid: u32, cpu: Option<u32>, time: u64, rest: Rest) -> Input {
        let context = self.context(pid, tid, cpu, time, rest);
        Input::Event(Box::new(RawEvent { context, kernel_stack: Vec::new(), kind }))
    }
}
