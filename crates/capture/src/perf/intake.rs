//! Emptying the rings. They hold a few dozen samples, so a thread of its own does that while the recorder is busy.

use std::{
    os::fd::{AsFd, OwnedFd},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    thread::{self, JoinHandle},
    time::Duration,
};

use dawdle_perf::{Layout, Record, Ring, SampledStacks, Stamp, now};
use rustix::event::{EventfdFlags, PollFd, PollFlags, eventfd, poll};

use super::{
    events::{CpuRings, Events},
    item::{Item, What},
};
use crate::error::Error;

/// Past this much that the recorder has not taken, records are left in the rings, where the kernel counts their loss.
const MAX_QUEUED_BYTES: usize = 32 << 20;
/// A mapping with the longest path, or a deferred chain.
const LONGEST_CHANGE: usize = 4300;

#[derive(Clone, Copy, Default)]
pub struct Losses {
    pub samples: u64,
    pub changes: u64,
    pub throttlings: u64,
}

struct RingReader {
    ring: Ring,
    cpu: u32,
    layout: Layout,
    has_samples: bool,
    longest_record: usize,
    /// It was found full, and one record stands for its loss until the kernel tells how many it was.
    is_owed_count: bool,
}

struct Shared {
    sources: Vec<RingReader>,
    clock_offset: i64,
    queue: Vec<Item>,
    queued_bytes: usize,
    losses: Losses,
}

pub struct Intake {
    shared: Arc<Mutex<Shared>>,
    stop: OwnedFd,
    thread: Option<JoinHandle<()>>,
}

fn lock(shared: &Mutex<Shared>) -> MutexGuard<'_, Shared> {
    shared.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Intake {
    /// `clock_offset` is how far the recorder's clock is ahead of the kernel's.
    pub fn start(rings: Vec<CpuRings>, events: &Events, clock_offset: i64) -> Result<Intake, Error> {
        let sources = |CpuRings { cpu, samples, changes }| {
            [(samples, events.sampler, true, events.longest_sample), (changes, events.changes, false, LONGEST_CHANGE)]
                .map(|(ring, attr, has_samples, longest_record)| RingReader {
                    ring,
                    cpu,
                    layout: attr.layout(),
                    has_samples,
                    longest_record,
                    is_owed_count: false,
                })
        };
        let sources: Vec<RingReader> = rings.into_iter().flat_map(sources).collect();
        let start = || {
            let stop = eventfd(0, EventfdFlags::CLOEXEC)?;
            let fds = [stop.as_fd()].into_iter().chain(sources.iter().map(|source| source.ring.as_fd()));
            let fds = fds.map(|fd| fd.try_clone_to_owned()).collect::<std::io::Result<Vec<_>>>()?;
            let shared =
                Shared { sources, clock_offset, queue: Vec::new(), queued_bytes: 0, losses: Losses::default() };
            let shared = Arc::new(Mutex::new(shared));
            let theirs = shared.clone();
            let thread =
                thread::Builder::new().name("dawdle-intake".into()).spawn(move || keep_empty(&fds, &theirs))?;
            std::io::Result::Ok(Intake { shared, stop, thread: Some(thread) })
        };
        start().map_err(Error::kernel("start a thread"))
    }

    /// Everything that has been written so far, in no order.
    pub fn take(&self, into: &mut Vec<Item>) {
        let mut shared = lock(&self.shared);
        shared.read();
        into.append(&mut shared.queue);
        shared.queued_bytes = 0;
    }

    pub fn bytes_read(&self) -> u64 {
        lock(&self.shared).sources.iter().map(|source| source.ring.bytes_read()).sum()
    }

    pub fn losses(&self) -> Losses {
        lock(&self.shared).losses
    }
}

impl Drop for Intake {
    fn drop(&mut self) {
        if rustix::io::write(&self.stop, &1u64.to_ne_bytes()).is_ok() {
            _ = self.thread.take().map(JoinHandle::join);
        }
    }
}

/// The first descriptor says when to stop, and the others when a ring is a quarter full.
fn keep_empty(fds: &[OwnedFd], shared: &Mutex<Shared>) {
    _ = rustix::process::nice(crate::machine::priority::NICENESS);
    let mut fds: Vec<PollFd<'_>> = fds.iter().map(|fd| PollFd::new(fd, PollFlags::IN)).collect();
    while poll(&mut fds, None).is_err() || fds[0].revents().is_empty() {
        let mut shared = lock(shared);
        if shared.queued_bytes < MAX_QUEUED_BYTES {
            shared.read();
        }
        drop(shared);
        if fds.iter().any(|fd| fd.revents().contains(PollFlags::HUP)) {
            thread::sleep(Duration::from_millis(1));
        }
    }
}

impl Shared {
    fn read(&mut self) {
        for RingReader { ring, cpu, layout, has_samples, longest_record, is_owed_count } in &mut self.sources {
            let mut last_time = None;
            let room = ring.drain(|bytes| {
                let Some((stamp, record)) = layout.parse(bytes) else { return };
                let Stamp { ids: Some((pid, tid)), time: Some(time), event: Some(event), .. } = stamp else { return };
                let time = *last_time.insert(time.saturating_add_signed(self.clock_offset));
                let mut add = |what| self.queue.push(Item { time, cpu: *cpu, pid, tid, event, what });
                self.queued_bytes +=
                    size_of::<Item>() + if let Record::Sample(sample) = &record { sample.stack.len() } else { 0 };
                match record {
                    Record::Lost(count) => {
                        let lost = if *has_samples { &mut self.losses.samples } else { &mut self.losses.changes };
                        *lost += count.saturating_sub(std::mem::take(is_owed_count).into());
                    }
                    Record::Throttled => self.losses.throttlings += 1,
                    record => translate(record, &mut add),
                }
            });
            // The kernel tells of a loss only with the next record that fits, which may be long after.
            if let Some(time) = last_time.filter(|_| room < *longest_record) {
                let lost = if *has_samples { &mut self.losses.samples } else { &mut self.losses.changes };
                *lost += u64::from(!std::mem::replace(is_owed_count, true));
                let what = What::Gap { of_samples: *has_samples, until: now() };
                self.queue.push(Item { time, cpu: *cpu, pid: 0, tid: 0, event: 0, what });
            }
        }
    }
}

fn translate(record: Record<'_>, add: &mut impl FnMut(What)) {
    match record {
        Record::Sample(sample) => add(What::Sample(Box::new(SampledStacks::of(&sample, Default::default())))),
        Record::DeferredChain { cookie, addresses } => {
            add(What::DeferredChain { cookie, addresses: addresses.iter().collect() })
        }
        Record::Switched { is_out: false, .. } => add(What::SwitchedIn { queued_ns: None }),
        Record::Switched { is_preempted, other, .. } => add(What::SwitchedOut { is_preempted, next: other }),
        Record::Named { tid, name, is_exec, .. } => add(What::Named { tid, name: name.into(), is_exec }),
        _ => {}
    }
    let life = match record {
        Record::Forked { tid, .. } => Some(What::Forked(tid)),
        Record::Exited { .. } => Some(What::Exited),
        _ => None,
    };
    record.side_band().map(Box::new).map(What::SideBand).into_iter().chain(life).for_each(add);
}
