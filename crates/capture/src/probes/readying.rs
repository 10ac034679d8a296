//! A probe in Go's scheduler, for as long as a slow request's goroutine waits for another.
//!
//! Every goroutine that is made ready then costs a trap, so it has a budget.

use std::{
    os::fd::{AsFd, OwnedFd},
    sync::mpsc::{Receiver, Sender, channel},
    thread::JoinHandle,
};

use dawdle_assemble::{Assembler, Watched};
use dawdle_perf::{Uprobes, now};
use dawdle_profile::{Counters, counter};
use rustc_hash::{FxHashMap, FxHashSet};

use super::trap_cost::TrapCost;
use crate::{
    bpf::map::Map,
    budget::duty_cycle::{DutyCycle, Order, Usage},
    engine::Engine,
    error::Error,
};

const HIT_NS: u64 = TrapCost::TYPICAL.emulated_ns + 200;
/// A probe that is not needed stays for so long, since the next wait may be too short to place it for.
const LINGERS_NS: u64 = 2_000_000_000;
/// One look may miss a goroutine that has been woken and is about to wait again.
const WATCHED_FOR_NS: u64 = 100_000_000;

pub(crate) struct Readying {
    governor: DutyCycle,
    /// `Err` once it has failed to start.
    placer: Option<Result<Running, ()>>,
    /// By process, with when each was last needed.
    needed: FxHashMap<u32, (Watched, u64)>,
    /// By the address of its `g` and its process, when it was last seen waiting.
    goroutines: FxHashMap<[u64; 2], u64>,
    placed: FxHashSet<u32>,
    is_removed: bool,
    hits: u64,
}

/// The kernel takes tens of milliseconds to remove a probe, so a thread does that.
struct Running {
    /// Each has all the processes that are to have a probe.
    jobs: Sender<Vec<Watched>>,
    watched: Map,
    thread: JoinHandle<()>,
}

impl Readying {
    pub fn new(budget: f64) -> Readying {
        let (needed, goroutines, placed) = Default::default();
        Readying {
            governor: DutyCycle::new(budget, now()),
            placer: None,
            needed,
            goroutines,
            placed,
            is_removed: false,
            hits: 0,
        }
    }

    pub fn tend(&mut self, engine: &mut dyn Engine, assembler: &mut Assembler) {
        let (seen, time) = (assembler.take_watched(), now());
        if seen.is_empty() && self.needed.is_empty() {
            return;
        }
        let launch = || {
            launch(engine)
                .map_err(|why| assembler.writer().note(&format!("who wakes goroutines is not known: {why}"), false))
        };
        let Ok(running) = self.placer.get_or_insert_with(launch) else { return };
        for process in seen {
            for key in process.goroutines.iter().map(|&g| [g, process.pid.into()]) {
                if self.goroutines.insert(key, time).is_none() {
                    _ = running.watched.set(&key, &1u8);
                }
            }
            self.needed.insert(process.pid, (process, time));
        }
        self.goroutines
            .extract_if(|_, seen| time - *seen > WATCHED_FOR_NS)
            .for_each(|(key, _)| _ = running.watched.remove(&key));
        self.needed.retain(|_, (_, seen)| time - *seen < LINGERS_NS);

        self.hits = engine.readying_hits();
        let usage =
            Usage { time, cost_ns: self.hits * HIT_NS, target_ns: assembler.progress().events.sampled_ns, open: 0 };
        match self.governor.step(usage) {
            Some(Order::Remove) => self.is_removed = true,
            Some(Order::Place) => {
                self.is_removed = false;
                self.governor.placed();
            }
            Some(Order::Weigh(_)) | None => {}
        }
        let wanted = || self.needed.values().map(|(process, _)| process).filter(|_| !self.is_removed);
        let pids = FxHashSet::from_iter(wanted().map(|process| process.pid));
        if pids != self.placed {
            _ = running.jobs.send(wanted().cloned().collect());
            self.placed = pids;
        }
    }

    pub fn count(&self, counters: &mut Counters) {
        counters.set(counter::KERNEL_NS, counters.get(counter::KERNEL_NS) + self.hits * HIT_NS);
    }
}

fn launch(engine: &mut dyn Engine) -> Result<Running, Error> {
    let ((program, watched), (jobs, queue)) = (engine.load_readying_program()?, channel());
    let thread =
        std::thread::Builder::new().spawn(move || place(&program, &queue)).map_err(Error::kernel("start a thread"))?;
    Ok(Running { jobs, watched, thread })
}

fn place(program: &OwnedFd, jobs: &Receiver<Vec<Watched>>) {
    let mut links = FxHashMap::default();
    while let Ok(next) = jobs.recv() {
        let wanted = jobs.try_iter().last().unwrap_or(next);
        links.retain(|&pid, _| wanted.iter().any(|process| process.pid == pid));
        for Watched { pid, file, offset, .. } in wanted {
            let link = || Uprobes::in_process(pid, file.on_disk()?.as_fd(), offset).ok()?.link(program.as_fd(), 0).ok();
            links.entry(pid).or_insert_with(link);
        }
    }
}

impl Drop for Readying {
    fn drop(&mut self) {
        if let Some(Ok(Running { jobs, thread, .. })) = self.placer.take() {
            drop(jobs);
            _ = thread.join();
        }
    }
}
