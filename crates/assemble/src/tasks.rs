//! Looking at where goroutines and the tasks of event loops are parked, while a request of theirs is slow.

use std::sync::Arc;

use dawdle_elf::ElfFile;
use dawdle_events::Readying;
use dawdle_perf::now;
use dawdle_requests::SeenTask;
use dawdle_runtimes::{Placed, Task};
use dawdle_unwind::{Frame, RuleSource};
use rustc_hash::FxHashMap;

use crate::{processes::live_memory::LiveMemory, stacks::unwinder::ProcessAt, store::Store};

/// There is a look this often, once a request has been open for half as long.
pub(crate) const LOOK_EVERY_NS: u64 = 20_000_000;
/// Looking takes at most one in so many of the recorder's time.
const COST_ONE_IN: u64 = 25;
const MOST_GENERATIONS: usize = 16;

/// The goroutines of a process's slow requests that wait for others.
#[derive(Clone)]
pub struct Watched {
    pub pid: u32,
    /// Where its scheduler makes one ready.
    pub file: Arc<ElfFile>,
    pub offset: u64,
    pub goroutines: Vec<u64>,
}

#[derive(Default)]
pub(crate) struct TaskWatch {
    pub watched: Vec<Watched>,
    next_look: u64,
    /// Of the last look that had anything to look at.
    last_cost_ns: u64,
    /// By process.
    seen: Vec<(u32, Vec<Task>)>,
    /// Some process has an event loop with tasks.
    pub has_loops: bool,
}

impl TaskWatch {
    pub fn look(&mut self, store: &mut Store) {
        let began = now();
        if began < self.next_look {
            return;
        }
        self.has_loops = false;
        self.watched.clear();
        for process in store.processes.all_mut().filter(|process| process.ended_at.is_none()) {
            self.has_loops |= process.sockets.has_tasks();
            let is_slow = process.sockets.has_tasks() && process.requests.has_slow(began - LOOK_EVERY_NS / 2);
            let Some(mut runtime) = process.runtime.take_if(|_| is_slow) else { continue };
            let (pid, (sockets, mut teller)) = (process.pid, process.sockets(&mut store.requests, &mut store.writer));
            let tasks =
                runtime.attached.tasks(&LiveMemory::of(pid), &mut |key| sockets.follows(began, key, &mut teller));
            let goroutines =
                Vec::from_iter(tasks.iter().filter(|task| sockets.leads(task.key)).filter_map(|task| task.watch));
            let probe = (!goroutines.is_empty()).then(|| runtime.attached.readying_probe()).flatten();
            self.watched.extend(probe.map(|(file, offset)| Watched { pid, file: file.clone(), offset, goroutines }));
            self.seen.push((pid, tasks));
            process.runtime = Some(runtime);
        }
        // One long look says little: the first reads the program's tables.
        let mut cost_ns = now() - began;
        if !self.seen.is_empty() {
            cost_ns = cost_ns.min(std::mem::replace(&mut self.last_cost_ns, cost_ns));
        }
        self.next_look = began + (LOOK_EVERY_NS / 2).max(cost_ns * COST_ONE_IN);
    }

    /// The input up to `time`, which came right after the look, has been taken.
    pub fn tell(&mut self, time: u64, store: &mut Store) {
        for (pid, tasks) in self.seen.drain(..) {
            let Some((process, shared)) = store.processes.target(pid) else { continue };
            let mut at = ProcessAt { process, shared, time };
            let by_key = FxHashMap::from_iter(tasks.iter().map(|task| (task.key, task)));
            let children = FxHashMap::from_iter(tasks.iter().filter_map(|task| Some((task.parent?, task))));
            let mut describe = |task: &Task| {
                let ancestors = std::iter::successors(Some(task), |task| by_key.get(&task.parent?).copied());
                let line =
                    std::iter::successors(Some(task), |task| children.get(&task.key).copied()).take(MOST_GENERATIONS);
                let innermost =
                    line.clone().filter(|it| !it.parked_in.is_empty() || it.number != 0).last().unwrap_or(task);
                let sources = line.flat_map(|task| &task.parked_in).filter(|_| task.parent.is_none());
                SeenTask {
                    key: task.key,
                    root: ancestors.take(MOST_GENERATIONS).last().map_or(task.key, |root| root.key),
                    number: task.number,
                    serves: task.serves.clone(),
                    ready_within_ns: innermost.ready_within_ns.filter(|_| !innermost.parked_in.is_empty()),
                    jobs: task.jobs.clone(),
                    is_running: task.parked_in.is_empty(),
                    stack: store.frames.store_placed(sources, &mut at, &mut store.writer),
                }
            };
            let seen = Vec::from_iter(tasks.iter().map(&mut describe));
            let (sockets, mut teller) = at.process.sockets(&mut store.requests, &mut store.writer);
            sockets.see_tasks(time, &seen, &mut teller);
        }
    }
}

pub(crate) fn note_readying(Readying { time, pid, tid, task, woken, callers }: Readying, store: &mut Store) {
    let Some((process, shared)) = store.processes.target(pid) else { return };
    let frame = |pc: &u64| Placed::Native(Frame { address: pc - 1, found_by: RuleSource::FramePointer });
    let (frames, mut at) = (Vec::from_iter(callers.iter().rev().map(frame)), ProcessAt { process, shared, time });
    let stack = store.frames.store_placed(frames.iter(), &mut at, &mut store.writer);
    let (sockets, mut teller) = at.process.sockets(&mut store.requests, &mut store.writer);
    sockets.readied(time, tid, [task, woken], stack, &mut teller);
}
