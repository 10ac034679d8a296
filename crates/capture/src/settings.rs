//! What to record, and how.

use std::{ffi::OsString, fs::File, path::PathBuf, sync::Arc};

use dawdle_elf::DebugSearch;
use dawdle_requests::probes::Rules;
use dawdle_unwind::Method;

/// What to probe for.
#[derive(Clone)]
pub struct Probing {
    pub rules: Rules,
    /// Literals and ids stay in the names.
    pub keeps_raw_names: bool,
    /// The share of the targets' CPU time that the probes may take.
    pub budget: f64,
    /// The one that will be launched, if any.
    pub command: Vec<OsString>,
}

pub(super) const PROBE_FLAGS: &str = "a probe (--request, --begin, --preset)";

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

#[derive(Clone)]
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
    pub is_continuous: bool,
    pub records_waits: bool,
    /// A request begins when its bytes arrive in a socket.
    pub times_sockets: bool,
    /// Requests and calls are found from the bytes on sockets.
    pub reads_payloads: bool,
    /// The share of the targets' CPU time that the probes in TLS libraries may take.
    pub tls_budget: f64,
    pub method: Method,
    /// A thread-local variable of the target's that has its activity.
    pub activity_variable: Option<String>,
    pub probing: Option<Probing>,
    pub search: DebugSearch,
    /// Repeat every walk in the recorder, and count those that differ.
    pub checks_walker: bool,
    /// Where to print the raw events.
    pub raw_dump: Option<Arc<File>>,
}

impl Settings {
    /// What a recording has when no flag says otherwise.
    pub fn usual(target: Target, frequency_hz: u32) -> Settings {
        Settings {
            engine: None,
            defer: Defer::Auto,
            target,
            description: String::new(),
            arguments: String::new(),
            frequency_hz,
            max_overhead: None,
            is_continuous: false,
            records_waits: true,
            method: Method::Auto,
            activity_variable: None,
            probing: None,
            times_sockets: true,
            reads_payloads: true,
            tls_budget: 0.1,
            search: DebugSearch::default(),
            checks_walker: false,
            raw_dump: None,
        }
    }

    /// What was asked for that the perf engine cannot do.
    pub(super) fn bpf_only(&self) -> Option<&'static str> {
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
    pub(super) fn budgets(&self) -> (f64, Option<f64>) {
        let whole = self.max_overhead.map(|percent| percent / 100.0);
        if self.is_continuous {
            return (self.probing.as_ref().map_or(0.0, |probing| probing.budget), whole);
        }
        let probes =
            self.probing.as_ref().map_or(0.0, |probing| probing.budget.min(whole.map_or(1.0, |all| all / 2.0)));
        (probes, whole.map(|all| all - probes))
    }

    /// The agent needs requests more than samples, so there it is beside the rest.
    pub(super) fn socket_budget(&self) -> Option<f64> {
        self.max_overhead.map(|percent| if self.is_continuous { 2.0 * percent / 100.0 } else { self.finding_budget() })
    }

    /// The share of the targets' time that each way of finding requests with no flag may take.
    pub(super) fn finding_budget(&self) -> f64 {
        let whole = self.max_overhead.filter(|_| !self.is_continuous);
        whole.map_or(self.tls_budget, |percent| self.tls_budget.min(percent / 200.0))
    }

    pub(super) fn finds_requests(&self) -> bool {
        self.reads_payloads && self.records_waits
    }

    pub(super) fn period_ns(&self) -> u64 {
        1_000_000_000 / u64::from(self.frequency_hz)
    }
}
