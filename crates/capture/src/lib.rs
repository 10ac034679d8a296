//! The live sources of raw events, and the loop that feeds them to an assembler.
//!
//! This crate is a part of the `dawdle` command, and promises no stable API.

mod bpf;
mod calibration;
mod engine;
mod error;
mod hotplug;
mod journal;
mod live_memory;
mod notice;
mod perf;
mod preflight;
mod probes;
mod recorder;
mod spool;
mod tick_cost;
mod trial;

use std::{fs::File, path::PathBuf};

pub use bpf::GOVERNOR_NOTES;
pub use dawdle_assemble::{Endless, Progress};
use dawdle_elf::DebugSearch;
use dawdle_unwind::Method;
pub use error::Error;
pub use notice::Notice;
pub use perf::{PerfAccess, check_perf};
pub use preflight::{cgroup_id, check_bpf};
pub use probes::{Probing, Seen, census, files_of};
pub use recorder::{Batch, Feed, Recorder, Status, Tables};
pub use trial::try_engine;

const PROBE_FLAGS: &str = "a probe (--request, --begin, --preset)";

/// What to record.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Target {
    /// The processes that the thread which starts the recorder goes on to launch, and their descendants.
    Children,
    /// These processes and their descendants, present and future.
    Processes(Vec<u32>),
    /// Whatever is in this cgroup or below it, while it is.
    Cgroup(PathBuf),
    /// Every process in the recorder's PID namespace.
    Everything,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EngineKind {
    Bpf,
    Perf,
}

/// When to leave the walk of a user stack until the thread is on its way back from the kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Defer {
    /// Where that is free: for the kernel's own call chains.
    Auto,
    Always,
    Never,
}

pub struct Settings {
    /// Or else the best that is allowed.
    pub engine: Option<EngineKind>,
    pub defer: Defer,
    pub target: Target,
    /// The target in words, for the profile.
    pub description: String,
    /// Those of a launched command. They stay out of its description, which is exported.
    pub arguments: String,
    pub frequency_hz: u32,
    /// In percent of the targets' CPU time, or of one CPU if they use less.
    pub max_overhead: Option<f64>,
    /// For a low rate without an end: small rings, few wake-ups, and no slots, in which a stall would be missed.
    /// Probes then have their own budget beside `max_overhead`.
    pub is_frugal: bool,
    pub records_waits: bool,
    /// A request begins when its bytes arrive in a socket.
    pub times_sockets: bool,
    pub method: Method,
    /// A thread-local variable of the target's that has its activity.
    pub activity_variable: Option<String>,
    pub probing: Option<Probing>,
    pub search: DebugSearch,
    /// Repeat every walk in the recorder, and count those that differ.
    pub checks_walker: bool,
    /// Where to print the raw events.
    pub raw_dump: Option<File>,
}

impl Settings {
    /// What was asked for that the perf engine cannot do.
    fn bpf_only(&self) -> Option<&'static str> {
        let flags = [
            (self.activity_variable.is_some(), "--activity-variable"),
            (self.probing.is_some(), PROBE_FLAGS),
            (self.max_overhead.is_some(), "--max-overhead"),
            (self.checks_walker, "--check-walker"),
            (self.defer == Defer::Always && self.method != Method::FramePointer, "--defer always without --unwind fp"),
        ];
        flags.into_iter().find_map(|(is_given, flag)| is_given.then_some(flag))
    }

    /// The shares of CPU time that probes, and all the rest, may take.
    fn budgets(&self) -> (f64, Option<f64>) {
        let whole = self.max_overhead.map(|percent| percent / 100.0);
        if self.is_frugal {
            return (self.probing.as_ref().map_or(0.0, |probing| probing.budget), whole);
        }
        let probes =
            self.probing.as_ref().map_or(0.0, |probing| probing.budget.min(whole.map_or(1.0, |all| all / 2.0)));
        (probes, whole.map(|all| all - probes))
    }

    fn period_ns(&self) -> u64 {
        1_000_000_000 / u64::from(self.frequency_hz)
    }
}
