//! Probes in the TLS libraries of the targets that are seen to speak TLS.

use dawdle_assemble::LiveMemory;
use std::{
    sync::mpsc::{Receiver, Sender, channel},
    thread::JoinHandle,
    time::Duration,
};

use dawdle_assemble::{Assembler, mapped_files};
use dawdle_elf::DebugSearch;
use dawdle_perf::now;
use dawdle_profile::{Counters, counter};
use dawdle_requests::probes::{File, Planner};
use dawdle_unwind::Memory;

use super::{
    placer::{Job, Placer, Reply},
    reach::Reach,
    tracefs::Tracefs,
    trap_cost::TrapCost,
};
use crate::{
    budget::duty_cycle::{DutyCycle, Order, Usage},
    engine::Engine,
};

/// A trap, and copying what it has.
const HIT_NS: u64 = TrapCost::TYPICAL.emulated_ns + 700;
/// At the start, so many threads are looked at, and so much of each one's stack.
const MOST_THREADS: usize = 2000;
const STACK_WORDS: u64 = 128;
const PATIENCE_AT_START: Duration = Duration::from_secs(3);
const WINDOWED: &str = "to stay within --probe-budget, TLS was read for only a part of the time. The other requests on those \
                        connections are counted under `TLS on` their port";

pub(crate) struct Plaintext {
    search: DebugSearch,
    governor: DutyCycle,
    speakers: Vec<u32>,
    /// `Err` once it has failed to start.
    placer: Option<Result<Running, ()>>,
    hits: u64,
    is_removed: bool,
    has_noted_windows: bool,
}

struct Running {
    jobs: Sender<Job>,
    replies: Receiver<Reply>,
    thread: JoinHandle<()>,
}

fn is_library(path: &std::path::Path) -> bool {
    path.file_name().is_some_and(|name| {
        ["libssl", "libnode"].iter().any(|start| name.as_encoded_bytes().starts_with(start.as_bytes()))
    })
}

/// Whether one of its threads is blocked inside OpenSSL, as on a connection that is older than the recording.
fn waits_in_library(pid: u32) -> bool {
    let mut code = dawdle_procfs::code_mappings(pid);
    code.retain(|mapping| is_library(&mapping.path) && !mapping.path.to_string_lossy().contains("libnode"));
    let is_inside = |tid: u32| {
        let line = String::from_utf8(dawdle_procfs::of_thread(pid, tid, "syscall").ok()?).ok()?;
        let sp = u64::from_str_radix(line.split_whitespace().nth_back(1)?.strip_prefix("0x")?, 16).ok()?;
        let memory = LiveMemory::of(tid);
        let mut words = (0..STACK_WORDS).map_while(|at| memory.word(sp.checked_add(8 * at)?));
        words.find(|word| code.iter().any(|mapping| (mapping.start..mapping.end).contains(word)))
    };
    !code.is_empty()
        && dawdle_procfs::ids_in(&format!("/proc/{pid}/task")).take(MOST_THREADS).find_map(is_inside).is_some()
}

impl Plaintext {
    pub fn new(search: DebugSearch, budget: f64) -> Plaintext {
        let governor = DutyCycle::new(budget, now());
        Plaintext {
            search,
            governor,
            speakers: Vec::new(),
            placer: None,
            hits: 0,
            is_removed: false,
            has_noted_windows: false,
        }
    }

    /// When this returns, the targets that are already inside a TLS connection have their probes.
    pub fn start(&mut self, engine: &mut dyn Engine, assembler: &mut Assembler) {
        let speakers = Vec::from_iter(
            assembler.processes().target_pids().into_iter().take(MOST_THREADS).filter(|&pid| waits_in_library(pid)),
        );
        self.add(speakers, engine, assembler);
        if let Some(Ok(running)) = &self.placer {
            _ = std::iter::from_fn(|| running.replies.recv_timeout(PATIENCE_AT_START).ok())
                .find(|reply| matches!(reply, Reply::Placed));
        }
    }

    pub fn tend(&mut self, engine: &mut dyn Engine, assembler: &mut Assembler) {
        self.add(assembler.take_tls_speakers(), engine, assembler);
        let Some(Ok(running)) = &self.placer else { return };
        for reply in running.replies.try_iter() {
            match reply {
                Reply::Placed if std::mem::take(&mut self.is_removed) => {
                    self.governor.placed();
                    assembler.set_reading_tls(true);
                }
                Reply::Note(note) => assembler.writer().note(&format!("some TLS is not read: {note}"), false),
                _ => {}
            }
        }
        self.hits = engine.plaintext_hits();
        let usage = Usage {
            time: now(),
            cost_ns: self.hits * HIT_NS,
            target_ns: assembler.progress().events.sampled_ns,
            open: 0,
        };
        match self.governor.step(usage) {
            Some(Order::Remove) => {
                self.is_removed = true;
                assembler.set_reading_tls(false);
                _ = running.jobs.send(Job::Remove);
                if !std::mem::replace(&mut self.has_noted_windows, true) {
                    assembler.writer().note(WINDOWED, false);
                }
            }
            Some(Order::Place) => _ = running.jobs.send(Job::Place(self.speakers.clone())),
            Some(Order::Weigh(_)) | None => {}
        }
    }

    pub fn count(&self, counters: &mut Counters) {
        counters.set(counter::KERNEL_NS, counters.get(counter::KERNEL_NS) + self.hits * HIT_NS);
    }

    fn add(&mut self, mut new: Vec<u32>, engine: &mut dyn Engine, assembler: &mut Assembler) {
        new.retain(|pid| !self.speakers.contains(pid));
        if new.is_empty() {
            return;
        }
        self.speakers.retain(|&pid| dawdle_procfs::exists(pid));
        self.speakers.extend(&new);
        let launch = || {
            launch(self.search.clone(), engine).map_err(|why| {
                assembler.writer().note(&format!("requests in TLS are named by their port: {why}"), false);
            })
        };
        let Ok(running) = self.placer.get_or_insert_with(launch) else { return };
        // A program may have its TLS built in, and its own file comes first.
        let of_process = |pid| {
            mapped_files(pid).into_iter().enumerate().filter(|(at, mapped)| *at == 0 || is_library(&mapped.origin.path))
        };
        let files =
            new.into_iter().flat_map(of_process).map(|(_, mapped)| File { elf: mapped.file, origin: mapped.origin });
        _ = running.jobs.send(Job::Search(files.collect(), self.speakers.clone()));
        if !self.is_removed {
            _ = running.jobs.send(Job::Place(self.speakers.clone()));
        }
    }
}

fn launch(search: DebugSearch, engine: &mut dyn Engine) -> Result<Running, crate::error::Error> {
    let (parts, (said, replies), (jobs, queue)) = (engine.load_plaintext_program()?, channel(), channel());
    // The janitor is started here, since a child of the capture loop's thread would be taken for a launched command.
    let place = move || match Placer::new(
        Planner::for_plaintext(search),
        Tracefs::open(),
        Reach::Families { launcher: None },
        parts,
        said.clone(),
    ) {
        Ok(placer) => placer.run(queue),
        Err(error) => _ = said.send(Reply::Note(error.to_string())),
    };
    let thread = std::thread::Builder::new().spawn(place).map_err(crate::error::Error::kernel("start a thread"))?;
    Ok(Running { jobs, replies, thread })
}

impl Drop for Plaintext {
    fn drop(&mut self) {
        if let Some(Ok(Running { jobs, thread, .. })) = self.placer.take() {
            drop(jobs);
            _ = thread.join();
        }
    }
}
