//! The language runtime of one process.

use std::rc::Rc;

use dawdle_events::{RuntimeFrame, Task};
use dawdle_perf::now;
use dawdle_runtimes::{Attached, Unsupported};
use rustc_hash::FxHashMap;

use super::live_memory::LiveMemory;

/// Past it, what is known of threads is forgotten, and learned again from their next events.
const MOST_THREADS: usize = 16_384;
/// A runtime that is starting is looked at again after so long, and then less and less often.
pub(crate) const FIRST_RETRY_NS: u64 = 2_000_000;
const LONGEST_START_NS: u64 = 3_000_000_000;

pub(crate) struct ProcessRuntime {
    pub attached: Box<dyn Attached>,
    /// By the runtime's own number.
    threads: FxHashMap<u64, Task>,
    /// By thread, the innermost frame when it was last read while it ran.
    pub last_frames: FxHashMap<u32, RuntimeFrame>,
    /// While it is starting: since when, and when to look again.
    starting: Option<(u64, u64)>,
    /// With when it was opened.
    memory: Option<(Rc<LiveMemory>, u64)>,
    /// See [`Attached::generation`]. With when it was first seen.
    generation: (u64, u64),
}

impl ProcessRuntime {
    pub fn new(attached: Box<dyn Attached>) -> ProcessRuntime {
        let (threads, last_frames) = Default::default();
        ProcessRuntime { attached, threads, last_frames, starting: Some((now(), 0)), memory: None, generation: (0, 0) }
    }

    /// True once, when its tables have become whole.
    pub fn prepare(&mut self, tid: u32) -> Result<bool, Unsupported> {
        let Some((since, _)) = self.starting.take_if(|&mut (_, next)| next <= now()) else { return Ok(false) };
        let is_ready = self.attached.prepare(&LiveMemory::of(tid))?;
        self.starting = (!is_ready).then(|| (since, now() + FIRST_RETRY_NS.max((now() - since) / 8)));
        Ok(is_ready)
    }

    pub fn is_starting(&self) -> bool {
        self.starting.is_some_and(|(since, _)| now() - since < LONGEST_START_NS)
    }

    /// The process's memory as it has been at some time after `time`. The events of one round share its pages.
    pub fn memory(&mut self, tid: u32, time: u64) -> Rc<LiveMemory> {
        self.memory.take_if(|(_, opened)| *opened < time);
        self.memory.get_or_insert_with(|| (Rc::new(LiveMemory::of(tid)), now())).0.clone()
    }

    /// Whether what has just been read of its frames' objects must have been there at `time` too.
    pub fn is_unchanged_since(&mut self, time: u64, live: &LiveMemory) -> bool {
        let Some(generation) = self.attached.generation(live) else { return false };
        if generation != self.generation.0 {
            self.generation = (generation, now());
        }
        self.generation.1 <= time
    }

    /// Frees those pages, and a descriptor.
    pub fn rest(&mut self) {
        self.memory = None;
    }

    pub fn note_thread(&mut self, number: u64, task: &Task) {
        if self.threads.len() >= MOST_THREADS {
            (self.threads, self.last_frames) = Default::default();
        }
        self.threads.insert(number, *task);
    }

    pub fn thread(&self, number: u64) -> Option<Task> {
        self.threads.get(&number).copied()
    }
}
