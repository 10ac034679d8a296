//! The perf engine: samples with copies of the stack, and waits from the kernel's switch records. It needs no privileges.

mod blocked;
pub(crate) mod events;
mod intake;
mod item;
mod lineage;
mod members;
mod privileged;
mod running;
mod schedstat;
mod threads;

use std::os::fd::BorrowedFd;

use dawdle_assemble::Assembler;
use dawdle_events::{Input, Task};
use dawdle_perf::now;
use dawdle_profile::{Counters, counter};
use events::Events;
use intake::Intake;
use item::{Item, What};
use privileged::Privileged;
use schedstat::Schedstats;
use threads::Threads;

use crate::{
    engine::{Engine, Waiting},
    error::Error,
    notice::Notice,
    settings::{Settings, Target},
};

const MS: u64 = 1_000_000;
/// A blocked thread's stack can be read only while it stays blocked, so rounds are close together while threads block
/// for long enough, or come and go.
const BUSY_ROUND_NS: u64 = MS;
const QUIET_ROUND_NS: u64 = 5 * MS;
const QUIET_AFTER_NS: u64 = 100 * MS;
const SWEEP_INTERVAL_NS: u64 = 1000 * MS;

pub struct PerfEngine {
    events: Events,
    intake: Intake,
    /// What has been read and not yet passed on.
    held: Vec<Item>,
    threads: Threads,
    schedstats: Schedstats,
    privileged: Privileged,
    /// For the profile, and then for the terminal.
    notes: [Vec<String>; 2],
    target: Target,
    last_change: u64,
    next_sweep: u64,
}

impl PerfEngine {
    /// The live engine, and the threads that are targets from the start.
    pub fn start(settings: &Settings, notices: &mut Vec<Notice>) -> Result<(PerfEngine, Vec<Task>), Error> {
        let (mut events, rings) = Events::prepare(settings, notices)?;
        let members = events.watch(&settings.target)?;
        let mut engine = PerfEngine {
            threads: Threads::new(settings, &events),
            intake: Intake::start(rings, &events, dawdle_procfs::monotonic_offset(std::process::id()))?,
            events,
            held: Vec::new(),
            schedstats: Schedstats::default(),
            privileged: Privileged::default(),
            notes: Default::default(),
            target: settings.target.clone(),
            last_change: now(),
            next_sweep: 0,
        };
        let targets = members.into_iter().map(|(pid, tid)| engine.adopt(pid, tid)).collect::<Vec<_>>();
        if settings.records_waits && targets.first().is_some_and(|task| blocked::is_refused(task.tid)) {
            notices.push(Notice::CannotReadBlocked);
        }
        Ok((engine, targets))
    }

    fn adopt(&mut self, pid: u32, tid: u32) -> Task {
        let time = now();
        if self.threads.records_waits {
            self.schedstats.adopt(pid, tid, time);
        }
        self.threads.adopt(pid, tid, time)
    }

    /// Root may record a program that has gained privileges, though the kernel has dropped its events.
    fn watch_again(&mut self, pid: u32, time: u64, visit: &mut dyn FnMut(Input)) {
        let (program, watched) = (self.threads.program_of(pid), self.events.watch_again(pid));
        self.notes[0].extend(self.privileged.note(&program, !watched.is_empty()));
        if !watched.is_empty() {
            visit(Input::SideBandLost { time });
        }
        watched.into_iter().for_each(|(pid, tid)| _ = self.adopt(pid, tid));
    }
}

