//! What the capture loop asks of either engine.

use std::os::fd::BorrowedFd;

use dawdle_assemble::{Assembler, JournalEntry, RawEvent, Task};
use dawdle_perf::SideBand;
use dawdle_profile::Counters;
use rustc_hash::FxHashMap;

use crate::{
    EngineKind, Error, Notice, PROBE_FLAGS, Settings, bpf::BpfEngine, check_bpf, perf::PerfEngine,
    probes::ProbeProgram, spool::Spool,
};

pub(crate) enum Arrival {
    Event(Box<RawEvent>),
    SideBand { time: u64, pid: u32, change: SideBand },
    Read(JournalEntry),
    SideBandLost { time: u64 },
    Exited { time: u64, tid: u32 },
}

/// The recorded threads that are off the CPU.
#[derive(Default)]
pub(crate) struct Waiting {
    /// By thread, when its wait began.
    pub since: FxHashMap<u32, u64>,
    pub detailed: Vec<RawEvent>,
}

pub(crate) trait Engine {
    /// Readable when there is something to [`drain`](Engine::drain) that should not wait.
    fn rings(&self) -> Vec<BorrowedFd<'_>>;

    /// Passes on what happened before `horizon`, in time order.
    fn drain(&mut self, horizon: u64, visit: &mut dyn FnMut(Arrival));

    /// Ends a round with the work that needs the assembler. Returns how long the next may be put off, in nanoseconds.
    fn tend(&mut self, assembler: &mut Assembler<Spool>) -> u64;

    /// The waits that began after `after` and up to `until` come with what is known of their stacks.
    fn list_waiting(&mut self, after: u64, until: u64) -> Result<Waiting, Error>;

    /// What the user should be told, each thing once.
    fn take_notes(&mut self) -> Vec<String> {
        Vec::new()
    }

    /// The recording is about to end.
    fn wind_down(&mut self, _assembler: &mut Assembler<Spool>) {}

    fn counters(&self) -> Counters;

    /// Records a CPU that has come online. False if it has done so all along; it fails with why it will not.
    fn watch_cpu(&mut self, cpu: u32) -> Result<bool, String>;

    /// Whatever the budget, every wait that lasts this long is kept.
    fn keep_waits_of(&mut self, _least_ns: u64) {}

    fn load_probe_program(&mut self) -> Result<ProbeProgram, Error> {
        Err(Error::NeedsBpf(PROBE_FLAGS))
    }

    /// Starts to report reads from sockets. It fails with why there will be none.
    fn watch_sockets(&mut self) -> Result<(), String> {
        Err("that takes the bpf engine".into())
    }

    /// What it cannot see, and the command that would show that.
    fn limit(&self) -> Option<String> {
        None
    }
}

/// A live engine.
pub(crate) struct Started {
    pub engine: Box<dyn Engine>,
    pub kind: EngineKind,
    /// The threads that are targets from the start.
    pub targets: Vec<Task>,
}

/// The one that was asked for, or else the best that works here.
pub(crate) fn start(settings: &Settings, notices: &mut Vec<Notice>) -> Result<Started, Error> {
    let mut fell_back = None;
    if settings.engine != Some(EngineKind::Perf) {
        match (check_bpf().and_then(|()| BpfEngine::start(settings, notices)), settings.bpf_only()) {
            (Ok((engine, targets)), _) => {
                return Ok(Started { engine: Box::new(engine), kind: EngineKind::Bpf, targets });
            }
            (Err(Error::NotPrivileged(_)), Some(flag)) => return Err(Error::NotPrivileged(flag)),
            (Err(error), None) if settings.engine.is_none() => fell_back = Some(Notice::FellBack(error)),
            (Err(error), _) => return Err(error),
        }
    } else if let Some(flag) = settings.bpf_only() {
        return Err(Error::NeedsBpf(flag));
    }
    *notices = Vec::from_iter(fell_back);
    let (engine, targets) = PerfEngine::start(settings, notices)?;
    Ok(Started { engine: Box::new(engine), kind: EngineKind::Perf, targets })
}

impl Arrival {
    pub fn time(&self) -> u64 {
        match self {
            Arrival::Event(event) => event.context.time,
            Arrival::Read(read) => read.time,
            Arrival::SideBand { time, .. } | Arrival::SideBandLost { time } | Arrival::Exited { time, .. } => *time,
        }
    }
}

pub(crate) const KB: usize = 1 << 10;
pub(crate) const MB: usize = 1 << 20;
pub(crate) const SMALLEST_RING: usize = 64 * KB;

/// A CPU's share of `total`, as a power of two within limits.
pub(crate) fn share(total: usize, cpus: usize, least: usize, most: usize) -> usize {
    1 << (total / cpus).clamp(least, most).ilog2()
}
