//! What the capture loop asks of either engine.

use std::os::fd::{BorrowedFd, OwnedFd};

use dawdle_assemble::Assembler;
use dawdle_events::{Input, RawEvent};
use dawdle_profile::Counters;
use rustc_hash::FxHashMap;

use crate::{
    bpf::map::Map,
    error::Error,
    probes::program::{Parts, ProbeProgram},
    settings::PROBE_FLAGS,
};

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
    fn drain(&mut self, horizon: u64, visit: &mut dyn FnMut(Input));

    /// Ends a round with the work that needs the assembler. Returns how long the next may be put off, in nanoseconds.
    fn tend(&mut self, assembler: &mut Assembler) -> u64;

    /// The waits that began after `after` and up to `until` come with what is known of their stacks.
    fn list_waiting(&mut self, after: u64, until: u64) -> Result<Waiting, Error>;

    /// What the user should be told, each thing once.
    fn take_notes(&mut self) -> Vec<String> {
        Vec::new()
    }

    /// The recording is about to end.
    fn wind_down(&mut self, _assembler: &mut Assembler) {}

    fn counters(&self) -> Counters;

    /// Records a CPU that has come online. False if it has done so all along; it fails with why it will not.
    fn watch_cpu(&mut self, cpu: u32) -> Result<bool, Error>;

    /// Whatever the budget, every wait that lasts this long is kept.
    fn keep_waits_of(&mut self, _least_ns: u64) {}

    fn load_probe_program(&mut self) -> Result<ProbeProgram, Error> {
        Err(Error::NeedsBpf(PROBE_FLAGS))
    }

    fn load_plaintext_program(&mut self) -> Result<Parts, Error> {
        Err(Error::NeedsBpf(PROBE_FLAGS))
    }

    /// Of the probes in TLS libraries, so far.
    fn plaintext_hits(&self) -> u64 {
        0
    }

    /// With the map of the goroutines that it tells of.
    fn load_readying_program(&mut self) -> Result<(OwnedFd, Map), Error> {
        Err(Error::NeedsBpf(PROBE_FLAGS))
    }

    /// Of the probe in Go's scheduler, so far.
    fn readying_hits(&self) -> u64 {
        0
    }

    /// What it would take to know when bytes arrive in sockets.
    fn lack_of_arrivals(&self) -> Option<&'static str> {
        Some("the bpf engine")
    }

    /// What it cannot see, and the command that would show that.
    fn limit(&self) -> Option<String> {
        None
    }
}