impl Engine for PerfEngine {
    /// The intake's own thread waits on them.
    fn rings(&self) -> Vec<BorrowedFd<'_>> {
        Vec::new()
    }

    fn drain(&mut self, horizon: u64, visit: &mut dyn FnMut(Input)) {
        self.intake.take(&mut self.held);
        self.held.sort_by_key(|item| item.time);
        let ready = self.held.drain(..self.held.partition_point(|item| item.time < horizon));
        let mut items = Vec::from_iter(ready.filter(|item| !self.events.is_from_a_twin(item)));
        let cpu_times =
            if self.threads.records_waits { self.schedstats.annotate(&mut items, horizon) } else { Vec::new() };
        for item in items {
            if !matches!(item.what, What::Sample(_) | What::SwitchedIn { .. } | What::SwitchedOut { .. }) {
                self.last_change = item.time;
            }
            let (pid, time) = (item.pid, item.time);
            let is_dropped = self.threads.has_own_clocks && self.privileged.is_dropped_by(&item);
            self.threads.apply(item, visit);
            if is_dropped {
                self.watch_again(pid, time, visit);
            }
        }
        self.threads.advance(horizon, visit);
        cpu_times.into_iter().for_each(|cpu_time| self.threads.calibrate(cpu_time, visit));
    }

    fn tend(&mut self, assembler: &mut Assembler) -> u64 {
        let has_backlog = self.threads.read_blocked(assembler);
        let [new, for_terminal] = &mut self.notes;
        for_terminal.extend(new.drain(..).inspect(|note| assembler.writer().note(note, false)));
        let time = now();
        if time > self.next_sweep {
            self.next_sweep = time + SWEEP_INTERVAL_NS;
            // Nothing more is heard of a thread that has left the cgroup.
            let members =
                if let Target::Cgroup(path) = &self.target { Some(members::threads_of_cgroup(path)) } else { None };
            self.threads.sweep(|tid| members.as_ref().is_none_or(|members| members.contains(&tid)));
            self.schedstats.retain(|tid| self.threads.has(tid));
            self.events.sweep();
        }
        match time.saturating_sub(self.last_change.max(self.threads.last_readable_wait)) {
            _ if has_backlog => 0,
            ..QUIET_AFTER_NS => BUSY_ROUND_NS,
            _ => QUIET_ROUND_NS,
        }
    }

    fn take_notes(&mut self) -> Vec<String> {
        std::mem::take(&mut self.notes[1])
    }

    fn list_waiting(&mut self, after: u64, until: u64) -> Result<Waiting, Error> {
        Ok(self.threads.list_waiting(after, until))
    }

    fn watch_cpu(&mut self, cpu: u32) -> Result<bool, Error> {
        if !self.events.has_rings_for(cpu) {
            return Err(Error::CpuWasOffline);
        }
        let had_gap = self.events.renew(&self.target, cpu).map_err(Error::kernel("open its perf events"))?;
        if had_gap {
            let (time, what) = (now(), What::Gap { of_samples: false, until: now() });
            self.held.push(Item { time, cpu, pid: 0, tid: 0, event: 0, what });
        }
        Ok(had_gap)
    }

    fn counters(&self) -> Counters {
        let (mut counters, losses) = (Counters::default(), self.intake.losses());
        counters.set(counter::RECORD_BYTES, self.intake.bytes_read());
        counters.set(counter::KERNEL_BYTES, self.events.ring_bytes);
        for (cause, count) in [
            ("ring_full", losses.samples),
            ("side_band", losses.changes),
            ("throttled", losses.throttlings),
            ("threads", self.events.refused_threads),
            ("privileged_programs", self.privileged.count),
        ] {
            counters.set(format!("{}{cause}", counter::LOST), count);
        }
        counters
    }

    fn limit(&self) -> Option<String> {
        if !self.threads.records_waits {
            let limit =
                "time in the kernel is not counted; it is without --cpu-only, and has stacks with `sudo dawdle record`";
            return (!self.events.samples_kernel).then(|| limit.into());
        }
        let kernel = if self.events.samples_kernel { "" } else { "stacks in the kernel, " };
        Some(format!(
            "the perf engine does not see {kernel}who ended a wait, or where a thread was in a short wait or when \
             preempted; `sudo dawdle record` does, with the bpf engine"
        ))
    }
}
